"""Give every tool call its result, in the place where providers demand it."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any

from reread.models.protocol import Message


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
