"""Assemble one choice of a Chat Completions stream from its deltas."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from reread.errors import ModelError
from reread.models.failures import TOOL_CALL_REASONS, read_finish
from reread.models.fields import merged
from reread.models.messages import new_call_id
from reread.models.profile import Profile
from reread.models.protocol import (
    Ended,
    Event,
    Failed,
    Finish,
    HiddenOutput,
    Reasoning,
    Reply,
    Request,
    Text,
    ToolCallDelta,
)
from reread.models.think_tags import OTHER_TAGS, TAGS, ThinkSplitter
from reread.models.usage import Usage
from reread.support.json_text import dumps, whole_characters

_READ = frozenset(
    {"role", "content", "reasoning_content", "reasoning", "reasoning_details", "tool_calls", "refusal"}
)


class Choice:
    def __init__(self, profile: Profile, request: Request, sample: int) -> None:
        self.pieces = 0
        self._profile = profile
        self._sample = sample
        self._relays = request.relay
        preopened = profile.may_preopen_think and profile.reasoning != "none" and not request.no_thinking
        self._splitter = ThinkSplitter(preopened, {**OTHER_TAGS, **profile.think_tags})
        self._ending: Finish | ModelError | None = None
        self._expects_call = False
        self._content: list[str] = []
        self._text: list[str] = []
        self._inline: list[str] = []
        self._reasoning: list[str] = []
        self._reasoning_keys: set[str] = set()
        self._thinks_in_parts = False
        self._refusal = ""
        self._details: list[dict[str, Any]] = []
        self._calls = _ToolCalls()
        self._other: dict[str, Any] = {}

    def feed(self, part: dict[str, Any]) -> list[Event]:
        delta = part.get("delta") or {}
        # Some servers put the whole reply in `message`, beside a blank delta. Others repeat the deltas there.
        if not self.pieces and not any(value for key, value in delta.items() if key != "role"):
            delta = part.get("message") or delta
        events = self._read(delta)
        self.pieces += bool(events)
        # A later "stop" must not turn a failure into an answer.
        if (reason := part.get("finish_reason")) and self._ending in (None, "stop"):
            self._ending = read_finish(self._profile, reason, bool(self.pieces))
            self._expects_call = self._expects_call or reason in TOOL_CALL_REASONS
        return events

    def ended(self, model: str) -> list[Event]:
        """Announce that the choice needs no more of the stream, unless it failed."""
        *pieces, outcome = self.close(Usage())
        if not isinstance(outcome, Reply):
            return []
        return [*pieces, Ended(sample=self._sample, reply=replace(outcome, model=model))]

    def close(self, usage: Usage) -> Iterator[Event]:
        ending = self._ending
        if ending is None:
            return
        if self._refusal:
            ending = ModelError(f"{self._profile.name} refused: {self._refusal[:300]}", "filtered")
        if isinstance(ending, ModelError):
            if not (self._relays and ending.kind == "truncated"):
                yield Failed(ending, usage, self._sample)
                return
            ending = "length"  # The client gets what was paid for, marked as unfinished.
        yield from self._add_split(*self._splitter.close())
        fields = self._message_fields()
        if ending == "stop" and self._expects_call and "tool_calls" not in fields and not self._relays:
            message = f"{self._profile.name} ended its reply to call a tool, but sent no call. Ask again."
            yield Failed(ModelError(message, "empty"), usage, self._sample)
            return
        yield Reply(
            text=_joined(self._text),
            reasoning=_joined(self._reasoning or self._inline),
            finish="tool_calls" if ending == "stop" and "tool_calls" in fields else ending,
            usage=usage,
            fields=fields,
            summarised=self._profile.reasoning == "summary" or any(d.get("summary") for d in self._details),
            sample=self._sample,
        )

    def _message_fields(self) -> dict[str, Any]:
        """Return the keys of the assistant message, in the form in which the provider takes them back."""
        reasoning = _joined(self._reasoning)
        fields = {**self._other, **dict.fromkeys(sorted(self._reasoning_keys), reasoning)}
        if self._thinks_in_parts:
            thinking = {"type": "thinking", "thinking": [{"type": "text", "text": reasoning}]}
            fields["content"] = [thinking, {"type": "text", "text": _joined(self._text)}]
        elif self._splitter.closing_tag not in TAGS.values():
            fields["reasoning_content"] = reasoning or _joined(self._inline)
        elif self._splitter.found:
            fields["content"] = _joined(self._content)
        if self._details:
            fields["reasoning_details"] = self._details
        if calls := self._calls.whole():
            fields["tool_calls"] = calls
        return fields

    def _read(self, delta: dict[str, Any]) -> list[Event]:
        events: list[Event] = []
        thought, content = self._read_reasoning(delta), delta.get("content")
        if content and not isinstance(content, str):
            thought_in_parts, content = _read_parts(content)
            self._thinks_in_parts |= bool(thought_in_parts)
            thought = thought or thought_in_parts
        if thought:
            self._splitter.preopened = False
            self._reasoning.append(thought)
            events.append(Reasoning(thought, self._sample))
        if content:
            self._content.append(content)
            events += self._add_split(*self._splitter.feed(content)) or [
                HiddenOutput(len(content), self._sample)
            ]
        for fragment in delta.get("tool_calls") or ():
            events.append(self._calls.feed(fragment, self._sample))
        self._refusal += delta.get("refusal") or ""
        if not _READ.issuperset(delta):
            # Objects, such as Gemini's signature, belong to the message. Scalars describe only one chunk.
            other = {k: v for k, v in delta.items() if k not in _READ and v and isinstance(v, dict | list)}
            self._other = merged(self._other, other)
        return events

    def _add_split(self, reasoning: str, text: str) -> list[Event]:
        events: list[Event] = []
        if reasoning and not self._reasoning:
            self._inline.append(reasoning)
            events.append(Reasoning(reasoning, self._sample))
        if text:
            self._text.append(text)
            events.append(Text(text, self._sample))
        return events

    def _read_reasoning(self, delta: dict[str, Any]) -> str:
        """Return the delta's reasoning text once, though it may come under up to three names."""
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

        The fragment is corrected in place, so that a client to which it is relayed assembles the same calls.
        """
        function = fragment.get("function") or {}
        call = self._continued(fragment, function)
        if call is None:
            fragment["id"] = fragment.get("id") or new_call_id()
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


def _read_parts(content: Any) -> tuple[str, str]:
    """Return the reasoning and the text of content that is a list of parts, as Mistral sends it."""
    if isinstance(content, str):
        return "", content
    reasoning = text = ""
    for part in [content] if isinstance(content, dict) else content:
        kind = part.get("type", "text")
        if part.get("thought") or any(word in kind for word in ("think", "thought", "reason")):
            inner = (
                part.get("thinking") or part.get("reasoning") or part.get("text") or part.get("summary") or ""
            )
            reasoning += "".join(_read_parts(inner))
        elif kind != "reference":  # Mistral's pointers to sources hold no text.
            text += part["text"]
    return reasoning, text


def _joined(pieces: list[str]) -> str:
    return whole_characters("".join(pieces))
