"""OpenAI's Chat Completions: the reply, streamed or whole."""

import time
import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from reread.carry import TEXT_KEYS
from reread.models.protocol import Event, Outcome, Reasoning, Relayed, Reply, Text
from reread.models.usage import Usage
from reread.server.apis.base import Json
from reread.server.errors import HttpError
from reread.support.json_text import dumps

_CHUNK, _COMPLETION = "chat.completion.chunk", "chat.completion"
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_DECODED = {"role", "content", "tool_calls", "reasoning_details", *TEXT_KEYS}  # a `Reply` has these
_GROWING = ("refusal", "arguments", "data", "transcript")  # text that arrives in pieces
_OF_ONE_CHUNK = ("obfuscation",)


def error_body(error: HttpError) -> Json:
    kind = _ERROR_TYPES.get(error.status, "invalid_request_error" if error.status < 500 else "server_error")
    return {"error": {"message": str(error), "type": kind, "param": None, "code": error.code} | error.details}


class SseRenderer:
    """Sends text as it arrives, but holds back the finish reason until the reply is known to be whole."""

    def __init__(self, model: str, *, include_usage: bool) -> None:
        self._envelope = _envelope(_CHUNK, model)
        self._include_usage = include_usage
        self._sent = False
        self.start_over()

    def start_over(self) -> bool:
        if not self._sent:
            self.heard: set[int] = set()
            self._rendered: set[int] = set()
            self._finished: set[int] = set()
            self._opening: list[bytes] = []  # chunks without output wait, so that a retry stays possible
            self._closing: list[Json] = []
            self._usage: Any = None
        return not self._sent

    def show(self, event: Event) -> bytes:
        if isinstance(event, Relayed):
            self._opening += [_event(chunk) for chunk in event.chunks if self._may_pass(chunk)]
            if not (self._opening and (event.chars or self._sent)):
                return b""
        elif isinstance(event, Text | Reasoning):
            key = "content" if isinstance(event, Text) else "reasoning_content"
            self._opening.append(_event(self._chunk(event.sample, {key: event.text})))
        else:
            return b""
        data, self._opening, self._sent = b"".join(self._opening), [], True
        return data

    def keep_alive(self) -> bytes:
        return b": keep-alive\n\n"

    def fail(self, error: HttpError, account: Json) -> bytes:
        return _event(error_body(error) | {"reread": account})

    def finish(self, outcomes: Sequence[Outcome], account: Json) -> bytes:
        for chunk in self._closing:
            for choice in chunk.get("choices") or ():
                if (reported := choice.get("finish_reason")) and choice["index"] < len(outcomes):
                    choice["finish_reason"] = _finish_reason(outcomes[choice["index"]], reported)
        chunks = [chunk for chunk in self._closing if chunk.get("choices")]
        # What came with no choice, such as llama.cpp's timings, joins the last chunk.
        more = {k: v for chunk in self._closing if not chunk.get("choices") for k, v in chunk.items()}
        for index, outcome in enumerate(outcomes):
            if index not in self._finished:
                if delta := self._unsent(index, outcome):
                    chunks.append(self._chunk(index, delta))
                chunks.append(self._chunk(index, {}, _finish_reason(outcome)))
        if self._include_usage:
            usage = _usage_of(outcomes, self._usage, self.heard)
            chunks.append({**more, **self._envelope, "choices": [], "usage": usage})
        else:
            more.pop("choices", None)
            chunks[-1] = more | chunks[-1]
        chunks[-1]["reread"] = account
        return b"".join([*self._opening, *map(_event, chunks), b"data: [DONE]\n\n"])

    def _may_pass(self, chunk: Json) -> bool:
        """Record the chunk's usage and choices. Returns False for a chunk that belongs to the ending."""
        if "usage" in chunk:
            self._usage = chunk.pop("usage") or self._usage
        choices = chunk.get("choices")
        if not self.heard:
            self._envelope |= {key: chunk[key] for key in ("id", "created", "model") if chunk.get(key)}
        closes = not choices
        for choice in choices or ():
            index = choice["index"] = choice.get("index") or 0
            self.heard.add(index)
            if choice.get("delta") is None:  # some servers answer in one piece, whatever they are asked
                choice["delta"] = choice.pop("message", None) or {}
                chunk["object"] = _CHUNK
            if choice.get("finish_reason"):
                self._finished.add(index)
            closes = closes or index in self._finished
        if closes:
            self._closing.append(chunk)
        return not closes

    def _unsent(self, index: int, outcome: Outcome) -> Json:
        """Return all of a reply that was not streamed, or the calls and signatures of one that was."""
        if not isinstance(outcome, Reply):
            return {}
        streamed = ("role", "content", *TEXT_KEYS) if index in self._rendered else ()
        delta = {key: value for key, value in outcome.message.items() if key not in streamed}
        if calls := delta.get("tool_calls"):
            delta["tool_calls"] = [{**call, "index": place} for place, call in enumerate(calls)]
        return delta

    def _chunk(self, index: int, delta: Json, finish: str | None = None) -> Json:
        if index not in self._rendered and index not in self.heard:
            self._rendered.add(index)
            delta = {"role": "assistant", **delta}
        return {**self._envelope, "choices": [{"index": index, "delta": delta, "finish_reason": finish}]}


