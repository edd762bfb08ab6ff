"""Write the report's files into the run folder."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from reread.errors import InputError
from reread.evaluation.records import Run
from reread.evaluation.report.build import Report
from reread.evaluation.stored_format import SCORES_FILE, scores_lines
from reread.support.atomic_write import replacing

Row = Mapping[str, Any]
_FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f\ufeff]*[=+\-@＝＋－＠]")


def write_report(report: Report, run: Run, folder: Path) -> list[Path]:
    """Write the page, the JSON, the CSV files and the scores, and return their paths in that order."""
    from reread.evaluation.report.page import render_page  # matplotlib is slow to import

    findings = report.to_json()
    sheets = {
        "cells": findings["cells"],
        "contrasts": findings["contrasts"],
        "usage": findings["usage"]["passes"],
        "costs": findings["choice"]["options"],
        "profiles": findings["profiles"],
        "tiers": findings["tiers"],
        "answers": _answers(run),
    }
    try:
        paths = [
            _replace(folder / "report.html", render_page(report, run)),
            _replace(folder / "report.json", [json.dumps(findings, indent=2, ensure_ascii=False), "\n"]),
        ]
        for name, rows in sheets.items():
            if text := to_csv(rows):
                paths.append(_replace(folder / f"report-{name}.csv", [text]))
        paths.append(_replace(folder / SCORES_FILE, scores_lines(run)))
    except OSError as error:
        raise InputError(
            f"Cannot write the report into {folder}: {error.strerror}. The run is unharmed. "
            "Make the folder writable or copy it elsewhere, then run `reread report` on it."
        ) from error
    return paths


def to_csv(rows: Iterable[Row]) -> str:
    """An interval becomes two columns, and None becomes an empty cell. No rows give empty text."""
    text = io.StringIO()
    writer = csv.writer(text)
    for number, row in enumerate(rows):
        cells = dict(_cells(row))
        if not number:
            writer.writerow(map(_as_text, cells))
        writer.writerow(map(_as_text, cells.values()))
    sheet = text.getvalue()
    # Excel needs the mark to read UTF-8. Other readers mishandle it, so plain ASCII has none.
    return sheet if sheet.isascii() else "\ufeff" + sheet


def _cells(row: Row) -> Iterator[tuple[str, Any]]:
    for name, value in row.items():
        if name == "ci" or name.endswith("_ci"):
            yield from zip((f"{name}_low", f"{name}_high"), value or (None, None), strict=True)
        elif isinstance(value, Mapping):
            yield name, " ".join(f"{key}:{count}" for key, count in value.items())
        else:
            yield name, value


def _as_text(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula. Negative numbers stay numbers."""
    return "'" + value if isinstance(value, str) and _FORMULA.match(value) else value


def _answers(run: Run) -> Iterator[Row]:
    subsets = {problem.id: problem.subset for problem in run.problems}
    for record in run.records:
        measures: dict[str, float | None] = {
            **{metric: record.score(metric) for metric in run.facts.metrics},
            **{f"lenient_{metric}": record.score(metric, lenient=True) for metric in run.facts.metrics},
            "cached_input": record.usage.cached_input,
            "missed_input": record.usage.missed_input,
            "output": record.usage.output,
            "cost_usd": record.cost,
            "cold_cost_usd": record.cold_cost,
        }
        yield {
            "problem": record.problem,
            "subset": subsets[record.problem],
            "strategy": record.condition,
            "repeat": record.repeat + 1,
            "status": "pending" if record.pending else record.failure or "scored",
            **(dict.fromkeys(measures) if record.pending else measures),
        }


def _replace(path: Path, pieces: Iterable[str]) -> Path:
    """Write atomically, because another process may be reading the same run."""
    with replacing(path) as draft, draft.open("w", encoding="utf-8", errors="replace", newline="") as file:
        file.writelines(pieces)
    return path
