"""A model on our own engine. The engine restarts when a job outgrows it, or after it has crashed."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace

from reread.errors import ModelError
from reread.models.http import HttpModel
from reread.models.llamacpp import LlamaCpp
from reread.models.local.engine import Engine, EngineConfig, start_engine
from reread.models.local.prepare import PreparedModel
from reread.models.local.sizing import fields_set_budget, thinking_share
from reread.models.options import EngineRequirements
from reread.models.profile import Profile
from reread.models.protocol import Event, Failed, Request


class LocalModel:
    def __init__(self, prepared: PreparedModel, profile: Profile, config: EngineConfig) -> None:
        self.profile = profile
        self.key = ""
        self._prepared = prepared
        self._config = config
        # The engine has memory for one request's prompt, so requests and restarts take turns.
        self._turn = asyncio.Lock()
        self._stack = AsyncExitStack()
        self._running: tuple[Engine, HttpModel, LlamaCpp] | None = None

    async def ensure_room(self, requirements: EngineRequirements) -> None:
        """Size `profile` for a job. If the engine is too small, restart it once the calls in flight end."""
        profile, wanted = self._prepared.sized_for(requirements)
        if not self._running or self._config.grown_to(wanted) != self._config:
            async with self._turn:
                if (grown := self._config.grown_to(wanted)) != self._config:
                    await self.aclose()
                    self._config = grown
                await self._start()
        self.profile = replace(profile, base_url=self.profile.base_url, window=self._config.window)

    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        async with self._turn:
            engine, client, server = await self._start()
            client.profile = self.profile
            crash = None
            async with aclosing(server.stream(self._with_room_to_answer(request))) as events:
                async for event in events:
                    # After a crash, "cannot connect" would hide the cause.
                    if isinstance(event, Failed) and (crash := crash or await engine.crash(event.error)):
                        self._running = None
                        event = replace(event, error=ModelError(str(crash)))
                    yield event

    async def aclose(self) -> None:
        self._running = None
        await self._stack.aclose()

    async def _start(self) -> tuple[Engine, HttpModel, LlamaCpp]:
        if not self._running:
            await self.aclose()
            engine = await self._stack.enter_async_context(start_engine(self._config))
            self.profile, self.key = replace(self.profile, base_url=f"{engine.address}/v1"), engine.key
            client = await self._stack.enter_async_context(aclosing(HttpModel(self.profile, engine.key)))
            self._running = engine, client, LlamaCpp(client)
        return self._running

    def _with_room_to_answer(self, request: Request) -> Request:
        """End the thinking before the output limit does, since a small model may think in circles."""
        profile = self.profile
        limit = request.max_output or profile.output_limit
        budget = profile.max_thinking if request.max_thinking is None else request.max_thinking
        if profile.reasoning != "raw" or not limit or fields_set_budget(profile, request.fields):
            return request
        if budget is not None and budget < limit:
            return request
        return replace(request, max_thinking=thinking_share(limit))
