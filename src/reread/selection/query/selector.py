"""Ask the model for one query, run it, and answer with what code computed."""

import asyncio
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

from reread.citations.sources import with_passages
from reread.documents.passages import Passages
from reread.errors import InputError, ModelError
from reread.method.layout import GAP
from reread.method.passes import PassRunner
from reread.method.problem import Problem
from reread.method.solve import Prepared
from reread.models.call import answered
from reread.models.guards.budget import output_ceiling
from reread.models.messages import text_of
from reread.models.options import EngineRequirements
from reread.models.planned import PlannedPass
from reread.models.profile import Profile
from reread.models.protocol import Message, Reply, Request
from reread.models.run import Event, Stage
from reread.models.schemas import schema_fields
from reread.models.tokens import MARGIN, estimate_text
from reread.prompts import fill
from reread.selection.caveats import unread_caveat
from reread.selection.follow_up import earlier_queries
from reread.selection.line_shapes import Shape
from reread.selection.query.answer import RESULT_CHARS, result_text, winner, working
from reread.selection.query.schema import SHAPES_SHOWN, create_table, stems
from reread.selection.query.tables import Table, table_share, tables_of
from reread.selection.query.values import literal
from reread.selection.segments import UNKNOWN_WINDOW
from reread.selection.selector import Coverage, Selection, Selector
from reread.settings import Settings
from reread.support.amounts import counted
from reread.support.concurrency import in_thread

if TYPE_CHECKING:
    from reread.selection.query.database import Database, Finding

TRIES = 3
_COLUMN_TOKENS, _SHAPE_TOKENS, _SHORT_REPLY_TOKENS, _WORDING_TOKENS = 30, 60, 60, 150  # for estimates
_SQL = re.compile(r"```(?:(?:sql|duckdb)\b|\w*\n)?\s*(.*?)\s*```|\A\s*((?:SELECT|WITH)\b.*)", re.S | re.I)
_databases: WeakKeyDictionary[Passages, tuple[asyncio.Lock, dict[tuple[Table, ...], "Database"]]]
_databases = WeakKeyDictionary()


class _Sizes(NamedTuple):
    schema_tokens: int
    reply_tokens: int
    most_shapes: int
    shapes_a_call: int


_LOCAL, _HOSTED = (
    _Sizes(1500, 600, 24, 6),
    _Sizes(8000, 8192, 200, 40),
)  # A CPU reads tens of tokens a second.


