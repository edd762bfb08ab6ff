"""Find the slips of a query that runs without an error, and yet cannot be what the question asks."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from reread.selection.query.loading import LoadedTable
from reread.selection.query.schema import SHAPES_SHOWN, named_stems, stems
from reread.selection.query.statement import Statement
from reread.selection.query.values import literal

_MOST_KINDS = 12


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


def overlooked_kinds(statement: Statement, question: str, tables: Collection[LoadedTable]) -> Iterator[str]:
    """Yield a sentence for each kind of event that the question names, and the query does not single out.

    Asked for the errors after 17:00, a small model filters by the time and counts every event.
    """
    written = stems(" ".join(text for _, text, _ in statement.text_filters()))
    for table in tables:
        if not any(column.reading.type == "TIMESTAMP" for column in table.columns):
            continue
        kinds = {
            column.name: column.values
            for column in table.columns
            if column.reading.type == "TEXT" and 1 < len(column.values) <= _MOST_KINDS
        }
        if messages := table.source.messages:
            kinds["message"] = [
                " ".join(filter(None, shape.words[:2]))
                for shape in messages.shapes.commonest[:SHAPES_SHOWN]
                if all(word and word.isalpha() for word in shape.words[:2])
                and statement.columns.isdisjoint(messages.names.get(shape, ()))
            ]
        for name, values in kinds.items():
            named = [
                each
                for each in values
                if stems(each) - written and stems(each) == named_stems(each, question)
            ]
            if named and name not in statement.columns:
                test = f"LIKE {literal(named[0] + '%')}" if name == "message" else f"= {literal(named[0])}"
                yield f"The query also takes rows that do not have {name} {test}."
