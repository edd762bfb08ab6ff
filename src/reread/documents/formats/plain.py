"""Read plain text. The text is not changed, and only the kind of its lines is noted."""

import csv
import io
import re
from itertools import islice

from reread.documents.document import DocumentBuilder, Section
from reread.documents.formats.tables import header_rows, starts_table
from reread.documents.read_context import ReadContext
from reread.documents.text import HEAD_BYTES, decode_text

_LINE_SUFFIXES = (
    ".log .json .jsonl .ndjson .xml .yaml .yml .toml .ini .cfg .conf .sql .diff .patch .py .js .jsx .ts .tsx "
    ".c .h .cc .cpp .hpp .cs .java .kt .go .rs .rb .php .swift .scala .sh .ps1 .lua .r .css"
)
_ROTATED = re.compile(r"\.log[.-][\d.-]+\Z", re.I)
_EMPTY_ROWS = re.compile(r"\n(?:[,;\t]*+\r?\n)++")
_MAX_TABLES = 1000


def read_plain(data: bytes, context: ReadContext) -> DocumentBuilder:
    text = decode_text(data, context.name, context.warn, context.encoding)
    if context.suffix in (".csv", ".tsv"):
        return _delimited(text)
    # A rotated log has a name such as app.log.1 or app.log-20240201.
    has_lines = context.suffix in _LINE_SUFFIXES.split() or _ROTATED.search(context.suffixes)
    return DocumentBuilder(text, Section(kind="lines" if has_lines else None, unit="line"))


def _delimited(text: str) -> DocumentBuilder:
    """Find the header row of each table. It may stand below a title."""
    readings = {delimiter: _records(text, 0, delimiter, 30) for delimiter in "\t;,|"}

    def merit(delimiter: str) -> tuple[int, int]:
        """The right delimiter splits the most records, and among those into the most cells."""
        widths = [sum(map(bool, cells)) for cells in readings[delimiter][0]]
        return sum(width > 1 for width in widths), sum(widths)

    delimiter = max(readings, key=merit)
    tables = {0: readings[delimiter]}
    for gap in islice(_EMPTY_ROWS.finditer(text), _MAX_TABLES):
        is_below_header = gap.start() >= sum(map(len, tables[0][1][: header_rows(tables[0][0]).stop]))
        if is_below_header and starts_table((top := _records(text, gap.end(), delimiter, 3))[0]):
            tables[gap.end()] = top
    content, line = DocumentBuilder(), 1
    for (start, (rows, sources)), end in zip(tables.items(), [*list(tables)[1:], len(text)], strict=True):
        found = header_rows(rows)
        middle = min(start + sum(map(len, sources[: found.start])), end)
        header = "".join(sources[found.start : found.stop]).rstrip("\r\n")
        for part, part_header in ((text[start:middle], ""), (text[middle:end], header)):
            content.add(part, Section(kind="rows", unit="line", first=line, header=part_header))
            line += part.count("\n") + part.count("\r") - part.count("\r\n")
    return content


def _records(text: str, start: int, delimiter: str, count: int) -> tuple[list[list[str]], list[str]]:
    """The cells and the text of the first records from `start` on. A quoted cell may have several lines."""
    lines = io.StringIO(text[start : start + HEAD_BYTES], newline="").readlines()
    reader = csv.reader(lines, delimiter=delimiter)
    rows, sources, read = [], [], 0
    for row in islice(reader, count):
        rows.append(row)
        sources.append("".join(lines[read : (read := reader.line_num)]))
    return rows, sources
