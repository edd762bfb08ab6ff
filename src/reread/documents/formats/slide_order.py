"""Put the shapes of a slide in reading order: columns from left to right, each from the top down."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_OVERLAP = 0.15  # Neighbours may overlap by this share of their size, as their text seldom fills them.


class Box(NamedTuple):
    left: int
    top: int
    width: int
    height: int
    blocks: list[str]  # its text

    def overlaps(self, other: "Box") -> bool:
        is_level = -other.height <= other.top - self.top <= self.height
        return is_level and -other.width <= other.left - self.left <= self.width


def in_reading_order(boxes: Sequence[Box]) -> list[Box]:
    if len(boxes) < 2:
        return list(boxes)
    rows, columns = _split(boxes, across=False), _split(boxes, across=True)
    if len(columns) > 1:
        parts = rows if _is_list_of_fields(rows, columns) else columns
    else:
        # Something spans the columns. The rows between such things may still form columns of their own.
        parts = rows[:1]
        for row in rows[1:]:
            starts_columns = len(_split(parts[-1], across=True)) > 1
            if starts_columns and len(_split(parts[-1] + row, across=True)) > 1:
                parts[-1] = parts[-1] + row
            else:
                parts.append(row)
    if len(parts) == 1:
        return sorted(boxes, key=lambda box: (box.top, box.left))
    return [box for part in parts for box in in_reading_order(part)]


def _split(boxes: Sequence[Box], across: bool) -> list[list[Box]]:
    """Split boxes at every gap that runs clear through them: into columns if `across`, or else into rows."""

    def extent(box: Box) -> tuple[float, float]:
        start, size = (box.left, box.width) if across else (box.top, box.height)
        return start + size * _OVERLAP, start + size * (1 - _OVERLAP)

    parts: list[list[Box]] = []
    reach = float("-inf")
    for box in sorted(boxes, key=extent):
        start, end = extent(box)
        if start > reach:
            parts.append([])
        parts[-1].append(box)
        reach = max(reach, end)
    return parts


def _is_list_of_fields(rows: list[list[Box]], columns: list[list[Box]]) -> bool:
    """Whether each row is a label with its value, such as `Rent:` beside `500`, and not a row of items."""
    if len(rows) < 2 or any(len(row) != len(columns) for row in rows):
        return False
    texts = [["\n".join(box.blocks) for box in column] for column in columns]
    has_figures = {all(re.search(r"\d", text) and "\n" not in text for text in column) for column in texts}
    is_narrow = 2 * max(box.width for box in columns[0]) <= min(box.width for box in columns[1])
    return has_figures == {True, False} or is_narrow or all(text.endswith((":", "：")) for text in texts[0])
