"""The loop of one run: ask the model, run the tools that it calls, and go on until it answers."""

from dataclasses import dataclass, field, replace

from reread.agent.events import AgentEvent, Emitter
from reread.agent.history import History
from reread.agent.tools import ToolRunner, with_valid_calls
from reread.agent.transcript import episode_problem
from reread.carry.reasoning import TEXT_KEYS, reasoning_text, without_reasoning
from reread.carry.rule import Policy, carry_request, episode_start, kept_from, resolve_policy
from reread.errors import CostCapError, ModelError, StepLimitError
from reread.method.passes import PassRunner, SolveOptions
from reread.method.request_fields import without_tools
from reread.method.solve import Prepared, answer
from reread.method.trace_block import TraceBlock, numbered
from reread.models.call import answered
from reread.models.guards.budget import Budget
from reread.models.profile import Profile
from reread.models.protocol import Model, Prefix, Reply, Request
from reread.models.run import Run, Stage
from reread.models.tokens import estimate_messages, estimate_text, long_prompt, prompt_tokens
from reread.models.usage import Usage
from reread.settings import Settings


@dataclass(frozen=True)
class AgentResult:
    """The result of one run. `answer` is None only in `Agent.last_run`, after a run that raised."""

    answer: str | None = None
    draft: str | None = None  # a paid reply that a reread replaced, or that was cut short
    steps: int = 0  # the model's replies, not counting a reread
    usage: Usage = field(default_factory=Usage)
    cost_usd: float | None = None
    # These count the tokens of earlier reasoning that the last step sent back, and that it left out.
    reasoning_carried: int = 0
    reasoning_dropped: int = 0
    warnings: tuple[str, ...] = ()


@dataclass
class Episode:
    """One run. Wherever it stops, the provider accepts its history, and `result` says what was spent."""

    tool_runner: ToolRunner
    settings: Settings
    carry: Policy
    max_steps: int
    min_tokens: int | None
    prefix: Prefix  # Each request extends the last one, so all are cached and go to the same replica.
    history: History
    emit: Emitter

    def __post_init__(self) -> None:
        self.run = Run(Budget(self.settings.max_cost), self.emit.relay)
        self._so_far = AgentResult()

    @property
    def result(self) -> AgentResult:
        budget, warnings = self.run.budget, tuple(self.run.warnings())
        return replace(self._so_far, usage=budget.usage, cost_usd=budget.cost_usd, warnings=warnings)

    async def play(self, model: Model) -> None:
        while self._so_far.steps < self.max_steps:
            reply = await self._step(model)
            message, calls = with_valid_calls(reply.message)
            self.history.add(message, _reasoning_tokens(reply))
            if not calls:
                await self._finish(model, reply.text)
                return
            marks_errors = model.profile.wire == "anthropic"  # Other APIs have no such field.
            await self.tool_runner.run(calls, self.history.add, self.emit, marks_errors)
        raise StepLimitError(
            f"The agent took {self.max_steps} steps without reaching an answer. "
            "Call run() with no text to let it go on, or raise `max_steps`."
        )

    async def _step(self, model: Model) -> Reply:
        await self.emit.flush()
        (outcome,) = await self.run.call(Stage("step"), model, self._request(model.profile), [])
        if isinstance(outcome, Reply):
            cut_short = outcome.text if outcome.finish == "length" else ""
            self._so_far = replace(self._so_far, steps=self._so_far.steps + 1, draft=cut_short or None)
        return answered(outcome, model.profile)

    def _request(self, profile: Profile) -> Request:
        messages, counts = self.history.messages, self.history.reasoning_tokens
        schemas = [tool.schema for tool in self.tool_runner.tools.values()]
        request = Request(messages, fields={"tools": schemas} if schemas else {}, prefix=self.prefix)
        request = carry_request(request, profile, self.carry, prompts=self.settings.prompts)

        start = kept_from(messages, resolve_policy(self.carry, profile, bool(schemas)))
        carried, dropped = sum(counts[start:]), sum(counts[:start])
        self._so_far = replace(self._so_far, reasoning_carried=carried, reasoning_dropped=dropped)
        if carried and profile.reasoning == "summary" and self.settings.max_cost is not None:
            # Encrypted reasoning is billed as input, but its size cannot be estimated from the messages.
            request = replace(request, estimate=prompt_tokens(request, profile) + carried)
        return request

    async def _finish(self, model: Model, draft: str) -> None:
        self._so_far = replace(self._so_far, draft=draft)  # The draft survives an interrupted reread.
        reply = await self._reread(model)
        if reply is None:
            self._so_far = replace(self._so_far, answer=draft, draft=None)
            return
        # Signed reasoning is bound to the reread's prompt, so the provider would refuse it in this history.
        plain = {key: reply.fields[key] for key in TEXT_KEYS if key in reply.fields}
        message = {**without_reasoning(reply.message), "content": reply.text, **plain}
        self.history.pop()
        self.history.add(message, _reasoning_tokens(reply) if plain else 0)
        self._so_far = replace(self._so_far, answer=reply.text)

    async def _reread(self, model: Model) -> Reply | None:
        """Return the reply that replaces the draft, or None if the draft stands."""
        settings, messages, profile = self.settings, self.history.messages, model.profile
        episode, preopened = messages[episode_start(messages) :], profile.may_preopen_think
        results = [message for message in episode if message.get("role") == "tool"]
        least = long_prompt(profile) if self.min_tokens is None else self.min_tokens
        is_wanted = settings.strategy.uses_traces and results
        if not is_wanted or estimate_messages(results, profile.digits_per_token) < least:
            return None
        texts = (reasoning_text(each, preopened) for each in episode if each.get("role") == "assistant")
        if not (traces := tuple(filter(str.strip, texts))):
            self.run.warn(f"{profile.name} showed no reasoning to place, so there was no reread.")
            return None
        # The episode's steps stand in for the first passes.
        preamble, labels = settings.prompts["episode_preamble"], numbered("Step", traces)
        block = TraceBlock(preamble, traces, settings.trace_cap(profile), labels=labels)
        problem = episode_problem(messages[:-1], settings.prompts, preopened)  # without the draft
        options = SolveOptions(model, settings, run=self.run, fields=without_tools({}, profile))
        self.emit(AgentEvent("restart", "Reading the tool results again, with the reasoning placed first."))
        await self.emit.flush()
        try:
            solution = await answer(PassRunner(problem, options), Prepared(block=block))
            if (reply := answered(solution.outcome, profile)).answer is None:
                raise ModelError(f"{profile.name} asked for a tool where none was offered.", "empty")
            return reply
        except (ModelError, CostCapError) as error:
            self.run.warn(f"The reread failed, so the answer is the first one. {error}")
            self.emit(AgentEvent("restart", "The reread failed."))
            self.emit(AgentEvent("text", self._so_far.draft or ""))
            return None


def _reasoning_tokens(reply: Reply) -> int:
    return reply.usage.reasoning or estimate_text(reply.reasoning)
