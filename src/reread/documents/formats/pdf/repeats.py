"""Remove the copies of text that is drawn several times, a little apart, to look bold or to cast a shadow."""

import ctypes
import re
from collections import defaultdict
from typing import Any

from pypdfium2 import raw

from reread.documents.formats.pdf import calls
from reread.documents.formats.pdf.objects import PageObjects, on_page, scale_of
from reread.documents.formats.pdf.words import TextLayer

# PDFium drops most copies of wide letters itself.
_DOUBLED = re.compile(r"([ijlI1])\1|([^\W_])\2(?=(.)\3)")
_MAX_OFFSET = 0.13  # of the type's size. The narrowest letters stand further apart.


def has_repeats(text_page: Any, text: str, layer: TextLayer) -> bool:
    """A quick test of whether two words start alike at one place, or a doubled letter lies on itself."""
    for shift in (0, 2):
        places = {
            (text[at], int(box[0] + shift) >> 2, int(box[1] + shift) >> 2) for at, _, box in layer.extents
        }
        if len(places) < len(layer.extents):
            return True
    one, other = (ctypes.c_float * 4)(), (ctypes.c_float * 4)()
    for match in _DOUBLED.finditer(text):
        calls.char_box(text_page.raw, match.start(), one)
        calls.char_box(text_page.raw, match.start() + 1, other)
        if 0 < max(abs(one[0] - other[0]), abs(one[1] - other[1])) < abs(one[1] - one[3]) * _MAX_OFFSET:
            return True
    return False


def remove_repeats(objects: PageObjects) -> bool:
    """Keep the top one of the texts that have one size and one place, and say whether any was removed."""
    places: dict[tuple[float, ...], list[tuple[float, float]]] = defaultdict(list)
    edges, points, matrix = [ctypes.c_float() for _ in range(4)], ctypes.c_float(), raw.FS_MATRIX()
    count = len(objects.texts)
    for address in reversed(list(objects.texts)):
        item, _, _, groups = objects.text(address)
        raw.FPDFPageObj_GetBounds(item, *edges)
        raw.FPDFTextObj_GetFontSize(item, points)
        raw.FPDFPageObj_GetMatrix(item, matrix)
        box = edges[0].value, edges[1].value, edges[2].value, edges[3].value
        left, bottom, right, top = on_page(box, groups)
        reach = points.value * scale_of(matrix, groups) * _MAX_OFFSET
        alike = places[round(right - left, 1), round(top - bottom, 1)]
        if any(abs(left - x) < reach and abs(bottom - y) < reach for x, y in alike):
            objects.remove(address)
        else:
            alike.append((left, bottom))
    return len(objects.texts) < count
