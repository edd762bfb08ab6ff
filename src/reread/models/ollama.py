"""Reach Ollama through its own API, the only one in which it can be told not to cut a prompt.

Ollama's Chat Completions route has a small default window, and drops whatever does not fit without an error.
"""

import math
import re
import time
import uuid
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from reread.errors import ModelError
from reread.models.fields import merged
from reread.models.http import HttpModel
from reread.models.messages import parts_of, text_of, tool_input
from reread.models.profile import Profile
from reread.models.protocol import THINKING_BLOCKS, Event, Failed, Message, Request
from reread.models.tokens import most_prompt_tokens
from reread.models.wires.blocks import OUTPUT_LIMITS
from reread.support.json_text import dumps

_REPLY_TOKENS = 16_384  # the room for a reply that has no output limit
_WINDOW_STEP = 8192  # Ollama reloads the model whenever the window changes, so it grows in steps.
_OPTIONS = ("temperature", "top_p", "top_k", "min_p", "seed", "frequency_penalty", "presence_penalty")
_PART_TYPES = ("text", "refusal", "image_url", *THINKING_BLOCKS)
_THINK = {"none": False, "minimal": "low", "xhigh": "max"}  # Ollama refuses these efforts by name.
_PASSED = ("model", "stream", "tools", "think", "keep_alive", "format", "options")


class OllamaModel(HttpModel):
    """Converts Chat Completions requests and chunks to and from Ollama's, once `learn` has found its API."""

    def __init__(self, profile: Profile, key: str | None = None) -> None:
        super().__init__(profile, key)
        self._native = False
        self._context = 0  # the window that the server has allocated

    async def learn(self) -> None:
        """Ask the server for the model's window. A gateway that has only `/v1` is used as it is."""
        try:
            shown = await self.fetch("/api/show", {"model": self.profile.model})
            loaded = await self.fetch("/api/ps") if shown else None
        except ModelError:
            return  # The call itself reports a server that cannot be reached, and is retried.
        if not isinstance(shown, dict) or "details" not in shown:
            return
        self._native, self._url = True, self._root_url("/api/chat")
        info = shown.get("model_info") or {}
        trained = info.get(f"{info.get('general.architecture')}.context_length")
        parameters = dict(re.findall(r"^(num_ctx) +(\d+)", shown.get("parameters", ""), re.MULTILINE))
        options = {**parameters, **self.profile.fields.get("options", {})}
        chosen = self.profile.window or int(options.get("num_ctx", 0))
        # Ollama gives no model more than the window that it was trained for.
        window = min(filter(None, (chosen, trained)), default=None)
        self.profile = replace(self.profile, window=window)
        for model in (loaded or {}).get("models") or ():
            if model.get("name") in (self.profile.model, f"{self.profile.model}:latest"):
                self._context = model.get("context_length", 0)
        self._context = chosen or self._context

    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        """Allocate only what the request needs, since a model's whole window may not fit in memory."""
        if not self._native:  # The server may have started, or fetched the model, since it was last asked.
            await self.learn()
        window = self.profile.window or math.inf
        reply = request.max_output or self.profile.output_limit or _REPLY_TOKENS
        needed = most_prompt_tokens(request, self.profile) + reply
        while True:
            rounded = math.ceil(needed / _WINDOW_STEP) * _WINDOW_STEP
            self._context = context = int(min(max(self._context, rounded), window))
            async with aclosing(super().stream(request)) as events:
                async for event in events:
                    too_long = isinstance(event, Failed) and event.error.kind == "overflow"
                    if self._native and too_long and context < window < math.inf:
                        break  # The estimate of the prompt was too low.
                    yield event
                else:
                    return
            needed = 2 * context

    async def chunks(
        self, body: Mapping[str, Any], headers: Mapping[str, str] | None = None, *, gather: bool = False
    ) -> AsyncGenerator[list[dict[str, Any]], None]:
        context, has_calls = self._context, False
        envelope = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time())}
        sent = _native_request(body, context) if self._native else body
        async with aclosing(super().chunks(sent, headers, gather=gather)) as batches:
            async for batch in batches:
                if self._native:
                    has_calls = has_calls or any("tool_calls" in line.get("message", ()) for line in batch)
                    batch = [envelope | _chat_chunk(line, context, has_calls) for line in batch]
                yield batch


