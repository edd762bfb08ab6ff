"""Draw a PDF page, and compare parts of the picture."""

import math
from collections.abc import Sequence
from itertools import islice
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from reread.documents.formats.layout import Box

_MAX_PIXELS = 4_000_000
_MARGIN = 4  # pixels around the region
_NOTICEABLE = 12  # the least difference, of 255, that a reader sees
_INK_SHARE = 0.04  # of a character's box. Less may be the edge of its neighbour.


class Pixels:
    """A picture of a region of a page, without some of its objects. Boxes are in the page's coordinates."""

    def __init__(self, page: Any, region: Box, without: Sequence[Any] = ()) -> None:
        left, bottom, right, top = page.get_bbox()
        scale = min(2, math.sqrt(_MAX_PIXELS / max((right - left) * (top - bottom), 1)))
        size = math.ceil((right - left) * scale), math.ceil((top - bottom) * scale)
        self._origin, self._scales = (left, top), (size[0] / (right - left), size[1] / (top - bottom))
        x, y, far_x, far_y = self._on_bitmap(region)
        self._x, self._y = x, y = max(x - _MARGIN, 0), max(y - _MARGIN, 0)
        self._width, self._height = (
            max(min(far_x + _MARGIN, size[0]) - x, 1),
            max(min(far_y + _MARGIN, size[1]) - y, 1),
        )
        bitmap = pdfium.PdfBitmap.new_native(self._width, self._height, raw.FPDFBitmap_BGR)
        bitmap.fill_rect((255, 255, 255, 255), 0, 0, self._width, self._height)
        turns_back = -page.get_rotation() // 90 % 4
        for item in without:
            raw.FPDFPageObj_SetIsActive(item, False)
        raw.FPDF_RenderPageBitmap(bitmap, page, -x, -y, *size, turns_back, raw.FPDF_ANNOT)
        for item in without:
            raw.FPDFPageObj_SetIsActive(item, True)
        self._data, self._stride = bytes(bitmap.buffer), bitmap.stride

    def differs(self, other: "Pixels", box: Box) -> bool:
        ours, theirs = self._inside(box), other._inside(box)
        if ours == theirs:
            return False
        changes = (True for one, two in zip(ours, theirs, strict=True) if abs(one - two) > _NOTICEABLE)
        return next(islice(changes, int(len(ours) * _INK_SHARE), None), False)

    def is_flat(self, box: Box) -> bool:
        """Whether nearly all of a box has one brightness."""
        greens = sorted(self._inside(box)[1::3])
        edge = len(greens) // 25
        return not greens or greens[-1 - edge] - greens[edge] < 3 * _NOTICEABLE

    def is_black(self, box: Box) -> bool:
        return max(self._inside(box), default=255) < 64

    def _inside(self, box: Box) -> bytes:
        left, top, right, bottom = self._on_bitmap(box)
        # Type is fitted to the pixels, which can move a thin stroke out of its box.
        wider, taller = right - left < 4, bottom - top < 4
        start, end = (3 * min(max(x - self._x, 0), self._width) for x in (left - wider, right + wider))
        rows = range(max(top - taller - self._y, 0), min(bottom + taller - self._y, self._height))
        return b"".join([self._data[y * self._stride + start : y * self._stride + end] for y in rows])

    def _on_bitmap(self, box: Box) -> tuple[int, int, int, int]:
        """The left, top, right and bottom of a box in a picture of the whole page."""
        left, right = (round((x - self._origin[0]) * self._scales[0]) for x in box[::2])
        bottom, top = (round((self._origin[1] - y) * self._scales[1]) for y in box[1::2])
        return left, top, right, bottom
