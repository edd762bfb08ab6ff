"""The mean score of each condition, and the paired differences between conditions."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from reread.evaluation.records import ConditionFacts
from reread.evaluation.report.scoreboard import CUT, SWEEP, TRACE_APPEND, TRACE_AS_STATE, Scoreboard, average
from reread.evaluation.statistics import Direction, Interval, bootstrap_all, mean_score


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


def find_contrasts(board: Scoreboard) -> list[Contrast]:
    groups = product(board.subsets.items(), contrasted_pairs(board), board.run.facts.metrics)
    gaps = bootstrap_all(
        {
            (subset, metric, a, b): board.differences(a, b, problems, metric)
            for (subset, problems), (a, b), metric in groups
        }
    )
    return [
        Contrast(
            *key, gap.mean, gap.ci, gap.problems, len(board.subsets[key[0]]) - gap.problems, gap.direction
        )
        for key, gap in gaps.items()
    ]


def contrasted_pairs(board: Scoreboard) -> Iterator[tuple[str, str]]:
    """Pair each method with the conditions that use no traces, and Trace as State with Trace Append."""
    conditions = board.run.conditions
    for a in conditions:
        if a.strategy in (TRACE_AS_STATE, SWEEP) or a.tool_assisted:
            controls = [b for b in conditions if not (b.traces or b.tool_assisted)]
            # Two sweeps are compared once, as the later one minus the earlier.
            later = conditions[conditions.index(a) :]
            controls = [b for b in controls if b.strategy != a.strategy or b not in later]
            yield from ((a.label, b.label) for b in (*controls, matching_append(board, a)) if b)


def matching_append(board: Scoreboard, condition: ConditionFacts) -> ConditionFacts | None:
    """The Trace Append condition that differs only in where the traces go."""
    wanted = (TRACE_APPEND, condition.traces, condition.settings, condition.trace_model)
    return next(
        (c for c in board.run.conditions if (c.strategy, c.traces, c.settings, c.trace_model) == wanted), None
    )
