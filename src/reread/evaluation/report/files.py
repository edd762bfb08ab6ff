"""Write the report's files into the run folder. Its page needs no network and runs no script."""

import json
import shlex
from collections.abc import Iterable, Iterator, Mapping
from operator import attrgetter
from pathlib import Path
from typing import Any

from reread.errors import explained_os_errors
from reread.evaluation import statistics
from reread.evaluation.load_run import SCORES_FILE, scores_lines
from reread.evaluation.records import RunResults
from reread.evaluation.report import tables, transcripts
from reread.evaluation.report.build import Report, partial_notice
from reread.evaluation.report.formatting import metric_name, one_line, signed
from reread.evaluation.report.scoreboard import Scoreboard
from reread.evaluation.report.scores import EVIDENCE
from reread.support.files import replacing
from reread.support.pages import page_environment
from reread.support.rows import csv_text

Row = Mapping[str, Any]
_REMEDY = (
    "The run is unharmed. Make the folder writable or copy it elsewhere, then run `reread report` on it."
)


def write_report(report: Report, run: RunResults, folder: Path) -> list[Path]:
    """Write the page, the JSON, the CSV files and the scores, and return their paths in that order."""
    findings = report.to_json()
    sheets = {
        "cells": findings["cells"],
        "contrasts": findings["contrasts"],
        "evidence": findings["evidence"],
        "usage": findings["usage"]["passes"],
        "costs": findings["choice"]["options"],
        "profiles": findings["profiles"],
        "tiers": findings["tiers"],
        "answers": _answers(run),
    }
    with explained_os_errors(f"Cannot write the report into {folder}", _REMEDY):
        paths = [
            _replace(folder / "report.html", _page(report, run)),
            _replace(folder / "report.json", [json.dumps(findings, indent=2, ensure_ascii=False), "\n"]),
        ]
        for name, rows in sheets.items():
            if text := to_csv(rows):
                paths.append(_replace(folder / f"report-{name}.csv", [text]))
        paths.append(_replace(folder / SCORES_FILE, scores_lines(run)))
    return paths


def _page(report: Report, run: RunResults) -> Iterator[str]:
    """Yield the page in pieces. The template escapes everything but the charts, which matplotlib escapes."""
    from reread.evaluation.report import charts  # matplotlib is slow to import.

    environment = page_environment(__package__)
    environment.filters |= {each.__name__: each for each in (metric_name, one_line, signed)}
    environment.filters["for_shell"] = shlex.quote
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


def to_csv(rows: Iterable[Row]) -> str:
    """An interval becomes two columns, and None becomes an empty cell. No rows give empty text."""
    table = [dict(_cells(row)) for row in rows]
    return csv_text([*table[:1], *(cells.values() for cells in table)])


def _cells(row: Row) -> Iterator[tuple[str, Any]]:
    for name, value in row.items():
        if name == "ci" or name.endswith("_ci"):
            yield from zip((f"{name}_low", f"{name}_high"), value or (None, None), strict=True)
        elif isinstance(value, Mapping):
            yield name, " ".join(f"{key}:{count}" for key, count in value.items())
        else:
            yield name, value


def _answers(run: RunResults) -> Iterator[Row]:
    problems = {problem.id: problem for problem in run.problems}
    # These columns are there only if some answer has a value for them.
    has_ids = any("id" in problem.facets for problem in run.problems)
    has_evidence, has_searches = (
        any(map(attrgetter(name), run.records)) for name in ("evidence", "searches")
    )
    for record in run.records:
        measures: dict[str, float | None] = {
            **{metric: record.score(metric) for metric in run.facts.metrics},
            **{f"lenient_{metric}": record.score(metric, lenient=True) for metric in run.facts.metrics},
            "cached_input": record.usage.cached_input,
            "missed_input": record.usage.missed_input,
            "output": record.usage.output,
            "cost_usd": record.cost,
            "cold_cost_usd": record.standalone_cost,
        }
        for name in EVIDENCE * has_evidence:
            measures[name] = 100 * record.evidence[name] if name in record.evidence else None
        yield {
            "problem": record.problem,
            "subset": problems[record.problem].subset,
            "strategy": record.condition,
            "repeat": record.repeat + 1,
            "status": "pending" if record.pending else record.failure or "scored",
            **(dict.fromkeys(measures) if record.pending else measures),
            **({"id": problems[record.problem].facets.get("id")} if has_ids else {}),
            **({"searches": json.dumps(record.searches, ensure_ascii=False)} if has_searches else {}),
        }


def _replace(path: Path, pieces: Iterable[str]) -> Path:
    """Write atomically, because another process may be reading the same run."""
    with replacing(path) as draft, draft.open("w", encoding="utf-8", errors="replace", newline="") as file:
        file.writelines(pieces)
    return path
