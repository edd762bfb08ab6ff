"""OpenAI's Responses API: the request. The proxy stores no responses, so a client sends its whole input."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from reread.errors import InputError
from reread.models.profile import Profile
from reread.models.protocol import SYSTEM_ROLES, Message
from reread.server.apis.base import InboundApi, Json, Parsed, Shapes, check_shapes
from reread.server.apis.chat_reply import error_body
from reread.server.apis.responses_reply import OUR_ID, ResponsesRenderer
from reread.server.apis.translation import (
    GAP,
    NOT_FORWARDED,
    add_instruction,
    assistant_message,
    hosted_tool_warnings,
    limit_field,
    only,
    reading,
    simplest,
    thinking_fields,
    tool_call,
    untranslatable,
    user_message,
    without,
)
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
    conversation = _Conversation(profile, body.get("instructions"))
    with reading("An item of `input`"):
        conversation.extend([{"role": "user", "content": items}] if isinstance(items, str) else items)
    with reading("`tools` or `tool_choice`"):
        tools = _Tools(body.get("tools") or [], profile)
        tool_fields = tools.fields(body)
    with reading("`text` or `reasoning`"):
        fields = _fields(body, profile) | tool_fields
    return Parsed(
        conversation.messages,
        fields,
        ResponsesRenderer(model, body, tools.call_items),
        user=(body.get("user"), body.get("safety_identifier")),
        warnings=hosted_tool_warnings(tools.hosted, tools.converted, profile),
    )


def _fields(body: Json, profile: Profile) -> Json:
    text = body.get("text") or {}
    if profile.wire == _WIRE:
        fields = without(body, *NOT_FORWARDED, *_CONVERTED)
        if rest := without(text, "format"):
            fields["text"] = rest
    else:
        if body.get("prompt"):
            raise untranslatable("`prompt`", profile)
        effort = (body.get("reasoning") or {}).get("effort")
        fields = only(body, "temperature", "top_p") | (thinking_fields(profile, effort) if effort else {})
    if (wanted := text.get("format")) and wanted["type"] != "text":
        fields["response_format"] = _nested(wanted)
    return fields | limit_field(profile, body.get("max_output_tokens"))


def _nested(flat: Json) -> Json:
    """Chat Completions nests an object's fields under the name of its type."""
    rest = without(flat, "type")
    return {"type": flat["type"], **({flat["type"]: rest} if rest else {})}


def _function_name(namespace: str | None, name: str) -> str:
    return f"{namespace.removesuffix('__')}__{name}" if namespace else name


class _Tools:
    """Other APIs have only functions. A tool in a namespace, or one that takes free text, becomes one."""

    def __init__(self, tools: list[Json], profile: Profile) -> None:
        self.hosted: list[str] = []
        self.call_items: dict[str, Json] = {}  # for each function, the fields of the client's item for a call
        self._profile = profile
        if profile.wire == _WIRE:
            # The wire turns `strict` off where it is missing, but a null leaves the provider's default.
            self.converted = [
                {"type": "function", "function": {"strict": None, **without(tool, "type")}}
                if tool["type"] == "function"
                else tool
                for tool in tools
            ]
        else:
            self.converted = list(self._functions(tools, None))

    def fields(self, body: Json) -> Json:
        if not self.converted:
            return {}
        fields: Json = {"tools": self.converted}
        if body.get("parallel_tool_calls") is False:
            fields["parallel_tool_calls"] = False
        match choice := body.get("tool_choice"):
            case None:
                pass
            case _ if isinstance(choice, str) or self._profile.wire == _WIRE:
                fields["tool_choice"] = choice
            case {"type": "function" | "custom", "name": name}:
                function = {"name": _function_name(choice.get("namespace"), name)}
                fields["tool_choice"] = {"type": "function", "function": function}
            case _:
                raise untranslatable(f"A `tool_choice` of type {choice['type']!r:.40}", self._profile)
        return fields

    def _functions(self, tools: list[Json], namespace: str | None) -> Iterator[Json]:
        for tool in tools:
            if tool["type"] == "namespace":
                yield from self._functions(tool["tools"], tool["name"])
            elif tool["type"] in ("function", "custom"):
                name = _function_name(namespace, tool["name"])
                kind = "function_call" if tool["type"] == "function" else "custom_tool_call"
                self.call_items[name] = without({"type": kind, "name": tool["name"], "namespace": namespace})
                function = {"name": name, **only(tool, "description"), "parameters": _parameters(tool)}
                yield {
                    "type": "function",
                    "function": function | ({"strict": True} if tool.get("strict") else {}),
                }
            else:
                self.hosted.append(tool["type"])


