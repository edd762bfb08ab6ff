"""Load a table into DuckDB: parse its values, and leave out the rows that are not data."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from reread.selection.query.parts import sql_name
from reread.selection.query.tables import Table, source_of
from reread.selection.query.values import MISSING, Reading, choose_reading, literal
from reread.support.json_text import dumps

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

PART_ROWS = 1 << 32  # A row's `_row` is its part's index times this, plus its own index in the part.
_SAMPLE_ROWS, _MOST_VALUES, _MOST_COLUMNS = 1000, 1000, 300
_LARGE_CHARS = 1 << 20
_TOTAL = r"((grand|sub)[ -]?)?(totals?|totale|totaal)|sum|summe|gesamt|average|mean|合计|合計|总计|小计|итого"


@dataclass
class Column:
    name: str
    reading: Reading
    values: list[str] = field(default_factory=list)  # the commonest of a text; else the least and the most
    unread: "Column | None" = None  # the column that keeps the values which the reading does not suit
    count: int = 0  # of its values


@dataclass
class LoadedTable:
    table: Table
    columns: list[Column] = field(default_factory=list)
    rows: int = 0
    unreadable: list[int] = field(default_factory=list)  # each row's `_row`
    not_data: list[int] = field(default_factory=list)


class Loader:
    """Makes the table `"NAME rows"`, and a view `NAME` that hides its column `_row`."""

    def __init__(self, db: "DuckDBPyConnection", table: Table, folder: Path) -> None:
        self._db, self._table, self._folder = db, table, folder
        self._first, self._stored = table.parts[0], f'"{table.name} rows"'

    def load(self) -> LoadedTable:
        import duckdb

        try:
            return self._load(in_bulk=True)
        except duckdb.InvalidInputException:  # The engine's own reader takes only a well-formed CSV.
            return self._load(in_bulk=False)
        finally:
            for staged in self._folder.glob("*.rows"):
                staged.unlink()

    def _load(self, *, in_bulk: bool) -> LoadedTable:
        loaded = LoadedTable(self._table)
        names = self._stage(loaded, in_bulk)
        top = self._db.sql(f"FROM raw LIMIT {_SAMPLE_ROWS}").fetchall()
        samples = {name: [row[at] for row in top if row[at]] for at, name in enumerate(names, 1)}
        columns = self._parse(samples)
        # What the first rows did not show may settle a column's reading, so it joins the sample once.
        if len(top) == _SAMPLE_ROWS and (unread := [(c, c.unread) for c in columns if c.unread]):
            for column, rest in unread:
                samples[column.name] += self._commonest(rest, _SAMPLE_ROWS // 10, 1)
            columns = self._parse(samples, columns)
        loaded.not_data = self._remove_non_data(columns)
        loaded.rows = self._count(columns)
        shown = [each for column in columns for each in (column, column.unread) if each and each.count]
        for column in (shown := shown or columns[:1]):
            self._describe(column, loaded.rows)
        loaded.columns = self._with_date_and_time(shown)
        return loaded

    def _stage(self, loaded: LoadedTable, in_bulk: bool) -> list[str]:
        """Write the rows to files, make the view `raw` of their text, and return its columns."""
        parts, messages = self._table.parts, self._table.messages
        counts, selects = Counter(dict.fromkeys(self._first.headings, PART_ROWS)), []
        with (path := self._folder / "all.rows").open("wb") as file:
            for index, part in enumerate(parts):
                if in_bulk and part.delimiter and part.end - part.start > _LARGE_CHARS:
                    selects.append(self._stage_in_bulk(index))
                    continue
                for number, (_, _, cells) in enumerate(part.rows(), index * PART_ROWS):
                    if cells is None:
                        loaded.unreadable.append(number)
                        continue
                    counts.update((cells := messages.add_values(cells) if messages else cells).keys())
                    file.write(dumps({**cells, "_row": number}) + b"\n")
        commonest = dict(counts.most_common(max(_MOST_COLUMNS, len(self._first.headings))))
        names = [name for name in counts if name in commonest]
        types = {"_row": "BIGINT"} | dict.fromkeys(names, "TEXT")
        selects.append(f"FROM read_ndjson({literal(str(path))}, columns={types}, maximum_object_size=2**28)")
        cleaned = [f'nullif(trim(nfc_normalize("{name}")), \'\') AS "{name}"' for name in names]
        # Joined exports repeat their header. With no headings, this is the test for an empty row.
        headings = {name: literal(text) for name, text in self._first.headings.items() if text}
        tests = [f'"{name}" IS NOT DISTINCT FROM {text}' for name, text in headings.items()] or ["false"]
        filled = " OR ".join(f'"{name}" IS NOT NULL' for name in names)
        if len({*(sources := [*map(source_of, parts)])}) > 1:
            names.append(sql_name("file", names))
            cleaned.append(f'[{", ".join(map(literal, sources))}][_row // {PART_ROWS} + 1] AS "{names[-1]}"')
        self._db.execute(
            f"CREATE OR REPLACE TEMP VIEW raw AS FROM (SELECT _row, {', '.join(cleaned)} "
            f"FROM ({' UNION ALL BY NAME '.join(selects)})) WHERE ({filled}) AND NOT ({' AND '.join(tests)})"
        )
        return names

    def _stage_in_bulk(self, index: int) -> str:
        """Leave a large CSV to the engine's own reader, which is many times faster than Python's."""
        part, path = self._table.parts[index], self._folder / f"{index}.rows"
        with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
            for start in range(part.start, part.end, _LARGE_CHARS):
                file.write(part.document.text[start : min(start + _LARGE_CHARS, part.end)])
        options = f"columns={dict.fromkeys(part.headings, 'TEXT')}, delim={literal(part.delimiter)}"
        return (
            f"SELECT row_number() OVER () + {index * PART_ROWS - 1} AS _row, * FROM read_csv({literal(str(path))}, "
            f"{options}, header=false, auto_detect=false, quote='\"', escape='\"', buffer_size=2**22)"
        )

    def _parse(self, samples: dict[str, list[str]], earlier: list[Column] | None = None) -> list[Column]:
        """Choose each column's reading from its sample, and store the whole table as they read it."""
        point = self._decimal_mark(samples)
        columns = [
            Column(name, choose_reading(self._db, name, each, point)) for name, each in samples.items()
        ]
        if earlier and [each.reading for each in earlier] == [each.reading for each in columns]:
            return earlier
        parsed, kept = [], []
        for at, column in enumerate(columns):
            parsed.append(f"{_applied(column.reading.sql, column.name)} AS _{at}")
            kept.append(f'_{at} AS "{column.name}"')
            if column.reading.type != "TEXT":
                column.unread = Column(sql_name(f"{column.name} text", samples), Reading())
                unread = f"CASE WHEN _{at} IS NULL AND NOT regexp_full_match(v, '{MISSING}') THEN v END"
                kept.append(f'{_applied(unread, column.name)} AS "{column.unread.name}"')
        self._db.execute(
            f"CREATE OR REPLACE TABLE {self._stored} AS "
            f"SELECT _row, {', '.join(kept)} FROM (SELECT *, {', '.join(parsed)} FROM raw)"
        )
        self._count(columns)
        return columns

    def _decimal_mark(self, samples: dict[str, list[str]]) -> str:
        """Return the mark that the table shows it uses, or else an empty string."""
        if self._first.decimal_mark:
            return self._first.decimal_mark
        found = (
            re.fullmatch(r"\D?[\d.,]*\d([.,])\d\d?\W*", v) for each in samples.values() for v in each[:50]
        )
        marks = {each[1] for each in found if each and each[0].count(each[1]) == 1}
        return marks.pop() if len(marks) == 1 else ""

    def _count(self, columns: list[Column]) -> int:
        """Count each column's values, and return the number of rows."""
        every = [each for column in columns for each in (column, column.unread) if each]
        counts = ", ".join(f'count("{each.name}")' for each in every)
        ((rows, *found),) = self._db.sql(f"SELECT count(*), {counts} FROM {self._stored}").fetchall()
        for each, count in zip(every, found, strict=True):
            each.count = count
        for column in columns:
            column.unread = column.unread if column.unread and column.unread.count else None
        return int(rows)

    def _remove_non_data(self, columns: list[Column]) -> list[int]:
        """Delete the totals and the remarks, and return their rows."""
        own = [each for each in columns if each.name in self._first.headings and each.count]
        if len(own) < 2:
            return []
        first, *rest = cells = [f'"{each.name}"' for each in own]
        texts = [f'"{each.name}"' for each in own if each.reading.type == "TEXT"]
        unread = [f'"{each.unread.name}"' for each in own if each.unread]
        label = f"concat_ws('|', {', '.join([*unread, *texts, 'NULL'])})"
        remark = " AND ".join(f"{each} IS NULL" for each in cells)
        if first in texts and len(own) > 2:
            lone = " AND ".join(f"{each} IS NULL" for each in rest)
            remark += rf" OR {lone} AND regexp_matches({first}, '^[#*`(]|:|( .+){{3}}')"
        removed = self._db.execute(f"DELETE FROM {self._stored} WHERE {remark} RETURNING _row").fetchall()
        # A company or a film may be called Total. So a row must add up, or else hold no other words.
        named = rf"regexp_matches({label}, '(?i)(^|[| ])({_TOTAL})($|[| :])')" + f" OR {label} = ''" * bool(
            texts
        )
        if not self._db.sql(f"SELECT 1 FROM {self._stored} WHERE {named} LIMIT 1").fetchall():
            return sorted(row for (row,) in removed)
        part = f"_row // {PART_ROWS}"
        tests = [
            f"""abs("{c.name}" / sum("{c.name}") FILTER (NOT _named) OVER ({over}) - 1) < 0.002
                AND count("{c.name}") FILTER (NOT _named) OVER ({over}) > ({label} NOT ILIKE '%total%')::INT"""
            for c in own
            if c.reading.is_number
            for over in ("PARTITION BY _run", f"PARTITION BY {part}", "")
        ]
        is_apart = " OR ".join(
            [f"_row = max(_row) OVER (PARTITION BY {part})", *(f"{c} IS NULL" for c in cells)]
        )
        tests.append(rf"regexp_full_match({label}, '(?i)(({_TOTAL}):?\|?)+') AND ({is_apart})")
        removed += self._db.execute(
            f"DELETE FROM {self._stored} WHERE _row IN (SELECT _row FROM (SELECT *, {named} AS _named, "
            f"count_if(_named) OVER (ORDER BY _row DESC) AS _run FROM {self._stored}) "
            f"QUALIFY _named AND ({' OR '.join(tests)})) RETURNING _row"
        ).fetchall()
        return sorted(row for (row,) in removed)

    def _with_date_and_time(self, columns: list[Column]) -> list[Column]:
        """Make the view. A timestamp's date and time of day are columns too, which keeps filters simple."""
        names = [each.name for each in columns]
        if stamp := next((each for each in columns if each.reading.type == "TIMESTAMP"), None):
            for name, kind in (("date", "DATE"), ("time_of_day", "TIME")):
                names.append(name := sql_name(name, names))
                self._db.execute(f'ALTER TABLE {self._stored} ADD "{name}" {kind}')
                self._db.execute(f'UPDATE {self._stored} SET "{name}" = "{stamp.name}"::{kind}')
                self._describe(
                    added := Column(name, Reading(kind, doubt=stamp.reading.doubt), unread=stamp.unread), 0
                )
                columns.insert(columns.index(stamp) + 1, added)
        listed = ", ".join(f'"{each.name}"' for each in columns)
        self._db.execute(
            f'CREATE OR REPLACE VIEW "{self._table.name}" AS SELECT {listed} FROM {self._stored}'
        )
        return columns

    def _describe(self, column: Column, rows: int) -> None:
        if (reading := column.reading).rival:  # A single value that only one reading suits settles the doubt.
            settles = _applied(f"{reading.sql} IS NOT NULL AND {reading.rival} IS NULL", column.name)
            if self._db.sql(f"SELECT 1 FROM raw WHERE {settles} LIMIT 1").fetchall():
                column.reading = replace(reading, doubt="")
        if column.reading.type == "TEXT":
            column.values = self._commonest(column, _MOST_VALUES, rows // 100_000 + 1)
            return
        ends = f'SELECT min("{column.name}")::TEXT, max("{column.name}")::TEXT FROM {self._stored}'
        column.values = [*dict.fromkeys(filter(None, self._db.sql(ends).fetchall()[0]))]

    def _commonest(self, column: Column, limit: int, step: int) -> list[str]:
        rows = self._db.sql(
            f'SELECT "{column.name}" FROM {self._stored} WHERE "{column.name}" IS NOT NULL AND hash(_row) % {step} = 0 '
            f"GROUP BY 1 ORDER BY count(*) DESC, min(_row) LIMIT {limit}"
        )
        return [value for (value,) in rows.fetchall()]


def _applied(sql: str, name: str) -> str:
    """Apply a reading's expression to a column."""
    return re.sub(r"'(?:[^']|'')*'|\bv\b", lambda found: f'"{name}"' if found[0] == "v" else found[0], sql)
