"""A run's events, and their delivery to a function or to a `for` loop."""

import asyncio
import inspect
from collections import deque
from collections.abc import Callable, Coroutine, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Self

from reread.errors import InputError
from reread.models.run import Event
from reread.support.concurrency import loop_is_running

Kind = Literal["reasoning", "text", "restart", "tool_call", "tool_result", "tool_error", "warning"]
_KINDS_OF_RUN_EVENTS: dict[str, Kind] = {
    "reasoning": "reasoning",
    "text": "text",
    "answer": "text",
    "restarted": "restart",
    "warning": "warning",
}


@dataclass(frozen=True)
class AgentEvent:
    """Something that happened in a run.

    | kind | `text` holds |
    |---|---|
    | `reasoning`, `text` | The next piece of a reply. |
    | `restart` | The reason to discard that reply's pieces. |
    | `tool_call` | The arguments, as JSON. |
    | `tool_result`, `tool_error` | What the model is told about the call. |
    | `warning` | A warning for the user. |
    """

    kind: Kind
    text: str
    tool: str = ""
    call_id: str = ""


OnEvent = Callable[[AgentEvent], object]


class Emitter:
    """Calls `on_event`. An async function is awaited for one event at a time, while the reply streams on."""

    def __init__(self, on_event: OnEvent | None) -> None:
        if on_event is not None and not callable(on_event):
            raise InputError("`on_event` must be a function that takes one event.")
        self._on_event = on_event
        self._pending: deque[Coroutine[Any, Any, object]] = deque()
        self._delivery: asyncio.Task[None] | None = None

    def __call__(self, event: AgentEvent) -> None:
        if self._delivery and self._delivery.done():
            self._delivery.result()  # An error in the listener stops the run.
            self._delivery = None
        if self._on_event and inspect.iscoroutine(pending := self._on_event(event)):
            self._pending.append(pending)
            self._delivery = self._delivery or asyncio.create_task(self._deliver())

    def relay(self, event: Event) -> None:
        """Pass on an event of the `Run`, if it is of a kind that an agent reports."""
        if event.kind in _KINDS_OF_RUN_EVENTS and event.text:
            self(AgentEvent(_KINDS_OF_RUN_EVENTS[event.kind], event.text))

    async def flush(self) -> None:
        """Wait until every event is handled, so that the listener can stop the run before its next call."""
        if self._delivery:
            await self._delivery

    def close(self) -> None:
        if self._delivery:
            self._delivery.cancel()
        while self._pending:
            self._pending.pop().close()

    async def _deliver(self) -> None:
        while self._pending:
            await self._pending.popleft()


class EventStream:
    """One run's events, for `for` and `async for`. Entering the loop starts the run; leaving stops it."""

    def __init__(self, run: Callable[[OnEvent], Coroutine[Any, Any, object]]) -> None:
        self._run = run
        self._events: asyncio.Queue[AgentEvent | None] = asyncio.Queue()
        self._task: asyncio.Task[object] | None = None

    def __iter__(self) -> Iterator[AgentEvent]:
        if loop_is_running():
            raise InputError("In a notebook or async code, write `async for event in agent.stream(...)`.")
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            while event := runner.run(self._next()):
                yield event

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> AgentEvent:
        if event := await self._next():
            return event
        raise StopAsyncIteration

    async def aclose(self) -> None:
        if self._task and self._task.cancel():
            await asyncio.wait([self._task])

    def __del__(self) -> None:
        # This is not an async generator, which would be closed too late for a run that follows a `break`.
        if self._task:
            self._task.cancel()

    async def _next(self) -> AgentEvent | None:
        events = self._events  # The task must not keep `self` alive.
        if self._task is None:
            self._task = asyncio.create_task(self._run(partial(_deliver_to_loop, events)))
            self._task.add_done_callback(lambda _: events.put_nowait(None))
        elif self._task.done() and events.empty():
            return None
        else:
            events.task_done()
        try:
            event = await events.get()
        except asyncio.CancelledError:
            await self.aclose()
            raise
        if event is None:
            await self._task
        return event


async def _deliver_to_loop(events: asyncio.Queue[AgentEvent | None], event: AgentEvent) -> None:
    events.put_nowait(event)
    await events.join()  # This waits until the caller's loop asks for the next event.
