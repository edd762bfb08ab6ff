"""Find the header of a table in a document's text: its caption and its row of headings."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

_TABLE = re.compile(r"^\|[^\r\n]*(?:\r?\n\|[^\r\n]*)++", re.MULTILINE)
# A row that fills only the first of three or more cells is a title.
_FULL_ROW = re.compile(r"^(?!\|[^|\r\n]*(?:\|  ){2,}\|$)[^\r\n]+", re.MULTILINE)
_MARKDOWN_RULE = re.compile(r"\r?\n\|[ :]*-+[ :]*\|")
_FIGURE = re.compile(
    r"(?!\(?(?:19|20)\d\d(?![\d,.%])|\d\d?\.\d\d?\.\d{4}|\(?\W?'?000)"  # Years, dates and units are headings.
    r"(?:[A-Z]{0,2}[-+−–(<>$€£¥ ])*+\.?\d[\d,.' ]*+(?<!,)[)%x€* ]*+(?:\^\S+|\(\w\))?"
    r"|(?=\W|\d+[,.]\d)[$€£¥]? ?\d[\d,.]* [a-z]{1,9}\.?"  # with a unit, but not "52 weeks"
    r"|[$€£ ]*[-–—−]+[ %]*|(?i:n/?[am]|nil)|[Xx✓✔✗✘☐☑☒●]"
)
# A caption starts after a blank line, a row, a page's marker or a sentence that is not its own last.
_BEFORE_CAPTION = re.compile(
    r"(?s:.*)(?:\n\r?\n|\|\r?\n|^\[.*\]\n|[a-z\d)]{3}[.!?]\s(?=[A-Z]))", re.MULTILINE
)
_YEAR_OR_UNIT = re.compile(r"(?:19|20)\d\d|000|[%$€£¥]|thousand|illion|ended", re.IGNORECASE)
_HEADING_ROWS = 4
_CAPTION_CHARS = 400
_CAPTION_LINES = 6
_HEADING_CHARS = 60


class Table(NamedTuple):
    start: int
    end: int
    caption: str  # the lines directly above, which give the title and the unit
    headings: str
    body: int  # where the rows below the headings start


def is_figure(cell: str) -> bool:
    """Whether a cell holds a value: a number, a dash for none, or a tick."""
    return bool(_FIGURE.fullmatch(cell))


def find_tables(text: str) -> Iterator[Table]:
    """The tables that are written with bars. One that repeats the last one's headings keeps its caption."""
    last, title = Table(0, 0, "", "", 0), ""
    for match in _TABLE.finditer(text):
        start, end = match.span()
        row = _FULL_ROW.search(text, start, end)
        rows = _heading_rows(row, end) if row and _is_headings(row) else []
        headings, body = "\n".join(each[0] for each in rows), rows[-1].end() if rows else start
        caption = _caption(text, start)
        if headings and headings == last.headings and start - last.end < _CAPTION_CHARS:
            caption = _continued_caption(title, caption)
        else:
            title = caption
        yield (last := Table(start, end, caption, headings, body))


def _is_headings(row: re.Match[str]) -> bool:
    """Whether a table's first row names the columns. Figures after a label, or a definition, are data."""
    cells = _cells(row[0])
    if _MARKDOWN_RULE.match(row.string, row.end()):
        return True
    if len(cells) == 2 and len(cells[1]) > _HEADING_CHARS:
        return False
    is_scale = not cells[0] and all(map(is_figure, cells[1:]))  # such as sizes across the top
    return is_scale or not any(map(is_figure, cells[1:]))


def _heading_rows(first: re.Match[str], end: int) -> list[re.Match[str]]:
    """The first row, and those under it that give the columns' years or units, as under "Year ended"."""
    rows = [first]
    for row in islice(_FULL_ROW.finditer(first.string, first.end(), end), _HEADING_ROWS):
        if _MARKDOWN_RULE.match(first.string, row.start() - 1):
            continue
        label, *cells = _cells(row[0])
        is_spanned = not label or label.startswith("(") or not all(_cells(rows[-1][0])[1:])
        if any(map(is_figure, cells)) or not (is_spanned and _YEAR_OR_UNIT.search(row[0])):
            break
        rows.append(row)
    return rows


def _cells(row: str) -> list[str]:
    return [cell.strip() for cell in row.strip().strip("|").split("|")]


def _caption(text: str, start: int) -> str:
    reach = max(start - _CAPTION_CHARS, 0)
    before = _BEFORE_CAPTION.match(text, reach, start)
    lines = text[before.end() if before else reach : start].splitlines()
    is_cut = reach and not before
    return "\n".join(lines[bool(is_cut) :][-_CAPTION_LINES:])


def _continued_caption(title: str, own: str) -> str:
    """The caption of a table's later part. A part with a title and a unit of its own is another table."""
    is_continued = len(own) < 40 or re.search(r"(?i)\bcont(inued|'d|\.)", own)
    return "\n".join(dict.fromkeys(f"{title}\n{own}".splitlines())) if is_continued else own
