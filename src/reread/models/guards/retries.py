"""Try again what can succeed, and never what cannot."""

import asyncio
import random
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from reread.errors import ModelError
from reread.models.protocol import Event, Failed, Request, Restart, Wrapper

_LONGEST_BACKOFF = 60.0
LONGEST_RETRY_AFTER = 600.0
_PAID_ATTEMPTS = 3  # a reply that breaks off has been paid for, so it gets fewer tries


class Retrying(Wrapper):
    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        paid = 0
        for attempt in range(1, self.profile.attempts + 1):
            again: list[int] = []
            wait, lost = 0.0, False
            async with aclosing(self.inner.stream(request)) as events:
                async for event in events:
                    if isinstance(event, Failed) and (delay := self._delay(event.error, attempt)) is not None:
                        lost = lost or event.usage.input + event.usage.output > 0
                        if paid + lost < _PAID_ATTEMPTS:
                            again.append(event.sample)
                            wait = wait or delay
                            reason = f"{event.error} Trying again in {wait:.1f} s."
                            event = Restart(reason, event.usage, event.sample, event.error)
                    yield event
            if not again:
                return
            paid += lost
            await asyncio.sleep(wait)
            request = replace(request, samples=tuple(again))

    def _delay(self, error: ModelError, attempt: int) -> float | None:
        """Seconds to wait, or None to give up."""
        asked = error.retry_after
        if not error.transient or attempt == self.profile.attempts or (asked or 0) > LONGEST_RETRY_AFTER:
            return None
        backoff = min(_LONGEST_BACKOFF, self.profile.backoff * 2.0 ** (attempt - 1))
        return max(asked or 0.0, backoff * random.uniform(0.5, 1.0))
