"""Print the answers of `reread ask`: as text with their sources, as JSON, or as a table."""

import json
import os
import sys
from collections.abc import Sequence
from typing import Any

from reread.asking.result import Result, Row
from reread.citations.answer import worst
from reread.citations.sources import Citation, format_sources
from reread.cli.terminal import printable, say, show, show_json, show_table, with_flag_names
from reread.models.run import Call, total_cost, total_usage
from reread.support.rows import csv_text

_OWN_COLUMNS = ("file", "question", "answer", "sources", "warnings", "error")
_TABLE_QUOTE_CHARS = 200
_HIGHLIGHTS = {
    "wrong": "\x1b[1;4;31m",
    "unsupported": "\x1b[1;4;33m",
}  # bold and underlined, in red or yellow
_PLAIN = "\x1b[0m"


def show_text(rows: Sequence[Row], *, listed: bool, streamed: bool) -> None:
    for number, row in enumerate(rows, 1):
        if not (result := row.result):
            if listed:
                say(f"Q{number} has no answer: {with_flag_names(str(row.error))}")
            continue
        answer = _highlighted(result)
        if not streamed:
            print(f"Q{number}: {printable(row.question.strip())}\n{answer}" if listed else answer, flush=True)
        elif lines := [line for line in answer.split("\n") if _PLAIN in line]:
            # The answer reached the terminal before it could be checked.
            print("\nCheck these against the sources:", *lines, sep="\n  ", flush=True)
        if result.cited and result.citations:
            show(f"\n{format_sources(result.citations)}")
        if listed:
            show("")


def _highlighted(result: Result) -> str:
    """Return the answer for printing. Only a terminal gets the failed checks marked."""
    pieces, end = [], 0
    for check in result.checks if sys.stdout.isatty() and not os.environ.get("NO_COLOR") else ():
        if check.failed and check.start >= end:
            before, marked = result.answer[end : check.start], result.answer[check.start : check.end]
            pieces += [printable(before), _HIGHLIGHTS[check.status], printable(marked), _PLAIN]
            end = check.end
    return "".join([*pieces, printable(result.answer[end:])])


def show_traces(answers: Sequence[Row]) -> None:
    shown: list[str] = []
    for question, answer in enumerate(answers, 1):
        # A shared reread gives every question the same traces.
        if answer.result and answer.result.traces != shown:
            shown, of = answer.result.traces, f" of Q{question}" if len(answers) > 1 else ""
            for number, trace in enumerate(shown, 1):
                say(f"[Trace {number}{of}]\n{trace}\n")


def show_as_json(
    answers: Sequence[Row], calls: Sequence[Call], warnings: Sequence[str], *, listed: bool
) -> None:
    entries = [row_json(answer) for answer in answers]
    if listed:
        of_answers = (text for entry in entries for text in entry.get("warnings", ()))
        warnings = list(dict.fromkeys([*map(with_flag_names, warnings), *of_answers]))
        usage, cost = total_usage(calls).to_dict(), total_cost(calls)
        show_json({"results": entries, "usage": usage, "cost_usd": cost, "warnings": warnings})
    elif "error" not in entries[0]:
        show_json(entries[0])


def row_json(row: Row) -> dict[str, Any]:
    asked = ({"file": row.file} if row.file else {}) | {"question": row.question}
    if not row.result:
        return asked | {"answer": None, "error": with_flag_names(str(row.error))}
    return asked | row.result.to_json() | {"warnings": [*map(with_flag_names, row.result.warnings)]}


def show_csv(answers: Sequence[Row], *, by_question: bool = False) -> None:
    """A spreadsheet expects UTF-8, whatever the terminal's encoding is."""
    rows = [_cells(answer, quote_chars=None) for answer in answers]
    rows = _row_per_file(rows) if by_question else rows
    columns = _columns(rows, always=() if by_question else ("question", "sources", "warnings", "error"))
    sheet = csv_text([columns, *([row.get(name) for name in columns] for row in rows)])
    sys.stdout.buffer.write(printable(sheet).encode(errors="replace"))
    sys.stdout.flush()


