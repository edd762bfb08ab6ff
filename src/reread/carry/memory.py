"""Remember the reasoning that a client was given, and put it back when the client has stripped it."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from reread.carry.memory_keys import MemoryKeys
from reread.carry.reasoning import REASONING_KEYS, SIGNATURE_KEY, TEXT_KEYS, reasoning_text, visible_text
from reread.carry.rule import episode_start
from reread.models.protocol import Message, Reply
from reread.storage.reasoning import Store, StoreError
from reread.support.json_text import dumps, loads

T = TypeVar("T")

_PAUSE_SECONDS = 3.0
_SIGNED_KEYS = REASONING_KEYS.difference(TEXT_KEYS)
_BLOCK_KEY = "note"  # Existing stores hold the trace block under this name.


class ReasoningMemory:
    """Wraps a store, so that its faults and delays count as misses and never fail a request."""

    def __init__(self, store: Store, on_fault: Callable[[str], None] = lambda cause: None) -> None:
        self._store = store
        self._on_fault = on_fault
        self._paused_until = 0.0

    async def get(self, keys: Sequence[bytes]) -> list[Any]:
        """Return each key's value, or None if it is unknown or two different values were stored."""
        found = await self._attempt(lambda: self._store.get(keys)) if keys else None
        return [_decoded(value) for value in found or [None] * len(keys)]

    async def put(self, entries: Sequence[tuple[bytes, Any]]) -> None:
        encoded = [(key, dumps(value, sort_keys=True)) for key, value in entries]
        await self._attempt(lambda: self._store.put(encoded))

    async def _attempt(self, operation: Callable[[], Awaitable[T]]) -> T | None:
        if time.monotonic() < self._paused_until:
            self._on_fault("it is skipped for a few seconds after a timeout")
            return None
        try:
            async with asyncio.timeout(self._store.timeout):
                return await operation()
        except TimeoutError:
            # Without a pause, every request would wait for a store that hangs.
            self._paused_until = time.monotonic() + _PAUSE_SECONDS
            self._on_fault(f"it gave no answer in {self._store.timeout:g} s")
        except StoreError as error:
            self._on_fault(str(error))
        return None


@dataclass
class RequestMemory:
    """One request's view of the memory. `owner` names the caller and the model, which must also match."""

    memory: ReasoningMemory
    owner: Sequence[Any]
    messages: Sequence[Message]
    restored: int = 0
    missed: int = 0
    block: Any = None  # the trace block that was stored with the first reply of the current episode

    @cached_property
    def _keys(self) -> MemoryKeys:
        return MemoryKeys(self.owner, self.messages)

    async def restore(self, start: int) -> list[Message]:
        """Return the messages with their reasoning put back from index `start` on, and set `block`."""
        messages = list(self.messages)
        keys, opened = self._keys.by_index, episode_start(messages)
        first = next((index for index in keys if index > opened), None)
        wanted = [index for index in keys if index >= start or index == first]
        records = await self.memory.get([keys[index] for index in wanted])
        before_a_miss = False
        for index, record in zip(reversed(wanted), reversed(records), strict=True):
            if record and index == first:
                self.block = record.get(_BLOCK_KEY)
            if index < start:
                continue
            if record is None:
                lost = not _has_reasoning(messages[index])
                self.missed += lost
                before_a_miss |= lost
                continue
            if before_a_miss:  # Claude refuses thinking blocks that come before a missing one.
                record["message"].pop("thinking_blocks", None)
            messages[index] = _with_record(messages[index], record)
            self.restored += messages[index] != self.messages[index]
        return messages

    async def remember(self, replies: Sequence[Reply], block: Any = None) -> None:
        """Store each reply's reasoning. One without any is stored too, so that it is not counted as a miss.

        The block is part of the value, so an identical reply with another block invalidates both.
        """
        extra = {_BLOCK_KEY: block} if block else {}
        await self.memory.put([(self._keys.of_reply(r.message), _record(r) | extra) for r in replies])


def _decoded(value: bytes | None) -> Any:
    try:
        return loads(value) if value else None
    except ValueError:
        return None


def _record(reply: Reply) -> dict[str, Any]:
    # A reply has `content` among its fields only where that holds think tags.
    kept = (*REASONING_KEYS, "content")
    return {
        "message": {key: reply.fields[key] for key in kept if key in reply.fields},
        "calls": [call.get(SIGNATURE_KEY) for call in reply.fields.get("tool_calls", ())],
    }


def _has_reasoning(message: Message) -> bool:
    calls = message.get("tool_calls") or ()
    signed = any(holder.get(key) for holder in (message, *calls) for key in _SIGNED_KEYS)
    return signed or bool(_own_reasoning(message))


def _own_reasoning(message: Message) -> str:
    content = message.get("content") or ""
    # This is a fast path for the hundreds of stripped messages in an agent's history.
    if type(content) is str and "<" not in content and REASONING_KEYS.isdisjoint(message):
        return ""
    return reasoning_text(message).strip()


def _with_record(message: Message, record: dict[str, Any]) -> Message:
    """Add what the client stripped. Blank reasoning counts as stripped, because some clients pad with it."""
    stored, own = record["message"], _own_reasoning(message)
    if own and own != reasoning_text({**message, **dict.fromkeys(TEXT_KEYS), **stored}).strip():
        return message  # The stored signatures would not match the client's own reasoning.
    restored = dict(message)
    if (content := stored.pop("content", None)) and not own and visible_text(content, True) != content:
        restored["content"] = content
    for key, value in stored.items():
        if not (own if key in TEXT_KEYS else message.get(key)):
            restored[key] = value
    if any(record["calls"]):
        restored["tool_calls"] = [
            {**call, SIGNATURE_KEY: signature} if signature and not call.get(SIGNATURE_KEY) else call
            for call, signature in zip(message["tool_calls"], record["calls"], strict=True)
        ]
    return restored
