"""Read a run of rows in a document's text: delimited text, a table with bars, or JSON records."""

import csv
import json
import re
import unicodedata
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, zip_longest
from typing import Any, ClassVar

from reread.documents import Document
from reread.documents.formats.tables import is_amount
from reread.support.json_text import whole_characters

# A row's start and end in the text, and its cells by column. A row that cannot be read has None.
Row = tuple[int, int, dict[str, str] | None]

PART_ROWS = 1 << 32  # A row is known by its part's index times this, plus its own index in the part.
LINE = re.compile(r"[^\r\n]+")
# A quoted cell may hold line breaks. A quotation mark that is never closed opens nothing.
RECORD = re.compile(r'(?:[^"\r\n]++|(?<![^,;|\t\r\n ])"(?:[^"]++|"")*+"(?![^,;|\t\r\n])|")++')
_BAR = re.compile(r"(?<!\\)\|")
_RULE = re.compile(r"[\s|:]*---[-\s|:]*")
_ANNOTATION = re.compile(r"\[(?:hidden row|hidden column|Comment\b.*)\]")
_NEXT_RECORD = re.compile(r"[^\s,\[\]]")
# Numbers stay as they are written, so that no digit is lost.
_JSON = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, strict=False)


@dataclass(frozen=True, eq=False)
class Part:
    """The rows between two offsets of a document. `header` is the text of the rows that head them."""

    document: Document
    start: int
    end: int
    header: str = ""
    delimiter: str = ""  # empty for a table with bars
    caption: str = ""  # such as "Sales, in thousands"

    decimal_mark: ClassVar[str] = ""  # empty if it depends on the writer's country

    @cached_property
    def headings(self) -> dict[str, str]:
        """The text of each column's heading, by the column's name."""
        rows = [split_cells(line, self.delimiter) for line in RECORD.findall(self.header)]
        texts = [" ".join(dict.fromkeys(each)).strip() for each in zip_longest(*rows, fillvalue="")]
        return dict(zip(sql_names(texts), texts, strict=True))

    @property
    def columns(self) -> Collection[str]:
        """The names of the columns, as far as the first rows show them."""
        return self.headings

    @property
    def kind(self) -> Hashable:
        """What the parts of one table share. Years or blanks head many different tables of a report."""
        is_named = all(any(map(str.isalpha, text)) for text in self.headings.values())
        return frozenset(self.headings) if is_named or self.delimiter else self

    def rows(self) -> Iterator[Row]:
        names = [*self.headings]
        for line in (RECORD if self.delimiter else LINE).finditer(self.document.text, self.start, self.end):
            if self.delimiter or not _RULE.fullmatch(line[0]):
                cells = split_cells(line[0], self.delimiter)
                # With a cell too many, there is no telling which column each value belongs to.
                yield (
                    *line.span(),
                    None if any(cells[len(names) :]) else dict(zip(names, cells, strict=False)),
                )

    def spans(self) -> Iterator[tuple[int, int]]:
        """Yield the start and end of each row. Delimited rows are found faster than they are read."""
        if self.delimiter:
            return map(re.Match.span, RECORD.finditer(self.document.text, self.start, self.end))
        return ((start, end) for start, end, _ in self.rows())


class SheetPart(Part):
    """Rows of a sheet. A number is read as it is stored, and not as its format shows it."""

    decimal_mark = "."

    @property
    def kind(self) -> Hashable:
        return frozenset(self.headings)

    def rows(self) -> Iterator[Row]:
        stored = self.document.section(self.start).stored or {}
        for start, end, cells in super().rows():
            row, named = self.document.place(start).row, enumerate((cells or {}).items())
            yield start, end, {name: stored.get(f"{row} {at}", cell) for at, (name, cell) in named}


class JsonPart(Part):
    """JSON Lines, or an array of objects. The keys of a nested object are columns too."""

    decimal_mark = "."

    @cached_property
    def columns(self) -> Collection[str]:
        return {name for _, _, cells in islice(self.rows(), 100) for name in cells or ()}

    @property
    def kind(self) -> Hashable:
        records = [cells for _, _, cells in islice(self.rows(), 100) if cells]
        return frozenset(name for name in self.columns if all(name in cells for cells in records))

    def rows(self) -> Iterator[Row]:
        # A JSON error counts the lines before it, so each record is parsed from a slice of the text.
        text, end, names = self.document.text, self.start, dict[str, str]()
        while found := _NEXT_RECORD.search(text, end, self.end):
            start = found.start()
            record, end = _record_at(text, start, self.end)
            cells = dict(_flat(record)) if isinstance(record, dict) else {}
            for key in (key for key in cells if key not in names):
                names[key] = sql_name(key, names.values())
            yield start, end, {names[key]: value for key, value in cells.items()} or None


def _record_at(text: str, start: int, limit: int) -> tuple[Any, int]:
    """Return the JSON value at `start` and its end, or else None and the end of the line."""
    size = 4096
    while True:
        try:
            record, length = _JSON.raw_decode(text[start : min(start + size, limit)])
            if isinstance(record, dict):
                return record, start + length
        except json.JSONDecodeError as error:
            if start + size < limit and (error.pos > size - 10 or error.msg.startswith("Unterminated")):
                size *= 8
                continue
        except RecursionError:
            pass
        return None, next(LINE.finditer(text, start, limit)).end()


def _flat(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        elif value is not None:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield prefix + key, whole_characters(text)


def split_cells(record: str, delimiter: str) -> list[str]:
    if not delimiter:
        cells = _BAR.split(_ANNOTATION.sub("", record).strip().removesuffix("|"))[1:]
        return [cell.replace("\\|", "|").replace("<br>", "\n").strip() for cell in cells]
    try:
        return [
            cell.strip() for cell in next(csv.reader([record], delimiter=delimiter, skipinitialspace=True))
        ]
    except csv.Error:  # The record is very long, or a stray quotation mark has joined lines.
        return [record] * (record.count(delimiter) + 2)


def is_header(cells: Sequence[str], below: Sequence[str]) -> bool:
    """Whether a first row names the columns. It does not if it has figures wherever the next row has."""
    return not any(map(is_amount, cells)) or [*map(is_amount, cells)] != [*map(is_amount, below)]


def sql_name(text: str, taken: Collection[str] = (), blank: str = "column") -> str:
    """Return a name that is easy to write in a query, and is not yet taken."""
    text = unicodedata.normalize("NFKC", text).lower().replace("%", " percent ").replace("#", " number ")
    name = base = re.sub(r"^(?=\d|$)", f"{blank}_", "_".join(re.findall(r"[^\W_]+", text))[:60]).rstrip("_")
    number = 1
    while name in taken:
        name = f"{base}_{(number := number + 1)}"
    return name


def sql_names(texts: Sequence[str], taken: Collection[str] = ()) -> list[str]:
    names: list[str] = []
    for number, text in enumerate(texts, 1):
        names.append(sql_name(text or str(number), [*taken, *names]))
    return names
