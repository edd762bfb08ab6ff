"""A sheet's cells as a person reads them, and the text that a workbook gives."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from reread.documents.document import DocumentBuilder, Section
from reread.documents.formats.tables import MERGED_WITH_ABOVE, header_index, row_text, starts_table
from reread.documents.read_context import Empty, ReadContext, TooLarge


@dataclass
class Sheet:
    """Rows and columns count from 0."""

    name: str
    context: ReadContext
    hidden: bool = False
    rows: dict[int, dict[int, str]] = field(default_factory=lambda: defaultdict(dict))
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

    def merge_down(self, first_row: int, last_row: int, column: int) -> None:
        """Mark the rows that a merged cell reaches down into, where they hold anything else."""
        if column in self.rows.get(first_row, ()):
            self.context.spend(max(last_row - first_row, 0), "cells")
            for row in range(first_row + 1, last_row + 1):
                if row in self.rows:
                    self.rows[row][column] = MERGED_WITH_ABOVE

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

    header_row = numbers[header_index(cells_of(numbers[:30]))]
    for column in columns:
        if any(column in hidden for hidden in sheet.hidden_columns):
            sheet.annotate(header_row, column, "[hidden column]")
    header, previous = "", None
    for at, number in enumerate(numbers):
        if (
            number > header_row
            and previous != number - 1
            and starts_table(top := cells_of(numbers[at : at + 3]))
        ):
            header, header_row = "", numbers[at + header_index(top)]
            content.add("\n")
        cells = [rows[number].get(column, "") for column in columns]
        if number in sheet.hidden_rows:
            cells[0] = f"[hidden row] {cells[0]}".rstrip()
        line = row_text(cells)
        header = line if number == header_row else header
        continues = previous == number - 1 and number != header_row
        section = (
            None
            if continues
            else Section(kind="rows", label=label, unit="row", first=number + 1, header=header)
        )
        content.add(line + "\n", section)
        previous = number
