"""Find the text of a PDF page that a reader cannot see.

Colours and positions tell which words may be hidden. The page is then drawn with and without those words,
and a character is hidden if it changes no pixels. Most pages have no such words, and are never drawn.
"""

import ctypes
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from pypdfium2 import raw

from reread.documents.formats.layout import Box, around
from reread.documents.formats.pdf import calls
from reread.documents.formats.pdf.covers import WHITE, Cover, Covers, is_faint, may_be_hidden
from reread.documents.formats.pdf.objects import PageObjects, area
from reread.documents.formats.pdf.pixels import Pixels
from reread.documents.formats.pdf.words import BLACKED_OUT, TextLayer, page_characters

_MIN_HEIGHT = 1.0  # in points. Smaller text is a speck.
_EDGE = 1.0  # in points. The shading of a table's cell may reach this far into the words beside it.
_MAX_DEPTH = 3


class _Suspect(NamedTuple):
    """A word that may be hidden."""

    indices: range  # of its characters
    box: Box
    depth: tuple[int, bool, bool]  # how many covers lie above it, and how else it may be hidden
    is_stand_in: bool  # It may stand for a word that a picture or some shapes show at its place.


class HiddenText:
    def __init__(self, page: Any, objects: PageObjects) -> None:
        self.is_scan_with_text = False  # Another program has run OCR, and put its words behind the picture.
        self._page, self._objects = page, objects
        self._parts: dict[int, list[tuple[Box, str]]] = defaultdict(list)  # of texts that are partly hidden

    def masked(self, text_page: Any) -> str:
        """The page's characters, with a space or `BLACKED_OUT` for each that was found to be hidden."""
        characters = list(page_characters(text_page))
        for index, character in enumerate(characters if self._parts else ""):
            if not character.isspace() and (
                parts := self._parts.get(calls.char_object(text_page.raw, index))
            ):
                left, bottom, right, top = text_page.get_charbox(index, loose=True)
                x, y = (left + right) / 2, (bottom + top) / 2
                masks = (mask for box, mask in parts if box[0] <= x <= box[2] and box[1] <= y <= box[3])
                characters[index] = next(masks, character)
        return "".join(characters)

    def find(self, text_page: Any, layer: TextLayer) -> bool:
        """Look for more hidden characters. If there are any, the page's text must be loaded again."""
        if not (suspects := self._suspects(text_page, layer)):
            return False
        indices = (index for start, end, _ in layer.extents for index in range(start, end))
        owners = {index: calls.char_object(text_page.raw, index) for index in indices}
        region = around([suspect.box for suspect in suspects])
        shown = Pixels(self._page, region)
        found: dict[int, dict[int, str]] = defaultdict(dict)
        # Words that lie above each other are at different depths, and must not be taken out together.
        for depth in {suspect.depth for suspect in suspects}:
            words = [each for each in suspects if each.depth == depth]
            keys = {owners[index] for each in words for index in each.indices} & self._objects.texts.keys()
            blank = Pixels(self._page, region, without=[calls.handle(key) for key in keys])
            for word in words:
                for index, mask in _unseen(word, text_page, shown, blank).items():
                    if owners[index] in keys:
                        found[owners[index]][index] = mask
        sizes = Counter(owners.values())
        for key, masks in found.items():
            self._hide(text_page, key, masks, sizes[key])
        return bool(found)

    def _hide(self, text_page: Any, key: int, masks: dict[int, str], size: int) -> None:
        """Remove a text object or mask part of it, so that PDFium stops taking text above it for a repeat."""
        item = calls.handle(key)
        if BLACKED_OUT not in masks.values() and len(masks) == size:
            self._objects.remove(key)
            return
        self._parts[key] += (
            (text_page.get_charbox(index, loose=True), mask) for index, mask in masks.items()
        )
        raw.FPDFPageObj_GetMatrix(item, matrix := raw.FS_MATRIX())
        raw.FPDFTextObj_GetFontSize(item, points := ctypes.c_float())
        rise = points.value * 0.08
        raw.FPDFPageObj_Transform(item, 1, 0, 0, 1, matrix.c * rise, matrix.d * rise)

    def _suspects(self, text_page: Any, layer: TextLayer) -> list[_Suspect]:
        objects, covers = self._objects, Covers(self._page, self._objects, layer)
        pale = objects.texts_in(lambda colour: is_faint(colour, WHITE))
        suspects, scanned = [], []
        for indices, box, near, is_inside in self._surroundings(text_page, layer, covers, bool(pale)):
            keys = [calls.char_object(text_page.raw, at) for at in (indices if pale else indices[:1])]
            if (order := objects.texts.get(keys[0])) is None:
                continue
            if (
                is_inside
                and pale.isdisjoint(keys)
                and all(each.shows_text and each.order < order for each in near)
            ):
                continue
            text = objects.text(keys[0])
            above = [each for each in near if each.order > order]
            is_on_picture = any(each.is_image for each in (above if text.colour[3] else near))
            parts = [text, *map(objects.text, pale.intersection(keys))]
            if is_on_picture or not is_inside or any(may_be_hidden(part, near, box) for part in parts):
                depth = min(len(above), _MAX_DEPTH), is_inside, keys[0] in pale
                # Browsers draw some bold letters as shapes, under unpainted text.
                is_drawn = any(not each.colour or area(each.box) < area(box) for each in near)
                suspect = _Suspect(indices, layer.on_page(box), depth, is_drawn and not text.colour[3])
                if is_on_picture:
                    scanned.append((suspect, near[-1].is_image))
                else:
                    suspects.append(suspect)
        pictured = sum(area(shape.box) for shape in objects.shapes if shape.is_image)
        self.is_scan_with_text |= (
            len(scanned) > len(layer.extents) / 2 and pictured > area(covers.page_box) * 0.2
        )
        if self.is_scan_with_text:  # Its words count, unless something was put over the picture.
            return suspects + [each._replace(is_stand_in=True) for each, is_bare in scanned if not is_bare]
        return suspects + [each for each, _ in scanned]

    def _surroundings(
        self, text_page: Any, layer: TextLayer, covers: Covers, of_all: bool
    ) -> Iterator[tuple[range, Box, list[Cover], bool]]:
        """Each word's indices, box and covers, and whether it is in view. Clear words come only `of_all`."""
        frame, line, reach, is_line_inside = covers.page_box, math.nan, 0.0, True
        level: list[Cover] = []
        for start, end, box in layer.extents:
            left, bottom, right, top = box
            if bottom != line or not -1 < left - reach < top - bottom:  # Another phrase starts.
                line, middle = bottom, (bottom + top) / 2
                level = covers.at_height(middle)
                if (key := calls.char_object(text_page.raw, start)) in self._objects.texts:
                    frame = covers.frame(self._objects.text(key))
                is_line_inside = frame[1] < middle < frame[3] and top - bottom > _MIN_HEIGHT
            reach = right
            is_inside = is_line_inside and frame[0] - 2 < left and right < frame[2] + 2
            near = level and [
                each for each in level if each.box[0] < right - _EDGE and left + _EDGE < each.box[2]
            ]
            if near or of_all or not is_inside:
                yield range(start, end), box, near, is_inside


def _unseen(word: _Suspect, text_page: Any, shown: Pixels, blank: Pixels) -> dict[int, str]:
    """The mask for each character of a word that changes no pixels, by its index."""
    if word.is_stand_in and not shown.is_flat(word.box):
        return {}
    is_speck, masks = area(word.box) < len(word.indices) * _MIN_HEIGHT**2 / 4, {}
    for index in word.indices:
        glyph = text_page.get_charbox(index)
        box = glyph if area(glyph) else word.box
        if is_speck or not shown.differs(blank, box):
            masks[index] = BLACKED_OUT if shown.is_black(box) else " "
    # A rule may run through an underscore or a minus sign, which still belongs to its word.
    has_letter = any(chr(raw.FPDFText_GetUnicode(text_page.raw, at) & 0xFFFF).isalnum() for at in masks)
    return masks if has_letter or len(masks) == len(word.indices) else {}
