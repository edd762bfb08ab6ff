"""Make the context, the traces and the output fit the window. The context is never cut."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace

from reread.errors import ModelError
from reread.method.trace_block import TraceBlock
from reread.models.guards.budget import output_ceiling
from reread.models.guards.output_limit import AMPLE_OUTPUT, LEAST_OUTPUT
from reread.models.profile import Profile
from reread.models.protocol import Outcome, Reply
from reread.models.tokens import MARGIN, estimate_text, room_left

LEAST_TRACE_CHARS = 40
_MOST_SCALE = 4.0
BLOCK_TOKENS = 100  # the preamble and the tags


@dataclass(frozen=True)
class PromptSize:
    """The tokens of a prompt without its block."""

    estimated: int
    reported: int | None = None
    traces_scale: float | None = None  # the first passes' reported output, over our estimate of it

    @property
    def scale(self) -> float:
        """What to multiply an estimate by, to stay above this model's own count."""
        ratio = max(1.0, (self.reported or 0) / self.estimated, self.traces_scale or 0)
        return min(_MOST_SCALE, ratio) * (1.05 if self.traces_scale else MARGIN)

    def with_block(self, block: str, profile: Profile) -> int:
        return (self.reported or self.estimated) + math.ceil(
            estimate_text(block, profile.digits_per_token) * self.scale
        )


def output_scale(outcomes: Sequence[Outcome], profile: Profile) -> float | None:
    """Traces may be denser than the context. None unless their own token counts were reported."""
    replies = [o for o in outcomes if isinstance(o, Reply) and not (o.usage.estimated or o.summarised)]
    estimate = estimate_text(" ".join(r.reasoning + r.text for r in replies), profile.digits_per_token)
    scale = sum(reply.usage.output for reply in replies) / estimate if estimate else 0
    # A larger scale means that the model wrote reasoning that it did not show.
    return scale if 0 < scale <= _MOST_SCALE else None


def trace_room(profile: Profile, size: PromptSize, max_output: int | None = None) -> float:
    """The tokens left for a block, once the prompt is in and the reply has its share."""
    if profile.window is None:
        return math.inf
    room = room_left(
        profile.window, size.reported or size.estimated, margin_share=0 if size.reported else 1 / 3
    )
    if limit := max_output or profile.output_limit:
        return room - min(limit, room * 3 // 4)
    return room - min(output_ceiling(profile), max(AMPLE_OUTPUT, profile.window // 8), room // 2)


def least_window(profile: Profile, prompt: int, traces: int = 0) -> int:
    """The smallest window worth paying for: the prompt, a short reply and a line of each trace."""
    reply = min(LEAST_OUTPUT, output_ceiling(profile), (profile.window or 0) // 16)
    return prompt + reply + (2 * (BLOCK_TOKENS + traces * LEAST_TRACE_CHARS // 2) if traces else 0)


def fitted(
    block: TraceBlock, profile: Profile, size: PromptSize, max_output: int | None = None
) -> TraceBlock:
    """The block, with one lower cap for all its texts if it would not fit otherwise."""
    room = trace_room(profile, size, max_output)

    def tokens(cap: int) -> float:
        return estimate_text(replace(block, cap=cap).render(), profile.digits_per_token) * size.scale

    if room == math.inf or tokens(block.cap) <= room:
        return block
    caps = range(LEAST_TRACE_CHARS, min(block.cap, max(map(len, block.texts))))
    if not (fitting := bisect_right(caps, room, key=tokens)):
        raise ModelError(
            f"The prompt takes {size.reported or size.estimated:,} of the {profile.window:,} tokens in "
            f"{profile.name}'s window, which leaves no room for traces. Choose a model with a larger window, "
            'or `strategy="first-pass"`.',
            "overflow",
        )
    return replace(block, cap=caps[fitting - 1])


def output_past(trace_chars: int) -> int:
    """Return an output limit that a trace reaches only after it has passed its cap."""
    return trace_chars + 1024
