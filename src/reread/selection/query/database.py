"""Keep some tables in a temporary DuckDB file, and run a model's query on them."""

import re
import tempfile
import weakref
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from shutil import rmtree
from typing import Any

import duckdb

from reread.citations.sources import Citation
from reread.errors import InputError
from reread.selection.query.engine import MOST_ROWS, OFFLINE, run_selects
from reread.selection.query.loading import LoadedTable, Loader
from reread.selection.query.notes import notes_on
from reread.selection.query.repairs import add_source, repair, respell, spellings_query
from reread.selection.query.schema import named_stems
from reread.selection.query.slips import overlooked_kinds, slips
from reread.selection.query.statement import ROWS_SHOWN, QueryError, Statement
from reread.selection.query.tables import Table
from reread.selection.query.values import MACROS, literal
from reread.selection.selector import QueryResult

_KEYWORDS = "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category SIMILAR TO 'reserved|type.*'"
_MOST_SPELLINGS = 40
_NEAR = 0.88  # the Jaro-Winkler similarity from which a text is taken for a misspelt value


@dataclass(frozen=True)
class Finding:
    """What a query gave."""

    result: QueryResult
    cells: list[list[str]]  # the result as text
    rows_behind: int  # 0 if the query reads its tables more than once
    citations: list[Citation]  # the first of those rows
    notes: list[str]  # what could change the result
    misses: dict[str, bool]  # a sentence for each filter that matches nothing, and whether it must change
    doubts: list[str]  # a sentence for each filter that may be missing
    unmatched: list[tuple[str, str]]  # each column and text of the question's own that is not in the table


