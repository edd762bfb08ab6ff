"""How every reader writes a table as text."""

import re
from collections.abc import Sequence
from itertools import zip_longest

# A reader gives these for the cells that a merged cell covers.
MERGED_WITH_ABOVE, MERGED_WITH_LEFT = "\0above", "\0left"
# A span is a few bytes of markup, and must not become gigabytes of separators.
MAX_SPAN = 64
_MAX_REPEATED_CHARS = 200
_MAX_HEADER_ROWS = 4

_AMOUNT = re.compile(r"(?!(?:19|20)\d\d\Z|\W+000\W*\Z)\W*+\d[\d\W]*")


def table_text(rows: Sequence[Sequence[str]]) -> str:
    """Write each row as one line. A table of one column only frames its text, so it gets no bars.

    A merged cell is repeated in each of its rows, and a heading over several columns joins those below it.
    """
    rows = [row for row in rows if any(cell and cell[0] != "\0" for cell in row)]
    if any(cell[:1] == "\0" for row in rows for cell in row):
        rows = _unmerged(rows)
    if all(len(row) == 1 for row in rows):
        return "\n".join(row[0] for row in rows)
    return "\n".join(map(row_text, rows))


def row_text(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(_cell_text, cells))} |"


def header_index(rows: Sequence[Sequence[str]]) -> int:
    """Which of a table's first rows is its header. A title fills few cells."""
    widths = [sum(map(bool, row)) for row in rows]
    widest = max(widths, default=0)
    for index, (row, width) in enumerate(zip(rows, widths, strict=True)):
        # The header of two columns often leaves the first one blank.
        if width > widest / 2 or (width and len(row) == 2 and not row[0]):
            return index
    return 0


def header_rows(rows: Sequence[Sequence[str]]) -> range:
    """Which of a table's first rows are its header. It has several where headings group the columns."""
    first = last = header_index(rows)
    while first > 0 and last - first < _MAX_HEADER_ROWS - 1 and _heads(rows[first - 1], rows[first]):
        first -= 1
    while last + 2 < len(rows) and last - first < _MAX_HEADER_ROWS - 1 and _heads(rows[last], rows[last + 1]):
        last += 1
    return range(first, last + 1)


def repeated(cell: str) -> str:
    """What stands in the further rows of a merged cell."""
    return cell if len(cell) <= _MAX_REPEATED_CHARS else "(as above)"


def starts_table(rows: Sequence[Sequence[str]]) -> bool:
    """Whether these rows, which follow an empty one, are another table: headings above some amounts."""
    header, *below = rows[header_index(rows) :] or [[]]
    has_amounts = any(
        head and is_amount(cell) for row in below for head, cell in zip(header, row, strict=False)
    )
    return has_amounts and sum(map(bool, header)) > 1 and not any(map(is_amount, header))


def is_amount(cell: str) -> bool:
    """Whether a cell holds a figure. A year or a unit such as £'000 is a heading, and does not count."""
    return bool(_AMOUNT.fullmatch(cell))


def whole_number(text: str | None, default: int) -> int:
    """An attribute's value, or `default` where it is absent or no sensible number."""
    try:
        number = int(text or "")
    except ValueError:
        return default
    return number if abs(number) < 10**9 else default


def _heads(upper: Sequence[str], lower: Sequence[str]) -> bool:
    """Whether two rows both hold headings, with those of the lower one under those of the upper one."""
    headings = [cell for cell in lower[1:] if cell]
    if not (any(upper[1:]) and headings) or any(map(is_amount, (*upper, *lower))):
        return False
    if upper[0] and lower[0] in ("", upper[0]):
        return True
    has_groups = any(below and not above for above, below in zip(upper[1:], lower[1:], strict=False))
    return has_groups and (not upper[0] or len({*headings}) < len(headings))


def _unmerged(rows: Sequence[Sequence[str]]) -> list[list[str]]:
    plain: list[list[str]] = []
    for row in rows:
        above = dict(enumerate(plain[-1] if plain else ()))
        plain.append(["" if cell == MERGED_WITH_LEFT else cell for cell in row])
        for column, cell in enumerate(row):
            if cell == MERGED_WITH_ABOVE:
                plain[-1][column] = repeated(above.get(column, ""))
    header = header_rows(plain[:30])
    if len(header) > 1 and any(MERGED_WITH_LEFT in rows[at] for at in header[:-1]):
        for at in header[:-1]:
            for column in range(1, len(rows[at])):
                if rows[at][column] == MERGED_WITH_LEFT:
                    plain[at][column] = repeated(plain[at][column - 1])
        columns = zip_longest(*plain[header.start : header.stop], fillvalue="")
        plain[header.start : header.stop] = [[" ".join(dict.fromkeys(each)).strip() for each in columns]]
    return plain


def _cell_text(text: str) -> str:
    if "\n" not in text and "\r" not in text:
        return text.replace("|", "\\|")
    return "<br>".join(filter(None, text.replace("|", "\\|").replace("\r", "\n").split("\n")))
