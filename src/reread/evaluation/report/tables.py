"""The report's tables as text cells, the same for the terminal and the page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from reread.evaluation.report.build import Report, partial_notice
from reread.evaluation.report.formatting import FAILURES, difference, kinds, metric_name, with_interval
from reread.evaluation.report.scoreboard import CUT
from reread.evaluation.report.scores import EVIDENCE, Cell, Contrast, Gap
from reread.evaluation.statistics import FEWEST_CLUSTERS
from reread.support.amounts import counted, dollars


@dataclass
class Table:
    """A table without rows is not shown. A cell that is given as a number becomes a whole number's text."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str = ""
    names: int = 2  # This many leading columns hold names, and the rest hold figures.

    def __post_init__(self) -> None:
        self.rows = [[cell if isinstance(cell, str) else f"{cell:,.0f}" for cell in row] for row in self.rows]


def for_terminal(report: Report) -> Iterator[Table | str]:
    """Yield the paragraphs and tables that the command prints, in order."""
    yield from (f"{report.verdict.headline}.", partial_notice(report), *report.verdict.details)
    for tool_assisted in (False, True):
        yield from (scores_table(report, tool_assisted), contrasts_table(report, tool_assisted))
    yield from (evidence_table(report), tiers_table(report), paper_table(report), paper_tokens_table(report))
    yield from (differences_table(report), usage_table(report), spending(report))
    yield from (options_table(report), agreement_table(report), "\n" + "\n".join(report.choice.details))
    if flags := report.choice.flags:
        yield f"The flags for `reread ask` (add any address, --extra or --prompts):\n  {flags}"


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
    metrics = report.ordered_metrics()
    shown = {c.label for c in report.conditions if c.tool_assisted == tool_assisted}
    pairs: dict[tuple[str, str, str], list[Contrast]] = {}
    for contrast in sorted(report.contrasts, key=lambda contrast: metrics.index(contrast.metric)):
        if contrast.a in shown:
            pairs.setdefault((contrast.subset, contrast.a, contrast.b), []).append(contrast)
    rows = []
    for (subset, a, b), found in pairs.items():
        gaps, main = [difference(c.delta, c.ci if c.problems > 1 else None) for c in found], found[0]
        problems = f"{main.problems:,}" + (f" ({main.left_out:,} unfinished)" if main.left_out else "")
        rows.append([subset, f"{a} minus {b}", *gaps, problems, main.direction])
    note = (
        "Points, with 95% intervals that are not adjusted for the number of comparisons. "
        f"The finding is about {metric_name(report.metric)}. Whatever the interval, it stays "
        f"undecided with fewer than {FEWEST_CLUSTERS} problems or too few that changed."
    )
    header = ["subset", "difference", *map(metric_name, metrics), "problems", "finding"]
    return Table("Paired differences", header, rows, note)


def evidence_table(report: Report) -> Table:
    cells = {(c.subset, c.strategy, c.measure): with_interval(c.mean, c.ci) for c in report.evidence}
    counts = {(c.subset, c.strategy): c.problems for c in report.evidence if c.measure == EVIDENCE[0]}
    rows = [
        [*key, *(cells.get((*key, each), "") for each in EVIDENCE), count] for key, count in counts.items()
    ]
    note = (
        "Percent, on the problems with labelled evidence. A piece is read if the answering pass saw half of "
        "its text, or any of its page. Precision leaves out the answers that cite nothing."
    )
    return Table("Evidence", ["subset", "strategy", *map(metric_name, EVIDENCE), "problems"], rows, note)


def options_table(report: Report) -> Table:
    choice = report.choice
    rows = []
    for option in sorted(choice.options, key=choice.price):
        standing = option.excluded or ("best" if option.strategy == choice.best else "")
        standing = difference(option.delta, option.delta_ci) or standing
        if option.tokens_per_correct is None:
            per_correct = "none correct"
        elif choice.priced:
            per_correct = dollars(option.cost_per_correct_usd)
        else:
            per_correct = f"{option.tokens_per_correct:,.0f} tokens"
        score, cost = with_interval(option.mean, option.ci), dollars(option.cost_usd)
        counts = (option.cut, option.failures - option.cut, option.tokens)
        rows.append([choice.label(option), score, standing, *counts, cost, per_correct])
    note = "All subsets together. Each cost is from a cold cache, all first passes included."
    if not choice.priced:
        note += " Prices are unknown or zero (see --price), so settings are compared by tokens."
    columns = ["minus the best", "cut", "failed", "tokens", "cost", "per correct answer"]
    header = ["strategy", metric_name(report.metric), *columns]
    return Table("One answer on its own", header, rows, note, names=1)


