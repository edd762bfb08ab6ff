"""The words of a PDF page with their boxes, and with powers, indices and symbol fonts written out."""

import ctypes
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import median
from typing import Any

from pypdfium2 import raw

from reread.documents.formats.layout import CELL_BREAK, Box, Word
from reread.documents.formats.notation import from_symbol_font, lowered, raised
from reread.support.json_text import whole_characters

# PDFium writes U+FFFE for a hyphen at the end of a line, and does not end the line.
_WORD = re.compile(r"[^ \r\n\t\xa0\u2002-\u200a\ufffe]+\ufffe?|\ufffe")
_PLAIN_WORD = re.compile(r"[(\"'“‘]?[A-Za-z][A-Za-z'’-]+[,.;:)\"”\ufffe]*")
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


class TextLayer:
    """`words` are in PDFium's order. Their boxes are turned so that the page's text is upright."""

    def __init__(self, text_page: Any) -> None:
        self._page = text_page.raw
        self._rect = raw.FS_RECTF()
        self._name = ctypes.create_string_buffer(128)
        count = text_page.count_chars()
        text = text_page.get_text_range()
        if len(text) != count:  # Each character must stand at its own index.
            codes = (raw.FPDFText_GetUnicode(self._page, index) for index in range(count))
            text = "".join("\ufffe" if code == 2 else chr(min(code, 0x10FFFF)) for code in codes)
        matches = list(_WORD.finditer(text))
        angles = [
            raw.FPDFText_GetCharAngle(self._page, match.start())
            for match in matches[:: len(matches) // 9 + 1]
        ]
        turns = [round(angle / (math.pi / 2)) % 4 for angle in angles]
        self._turns = max(turns, key=turns.count, default=0)
        self._unmapped = 0
        self._drawn_spaces = 0
        self._fonts_embedded: set[bool] = set()
        runs = self._runs(text, matches)
        # Most programs draw each space, so a gap without one lies between two cells. TeX draws none.
        if self._drawn_spaces < len(matches) / 10:
            for run in runs:
                run.before = run.before.replace(CELL_BREAK, " ")
        self.words = _with_drop_caps(self._joined(runs))
        self.lacks_fonts = self._fonts_embedded == {False}  # The unmapped words cannot even be drawn.
        self.unmapped = self._unmapped / (len(matches) or 1)

    def upright(self, box: Box) -> Box:
        """Turn a box on the page as the words' boxes were turned."""
        for _ in range(self._turns):
            box = -box[3], box[0], -box[1], box[2]
        return box

    def _box(self, index: int) -> Box:
        rect = self._rect
        raw.FPDFText_GetLooseCharBox(self._page, index, rect)
        box = rect.left, rect.bottom, rect.right, rect.top
        return self.upright(box) if self._turns else box

    def _runs(self, text: str, matches: list[re.Match[str]]) -> list[_Run]:
        runs, end = [], 0
        for match in matches:
            word, start = match[0], match.start()
            before = text[end:start]
            if before == " " and raw.FPDFText_IsGenerated(self._page, end):
                before = CELL_BREAK
            elif "\n" in before or (not before and text[end - 1 : end] == "\ufffe"):
                before = "\n"
            elif before:
                before = " "
                self._drawn_spaces += 1
            end = match.end()
            first, last = self._box(start), self._box(end - 1)
            is_unmapped = raw.FPDFText_HasUnicodeMapError(self._page, start) == 1
            # Most words are letters in one font, and need no look at each character.
            if abs(first[3] - last[3]) < 0.01 and not is_unmapped and _PLAIN_WORD.fullmatch(word):
                runs.append(
                    _Run(word.replace("\ufffe", "-"), before, first[0], first[1], last[2], first[3], start)
                )
                continue
            for run in self._split(word, start, before):
                shown = self._shown(run)
                is_unmapped = (is_unmapped and shown == run.text) or bool(_UNIDENTIFIED.search(shown))
                run.text = shown
                runs.append(run)
            if is_unmapped:
                self._unmapped += 1
                font = raw.FPDFTextObj_GetFont(raw.FPDFText_GetTextObject(self._page, start))
                self._fonts_embedded.add(raw.FPDFFont_GetIsEmbedded(font) == 1)
        return runs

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
            word = words[-1]
            is_smaller = run.top - run.bottom < (base.top - base.bottom) * 0.95
            touches = -base.height < run.left - word.right < base.height * 0.15 if is_smaller else False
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


def _with_drop_caps(words: list[Word]) -> list[Word]:
    """Join each drop cap to the rest of its word. A browser draws it before everything else on the page."""
    usual = median(word.height for word in words) if words else 0
    for letter in [word for word in words if len(word.text) == 1 and word.height > usual * 1.8][:20]:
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
