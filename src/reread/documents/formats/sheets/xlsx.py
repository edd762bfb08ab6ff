"""Read an Excel workbook.

The XML is read directly. calamine gives no number formats or comments, so 15% would read as 0.15, and
openpyxl needs two full loads to give comments and to tell an uncalculated formula from an empty cell.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from lxml import etree

from reread.documents.document import DocumentBuilder
from reread.documents.formats.notation import (
    BLACK,
    SHIFTS,
    TICKED,
    UNTICKED,
    WHITE,
    Colour,
    blends_in,
    comment,
    hex_colour,
    styled,
)
from reread.documents.formats.office import (
    Part,
    add_embedded_files,
    graphic_text,
    local_name,
    main_part,
    shape_text,
)
from reread.documents.formats.package import Element
from reread.documents.formats.sheets.numbers import BUILT_IN, Formatter, general, number_format
from reread.documents.formats.sheets.sheet import Sheet, workbook_content
from reread.documents.formats.tables import whole_number
from reread.documents.read_context import ReadContext

_X = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
_VALUE, _FORMULA, _INLINE, _TEXT, _RUN = (_X + name for name in ("v", "f", "is", "t", "r"))
_TRUE = ("1", "true")
_THEME_COLOURS, _INDEXED_COLOURS = {"0": WHITE, "1": BLACK}, {"0": BLACK, "1": WHITE, "8": BLACK, "9": WHITE}
_ESCAPE = re.compile(r"_x(00[0-9A-Fa-f]{2})_")


@dataclass(frozen=True)
class _Style:
    write: Formatter = general
    font: Element | None = None  # set only if the font changes what the text means
    is_unseen: bool = False  # whether the font has the colour of the fill


def read_xlsx(data: bytes, context: ReadContext) -> DocumentBuilder:
    workbook = _Workbook(main_part(data, context, "xl/workbook.xml"), context)
    content = workbook_content(workbook.sheets(), context)
    for name, part in workbook.parts.items():
        add_embedded_files(part, content, context, f"sheet {name}")
    return content


class _Workbook:
    def __init__(self, part: Part, context: ReadContext) -> None:
        self.parts: dict[str, Part] = {}
        self._part, self._context = part, context
        self._strings: list[str] = []
        self._has_coloured_runs = False
        for strings in part.related("sharedStrings", "xl/sharedStrings.xml"):
            self._has_coloured_runs |= b"rPr>" in (data := strings.read())
            self._strings += map(_rich_text, part.package.stream(data, strings.name, _X + "si"))
        epoch_1904 = any(item.get("date1904") in _TRUE for item in part.root.iter(_X + "workbookPr"))
        styles = (_styles(found.root, epoch_1904) for found in part.related("styles", "xl/styles.xml"))
        self._styles = next(styles, {})
        people = (person for found in part.related("person") for person in found.root)
        self._people = {person.get("id"): person.get("displayName", "") for person in people}
        # Programs that cannot calculate store 0 for each formula, and ask Excel to recalculate on opening.
        self._recalculates = any(
            item.get("fullCalcOnLoad") in _TRUE for item in part.root.iter(_X + "calcPr")
        )

    def sheets(self) -> Iterator[Sheet]:
        for entry in self._part.root.iter(_X + "sheet"):
            sheet = Sheet(entry.get("name", ""), self._context, entry.get("state", "visible") != "visible")
            if (part := self._part.follow(entry)) is None:
                self._context.skip_missing(f"sheet {sheet.name}")
                continue
            self.parts[sheet.name] = part
            self._read_cells(sheet, part)
            self._read_comments(sheet, part)
            _read_drawings(sheet, part)
            yield sheet

    def _read_cells(self, sheet: Sheet, part: Part) -> None:
        row = -1
        zeros: list[tuple[int, int, str]] = []
        has_results = not self._recalculates
        data, has_unseen = part.read(), False
        # Each of these can give a cell other colours than its style has.
        is_repainted = self._has_coloured_runs or any(map(part.links, ("table", "pivotTable", "image")))
        is_repainted = is_repainted or b"conditionalFormatting" in data or b"rPr>" in data
        unseen = {key for key, style in self._styles.items() if style.is_unseen and not is_repainted}
        for element in part.package.stream(data, part.name, _X + "row", _X + "col", _X + "mergeCell"):
            name, hidden = local_name(element), element.get("hidden") in _TRUE
            if name == "row":
                row = whole_number(element.get("r"), row + 2) - 1
                cells, column = {}, -1
                for cell in element:
                    reference = cell.get("r")
                    column = _column(reference.rstrip("0123456789")) if reference else column + 1
                    text, formula, value = self._cell(cell, sheet)
                    if text and unseen and cell.get("s", "0") in unseen:
                        has_unseen = True
                        continue
                    if text:
                        cells[column] = text
                    if value and cell.get("s") and cell.get("t", "n") == "n":
                        sheet.numbers[row, column] = float(value)
                    if formula is not None and value and not has_results:
                        zeros.append((row, column, formula))
                        has_results = value != "0"
                sheet.set_row(row, cells)
                if hidden:
                    sheet.hidden_rows.add(row)
            elif name == "mergeCell":
                first, _, last = element.get("ref", "").partition(":")
                (top, left), (bottom, right) = _position(first), _position(last)
                sheet.merge(range(top, bottom + 1), range(left, right + 1))
            elif hidden:
                low, high = (whole_number(element.get(key), 0) for key in ("min", "max"))
                sheet.hidden_columns.append(range(low - 1, high))
        if has_unseen:
            self._context.warn_of_hidden_text()
        for row, column, formula in [] if has_results else zeros:
            sheet.rows[row][column] = sheet.formula(formula)
            sheet.numbers.pop((row, column), None)

    def _cell(self, cell: Element, sheet: Sheet) -> tuple[str, str | None, str | None]:
        """A cell's text, its formula and its stored value."""
        value = formula = None
        for child in cell:
            tag = child.tag
            if tag == _VALUE:
                value = child.text or ""
            elif tag == _INLINE:
                value = _rich_text(child)
            elif tag == _FORMULA:
                formula = child.text or ""
        kind = cell.get("t", "n")
        if not value:
            is_uncomputed = formula is not None and (kind != "str" or value is None)
            return sheet.formula(formula or "") if is_uncomputed else "", formula, value
        style = self._styles.get(cell.get("s", "0"), _PLAIN)
        if kind == "n":
            text = style.write(float(value))
        elif kind == "s":
            text = self._strings[int(value)]
        elif kind == "b":
            text = "TRUE" if value in _TRUE else "FALSE"
        elif kind == "d":
            text = value.replace("T", " ").removesuffix("Z").removesuffix(" 00:00:00")
        else:
            text = value
        return (text if style.font is None else _in_font(text, style.font)).rstrip(), formula, value

    def _read_comments(self, sheet: Sheet, part: Part) -> None:
        threaded = set()
        for found in part.related("threadedComment"):
            for note in found.root.iterchildren("{*}threadedComment"):
                threaded.add(reference := note.get("ref", ""))
                author = self._people.get(note.get("personId"), "")
                sheet.annotate(*_position(reference), comment(note.findtext("{*}text") or "", author))
        for found in part.related("comments"):
            authors = dict(enumerate(author.text or "" for author in found.root.iter(_X + "author")))
            for note in found.root.iter(_X + "comment"):
                # Excel repeats each thread as an old-style note, for its earlier versions.
                if (reference := note.get("ref", "")) not in threaded:
                    author = authors.get(whole_number(note.get("authorId"), 0), "")
                    text = "".join(map(_rich_text, note.iterchildren(_X + "text")))
                    sheet.annotate(*_position(reference), comment(text.removeprefix(f"{author}:"), author))


