"""Read a PDF's text, with a marker before each page."""

import re
import threading
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby

import pypdfium2 as pdfium
from pypdfium2 import raw

from reread.documents.document import Content, Section
from reread.documents.read_context import Damaged, Empty, ReadContext, Unreadable

_PDFIUM = threading.Lock()  # the library is not thread-safe
# A scanner's stamp or a page number is all the text that some scanned pages have.
_STAMP_CHARS = 40
# PDFium writes U+FFFE for a hyphen at the end of a line. U+F0B7 is the Symbol font's bullet.
_PLAIN_CHARACTERS = str.maketrans({"\r": "", "\0": "", "\ufffe": "-\n", "\uf0b7": "•"})


@dataclass(frozen=True)
class _Page:
    number: int
    label: str
    text: str
    is_image: bool


def read_pdf(data: bytes, context: ReadContext) -> Content:
    try:
        with _PDFIUM, closing(pdfium.PdfDocument(data)) as pdf:
            pages = [_read_page(pdf, index, context) for index in range(len(pdf))]
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise Unreadable(
                f"{context.name} is encrypted with a password. Save a copy without one."
            ) from error
        raise Damaged(context.name, "it does not open as a PDF") from error
    _check_for_images(pages, context)
    content = Content()
    for page in pages:
        content.add("\n" if content.size else "")
        _add_page(content, page)
    return content


def _read_page(pdf: pdfium.PdfDocument, index: int, context: ReadContext) -> _Page:
    if pdf.get_formtype() != raw.FORMTYPE_NONE:
        # What was typed into a form is not page text until the page is flattened and loaded again.
        with closing(pdf[index]) as page:
            raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
    with closing(pdf[index]) as page, closing(page.get_textpage()) as text_page:
        context.spend(text_page.count_chars())
        text = text_page.get_text_range().translate(_PLAIN_CHARACTERS).strip()
        return _Page(index + 1, pdf.get_page_label(index), text, _is_image(page, text))


def _is_image(page: pdfium.PdfPage, text: str) -> bool:
    if len(text) > _STAMP_CHARS:
        return False
    if not text:  # letters turned into outlines are as unreadable as a scan
        drawings = page.get_objects([raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_PATH])
        return any(item.type == raw.FPDF_PAGEOBJ_IMAGE or count >= 10 for count, item in enumerate(drawings))
    bounds = [image.get_bounds() for image in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])]
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in bounds)
    return bool(covered > page.get_width() * page.get_height() / 2)


def _check_for_images(pages: list[_Page], context: ReadContext) -> None:
    images = [page for page in pages if page.is_image]
    stamps = {re.sub(r"\d+", "", page.text) for page in images} - {""}
    if len(stamps) <= 1 and not any(page.text for page in pages if not page.is_image):
        if not images:
            raise Empty(context.name)
        raise Unreadable(
            f"{context.name} holds only images, such as scans, and no text to read. "
            "Run OCR on it first, for example with ocrmypdf."
        )
    if images:
        numbers = _ranges([page.number for page in images])
        which = f"page {numbers} is an image" if len(images) == 1 else f"pages {numbers} are images"
        context.warn(f"In {context.name}, {which}, which the model will not see. OCR would make it text.")


def _add_page(content: Content, page: _Page) -> None:
    printed = "" if page.label == str(page.number) else page.label
    marker = f"[Page {page.number}{printed and ', numbered ' + printed}]\n"
    note = "[An image, which could not be read]\n" if page.is_image else ""
    content.add(marker + note, Section(kind="marker", page=page.number, page_label=printed))
    content.add(page.text and page.text + "\n", Section(kind="prose", page=page.number, page_label=printed))


def _ranges(numbers: list[int]) -> str:
    """Such as `2, 5-9`."""
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda at: at[1] - at[0])]
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
