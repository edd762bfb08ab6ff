"""Answer one request: carry its reasoning, reread it or pass it through, and remember the reply."""

import asyncio
import contextlib
from dataclasses import asdict, dataclass, field, replace

from starlette.types import Receive

from reread.asking.conversation import problem_in
from reread.asking.pipeline import Answer, answer_questions, check
from reread.asking.planning.budgeting import limit_passes
from reread.carry import carry_request, kept_from
from reread.carry.memory import RequestMemory
from reread.citations.sources import format_sources, with_passages
from reread.errors import CostCapError, InputError
from reread.method import solve
from reread.method.layout import GAP, arrange
from reread.method.passes import PassRunner, SolveOptions
from reread.method.problem import Problem
from reread.method.window import least_window
from reread.models.call import answered, call
from reread.models.fields import check_fields
from reread.models.guards.budget import Budget
from reread.models.protocol import Event, Failed, Model, Notice, Outcome, Reply, Request
from reread.models.run import Run
from reread.models.tokens import prompt_tokens
from reread.models.usage import Usage
from reread.models.wires.block_reply import StopFilter
from reread.server.answer_cut import AnswerCut
from reread.server.apis.base import Json
from reread.server.client_format import FormatKept, wanted_format
from reread.server.client_request import ClientRequest
from reread.server.errors import CLIENT_LEFT, NO_RETRY, HttpError, http_error
from reread.server.response_writer import ResponseWriter
from reread.server.retry_journal import RetryJournal
from reread.server.routing import Reason, Route, choose_route
from reread.server.stream_to_client import StreamToClient
from reread.server.upstream_fields import (
    limits_visible_text,
    policy_for,
    split_limit,
    with_switches,
    with_thinking,
)
from reread.support.concurrency import all_of, in_thread
from reread.support.json_text import dumps


