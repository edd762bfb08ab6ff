"""Make one streamed attempt at a request over HTTP, within the profile's time limits."""

import asyncio
import contextlib
import ssl
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import replace
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

import httpx2

from reread.errors import InputError, ModelError
from reread.models.chunks import EventReader, joined, read_ahead, relayed
from reread.models.failures import UnreadableReplyError, provider_error
from reread.models.profile import Profile
from reread.models.protocol import Event, Failed, Relayed, Reply, Request
from reread.models.tokens import unreported_input
from reread.models.usage import Usage
from reread.models.wires import Decoder, wire_named
from reread.support.json_text import dumps, loads
from reread.support.loopback import is_loopback

_CONNECT_SECONDS = 20.0
_DRAIN_SECONDS = 0.2
_ERROR_BYTES = 1 << 20
_SMALL_BODY_BYTES = 64 << 10
_UPLOAD_BYTES = 2 << 20
_SHAPE_ERRORS = (AttributeError, TypeError, LookupError)

EVENT_HOOKS: ContextVar[dict[str, list[Any]] | None] = ContextVar("event_hooks", default=None)
"""The HTTP library's hooks for the models that are opened next. `reread check` records through them."""
_parsed_url = lru_cache(httpx2.URL)  # The client would parse the address again for every call.


