"""Ask the model for one query, run it, and answer with what code computed."""

import asyncio
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from reread.citations.sources import with_passages
from reread.documents.formats.tables import row_text
from reread.documents.passages import Passages
from reread.errors import InputError, ModelError
from reread.method.layout import GAP
from reread.method.passes import PassRunner
from reread.method.problem import Problem
from reread.method.solve import Prepared
from reread.models.call import answered
from reread.models.guards.budget import output_ceiling
from reread.models.guards.journal import call_keys
from reread.models.messages import text_of
from reread.models.options import EngineRequirements
from reread.models.planned import PlannedPass
from reread.models.profile import Profile
from reread.models.protocol import Message, Reply, Request
from reread.models.run import Event, Stage
from reread.models.tokens import MARGIN, estimate_text
from reread.prompts import fill
from reread.selection.caveats import unread_caveat
from reread.selection.line_shapes import Shape
from reread.selection.query.logs import Messages
from reread.selection.query.parts import sql_names
from reread.selection.query.schema import SHAPES_SHOWN, create_table, stems
from reread.selection.query.tables import Table, table_share, tables_of
from reread.selection.segments import UNKNOWN_WINDOW
from reread.selection.selector import Coverage, Selection, Selector
from reread.settings import Settings
from reread.support.amounts import counted
from reread.support.concurrency import in_thread

if TYPE_CHECKING:
    from reread.selection.query.database import Database, Finding

TRIES = 3
# These pairs are for a local model, which reads some tens of tokens a second, and for any other.
_SCHEMA_TOKENS, _REPLY_TOKENS, _MOST_SHAPES, _SHAPES_A_CALL = (1500, 8000), (400, 8192), (24, 200), (8, 40)
_COLUMN_TOKENS, _SHAPE_TOKENS, _SHORT_REPLY_TOKENS, _WORDING_TOKENS = 30, 60, 60, 150  # for estimates
_RESULT_CHARS = 4000
_SQL = re.compile(r"```(?:(?:sql|duckdb)\b|\w*\n)?\s*(.*?)\s*```|\A\s*((?:SELECT|WITH)\b.*)", re.S | re.I)
_databases: WeakKeyDictionary[Passages, tuple[asyncio.Lock, dict[tuple[Table, ...], "Database"]]]
_databases = WeakKeyDictionary()