def agreement_table(report: Report) -> Table:
    rows = []
    for each in report.agreement:
        shares = (each.skipped, each.wrong_when_skipped, each.saving)
        skipped, wrong, saved = ("" if share is None else f"{share:.0f}%" for share in shares)
        change = difference(each.delta, each.ci)
        rows.append([each.strategy, each.against or "not run", skipped, wrong, change, saved])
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
        own = (row.cached_input, row.missed_input, row.output)
        total = (row.total_cached_input, row.total_missed_input, row.total_output)
        shared = (
            (*total, dollars(row.total_cost_usd))
            if row.strategy in with_first_passes
            else [""] * 4 * bool(with_first_passes)
        )
        rows.append([row.subset, row.strategy, *own, dollars(row.cost_usd) if any(own) else "", *shared])
    columns = ["cached", "missed", "output", "cost"]
    note = (
        "Input is cached or missed; output includes reasoning. The run paid only once for a call that "
        "conditions share." + " Each total adds the shared first passes." * bool(with_first_passes)
    )
    header = ["subset", "strategy", *columns, *(f"total {column}" for column in columns if with_first_passes)]
    return Table("Tokens by pass", header, rows, note)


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
    rows = [[kind, FAILURES[kind], count] for kind, count in report.progress.failure_kinds.items()]
    return Table("Failures", ["kind", "meaning", "answers"], rows)


def difficulty_table(report: Report) -> Table:
    rows = []
    for p in report.profiles:
        score, gain = with_interval(p.mean, p.ci), difference(p.gain, p.gain_ci)
        rows.append([f"{p.facet} {p.bin}", p.strategy, metric_name(p.metric), score, gain, p.problems])
    header = ["bin", "strategy", "metric", "score", "gain", "problems"]
    return Table("Scores by difficulty", header, rows, names=3)


def tiers_table(report: Report) -> Table:
    rows = []
    for p in (point for point in report.tiers if point.metric == report.metric):
        name = p.strategy + (" (tool-assisted)" if p.tool_assisted else "")
        answers = (p.right, p.wrong, p.truncated, p.failed)
        rows.append([name, p.tier, p.length, with_interval(p.mean, p.ci), *answers])
    score = metric_name(report.metric)
    header = ["strategy", "tier", "length", score, "right", "wrong", "truncated", "other failures"]
    return Table("Answers by tier and length", header, rows)


def paper_table(report: Report) -> Table:
    if not (paper := report.paper):
        return Table("Beside the paper", [], [])

    def gaps(found: Sequence[Gap]) -> dict[tuple[str, str, str], str]:
        return {(c.subset, f"{c.a} minus {c.b}", c.metric): difference(c.delta, c.ci) for c in found}

    ours = {(c.subset, c.strategy, c.metric): with_interval(c.mean, c.ci) for c in report.cells}
    theirs = {(c.subset, c.strategy, c.metric): f"{c.mean:.1f}" for c in paper.cells}
    sides = (ours | gaps(report.contrasts), theirs | gaps(paper.contrasts))
    metrics = list(dict.fromkeys(metric for _, _, metric in sides[1]))
    names = sorted(dict.fromkeys(key[:2] for key in sides[1]), key=lambda name: name[0])
    rows = [[*name, *(side.get((*name, m), "") for m in metrics for side in sides)] for name in names]
    columns = [column for metric in metrics for column in (f"{metric_name(metric)} here", "the paper's")]
    note = (
        f"The paper's figures are those published for {paper.model} in {paper.source}, not measured "
        "here. They can be compared only with a run on the same problems, at the paper's lengths."
    )
    return Table("Beside the paper", ["subset", "strategy", *columns], rows, note)


def paper_tokens_table(report: Report) -> Table:
    tokens = report.paper.tokens if report.paper else []
    rows = [[row.subset, row.strategy, *chain(*zip(row.here, row.paper, strict=True))] for row in tokens]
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