class HttpModel:
    def __init__(self, profile: Profile, key: str | None = None) -> None:
        self.profile = profile
        self._key = key
        self._wire = wire_named(profile.wire)
        address = urlsplit(profile.base_url)
        path = address.path.rstrip("/").removesuffix(self._wire.path) + self._wire.path
        self._url = address._replace(path=path).geturl()
        # Messages name the address without its password or query, where a key might be.
        self._source = f"{profile.name} at {address.netloc.rpartition('@')[2]}"
        self._headers = {"content-type": "application/json", **self._wire.headers(key), **profile.headers}
        self._turn = asyncio.Lock() if profile.one_at_a_time else contextlib.nullcontext()
        self._client = _open_client(profile)

    async def aclose(self) -> None:
        await self._client.aclose()

    async def learn(self) -> None:
        """Complete the profile with what the server says of itself."""
        if self.profile.lists_window and not self.profile.window:
            self.profile = replace(self.profile, window=await self.listed_window())

    async def listed_window(self) -> int | None:
        """Return the window in the server's list of models. The first call reports a server that is down."""
        with contextlib.suppress(ModelError, *_SHAPE_ERRORS):
            for card in (await self.fetch("/v1/models"))["data"]:
                window = card.get("max_model_len") or card.get("context_length")
                if card["id"] == self.profile.model and isinstance(window, int) and window > 0:
                    return window
        return None

    async def fetch(self, path: str, body: Mapping[str, Any] | None = None, **query: str) -> Any:
        """Return the JSON at a route of the server's own API, or None if the server has no such route.

        `path` follows the base URL without its `/v1`. The request is a GET, or with `body` a POST.
        """
        try:
            response = await self._client.request(
                "GET" if body is None else "POST",
                httpx2.URL(self._root_url(path)).copy_merge_params(query),
                content=None if body is None else dumps(body),
                headers=self._headers,
                timeout=_CONNECT_SECONDS,
            )
            return loads(response.content) if response.is_success else None
        except ValueError:
            return None
        except httpx2.HTTPError as error:
            raise self._connection_error(error) from error

    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        try:
            decoder = self._wire.decoder(self.profile, request)
            body = self._wire.body(self.profile, request)
        except _SHAPE_ERRORS as fault:
            # A wire that converts the request is the first to read all of it.
            message = (
                f"A message or field for {self.profile.name} is not in Chat Completions' shape ({fault})."
            )
            raise ModelError(message, status=400) from fault
        error = ModelError(f"{self._source} ended the stream before the reply was finished.", "connection")
        keep_finished, relays = True, request.relay
        last_chunk, understood = None, False
        try:
            async with contextlib.aclosing(self.chunks(body, request.headers, gather=relays)) as batches:
                async for batch in batches:
                    last_chunk = batch[-1] if batch else last_chunk
                    # Usage is shared out among several samples by their numbers of chunks.
                    joins = relays and len(request.samples) == 1
                    events = self._decode(decoder, joined(batch) if joins else batch)
                    for event in relayed(events, batch, request.samples[0]) if relays else events:
                        understood = understood or not isinstance(event, Relayed) or event.chars > 0
                        yield event
            if last_chunk is not None and not understood:
                error = self._without_key(UnreadableReplyError(self._source, last_chunk, "connection"))
        except ModelError as raised:
            # A reply that finished is whole even if the connection then broke, but not if the
            # provider went on to report an error.
            error, keep_finished = self._without_key(raised), raised.kind in ("connection", "deadline")
        unended = list(request.samples)
        for event in decoder.close() if keep_finished else ():
            if isinstance(event, Reply | Failed):
                unended.remove(event.sample)
            elif relays:
                continue  # The chunks already hold any text that the decoder held back.
            yield event
        usage = decoder.usage
        billable = (keep_finished and last_chunk is not None) or isinstance(error, UnreadableReplyError)
        if unended and billable and not usage:
            usage = unreported_input(request, self.profile)
        for sample in unended:
            yield Failed(error, (usage if sample == request.samples[0] else None) or Usage(), sample)

    async def chunks(
        self, body: Mapping[str, Any], headers: Mapping[str, str] | None = None, *, gather: bool = False
    ) -> AsyncGenerator[list[dict[str, Any]], None]:
        """Post `body`, and give the reply's JSON objects. With `gather`, all that have come are one batch."""
        try:
            async with (
                self._turn,
                self._post(body, headers or {}) as response,
                contextlib.aclosing(_received(response, gather)) as received,
            ):
                give_up = time.monotonic() + self.profile.deadline
                pieces = self._until(give_up, received)
                kind = response.headers.get("content-type", "")
                if not response.is_success or kind.startswith(("application/json", "text/html")):
                    yield await self._read_whole(response, pieces)
                    return
                reader, has_read = EventReader(), False
                async for piece in pieces:
                    if batch := list(reader.feed(piece)):
                        has_read = True
                        yield batch
                    if reader.done:
                        await _drain(pieces)
                        break
                if batch := list(reader.close()):
                    yield batch
                elif reader.unread and not has_read:
                    raise UnreadableReplyError(self._source, reader.unread)
        except httpx2.HTTPError as error:
            raise self._connection_error(error) from error

    def _root_url(self, path: str) -> str:
        address = urlsplit(self.profile.base_url)
        root = address.path.rstrip("/").removesuffix(self._wire.path).removesuffix("/v1")
        return address._replace(path=root + path).geturl()

    def _post(
        self, body: Mapping[str, Any], more: Mapping[str, str]
    ) -> contextlib.AbstractAsyncContextManager[httpx2.Response]:
        data = dumps(body)
        content = data if len(data) <= _SMALL_BODY_BYTES else _slices(data)
        headers = {**self._headers, **more, "content-length": str(len(data))}
        return self._client.stream("POST", _parsed_url(self._url), content=content, headers=headers)

    def _decode(self, decoder: Decoder, batch: Iterable[dict[str, Any]]) -> Iterator[Event]:
        chunk = None
        try:
            for chunk in batch:
                yield from decoder.feed(chunk)
        except _SHAPE_ERRORS as error:
            raise UnreadableReplyError(self._source, chunk) from error

    async def _until(self, give_up: float, pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        # Keep-alives reset the idle limit, so the total needs a check of its own.
        async for piece in pieces:
            yield piece
            if time.monotonic() > give_up:
                raise self._deadline_error()

    async def _read_whole(
        self, response: httpx2.Response, pieces: AsyncIterator[bytes]
    ) -> list[dict[str, Any]]:
        """Read a response that is not a stream: an error, or the reply of a server that does not stream."""
        data = bytearray()
        async for piece in pieces:
            data += piece
            if not response.is_success and len(data) > _ERROR_BYTES:
                break
        try:
            body = loads(bytes(data))
        except ValueError:
            body = data[:2000].decode(errors="replace")
        if not response.is_success:
            raise self._without_key(
                provider_error(self.profile, body, response.status_code, response.headers)
            )
        if isinstance(body, dict):
            return [body]
        if mislabelled := list(EventReader().feed(bytes(data) + b"\n")):
            return mislabelled
        start = " ".join(str(body).split())[:200]
        raise ModelError(f"{self._source} did not answer as a model API does: {start} Check the base URL.")

    def _deadline_error(self) -> ModelError:
        seconds = self.profile.deadline
        return ModelError(f"{self._source} was still running at the {seconds:g} s deadline.", "deadline")

    def _connection_error(self, error: httpx2.HTTPError) -> ModelError:
        cause = str(error) or type(error).__name__
        if "CERTIFICATE_VERIFY_FAILED" in cause:
            return ModelError(
                f"The certificate of {self._source} is not trusted: {cause}. "
                "For a private certificate authority, set SSL_CERT_FILE to its certificate."
            )
        if isinstance(error, httpx2.ProxyError):
            message = f"The proxy did not connect to {self._source}: {cause}. Check the proxy variables."
        elif isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
            message = f"Cannot reach {self._source}: {cause}. Check the base URL, and that the server is up."
        elif not isinstance(error, httpx2.ReadTimeout):
            message = f"The connection to {self._source} broke: {cause}."
        elif self.profile.deadline <= self.profile.idle_timeout:
            return self._deadline_error()
        else:
            message = f"{self._source} sent nothing for {self.profile.idle_timeout:g} s."
        return ModelError(message, "connection")

    def _without_key(self, error: ModelError) -> ModelError:
        """Remove the key from an error, since some providers quote the key that they refuse."""
        if self._key and len(self._key) > 6:
            error.args = (str(error).replace(self._key, "[key]"),)
            error.body = loads(dumps(error.body).replace(dumps(self._key)[1:-1], b"[key]"))
        return error


def _open_client(profile: Profile) -> httpx2.AsyncClient:
    """Make a client that follows the environment's proxy and certificate variables."""
    address = urlsplit(profile.base_url)
    try:
        # Loading the trusted certificates is slow, and plain HTTP never uses them.
        tls = (
            httpx2.create_ssl_context()
            if address.scheme == "https"
            else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        )
    except OSError as error:
        raise InputError(f"The certificates in SSL_CERT_FILE cannot be read: {error}.") from error
    try:
        return httpx2.AsyncClient(
            verify=tls,
            event_hooks=EVENT_HOOKS.get(),
            # A proxy cannot reach this machine's own servers.
            trust_env=not is_loopback(address.hostname or ""),
            timeout=httpx2.Timeout(min(profile.idle_timeout, profile.deadline), connect=_CONNECT_SECONDS),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=32),
        )
    except (ValueError, httpx2.InvalidURL) as error:
        # The library's message is left out, because it may quote the proxy's password.
        raise InputError(
            "HTTP_PROXY, HTTPS_PROXY or ALL_PROXY is not a valid proxy address. "
            "It must start with http://, https://, socks5:// or socks5h://."
        ) from error


async def _slices(data: bytes) -> AsyncIterator[bytes]:
    """Yield a long body in pieces, so that it is freed once sent.

    The HTTP library keeps a body given as bytes until the garbage collector finds the response.
    """
    for start in range(0, len(data), _UPLOAD_BYTES):
        yield data[start : start + _UPLOAD_BYTES]


def _received(response: httpx2.Response, gather: bool) -> AsyncGenerator[bytes, None]:
    if not gather:
        return response.aiter_bytes()
    # A body that is not compressed can skip the decoding layers, which cost time for each token.
    plain = "content-encoding" not in response.headers
    pieces: Any = response.stream if plain else response.aiter_bytes()
    return read_ahead(aiter(pieces))


async def _drain(pieces: AsyncIterator[bytes]) -> None:
    """Read to the end of the body, so that the connection can be used again."""
    with contextlib.suppress(TimeoutError, httpx2.HTTPError):
        async with asyncio.timeout(_DRAIN_SECONDS):
            async for _ in pieces:
                pass
