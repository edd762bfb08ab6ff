"""Find the tables and logs in some documents. Parts with the same columns are one table."""

import re
import threading
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import PurePath
from weakref import WeakKeyDictionary

from reread.citations.sources import is_source
from reread.documents import Document, Section, table_headers
from reread.documents.passages import Passages
from reread.selection.query.logs import LogPart, Messages
from reread.selection.query.parts import (
    LINE,
    RECORD,
    JsonPart,
    Part,
    SheetPart,
    is_header,
    split_cells,
    sql_name,
)

_BLOCK_END = re.compile(r"\n(?:[ \t]*(?:```\w*|</?document\b[^\n]*)?\r?(?:\n|\Z))++")
_JSON_START = re.compile(r'\s*\[?\s*\{\s*"')
# A header has short cells, and no time of day. It does not end as a sentence or a line of code does.
_HEADER = re.compile(r"(?!.*\d:\d\d)(?:[^,;\t]{0,40}[,;\t])++[^,;\t]{1,40}(?<![.:{!?])")
_TOP_ROWS = 30
_found: WeakKeyDictionary[Passages, list["Table"]] = WeakKeyDictionary()
_finding = threading.Lock()


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    parts: Sequence[Part]

    @cached_property
    def messages(self) -> Messages | None:
        """The shapes of a log's messages. Finding them takes a pass over the whole log."""
        return Messages(self.parts) if isinstance(self.parts[0], LogPart) else None

    @property
    def chars(self) -> int:
        return sum(part.end - part.start + len(part.header) for part in self.parts)


def tables_of(passages: Passages) -> list[Table]:
    """Return the tables of some documents. All the questions about them share one list."""
    with _finding:
        if passages not in _found:
            _found[passages] = find_tables(passages.documents)
        return _found[passages]


def find_tables(documents: Sequence[Document]) -> list[Table]:
    kinds = defaultdict[Hashable, list[Part]](list)
    for document in documents:
        for section, end in document.section_ends():
            for part in _parts(document, section, end) if is_source(document, section.start) else ():
                if any(cells for _, _, cells in islice(part.rows(), _TOP_ROWS)):
                    kinds[part.kind].append(part)
    tables: dict[str, Table] = {}
    for parts in kinds.values():
        # Files such as sales-01.csv and sales-02.csv give the table `sales`.
        title = _title(parts[0]).rstrip("" if len({*map(_title, parts)}) == 1 else "0123456789-_ ")
        name = sql_name(title if any(map(str.isalpha, title)) else "", tables, "data")
        tables[name] = Table(name, parts)
    return [*tables.values()]


def table_share(passages: Passages, tables: Sequence[Table]) -> float:
    """Return how much of the documents' text is in these tables."""
    return sum(table.chars for table in tables) / sum(len(each.text) for each in passages.documents)


def source_of(part: Part) -> str:
    """Name the file, and the sheet or page, that a part is in."""
    section = part.document.section(part.start)
    page = f"page {section.page}" if section.page else ""
    return ", ".join(filter(None, [part.document.name, section.label, page, part.caption[:60]]))


def _title(part: Part) -> str:
    label = part.document.section(part.start).label
    if label.startswith(("sheet ", "under ")) and not re.fullmatch(r"sheet Sheet\d*", label):
        return label[6:]
    return PurePath(part.document.name).name.partition(".")[0]


def _parts(document: Document, section: Section, end: int) -> Iterator[Part]:
    text, start = document.text, section.start
    if section.kind == "rows":
        if header := section.header:
            # The section of a sheet may start in its header, or below it.
            top = next(
                each for each in (header, header.rpartition("\n")[2], "") if text.startswith(each, start)
            )
            if section.unit == "row":
                yield SheetPart(document, start + len(top), end, header)
            else:
                yield _delimited(document, start, end, header)
    elif section.kind != "prose" and _JSON_START.match(text, start, end):
        yield JsonPart(document, start, end)
    else:
        bars = table_headers.find_tables(text[start:end]) if text.find("\n|", start, end) >= 0 else ()
        found = [_with_bars(document, start, table) for table in bars]
        found += _pasted(document, start, end) if section.kind is None else ()
        log = LogPart(document, start, end)
        has_stamps = section.kind != "prose" and log.stamped_share >= 0.3
        is_log = has_stamps or re.search(r"\.log\b", document.name + section.label, re.I)
        yield from (
            [log] if is_log and 2 * sum(part.end - part.start for part in found) < end - start else found
        )


def _pasted(document: Document, start: int, end: int) -> Iterator[Part]:
    """Find the blocks of rows in text whose format is not known, such as a pipe's or a message's."""
    text = document.text
    for gap in chain(_BLOCK_END.finditer(text, start, end), [None]):
        stop = gap.start() if gap else end
        # A fence or a line of introduction may come before the rows.
        for line in islice(LINE.finditer(text, start, stop), 2):
            if _JSON_START.match(line[0]):
                yield JsonPart(document, line.start(), stop)
                break
            if _HEADER.fullmatch(line[0]):
                part = _delimited(document, line.start(), stop, line[0])
                rows = [cells or {} for _, _, cells in islice(part.rows(), _TOP_ROWS)]
                if len(rows) > 1 and sum(len(each) == len(part.headings) > 1 for each in rows) > 0.8 * len(
                    rows
                ):
                    yield part
                    break
        start = gap.end() if gap else end


def _delimited(document: Document, start: int, end: int, header: str) -> Part:
    top = [record[0] for record in islice(RECORD.finditer(document.text, start, end), _TOP_ROWS)]
    # The right delimiter splits the header, and splits the most rows into as many cells.
    widths = {each: [len(split_cells(record, each)) for record in top] for each in "\t,;|"}
    delimiter = max(widths, key=lambda d: (widths[d][0] > 1 and widths[d].count(widths[d][0]), widths[d][0]))
    part = Part(document, start + len(header), end, header, delimiter)
    first, *below = (split_cells(record, delimiter) for record in top[:2])
    return (
        part
        if is_header(first, *below or [[]])
        else replace(part, start=start, header=delimiter * len(first))
    )


def _with_bars(document: Document, start: int, table: table_headers.Table) -> Part:
    width = len(split_cells(next(LINE.finditer(document.text, start + table.start))[0], ""))
    header = table.headings or "|" * (width + 1)
    return Part(
        document, start + table.body, start + table.end, header, caption=" ".join(table.caption.split())
    )
