"""Say in plain words whether rereading helped, or why the run cannot tell."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from reread.evaluation.report.formatting import FAILURES, difference, kinds, metric_name, signed
from reread.evaluation.report.scoreboard import CUT, FIRST_PASS, SEARCH, TRACE_AS_STATE, Scoreboard
from reread.evaluation.report.scores import Contrast
from reread.evaluation.statistics import FEWEST_CLUSTERS, Difference, Interval, average, bootstrap
from reread.support.amounts import counted, dollars

Kind = Literal["helps", "hurts", "too-few", "no-difference", "floor", "ceiling", "failed", "no-comparison"]

_SMALL = 5.0  # An interval within this many points of zero shows that there is no difference that matters.
_LARGE = 20.0  # A wider gap on few problems is probably luck, so sample sizes are planned for at most this.
_POWER = 1.43  # A gap that is this many margins wide is detected in four runs of five.
_EDGE = 10.0  # A score within this many points of 0 or 100 is near the floor or the ceiling.
_MODEL_FAILURES = {"malformed", CUT}  # The model causes these, so rereading may change their number.
_FAULTS = {"transient", "judge"}  # Neither the model nor the strategy causes these.
_NEGLIGIBLE = 2.0  # A gap of fewer points than this needs no explanation.
_MOST_WARNINGS = 3
_TOO_FEW = "Too few problems to tell"


@dataclass(frozen=True)
class Comparison:
    """The two conditions that the verdict compares, on all subsets together and by the main metric."""

    a: str
    b: str
    metric: str
    a_mean: float
    b_mean: float
    delta: float
    ci: Interval
    problems: int
    improved: int
    worsened: int
    cost_ratio: float | None  # This is for one answer, and is by tokens if there is no price.


@dataclass(frozen=True)
class Verdict:
    kind: Kind
    headline: str
    details: list[str]
    comparison: Comparison | None = None
    problems_needed: int | None = None


def find_verdict(board: Scoreboard, contrasts: Sequence[Contrast]) -> Verdict:
    pair = board.compared_pair()
    verdict = _compare(board, *pair, contrasts) if pair else _no_comparison(board)
    finished = [record for record in board.run.records if not record.pending]
    suspects = {"answers": finished} if board.mostly_failed(finished) else {}
    for label in pair or ():
        records = board.finished(label, board.problems)
        failures = board.failures(records)
        if 2 * sum(count for kind, count in failures.items() if kind not in _MODEL_FAILURES) > len(records):
            suspects[f"{label} answers"] = records
    for name, records in suspects.items():
        failures = board.failures(records)
        commonest = next(iter(failures))
        reason = (
            f"They score zero, so the scores say more about the failures than about rereading. "
            f"By kind: {kinds(failures)}. {commonest.capitalize()} means that {FAILURES[commonest]}."
        )
        headline = f"Most {name} failed: {sum(failures.values()):,} of {len(records):,}"
        details = [reason, *(verdict.details[:1] if verdict.comparison else [])]
        return Verdict("failed", headline, details, verdict.comparison)
    if failures := board.failures(finished):
        verdict.details.extend(list(_failure_warnings(board))[:_MOST_WARNINGS])
        verdict.details.append(
            f"{sum(failures.values()):,} of {counted(len(finished), 'answer')} failed and "
            f"scored zero: {kinds(failures)}."
            + (" The same command retries the transient faults." if "transient" in failures else "")
        )
    return verdict


def floor_or_ceiling(board: Scoreboard, metric: str = "") -> tuple[Kind, str] | None:
    """If every condition scores near 0 or every one near 100, say which, unless they still differ clearly."""
    labels = [condition.label for condition in board.run.conditions if condition.can_be_asked]
    means = {x: average(scores) for x in labels if (scores := board.scores(x, board.problems, metric))}
    if len(means) < 2:
        return None
    worst, *_, best = sorted(means, key=means.__getitem__)
    if means[best] > _EDGE and means[worst] < 100 - _EDGE:
        return None
    if (gap := bootstrap(board.differences(best, worst, board.problems, metric))) and gap.decided:
        return None
    by = f"by {metric_name(metric or board.metric)}, so this run cannot tell them apart"
    if means[best] > _EDGE:
        return "ceiling", f"Every condition scores {means[worst]:.1f}% or more {by}. Try harder problems."
    low = (
        f"Every condition scores {means[best]:.1f}% or less" if means[best] else "None got any problem right"
    )
    usable = [] if metric else [other for other in board.other_metrics if not floor_or_ceiling(board, other)]
    remedy = f"--metric {usable[0]}" if usable else "shorter problems or a stronger model"
    return "floor", f"{low} {by}. Try {remedy}."


def _no_comparison(board: Scoreboard) -> Verdict:
    """A tool is no verdict on rereading, but its gain is what such a run was made to measure."""
    first, details = board.main(FIRST_PASS), []
    for tool in (condition.label for condition in board.run.conditions if condition.tool_assisted):
        if first and (gap := bootstrap(board.differences(tool, first.label, board.problems))):
            details.append(f"For {tool} minus {first.label}, {_finding(tool, gap)}")
    if details:
        return Verdict("no-comparison", "No verdict on rereading: this run measures a tool", details)
    advice = "A verdict needs first-pass and a strategy that rereads. Add what is missing to --strategies."
    if all(condition.selector == SEARCH for condition in board.run.conditions):
        advice = (
            "A verdict on a search needs search and search:searches=1. Add what is missing to --strategies."
        )
    return Verdict("no-comparison", "No verdict: this run has no pair to compare", [advice])


def _compare(board: Scoreboard, a: str, b: str, contrasts: Sequence[Contrast]) -> Verdict:
    problems = board.complete([a, b], board.problems)
    differences = board.differences(a, b, problems)
    if not (gap := bootstrap(differences)):
        return Verdict("too-few", _TOO_FEW, [f"No problem has finished both {a} and {b} yet."])
    costs = board.answer_cost(a, problems), board.answer_cost(b, problems)
    found = Comparison(
        a,
        b,
        board.metric,
        average(board.scores(a, problems)),
        average(board.scores(b, problems)),
        gap.mean,
        gap.ci,
        gap.problems,
        improved=sum(value > 0 for _, value in differences),
        worsened=sum(value < 0 for _, value in differences),
        cost_ratio=costs[0].relative_to(costs[1]),
    )
    edge = floor_or_ceiling(board)
    controls = _thinking_controls(board, a, b)
    remarks = _remarks(board, found, gap, contrasts, controls)
    details = [_describe(found, gap), *(edge[1:] if edge else ()), *remarks]
    if found.cost_ratio is not None:
        amounts = f"takes {costs[0].tokens:,.0f} tokens against {costs[1].tokens:,.0f}"
        if costs[0].cost_usd is not None and costs[1].cost_usd:
            amounts = f"costs {dollars(costs[0].cost_usd)} against {dollars(costs[1].cost_usd)}"
        details.append(f"One answer on its own {amounts}: {found.cost_ratio:.1f} times as much.")
    against = "" if b.startswith(FIRST_PASS) else f", compared with {b}"
    name = "Rereading" if a.startswith(TRACE_AS_STATE) and not against else a
    faultless = board.without(lambda record: record.failure_in(board.metric) in _FAULTS)
    if gap.decided and _most_of_gap_goes(faultless, a, b, gap.mean):
        reason = "Most of that difference goes if transient faults and judge failures are set aside."
        return Verdict("failed", "No verdict: faults explain the difference", [details[0], reason], found)
    if gap.decided:
        kind: Kind = "helps" if gap.mean > 0 else "hurts"
        so_far = " so far" if len(problems) < len(board.problems) else ""
        is_in_doubt = any(_gain_is_in_doubt(gap, other) for other in controls.values())
        doubt = ", but the extra thinking may explain it" if is_in_doubt else ""
        return Verdict(kind, f"{name} {kind}{so_far}{against}{doubt}", details, found)
    if edge and not gap.too_few:
        return Verdict(edge[0], f"No verdict: every condition is near the {edge[0]}", details, found)
    if gap.margin <= _SMALL and not gap.excludes_zero:
        return Verdict("no-difference", f"{name} makes no clear difference{against}", details, found)
    sought = _LARGE if gap.too_few else min(max(abs(gap.mean), _POWER * _SMALL), _LARGE)
    needed = gap.problems_needed(sought / _POWER)
    details.insert(
        1, f"{_why_too_few(gap)} About {needed:,} problems would show a gap of {sought:.0f} points."
    )
    return Verdict("too-few", _TOO_FEW, details, found, needed)


def _thinking_controls(board: Scoreboard, a: str, b: str) -> dict[str, Difference]:
    """`a` minus each other first pass, or each other single search, that may have thought more than `b`."""
    plain = [c for c in board.run.conditions if c.strategy == FIRST_PASS or c.searches_once]
    kind = next((c.strategy for c in plain if c.label == b and all(c.label != a for c in plain)), None)
    labels = (c.label for c in plain if c.strategy == kind and c.label != b and "prompts" not in c.settings)
    return {x: gap for x in labels if (gap := bootstrap(board.differences(a, x, board.problems)))}


def _gain_is_in_doubt(gap: Difference, against_control: Difference) -> bool:
    return gap.direction == "better" and against_control.direction != "better"


def _most_of_gap_goes(remaining: Scoreboard, a: str, b: str, gap: float) -> bool:
    """Whether less than half of the gap between `a` and `b` is left among the remaining answers."""
    differences = remaining.differences(a, b, remaining.problems)
    return not differences or average(differences) / gap < 0.5


def _failure_warnings(board: Scoreboard) -> Iterator[str]:
    """Name the pairs whose gap may come from one side's extra failed or cut calls."""
    remaining, first = board.without(lambda record: record.failure_in(board.metric)), board.main(FIRST_PASS)
    with_first = [(c.label, first.label) for c in board.run.conditions if first and c.can_be_asked]
    for pair in dict.fromkeys([*board.contrasted_pairs(), *with_first]):
        problems = board.complete(pair, board.problems)
        if not problems or abs(gap := average(board.differences(*pair, problems))) < _NEGLIGIBLE:
            continue
        ahead, behind = pair if gap > 0 else reversed(pair)
        records = [board.finished(label, problems) for label in (ahead, behind)]
        fewer, more = (100 * sum(board.failures(each).values()) / len(each) for each in records)
        if more > fewer and _most_of_gap_goes(remaining, ahead, behind, abs(gap)):
            yield (
                f"Warning: {more:.0f}% of {behind}'s answers failed or were cut, against {fewer:.0f}% of "
                f"{ahead}'s. That may explain their gap of {abs(gap):.1f} points: less than half of it is "
                "left among the other answers."
            )