def show_as_table(answers: Sequence[Row], *, by_question: bool = False) -> None:
    """Cells wrap on a terminal. Elsewhere each row is one line, for tools such as grep."""
    rows = [_cells(answer, _TABLE_QUOTE_CHARS) for answer in answers]
    for row in rows:
        row.pop("warnings", None)  # They were printed as they arose.
        for name in [name for name in row if name.endswith((".status", ".sources"))]:
            if row[name] not in _HIGHLIGHTS:  # A terminal has room only for what failed.
                del row[name]
    rows = _row_per_file(rows) if by_question else rows
    columns = _columns(rows)
    cells = [["" if row.get(name) is None else str(row[name]) for name in columns] for row in rows]
    if not sys.stdout.isatty():
        show_table(columns, cells)
        return
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(Text(printable(name)), overflow="fold") for name in columns), show_lines=True)
    for line in cells:
        table.add_row(*(Text(printable(cell), "bold red" if cell in _HIGHLIGHTS else "") for cell in line))
    Console().print(table)


def _cells(answer: Row, quote_chars: int | None) -> dict[str, Any]:
    """One row of a table. The fields of a typed answer are its columns."""
    row: dict[str, Any] = {"file": answer.file, "question": answer.question.strip()}
    if not (result := answer.result):
        return row | {"error": with_flag_names(str(answer.error))}
    sources = {each.number: _source(each, answer.file, quote_chars) for each in result.citations}
    if isinstance(result.output, dict):
        for name, value in result.output.items():
            column = f"output.{name}" if name in _OWN_COLUMNS else name
            row[column] = (
                json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict | bool) else value
            )
            if field := result.fields.get(name):
                row[f"{column}.status"] = field.status
                row[f"{column}.sources"] = "\n".join(map(sources.__getitem__, field.sources))
    else:
        row["answer"] = result.answer.strip()
        if result.checks:
            row["answer.status"] = worst([check.status for check in result.checks])
    warnings = "\n".join(map(with_flag_names, result.warnings))
    return row | {"sources": "\n".join(sources.values()), "warnings": warnings}


def _source(citation: Citation, file: str | None, quote_chars: int | None) -> str:
    quote = " ".join(citation.quote.split())
    if quote_chars and len(quote) > quote_chars:
        quote = f"{quote[:quote_chars]}…"
    header = citation.header and f" (under {' '.join(citation.header.split())})"
    return f"[{citation.number}] {citation.place.removeprefix(f'{file}, ')}: {quote}{header}"


def _row_per_file(rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Join each file's rows. A question heads its answer, and `question.sources` and the like follow it."""
    columns: dict[str, dict[str, None]] = {}  # for each question
    files: dict[str | None, dict[str, Any]] = {}
    for row in rows:
        question, joined = row["question"], files.setdefault(row["file"], {"file": row["file"]})
        for name, cell in row.items():
            if name not in ("file", "question") and (cell not in (None, "") or name == "answer"):
                column = f"{question}{f'.{name}'.removeprefix('.answer')}"
                column += ".answer" * (column in _OWN_COLUMNS)
                joined[column], columns.setdefault(question, {})[column] = cell, None
    return [{name: None for names in columns.values() for name in names} | row for row in files.values()]


def _columns(rows: Sequence[dict[str, Any]], always: Sequence[str] = ()) -> list[str]:
    """The answer's columns go between the question and the sources. Our own are left out if empty."""
    first, last = _OWN_COLUMNS[:3], _OWN_COLUMNS[3:]
    fields = dict.fromkeys(name for row in rows for name in row if name not in _OWN_COLUMNS)
    used = {*always, *fields, *(name for row in rows for name, cell in row.items() if cell)}
    return [name for name in (*first, *fields, *last) if name in used]
