"""The calls of a check. Where one is refused, other settings are tried, to find one that works."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from reread.asking.output_format import output_format
from reread.carry import carry_request
from reread.check.findings import RAISE_LIMIT, Finding, failure_finding, quoted
from reread.errors import ModelError
from reread.models.call import call
from reread.models.messages import parsed_arguments
from reread.models.profile import JsonMode, Profile
from reread.models.protocol import Event, Failed, Message, Model, Notice, Outcome, Reply, Request, Restart
from reread.prompts import default_prompts

_SILENT_SECONDS = 120.0
_JSON_MODES: tuple[JsonMode, ...] = ("schema", "object", "none")
_SCHEMA = {
    "type": "object",
    "properties": {"colour": {"enum": ["red", "yellow", "blue"]}},
    "required": ["colour"],
    "additionalProperties": False,
}
_CACHE_REPORT_FLAGS = {"vllm": "--enable-prompt-tokens-details", "sglang": "--enable-cache-report"}
# The ways of sending reasoning back that are tried, in order, when the profile's is refused.
_REPLAYS: list[dict[str, Any]] = [
    {"fields": ["reasoning_content"], "required": True},
    {"fields": ["reasoning_content"], "required": True, "keep_earlier": "always"},
    {"fields": ["reasoning"], "required": False},
    {"fields": [], "required": False},
]


def _user(content: Any) -> Message:
    return {"role": "user", "content": content}


@dataclass
class Prober:
    model: Model
    first_request: Request
    max_output: int
    progress: Callable[[str], None]
    replies: list[Reply] = field(default_factory=list)  # those that were free to think as usual
    _events: list[Event] = field(default_factory=list)  # the latest call's notices and restarts

    @property
    def profile(self) -> Profile:
        return self.model.profile

    async def send(self, request: Request) -> list[Outcome]:
        # A server on a CPU may take minutes to start a reply, so only the profile limits that wait.
        seconds = None if self.profile.server or self.profile.slots else _SILENT_SECONDS
        self._events = []

        def on_event(event: Event) -> None:
            if isinstance(event, Notice | Restart):
                self._events.append(event)
                self.progress(event.text if isinstance(event, Notice) else event.reason)
            if seconds:
                silence.reschedule(asyncio.get_running_loop().time() + seconds)

        request = replace(request, max_output=request.max_output or self.max_output)
        try:
            async with asyncio.timeout(seconds) as silence:
                outcomes = await call(self.model, request, on_event)
        except TimeoutError:
            error = ModelError(f"{self.profile.name} wrote nothing for {seconds:g} s.", "server")
            restarts = (event.error for event in reversed(self._events) if isinstance(event, Restart))
            return [Failed(next(restarts, None) or error)]
        if request.max_thinking is None and request.max_output == self.max_output:
            self.replies += [outcome for outcome in outcomes if isinstance(outcome, Reply)]
        return outcomes

    async def cache(self) -> Finding:
        """Repeat the first call."""
        profile, request = self.profile, self.first_request
        if profile.server == "ollama":
            return Finding("cache", "skip", "Ollama reuses a repeated prompt, but does not report it.")
        outcome = await self._repeat(request)
        if isinstance(outcome, Failed):
            return failure_finding("cache", outcome.error, profile)
        if (usage := outcome.usage).estimated:
            return Finding("cache", "skip", "Without usage, a cache hit cannot be seen.")
        if _hit_cache(outcome):
            detail = f"A repeated prompt hit the cache for {usage.cached_input:,} of {usage.input:,} tokens."
            return Finding("cache", "ok", detail)
        detail = "A repeated prompt did not hit the cache"
        if flag := _CACHE_REPORT_FLAGS.get(profile.provider):
            remedy = f"Start the server with {flag}."
            return Finding("cache", "warn", f"{detail}, or the hit was not reported.", remedy)
        if profile.wire == "chat" and not profile.cache_marks and await self._hits_with_mark(request):
            return Finding("cache", "fail", f"{detail} until it had a cache mark.", "", {"cache_marks": True})
        return Finding(
            "cache",
            "fail" if profile.price and profile.price.cached is not None else "warn",
            f"{detail}, so each first pass may cost the full price.",
            "Some caches miss at times, so check again. A gateway must send each repeat to the same host.",
        )

    async def samples(self) -> Finding:
        question = [_user(default_prompts()["check_schema_question"])]
        outcomes = await self.send(Request(question, samples=(0, 1), max_output=16))
        error = next((outcome.error for outcome in outcomes if isinstance(outcome, Failed)), None)
        if error and error.kind != "rejected":
            return failure_finding("samples", error, self.profile)
        # If the server ignores `n`, the second sample comes only from a retry.
        if not error and {event.sample for event in self._events if isinstance(event, Restart)} != {1}:
            return Finding("samples", "ok", "One request gave two samples.")
        detail = f"One request did not give two samples. {quoted(error) if error else ''}".strip()
        return Finding("samples", "fail", detail, "", {"fan_out": "leader"})

    async def tools(self) -> Finding:
        """Run a tool episode, then open a second episode, from which the first one's reasoning may go."""
        prompts, profile = default_prompts(), self.profile
        history = [_user(prompts["check_tool_question"])]
        outcome = await self._step(history, profile)
        if isinstance(outcome, Failed):
            if "does not support tools" in str(outcome.error):
                detail = "This model takes no tools. Only agents and clients with tools need them."
                return Finding("tools", "warn", detail, "For those, choose a model that calls tools.")
            return failure_finding("tools", outcome.error, profile)
        if outcome.finish == "length" and outcome.fields.get("tool_calls"):
            return Finding("tools", "warn", "The model's tool calls reached the output limit.", RAISE_LIMIT)
        if outcome.finish != "tool_calls":
            remedy = "For agents, choose a model that calls tools, and give its server a tool-call parser."
            detail = "The tool was accepted, but the model did not call it."
            was_thinking = outcome.finish == "length" and not outcome.text and outcome.reasoning
            return Finding("tools", "warn", detail, RAISE_LIMIT if was_thinking else remedy)
        sent = (each["function"]["arguments"] for each in outcome.fields["tool_calls"])
        if broken := [arguments for arguments in sent if parsed_arguments(arguments) is None]:
            detail = f"The tool's arguments are not a JSON object: {broken[0][:200]}"
            return Finding("tools", "fail", detail, "Check the server's tool-call parser.")
        carried, notices = " with its reasoning" if outcome.reasoning else "", []
        for _ in range(2):
            history += [outcome.message, *_responses_to(outcome)]
            outcome = await self._step(history, profile)
            if isinstance(outcome, Failed):
                return await self._refused_history(history, outcome.error)
            if outcome.finish == "stop" and not outcome.answer:
                remedy = "Check the server's chat template, or report it with `record`."
                return Finding("tools", "warn", "After a tool's result, the reply was empty.", remedy)
            notices += [event.text for event in self._events if isinstance(event, Notice)]
            if outcome.finish == "length":
                break
        detail = f"A tool episode was accepted{carried}."
        return Finding("tools", "warn" if notices else "ok", detail, " ".join(notices))

    async def schema(self) -> Finding:
        """Ask as a sweep does, with thinking off. After a refusal, a looser `json_mode` is tried."""
        profile, prompts, refusal = self.profile, default_prompts(), None
        output = output_format(None, _SCHEMA)
        assert output
        question = [_user(f"{prompts['check_schema_question']}\n\n{output.instruction(prompts)}")]
        for mode in _JSON_MODES[_JSON_MODES.index(profile.json_mode.replace("unknown", "none")) :]:
            # A plain copy is never dropped after a refusal, which is what this probe looks for.
            constraint = output.fields(replace(profile, json_mode=mode))
            fields = {name: dict(value) for name, value in constraint.items()}
            (outcome,) = await self.send(Request(question, fields=fields, max_thinking=0))
            if isinstance(outcome, Reply):
                if refusal:
                    return Finding("schema", "fail", quoted(refusal), "", {"json_mode": mode})
                return _schema_finding(outcome, output.errors_in(outcome.text), profile)
            if outcome.error.kind != "rejected":
                return failure_finding("schema", outcome.error, profile)
            refusal = refusal or outcome.error
        assert refusal
        # The first call was accepted, and the last one differs from it only in turning thinking off.
        detail = f"A request with thinking off was refused. {quoted(refusal)}"
        return Finding("schema", "fail", detail, "", {"thinking.minimal": {}})

    async def _repeat(self, request: Request) -> Outcome:
        await asyncio.sleep(self.profile.cache_delay)
        return (await self.send(request))[0]

    async def _hits_with_mark(self, request: Request) -> bool:
        mark = {"cache_control": {"type": "ephemeral"}}
        part = {"type": "text", "text": request.messages[0]["content"], **mark}
        marked = Request([_user([part])], max_output=16)
        (written,) = await self.send(marked)
        return isinstance(written, Reply) and _hit_cache(await self._repeat(marked))

    async def _step(self, history: list[Message], profile: Profile) -> Outcome:
        locker = {"type": "object", "properties": {"locker": {"type": "integer"}}, "required": ["locker"]}
        description = default_prompts()["check_tool"]
        function = {"name": "count_coins", "description": description, "parameters": locker}
        request = Request(history, fields={"tools": [{"type": "function", "function": function}]})
        return (await self.send(carry_request(request, profile)))[0]

    async def _refused_history(self, history: list[Message], error: ModelError) -> Finding:
        """A refused request costs nothing, so each other way of sending reasoning back is tried."""
        profile = self.profile
        for changes in _REPLAYS if error.kind == "rejected" and profile.wire == "chat" else ():
            outcome = await self._step(history, replace(profile, replay=replace(profile.replay, **changes)))
            if isinstance(outcome, Reply):
                settings = {f"replay.{key}": value for key, value in changes.items()}
                detail = f"The service refused the reasoning as it was sent back. {quoted(error)}"
                return Finding("tools", "fail", detail, "", settings)
            if outcome.error.kind != "rejected":
                break
        return failure_finding("tools", error, profile)


