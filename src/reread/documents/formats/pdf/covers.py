"""What can hide text on a PDF page: shapes, images, annotations, clipping paths and optional layers."""

import ctypes
import math
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from pypdfium2 import raw

from reread.documents.formats.layout import Box
from reread.documents.formats.pdf import calls
from reread.documents.formats.pdf.annotations import annotation_box, annotations_of
from reread.documents.formats.pdf.objects import NO_COLOUR, Colour, Groups, PageObjects, Text, on_page
from reread.documents.formats.pdf.words import TextLayer

WHITE = (255, 255, 255, 255)

_CONTRAST = 60  # of 255. Text that differs less from what is behind it is checked.
_BAND = 16  # in points. Covers are looked up by their height on the page.
_MIN_SIDE = 3  # in points. A thinner shape is a rule.
_SEE_THROUGH = (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP, raw.FPDF_ANNOT_WIDGET)


class Cover(NamedTuple):
    """A filled shape, an image or an annotation, which may lie above text or behind it."""

    box: Box
    order: float
    colour: Colour | None  # None unless it is an opaque rectangle of one colour
    is_image: bool = False
    shows_text: bool = False  # Each text of the page would stand out against it.


class Covers:
    """The covers and clips of one page. Their boxes are turned as the words' boxes are."""

    def __init__(self, page: Any, objects: PageObjects, layer: TextLayer) -> None:
        self.page_box = _, low, _, high = layer.upright(page.get_bbox())
        self._upright = layer.upright
        self._clips: dict[bytes, Box] = {}
        self._bands: dict[int, list[Cover]] = defaultdict(list)
        annotations = (
            Cover(layer.upright(annotation_box(each)), math.inf, None)
            for each in annotations_of(page)
            if raw.FPDFAnnot_GetSubtype(each) not in _SEE_THROUGH
        )
        for cover in (*self._shapes(objects), *annotations):
            for band in range(
                int(max(cover.box[1], low) // _BAND), int(min(cover.box[3], high) // _BAND) + 1
            ):
                self._bands[band].append(cover)

    def at_height(self, height: float) -> list[Cover]:
        """The covers that a line of text may meet, in the order of painting."""
        return [
            each for each in self._bands.get(int(height // _BAND), ()) if each.box[1] < height < each.box[3]
        ]

    def frame(self, text: Text) -> Box:
        """The part of the page in which a text is sure to be drawn. An optional layer has none."""
        items = text.item, *(group.item for group in text.groups)
        if any(calls.object_marks(item) and _is_optional(item) for item in items):
            return 0, 0, 0, 0
        return self._clipped(self.page_box, text.item, text.groups)

    def _clipped(self, box: Box, item: Any, groups: Groups) -> Box:
        """What an object's clipping paths, and those of the groups around it, leave of a box."""
        for depth, each in enumerate([item, *(group.item for group in groups)]):
            clip = calls.object_clip(each)
            for index in range(calls.clip_paths(clip)):
                left, bottom, right, top = self._clip_box(clip, index, groups[depth:])
                box = max(box[0], left), max(box[1], bottom), min(box[2], right), min(box[3], top)
        return box

    def _shapes(self, objects: PageObjects) -> Iterator[Cover]:
        first_text = next(iter(objects.texts.values()), 0)
        has_pale_text = any(is_faint(each, WHITE) for each in objects.colours)
        # Unpainted text may stand for letters that are drawn as shapes, however thin.
        min_side = _MIN_SIDE if all(each[3] for each in objects.colours) else 0
        for shape in objects.shapes:
            left, bottom, right, top = shape.box
            if right - left < min_side or top - bottom < min_side:
                continue
            if (colour := shape.fill()) == NO_COLOUR:
                # A thick line covers text as a filled shape does.
                if shape.is_image or shape.stroke_width() >= _MIN_SIDE:
                    yield Cover(self._upright(shape.box), shape.order, None, shape.is_image)
                continue
            shows_text = not has_pale_text and _shows(colour, objects.colours)
            if shape.order > first_text or not shows_text:
                is_plain = colour[3] == 255 and shape.corners() <= 5
                box = self._clipped(self._upright(shape.box), shape.item, shape.groups)
                yield Cover(box, shape.order, colour if is_plain else None, False, shows_text)

    def _clip_box(self, clip: Any, index: int, groups: Groups) -> Box:
        if (key := bytes(calls.clip_segment(clip, index, 0))) not in self._clips:
            xs, ys, x, y = [], [], ctypes.c_float(), ctypes.c_float()
            for at in range(raw.FPDFClipPath_CountPathSegments(clip, index)):
                raw.FPDFPathSegment_GetPoint(calls.clip_segment(clip, index, at), x, y)
                xs.append(x.value)
                ys.append(y.value)
            box = (min(xs), min(ys), max(xs), max(ys)) if xs else (0, 0, 0, 0)
            self._clips[key] = self._upright(on_page(box, groups))
        return self._clips[key]


@lru_cache(maxsize=64)
def _shows(behind: Colour, colours: frozenset[Colour]) -> bool:
    return not any(is_faint(colour, behind) for colour in colours)


def _is_optional(item: Any) -> bool:
    name, size = (raw.FPDF_WCHAR * 3)(), ctypes.c_ulong()
    return any(
        raw.FPDFPageObjMark_GetName(raw.FPDFPageObj_GetMark(item, at), name, 6, size)
        and bytes(name) == b"O\0C\0\0\0"
        for at in range(calls.object_marks(item))
    )


def may_be_hidden(text: Text, near: list[Cover], box: Box) -> bool:
    """Whether something was painted over a word, or it may have the colour of what is behind it."""
    _, order, colour, _ = text
    is_unclear = is_faint(colour, WHITE)
    for cover in near:
        if cover.order > order:
            return True
        is_behind_all = cover.colour and cover.box[0] < box[0] + 1 and box[2] - 1 < cover.box[2]
        is_unclear = (is_unclear and not is_behind_all) or is_faint(colour, cover.colour or WHITE)
    return is_unclear


def is_faint(colour: Colour, behind: Colour) -> bool:
    contrast = max(abs(colour[0] - behind[0]), abs(colour[1] - behind[1]), abs(colour[2] - behind[2]))
    return contrast * colour[3] < _CONTRAST * 255