_PLAIN = _Style()


def _styles(root: Element, epoch_1904: bool) -> dict[str, _Style]:
    custom = root.iterfind(f"{_X}numFmts/{_X}numFmt")
    codes = BUILT_IN | {whole_number(item.get("numFmtId"), 0): item.get("formatCode", "") for item in custom}
    fonts = enumerate(root.iterfind(f"{_X}fonts/{_X}font"))
    meaningful = {index: font for index, font in fonts if _in_font("a", font) != "a"}
    inks = dict(enumerate(_colour(font.find(_X + "color")) for font in root.iterfind(f"{_X}fonts/{_X}font")))
    fills = dict(enumerate(map(_fill_colour, root.iterfind(f"{_X}fills/{_X}fill"))))
    styles = {}
    for index, style in enumerate(root.iterfind(f"{_X}cellXfs/{_X}xf")):
        number, font, fill = (whole_number(style.get(key), 0) for key in ("numFmtId", "fontId", "fillId"))
        code = codes.get(number, "")
        has_own_colour = re.search(r"\[[A-Za-z]{3}", code)  # such as [Red]
        is_unseen = blends_in(inks.get(font), fills.get(fill)) and not has_own_colour
        styles[str(index)] = _Style(number_format(code, epoch_1904), meaningful.get(font), is_unseen)
    return styles


