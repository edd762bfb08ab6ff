"""The loop of one run: ask the model, run the tools that it calls, and go on until it answers."""

import uuid
from dataclasses import dataclass, replace
from typing import Literal

from reread.agent.events import AgentEvent, AgentResult
from reread.agent.fresh_pass import episode_block, fresh_pass, has_grown_long
from reread.agent.history import History
from reread.agent.listening import Listener
from reread.agent.toolbox import Call, Toolbox
from reread.carry import TEXT_KEYS, Policy, carry_request, kept_from, resolve_policy, without_reasoning
from reread.errors import CostCapError, ModelError, StepLimitError
from reread.models.call import answered
from reread.models.guards import guarded
from reread.models.guards.budget import Budget
from reread.models.profile import Profile
from reread.models.protocol import (
    Message,
    Model,
    Prefix,
    Reply,
    Request,
)
from reread.models.tokens import estimate_text, most_prompt_tokens
from reread.run import Event, Run, Stage
from reread.settings import Settings
from reread.support.json_text import loads

_AGENT_KINDS: dict[str, Literal["reasoning", "text", "restart", "warning"]] = {
    "reasoning": "reasoning",
    "text": "text",
    "answer": "text",
    "restarted": "restart",
    "warning": "warning",
}


@dataclass(frozen=True)
class Rules:
    """What stays the same from one run to the next."""

    toolbox: Toolbox
    method: Settings
    carry: Policy
    max_steps: int
    max_cost: float | None
    min_tokens: int | None
    prefix: Prefix  # each request extends the last, so it is worth caching, and on one replica


class Episode:
    """Wherever it stops, the history is one that the provider accepts, and `result` says what was spent."""

    def __init__(self, history: History, rules: Rules, emit: Listener) -> None:
        self._history = history
        self._rules = rules
        self._emit = emit
        self._run = Run(Budget(rules.max_cost), self._relay)
        self.warn = self._run.warn
        self._so_far = AgentResult()

    @property
    def result(self) -> AgentResult:
        budget, warnings = self._run.budget, tuple(self._run.warnings())
        return replace(self._so_far, usage=budget.usage, cost_usd=budget.cost_usd, warnings=warnings)

    async def run(self, bare: Model) -> None:
        model = guarded(bare, budget=self._run.budget)
        while self._so_far.steps < self._rules.max_steps:
            reply = await self._step(model)
            message, calls = _with_sound_calls(reply.message)
            self._history.add(message, _reasoning_tokens(reply))
            if not calls:
                await self._conclude(model, reply.text)
                return
            await self._rules.toolbox.run(calls, self._history.add, self._emit)
        raise StepLimitError(
            f"The agent took {self._rules.max_steps} steps without reaching an answer. "
            "Call run() with no text to let it go on, or raise max_steps."
        )

    async def _step(self, model: Model) -> Reply:
        await self._emit.caught_up()
        (outcome,) = await self._run.call(Stage("step"), model, self._request(model.profile), [])
        if isinstance(outcome, Reply):
            cut_short = outcome.text if outcome.finish == "length" else ""
            self._so_far = replace(self._so_far, steps=self._so_far.steps + 1, draft=cut_short or None)
        return answered(outcome, model.profile)

    def _request(self, profile: Profile) -> Request:
        rules, messages, counts = self._rules, self._history.messages, self._history.reasoning_tokens
        schemas = [tool.schema for tool in rules.toolbox.tools.values()]
        request = Request(messages, fields={"tools": schemas} if schemas else {}, prefix=rules.prefix)
        request = carry_request(request, profile, rules.carry, prompts=rules.method.prompts)

        start = kept_from(messages, resolve_policy(rules.carry, profile, bool(schemas)))
        carried, dropped = sum(counts[start:]), sum(counts[:start])
        self._so_far = replace(self._so_far, reasoning_carried=carried, reasoning_dropped=dropped)
        if carried and profile.reasoning == "summary" and rules.max_cost is not None:
            # Sealed reasoning is billed as input, but cannot be seen in the messages.
            request = replace(request, input_tokens=most_prompt_tokens(request, profile) + carried)
        return request

    async def _conclude(self, model: Model, draft: str) -> None:
        self._so_far = replace(self._so_far, draft=draft)  # not lost, should the fresh pass be interrupted
        fresh = await self._read_again(model)
        if fresh is None:
            self._so_far = replace(self._so_far, answer=draft, draft=None)
            return
        # Signed reasoning is bound to the fresh pass's prompt, and would be refused in this history.
        plain = {key: fresh.fields[key] for key in TEXT_KEYS if key in fresh.fields}
        message = {**without_reasoning(fresh.message), "content": fresh.text, **plain}
        self._history.pop()
        self._history.add(message, _reasoning_tokens(fresh) if plain else 0)
        self._so_far = replace(self._so_far, answer=fresh.text)

    async def _read_again(self, model: Model) -> Reply | None:
        method, messages = self._rules.method, self._history.messages
        if not method.strategy.uses_traces or not has_grown_long(
            messages, model.profile, self._rules.min_tokens
        ):
            return None
        if not (block := episode_block(messages, method, model.profile)):
            self.warn(f"{model.profile.name} showed no reasoning to place, so there was no fresh pass.")
            return None
        self._emit(AgentEvent("restart", "Reading the tool results again, with the reasoning placed first."))
        await self._emit.caught_up()
        try:
            return await fresh_pass(messages[:-1], block, model, method, self._run)
        except (ModelError, CostCapError) as error:
            self.warn(f"The fresh pass failed, so the answer is the first one. {error}")
            self._emit(AgentEvent("restart", "The fresh pass failed."))
            self._emit(AgentEvent("text", self._so_far.draft or ""))
            return None

    def _relay(self, event: Event) -> None:
        if event.kind in _AGENT_KINDS and event.text:
            self._emit(AgentEvent(_AGENT_KINDS[event.kind], event.text))


def _reasoning_tokens(reply: Reply) -> int:
    return reply.usage.reasoning or estimate_text(reply.reasoning)


def _with_sound_calls(message: Message) -> tuple[Message, list[Call]]:
    """The message as it can be sent back, and its calls as the model made them.

    Providers refuse a history in which calls share an id, or have arguments that are not a JSON object.
    """
    kept: dict[str, Message] = {}
    calls = []
    for made in message.get("tool_calls") or ():
        function = made.get("function") or {}
        call_id = made["id"] if made.get("id") and made["id"] not in kept else f"call_{uuid.uuid4().hex[:24]}"
        calls.append(Call(call_id, function.get("name") or "unnamed", function.get("arguments") or "{}"))
        arguments = calls[-1].arguments if _is_object(calls[-1].arguments) else "{}"
        function = {**function, "name": calls[-1].name, "arguments": arguments}
        kept[call_id] = {**made, "id": call_id, "function": function}
    return ({**message, "tool_calls": list(kept.values())} if kept else message), calls


def _is_object(text: str) -> bool:
    try:
        return isinstance(loads(text), dict)
    except ValueError:
        return False
