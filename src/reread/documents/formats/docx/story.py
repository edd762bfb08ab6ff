"""The text of a story: Word's name for the body, a note, a header or a text box."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from reread.documents.document import DocumentBuilder
from reread.documents.formats.docx.numbering import Numbering
from reread.documents.formats.docx.styles import Styles, W, child, colour, is_on, shading, value
from reread.documents.formats.embedded import Embedded
from reread.documents.formats.formulas import OFFICE_MATH, office_math_text
from reread.documents.formats.list_numbers import format_number
from reread.documents.formats.notation import (
    BLACK,
    SHIFTS,
    TICKED,
    UNTICKED,
    Colour,
    blends_in,
    comment,
    from_symbol_font,
    joined_runs,
)
from reread.documents.formats.office import ALTERNATIVES, Part, graphic_text
from reread.documents.formats.package import Element
from reread.documents.formats.tables import (
    MAX_SPAN,
    MERGED_WITH_ABOVE,
    MERGED_WITH_LEFT,
    table_text,
    whole_number,
)

_GRAPHIC = "{http://schemas.openxmlformats.org/drawingml/2006/main}graphicData"
_WORD_ART = "{urn:schemas-microsoft-com:vml}textpath"
_REMOVED = {W + "del", W + "moveFrom"}
_UNSEEN = _REMOVED | {W + name for name in ("pPr", "rPr", "sdtPr", "sectPr", "rt", "instrText", "delText")}
_CHARACTERS = {W + "tab": "\t", W + "ptab": "\t", W + "br": "\n", W + "cr": "\n", W + "noBreakHyphen": "-"}
_NOTES = {W + "footnoteReference": "footnote", W + "endnoteReference": "endnote"}


@dataclass
class Shared:
    """What the stories of one document share."""

    styles: Styles
    numbering: Numbering
    page: Colour | None = None  # its colour, if that is all that lies behind the text
    # The marks of the notes, by kind and id, in order of first mention.
    marks: dict[str, dict[str, str]] = field(default_factory=lambda: {"footnote": {}, "endnote": {}})
    comments: dict[str, tuple[str, str]] = field(default_factory=dict)  # text and author by id, until placed
    headings: set[str] = field(default_factory=set)  # A comment in code may start with "#" too.


class Story:
    def __init__(self, part: Part, shared: Shared) -> None:
        self._part = part
        self._context = part.package.context
        self._shared = shared
        self._fields: list[bool] = []  # for each open field, whether its result has begun
        self._after: list[Element] = []  # text boxes, charts and comments that follow the current paragraph
        self._commented: dict[str, list[str]] = {}  # the words that each comment is about
        self._open_comments: dict[str, list[str]] = {}
        self._paragraph_style: str | None = None
        self._in_drop_cap = False
        self._background: Colour | None = None  # of the current paragraph

    def text(self, container: Element, background: Colour | None) -> str:
        """Paragraphs and tables, one after another. `background` is None if its colour is not known."""
        blocks: list[str] = []
        words: list[str] = []
        for block in _members(container, W + "p", W + "tbl", W + "altChunk"):
            if block.tag != W + "p":
                blocks += (
                    "".join(words),
                    self._table(block, background) if block.tag == W + "tbl" else self._chunk(block),
                )
                words = []
                continue
            properties = child(block, "pPr")
            self._paragraph_style = value(properties, "pStyle")
            self._in_drop_cap = is_drop_cap = properties is not None and _is_drop_cap(properties)
            self._background = self._shared.styles.background(properties, "pStyle", background)
            words.append(self._inline(block))
            # A paragraph whose mark was deleted runs on into the next, and so does a drop cap.
            if not (is_drop_cap or _is_removed(child(properties, "rPr"))):
                blocks.append(self._paragraph("".join(words), properties))
                words = []
            after, self._after = self._after, []
            blocks += map(self._floating, after)
        return "\n\n".join(filter(None, [*blocks, "".join(words)]))

    def notes(self, marks: dict[str, str]) -> list[str]:
        """The notes of this part that the document mentions, each after its mark."""
        notes = {note.get(W + "id"): note for note in self._part.root}
        mentioned = [(mark, notes[note_id]) for note_id, mark in marks.items() if note_id in notes]
        return [f"{mark}: {self.text(note, self._shared.page).strip()}" for mark, note in mentioned]

    def _paragraph(self, words: str, properties: Element | None) -> str:
        if properties is None:
            return words.rstrip()
        if not words and child(properties, "sectPr") is not None:
            return ""
        label = self._shared.numbering.label(properties)
        self._context.spend(len(label))
        if not words.strip():
            return label.strip().removesuffix("-")
        styles = self._shared.styles.lineage(value(properties, "pStyle"))
        names = (value(style, "name") or "" for style in styles)
        heading = next((name[8:] for name in names if name.lower().startswith("heading ")), None)
        level = min(whole_number(heading, 0), 6)
        if level <= 0:
            return label + words.rstrip()
        text = f"{'#' * level} {label}{words.rstrip()}"
        self._shared.headings.add(text.partition("\n")[0])
        return text

    def _table(self, table: Element, background: Colour | None) -> str:
        background = self._shared.styles.background(child(table, "tblPr"), "tblStyle", background)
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
                text = self.text(cell, shading(child(properties, "shd"), background))
                span = min(whole_number(value(properties, "gridSpan"), 1), MAX_SPAN)
                cells += [text or (MERGED_WITH_ABOVE if merged else ""), *[MERGED_WITH_LEFT] * (span - 1)]
            rows.append(cells)
        return table_text(rows)

    def _chunk(self, reference: Element) -> str:
        """Read a file, often HTML, that Word would merge in when it opens the document."""
        if (chunk := self._part.follow(reference)) is None:
            self._context.skip_missing("an embedded file")
            return ""
        name = chunk.name.rpartition("/")[2]
        inner = Embedded(DocumentBuilder(), self._context).read(f"embedded file {name}", name, chunk.load)
        return inner.text.strip("\n") if inner else ""

    def _floating(self, element: Element) -> str:
        if element.tag == _GRAPHIC:
            return graphic_text(element, self._part)
        if element.tag == W + "txbxContent":
            return self.text(element, None)
        key = element.get(W + "id", "")
        found = self._shared.comments.pop(key, None)
        return comment(*found, about="".join(self._commented.pop(key, []))) if found else ""

    def _inline(self, parent: Element) -> str:
        runs = [self._run(item) if item.tag == W + "r" else (self._piece(item), 0) for item in parent]
        return joined_runs(runs)

    def _piece(self, element: Element) -> str:
        tag = element.tag
        if tag in _UNSEEN:
            return ""
        if tag == W + "t":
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
        if tag == _WORD_ART:  # Watermarks such as DRAFT are stored so.
            return element.get("string", "")
        if tag.startswith(OFFICE_MATH):
            return office_math_text(element, self._piece) if all(self._fields) else ""
        if tag == ALTERNATIVES:
            return self._inline(element[0]) if len(element) else ""
        if tag == W + "commentRangeStart":
            key = element.get(W + "id", "")
            self._commented[key] = self._open_comments[key] = []
        elif tag == W + "commentRangeEnd":
            self._open_comments.pop(element.get(W + "id", ""), None)
        elif tag in (W + "txbxContent", W + "commentReference", _GRAPHIC):
            self._after.append(element)
        return "" if tag == W + "txbxContent" else self._inline(element)

    def _run(self, run: Element) -> tuple[str, int]:
        """A run's text, and whether it is raised or lowered."""
        text = "".join([self._piece(element) for element in run])
        if not text:
            return "", 0
        properties, styles = child(run, "rPr"), self._shared.styles
        settings = styles.run_settings(self._paragraph_style)
        if properties is not None:
            own = {setting.tag: setting for setting in properties}
            settings = settings | styles.run_settings(value(own.get(W + "rStyle"))) | own
        if settings and self._is_unseen(settings):
            if text.strip():
                self._context.warn_of_hidden_text()
            return " " * (text.isspace() and not is_on(settings.get(W + "vanish"))), 0
        for words in self._open_comments.values():
            words.append(text)
        if not settings:
            return text, 0
        fonts = settings.get(W + "rFonts")
        if fonts is not None and child(run, "t") is not None:
            text = from_symbol_font(text, fonts.get(W + "ascii") or fonts.get(W + "hAnsi", ""))
        if is_on(settings.get(W + "strike")) or is_on(settings.get(W + "dstrike")):
            return f"~~{text}~~", 0
        if shift := SHIFTS.get(value(settings.get(W + "vertAlign")) or "", 0):
            return text, shift
        # LibreOffice writes a power as a raised position. A drop cap or a long run is moved only for looks.
        position = whole_number(value(settings.get(W + "position")), 0)
        is_script = len(text) <= 8 and abs(position) > 1 and not self._in_drop_cap
        return text, (position > 0) - (position < 0) if is_script else 0

    def _is_unseen(self, settings: dict[str, Element]) -> bool:
        """Whether a run is marked as hidden, is 1 point high, or has the colour of what is behind it."""
        if is_on(settings.get(W + "vanish")) or value(settings.get(W + "sz")) in ("1", "2"):
            return True
        ink = colour(value(settings.get(W + "color")))
        if (highlight := value(settings.get(W + "highlight"))) not in (None, "none"):
            # The automatic colour turns white on dark shading, but stays black under a highlight.
            return blends_in(ink or BLACK, colour(highlight))
        return ink is not None and blends_in(ink, shading(settings.get(W + "shd"), self._background))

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
        target = self._part.target(link)
        if not text or target.removeprefix("mailto:").rstrip("/") in text:
            return text
        self._context.spend(len(target))
        return f"{text} ({target})"

    def _note_mark(self, kind: str, note_id: str) -> str:
        marks = self._shared.marks[kind]
        number = format_number(len(marks) + 1, "decimal" if kind == "footnote" else "lowerRoman")
        return marks.setdefault(note_id, f"[^{number}]")


