"""Read a request's JSON body, within limits that keep the proxy's memory bounded."""

import asyncio
import gc
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import orjson
from starlette.requests import Request

from reread.errors import InputError
from reread.server.errors import HttpError

MOST_BYTES = 64 << 20
MOST_DEPTH = 100
MOST_VALUES = 2_000_000  # a parsed value takes up to thirty times its bytes
MOST_HELD_BYTES = 512 << 20  # the total of all requests in flight
_UPLOAD_SECONDS = 300.0


class BodyReader:
    """Counts the requests in flight, and their bytes."""

    def __init__(self, most_requests: int) -> None:
        self.requests = 0
        self._most_requests = most_requests
        self._held: dict[int, int] = {}
        self._held_bytes = 0

    @contextmanager
    def admit(self, request: Request) -> Iterator[None]:
        if self.requests >= self._most_requests:
            raise _overloaded()
        self.requests += 1
        self._held[id(request)] = 0
        try:
            yield
        finally:
            self.requests -= 1
            self._held_bytes -= self._held.pop(id(request))

    async def read(self, request: Request) -> dict[str, Any]:
        """Return the JSON object in a request that has been admitted."""
        # A web page can send a form or plain text anywhere, but not this type.
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise HttpError(
                415, "unsupported_media_type", "Send the body as `Content-Type: application/json`."
            )
        stated = request.headers.get("content-length", "")
        if stated.isdecimal() and (len(stated) > 18 or int(stated) > MOST_BYTES):
            raise _too_large()
        try:
            async with asyncio.timeout(_UPLOAD_SECONDS):
                return _parsed(b"".join([self._hold(request, piece) async for piece in request.stream()]))
        except TimeoutError:
            raise HttpError(408, "timeout", f"The body took over {_UPLOAD_SECONDS:g} s to arrive.") from None

    def _hold(self, request: Request, piece: bytes) -> bytes:
        self._held[id(request)] += len(piece)
        self._held_bytes += len(piece)
        if self._held[id(request)] > MOST_BYTES:
            raise _too_large()
        if self._held_bytes > MOST_HELD_BYTES:
            raise _overloaded()
        return piece


def _parsed(data: bytes) -> dict[str, Any]:
    if len(data) > 2 * MOST_VALUES and _has_too_many_values(data):
        raise HttpError(413, "too_large", f"The body holds over {MOST_VALUES:,} JSON values. Send fewer.")
    try:
        body = _strictly(data)
    except ValueError as error:
        raise InputError(f"The body is not valid JSON: {error}.") from None
    if not isinstance(body, dict):
        raise InputError("The body must be a JSON object.")
    level: list[Any] = [body]
    for _ in range(MOST_DEPTH):
        level = gc.get_referents(*level)  # this lists the next level's values much faster than a Python loop
        if not level:
            break
    if any(isinstance(value, dict | list) for value in level):
        raise InputError(f"The body is nested more than {MOST_DEPTH} levels deep. Flatten it.")
    return body


def _strictly(data: bytes) -> Any:
    """Refuse NaN and text that is not UTF-8, which a lenient parser would alter on the way to the model."""

    def refuse(constant: str) -> None:
        raise ValueError(f"{constant} is not a JSON number")

    with suppress(ValueError):
        return orjson.loads(data)
    try:  # half a surrogate pair is legal, though orjson refuses it
        return json.loads(data.decode("utf-8-sig"), parse_constant=refuse)
    except UnicodeDecodeError as error:
        raise ValueError(f"byte {error.start} is not UTF-8") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _has_too_many_values(data: bytes) -> bool:
    def count(text: bytes) -> int:
        return text.count(b",") + text.count(b"[") + text.count(b"{")

    if count(data) <= MOST_VALUES:
        return False
    pieces = data.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"', 4 * MOST_VALUES)
    return count(b"".join(pieces[::2])) > MOST_VALUES  # even pieces lie outside strings


def _too_large() -> HttpError:
    return HttpError(413, "too_large", f"The body is over the limit of {MOST_BYTES >> 20} MB. Send less.")


def _overloaded() -> HttpError:
    return HttpError(429, "overloaded", "The proxy is at its limit. Try again shortly.", {"retry-after": "1"})
