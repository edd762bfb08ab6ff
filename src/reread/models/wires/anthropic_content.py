"""Convert Chat Completions messages to the system prompt and turns of Anthropic's Messages API."""

import base64
import binascii
import re
import zlib
from collections.abc import Iterable
from typing import Any

from reread.models.messages import parts_of, tool_input
from reread.models.protocol import SYSTEM_ROLES, THINKING_BLOCKS, Message
from reread.models.wires.blocks import Block, in_order, verbatim

_DATA_URL = re.compile(r"data:([^;,]*)[^,]*,")


def conversation(messages: Iterable[Message]) -> tuple[list[Block], list[Message]]:
    """Return the system blocks and the turns. Every list is new, so the caller may change it."""
    system: list[Block] = []
    turns: list[Message] = []
    for message in messages:
        role, original = message.get("role"), verbatim(message, "anthropic")
        if role in SYSTEM_ROLES and not turns:
            system += _blocks((original or message).get("content"))
            continue
        if original and original["role"] == "system":
            turns.append({**original, "content": parts_of(original["content"])})
            continue
        # A later system message stays in place, as user text: moving it would change every block's prefix.
        speaker = "assistant" if role == "assistant" else "user"
        if role == "assistant":
            blocks = _assistant(message)
        else:
            blocks = [_result(message)] if role == "tool" else _blocks(message.get("content"))
        if turns and turns[-1]["role"] == speaker:
            turns[-1]["content"] += blocks
        elif blocks:
            turns.append({"role": speaker, "content": blocks})
    for turn in turns:
        turn["content"].sort(key=lambda block: block["type"] != "tool_result")  # results must come first
    return system, turns


def _assistant(message: Message) -> list[Block]:
    signed = message.get("thinking_blocks") or []
    blocks = _blocks(message.get("content"))
    original = _blocks((verbatim(message, "anthropic") or {}).get("content"))
    if original and not any(entry.get("type") in THINKING_BLOCKS for entry in signed):
        blocks = [block for block in original if block["type"] not in THINKING_BLOCKS]
    elif any(block["type"] in THINKING_BLOCKS for block in original):
        blocks = original
    elif isinstance(message.get("content"), list) and not any("span" in entry for entry in signed):
        # Native blocks pass through, and win over a second copy of the thinking or of a call.
        native = {block.get("id") for block in blocks}
        calls = [call for call in message.get("tool_calls") or () if call.get("id") not in native]
        has_thinking = any(block["type"] in THINKING_BLOCKS for block in blocks)
        thinking = [] if has_thinking else [entry for entry in signed if entry.get("type") in THINKING_BLOCKS]
        blocks = [*thinking, *blocks, *map(_call, calls)]
    else:
        blocks = [block for entry in in_order(message, signed) for block in _restored(entry)]
    while blocks and blocks[-1]["type"] in THINKING_BLOCKS:  # a turn may not end in thinking
        blocks.pop()
    return blocks


def _restored(entry: Block) -> list[Block]:
    if "span" in entry:
        return _blocks(entry["text"])
    return [_call(entry["tool_call"]) if "tool_call" in entry else entry]


def _call(call: Block) -> Block:
    function = call.get("function") or {}
    named = {"id": _call_id(call.get("id")), "name": function.get("name")}
    return {"type": "tool_use", **named, "input": tool_input(function.get("arguments") or "{}")}


def _result(message: Message) -> Block:
    result = {"type": "tool_result", "tool_use_id": _call_id(message.get("tool_call_id"))}
    content = _blocks(message.get("content"))
    return {
        **result,
        **({"content": content} if content else {}),
        **_only(message, "is_error", "cache_control"),
    }


def _call_id(given: Any) -> str:
    """Replace the characters that Anthropic refuses in other providers' ids, such as `functions.add:0`."""
    safe = re.sub(r"[^a-zA-Z0-9_-]", "_", str(given))
    return safe if safe and safe == given else f"{safe}_{zlib.crc32(ascii(given).encode()):x}"


def _blocks(content: Any) -> list[Block]:
    blocks = map(_block, parts_of(content))
    return [
        block
        for block in blocks
        if block["type"] != "text" or (block["text"] and not block["text"].isspace())
    ]


def _block(part: Block) -> Block:
    kind, kept = part.get("type"), _only(part, "cache_control")
    if kind in ("text", "refusal"):
        return {"type": "text", "text": part.get(kind) or "", **kept, **_only(part, "citations")}
    if kind == "image_url":
        image = part.get("image_url")
        url = image.get("url") if isinstance(image, dict) else image
        return {"type": "image", "source": _source(url or "", "image/png"), **kept}
    if kind == "file":
        file = part.get("file") or {}
        uploaded = {"type": "file", "file_id": file.get("file_id")}
        source = _source(file["file_data"], "application/pdf") if file.get("file_data") else uploaded
        title = {"title": file["filename"]} if file.get("filename") else {}
        return {"type": "document", "source": source, **title, **kept}
    return {"type": kind, **part}


def _source(address: str, usual_type: str) -> Block:
    """`address` is a web address, a data URL, or bare base64."""
    if address.startswith(("http://", "https://")):
        return {"type": "url", "url": address}
    header = _DATA_URL.match(address)
    media_type, data = (header[1], address[header.end() :]) if header else (usual_type, address)
    if media_type.startswith("text/"):
        try:
            return {"type": "text", "media_type": "text/plain", "data": base64.b64decode(data).decode()}
        except (binascii.Error, UnicodeError):
            pass  # the provider's refusal will name the part
    return {"type": "base64", "media_type": media_type, "data": data}


def _only(source: Block, *keys: str) -> Block:
    return {key: source[key] for key in keys if source.get(key)}
