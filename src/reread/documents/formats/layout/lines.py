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
SPACE = 0.33  # in line heights. No ordinary space is wider.
_CURRENCIES = {"$", "£", "¥"}
_FIGURE_ENDS = set("0123456789)%—Xx✓✔✗✘●")
_DECIMAL = re.compile(r"[-−($]*\d+([.,]\d+)+[)%]*")
_LETTER = re.compile(r"[^\W\d_]")
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_THOUSANDS = re.compile(r"\d{3}\b")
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


def around(boxes: Sequence[Box]) -> Box:
    lefts, bottoms, rights, tops = zip(*boxes, strict=True)
    return min(lefts), min(bottoms), max(rights), max(tops)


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
        # Most words follow a letter on their line, an ordinary space away.
        is_plain = (
            word.bottom == last.bottom and 0 < word.left - last.right < (word.top - word.bottom) * SPACE
        )
        if (is_plain and last.text[-1:] not in _FIGURE_ENDS) or _is_in_phrase(groups[-1], word):
            groups[-1].append(word)
        else:
            groups.append([word])
    return [phrase_of(group) for group in groups]


def _is_in_phrase(words: list[Word], word: Word) -> bool:
    last = words[-1]
    height = max(last.top - last.bottom, word.top - word.bottom)
    if abs(word.bottom - last.bottom) >= height * 0.6:
        return False
    # Accountants set a currency sign at the far side of its cell, and a bracket in a cell of its own.
    if len(words) == 1 and last.text in _CURRENCIES and word.left > last.left:
        return True
    gap = max(word.left - last.right, last.left - word.right)
    if last.text[-1:] in _FIGURE_ENDS:
        if word.text in _SUFFIXES:
            return gap < height * 2
        is_typed_space = abs(gap * len(word.text) - (word.right - word.left)) < height / 50
        if _is_next_value(last.text, word.text, gap > height * SPACE and not is_typed_space):
            return False
    return gap < height * (SPACE if word.before == CELL_BREAK else _CELL_GAP)


def _is_next_value(last: str, word: str, is_wide: bool) -> bool:
    """Whether a word starts another cell, although it is close to the figure before it."""
    if word in _CURRENCIES or (_DECIMAL.fullmatch(last) and _DECIMAL.fullmatch(word)):
        return True
    is_thousands = last.isdigit() and _THOUSANDS.match(word)
    return is_wide and is_figure(last) and is_figure(word) and not is_thousands


def rows_of(words: Sequence[Word]) -> list[Row]:
    """Group phrases that stand side by side. A cell may have several lines, which come one after another."""
    rows: list[Row] = []
    low = high = 0.0
    for phrase in _phrases(words):
        last = rows[-1][-1] if rows else phrase
        is_in_row = bool(rows) and len(rows[-1]) > 1
        moves_right = (
            rows and phrase.left >= last.right and phrase.top > last.bottom - last.height / 2 * is_in_row
        )
        if moves_right and (count := _rows_beside(rows, phrase)):
            if count > 1:
                rows[-count:] = [[earlier for row in rows[-count:] for earlier in row]]
                high = max(earlier.top for earlier in rows[-1])
        elif moves_right or not rows or not low < phrase.middle < high:
            rows.append([])
            low, high = phrase.bottom, phrase.top
        rows[-1].append(phrase)
        low, high = min(low, phrase.bottom), max(high, phrase.top)
    return list(map(_along_the_line, _unstacked(_in_order(_unstacked(rows)))))


def is_right_to_left(text: str) -> bool:
    return (
        bool(_RIGHT_TO_LEFT.search(text))
        and len(_RIGHT_TO_LEFT.findall(text)) > len(_LETTER.findall(text)) / 2
    )


def _along_the_line(row: Row) -> Row:
    """Sort the phrases of one line, since a correction is drawn after the words around it."""
    if all(one.left <= other.left for one, other in pairwise(row)) or len(lines_of(row)) > 1:
        return row
    is_one_direction = not any(is_right_to_left(each.text) for each in row)
    return (
        _phrases([word for phrase in lines_of(row)[0] for word in phrase.words]) if is_one_direction else row
    )


def _unstacked(rows: list[Row]) -> list[Row]:
    return [line for row in rows for line in (lines_of(row) if _is_stack(row) else [row])]


def _in_order(drawn: list[Row]) -> list[Row]:
    """Move what was drawn late, such as a title or a footnote's mark, to its place among the other rows."""
    if len(drawn) > _MAX_ROWS:
        return drawn
    rows: list[Row] = []
    boxes: list[Word] = []
    lowest, at = math.inf, 0
    for row in drawn:
        box = _box(row)
        below = _first_below(row, box, boxes) if box.middle > lowest else None
        if below is not None and box.middle < boxes[below].top and box.height < boxes[below].height * 1.5:
            at = below
            rows[at] = _merged(rows[at], row)
            boxes[at] = _box(rows[at])
        else:
            follows = rows and -box.height < boxes[at].bottom - box.top < 3 * box.height
            at = at + 1 if follows else len(rows) if below is None else _place_above(box, boxes, below)
            rows.insert(at, row)
            boxes.insert(at, box)
        lowest = min(lowest, box.bottom)
    return rows


def _first_below(row: Row, box: Word, boxes: list[Word]) -> int | None:
    """The index of the first box that is under a row or level with it, in the same column of the page."""
    is_value = all(is_figure(phrase.text) for phrase in row)
    for at, old in enumerate(boxes):
        is_beside = box.left < old.right + old.height / 2 or (is_value and box.middle < old.top)
        if old.bottom < box.middle and old.left < box.right and is_beside:
            if len(row) == 1 and box.height > old.height * 3 and box.bottom < old.top:
                return None  # A watermark must not cut the text that it lies across.
            # A footer that was drawn before the text above it shows nothing about the order.
            if _is_near(box, old) or not any(later.bottom > old.top for later in boxes[at:]):
                return at
    return None


def _place_above(box: Word, boxes: list[Word], below: int) -> int:
    """Where a row goes that stands above an earlier one. A title goes above a table's headings too."""
    at = below
    while at and _is_near(box, boxes[below]) and boxes[at - 1].top < box.middle:
        at -= 1
    return at


def _is_near(above: Word, below: Word) -> bool:
    return above.bottom - below.top < 6 * above.height


def _box(row: Row) -> Word:
    if len(row) == 1:
        return row[0]
    return Word("", "", *around([(each.left, each.bottom, each.right, each.top) for each in row]))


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
