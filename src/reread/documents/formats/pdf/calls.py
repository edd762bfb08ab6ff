"""The PDFium functions that are called for each word or object of a page, bound for speed.

Checking arguments and releasing the interpreter's lock take most of such a call's time, so these bindings
do neither. Pass PDFium's own handles, integers, and `byref` of what a function fills in.
"""

import ctypes
from typing import Any

from pypdfium2 import raw


def _unchecked(function: Any, result: Any = None) -> Any:
    bound = ctypes.cast(function, ctypes.PYFUNCTYPE(result or function.restype))
    bound.argtypes = None  # type: ignore[assignment]
    return bound


def handle(address: int) -> Any:
    return raw.FPDF_PAGEOBJECT.from_buffer(ctypes.c_void_p(address))


char_box = _unchecked(raw.FPDFText_GetLooseCharBox)
char_is_generated = _unchecked(raw.FPDFText_IsGenerated)
char_is_unmapped = _unchecked(raw.FPDFText_HasUnicodeMapError)
# These three give an object's address, which is cheaper to keep than its handle.
char_object = _unchecked(raw.FPDFText_GetTextObject, ctypes.c_void_p)
page_object = _unchecked(raw.FPDFPage_GetObject, ctypes.c_void_p)
form_object = _unchecked(raw.FPDFFormObj_GetObject, ctypes.c_void_p)
object_type = _unchecked(raw.FPDFPageObj_GetType)
object_bounds = _unchecked(raw.FPDFPageObj_GetBounds)
object_colour = _unchecked(raw.FPDFPageObj_GetFillColor)
object_clip = _unchecked(raw.FPDFPageObj_GetClipPath)
object_marks = _unchecked(raw.FPDFPageObj_CountMarks)
text_mode = _unchecked(raw.FPDFTextObj_GetTextRenderMode)
clip_paths = _unchecked(raw.FPDFClipPath_CountPaths)
clip_segment = _unchecked(raw.FPDFClipPath_GetPathSegment)
