"""Read an OpenDocument spreadsheet. It stores each cell's text as it is shown."""

from collections.abc import Iterator

from reread.documents.document import DocumentBuilder
from reread.documents.formats.notation import comment, styled
from reread.documents.formats.package import Element, Package
from reread.documents.formats.sheets.numbers import general, with_stored_digits
from reread.documents.formats.sheets.sheet import Sheet, workbook_content
from reread.documents.formats.tables import whole_number
from reread.documents.read_context import Encrypted, ReadContext

_OFFICE, _TABLE, _TEXT, _STYLE, _DRAWING = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}"
    for name in ("office", "table", "text", "style", "drawing")
)
_PARAGRAPH, _NOTE, _ROW, _COLUMN = (
    _TEXT + "p",
    _OFFICE + "annotation",
    _TABLE + "table-row",
    _TABLE + "table-column",
)
_MANIFEST = "META-INF/manifest.xml"


def read_ods(data: bytes, context: ReadContext) -> DocumentBuilder:
    package = Package(data, context)
    if _MANIFEST in package and b"encryption-data" in package.read(_MANIFEST):
        raise Encrypted(context.name)
    return workbook_content(_Workbook(context).sheets(package), context)


class _Workbook:
    def __init__(self, context: ReadContext) -> None:
        self._context = context
        self._hidden_styles: set[str | None] = set()
        self._fonts: dict[str | None, tuple[str, bool, int]] = {}  # only those that change what text means
        self._start_sheet()

    def sheets(self, package: Package) -> Iterator[Sheet]:
        tags = (_ROW, _COLUMN, _TABLE + "table", _TABLE + "shapes", _STYLE + "style")
        for element in package.stream(package.read("content.xml"), "content.xml", *tags):
            if element.tag == _ROW:
                self._read_row(element)
            elif element.tag == _COLUMN:
                self._read_column(element)
            elif element.tag == _TABLE + "shapes":
                self._read_drawing(element)
            elif element.tag == _STYLE + "style":
                self._read_style(element)
            else:
                self._sheet.name = element.get(_TABLE + "name", "")
                self._sheet.hidden = element.get(_TABLE + "style-name") in self._hidden_styles
                for merge in self._merges:
                    self._sheet.merge(*merge)
                yield self._sheet
                self._start_sheet()

    def _start_sheet(self) -> None:
        self._sheet = Sheet("", self._context)
        self._row = self._columns = 0
        self._merges: list[tuple[range, range]] = []
        self._column_styles: list[tuple[range, str]] = []

    def _read_style(self, style: Element) -> None:
        name = style.get(_STYLE + "name")
        for settings in style:
            if settings.get(_TABLE + "display") == "false":
                self._hidden_styles.add(name)
            position = settings.get(_STYLE + "text-position", "0")
            shift = -1 if position.startswith(("sub", "-")) else 0 if position.startswith("0") else 1
            struck = settings.get(_STYLE + "text-line-through-style", "none") != "none"
            font = (settings.get(_STYLE + "font-name", ""), struck, shift)
            if styled("a", *font) != "a":
                self._fonts[name] = font

    def _read_column(self, column: Element) -> None:
        span = range(self._columns, self._columns + _count(column, "number-columns-repeated"))
        self._columns = span.stop
        if column.get(_TABLE + "visibility", "visible") != "visible":
            self._sheet.hidden_columns.append(span)
        if (style := column.get(_TABLE + "default-cell-style-name", "")) in self._fonts:
            self._column_styles.append((span, style))

    def _read_row(self, row: Element) -> None:
        cells: dict[int, str] = {}
        numbers: dict[int, float] = {}
        column = 0
        for cell in row:
            repeats = _count(cell, "number-columns-repeated")
            if cell.tag == _TABLE + "table-cell" and (text := self._cell(cell, column)):
                self._context.check(len(cells) + repeats, "cells")
                cells.update(dict.fromkeys(range(column, column + repeats), text))
                if value := cell.get(_OFFICE + "value"):
                    numbers |= dict.fromkeys(range(column, column + repeats), float(value))
                height, width = _count(cell, "number-rows-spanned"), _count(cell, "number-columns-spanned")
                if height * width > 1:
                    self._merges.append((range(self._row, self._row + height), range(column, column + width)))
            column += repeats
        rows = range(self._row, self._row + _count(row, "number-rows-repeated"))
        self._row = rows.stop
        if cells:  # A sheet often ends with one empty row that is repeated a million times.
            self._context.check(len(cells) * len(rows), "cells")
            for at in rows:
                self._sheet.set_row(at, cells)
                self._sheet.numbers |= {(at, column): value for column, value in numbers.items()}
            if row.get(_TABLE + "visibility", "visible") != "visible":
                self._sheet.hidden_rows.update(rows)

    def _cell(self, cell: Element, column: int) -> str:
        lines, notes = [], []
        for child in cell:
            if child.tag == _PARAGRAPH:
                lines.append(self._text(child))
            elif child.tag == _NOTE:
                words = " ".join(map(self._text, child.iter(_PARAGRAPH)))
                notes.append(comment(words, child.findtext("{*}creator") or ""))
            else:
                self._read_drawing(child)
        text = "\n".join(lines)
        if date := cell.get(_OFFICE + "date-value"):
            text = date[:19].replace("T", " ").removesuffix(":00") if ":" in text else date[:10]
        elif value := cell.get(_OFFICE + "value"):
            # The shown text may lack the sign, if only a colour marks it, or be ### in a narrow column.
            if not text.strip("# "):
                text = general(float(value))
            elif value[0] == "-" and not any(sign in text for sign in "-−("):
                text = f"-{text}"
            text = with_stored_digits(text, float(value))
        elif not lines:
            text = cell.get(_OFFICE + "string-value") or cell.get(_OFFICE + "boolean-value", "").upper()
            if not text and (formula := cell.get(_TABLE + "formula")):
                text = self._sheet.formula(formula.partition("=")[2])
        if self._fonts:
            defaults = (style for span, style in self._column_styles if column in span)
            text = self._styled(text, cell.get(_TABLE + "style-name") or next(defaults, None))
        return " ".join([text, *notes]).strip()

    def _read_drawing(self, drawing: Element) -> None:
        self._sheet.has_pictures |= (
            next(drawing.iter(_DRAWING + "image", _DRAWING + "control", _DRAWING + "object"), None)
            is not None
        )
        if text := "\n".join(map(self._text, drawing.iter(_PARAGRAPH))).strip():
            self._sheet.text_boxes.append(f"[Text box] {text}")

    def _text(self, element: Element) -> str:
        text = element.text or ""
        for child in element:
            if child.tag in (_TEXT + "s", _TEXT + "tab"):
                text += " "
            elif child.tag == _TEXT + "line-break":
                text += "\n"
            else:
                text += self._styled(self._text(child), child.get(_TEXT + "style-name"))
            text += child.tail or ""
        return text

    def _styled(self, text: str, style: str | None) -> str:
        return styled(text, *self._fonts[style]) if style in self._fonts else text


def _count(element: Element, attribute: str) -> int:
    value = element.get(_TABLE + attribute)
    return 1 if value is None else max(whole_number(value, 1), 1)
