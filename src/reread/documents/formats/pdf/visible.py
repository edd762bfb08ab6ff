"""Load the text of a PDF page as a reader sees it: upright, drawn once, and without what is hidden."""

import re
from collections import Counter
from typing import Any

from reread.documents.formats.pdf.hidden import HiddenText
from reread.documents.formats.pdf.objects import PageObjects
from reread.documents.formats.pdf.repeats import has_repeats, remove_repeats
from reread.documents.formats.pdf.words import TextLayer, page_characters, quarter_turns
from reread.documents.read_context import ReadContext

_LETTER = re.compile(r"[^\W_]")
_MAX_ROUNDS = 6


class VisibleText:
    def __init__(self, page: Any, objects: PageObjects, context: ReadContext) -> None:
        self._page, self._hidden = page, HiddenText(page, objects)
        self._text_page = page.get_textpage()
        context.spend(self._text_page.count_chars())
        self._text = whole = page_characters(self._text_page)
        self._turns, rotation = quarter_turns(self._text_page, whole), page.get_rotation()
        if rotation == (upright := -self._turns % 4 * 90):
            self.layer = TextLayer(self._text_page, whole, self._turns)
        else:  # PDFium orders text as the page is displayed, which is wrong unless its lines run across.
            page.set_rotation(upright)
            self._reload()
        self.has_hidden_text = False
        # PDFium drops text that repeats what is under it, so removing hidden text can bring more to light.
        for _ in range(_MAX_ROUNDS):
            if not self._hidden.find(self._text_page, self.layer):
                break
            self._reload()
            self.has_hidden_text = bool(_letters(whole) - _letters(self._text))
        if has_repeats(self._text_page, self._text, self.layer) and remove_repeats(objects):
            self._reload()
        self.is_scan_with_text = self._hidden.is_scan_with_text
        page.set_rotation(rotation)

    def _reload(self) -> None:
        self._text_page.close()
        self._text_page = self._page.get_textpage()
        self._text = self._hidden.masked(self._text_page)
        self.layer = TextLayer(self._text_page, self._text, self._turns)


def _letters(text: str) -> Counter[str]:
    return Counter(_LETTER.findall(text))
