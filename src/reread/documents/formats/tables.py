"""How every reader writes a table as text."""

from collections.abc import Sequence

MERGED_WITH_ABOVE = "(as above)"
# A span is a few bytes of markup, and must not become gigabytes of separators.
MAX_SPAN = 64


def table_text(rows: Sequence[Sequence[str]]) -> str:
    """Write each row as one line. A table of one column only frames its text, so it gets no bars."""
    rows = [row for row in rows if any(row)]
    if all(len(row) == 1 for row in rows):
        return "\n".join(row[0] for row in rows)
    return "\n".join(map(row_text, rows))


def row_text(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(_cell_text, cells))} |"


def header_index(widths: Sequence[int]) -> int:
    """Which row is the header, given how many cells each of the first rows fills. A title fills few."""
    widest = max(widths, default=0)
    return next((index for index, width in enumerate(widths) if width > widest / 2), 0)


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
