"""Group positioned words into phrases, and phrases into the rows of a page."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean
from typing import TypeVar

from reread.documents.formats.notation import raised
from reread.documents.table_headers import is_figure

CELL_BREAK = "\t"  # as `Word.before`, a gap that may lie between two cells, although it is narrow
MAX_CELL_LINES = 12  # A taller stack of long lines is a column of the page.

_MAX_ROWS = 600  # A page with more is a map or a drawing.
_CELL_GAP = 0.9  # in line heights. A narrower gap is a space between words.
_SPACE = 0.33  # in line heights. No ordinary space is wider.
_CURRENCIES = {"$", "£", "¥"}
_FIGURE_ENDS = set("0123456789)%—")
_DECIMAL = re.compile(r"[-−($]*\d+([.,]\d+)+[)%]*")
_SUFFIXES = {")", "%", ")%", "%)"}


class Span:
    """Something with a left and a right edge."""

    __slots__ = ()
    left: float
    right: float

    @property
    def centre(self) -> float:
        return (self.left + self.right) / 2

    def overlap(self, other: "Span") -> float:
        """The width that the two share. If they share none, it is minus the distance between them."""
        return min(self.right, other.right) - max(self.left, other.left)

    def lines_up(self, other: "Span", tolerance: float) -> bool:
        """Whether the two have the same left edge, right edge or centre."""
        left, right = self.left - other.left, self.right - other.right
        return min(abs(left), abs(right), abs(left + right) / 2) < tolerance


@dataclass(slots=True)
class Word(Span):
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
class Phrase(Word):
    """Words on one line with no wide gap between them."""

    words: list[Word]


Box = tuple[float, float, float, float]  # left, bottom, right, top
Row = list[Phrase]
_W = TypeVar("_W", bound=Word)


def phrase_of(words: list[Word]) -> Phrase:
    first = words[0]
    text = first.text + "".join([f" {word.text}" if word.before else word.text for word in words[1:]])
    left, right = min(first.left, words[-1].left), max(first.right, words[-1].right)
    return Phrase(text, first.before, left, first.bottom, right, first.top, words)


def joined(lines: list[str]) -> str:
    """The lines of a cell as one. No space follows the hyphen of a word that is broken."""
    return (
        re.sub(r"(?<=\w-)\n", "", "\n".join(lines)).replace("\n", " ") if len(lines) > 1 else "".join(lines)
    )


def has_figures(row: Row) -> bool:
    """Whether a row has a value after its label."""
    return any(is_figure(phrase.text) for phrase in row[len(row) > 1 :])


def _phrases(words: Sequence[Word]) -> list[Phrase]:
    words = list(words)
    for at in [at for at, word in enumerate(words) if at and word.text in _CURRENCIES]:
        figure, sign = words[at - 1 : at + 1]  # A spreadsheet draws the sign after its figure.
        if sign.left < figure.left and sign.is_level_with(figure) and is_figure(figure.text):
            words[at - 1 : at + 1] = replace(sign, before=figure.before), replace(figure, before=" ")
    groups: list[list[Word]] = [[word] for word in words[:1]]
    for last, word in pairwise(words):
        height = max(last.top - last.bottom, word.top - word.bottom)
        gap = max(word.left - last.right, last.left - word.right)
        is_close = gap < height * (_SPACE if word.before == CELL_BREAK else _CELL_GAP)
        if is_close and last.text[-1:] in _FIGURE_ENDS:
            is_close = not (
                word.text in _CURRENCIES or (_DECIMAL.fullmatch(last.text) and _DECIMAL.fullmatch(word.text))
            )
        # Accountants set a currency sign at the far side of its cell, and a bracket in a cell of its own.
        is_sign = (len(groups[-1]) == 1 and last.text in _CURRENCIES and word.left > last.left) or (
            word.text in _SUFFIXES and last.text[-1:] in _FIGURE_ENDS and gap < height * 2
        )
        if (is_close or is_sign) and abs(word.bottom - last.bottom) < height * 0.6:
            groups[-1].append(word)
        else:
            groups.append([word])
    return [phrase_of(group) for group in groups]


def rows_of(words: Sequence[Word]) -> list[Row]:
    """Group phrases that stand side by side. A cell may have several lines, which come one after another."""
    rows: list[Row] = []
    low = high = 0.0
    for phrase in _phrases(words):
        last = rows[-1][-1] if rows else phrase
        is_in_row = bool(rows) and len(rows[-1]) > 1
        moves_right = phrase.left >= last.right and phrase.top > last.bottom - last.height / 2 * is_in_row
        if moves_right and (count := _rows_beside(rows, phrase)):
            if count > 1:
                rows[-count:] = [[earlier for row in rows[-count:] for earlier in row]]
                high = max(earlier.top for earlier in rows[-1])
        elif moves_right or not rows or not low < phrase.middle < high:
            rows.append([])
            low, high = phrase.bottom, phrase.top
        rows[-1].append(phrase)
        low, high = min(low, phrase.bottom), max(high, phrase.top)
    return _unstacked(_in_order(_unstacked(rows)))


def _unstacked(rows: list[Row]) -> list[Row]:
    return [line for row in rows for line in (lines_of(row) if _is_stack(row) else [row])]


def _in_order(drawn: list[Row]) -> list[Row]:
    """Move what was drawn late, such as a title or a footnote's mark, to its place among the other rows."""
    if len(drawn) > _MAX_ROWS:
        return drawn
    rows: list[Row] = []
    boxes: list[Word] = []
    lowest, last = math.inf, 0
    for row in drawn:
        box, at = _box(row), len(rows)
        is_value = all(is_figure(phrase.text) for phrase in row)
        if box.middle > lowest:
            places = (
                index
                for index, old in enumerate(boxes)
                if old.bottom < box.middle and old.left < box.right
                if box.left < old.right + old.height / 2 or (is_value and box.middle < old.top)
            )
            at = next(places, at)
        if at < len(rows) and box.middle < boxes[at].top and box.height < boxes[at].height * 1.5:
            rows[at] = _merged(rows[at], row)
            boxes[at] = _box(rows[at])
        else:
            if rows and -box.height < boxes[last].bottom - box.top < 3 * box.height:
                at = min(at, last + 1)  # It stays with the row that it follows.
            elif at < len(rows) and box.bottom - boxes[at].top < 6 * box.height:
                while at and boxes[at - 1].top < box.middle:  # A title goes above the headings too.
                    at -= 1
            rows.insert(at, row)
            boxes.insert(at, box)
        lowest, last = min(lowest, box.bottom), at
    return rows


