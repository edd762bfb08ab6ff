"""The models that the proxy has open, how a client's model name selects one, and the reasoning memory."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from reread.asking.job import open_models
from reread.carry.memory import ReasoningMemory
from reread.models.guards.budget import Budget
from reread.models.options import EngineRequirements, Notify
from reread.models.pool import OpenModel
from reread.models.profile import Profile
from reread.models.tokens import long_prompt
from reread.server.config import ModelConfig
from reread.server.errors import HttpError
from reread.server.retry_journal import UnusedPasses
from reread.session import Session
from reread.storage.reasoning import Store

# Providers' own names contain an @ too: claude-sonnet-4@20250514, text-bison@002, @cf/meta/llama-3.
_PART_OF_NAME = re.compile(r"0\d+|\d{4}[\d-]*|latest|default|.*/.*")


@dataclass(frozen=True)
class ServedModel:
    """An open model and its configuration. It has no guards yet, since each request has its own budget."""

    config: ModelConfig
    answerer: OpenModel
    tracer: OpenModel | None
    capped: bool  # the operator has set a spending cap
    unused_passes: UnusedPasses = field(default_factory=UnusedPasses)

    @property
    def profile(self) -> Profile:
        return self.answerer.profile

    @property
    def name(self) -> str:
        return self.config.name or self.profile.name

    @property
    def min_tokens(self) -> int:
        return long_prompt(self.profile) if self.config.min_tokens is None else self.config.min_tokens

    @property
    def max_traces(self) -> int:
        return self.config.max_traces or self.config.settings.trace_count(self.tracing_profile)

    @property
    def tracing_profile(self) -> Profile:
        return (self.tracer or self.answerer).profile

    def listing(self) -> dict[str, Any]:
        """Return the model's entry in /v1/models, with the keys that both vendors' clients need."""
        anthropic = {"type": "model", "display_name": self.name, "created_at": "1970-01-01T00:00:00Z"}
        window = {"max_model_len": self.profile.window} if self.profile.window else {}
        return {"id": self.name, "object": "model", "created": 0, "owned_by": "reread", **anthropic, **window}


def find_model(models: Mapping[str, ServedModel], asked: str) -> tuple[ServedModel, str | None]:
    """Return the model that a client names, and the suffix after its `@`.

    A model given by flags answers to any name, so that a client need change nothing but its URL.
    """
    first = next(iter(models.values()))
    answers_any = first.config.name is None
    name, marked, suffix = asked.rpartition("@")
    is_whole_name = asked in models or (answers_any and asked == first.profile.model)
    if is_whole_name or not marked or _PART_OF_NAME.fullmatch(suffix):
        name, marked = asked, ""
    if not answers_any and name not in models:
        message = f"There is no model named {asked[:100]!r}. This proxy serves {', '.join(models)}."
        raise HttpError(404, "model_not_found", message)
    return models.get(name, first), suffix if marked else None


@dataclass(frozen=True)
class Backend:
    models: dict[str, ServedModel]
    memory: ReasoningMemory


@asynccontextmanager
async def open_backend(
    configs: Sequence[ModelConfig],
    total: Budget,
    open_store: Callable[[], Store],
    notify: Notify,
    on_store_fault: Notify,
) -> AsyncIterator[Backend]:
    async with AsyncExitStack() as stack:
        store = open_store()
        stack.push_async_callback(store.aclose)
        # The proxy bounds its requests itself, and its clients decide how to back off.
        session, models = await stack.enter_async_context(Session.with_concurrency(None)), {}
        for config in configs:
            needs = EngineRequirements(traces=config.settings.traces)
            caps = [cap for cap in (Budget(config.settings.max_cost), total) if cap.limit is not None]
            served = ServedModel(
                config, *await open_models(session.models, config.settings, needs, notify), capped=bool(caps)
            )
            for budget in caps:
                budget.require_price(served.profile)
                budget.require_price(served.tracing_profile)
            models[served.name] = served
        yield Backend(models, ReasoningMemory(store, on_store_fault))


class LazyBackend:
    """Opens the backend on first use, because a mounted app gets no lifespan events.

    A task holds the backend open, and closes it when the event loop ends and cancels that task.
    """

    def __init__(self, opener: Callable[[], AbstractAsyncContextManager[Backend]]) -> None:
        self._opener = opener
        self._task: asyncio.Task[None] | None = None
        self._ready: asyncio.Future[Backend]

    async def get(self) -> Backend:
        """Return the backend, and open it if necessary. After a failure, the next caller tries again."""
        loop = asyncio.get_running_loop()
        if self._task is None or self._task.done() or self._task.get_loop() is not loop:
            self._ready = loop.create_future()
            self._task = loop.create_task(self._hold(self._ready))
        return await asyncio.shield(self._ready)

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _hold(self, ready: asyncio.Future[Backend]) -> None:
        try:
            async with self._opener() as backend:
                ready.set_result(backend)
                await asyncio.Event().wait()
        except Exception as error:
            if ready.done():
                raise
            ready.set_exception(error)
        finally:
            ready.cancel()
