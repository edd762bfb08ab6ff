"""Mark the end of a shared prefix, for providers that cache a prompt only on request."""

from collections.abc import Sequence

from reread.models.fields import cache_marks, wants_hour_long_cache
from reread.models.profile import Profile
from reread.models.protocol import THINKING_BLOCKS, Request
from reread.models.wires.blocks import Block

_MOST_MARKS = 4


def add_cache_control(profile: Profile, request: Request, contents: Sequence[list[Block]]) -> None:
    """Add Anthropic's kind of mark. A cache write costs extra, so only a reused prefix gets one."""
    if request.prefix and len(cache_marks(profile, request)) < _MOST_MARKS:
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
