"""Return memory to the system after a burst. This affects the whole process, so a mounted proxy skips it."""

import asyncio
import ctypes
import gc
import sys
import time

SECONDS = 3.0
_LEAST_WORK = 0.05  # CPU seconds since the last trim


async def trim_periodically() -> None:
    """A failed call's traceback holds its prompt in a cycle, and Python collects by count, not by size.
    glibc then keeps what was freed until it is asked for it."""
    gc.freeze()  # objects from start-up are never freed, so the collector need not scan them
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None
    trimmed = time.process_time()
    while True:
        await asyncio.sleep(SECONDS)
        if time.process_time() - trimmed > _LEAST_WORK:
            gc.collect()
            if trim:
                trim(0)
            trimmed = time.process_time()
