"""The words of a PDF page with their boxes, and with powers, indices and symbol fonts written out."""

import ctypes
import math
import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import median
from typing import Any

from pypdfium2 import raw

from reread.documents.formats.layout import CELL_BREAK, SPACE, Box, Word, around
from reread.documents.formats.notation import from_symbol_font, lowered, raised
from reread.documents.formats.pdf import calls
from reread.support.json_text import whole_characters

BLACKED_OUT = "\uffff"  # stands for a character under a black box

Extent = tuple[int, int, Box]  # the indices at which a word's characters start and end, and its box

_RECT = struct.Struct("4f")
_TOUCHING = 0.06  # in line heights. A narrower gap is no space.
_SPACES = " \r\n\t\xa0\u2002-\u200a\uffff"
_PLAIN_WORD = (
    r"[(\"'“‘]?[A-Za-z][A-Za-z'’-]++[,.;:)\"”]*+|\$?\(?\d+(?:,\d{3})+(?:\.\d+)?\)?|\$?\d+\.\d+|\d{3,}"
)
# PDFium writes U+FFFE for a hyphen at the end of a line, and does not end the line.
_WORD = re.compile(
    rf"({_PLAIN_WORD})(?![^{_SPACES}])|\([\d,.]+\)(?=\$)"
    rf"|[^{_SPACES}\ufffe]+\ufffe?|\ufffe|\uffff(?:[ \uffff]*\uffff)?"
)
_LEADER = re.compile(r"\.(?: ?\.){4,}")  # dots that lead the eye from a label to its figure
_FOOTNOTE_MARK = re.compile(r"(\(\w\w?\),?)+")  # It may stand a space away from its word.
_TWO_CHARACTERS = re.compile(r"\S\s*\S")
_IDEOGRAPHS = re.compile("[\u3000-\u9fff]{2}")
_UPRIGHT = re.compile("[\u3000-\u9fff\uac00-\ud7af]")
_UNIDENTIFIED = re.compile("[\ue000-\uf8ff\ufffd]")
# PDFium maps the Symbol font of some files itself, and what it gives then must not be mapped again.
_SYMBOL_CODES = re.compile("(?![°±×÷µ¬®©])[A-Za-z\xa1-\xfe\uf020-\uf0ff]")
_GREEK = re.compile("[A-Za-z]")
_TICKS = re.compile("[¨û-þ\uf0a8\uf0fb-\uf0fe]")
# U+F0B7 is the Symbol font's bullet, also where the font has another name.
_PLAIN_CHARACTERS = dict.fromkeys(range(1, 32), "\ufffd") | {0: "", 0xFFFE: "-", 0xF0B7: "•"}
# PDFium gives the bare code for these characters of TeX's fonts. TeX draws ≠ as a slash over an equals sign.
_TEX_FONTS: dict[str, Mapping[int, str | int]] = {
    "CMSY": str.maketrans("0123456789", "′∞∈∋△▽\u0338↦∀∃"),
    "CMEX": dict(enumerate("()[]⌊⌋⌈⌉{}⟨⟩|‖/\\()()[]⌊⌋⌈⌉{}⟨⟩/\\()[]"))
    | str.maketrans("PXQYRZpqrs", "∑∑∏∏∫∫√√√√"),
}


@dataclass(slots=True)
class _Run(Word):
    """Characters of one word that have one size and baseline."""

    index: int  # of the first character


def page_characters(text_page: Any) -> str:
    """The page's text, with each character at the index that PDFium knows it by."""
    count, text = text_page.count_chars(), text_page.get_text_range()
    if len(text) == count:
        return str(text)
    codes = (raw.FPDFText_GetUnicode(text_page.raw, index) for index in range(count))
    return "".join("\ufffe" if code == 2 else chr(min(code, 0x10FFFF)) for code in codes)


