"""Find the text of a PDF page that a reader cannot see.

Colours and positions tell which words may be hidden. The page is then drawn with and without those words,
and a character is hidden if it changes no pixels. Most pages have no such words, and are never drawn.
"""

import ctypes
import math
from collections import Counter, defaultdict
from typing import Any, NamedTuple

from pypdfium2 import raw

from reread.documents.formats.layout import Box, around
from reread.documents.formats.pdf import calls
from reread.documents.formats.pdf.objects import NO_COLOUR, Colour, Groups, PageObjects, Text, area, on_page
from reread.documents.formats.pdf.pixels import Pixels
from reread.documents.formats.pdf.words import BLACKED_OUT, TextLayer, page_characters

_WHITE = (255, 255, 255, 255)
_CONTRAST = 60  # of 255. Text that differs less from what is behind it is checked.
_MIN_HEIGHT = 1.0  # in points. Smaller text is a speck.
_EDGE = 1.0  # in points. The shading of a table's cell may reach this far into the words beside it.
_MAX_DEPTH = 3
_BAND = 16  # in points. Covers are looked up by their height on the page.
_SEE_THROUGH = (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP, raw.FPDF_ANNOT_WIDGET)


class _Cover(NamedTuple):
    """A filled shape, an image or an annotation, which may lie above text or behind it."""

    box: Box
    order: float
    colour: Colour | None  # None unless it is an opaque rectangle of one colour
    is_image: bool = False


class _Suspect(NamedTuple):
    """A word that may be hidden."""

    indices: range  # of its characters
    box: Box
    depth: tuple[int, bool, bool]  # how many covers lie above it, and how else it may be hidden
    is_ocr: bool  # It may stand for a word in the picture at its place.


_NO_COVERS: list[_Cover] = []


