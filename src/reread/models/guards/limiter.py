"""Limit the calls in flight, and adapt the limit to the provider's 429s."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing

from reread.models.protocol import Event, Failed, Model, Reply, Request, Wrapper


class Limiter:
    """Halves on a 429, once for all the calls that were then in flight, and creeps back up to `most`."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.limit = float(most)
        self._running = 0
        self._era = 0
        self._waiters: deque[asyncio.Future[None]] = deque()

    async def acquire(self) -> int:
        """Wait for a place, in order of arrival. The result goes to `slow_down`."""
        place = asyncio.get_running_loop().create_future()
        self._waiters.append(place)
        self._admit()
        try:
            await place
        except asyncio.CancelledError:
            if not place.cancelled():
                self.release()
            raise
        return self._era

    def release(self) -> None:
        self._running -= 1
        self._admit()

    def slow_down(self, era: int) -> None:
        if era == self._era:
            self._era += 1
            self.limit = max(1.0, min(self.limit, self._running) / 2)

    def speed_up(self) -> None:
        self.limit = min(self.most, self.limit + 0.5 / self.limit)

    def _admit(self) -> None:
        while self._waiters and self._running < int(self.limit):
            if not (place := self._waiters.popleft()).done():
                self._running += 1
                place.set_result(None)


class Limited(Wrapper):
    def __init__(self, inner: Model, limiter: Limiter) -> None:
        super().__init__(inner)
        self._limiter = limiter

    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        era = await self._limiter.acquire()
        try:
            async with aclosing(self.inner.stream(request)) as events:
                async for event in events:
                    if isinstance(event, Reply):
                        self._limiter.speed_up()
                    elif isinstance(event, Failed) and event.error.kind == "rate_limit":
                        self._limiter.slow_down(era)
                    yield event
        finally:
            self._limiter.release()
