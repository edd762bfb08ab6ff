"""The text of a story: Word's name for the body, a note, a header or a text box."""

from collections.abc import Iterator

from reread.documents.formats.docx.numbering import Numbering
from reread.documents.formats.docx.parts import MATH, RELATIONSHIP, Part, Styles, W, child, is_on, value
from reread.documents.formats.package import Element
from reread.documents.formats.tables import MAX_SPAN, MERGED_WITH_ABOVE, roman, table_text, whole_number

NoteMarks = dict[str, dict[str, str]]  # by kind of note and id, in order of first mention

_ALTERNATIVES = "{http://schemas.openxmlformats.org/markup-compatibility/2006}AlternateContent"
_REMOVED = {W + "del", W + "moveFrom"}
_UNSEEN = _REMOVED | {W + name for name in ("pPr", "rPr", "sdtPr", "sectPr", "rt", "instrText", "delText")}
_CHARACTERS = {W + "tab": "\t", W + "ptab": "\t", W + "br": "\n", W + "cr": "\n", W + "noBreakHyphen": "-"}
_NOTES = {W + "footnoteReference": "footnote", W + "endnoteReference": "endnote"}
_MATH_FRAMES = {"num": "({})", "den": "/({})", "sup": "^({})", "sub": "_({})", "rad": "√({})", "d": "({})"}
_FRAMES = {MATH + name: frame for name, frame in _MATH_FRAMES.items()}
# The symbol-font characters that change a sentence's meaning.
_SYMBOLS = {
    "Symbol": {0xA3: "≤", 0xB3: "≥", 0xB1: "±", 0xB4: "×", 0xB0: "°", 0xB9: "≠", 0x6D: "μ", 0x2D: "−"},
    "Wingdings": {0xFC: "✓", 0xFB: "✗", 0xFE: "☑", 0xFD: "☒", 0x78: "☒", 0xA8: "☐", 0x6F: "☐", 0xE0: "→"},
}


