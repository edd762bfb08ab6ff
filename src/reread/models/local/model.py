"""A model on our own engine. The engine restarts when a job outgrows it, or after it has crashed."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from reread.errors import ModelError
from reread.models.fields import thinking_share
from reread.models.http import HttpModel
from reread.models.llamacpp import LlamaCpp
from reread.models.local.engine import Engine, EngineConfig, start_engine
from reread.models.local.gpu import unused_gpu_notice
from reread.models.local.installed import choose_server
from reread.models.local.prepare import PreparedModel, prepare
from reread.models.local.sizing import fields_set_budget
from reread.models.local.speed import SpeedRecord
from reread.models.options import EngineRequirements, Notify
from reread.models.profile import Profile
from reread.models.protocol import Event, Failed, Request
from reread.support.concurrency import in_thread


@asynccontextmanager
async def open_local(
    base: Profile, requirements: EngineRequirements, notify: Notify
) -> AsyncIterator["LocalModel"]:
    """Fetch the model, and keep its engine running until the block ends."""
    prepared = await in_thread(lambda: prepare(base, requirements))
    _, config = prepared.sized_for(requirements)
    async with aclosing(SharedEngine(prepared, await choose_server(config, notify))) as engine:
        model = await engine.model_for(requirements)
        if engine.on_cpu and (notice := unused_gpu_notice()):
            notify(notice)
        yield model


@dataclass(frozen=True)
class LocalModel:
    """One job's view of an engine. Each job keeps its own limits, whatever other jobs start meanwhile."""

    engine: "SharedEngine"
    profile: Profile
    key: str = field(repr=False)

    async def sized_for(self, requirements: EngineRequirements) -> "LocalModel":
        return await self.engine.model_for(requirements)

    def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        return self.engine.stream(self.profile, _with_room_to_answer(request, self.profile))


class _TimedClient(HttpModel):
    """Saves the speeds that the engine reports at the end of each call."""

    def __init__(self, profile: Profile, key: str, speeds: SpeedRecord) -> None:
        super().__init__(profile, key)
        self._speeds = speeds

    async def chunks(
        self, body: Mapping[str, Any], headers: Mapping[str, str] | None = None, *, gather: bool = False
    ) -> AsyncGenerator[list[dict[str, Any]], None]:
        async with aclosing(super().chunks(body, headers, gather=gather)) as batches:
            async for batch in batches:
                if timings := next((chunk["timings"] for chunk in batch if chunk.get("timings")), None):
                    self._speeds.save(timings, samples=body.get("n", 1))
                yield batch


class _Running(NamedTuple):
    process: Engine
    client: HttpModel
    server: LlamaCpp


class SharedEngine:
    def __init__(self, prepared: PreparedModel, config: EngineConfig) -> None:
        self._prepared = prepared
        self._config = config
        # The engine has memory for one request's prompt, so requests and restarts take turns.
        self._turn = asyncio.Lock()
        self._stack = AsyncExitStack()
        self._running: _Running | None = None

    @property
    def on_cpu(self) -> bool:
        return bool(self._running and self._running.process.on_cpu)

    async def model_for(self, requirements: EngineRequirements) -> LocalModel:
        """Size a model for a job. If the engine is too small, restart it once the calls in flight end."""
        profile, wanted = self._prepared.sized_for(requirements)
        running = self._running
        if not running or self._config.grown_to(wanted) != self._config:
            async with self._turn:
                running = await self._start(self._config.grown_to(wanted), profile)
        profile = replace(profile, base_url=running.process.base_url, window=self._config.window)
        return LocalModel(self, profile, running.process.key)

    async def stream(self, profile: Profile, request: Request) -> AsyncGenerator[Event, None]:
        async with self._turn:
            process, client, server = await self._start(self._config, profile)
            client.profile = replace(profile, base_url=process.base_url)
            crash = None
            async with aclosing(server.stream(request)) as events:
                async for event in events:
                    # After a crash, "cannot connect" would hide the cause.
                    if isinstance(event, Failed) and (crash := crash or await process.crash(event.error)):
                        self._running = None
                        event = replace(event, error=ModelError(str(crash), "server"))
                    yield event

    async def aclose(self) -> None:
        self._running = None
        await self._stack.aclose()

    async def _start(self, config: EngineConfig, profile: Profile) -> _Running:
        """A size is kept only once it has started, so that one job that is too large fails no other."""
        if not self._running or config != self._config:
            await self.aclose()
            process = await self._stack.enter_async_context(start_engine(config))
            speeds = SpeedRecord(profile.model, self._prepared.source.shape)
            client = _TimedClient(replace(profile, base_url=process.base_url), process.key, speeds)
            self._stack.push_async_callback(client.aclose)
            self._config, self._running = config, _Running(process, client, LlamaCpp(client))
        return self._running


def _with_room_to_answer(request: Request, profile: Profile) -> Request:
    """End the thinking before the output limit does, since a small model may think in circles."""
    limit = request.max_output or profile.output_limit
    has_budget = profile.max_thinking or request.max_thinking is not None
    if profile.reasoning != "raw" or not limit or has_budget or fields_set_budget(profile, request.fields):
        return request
    return replace(request, max_thinking=thinking_share(limit))
