"""Read and remove an assistant message's reasoning, in every form that providers give it."""

from typing import Any

from reread.carry.inline import inline_reasoning, plainly_visible, visible_text
from reread.models.protocol import Message

TEXT_KEYS = ("reasoning_content", "reasoning")
# Signed or encrypted, so each is returned exactly or removed whole.
OPAQUE_KEYS = ("reasoning_details", "thinking_blocks", "reasoning_items")
_KEYS = frozenset({*TEXT_KEYS, *OPAQUE_KEYS, "extra_content"})
THINKING_BLOCKS = ("thinking", "redacted_thinking")


def reasoning_text(message: Message, preopened: bool = True) -> str:
    """The reasoning that can be read, raw or summarised. Text given under two keys counts once."""
    for key in TEXT_KEYS:
        if (text := message.get(key)) and isinstance(text, str):
            return text
    content = message.get("content")
    if message.get("type") == "reasoning":
        return _readable(content) or _readable(message.get("summary"))
    for key in OPAQUE_KEYS:
        if text := _readable(message.get(key)):
            return text
    if isinstance(content, list):
        thinking = _readable([part for part in content if part.get("type") in THINKING_BLOCKS])
        return thinking or inline_reasoning(_leading_text(content), False)
    return inline_reasoning(content or "", preopened and not _is_parsed(message))


def without_reasoning(message: Message, preopened: bool = True) -> Message:
    """A copy with the visible content, the tool calls and every unknown field, but no reasoning."""
    bare = dict(message)
    remove_reasoning(bare, preopened)
    return bare


def remove_reasoning(message: Message, preopened: bool) -> None:
    """`without_reasoning` in place. Values inside the message are replaced, never changed."""
    content, calls = message.get("content"), message.get("tool_calls")
    preopened_here = preopened
    if not _KEYS.isdisjoint(message):
        if content and _is_parsed(message):
            preopened_here = False
        for key in _KEYS.intersection(message):
            if key == "extra_content":
                _unsign(message)
            else:
                del message[key]
        if content is None and not calls:
            message["content"] = ""  # providers refuse a message that holds nothing

    if type(content) is list:
        message["content"] = _visible_parts(content)
    elif content and "<" in content:
        if (visible := plainly_visible(content, preopened_here)) is None:
            visible = visible_text(content, preopened_here)
            if preopened and "<" in visible and visible_text(visible, True) != visible:
                # What is left looks like reasoning but is not. The blank field tells a later pass so.
                message[TEXT_KEYS[0]] = ""
        message["content"] = visible

    for call in calls or ():
        if "extra_content" in call:
            message["tool_calls"] = [_unsign(dict(each)) for each in message["tool_calls"]]
            break


def _is_parsed(message: Message) -> bool:
    """Whether the server split the reasoning off, so that a lone closing tag is the model's visible text."""
    return isinstance(message.get("reasoning_content"), str) or isinstance(message.get("reasoning"), str)


def _readable(blocks: Any) -> str:
    if not isinstance(blocks, list):
        return ""
    found = (b.get("thinking") or b.get("text") or b.get("summary") for b in blocks if isinstance(b, dict))
    return "\n\n".join(filter(None, (text if isinstance(text, str) else _readable(text) for text in found)))


def _leading_text(parts: list[dict[str, Any]]) -> str:
    text = parts[0].get("text") if parts else None
    return text if isinstance(text, str) else ""


def _visible_parts(parts: list[dict[str, Any]]) -> list[dict[str, Any]]:
    visible = []
    for part in parts:
        if part.get("type") not in THINKING_BLOCKS:
            visible.append(part)
    if not visible or "text" not in visible[0]:
        return visible
    while "<" in (text := _leading_text(visible)) and text != (shown := visible_text(text, False)):
        visible[:1] = [{**visible[0], "text": shown}] if shown else []
    return visible


def _unsign(holder: dict[str, Any]) -> dict[str, Any]:
    """Take Gemini's signature from a message or tool call, with the shells that held nothing else."""
    extra = holder.get("extra_content")
    if isinstance(extra, dict) and isinstance(extra.get("google"), dict):
        google = {key: value for key, value in extra["google"].items() if key != "thought_signature"}
        holder["extra_content"] = extra = {**extra, "google": google}
        if not google:
            del extra["google"]
        if not extra:
            del holder["extra_content"]
    return holder
