"""Check a caller's history of messages, and give every tool call its result."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from reread.errors import InputError
from reread.models.protocol import Message


def plain_messages(messages: Iterable[Any]) -> list[Message]:
    """Return a new dict for each message. SDK objects become the dicts that the SDK would send."""
    if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Iterable):
        raise InputError(
            f"The messages must be a list, not {type(messages).__name__}: "
            '[{"role": "user", "content": "..."}].'
        )
    plain: list[Message] = []
    for message in messages:
        # A message that is already plain is only copied. This halves the time for a long history.
        if type(message) is dict and type(message.get("role") or message.get("type")) is str:
            content, calls = message.get("content"), message.get("tool_calls")
            if (type(content) is str or content is None or _are_dicts(content)) and (
                calls is None or _are_dicts(calls)
            ):
                plain.append(message.copy())
                continue
        plain.append(_plain_message(message, len(plain)))
    return plain


def _are_dicts(items: Any) -> bool:
    if type(items) is not list:
        return False
    for item in items:  # noqa: SIM110 (`all` takes three times as long)
        if type(item) is not dict:
            return False
    return True


def _plain_message(given: Any, index: int) -> Message:
    message = _plain(given, f"messages[{index}]")
    # An item of OpenAI's Responses API has a type in place of a role.
    if not isinstance(message.get("role") or message.get("type"), str):
        raise InputError(f"messages[{index}] needs a role, such as user, assistant or tool.")
    content = message.get("content")
    # A tool's result is never read here, so it may have any type.
    if content is not None and not isinstance(content, str) and message.get("role") != "tool":
        message["content"] = _plain_list(content, index, "content")
    if (calls := message.get("tool_calls")) is not None:
        message["tool_calls"] = _plain_list(calls, index, "tool_calls")
    return message


def _plain_list(items: Any, index: int, key: str) -> list[dict[str, Any]]:
    if not isinstance(items, list | tuple):
        wanted = "text or a list of parts" if key == "content" else "a list"
        raise InputError(f"messages[{index}].{key} must be {wanted}, not {type(items).__name__}.")
    return [
        item if type(item) is dict else _plain(item, f"Each of messages[{index}].{key}") for item in items
    ]


def _plain(value: Any, where: str) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "model_dump") and not isinstance(value, type):
        return dict(value.model_dump(mode="json", by_alias=True, exclude_unset=True))
    raise InputError(f"{where} must be a dict or an SDK's object, not {type(value).__name__}.")


def with_every_result(messages: list[Message], no_result: str) -> list[Message]:
    """Give `no_result` to each unanswered call that later messages follow, and move late results up.

    Calls at the very end get no result, because the caller has yet to run them.
    """
    unanswered, late = _match_results(messages)
    end = len(messages)
    while end and _is_call_or_result(messages[end - 1]):
        end -= 1
    unanswered = {index: ids for index, ids in unanswered.items() if index < end - 1}

    inserts: dict[int, list[Message]] = defaultdict(list)  # Each list goes before the message at its index.
    place = 0
    for caller in sorted({*unanswered, *late}):
        place = max(place, caller + 1)
        while place < len(messages) and _is_call_or_result(messages[place]):
            place += 1
        inserts[place] += [messages[result] for result in late.get(caller, ())]
        inserts[place] += _placeholders(messages[caller], unanswered.get(caller, []), no_result)

    repaired: list[Message] = []
    done = 0
    for index in sorted({*inserts, *chain(*late.values())}):
        repaired += messages[done:index]
        if index == len(messages):
            repaired += inserts[index]
        elif index in inserts:
            repaired += _placed_before(inserts[index], messages[index])
        done = index + 1
    return repaired + messages[done:]


def call_ids(message: Message) -> list[str]:
    """Return the ids of a message's calls, in the Chat Completions, Anthropic or Responses form."""
    if calls := message.get("tool_calls"):
        return [str(call.get("id", "")) for call in calls]
    if message.get("type") == "function_call":
        return [str(message.get("call_id", ""))]
    return [str(block.get("id", "")) for block in _blocks(message, "tool_use")]


def _blocks(message: Message, kind: str) -> list[dict[str, Any]]:
    content = message.get("content")
    if not isinstance(content, list) or message.get("role") == "tool":
        return []
    return [block for block in content if block.get("type") == kind]


def _is_call_or_result(message: Message) -> bool:
    """Whether the message may stand between a call and its result."""
    return message.get("role") == "tool" or message.get("type") in ("function_call", "function_call_output")


def _match_results(messages: list[Message]) -> tuple[dict[int, list[str]], dict[int, list[int]]]:
    """Return the unanswered ids and the indexes of late results, both by the calling message's index."""
    waiting: dict[str, int] = {}  # the index of each call's message
    # Some providers reuse ids, or leave them empty. A result then belongs to the latest such call.
    earlier: dict[str, list[int]] = defaultdict(list)
    late: dict[int, list[int]] = defaultdict(list)
    last_non_result = 0

    def add_call(call: str) -> None:
        if call in waiting:
            earlier[call].append(waiting[call])
        waiting[call] = index

    def add_result(call: str) -> int | None:
        caller = waiting.pop(call, None)
        if earlier and earlier.get(call):
            waiting[call] = earlier[call].pop()
        return caller

    for index, message in enumerate(messages):
        role = message.get("role")
        if role == "tool":
            caller = add_result(str(message.get("tool_call_id", "")))
            if caller is not None and caller != last_non_result:
                late[caller].append(index)
            continue
        last_non_result = index
        if role is None:
            if (kind := message.get("type")) in ("function_call", "function_call_output"):
                (add_call if kind == "function_call" else add_result)(str(message.get("call_id", "")))
        elif calls := message.get("tool_calls"):
            for call in calls:
                add_call(str(call.get("id", "")))
        elif type(content := message.get("content")) is list:
            for block in content:
                if (kind := block.get("type")) == "tool_use":
                    add_call(str(block.get("id", "")))
                elif kind == "tool_result" and role != "assistant":
                    add_result(str(block.get("tool_use_id", "")))
    unanswered: dict[int, list[str]] = defaultdict(list)
    for call_id, latest in waiting.items():
        for caller in (*earlier[call_id], latest):
            unanswered[caller].append(call_id)
    return unanswered, late


def _placeholders(caller: Message, ids: list[str], text: str) -> Iterator[Message]:
    if not ids:
        return
    order = {call: place for place, call in enumerate(call_ids(caller))}
    ids = sorted(ids, key=order.__getitem__)
    if caller.get("tool_calls"):
        yield from ({"role": "tool", "tool_call_id": call, "content": text} for call in ids)
    elif caller.get("type") == "function_call":
        yield {"type": "function_call_output", "call_id": ids[0], "output": text}
    else:
        blocks = [
            {"type": "tool_result", "tool_use_id": id_, "content": text, "is_error": True} for id_ in ids
        ]
        yield {"role": "user", "content": blocks}


def _placed_before(inserts: list[Message], following: Message) -> list[Message]:
    # Anthropic wants all of a step's results at the head of one user message.
    if inserts[-1].get("role") == "user" and _blocks(following, "tool_result"):
        return [*inserts[:-1], {**following, "content": inserts[-1]["content"] + following["content"]}]
    return [*inserts, following]