class Database:
    def __init__(self, tables: Sequence[Table]) -> None:
        folder = Path(tempfile.mkdtemp(prefix="reread-"))
        weakref.finalize(self, rmtree, folder, ignore_errors=True)
        self.path = str(folder / "the-tables.db")
        try:
            with duckdb.connect(self.path, config=OFFLINE) as db:
                db.execute(f"SET enable_progress_bar = false; SET force_compression = uncompressed; {MACROS}")
                self.tables = {table.name: Loader(db, table, folder).load() for table in tables}
                self.keywords = {word for (word,) in db.sql(_KEYWORDS).fetchall()}
        except (duckdb.Error, OSError) as error:
            raise InputError(f"Cannot load the tables into {folder.parent}: {str(error)[:300]}") from error

    def run(self, sql: str, question: str = "") -> Finding:
        """Repair and run a model's query. Raise `QueryError` if it cannot be used."""
        statement = Statement(sql)
        if statement.columns and not statement.tables and len(self.tables) == 1:
            statement = statement.changed(partial(add_source, table=next(iter(self.tables))))
        if not (used := {name: each for name, each in self.tables.items() if name in statement.tables}):
            raise QueryError(f"It must read one of these tables: {', '.join(self.tables)}.")
        if statement.tried:
            raise QueryError("TRY_CAST would drop values unseen. Use the columns that have a type, or CAST.")
        if statement.lists_distinct and re.match(
            r"(?i)[^?,]*how many (?:different|distinct|unique)", question
        ):
            statement = Statement(f"SELECT COUNT(*) FROM (\n{statement.sql}\n)")
        every = [column for table in used.values() for column in table.columns]
        names = Counter([*statement.aliases, *(each.name for each in every)])
        columns = {each.name: each for each in every if names[each.name] == 1}
        return self._run(
            statement.changed(partial(repair, question=question, columns=columns)), used, question
        )

    def _run(
        self, statement: Statement, used: dict[str, LoadedTable], question: str, *, may_respell: bool = True
    ) -> Finding:
        """Run a query, and those that test it."""
        sql = statement.sql
        filters = {
            f'SELECT 1 FROM "{name}" WHERE {test} LIMIT 1': (table, column, text)
            for column, text, test in statement.text_filters()
            for name, table in used.items()
            if any(each.name == column and each.reading.type == "TEXT" for each in table.columns)
        }
        behind, tie = dict(statement.rows_behind(used)), statement.tie_test() or "SELECT 1 LIMIT 0"
        found, *outcomes = run_selects(self.path, [sql, *(tests := [tie, *filters, *behind])])
        if error := found.get("error"):
            raise QueryError(re.split(r"\n\s*(?:LINE|Candidate functions)", error)[0].strip()[:400])
        if slip := next(slips(statement, found, question, used.values()), None):
            raise QueryError(slip)
        # A test that fails, as one of a correlated subquery does, shows nothing.
        gave = {test: outcome.get("rows") for test, outcome in zip(tests, outcomes, strict=True)}

        matched = {text.lower() for test, (_, _, text) in filters.items() if gave[test] != []}
        missed = [each for each in filters.values() if each[2].lower() not in matched]
        if may_respell and missed and (respelled := self._respelled(statement, missed)) is not statement:
            return self._run(respelled, used, question, may_respell=False)
        told = [(text, *self._miss(table, column, text)) for table, column, text in missed]
        misses = {
            sentence: is_near or _is_unasked(text, question)
            for text, sentence, is_near in told
            if is_near or text not in statement.optional
        }
        counts = [(name, n, first) for test, name in behind.items() for n, first in gave[test] or ()]
        if not misses and (not found["rows"] or {count for _, count, _ in counts} == {"0"}):
            unasked = [literal(text) for _, _, text in filters.values() if _is_unasked(text, question)]
            hint = f" The question does not mention {' or '.join(unasked)}." * bool(unasked)
            misses = {sentence: False for _, sentence, _ in told} or {
                f"No row meets the conditions.{hint}": False
            }
        rows = [*dict.fromkeys((name, int(n)) for name, _, first in counts for n in (first or "").split())]
        del rows[ROWS_SHOWN:]
        cited = {name: table.citations(n for of, n in rows if of == name) for name, table in used.items()}

        notes = [note for table in used.values() for note in notes_on(table, statement.columns)]
        notes += (
            f"`{each}` is text, and values that are no plain number do not count." for each in statement.tried
        )
        notes += ["Other rows tie with the last one, and the LIMIT leaves them out."] * bool(gave[tie])
        notes += [f"The result is cut at {MOST_ROWS:,} rows."] * (len(found["rows"]) > MOST_ROWS)
        cells = [[*map(_text, row, found["numeric"])] for row in found["rows"][:MOST_ROWS]]
        values = [[*map(_value, row, found["numeric"])] for row in cells]
        return Finding(
            QueryResult(sql, found["columns"], values, sum(each.unparsed for each in used.values())),
            cells,
            int(counts[0][1]) if len(counts) == 1 else 0,
            [replace(cited[name][row], number=n) for n, (name, row) in enumerate(rows, 1)],
            notes,
            misses,
            [*overlooked_kinds(statement, question, used.values())],
            [(column, text) for _, column, text in missed if named_stems(text, question)],
        )

    def _respelled(self, statement: Statement, missed: Sequence[tuple[LoadedTable, str, str]]) -> Statement:
        selects = [spellings_query(table.source.name, column, text) for table, column, text in missed]
        for (_, column, text), found in zip(missed, run_selects(self.path, selects), strict=True):
            rows = found.get("rows", [])
            spellings = [value for (value,) in rows if len(rows) <= _MOST_SPELLINGS]
            statement = statement.changed(partial(respell, column=column, text=text, spellings=spellings))
        return statement

    def _miss(self, table: LoadedTable, column: str, text: str) -> tuple[str, bool]:
        """Name the values that are most like `text`, in any column, and say whether one is near to it."""
        wanted = literal(text.strip("%").lower()[:200])
        values = " UNION ALL ".join(
            f"SELECT DISTINCT '{each.name}' AS name, {each.sql} AS value FROM \"{table.source.name}\""
            for each in table.columns
            if each.reading.type == "TEXT"
        )
        select = f"""
            SELECT name, value[:100], greatest(
                jaro_winkler_similarity(lower(value), {wanted}), if(contains(lower(value), {wanted}), 0.9, 0))
            FROM ({values}) WHERE value != '' ORDER BY 3 DESC, 1, 2 LIMIT 4"""
        rows = run_selects(self.path, [select])[0].get("rows", [])
        # Ids that differ in a digit are alike, and yet are not misspellings of each other.
        numbers = {*re.findall(r"\d+", text)}
        is_near = any(float(like) >= _NEAR and numbers <= {*re.findall(r"\d+", v)} for _, v, like in rows)
        nearest = ", ".join(f"{name} {literal(value)}" for name, value, _ in rows)
        return f"No {column} matches {literal(text)}. The nearest values: {nearest}.", is_near


def _is_unasked(text: str, question: str) -> bool:
    return bool(re.search(r"[^\W\d]{3}", text)) and not named_stems(text, question)


def _text(cell: str | None, is_numeric: bool) -> str:
    """A long fraction is cut to 15 digits, which hides binary rounding."""
    return f"{float(cell):.15g}" if cell and is_numeric and re.search(r"\.\d{9}", cell) else cell or ""


def _value(cell: str, is_numeric: bool) -> Any:
    if not (is_numeric and cell[-1:].isdigit()):
        return cell or None
    return int(cell) if cell.lstrip("-").isdigit() else float(cell)
