"""Limit the calls in flight, and adapt the limit to the provider's 429s."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing

from reread.models.protocol import Event, Failed, Model, Reply, Request, Wrapper


class Limiter:
    """The limit halves on a 429, once for all calls then in flight, and slowly rises again to `most`."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.limit = float(most)
        self._running = 0
        self._generation = 0
        self._waiters: deque[asyncio.Future[None]] = deque()

    async def acquire(self) -> int:
        """Wait for a slot, in order of arrival. Return the generation that `slow_down` takes."""
        slot = asyncio.get_running_loop().create_future()
        self._waiters.append(slot)
        self._admit()
        try:
            await slot
        except asyncio.CancelledError:
            if not slot.cancelled():
                self.release()
            raise
        return self._generation

    def release(self) -> None:
        self._running -= 1
        self._admit()

    def slow_down(self, generation: int) -> None:
        if generation == self._generation:
            self._generation += 1
            self.limit = max(1.0, min(self.limit, self._running) / 2)

    def speed_up(self) -> None:
        self.limit = min(self.most, self.limit + 0.5 / self.limit)

    def _admit(self) -> None:
        while self._waiters and self._running < int(self.limit):
            if not (slot := self._waiters.popleft()).done():
                self._running += 1
                slot.set_result(None)


class Limited(Wrapper):
    def __init__(self, inner: Model, limiter: Limiter) -> None:
        super().__init__(inner)
        self._limiter = limiter

    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        generation = await self._limiter.acquire()
        try:
            async with aclosing(self.inner.stream(request)) as events:
                async for event in events:
                    if isinstance(event, Reply):
                        self._limiter.speed_up()
                    elif isinstance(event, Failed) and event.error.kind == "rate_limit":
                        self._limiter.slow_down(generation)
                    yield event
        finally:
            self._limiter.release()
