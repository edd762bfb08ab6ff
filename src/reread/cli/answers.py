"""Print the answers of `reread ask`: as text with their sources, as JSON, or as a table."""

import json
import sys
from collections.abc import Sequence
from typing import Any

from reread.asking.result import Row
from reread.citations.sources import format_sources
from reread.cli.terminal import printable, say, show, show_json, show_table, with_flag_names
from reread.models.run import Call, total_cost, total_usage
from reread.support.rows import csv_text

_OWN_COLUMNS = ("file", "question", "answer", "sources", "warnings", "error")
_TABLE_QUOTE_CHARS = 200


def show_text(rows: Sequence[Row], *, listed: bool, streamed: bool) -> None:
    for number, row in enumerate(rows, 1):
        if not (result := row.result):
            if listed:
                say(f"Q{number} has no answer: {with_flag_names(str(row.error))}")
            continue
        if not streamed:
            show(f"Q{number}: {row.question.strip()}\n{result.answer}" if listed else result.answer)
        if result.citations:
            show(f"\n{format_sources(result.citations)}")
        if listed:
            show("")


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
    entries = [_as_json(answer) for answer in answers]
    if listed:
        of_answers = (text for entry in entries for text in entry.get("warnings", ()))
        warnings = list(dict.fromkeys([*map(with_flag_names, warnings), *of_answers]))
        usage, cost = total_usage(calls).to_dict(), total_cost(calls)
        show_json({"results": entries, "usage": usage, "cost_usd": cost, "warnings": warnings})
    elif "error" not in entries[0]:
        show_json(entries[0])


def _as_json(row: Row) -> dict[str, Any]:
    asked = ({"file": row.file} if row.file else {}) | {"question": row.question}
    if not row.result:
        return asked | {"answer": None, "error": with_flag_names(str(row.error))}
    return asked | row.result.to_json() | {"warnings": [*map(with_flag_names, row.result.warnings)]}


def show_csv(answers: Sequence[Row]) -> None:
    """A spreadsheet expects UTF-8, whatever the terminal's encoding is."""
    rows = [_cells(answer, quote_chars=None) for answer in answers]
    columns = _columns(rows, always=("question", "sources", "warnings", "error"))
    sheet = csv_text([columns, *([row.get(name) for name in columns] for row in rows)])
    sys.stdout.buffer.write(printable(sheet).encode(errors="replace"))
    sys.stdout.flush()


def show_as_table(answers: Sequence[Row]) -> None:
    """Cells wrap on a terminal. Elsewhere each row is one line, for tools such as grep."""
    rows = [_cells(answer, _TABLE_QUOTE_CHARS) for answer in answers]
    for row in rows:
        row.pop("warnings", None)  # They were printed as they arose.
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
        table.add_row(*(Text(printable(cell)) for cell in line))
    Console().print(table)


def _cells(answer: Row, quote_chars: int | None) -> dict[str, Any]:
    """One row of a table. The fields of a typed answer are its columns."""
    row: dict[str, Any] = {"file": answer.file, "question": answer.question.strip()}
    if not (result := answer.result):
        return row | {"error": with_flag_names(str(answer.error))}
    if isinstance(result.output, dict):
        for name, value in result.output.items():
            cell = json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict | bool) else value
            row[f"output.{name}" if name in _OWN_COLUMNS else name] = cell
    else:
        row["answer"] = result.answer.strip()
    sources = []
    for citation in result.citations:
        quote = " ".join(citation.quote.split())
        if quote_chars and len(quote) > quote_chars:
            quote = f"{quote[:quote_chars]}…"
        place = citation.place.removeprefix(f"{answer.file}, ")
        header = citation.header and f" (under {citation.header})"
        sources.append(f"[{citation.number}] {place}: {quote}{header}")
    return row | {"sources": "\n".join(sources), "warnings": "\n".join(map(with_flag_names, result.warnings))}


def _columns(rows: Sequence[dict[str, Any]], always: Sequence[str] = ()) -> list[str]:
    """The answer's columns go between the question and the sources. Our own are left out if empty."""
    first, last = _OWN_COLUMNS[:3], _OWN_COLUMNS[3:]
    fields = dict.fromkeys(name for row in rows for name in row if name not in _OWN_COLUMNS)
    used = {*always, *fields, *(name for row in rows for name, cell in row.items() if cell)}
    return [name for name in (*first, *fields, *last) if name in used]
