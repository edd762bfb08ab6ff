"""Keep a call's output limit inside the window, since some providers count it against the window."""

import math
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from reread.models.profile import Profile
from reread.models.protocol import Event, Failed, Notice, Request, Wrapper
from reread.models.tokens import prompt_tokens, room_left

LEAST_OUTPUT = 256  # a call that may write less is not worth its prompt
AMPLE_OUTPUT = 32_768  # enough for a reply: the paper's rereads averaged up to 28,000 tokens
_LARGEST_DEFAULT_OUTPUT = 131_072  # what a provider may assume when no limit is sent
_REFITS = 2


def output_room(request: Request, profile: Profile) -> float:
    """Return the tokens that the prompt leaves for the reply."""
    if profile.window is None:
        return math.inf
    # Even a reported size has the estimate of a trace block added to it.
    margin_share = 1 / 2 if request.input_tokens is None else 1 / 8
    room = room_left(profile.window, prompt_tokens(request, profile), margin_share)
    return max(room, min(LEAST_OUTPUT, profile.window // 16), 1)


class OutputLimited(Wrapper):
    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        profile = self.profile
        limit = (
            request.max_output
            or profile.output_limit
            or profile.default_output
            or min(profile.max_output or 0, _LARGEST_DEFAULT_OUTPUT)
        )
        room = output_room(request, profile) if limit else math.inf
        refits = 0
        if limit >= room:
            request, refits = replace(request, max_output=int(room)), _REFITS
            # A local engine's window is sized for the prompt, so a lower limit is expected there.
            if room < min(limit, AMPLE_OUTPUT) and not profile.slots:
                rounded = 1 << int(room).bit_length()  # Rounding gives an agent's steps the same warning.
                yield Notice(f"The window of {profile.name} leaves under {rounded:,} tokens for a reply.")
        while True:
            async with aclosing(self.inner.stream(request)) as events:
                async for event in events:
                    # The room was only an estimate, and a request refused as too long costs nothing.
                    if refits and room > LEAST_OUTPUT and _is_refused_as_too_long(event):
                        break
                    refits = 0
                    yield event
                else:
                    return
            refits, room = refits - 1, max(LEAST_OUTPUT, room // 3)
            request = replace(request, max_output=int(room))


def _is_refused_as_too_long(event: Event) -> bool:
    return isinstance(event, Failed) and event.error.may_be_overflow and not event.usage.input
