"""Ask a llama.cpp server what it can do. This serves both our own engine and a server that the user runs."""

from collections import Counter
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import Any, Self

from reread.errors import ModelError
from reread.models.fields import request_fields
from reread.models.http import HttpModel
from reread.models.protocol import Event, Message, Notice, Reasoning, Reply, Request, Wrapper
from reread.models.think_tags import TAGS

_MARKER = "reread-probe"
_QUESTION: Message = {"role": "user", "content": "?"}
_CALL = {"id": "probe0000", "type": "function", "function": {"name": "probe", "arguments": "{}"}}
_TOOL_STEP: list[Message] = [
    _QUESTION,
    {"role": "assistant", "content": "", "reasoning_content": _MARKER, "tool_calls": [_CALL]},
    {"role": "tool", "tool_call_id": _CALL["id"], "content": "1"},
]
# Many templates render the reasoning of the current turn only, so each place is checked separately.
_PROBES: dict[str, list[Message]] = {
    "steps": _TOOL_STEP,
    "turns": [*_TOOL_STEP, {"role": "assistant", "content": "1"}, _QUESTION],
}


class LlamaCpp(Wrapper):
    """Counts reasoning tokens, and warns once if the chat template drops reasoning that is sent back."""

    def __init__(self, server: HttpModel) -> None:
        super().__init__(server)
        self._server = server
        self._unchecked = set(_PROBES)

    @classmethod
    async def connect(cls, server: HttpModel) -> Self:
        """Add the server's slots and window to its profile, and whether its template thinks.

        The user's own values are kept. A server that does not answer is reported by the first call.
        """
        model, profile = cls(server), server.profile
        with suppress(ModelError):
            # In router mode, the server has properties only for a named model.
            if isinstance(properties := await server.fetch("/props", model=profile.model), dict):
                thinks = profile.reasoning == "unknown" and await model._thinks()
                server.profile = replace(
                    profile,
                    slots=profile.slots or _count(properties, "total_slots"),
                    window=profile.window or _count(properties.get("default_generation_settings"), "n_ctx"),
                    reasoning="raw" if thinks else profile.reasoning,
                )
        return model

    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        if warning := await self._dropped_reasoning(request):
            yield Notice(warning)
        pieces: Counter[int] = Counter()
        async with aclosing(self.inner.stream(request)) as events:
            async for event in events:
                if isinstance(event, Reasoning):
                    pieces[event.sample] += 1
                yield (
                    _with_reasoning_tokens(event, pieces[event.sample]) if isinstance(event, Reply) else event
                )

    async def _thinks(self) -> bool:
        """A template thinks if it opens a think tag, or if switching thinking off changes the prompt."""
        request = Request([_QUESTION])
        usual, without = [
            await self._render(request.messages, request_fields(self.profile, each))
            for each in (request, replace(request, max_thinking=0))
        ]
        return bool(usual and without and (usual != without or usual.rstrip().endswith(tuple(TAGS))))

    async def _dropped_reasoning(self, request: Request) -> str | None:
        for place in sorted(self._unchecked and self._unchecked & _places_with_reasoning(request)):
            self._unchecked.discard(place)
            with suppress(ModelError):
                prompt = await self._render(_PROBES[place], request_fields(self.profile, request))
                if prompt and _MARKER not in prompt:
                    self._unchecked.clear()
                    return (
                        f"The chat template of {self.profile.name} drops the reasoning of earlier {place}, "
                        "so the model never sees it. Use a template that renders reasoning_content."
                    )
        return None

    async def _render(self, messages: Any, fields: Mapping[str, Any]) -> str | None:
        options = fields.get("chat_template_kwargs", {})
        body = {"model": self.profile.model, "messages": messages, "chat_template_kwargs": options}
        reply = await self._server.fetch("/apply-template", body)
        prompt = reply.get("prompt") if isinstance(reply, dict) else None
        return prompt if isinstance(prompt, str) else None


def _places_with_reasoning(request: Request) -> set[str]:
    places, place = set(), "steps"
    for message in reversed(request.messages):
        if message.get("role") == "user":
            place = "turns"
        elif message.get("reasoning_content"):
            places.add(place)
    return places


def _with_reasoning_tokens(reply: Reply, pieces: int) -> Reply:
    """llama.cpp reports no reasoning tokens, but it streams one token in each piece."""
    usage = reply.usage
    if usage.reasoning or not reply.reasoning:
        return reply
    if pieces <= 1:  # The reply was relayed or came whole, so the output is shared out by length.
        visible = len(reply.text) + len(str(reply.fields.get("tool_calls", "")))
        pieces = usage.output * len(reply.reasoning) // (len(reply.reasoning) + visible)
    return replace(reply, usage=replace(usage, reasoning=min(pieces, usage.output)))


def _count(table: Any, name: str) -> int | None:
    value = table.get(name) if isinstance(table, dict) else None
    return value if isinstance(value, int) and value > 0 else None
