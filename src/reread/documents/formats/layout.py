"""Turn positioned words, from a PDF or from OCR, into text in which a table's cells keep their columns."""

import re
from bisect import insort
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple, TypeVar

from reread.documents.formats.tables import is_amount, row_text, table_text

CELL_BREAK = "\t"  # as `Word.before`, a gap that may lie between two cells, however narrow it is

_CELL_GAP = 0.9  # in line heights. A narrower gap is a space between words.
_MAX_CELL_LINES = 12  # A taller stack of long lines is a column of the page.
_MAX_COLUMNS = 64
_MAX_SPARSE_ROWS = 30  # rows in a run that fill only the first column
_MARGIN_ROWS = 2  # A running head or a page number may stand between a table and the page's edge.
_CURRENCIES = {"$", "£", "¥"}
_LIST_MARKER = re.compile(r"\W{1,2}|[(\[]?(\d+(\.\d+)*|[A-Za-z]|[ivxlcIVXLC]+)[.)\]]|\d+(\.\d+)+|\d{1,3}|o")


@dataclass(slots=True)
class Word:
    """Some text and its box. The y axis points up."""

    text: str
    before: str  # the space or line end between the previous word and this one
    left: float
    bottom: float
    right: float
    top: float

    @property
    def height(self) -> float:
        return self.top - self.bottom

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2

    def is_level_with(self, other: "Word") -> bool:
        return abs(self.middle - other.middle) < max(self.height, other.height) / 2


@dataclass(slots=True)
class _Phrase(Word):
    """Words on one line with no wide gap between them."""

    words: list[Word]


_W = TypeVar("_W", bound=Word)
_Row = list[_Phrase]


class _Column(NamedTuple):
    left: float
    right: float
    rows: int  # one bit for each row that fills it


@dataclass(frozen=True)
class OpenTable:
    """A table at the foot of a page, which may go on at the top of the next."""

    columns: list[_Column]
    header: str
    running_head: _Phrase | None  # the start of its page's first line, unless that is in the table


class Layout(NamedTuple):
    text: str
    continued: str  # the part of the text that goes on with the previous page's table
    header: str  # that table's header
    open_table: OpenTable | None


def lay_out(words: Sequence[Word], above: OpenTable | None = None) -> Layout:
    """Join words in the order given. Only the lines of a table are rearranged."""
    rows = _rows(_phrases(words))
    parts = []
    start, continued, open_table = 0, "", None
    header_above = above.header if above else ""
    while start < len(rows):
        header = start + _spans_columns(rows[start : start + 2])
        end, columns = _table_extent(rows, header)
        if above and start <= _MARGIN_ROWS and (table := _continuation(rows[start:end], columns, above)):
            continued, columns, first_row = table, above.columns, above.header
        else:
            table = _table_text(rows[start:end], columns, header - start) if len(columns) > 1 else ""
            first_row = table.partition("\n")[0]
        if table:
            is_open = len(rows) - end <= _MARGIN_ROWS and _is_header(first_row)
            open_table = OpenTable(columns, first_row, rows[0][0] if start else None) if is_open else None
            above = None
            parts.append("\n" + table)
        else:
            parts += (phrase.before + phrase.text for row in rows[start:end] for phrase in row)
        if table and end < len(rows):
            rows[end][0].before = "\n"
        start = end
    return Layout("".join(parts).replace(CELL_BREAK, " ").strip(), continued, header_above, open_table)


def _continuation(rows: list[_Row], columns: list[_Column], above: OpenTable) -> str:
    """The rows in the columns of the previous page's table, if they go on with it and have no header."""
    head = above.running_head
    if len(columns) < 2 or (len(rows) == 1 and head and abs(head.top - rows[0][0].top) < 0.5):
        return ""
    aligned = [
        next((at for at, old in enumerate(above.columns) if _lines_up(old, new)), -1) for new in columns
    ]
    if -1 in aligned or len(set(aligned)) < len(aligned):
        return ""
    cells = list(_cells(rows, above.columns))
    is_data = any(map(is_amount, cells[0][1:])) or not all(cells[0][1:])
    is_same_table = len(cells[0]) == above.header.count(" | ") + 1 and row_text(cells[0]) != above.header
    return table_text(cells) if is_data and is_same_table else ""


