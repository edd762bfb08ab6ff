"""Assemble one choice of a Chat Completions stream from its deltas."""

import uuid
from collections.abc import Iterator
from typing import Any

from reread.errors import FailureKind, ModelError
from reread.models.fields import merged
from reread.models.profile import Profile
from reread.models.protocol import (
    Ended,
    Event,
    Failed,
    Finish,
    HiddenOutput,
    Reasoning,
    Reply,
    Text,
    ToolCallDelta,
)
from reread.models.think_tags import ThinkSplitter
from reread.models.usage import Usage
from reread.support.json_text import dumps, whole_characters

# Any other finish reason is taken as an ordinary end.
_UNFINISHED = {"length", "max_tokens", "continuation", "model_context_window_exceeded", "model_length"}
_FAILURES: dict[str, FailureKind] = {
    **dict.fromkeys(("content_filter", "sensitive", "refusal", "safety", "recitation"), "filtered"),
    **dict.fromkeys(("prohibited_content", "blocklist", "spii"), "filtered"),
    **dict.fromkeys(("error", "network_error", "insufficient_system_resource", "abort"), "server"),
    "malformed_function_call": "server",
}
_READ = frozenset(
    {"role", "content", "reasoning_content", "reasoning", "reasoning_details", "tool_calls", "refusal"}
)


class Choice:
    def __init__(self, profile: Profile, sample: int, preopened: bool) -> None:
        self.pieces = 0
        self._profile = profile
        self._sample = sample
        self._splitter = ThinkSplitter(preopened)
        self._finish = ""
        self._content: list[str] = []
        self._text: list[str] = []
        self._inline: list[str] = []
        self._reasoning: list[str] = []
        self._reasoning_keys: set[str] = set()
        self._refusal = ""
        self._details: list[dict[str, Any]] = []
        self._calls = _ToolCalls()
        self._other: dict[str, Any] = {}

    def feed(self, part: dict[str, Any], events: list[Event]) -> None:
        # The worst reason stands: a later "stop" must not turn a failure into an answer.
        if (reason := part.get("finish_reason")) and self._finish not in (*_FAILURES, *_UNFINISHED):
            self._finish = str(reason).lower().partition(":")[0]
        delta = part.get("delta") or part.get("message")
        if not delta:
            return
        count = len(events)
        if thought := self._read_reasoning(delta):
            self._splitter.preopened = False
            self._reasoning.append(thought)
            events.append(Reasoning(thought, self._sample))
        if content := delta.get("content"):
            self._content.append(content)
            events.extend(
                self._sort(*self._splitter.feed(content)) or [HiddenOutput(len(content), self._sample)]
            )
        for fragment in delta.get("tool_calls") or ():
            events.append(self._calls.feed(fragment, self._sample))
        self._refusal += delta.get("refusal") or ""
        if not _READ.issuperset(delta):
            # Objects, such as Gemini's signature, belong to the message; scalars describe one chunk.
            other = {k: v for k, v in delta.items() if k not in _READ and v and isinstance(v, dict | list)}
            self._other = merged(self._other, other)
        self.pieces += len(events) > count

    def ended(self) -> list[Event]:
        """Says that the choice needs no more of the stream, unless it failed."""
        return [] if self._failure() else [Ended(sample=self._sample)]

    def close(self, usage: Usage) -> Iterator[Event]:
        if not self._finish:
            return
        if error := self._failure():
            yield Failed(error, usage, self._sample)
            return
        yield from self._sort(*self._splitter.close())
        calls = self._calls.whole()
        finish: Finish = "length" if self._finish in _UNFINISHED else "tool_calls" if calls else "stop"
        reasoning = _joined(self._reasoning)
        fields = {**self._other, **dict.fromkeys(sorted(self._reasoning_keys), reasoning)}
        if self._splitter.found:
            fields["content"] = _joined(self._content)
        if self._details:
            fields["reasoning_details"] = self._details
        if calls:
            fields["tool_calls"] = calls
        summaries = any(detail.get("summary") for detail in self._details)
        yield Reply(
            text=_joined(self._text),
            reasoning=reasoning or _joined(self._inline),
            finish=finish,
            usage=usage,
            fields=fields,
            summarised=summaries or self._profile.reasoning == "summary",
            sample=self._sample,
        )

    def _failure(self) -> ModelError | None:
        name = self._profile.name
        if self._refusal:
            return ModelError(f"{name} refused: {self._refusal[:300]}", "filtered")
        if self._finish == "model_context_window_exceeded" and not self.pieces:
            return ModelError(f"{name} found the prompt too long for its window.", "overflow")
        if kind := _FAILURES.get(self._finish):
            cause = "its content filter" if kind == "filtered" else "an error"
            return ModelError(f"{name} ended the reply with {cause} (finish reason {self._finish}).", kind)
        return None

    def _sort(self, reasoning: str, text: str) -> list[Event]:
        events: list[Event] = []
        if reasoning and not self._reasoning:
            self._inline.append(reasoning)
            events.append(Reasoning(reasoning, self._sample))
        if text:
            self._text.append(text)
            events.append(Text(text, self._sample))
        return events

    def _read_reasoning(self, delta: dict[str, Any]) -> str:
        """The delta's reasoning text, once, though it may come under up to three names."""
        thought = ""
        for key in ("reasoning_content", "reasoning"):
            if isinstance(value := delta.get(key), str):
                self._reasoning_keys.add(key)
                thought = thought or value
        listed = "".join(self._add_detail(detail) for detail in delta.get("reasoning_details") or ())
        return thought or listed

    def _add_detail(self, detail: dict[str, Any]) -> str:
        key = "summary" if "summary" in detail else "text"
        text: str = detail.get(key) or ""
        last = self._details[-1] if self._details else None
        if (
            last is None
            or "data" in detail
            or (last.get("signature") and text)
            or any(last.get(name) != detail.get(name) for name in ("type", "index"))
        ):
            self._details.append(dict(detail))
        else:
            last.update({name: value for name, value in detail.items() if value and name != key})
            last[key] = (last.get(key) or "") + text
        return text


