"""Decide when the next problem may start, and tell how far the run has come."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterable
from dataclasses import dataclass
from typing import Any

from reread.models.guards.budget import Budget

Work = Callable[[], Coroutine[Any, Any, None]]
_SAFETY = 2  # a problem may cost this many times the mean so far


@dataclass(frozen=True)
class Progress:
    done: int  # answers, with those of earlier commands
    planned: int
    failed: int  # in this command
    cost_usd: float | None  # likewise
    seconds_left: float | None


class Meter:
    def __init__(self, done: int, planned: int, budget: Budget, *, priced: bool) -> None:
        self._priced = priced
        self._before, self._planned, self._budget = done, planned, budget
        self._done = self._failed = 0
        self._started = time.monotonic()

    def count(self, *, failed: bool) -> None:
        self._done += 1
        self._failed += failed

    def read(self) -> Progress:
        done = self._before + self._done
        left = (
            (time.monotonic() - self._started) / self._done * (self._planned - done) if self._done else None
        )
        cost = self._budget.cost_usd if self._priced else None
        return Progress(done, self._planned, self._failed, cost, left)


async def run_paced(works: Iterable[Work], width: int, budget: Budget, dearest_call: float) -> None:
    """Run up to `width` at once. After an error none starts, and those under way end before it is raised.

    Under a spending cap, one starts only if what is left should finish all that are then running. So the
    cap leaves whole problems, and not the halves of many.
    """
    running: set[asyncio.Task[None]] = set()
    errors: list[BaseException] = []
    opening, finished = budget.left, 0

    def has_room() -> bool:
        if len(running) >= width:
            return False
        if budget.limit is None or not dearest_call:
            return True
        if not finished:  # the first runs alone, to show what one costs
            return False
        each = (opening - budget.left) / finished
        return _SAFETY * each * (len(running) + 1) + dearest_call <= budget.left

    async def wait_for_one() -> None:
        nonlocal finished
        ended, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
        running.difference_update(ended)
        errors.extend(error for task in ended if (error := task.exception()))
        if budget.left < opening:  # stored calls say nothing about the price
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
