"""How the HTML and DOCX readers write tables and list numbers as text."""

from collections.abc import Sequence

MERGED_WITH_ABOVE = "(as above)"
# A span is a few bytes of markup, and must not become gigabytes of separators.
MAX_SPAN = 64

_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}


def table_text(rows: Sequence[Sequence[str]]) -> str:
    """One line a row. A table of one column is only a frame, so its text stands as it is."""
    rows = [row for row in rows if any(row)]
    if all(len(row) == 1 for row in rows):
        return "\n".join(row[0] for row in rows)
    return "\n".join(f"| {' | '.join(map(_cell_text, row))} |" for row in rows)


def roman(number: int) -> str:
    if not 0 < number < 4000:
        return str(number)
    numeral = ""
    for letters, value in _ROMAN.items():
        count, number = divmod(number, value)
        numeral += letters * count
    return numeral


def whole_number(text: str | None, default: int) -> int:
    """An attribute's value, or `default` where it is absent or no sensible number."""
    try:
        number = int(text or "")
    except ValueError:
        return default
    return number if abs(number) < 10**9 else default


def _cell_text(text: str) -> str:
    return "<br>".join(filter(None, text.replace("|", "\\|").split("\n")))
