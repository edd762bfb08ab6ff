"""Anthropic's Messages API: the reply and its errors."""

import uuid
from collections import defaultdict

from reread.models.messages import tool_input
from reread.models.protocol import THINKING_BLOCKS, Outcome, Reasoning, Reply, Text, ToolCallDelta
from reread.models.usage import Usage
from reread.server.apis.base import Json
from reread.server.apis.block_renderer import BlockRenderer, Piece
from reread.server.errors import HttpError
from reread.support.json_text import whole_characters

# This marks the thinking blocks that the proxy wrote, which must never be sent to Anthropic.
OUR_SIGNATURE = "cmVyZWFk"

_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
    529: "overloaded_error",
}
_STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens", "cut": "max_tokens"}
# For each kind of block, this gives its delta's type and the key of the delta's text.
_DELTAS = {
    "text": ("text_delta", "text"),
    "thinking": ("thinking_delta", "thinking"),
    "tool_use": ("input_json_delta", "partial_json"),
}


def error_body(error: HttpError) -> Json:
    kind = _ERROR_TYPES.get(error.status, "invalid_request_error" if error.status < 500 else "api_error")
    if error.details.get("type") == "overloaded_error":  # inside a stream, it has no status
        kind = "overloaded_error"
    elif error.code == "balance":  # some providers send it as a 429
        kind = "billing_error"
    # Claude Code recovers from some errors by their wording, so the provider's own words are kept.
    message = error.details.get("message", str(error))
    if error.code == "context_length_exceeded" and not message.startswith("prompt is too long"):
        message = f"prompt is too long (capability_rejected: prompt_too_long): {message}"
    return {"type": "error", "error": {"type": kind, "message": message}}


class MessagesRenderer(BlockRenderer):
    """A client that did not ask for thinking gets none, since it expects its text in the first block."""

    def __init__(self, model: str, *, stream: bool, shows_thinking: bool) -> None:
        super().__init__(stream=stream, shows_reasoning=shows_thinking)
        self._model = model
        self._begun = False
        self._index = -1
        self._open: str | None = None  # the type of the open block
        self._is_filler = False  # the open block has only kept the client waiting
        self._hidden_types: tuple[str, ...] = ()
        self._hidden_index: int | None = None  # the provider's index of the block that is being left out
        self._usage: Json = {}
        self._ending: Json | None = None

    def hide_unasked_thinking(self) -> None:
        """Leave out the provider's own thinking blocks too. The reasoning memory will restore them."""
        self._hidden_types = () if self.shows_reasoning else THINKING_BLOCKS

    def begin(self) -> None:
        message = {
            "id": f"msg_{uuid.uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "model": self._model,
        }
        empty: Json = {"content": [], "stop_reason": None, "stop_sequence": None, "usage": _usage(Usage())}
        self._start({"type": "message_start", "message": message | empty})

    def open_block(self, first: Piece) -> None:
        if isinstance(first, ToolCallDelta):
            self._start_block({"type": "tool_use", "id": first.id, "name": first.name, "input": {}})
        else:
            self._start_block(_empty_block("thinking" if isinstance(first, Reasoning) else "text"))

    def extend_block(self, text: str) -> None:
        kind, key = _DELTAS[self._open or ""]
        self._delta({"type": kind, key: text})

    def close_block(self, *, is_cut: bool = False) -> None:
        if self._open == "thinking":
            self._delta({"type": "signature_delta", "signature": OUR_SIGNATURE})
        self.events.append({"type": "content_block_stop", "index": self._index})
        self._open, self._is_filler = None, False

    def relay(self, event: Json) -> None:
        match event["type"]:
            case "content_block_start" if event["content_block"]["type"] in self._hidden_types:
                self._hidden_index = event["index"]
            case "content_block_delta" | "content_block_stop" if event["index"] == self._hidden_index:
                pass
            case "content_block_delta":
                self.events.append({**event, "index": self._index})
            case "content_block_start":
                self._start_block(event["content_block"])
            case "content_block_stop":
                self.events.append({**event, "index": self._index})
                self._open = None
            case "message_start":
                self._usage = event["message"].get("usage") or {}
                self._start(event)
            case "message_delta":
                self._ending = event
            case kind if kind != "message_stop":
                self.events.append(event)

    def idle(self) -> None:
        """Claude Code stops counting pings after some minutes, but it counts an empty delta."""
        if self._index < 0:
            self.open_block(Reasoning("") if self.shows_reasoning else Text(""))
            self._is_filler = True
        if self._open in _DELTAS:
            self.extend_block("")
        else:
            self.events.append({"type": "ping"})

    def end(self, outcome: Outcome, account: Json) -> None:
        if self._open:
            self.close_block()
        reason = _STOP_REASONS[outcome.finish] if isinstance(outcome, Reply) else "refusal"
        sequence = outcome.stop_sequence if isinstance(outcome, Reply) else ""
        stop = {"stop_reason": "stop_sequence" if sequence else reason, "stop_sequence": sequence or None}
        ending = self._ending or {"type": "message_delta", "delta": stop, "usage": _usage(outcome.usage)}
        # The provider's `message_start`, which counts the input, may have come too late to be sent.
        usage = self._usage | {key: n for key, n in (ending.get("usage") or {}).items() if n is not None}
        self.events += [{**ending, "usage": usage, "reread": account}, {"type": "message_stop"}]

    def end_in_error(self, error: HttpError, account: Json) -> None:
        self.events = [error_body(error) | {"reread": account}]

    def whole(self) -> Json:
        message: Json = {}
        deltas: defaultdict[int, list[Json]] = defaultdict(list)
        blocks: list[Json] = []
        for event in self.events:
            match event["type"]:
                case "message_start":
                    message = event["message"]
                case "content_block_start":
                    blocks.append(event["content_block"])
                case "content_block_delta":
                    deltas[event["index"]].append(event["delta"])
                case "message_delta":
                    message |= event["delta"] | {k: v for k, v in event.items() if k not in ("type", "delta")}
        return message | {"content": [_filled(block, deltas[index]) for index, block in enumerate(blocks)]}

    def _start(self, event: Json) -> None:
        if not self._begun:
            self._begun = True
            self.events.append(event)

    def _start_block(self, block: Json) -> None:
        """The first real block takes the place of the filler, if it is of the same type and starts empty."""
        if self._is_filler and block["type"] == self._open and not block.get(block["type"]):
            self._is_filler = False
            return
        if self._open:
            self.close_block()
        self._index, self._open = self._index + 1, block["type"]
        self.events.append({"type": "content_block_start", "index": self._index, "content_block": block})

    def _delta(self, delta: Json) -> None:
        self.events.append({"type": "content_block_delta", "index": self._index, "delta": delta})


def _empty_block(kind: str) -> Json:
    return {"type": kind, kind: "", **({"signature": ""} if kind == "thinking" else {})}


def _filled(start: Json, deltas: list[Json]) -> Json:
    block = dict(start)
    for key in ("text", "thinking", "signature", "content"):
        if pieces := [delta[key] for delta in deltas if delta.get(key)]:
            block[key] = whole_characters("".join([block.get(key) or "", *pieces]))
    if arguments := "".join(delta.get("partial_json", "") for delta in deltas):
        block["input"] = tool_input(arguments)
    if citations := [delta["citation"] for delta in deltas if "citation" in delta]:
        block["citations"] = citations
    return block


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.missed_input - usage.cache_write,
        "cache_creation_input_tokens": usage.cache_write,
        "cache_read_input_tokens": usage.cached_input,
        "output_tokens": usage.output,
    }
