"""Answer one request: carry its reasoning, reread it or pass it through, and remember the reply."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from reread.carry import carry_request, episode_start, kept_from
from reread.carry.memory import Recall
from reread.errors import CostCapError, InputError
from reread.method.conversation import problem_in
from reread.method.layout import arrange
from reread.method.problem import Problem
from reread.method.setup import Setup
from reread.method.solve import Solution, solve
from reread.models.call import call
from reread.models.guards import guarded
from reread.models.guards.budget import Budget
from reread.models.protocol import Event, Failed, Model, Notice, Outcome, Reply, Request
from reread.models.tokens import prompt_tokens
from reread.models.usage import Usage
from reread.server.client_request import ClientRequest
from reread.server.response_writer import ResponseWriter
from reread.server.stream_to_client import StreamToClient
from reread.server.upstream import ANSWER_FIELDS, policy_for, split_limit, with_switches, with_thinking
from reread.support.tasks import all_of


@dataclass
class RequestHandler:
    chat: ClientRequest
    recall: Recall
    budget: Budget
    writer: ResponseWriter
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
        if self.recall.note and self.chat.options.when != "never":
            outcomes = await self._continue(request, start, self.recall.note)
        elif self._wants_reread(request, opening):
            outcomes = await self._reread_if_possible(request, start)
        else:
            outcomes = await self._pass_through(request)
        for outcome in outcomes:
            # A filter that ends a stream is no error in Chat Completions, but a finish reason.
            if isinstance(outcome, Failed) and (outcome.error.kind != "filtered" or outcome.error.body):
                raise outcome.error
        if self.chat.served.config.carry != "drop" or self._note:
            await self.recall.remember([o for o in outcomes if isinstance(o, Reply)], self._note)
        return outcomes

    def account(self) -> dict[str, Any]:
        """The response's `reread` field."""
        return {
            "route": self.route,
            "strategy": self.strategy,
            "traces": self.traces,
            "usage": asdict(self.budget.usage),
            "cost_usd": self.budget.cost_usd,
            "restored": self.recall.restored,
            "missed": self.recall.missed,
            "warnings": list(dict.fromkeys(self.warnings)),
        }

    async def _carried(self) -> Request:
        chat, profile, policy = self.chat, self.chat.served.profile, policy_for(self.chat)
        messages = await self.recall.restore(kept_from(chat.messages, policy))
        carried = carry_request(Request(messages), profile, policy, prompts=chat.options.method.prompts)
        request = replace(carried, fields=with_switches(chat.fields, carried.fields, profile))
        return replace(request, estimate=prompt_tokens(request, profile))

    def _wants_reread(self, request: Request, opening: bool) -> bool:
        chat, when = self.chat, self.chat.options.when
        if when == "never" or request.messages[-1].get("role") == "assistant":
            return False
        if chat.has_tools and (when == "unsaid" or not opening):
            if when == "always":
                self.recall.missed += 1
                self.warnings.append("This episode has no stored traces, so it goes on without them.")
            return False
        return when == "always" or request.estimate >= chat.served.min_tokens

    async def _pass_through(self, request: Request) -> list[Outcome]:
        # The profile's cache options suit our own passes. The provider's default suits a client's.
        chosen = "prompt_cache_options" in self.chat.served.config.choices.options.extra
        fields = {**({} if chosen else {"prompt_cache_options": None}), **request.fields}
        return await self._call(replace(request, fields=fields), rereads=False)

    async def _continue(self, request: Request, start: int, note: dict[str, Any]) -> list[Outcome]:
        self.route, self.strategy, self.traces = "episode", note["strategy"], note["traces"]
        problem = problem_in(request.messages, start, note["question"])
        profile = with_thinking(self.chat.served.answerer, self.chat, rereads=True).profile
        arranged = arrange(problem, note["layout"], note["block"], profile, self.chat.options.method.prompts)
        return await self._call(replace(arranged, fields=request.fields), rereads=True)

    async def _call(self, request: Request, *, rereads: bool) -> list[Outcome]:
        fields, limit = split_limit(request.fields, self.chat)
        samples = tuple(range(self.chat.n))
        request = replace(request, samples=samples, fields=fields, max_output=limit, relay=True)
        model = StreamToClient(self._answerer(rereads), self.chat, self.writer, retry_fully=False)
        outcomes = await call(model, request, self._note_warning)
        heard = self.chat.parsed.renderer.heard
        if isinstance(outcomes[0], Reply) and heard == {0}:
            return outcomes[:1]  # some servers ignore `n`
        return outcomes

    async def _reread_if_possible(self, request: Request, start: int) -> list[Outcome]:
        try:
            return await self._reread(request, start)
        except (InputError, CostCapError) as error:
            if self.chat.options.when == "always" or self.budget.usage != Usage():
                raise
            self.route, self.strategy = "pass-through", None
            reason = "The spending cap is too low for that." if isinstance(error, CostCapError) else error
            self.warnings.append(f"The request was passed through and not reread. {reason}")
            return await self._pass_through(request)

    async def _reread(self, request: Request, start: int) -> list[Outcome]:
        options = self.chat.options
        self.route, self.strategy = "reread", options.method.strategy
        problem, setup = problem_in(request.messages, start, options.question), self._setup(request)
        solution = await solve(problem, setup)
        solutions = [solution]
        if isinstance(solution.outcome, Reply):
            solutions += await self._other_choices(problem, replace(setup, relay=False), solution)
        self._take_note(solutions)
        return [each.outcome for each in solutions]

    async def _other_choices(self, problem: Problem, setup: Setup, first: Solution) -> list[Solution]:
        """Those that the cap allows. To fail instead would lose the choices that are paid for."""

        async def choice(number: int) -> Solution | None:
            try:
                return await solve(problem, setup, given=first.first, repeat=number)
            except CostCapError:
                self.warnings.append(f"The spending cap allowed fewer than the {self.chat.n} choices.")
                return None

        return [each for each in await all_of(map(choice, range(1, self.chat.n))) if each]

    def _setup(self, request: Request) -> Setup:
        fields, limit = split_limit(request.fields, self.chat)
        tracer = self.chat.served.tracer
        # Another provider may refuse the fields that the client wrote for this one.
        shared = {"tools"} & fields.keys() if tracer else fields.keys() - ANSWER_FIELDS
        return Setup(
            StreamToClient(self._answerer(rereads=True), self.chat, self.writer, retry_fully=True),
            self.chat.options.method,
            trace_model=guarded(tracer, budget=self.budget) if tracer and self._uses_tracer() else None,
            budget=self.budget,
            fields={name: value for name, value in fields.items() if name in shared},
            answer_fields=fields,
            answer_output=limit,
            reuse=self.chat.has_tools or self.chat.n > 1,
            relay=True,
        )

    def _uses_tracer(self) -> bool:
        """A vote is among first passes, and its winner must be the reply of the model that was asked."""
        return bool(self.chat.options.method.plan.layout)

    def _take_note(self, solutions: Sequence[Solution]) -> None:
        solution, options = solutions[0], self.chat.options
        self.traces = len(solution.traces)
        self.warnings += [warning for each in solutions for warning in each.warnings]
        if self.chat.has_tools:
            layout = "" if solution.stopped_on_agreement else options.method.plan.layout
            self._note = {
                "strategy": self.strategy,
                "traces": self.traces,
                "layout": layout or "xq",
                "block": solution.block.render() if solution.block else "",
                "question": options.question,
            }

    def _answerer(self, rereads: bool) -> Model:
        return with_thinking(
            guarded(self.chat.served.answerer, budget=self.budget), self.chat, rereads=rereads
        )

    def _note_warning(self, event: Event) -> None:
        if isinstance(event, Notice):
            self.warnings.append(event.text)
