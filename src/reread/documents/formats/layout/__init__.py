"""Turn positioned words, from a PDF or from OCR, into text in which a table's cells keep their columns."""

import re
from collections.abc import Sequence
from itertools import pairwise

from reread.documents.formats.layout.grid import Grid
from reread.documents.formats.layout.headings import YEAR, are_periods
from reread.documents.formats.layout.lines import (
    CELL_BREAK,
    SPACE,
    Box,
    Row,
    Word,
    around,
    has_figures,
    is_right_to_left,
    lines_of,
    rows_of,
)
from reread.documents.table_headers import is_figure

__all__ = ["CELL_BREAK", "SPACE", "Box", "Layout", "Word", "around", "lines_of", "rows_of"]

_MAX_INTERRUPTION = 5  # rows between two parts of a table, such as a page number and a running head
_LIST_MARKER = re.compile(r"\W{1,2}|[(\[]?(\d+(\.\d+)*|[A-Za-z]|[ivxlcIVXLC]+)[.)\]]|\d+(\.\d+)+|\d{1,3}|o")


class Layout:
    """Writes the pages of one document in turn, so that a table keeps its headings on the next page."""

    def __init__(self) -> None:
        self._table: Grid | None = None
        self._rows_since_table = 0
        self._running_head = 0  # the height of the last first line that was in no table

    def page_text(self, words: Sequence[Word], rules: Sequence[Box] = ()) -> str:
        """The words as lines and tables. `rules` are the page's horizontal lines."""
        if is_right_to_left(
            "".join([word.text for word in words])
        ):  # In a mirror, it reads like any other page.
            words = [
                Word(each.text, each.before, -each.right, each.bottom, -each.left, each.top) for each in words
            ]
            rules = [(-right, bottom, -left, top) for left, bottom, right, top in rules]
        return self._text(rows_of(words), rules).strip()

    def _text(self, rows: list[Row], rules: Sequence[Box]) -> str:
        parts, start = [], 0
        while start < len(rows):
            end = _table_end(rows, start)
            # A running head or foot has two phrases, and its page number may line up with a column.
            is_margin = (
                end == start + 1
                and len(rows[start]) < 3
                and (start or round(rows[0][0].top) == self._running_head)
            )
            above = None if is_margin or self._rows_since_table > _MAX_INTERRUPTION else self._table
            grid = (
                Grid(rows[start:end], rules, above, start <= self._rows_since_table)
                if any(map(_has_cells, rows[start:end]))
                else None
            )
            if grid and (gutter := grid.gutter()) is not None:
                for is_left in (True, False):
                    side = [
                        [each for each in row if (each.left < gutter) == is_left] for row in rows[start:end]
                    ]
                    parts.append("\n" + Layout()._text(list(filter(None, side)), rules))
                self._table = None
            elif grid and (text := grid.text()):
                parts.append(("\n\n" if start and not self._rows_since_table else "\n") + text)
                self._table, self._rows_since_table = grid, 0
            else:
                parts += map(_plain_text, rows[start:end])
                self._rows_since_table += end - start
                self._running_head = self._running_head if start else round(rows[0][0].top)
            start = end
        return "".join(parts)


def _plain_text(row: Row) -> str:
    breaks = [" " if one.is_level_with(other) else "\n" for one, other in pairwise(row)]
    return "".join(before + phrase.text for before, phrase in zip(["\n", *breaks], row, strict=True))


def _has_cells(row: Row) -> bool:
    """Whether phrases stand side by side, and are neither a list's item nor the words of a justified line."""
    if (
        len(row) > 5
        and sum(each.text[:1].isalpha() and not each.text[:1].isupper() for each in row) > len(row) / 2
    ):
        gaps = [other.left - one.right for one, other in pairwise(row)]
        if max(gaps) - min(gaps) < row[0].height / 5:
            return False
    if len(row) > 1 and _LIST_MARKER.fullmatch(row[0].text) and not has_figures(row):
        row = row[1:]
    return len(row) > 1 and max(phrase.left for phrase in row) >= min(phrase.right for phrase in row)


def _table_end(rows: list[Row], start: int) -> int:
    """The end of the table that starts at a row. A row that starts none ends after itself."""
    if not _has_cells(rows[start]):
        is_heading = start + 1 < len(rows) and _tops_a_heading(rows, start)
        return _table_end(rows, start + 1) if is_heading else start + 1
    end, in_body = start + 1, has_figures(rows[start])
    for at in range(start + 1, len(rows)):
        row, last = rows[at], rows[end - 1]
        if not -2 < _gap(rows[at - 1], row) < 3:
            break
        if _has_cells(row) or (is_figure(row[0].text) and abs(row[0].right - last[-1].right) < 3):
            if in_body and _starts_another(rows[start:end], rows[at - 1], row):
                break
            end, in_body = at + 1, in_body or has_figures(row)
        elif _runs_across(row, last) and (in_body or row[-1].left < last[0].right):
            break
    # The last row's label, or another of its cells, may go on below it.
    while end < len(rows) and end > start + 1 and _goes_on(rows[end - 1], rows[end]):
        end += 1
    return end


def _gap(above: Row, row: Row) -> float:
    """The space between two rows, in line heights."""
    return (min(each.bottom for each in above) - max(each.top for each in row)) / (row[0].height or 1)


def _runs_across(row: Row, cells: Row) -> bool:
    """Whether a phrase of the row covers the gap between two cells, as a line of prose does."""
    gaps = [(one.right, other.left) for one, other in pairwise(cells) if one.right <= other.left]
    return any(phrase.left < left and right < phrase.right for phrase in row for left, right in gaps)


def _goes_on(above: Row, row: Row) -> bool:
    return row[0].text[:1].islower() and -1 < _gap(above, row) < 0.5 and not _runs_across(row, above)


def _starts_another(table: list[Row], previous: Row, row: Row) -> bool:
    """Whether a row that follows rows of figures holds new headings, and not values that are words."""
    last = table[-1]
    if has_figures(row) or not has_figures(last):
        return False
    is_alike = len(row) == len(last) and row[0].overlap(last[0]) > 0 and not are_periods(row[1:])
    # The name of a group of rows may stand between two rows of one table, but a sentence does not.
    above = previous if is_alike and len(previous[0].words) < 8 else last
    usual = min((_gap(*pair) for pair in pairwise(table[-4:])), default=0)
    return _gap(above, row) > max(usual, 0.2) + 0.5 or (are_periods(row[-2:]) and row[0].left > last[0].right)


def _tops_a_heading(rows: list[Row], at: int) -> bool:
    """Whether a short line is the first of a column's heading, which is taller than those beside it."""
    for above, row in pairwise(rows[at : at + 4]):
        if len(above) > 1 or len(above[0].words) > 4 or not -1 < _gap(above, row) < 0.4:
            break
        if _has_cells(row):
            under = [cell for cell in row if cell.left < above[0].right and above[0].left < cell.right]
            is_short = all(len(each[0].words) < 3 for each in rows[at : rows.index(row, at)])
            is_stacked = (
                is_short and not has_figures(row) and not any(YEAR.match(cell.text) for cell in under)
            )
            is_heading = len(under) == 1 and (is_stacked or (len(row) == 2 and under[0] is row[1]))
            return is_heading and rows[at][0].left > 0.3 * row[-1].right
    return False
