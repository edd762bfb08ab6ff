"""Draw a PDF page, and compare parts of the picture."""

import math
from collections.abc import Sequence
from typing import Any

from pypdfium2 import raw

from reread.documents.formats.layout import Box

_MAX_PIXELS = 4_000_000
_NOTICEABLE = 12  # the least difference, of 255, that a reader sees
_INK_SHARE = 0.04  # of a character's box. Less may be the edge of its neighbour.


class Pixels:
    """A picture of a page, without some of its objects. Boxes are in the page's coordinates."""

    def __init__(self, page: Any, without: Sequence[Any] = ()) -> None:
        for item in without:
            raw.FPDFPageObj_SetIsActive(item, False)
        scale = min(2, math.sqrt(_MAX_PIXELS / (page.get_width() * page.get_height())))
        self._bitmap = page.render(scale=scale, force_bitmap_format=raw.FPDFBitmap_BGR, may_draw_forms=False)
        for item in without:
            raw.FPDFPageObj_SetIsActive(item, True)
        self._data = bytes(self._bitmap.buffer)
        self._to_pixel = self._bitmap.get_posconv(page).to_bitmap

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
        bitmap = self._bitmap
        xs, ys = map(sorted, zip(self._to_pixel(*box[:2]), self._to_pixel(*box[2:]), strict=True))
        left, right = (3 * min(max(x, 0), bitmap.width) for x in (xs[0], max(xs[1], xs[0] + 1)))
        rows = range(max(ys[0], 0), min(max(ys[1], ys[0] + 1), bitmap.height))
        return b"".join([self._data[y * bitmap.stride + left : y * bitmap.stride + right] for y in rows])