def _is_header(row: str) -> bool:
    """Two columns cannot be confused, and are often a list of terms or of contents with no header."""
    cells = row.removeprefix("| ").removesuffix(" |").split(" | ")
    return len(cells) > 2 and not any(map(is_amount, cells))


def _lines_up(one: _Column, other: _Column) -> bool:
    """Whether two columns have the same left edge, right edge or middle."""
    left, right = one.left - other.left, one.right - other.right
    return min(abs(left), abs(right), abs(left + right) / 2) < 2


def _phrase(words: list[Word]) -> _Phrase:
    first = words[0]
    text = first.text + "".join([word.before + word.text for word in words[1:]])
    left, right = min(first.left, words[-1].left), max(first.right, words[-1].right)
    return _Phrase(text, first.before, left, first.bottom, right, first.top, words)


def _phrases(words: Sequence[Word]) -> list[_Phrase]:
    groups: list[list[Word]] = [[word] for word in words[:1]]
    for last, word in pairwise(words):
        height = max(last.top - last.bottom, word.top - word.bottom)
        gap = max(word.left - last.right, last.left - word.right)
        is_close = gap < height * _CELL_GAP and word.before != CELL_BREAK
        # An accountant's currency sign stands at the far side of its cell.
        follows_currency = len(groups[-1]) == 1 and last.text in _CURRENCIES and word.left > last.right
        if (is_close or follows_currency) and abs(word.bottom - last.bottom) < height * 0.6:
            groups[-1].append(word)
        else:
            groups.append([word])
    return [_phrase(group) for group in groups]


def _rows(phrases: list[_Phrase]) -> list[_Row]:
    """Group phrases that stand side by side. A cell may have several lines, which come one after another."""
    rows: list[_Row] = []
    low = high = 0.0
    for phrase in phrases:
        last = rows[-1][-1] if rows else phrase
        moves_right = phrase.left >= last.right and phrase.top > last.bottom - last.height / 2
        if moves_right and (count := _rows_beside(rows, phrase)):
            if count > 1:
                rows[-count:] = [[earlier for row in rows[-count:] for earlier in row]]
                high = max(earlier.top for earlier in rows[-1])
        elif moves_right or not rows or not low < phrase.middle < high:
            rows.append([])
            low, high = phrase.bottom, phrase.top
        rows[-1].append(phrase)
        low, high = min(low, phrase.bottom), max(high, phrase.top)
    return rows


def _rows_beside(rows: list[_Row], phrase: _Phrase) -> int:
    """How many of the last rows stand to the left of a phrase. It is 0 if the phrase starts a new block."""
    count = 0
    for row in reversed(rows):
        if row[0].middle > phrase.top or row[0].right > phrase.left:
            break
        count += 1
    stack = [row[0] for row in rows[-max(count, 1) :]]
    if phrase.bottom > stack[0].top + 2 * phrase.height:
        return 0
    if count > _MAX_CELL_LINES and fmean(len(line.text) for line in stack) > 20:
        return 0
    return max(count, 1)


def _spans_columns(rows: list[_Row]) -> bool:
    """Whether the first of two rows holds headings that each stand over several columns of the second."""
    if len(rows) < 2 or len(rows[0]) < 2 or not _follows(*rows):
        return False
    upper, lower = (len(_widened([], row, 0) or []) for row in rows)
    return 1 < upper < lower - 1


def _follows(above: _Row, row: _Row) -> bool:
    return -2 < (min(phrase.bottom for phrase in above) - row[0].top) / (row[0].height or 1) < 3


def _table_extent(rows: list[_Row], start: int) -> tuple[int, list[_Column]]:
    """The end of the rows from `start` on whose phrases fall into the same columns, and those columns."""
    found = start + 1, _widened([], rows[start], 0) or []
    columns: list[_Column] | None = found[1]
    for end in range(start + 1, len(rows)):
        if not columns or len(columns) < 2 or not _follows(rows[end - 1], row := rows[end]):
            break
        if end > found[0] and _shares_a_column(columns, row):  # A caption and another table follow.
            break
        columns = _widened(columns, row := _split_at(columns, row), end - start)
        if columns and any(phrase.left > columns[0].right for phrase in row):
            found = end + 1, columns
        elif end - found[0] > (_MAX_SPARSE_ROWS if len(found[1]) > 2 else 3):
            break
    return found


