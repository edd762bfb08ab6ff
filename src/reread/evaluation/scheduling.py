"""Decide when the next problem may start."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from typing import Any

from reread.models.guards.budget import Budget

Work = Callable[[], Coroutine[Any, Any, None]]
_SAFETY = 2  # A problem may cost this many times the mean so far.


async def run_in_parallel(works: Iterable[Work], width: int, budget: Budget, worst_call: float) -> None:
    """Run up to `width` at once. After an error none starts, and those under way end before it is raised.

    Under a spending cap, a problem starts only if the money that is left should finish it and all that are
    running. So the cap leaves few problems half done.
    """
    running: set[asyncio.Task[None]] = set()
    errors: list[BaseException] = []
    opening, finished = budget.left, 0

    def has_room() -> bool:
        if len(running) >= width:
            return False
        if budget.limit is None or not worst_call:
            return True
        if not finished:  # The first problem runs alone, to show what one costs.
            return False
        each = (opening - budget.left) / finished
        return _SAFETY * each * (len(running) + 1) + worst_call <= budget.left

    async def wait_for_one() -> None:
        nonlocal finished
        ended, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
        running.difference_update(ended)
        errors.extend(error for task in ended if (error := task.exception()))
        if budget.left < opening:  # Replayed calls say nothing about the price.
            finished += len(ended)

    try:
        for work in works:
            while running and not errors and not has_room():
                await wait_for_one()
            if errors:
                break
            running.add(asyncio.create_task(work()))
        while running:
            await wait_for_one()
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
    if errors:
        raise errors[0]
