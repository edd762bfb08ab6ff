"""Read a PDF's text, with a marker before each page. Scanned pages are read by OCR."""

import hashlib
import math
import re
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from reread.documents.document import DocumentBuilder, Section
from reread.documents.formats import ocr
from reread.documents.formats.embedded import Embedded
from reread.documents.formats.layout import Layout
from reread.documents.formats.pdf.annotations import Annotations, hide_stamps
from reread.documents.formats.pdf.graphics import Graphics
from reread.documents.formats.pdf.objects import PageObjects
from reread.documents.formats.pdf.visible import VisibleText
from reread.documents.read_context import (
    Damaged,
    Empty,
    Encrypted,
    NeedsOcr,
    ReadContext,
    ReadProgress,
    Unreadable,
)
from reread.documents.workers import finish_step

_STAMP_CHARS = 40  # A scanner's stamp or a page number is seldom longer.


@dataclass
class _Page:
    number: int
    label: str
    text: str
    comments: list[str]
    pictures: list[bytes]  # a fingerprint of each large image
    is_scan: bool
    has_body_text: bool
    unmapped: float  # the share of words whose font does not say which characters they are
    lacks_fonts: bool  # Those fonts are not in the file, so OCR would read the wrong letters too.
    has_hidden_text: bool
    ocr_text: str = ""
    is_illegible: bool = False  # OCR found writing that it cannot read.

    @property
    def is_garbled(self) -> bool:
        return self.unmapped > 0.25

    @property
    def is_unread_scan(self) -> bool:
        return self.is_scan and not self.ocr_text


def read_pdf(data: bytes, context: ReadContext) -> DocumentBuilder:
    attachments: list[tuple[str, bytes]] = []
    try:
        with closing(pdfium.PdfDocument(data)) as pdf:
            context.spend(len(pdf), "pages")
            if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
                warning = f"{context.name} is an XFA form, whose fields were not read. Print it to a new PDF."
                context.skip("form fields", warning, "unsupported")
            elif pdf.get_formtype() != raw.FORMTYPE_NONE:
                pdf.init_forms()
            layout = Layout()
            pages = [_read_page(pdf, index, layout, attachments, context) for index in range(len(pdf))]
            _discount_backgrounds(pages)
            _run_ocr(pdf, pages, data, context)
            attachments += (
                _attached(pdf.get_attachment(at), context) for at in range(pdf.count_attachments())
            )
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise Encrypted(context.name) from error
        raise Damaged(context.name, "it does not open as a PDF") from error
    content = DocumentBuilder()
    for page in pages:
        _add_page(content, page)
    embedded = Embedded(content, context)
    for name, attached in attachments:
        embedded.add("attachment", name, partial(_given, attached))
    if len(embedded.skipped) == len(attachments):
        _refuse_if_nothing_was_read(pages, context)
    embedded.report()
    _warn(pages, context)
    return content


def _read_page(
    pdf: Any, index: int, layout: Layout, attachments: list[tuple[str, bytes]], context: ReadContext
) -> _Page:
    finish_step()
    with closing(pdf[index]) as page:
        objects = PageObjects(page)
        visible = VisibleText(page, objects, context)
        layer = visible.layer
        graphics = Graphics(page, objects, layer)
        annotations = Annotations(pdf, page, layer)
        attachments += (_attached(attachment, context) for attachment in annotations.attachments)
        is_scan = graphics.is_scan() and not visible.is_scan_with_text
        has_body_text = (
            bool(is_scan or graphics.pictures or annotations.drawings) and graphics.has_body_text()
        )
        graphics.mark_words()
    annotations.add_fields(index)
    text = layout.page_text(layer.words, graphics.rules)
    pictures = annotations.drawings + ([] if visible.is_scan_with_text else graphics.pictures)
    has_body_text &= len(text) > _STAMP_CHARS
    label = pdf.get_page_label(index)
    return _Page(
        index + 1,
        label,
        text,
        annotations.comments,
        pictures,
        is_scan,
        has_body_text,
        layer.unmapped,
        layer.lacks_fonts,
        visible.has_hidden_text,
    )


def _attached(attachment: Any, context: ReadContext) -> tuple[str, bytes]:
    context.spend(1, "members")
    try:
        data = bytes(attachment.get_data())
    except pdfium.PdfiumError:
        data = b""
    context.spend(len(data))
    return attachment.get_name(), data


def _given(data: bytes, _: ReadContext) -> bytes:
    return data


def _discount_backgrounds(pages: list[_Page]) -> None:
    """An image that stands behind the text of several pages is a letterhead or a slide's background."""
    uses = Counter(picture for page in pages for picture in set(page.pictures))
    for page in pages:
        if page.has_body_text and page.pictures:
            page.pictures = [picture for picture in page.pictures if uses[picture] == 1]
            page.is_scan &= bool(page.pictures)