def _hit_cache(outcome: Outcome) -> bool:
    """A few cached tokens may be only the chat template's opening, which every prompt shares."""
    return outcome.usage.cached_input > outcome.usage.input / 2


def _responses_to(reply: Reply) -> list[Message]:
    """Return the results of the reply's tool calls or, after an answer, the user's next turn."""
    prompts = default_prompts()
    return [
        {"role": "tool", "tool_call_id": each["id"], "content": prompts["check_tool_result"]}
        for each in reply.fields.get("tool_calls", ())
    ] or [_user(prompts["check_next_question"])]


def _schema_finding(reply: Reply, errors: str, profile: Profile) -> Finding:
    enforces = profile.json_mode == "schema"
    if not errors:
        how = "" if enforces else " The service is not asked to enforce it, so reread validates each reply."
        return Finding("schema", "ok", f"The reply followed a JSON Schema.{how}")
    if reply.finish == "length":
        return Finding("schema", "warn", "The reply reached the output limit before its JSON.", RAISE_LIMIT)
    detail = f"The reply did not follow a JSON Schema, so sweeps and typed output may fail. {errors}"
    if enforces:
        return Finding("schema", "fail", detail, "Have the server or gateway honour response_format.")
    remedy = "Choose a stronger model or, if the service can enforce a schema, say so in its profile."
    return Finding("schema", "fail", detail, remedy, {"json_mode": "schema"})
