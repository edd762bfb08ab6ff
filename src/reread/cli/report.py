"""`reread report`: the findings of a run, in the terminal and as files."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reread.cli.terminal import say, show, show_json, show_table, warn
from reread.errors import InputError
from reread.support.extras import require_extra

if TYPE_CHECKING:
    from reread.evaluation.records import RunResults
    from reread.evaluation.report import Report
    from reread.evaluation.report.tables import Table


def command(
    folder: Annotated[
        Path,
        typer.Argument(
            metavar="DIR", help="The folder given to `reread eval --run`, or a copy of its scores.jsonl."
        ),
    ],
    problem: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Print this problem's traces and answers in full instead."),
    ] = None,
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="The metric for the verdict, such as em or f1.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")] = False,
) -> None:
    """Say whether rereading helped in a run, and write its page, JSON and CSV files. Calls no model."""
    require_extra("eval", "reread report")
    from reread.evaluation.load_run import read_run
    from reread.evaluation.records import check_metric
    from reread.evaluation.report import build_report, write_report

    run = read_run(folder)
    check_metric(metric, run.facts.metrics)
    if problem is not None:
        if folder.is_file():
            raise InputError(f"{folder} holds scores but no texts. Give --problem with the run's folder.")
        _print_problem(run, problem, as_json)
        return
    report = build_report(run, metric)
    print_report(report, as_json)
    if folder.is_dir():
        try:
            say_where(write_report(report, run, folder))
        except InputError as error:  # The findings of a read-only run have been printed all the same.
            warn(str(error))


def print_report(report: "Report", as_json: bool = False) -> None:
    from reread.evaluation.report import tables
    from reread.evaluation.report.build import partial_notice

    notice = partial_notice(report)
    if as_json:
        show_json(report.to_json())
        if notice:
            warn(notice)
        return
    _paragraphs([f"{report.verdict.headline}.", notice, *report.verdict.details])
    for tool_assisted in (False, True):
        _table(tables.scores_table(report, tool_assisted))
        _table(tables.contrasts_table(report, tool_assisted))
    _table(tables.tiers_table(report))
    _table(tables.paper_table(report))
    _table(tables.paper_tokens_table(report))
    _table(tables.differences_table(report))
    _table(tables.usage_table(report))
    _paragraphs([tables.spending(report)])
    _table(tables.options_table(report))
    _table(tables.agreement_table(report))
    show("")
    _paragraphs(report.choice.details)
    if report.choice.flags:
        show(f"The flags for `reread ask` (add any address, --extra or --prompts):\n  {report.choice.flags}")


def say_where(paths: Sequence[Path]) -> None:
    say(f"\nOpen {paths[0]} for charts and each problem. Beside it: {', '.join(p.name for p in paths[1:])}.")


def _table(table: "Table") -> None:
    if table.rows:
        show(f"\n{table.title}")
        show_table(table.header, table.rows)
        _paragraphs([table.note])


def _paragraphs(texts: Sequence[str]) -> None:
    for text in filter(None, texts):
        show(text)


def _print_problem(run: "RunResults", wanted: str, as_json: bool) -> None:
    from reread.evaluation.report.transcripts import view_whole

    view = view_whole(run, wanted)
    if as_json:
        show_json(asdict(view))
        return
    parts = [("question", view.question), ("reference answer", view.gold)]
    parts += [(f"first-pass trace {number}", trace) for number, trace in enumerate(view.traces, 1)]
    for column in view.columns:
        for answer in column.answers:
            name = f"{column.label} {answer.repeat}"
            parts += [(f"{name}, reasoning", answer.reasoning)] if answer.reasoning else []
            parts.append((f"{name}, {answer.remark}", "\n".join(filter(None, (answer.text, answer.note)))))
    show("\n\n".join(f"== {title}\n{text}" for title, text in parts))
