"""The open models and the memory, which live as long as the event loop that first needed them."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from reread.carry.memory import ReasoningMemory
from reread.job import open_models
from reread.models.guards.budget import Budget
from reread.models.options import EngineRequirements, Notify
from reread.models.pool import ModelPool
from reread.server.config import ModelConfig
from reread.server.served import ServedModel
from reread.storage.reasoning import Store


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
        pool, models = await stack.enter_async_context(ModelPool(concurrency=None)), {}
        for config in configs:
            needs = EngineRequirements(traces=config.settings.traces)
            caps = [cap for cap in (Budget(config.settings.max_cost), total) if cap.limit is not None]
            served = ServedModel(
                config, *await open_models(pool, config.settings, needs, notify), capped=bool(caps)
            )
            for budget in caps:
                budget.require_price(served.profile)
                budget.require_price(served.tracing_profile)
            models[served.name] = served
        yield Backend(models, ReasoningMemory(store, on_store_fault))


class LazyBackend:
    """A mounted app gets no lifespan events. So a task holds the backend open, and closes it when it is
    cancelled, as every task is when its loop ends."""

    def __init__(self, opener: Callable[[], AbstractAsyncContextManager[Backend]]) -> None:
        self._opener = opener
        self._task: asyncio.Task[None] | None = None
        self._ready: asyncio.Future[Backend]

    async def get(self) -> Backend:
        """Open it if need be. After a failure, the next caller tries again."""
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
