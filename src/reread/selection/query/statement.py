"""Find what a query reads, and derive the queries that test it: its filters, its rows and its ties."""

from collections.abc import Callable, Collection, Iterator

import sqlglot
from sqlglot import exp

ROWS_SHOWN = 5


class QueryError(Exception):
    """A query cannot be used. The message goes back to the model."""


class Statement:
    def __init__(self, sql: str) -> None:
        try:
            tree, *more = [
                each for each in sqlglot.parse(sql, "duckdb") if not isinstance(each, exp.Semicolon | None)
            ]
        except (sqlglot.errors.SqlglotError, ValueError, RecursionError) as error:
            raise QueryError(f"It is not valid SQL. {str(error).partition('. Line')[0][:200]}.") from None
        if more or not isinstance(tree, exp.Query):
            raise QueryError("Only one SELECT statement may run.")
        self.sql, self._tree = sql, tree
        self.tables = {each.name.lower() for each in tree.find_all(exp.Table)}
        self.columns = {each.name.lower() for each in tree.find_all(exp.Column)}
        self.aliases = {each.alias.lower() for each in tree.find_all(exp.Alias)}
        self.tried = {
            c.name.lower() for each in tree.find_all(exp.TryCast, exp.Try) for c in each.find_all(exp.Column)
        }
        self.lists_distinct = bool(tree.args.get("distinct")) and not tree.find(exp.AggFunc, exp.Limit)
        # The texts that a query leaves out, or offers as one of several, need not be in the table.
        self.optional = {
            each.name
            for each in tree.find_all(exp.Literal)
            if each.find_ancestor(exp.Not, exp.NEQ, exp.Or, exp.In)
            or (each.parent or each).args.get("negate")
        }

    def changed(self, change: Callable[[exp.Query], None]) -> "Statement":
        """Return the query after a change to its tree. If nothing changes, it stays as it was written."""
        change(tree := self._tree.copy())
        return self if tree == self._tree else Statement(tree.sql("duckdb"))

    def text_filters(self) -> Iterator[tuple[str, str, str]]:
        """Yield each test of a column against a text: the column, the text, and the test without any NOT."""
        for test in self._tree.find_all(exp.EQ, exp.NEQ, exp.Like, exp.ILike, exp.In):
            operator = test.key if isinstance(test, exp.Like | exp.ILike) else "="
            for text in test.expressions or [test.expression]:
                if (
                    isinstance(text, exp.Literal)
                    and text.is_string
                    and (column := test.this.find(exp.Column))
                ):
                    side = test.this.transform(
                        lambda n: exp.column(n.this) if isinstance(n, exp.Column) else n
                    )
                    yield (
                        column.name.lower(),
                        text.this,
                        f"({side.sql('duckdb')}) {operator} {text.sql('duckdb')}",
                    )

    def rows_behind(self, tables: Collection[str]) -> Iterator[tuple[str, str]]:
        """For each SELECT from one of `tables`, yield a query for the rows behind it, and the table."""
        tables = {*tables} - {each.alias.lower() for each in self._tree.find_all(exp.CTE)}
        for original in self._tree.find_all(exp.Select):
            select = original.copy()
            source = (found := select.args.get("from_")) and found.this
            if not isinstance(source, exp.Table) or (table := source.name.lower()) not in tables:
                continue
            alias = exp.to_identifier(source.alias_or_name, quoted=True).sql("duckdb")
            source.replace(exp.to_table(f'"{table} rows"').as_(source.alias_or_name, quoted=True))
            totals = [each for each in select.find_all(exp.AggFunc) if each.parent_select is select]
            if select.args.get("group") or any(not each.find_ancestor(exp.Window) for each in totals):
                select = select.select(
                    "count(*) AS _count", f"min({alias}._row, {ROWS_SHOWN}) AS _rows", dialect="duckdb"
                )
            else:
                select = select.select("1 AS _count", f"[{alias}._row] AS _rows", dialect="duckdb")
            if original is not self._tree and (shared := self._tree.args.get("with_")):
                select.set("with_", shared.copy())
            first = f"array_to_string(flatten(min(_rows, {ROWS_SHOWN})), ' ')"
            yield f"SELECT coalesce(sum(_count), 0), {first} FROM ({select.sql('duckdb')})", table

    def tie_test(self) -> str | None:
        """Return a query that gives a row if the rows on both sides of the LIMIT rank the same."""
        tree, limit, order = self._tree, self._tree.args.get("limit"), self._tree.args.get("order")
        if not (
            isinstance(tree, exp.Select) and order and limit and limit.expression and limit.expression.is_int
        ):
            return None
        keys = [each.this.copy().as_(f"_key{at}") for at, each in enumerate(order.expressions)]
        if tree.args.get("offset") or any(key.this.is_int for key in keys):
            return None
        pair = tree.select(*keys).limit(2).offset(int(limit.expression.this) - 1).sql("duckdb")
        return f"SELECT 1 FROM ({pair}) GROUP BY {', '.join(key.alias for key in keys)} HAVING count(*) = 2"
