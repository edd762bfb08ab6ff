"""Some tables in a temporary DuckDB file: how they are shown to a model, and what its query gives."""

import re
import tempfile
import unicodedata
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from shutil import rmtree
from typing import Any

import duckdb

from reread.citations.sources import Citation
from reread.errors import InputError
from reread.selection.query.engine import MOST_ROWS, OFFLINE, run_selects
from reread.selection.query.loading import PART_ROWS, Column, LoadedTable, Loader
from reread.selection.query.logs import NO_YEAR
from reread.selection.query.statement import ROWS_SHOWN, QueryError, Statement
from reread.selection.query.tables import Table
from reread.selection.query.values import MACROS, literal
from reread.selection.selector import QueryResult
from reread.support.amounts import counted

_NEAR = 0.88  # the Jaro-Winkler similarity from which a value is taken for a misspelling


@dataclass(frozen=True)
class Finding:
    """What a query gave."""

    result: QueryResult
    cells: list[list[str | None]]  # the result as the engine writes it
    rows_behind: int
    citations: list[Citation]  # the first of those rows
    notes: list[str]  # what could change the result
    misses: list[str]  # the filters that match nothing, with the nearest values
    is_near_miss: bool  # one of them most likely meant a value that exists


class Database:
    def __init__(self, tables: Sequence[Table]) -> None:
        folder = Path(tempfile.mkdtemp(prefix="reread-"))
        weakref.finalize(self, rmtree, folder, ignore_errors=True)
        self._path = str(folder / "reread_tables.db")
        try:
            with duckdb.connect(self._path, config=OFFLINE) as db:
                db.execute(f"SET enable_progress_bar = false; {MACROS}")
                self.tables = {table.name: Loader(db, table, folder).load() for table in tables}
                words = db.sql(
                    "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category IN ('reserved', 'type_function')"
                )
                self.keywords = {word for (word,) in words.fetchall()}
        except (duckdb.Error, OSError) as error:
            raise InputError(
                f"The tables could not be loaded into {folder.parent}: {str(error)[:300]}"
            ) from error

    def run(self, sql: str) -> Finding:
        """Run a model's query, and those that test it. Raise `QueryError` if it cannot be used."""
        statement = Statement(sql)
        if not (used := [each for name, each in self.tables.items() if name in statement.tables]):
            raise QueryError(f"It must read one of these tables: {', '.join(self.tables)}.")
        filters = [
            (table, column, text, f'SELECT 1 FROM "{table.table.name}" WHERE {test} LIMIT 1')
            for column, text, test in statement.text_filters()
            for table in used
            if any(each.name == column and each.reading.type == "TEXT" for each in table.columns)
        ]
        behind = [*statement.rows_behind(self.tables)]
        tests = [statement.tie_test() or "SELECT 1 LIMIT 0", *(each[-1] for each in (*filters, *behind))]
        found, tie, *outcomes = run_selects(self._path, [sql, *tests])
        if error := found.get("error"):
            raise QueryError(re.split(r"\n\s*(?:LINE|Candidate functions)", error)[0].strip()[:400])

        matched = {
            each[1:3] for each, outcome in zip(filters, outcomes, strict=False) if outcome.get("rows") != []
        }
        missed = {each[1:3]: self._nearest(each[0], each[2]) for each in filters if each[1:3] not in matched}
        misses = [
            f"No {column} matches {literal(text)}. {near}" for (column, text), (near, _) in missed.items()
        ]
        counts = [
            (int(outcome["rows"][0][0]), name, outcome["rows"][0][1] or "")
            for (name, _), outcome in zip(behind, outcomes[len(filters) :], strict=True)
            if "rows" in outcome
        ]
        if not misses and not (found["rows"] and (not counts or any(count for count, _, _ in counts))):
            misses = ["No row meets the conditions."]
        rows = dict.fromkeys((name, int(row)) for _, name, first in counts for row in first.split())
        notes = [note for table in used for note in _notes(table, statement.columns)]
        notes += ["Other rows tie with the last one, and the LIMIT leaves them out."] * bool(tie.get("rows"))
        notes += [f"The result is cut at {MOST_ROWS:,} rows."] * (len(found["rows"]) > MOST_ROWS)
        cells = found["rows"][:MOST_ROWS]
        values = [[_value(*each) for each in zip(row, found["numeric"], strict=True)] for row in cells]
        return Finding(
            QueryResult(sql, found["columns"], values, sum(map(_unparsed, used))),
            cells,
            sum(count for count, _, _ in counts) if len(counts) == 1 else 0,
            [_citation(self.tables[name], row, n) for n, (name, row) in enumerate([*rows][:ROWS_SHOWN], 1)],
            notes,
            misses,
            any(is_near for _, is_near in missed.values()),
        )

    def _nearest(self, table: LoadedTable, text: str) -> tuple[str, bool]:
        """Name the table's values that are most like `text`, in any column, and say whether one is near."""
        wanted = literal(text.strip("%").lower()[:200])
        values = " UNION ALL ".join(
            f'SELECT DISTINCT {literal(each.name)} AS name, "{each.name}" AS value FROM "{table.table.name}"'
            for each in table.columns
            if each.reading.type == "TEXT"
        )
        likeness = f"greatest(jaro_winkler_similarity(lower(value), {wanted}), 0.9 * contains(lower(value), {wanted})::INT)"
        select = f"SELECT name, value[:100], {likeness} FROM ({values}) WHERE value != '' ORDER BY 3 DESC, 1, 2 LIMIT 4"
        rows = run_selects(self._path, [select])[0].get("rows", [])
        # Ids that differ in a digit are alike, and yet are not misspellings of each other.
        digits = re.findall(r"\d+", text)
        is_near = any(float(like) >= _NEAR and {*digits} <= {*re.findall(r"\d+", v)} for _, v, like in rows)
        return f"The nearest values are: {', '.join(f'{name} {literal(v)}' for name, v, _ in rows)}.", is_near


