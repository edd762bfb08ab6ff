"""The proxy as an ASGI app."""

import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self, Unpack

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from reread.carry.memory import Recall
from reread.errors import InputError, RereadError
from reread.models.guards.budget import Budget
from reread.server.access import Access
from reread.server.backend import Backend, Keeper, open_backend
from reread.server.chat_request import chat_request
from reread.server.config import ServedSettings, offers, open_store
from reread.server.exchange import CLIENT_LEFT, exchange, failure_of, log
from reread.server.failures import HttpError
from reread.server.intake import Intake
from reread.server.metrics import CONTENT_TYPE, Metrics
from reread.server.outlet import Outlet
from reread.server.rendering import Renderer
from reread.server.served import pick
from reread.server.streamed import Streamed
from reread.server.turn import Turn
from reread.server.whole import Whole
from reread.storage.reasoning import Bounds
from reread.support.checks import check_amount, check_count
from reread.support.json_text import dumps

_CHAT = "/chat/completions"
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
        **settings: Unpack[ServedSettings],
    ) -> None:
        check_count("store_mb", store_mb)
        check_count("max_requests", max_requests)
        for name, amount in (("store_days", store_days), ("keep_alive", keep_alive)):
            check_amount(name, amount)
            if not amount:
                raise InputError(f"{name} must be above zero.")
        offered, bounds = offers(config, settings), Bounds(store_days * 86_400, store_mb << 20)
        self._access = Access(client_keys, allow_host)
        self._intake = Intake(max_requests)
        self._metrics = Metrics(lambda: self._intake.requests)
        self._keep_alive = keep_alive
        self._warned = -math.inf
        self._keeper = Keeper(
            lambda: open_backend(offered, lambda: open_store(store, bounds), log.warning, self._store_failed)
        )

    async def __aenter__(self) -> Self:
        for served in (await self._keeper.get()).models.values():
            strategy = served.offer.choices.method.strategy
            log.info("%s: %s from %s tokens", served.name, strategy, f"{served.min_tokens:,}")
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._keeper.close()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._live(receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        request = Request(scope, receive)
        path = scope["path"].removeprefix(scope.get("root_path", "")).removeprefix("/v1").rstrip("/")
        if path == _CHAT and request.method == "POST":
            return await self._chat(request, send)
        try:
            response = await self._describe(request, path)
        except Exception as error:
            response = _refusal(failure_of(error))
        return await response(scope, receive, send)

    async def _live(self, receive: Receive, send: Send) -> None:
        await receive()
        try:
            async with self:
                await send({"type": "lifespan.startup.complete"})
                await receive()
        except RereadError as error:
            await send({"type": "lifespan.startup.failed", "message": str(error)})
        else:
            await send({"type": "lifespan.shutdown.complete"})

    async def _describe(self, request: Request, path: str) -> Response:
        if path not in (_CHAT, "/health", "/metrics", "/models") and not path.startswith("/models/"):
            raise HttpError(404, "not_found", f"There is no such path. Chat requests go to /v1{_CHAT}.")
        if path == _CHAT or request.method not in ("GET", "HEAD"):
            method = "POST" if path == _CHAT else "GET"
            raise HttpError(405, "method_not_allowed", f"This path takes {method}.", {"allow": method})
        if path == "/health":
            await self._backend()
            return _json({"status": "ok"})
        self._access.caller(request)
        if path == "/metrics":
            return Response(self._metrics.text(), media_type=CONTENT_TYPE)
        models = (await self._backend()).models
        if path == "/models":
            return _json({"object": "list", "data": [served.listing() for served in models.values()]})
        return _json(pick(models, path.removeprefix("/models/"))[0].listing())

    async def _chat(self, request: Request, send: Send) -> None:
        began, turn, status = time.monotonic(), None, CLIENT_LEFT
        try:
            caller = self._access.caller(request)
            with self._intake.place(request):
                turn, outlet = await self._turn(request, caller, send)
                status = await exchange(turn, outlet, request.receive)
        except ClientDisconnect:
            pass
        except Exception as error:
            failure = failure_of(error)
            status = failure.status
            await _refusal(failure)(request.scope, request.receive, send)
        finally:
            self._record(turn, status, time.monotonic() - began)

    async def _turn(self, request: Request, caller: str, send: Send) -> tuple[Turn, Outlet]:
        body = await self._intake.body(request)
        backend = await self._backend()
        chat = chat_request(body, backend.models)
        served = chat.served
        # One key may stand for many people, whom its holder can tell apart in these two fields.
        owner = [caller, body.get("user"), body.get("safety_identifier"), served.name, served.profile.name]
        outlet = Outlet(send, stream=chat.stream, keep_alive=self._keep_alive)
        renderer: Renderer = (
            Streamed(outlet, served.name, include_usage=chat.include_usage)
            if chat.stream
            else Whole(served.name)
        )
        budget = Budget(chat.wishes.max_cost, on_spend=self._metrics.spent)
        return Turn(chat, Recall(backend.memory, owner, chat.messages), budget, renderer), outlet

    async def _backend(self) -> Backend:
        try:
            return await self._keeper.get()
        except RereadError as error:
            log.error("The proxy cannot start: %s", error)
            raise HttpError(
                503, "unavailable", "The proxy could not open its models. See its log."
            ) from error

    def _record(self, turn: Turn | None, status: int, seconds: float) -> None:
        if turn is None:
            self._metrics.ended("", "refused", status, seconds)
            log.info("%d refused", status)
            return
        name, usage, cost = turn.chat.served.name, turn.budget.usage, turn.budget.cost_usd
        self._metrics.ended(name, turn.route, status, seconds)
        self._metrics.restored.inc(turn.recall.restored)
        self._metrics.missed.inc(turn.recall.missed)
        tokens = f"{usage.input:,} in, {usage.output:,} out" + (f", ${cost:.4f}" if cost else "")
        log.info("%d %s %s, %.2f s, %s", status, name, turn.route, seconds, tokens)

    def _store_failed(self, cause: str) -> None:
        self._metrics.store_errors.inc()
        if time.monotonic() - self._warned > _WARNING_SECONDS:
            self._warned = time.monotonic()
            log.warning("The store failed (%s). Requests still pass, without restored reasoning.", cause)


def _json(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(dumps(value), status, headers, "application/json")


def _refusal(failure: HttpError) -> Response:
    return _json({"error": failure.body}, failure.status, failure.headers)
