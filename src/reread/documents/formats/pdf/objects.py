"""List what a PDF page draws: its texts, paths and images, in the order in which they are painted."""

import ctypes
from dataclasses import dataclass
from typing import Any, NamedTuple

import pypdfium2 as pdfium
from pypdfium2 import raw

from reread.documents.formats.layout import Box
from reread.documents.formats.pdf import calls

Colour = tuple[int, int, int, int]  # red, green, blue and opacity, each up to 255
NO_COLOUR = (0, 0, 0, 0)

_UNPAINTED = (raw.FPDF_TEXTRENDERMODE_INVISIBLE, raw.FPDF_TEXTRENDERMODE_CLIP)
_MAX_DEPTH = 15


class Group(NamedTuple):
    """A form object, which draws other objects in its own coordinates."""

    item: Any
    matrix: Any


Groups = tuple[Group, ...]  # those around an object, from the inside out
Text = tuple[Any, int, Colour, Groups]  # the object, its place in the order of painting, and its colour


@dataclass(slots=True)
class Shape:
    item: Any
    order: int
    box: Box
    is_image: bool

    def fill(self) -> Colour:
        """The colour inside a path. An outline or an image has none."""
        mode, parts = ctypes.c_int(), [ctypes.c_uint() for _ in range(4)]
        if raw.FPDFPath_GetDrawMode(self.item, mode, ctypes.c_int()) and mode.value:
            calls.object_colour(self.item, *map(ctypes.byref, parts))
        return parts[0].value, parts[1].value, parts[2].value, parts[3].value

    def is_stroked(self) -> bool:
        raw.FPDFPath_GetDrawMode(self.item, ctypes.c_int(), is_stroked := ctypes.c_int())
        return bool(is_stroked.value)

    def corners(self) -> int:
        return int(raw.FPDFPath_CountSegments(self.item))


class PageObjects:
    def __init__(self, page: Any) -> None:
        self.texts: dict[bytes, Text] = {}  # by the bytes of the object's handle
        self.shapes: list[Shape] = []
        self._add(page.raw, raw.FPDFPage_CountObjects(page.raw), calls.page_object, ())

    def remove(self, key: bytes) -> None:
        """Take a text off the page, which is only changed in memory."""
        item = self.texts.pop(key)[0]
        raw.FPDFPageObj_SetIsActive(item, False)
        # PDFium would still drop another text in its place as a repeat.
        raw.FPDFPageObj_Transform(item, 1, 0, 0, 1, 0, 1e6)

    def _add(self, parent: Any, count: int, get: Any, groups: Groups) -> None:
        texts, shapes = self.texts, self.shapes
        rgba, edges = (ctypes.c_uint * 4)(), (ctypes.c_float * 4)()
        to_rgba, to_edges = ([ctypes.byref(each, 4 * at) for at in range(4)] for each in (rgba, edges))
        for index in range(count):
            item = get(parent, index)
            kind = calls.object_type(item)
            if kind == raw.FPDF_PAGEOBJ_TEXT:
                is_painted = calls.text_mode(item) not in _UNPAINTED and calls.object_colour(item, *to_rgba)
                colour = (rgba[0], rgba[1], rgba[2], rgba[3]) if is_painted else NO_COLOUR
                texts[bytes(item)] = item, len(texts) + len(shapes), colour, groups
            elif kind == raw.FPDF_PAGEOBJ_FORM:
                if len(groups) < _MAX_DEPTH:
                    raw.FPDFPageObj_GetMatrix(item, matrix := raw.FS_MATRIX())
                    inner = Group(item, pdfium.PdfMatrix.from_raw(matrix)), *groups
                    self._add(item, raw.FPDFFormObj_CountObjects(item), raw.FPDFFormObj_GetObject, inner)
            elif calls.object_bounds(item, *to_edges):
                box = on_page((edges[0], edges[1], edges[2], edges[3]), groups)
                shapes.append(Shape(item, len(texts) + len(shapes), box, kind == raw.FPDF_PAGEOBJ_IMAGE))


def on_page(box: Box, groups: Groups) -> Box:
    for group in groups:
        box = group.matrix.on_rect(*box)
    return box


def area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])
