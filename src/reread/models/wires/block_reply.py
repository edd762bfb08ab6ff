"""Assemble the one reply of a Messages or Responses stream."""

from collections.abc import Iterator
from typing import Any

from reread.errors import ModelError
from reread.models.profile import Profile
from reread.models.protocol import Event, Failed, Finish, Reasoning, Reply, Request, Text, ToolCallDelta
from reread.models.usage import Usage
from reread.models.wires.blocks import Block, stop_sequences
from reread.support.json_text import whole_characters


class BlockReply:
    """The base of two decoders. Their `feed` sets `ending` once the provider says how the reply ended."""

    def __init__(self, profile: Profile, request: Request) -> None:
        self.profile = profile
        self.sample = request.samples[0]
        self.usage: Usage | None = None
        self.model = ""
        self.ending: Finish | ModelError | None = None
        self.summarised = profile.reasoning != "raw"
        self._relays = request.relay
        self._stop_filter = StopFilter(stop_sequences(profile, request))
        self._reasoning: list[str] = []
        self._text: list[str] = []
        self._calls: list[dict[str, Any]] = []
        self._entries: list[Block] = []
        self._length = 0

    def reasoning_fields(self, entries: list[Block]) -> dict[str, Any]:
        """Return the message key that carries the signed reasoning, given the reply's blocks in order."""
        raise NotImplementedError

    def reasoning(self, piece: str, opens: bool = False) -> Iterator[Event]:
        """Add a piece of reasoning. `opens` marks a block's first piece, which starts a paragraph."""
        if piece:
            self._reasoning.append("\n\n" + piece if opens and self._reasoning else piece)
            yield Reasoning(self._reasoning[-1], self.sample)

    def text(self, piece: str) -> Iterator[Event]:
        if shown := self._stop_filter.feed(piece):
            self._text.append(shown)
            yield Text(shown, self.sample)

    def call_delta(self, index: int, identifier: str, name: str, arguments: str = "") -> ToolCallDelta:
        return ToolCallDelta(len(arguments), self.sample, index, identifier, name, arguments)

    def add_opaque(self, block: Block) -> None:
        self._entries.append(block)

    def add_text(self, text: str, placeholder: Block, gap: int = 0) -> None:
        """Record the position of a finished block's text, which has already passed through `text`."""
        start = self._length + gap
        self._length = start + len(whole_characters(text))
        self._entries.append({**placeholder, "span": [start, self._length]})

    def add_call(self, identifier: str, name: str, arguments: str, placeholder: Block) -> None:
        function = {"name": name, "arguments": whole_characters(arguments) or "{}"}
        self._calls.append({"id": identifier, "type": "function", "function": function})
        self._entries.append({**placeholder, "tool_call": identifier})

    def close(self) -> Iterator[Event]:
        usage = self.usage or Usage()
        if self._relays and isinstance(self.ending, ModelError) and self.ending.kind == "truncated":
            self.ending = "length"  # The client gets the provider's own reason, and can judge it.
        if isinstance(self.ending, ModelError):
            yield Failed(self.ending, usage, self.sample)
        elif self.ending:
            if held := self._stop_filter.held:
                self._text.append(held)
                yield Text(held, self.sample)
            yield self._reply(self.ending, usage)

    def _reply(self, finish: Finish, usage: Usage) -> Reply:
        reasoning = whole_characters("".join(self._reasoning))
        fields = self.reasoning_fields(self._entries)
        if reasoning:
            fields["reasoning_content"] = reasoning
        if self._stop_filter.found:
            finish = "stop"
        elif self._calls:
            fields["tool_calls"] = self._calls
            finish = "tool_calls" if finish == "stop" else finish
        text = whole_characters("".join(self._text))
        return Reply(
            text, reasoning, finish, usage, fields, self.model, summarised=self.summarised, sample=self.sample
        )


class StopFilter:
    """Ends the text at a stop sequence. Responses has none, and Messages refuses blank ones."""

    def __init__(self, sequences: list[str]) -> None:
        self.held = ""  # it may be the start of a sequence
        self.found = ""  # the sequence that ended the text
        self._sequences = [sequence for sequence in sequences if sequence]
        self._longest = max(map(len, self._sequences), default=1)

    def feed(self, piece: str) -> str:
        if self.found:
            return ""
        text = self.held + piece
        found = [(text.find(stop) + len(stop), text.find(stop)) for stop in self._sequences if stop in text]
        if found:
            end, start = min(found)
            self.held, self.found = "", text[start:end]
            return text[:start]
        safe = max(len(text) - self._longest + 1, 0)
        self.held = text[safe:]
        return text[:safe]
