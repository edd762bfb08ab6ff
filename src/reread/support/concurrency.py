"""Run coroutines together, from blocking code, beside blocking code, and on the loop that owns a resource."""

import asyncio
import contextvars
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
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

    def work() -> T:
        with asyncio.Runner(loop_factory=lambda: loop):
            return loop.run_until_complete(task)

    with ThreadPoolExecutor(1, "reread") as thread:
        try:
            return thread.submit(work).result()
        finally:
            # An interrupt reaches only this thread, and paid calls must not outlive it.
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(task.cancel)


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


class OwningLoop:
    """The loop is the caller's own after `adopt`. Otherwise it starts in a thread when first needed."""

    def __init__(self, release: Callable[[], Awaitable[None]]) -> None:
        self._release = release
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()
        self._tasks: set[asyncio.Task[Any]] = set()

    def adopt(self) -> None:
        with self._starting:
            self._loop = self._loop or asyncio.get_running_loop()

    @property
    def is_current(self) -> bool:
        with suppress(RuntimeError):
            return asyncio.get_running_loop() is self._loop
        return False

    async def run(self, job: Coroutine[Any, Any, T]) -> T:
        """Await `job` on the owning loop. Cancelling this waits until the job has cleaned up."""
        loop, outcome, started = self._started_loop(), Future[T](), list[asyncio.Task[T]]()

        def start() -> None:
            started.append(task := loop.create_task(job))
            self._tasks.add(task)
            task.add_done_callback(finish)

        def finish(task: asyncio.Task[T]) -> None:
            self._tasks.discard(task)
            if task.cancelled():
                outcome.cancel()
            elif error := task.exception():
                outcome.set_exception(error)
            else:
                outcome.set_result(task.result())

        loop.call_soon_threadsafe(start)
        waiter = asyncio.wrap_future(outcome)
        try:
            return await asyncio.shield(waiter)
        finally:
            if not waiter.done():
                loop.call_soon_threadsafe(lambda: started[0].cancel())
                await asyncio.wait([waiter])

    async def aclose(self) -> None:
        """Cancel what is running, release the resources, and end the thread if there is one."""
        if self._loop:
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._wind_down(), self._loop))
        if thread := self._thread:
            self.stop()
            await asyncio.to_thread(thread.join)

    def stop(self) -> None:
        """Tell the thread to release the resources and end. This never waits, so a finalizer may call it."""
        if self._thread and self._loop:
            with suppress(RuntimeError):  # the loop has already closed
                self._loop.call_soon_threadsafe(self._stopping.set)

    def _started_loop(self) -> asyncio.AbstractEventLoop:
        with self._starting:
            if self._loop is None:
                self._loop, self._stopping = asyncio.new_event_loop(), asyncio.Event()
                self._thread = threading.Thread(
                    target=self._serve, args=(self._loop,), name="reread", daemon=True
                )
                self._thread.start()
            return self._loop

    def _serve(self, loop: asyncio.AbstractEventLoop) -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(self._stopping.wait())
            runner.run(self._wind_down())

    async def _wind_down(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._release()
