"""OpenAI's Responses API: the request. The proxy stores no responses, so a client sends its whole input."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from reread.errors import InputError
from reread.models.messages import parts_of
from reread.models.profile import Profile
from reread.models.protocol import SYSTEM_ROLES, Message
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
from reread.server.apis.chat_reply import error_body
from reread.server.apis.responses_reply import OUR_ID, ResponsesRenderer
from reread.support.json_text import dumps
from reread.support.options import check_count

_WIRE = "responses"
_SHAPES: Shapes = {
    "instructions": (str, "text"),
    "include": (list, "a list"),
    "tool_choice": (str | dict, "text or an object"),
    **dict.fromkeys(("reasoning", "text"), (dict, "an object")),
}
_CONVERTED = ("input", "max_output_tokens", "tools", "tool_choice", "text")
_NEED_STORAGE = ("previous_response_id", "conversation", "background")
_TEXT_PARTS = ("input_text", "output_text")


def _parse(body: Json, profile: Profile, model: str) -> Parsed:
    check_shapes(body, _SHAPES)
    check_count("max_output_tokens", body.get("max_output_tokens"))
    if refused := [name for name in _NEED_STORAGE if body.get(name)]:
        raise InputError(
            f"This proxy stores no responses, so it does not take `{refused[0]}`. "
            "Send the whole conversation in `input`."
        )
    items = body.get("input")
    if not isinstance(items, str | list) or not items:
        raise InputError('`input` must be text, or a list such as [{"role": "user", "content": "Hello"}].')
    translator = _ResponsesTranslator(profile, body.get("instructions"))
    with reading("An item of `input`"):
        translator.extend([{"role": "user", "content": items}] if isinstance(items, str) else items)
    with reading("`tools` or `tool_choice`"):
        tool_fields = translator.tool_fields(body)
    with reading("`text` or `reasoning`"):
        fields = translator.fields(body) | tool_fields
    return Parsed(
        translator.messages,
        fields,
        ResponsesRenderer(model, body, translator.call_items),
        user=(body.get("user"), body.get("safety_identifier")),
        warnings=translator.warnings,
    )


def _nested(flat: Json) -> Json:
    """Chat Completions nests an object's fields under the name of its type."""
    rest = without(flat, "type")
    return {"type": flat["type"], **({flat["type"]: rest} if rest else {})}


def _function_name(namespace: str | None, name: str) -> str:
    return f"{namespace.removesuffix('__')}__{name}" if namespace else name