class Query(Selector):
    @staticmethod
    def requirements(problem: Problem, settings: Settings) -> EngineRequirements:
        """Return room for the tables' columns and for every try, whatever the input's length."""
        rest = replace(problem, context="", history=()).local_tokens()
        return EngineRequirements(
            math.ceil((_SCHEMA_TOKENS[0] + TRIES * _REPLY_TOKENS[0] + rest) * MARGIN), 1
        )

    @property
    def needs_answer(self) -> bool:
        return bool(self.problem.system)

    def passes(self, *, full: bool) -> list[PlannedPass]:
        reply, tries = (self._reply_tokens, TRIES) if full else (_SHORT_REPLY_TOKENS, 1)
        planned = [
            PlannedPass("log shapes", self.answerer, len(batches), len(batches), size).with_output(reply)
            for table in self._tables
            if table.messages and (batches := self._batches(table.messages))
            for size in [_WORDING_TOKENS + _SHAPE_TOKENS * len(batches[0])]
        ]
        prompt = (
            sum(map(_schema_tokens, self._tables)) + _WORDING_TOKENS * tries + estimate_text(self._question)
        )
        return [*planned, PlannedPass("query", self.answerer, tries, 1, prompt).with_output(reply)]

    def prompt_tokens(self, layout: str, profile: Profile, *, full: bool) -> int:
        _ = self._tables  # An input with no table is refused here, before any call.
        rest = replace(self._cited, context="", history=()).local_tokens()
        return rest + _WORDING_TOKENS + full * _RESULT_CHARS // 2

    async def select(self, runner: PassRunner) -> Selection:
        database = await self._database(runner)
        finding = await self._find(runner, database)
        total, skipped = self.total_tokens(), [*self.problem.skipped]
        notes = " ".join(
            filter(None, [*finding.misses, *finding.notes, self._scope_note(), unread_caveat(skipped)])
        )
        result = _result_text(finding)
        context = self._fill("query_answer", sql=finding.result.sql, result=result, notes=notes)
        is_plain = not runner.options.expects_structure
        working = GAP.join(filter(None, [_working(finding) * is_plain, notes]))
        return Selection(
            replace(self._cited, context=context, history=(), passages=None, cite=None),
            Coverage(
                min(total, round(total * table_share(self._passages, self._tables))), total, skipped=skipped
            ),
            # A model could only copy the result, so it is called only to give that a form which was asked for.
            prepared=Prepared(outcome=Reply(result)) if is_plain and not self.needs_answer else None,
            caveat=lambda answer, is_cited: working,
            query=finding.result,
            citations=finding.citations,
        )

    async def _database(self, runner: PassRunner) -> "Database":
        """Load the tables. Questions that need the same ones share them, and the names of a log's values."""
        from reread.selection.query.database import Database  # DuckDB and sqlglot are slow to import.

        lock, loaded = _databases.setdefault(self._passages, (asyncio.Lock(), {}))
        async with lock:
            runner.options.run.emit(Event("progress", "loading the tables", "query", runner.index))
            if (tables := await in_thread(lambda: self._tables)) not in loaded:
                for table in tables:
                    if messages := await in_thread(lambda: table.messages):  # noqa: B023
                        await self._name_values(runner, messages)
                loaded[tables] = await in_thread(lambda: Database(tables))
        return loaded[tables]

    async def _name_values(self, runner: PassRunner, messages: Messages) -> None:
        """Have the model name the values of the commonest shapes, from a few lines of each."""
        for batch in self._batches(messages):
            if any(shape in messages.names for shape in batch):
                continue
            numbers, lines = count(1), []
            for shape in batch:
                samples = zip(*map(shape.values, shape.examples), strict=True)
                shown = (" | ".join([*dict.fromkeys(value[:40] for value in each)][:2]) for each in samples)
                lines.append(shape.written(f"<{next(numbers)}: {each}>" for each in shown))
            known = ", ".join(dict.fromkeys(name for names in messages.names.values() for name in names))
            prompt = self._fill(
                "query_shapes", lines="\n".join(lines), known=known and self._fill("query_known", names=known)
            )
            reply = await self._send(
                runner, Stage("log shapes"), self._request([{"role": "user", "content": prompt}])
            )
            given, numbers = dict(re.findall(r"\b(\d+)\W{1,5}([^\W\d]\w*)", reply)), count(1)
            for shape in batch:
                names = [given.get(str(next(numbers)), "") for word in shape.words if word is None]
                if all(names):
                    messages.names[shape] = sql_names(names, ["timestamp", "message"])

    def _batches(self, messages: Messages) -> list[Sequence[Shape]]:
        shapes, size = messages.with_values[: self._sized(_MOST_SHAPES)], self._sized(_SHAPES_A_CALL)
        return [shapes[at : at + size] for at in range(0, len(shapes), size)]

    async def _find(self, runner: PassRunner, database: "Database") -> "Finding":
        """Ask for a query until one can be used. Each fault goes back to the model."""
        from reread.selection.query.statement import QueryError

        messages: list[Message] = [
            {"role": "user", "content": await in_thread(lambda: self._prompt(database))}
        ]
        requests, told = [], list[str]()
        for _ in range(TRIES):
            requests.append(self._request(messages))
            reply = await self._send(runner, Stage("query"), requests[-1])
            sql = (found[1] or found[2] or "").strip().rstrip("; \n") if (found := _SQL.search(reply)) else ""
            runner.options.run.emit(Event("progress", "running the query", "query", runner.index))
            try:
                finding = await in_thread(lambda: database.run(sql))  # noqa: B023
                # Nothing may be the true answer, if the model keeps its filter once it has seen the values.
                if not finding.misses or (finding.misses == told and not finding.is_near_miss):
                    return finding
                fault = " ".join(told := finding.misses)
            except QueryError as error:
                fault = str(error) if sql else "The reply holds no query."
            said = f"```sql\n{sql}\n```" if sql else reply[:400]
            retry = self._fill("query_retry", fault=fault)
            messages = [*messages, {"role": "assistant", "content": said}, {"role": "user", "content": retry}]
        if journal := runner.options.run.journal:  # A resume must ask again, and not replay unusable queries.
            for request in requests:
                journal.forget(
                    call_keys(self.answerer, replace(request, samples=(runner.sample,)))[runner.sample]
                )
        raise ModelError(
            f"{self.answerer.name} wrote no usable query in {TRIES} tries. {fault}\nIts last reply was:\n{said}\n"
            'Reword the question with the names and values in the table, or try `strategy="search"`.',
            "invalid_output",
        )

    def _prompt(self, database: "Database") -> str:
        samples = sum(map(_schema_tokens, self._tables)) <= 2 * self._room
        tables = (
            create_table(each, self._question, database.keywords, samples=samples)
            for each in database.tables.values()
        )
        return self._fill("query_ask", tables="\n".join(tables))

    def _request(self, messages: Sequence[Message]) -> Request:
        # A small model writes no better SQL for thinking or sampling, and thinking takes it a minute.
        plain: dict[str, Any] = (
            {"max_thinking": 0, "fields": {"temperature": 0} | dict(self.settings.extra)}
            if self._is_hurried
            else {}
        )
        return Request(messages, max_output=self._reply_tokens, purpose="trace", **plain)

    async def _send(self, runner: PassRunner, stage: Stage, request: Request) -> str:
        reserved = runner.limits.reserved_usd * (self.needs_answer or runner.options.expects_structure)
        request = replace(request, samples=(runner.sample,), reserved_usd=reserved)
        (outcome,) = await runner.send(stage, runner.options.answerer, request)
        # A reply that ran on to the output limit may still hold all that is needed.
        text = outcome.text.strip() if isinstance(outcome, Reply) else ""
        return text or answered(outcome, self.answerer).text

    def _scope_note(self) -> str:
        if others := len(tables_of(self._passages)) - len(self._tables):
            return f"The model was not shown {counted(others, 'table')} that matched the question less."
        return "Text outside the tables was not read." * (table_share(self._passages, self._tables) < 0.8)

    @cached_property
    def _tables(self) -> tuple[Table, ...]:
        """The tables that best match the question, as many as the prompt has room for."""
        if not (tables := tables_of(self._passages)):
            raise InputError(
                "A query needs a table or a log, and the input has none. It takes CSV, TSV, sheets, JSON Lines, "
                'logs and the tables in documents. For prose, use `strategy="search"` or `strategy="sweep"`.'
            )
        asked, left, chosen = stems(self._question), self._room, set[Table]()
        for table in sorted(tables, key=lambda table: -len(asked & stems(_top(table)))):
            if (left := left - _schema_tokens(table)) >= 0 or not chosen:
                chosen.add(table)
        return tuple(table for table in tables if table in chosen)

    @property
    def _room(self) -> int:
        return min(self._sized(_SCHEMA_TOKENS), (self.answerer.window or UNKNOWN_WINDOW) // 3)

    @property
    def _reply_tokens(self) -> int:
        most = _REPLY_TOKENS[not self._is_hurried]
        return min(most, output_ceiling(self.answerer), (self.answerer.window or UNKNOWN_WINDOW) // 3)

    @property
    def _is_hurried(self) -> bool:
        """Whether the model is the local one, and the user has not said how long it may think."""
        return bool(self.answerer.speed) and self.settings.max_thinking is None

    def _sized(self, pair: tuple[int, int]) -> int:
        return pair[not (self.answerer.server or self.answerer.speed)]

    def _fill(self, prompt: str, **values: str) -> str:
        return fill(self.settings.prompts[prompt], question=self._question, **values)

    @cached_property
    def _question(self) -> str:
        return text_of({"content": self.problem.question}).strip()

    @cached_property
    def _cited(self) -> Problem:
        return with_passages(self.problem, self.settings.prompts)

    @property
    def _passages(self) -> Passages:
        assert self._cited.passages is not None
        return self._cited.passages


def _top(table: Table) -> str:
    part = table.parts[0]
    return f"{table.name} {part.document.text[max(0, part.start - 300) : min(part.end, part.start + 2000)]}"


def _schema_tokens(table: Table) -> int:
    shapes = min(SHAPES_SHOWN, len(table.messages.shapes.commonest)) if table.messages else 0
    return _COLUMN_TOKENS * (1 + len(table.parts[0].columns)) + _SHAPE_TOKENS * shapes


def _result_text(finding: "Finding") -> str:
    """Write a single value alone, and anything else as a table."""
    rows = [
        [
            f"{value:.15g}" if isinstance(value, float) and len(cell or "") > 16 else cell or ""
            for value, cell in zip(*pair, strict=True)
        ]
        for pair in zip(finding.result.rows, finding.cells, strict=True)
    ]
    if not any(map(any, rows)):
        return "No value."
    if len(rows) == 1 == len(rows[0]):
        return rows[0][0]
    lines = [row_text(finding.result.columns), row_text(["---"] * len(rows[0]))]
    for at, row in enumerate(rows):
        if sum(map(len, lines)) > _RESULT_CHARS:
            return "\n".join(
                [*lines, f"\nThere are {len(rows) - at:,} more rows, in `query.rows` of the JSON result."]
            )
        lines.append(row_text(row))
    return "\n".join(lines)


def _working(finding: "Finding") -> str:
    """Show the query, and point at the rows behind its result."""
    rows = f" from {counted(finding.rows_behind, 'row')}" * bool(finding.rows_behind)
    markers = "".join(f"[{each.number}]" for each in finding.citations)
    cited = (
        markers
        and (
            " "
            if finding.rows_behind == len(finding.citations)
            else ", with rows such as "
            if not rows
            else ", such as "
        )
        + markers
    )
    return f"Computed by this query{rows}{cited}:\n```sql\n{finding.result.sql}\n```"
