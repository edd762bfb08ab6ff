"""Record the HTTP exchanges of a check, and remove keys from all that it prints or saves."""

import re
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

import httpx2

from reread.models.http import EVENT_HOOKS
from reread.support.json_text import dumps, loads

# The value of any other request header may be a key, and any other response header is left out.
_PUBLIC_HEADERS = re.compile(
    "host|accept(-encoding)?|connection|user-agent|content-(type|length)|anthropic-(version|beta)|retry-after"
)
_SECRET_NAME = re.compile("key|secret|password|auth|sig|token$|^code$", re.IGNORECASE)
_SHORTEST_SECRET = 4  # Replacing a shorter text would garble the rest.


class _Copied(httpx2.AsyncByteStream):
    def __init__(self, stream: Any, copy: bytearray) -> None:
        self._stream, self._copy = stream, copy

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for piece in self._stream:
            self._copy += piece
            yield piece

    async def aclose(self) -> None:
        await self._stream.aclose()


class Recorder:
    def __init__(self) -> None:
        self._exchanges: list[tuple[httpx2.Response, bytearray]] = []  # each with the bytes received
        self._secrets: set[str] = set()

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Record the exchanges of every model that is opened inside the block."""
        token = EVENT_HOOKS.set({"request": [self._on_request], "response": [self._on_response]})
        try:
            yield
        finally:
            EVENT_HOOKS.reset(token)

    def hide_secrets_in(self, url: str, fields: Mapping[str, Any]) -> None:
        address = urlsplit(url)
        self._secrets.add(unquote(address.password or address.username or ""))
        for name, value in (*parse_qsl(address.query), *fields.items()):
            if isinstance(value, Mapping):
                self.hide_secrets_in("", value)
            elif isinstance(value, str) and _SECRET_NAME.search(name):
                self._secrets.add(value)

    def redacted(self, value: Any) -> Any:
        """Return a text or a JSON value with `[key]` in place of each secret."""
        if isinstance(value, Mapping):
            return {name: self.redacted(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.redacted(item) for item in value]
        for secret in sorted(self._secrets, key=len, reverse=True) if isinstance(value, str) else ():
            if len(secret) >= _SHORTEST_SECRET:
                in_json = dumps(secret)[1:-1].decode()
                for spelling in (secret, in_json, in_json.replace("/", "\\/"), quote(secret, safe="")):
                    value = value.replace(spelling, "[key]")
        return value

    def exchanges(self) -> list[dict[str, Any]]:
        """Return the exchanges as they are saved. They still need `redacted`."""
        return [
            {
                "method": response.request.method,
                "path": response.request.url.path,
                "request_headers": _public(response.request.headers),
                "request": loads(response.request.content or b"null"),
                "status": response.status_code,
                "response_headers": _public(response.headers),
                "response": received.decode(errors="replace"),
            }
            for response, received in self._exchanges
        ]

    async def _on_request(self, request: httpx2.Request) -> None:
        request.headers["accept-encoding"] = "identity"  # The copy is made before decompression.
        await request.aread()
        for name, value in request.headers.items():
            if not _PUBLIC_HEADERS.fullmatch(name):
                self._secrets |= {value, value.rpartition(" ")[2]}

    async def _on_response(self, response: httpx2.Response) -> None:
        self._exchanges.append((response, received := bytearray()))
        response.stream = _Copied(response.stream, received)


def _public(headers: httpx2.Headers) -> dict[str, str]:
    return {name: value for name, value in headers.items() if _PUBLIC_HEADERS.fullmatch(name)}
