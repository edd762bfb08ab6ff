"""Read the parts of a Chat Completions message: its content and its tool calls."""

import uuid
from typing import Any

from reread.models.protocol import Message
from reread.support.json_text import loads


def parts_of(content: Any) -> list[dict[str, Any]]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content or ())


def text_of(message: Message) -> str:
    parts = (part for part in parts_of(message.get("content")) if isinstance(part, dict))
    return "".join(part.get("text") or part.get("refusal") or "" for part in parts)


def new_call_id() -> str:
    return f"call_{uuid.uuid4().hex[:24]}"


def parsed_arguments(arguments: Any) -> dict[str, Any] | None:
    """Return a tool call's arguments, or None if they are not a JSON object."""
    try:
        value = loads(arguments) if isinstance(arguments, str) else arguments
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def tool_input(arguments: Any) -> dict[str, Any]:
    """Return a call's arguments as an object. Anything else is wrapped, so that the model still sees it."""
    parsed = parsed_arguments(arguments)
    return {"invalid_arguments": arguments} if parsed is None else parsed
