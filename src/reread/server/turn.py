"""Answer one request: carry its reasoning, reread it or pass it through, and remember the reply."""

from dataclasses import dataclass, field, replace
from typing import Any

from reread.carry import carry_request, episode_start, kept_from
from reread.carry.memory import RequestMemory
from reread.errors import CostCapError, InputError
from reread.method.conversation import problem_in
from reread.method.layout import arrange
from reread.method.passes import PassRunner, SolveOptions
from reread.method.solve import Solution, answer, solve
from reread.method.window import least_window
from reread.models.call import call
from reread.models.guards.budget import Budget
from reread.models.guards.journal import Journal
from reread.models.protocol import Event, Failed, Model, Notice, Outcome, Reply, Request
from reread.models.tokens import prompt_tokens
from reread.models.usage import Usage
from reread.planning.budgeting import limit_passes
from reread.run import Run
from reread.server.client_request import ClientRequest
from reread.server.response_writer import ResponseWriter
from reread.server.stream_to_client import StreamToClient
from reread.server.upstream import policy_for, split_limit, with_switches, with_thinking
from reread.support.tasks import all_of


@dataclass
class RequestHandler:
    chat: ClientRequest
    memory: RequestMemory
    budget: Budget
    writer: ResponseWriter
    owner: str  # identifies the caller, whose paid passes no other caller may take
    route: str = "pass-through"  # else "reread", or "episode" behind the block of an earlier reread
    strategy: str | None = None
    traces: int = 0
    warnings: list[str] = field(default_factory=list)
    _note: dict[str, Any] | None = None  # what later requests of the episode need to keep its prefix

    async def run(self) -> list[Outcome]:
        """Each choice's outcome. The replies are remembered before any client can send them back."""
        request = await self._carried()
        start = episode_start(request.messages)
        opening = not any(message.get("role") == "assistant" for message in request.messages[start:])
        if self.memory.block and self.chat.options.when != "never":
            outcomes = await self._continue(request, self.memory.block)
        elif self._wants_reread(request, opening):
            outcomes = await self._reread_if_possible(request)
        else:
            outcomes = await self._pass_through(request)
        for outcome in outcomes:
            # A filter that ends a stream is no error in Chat Completions, but a finish reason.
            if isinstance(outcome, Failed) and (outcome.error.kind != "filtered" or outcome.error.body):
                raise outcome.error
        if self.chat.served.config.carry != "drop" or self._note:
            await self.memory.remember([o for o in outcomes if isinstance(o, Reply)], self._note)
        return outcomes

    def account(self) -> dict[str, Any]:
        """The response's `reread` field."""
        return {
            "route": self.route,
            "strategy": self.strategy,
            "traces": self.traces,
            "usage": self.budget.usage.to_dict(),
            "cost_usd": self.budget.cost_usd,
            "restored": self.memory.restored,
            "missed": self.memory.missed,
            "warnings": list(dict.fromkeys(self.warnings)),
        }

    async def _carried(self) -> Request:
        chat, profile, policy = self.chat, self.chat.served.profile, policy_for(self.chat)
        messages = await self.memory.restore(kept_from(chat.messages, policy))
        carried = carry_request(Request(messages), profile, policy, prompts=chat.options.settings.prompts)
        request = replace(carried, fields=with_switches(chat.fields, carried.fields, profile))
        return replace(request, estimate=prompt_tokens(request, profile))

    def _wants_reread(self, request: Request, opening: bool) -> bool:
        chat, when = self.chat, self.chat.options.when
        if when == "never" or request.messages[-1].get("role") == "assistant":
            return False
        if chat.has_tools and (when == "unsaid" or not opening):
            if when == "always":
                self.memory.missed += 1
                self.warnings.append("This episode has no stored traces, so it goes on without them.")
            return False
        return when == "always" or request.estimate >= chat.served.min_tokens

    async def _pass_through(self, request: Request) -> list[Outcome]:
        # The profile's cache options suit our own passes. The provider's default suits a client's.
        chosen = "prompt_cache_options" in self.chat.served.config.settings.extra
        fields = {**({} if chosen else {"prompt_cache_options": None}), **request.fields}
        return await self._call(replace(request, fields=fields), rereads=False)

    async def _continue(self, request: Request, note: dict[str, Any]) -> list[Outcome]:
        """Go on behind the episode's stored block, or without it once the tool results leave it no room."""
        problem, prompts = problem_in(request.messages, note["question"]), self.chat.options.settings.prompts
        profile = with_thinking(self.chat.served.answerer.bare, self.chat, rereads=True).profile
        arranged = replace(
            arrange(problem, note["layout"], note["block"], profile, prompts), fields=request.fields
        )
        self.route, self.strategy, self.traces = "episode", note["strategy"], note["traces"]
        adds_text = note["layout"] != "xq"
        if not (
            adds_text
            and profile.window
            and least_window(profile, prompt_tokens(arranged, profile)) > profile.window
        ):
            outcomes = await self._call(arranged, rereads=True)
            is_refused = isinstance(first := outcomes[0], Failed) and first.error.may_be_overflow
            if not (adds_text and is_refused and not outcomes[0].usage.output):
                return outcomes
        self.traces = 0
        self.warnings.append("The episode has outgrown the window, so it goes on without its traces.")
        return await self._call(request, rereads=True)

    async def _call(self, request: Request, *, rereads: bool) -> list[Outcome]:
        fields, limit = split_limit(request.fields, self.chat)
        samples = tuple(range(self.chat.n))
        request = replace(request, samples=samples, fields=fields, max_output=limit, relay=True)
        model = StreamToClient(self._answerer(rereads=rereads), self.chat, self.writer, retry_fully=False)
        outcomes = await call(model, request, self._note_warning)
        heard = self.chat.parsed.renderer.heard
        if isinstance(outcomes[0], Reply) and heard == {0}:
            return outcomes[:1]  # some servers ignore `n`
        return outcomes

    async def _reread_if_possible(self, request: Request) -> list[Outcome]:
        try:
            return await self._reread(request)
        except (InputError, CostCapError) as error:
            if self.chat.options.when == "always" or self.budget.usage != Usage():
                raise
            self.route, self.strategy = "pass-through", None
            reason = "The spending cap is too low for that." if isinstance(error, CostCapError) else error
            self.warnings.append(f"The request was passed through and not reread. {reason}")
            return await self._pass_through(request)

    async def _reread(self, request: Request) -> list[Outcome]:
        chat, run = self.chat, Run(self.budget)
        self.route, self.strategy = "reread", chat.options.settings.strategy.name
        with chat.served.unused_passes.journal_for(self.owner) as journal:
            problem = problem_in(request.messages, chat.options.question)
            passes = PassRunner(problem, self._solve_options(request, run, journal))
            limit_passes([passes])
            solutions = [await solve(passes)]
            if isinstance(solutions[0].outcome, Reply):
                solutions += await self._other_choices(passes, solutions[0])
                journal.replies.clear()
        self.warnings += run.warnings()
        self._take_note(solutions[0])
        return [_cut_at_stop(each, request.fields.get("stop")) for each in solutions]

    async def _other_choices(self, passes: PassRunner, first: Solution) -> list[Solution]:
        """Make the choices that the cap allows. Failing instead would lose those that are paid for."""
        options = replace(passes.options, relay=False)
        # The first choice's block is known to fit. With rounds it is a later round's, and cannot start one.
        prepared = (
            replace(first.prepared, block=first.block) if passes.settings.rounds == 1 else first.prepared
        )

        async def choice(number: int) -> Solution | None:
            try:
                return await answer(PassRunner(passes.problem, options, sample=number), prepared)
            except CostCapError:
                passes.warn(f"The spending cap allowed fewer than the {self.chat.n} choices.")
                return None

        return [each for each in await all_of(map(choice, range(1, self.chat.n))) if each]

    def _solve_options(self, request: Request, run: Run, journal: Journal) -> SolveOptions:
        chat, settings = self.chat, self.chat.options.settings
        fields, limit = split_limit(request.fields, chat)
        # The settings of a strategy that has no use for a trace model do not name one.
        tracer = chat.served.tracer if settings.trace_model is not None else None
        return SolveOptions(
            StreamToClient(
                self._answerer(rereads=True, journal=journal), chat, self.writer, retry_fully=True
            ),
            settings,
            tracer.guarded(self.budget, journal) if tracer else None,
            run,
            fields=fields,
            answer_output=limit,
            reuse_prompts=chat.has_tools or chat.n > 1,
            relay=True,
        )

    def _take_note(self, solution: Solution) -> None:
        options, block = self.chat.options, solution.block
        self.traces = len(block.traces) if block else 0
        if self.chat.has_tools:
            self._note = {
                "strategy": self.strategy,
                "traces": self.traces,
                "layout": "xq" if solution.prepared.outcome else options.settings.strategy.layout,
                "block": block.render() if block else "",
                "question": options.question,
            }

    def _answerer(self, *, rereads: bool, journal: Journal | None = None) -> Model:
        return with_thinking(
            self.chat.served.answerer.guarded(self.budget, journal), self.chat, rereads=rereads
        )

    def _note_warning(self, event: Event) -> None:
        if isinstance(event, Notice):
            self.warnings.append(event.text)


def _cut_at_stop(solution: Solution, stop: str | list[str] | None) -> Outcome:
    """A first pass that won a vote was not sent the client's stop sequences, so they are applied here."""
    reply = solution.outcome
    if not (stop and solution.prepared.outcome and isinstance(reply, Reply)):
        return reply
    ends = [reply.text.find(each) for each in ([stop] if isinstance(stop, str) else stop) if each]
    return replace(reply, text=reply.text[: min((end for end in ends if end >= 0), default=None)])
