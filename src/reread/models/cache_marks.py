"""Mark the end of a shared prefix, for providers that cache a prompt only on request."""

from collections.abc import Mapping, Sequence
from typing import Any

from reread.models.fields import request_fields
from reread.models.profile import Profile
from reread.models.protocol import THINKING_BLOCKS, Request

Block = dict[str, Any]
_MOST_MARKS = 4


def _marks(profile: Profile, request: Request) -> list[Any]:
    """Return the `cache_control` marks that the caller has put anywhere in the request."""
    fields = request_fields(profile, request)
    holders = [fields, *(fields.get("tools") or ()), *request.messages]
    for message in request.messages:
        if isinstance(content := message.get("content"), list):
            holders += content
    return [mark for holder in holders if isinstance(holder, dict) and (mark := holder.get("cache_control"))]


def wants_hour_long_cache(profile: Profile, request: Request) -> bool:
    """Say whether the request asks for cache writes that last an hour, which cost more."""
    marks = [*_marks(profile, request), request_fields(profile, request).get("prompt_cache_options")]
    return any(isinstance(mark, Mapping) and mark.get("ttl") == "1h" for mark in marks)


def add_cache_control(profile: Profile, request: Request, contents: Sequence[list[Block]]) -> None:
    """Add Anthropic's kind of mark. A cache write costs extra, so only a reused prefix gets one."""
    if request.prefix and len(_marks(profile, request)) < _MOST_MARKS:
        # A five-minute mark is refused if a one-hour mark comes after it.
        lifetime = {"ttl": "1h"} if wants_hour_long_cache(profile, request) else {}
        mark_shared_end(contents, request.prefix.tail, {"cache_control": {"type": "ephemeral", **lifetime}})


def mark_shared_end(contents: Sequence[list[Block]], tail: int, marker: Block) -> None:
    """Add `marker` to the block that ends `tail` characters before the end, splitting one if need be.

    The lists are changed, but no block is: they may be the caller's.
    """
    for blocks in reversed(contents):
        for index, block in reversed(list(enumerate(blocks))):
            text = block.get("text", "")
            shared = len(text) - tail
            # Blank text is refused, so a split may not leave any on either side.
            if tail and shared > 0 and not text[shared:].strip():
                tail = 0
            if not tail and block["type"] not in THINKING_BLOCKS:
                blocks[index] = {**marker, **block}
                return
            if shared > 0 and (head := text[:shared]) and not head.isspace():
                blocks[index : index + 1] = [
                    {**block, "text": head, **marker},
                    {**block, "text": text[shared:]},
                ]
                return
            tail = max(-shared, 0)
