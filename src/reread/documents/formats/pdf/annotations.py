"""What lies on top of a PDF page and is not in its text: form values, comments, stamps and attached files."""

import ctypes
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from reread.documents.formats.layout import Box, Word
from reread.documents.formats.notation import TICKED, UNTICKED, comment
from reread.documents.formats.pdf.words import TextLayer

_NOT_SHOWN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_MARKUP = {
    raw.FPDF_ANNOT_HIGHLIGHT: "Highlighted",
    raw.FPDF_ANNOT_UNDERLINE: "Underlined",
    raw.FPDF_ANNOT_SQUIGGLY: "Underlined",
    raw.FPDF_ANNOT_STRIKEOUT: "Struck out",
    raw.FPDF_ANNOT_REDACT: "Marked for redaction",
}
_WITH_OWN_TEXT = (raw.FPDF_ANNOT_STAMP, raw.FPDF_ANNOT_WATERMARK, raw.FPDF_ANNOT_WIDGET, raw.FPDF_ANNOT_TEXT)
_DRAWINGS = (raw.FPDF_ANNOT_INK, raw.FPDF_ANNOT_LINE, raw.FPDF_ANNOT_CIRCLE, raw.FPDF_ANNOT_SQUARE)


class Annotations:
    def __init__(self, pdf: Any, page: Any, layer: TextLayer) -> None:
        self.comments: list[str] = []
        self.attachments: list[Any] = []
        self.drawings: list[bytes] = []  # a fingerprint of each, as for the page's pictures
        self._pdf, self._layer = pdf, layer
        self._fields: list[tuple[str, str, Box]] = []  # name, value and box. No value means "as drawn".
        for annotation in annotations_of(page):
            self._read(annotation)

    def add_fields(self, page_index: int) -> None:
        """Put each form value among the words, beside its label. The page must be closed by now."""
        drawn = self._drawn_text(page_index, [box for _, value, box in self._fields if not value])
        for name, value, box in sorted(self._fields, key=lambda field: (field[2][0], -field[2][3])):
            if value := value or drawn.get(box, ""):
                self._insert(name, Word(" ".join(value.split()), " ", *self._layer.upright(box)))
            elif name == "Stamp":
                self.drawings.append(repr((page_index, box)).encode())

    def _read(self, annotation: Any) -> None:
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        if (
            kind in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP)
            or raw.FPDFAnnot_GetFlags(annotation) & _NOT_SHOWN
        ):
            return
        box = annotation_box(annotation)
        if kind == raw.FPDF_ANNOT_WIDGET:
            self._read_field(annotation, box)
            return
        text, author = (_string(raw.FPDFAnnot_GetStringValue, annotation, key) for key in (b"Contents", b"T"))
        about = self._marked_words(annotation, box) if kind in _MARKUP else ""
        if about and (not text or kind != raw.FPDF_ANNOT_HIGHLIGHT):
            self.comments.append(f'[{_MARKUP[kind]}: "{about}"]')
        if (
            kind == raw.FPDF_ANNOT_FREETEXT
            and text
            and self._beside(Word("", "", *self._layer.upright(box)))[0] >= 0
        ):
            self._fields.append(("Comment", text, box))  # People fill in flat forms with such text.
        elif text.strip():
            self.comments.append(comment(text, author, about))
        elif kind in (raw.FPDF_ANNOT_STAMP, raw.FPDF_ANNOT_FREETEXT, raw.FPDF_ANNOT_WATERMARK):
            self._fields.append(("Stamp", "", box))
        elif kind in _DRAWINGS:
            self.drawings.append(repr(box).encode())
        if kind == raw.FPDF_ANNOT_FILEATTACHMENT and (file := raw.FPDFAnnot_GetFileAttachment(annotation)):
            self.attachments.append(pdfium.PdfAttachment(file, self._pdf))

    def _read_field(self, annotation: Any, box: Box) -> None:
        form = self._pdf.formenv.raw if self._pdf.formenv else None
        kind = raw.FPDFAnnot_GetFormFieldType(form, annotation) if form else -1
        state = _string(raw.FPDFAnnot_GetStringValue, annotation, b"AS")
        if kind == raw.FPDF_FORMFIELD_PUSHBUTTON:
            return
        if kind < 0:  # The file does not list this field in its form.
            name, value = (_string(raw.FPDFAnnot_GetStringValue, annotation, key) for key in (b"T", b"V"))
        else:
            name = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, annotation)
            name = name or _string(raw.FPDFAnnot_GetFormFieldName, form, annotation)
            value = _string(raw.FPDFAnnot_GetFormFieldValue, form, annotation)
            if raw.FPDFAnnot_GetFormFieldFlags(form, annotation) & raw.FPDF_FORMFLAG_TEXT_PASSWORD:
                return
        if kind in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON) or (kind < 0 and state):
            if state in ("", "Off"):
                # A tick box that was never drawn, or not drawn again, has only its value.
                is_radio = kind == raw.FPDF_FORMFIELD_RADIOBUTTON  # Its value may name another button.
                own = "" if is_radio else _string(raw.FPDFAnnot_GetStringValue, annotation, b"V")
                state = own or state or ("On" if raw.FPDFAnnot_IsChecked(form, annotation) else "Off")
            value = UNTICKED if state == "Off" else TICKED
        elif kind in (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX):
            options = range(raw.FPDFAnnot_GetOptionCount(form, annotation))
            chosen = [index for index in options if raw.FPDFAnnot_IsOptionSelected(form, annotation, index)]
            labels = (_string(raw.FPDFAnnot_GetOptionLabel, form, annotation, index) for index in chosen)
            value = ", ".join(labels) or value
        self._fields.append((name, value.strip(), box))

    def _marked_words(self, annotation: Any, box: Box) -> str:
        boxes = []
        for index in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
            raw.FPDFAnnot_GetAttachmentPoints(annotation, index, quad := raw.FS_QUADPOINTSF())
            xs, ys = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
            boxes.append((min(xs), min(ys), max(xs), max(ys)))
        areas = [self._layer.upright(area) for area in boxes or [box]]
        return " ".join(
            word.text
            for word in self._layer.words
            if any(b < word.middle < t and word.left + 1 < r and word.right - 1 > a for a, b, r, t in areas)
        )

    def _drawn_text(self, page_index: int, boxes: list[Box]) -> dict[Box, str]:
        """The text that annotations draw in these boxes. Flattening a page adds it to the page's text."""
        if not boxes:
            return {}
        with closing(self._pdf[page_index]) as page, closing(page.get_textpage()) as text_page:
            before = [text_page.get_text_bounded(*box).split() for box in boxes]
            raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
        with closing(self._pdf[page_index]) as page, closing(page.get_textpage()) as text_page:
            after = [text_page.get_text_bounded(*box).split() for box in boxes]
        pairs = zip(boxes, before, after, strict=True)
        return {box: " ".join(word for word in new if word not in old) for box, old, new in pairs}

    def _beside(self, field: Word) -> tuple[int, int]:
        """The indices of the nearest words on the field's left and on its right, or -1."""
        words = self._layer.words
        level = [index for index, word in enumerate(words) if field.bottom - 2 < word.middle < field.top + 2]
        left = (index for index in level if words[index].left < field.left)
        right = (index for index in level if words[index].left >= field.left)
        return (
            max(left, key=lambda index: (round(words[index].middle / 4), words[index].left), default=-1),
            min(right, key=lambda index: words[index].left, default=-1),
        )

    def _insert(self, name: str, field: Word) -> None:
        words = self._layer.words
        left, right = self._beside(field)
        is_tick = field.text in (TICKED, UNTICKED)
        if name != "Stamp" and (left >= 0 or right >= 0):
            label = words[left if left >= 0 else right]
            field.bottom, field.top = label.bottom, label.top
            field.right = min(field.right, field.left + len(field.text) * label.height / 2)
            if left < 0 or (is_tick and right >= 0 and words[right].left - field.right < label.height):
                field.before, words[right].before = words[right].before, " "
                words.insert(right, field)
            else:
                words.insert(left + 1, field)
            return
        # Without a label on its line, a value is given under its field's name, below the words above it.
        above = [index for index, word in enumerate(words) if word.middle > field.middle]
        at = min(above, key=lambda index: (round(words[index].middle), -index), default=-1) + 1
        field.text, field.before = f"[{name or 'Field'}: {field.text}]", "\n"
        words.insert(at, field)
        if at + 1 < len(words):
            words[at + 1].before = "\n"


def annotations_of(page: Any) -> Iterator[Any]:
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        if annotation := raw.FPDFPage_GetAnnot(page, index):
            try:
                yield annotation
            finally:
                raw.FPDFPage_CloseAnnot(annotation)


def annotation_box(annotation: Any) -> Box:
    raw.FPDFAnnot_GetRect(annotation, rect := raw.FS_RECTF())
    (left, right), (bottom, top) = sorted((rect.left, rect.right)), sorted((rect.bottom, rect.top))
    return left, bottom, right, top


def hide_stamps(page: Any) -> None:
    """Keep stamps and form values out of a picture for OCR. A box that covers a name must stay in it."""
    for annotation in annotations_of(page):
        if raw.FPDFAnnot_GetSubtype(annotation) in _WITH_OWN_TEXT:
            raw.FPDFAnnot_SetFlags(annotation, raw.FPDF_ANNOT_FLAG_HIDDEN)


def _string(function: Any, *arguments: Any) -> str:
    """Call a PDFium function that fills a UTF-16 buffer."""
    size = function(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(size)
    function(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return buffer.raw.decode("utf-16-le", "replace").replace("\0", "")