def quarter_turns(text_page: Any, text: str) -> int:
    """How many quarter turns anticlockwise make most of the page's lines run across."""
    turns = []
    for index in range(0, len(text), len(text) // 15 + 1):
        if not (pair := _TWO_CHARACTERS.search(text, index)):
            break
        first, second = pair.start(), pair.end() - 1
        turn = round(raw.FPDFText_GetCharAngle(text_page.raw, first) / (math.pi / 2)) % 4
        if not turn and _UPRIGHT.match(text, first):  # These stay upright in lines that run down the page.
            one, other = (text_page.get_charbox(at, loose=True) for at in (first, second))
            turn = int(abs(one[0] - other[0]) < (one[3] - one[1]) / 2 < one[3] - other[3])
        turns.append(turn)
    return max(turns, key=turns.count, default=0)


class TextLayer:
    """`words` are in PDFium's order. Their boxes are turned so that the page's lines run across.

    `text` is the page's characters, with those that are hidden masked.
    """

    def __init__(self, text_page: Any, text: str, turns: int) -> None:
        self.extents: list[Extent] = []
        self._page, self._turns = text_page.raw, turns
        self._rect = (ctypes.c_float * 4)()
        self._name = ctypes.create_string_buffer(128)
        self._askew: tuple[int, Box, Box] | None = None  # the runs up to the last such word, and its ends
        self._unmapped = 0
        self._fonts_embedded: set[bool] = set()
        text = _LEADER.sub(lambda match: " " * len(match[0]), text)
        matches = list(_WORD.finditer(text))
        # Most programs draw each space, so a gap without one lies between two cells. TeX draws none.
        ends = [match.end() for match in matches[:: len(matches) // 40 + 1]]
        drawn = sum(not calls.char_is_generated(self._page, end) for end in ends)
        self._draws_spaces = drawn >= len(ends) / 10
        runs = self._runs(text, matches)
        self.words = _with_drop_caps(self._joined(runs))
        self.lacks_fonts = self._fonts_embedded == {False}  # The unmapped words cannot even be drawn.
        self.unmapped = self._unmapped / (len(matches) or 1)

    def upright(self, box: Box) -> Box:
        """Turn a box on the page as the words' boxes were turned."""
        return _turned(box, self._turns)

    def on_page(self, box: Box) -> Box:
        """Turn a word's box back."""
        return _turned(box, -self._turns % 4)

    def _box(self, index: int) -> Box:
        calls.char_box(self._page, index, self._rect)
        left, top, right, bottom = _RECT.unpack(self._rect)
        return self.upright((left, bottom, right, top)) if self._turns else (left, bottom, right, top)

    def _runs(self, text: str, matches: list[re.Match[str]]) -> list[_Run]:
        runs: list[_Run] = []
        page, box_at, extents = self._page, self._box, self.extents
        end, last = 0, (math.inf, 0.0, math.inf, 0.0)
        for match in matches:
            start, stop = match.span()
            first = box_at(start)
            before, gap, height = text[end:start], first[0] - last[2], first[3] - first[1]
            if before != " " or not height * _TOUCHING <= gap < height * SPACE:
                before = self._separator(text, end, start, last, first)
            end, last = stop, box_at(stop - 1)
            is_unmapped = calls.char_is_unmapped(page, start) == 1
            # Most words are letters or a figure in one font, and need no look at each character.
            if match[1] and not is_unmapped and -0.01 < first[3] - last[3] < 0.01:
                extents.append((start, end, (first[0], first[1], last[2], first[3])))
                runs.append(_Run(match[1], before, first[0], first[1], last[2], first[3], start))
            elif text[start] == BLACKED_OUT:
                runs.append(_Run("[blacked out]", before, first[0], first[1], last[2], first[3], start))
            else:
                self._add_word(
                    runs, _Run(match[0], before, *around([first, last]), start), first, last, is_unmapped
                )
        return runs

    def _add_word(self, runs: list[_Run], word: _Run, first: Box, last: Box, is_unmapped: bool) -> None:
        """Add the runs of a word that may change its font, its size or its direction."""
        start = word.index
        self.extents.append((start, start + len(word.text), (word.left, word.bottom, word.right, word.top)))
        is_askew = self._is_askew(start, first, last)
        for run in [_standing(word, first)] if is_askew else self._split(word.text, start, word.before):
            shown = self._shown(run)
            is_unmapped = (is_unmapped and shown == run.text) or bool(_UNIDENTIFIED.search(shown))
            run.text = shown
            runs.append(run)
        if is_askew:
            if self._askew and self._askew[0] == len(runs) - 1 and _goes_on(*self._askew[1:], first):
                rest = runs.pop()
                runs[-1].text += " " * bool(word.before) + rest.text
            self._askew = len(runs), first, last
        if is_unmapped:
            self._unmapped += 1
            font = raw.FPDFTextObj_GetFont(raw.FPDFText_GetTextObject(self._page, start))
            self._fonts_embedded.add(raw.FPDFFont_GetIsEmbedded(font) == 1)

    def _separator(self, text: str, start: int, end: int, last: Box, first: Box) -> str:
        """What stands between two words, as `Word.before`. PDFium adds spaces that are not drawn."""
        if start == end:
            return {"\ufffe": "\n", ")": " "}.get(text[start - 1 : start], "")
        is_drawn = any(not calls.char_is_generated(self._page, at) for at in range(start, end))
        if start and not is_drawn:
            sides = text[start - 1] + text[end]
            # Ideographs need no spaces, and the box of an f or a j may reach across one.
            reach = 0.5 if _IDEOGRAPHS.match(sides) else 0 if {*sides} & {*"fj$"} else _TOUCHING
            if max(abs(first[1] - last[1]), abs(first[0] - last[2])) < (first[3] - first[1]) * reach:
                return ""
        if "\n" in text[start:end]:
            return "\n"
        return CELL_BREAK if self._draws_spaces and not is_drawn else " "

    def _is_askew(self, index: int, first: Box, last: Box) -> bool:
        """Whether a word runs in another direction than the page's lines, as a column's heading may."""
        rise, run = abs(first[1] + first[3] - last[1] - last[3]), abs(first[0] + first[2] - last[0] - last[2])
        if first != last and rise < run / 2:
            return False
        angle = raw.FPDFText_GetCharAngle(self._page, index)
        if not angle and self._turns == 1:  # an upright character, in a line that runs down the page
            return first != last and rise > run
        return math.cos(angle - self._turns * math.pi / 2) < 0.87 or (
            rise > 4 * run and rise > 3 * (first[3] - first[1])
        )

    def _split(self, word: str, start: int, before: str) -> list[_Run]:
        runs: list[_Run] = []
        for index, character in enumerate(word, start):
            left, bottom, right, top = self._box(index)
            run = runs[-1] if runs else None
            if run and abs(top - run.top) + abs(bottom - run.bottom) < (top - bottom) * 0.04:
                run.text += character
                run.left, run.right = min(run.left, left), max(run.right, right)
            elif run and ("\ud800" <= character <= "\udfff" and "\ud800" <= run.text[-1] < "\udc00"):
                run.text += character
            else:
                runs.append(_Run(character, "" if run else before, left, bottom, right, top, index))
        return runs

    def _shown(self, run: _Run) -> str:
        text = run.text
        if not (text.isdigit() and len(text) > 2):
            raw.FPDFText_GetFontInfo(self._page, run.index, self._name, len(self._name), None)
            font = self._name.value.decode("latin-1")
            if table := _TEX_FONTS.get(font.rpartition("+")[2][:4]):
                text = text.translate(table)
            elif "OpenSymbol" in font:  # LibreOffice draws Symbol and Wingdings so, and keeps their codes.
                text = _GREEK.sub(lambda match: from_symbol_font(match[0], "Symbol"), text)
                text = _TICKS.sub(lambda match: from_symbol_font(match[0], "Wingdings"), text)
            elif "symbol" in font.lower():
                text = _SYMBOL_CODES.sub(lambda match: from_symbol_font(match[0], font), text)
            else:
                text = from_symbol_font(text, font)
        return whole_characters(text).translate(_PLAIN_CHARACTERS).replace("\u0338=", "≠")

    def _joined(self, runs: list[_Run]) -> list[Word]:
        """Join each run to the word that it belongs to, and mark it if it is raised or lowered."""
        words: list[Word] = []
        base, index = None, 0
        while index < len(runs):
            run, index = runs[index], index + 1
            if base is None:
                words.append(base := run)
                continue
            if (
                run.before
                and run.top == base.top
                and run.bottom == base.bottom
                and base.text[-1:] != "\u0338"
            ):
                words.append(base := run)
                continue
            word = words[-1]
            is_smaller = run.top - run.bottom < (base.top - base.bottom) * 0.95
            reach = 0.6 if is_smaller and _FOOTNOTE_MARK.fullmatch(run.text) else 0.15
            touches = -base.height < run.left - word.right < base.height * reach if is_smaller else False
            if touches and not _is_drop_cap(base, run) and (shift := self._shift(base, run)):
                while index < len(runs) and _continues(run, runs[index]):
                    run.text, run.right = (
                        run.text + runs[index].before.strip("\n") + runs[index].text,
                        runs[index].right,
                    )
                    index += 1
                word.text += raised(run.text) if shift > 0 else lowered(run.text)
                if index < len(runs) and runs[index].is_level_with(base) and "\n" in runs[index].before:
                    runs[index].before = " " if runs[index].left - run.right > base.height * 0.15 else ""
            elif word.text.endswith("\u0338") and run.text.startswith("="):
                word.text = word.text[:-1] + "≠" + run.text[1:]
            elif (
                not (run.before or _is_drop_cap(base, run))
                and abs(run.left - word.right) < base.height
                and run.is_level_with(base)
            ):
                word.text += run.text
                base = run
            else:
                words.append(base := run)
                continue
            word.right = max(word.right, run.right)
        return words

    def _shift(self, base: _Run, run: _Run) -> int:
        """1 if `run` is a superscript of `base`, -1 if it is a subscript, and otherwise 0."""
        (baseline, size), (own_baseline, own_size) = self._metrics(base.index), self._metrics(run.index)
        rise = (own_baseline - baseline) / (size or 1)
        if own_size > size * 0.9:
            return 0
        return 1 if 0.15 < rise < 0.8 else -1 if -0.6 < rise < -0.06 else 0

    def _metrics(self, index: int) -> tuple[float, float]:
        """A character's baseline, and its size as drawn."""
        x, y, matrix = ctypes.c_double(), ctypes.c_double(), raw.FS_MATRIX()
        raw.FPDFText_GetCharOrigin(self._page, index, x, y)
        raw.FPDFText_GetMatrix(self._page, index, matrix)
        size = raw.FPDFText_GetFontSize(self._page, index) * math.hypot(matrix.c, matrix.d)
        return self.upright((x.value, y.value, x.value, y.value))[1], size


def _turned(box: Box, turns: int) -> Box:
    for _ in range(turns):
        box = -box[3], box[0], -box[1], box[2]
    return box


def _standing(word: _Run, first: Box) -> _Run:
    """A word that runs up or down, as a small one that stands at its foot, above its column."""
    centre, size = (first[0] + first[2]) / 2, (first[2] - first[0]) / 2
    box = centre - size / 2, word.bottom, centre + size / 2, word.bottom + size
    return _Run(word.text, word.before or " ", *box, word.index)


def _goes_on(start: Box, end: Box, first: Box) -> bool:
    """Whether a character follows the word from `start` to `end`, in a line that does not run across."""
    size, across, up = first[2] - first[0], abs(first[0] - end[0]), first[1] - end[1]
    return up * (end[1] - start[1]) >= 0 and across < min(size * 1.5, abs(up) * 1.5) and abs(up) < 2 * size


def _with_drop_caps(words: list[Word]) -> list[Word]:
    """Join each drop cap to the rest of its word. A browser draws it before everything else on the page."""
    letters = [word for word in words if len(word.text) == 1 and word.text.isupper()]
    usual = median([word.top - word.bottom for word in words]) if letters else 0
    for letter in [word for word in letters if word.height > usual * 1.8][:20]:
        if rest := next((word for word in words if _is_drop_cap(letter, word)), None):
            index = words.index(letter)
            is_next = index + 1 < len(words) and words[index + 1] is rest
            is_a_word = is_next and rest.before == " " and letter.text in "AIO"
            rest.text, rest.left = letter.text + " " * is_a_word + rest.text, letter.left
            rest.before = letter.before if is_next else rest.before
            del words[index]
    return words


def _is_drop_cap(letter: Word, rest: Word) -> bool:
    if len(letter.text) > 1 or not letter.text.isupper() or not rest.text[:1].isalpha():
        return False
    is_large = letter.height > rest.height * 1.8 and letter.middle < rest.middle < letter.top
    return is_large and abs(rest.left - letter.right) < rest.height


def _continues(script: Word, run: Word) -> bool:
    is_alike = abs(run.middle - script.middle) < script.height * 0.2 and run.height < script.height * 1.15
    return is_alike and abs(run.left - script.right) < script.height * 0.4