class Story:
    def __init__(self, part: Part, styles: Styles, numbering: Numbering, marks: NoteMarks) -> None:
        self._part = part
        self._styles = styles
        self._numbering = numbering
        self._marks = marks
        self._fields: list[bool] = []  # for each open field: whether its result has begun
        self._boxes: list[Element] = []

    def text(self, container: Element) -> str:
        """Paragraphs and tables, one after another."""
        blocks: list[str] = []
        words: list[str] = []
        for block in _members(container, W + "p", W + "tbl"):
            if block.tag == W + "tbl":
                blocks += ("".join(words), self._table(block))
                words = []
                continue
            words.append(self._inline(block))
            properties = child(block, "pPr")
            # Without its mark a paragraph runs on into the next, and takes that one's number.
            if not _is_removed(child(properties, "rPr")):
                blocks.append(self._paragraph("".join(words), properties))
                words = []
            boxes, self._boxes = self._boxes, []
            blocks += map(self.text, boxes)
        return "\n\n".join(filter(None, [*blocks, "".join(words)]))

    def notes(self, marks: dict[str, str]) -> list[str]:
        """Of a part that holds notes, those that were mentioned, each after its mark."""
        notes = {note.get(W + "id"): note for note in self._part.root}
        mentioned = [(mark, notes[note_id]) for note_id, mark in marks.items() if note_id in notes]
        return [f"{mark}: {self.text(note).strip()}" for mark, note in mentioned]

    def _paragraph(self, words: str, properties: Element | None) -> str:
        if properties is None:
            return words.rstrip()
        if not words and child(properties, "sectPr") is not None:
            return ""
        label = self._numbering.label(properties)
        self._part.archive.context.spend(len(label))
        if not words.strip():
            return label.strip().removesuffix("-")
        styles = self._styles.lineage(value(properties, "pStyle"))
        names = (value(style, "name") or "" for style in styles)
        heading = next((name[8:] for name in names if name.lower().startswith("heading ")), None)
        level = min(whole_number(heading, 0), 6)
        return ("#" * level + " " if level > 0 else "") + label + words.rstrip()

    def _table(self, table: Element) -> str:
        rows = []
        for row in _members(table, W + "tr"):
            if _is_removed(child(row, "trPr")):
                continue
            cells = [""] * min(whole_number(value(row, "trPr", "gridBefore"), 0), MAX_SPAN)
            for cell in _members(row, W + "tc"):
                properties = child(cell, "tcPr")
                if child(properties, "cellDel") is not None:
                    continue
                merged = child(properties, "vMerge") is not None and value(properties, "vMerge") != "restart"
                cells.append(self.text(cell) or (MERGED_WITH_ABOVE if merged else ""))
                cells += [""] * (min(whole_number(value(properties, "gridSpan"), 1), MAX_SPAN) - 1)
            rows.append(cells)
        return table_text(rows)

    def _inline(self, parent: Element) -> str:
        return "".join([self._piece(element) for element in parent])

    def _piece(self, element: Element) -> str:
        tag = element.tag
        if tag in _UNSEEN:
            return ""
        if tag == W + "r":
            return self._run(element)
        if tag in (W + "t", MATH + "t"):
            return element.text or "" if all(self._fields) else ""
        if tag in _CHARACTERS:
            return _CHARACTERS[tag] if all(self._fields) else ""
        if tag == W + "fldChar":
            return self._field_mark(element)
        if tag == W + "hyperlink":
            return self._hyperlink(element)
        if tag in _NOTES:
            return self._note_mark(_NOTES[tag], element.get(W + "id", ""))
        if tag == W + "sym":
            return _symbol(element)
        if tag == W + "txbxContent":
            self._boxes.append(element)
            return ""
        if tag == _ALTERNATIVES:  # the same content, once for each generation of Word
            return self._inline(element[0]) if len(element) else ""
        text = self._inline(element)
        return _FRAMES[tag].format(text) if text and tag in _FRAMES else text

    def _run(self, run: Element) -> str:
        properties = child(run, "rPr")
        text = self._inline(run)
        if properties is None or not text:
            return text
        if is_on(properties, "vanish"):
            return ""
        if is_on(properties, "strike") or is_on(properties, "dstrike"):
            return f"~~{text}~~"
        if text.lstrip("-−")[:1].isdigit() and value(properties, "vertAlign") == "superscript":
            return "^" + text
        return text

    def _field_mark(self, mark: Element) -> str:
        """A field is its code, then its result. Fields nest, and only results are shown."""
        kind = mark.get(W + "fldCharType")
        if kind == "begin":
            self._fields.append(False)
            return _form_value(child(mark, "ffData"))
        if self._fields:
            self._fields[-1:] = [True] if kind == "separate" else []
        return ""

    def _hyperlink(self, link: Element) -> str:
        text = self._inline(link)
        target = self._part.hyperlinks.get(link.get(RELATIONSHIP + "id", ""), "")
        if not text or target.removeprefix("mailto:").rstrip("/") in text:
            return text
        self._part.archive.context.spend(len(target))
        return f"{text} ({target})"

    def _note_mark(self, kind: str, note_id: str) -> str:
        marks = self._marks[kind]
        number = len(marks) + 1
        return marks.setdefault(note_id, f"[^{number if kind == 'footnote' else roman(number)}]")


def _members(container: Element, *tags: str) -> Iterator[Element]:
    """The children with these tags, also from inside content controls and other wrappers."""
    for element in container:
        if element.tag in tags:
            yield element
        elif element.tag == _ALTERNATIVES and len(element):
            yield from _members(element[0], *tags)
        elif element.tag not in _UNSEEN:
            yield from _members(element, *tags)


def _is_removed(properties: Element | None) -> bool:
    return properties is not None and any(element.tag in _REMOVED for element in properties)


def _symbol(element: Element) -> str:
    try:
        code = int(element.get(W + "char", ""), 16)
    except ValueError:
        return ""
    if (known := _SYMBOLS.get(element.get(W + "font", ""))) is not None:
        return known.get(code & 0xFF, "\ufffd")
    return chr(code) if 0x20 <= code < 0xD800 else "\ufffd"


def _form_value(form: Element | None) -> str:
    """Old-style tick boxes and drop-down lists keep their value in their settings."""
    if (box := child(form, "checkBox")) is not None:
        return "☒" if is_on(box, "default" if child(box, "checked") is None else "checked") else "☐"
    if (choices := child(form, "ddList")) is not None:
        entries = dict(enumerate(entry.get(W + "val", "") for entry in choices.iter(W + "listEntry")))
        return entries.get(whole_number(value(choices, "result"), 0), "")
    return ""
