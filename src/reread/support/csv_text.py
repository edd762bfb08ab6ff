"""Write CSV that a spreadsheet opens correctly, and in which no cell can become a formula."""

import csv
import io
import re
from collections.abc import Iterable
from typing import Any

_FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f\ufeff]*[=+\-@＝＋－＠]")


def csv_text(rows: Iterable[Iterable[Any]]) -> str:
    """None becomes an empty cell."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_as_text, row) for row in rows)
    sheet = text.getvalue()
    # Excel needs the mark to read UTF-8. Other readers mishandle it, so plain ASCII has none.
    return sheet if sheet.isascii() else "\ufeff" + sheet


def _as_text(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula. Negative numbers stay numbers."""
    return "'" + value if isinstance(value, str) and _FORMULA.match(value) else value