class _ToolCalls:
    """A new id starts a call. A fragment with none continues the latest call of its index."""

    def __init__(self) -> None:
        self._calls: list[dict[str, Any]] = []
        self._latest: dict[int | None, dict[str, Any]] = {}

    def feed(self, fragment: dict[str, Any], sample: int) -> ToolCallDelta:
        """Add a fragment to its call.

        The fragment is mended in place, so that a client to which it is relayed assembles the same calls.
        """
        function = fragment.get("function") or {}
        call = self._continued(fragment, function)
        if call is None:
            fragment["id"] = fragment.get("id") or f"call_{uuid.uuid4().hex[:24]}"
            call = {"id": fragment["id"], "type": "function", "function": {"name": "", "arguments": ""}}
            self._calls.append(call)
        else:
            fragment.pop("id", None)
        self._latest[fragment.get("index")] = self._latest[None] = call
        arguments = function.get("arguments") or ""
        text = arguments if isinstance(arguments, str) else dumps(arguments).decode()
        call["function"]["arguments"] += text
        if (name := function.get("name")) and name != call["function"]["name"]:
            call["function"]["name"] += name
        else:
            function.pop("name", None)
        fragment["index"] = self._calls.index(call)
        call.update({k: v for k, v in fragment.items() if v and k not in ("index", "function")})
        return ToolCallDelta(len(text), sample, fragment["index"], call["id"], call["function"]["name"], text)

    def whole(self) -> list[dict[str, Any]]:
        for call in self._calls:
            call["function"]["arguments"] = whole_characters(call["function"]["arguments"]) or "{}"
        return self._calls

    def _continued(self, fragment: dict[str, Any], function: dict[str, Any]) -> dict[str, Any] | None:
        call = self._latest.get(fragment.get("index"))
        if call is None:
            return None
        if identifier := fragment.get("id"):
            return next((known for known in (call, *self._calls) if known["id"] == identifier), None)
        # Gemini has sent whole calls with blank ids, all at one index.
        restarts = function.get("name") and call["function"]["arguments"].endswith("}")
        return None if restarts and function.get("arguments") else call


def _joined(pieces: list[str]) -> str:
    return whole_characters("".join(pieces))
