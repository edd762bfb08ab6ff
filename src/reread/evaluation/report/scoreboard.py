"""Look up a run's finished answers by condition and problem, and average their scores and costs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from statistics import fmean

from reread.evaluation.records import ConditionFacts, ProblemFacts, Record, RunResults
from reread.evaluation.statistics import Sample
from reread.models.usage import Usage
from reread.support.amounts import sum_known

FIRST_PASS = "first-pass"
TRACE_APPEND = "trace-append"
TRACE_AS_STATE = "trace-as-state"
SEARCH, SWEEP = "search", "sweep"
_VARIED = ("prompts", "effort", "max-thinking")
CUT = "unfinished"  # the failure of a reply that reached its output limit or its deadline

Problems = Sequence[ProblemFacts]


@dataclass(frozen=True)
class AnswerCost:
    """The mean cost of one answer on its own, from a cold cache and with all its first passes."""

    tokens: float
    cost_usd: float | None
    tokens_per_correct: float | None
    cost_per_correct_usd: float | None

    def relative_to(self, other: "AnswerCost") -> float | None:
        """Return the ratio of the costs, in dollars if both are known, and otherwise in tokens."""
        if self.cost_usd is not None and other.cost_usd:
            return self.cost_usd / other.cost_usd
        return self.tokens / other.tokens if other.tokens else None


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
        kept = [record for record in self.run.records if not excluded(record)]
        return Scoreboard(replace(self.run, records=kept), self.metric)

    def main(self, strategy: str) -> ConditionFacts | None:
        """The strategy's condition that has the run's own settings, or else the one with the most traces."""
        found = [condition for condition in self.run.conditions if condition.strategy == strategy]
        return min(
            found,
            key=lambda c: (c.label != strategy, c.searches_once, len(c.settings), -c.traces),
            default=None,
        )

    def compared_pair(self) -> tuple[str, str] | None:
        """Return the main method and its baseline: the first pass, another selection, or a variant."""
        selecting = [c for c in self.run.conditions if c.selector != "all"]
        others = [c for c in self.run.conditions if c.strategy != FIRST_PASS and c.can_be_asked]
        a = next(filter(None, [*map(self.main, (TRACE_AS_STATE, SEARCH, SWEEP)), *others, *selecting]), None)
        b = self.main(FIRST_PASS)
        if a and not b and a in selecting:
            b = min(
                (c for c in selecting if c is not a),
                key=lambda c: (
                    c.selector != a.selector,
                    not c.searches_once,
                    c.strategy != "search-no-trace",
                ),
                default=None,
            )
        return (a.label, b.label) if a and b else next(self._variant_pairs(), None)

    def contrasted_pairs(self) -> Iterator[tuple[str, str]]:
        """Pair each method with the conditions that use no traces, its Trace Append, and its variants."""
        conditions, pairs = self.run.conditions, list[tuple[str, str]]()
        for a in conditions:
            if a.strategy == TRACE_AS_STATE or a.tool_assisted or (a.selector != "all" and a.can_be_asked):
                controls = [b for b in conditions if not (b.traces or b.tool_assisted or b is a)]
                pairs += ((a.label, b.label) for b in (*controls, self.matching_append(a)) if b)
        pairs += filter(None, [*self._variant_pairs(), self.compared_pair()])
        # A pair is compared once, the way round that comes last here.
        yield from {frozenset(pair): pair for pair in pairs}.values()

    def _variant_pairs(self) -> Iterator[tuple[str, str]]:
        """Pair the conditions that differ only in their prompts, effort or thinking."""

        def rest(c: ConditionFacts) -> object:
            return c.strategy, c.traces, {k: v for k, v in c.settings.items() if k not in _VARIED}

        plainest_first = sorted(self.run.conditions, key=lambda c: len(c.settings))
        return ((a.label, b.label) for b, a in combinations(plainest_first, 2) if rest(a) == rest(b))

    def matching_append(self, condition: ConditionFacts) -> ConditionFacts | None:
        """The Trace Append condition that differs only in where the traces go."""
        wanted = (condition.traces, condition.settings, condition.trace_model)
        appends = (c for c in self.run.conditions if c.strategy == TRACE_APPEND)
        return next((c for c in appends if (c.traces, c.settings, c.trace_model) == wanted), None)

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

    def evidence(self, label: str, problems: Problems, measure: str) -> Sample:
        """Each problem's mean of an evidence measure. One with no labels is left out, and is not a zero."""
        sample = []
        for problem in problems:
            records = self.finished(label, [problem])
            if shares := [record.evidence[measure] for record in records if measure in record.evidence]:
                sample.append((problem.cluster or problem.id, 100 * fmean(shares)))
        return sample

    def answer_cost(self, label: str, problems: Problems) -> AnswerCost:
        """Repeats are averaged first, as for scores. At least one problem must have a finished answer."""
        groups = self.by_problem(label, problems)

        def mean(measure: Callable[[Record], float]) -> float:
            return fmean(fmean(map(measure, group)) for group in groups)

        tokens = mean(lambda record: record.standalone_usage.input + record.standalone_usage.output)
        _, total = add_calls((r.standalone_usage, r.standalone_cost) for group in groups for r in group)
        cost = None if total is None else mean(lambda record: record.standalone_cost or 0.0)
        if not (correct := mean(self.is_right)):
            return AnswerCost(tokens, cost, None, None)
        return AnswerCost(tokens, cost, tokens / correct, cost and cost / correct)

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


def add_calls(calls: Iterable[tuple[Usage, float | None]]) -> tuple[Usage, float | None]:
    """One unknown cost makes the sum unknown, unless it is the cost of no tokens."""
    used = [(usage, cost) for usage, cost in calls if cost is not None or usage.input or usage.output]
    total = sum_known(cost for _, cost in used) if used else None
    return sum((usage for usage, _ in used), Usage()), total