def _value(cell: str | None, is_numeric: bool) -> Any:
    if not (cell and is_numeric and cell[-1].isdigit()):
        return cell
    return int(cell) if cell.lstrip("-").isdigit() else float(cell)


def _citation(table: LoadedTable, row: int, number: int = 0) -> Citation:
    part = table.table.parts[row // PART_ROWS]
    start, end, _ = next(islice(part.rows(), row % PART_ROWS, None))
    place, header = part.document.place(start), part.header.strip(part.delimiter or "|")
    return Citation(
        number,
        place.file,
        place.page,
        place.line,
        str(place),
        part.document.text[start:end],
        header and part.header,
    )


def _unparsed(table: LoadedTable) -> int:
    messages, values = (
        table.table.messages,
        {c.unread.name: c.unread.count for c in table.columns if c.unread},
    )
    return (
        len(table.unreadable)
        + sum(values.values())
        + sum(each.count for each in (messages.unnamed if messages else ()))
    )


def _notes(table: LoadedTable, names: Iterable[str]) -> Iterator[str]:
    """Say what was left out or assumed, as far as it could change a query that uses these columns."""
    if caption := table.table.parts[0].caption:  # It may give the unit.
        yield f"The table stands under: {caption[-200:]}"
    for rows, why in ((table.unreadable, "could not be read"), (table.not_data, "held a total or a remark")):
        if rows:
            first = _citation(table, rows[0])
            yield f"Left out: {counted(len(rows), 'row')} that {why}, such as {first.place}: {first.quote[:80]}"
    columns, messages = [each for each in table.columns if each.name in names], table.table.messages
    if messages and messages.unnamed and {*names} & {n for each in messages.names.values() for n in each}:
        rare = counted(sum(each.count for each in messages.unnamed), "line")
        yield f"The values of {rare} are in no column, such as: {messages.unnamed[0].examples[0][:80]}"
    for column in columns:
        yield from (f"`{column.name}` {each}." for each in _column_notes(column))


def _column_notes(column: Column) -> Iterator[str]:
    reading = column.reading
    yield from filter(None, [reading.unit and f"is in {reading.unit}", reading.doubt])
    if unread := column.unread:
        yield f"leaves out {counted(unread.count, 'value')} that could not be read, such as {unread.values[0][:40]}"
    if reading.type in ("DATE", "TIMESTAMP") and column.values and column.values[0].startswith(f"{NO_YEAR}-"):
        yield f"has the year {NO_YEAR} wherever the input gives none"
    spellings: dict[str, str] = {}
    for value in column.values if reading.type == "TEXT" else ():
        if (
            other := spellings.setdefault(
                unicodedata.normalize("NFKC", value).casefold().rstrip(".*†"), value
            )
        ) != value:
            yield f"has both {literal(other[:40])} and {literal(value[:40])}, which may count as different"
            break
