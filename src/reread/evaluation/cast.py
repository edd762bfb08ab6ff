"""The models of a run: the one that answers, any that write traces for it, and the judge."""

import re
from bisect import bisect_left
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, replace

from reread.errors import InputError, ModelError
from reread.evaluation.run_file import RunFile, stops_run
from reread.models.catalog import LOCAL, default_model, resolve_profile
from reread.models.connect import ModelChoice, find_key, preview_model
from reread.models.guards.budget import Budget
from reread.models.options import EngineRequirements, ModelOptions, Notify
from reread.models.pool import ModelPool
from reread.models.profile import Profile
from reread.models.protocol import Event, Failed, Model, Request, Wrapper

ANSWERER, JUDGE = "", "judge"  # the other roles are the trace models' names, which hold a colon


@dataclass(frozen=True)
class Role:
    """A model that is chosen and sized, but not yet opened."""

    choice: ModelChoice
    options: ModelOptions
    needs: EngineRequirements
    profile: Profile

    @classmethod
    def of(
        cls, choice: ModelChoice, options: ModelOptions, sizes: Sequence[int], traces: int | None
    ) -> "Role":
        """A local engine is sized for the longest of the prompts that it can hold. The rest are overlong."""

        def needs(size: int) -> EngineRequirements:
            return EngineRequirements(size, traces, may_fall_back=False)

        def is_too_long(size: int) -> bool:
            try:
                preview_model(choice, options, needs(size))
            except InputError:
                return True
            return False

        rising = sorted(set(sizes))
        size = rising[-1]
        if is_too_long(size):
            size = rising[max(0, bisect_left(rising, True, key=is_too_long) - 1)]
        return cls(choice, options, needs(size), preview_model(choice, options, needs(size)))

    @property
    def is_local(self) -> bool:
        return self.profile.provider == LOCAL

    def as_before(self, limits: Mapping[str, int] | None) -> "Role":
        """An engine's limits follow the free memory and the problems. A resume keeps its first command's."""
        if not (limits and self.is_local):
            return self
        output = self.options.max_output or limits["output_limit"]
        profile = replace(self.profile, **{**limits, "output_limit": output})  # type: ignore[arg-type]
        return replace(self, options=replace(self.options, max_output=output), profile=profile)

    @property
    def limits(self) -> dict[str, int | None]:
        return {name: getattr(self.profile, name) for name in ("traces", "trace_chars", "output_limit")}


def check_roles(roles: Mapping[str, Role], max_cost: float | None, *, keys: bool) -> None:
    """Refuse a missing price, address or key, and name the flag of the model that lacks it."""
    for name, role in roles.items():
        try:
            Budget(max_cost).require_price(role.profile)
            if keys and isinstance(role.choice, str | None) and not role.is_local:
                find_key(role.profile, role.options)
        except InputError as error:
            prefix = {ANSWERER: "", JUDGE: "judge-"}.get(name, "trace-")
            raise InputError(re.sub("--(?=price|base-url)", f"--{prefix}", str(error))) from None


def judge_options(judge: ModelChoice, own: ModelOptions, answerer: Role) -> ModelOptions:
    """A judge with no address of its own, from the answering model's provider, is at that model's address."""
    if own.base_urls or not isinstance(judge, str) or not isinstance(answerer.choice, str | None):
        return own
    theirs, ours = (
        resolve_profile(name, priced=False) for name in (judge, answerer.choice or default_model())
    )
    if theirs.provider != ours.provider:
        return own
    return replace(
        own,
        base_urls=answerer.options.base_urls,
        api_key=own.api_key or answerer.options.api_key,
        price=own.price or (answerer.options.price if theirs.model == ours.model else None),
    )


@asynccontextmanager
async def open_cast(
    roles: Mapping[str, Role], file: RunFile, budget: Budget, concurrency: int, notify: Notify
) -> AsyncIterator[dict[str, Model]]:
    """Each role's guarded model. All are opened first, so that a missing key is found before any call."""
    stopped: list[ModelError] = []
    async with ModelPool(concurrency) as pool:
        models: dict[str, Model] = {}
        for name, role in roles.items():
            if name == JUDGE and role.is_local and role.profile.name == roles[ANSWERER].profile.name:
                models[name] = models[ANSWERER]  # one engine, and one copy of the weights
                continue
            opened = await pool.open(role.choice, role.options, role.needs, notify)
            models[name] = replace(opened, bare=_Halting(opened.bare, stopped)).guarded(budget, file)
        yield models


class _Halting(Wrapper):
    """After an error that stops the run, no model of the cast is sent anything more."""

    def __init__(self, inner: Model, stopped: list[ModelError]) -> None:
        super().__init__(inner)
        self._stopped = stopped

    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        if self._stopped:
            raise self._stopped[0]
        try:
            async with aclosing(self.inner.stream(request)) as events:
                async for event in events:
                    if isinstance(event, Failed) and stops_run(event.error):
                        self._stopped.append(event.error)
                    yield event
        except ModelError as error:
            if stops_run(error):
                self._stopped.append(error)
            raise
