"""Find the slips of a query that runs without an error, and yet cannot be what the question asks."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from reread.selection.query.loading import LoadedTable
from reread.selection.query.statement import Statement


def slips(
    statement: Statement, found: dict[str, Any], question: str, tables: Collection[LoadedTable]
) -> Iterator[str]:
    """Yield a sentence to the model for each slip. `found` is what the engine gave."""
    columns = [column for table in tables for column in table.columns if all(column.values)]
    # A model that is asked about a day or an hour may write the year of its own training.
    dates = [end for each in columns if each.reading.type == "DATE" for end in each.values]
    if dates and not re.search(r"\d{4}", question):
        for year in re.findall(r"'(\d{4})-\d\d-", statement.sql):
            if not int(min(dates)[:4]) - 1 <= int(year) <= int(max(dates)[:4]) + 1:
                yield f"Nothing is from {year}. The dates run from {min(dates)} to {max(dates)}."
    for name, text, _ in statement.text_filters():
        if (
            name == "message"
            and re.fullmatch(r"%\d+%", text)
            and any(each.source.messages for each in tables)
        ):
            number, numeric = int(text.strip("%")), [each for each in columns if each.reading.is_number]
            if holders := [c.name for c in numeric if float(c.values[0]) <= number <= float(c.values[-1])]:
                yield f"'{text}' also matches inside other numbers. Compare a column: {', '.join(holders)}."
    if re.search(r"(?i)\bhow many\b", question) and found["rows"][1:] and not any(found["numeric"]):
        yield "The question asks how many, and the query lists rows without counting them."
