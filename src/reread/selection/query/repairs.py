"""Correct a model's query where it would fail or cannot mean what it says. The answer shows the change."""

import re
from collections.abc import Mapping, Sequence

from sqlglot import exp, parse_one

from reread.selection.query.schema import named_stems
from reread.selection.query.values import Column, literal

# A place or a count, perhaps with a remark: `3`, `3rd`, `3 (tie)`. A score or an amount in some unit is not.
LEADING_NUMBER = r"^(\d+(?:\.\d+)?)(?:st|nd|rd|th)?\s*(?:$|[(\[*†])"
_DAY = r"(?i)(?:\d\d? )?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*(?: \d\d?)?"
_ORDERS = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)


def repair(tree: exp.Query, question: str, columns: Mapping[str, Column]) -> None:
    for test in [*tree.find_all(exp.EQ, exp.NEQ, exp.Like, exp.ILike, exp.In, *_ORDERS)]:
        values = test.expressions or [test.args.get(key) for key in ("expression", "low", "high")]
        column = isinstance(test.this, exp.Column) and columns.get(test.this.name.lower())
        if column and any(values) and all(isinstance(each, exp.Literal | None) for each in values):
            _repair_test(test, column, [*filter(None, values)], question)
    if not re.search(r"(?i)\b(?:distinct|different|unique)\b", question):
        # Asked how many buyers are called Ada, a query rightly counts her once.
        things = " ".join(re.findall(r"(?i)(?:how many|number of) (\w+)", question))
        for count in tree.find_all(exp.Count):
            counted = isinstance(count.this, exp.Distinct) and count.this.expressions[0]
            if counted and _is_constant(counted) and not named_stems(counted.name, things):
                count.set("this", counted)


def add_source(tree: exp.Query, table: str) -> None:
    if isinstance(tree, exp.Select):
        tree.from_(exp.table_(table, quoted=True), copy=False)


def _repair_test(test: exp.Expr, column: Column, values: Sequence[exp.Expr], question: str) -> None:
    kind, value, is_order = column.reading.type, values[0].name, isinstance(test, _ORDERS)
    if isinstance(test, exp.Like | exp.ILike):
        if kind != "TEXT":
            _wrap(test.this, "CAST({} AS TEXT)")
    elif kind == "TEXT":  # As text, '10' is less than '9', and 'October 1' less than 'September 1'.
        numbers = [re.match(LEADING_NUMBER, each.name) for each in values]
        has_numbers = any(re.match(LEADING_NUMBER, each) for each in column.values)
        if all(numbers) and has_numbers and (is_order or values[0].is_number):
            _wrap(test.this, f"TRY_CAST(regexp_extract({{}}, '{LEADING_NUMBER}', 1) AS DOUBLE)")
            for each, number in zip(values, filter(None, numbers), strict=True):
                each.replace(exp.Literal.number(number[1]))
        elif is_order and all(re.fullmatch(_DAY, each) for each in (value, *column.values[:5])):
            for each in (test.this, *values):
                _wrap(each, "strptime({} || ' 2000', ['%B %d %Y', '%b %d %Y', '%d %B %Y', '%d %b %Y'])")
    elif kind in ("DATE", "TIMESTAMP") and isinstance(test, exp.GT | exp.GTE):
        if value[4:] == "-01-01" and re.search(
            rf"(?i)(?<!or )\bafter (?:the year )?{value[:4]}(?![-/.]?\d)", question
        ):
            test.replace(
                exp.GTE(this=test.this, expression=exp.Literal.string(f"{int(value[:4]) + 1}-01-01"))
            )
    elif column.reading.unit == "%":  # The column holds 60 for 60%.
        asked = re.findall(r"(\d+(?:\.\d+)?) ?(?:%|percent)", question)
        for each in (each for each in values if each.is_number):
            if (percent := f"{float(each.name) * 100:g}") in asked and f"{float(each.name):g}" not in asked:
                each.replace(exp.Literal.number(percent))


def _is_constant(counted: exp.Expr) -> bool:
    """Whether an expression has at most one value, so that counting its different values tells nothing."""
    if isinstance(counted, exp.Case):
        (first, *more), default = counted.args["ifs"], counted.args.get("default")
        return not (more or default) and isinstance(first.args["true"], exp.Literal)
    where = counted.parent_select and counted.parent_select.args.get("where")
    tests = (where.this.flatten() if isinstance(where.this, exp.And) else [where.this]) if where else ()
    return any(
        isinstance(t, exp.EQ) and t.this == counted and isinstance(t.expression, exp.Literal) for t in tests
    )


def _wrap(node: exp.Expr, template: str) -> None:
    node.replace(parse_one(template.replace("{}", node.sql("duckdb")), dialect="duckdb"))


def spellings_query(table: str, column: str, text: str) -> str:
    """Return a query for the values that are `text` but for case, accents, dashes, spaces or a remark."""

    def plain(sql: str) -> str:
        return rf"regexp_replace(lower(strip_accents({sql})), '[\s\p{{Z}}\p{{Pd}}]+', ' ', 'g')"

    pattern = (
        rf"'(#\d+ |at |vs\.? |.*, )?' || regexp_escape({plain(literal(text))}) || '( ?[(\[*†].*|, .*| \d.*)?'"
    )
    test = f"""regexp_full_match({plain(f'"{column}"')}, {pattern})"""
    return f'SELECT DISTINCT "{column}" FROM "{table}" WHERE {test} ORDER BY 1'


def respell(tree: exp.Query, column: str, text: str, spellings: Sequence[str]) -> None:
    """Loosen the filters on a text that matched nothing. `spellings` are the values that it may stand for."""
    for test in [*tree.find_all(exp.EQ, exp.NEQ, exp.In, exp.Like, exp.ILike)]:
        values, wanted = test.expressions or [test.expression], exp.Literal.string(text)
        if not (isinstance(test.this, exp.Column) and test.this.name.lower() == column and wanted in values):
            continue
        if isinstance(test, exp.Like | exp.ILike):
            # A log's message has values between its fixed words.
            pattern = exp.Literal.string(text.replace(" ", "%") if column == "message" else text)
            test.replace(exp.ILike(**test.args | {"expression": pattern}))
        elif spellings:
            among = test.this.isin(*(each for each in values if each != wanted), *spellings)
            test.replace(among.not_() if isinstance(test, exp.NEQ) else among)
