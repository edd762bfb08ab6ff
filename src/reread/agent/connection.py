"""Open an agent's model for each run, and keep a local engine running between runs."""

import asyncio
import weakref
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace

from reread.models.catalog import LOCAL, default_model, resolve_profile
from reread.models.connect import ModelChoice, preview_model
from reread.models.options import EngineRequirements, ModelOptions
from reread.models.pool import ModelPool
from reread.models.protocol import Event, Model, Request, Wrapper
from reread.run import Run
from reread.support.owning_loop import OwningLoop

_REQUIREMENTS = EngineRequirements(traces=1)


class Connection:
    """A run stays on its caller's event loop, because async tools and listeners may be bound to it.

    A local engine must outlast that loop, so it gets a loop of its own until this object is collected.
    """

    def __init__(self, choice: ModelChoice, options: ModelOptions) -> None:
        self._choice = choice = default_model() if choice is None else choice
        self._options = options
        self.profile = (
            resolve_profile(choice, options) if isinstance(choice, str) else preview_model(choice, options)
        )
        self._engine_pool = ModelPool(concurrency=None)
        self._engine_loop = OwningLoop(self._engine_pool.aclose)
        weakref.finalize(self, self._engine_loop.stop)

    @asynccontextmanager
    async def open(self, run: Run) -> AsyncIterator[Model]:
        """Yield the model, guarded by the run's budget."""
        if isinstance(self._choice, str) and self.profile.provider == LOCAL:
            # The engine keeps `warn`, and through a listener that could keep the agent alive.
            caller, run_warn = asyncio.get_running_loop(), weakref.WeakMethod(run.warn)

            def warn(text: str) -> None:
                if report := run_warn():
                    caller.call_soon_threadsafe(report, text)

            opening = self._engine_pool.open(self._choice, self._options, _REQUIREMENTS, warn)
            opened = await self._engine_loop.run(opening)
            yield replace(opened, bare=_OnLoop(opened.bare, self._engine_loop)).guarded(run.budget)
        else:
            async with ModelPool(concurrency=None) as pool:
                opened = await pool.open(self._choice, self._options, _REQUIREMENTS, run.warn)
                yield opened.guarded(run.budget)


class _OnLoop(Wrapper):
    """Runs each request on the loop that owns the model, and passes its events to the caller's loop."""

    def __init__(self, inner: Model, loop: OwningLoop) -> None:
        super().__init__(inner)
        self._loop = loop

    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        caller, queue = asyncio.get_running_loop(), asyncio.Queue[Event | None]()

        async def forward() -> None:
            async with aclosing(self.inner.stream(request)) as events:
                async for event in events:
                    caller.call_soon_threadsafe(queue.put_nowait, event)

        task = asyncio.create_task(self._loop.run(forward()))
        task.add_done_callback(lambda _: queue.put_nowait(None))
        try:
            while event := await queue.get():
                yield event
            await task
        finally:
            if task.cancel():
                await asyncio.wait([task])
