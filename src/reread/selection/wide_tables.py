"""Show a wide table as several narrow ones, because a small model loses count of the columns."""

import re
from itertools import groupby, pairwise

_TABLE = re.compile(r"(?:^(?:\[#\d+\] )?\|.*\|\n)+", re.MULTILINE)
_BAR = re.compile(r"(?<!\\)\|")
_LEAST_COLUMNS = 6


def narrowed(text: str) -> str:
    """Split each table whose headings repeat for several years. Every part keeps the rows' labels."""
    return _TABLE.sub(lambda table: _parts(table[0]), text)


def _parts(table: str) -> str:
    rows = [_BAR.split(line) for line in table.splitlines()]  # A row's marker comes before its first bar.
    headings, starts, at = rows[0], [], 2
    for words, same in groupby(re.sub(r"\d", "", heading).strip() for heading in headings[2:-1]):
        count = len([*same])
        starts += [at] * bool(words and count > 1)
        at += count
    if len(starts) < 2 or at - starts[0] < _LEAST_COLUMNS or any(len(row) != len(headings) for row in rows):
        return table
    return "\n".join(
        "".join("|".join([*row[: starts[0]], *row[start:end], "\n"]) for row in rows)
        for start, end in pairwise([*starts, at])
    )