def _native_request(body: Mapping[str, Any], context: int) -> dict[str, Any]:
    options = {name: body[name] for name in _OPTIONS if name in body}
    if limits := [body[name] for name in OUTPUT_LIMITS if name in body]:
        options["num_predict"] = min(limits)
    if stop := body.get("stop"):
        options["stop"] = [stop] if isinstance(stop, str) else stop
    request: dict[str, Any] = {"messages": _native_messages(body["messages"]), "options": options}
    if effort := body.get("reasoning_effort") or body.get("reasoning", {}).get("effort"):
        request["think"] = _THINK.get(effort, effort)
    if (wanted := body.get("response_format", {})).get("type", "text") != "text":
        request["format"] = wanted.get("json_schema", {}).get("schema", "json")
    uncut = {"truncate": False, "shift": False, "options": {"num_ctx": context}}
    return merged(request, {name: body[name] for name in _PASSED if name in body}, uncut)


def _native_messages(messages: Sequence[Message]) -> list[Message]:
    tool_names: dict[str, str] = {}
    converted = []
    for message in messages:
        native = {"role": message["role"].replace("developer", "system"), "content": text_of(message)}
        if thinking := message.get("reasoning") or message.get("reasoning_content"):
            native["thinking"] = thinking
        parts = parts_of(message.get("content"))
        # Ollama's messages have no place for any other part, and the model would answer without it.
        if other := next((part for part in parts if part.get("type") not in _PART_TYPES), None):
            problem = f"Ollama takes only text and images, not a part of type {other.get('type')!r}."
            raise ModelError(f"{problem} Send the file's text instead.", status=400)
        if images := [part["image_url"] for part in parts if "image_url" in part]:
            urls = (image["url"] if isinstance(image, dict) else image for image in images)
            native["images"] = [url.rpartition("base64,")[2] for url in urls]
        for call in message.get("tool_calls") or ():
            name = tool_names[call["id"]] = call["function"]["name"]
            function = {"name": name, "arguments": tool_input(call["function"].get("arguments") or "{}")}
            native.setdefault("tool_calls", []).append({"id": call["id"], "function": function})
        if identifier := message.get("tool_call_id"):
            native |= {"tool_call_id": identifier, "tool_name": tool_names.get(identifier, "")}
        converted.append(native)
    return converted


def _chat_chunk(line: dict[str, Any], context: int, has_calls: bool) -> dict[str, Any]:
    message = line.get("message")
    if not isinstance(message, dict):
        return line  # The Chat Completions decoder reads or reports an error.
    delta = {"role": "assistant", "content": message.get("content", "")}
    if message.get("thinking"):
        delta["reasoning"] = message["thinking"]
    for call in message.get("tool_calls") or ():
        index, arguments = call["function"].get("index", 0), dumps(call["function"].get("arguments") or {})
        function = {"name": call["function"]["name"], "arguments": arguments.decode()}
        fragment = {"index": index, "id": call.get("id"), "type": "function", "function": function}
        delta.setdefault("tool_calls", []).append(fragment)
    choice = {"index": 0, "delta": delta, "finish_reason": None}
    chunk = {"object": "chat.completion.chunk", "model": line.get("model"), "choices": [choice]}
    if line.get("done"):
        prompt, output = line.get("prompt_eval_count", 0), line.get("eval_count", 0)
        chunk["usage"] = {
            "prompt_tokens": prompt,
            "completion_tokens": output,
            "total_tokens": prompt + output,
        }
        reason = line.get("done_reason")
        # A version that ignores `shift` has dropped part of the prompt in order to write past the window.
        reason = "length" if prompt + output > context else reason
        choice["finish_reason"] = "tool_calls" if reason == "stop" and has_calls else reason
    return chunk
