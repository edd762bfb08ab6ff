"""Write the report's files into the run folder."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from reread.errors import InputError
from reread.evaluation.records import Run
from reread.evaluation.report.build import Report
from reread.evaluation.stored_format import SCORES_FILE, scores_lines
from reread.support.atomic_write import replacing
from reread.support.csv_text import csv_text

Row = Mapping[str, Any]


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
