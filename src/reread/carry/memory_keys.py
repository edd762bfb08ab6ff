"""Make the key under which an assistant message's reasoning is stored.

A key is a hash of the caller and of the visible conversation up to the end of that message. Clients
re-serialise messages, so the hash ignores null versus empty content, text versus text parts, the spacing
of arguments, reasoning and unknown fields. Any change to it needs a new format version of the stores.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

from reread.carry.reasoning import visible_text
from reread.models.protocol import THINKING_BLOCKS, Message
from reread.support.json_text import dumps, loads


class MemoryKeys:
    """The keys of one conversation's assistant messages."""

    def __init__(self, owner: Sequence[Any], messages: Sequence[Message]) -> None:
        self._chain = hashlib.sha256(dumps(owner))
        self._unhashed: list[Any] = []  # the messages after the last assistant message
        self.by_index: dict[int, bytes] = {}
        for index, message in enumerate(messages):
            self._unhashed.append(_visible(message))
            if message.get("role") == "assistant":
                self._chain.update(dumps(self._unhashed, sort_keys=True))
                self._unhashed.clear()
                self.by_index[index] = self._chain.digest()

    def of_reply(self, message: Message) -> bytes:
        """Return the key that `message` will have when it comes back at the end of this conversation."""
        chain = self._chain.copy()
        chain.update(dumps([*self._unhashed, _visible(message)], sort_keys=True))
        return chain.digest()


def _visible(message: Message) -> tuple[Any, ...]:
    role = message.get("role") or message
    text, calls = message.get("content") or "", message.get("tool_calls")
    attachments = None
    if type(text) is not str:
        parts = list(_parts(text))
        text = "".join(part for part in parts if isinstance(part, str))
        attachments = [part for part in parts if not isinstance(part, str)] or None
    if role == "assistant" and "<" in text:
        # Two removals give the same text whether or not the client has already made one.
        text = visible_text(visible_text(text, True), True)
    return (
        "system" if role == "developer" else role,
        message.get("tool_call_id") or "",
        list(map(_call, calls)) if calls else None,
        attachments,
        text.strip(),
    )


def _parts(content: Any) -> Iterator[Any]:
    for part in content if isinstance(content, list) else [content]:
        if not isinstance(part, dict):
            yield part
        elif isinstance(part.get("text"), str):
            yield part["text"]
        elif part.get("type") not in THINKING_BLOCKS:
            # Agents move their cache markers from one request to the next.
            yield {key: value for key, value in part.items() if key != "cache_control" and value is not None}


def _call(call: dict[str, Any]) -> list[Any]:
    function = call.get("function")
    if not isinstance(function, dict):
        return [call.get("id"), call.get("custom")]
    arguments = function.get("arguments") or {}
    try:
        value = loads(arguments) if isinstance(arguments, str) else arguments
        text = dumps(value, sort_keys=True).decode()
        if ".0" in text:
            text = dumps(_ARGUMENTS.decode(text), sort_keys=True).decode()
        return [call.get("id"), function.get("name"), text]
    except (ValueError, RecursionError):
        return [call.get("id"), function.get("name"), arguments]


def _number(text: str) -> float:
    """JavaScript writes 2.0 as 2."""
    value = float(text)
    return int(value) if value.is_integer() else value


_ARGUMENTS = json.JSONDecoder(parse_float=_number)
