"""Read plain text. The text is not changed, and only the kind of its lines is noted."""

import csv
import re

from reread.documents.document import Content, Section
from reread.documents.formats.tables import header_index
from reread.documents.read_context import ReadContext
from reread.documents.text import HEAD_BYTES, decode_text

_LINE_SUFFIXES = (
    ".log .json .jsonl .ndjson .xml .yaml .yml .toml .ini .cfg .conf .sql .diff .patch .py .js .jsx .ts .tsx "
    ".c .h .cc .cpp .hpp .cs .java .kt .go .rs .rb .php .swift .scala .sh .ps1 .lua .r .css"
)


def read_plain(data: bytes, context: ReadContext) -> Content:
    text = decode_text(data, context.name, context.warn)
    if context.suffix in (".csv", ".tsv"):
        return _delimited(text)
    return Content(
        text, Section(kind="lines" if context.suffix in _LINE_SUFFIXES.split() else None, unit="line")
    )


def _delimited(text: str) -> Content:
    """Find the header row, which may stand below a title."""
    lines = re.findall(r"[^\r\n]*(?:\r\n?|\n|\Z)", text[:HEAD_BYTES])[:30]
    readings = (
        [sum(map(bool, next(csv.reader([line], delimiter=delimiter), []))) for line in lines]
        for delimiter in "\t;,|"
    )
    # The right delimiter splits the most lines, and among those into the most cells.
    widths = max(readings, key=lambda counts: (sum(count > 1 for count in counts), sum(counts)))
    index = header_index(widths)
    title = "".join(lines[:index])
    content = Content(title, Section(kind="lines", unit="line"))
    rows = Section(kind="rows", unit="line", first=index + 1, header=lines[index].rstrip("\r\n"))
    content.add(text[len(title) :], rows)
    return content
