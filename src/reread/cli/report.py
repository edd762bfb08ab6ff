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
    from reread.evaluation.report import Report


def command(
    folder: Annotated[
        Path,
        typer.Argument(
            metavar="DIR", help="The folder given to `reread eval --run`, or a copy of its scores.jsonl."
        ),
    ],
    problem: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Print this problem's searches, traces and answers instead."),
    ] = None,
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="The metric for the verdict, such as em or number.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")] = False,
) -> None:
    """Say whether rereading helped in a run, and write its page, JSON and CSV files. Calls no model."""
    require_extra("eval", "reread report")
    from reread.evaluation.load_run import read_run
    from reread.evaluation.records import check_metric
    from reread.evaluation.report import build_report, transcripts, write_report

    run = read_run(folder, metric)
    check_metric(metric, run.facts.metrics)
    if problem is not None:
        if folder.is_file():
            raise InputError(f"{folder} holds scores but no texts. Give --problem with the run's folder.")
        view = transcripts.view_whole(run, problem, metric)
        show_json(asdict(view)) if as_json else show(str(view))
        return
    report = build_report(run, metric)
    print_report(report, as_json)
    if folder.is_dir():
        try:
            say_where(write_report(report, run, folder))
        except InputError as error:  # The findings of a read-only run have been printed all the same.
            warn(str(error))


def print_report(report: "Report", as_json: bool = False) -> None:
    from reread.evaluation.report import build, tables

    if as_json:
        show_json(report.to_json())
        if report.partial:
            warn(build.partial_notice(report))
        return
    for part in tables.for_terminal(report):
        if isinstance(part, tables.Table):
            if not part.rows:
                continue
            show(f"\n{part.title}")
            show_table(part.header, part.rows)
        if text := part if isinstance(part, str) else part.note:
            show(text)


def say_where(paths: Sequence[Path]) -> None:
    say(f"\nOpen {paths[0]} for charts and each problem. Beside it: {', '.join(p.name for p in paths[1:])}.")
