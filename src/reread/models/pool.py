"""Open each model once, and guard it for each call. Each `Session` has one pool."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from typing import Protocol, runtime_checkable

from reread.models.connect import ModelChoice, open_model
from reread.models.guards import guarded
from reread.models.guards.budget import Budget
from reread.models.guards.cache_warmup import WarmPrefixes
from reread.models.guards.journal import Journal
from reread.models.guards.limiter import Limiter
from reread.models.options import EngineRequirements, ModelOptions, Notify
from reread.models.profile import Profile
from reread.models.protocol import Model

CONCURRENCY = 32


@runtime_checkable
class _Resizable(Protocol):
    async def sized_for(self, requirements: EngineRequirements) -> Model:
        """Return a local model with another job's limits. Its engine restarts if the job outgrows it."""


@dataclass(frozen=True)
class OpenModel:
    """A bare model, with the state that all of its calls share."""

    bare: Model
    limiter: Limiter | None
    prefixes: WarmPrefixes = field(default_factory=WarmPrefixes)

    @property
    def profile(self) -> Profile:
        return self.bare.profile

    def guarded(self, budget: Budget, journal: Journal | None = None) -> Model:
        return guarded(
            self.bare, budget=budget, journal=journal, limiter=self.limiter, prefixes=self.prefixes
        )


class ModelPool:
    """Holds connections and local engines until it is closed. It belongs to one event loop.

    `concurrency` bounds the calls in flight to each model. None leaves that to the caller.
    """

    def __init__(self) -> None:
        self.concurrency: int | None = CONCURRENCY
        self._models: list[tuple[tuple[ModelChoice, ModelOptions], OpenModel]] = []
        self._opening = asyncio.Lock()
        self._stack = AsyncExitStack()

    async def aclose(self) -> None:
        self._models.clear()
        await self._stack.aclose()

    async def open(
        self, choice: ModelChoice, options: ModelOptions, requirements: EngineRequirements, notify: Notify
    ) -> OpenModel:
        async with self._opening:
            model = next((model for key, model in self._models if key == (choice, options)), None)
            if model is None:
                bare = await self._stack.enter_async_context(
                    open_model(choice, options, requirements, notify)
                )
                model = OpenModel(bare, self._limiter(bare.profile))
                self._models.append(((choice, options), model))
            elif isinstance(model.bare, _Resizable):
                model = replace(model, bare=await model.bare.sized_for(requirements))
            return model

    def _limiter(self, profile: Profile) -> Limiter | None:
        if self.concurrency is None:
            return None
        # One request for several samples fills all the slots of a local engine.
        return Limiter(1 if profile.one_at_a_time else self.concurrency)
