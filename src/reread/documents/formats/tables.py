"""How every reader writes a table as text."""

import re
from collections.abc import Sequence

MERGED_WITH_ABOVE = "(as above)"
# A span is a few bytes of markup, and must not become gigabytes of separators.
MAX_SPAN = 64

_AMOUNT = re.compile(r"(?!(?:19|20)\d\d\Z)\W*+\d[\d\W]*")


def table_text(rows: Sequence[Sequence[str]]) -> str:
    """Write each row as one line. A table of one column only frames its text, so it gets no bars."""
    rows = [row for row in rows if any(row)]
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


def starts_table(rows: Sequence[Sequence[str]]) -> bool:
    """Whether these rows, which follow an empty one, are another table: headings above some amounts."""
    header, *below = rows[header_index(rows) :] or [[]]
    has_amounts = any(
        head and is_amount(cell) for row in below for head, cell in zip(header, row, strict=False)
    )
    return has_amounts and sum(map(bool, header)) > 1 and not any(map(is_amount, header))


def is_amount(cell: str) -> bool:
    """Whether a cell holds a figure. A year does not count, because years are common headings."""
    return bool(_AMOUNT.fullmatch(cell))


def whole_number(text: str | None, default: int) -> int:
    """An attribute's value, or `default` where it is absent or no sensible number."""
    try:
        number = int(text or "")
    except ValueError:
        return default
    return number if abs(number) < 10**9 else default


def _cell_text(text: str) -> str:
    if "\n" not in text and "\r" not in text:
        return text.replace("|", "\\|")
    return "<br>".join(filter(None, text.replace("|", "\\|").replace("\r", "\n").split("\n")))
