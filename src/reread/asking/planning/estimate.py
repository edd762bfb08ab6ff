"""The result of a dry run: a job's calls, tokens and price range."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

from reread.documents import Skipped
from reread.errors import CostCapError
from reread.models.planned import PlannedPass, Totals, by_kind
from reread.support.amounts import sum_known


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
    strategy: str = ""  # empty if the jobs that it adds up differ in this
    seconds: float | None = None  # on a local model, with short replies

    @classmethod
    def of(cls, best_case: Sequence[PlannedPass], worst_case: Sequence[PlannedPass]) -> "Estimate":
        low, high = Totals.of(best_case, cached=True), Totals.of(worst_case, cached=False)
        return cls(low, high, worst_case, seconds=sum_known(each.seconds for each in best_case))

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
            strategy=parts[0].strategy if len({p.strategy for p in parts}) == 1 else "",
            seconds=sum_known(p.seconds for p in parts),
        )

    @property
    def calls(self) -> int:
        return self.high.calls
