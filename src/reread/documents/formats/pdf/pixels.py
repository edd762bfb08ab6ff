"""Draw a PDF page, and compare parts of the picture."""

import math
from collections.abc import Sequence
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from reread.documents.formats.layout import Box

_MAX_PIXELS = 4_000_000
_NOTICEABLE = 12  # the least difference, of 255, that a reader sees
_INK_SHARE = 0.04  # of a character's box. Less may be the edge of its neighbour.


class Pixels:
    """A picture of a region of a page, without some of its objects. Boxes are in the page's coordinates."""

    def __init__(self, page: Any, region: Box, without: Sequence[Any] = ()) -> None:
        page_box = page.get_bbox()
        self._left, bottom = max(region[0] - 2, page_box[0]), max(region[1] - 2, page_box[1])
        right, self._top = min(region[2] + 2, page_box[2]), min(region[3] + 2, page_box[3])
        width, height = max(right - self._left, 1), max(self._top - bottom, 1)
        self._scale = scale = min(2, math.sqrt(_MAX_PIXELS / (width * height)))
        self._width, self._height = math.ceil(width * scale), math.ceil(height * scale)
        bitmap = pdfium.PdfBitmap.new_native(self._width, self._height, raw.FPDFBitmap_BGR)
        bitmap.fill_rect((255, 255, 255, 255), 0, 0, self._width, self._height)
        corner = round((page_box[0] - self._left) * scale), round((self._top - page_box[3]) * scale)
        size = round((page_box[2] - page_box[0]) * scale), round((page_box[3] - page_box[1]) * scale)
        turns_back = -page.get_rotation() // 90 % 4
        for item in without:
            raw.FPDFPageObj_SetIsActive(item, False)
        raw.FPDF_RenderPageBitmap(bitmap, page, *corner, *size, turns_back, raw.FPDF_ANNOT)
        for item in without:
            raw.FPDFPageObj_SetIsActive(item, True)
        self._data, self._stride = bytes(bitmap.buffer), bitmap.stride

    def differs(self, other: "Pixels", box: Box) -> bool:
        ours, theirs = self._inside(box), other._inside(box)
        if ours == theirs:
            return False
        changed = sum(abs(one - two) > _NOTICEABLE for one, two in zip(ours, theirs, strict=True))
        return changed > len(ours) * _INK_SHARE

    def is_flat(self, box: Box) -> bool:
        """Whether nearly all of a box has one brightness."""
        greens = sorted(self._inside(box)[1::3])
        edge = len(greens) // 25
        return not greens or greens[-1 - edge] - greens[edge] < 3 * _NOTICEABLE

    def is_black(self, box: Box) -> bool:
        return max(self._inside(box), default=255) < 64

    def _inside(self, box: Box) -> bytes:
        left, right = (round((x - self._left) * self._scale) for x in box[::2])
        bottom, top = (round((self._top - y) * self._scale) for y in box[1::2])
        start, end = (3 * min(max(x, 0), self._width) for x in (left, max(right, left + 1)))
        rows = range(max(top, 0), min(max(bottom, top + 1), self._height))
        return b"".join([self._data[y * self._stride + start : y * self._stride + end] for y in rows])
