"""Write one response. The status waits for the first output, and keep-alives fill a long silence."""

import asyncio
from collections.abc import Callable, Mapping

from starlette.types import Send

_STREAM_HEADERS = {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-cache",
    "x-accel-buffering": "no",  # nginx would hold the events back
}
_JSON_HEADERS = {"content-type": "application/json"}
_MOST_PENDING = 1 << 20  # bytes, past which a slow reader slows the upstream
_STALL_SECONDS = 300.0


class ResponseWriter:
    """One task writes, and another runs `pump`, which sends all that has been written in one piece."""

    def __init__(self, send: Send, *, stream: bool, keep_alive: float) -> None:
        self.started = False  # the status has been settled, so an error must go in the body
        self._send = send
        self._keep_alive = keep_alive
        self._status = 200
        self._headers = _STREAM_HEADERS if stream else _JSON_HEADERS
        self._pending = bytearray()
        self._ended = self._abandoned = self._broken = False
        self._wake = asyncio.Event()
        self._taken = asyncio.Event()

    async def write(self, data: bytes) -> None:
        self._add(data)
        if len(self._pending) > _MOST_PENDING:
            self._taken.clear()
            await self._taken.wait()

    def end(self, data: bytes) -> None:
        self._add(data)
        self._ended = True

    def end_with_status(self, status: int, body: bytes, headers: Mapping[str, str]) -> None:
        """This may be called only while `started` is false."""
        self._status, self._headers = status, {**_JSON_HEADERS, **headers}
        self.end(body)

    def break_off(self, cause: bytes) -> None:
        """Write the cause, and drop the connection before the body is whole.

        Status 200 has been sent, and an SDK would take any whole body for a reply. This way it raises a
        connection error, or retries.
        """
        self.end(cause + b"\n")
        self._broken = True

    def abandon(self) -> None:
        self._abandoned = True
        self._wake.set()

    async def pump(self, filler: Callable[[], bytes], more_headers: Callable[[], Mapping[str, str]]) -> None:
        """Send until the end. Raises `TimeoutError` if the client stops reading."""
        opened = False
        while True:
            try:
                async with asyncio.timeout(self._keep_alive):
                    await self._wake.wait()
            except TimeoutError:
                if not self._pending:
                    self._add(filler())
            if self._abandoned:
                return
            data, ended = bytes(self._pending), self._ended
            more = self._broken or not ended
            self._pending.clear()
            self._wake.clear()
            self._taken.set()
            async with asyncio.timeout(_STALL_SECONDS):
                if not opened:
                    await self._open(None if more else len(data), more_headers())
                    opened = True
                await self._send({"type": "http.response.body", "body": data, "more_body": more})
            if ended:
                return

    def _add(self, data: bytes) -> None:
        self.started = True
        self._pending += data
        self._wake.set()

    async def _open(self, length: int | None, more: Mapping[str, str]) -> None:
        headers = {**self._headers, **more, **({} if length is None else {"content-length": str(length)})}
        encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
        await self._send({"type": "http.response.start", "status": self._status, "headers": encoded})
