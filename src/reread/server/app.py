"""The proxy as an ASGI app."""

import contextlib
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from reread.carry.memory import RequestMemory
from reread.errors import InputError, RereadError
from reread.models.guards.budget import Budget
from reread.models.protocol import Request as ModelRequest
from reread.models.tokens import prompt_tokens
from reread.server.access import Access
from reread.server.apis import APIS, chat, messages
from reread.server.apis.base import InboundApi
from reread.server.backend import Backend, LazyBackend, find_model, open_backend
from reread.server.client_request import ClientRequest, client_request
from reread.server.config import model_configs, open_store
from reread.server.errors import CLIENT_LEFT, HttpError, http_error, log
from reread.server.handler import RequestHandler
from reread.server.metrics import CONTENT_TYPE, Metrics
from reread.server.request_body import BodyReader
from reread.server.response_writer import ResponseWriter
from reread.storage.reasoning import Bounds
from reread.support.json_text import dumps
from reread.support.options import check_amount, check_count

_WARNING_SECONDS = 60.0


class Proxy:
    """`reread serve` as an ASGI app, to run or to mount. The arguments are that command's flags.

    `client_keys` are the keys that clients must send (`--api-key`); `api_key` is the provider's, as in `ask`.
    The models open at start-up or, when mounted, on the first request. `async with` opens them at once.
    """

    def __init__(
        self,
        *,
        config: str | Path | None = None,
        client_keys: str | Sequence[str] | None = None,
        allow_host: str | Sequence[str] = (),
        store: str | Path | None = None,
        store_days: float = 7,
        store_mb: int = 1024,
        max_requests: int = 256,
        keep_alive: float = 15,
        max_total_cost: float | None = None,
        **settings: Any,
    ) -> None:
        check_count("store_mb", store_mb)
        check_count("max_requests", max_requests)
        for name, amount in (("store_days", store_days), ("keep_alive", keep_alive)):
            check_amount(name, amount)
            if not amount:
                raise InputError(f"`{name}` must be above zero.")
        configs, bounds = model_configs(config, settings), Bounds(store_days * 86_400, store_mb << 20)
        self.access = Access(client_keys, allow_host)
        self._bodies = BodyReader(max_requests)
        self._metrics = Metrics(lambda: self._bodies.requests)
        self._total = Budget(max_total_cost, on_spend=self._metrics.spent, name="max_total_cost")
        self._keep_alive = keep_alive
        self._warned = -math.inf
        self._lazy_backend = LazyBackend(
            lambda: open_backend(
                configs, self._total, lambda: open_store(store, bounds), log.warning, self._store_failed
            )
        )
        self._router = Router(self._routes(), redirect_slashes=False, lifespan=self._lifespan)

    async def __aenter__(self) -> Self:
        for served in (await self._lazy_backend.get()).models.values():
            strategy = served.config.settings.suited_to(served.profile).strategy.name
            log.info("%s: %s from %s tokens", served.name, strategy, f"{served.min_tokens:,}")
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._lazy_backend.close()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            # With `app` in the scope, the router raises its 404 and 405 instead of answering in plain text.
            await self._router({"app": self, **scope}, receive, send)
        except (HttpError, HTTPException, InputError) as error:
            await _refusal(_api_at(scope), _routing_error(error))(scope, receive, send)

    def _routes(self) -> list[Route]:
        endpoints: list[tuple[str, str, Callable[[Request], Awaitable[Any]]]] = [
            *(("POST", api.path, partial(self._complete, api)) for api in APIS),
            ("POST", f"{messages.API.path}/count_tokens", self._count_tokens),
            ("GET", "/health", self._health),
            ("GET", "/metrics", self._show_metrics),
            ("GET", "/models", self._list_models),
            ("GET", "/models/{name:path}", self._show_model),
        ]
        # Clients disagree on whether /v1 belongs to the base URL, and some add a slash.
        return [
            Route(prefix + path + slash, endpoint, methods=[method])
            for method, path, endpoint in endpoints
            for slash in ("/", "")
            for prefix in ("/v1", "")
        ]

    @contextlib.asynccontextmanager
    async def _lifespan(self, _: object) -> AsyncIterator[None]:
        async with self:
            yield

    async def _health(self, request: Request) -> Response:
        await self._backend()
        return _json({"status": "ok"})

    async def _show_metrics(self, request: Request) -> Response:
        self.access.caller(request)
        return Response(self._metrics.text(), media_type=CONTENT_TYPE)

    async def _list_models(self, request: Request) -> Response:
        self.access.caller(request)
        models = (await self._backend()).models
        data = [served.listing() for served in models.values()]
        return _json({"object": "list", "data": data, "has_more": False})

    async def _show_model(self, request: Request) -> Response:
        self.access.caller(request)
        served, _ = find_model((await self._backend()).models, request.path_params["name"])
        return _json(served.listing())

    async def _count_tokens(self, request: Request) -> Response:
        """The count is an estimate, so that it needs no call to the provider."""
        self.access.caller(request)
        with self._bodies.admit(request):
            client = await self._read(messages.API, request)
        prompt = ModelRequest(client.messages, fields=client.fields)
        return _json({"input_tokens": prompt_tokens(prompt, client.served.profile)})

    async def _complete(self, api: InboundApi, request: Request) -> ASGIApp:
        """Starlette calls the result to send the response, which is when the work is done."""
        return lambda scope, receive, send: self._serve(api, request, send)

    async def _serve(self, api: InboundApi, request: Request, send: Send) -> None:
        began, handler, status = time.monotonic(), None, CLIENT_LEFT
        try:
            caller = self.access.caller(request)
            with self._bodies.admit(request):
                handler = await self._handler(await self._read(api, request), caller, send)
                with handler.budget.within(self._total):
                    status = await handler.respond(request.receive)
        except ClientDisconnect:
            pass
        except Exception as error:
            failure = http_error(error)
            status = failure.status
            await _refusal(api, failure)(request.scope, request.receive, send)
        finally:
            self._record(handler, status, time.monotonic() - began)

    async def _read(self, api: InboundApi, request: Request) -> ClientRequest:
        body = await self._bodies.read(request)
        return client_request(api, body, request.headers, (await self._backend()).models)

    async def _handler(self, client: ClientRequest, caller: str, send: Send) -> RequestHandler:
        owner = [caller, *client.parsed.user, client.served.name, client.served.profile.name]
        memory = RequestMemory((await self._backend()).memory, owner, client.messages)
        budget = Budget(client.options.max_cost)
        writer = ResponseWriter(send, stream=client.stream, keep_alive=self._keep_alive)
        return RequestHandler(client, memory, budget, writer, repr(owner))

    async def _backend(self) -> Backend:
        try:
            return await self._lazy_backend.get()
        except RereadError as error:
            log.error("The proxy cannot start: %s", error)
            raise HttpError(
                503, "unavailable", "The proxy could not open its models. See its log."
            ) from error

    def _record(self, handler: RequestHandler | None, status: int, seconds: float) -> None:
        if handler is None:
            self._metrics.ended("", "refused", status, seconds)
            log.info("%d refused", status)
            return
        name, usage, cost = handler.client.served.name, handler.budget.usage, handler.budget.cost_usd
        self._metrics.ended(name, handler.route, status, seconds)
        self._metrics.restored.inc(handler.memory.restored)
        self._metrics.missed.inc(handler.memory.missed)
        tokens = f"{usage.input:,} in, {usage.output:,} out" + (f", ${cost:.4f}" if cost else "")
        log.info("%d %s %s (%s), %.2f s, %s", status, name, handler.route, handler.reason, seconds, tokens)

    def _store_failed(self, cause: str) -> None:
        self._metrics.store_errors.inc()
        if time.monotonic() - self._warned > _WARNING_SECONDS:
            self._warned = time.monotonic()
            log.warning("The store failed (%s). Requests still pass, without restored reasoning.", cause)


def _api_at(scope: Scope) -> InboundApi:
    """Return the API whose error shape a request expects."""
    return next((api for api in APIS if api.path in scope["path"]), chat.API)


def _routing_error(error: Exception) -> HttpError:
    if not isinstance(error, HTTPException):
        return http_error(error)
    if allowed := (error.headers or {}).get("Allow"):
        return HttpError(405, "method_not_allowed", f"This path takes {allowed}.", error.headers)
    paths = ", ".join(f"/v1{api.path}" for api in APIS)
    return HttpError(404, "not_found", f"There is no such path. Requests for a reply go to {paths}.")


def _json(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(dumps(value), status, headers, "application/json")


def _refusal(api: InboundApi, failure: HttpError) -> Response:
    return _json(api.error_body(failure), failure.status, failure.headers)