def _colour(element: Element | None) -> Colour | None:
    if element is None or element.get("tint"):
        return None
    named = _THEME_COLOURS.get(element.get("theme", "")) or _INDEXED_COLOURS.get(element.get("indexed", ""))
    return named or hex_colour(element.get("rgb", "")[-6:])


def _fill_colour(fill: Element) -> Colour | None:
    if (pattern := fill.find(_X + "patternFill")) is None:
        return None
    if (kind := pattern.get("patternType", "none")) != "solid":
        return WHITE if kind == "none" else None
    return BLACK if (colour := pattern.find(_X + "fgColor")) is None else _colour(colour)


def _rich_text(item: Element) -> str:
    text = ""
    for child in item:
        if child.tag == _TEXT:
            text += child.text or ""
        elif child.tag == _RUN:
            run, font = child.findtext(_TEXT) or "", child.find(_X + "rPr")
            text += run if font is None else _in_font(run, font)
    if "_x00" in text:
        text = _ESCAPE.sub(lambda match: chr(int(match[1], 16)).strip("\0"), text)
    return text


def _in_font(text: str, font: Element) -> str:
    settings = {local_name(setting): setting.get("val", "1") for setting in font}
    name = settings.get("name") or settings.get("rFont", "")
    return styled(text, name, settings.get("strike") in _TRUE, SHIFTS.get(settings.get("vertAlign", ""), 0))


def _read_drawings(sheet: Sheet, part: Part) -> None:
    """Read text boxes, charts and tick boxes, which float above the cells."""
    for drawing in part.related("drawing"):
        sheet.has_pictures |= bool(drawing.links("image"))
        for shape in drawing.root.iter("{*}sp"):
            if shape.find("*/{*}cNvPr[@hidden='1']") is None:
                texts = (shape_text(body, drawing) for body in shape.iterchildren("{*}txBody"))
                sheet.text_boxes += (f"[Text box] {text}" for text in texts if text)
        graphics = drawing.root.iter("{*}graphicData")
        sheet.text_boxes += filter(None, (graphic_text(graphic, drawing) for graphic in graphics))
    for drawing in part.related("vmlDrawing"):
        if not re.search(rb"""ObjectType=["'](Checkbox|Radio)""", data := drawing.read()):
            continue
        # Excel writes this part with unclosed tags.
        root = etree.fromstring(data, etree.XMLParser(recover=True, resolve_entities=False, no_network=True))
        for shape in root.iter("{*}shape"):
            for control in shape.iterchildren("{*}ClientData"):
                anchor = [whole_number(item, 0) for item in (control.findtext("{*}Anchor") or "").split(",")]
                if control.get("ObjectType") in ("Checkbox", "Radio") and len(anchor) == 8:
                    box = TICKED if (control.findtext("{*}Checked") or "").strip() == "1" else UNTICKED
                    words = (str(text) for label in shape.iter("{*}textbox") for text in label.itertext())
                    row = (anchor[2] + anchor[6]) // 2
                    sheet.annotate(row, anchor[0], " ".join([box, *" ".join(words).split()]))


def _position(reference: str) -> tuple[int, int]:
    """The row and column of a reference such as B7."""
    letters = reference.rstrip("0123456789")
    return whole_number(reference[len(letters) :], 1) - 1, _column(letters)


@cache
def _column(letters: str) -> int:
    number = 0
    for letter in letters.strip("$").upper()[:3]:
        number = number * 26 + ord(letter) - ord("A") + 1
    return number - 1
