"""Check a caller's history of messages, and copy it as plain dicts."""

from collections.abc import Iterable, Mapping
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
