"""Read a workbook in the binary format of Excel 97 to 2003."""

import io
import re
from typing import Any

import xlrd

from reread.documents.document import DocumentBuilder
from reread.documents.formats.notation import comment, styled
from reread.documents.formats.sheets.numbers import BUILT_IN, number_format
from reread.documents.formats.sheets.sheet import Sheet, workbook_content
from reread.documents.read_context import Encrypted, ReadContext

# xlrd passes over drawings. Their OBJ records give a type: 2 is a rectangle, 5 a chart, 6 a text box,
# 8 a picture, 11 and 12 tick boxes, and 30 another shape.
_DRAWING = re.compile(
    rb"\x5d\0..\x15\0\x12\0[\x02\x05\x06\x08\x0b\x0c\x1e]\0"
    rb"|\x5d\0..\x01\0\0\0\x08\0"  # a picture as Excel 95 stored it
    rb"|\x09\x08\x10\0\0\x06\x20\0",  # the start of a chart's own sheet
    re.S,
)


def read_xls(data: bytes, context: ReadContext) -> DocumentBuilder:
    try:
        book = xlrd.open_workbook(
            file_contents=data, formatting_info=True, ragged_rows=True, on_demand=True, logfile=io.StringIO()
        )
    except xlrd.XLRDError as error:
        if "encrypted" in str(error):
            raise Encrypted(context.name) from error
        raise
    if _DRAWING.search(book.mem or b"", book.base):
        context.warn(
            f"{context.name} has pictures, charts, text boxes or tick boxes, which the model will not see. "
            "Save it as XLSX to have all but the pictures read."
        )
    sheets = (_sheet(book, book.sheet_by_index(index), context) for index in range(book.nsheets))
    return workbook_content(sheets, context)


def _sheet(book: Any, source: Any, context: ReadContext) -> Sheet:
    sheet = Sheet(source.name, context, hidden=source.visibility != 0)
    writers = [
        number_format(_format_code(book, style.format_key), book.datemode == 1) for style in book.xf_list
    ]
    fonts = [book.font_list[style.font_index] for style in book.xf_list]
    is_plain = [_in_font("a", font) == "a" for font in fonts]
    for row in range(source.nrows):
        cells = {}
        for column, (kind, value) in enumerate(
            zip(source.row_types(row), source.row_values(row), strict=True)
        ):
            if value == "":
                continue
            style = source.cell_xf_index(row, column)
            if kind in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
                sheet.numbers[row, column], value = value, writers[style](value)
            elif kind == xlrd.XL_CELL_BOOLEAN:
                value = "TRUE" if value else "FALSE"
            elif kind == xlrd.XL_CELL_ERROR:
                value = xlrd.error_text_from_code.get(value, "#ERROR!")
            if runs := source.rich_text_runlist_map.get((row, column)):
                starts = {0: fonts[style]} | {start: book.font_list[font] for start, font in runs}
                spans = zip(starts.items(), [*list(starts)[1:], None], strict=True)
                value = "".join(_in_font(value[start:end], font) for (start, font), end in spans)
            elif not is_plain[style]:
                value = _in_font(value, fonts[style])
            if value := value.rstrip():
                cells[column] = value
        sheet.set_row(row, cells)
    for first_row, end_row, first_column, end_column in source.merged_cells:
        sheet.merge(range(first_row, end_row), range(first_column, end_column))
    for (row, column), note in source.cell_note_map.items():
        sheet.annotate(row, column, comment(note.text.removeprefix(f"{note.author}:"), note.author))
    sheet.hidden_rows = {row for row, info in source.rowinfo_map.items() if info.hidden}
    sheet.hidden_columns = [range(at, at + 1) for at, info in source.colinfo_map.items() if info.hidden]
    book.unload_sheet(source.name)
    return sheet


def _format_code(book: Any, key: int) -> str:
    stored = book.format_map[key].format_str if key in book.format_map else ""
    return str(stored or BUILT_IN.get(key, ""))


def _in_font(text: str, font: Any) -> str:
    return styled(text, font.name, font.struck_out, {1: 1, 2: -1}.get(font.escapement, 0))
