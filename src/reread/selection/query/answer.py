"""Write a query's result, and how it was computed, as the text of an answer."""

import re
from typing import TYPE_CHECKING

from reread.documents.formats.tables import row_text
from reread.support.amounts import counted

if TYPE_CHECKING:
    from reread.selection.query.database import Finding

RESULT_CHARS = 4000


def result_text(finding: "Finding") -> str:
    """Write a single value alone, and anything else as a table."""
    rows, columns = finding.cells, finding.result.columns
    if not any(map(any, rows)):
        return "No value."
    if len(rows) == 1 == len(columns):
        return rows[0][0]
    text = f"{row_text(columns)}\n{row_text(['---'] * len(columns))}"
    for at, row in enumerate(rows):
        if len(text) > RESULT_CHARS:
            return f"{text}\n\nThere are {len(rows) - at:,} more rows, in `query.rows` of the JSON result."
        text += f"\n{row_text(row)}"
    return text


def winner(finding: "Finding", question: str) -> str:
    """Return the name alone, if a question asks which one, and the result is one name with its figure."""
    match finding.result.rows:
        case [[str(name), int() | float()]] if re.match(
            r"(?is)(?!.*\b(?:and|how)\b).*\b(?:which|who|whose)\b", question
        ):
            return name
    return ""


def working(finding: "Finding") -> str:
    """Show the query, and point at the rows behind its result."""
    count, cited = finding.rows_behind, "".join(f"[{each.number}]" for each in finding.citations)
    rows = f" from {counted(count, 'row') if count else 'rows'}"
    rows += f" {cited}" if count == len(finding.citations) else f", such as {cited}"
    return f"Computed by this query{cited and rows}:\n```sql\n{finding.result.sql}\n```"