@dataclass
class RequestHandler:
    client: ClientRequest
    memory: RequestMemory
    budget: Budget
    writer: ResponseWriter
    owner: str  # identifies the caller, whose paid passes no other caller may take
    route: Route = "pass-through"
    reason: Reason = "short"
    _strategy: str | None = None
    _traces: int = 0
    _warnings: list[str] = field(default_factory=list)
    _sources: Json = field(default_factory=dict)
    _episode: Json | None = None  # what the later steps of an episode need to keep this request's prefix

    async def respond(self, receive: Receive) -> int:
        """Work for as long as the client stays. Returns the real status, even if 200 was sent."""

        async def watch() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            self.writer.abandon()

        work, watcher = asyncio.create_task(self._write_reply()), asyncio.create_task(watch())
        try:
            with contextlib.suppress(OSError):  # the client stopped reading, or has gone
                await self.writer.pump(self.client.parsed.renderer.keep_alive, self._headers)
        finally:
            watcher.cancel()
            # Upstream calls are closed and counted before the request stops counting as in flight.
            if work.cancel():
                await asyncio.wait([work])
        return CLIENT_LEFT if work.cancelled() else work.result()

    def _headers(self) -> dict[str, str]:
        return {"x-reread-route": self.route, "x-reread-reason": self.reason}

    def _account(self) -> Json:
        """Return the response's `reread` field."""
        return {
            "route": self.route,
            "reason": self.reason,
            "strategy": self._strategy,
            "traces": self._traces,
            "usage": self.budget.usage.to_dict(),
            "cost_usd": self.budget.cost_usd,
            "restored": self.memory.restored,
            "missed": self.memory.missed,
            "warnings": list(dict.fromkeys([*self.client.parsed.warnings, *self._warnings])),
            **self._sources,
        }

    async def _write_reply(self) -> int:
        try:
            self.writer.end(self.client.parsed.renderer.finish(await self._outcomes(), self._account()))
            return 200
        except Exception as error:
            self._write_error(failure := http_error(error))
            return failure.status

    def _write_error(self, failure: HttpError) -> None:
        client = self.client
        if self.writer.started or (client.stream and failure.code in client.api.streamed_errors):
            end = self.writer.end if client.stream else self.writer.break_off
            end(client.parsed.renderer.fail(failure, self._account()))
            return
        # A reread has had all its retries, and an SDK's own might reach a proxy that lacks its first passes.
        is_paid = self.route == "reread" and self.budget.usage.output
        headers = failure.headers | (NO_RETRY if is_paid else {})
        body = client.api.error_body(failure) | {"reread": self._account()}
        self.writer.end_with_status(failure.status, dumps(body), headers)

    async def _outcomes(self) -> list[Outcome]:
        """Return each choice's outcome. The replies are remembered before any client can send them back."""
        request = await self._carried()
        self.route, self.reason = choose_route(self.client, request, was_reread=bool(self.memory.block))
        if self.route == "episode":
            outcomes = await self._continue_episode(request, self.memory.block)
        elif self.route == "reread":
            outcomes = await self._reread_if_possible(request)
        else:
            outcomes = await self._pass_through(request)
        for outcome in outcomes:
            # Chat Completions reports a filter that ends a stream as a finish reason, and not as an error.
            if isinstance(outcome, Failed) and (outcome.error.kind != "filtered" or outcome.error.body):
                raise outcome.error
        if self.client.served.config.carry != "drop" or self._episode:
            await self.memory.remember([o for o in outcomes if isinstance(o, Reply)], self._episode)
        return outcomes

    async def _carried(self) -> Request:
        client, profile, policy = self.client, self.client.served.profile, policy_for(self.client)
        messages = await self.memory.restore(kept_from(client.messages, policy))
        carried = carry_request(Request(messages), profile, policy, prompts=client.options.settings.prompts)
        fields = with_switches(client.fields, carried.fields, profile)
        estimate = prompt_tokens(Request(carried.messages, fields=fields), profile)
        return Request(carried.messages, fields=fields, estimate=estimate)

    async def _pass_through(self, request: Request) -> list[Outcome]:
        if self.reason == "mid-episode" and self.client.options.when == "always":
            self.memory.missed += 1
            self._warnings.append("This episode has no stored traces, so it goes on without them.")
        # The profile's cache options suit our own passes. The provider's default suits a client's.
        chosen = "prompt_cache_options" in self.client.served.config.settings.extra
        fields = {**({} if chosen else {"prompt_cache_options": None}), **request.fields}
        return await self._call(replace(request, fields=fields), rereads=False)

    async def _continue_episode(self, request: Request, episode: Json) -> list[Outcome]:
        """Go on behind the episode's stored block, or without it once the tool results leave it no room."""
        problem = problem_in(request.messages, episode["question"])
        if "evidence" in episode:
            problem = replace(problem, history=(), context=episode["evidence"])
        profile = with_thinking(self.client.served.answerer.bare, self.client, rereads=True).profile
        prompts = self.client.options.settings.prompts
        arranged = arrange(problem, episode["layout"], episode["block"], profile, prompts)
        arranged = replace(arranged, fields=request.fields)
        self._strategy, self._traces = episode["strategy"], episode["traces"]
        self.client.parsed.on_reread()
        if episode["layout"] == "xq":  # This layout adds no text that could be dropped.
            return await self._call(arranged, rereads=True)
        if not profile.window or least_window(profile, prompt_tokens(arranged, profile)) <= profile.window:
            first, *_ = outcomes = await self._call(arranged, rereads=True)
            if not (isinstance(first, Failed) and first.error.may_be_overflow and not first.usage.output):
                return outcomes
        self._traces = 0
        self._warnings.append("The episode has outgrown the window, so it goes on without its traces.")
        return await self._call(request, rereads=True)

    async def _call(self, request: Request, *, rereads: bool) -> list[Outcome]:
        fields, limit = split_limit(request.fields, self.client, rereads=rereads)
        samples = tuple(range(self.client.n))
        request = replace(request, samples=samples, fields=fields, max_output=limit, relay=True)
        model = StreamToClient(self._answerer(rereads=rereads), self.client, self.writer, retry_fully=False)
        outcomes = await call(model, request, self._keep_warning)
        if isinstance(outcomes[0], Reply) and self.client.parsed.renderer.heard == {0}:
            return outcomes[:1]  # some servers ignore `n`
        return outcomes

    async def _reread_if_possible(self, request: Request) -> list[Outcome]:
        try:
            return await self._reread(request)
        except (InputError, CostCapError) as error:
            if self.reason == "asked" or self.budget.usage != Usage():
                raise
            over_cap = isinstance(error, CostCapError)
            self.route, self.reason = "pass-through", "over-cap" if over_cap else "too-large"
            self._strategy = None
            cause = "The spending cap is too low for that." if over_cap else error
            self._warnings.append(f"The request was passed through and not reread. {cause}")
            return await self._pass_through(request)

    async def _reread(self, request: Request) -> list[Outcome]:
        client, run = self.client, Run(self.budget)
        # Only the last pass sends these, so they are checked before the first is paid for.
        check_fields(client.served.profile, request.fields)
        wanted_format(request.fields)
        self._strategy = client.options.settings.strategy.name
        with client.served.unused_passes.journal_for(self.owner) as journal:
            runner = PassRunner(await self._problem(request), self._solve_options(request, run, journal))
            await limit_passes([runner])
            client.parsed.on_reread()
            (first,) = await answer_questions([runner])
            if isinstance(first, CostCapError):
                raise first
            answers = [first, *await self._other_choices(first)]
            if all(_is_empty(each.solution.outcome, client) for each in answers):
                answered(first.solution.outcome, client.served.profile)
            if all(map(_is_complete, answers)):
                journal.replies.clear()
        self._traces = len(first.solution.block.traces) if first.solution.block else 0
        if client.has_tools:
            self._episode = self._episode_record(first)
        self._sources = {
            "citations": [each.to_json() for each in first.checked.citations],
            "checks": [each.to_json() for each in first.checked.checks],
            **({"coverage": asdict(first.selection.coverage)} if first.selection.coverage else {}),
            **({"query": asdict(first.selection.query)} if first.selection.query else {}),
        }
        self._warnings += run.warnings()
        return [_cut_at_stop(self._with_sources(each), each, request.fields.get("stop")) for each in answers]

    async def _problem(self, request: Request) -> Problem:
        options = self.client.options
        problem = problem_in(request.messages, options.question)
        if options.settings.strategy.reads_all:
            return problem
        cited = await in_thread(lambda: with_passages(problem, options.settings.prompts))
        # An episode's later steps are relayed as they come, so their markers could not become citations.
        return replace(cited, cite=None) if self.client.has_tools else cited

    def _solve_options(self, request: Request, run: Run, journal: RetryJournal) -> SolveOptions:
        client, settings = self.client, self.client.options.settings
        fields, limit = split_limit(request.fields, client, rereads=True)
        answerer = self._answerer(rereads=True, journal=journal)
        # The settings of a strategy that has no use for a trace model do not name one.
        tracer = client.served.tracer if settings.trace_model is not None else None
        return SolveOptions(
            StreamToClient(answerer, client, self.writer, retry_fully=True),
            settings,
            tracer.guarded(self.budget, journal) if tracer else None,
            run,
            fields=fields,
            answer_output=limit,
            reuse_prompts=client.has_tools or client.n > 1,
            relay=client.has_tools or settings.strategy.reads_all,  # a cited answer is renumbered first
            corrects=False,
        )

    async def _other_choices(self, first: Answer) -> list[Answer]:
        """Make the choices that the cap allows. Failing instead would lose those that are paid for."""
        options, prepared = replace(first.runner.options, relay=False), first.solution.prepared
        # The first choice's block is known to fit. With rounds it is a later round's, and cannot start one.
        prepared = replace(prepared, block=first.solution.block) if options.settings.rounds == 1 else prepared

        async def choice(number: int) -> Answer | None:
            runner = PassRunner(first.runner.problem, options, sample=number)
            try:
                return await check(runner, first.selection, await solve.answer(runner, prepared))
            except CostCapError:
                runner.warn(f"The spending cap allowed fewer than the {self.client.n} choices.")
                return None

        others = range(1, self.client.n if isinstance(first.solution.outcome, Reply) else 0)
        return [each for each in await all_of(map(choice, others)) if each]

    def _with_sources(self, answer: Answer) -> Outcome:
        """Return a cited reply with its sources after it, since most clients show only the text."""
        reply, text = answer.solution.outcome, answer.checked.text
        if not isinstance(reply, Reply) or not answer.is_cited:
            return reply
        if self.client.fields.get("response_format", {}).get("type", "text") == "text":
            text = GAP.join(filter(None, [text, format_sources(answer.checked.citations)]))
        return reply.with_text(text)

    def _episode_record(self, answer: Answer) -> Json:
        """Return what the episode's later steps need. It is stored, so its keys must not change."""
        options, solution = self.client.options, answer.solution
        return {
            "strategy": self._strategy,
            "traces": self._traces,
            "layout": "xq" if solution.prepared.outcome else options.settings.strategy.layout,
            "block": solution.block.render() if solution.block else "",
            "question": options.question,
            **({} if options.settings.strategy.reads_all else {"evidence": answer.selection.problem.context}),
        }

    def _answerer(self, *, rereads: bool, journal: RetryJournal | None = None) -> Model:
        client, guarded = self.client, self.client.served.answerer.guarded(self.budget, journal)
        model = with_thinking(
            FormatKept(guarded, client.options.settings.prompts, journal), client, rereads=rereads
        )
        stops = client.fields.get("stop") if client.api.reports_stop else None
        return AnswerCut(model, takes_limit=limits_visible_text(client, rereads=rereads), stops=stops)

    def _keep_warning(self, event: Event) -> None:
        if isinstance(event, Notice):
            self._warnings.append(event.text)


def _is_complete(answer: Answer) -> bool:
    """Whether a client is unlikely to ask again: the answer is whole, and no segment failed."""
    reply, coverage = answer.solution.outcome, answer.selection.coverage
    if not isinstance(reply, Reply) or (coverage and coverage.failed):
        return False
    return bool(reply.answer) or reply.finish == "tool_calls"


def _is_empty(reply: Outcome, client: ClientRequest) -> bool:
    """Whether a reply ended with nothing. Audio, and calls of other kinds than functions, are not decoded."""
    tools = client.fields.get("tools") or ()
    if client.fields.keys() & {"functions", "modalities"} or any("function" not in tool for tool in tools):
        return False
    return isinstance(reply, Reply) and reply.finish == "stop" and not (reply.answer or reply.stop_sequence)


def _cut_at_stop(reply: Outcome, answer: Answer, stop: str | list[str] | None) -> Outcome:
    """Apply the client's stop sequences to a first pass that won a vote, which was not sent them."""
    if not (stop and answer.solution.prepared.outcome and isinstance(reply, Reply)):
        return reply
    stops = StopFilter([stop] if isinstance(stop, str) else stop)
    return replace(reply, text=stops.feed(reply.text) + stops.held, stop_sequence=stops.found)
