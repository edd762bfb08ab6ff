"""OpenAI's Chat Completions, in the dialects of the providers that copy it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from reread.errors import ModelError
from reread.models.cache_marks import add_cache_control
from reread.models.failures import provider_error
from reread.models.fields import request_fields
from reread.models.messages import parts_of, text_of
from reread.models.profile import Profile
from reread.models.protocol import Event, Message, Reply, Request
from reread.models.usage import Usage
from reread.models.wires import Wire
from reread.models.wires.chat_choice import Choice

# Message keys that only the other wires read.
_FOREIGN = frozenset({"thinking_blocks", "reasoning_items", "is_error", "verbatim"})


def _headers(key: str | None) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"} if key else {}


def _body(profile: Profile, request: Request) -> dict[str, Any]:
    body = request_fields(profile, request)
    if "stream_options" not in {**profile.fields, **request.fields}:  # A null there removes the field.
        body["stream_options"] = {"include_usage": True}
    if len(request.samples) > 1:
        body["n"] = len(request.samples)
    messages = list(_portable(request.messages))
    if profile.cache_marks and request.prefix:
        messages = _with_cache_mark(profile, request, messages)
    return {**body, "model": profile.model, "stream": True, "messages": messages}


def _portable(messages: Iterable[Message]) -> Iterator[Message]:
    """Yield the messages in the form that every provider takes.

    Few know the `developer` role, and a tool's result may hold only text. Its attachments follow the
    step's last result, in a user message.
    """
    attached: list[dict[str, Any]] = []
    for message in messages:
        role, content = message.get("role"), message.get("content")
        if attached and role != "tool":
            yield {"role": "user", "content": attached}
            attached = []
        if role == "tool" and isinstance(content, list) and (files := list(filter(_is_file, content))):
            label = f"[Attached by the tool call {message.get('tool_call_id')}]"
            attached += [*parts_of(label), *files]
            message = {**message, "content": f"{text_of(message)}\n{label}".lstrip()}
        elif role == "developer":
            message = {**message, "role": "system"}
        yield (
            message if _FOREIGN.isdisjoint(message) else {k: message[k] for k in message if k not in _FOREIGN}
        )
    if attached:
        yield {"role": "user", "content": attached}


def _is_file(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") in ("image_url", "file", "input_audio", "video_url")


def _with_cache_mark(profile: Profile, request: Request, messages: list[Message]) -> list[Message]:
    # Every content becomes a list, so that a prompt is the same wherever the mark is.
    marked = [{**m, "content": parts_of(m["content"])} if m.get("content") else m for m in messages]
    add_cache_control(profile, request, [m["content"] for m in marked if m.get("content")])
    return marked


def read_usage(usage: dict[str, Any]) -> Usage:
    def count(table: Any, *names: str) -> int:
        values = (table.get(name) for name in names) if isinstance(table, dict) else ()
        return next((value for value in values if isinstance(value, int) and value > 0), 0)

    details = usage.get("prompt_tokens_details")
    prompt, completion = count(usage, "prompt_tokens"), count(usage, "completion_tokens")
    cached = count(details, "cached_tokens") or count(usage, "prompt_cache_hit_tokens", "cached_tokens")
    cached = min(cached, prompt)
    # Gemini counts reasoning only in the total.
    unlisted = max(0, count(usage, "total_tokens") - prompt - completion) if prompt else 0
    reasoning = count(usage.get("completion_tokens_details"), "reasoning_tokens")
    return Usage(
        cached_input=cached,
        missed_input=prompt - cached,
        output=completion + unlisted,
        cache_write=min(prompt - cached, count(details, "cache_write_tokens", "cache_creation_input_tokens")),
        reasoning=reasoning or count(usage, "reasoning_tokens") or unlisted,
    )


def raise_reported_error(profile: Profile, chunk: dict[str, Any]) -> None:
    """Raise the error that a chunk reports. Any chunk may do so, even with HTTP status 200."""
    status = chunk.get("base_resp")
    if chunk.get("error") or chunk.get("object") == "error" or (status and status.get("status_code")):
        raise provider_error(profile, chunk)
    if chunk.get("input_sensitive") or chunk.get("output_sensitive"):
        raise ModelError(f"{profile.name} blocked the call with its content filter.", "filtered")


class ChatDecoder:
    def __init__(self, profile: Profile, request: Request) -> None:
        self.usage: Usage | None = None
        self._profile = profile
        self._model = ""
        # llama.cpp follows the end of each sample with a report of that sample's output.
        self._last_ended = 0
        self._own_output: dict[int, int] = {}
        self._choices = [Choice(profile, request, sample) for sample in request.samples]

    def feed(self, chunk: dict[str, Any]) -> list[Event]:
        if usage := chunk.get("usage"):
            self.usage = read_usage(usage)
            self._own_output[self._last_ended] = self.usage.output
        raise_reported_error(self._profile, chunk)
        self._model = chunk.get("model") or self._model
        events: list[Event] = []
        for part in chunk.get("choices") or ():
            if usage := part.get("usage"):  # Kimi
                self.usage = read_usage(usage)
            if part.get("error"):
                raise provider_error(self._profile, part)
            index = part.get("index") or 0
            if 0 <= index < len(self._choices):
                events += self._choices[index].feed(part)
                if part.get("finish_reason") and len(self._choices) > 1:
                    self._last_ended = index
                    events += self._choices[index].ended(str(self._model))
        return events

    def close(self) -> Iterator[Event]:
        for index, choice in enumerate(self._choices):
            for event in choice.close(self._usage_of(index)):
                yield replace(event, model=str(self._model)) if isinstance(event, Reply) else event

    def _usage_of(self, index: int) -> Usage:
        """Return one sample's usage. The first sample gets the input, and the output is divided."""
        if self.usage is None or len(self._choices) == 1:
            return self.usage or Usage()
        prompt = replace(self.usage, output=0, reasoning=0) if index == 0 else Usage()
        pieces = [choice.pieces for choice in self._choices]
        if self._profile.usage_counts_one_sample:
            if len(self._own_output) == len(self._choices):
                return prompt + Usage(output=self._own_output[index])
            # Such a server streams a token a piece.
            return prompt + Usage(output=pieces[index], estimated=True)

        def share(total: int) -> int:
            before, whole = sum(pieces[:index]), sum(pieces) or 1
            return total * (before + pieces[index]) // whole - total * before // whole

        return prompt + Usage(output=share(self.usage.output), reasoning=share(self.usage.reasoning))


WIRE = Wire("/chat/completions", _headers, _body, ChatDecoder)
