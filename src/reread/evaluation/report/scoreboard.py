"""Look up a run's finished answers by condition and problem, and average each problem's repeats."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from statistics import fmean

from reread.evaluation.records import ConditionFacts, ProblemFacts, Record, RunResults
from reread.evaluation.statistics import Sample

FIRST_PASS = "first-pass"
TRACE_APPEND = "trace-append"
TRACE_AS_STATE = "trace-as-state"
SWEEP = "sweep"
CUT = "unfinished"  # the failure of a reply that reached its output limit or its deadline

Problems = Sequence[ProblemFacts]


class Scoreboard:
    """Conditions are named by their labels. Methods that are given no metric use the main one."""

    def __init__(self, run: RunResults, metric: str | None = None) -> None:
        self.run, self.problems = run, run.problems
        self.metric = metric or run.main_metric or run.facts.metrics[0]
        self.other_metrics = [metric for metric in run.facts.metrics if metric != self.metric]
        self.subsets: dict[str, list[ProblemFacts]] = {}
        for problem in run.problems:
            self.subsets.setdefault(problem.subset, []).append(problem)
        self._finished: dict[tuple[str, str], list[Record]] = defaultdict(list)
        self._pending: Counter[tuple[str, str]] = Counter()
        for record in run.records:
            if record.pending:
                self._pending[record.condition, record.problem] += 1
            else:
                self._finished[record.condition, record.problem].append(record)

    def without(self, excluded: Callable[[Record], object]) -> "Scoreboard":
        return Scoreboard(
            replace(self.run, records=[r for r in self.run.records if not excluded(r)]), self.metric
        )

    def main(self, strategy: str) -> ConditionFacts | None:
        """The strategy's condition that has the run's own settings, or else the one with the most traces."""
        found = [condition for condition in self.run.conditions if condition.strategy == strategy]
        return min(found, key=lambda c: (c.label != strategy, len(c.settings), -c.traces), default=None)

    def by_problem(self, label: str, problems: Problems) -> list[list[Record]]:
        return [records for problem in problems if (records := self._finished.get((label, problem.id)))]

    def finished(self, label: str, problems: Problems) -> list[Record]:
        return [record for records in self.by_problem(label, problems) for record in records]

    def pending(self, label: str, problems: Problems) -> int:
        return sum(self._pending[label, problem.id] for problem in problems)

    def is_right(self, record: Record) -> bool:
        return record.score(self.metric) == 100

    def failures(self, records: Iterable[Record], metric: str = "") -> dict[str, int]:
        """Count the failures by kind, with the commonest first."""
        kinds = (record.failure_in(metric or self.metric) for record in records)
        return dict(Counter(sorted(filter(None, kinds))).most_common())

    def mostly_failed(self, records: Sequence[Record]) -> bool:
        return 2 * sum(self.failures(records).values()) > len(records)

    def scores(self, label: str, problems: Problems, metric: str = "", lenient: bool = False) -> Sample:
        """The mean score of each problem that has a finished repeat."""
        return [
            (problem.cluster or problem.id, fmean([r.score(metric or self.metric, lenient) for r in records]))
            for problem in problems
            if (records := self._finished.get((label, problem.id)))
        ]

    def complete(self, labels: Sequence[str], problems: Problems) -> list[ProblemFacts]:
        """The problems on which all these conditions have finished every repeat.

        Comparisons use only these, because quick replies finish first and are not a fair sample.
        """
        return [
            problem
            for problem in problems
            if all((label, problem.id) in self._finished for label in labels)
            and not any(self._pending[label, problem.id] for label in labels)
        ]

    def differences(self, a: str, b: str, problems: Problems, metric: str = "") -> Sample:
        """`a` minus `b`, paired by problem."""
        both = self.complete([a, b], problems)
        pairs = zip(self.scores(a, both, metric), self.scores(b, both, metric), strict=True)
        return [(cluster, round(first - second, 9)) for (cluster, first), (_, second) in pairs]


def average(sample: Sample) -> float:
    return round(fmean(value for _, value in sample), 9)
