"""The mean scores and their paired differences: by subset, and by traces, difficulty, tier and length."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from reread.evaluation.records import ConditionFacts, ProblemFacts
from reread.evaluation.report.scoreboard import CUT, FIRST_PASS, TRACE_APPEND, TRACE_AS_STATE, Scoreboard
from reread.evaluation.statistics import Direction, Interval, average, bootstrap_all, mean_score

EVIDENCE = ("read", "all_read", "any_read", "citation_precision", "citation_recall")
# The bins start as in the paper's Appendix D. Its depths end at 10, but other data may go deeper.
_BIN_STARTS = {"depth": (1, 3, 5, 7, 9, 11), "parents": (0, 1, 2, 3, 4, 6)}


@dataclass(frozen=True)
class Cell:
    subset: str
    strategy: str  # the condition's label
    metric: str
    mean: float
    ci: Interval
    problems: int
    failures: int  # This includes the replies that were cut.
    failure_kinds: dict[str, int]
    lenient: float
    answers: int  # This counts finished answers, including the failures.
    pending: int
    tool_assisted: bool
    cut: int


@dataclass(frozen=True)
class EvidenceCell:
    subset: str
    strategy: str
    measure: str  # one of `EVIDENCE`
    mean: float
    ci: Interval
    problems: int


@dataclass(frozen=True)
class Gap:
    """`a` minus `b`, paired by problem."""

    subset: str
    metric: str
    a: str
    b: str
    delta: float
    ci: Interval


@dataclass(frozen=True)
class Contrast(Gap):
    problems: int
    left_out: int  # problems that one side has not finished
    direction: Direction


def find_cells(board: Scoreboard) -> Iterator[Cell]:
    """A cell with no finished answer has no mean, so it is left out."""
    for subset, condition, metric in product(board.subsets, board.run.conditions, board.run.facts.metrics):
        label, problems = condition.label, board.subsets[subset]
        if records := board.finished(label, problems):
            failures = board.failures(records, metric)
            yield Cell(
                subset,
                label,
                metric,
                **vars(mean_score(board.scores(label, problems, metric))),
                failures=sum(failures.values()),
                failure_kinds=failures,
                lenient=average(board.scores(label, problems, metric, lenient=True)),
                answers=len(records),
                pending=board.pending(label, problems),
                tool_assisted=condition.tool_assisted,
                cut=failures.get(CUT, 0),
            )


def find_evidence(board: Scoreboard) -> Iterator[EvidenceCell]:
    for subset, condition, measure in product(board.subsets, board.run.conditions, EVIDENCE):
        if sample := board.evidence(condition.label, board.subsets[subset], measure):
            yield EvidenceCell(subset, condition.label, measure, **vars(mean_score(sample)))


def find_contrasts(board: Scoreboard) -> list[Contrast]:
    keys = product(board.subsets, board.contrasted_pairs(), board.run.facts.metrics)
    samples = {(s, m, a, b): board.differences(a, b, board.subsets[s], m) for s, (a, b), m in keys}
    contrasts = []
    for key, gap in bootstrap_all(samples).items():
        left_out = len(board.subsets[key[0]]) - gap.problems
        contrasts.append(Contrast(*key, gap.mean, gap.ci, gap.problems, left_out, gap.direction))
    return contrasts


@dataclass(frozen=True)
class Curve:
    """Conditions that differ only in their number of traces. The first pass stands at zero."""

    name: str
    labels: dict[int, str]


@dataclass(frozen=True)
class DifficultyPoint:
    facet: str
    bin: str
    strategy: str
    metric: str
    problems: int
    mean: float
    ci: Interval
    gain: float | None  # over the first pass, paired
    gain_ci: Interval | None


@dataclass(frozen=True)
class TierPoint:
    """`right`, `wrong`, `truncated` and `failed` count answers, and no answer is in two of them."""

    tier: str
    length: int
    strategy: str
    metric: str
    problems: int
    mean: float
    ci: Interval
    right: int
    wrong: int
    truncated: int
    failed: int
    tool_assisted: bool


def find_curves(board: Scoreboard) -> list[Curve]:
    families: dict[str, list[ConditionFacts]] = defaultdict(list)
    for condition in board.run.conditions:
        if condition.traces and not condition.tool_assisted:
            settings = ",".join(f"{name}={value}" for name, value in sorted(condition.settings.items()))
            families[f"{condition.strategy}:{settings}".removesuffix(":")].append(condition)
    start = {0: first.label} if (first := board.main(FIRST_PASS)) else {}
    return [
        Curve(name, start | dict(sorted((condition.traces, condition.label) for condition in family)))
        for name, family in families.items()
        if len({condition.traces for condition in family}) > 1
    ]


def find_difficulty_points(board: Scoreboard) -> Iterator[DifficultyPoint]:
    """The first pass, Trace Append and Trace as State, by BFS depth and by the number of parents."""
    first = board.main(FIRST_PASS)
    labels = [c.label for c in (first, board.main(TRACE_APPEND), board.main(TRACE_AS_STATE)) if c]
    groups = {
        (facet, name, label, metric): problems
        for facet in _BIN_STARTS
        for name, problems in _bins(board, facet).items()
        for label in labels
        for metric in board.run.facts.metrics
    }
    gains = bootstrap_all(
        {
            key: board.differences(key[2], first.label, problems, key[3])
            for key, problems in groups.items()
            if first and key[2] != first.label
        }
    )
    for key, problems in groups.items():
        if scores := board.scores(key[2], problems, key[3]):
            found, gap = mean_score(scores), gains.get(key)
            gain = (gap.mean, gap.ci) if gap else (None, None)
            yield DifficultyPoint(*key, found.problems, found.mean, found.ci, *gain)


def _bins(board: Scoreboard, facet: str) -> dict[str, list[ProblemFacts]]:
    starts = _BIN_STARTS[facet]
    valued = [(value, p) for p in board.run.problems if isinstance(value := p.facets.get(facet), int)]
    bins = {f"{starts[0] - 1}": [problem for value, problem in valued if value < starts[0]]}
    for start, end in zip(starts, (*starts[1:], None), strict=True):
        name = f"{start}+" if end is None else f"{start}" if end == start + 1 else f"{start}–{end - 1}"
        bins[name] = [problem for value, problem in valued if start <= value and (end is None or value < end)]
    return bins


def find_tiers(board: Scoreboard) -> Iterator[TierPoint]:
    """Every condition by tier and length. A problem's tier is its `tier` facet, else its subset."""
    groups: dict[tuple[str, int], list[ProblemFacts]] = defaultdict(list)
    for problem in board.run.problems:
        if isinstance(length := problem.facets.get("length"), int):
            groups[str(problem.facets.get("tier", problem.subset)), length].append(problem)
    tiers = list(dict.fromkeys(tier for tier, _ in groups))
    ordered = sorted(groups, key=lambda group: (tiers.index(group[0]), group[1]))
    for condition, group, metric in product(board.run.conditions, ordered, board.run.facts.metrics):
        if records := board.finished(condition.label, groups[group]):
            found = mean_score(board.scores(condition.label, groups[group], metric))
            right, failures = sum(map(board.is_right, records)), board.failures(records)
            cut, failed = failures.pop(CUT, 0), sum(failures.values())
            counts = (right, len(records) - right - cut - failed, cut, failed)
            key = (*group, condition.label, metric)
            yield TierPoint(*key, found.problems, found.mean, found.ci, *counts, condition.tool_assisted)
