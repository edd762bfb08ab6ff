"""Write a conversation as a problem, so that its last episode can be reread.

The conversation is sent as one user message, with no tools. So no tool can run again, no provider is
asked for a `tool_choice` that it lacks, and no signed reasoning is sent after a prefix that has changed.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from reread.carry import episode_start, without_reasoning
from reread.method.layout import GAP
from reread.method.problem import MessageContent, Problem
from reread.models.protocol import SYSTEM_ROLES, Message
from reread.prompts import Prompts, escape_closing_tags

Piece = str | dict[str, Any]


def episode_problem(messages: Sequence[Message], prompts: Prompts, preopened: bool) -> Problem:
    messages = [without_reasoning(m, preopened) if m.get("role") == "assistant" else m for m in messages]
    start = episode_start(messages)
    request = messages[start].get("content") or ""
    earlier = list(_transcript(messages[:start]))
    # The request itself goes last, so its place in a longer conversation is only marked.
    mark = '<entry kind="current request"/>\n' if earlier else ""
    record = [*earlier, mark, *_transcript(messages[start + 1 :])]
    return Problem(
        context=_content([prompts["episode_record"] + GAP, *record, "\n"]),
        question=_content([prompts["episode_request"] + GAP, *_pieces(request)]),
        system=tuple(message for message in messages if message.get("role") in SYSTEM_ROLES),
        effort_in="system",
    )


def _transcript(messages: Sequence[Message]) -> Iterator[Piece]:
    """Write the messages as a transcript, with each result next to its call."""
    calls: dict[str, Any] = {}
    for message in messages:
        role = message.get("role")
        if role == "assistant":
            calls = {call.get("id", ""): call.get("function", {}) for call in message.get("tool_calls") or ()}
        if role == "tool":
            call = calls.get(message.get("tool_call_id", ""), {})
            yield from _entry("call", f"{call.get('name', '')} {call.get('arguments', '')}")
            yield from _entry("result", message.get("content") or "")
        elif role in ("user", "assistant") and message.get("content"):
            yield from _entry(role, message["content"])


def _entry(kind: str, content: MessageContent) -> Iterator[Piece]:
    yield f'<entry kind="{kind}">\n'
    for piece in _pieces(content):
        # A result is untrusted text, and must not be able to pose as the user.
        yield escape_closing_tags(piece, "entry") if isinstance(piece, str) else piece
    yield "\n</entry>\n"


def _pieces(content: MessageContent) -> list[Piece]:
    if not isinstance(content, list):
        return [str(content)]
    return [part.get("text", "") if part.get("type") == "text" else part for part in content]


def _content(pieces: Sequence[Piece]) -> MessageContent:
    """Join the pieces as text, or as a list of parts if one is an image or another attachment."""
    parts: list[dict[str, Any]] = []
    for is_text, run in groupby(pieces, lambda piece: isinstance(piece, str)):
        if is_text:
            parts.append({"type": "text", "text": "".join(map(str, run))})
        else:
            parts += [part for part in run if isinstance(part, dict)]
    return str(parts[0]["text"]) if len(parts) == 1 else parts