def _describe(found: Comparison, gap: Difference) -> str:
    interval = f" (95% interval {signed(gap.ci[0])} to {signed(gap.ci[1])})"
    if gap.too_few or gap.ci[0] == gap.ci[1]:
        interval = ""
    return (
        f"On {counted(found.problems, 'problem')}, {found.a} scores {found.a_mean:.1f}% "
        f"({metric_name(found.metric)}) against {found.b_mean:.1f}% for {found.b}: a difference of "
        f"{signed(gap.mean)} points{interval}. "
        f"It did better on {found.improved:,} and worse on {found.worsened:,}."
    )


def _why_too_few(gap: Difference) -> str:
    if gap.too_few:
        twins = (
            f", and these have only {counted(gap.clusters, 'source')}" if gap.clusters < gap.problems else ""
        )
        return f"A verdict takes at least {FEWEST_CLUSTERS} independent problems{twins}."
    if gap.excludes_zero or gap.ci[0] == gap.ci[1]:
        return "Too few problems changed to rule out chance."
    return "The interval includes zero."


def _finding(label: str, gap: Difference) -> str:
    finding = f"so {label} is {gap.direction}" if gap.decided else "which is undecided"
    return f"the difference is {difference(gap.mean, gap.ci)}, {finding}."


def _remarks(
    board: Scoreboard,
    found: Comparison,
    gap: Difference,
    contrasts: Sequence[Contrast],
    controls: dict[str, Difference],
) -> Iterator[str]:
    """Say what the one pooled difference would hide."""
    if gap.decided and gap.ci[0] == gap.ci[1]:
        yield "Every problem changed alike, so the interval has no width: the verdict rests on that count."
    for metric in board.other_metrics:
        other = bootstrap(board.differences(found.a, found.b, board.problems, metric))
        if other and other.direction != gap.direction:
            if edge := floor_or_ceiling(board, metric):
                yield f"The metrics disagree. By {metric_name(metric)} every condition is near the {edge[0]}."
                continue
            yield (
                f"The metrics disagree. By {metric_name(metric)} {_finding(found.a, other)} "
                f"The verdict follows {metric_name(found.metric)}, unless you give --metric {metric}."
            )
    for control, other in controls.items():
        doubt = " The amount of thinking may explain the gain." if _gain_is_in_doubt(gap, other) else ""
        yield f"Against {control} {_finding(found.a, other)}{doubt}"
    own = [c for c in contrasts if (c.a, c.b, c.metric) == (found.a, found.b, found.metric)]
    if len(own) > 1 and any(c.direction != "undecided" for c in own):
        yield f"By subset: {'; '.join(f'{c.subset} {signed(c.delta)}, {c.direction}' for c in own)}."
