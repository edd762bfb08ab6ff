"""Parse server-sent events from bytes, with the same result wherever the network splits them."""

from collections.abc import Iterator
from typing import Any

from reread.models.failures import UnreadableReplyError
from reread.support.json_text import loads

_OTHER_FIELDS = (b":", b"event:", b"id:", b"retry:")


class EventReader:
    """Turns a stream's bytes into its JSON objects, up to `[DONE]`."""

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
