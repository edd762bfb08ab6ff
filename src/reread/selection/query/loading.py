"""Load a table into DuckDB: parse its values, and leave out the rows that are not data."""

from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import duckdb

from reread.citations.sources import Citation
from reread.documents.passages import Passage
from reread.selection.query.parts import PART_ROWS, Part, sql_name
from reread.selection.query.tables import Table, source_of
from reread.selection.query.totals import non_data_queries
from reread.selection.query.values import MISSING, Column, Reading, choose_reading, decimal_mark, literal
from reread.support.json_text import dumps

_SAMPLE_ROWS, _MOST_VALUES, _MOST_COLUMNS = 1000, 1000, 300
_LARGE_CHARS, _BULK_MEMORY = 1 << 20, "64MB"


@dataclass
class LoadedTable:
    source: Table
    columns: list[Column] = field(default_factory=list)
    rows: int = 0
    unreadable: list[int] = field(default_factory=list)  # each row's `_row`
    not_data: list[int] = field(default_factory=list)

    @property
    def unparsed(self) -> int:
        """How many rows and values could not be read."""
        values = {each.unread.name: each.unread.count for each in self.columns if each.unread}
        shapes = self.source.messages.unnamed if self.source.messages else ()
        return len(self.unreadable) + sum(values.values()) + sum(each.count for each in shapes)

    def citations(self, rows: Iterable[int]) -> dict[int, Citation]:
        """Return the citation of each `_row`, from one pass over the text."""
        found = {}
        for index, group in groupby(sorted({*rows}), lambda row: row // PART_ROWS):
            part, passed = self.source.parts[index], index * PART_ROWS
            spans, header = part.spans(), part.header if any(part.headings.values()) else ""
            for row in group:
                span, passed = next(islice(spans, row - passed, None)), row + 1
                found[row] = Citation.of(0, Passage(0, part.document, *span), header)
        return found


class Loader:
    """Makes the table `"NAME rows"`, and a view `NAME` that hides its column `_row`."""

    def __init__(self, db: duckdb.DuckDBPyConnection, table: Table, folder: Path) -> None:
        self._db, self._table, self._folder = db, table, folder
        self._first, self._stored = table.parts[0], f'"{table.name} rows"'

    def load(self) -> LoadedTable:
        try:
            # The engine fills whatever memory it may have, and a large CSV seldom needs much.
            if all(map(_suits_bulk, self._table.parts)):
                ((most,),) = self._run("SELECT current_setting('memory_limit')")
                with suppress(duckdb.OutOfMemoryException), ExitStack() as after:
                    after.callback(self._run, f"SET memory_limit = '{most}'")
                    self._run(f"SET memory_limit = '{_BULK_MEMORY}'")
                    return self._load(in_bulk=True)
            return self._load(in_bulk=True)
        except duckdb.InvalidInputException:  # The engine's own reader takes only a well-formed CSV.
            return self._load(in_bulk=False)
        finally:
            for staged in self._folder.glob("*.rows"):
                staged.unlink()

    def _load(self, *, in_bulk: bool) -> LoadedTable:
        loaded = LoadedTable(self._table)
        names = self._stage(loaded, in_bulk)
        top = self._run(f"FROM raw LIMIT {_SAMPLE_ROWS}")
        samples = {name: [row[at] for row in top if row[at]] for at, name in enumerate(names, 1)}
        columns = self._parse(samples, [])
        # What the first rows did not show may settle a column's reading, so it joins the sample once.
        if len(top) == _SAMPLE_ROWS and any(each.unread for each in columns):
            for column in columns:
                samples[column.name] += self._commonest(column.unread, 100) if column.unread else ()
            columns = self._parse(samples, columns)
        headed = [each for each in columns if each.name in self._first.headings and each.count]
        for query in non_data_queries(self._stored, headed):
            deleted = self._run(f"DELETE FROM {self._stored} WHERE _row IN ({query}) RETURNING _row")
            loaded.not_data += sorted(row for (row,) in deleted)
        loaded.rows = self._count(columns)
        for column in columns:
            kept = [each for each in (column, column.unread) if each and (each.count or not loaded.rows)]
            loaded.columns += (self._described(each) for each in kept)
        self._add_date_and_time(loaded.columns)
        listed = ", ".join(each.sql for each in loaded.columns)
        self._run(f'CREATE OR REPLACE VIEW "{self._table.name}" AS SELECT {listed} FROM {self._stored}')
        return loaded

    def _stage(self, loaded: LoadedTable, in_bulk: bool) -> list[str]:
        """Write the rows to files, make the view `raw` of their text, and return its columns."""
        parts, messages, headings = self._table.parts, self._table.messages, self._first.headings
        counts, selects = Counter(dict.fromkeys(headings, PART_ROWS)), []
        with (path := self._folder / "all.rows").open("wb") as file:
            for index, part in enumerate(parts):
                if in_bulk and _suits_bulk(part):
                    selects.append(self._stage_in_bulk(index))
                    continue
                for number, (_, _, cells) in enumerate(part.rows(), index * PART_ROWS):
                    if cells is None:
                        loaded.unreadable.append(number)
                        continue
                    counts.update((cells := messages.add_values(cells) if messages else cells).keys())
                    file.write(dumps({**cells, "_row": number}) + b"\n")
        commonest = dict(counts.most_common(max(_MOST_COLUMNS, len(headings))))
        names = [name for name in counts if name in commonest]
        types = {"_row": "BIGINT"} | dict.fromkeys(names, "TEXT")
        if len(selects) < len(parts):
            selects.append(
                f"FROM read_ndjson({literal(str(path))}, columns={types}, maximum_object_size=2**26)"
            )

        cleaned = [f'cleaned("{name}") AS "{name}"' for name in names]
        # Joined exports repeat their header.
        differs = [f'"{name}" IS DISTINCT FROM {literal(text)}' for name, text in headings.items() if text]
        is_filled = " OR ".join(f'"{name}" IS NOT NULL' for name in names)
        if len({*(sources := [*map(source_of, parts)])}) > 1:
            names.append(sql_name("file", names))
            cleaned.append(f'[{", ".join(map(literal, sources))}][_row // {PART_ROWS} + 1] AS "{names[-1]}"')
        self._run(
            f"CREATE OR REPLACE TEMP VIEW raw AS FROM (SELECT _row, {', '.join(cleaned)} FROM "
            f"({' UNION ALL BY NAME '.join(selects)})) WHERE ({is_filled}) AND ({' OR '.join(differs) or 1})"
        )
        return names

    def _stage_in_bulk(self, index: int) -> str:
        """Leave a large CSV to the engine's own reader, which is many times faster than Python's."""
        part, path = self._table.parts[index], self._folder / f"{index}.rows"
        with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
            for start in range(part.start, part.end, _LARGE_CHARS):
                file.write(part.document.text[start : min(start + _LARGE_CHARS, part.end)])
        return f"""
            SELECT row_number() OVER () + {index * PART_ROWS - 1} AS _row, * FROM read_csv(
                {literal(str(path))}, columns={dict.fromkeys(part.headings, "TEXT")}, header=false,
                delim='{part.delimiter}', quote='"', escape='"', auto_detect=false, buffer_size=2**22)"""

    def _parse(self, samples: dict[str, list[str]], earlier: list[Column]) -> list[Column]:
        """Choose each column's reading from its sample, and store the whole table as they read it."""
        mark = self._first.decimal_mark or decimal_mark(samples.values())
        columns = [Column(name, choose_reading(self._db, name, each, mark)) for name, each in samples.items()]
        if [each.reading for each in earlier] == [each.reading for each in columns]:
            return earlier
        parsed, kept = [], []
        for at, column in enumerate(columns):
            parsed.append(f"{column.applied(column.reading.sql)} AS _{at}")
            kept.append(f"_{at} AS {column.sql}")
            if column.reading.type != "TEXT":
                column.unread = Column(sql_name(f"{column.name} text", samples), Reading())
                unread = f"CASE WHEN _{at} IS NULL AND NOT regexp_full_match(v, '{MISSING}') THEN v END"
                kept.append(f"{column.applied(unread)} AS {column.unread.sql}")
        self._run(
            f"CREATE OR REPLACE TABLE {self._stored} AS "
            f"SELECT _row, {', '.join(kept)} FROM (SELECT *, {', '.join(parsed)} FROM raw)"
        )
        self._count(columns)
        return columns

    def _count(self, columns: list[Column]) -> int:
        """Count each column's values, and return the number of rows."""
        every = [each for column in columns for each in (column, column.unread) if each]
        counts = ", ".join(f"count({each.sql})" for each in every)
        ((rows, *found),) = self._run(f"SELECT count(*), {counts} FROM {self._stored}")
        for each, count in zip(every, found, strict=True):
            each.count = count
        for column in columns:
            column.unread = column.unread if column.unread and column.unread.count else None
        return int(rows)

    def _add_date_and_time(self, columns: list[Column]) -> None:
        """Give the first timestamp's date and time of day their own columns, which keeps filters simple."""
        if stamp := next((each for each in columns if each.reading.type == "TIMESTAMP"), None):
            for name, kind in (("date", "DATE"), ("time_of_day", "TIME")):
                name = sql_name(name, [each.name for each in columns])
                added = Column(name, Reading(kind, doubt=stamp.reading.doubt), unread=stamp.unread)
                self._run(f"ALTER TABLE {self._stored} ADD {added.sql} {kind}")
                self._run(f"UPDATE {self._stored} SET {added.sql} = {stamp.sql}::{kind}")
                columns.insert(columns.index(stamp) + 1, self._described(added))

    def _described(self, column: Column) -> Column:
        """Add sample values to a column. Drop its doubt if any value suits only the chosen reading."""
        if (reading := column.reading).rival:
            settles = column.applied(f"{reading.sql} IS NOT NULL AND {reading.rival} IS NULL")
            if self._run(f"SELECT 1 FROM raw WHERE {settles} LIMIT 1"):
                column.reading = replace(reading, doubt="")
        if reading.type == "TEXT":
            column.values = self._commonest(column, _MOST_VALUES, one_in=column.count // 10**5 + 1)
        else:
            (ends,) = self._run(
                f"SELECT min({column.sql})::TEXT, max({column.sql})::TEXT FROM {self._stored}"
            )
            column.values = [*dict.fromkeys(each or "" for each in ends)]
        return column

    def _commonest(self, column: Column, limit: int, one_in: int = 1) -> list[str]:
        rows = self._run(
            f"SELECT {column.sql} FROM {self._stored} WHERE {column.sql} IS NOT NULL "
            f"AND hash(_row) % {one_in} = 0 GROUP BY 1 ORDER BY count(*) DESC, min(_row) LIMIT {limit}"
        )
        return [value for (value,) in rows]

    def _run(self, sql: str) -> list[Any]:
        return self._db.execute(sql).fetchall()


def _suits_bulk(part: Part) -> bool:
    return bool(part.delimiter) and len(part.headings) > 1 and part.end - part.start > _LARGE_CHARS
