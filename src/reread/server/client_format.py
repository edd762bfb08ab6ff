"""Keep a client's `response_format` on a provider that cannot enforce it, as `ask` keeps a schema."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from reread.asking.output_format import OutputFormat, output_format
from reread.errors import ModelError
from reread.models.call import call
from reread.models.guards.journal import call_keys
from reread.models.messages import parts_of
from reread.models.protocol import (
    Event,
    Failed,
    HiddenOutput,
    Message,
    Model,
    Outcome,
    Reply,
    Request,
    Text,
    Wrapper,
)
from reread.models.schemas import CheckedFormat, is_refusal
from reread.prompts import Prompts, escape_closing_tags, fill
from reread.server.apis.base import GAP
from reread.server.retry_journal import RetryJournal
from reread.support.json_text import dumps, is_json


def wanted_format(fields: Mapping[str, Any]) -> OutputFormat | None:
    """Return the JSON that a client's `response_format` asks for. An invalid schema raises `InputError`."""
    match fields.get("response_format"):
        case CheckedFormat():
            return None
        case {"type": "json_schema", "json_schema": {"schema": dict(schema)}}:
            return output_format(None, schema)
        case {"type": "json_object"}:
            return output_format(None, {"type": "object"})
    return None


class FormatKept(Wrapper):
    """If the provider lacks or refuses the format, the prompt asks for it and code validates the reply."""

    def __init__(self, inner: Model, prompts: Prompts, journal: RetryJournal | None) -> None:
        super().__init__(inner)
        self._prompts = prompts
        self._journal = journal

    def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        return self._kept(request) if request.fields.get("response_format") else self.inner.stream(request)

    async def _kept(self, request: Request) -> AsyncGenerator[Event, None]:
        form = None if self._may_enforce(request.fields["response_format"]) else wanted_format(request.fields)
        if form is None:
            async with aclosing(self.inner.stream(request)) as events:
                async for event in events:
                    if is_refusal(event) and (form := wanted_format(request.fields)):
                        break
                    yield event
        if form:
            fields = {**request.fields, "response_format": None, **form.fields(self.profile)}
            messages = _with_instruction(request.messages, form.instruction(self._prompts))
            request = replace(request, messages=messages, fields=fields, relay=False, digest="", estimate=0)
            async with aclosing(self.inner.stream(request)) as events:
                async for event in events:
                    if isinstance(event, Text):  # The text waits until it is known to be valid.
                        event = HiddenOutput(len(event.text), event.sample)
                    elif isinstance(event, Reply):
                        event = await self._validated(event, request, form) if event.answer else event
                        if isinstance(event, Reply) and event.text:
                            yield Text(event.text, event.sample)
                    yield event

    def _may_enforce(self, wanted: Mapping[str, Any]) -> bool:
        if wanted.get("type") == "json_object":
            return self.profile.wire != "anthropic"
        return self.profile.json_mode in ("schema", "unknown")

    async def _validated(self, reply: Reply, request: Request, form: OutputFormat) -> Outcome:
        """Return the reply as bare JSON that follows the schema. An invalid one gets one repair."""
        text, usage = reply.text, reply.usage
        if errors := form.errors_in(text):
            quoted, task = escape_closing_tags(text, "reply"), form.instruction(self._prompts)
            prompt = fill(self._prompts["output_repair"], question=task, reply=quoted, errors=errors)
            messages = [{"role": "user", "content": prompt}]
            repair = Request(messages, (reply.sample,), fields=form.fields(self.profile), max_thinking=0)
            (outcome,) = await call(self.inner, repair)
            text, usage = outcome.text if isinstance(outcome, Reply) else "", usage + outcome.usage
            if form.errors_in(text):
                if self._journal:  # The client's retry must not replay these.
                    for each in (request, repair):
                        self._journal.replies.pop(call_keys(self.profile, each)[reply.sample], None)
                message = f"{self.profile.name} gave no answer that follows the schema. {errors}"
                return Failed(ModelError(message, "invalid_output"), usage, reply.sample)
        return replace(reply, usage=usage).with_text(
            text if is_json(text) else dumps(form.parse(text)).decode()
        )


def _with_instruction(messages: Sequence[Message], instruction: str) -> list[Message]:
    """Add to the last user message, so that the steps of a tool episode keep one prefix."""
    last = max((at for at, message in enumerate(messages) if message.get("role") == "user"), default=None)
    if last is None:
        return [*messages, {"role": "user", "content": instruction}]
    content = messages[last].get("content")
    content = (
        content + GAP + instruction if isinstance(content, str) else parts_of(content) + parts_of(instruction)
    )
    return [*messages[:last], {**messages[last], "content": content}, *messages[last + 1 :]]
