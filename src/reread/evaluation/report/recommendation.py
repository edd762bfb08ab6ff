"""Recommend the cheapest condition that cannot be told from the best, and assess stopping on agreement."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from reread.evaluation.records import ConditionFacts
from reread.evaluation.report.formatting import difference, metric_name
from reread.evaluation.report.scoreboard import CUT, Scoreboard
from reread.evaluation.report.verdict import Verdict, floor_or_ceiling
from reread.evaluation.statistics import Difference, Interval, bootstrap, bootstrap_all, mean_score
from reread.support.amounts import counted, dollars

TOLERANCE = 10.0  # A comparison whose margin is wider than this many points needs more problems.
CONFIRM = "Confirm it on other problems: a setting chosen on these may owe its score partly to luck."


@dataclass(frozen=True)
class Option:
    """One condition on all subsets together: its main score, and the cost of one answer on its own."""

    strategy: str
    mean: float
    ci: Interval
    problems: int
    tokens: float
    cost_usd: float | None
    tokens_per_correct: float | None
    cost_per_correct_usd: float | None
    flags: str
    excluded: str  # why it cannot be recommended, if it cannot
    failures: int  # This includes the replies that were cut.
    cut: int
    delta: float | None = None  # its paired difference from the best
    delta_ci: Interval | None = None


@dataclass(frozen=True)
class Recommendation:
    kind: Literal["recommended", "too-few", "none"]
    details: list[str]
    options: list[Option]
    priced: bool  # Costs are compared in dollars if this is set, and otherwise in tokens.
    best: str | None = None
    strategy: str | None = None
    flags: str | None = None
    problems_needed: int | None = None

    def price(self, option: Option) -> float:
        return (option.cost_usd or 0.0) if self.priced else option.tokens

    def label(self, option: Option) -> str:
        return option.strategy + (" (recommended)" if option.strategy == self.strategy else "")


@dataclass(frozen=True)
class Agreement:
    strategy: str
    problems: int
    skipped: float  # percent of answers
    wrong_when_skipped: float | None  # percent of those
    # The rest is known only if the run has the same setting when it always rereads.
    against: str | None = None
    delta: float | None = None
    ci: Interval | None = None
    saving: float | None = None  # percent of one answer's cost, or of its tokens where there is no price


def recommend(board: Scoreboard, verdict: Verdict) -> Recommendation:
    """Recommend by the main metric, and say if another metric would lead to another condition."""
    found = _recommend(board, verdict)
    for metric in board.other_metrics if found.strategy else ():
        other = _recommend(Scoreboard(board.run, metric), verdict)
        if other.strategy not in (None, found.strategy):
            ours, theirs = metric_name(board.metric), metric_name(metric)
            remark = f"This follows {ours}, and {theirs} would lead to {other.strategy}."
            found.details.insert(1, f"The metrics disagree. {remark}")
    return found


def _recommend(board: Scoreboard, verdict: Verdict) -> Recommendation:
    options = [_option(board, c) for c in board.run.conditions if board.finished(c.label, board.problems)]
    costs = [option.cost_usd for option in options]
    choice = Recommendation("none", [], options, priced=None not in costs and any(costs))
    candidates = sorted((option for option in options if not option.excluded), key=choice.price)
    if obstacle := _obstacle(board, verdict, candidates):
        return replace(choice, details=[f"No setting is recommended: {obstacle}"])
    best = max(candidates, key=lambda option: option.mean)  # Of equals, this is the cheapest.
    behind = _gaps(board, candidates, best)
    options = [
        replace(option, delta=gap.mean, delta_ci=gap.ci) if (gap := behind.get(option.strategy)) else option
        for option in options
    ]
    choice = replace(choice, options=options, best=best.strategy)
    pick = next(each for each in candidates if each is best or not behind[each.strategy].excludes_zero)
    rivals = behind if pick is best else _gaps(board, candidates, pick)
    # A rival leaves doubt unless it is shown to be worse or is closely measured.
    if doubts := {x: gap for x, gap in rivals.items() if gap.margin > TOLERANCE and gap.direction != "worse"}:
        rival, doubt = max(doubts.items(), key=lambda item: item[1].problems_needed(TOLERANCE))
        needed = doubt.problems_needed(TOLERANCE)
        reason = (
            f"Too few problems to choose a setting: {counted(doubt.problems, 'problem')} cannot tell "
            f"{pick.strategy} from {rival}. About {needed:,} are needed to compare them to within "
            f"{TOLERANCE:.0f} points."
        )
        return replace(choice, kind="too-few", details=[reason], problems_needed=needed)
    details = [_reason(choice, pick, best, behind.get(pick.strategy)), CONFIRM]
    return replace(choice, kind="recommended", details=details, strategy=pick.strategy, flags=pick.flags)


def _option(board: Scoreboard, condition: ConditionFacts) -> Option:
    failures = board.failures(board.finished(condition.label, board.problems))
    return Option(
        condition.label,
        **vars(mean_score(board.scores(condition.label, board.problems))),
        **vars(board.answer_cost(condition.label, board.problems)),
        flags=shlex.join(condition.flags),
        excluded=_exclusion(board, condition),
        failures=sum(failures.values()),
        cut=failures.get(CUT, 0),
    )


def _exclusion(board: Scoreboard, condition: ConditionFacts) -> str:
    if condition.tool_assisted:
        return "tool-assisted"
    if condition.eval_only:
        return "for evaluation only"
    if len(board.complete([condition.label], board.problems)) < len(board.problems):
        return "on fewer problems"
    return "mostly failed" if board.mostly_failed(board.finished(condition.label, board.problems)) else ""


def _obstacle(board: Scoreboard, verdict: Verdict, candidates: Sequence[Option]) -> str:
    if any(record.pending for record in board.run.records):
        return "the run is partial. The same command finishes it."
    if verdict.kind == "failed":
        return "there are too many failures to compare them."
    if len(candidates) < 2:
        return "a choice needs two that `reread ask` can run and that answered these problems."
    if edge := floor_or_ceiling(board):
        _, sentence = edge
        return sentence[0].lower() + sentence[1:]
    return ""


def _gaps(board: Scoreboard, options: Sequence[Option], base: Option) -> dict[str, Difference]:
    """Each of the other options minus `base`."""
    others = (option.strategy for option in options if option is not base)
    return bootstrap_all({label: board.differences(label, base.strategy, board.problems) for label in others})


def _reason(choice: Recommendation, pick: Option, best: Option, gap: Difference | None) -> str:
    def amount(option: Option) -> str:
        return dollars(option.cost_usd) if choice.priced else f"{option.tokens:,.0f} tokens"

    if gap is None:
        cheaper = any(choice.price(o) < choice.price(pick) for o in choice.options if not o.excluded)
        rest = "every cheaper setting is measurably worse" if cheaper else "it is the cheapest"
        return (
            f"Use {pick.strategy}, at {amount(pick)} an answer. "
            f"No setting scored above its {pick.mean:.1f}%, and {rest}."
        )
    return (
        f"Use {pick.strategy}: the cheapest setting that the paired interval cannot tell from the best, "
        f"{best.strategy}. It scores {pick.mean:.1f}% against {best.mean:.1f}%, at {amount(pick)} an answer "
        f"against {amount(best)}. The difference is {difference(gap.mean, gap.ci)}, so it may be up to "
        f"{max(-gap.ci[0], gap.margin):.0f} points worse."
    )


def find_agreement(board: Scoreboard) -> Iterator[Agreement]:
    """Measure what stopping on agreement saved, and what it cost in accuracy."""
    for condition in board.run.conditions:
        label, against = condition.label, condition.always_rereads
        problems = board.complete([label, against], board.problems) or board.complete([label], board.problems)
        records = board.finished(label, problems)
        skipped = [record for record in records if record.stopped_early]
        if not (skipped or (against and records)):
            continue
        wrong = 100 * sum(not board.is_right(r) for r in skipped) / len(skipped) if skipped else None
        found = Agreement(label, len(problems), 100 * len(skipped) / len(records), wrong)
        if gap := bootstrap(board.differences(label, against, problems)):
            ratio = board.answer_cost(label, problems).relative_to(board.answer_cost(against, problems))
            saving = None if ratio is None else 100 * (1 - ratio)
            found = replace(found, against=against, delta=gap.mean, ci=gap.ci, saving=saving)
        yield found
