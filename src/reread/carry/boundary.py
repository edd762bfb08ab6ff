"""Where an episode begins. It runs from one real user turn to the next."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from reread.models.protocol import Message

BoundaryTest = Callable[[Message], bool]
"""Given a user-role message, says whether it opens a new episode."""

# The tags in which agent harnesses wrap what they add to a conversation in the user's name.
_INJECTED = re.compile(
    r"\s*<(system[-_]reminder|environment_details|tool_response|tool_result|function_results)(?:\s[^<>]*)?>"
)


def episode_start(messages: Sequence[Message], is_boundary: BoundaryTest | None = None) -> int:
    """The index of the user turn that opened the current episode; 0 where there is none."""
    opens = is_boundary or is_user_turn
    for index in range(len(messages) - 1, -1, -1):
        if messages[index].get("role") == "user" and opens(messages[index]):
            return index
    return 0


def is_user_turn(message: Message) -> bool:
    """False for a user-role message that holds nothing but tool results and injected reminders."""
    content = message.get("content")
    if isinstance(content, list) and content:
        return not all(_is_injected_part(part) for part in content)
    return not (isinstance(content, str) and _is_injected_text(content))


def _is_injected_part(part: dict[str, Any]) -> bool:
    text = part.get("text")
    if isinstance(text, str):
        return not text.strip() or _is_injected_text(text)
    return part.get("type") == "tool_result"


def _is_injected_text(text: str) -> bool:
    position = 0
    while opening := _INJECTED.match(text, position):
        closing = f"</{opening[1]}>"
        end = text.find(closing, opening.end())
        if end < 0:
            return False
        position = end + len(closing)
    return position > 0 and not text[position:].strip()