def _parameters(tool: Json) -> Any:
    if tool["type"] == "function":
        return tool.get("parameters") or {"type": "object", "properties": {}}
    grammar = without({"description": (tool.get("format") or {}).get("definition")})
    return {"type": "object", "properties": {"input": {"type": "string", **grammar}}, "required": ["input"]}


class _Conversation:
    """Converts items to messages. For a provider with the same API, nothing is dropped or refused."""

    def __init__(self, profile: Profile, instructions: str | None) -> None:
        self.messages: list[Message] = []
        self._profile = profile
        self._native = profile.wire == _WIRE
        if instructions:  # a provider with the same API gets them as a field, and not as an item too
            self.messages.append({"role": "system", "content": instructions, **self._verbatim([])})

    def extend(self, items: list[Json]) -> None:
        for role, group in groupby(items, _role):
            if role == "assistant":
                self.messages.append(self._assistant(list(group)))
                continue
            for item in group:
                if role == "tool":
                    self.messages.append(self._result(item))
                elif role == "user":
                    self.messages.append(user_message(self._parts(item["content"])))
                elif role not in SYSTEM_ROLES:
                    raise InputError(
                        f"A role must be user, assistant, system or developer, not {role!r:.40}."
                    )
                elif self._native:
                    self.messages.append({"role": role, "content": self._parts(item["content"])})
                else:
                    add_instruction(self.messages, GAP.join(p["text"] for p in self._parts(item["content"])))

    def _assistant(self, items: list[Json]) -> Message:
        texts, calls, reasoning = [], [], []
        for item in items:
            match item.get("type") or "message":
                case "message":
                    texts.append("".join(part.get("text", "") for part in self._parts(item["content"])))
                case "reasoning":
                    reasoning.append(item)
                case "function_call":
                    calls.append(tool_call(item["call_id"], self._name(item), item["arguments"]))
                case "custom_tool_call" if not self._native:
                    arguments = dumps({"input": item["input"]}).decode()
                    calls.append(tool_call(item["call_id"], self._name(item), arguments))
                case kind if not self._native:
                    raise untranslatable(f"An item of type {kind!r:.40}", self._profile)
        if not self._native:
            parts = (part for item in reasoning for part in item.get("content") or item.get("summary") or ())
            return assistant_message(
                "".join(texts), calls, reasoning_content="".join(p["text"] for p in parts)
            )
        # The provider does not know the items that the proxy wrote by their ids.
        kept = [without(i, "id") if _is_ours(i) else i for i in items if not (_is_ours(i) and i in reasoning)]
        signed = [item for item in reasoning if not _is_ours(item)]
        return assistant_message(
            GAP.join(filter(None, texts)), calls, reasoning_items=signed
        ) | self._verbatim(kept)

    def _result(self, item: Json) -> Message:
        if item["type"] in ("function_call_output", "custom_tool_call_output"):
            content = simplest(self._parts(item["output"]))
        elif self._native:
            content = dumps(item).decode()  # this serves only to estimate the prompt's size
        else:
            raise untranslatable(f"An item of type {item['type']!r:.40}", self._profile)
        return {
            "role": "tool",
            "tool_call_id": item.get("call_id"),
            "content": content,
            **self._verbatim([item]),
        }

    def _name(self, call: Json) -> str:
        return _function_name(None if self._native else call.get("namespace"), call["name"])

    def _verbatim(self, items: list[Json]) -> Json:
        return {"verbatim": {_WIRE: items}} if self._native else {}

    def _parts(self, content: str | list[Json]) -> list[Json]:
        return (
            [{"type": "text", "text": content}]
            if isinstance(content, str)
            else list(map(self._part, content))
        )

    def _part(self, part: Json) -> Json:
        if part["type"] in _TEXT_PARTS:
            if not isinstance(part["text"], str):
                raise TypeError
            marks = only(part, "prompt_cache_breakpoint") if self._native else {}
            return {"type": "text", "text": part["text"], **marks}
        if self._native:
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
        raise untranslatable(f"A part of type {part['type']!r:.40}{inline}", self._profile)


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