def _shares_a_column(columns: list[_Column], row: _Row) -> bool:
    """Whether two phrases that stand side by side would fall into one column."""
    return any(
        column.left < one.right < other.left < column.right and one.is_level_with(other)
        for one, other in pairwise(row)
        for column in columns
    )


def _widened(columns: list[_Column], row: _Row, index: int) -> list[_Column] | None:
    """The columns with a row added, or None if a phrase runs across two that an earlier row keeps apart."""
    widened = list(columns)
    for phrase in row:
        left, right, rows = phrase.left, phrase.right, 0
        for column in [column for column in widened if column.left < right and left < column.right]:
            if columns and rows & column.rows:
                return None
            left, right, rows = min(left, column.left), max(right, column.right), rows | column.rows
            widened.remove(column)
        insort(widened, _Column(left, right, rows | 1 << index))
        if len(widened) > _MAX_COLUMNS:
            return None
    return widened


def _split_at(columns: list[_Column], row: _Row) -> _Row:
    """Separate the cells that are only a space apart, as a right-aligned number is from the text after it."""
    if len(row) == 1:
        return row
    phrases, lefts = [], [column.left for column in columns]
    for phrase in row:
        words = phrase.words
        cuts = [at for at in range(1, len(words)) if any(abs(words[at].left - left) < 0.5 for left in lefts)]
        phrases += [_phrase(words[low:high]) for low, high in pairwise([0, *cuts, len(words)])]
    return phrases


def lines_of(row: Sequence[_W]) -> list[list[_W]]:
    """Group words by their height on the page, from the top down and from left to right."""
    lines: list[list[_W]] = []
    for phrase in sorted(row, key=lambda phrase: -phrase.middle):
        if lines and phrase.is_level_with(lines[-1][0]):
            lines[-1].append(phrase)
        else:
            lines.append([phrase])
    return [sorted(line, key=lambda phrase: phrase.left) for line in lines]


def _cells(rows: list[_Row], columns: list[_Column]) -> Iterator[list[str]]:
    def by_column(phrases: _Row) -> list[list[str]]:
        cells: list[list[str]] = [[] for _ in columns]
        for phrase in phrases:
            overlaps = [min(each.right, phrase.right) - max(each.left, phrase.left) for each in columns]
            at = next((at for at, overlap in enumerate(overlaps) if overlap > 0), None)
            cells[overlaps.index(max(overlaps)) if at is None else at].append(phrase.text)
        return cells

    for row in rows:
        row = _split_at(columns, row)
        lines, whole = lines_of(row), by_column(row)
        # If no cell has just one line, the table was probably drawn a column at a time.
        is_one_row = any(len(cell) == 1 for cell in whole) and len(lines) <= _MAX_CELL_LINES and len(rows) > 1
        for cells in [whole] if is_one_row else map(by_column, lines):
            yield [" ".join(" ".join(cell).split()) for cell in cells]


def _table_text(rows: list[_Row], columns: list[_Column], header: int) -> str:
    """The rows as a table, or as columns of prose. The result is empty if they read well as they are."""
    grid = [list(column) for column in zip(*_cells(rows, columns), strict=True)]
    for index in range(len(grid) - 1, 0, -1):
        # A heading that is aligned left may not overlap its numbers, which are aligned right.
        heading, values = grid[index - 1], grid[index]
        cells = list(zip(heading, values, strict=True))
        if heading[header] and not values[header] and not any(map(all, cells)):
            grid[index - 1 : index + 1] = [[one or other for one, other in cells]]
    if len(grid) < 2 or len(grid[0]) < 2:
        return ""
    if all(map(_is_prose, grid)):
        return "\n".join(line for column in grid for line in column if line)
    if len(grid) == 2:
        is_list = all(_LIST_MARKER.fullmatch(cell) for cell in grid[0] if cell)
        if is_list or (all(grid[0]) and fmean(len(cell.split()) for cell in grid[0]) < 4):
            return ""
    return table_text(list(zip(*grid, strict=True)))


def _is_prose(column: list[str]) -> bool:
    """Whether the lines are long, and most continue a sentence."""
    lines = [line for line in column if line]
    if len(lines) < 3 or fmean(len(line.split()) for line in lines) < 4:
        return False
    return sum(line[0].islower() for line in lines[1:]) > len(lines[1:]) / 2