class _ResponsesTranslator(Translator):
    def __init__(self, profile: Profile, instructions: str | None) -> None:
        super().__init__(profile, _WIRE)
        self.call_items: dict[str, Json] = {}  # for each function, the fields of the client's item for a call
        self._hosted: list[str] = []
        if instructions:  # a provider with the same API gets them as a field, and not as an item too
            self.add_instruction(instructions, **self._verbatim([]))

    def fields(self, body: Json) -> Json:
        text = body.get("text") or {}
        if self.native:
            fields = without(body, *NOT_FORWARDED, *_CONVERTED)
            if rest := without(text, "format"):
                fields["text"] = rest
        else:
            if body.get("prompt"):
                raise self.refusal("`prompt`")
            effort = (body.get("reasoning") or {}).get("effort")
            fields = only(body, "temperature", "top_p") | (self.thinking_fields(effort) if effort else {})
        if (wanted := text.get("format")) and wanted["type"] != "text":
            fields["response_format"] = _nested(wanted)
        return fields | self.limit_field(body.get("max_output_tokens"))

    def tool_fields(self, body: Json) -> Json:
        given = body.get("tools") or []
        tools = list(map(_native_tool, given) if self.native else self._functions(given, None))
        self.leave_out(self._hosted, tools)
        if not tools:
            return {}
        fields: Json = {"tools": tools}
        if body.get("parallel_tool_calls") is False:
            fields["parallel_tool_calls"] = False
        match choice := body.get("tool_choice"):
            case None:
                pass
            case _ if isinstance(choice, str) or self.native:
                fields["tool_choice"] = choice
            case {"type": "function" | "custom", "name": name}:
                function = {"name": _function_name(choice.get("namespace"), name)}
                fields["tool_choice"] = {"type": "function", "function": function}
            case _:
                raise self.refusal(f"A `tool_choice` of type {choice['type']!r:.40}")
        return fields

    def _functions(self, tools: list[Json], namespace: str | None) -> Iterator[Json]:
        """Turn each tool into a function, even one that is in a namespace or that takes free text."""
        for tool in tools:
            if tool["type"] == "namespace":
                yield from self._functions(tool["tools"], tool["name"])
            elif tool["type"] in ("function", "custom"):
                name = _function_name(namespace, tool["name"])
                kind = "function_call" if tool["type"] == "function" else "custom_tool_call"
                self.call_items[name] = without({"type": kind, "name": tool["name"], "namespace": namespace})
                function = {"name": name, **only(tool, "description"), "parameters": _parameters(tool)}
                strict = {"strict": True} if tool.get("strict") else {}
                yield {"type": "function", "function": function | strict}
            else:
                self._hosted.append(tool["type"])

    def extend(self, items: list[Json]) -> None:
        for role, group in groupby(items, _role):
            if role == "assistant":
                self._add_assistant(list(group))
                continue
            for item in group:
                if role == "tool":
                    self.messages.append(self._result(item))
                elif role == "user":
                    self.add_user(self._parts(item["content"]))
                elif role not in SYSTEM_ROLES:
                    raise InputError(
                        f"A role must be user, assistant, system or developer, not {role!r:.40}."
                    )
                elif self.native:
                    self.messages.append({"role": role, "content": self._parts(item["content"])})
                else:
                    self.add_instruction(GAP.join(p["text"] for p in self._parts(item["content"])))

    def _add_assistant(self, items: list[Json]) -> None:
        texts, calls, reasoning = [], [], []
        for item in items:
            match item.get("type") or "message":
                case "message":
                    texts.append("".join(part.get("text", "") for part in self._parts(item["content"])))
                case "reasoning":
                    reasoning.append(item)
                case "function_call":
                    calls.append(tool_call(item["call_id"], self._name(item), item["arguments"]))
                case "custom_tool_call" if not self.native:
                    arguments = dumps({"input": item["input"]}).decode()
                    calls.append(tool_call(item["call_id"], self._name(item), arguments))
                case kind if not self.native:
                    raise self.refusal(f"An item of type {kind!r:.40}")
        if not self.native:
            parts = (part for item in reasoning for part in item.get("content") or item.get("summary") or ())
            thinking = "".join(part["text"] for part in parts)
            self.add_assistant("".join(texts), calls, reasoning_content=thinking)
            return
        # The provider does not know the items that the proxy wrote by their ids.
        kept = [without(i, "id") if _is_ours(i) else i for i in items if not (_is_ours(i) and i in reasoning)]
        signed = [item for item in reasoning if not _is_ours(item)]
        text = GAP.join(filter(None, texts))
        self.add_assistant(text, calls, reasoning_items=signed, **self._verbatim(kept))

    def _result(self, item: Json) -> Message:
        if item["type"] in ("function_call_output", "custom_tool_call_output"):
            content = simplest(self._parts(item["output"]))
        elif self.native:
            content = dumps(item).decode()  # this serves only to estimate the prompt's size
        else:
            raise self.refusal(f"An item of type {item['type']!r:.40}")
        original = self._verbatim([item])
        return {"role": "tool", "tool_call_id": item.get("call_id"), "content": content, **original}

    def _name(self, call: Json) -> str:
        return _function_name(None if self.native else call.get("namespace"), call["name"])

    def _verbatim(self, items: list[Json]) -> Json:
        return {"verbatim": {_WIRE: items}} if self.native else {}

    def _parts(self, content: str | list[Json]) -> list[Json]:
        return parts_of(content) if isinstance(content, str) else list(map(self._part, content))

    def _part(self, part: Json) -> Json:
        if part["type"] in _TEXT_PARTS:
            if not isinstance(part["text"], str):
                raise TypeError
            marks = only(part, "prompt_cache_breakpoint") if self.native else {}
            return {"type": "text", "text": part["text"], **marks}
        if self.native:
            return part
        match part:
            case {"type": "refusal", "refusal": str(text)}:
                return {"type": "text", "text": text}
            case {"type": "input_image", "image_url": str(url)}:
                detail = only(part, "detail") if part.get("detail") in ("low", "high") else {}
                return {"type": "image_url", "image_url": {"url": url, **detail}}
            case {"type": "input_file", "file_data": str()}:
                return {"type": "file", "file": only(part, "filename", "file_data")}
        inline = " without inline data" if part["type"] in ("input_image", "input_file") else ""
        raise self.refusal(f"A part of type {part['type']!r:.40}{inline}")


def _parameters(tool: Json) -> Any:
    if tool["type"] == "function":
        return tool.get("parameters") or {"type": "object", "properties": {}}
    grammar = without({"description": (tool.get("format") or {}).get("definition")})
    return {"type": "object", "properties": {"input": {"type": "string", **grammar}}, "required": ["input"]}


def _native_tool(tool: Json) -> Json:
    """Nest a function. The wire turns a missing `strict` off, but a null leaves the provider's default."""
    function = {"strict": None, **without(tool, "type")}
    return {"type": "function", "function": function} if tool["type"] == "function" else tool


def _role(item: Json) -> Any:
    """An item without a role is a tool's output, or else something that the model wrote."""
    return item.get("role") or ("tool" if item["type"].endswith("_output") else "assistant")


def _is_ours(item: Json) -> bool:
    return OUR_ID in (item.get("id") or "")


API = InboundApi(
    "/responses",
    _WIRE,
    _parse,
    error_body,
    forwarded_headers=("openai-beta",),
    streamed_errors=frozenset({"context_length_exceeded"}),
)
