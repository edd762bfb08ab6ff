"""The report's tables as text cells, the same for the terminal and the page."""

from collections.abc import Sequence
from dataclasses import dataclass

from reread.evaluation.report.build import Report
from reread.evaluation.report.formatting import (
    FAILURES,
    difference,
    kinds,
    metric_name,
    signed,
    with_interval,
)
from reread.evaluation.report.scoreboard import CUT
from reread.evaluation.report.scores import Cell, Contrast
from reread.evaluation.statistics import FEWEST_CLUSTERS
from reread.support.amounts import counted, dollars


@dataclass(frozen=True)
class Table:
    """A table without rows is not shown."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    names: int = 2  # This many leading columns hold names, and the rest hold figures.


def scores_table(report: Report, tool_assisted: bool = False) -> Table:
    metrics = report.ordered_metrics()
    cells = {(cell.subset, cell.strategy, cell.metric): cell for cell in report.cells}
    rows = []
    for subset in dict.fromkeys(cell.subset for cell in report.cells):
        for label in (c.label for c in report.conditions if c.tool_assisted == tool_assisted):
            if found := [cells[key] for metric in metrics if (key := (subset, label, metric)) in cells]:
                rows.append([subset, label, *_score_cells(found)])
            else:
                rows.append([subset, label, *["not run"] * len(metrics), "", "0", "", ""])
    note = (
        "Percent, with 95% intervals. Answers that were cut at the output limit, or that failed, score zero. "
        f"The lenient score ({' / '.join(map(metric_name, metrics))}) forgives the format of a reply."
    )
    if tool_assisted:
        note = "Code does part of the work here, so these scores are not comparable with the others."
    header = ["subset", "strategy", *map(metric_name, metrics), "lenient", "problems", "cut", "failed"]
    return Table("Tool-assisted scores" if tool_assisted else "Scores", header, rows, note)


def _score_cells(cells: Sequence[Cell]) -> list[str]:
    first = cells[0]
    return [
        *(with_interval(cell.mean, cell.ci) for cell in cells),
        " / ".join(f"{cell.lenient:.1f}" for cell in cells),
        f"{first.problems:,}" + (f" ({counted(first.pending, 'answer')} pending)" if first.pending else ""),
        f"{first.cut:,}",
        kinds({kind: count for kind, count in first.failure_kinds.items() if kind != CUT}) or "0",
    ]


def contrasts_table(report: Report, tool_assisted: bool = False) -> Table:
    metrics, shown = (
        report.ordered_metrics(),
        {c.label for c in report.conditions if c.tool_assisted == tool_assisted},
    )
    pairs: dict[tuple[str, str, str], list[Contrast]] = {}
    for contrast in sorted(report.contrasts, key=lambda contrast: metrics.index(contrast.metric)):
        if contrast.a in shown:
            pairs.setdefault((contrast.subset, contrast.a, contrast.b), []).append(contrast)
    rows = [
        [
            subset,
            f"{a} minus {b}",
            *(difference(c.delta, c.ci) if c.problems > 1 else signed(c.delta) for c in found),
            f"{found[0].problems:,}" + (f" ({found[0].left_out:,} unfinished)" if found[0].left_out else ""),
            found[0].direction,
        ]
        for (subset, a, b), found in pairs.items()
    ]
    note = (
        "Points, with 95% intervals that are not adjusted for the number of comparisons. "
        f"The finding is about {metric_name(report.metric)}. Whatever the interval, it stays "
        f"undecided with fewer than {FEWEST_CLUSTERS} problems or too few that changed."
    )
    header = ["subset", "difference", *map(metric_name, metrics), "problems", "finding"]
    return Table("Paired differences", header, rows, note)


def options_table(report: Report) -> Table:
    choice = report.choice
    rows = []
    for option in sorted(choice.options, key=choice.price):
        standing = option.excluded or ("best" if option.strategy == choice.best else "")
        if option.delta is not None and option.delta_ci is not None:
            standing = difference(option.delta, option.delta_ci)
        if option.tokens_per_correct is None:
            per_correct = "none correct"
        elif choice.priced:
            per_correct = dollars(option.cost_per_correct_usd)
        else:
            per_correct = f"{option.tokens_per_correct:,.0f} tokens"
        name = option.strategy + (" (recommended)" if option.strategy == choice.strategy else "")
        counts = [f"{count:,.0f}" for count in (option.cut, option.failures - option.cut, option.tokens)]
        score = with_interval(option.mean, option.ci)
        rows.append([name, score, standing, *counts, dollars(option.cost_usd), per_correct])
    note = "All subsets together. Each cost is from a cold cache, all first passes included."
    if not choice.priced:
        note += " Prices are unknown or zero (see --price), so settings are compared by tokens."
    columns = ["minus the best", "cut", "failed", "tokens", "cost", "per correct answer"]
    header = ["strategy", metric_name(report.metric), *columns]
    return Table("One answer on its own", header, rows, note, names=1)


def agreement_table(report: Report) -> Table:
    def share(percent: float | None) -> str:
        return "" if percent is None else f"{percent:.0f}%"

    rows = [
        [
            a.strategy,
            a.against or "not run",
            share(a.skipped),
            share(a.wrong_when_skipped),
            difference(a.delta, a.ci) if a.delta is not None and a.ci else "",
            share(a.saving),
        ]
        for a in report.agreement
    ]
    header = ["strategy", "against", "rereads skipped", "wrong when skipped", "change in score", "cost saved"]
    note = "First passes can agree on a wrong answer."
    if not all(a.against for a in report.agreement):
        note += (
            " To measure the change in score, add the same setting with :agree=off to --strategies."
            " Only the skipped rereads are then paid for."
        )
    return Table("Stopping on agreement", header, rows, note)


def usage_table(report: Report) -> Table:
    with_first_passes = {condition.label for condition in report.conditions if condition.traces}
    rows = []
    for row in report.usage.passes:
        own = [f"{tokens:,}" for tokens in (row.cached_input, row.missed_input, row.output)]
        total = [
            f"{tokens:,}" for tokens in (row.total_cached_input, row.total_missed_input, row.total_output)
        ]
        own.append(dollars(row.cost_usd) if row.cached_input or row.missed_input or row.output else "")
        total.append(dollars(row.total_cost_usd))
        rows.append(
            [row.subset, row.strategy, *own, *(total if row.strategy in with_first_passes else [""] * 4)]
        )
    columns = ["cached", "missed", "output", "cost"]
    note = (
        "Input is cached or missed; output includes reasoning. Each total adds the shared first passes, "
        "which the run paid for only once."
    )
    return Table(
        "Tokens by pass", ["subset", "strategy", *columns, *(f"total {c}" for c in columns)], rows, note
    )


def spending(report: Report) -> str:
    used = report.usage
    cost = "at an unknown price" if used.cost_usd is None else f"for {dollars(used.cost_usd)}"
    return (
        f"The run made {counted(used.calls, 'call')} {cost}: {used.cached_input:,} cached and "
        f"{used.missed_input:,} missed input tokens, and {used.output:,} output tokens."
        + (" Some of these counts are estimates, as the provider gave none." if used.estimated else "")
        + (" Prices leave out any off-peak discount." if used.cost_usd else "")
    )


def failures_table(report: Report) -> Table:
    rows = [[kind, FAILURES[kind], f"{count:,}"] for kind, count in report.progress.failure_kinds.items()]
    return Table("Failures", ["kind", "meaning", "answers"], rows)


def difficulty_table(report: Report) -> Table:
    rows = [
        [
            f"{point.facet} {point.bin}",
            point.strategy,
            metric_name(point.metric),
            with_interval(point.mean, point.ci),
            difference(point.gain, point.gain_ci) if point.gain is not None and point.gain_ci else "",
            f"{point.problems:,}",
        ]
        for point in report.profiles
    ]
    return Table(
        "Scores by difficulty", ["bin", "strategy", "metric", "score", "gain", "problems"], rows, names=3
    )


def tiers_table(report: Report) -> Table:
    rows = [
        [
            point.strategy + (" (tool-assisted)" if point.tool_assisted else ""),
            point.tier,
            f"{point.length:,}",
            with_interval(point.mean, point.ci),
            *(f"{count:,}" for count in (point.right, point.wrong, point.truncated, point.failed)),
        ]
        for point in report.tiers
        if point.metric == report.metric
    ]
    score = metric_name(report.metric)
    header = ["strategy", "tier", "length", score, "right", "wrong", "truncated", "other failures"]
    return Table("Answers by tier and length", header, rows)


def paper_table(report: Report) -> Table:
    ours = {(c.subset, c.strategy, c.metric): with_interval(c.mean, c.ci) for c in report.cells}
    ours |= {(c.subset, f"{c.a} minus {c.b}", c.metric): difference(c.delta, c.ci) for c in report.contrasts}
    theirs, note = {}, ""
    if paper := report.paper:
        theirs = {(c.subset, c.strategy, c.metric): f"{c.mean:.1f}" for c in paper.cells}
        theirs |= {
            (c.subset, f"{c.a} minus {c.b}", c.metric): difference(c.delta, c.ci) for c in paper.contrasts
        }
        note = (
            f"The paper's figures are those published for {paper.model} in {paper.source}, not measured "
            "here. They can be compared only with a run on the same problems, at the paper's lengths."
        )
    metrics = list(dict.fromkeys(metric for _, _, metric in theirs))
    rows = [
        [
            subset,
            name,
            *(side.get((subset, name, metric), "") for metric in metrics for side in (ours, theirs)),
        ]
        for subset, name in sorted(dict.fromkeys(key[:2] for key in theirs), key=lambda row: row[0])
    ]
    columns = [column for metric in metrics for column in (f"{metric_name(metric)} here", "the paper's")]
    return Table("Beside the paper", ["subset", "strategy", *columns], rows, note)


def paper_tokens_table(report: Report) -> Table:
    rows = [
        [
            row.subset,
            row.strategy,
            *(f"{count:,.0f}" for pair in zip(row.here, row.paper, strict=True) for count in pair),
        ]
        for row in (report.paper.tokens if report.paper else ())
    ]
    columns = [name for kind in ("cached", "missed", "output") for name in (f"{kind} here", "the paper's")]
    note = "Each strategy's own pass. The paper's figures are its Table 6, divided by its planned answers."
    return Table("Tokens of one answer, beside the paper", ["subset", "strategy", *columns], rows, note)


def differences_table(report: Report) -> Table:
    rows = [[d.what, d.here, d.paper] for d in report.paper.differences] if report.paper else []
    return Table("How this run differs from the paper", ["what", "this run", "the paper"], rows, names=3)


def facts_table(report: Report) -> Table:
    facts = report.run
    shown = {
        "benchmark": facts.benchmark,
        "data": facts.data,
        "data revision": facts.data_revision,
        "model": facts.model,
        "builds reported": ", ".join(facts.builds),
        "trace model": facts.trace_model,
        "judge": facts.judge,
        "repeats": str(facts.repeats),
        "prompts replaced": ", ".join(facts.prompts_replaced),
        **{name.replace("_", " "): value for name, value in facts.settings.items()},
    }
    for model, price in facts.prices.items():
        parts = {"input": price.input, "cached": price.cached, "output": price.output} if price else {}
        rates = ", ".join(f"${rate:g} {part}" for part, rate in parts.items() if rate is not None)
        tiered = "; long prompts have other rates" if price and price.tiers else ""
        shown[f"price of {model}"] = f"{rates}, a million tokens{tiered}" if price else "unknown"
    return Table("Settings", ["setting", "value"], [[name, value] for name, value in shown.items() if value])
