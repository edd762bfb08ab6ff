"""Join the pieces of a body that arrived together.

The HTTP client gives one piece for each chunk that the server framed, which is one for each token. Passing
them on singly costs more than reading them.
"""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

_MOST_AHEAD = 1 << 18  # bytes read before the consumer has asked for them


async def read_ahead(pieces: AsyncGenerator[bytes, None]) -> AsyncGenerator[bytes, None]:
    """Yield all that has arrived. A task reads ahead until it has to wait, so nothing is delayed."""
    buffer, arrived, taken = bytearray(), asyncio.Event(), asyncio.Event()

    async def read() -> None:
        try:
            async with aclosing(pieces):
                async for piece in pieces:
                    buffer.extend(piece)
                    arrived.set()
                    if len(buffer) > _MOST_AHEAD:
                        taken.clear()
                        await taken.wait()
        finally:
            arrived.set()

    reader = asyncio.create_task(read())
    try:
        while buffer or not reader.done():
            if not buffer:
                arrived.clear()
                await arrived.wait()
                continue
            data = bytes(buffer)
            buffer.clear()
            taken.set()
            yield data
        reader.result()
    finally:
        if reader.cancel():
            await asyncio.wait([reader])
        if not reader.cancelled():
            reader.exception()  # An error after the consumer has left is ignored.
