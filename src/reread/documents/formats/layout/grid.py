"""Cut the rows of one table into cells, and write them as text."""

import re
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean, median

from reread.documents.formats.layout.columns import MAX_COLUMNS, find_columns, fit_under, pieces
from reread.documents.formats.layout.headings import column_names, count_headings
from reread.documents.formats.layout.lines import Box, Row, joined, lines_of
from reread.documents.formats.tables import table_text
from reread.documents.table_headers import is_figure

_UNFINISHED = re.compile(r"(?:[,;–—-]|\b(?:and|or|of|to|for|from|in|on|by|at|with|the)|\([^)]*)\Z")

_Cells = list[Row]  # the phrases in each column of a row


class Grid:
    """A table's headings, as one row, and its other rows. `above` is a table that it may continue."""

    def __init__(
        self, rows: list[Row], rules: Sequence[Box], above: "Grid | None", is_new_page: bool
    ) -> None:
        count = count_headings(rows)
        lines = lines_of([phrase for row in rows[:count] for phrase in row])
        self._fullest = max(reversed(lines), key=len, default=[])
        self._first, self._rows, self._rules = rows[0], rows[count:], rules
        self._columns = find_columns(self._fullest, self._rows)
        self._names: list[str] = column_names(lines, self._columns, rules) if self._columns else []
        if (
            above
            and any(above._names)
            and not lines
            and fit_under(self._columns, above._columns, is_new_page)
        ):
            self._columns, self._names = above._columns, above._names

    def gutter(self) -> float | None:
        """Where two tables that stand side by side meet. Each has its own title, headings or frame."""
        columns = self._columns
        if not 4 <= len(columns) <= MAX_COLUMNS or len(self._rows) < 2:
            return None
        gaps = [other.left - one.right for one, other in pairwise(columns)]
        at = max(range(2, len(columns) - 1), key=lambda at: gaps[at - 1])
        left, right = columns[at - 1].right, columns[at].left
        labels = [phrase for row in self._rows for phrase in row if columns[at].overlap(phrase) > 0]
        if gaps.pop(at - 1) < 1.5 * median(gaps) or any(is_figure(label.text) for label in labels):
            return None
        has_titles = (
            len(self._first) == 2 and self._first[0].left < columns[0].right and self._first[1].left > left
        )
        low, high = self._rows[-1][0].bottom, self._first[0].top
        rules = [rule for rule in self._rules if low < rule[1] < high]
        is_framed = all(
            any(rule[0] < one.right and other.left < rule[2] for rule in rules)
            for one, other in (columns[:2], columns[at : at + 2])
        )
        is_framed &= not any(rule[0] < left and right < rule[2] for rule in rules)
        is_repeated = self._names[0] == self._names[at] != ""
        return (left + 3 * right) / 4 if has_titles or is_framed or is_repeated else None

    def text(self) -> str:
        """The rows as a table, or as columns of prose. The result is empty if they read well as they are."""
        if not 1 < len(self._columns) <= MAX_COLUMNS:
            return ""
        body = [cells for row in self._rows for cells in self._cut(row)]
        rows = [self._names] * any(self._names) + [list(map(_text, cells)) for cells in body]
        columns = list(zip(*rows, strict=True))
        if len(rows) > 1 and all(map(_is_prose, columns)):
            return "\n".join(line for column in columns for line in column if line)
        if len(rows) < 2 or not self._is_table(body):
            return ""
        return table_text([self._names, *(list(map(_text, cells)) for cells in self._unwrapped(body))])

    def _cells(self, row: Row) -> _Cells:
        cells: _Cells = [[] for _ in self._columns]
        for phrase in row:
            for under, piece in pieces(phrase, self._columns):
                if len(under) > 1 and is_figure(piece.text):  # Its sign may reach into the column before.
                    under.sort(key=lambda at: -self._columns[at].overlap(piece))
                cells[under[0]].append(piece)
        return cells

    def _cut(self, row: Row) -> list[_Cells]:
        """The cells of a row. A table that was drawn a column at a time is one row so far."""
        cells = self._cells(row)
        is_whole = len(self._rows) == 1 and not (any(self._names) and 1 in map(len, cells))
        return [self._cells(line) for line in lines_of(row)] if is_whole else [cells]

    def _is_table(self, body: list[_Cells]) -> bool:
        """Whether the cells hold figures, or else line up, as the words of justified prose do not."""
        values = [_text(cell) for cells in body for cell in cells[1:] if cell]
        if sum(map(is_figure, values)) > len(values) / 4:
            return True
        if sum(not any(cells[1:]) for cells in body) > len(body) / 2:
            return False
        rows = [self._cells(self._fullest), *body] if len(body) == 1 else body
        labels, *others = ([cell[0] for cell in column if cell] for column in zip(*rows, strict=True))
        if len(others) == 1 and len(labels) == len(rows) and fmean(len(each.words) for each in labels) < 4:
            return False  # These are the fields of a form.
        pairs = [one.lines_up(other, one.height / 4) for column in others for one, other in pairwise(column)]
        return sum(pairs) > 0.7 * len(pairs)

    def _unwrapped(self, body: list[_Cells]) -> list[_Cells]:
        """The rows, with each line of a wrapped cell joined to the row that has its figures."""
        rows = body[:1]
        for cells in body[1:]:
            if (
                _is_tail(rows[-1], cells)
                if any(rows[-1][1:])
                else self._is_label_start(rows[-1][0], cells[0])
            ):
                rows[-1] = [one + other for one, other in zip(rows[-1], cells, strict=True)]
            else:
                rows.append(cells)
        return rows

    def _is_label_start(self, above: Row, label: Row) -> bool:
        """Whether a line without figures is the start of the label below it, and no heading of a group."""
        if not above or above[-1].text.endswith(":"):
            return False
        if not label:
            return True
        line, word = above[-1], label[0].words[0]
        is_full = line.right + word.right - word.left + 2 * word.height > self._columns[1].left
        is_cased = word.text[:1].islower() and not above[0].text[:1].islower()
        is_unfinished = is_cased or _UNFINISHED.search(line.text) or (is_full and len(line.words) > 3)
        return bool(is_unfinished) and line.bottom - word.top < word.height * 0.6


def _text(cell: Row) -> str:
    return joined([phrase.text for phrase in cell])


def _is_tail(above: _Cells, cells: _Cells) -> bool:
    """Whether a line holds only the ends of cells that start in the row above."""
    return not (cells[0] and any(cells[1:])) and all(
        start
        and not is_figure(end[0].text)
        and start[-1].bottom - end[0].top < end[0].height * 0.6
        and (end[0].text[:1].islower() or (not cells[0] and len(start[-1].words) > 5))
        for start, end in zip(above, cells, strict=True)
        if end
    )


def _is_prose(column: tuple[str, ...]) -> bool:
    """Whether the lines are long, and most continue a sentence."""
    lines = [line for line in column if line]
    if len(lines) < 3 or fmean(len(line.split()) for line in lines) < 4:
        return False
    return sum(line[0].islower() for line in lines[1:]) > len(lines[1:]) / 2
