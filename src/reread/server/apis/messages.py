"""Anthropic's Messages API: the request."""

from reread.errors import InputError
from reread.models.messages import parts_of
from reread.models.profile import Profile
from reread.models.protocol import THINKING_BLOCKS, Message
from reread.models.wires.anthropic import THINKING_OFF
from reread.server.apis.base import (
    GAP,
    NOT_FORWARDED,
    InboundApi,
    Json,
    Parsed,
    Shapes,
    Translator,
    check_shapes,
    only,
    reading,
    simplest,
    tool_call,
    without,
)
from reread.server.apis.messages_reply import OUR_SIGNATURE, MessagesRenderer, error_body
from reread.support.json_text import dumps
from reread.support.options import check_count

_WIRE = "anthropic"
_SHAPES: Shapes = {
    "system": (str | list, "text or a list of text blocks"),
    "stop_sequences": (list, "a list of texts"),
    **dict.fromkeys(("thinking", "output_config", "tool_choice", "metadata"), (dict, "an object")),
}
_CONVERTED = ("messages", "system", "max_tokens", "stop_sequences", "tools", "tool_choice", "output_config")
_NEED_THE_PROVIDER = ("mcp_servers", "container")  # dropping these would change the meaning of a request
_TOOL_CHOICES = {"auto": "auto", "none": "none", "any": "required"}
_HIGH_EFFORT_BUDGET = 8192
# Claude Code opens its system prompt with this. It varies, so it would defeat another provider's cache.
_ATTRIBUTION = "x-anthropic-billing-header:"


def _parse(body: Json, profile: Profile, model: str) -> Parsed:
    check_shapes(body, _SHAPES)
    if body.get("max_tokens") == 0:
        raise InputError(
            "This proxy does not take `max_tokens: 0`. A reread changes the prompt's start, so a cache that "
            "was warmed in advance could go unused. Leave that request out."
        )
    check_count("max_tokens", body.get("max_tokens"))
    if not isinstance(body.get("messages"), list) or not body["messages"]:
        raise InputError('`messages` must be a list such as [{"role": "user", "content": "Hello"}].')
    translator = _MessagesTranslator(profile, _WIRE)
    with reading("`system`"):
        if body.get("system"):
            translator.add({"role": "system", "content": body["system"]})
    for index, turn in enumerate(body["messages"]):
        with reading(f"messages[{index}]"):
            translator.add(turn)
    with reading("`tools` or `tool_choice`"):
        tool_fields = translator.tool_fields(body)
    with reading("`output_config` or `thinking`"):
        fields = translator.fields(body) | tool_fields
    shows_thinking = (body.get("thinking") or {}).get("type", "disabled") != "disabled"
    renderer = MessagesRenderer(model, stream=bool(body.get("stream")), shows_thinking=shows_thinking)
    user = (body.get("metadata") or {}).get("user_id")
    return Parsed(
        translator.messages,
        fields,
        renderer,
        user=(user, None),
        warnings=translator.warnings,
        on_reread=renderer.hide_unasked_thinking,
    )


