"""Build a request for OpenAI's Responses API. Nothing is stored, so reasoning goes back encrypted."""

from typing import Any

from reread.models.cache_marks import mark_shared_end
from reread.models.fields import merged
from reread.models.messages import parts_of
from reread.models.profile import Profile
from reread.models.protocol import Message, Prefix, Request
from reread.models.wires import Wire, chat
from reread.models.wires.blocks import Block, common_fields, in_order, verbatim
from reread.models.wires.responses_stream import ResponsesDecoder

_RENAMED = {"verbosity": "text.verbosity", **dict.fromkeys(("top_logprobs", "prediction", "modalities"), "")}
_LEAST_OUTPUT = 16
_KEY_CHARS = 64


def _body(profile: Profile, request: Request) -> dict[str, Any]:
    body = {"store": False, **common_fields(profile, request, _RENAMED)}
    if "max_output_tokens" in body:
        body["max_output_tokens"] = max(body["max_output_tokens"], _LEAST_OUTPUT)
    if "reasoning" in body:
        body["include"] = list(dict.fromkeys([*body.get("include", ()), "reasoning.encrypted_content"]))
    if "tools" in body:
        body["tools"] = [_tool(tool) for tool in body["tools"]]
    if isinstance(body.get("tool_choice"), dict):
        body["tool_choice"] = _flat(body["tool_choice"])
    if response_format := body.pop("response_format", None):
        body = merged(body, {"text": {"format": _flat(response_format)}})
    body["input"] = [item for message in request.messages for item in _items(message)]
    if request.prefix:
        _ask_for_cache(body, request.prefix)
    return body


def _ask_for_cache(body: dict[str, Any], prefix: Prefix) -> None:
    body.setdefault("prompt_cache_key", prefix.key[:_KEY_CHARS])
    # Models that charge for cache writes have these options in their profile, set to write nothing.
    if "prompt_cache_options" not in body:
        return
    if prefix.tail:
        # An assistant's text takes no mark, but is part of the tail.
        said = [item for item in body["input"] if item.get("role")]
        contents = [
            [*parts_of(item["content"])] if item["role"] == "assistant" else item["content"] for item in said
        ]
        mark_shared_end(contents, prefix.tail, {"prompt_cache_breakpoint": {"mode": "explicit"}})
    else:
        body["prompt_cache_options"] = {**body["prompt_cache_options"], "mode": "implicit"}


def _flat(value: Block) -> Block:
    """Move up the fields that Chat Completions nests under the name of an object's type."""
    kind = value.get("type", "")
    flat = {"type": kind, **value[kind]} if isinstance(value.get(kind), dict) else value
    return {**flat, "tools": [_flat(tool) for tool in flat["tools"]]} if kind == "allowed_tools" else flat


def _tool(tool: Block) -> Block:
    # By default, `strict` is on here and off in Chat Completions.
    defaults = {"strict": False, "parameters": {"type": "object", "properties": {}}}
    return {**defaults, **_flat(tool)} if "function" in tool else _flat(tool)


def _items(message: Message) -> list[Block]:
    role, content = message.get("role"), message.get("content")
    if role is None:  # already an item
        return [message]
    if role == "assistant":
        return _assistant(message)
    if (original := verbatim(message, "responses")) is not None:
        return list(original)
    if role == "tool":
        output = _parts(content) if isinstance(content, list) else content or ""
        return [{"type": "function_call_output", "call_id": message.get("tool_call_id"), "output": output}]
    return [{"role": role, "content": _parts(content)}]


def _assistant(message: Message) -> list[Block]:
    entries = message.get("reasoning_items") or []
    if original := verbatim(message, "responses"):
        if not any(map(_is_reasoning, entries)):
            return [_unlinked(item) for item in original if not _is_reasoning(item)]
        if any(map(_is_reasoning, original)):  # otherwise the proxy has restored it from memory
            return list(original)
    if not all(entry.get("encrypted_content") for entry in entries if entry.get("type") == "reasoning"):
        entries = []  # the provider would look for a stored copy
    items = [_restored(entry) for entry in in_order(message, entries)]
    while items and items[-1].get("type") == "reasoning":  # refused without the item that followed it
        items.pop()
    return items


def _is_reasoning(item: Block) -> bool:
    return item.get("type") == "reasoning"


def _unlinked(item: Block) -> Block:
    """Remove the id of a message or a call. With one, it is refused without its reasoning."""
    linked = item.get("type") in ("message", "function_call", "custom_tool_call")
    return {key: value for key, value in item.items() if not (linked and key == "id")}


def _restored(entry: Block) -> Block:
    """Return an entry as an item. It has an id only if its placeholder, and so its reasoning, was kept."""
    kept = {key: value for key, value in entry.items() if key not in ("span", "text", "tool_call")}
    if call := entry.get("tool_call"):
        function = call.get("function") or {}
        named = {"name": function.get("name"), "arguments": function.get("arguments") or "{}"}
        return {**kept, "type": "function_call", "call_id": call.get("id"), **named}
    if "span" not in entry:
        return entry
    if "id" not in entry:
        return {**kept, "role": "assistant", "content": entry["text"]}
    content = [{"type": "output_text", "text": entry["text"], "annotations": []}]
    return {**kept, "role": "assistant", "status": "completed", "content": content}


def _parts(content: Any) -> list[Block]:
    return [_part(part) for part in parts_of(content)]


def _part(part: Block) -> Block:
    kind = part.get("type")
    kept = {key: part[key] for key in ("prompt_cache_breakpoint",) if key in part}
    if kind == "text":
        return {"type": "input_text", "text": part.get("text") or "", **kept}
    if kind == "image_url":
        image = (
            part["image_url"] if isinstance(part.get("image_url"), dict) else {"url": part.get("image_url")}
        )
        return {
            "type": "input_image",
            "image_url": image.get("url"),
            "detail": image.get("detail") or "auto",
            **kept,
        }
    if kind == "file":
        return {"type": "input_file", **(part.get("file") or {}), **kept}
    return part


WIRE = Wire("/responses", chat.WIRE.headers, _body, ResponsesDecoder)
