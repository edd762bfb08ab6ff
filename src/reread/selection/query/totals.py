"""Find the rows of a table that are not data: totals, and remarks such as units and footnotes."""

from collections.abc import Iterator, Sequence

from reread.selection.query.parts import PART_ROWS
from reread.selection.query.values import Column

_TOTAL = r"((grand|sub)[ -]?)?(totals?|totale|totaal)|sum|summe|gesamt|average|mean|合计|合計|总计|小计|итого"
_PART = f"PARTITION BY _row // {PART_ROWS}"


def non_data_queries(table: str, columns: Sequence[Column]) -> Iterator[str]:
    """Yield a query for the `_row` of each remark, and then one for that of each total."""
    if len(columns) < 2:
        return
    texts = [each.sql for each in columns if each.reading.type == "TEXT"]
    first, *rest = empty = [f"{each.sql} IS NULL" for each in columns]
    if columns[0].sql in texts and len(columns) > 2:
        first += f" OR regexp_matches({columns[0].sql}, '^[#*`(]|:|( .+){{3}}')"
    yield f"SELECT _row FROM {table} WHERE ({first}) AND {' AND '.join(rest)}"

    words = [*(each.unread.sql for each in columns if each.unread), *texts, "NULL"]
    label = f"concat_ws('|', {', '.join(words)})"
    is_named = f"regexp_matches({label}, '(?i)(^|[| ])({_TOTAL})($|[| :]){'|^$' * bool(texts)}')"
    # A company or a film may be called Total. So most of a row's figures must add up, or it must stand apart.
    numbers = [each.sql for each in columns if each.reading.is_number]
    tests = [_adds_up(numbers, label, over) for over in ("PARTITION BY _run", _PART, "") if numbers]
    is_apart = " OR ".join([f"_row = max(_row) OVER ({_PART})", *empty])
    tests.append(rf"regexp_full_match({label}, '(?i)(({_TOTAL}):?\|?)+') AND ({is_apart})")
    yield f"""
        SELECT _row FROM (
            SELECT *, {is_named} AS _named, count_if(_named) OVER (ORDER BY _row DESC) AS _run
            FROM {table} WHERE (SELECT bool_or({is_named}) FROM {table})
        ) QUALIFY _named AND ({" OR ".join(tests)})"""


def _adds_up(numbers: Sequence[str], label: str, over: str) -> str:
    """Test that most of a row's figures are the sums of a window's data. Only a "total" may sum one row."""
    data = f"FILTER (NOT _named) OVER ({over})"
    sums = " + ".join(f"if(abs({each} / sum({each}) {data} - 1) < 0.002, 2, 0)" for each in numbers)
    figures = " + ".join(f"if({each} != 0, 1, 0)" for each in numbers)
    return f"{sums} > {figures} AND count(*) {data} > if({label} ILIKE '%total%', 0, 1)"
