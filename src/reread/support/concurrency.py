"""Run coroutines together, from blocking code, and beside blocking code."""

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")
Item = TypeVar("Item")


async def all_of(jobs: Iterable[Awaitable[T]]) -> list[T]:
    """Return every job's result. One that raises does not cancel the others, whose calls are paid for."""
    results: list[T] = []
    for result in await asyncio.gather(*jobs, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results


async def few_at_a_time(work: Callable[[Item], Awaitable[T]], items: Iterable[Item], at_once: int) -> list[T]:
    """Return the result of `work` on each item, as `all_of` does, with at most `at_once` running."""
    slots = asyncio.Semaphore(at_once)

    async def in_turn(item: Item) -> T:
        async with slots:
            return await work(item)

    return await all_of(map(in_turn, items))


def run_blocking(job: Coroutine[Any, Any, T]) -> T:
    """Run `job` to its end, also from inside a running loop such as a notebook's."""
    outcome: Future[T] = Future()
    if not loop_is_running():
        # Python 3.11 takes the `repr` of the main task's result, which would copy every prompt in it.
        async def main() -> None:
            outcome.set_result(await job)

        asyncio.run(main())
        return outcome.result()

    loop = asyncio.new_event_loop()
    task = loop.create_task(job)

    async def finish() -> T:
        return await task

    def work() -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                outcome.set_result(runner.run(finish()))
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=work, name="reread", daemon=True)
    thread.start()
    try:
        return outcome.result()
    finally:
        # An interrupt reaches only this thread, and paid calls must not outlive it.
        with contextlib.suppress(RuntimeError):
            loop.call_soon_threadsafe(task.cancel)
        thread.join()


async def in_thread(job: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, but an interrupt does not wait for the thread, and no pool limits them."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result(job())
        except StopIteration as error:  # asyncio cannot pass this one on, and would wait for ever
            outcome.set_exception(RuntimeError(repr(error)))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    return await asyncio.wrap_future(outcome)


def loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
