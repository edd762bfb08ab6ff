"""List what a PDF page draws: its texts, paths and images, in the order in which they are painted."""

import ctypes
import math
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from itertools import repeat
from operator import itemgetter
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


class Text(NamedTuple):
    item: Any
    order: int  # its place in the order of painting
    colour: Colour
    groups: Groups


@dataclass(slots=True)
class Shape:
    address: int
    order: int
    box: Box
    is_image: bool
    groups: Groups

    @property
    def item(self) -> Any:
        return calls.handle(self.address)

    def fill(self) -> Colour:
        """The colour inside a path. An outline or an image has none."""
        item, mode, rgba = self.item, ctypes.c_int(), (ctypes.c_uint * 4)()
        if raw.FPDFPath_GetDrawMode(item, mode, ctypes.c_int()) and mode.value:
            calls.object_colour(item, *[ctypes.byref(rgba, 4 * at) for at in range(4)])
        return rgba[0], rgba[1], rgba[2], rgba[3]

    def is_stroked(self) -> bool:
        raw.FPDFPath_GetDrawMode(self.item, ctypes.c_int(), is_stroked := ctypes.c_int())
        return bool(is_stroked.value)

    def stroke_width(self) -> float:
        raw.FPDFPageObj_GetStrokeWidth(self.item, width := ctypes.c_float())
        raw.FPDFPageObj_GetMatrix(self.item, matrix := raw.FS_MATRIX())
        return width.value * scale_of(matrix, self.groups)

    def corners(self) -> int:
        return int(raw.FPDFPath_CountSegments(self.item))


class PageObjects:
    def __init__(self, page: Any) -> None:
        self.shapes: list[Shape] = []
        self.texts: dict[int, int] = {}  # each text's place in the order of painting, by its address
        # Many pages draw each letter by itself, so a style is kept only where it changes.
        self._styles: list[tuple[int, Colour, Groups]] = []
        self._add(page.raw, raw.FPDFPage_CountObjects(page.raw), calls.page_object, ())
        self.colours = frozenset(style[1] for style in self._styles)  # of the texts

    def text(self, address: int) -> Text:
        order = self.texts[address]
        _, colour, groups = self._styles[bisect_right(self._styles, order, key=itemgetter(0)) - 1]
        return Text(calls.handle(address), order, colour, groups)

    def texts_in(self, is_wanted: Callable[[Colour], bool]) -> set[int]:
        """The addresses of the texts that have certain colours."""
        starts = [style[0] for style in self._styles]
        if not any(wanted := [is_wanted(style[1]) for style in self._styles]):
            return set()
        return {address for address, order in self.texts.items() if wanted[bisect_right(starts, order) - 1]}

    def remove(self, address: int) -> None:
        """Take a text off the page, which is only changed in memory."""
        del self.texts[address]
        raw.FPDFPageObj_SetIsActive(calls.handle(address), False)
        # PDFium would still drop another text in its place as a repeat.
        raw.FPDFPageObj_Transform(calls.handle(address), 1, 0, 0, 1, 0, 1e6)

    def _add(self, parent: Any, count: int, get: Any, groups: Groups) -> None:
        texts, shapes, item, last = self.texts, self.shapes, ctypes.c_void_p(), None
        rgba, edges = (ctypes.c_uint * 4)(), (ctypes.c_float * 4)()
        red, green, blue, opacity = (ctypes.byref(rgba, 4 * at) for at in range(4))
        to_edges = [ctypes.byref(edges, 4 * at) for at in range(4)]
        mode_of, colour_of = calls.text_mode, calls.object_colour
        for address in map(get, repeat(parent), range(count)):
            item.value = address
            if (mode := mode_of(item)) >= 0:  # Only a text has a mode.
                texts[address] = order = len(texts) + len(shapes)
                style = mode not in _UNPAINTED and colour_of(item, red, green, blue, opacity) and bytes(rgba)
                if style != last:
                    last, colour = style, (rgba[0], rgba[1], rgba[2], rgba[3]) if style else NO_COLOUR
                    self._styles.append((order, colour, groups))
            elif (kind := calls.object_type(item)) == raw.FPDF_PAGEOBJ_FORM:
                form, last = calls.handle(address), None
                if len(groups) < _MAX_DEPTH:
                    raw.FPDFPageObj_GetMatrix(form, matrix := raw.FS_MATRIX())
                    inner = Group(form, pdfium.PdfMatrix.from_raw(matrix)), *groups
                    self._add(form, raw.FPDFFormObj_CountObjects(form), calls.form_object, inner)
            elif calls.object_bounds(item, *to_edges):
                box = on_page((edges[0], edges[1], edges[2], edges[3]), groups)
                shapes.append(
                    Shape(address, len(texts) + len(shapes), box, kind == raw.FPDF_PAGEOBJ_IMAGE, groups)
                )


def on_page(box: Box, groups: Groups) -> Box:
    for group in groups:
        box = group.matrix.on_rect(*box)
    return box


def scale_of(matrix: Any, groups: Groups) -> float:
    """How much larger than its own units an object is drawn."""
    return math.prod(math.hypot(each.c, each.d) for each in (matrix, *(group.matrix for group in groups)))


def area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])
