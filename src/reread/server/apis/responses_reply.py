"""OpenAI's Responses API: the reply."""

import time
import uuid
from collections.abc import Mapping
from contextlib import suppress

from reread.models.protocol import Outcome, Reasoning, Reply, ToolCallDelta
from reread.models.usage import Usage
from reread.server.apis.base import Json
from reread.server.apis.block_renderer import BlockRenderer, Piece, is_finished
from reread.server.apis.chat_reply import error_body
from reread.server.errors import HttpError
from reread.support.json_text import loads, whole_characters

OUR_ID = "_reread"  # this is in the id of every item that the proxy wrote

_ECHOED: Json = {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True, "metadata": {}}
_OPENINGS = ("response.created", "response.queued", "response.in_progress")
_ENDINGS = ("response.completed", "response.incomplete")
# For each item that holds a part, this gives the list of parts, the part's type and its two kinds of event.
_PARTS = {
    "message": ("content", "output_text", "content_part", "output_text"),
    "reasoning": ("summary", "summary_text", "reasoning_summary_part", "reasoning_summary_text"),
}
_CALL_EVENTS = {"function_call": "function_call_arguments", "custom_tool_call": "custom_tool_call_input"}


class ResponsesRenderer(BlockRenderer):
    def __init__(self, model: str, body: Json, call_items: Mapping[str, Json]) -> None:
        super().__init__(stream=bool(body.get("stream")))
        self._call_items = call_items
        self._response: Json = {
            "id": _new_id("resp"),
            "object": "response",
            "created_at": int(time.time()),
            "model": model,
            "status": "in_progress",
            "output": [],
            **dict.fromkeys(("error", "incomplete_details", "usage")),
            **{key: default if body.get(key) is None else body[key] for key, default in _ECHOED.items()},
        }
        self._sequence = 0
        self._output: list[Json] = []
        self._item: Json = {}
        self._place: Json = {}  # the fields by which an event names the open item and its part
        self._pieces: list[str] = []
        self._ending: Json | None = None

    def begin(self) -> None:
        if not self._sequence:
            self._event("created", response=self._response)
            self.idle()

    def open_block(self, first: Piece) -> None:
        if isinstance(first, ToolCallDelta):
            call = self._call_items.get(first.name, {"type": "function_call", "name": first.name})
            prefix, key = ("fc", "arguments") if call["type"] == "function_call" else ("ctc", "input")
            self._item = {
                "id": _new_id(prefix),
                **call,
                "call_id": first.id,
                key: "",
                "status": "in_progress",
            }
        elif isinstance(first, Reasoning):
            self._item = {"id": _new_id("rs"), "type": "reasoning", "summary": []}
        else:
            message = {"type": "message", "role": "assistant", "content": [], "status": "in_progress"}
            self._item = {"id": _new_id("msg"), **message}
        self._place = {"item_id": self._item["id"], "output_index": len(self._output)}
        self._pieces = []
        self._event("output_item.added", output_index=len(self._output), item=self._item)
        if self._item["type"] in _PARTS:
            key, _, part_event, _ = _PARTS[self._item["type"]]
            self._place[f"{key}_index"] = 0
            self._event(f"{part_event}.added", **self._place, part=self._part(""))

    def extend_block(self, text: str) -> None:
        self._pieces.append(text)
        # A custom tool's input is inside the JSON arguments, so it is known only when they are whole.
        if self._item["type"] != "custom_tool_call":
            self._text_event("delta", delta=text)

    def close_block(self, *, is_cut: bool = False) -> None:
        kind, text = self._item["type"], whole_characters("".join(self._pieces))
        done: Json
        if kind in _PARTS:
            key, _, part_event, _ = _PARTS[kind]
            done = {key: [self._part(text)]}
            self._text_event("done", text=text)
            self._event(f"{part_event}.done", **self._place, part=self._part(text))
        elif kind == "function_call":
            done = {"arguments": text}
            self._text_event("done", name=self._item["name"], **done)
        else:
            done = {"input": _custom_input(text)}
            self._text_event("delta", delta=done["input"])
            self._text_event("done", **done)
        status = "incomplete" if is_cut else "completed"
        item = self._item | done | ({"status": status} if "status" in self._item else {})
        self._event("output_item.done", output_index=len(self._output), item=item)
        self._output.append(item)

    def relay(self, event: Json) -> None:
        if event["type"] in _ENDINGS:
            self._ending = event["response"] | {"status": event["type"].removeprefix("response.")}
        elif event["type"] not in _OPENINGS:
            self.begin()
            self._append(event)
        elif not self._sequence:
            self._response = event["response"]
            self.begin()

    def idle(self) -> None:
        """Codex's idle timer counts only events, and not comments."""
        self._event("in_progress", response=self._response)

    def end(self, outcome: Outcome, account: Json) -> None:
        ending = self._ending or _ending(outcome) | {"output": self._output, "usage": _usage(outcome.usage)}
        response = {
            **(self._ending or self._response),
            **ending,
            "id": self._response["id"],
            "reread": account,
        }
        self._event(response["status"], response=response)

    def end_in_error(self, error: HttpError, account: Json) -> None:
        """The SDKs raise an error for the first event, and Codex reads the second."""
        details = error_body(error)["error"] | {"code": _stream_code(error)}
        brief = {"code": details["code"], "message": details["message"]}
        self.begin()
        self._append({"type": "error", **brief, "param": None, "error": details})
        self._event(
            "failed", response=self._response | {"status": "failed", "error": brief, "reread": account}
        )

    def whole(self) -> Json:
        response: Json = self.events[-1]["response"]
        return response

    def _part(self, text: str) -> Json:
        kind = _PARTS[self._item["type"]][1]
        return {"type": kind, "text": text, **({"annotations": []} if kind == "output_text" else {})}

    def _text_event(self, stage: str, **fields: str) -> None:
        kind = self._item["type"]
        name = _PARTS[kind][3] if kind in _PARTS else _CALL_EVENTS[kind]
        logprobs: Json = {"logprobs": []} if kind == "message" else {}
        self._event(f"{name}.{stage}", **self._place, **fields, **logprobs)

    def _event(self, name: str, /, **fields: object) -> None:
        self._append({"type": f"response.{name}", **fields})

    def _append(self, event: Json) -> None:
        self.events.append({**event, "sequence_number": self._sequence})
        self._sequence += 1


def _new_id(prefix: str) -> str:
    return f"{prefix}{OUR_ID}{uuid.uuid4().hex}"


def _custom_input(arguments: str) -> str:
    with suppress(ValueError, LookupError, TypeError):
        if isinstance(text := loads(arguments)["input"], str):
            return text
    return arguments  # the tool's own error then tells the model what it got wrong


def _ending(outcome: Outcome) -> Json:
    if is_finished(outcome):
        return {"status": "completed"}
    reason = "max_output_tokens" if isinstance(outcome, Reply) else "content_filter"
    return {"status": "incomplete", "incomplete_details": {"reason": reason}}


def _stream_code(error: HttpError) -> str:
    """Codex retries any code that it does not know, so an error that will recur gets one that it knows."""
    if error.code == "context_length_exceeded":
        return error.code
    if error.code in ("balance", "cost_cap"):
        return "insufficient_quota"
    if not error.is_worth_retrying:
        return "invalid_prompt"
    return "rate_limit_exceeded" if error.status == 429 else "server_error"


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input,
        "input_tokens_details": {
            "cached_tokens": usage.cached_input,
            "cache_write_tokens": usage.cache_write,
        },
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning},
        "total_tokens": usage.input + usage.output,
    }
