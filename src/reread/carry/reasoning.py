"""Read and remove an assistant message's reasoning, in every form that providers give it.

Think tags are read by the same rules as in `ThinkSplitter`, which is too slow for a long history.
`preopened` means that the chat template may have opened the tag, so that only `</think>` is in the text.
"""

import re
from typing import Any

from reread.models.protocol import THINKING_BLOCKS, Message
from reread.models.think_tags import CLOSE, TAGS, lone_closing_tag

TEXT_KEYS = ("reasoning_content", "reasoning")
# These values are signed or encrypted, so each is sent back unchanged or removed whole.
OPAQUE_KEYS = ("reasoning_details", "thinking_blocks", "reasoning_items")
SIGNATURE_KEY = "extra_content"  # Gemini puts its signature here, on a message or on a tool call.
REASONING_KEYS = frozenset({*TEXT_KEYS, *OPAQUE_KEYS, SIGNATURE_KEY})

_OPENING = re.compile(rf"\s*({'|'.join(map(re.escape, TAGS))})")
_TAG = re.compile("|".join(map(re.escape, [*TAGS, *TAGS.values()])))


def reasoning_text(message: Message, preopened: bool = True) -> str:
    """Return the readable reasoning, raw or summarised. Text that is under two keys counts once."""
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
        return thinking or _tagged_reasoning(_leading_text(content), False)
    return _tagged_reasoning(content or "", preopened and not _has_reasoning_field(message))


def without_reasoning(message: Message, preopened: bool = True) -> Message:
    """Return a copy that keeps the visible content, the tool calls and every unknown field."""
    bare = dict(message)
    remove_reasoning(bare, preopened)
    return bare


def remove_reasoning(message: Message, preopened: bool) -> None:
    """Remove the reasoning in place. Nested values are shared with the caller, so they are replaced."""
    content, calls = message.get("content"), message.get("tool_calls")
    preopened_here = preopened
    if not REASONING_KEYS.isdisjoint(message):
        if content and _has_reasoning_field(message):
            preopened_here = False
        for key in REASONING_KEYS.intersection(message):
            if key == SIGNATURE_KEY:
                _remove_signature(message)
            else:
                del message[key]
        if content is None and not calls:
            message["content"] = ""  # Providers refuse a message with neither content nor calls.

    if type(content) is list:
        message["content"] = _visible_parts(content)
    elif content and "<" in content:
        if (visible := plainly_visible(content, preopened_here)) is None:
            visible = visible_text(content, preopened_here)
            if preopened and "<" in visible and visible_text(visible, True) != visible:
                # The visible text looks like reasoning. A blank field stops a second call from removing it.
                message[TEXT_KEYS[0]] = ""
        message["content"] = visible

    for call in calls or ():
        if SIGNATURE_KEY in call:
            message["tool_calls"] = [_remove_signature(dict(each)) for each in message["tool_calls"]]
            break


def visible_text(text: str, preopened: bool) -> str:
    """Return the text that follows the think blocks at its start."""
    opening = _OPENING.match(text)
    position = 0
    if not opening and preopened and (tag := lone_closing_tag(text)):
        position = tag.end()
        opening = _OPENING.match(text, position)
    while opening:
        closing = TAGS[opening[1]]
        end = text.find(closing, position)
        if end < 0:
            if text.startswith(" ", opening.end()):  # The tag is only mentioned: "<think> is a tag".
                break
            return ""  # The reply was cut off while thinking.
        position = end + len(closing)
        opening = _OPENING.match(text, position)
    return text[position:].lstrip() if position else text


def plainly_visible(text: str, preopened: bool) -> str | None:
    """This is a fast path of `visible_text` for one think block and no other "<". Others give None."""
    end = text.find("<", 1)
    if text[end : end + 8] != CLOSE:
        return None
    opened = text[:7] == "<think>"
    if not opened and not (preopened and text[end - 1] == "\n" and text[0] != "<" and "`" not in text):
        return None
    return None if "<" in (rest := text[end + 8 :]) else rest.lstrip()


def _tagged_reasoning(text: str, preopened: bool) -> str:
    pieces = _TAG.split(text[: len(text) - len(visible_text(text, preopened))])
    return "\n".join(filter(None, map(str.strip, pieces)))


def _has_reasoning_field(message: Message) -> bool:
    """If the server separated the reasoning, a lone closing tag in the content is visible text."""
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
    visible = [part for part in parts if part.get("type") not in THINKING_BLOCKS]
    if not visible or "text" not in visible[0]:
        return visible
    while "<" in (text := _leading_text(visible)) and text != (shown := visible_text(text, False)):
        visible[:1] = [{**visible[0], "text": shown}] if shown else []
    return visible


def _remove_signature(holder: dict[str, Any]) -> dict[str, Any]:
    """Remove Gemini's signature from a message or a tool call, and any dict that this leaves empty."""
    extra = holder.get(SIGNATURE_KEY)
    if isinstance(extra, dict) and isinstance(extra.get("google"), dict):
        google = {key: value for key, value in extra["google"].items() if key != "thought_signature"}
        holder[SIGNATURE_KEY] = extra = {**extra, "google": google}
        if not google:
            del extra["google"]
        if not extra:
            del holder[SIGNATURE_KEY]
    return holder