class _MessagesTranslator(Translator):
    def fields(self, body: Json) -> Json:
        output = body.get("output_config") or {}
        if self.native:
            fields = without(body, *NOT_FORWARDED, *_CONVERTED)
            if rest := without(output, "format"):
                fields["output_config"] = rest
        else:
            if refused := [name for name in _NEED_THE_PROVIDER if body.get(name)]:
                raise self.refusal(f"`{refused[0]}`")
            fields = only(body, "temperature", "top_p") | self._thinking(body.get("thinking") or {}, output)
        if stops := body.get("stop_sequences"):
            if not all(isinstance(stop, str) for stop in stops):
                raise InputError("Each of `stop_sequences` must be text.")
            fields["stop"] = stops
        if output.get("format"):
            schema = {"name": "output", "schema": output["format"]["schema"]}
            fields["response_format"] = {"type": "json_schema", "json_schema": schema}
        return fields | self.limit_field(body.get("max_tokens"))

    def _thinking(self, thinking: Json, output: Json) -> Json:
        if (kind := thinking.get("type")) in THINKING_OFF:
            return self.thinking_fields("none")
        if kind not in (None, "enabled", "adaptive"):
            raise self.refusal(f"Thinking of type {kind!r:.40}")
        budget = thinking.get("budget_tokens")
        check_count("thinking.budget_tokens", budget)
        implied = "low" if budget and budget < _HIGH_EFFORT_BUDGET else "high"
        is_asked = thinking or "effort" in output
        return self.thinking_fields(output.get("effort") or implied, budget) if is_asked else {}

    def tool_fields(self, body: Json) -> Json:
        tools, hosted = [], []
        for tool in body.get("tools") or ():
            if tool.get("type") in (None, "custom"):
                function = {
                    "name": tool["name"],
                    **only(tool, "description", "strict"),
                    "parameters": tool["input_schema"],
                }
                rest = without(tool, *function, "type", "input_schema") if self.native else {}
                tools.append({"type": "function", "function": function, **rest})
            elif self.native:
                tools.append(tool)
            else:
                hosted.append(tool["type"])
        fields: Json = {"tools": tools} if tools else {}
        if tools and (choice := body.get("tool_choice")):
            kind = _TOOL_CHOICES.get(choice["type"])
            fields["tool_choice"] = kind or {"type": "function", "function": {"name": choice["name"]}}
            if choice.get("disable_parallel_tool_use"):
                fields["parallel_tool_calls"] = False
        self.leave_out(hosted, tools)
        return fields

    def add(self, turn: Json) -> None:
        blocks = parts_of(turn["content"])
        match turn["role"]:
            case "system":
                self._add_system(turn, blocks)
            case "user":
                self.messages += [self._result(block) for block in blocks if block["type"] == "tool_result"]
                if rest := [self._part(block) for block in blocks if block["type"] != "tool_result"]:
                    self.add_user(rest)
            case "assistant":
                self._add_assistant(blocks)
            case other:
                raise InputError(f"A message's role must be user, assistant or system, not {other!r:.40}.")

    def _add_system(self, turn: Json, blocks: list[Json]) -> None:
        texts = (part["text"] for part in map(self._part, blocks) if part["type"] == "text")
        text = GAP.join(text for text in texts if not text.startswith(_ATTRIBUTION))
        self.add_instruction(text, **({"verbatim": {_WIRE: turn}} if self.native else {}))

    def _add_assistant(self, blocks: list[Json]) -> None:
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        calls = [
            tool_call(block["id"], block["name"], dumps(block["input"]).decode())
            for block in blocks
            if block["type"] == "tool_use"
        ]
        if self.native:
            kept = [block for block in blocks if block.get("signature") != OUR_SIGNATURE]
            signed = [block for block in kept if block["type"] in THINKING_BLOCKS]
            original = {_WIRE: {"role": "assistant", "content": kept}}
            self.add_assistant(text, calls, thinking_blocks=signed, verbatim=original)
            return
        for block in blocks:
            if block["type"] not in ("text", "tool_use", *THINKING_BLOCKS):
                raise self._unknown_block(block)
        thinking = "".join(block["thinking"] for block in blocks if block["type"] == "thinking")
        self.add_assistant(text, calls, reasoning_content=thinking)

    def _result(self, block: Json) -> Message:
        content = simplest([self._part(inner) for inner in parts_of(block.get("content"))])
        marks = only(block, "is_error", *(["cache_control"] if self.native else []))
        return {"role": "tool", "tool_call_id": block["tool_use_id"], "content": content, **marks}

    def _part(self, block: Json) -> Json:
        if block["type"] == "text" and not isinstance(block["text"], str):
            raise TypeError
        if self.native:
            return block
        match block:
            case {"citations": {"enabled": True}}:
                raise self.refusal(f"The `citations` option of a {block['type']!s:.40}")
            case {"type": "text", "text": text} | {"type": "tool_reference", "tool_name": text}:
                return {"type": "text", "text": text}
            case {"type": "image", "source": {"type": "url", "url": url}}:
                return {"type": "image_url", "image_url": {"url": url}}
            case {"type": "image", "source": {"type": "base64"} as source}:
                return {"type": "image_url", "image_url": {"url": _data_url(source)}}
            case {"type": "document", "source": {"type": "text", "data": text}}:
                return {"type": "text", "text": GAP.join([*only(block, "title", "context").values(), text])}
            case {"type": "document", "source": {"type": "base64"} as source}:
                name = block.get("title") or "document.pdf"
                return {"type": "file", "file": {"filename": name, "file_data": _data_url(source)}}
        raise self._unknown_block(block)

    def _unknown_block(self, block: Json) -> InputError:
        source = block.get("source")
        origin = f" with a source of type {source.get('type')!r:.40}" if isinstance(source, dict) else ""
        return self.refusal(f"A block of type {block['type']!r:.40}{origin}")


def _data_url(source: Json) -> str:
    return f"data:{source['media_type']};base64,{source['data']}"


API = InboundApi(
    "/messages",
    _WIRE,
    _parse,
    error_body,
    forwarded_headers=("anthropic-beta", "anthropic-version"),
    reports_stop=True,
)
