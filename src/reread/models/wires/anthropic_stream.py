"""Read a reply from Anthropic's Messages API."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from reread.errors import ModelError
from reread.models.failures import provider_error, read_finish
from reread.models.fields import request_fields
from reread.models.profile import Profile
from reread.models.protocol import THINKING_BLOCKS, Event, Finish, HiddenOutput, Notice, Request
from reread.models.usage import Usage
from reread.models.wires.block_reply import BlockReply
from reread.models.wires.blocks import Block
from reread.support.json_text import dumps, loads, whole_characters

_STREAMED = ("text", "thinking", "signature", "partial_json")


class MessagesDecoder(BlockReply):
    def __init__(self, profile: Profile, request: Request) -> None:
        super().__init__(profile, request)
        self._format = request_fields(profile, request).get("response_format", {}).get("type")
        self._counts: dict[str, Any] = {}
        self._block: Block | None = None
        self._pieces: defaultdict[str, list[str]] = defaultdict(list)

    def feed(self, chunk: dict[str, Any]) -> Iterator[Event]:
        match chunk.get("type"):
            case "content_block_delta":
                yield from self._extend(chunk["delta"])
            case "content_block_start":
                yield from self._open(chunk["content_block"])
            case "content_block_stop":
                yield from self._end_block()
            case "message_start":
                yield from self._begin(chunk["message"])
            case "message_delta":
                yield from self._end(chunk["delta"], chunk.get("usage"))
            case "message":  # from a gateway that does not stream
                yield from self._begin(chunk)
                for block in chunk["content"]:
                    yield from self._open(block)
                yield from self._end(chunk, chunk.get("usage"))
            case _ if chunk.get("error"):
                raise provider_error(self.profile, chunk)

    def reasoning_fields(self, entries: list[Block]) -> dict[str, Any]:
        opaque = [entry for entry in entries if "span" not in entry and "tool_call" not in entry]
        # Thinking, then a text, then calls is the order in which a message is sent anyway.
        usual = entries[: len(opaque)] == opaque and not any("span" in e for e in entries[len(opaque) + 1 :])
        return {"thinking_blocks": opaque if usual else entries} if opaque else {}

    def _begin(self, message: dict[str, Any]) -> Iterator[Event]:
        self.model = message.get("model") or ""
        # This output count is not final. It is dropped, so that a reply that is cut short is estimated.
        self._count({**(message.get("usage") or {}), "output_tokens": 0})
        if self._format == "json_object":
            yield Notice(
                f"{self.profile.name} has no json_object mode. Give a json_schema to be sure of JSON."
            )

    def _open(self, block: Block) -> Iterator[Event]:
        yield from self._end_block()
        self._block = block
        yield self._input_delta("")
        yield from self._extend(block)

    def _extend(self, delta: Block) -> Iterator[Event]:
        for key in _STREAMED:
            if piece := delta.get(key):
                self._pieces[key].append(piece)
                if key == "text":
                    yield from self.text(piece)
                elif key == "thinking":
                    yield from self.reasoning(piece, opens=len(self._pieces[key]) == 1)
                elif key == "partial_json":
                    yield self._input_delta(piece)

    def _input_delta(self, piece: str) -> HiddenOutput:
        if self._block and self._block["type"] == "tool_use":
            return self.call_delta(len(self._calls), self._block["id"], self._block["name"], piece)
        return HiddenOutput(len(piece), self.sample)

    def _end_block(self) -> Iterator[Event]:
        if self._block and self._block.get("input") and not self._pieces.get("partial_json"):
            yield from self._extend({"partial_json": dumps(self._block["input"]).decode()})
        block, self._block = self._block, None
        streamed = {key: whole_characters("".join(pieces)) for key, pieces in self._pieces.items()}
        self._pieces.clear()
        if block is None:
            return
        if block["type"] == "text":
            self.add_text(streamed.get("text", ""), {"type": "text"})
        elif block["type"] == "tool_use":
            self.add_call(block["id"], block["name"], streamed.get("partial_json", ""), {"type": "tool_use"})
        elif block["type"] not in THINKING_BLOCKS:  # such as the provider's own tools
            with contextlib.suppress(ValueError):
                block = {**block, "input": loads(streamed.get("partial_json", ""))}
            self.add_opaque(block)
        elif streamed.get("signature") or block.get("data"):  # unsigned thinking cannot be sent back
            self.add_opaque({**block, **streamed})

    def _end(self, stop: dict[str, Any], usage: dict[str, Any] | None) -> Iterator[Event]:
        self._count(usage or {})
        if stop.get("stop_reason"):
            yield from self._end_block()
            self.ending = self._ending(stop["stop_reason"], stop.get("stop_details") or {})

    def _ending(self, reason: str, details: dict[str, Any]) -> Finish | ModelError:
        name = self.profile.name
        if reason == "refusal":
            category = f" ({details['category']})" if details.get("category") else ""
            return ModelError(
                f"{name} refused{category}. {details.get('explanation') or ''}".strip(), "filtered"
            )
        return read_finish(self.profile, reason, bool(self._counts.get("output_tokens")))

    def _count(self, usage: dict[str, Any]) -> None:
        self._counts |= {name: value for name, value in usage.items() if value is not None}
        count = self._counts.get
        written = count("cache_creation_input_tokens", 0)
        self.usage = Usage(
            cached_input=count("cache_read_input_tokens", 0),
            missed_input=count("input_tokens", 0) + written,  # here cache reads and writes are counted apart
            output=count("output_tokens", 0),
            cache_write=written,
            cache_write_1h=count("cache_creation", {}).get("ephemeral_1h_input_tokens") or 0,
            reasoning=count("output_tokens_details", {}).get("thinking_tokens") or 0,
        )
