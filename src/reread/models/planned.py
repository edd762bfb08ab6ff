"""Calls that are planned and not yet made, with their sizes and prices."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from reread.models.guards.budget import output_ceiling, worst_cost
from reread.models.profile import Profile
from reread.models.usage import Usage
from reread.support.amounts import sum_known

SHORT_OUTPUT = 1000  # tokens a reply, at the low end of an estimate


@dataclass(frozen=True)
class PlannedPass:
    """Calls of one kind and size. Dry runs, the spending cap and evaluations all price lists of these."""

    stage: str
    profile: Profile
    calls: int
    misses: int  # how many of the calls must miss the cache
    prompt: int  # tokens a call
    output: int = 0

    def with_output(self, wanted: int) -> "PlannedPass":
        """Return the pass with replies of `wanted` tokens, or as many as the model and its window allow."""
        room = self.profile.window - self.prompt if self.profile.window else wanted
        return replace(self, output=max(1, min(wanted, output_ceiling(self.profile), room)))

    @property
    def reading_seconds(self) -> float | None:
        """How long a local model takes to read the prompts that it has not cached."""
        return self.misses * self.prompt / speed.prompt if (speed := self.profile.speed) else None

    @property
    def seconds(self) -> float | None:
        speed = self.profile.speed
        return (self.reading_seconds or 0.0) + self.calls * self.output / speed.output if speed else None

    def usage(self, *, cached: bool) -> Usage:
        misses = self.misses if cached else self.calls
        return Usage((self.calls - misses) * self.prompt, misses * self.prompt, self.calls * self.output)

    def cost(self, *, cached: bool, margin: float = 1.0) -> float | None:
        prompt, misses = math.ceil(self.prompt * margin), self.misses if cached else self.calls
        if (hit := self.profile.cost(Usage(prompt, 0, self.output))) is None:
            return None
        if self.profile.fan_out == "n":
            misses = self.misses
        return misses * worst_cost(self.profile, prompt, self.output) + (self.calls - misses) * hit


@dataclass(frozen=True)
class Totals:
    calls: int
    usage: Usage
    cost_usd: float | None  # None means that the price is unknown

    @classmethod
    def of(cls, passes: Sequence[PlannedPass], *, cached: bool) -> "Totals":
        return cls(
            sum(planned.calls for planned in passes),
            sum((planned.usage(cached=cached) for planned in passes), Usage(estimated=True)),
            sum_known(planned.cost(cached=cached) for planned in passes),
        )

    def __add__(self, other: "Totals") -> "Totals":
        cost = sum_known([self.cost_usd, other.cost_usd])
        return Totals(self.calls + other.calls, self.usage + other.usage, cost)


def by_kind(passes: Iterable[PlannedPass]) -> list[PlannedPass]:
    """Join the passes that have one stage and model. Each kind is listed at its largest size."""
    kinds: dict[tuple[str, str], PlannedPass] = {}
    for each in passes:
        so_far = kinds.get(key := (each.stage, each.profile.name), replace(each, calls=0, misses=0))
        kinds[key] = replace(
            each,
            calls=so_far.calls + each.calls,
            misses=so_far.misses + each.misses,
            prompt=max(so_far.prompt, each.prompt),
            output=max(so_far.output, each.output),
        )
    return list(kinds.values())
