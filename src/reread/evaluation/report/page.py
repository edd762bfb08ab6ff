"""Render the report as one HTML page that needs no network and runs no script."""

import shlex
from collections.abc import Iterator

from jinja2 import Environment, PackageLoader, StrictUndefined

from reread.evaluation import statistics
from reread.evaluation.records import Run
from reread.evaluation.report import charts, formatting, tables, transcripts
from reread.evaluation.report.build import Report, partial_notice
from reread.evaluation.report.scoreboard import Scoreboard
from reread.support.plural import counted


def render_page(report: Report, run: Run) -> Iterator[str]:
    """Yield the page in pieces. The template escapes everything but the charts, which matplotlib escapes."""
    environment = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        {name: getattr(formatting, name) for name in ("metric_name", "one_line", "signed")}
    )
    environment.filters.update(counted=counted, for_shell=shlex.quote)
    board = Scoreboard(run, report.metric)
    shown = transcripts.shown_problems(board)
    return environment.get_template("page.html").generate(
        report=report,
        notice=partial_notice(report),
        tables=tables,
        charts=charts,
        statistics=statistics,
        shown=len(shown),
        text_limit=transcripts.TEXT_LIMIT,
        problems=transcripts.view_problems(board, shown, transcripts.TEXT_LIMIT),
    )