def _box(row: Row) -> Word:
    if len(row) == 1:
        return row[0]
    lefts, bottoms, rights, tops = zip(*((p.left, p.bottom, p.right, p.top) for p in row), strict=True)
    return Word("", "", min(lefts), min(bottoms), max(rights), max(tops))


def _merged(row: Row, late: Row) -> Row:
    """The row with more phrases in it. A small, raised one belongs to the word before it."""
    words = [word for phrase in row for word in phrase.words]
    for phrase in late:
        before = [
            at for at, word in enumerate(words) if word.left < phrase.left and word.is_level_with(phrase)
        ]
        at = before[-1] + 1 if before else 0
        last, phrase.before = words[at - 1], " "
        if (
            at
            and phrase.bottom - last.bottom > last.height / 5
            and phrase.left - last.right < last.height / 3
        ):
            last.text, last.right = last.text + raised(phrase.text), phrase.right
        else:
            words.insert(at, phrase)
    return _phrases(words)


def _is_stack(row: Row) -> bool:
    """Whether a row is really several, which were drawn a column at a time."""
    if len(row) < 4 or max(each.bottom for each in row) < min(each.middle for each in row):
        return False
    figures = sorted((each for each in row if is_figure(each.text)), key=lambda each: each.left)
    is_stacked = any(other.left < one.right for one, other in pairwise(figures))
    return is_stacked or len(lines_of(row)) > MAX_CELL_LINES


def _rows_beside(rows: list[Row], phrase: Phrase) -> int:
    """How many of the last rows stand to the left of a phrase. It is 0 if the phrase starts a new block."""
    count = 0
    for row in reversed(rows):
        if row[0].middle > phrase.top or row[0].right > phrase.left:
            break
        count += 1
    stack = [row[0] for row in rows[-max(count, 1) :]]
    if phrase.bottom > stack[0].top + 5 * phrase.height:
        return 0
    if count > MAX_CELL_LINES and fmean(len(line.text) for line in stack) > 20:
        return 0
    return max(count, 1)


def lines_of(row: Sequence[_W]) -> list[list[_W]]:
    """Group words by their height on the page, from the top down and from left to right."""
    lines: list[list[_W]] = []
    for phrase in sorted(row, key=lambda phrase: -phrase.middle):
        if lines and phrase.is_level_with(lines[-1][0]):
            lines[-1].append(phrase)
        else:
            lines.append([phrase])
    return [sorted(line, key=lambda phrase: phrase.left) for line in lines]
