"""Choose and open a run's models: the one that answers, any that write traces for it, and the judge.

Each has a role. A trace model's role is its name, and `first_pass_role` names those with other budgets.
"""

import re
from bisect import bisect_left
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Any

from reread.errors import InputError, ModelError
from reread.models.catalog import LOCAL, with_options
from reread.models.connect import ModelChoice, find_key, preview_model
from reread.models.guards.budget import Budget
from reread.models.options import EngineRequirements, ModelOptions
from reread.models.profile import Profile
from reread.models.protocol import Event, Failed, Model, Request, Wrapper

ANSWERER, JUDGE = "", "judge"


@dataclass(frozen=True)
class ChosenModel:
    """A model that is chosen and sized, but not yet opened."""

    choice: ModelChoice
    options: ModelOptions
    requirements: EngineRequirements
    profile: Profile

    @classmethod
    def of(
        cls, choice: ModelChoice, options: ModelOptions, sizes: Sequence[int], traces: int | None
    ) -> "ChosenModel":
        """A local engine is sized for the longest prompt that it can hold. Longer ones fail as overlong."""

        def sized(size: int) -> ChosenModel:
            requirements = EngineRequirements(size, traces)
            return cls(choice, options, requirements, preview_model(choice, options, requirements))

        def is_too_long(size: int) -> bool:
            try:
                sized(size)
            except InputError:
                return True
            return False

        rising = sorted(set(sizes))
        fitting = bisect_left(rising, True, key=is_too_long) if is_too_long(rising[-1]) else len(rising)
        return sized(rising[max(0, fitting - 1)])

    @property
    def is_local(self) -> bool:
        return self.profile.provider == LOCAL

    @property
    def limits(self) -> dict[str, Any]:
        return {name: getattr(self.profile, name) for name in ("traces", "trace_chars", "output_limit")}

    def with_limits(self, limits: Mapping[str, Any] | None) -> "ChosenModel":
        """A local engine's limits depend on the free memory, so a resume keeps those of the first command."""
        if not (limits and self.is_local):
            return self
        output = self.options.max_output or limits["output_limit"]
        profile = replace(self.profile, **{**limits, "output_limit": output})
        return replace(self, options=replace(self.options, max_output=output), profile=profile)


def check_models(models: Mapping[str, ChosenModel], max_cost: float | None, *, keys: bool) -> None:
    """Refuse a missing price, address or key, and name the argument of the model that lacks it."""
    for role, model in models.items():
        try:
            Budget(max_cost).require_price(model.profile)
            if keys and isinstance(model.choice, str | None) and not model.is_local:
                find_key(model.profile, model.options)
        except InputError as error:
            prefix = {ANSWERER: "", JUDGE: "judge_"}.get(role, "trace_")
            raise InputError(re.sub("`(?=price|base_url)", f"`{prefix}", str(error))) from None


def with_thinking(profile: Profile, max_thinking: int) -> Profile:
    """Return the profile with another budget. Its output limit grows to leave the answer the same room."""
    limit = profile.output_limit
    if limit and profile.max_thinking:
        limit += max(0, max_thinking - profile.max_thinking)
        if profile.max_output and profile.provider != LOCAL:  # A local engine is sized for the extra tokens.
            limit = min(limit, profile.max_output)
    return with_options(profile, ModelOptions(max_thinking=max_thinking, max_output=limit))


class WithThinking:
    """Sends an open model's requests with another thinking budget."""

    def __init__(self, inner: Model, max_thinking: int) -> None:
        self.inner, self.profile = inner, with_thinking(inner.profile, max_thinking)

    def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        if request.max_thinking is None:
            limit = request.max_output or self.profile.output_limit
            request = replace(request, max_thinking=self.profile.max_thinking, max_output=limit)
        return self.inner.stream(request)


def stops_run(error: ModelError) -> bool:
    """Whether the fault is in the key, the account, the address or the model's name, and not in a prompt."""
    return error.fatal or error.status in (404, 405)


class OpenModels(dict[str, Model]):
    """A run's models, by role. After an error that stops the run, nothing is sent to any or scored."""

    error: ModelError | None = None

    def watch(self, error: ModelError) -> None:
        if stops_run(error):
            self.error = self.error or error

    def raise_if_stopped(self) -> None:
        if self.error:
            raise self.error


class Stoppable(Wrapper):
    """Stops the whole run at the first fault that every later call would meet too."""

    def __init__(self, inner: Model, models: OpenModels) -> None:
        super().__init__(inner)
        self._models = models

    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        self._models.raise_if_stopped()
        try:
            async with aclosing(self.inner.stream(request)) as events:
                async for event in events:
                    if isinstance(event, Failed):
                        self._models.watch(event.error)
                    yield event
        except ModelError as error:
            self._models.watch(error)
            raise
