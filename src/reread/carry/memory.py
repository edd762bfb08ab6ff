"""Remember the reasoning that a client was given, and put it back when the client has stripped it."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from reread.carry.boundary import episode_start
from reread.carry.inline import visible_text
from reread.carry.memory_keys import Keys
from reread.carry.reasoning import OPAQUE_KEYS, TEXT_KEYS, reasoning_text
from reread.models.protocol import Message, Reply
from reread.storage.reasoning import Store, StoreError
from reread.support.json_text import dumps, loads

T = TypeVar("T")

_REST_SECONDS = 3.0
_SIGNATURE = "extra_content"  # Gemini's, on a message or on a tool call
_REASONING_KEYS = frozenset({*TEXT_KEYS, *OPAQUE_KEYS})


class Memory:
    """A store that never fails a request, and never keeps one waiting for long."""

    def __init__(self, store: Store, on_fault: Callable[[str], None] = lambda cause: None) -> None:
        self._store = store
        self._on_fault = on_fault
        self._resting_until = 0.0

    async def get(self, keys: Sequence[bytes]) -> list[Any]:
        """Each key's value; None where it is unknown or in doubt."""
        found = await self._ask(lambda: self._store.get(keys)) if keys else None
        return [_decoded(value) for value in found or [None] * len(keys)]

    async def put(self, entries: Sequence[tuple[bytes, Any]]) -> None:
        encoded = [(key, dumps(value, sort_keys=True)) for key, value in entries]
        await self._ask(lambda: self._store.put(encoded))

    async def _ask(self, operation: Callable[[], Awaitable[T]]) -> T | None:
        if time.monotonic() < self._resting_until:
            self._on_fault("it is being left alone after a timeout")
            return None
        try:
            async with asyncio.timeout(self._store.patience):
                return await operation()
        except TimeoutError:
            # A store that hangs would cost every request the whole wait.
            self._resting_until = time.monotonic() + _REST_SECONDS
            self._on_fault(f"no answer in {self._store.patience:g} s")
        except StoreError as error:
            self._on_fault(str(error))
        return None


@dataclass
class Recall:
    """One request's use of the memory. `owner` is whatever else must match: the caller and the model."""

    memory: Memory
    owner: Sequence[Any]
    messages: Sequence[Message]
    restored: int = 0
    missed: int = 0
    note: Any = None  # remembered with the first reply of the current episode

    @cached_property
    def _keys(self) -> Keys:
        return Keys(self.owner, self.messages)

    async def restore(self, start: int) -> list[Message]:
        """The messages, with what was stripped from those at `start` and later put back. Sets `note`."""
        messages = list(self.messages)
        keys, opened = self._keys.by_index, episode_start(messages)
        first = next((index for index in keys if index > opened), None)
        wanted = [index for index in keys if index >= start or index == first]
        records = await self.memory.get([keys[index] for index in wanted])
        after_gap = False
        for index, record in zip(reversed(wanted), reversed(records), strict=True):
            if record and index == first:
                self.note = record.get("note")
            if index < start:
                continue
            if record is None:
                lost = not _has_reasoning(messages[index])
                self.missed += lost
                after_gap |= lost
                continue
            if after_gap:  # Claude's blocks may be left out oldest first only
                record["message"].pop("thinking_blocks", None)
            messages[index] = _with_record(messages[index], record)
            self.restored += messages[index] != self.messages[index]
        return messages

    async def remember(self, replies: Sequence[Reply], note: Any = None) -> None:
        """A reply with no reasoning is remembered too, so that its return is no miss.

        The note is part of the record, so a look-alike reply that had no note puts it in doubt too.
        """
        noted = {"note": note} if note else {}
        await self.memory.put([(self._keys.of_reply(r.message), _record(r) | noted) for r in replies])


def _decoded(value: bytes | None) -> Any:
    try:
        return loads(value) if value else None
    except ValueError:
        return None


def _record(reply: Reply) -> dict[str, Any]:
    # A reply has `content` among its fields only where that holds think tags.
    kept = (*TEXT_KEYS, *OPAQUE_KEYS, _SIGNATURE, "content")
    return {
        "message": {key: reply.fields[key] for key in kept if key in reply.fields},
        "calls": [call.get(_SIGNATURE) for call in reply.fields.get("tool_calls", ())],
    }


def _has_reasoning(message: Message) -> bool:
    calls = message.get("tool_calls") or ()
    signed = any(holder.get(key) for holder in (message, *calls) for key in (*OPAQUE_KEYS, _SIGNATURE))
    return signed or bool(_own_reasoning(message))


def _own_reasoning(message: Message) -> str:
    content = message.get("content") or ""
    # An agent's history has hundreds of stripped messages, which this rules out quickly.
    if type(content) is str and "<" not in content and _REASONING_KEYS.isdisjoint(message):
        return ""
    return reasoning_text(message).strip()


def _with_record(message: Message, record: dict[str, Any]) -> Message:
    """What the client kept stands. Blank text counts as stripped, since some clients pad with it."""
    stored, own = record["message"], _own_reasoning(message)
    if own and own != reasoning_text({**message, **dict.fromkeys(TEXT_KEYS), **stored}).strip():
        return message  # the client's reasoning is not ours, so our signatures do not belong to it
    restored = dict(message)
    if (content := stored.pop("content", None)) and not own and visible_text(content, True) != content:
        restored["content"] = content
    for key, value in stored.items():
        if not (own if key in TEXT_KEYS else message.get(key)):
            restored[key] = value
    if any(record["calls"]):
        restored["tool_calls"] = [
            {**call, _SIGNATURE: signature} if signature and not call.get(_SIGNATURE) else call
            for call, signature in zip(message["tool_calls"], record["calls"], strict=True)
        ]
    return restored