def _run_ocr(pdf: Any, pages: list[_Page], data: bytes, context: ReadContext) -> None:
    wanted = [page for page in pages if page.is_scan or page.is_garbled]
    digest = hashlib.sha256(data).hexdigest() if wanted else ""
    for done, page in enumerate(wanted):
        if page.is_scan or not page.lacks_fonts:
            progress = ReadProgress(context.name, done, len(wanted), "pages")
            text = ocr.recognise(digest, page.number, partial(_render, pdf, page), progress, context)
            page.is_illegible = text == ocr.UNREADABLE
            page.ocr_text = "" if page.is_illegible else text
        # Old TeX fonts have no map either, but their codes are the right letters.
        is_legible = sum(map(str.islower, page.text)) > len(page.text) / 2
        if page.is_garbled and (page.ocr_text or not is_legible):
            page.text = ""
        if page.ocr_text:
            page.pictures = []
        elif page.has_body_text and page.is_scan and not (context.ocr_missing or page.is_illegible):
            page.is_scan, page.pictures = False, []  # OCR has shown that it is a photo behind the text.


def _render(pdf: Any, page: _Page) -> Any:
    with closing(pdf[page.number - 1]) as source:
        if not page.is_garbled:  # The real text is already known exactly, so OCR must not repeat it.
            for text in source.get_objects([raw.FPDF_PAGEOBJ_TEXT]):
                raw.FPDFTextObj_SetTextRenderMode(text, raw.FPDF_TEXTRENDERMODE_INVISIBLE)
        hide_stamps(source)
        scale = min(math.sqrt(ocr.MAX_PIXELS / (source.get_width() * source.get_height())), 4)
        return source.render(scale=scale, may_draw_forms=False).to_pil()


def _add_page(content: DocumentBuilder, page: _Page) -> None:
    printed = "" if page.label == str(page.number) else page.label
    marker = f"[Page {page.number}, numbered {printed}]" if printed else f"[Page {page.number}]"
    if page.is_unread_scan:
        marker += "\n[An image, which could not be read]"
    elif page.is_garbled and not (page.text or page.ocr_text):
        marker += "\n[Text in a font that could not be read]"
    content.add_marker(marker, page=page.number, page_label=printed)
    prose = Section(kind="prose", page=page.number, page_label=printed)
    content.add(page.text and page.text + "\n", prose)
    if page.ocr_text:
        content.add(ocr.MARKER + "\n", Section(kind="marker", page=page.number, page_label=printed))
        content.add(page.ocr_text + "\n", prose)
    content.add("".join(f"{comment}\n" for comment in page.comments), prose)


def _refuse_if_nothing_was_read(pages: list[_Page], context: ReadContext) -> None:
    stamps = {re.sub(r"\d+", "", page.text) for page in pages if page.is_scan} - {""}
    if len(stamps) > 1 or any(len(stamp) > _STAMP_CHARS for stamp in stamps):
        return
    if any(page.ocr_text or page.comments or (page.text and not page.is_scan) for page in pages):
        return
    remedy = context.ocr_missing or "OCR found no text in it that it can read."
    span = "page 1" if len(pages) == 1 else f"pages 1-{len(pages)}"
    if any(page.is_garbled for page in pages):
        remedy = "Export it again with its fonts." if all(page.lacks_fonts for page in pages) else remedy
        raise Unreadable(
            f"{context.name} has fonts that do not say which characters they show ({span}). {remedy}"
        )
    if any(page.is_scan for page in pages):
        raise Unreadable(f"{context.name} holds only images, such as scans ({span}). {remedy}")
    if any(page.has_hidden_text for page in pages):
        raise Unreadable(f"{context.name} holds only text that a reader cannot see ({span}).")
    raise Empty(context.name)


def _warn(pages: list[_Page], context: ReadContext) -> None:
    """Warn of what may be wrong, and record the pages that were not read."""
    remedy = f" {context.ocr_missing}" if context.ocr_missing else ""
    recognised = [page.number for page in pages if page.ocr_text]
    context.warn_about("page", recognised, "was", "were", " read by OCR, which can make mistakes.")
    for is_illegible, cause, reason in (
        (False, remedy or " OCR found no text there.", NeedsOcr.reason if remedy else "without text"),
        (True, " OCR cannot read the writing there.", "unreadable"),
    ):
        scans = [page.number for page in pages if page.is_unread_scan and page.is_illegible == is_illegible]
        problem = f", which the model will not see.{cause}"
        context.warn_about("page", scans, "is an image", "are images", problem, reason)
    problem = " characters that their font does not identify"
    lost = [page.number for page in pages if page.is_garbled and not (page.text or page.ocr_text)]
    context.warn_about("page", lost, "has", "have", f"{problem}, which were left out.{remedy}", "unreadable")
    doubtful = [page.number for page in pages if page.unmapped and page.text]
    context.warn_about("page", doubtful, "has", "have", f"{problem}, which may be wrong or missing.")
    hidden = [page.number for page in pages if page.has_hidden_text]
    context.warn_about("page", hidden, "has", "have", " text that a reader cannot see, which was left out.")
    pictured = [page.number for page in pages if page.pictures and not page.is_scan]
    context.warn_about("page", pictured, "has", "have", " pictures, which the model will not see.")
