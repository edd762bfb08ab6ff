"""Turn a request for several samples into the requests that the provider takes."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace

from reread.models.protocol import Event, Model, Request, Wrapper
from reread.support.json_text import digest


class FanOut(Wrapper):
    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        samples = request.samples
        if not request.digest and (request.prefix or len(samples) > 1):
            request = replace(request, digest=digest(request.messages))
        size = (self.profile.slots or len(samples)) if self.profile.fan_out == "n" else 1
        if request.relay:
            size = len(samples)
        parts = [replace(request, samples=samples[i : i + size]) for i in range(0, len(samples), size)]
        stream = self.inner.stream(parts[0]) if len(parts) == 1 else _interleave(self.inner, parts)
        async with aclosing(stream) as events:
            async for event in events:
                yield event


async def _interleave(model: Model, requests: Sequence[Request]) -> AsyncGenerator[Event, None]:
    """Yield the requests' events as they come. If one request raises, the others still finish."""
    queue: asyncio.Queue[Event | None] = asyncio.Queue()

    async def pump(request: Request) -> None:
        try:
            async with aclosing(model.stream(request)) as events:
                async for event in events:
                    queue.put_nowait(event)
        finally:
            queue.put_nowait(None)

    tasks = [asyncio.create_task(pump(request)) for request in requests]
    try:
        for _ in tasks:
            while (event := await queue.get()) is not None:
                yield event
    finally:
        for task in tasks:
            task.cancel()
        results = await asyncio.gather(*tasks, return_exceptions=True)
    for result in results:
        if isinstance(result, Exception):
            raise result
