"""The result of a dry run: a job's calls, tokens and price range."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from reread.documents import Skipped
from reread.errors import CostCapError
from reread.models.usage import Usage
from reread.planning.calls import PlannedPass


@dataclass(frozen=True)
class Totals:
    calls: int
    usage: Usage
    cost_usd: float | None  # None means that the price is unknown

    @classmethod
    def of(cls, passes: Sequence[PlannedPass], *, cached: bool) -> "Totals":
        costs = [planned.cost(cached=cached) for planned in passes]
        return cls(
            sum(planned.calls for planned in passes),
            sum((planned.usage(cached=cached) for planned in passes), Usage(estimated=True)),
            None if None in costs else sum(cost or 0.0 for cost in costs),
        )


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

    @property
    def calls(self) -> int:
        return self.high.calls

    def to_json(self) -> dict[str, Any]:
        return {
            "dry_run": True,
            "calls": self.calls,
            "passes": [
                {
                    "stage": p.stage,
                    "model": p.profile.name,
                    "calls": p.calls,
                    "input": p.prompt,
                    "output": p.output,
                }
                for p in self.passes
            ],
            "low": asdict(self.low),
            "high": asdict(self.high),
            "documents": [{"file": each.name, "tokens": each.tokens} for each in self.documents],
            "skipped": [{"file": each.name, "reason": each.error or each.reason} for each in self.skipped],
            "warnings": list(self.warnings),
        }
