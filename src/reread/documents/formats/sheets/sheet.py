"""A sheet's cells as a person reads them, and the text that a workbook gives."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from reread.documents.document import DocumentBuilder, Section
from reread.documents.formats.sheets.numbers import stored_text
from reread.documents.formats.tables import header_rows, repeated, row_text, starts_table
from reread.documents.read_context import Empty, ReadContext, TooLarge


@dataclass
class Sheet:
    """Rows and columns count from 0."""

    name: str
    context: ReadContext
    hidden: bool = False
    rows: dict[int, dict[int, str]] = field(default_factory=lambda: defaultdict(dict))
    spans: dict[int, list[range]] = field(default_factory=lambda: defaultdict(list))  # merged columns, by row
    numbers: dict[tuple[int, int], float] = field(default_factory=dict)  # as stored, by row and column
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: list[range] = field(default_factory=list)
    text_boxes: list[str] = field(default_factory=list)
    uncomputed: int = 0  # the number of formulas with no stored value
    has_pictures: bool = False

    def set_row(self, row: int, cells: dict[int, str]) -> None:
        if cells:
            self.context.spend(len(cells), "cells")
            self.rows[row].update(cells)

    def annotate(self, row: int, column: int, note: str) -> None:
        self.set_row(row, {column: f"{self.rows[row].get(column, '')} {note}".lstrip()})

    def merge(self, rows: range, columns: range) -> None:
        """Repeat a merged cell in the rows that it reaches down into, where they hold anything else."""
        if text := self.rows.get(rows.start, {}).get(columns.start):
            self.context.spend(len(rows), "cells")
            for row in filter(self.rows.__contains__, rows[1:]):
                self.rows[row][columns.start] = repeated(text)
            if len(columns) > 1:
                self.spans[rows.start].append(columns)

    def formula(self, source: str) -> str:
        """The text of a cell whose formula has never been calculated."""
        self.uncomputed += 1
        return f"[formula with no stored value: ={source}]" if source else "[formula with no stored value]"


def workbook_content(sheets: Iterable[Sheet], context: ReadContext) -> DocumentBuilder:
    content = DocumentBuilder()
    for sheet in sheets:
        label = f"sheet {sheet.name}"
        state = ", hidden" * sheet.hidden + ", empty" * (not sheet.rows and not sheet.text_boxes)
        content.add_marker(f"[Sheet: {sheet.name}{state}]", label=label)
        _add_rows(content, sheet, label)
        content.add("".join(f"{text}\n" for text in sheet.text_boxes), Section(kind="prose", label=label))
        if sheet.uncomputed:
            context.warn(
                f"In {context.name}, {label} has {sheet.uncomputed:,} formula(s) with no stored value. "
                "Open the file in a spreadsheet program and save it."
            )
        if sheet.has_pictures:
            context.warn(f"In {context.name}, {label} has pictures or charts, which the model will not see.")
    if all(section.kind == "marker" for section in content.sections):
        raise Empty(context.name)
    return content


def _add_rows(content: DocumentBuilder, sheet: Sheet, label: str) -> None:
    """Write one line for each row. Rows and columns that are wholly empty are left out."""
    rows, context = sheet.rows, sheet.context
    numbers = sorted(rows)
    if not numbers:
        return
    columns = sorted(set().union(*rows.values()))
    filled = sum(map(len, rows.values()))
    context.spend(len(numbers) * len(columns) - filled, "cells")
    # One long string that is used in many cells is small in the file, and large here.
    size = content.size + sum(sum(map(len, row.values())) for row in rows.values())
    if size > context.limits["bytes"]:
        raise TooLarge(context.name, "bytes", context.limits["bytes"])

    def cells_of(some: list[int]) -> list[list[str]]:
        return [[rows[number].get(column, "") for column in columns] for number in some]

    def find_header(at: int) -> list[int]:
        """The header rows of the table that starts at `numbers[at]`. A group's heading fills its columns."""
        found = [numbers[at + index] for index in header_rows(cells_of(numbers[at : at + 30]))]
        for number in found[:-1]:
            for span in sheet.spans.get(number, ()):
                rows[number] |= {each: repeated(rows[number][span.start]) for each in columns if each in span}
        return found

    header = find_header(0)
    for column in columns:
        if any(column in hidden for hidden in sheet.hidden_columns):
            sheet.annotate(header[-1], column, "[hidden column]")
    headings, previous = "", None
    for at, number in enumerate(numbers):
        if number > header[-1] and previous != number - 1 and starts_table(cells_of(numbers[at : at + 4])):
            header, headings = find_header(at), ""
            content.add("\n")
        cells = [rows[number].get(column, "") for column in columns]
        if number in sheet.hidden_rows:
            cells[0] = f"[hidden row] {cells[0]}".rstrip()
        line = row_text(cells)
        if number in header:
            headings = f"{headings}\n{line}".lstrip()
        section = None
        if previous != number - 1 or number in header:
            stored: dict[str, str] = {}
            section = Section(
                kind="rows", label=label, unit="row", first=number + 1, header=headings, stored=stored
            )
        for index, column in enumerate(columns):
            if (value := sheet.numbers.get((number, column))) is not None and (
                text := stored_text(cells[index], value)
            ):
                stored[f"{number + 1} {index}"] = text
        content.add(line + "\n", section)
        previous = number