class Query(Selector):
    @staticmethod
    def requirements(problem: Problem, settings: Settings) -> EngineRequirements:
        """Return room for the tables' columns and for every try, whatever the input's length."""
        rest = replace(problem, context="", history=()).local_tokens()
        prompt = _LOCAL.schema_tokens + TRIES * _LOCAL.reply_tokens + rest
        return EngineRequirements(math.ceil(prompt * MARGIN), traces=1)

    @property
    def needs_answer(self) -> bool:
        """A model could only copy the result, so it is called only to follow the caller's instructions."""
        return bool(self.problem.system)

    def passes(self, *, full: bool) -> list[PlannedPass]:
        reply, tries = (self._reply_tokens, TRIES) if full else (_SHORT_REPLY_TOKENS, 1)
        sizes = [len(batch) for table in self._tables for batch in self._batches(table)]
        naming = _WORDING_TOKENS + _SHAPE_TOKENS * max(sizes, default=0)
        asking = sum(map(_schema_tokens, self._tables)) + estimate_text(self._question)
        asking += estimate_text(earlier_queries(self.problem, self.settings.prompts))
        planned = [
            PlannedPass("log shapes", self.answerer, len(sizes), len(sizes), naming),
            PlannedPass("query", self.answerer, tries, 1, asking + _WORDING_TOKENS * tries),
        ]
        return [each.with_output(reply) for each in planned if each.calls]

    def prompt_tokens(self, layout: str, profile: Profile, *, full: bool) -> int:
        _ = self._tables  # An input with no table is refused here, before any call.
        rest = replace(self._cited, context="", history=()).local_tokens()
        return rest + _WORDING_TOKENS + full * RESULT_CHARS // 2

    async def select(self, runner: PassRunner) -> Selection:
        finding = await self._find(runner, await self._database(runner))
        total, skipped, result = self.total_tokens(), [*self.problem.skipped], result_text(finding)
        read = min(total, round(total * table_share(self._passages, self._tables)))
        said = [*finding.misses, *finding.doubts, *finding.notes, self._scope_note(), unread_caveat(skipped)]
        notes = "\n".join(filter(None, said))
        context = self._fill("query_answer", sql=finding.result.sql, result=result, notes=notes)
        is_plain = not runner.options.expects_structure
        named = "" if self.needs_answer else winner(finding, self._question)
        caveat = GAP.join(filter(None, [named and result, working(finding), notes])) if is_plain else notes
        return Selection(
            replace(self._cited, context=context, history=(), passages=None, cite=None),
            Coverage(read, total, skipped=skipped),
            prepared=Prepared(outcome=Reply(named or result)) if is_plain and not self.needs_answer else None,
            caveat=lambda answer, is_cited: caveat,
            source_text=GAP.join([result, finding.result.sql, notes]),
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
                    await self._name_values(runner, table)
                loaded[tables] = await in_thread(lambda: Database(tables))
        return loaded[tables]

    async def _name_values(self, runner: PassRunner, table: Table) -> None:
        """Have the model name the values in a log's commonest shapes, from a few lines of each."""
        for batch in self._batches(table):
            if (messages := table.messages) and messages.names.keys().isdisjoint(batch):
                names = ", ".join(dict.fromkeys(name for each in messages.names.values() for name in each))
                known = names and self._fill("query_known", names=names)
                lines, keys = messages.numbered(batch)
                prompt = self._fill("query_shapes", lines=lines, known=known, key=keys[0])
                request = self._request(runner, [_user(prompt)])
                request = replace(request, fields={**request.fields, **self._naming_fields(keys)})
                messages.take_names(batch, await self._send(runner, "log shapes", request))

    def _naming_fields(self, keys: Sequence[str]) -> dict[str, Any]:
        """A small model loses count of the values, unless a grammar puts each one just before its name."""
        names = {key: {"type": "string", "pattern": "^[A-Za-z][A-Za-z_]{0,23}$"} for key in keys}
        schema = {"type": "object", "properties": names, "required": keys, "additionalProperties": False}
        return schema_fields(self.answerer, schema, "names") if self._sizes is _LOCAL else {}

    def _batches(self, table: Table) -> list[Sequence[Shape]]:
        shapes = table.messages.with_values if table.messages else []
        shapes = [each for each in shapes if len(each.words) <= _SHAPE_TOKENS][: self._sizes.most_shapes]
        size = max(1, min(self._sizes.shapes_a_call, self._room // _SHAPE_TOKENS))
        return [shapes[at : at + size] for at in range(0, len(shapes), size)]

    async def _find(self, runner: PassRunner, database: "Database") -> "Finding":
        """Ask for a query until one can be used. Each fault goes back to the model."""
        from reread.selection.query.statement import QueryError

        messages = [_user(await in_thread(lambda: self._prompt(database)))]
        sent, told = list[Request](), dict[str, bool]()
        doubted: Finding | None = None
        unmatched = list[tuple[str, str]]()
        for _ in range(TRIES):
            sent.append(request := self._request(runner, messages))
            reply, retry = await self._send(runner, "query", request), "query_retry"
            sql = (found[1] or found[2] or "").rstrip("; \n") if (found := _SQL.search(reply)) else ""
            runner.options.run.emit(Event("progress", "running the query", "query", runner.index))
            try:
                finding = await in_thread(partial(database.run, sql, self._question))
                finding = replace(finding, notes=[*finding.notes, *_dropped(unmatched, finding)])
                unmatched += finding.unmatched
                if finding.doubts and not (finding.misses or doubted):
                    doubted, retry = finding, "query_confirm"
                # "None" may be the true answer, if the model keeps its filter once it has seen the values.
                elif not any(finding.misses.values()):
                    if finding.misses in ({}, told):
                        return finding
                    retry = "query_confirm"
                fault = " ".join((told := finding.misses) or finding.doubts)
            except QueryError as error:
                fault = str(error) if sql else "The reply holds no query."
            said = f"```sql\n{sql}\n```" if sql else reply[:400]
            again = _user(self._fill(retry, fault=fault))
            messages = [*messages, {"role": "assistant", "content": said}, again]
        if doubted:
            return doubted
        runner.forget(self.answerer, *sent)
        raise ModelError(
            f"{self.answerer.name} wrote no usable query in {TRIES} tries. {fault}\nIt last wrote:\n{said}\n"
            'Reword the question with the names and values in the table, or try `strategy="search"`.',
            "invalid_output",
        )

    def _prompt(self, database: "Database") -> str:
        samples = sum(map(_schema_tokens, self._tables)) <= 2 * self._room
        show = partial(create_table, question=self._question, keywords=database.keywords, samples=samples)
        tables = "\n".join(map(show, database.tables.values()))
        return self._fill("query_ask", tables=tables + earlier_queries(self.problem, self.settings.prompts))

    def _request(self, runner: PassRunner, messages: Sequence[Message]) -> Request:
        reserved = runner.limits.reserved_usd * (self.needs_answer or runner.options.expects_structure)
        request = Request(
            messages, (runner.sample,), self._reply_tokens, purpose="trace", reserved_usd=reserved
        )
        if not self._is_hurried or messages[1:]:  # Without thinking, a small model repeats its faulty query.
            return request
        # The stop ends a small model's talk after its query.
        fields = {"temperature": self.settings.temperature or 0, "stop": ["```\n\n"]}
        return replace(request, max_thinking=0, fields=fields)

    async def _send(self, runner: PassRunner, stage: str, request: Request) -> str:
        (outcome,) = await runner.send(Stage(stage), runner.options.answerer, request)
        # A reply that ran on to the output limit may still hold a whole code block.
        if (
            isinstance(outcome, Reply)
            and (outcome.text.count("```") > 1 or stage != "query")
            and outcome.text
        ):
            return outcome.text
        text = answered(outcome, self.answerer).text
        return text + "```" * ("```" in text)

    def _scope_note(self) -> str:
        if others := len(tables_of(self._passages)) - len(self._tables):
            return f"The model was not shown {counted(others, 'table')} that matched the question less."
        return "Text outside the tables was not read." * (table_share(self._passages, self._tables) < 0.8)

    @cached_property
    def _tables(self) -> tuple[Table, ...]:
        """The tables that best match the question, as many as the prompt has room for."""
        if not (tables := tables_of(self._passages)):
            raise InputError(
                "A query needs a table or a log, and the input has none. "
                'For prose, use `strategy="search"` or `strategy="sweep"`.'
            )
        asked, left, chosen = stems(self._question), self._room, set[Table]()
        for table in sorted(tables, key=lambda table: -len(asked & stems(_top(table)))):
            if (left := left - _schema_tokens(table)) >= 0 or not chosen:
                chosen.add(table)
        return tuple(table for table in tables if table in chosen)

    @property
    def _room(self) -> int:
        return min(self._sizes.schema_tokens, (self.answerer.window or UNKNOWN_WINDOW) // 3)

    @property
    def _reply_tokens(self) -> int:
        asked, usual = self.settings.max_output or 0, (_LOCAL if self._is_hurried else _HOSTED).reply_tokens
        window = self.answerer.window or max(UNKNOWN_WINDOW, 3 * asked)
        return min(asked or usual, output_ceiling(self.answerer), window // 3)

    @property
    def _is_hurried(self) -> bool:
        """Whether the model's thinking is slow, and the user asked for none."""
        return self.answerer.slow and self.settings.max_thinking is None

    @property
    def _sizes(self) -> _Sizes:
        return _LOCAL if self.answerer.server or self.answerer.slow else _HOSTED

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


def _dropped(unmatched: Sequence[tuple[str, str]], finding: "Finding") -> list[str]:
    """Name the words of the question that an earlier query did not find, and this one does not look for."""
    return [
        f"No {column} matches {literal(text)}, so this query does not filter on that."
        for column, text in dict.fromkeys(unmatched)
        if text.strip("%").lower() not in finding.result.sql.lower()
    ]


def _top(table: Table) -> str:
    part = table.parts[0]
    return f"{table.name} {part.document.text[max(0, part.start - 300) : min(part.end, part.start + 2000)]}"


def _schema_tokens(table: Table) -> int:
    shapes = min(SHAPES_SHOWN, len(table.messages.shapes.commonest)) if table.messages else 0
    return _COLUMN_TOKENS * (1 + len(table.parts[0].columns)) + _SHAPE_TOKENS * shapes


def _user(text: str) -> Message:
    return {"role": "user", "content": text}