class JsonRenderer:
    """The upstream call is always streamed, so its unknown fields are gathered from the chunks."""

    def __init__(self, model: str) -> None:
        self._model = model
        self.start_over()

    @property
    def heard(self) -> set[int]:
        return set(self._choices)

    def start_over(self) -> bool:
        self._top: Json = {}
        self._usage: Any = None
        self._choices: dict[int, Json] = defaultdict(dict)
        self._messages: dict[int, Json] = defaultdict(dict)
        return True

    def show(self, event: Event) -> bytes:
        for chunk in event.chunks if isinstance(event, Relayed) else ():
            self._usage = chunk.pop("usage", None) or self._usage
            for choice in chunk.pop("choices", None) or ():
                index = choice.pop("index", None) or 0
                delta = choice.pop("delta", None) or choice.pop("message", None) or {}
                if not _DECODED.issuperset(delta):
                    _gather(self._messages[index], {k: v for k, v in delta.items() if k not in _DECODED})
                _gather(self._choices[index], choice)
            self._top.update((key, value) for key, value in chunk.items() if value is not None)
        return b""

    def keep_alive(self) -> bytes:
        return b"\n"

    def fail(self, error: HttpError, account: Json) -> bytes:
        return error.as_text()

    def finish(self, outcomes: Sequence[Outcome], account: Json) -> bytes:
        usage = _usage_of(outcomes, self._usage, self.heard)
        model = next((o.model for o in outcomes if isinstance(o, Reply) and o.model), self._model)
        top = {key: value for key, value in self._top.items() if key not in _OF_ONE_CHUNK}
        choices = [self._choice(index, outcome) for index, outcome in enumerate(outcomes)]
        ours = {"object": _COMPLETION, "choices": choices, "usage": usage, "reread": account}
        return dumps(_envelope(_COMPLETION, model) | top | ours)

    def _choice(self, index: int, outcome: Outcome) -> Json:
        message = (outcome if isinstance(outcome, Reply) else Reply("")).message
        message |= self._messages[index]
        if message.get("tool_calls") and not message["content"]:
            message["content"] = None
        gathered = self._choices[index]
        finish = _finish_reason(outcome, gathered.get("finish_reason"))
        return {"index": index, "logprobs": None, **gathered, "message": message, "finish_reason": finish}


def _gather(whole: Json, piece: Mapping[str, Any]) -> None:
    """Lists, such as log probabilities, are joined, and objects are merged. Otherwise the last value wins."""
    for key, value in piece.items():
        known = whole.get(key)
        if isinstance(value, dict):
            whole[key] = known if isinstance(known, dict) else {}
            _gather(whole[key], value)
        elif isinstance(value, list):
            whole[key] = known if isinstance(known, list) else []
            whole[key] += value
        elif key in _GROWING and isinstance(value, str) and isinstance(known, str):
            whole[key] += value
        elif value is not None or key not in whole:
            whole[key] = value


def _event(value: Any) -> bytes:
    return b"data: %b\n\n" % dumps(value)


def _envelope(kind: str, model: str) -> Json:
    return {"id": f"chatcmpl-{uuid.uuid4().hex}", "object": kind, "created": int(time.time()), "model": model}


def _finish_reason(outcome: Outcome, reported: Any = None) -> str:
    """Providers have their own finish reasons, but clients expect OpenAI's."""
    if not isinstance(outcome, Reply):
        return "content_filter"
    if outcome.finish == "stop" and reported == "function_call":
        return "function_call"
    return "length" if outcome.finish == "cut" else outcome.finish


def _usage_of(outcomes: Sequence[Outcome], reported: Any, heard: set[int]) -> Any:
    """Return the provider's usage if one request gave every choice. Otherwise count the prompt once."""
    if reported and len(heard) == len(outcomes):
        return reported
    prompt = max((outcome.usage for outcome in outcomes), key=lambda usage: usage.input)
    total = sum((outcome.usage for outcome in outcomes), Usage())
    return {
        "prompt_tokens": prompt.input,
        "completion_tokens": total.output,
        "total_tokens": prompt.input + total.output,
        "prompt_tokens_details": {"cached_tokens": prompt.cached_input},
        "completion_tokens_details": {"reasoning_tokens": total.reasoning},
    }