class HiddenText:
    def __init__(self, page: Any, objects: PageObjects) -> None:
        self.is_scan_with_text = False  # Another program has run OCR, and put its words behind the picture.
        self._page, self._objects = page, objects
        self._parts: dict[int, list[tuple[Box, str]]] = defaultdict(list)  # of texts that are partly hidden
        self._clips: dict[bytes, Box] = {}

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
        objects, page = self._objects, layer.upright(self._page.get_bbox())
        pale = objects.texts_in(lambda colour: _is_faint(colour, _WHITE))
        covers = self._covers(layer, bool(pale))
        suspects, scanned = [], []
        frame, line, reach, level = page, math.nan, 0.0, _NO_COVERS
        for start, end, box in layer.extents:
            left, bottom, right, top = box
            if bottom != line or not -1 < left - reach < top - bottom:  # Another phrase starts.
                line, middle = bottom, (bottom + top) / 2
                level = [
                    each
                    for each in covers.get(int(middle // _BAND), ())
                    if each.box[1] < middle < each.box[3]
                ]
                if (key := calls.char_object(text_page.raw, start)) in objects.texts:
                    frame = self._frame(objects.text(key), page, layer)
                is_level_inside = frame[1] < middle < frame[3] and top - bottom > _MIN_HEIGHT
            reach = right
            is_inside = is_level_inside and frame[0] - 2 < left and right < frame[2] + 2
            near = level and [
                each for each in level if each.box[0] < right - _EDGE and left + _EDGE < each.box[2]
            ]
            if is_inside and not (near or pale):
                continue
            keys = [calls.char_object(text_page.raw, at) for at in range(start, end if pale else start + 1)]
            if keys[0] not in objects.texts or (is_inside and not near and pale.isdisjoint(keys)):
                continue
            text = objects.text(keys[0])
            above = [each for each in near if each.order > text.order]
            is_unpainted = text.colour == NO_COLOUR
            is_on_picture = any(each.is_image for each in (near if is_unpainted else above))
            parts = [text, *map(objects.text, pale.intersection(keys))]
            if is_on_picture or not is_inside or any(_may_be_hidden(part, near, box) for part in parts):
                depth = min(len(above), _MAX_DEPTH), is_inside, keys[0] in pale
                suspect = _Suspect(
                    range(start, end), layer.on_page(box), depth, is_on_picture and is_unpainted
                )
                if is_on_picture:
                    scanned.append((suspect, near[-1].is_image))
                else:
                    suspects.append(suspect)
        pictured = sum(area(shape.box) for shape in self._objects.shapes if shape.is_image)
        self.is_scan_with_text |= len(scanned) > len(layer.extents) / 2 and pictured > area(page) * 0.2
        if self.is_scan_with_text:  # Its words count, unless something was put over the picture.
            return suspects + [each._replace(is_ocr=True) for each, is_bare in scanned if not is_bare]
        return suspects + [each for each, _ in scanned]

    def _covers(self, layer: TextLayer, has_pale_text: bool) -> dict[int, list[_Cover]]:
        """What may hide text, or show up text that is pale, in the order of painting, by its height."""
        covers, first_text = [], next(iter(self._objects.texts.values()), 0)
        for shape in self._objects.shapes:
            left, bottom, right, top = shape.box
            if min(right - left, top - bottom) < 3:
                continue
            if (colour := shape.fill()) == NO_COLOUR:
                # A thick line covers text as a filled shape does.
                if shape.is_image or shape.corners() <= 2:
                    covers.append(_Cover(layer.upright(shape.box), shape.order, None, shape.is_image))
            elif (
                has_pale_text
                or shape.order > first_text
                or any(_is_faint(each, colour) for each in self._objects.colours)
            ):
                is_plain = colour[3] == 255 and shape.corners() <= 5
                covers.append(_Cover(layer.upright(shape.box), shape.order, colour if is_plain else None))
        for index in range(raw.FPDFPage_GetAnnotCount(self._page)):
            annotation = raw.FPDFPage_GetAnnot(self._page, index)
            if raw.FPDFAnnot_GetSubtype(annotation) not in _SEE_THROUGH:
                raw.FPDFAnnot_GetRect(annotation, rect := raw.FS_RECTF())
                (left, right), (bottom, top) = (
                    sorted((rect.left, rect.right)),
                    sorted((rect.bottom, rect.top)),
                )
                covers.append(_Cover(layer.upright((left, bottom, right, top)), math.inf, None))
            raw.FPDFPage_CloseAnnot(annotation)
        bands = defaultdict(list)
        _, low, _, high = layer.upright(self._page.get_bbox())
        for cover in covers:
            for band in range(
                int(max(cover.box[1], low) // _BAND), int(min(cover.box[3], high) // _BAND) + 1
            ):
                bands[band].append(cover)
        return bands

    def _frame(self, text: Text, page: Box, layer: TextLayer) -> Box:
        """The part of the page in which a text is sure to be drawn. An optional layer has none."""
        item, _, _, groups = text
        for depth, each in enumerate([item, *(group.item for group in groups)]):
            if calls.object_marks(each) and _is_optional(each):
                return 0, 0, 0, 0
            clip = calls.object_clip(each)
            for index in range(calls.clip_paths(clip)):
                box = self._clip_box(clip, index, groups[depth:], layer)
                page = max(page[0], box[0]), max(page[1], box[1]), min(page[2], box[2]), min(page[3], box[3])
        return page

    def _clip_box(self, clip: Any, index: int, groups: Groups, layer: TextLayer) -> Box:
        if (key := bytes(calls.clip_segment(clip, index, 0))) not in self._clips:
            xs, ys, x, y = [], [], ctypes.c_float(), ctypes.c_float()
            for at in range(raw.FPDFClipPath_CountPathSegments(clip, index)):
                raw.FPDFPathSegment_GetPoint(calls.clip_segment(clip, index, at), x, y)
                xs.append(x.value)
                ys.append(y.value)
            box = (min(xs), min(ys), max(xs), max(ys)) if xs else (0, 0, 0, 0)
            self._clips[key] = layer.upright(on_page(box, groups))
        return self._clips[key]


def _unseen(word: _Suspect, text_page: Any, shown: Pixels, blank: Pixels) -> dict[int, str]:
    """The mask for each character of a word that changes no pixels, by its index."""
    if word.is_ocr and not shown.is_flat(word.box):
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


def _is_optional(item: Any) -> bool:
    name, size = (raw.FPDF_WCHAR * 3)(), ctypes.c_ulong()
    return any(
        raw.FPDFPageObjMark_GetName(raw.FPDFPageObj_GetMark(item, at), name, 6, size)
        and bytes(name) == b"O\0C\0\0\0"
        for at in range(calls.object_marks(item))
    )


def _may_be_hidden(text: Text, near: list[_Cover], box: Box) -> bool:
    """Whether something was painted over a word, or it may have the colour of what is behind it."""
    _, order, colour, _ = text
    is_faint = _is_faint(colour, _WHITE)
    for cover in near:
        if cover.order > order:
            return True
        is_behind_all = cover.colour and cover.box[0] < box[0] + 1 and box[2] - 1 < cover.box[2]
        is_faint = (is_faint and not is_behind_all) or _is_faint(colour, cover.colour or _WHITE)
    return is_faint


def _is_faint(colour: Colour, behind: Colour) -> bool:
    contrast = max(abs(colour[0] - behind[0]), abs(colour[1] - behind[1]), abs(colour[2] - behind[2]))
    return contrast * colour[3] < _CONTRAST * 255
