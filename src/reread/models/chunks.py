"""Turn a streamed body into batches of JSON chunks, and a batch into one event that can be relayed."""

import asyncio
from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import aclosing
from typing import Any

from reread.errors import ModelError
from reread.models.failures import UnreadableReplyError
from reread.models.protocol import Event, HiddenOutput, Relayed, output_chars
from reread.support.json_text import loads

_OTHER_FIELDS = (b":", b"event:", b"id:", b"retry:")
_MOST_AHEAD = 1 << 18  # bytes read before the consumer has asked for them
Chunk = dict[str, Any]

_TEXT_KEYS = ("content", "reasoning_content", "reasoning")


class EventReader:
    """Parses server-sent events up to `[DONE]`, with the same result wherever the network splits them."""

    def __init__(self) -> None:
        self.done = False
        self.unread = b""  # the first line that was neither an object nor part of the format
        self._unended: list[bytes] = []
        self._data = b""  # the lines of an event that is not yet whole JSON
        self._after_return = False

    def feed(self, piece: bytes) -> Iterator[dict[str, Any]]:
        if self._after_return:
            piece = piece.removeprefix(b"\n")
        self._after_return = piece.endswith(b"\r")
        end = max(piece.rfind(b"\n"), piece.rfind(b"\r")) + 1
        if not end:
            self._unended.append(piece)
            return
        lines = b"".join([*self._unended, piece[:end]]).splitlines()
        self._unended = [piece[end:]]
        for line in lines:
            if (line or self._data) and not self.done and (chunk := self._read(line)) is not None:
                yield chunk

    def close(self) -> Iterator[dict[str, Any]]:
        """Read a last line that has no line ending."""
        return self.feed(b"\n") if any(self._unended) else iter(())

    def _read(self, line: bytes) -> dict[str, Any] | None:
        if not line:
            raise UnreadableReplyError("The provider", self._data, "connection")
        line = line.removeprefix(b"\xef\xbb\xbf")
        if line.startswith(b"data:"):
            data = line[5:].strip()
        elif line.startswith(b"{"):  # Ollama sends each object as a bare line.
            data = line
        elif line.startswith(b"error:"):  # Older llama.cpp builds report an error in this field.
            data = b'{"error":' + line[6:] + b"}"
        else:
            if not line.startswith(_OTHER_FIELDS):
                self.unread = self.unread or line.strip()
            return None
        if self._data:
            data = self._data + b"\n" + data
        elif not data or data.startswith(b":"):
            return None
        elif data == b"[DONE]":
            self.done = True
            return None
        try:
            chunk = loads(data)
        except ValueError:
            self._data = data
            return None
        self._data = b""
        if isinstance(chunk, list) and chunk:  # Gemini wraps errors in an array
            chunk = chunk[0]
        if isinstance(chunk, dict):
            return chunk
        self.unread = self.unread or data
        return None


async def read_ahead(pieces: AsyncGenerator[bytes, None]) -> AsyncGenerator[bytes, None]:
    """Yield all that has arrived as one piece, without waiting for more.

    The HTTP client gives a piece for each token, and passing them on singly costs more than reading them.
    """
    buffer, arrived, taken = bytearray(), asyncio.Event(), asyncio.Event()

    async def read() -> None:
        try:
            async with aclosing(pieces):
                async for piece in pieces:
                    buffer.extend(piece)
                    arrived.set()
                    if len(buffer) > _MOST_AHEAD:
                        taken.clear()
                        await taken.wait()
        finally:
            arrived.set()

    reader = asyncio.create_task(read())
    try:
        while buffer or not reader.done():
            if not buffer:
                arrived.clear()
                await arrived.wait()
                continue
            data = bytes(buffer)
            buffer.clear()
            taken.set()
            yield data
        reader.result()
    finally:
        if reader.cancel():
            await asyncio.wait([reader])
        if not reader.cancelled():
            reader.exception()  # An error after the consumer has left is ignored.


def relayed(events: Iterable[Event], batch: list[Chunk], sample: int) -> Iterator[Event]:
    """Yield one event in place of `events`, which the decoder makes of `batch`."""
    chars = 0
    try:
        for event in events:
            chars += output_chars(event)
    except ModelError:
        yield HiddenOutput(chars, sample)  # a batch with an error in it is not shown, but it is paid for
        raise
    yield Relayed(chars, sample, batch)


def joined(batch: list[Chunk]) -> Iterator[Chunk]:
    """Join consecutive chunks that differ only in their text. The result decodes to the same reply."""
    at = 0
    while at < len(batch):
        chunk, at = batch[at], at + 1
        if at == len(batch) or not (key := _only_text_key(chunk)):
            yield chunk
            continue
        delta = dict(chunk["choices"][0]["delta"])
        run, texts = {**chunk, "choices": [{**chunk["choices"][0], "delta": delta}]}, [delta[key]]
        try:
            for following in map(batch.__getitem__, range(at, len(batch))):
                delta[key] = text = following["choices"][0]["delta"][key]
                if following != run or not (text and isinstance(text, str)):
                    break
                texts.append(text)
        except (LookupError, TypeError):
            pass  # a chunk of another shape ends the run too
        delta[key] = "".join(texts)
        at += len(texts) - 1
        yield run


def _only_text_key(chunk: Chunk) -> str | None:
    match chunk.get("choices"):
        case [{"delta": dict(delta)}]:
            keys = [key for key, value in delta.items() if value and key != "role"]
            if len(keys) == 1 and keys[0] in _TEXT_KEYS and isinstance(delta[keys[0]], str):
                return str(keys[0])
    return None
