"""Retry the failures that may pass on their own."""

import asyncio
import random
from collections import Counter
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from reread.models.failures import UnreadableReplyError
from reread.models.protocol import Event, Failed, Notice, Request, Restart, Wrapper

LONGEST_RETRY_AFTER = 600.0
_LONGEST_BACKOFF = 60.0
_NOTICEABLE_WAIT = 2.0  # seconds


class Retrying(Wrapper):
    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        failures = Counter[str]()
        warned = False
        while True:
            samples: list[int] = []
            counted = set[str]()
            wait = 0.0
            async with aclosing(self.inner.stream(request)) as events:
                async for event in events:
                    if isinstance(event, Failed) and event.error.transient:
                        counted.update(_counts_as(event))
                        if (delay := self._delay(event, failures + Counter(counted))) is not None:
                            samples.append(event.sample)
                            wait = wait or delay
                            reason = f"{event.error} Trying again in {wait:.1f} s."
                            event = Restart(reason, event.usage, event.sample, event.error)
                    yield event
            if not samples:
                return
            if "rate_limit" in counted and wait >= _NOTICEABLE_WAIT and not warned:
                warned = True
                yield Notice(f"{self.profile.name} is limiting the rate of calls, so reread is waiting.")
            failures.update(counted)
            await asyncio.sleep(wait)
            request = replace(request, samples=tuple(samples))

    def _delay(self, failed: Failed, failures: Counter[str]) -> float | None:
        """Return the seconds to wait before the next attempt, or None to give up."""
        attempts = self.profile.attempts
        # Rate limits are counted by the minute. By default, the waits between nine attempts last longer.
        limits = {"rate_limit": 2 * attempts - 1, "other": attempts, "paid": 3, "unreadable": 2}
        asked = failed.error.retry_after or 0.0
        if asked > LONGEST_RETRY_AFTER or any(failures[name] >= limit for name, limit in limits.items()):
            return None
        doublings = min(failures["rate_limit"] + failures["other"] - 1, 32)
        backoff = min(_LONGEST_BACKOFF, self.profile.backoff * 2.0**doublings)
        return max(asked, backoff * random.uniform(0.5, 1.0))


def _counts_as(failed: Failed) -> list[str]:
    """Name the limits on attempts that this failure counts against."""
    names = ["rate_limit" if failed.error.kind == "rate_limit" else "other"]
    if failed.usage.input or failed.usage.output:
        names.append("paid")
    if isinstance(failed.error, UnreadableReplyError):
        names.append("unreadable")
    return names
