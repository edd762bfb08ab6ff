"""Say what loading a table left out or assumed, as far as that could change a query's result."""

import unicodedata
from collections.abc import Collection, Iterator

from reread.selection.query.loading import LoadedTable
from reread.selection.query.logs import NO_YEAR
from reread.selection.query.values import Column, literal
from reread.support.amounts import counted


def notes_on(table: LoadedTable, names: Collection[str]) -> Iterator[str]:
    """Yield a sentence for each thing that bears on a query which uses the columns in `names`."""
    if caption := table.source.parts[0].caption:  # It may give the unit.
        yield f"The table stands under: {caption[-200:]}"
    for rows, why in ((table.unreadable, "could not be read"), (table.not_data, "held a total or a remark")):
        if rows:
            first, count = table.citations(rows[:1])[rows[0]], counted(len(rows), "row")
            yield f"Left out: {count} that {why}, such as {first.place}: {first.quote[:80]}"
    messages = table.source.messages
    if messages and messages.unnamed and any({*names} & {*each} for each in messages.names.values()):
        count = counted(sum(each.count for each in messages.unnamed), "line")
        yield f"The values of {count} are in no column, such as: {messages.unnamed[0].examples[0][:80]}"
    for column in table.columns:
        if column.name in names:
            yield from (f"`{column.name}` {each}." for each in _about(column, is_log=bool(messages)) if each)


def _about(column: Column, *, is_log: bool) -> Iterator[str]:
    reading, unread = column.reading, column.unread
    yield reading.unit and f"is in {reading.unit}"
    yield reading.doubt
    if unread:
        count = counted(unread.count, "value")
        yield f"leaves out {count} that could not be read, such as {unread.values[0][:40]}"
    if is_log and reading.type in ("DATE", "TIMESTAMP") and column.values[0].startswith(str(NO_YEAR)):
        yield f"has the year {NO_YEAR} where the log gives none"
    spellings: dict[str, str] = {}
    for value in column.values:
        plain = unicodedata.normalize("NFKC", value).casefold().rstrip(".*†")
        if (other := spellings.setdefault(plain, value)) != value:
            yield f"has both {literal(other[:40])} and {literal(value[:40])}, which may count as different"
            break
