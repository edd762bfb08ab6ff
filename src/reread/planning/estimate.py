"""The result of a dry run: a job's calls, tokens and price range."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

from reread.documents import Skipped
from reread.errors import CostCapError
from reread.models.usage import Usage
from reread.planning.calls import PlannedPass
from reread.support.money import sum_costs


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
            sum_costs(planned.cost(cached=cached) for planned in passes),
        )

    def __add__(self, other: "Totals") -> "Totals":
        cost = sum_costs([self.cost_usd, other.cost_usd])
        return Totals(self.calls + other.calls, self.usage + other.usage, cost)


@dataclass(frozen=True)
class DocumentSize:
    name: str
    tokens: int


@dataclass(frozen=True)
class Estimate:
    """`low` assumes short replies and cache hits. `high` assumes replies at their limits, and no hits."""

    low: Totals
    high: Totals
    passes: Sequence[PlannedPass]
    documents: Sequence[DocumentSize] = ()  # the largest comes first
    skipped: Sequence[Skipped] = ()
    warnings: Sequence[str] = ()
    refusal: CostCapError | None = None  # the spending cap would not let the job start

    @classmethod
    def of(cls, best_case: Sequence[PlannedPass], worst_case: Sequence[PlannedPass]) -> "Estimate":
        return cls(Totals.of(best_case, cached=True), Totals.of(worst_case, cached=False), worst_case)

    @classmethod
    def total(cls, parts: Sequence["Estimate"]) -> "Estimate":
        """Add up the estimates of separate jobs."""
        documents = sorted((each for part in parts for each in part.documents), key=lambda each: -each.tokens)
        low, high = (reduce(add, totals) for totals in zip(*((p.low, p.high) for p in parts), strict=True))
        return cls(
            low,
            high,
            by_kind(each for part in parts for each in part.passes),
            documents,
            refusal=parts[0].refusal if all(p.refusal for p in parts) else None,
        )

    @property
    def calls(self) -> int:
        return self.high.calls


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
