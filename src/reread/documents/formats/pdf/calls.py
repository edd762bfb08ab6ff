"""The PDFium functions that are called for each word or object of a page, bound for speed.

Checking arguments and releasing the interpreter's lock take most of such a call's time, so these bindings
do neither. Pass PDFium's own handles, integers, and `byref` of what a function fills in.
"""

import ctypes
from typing import Any

from pypdfium2 import raw


def _unchecked(function: Any) -> Any:
    bound = ctypes.cast(function, ctypes.PYFUNCTYPE(function.restype))
    bound.argtypes = None  # type: ignore[assignment]
    return bound


char_box = _unchecked(raw.FPDFText_GetLooseCharBox)
char_is_generated = _unchecked(raw.FPDFText_IsGenerated)
char_is_unmapped = _unchecked(raw.FPDFText_HasUnicodeMapError)
char_object = _unchecked(raw.FPDFText_GetTextObject)
page_object = _unchecked(raw.FPDFPage_GetObject)
object_type = _unchecked(raw.FPDFPageObj_GetType)
object_bounds = _unchecked(raw.FPDFPageObj_GetBounds)
object_colour = _unchecked(raw.FPDFPageObj_GetFillColor)
object_clip = _unchecked(raw.FPDFPageObj_GetClipPath)
object_marks = _unchecked(raw.FPDFPageObj_CountMarks)
text_mode = _unchecked(raw.FPDFTextObj_GetTextRenderMode)
clip_paths = _unchecked(raw.FPDFClipPath_CountPaths)
clip_segment = _unchecked(raw.FPDFClipPath_GetPathSegment)