def _members(container: Element, *tags: str) -> Iterator[Element]:
    """The children with these tags, also from inside content controls and other wrappers."""
    for element in container:
        if element.tag in tags:
            yield element
        elif element.tag == ALTERNATIVES and len(element):
            yield from _members(element[0], *tags)
        elif element.tag not in _UNSEEN:
            yield from _members(element, *tags)


def _is_removed(properties: Element | None) -> bool:
    return properties is not None and any(element.tag in _REMOVED for element in properties)


def _is_drop_cap(properties: Element) -> bool:
    frame = child(properties, "framePr")
    return frame is not None and frame.get(W + "dropCap", "none") != "none"


def _symbol(element: Element) -> str:
    try:
        code = int(element.get(W + "char", ""), 16)
    except ValueError:
        return ""
    private = chr(0xF000 | code & 0xFF)
    if (shown := from_symbol_font(private, element.get(W + "font", ""))) != private:
        return shown
    return chr(code) if 0x20 <= code < 0xD800 else f"[symbol {code & 0xFF:02X}]"


def _form_value(form: Element | None) -> str:
    """Old-style tick boxes and drop-down lists keep their value in their settings."""
    if (box := child(form, "checkBox")) is not None:
        return TICKED if is_on(box, "default" if child(box, "checked") is None else "checked") else UNTICKED
    if (choices := child(form, "ddList")) is not None:
        entries = dict(enumerate(entry.get(W + "val", "") for entry in choices.iter(W + "listEntry")))
        return entries.get(whole_number(value(choices, "result"), 0), "")
    return ""
