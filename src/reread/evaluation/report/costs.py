"""Token accounting as in the paper's Table 6, and what one answer costs on its own."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from reread.evaluation.records import ConditionFacts, first_pass_role
from reread.evaluation.report.scoreboard import Problems, Scoreboard
from reread.models.usage import Usage
from reread.support.amounts import sum_known


@dataclass(frozen=True)
class PassUsage:
    """What a condition's own pass used in this run. `total_` adds all the shared first passes."""

    subset: str
    strategy: str
    cached_input: int
    missed_input: int
    output: int
    cost_usd: float | None
    total_cached_input: int
    total_missed_input: int
    total_output: int
    total_cost_usd: float | None


@dataclass(frozen=True)
class AnswerCost:
    """The mean cost of one answer on its own, from a cold cache and with all its first passes."""

    tokens: float
    cost_usd: float | None
    tokens_per_correct: float | None
    cost_per_correct_usd: float | None


def find_pass_usage(board: Scoreboard) -> list[PassUsage]:
    return [
        _pass_usage(board, subset, condition)
        for subset, problems in board.subsets.items()
        for condition in board.run.conditions
        if board.finished(condition.label, problems)
    ]


def answer_cost(board: Scoreboard, label: str, problems: Problems) -> AnswerCost:
    """Repeats are averaged first, as for scores. At least one problem must have a finished answer."""
    groups = board.by_problem(label, problems)
    tokens = fmean(
        fmean(r.standalone_usage.input + r.standalone_usage.output for r in group) for group in groups
    )
    cost = None
    if _add((r.standalone_usage, r.standalone_cost) for group in groups for r in group)[1] is not None:
        cost = fmean(fmean(record.standalone_cost or 0.0 for record in group) for group in groups)
    correct = fmean(fmean(map(board.is_right, group)) for group in groups)
    return AnswerCost(
        tokens,
        cost,
        tokens / correct if correct else None,
        cost / correct if correct and cost is not None else None,
    )


def relative_cost(a: AnswerCost, b: AnswerCost) -> float | None:
    """`a` divided by `b`, in dollars if both are known, and otherwise in tokens."""
    if a.cost_usd is not None and b.cost_usd:
        return a.cost_usd / b.cost_usd
    return a.tokens / b.tokens if b.tokens else None


def _pass_usage(board: Scoreboard, subset: str, condition: ConditionFacts) -> PassUsage:
    own = [(record.usage, record.cost) for record in board.finished(condition.label, board.subsets[subset])]
    role = first_pass_role(condition.trace_model, condition.settings.get("max-thinking"))
    shared = [
        (passes.usage, passes.cost)
        for passes in board.run.first_passes
        if condition.traces and (passes.subset, passes.model) == (subset, role)
    ]
    (usage, cost), (total, total_cost) = _add(own), _add(own + shared)
    return PassUsage(
        subset,
        condition.label,
        *(usage.cached_input, usage.missed_input, usage.output, cost),
        *(total.cached_input, total.missed_input, total.output, total_cost),
    )


def _add(calls: Iterable[tuple[Usage, float | None]]) -> tuple[Usage, float | None]:
    """One unknown cost makes the sum unknown, unless it is the cost of no tokens."""
    used = [(usage, cost) for usage, cost in calls if cost is not None or usage.input or usage.output]
    total = sum_known(cost for _, cost in used) if used else None
    return sum((usage for usage, _ in used), Usage()), total
