"""`reread.Session`: a model that stays open for many calls."""

import asyncio
import os
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any, Self, TypeVar, Unpack, overload

from reread.asking.arguments import ask_job, conversation_job, each_job, listed, split_kwargs, track_job
from reread.asking.chat import Chat, Location, chat_job
from reread.asking.job import Job
from reread.asking.keywords import AskKeywords, File, Questions
from reread.asking.output_format import SchemaSource
from reread.asking.result import Result, Row
from reread.carry import Policy
from reread.errors import InputError, RereadError
from reread.ledger.tracking.plan import TrackOptions
from reread.ledger.tracking.result import TrackResult
from reread.models.connect import ModelChoice
from reread.models.guards.budget import Budget
from reread.models.options import EngineRequirements, Notify
from reread.models.pool import ModelPool, OpenModel
from reread.models.protocol import Event, Message, Model, Request, Wrapper
from reread.models.run import Listener
from reread.settings import METHOD_DEFAULTS, Settings
from reread.support.concurrency import OwningLoop, run_blocking

T = TypeVar("T")


class Session:
    """Opens the model, its connections and any local engine once, at the first call.

    Use it with `with` or `async with`, or call `close`. Any number of threads and tasks may share it.
    The keyword arguments are the settings of `reread.ask`. Each call may change those of the method.
    `max_cost` bounds each call on its own, and `max_total_cost` bounds them all together.
    """

    def __init__(
        self, model: ModelChoice = None, *, max_total_cost: float | None = None, **settings: Any
    ) -> None:
        self.settings = Settings.of({"model": model, **settings})
        self._total = Budget(max_total_cost, name="max_total_cost")
        self.models = ModelPool()  # for reread's own surfaces; it is not a public interface
        self._loop = OwningLoop(self.models.aclose)
        self._closed = False
        weakref.finalize(self, self._loop.stop)

    @classmethod
    def with_concurrency(cls, calls: int | None) -> Self:
        """Return a session with another bound on each model's calls in flight. None sets no bound."""
        session = cls()
        session.models.concurrency = calls
        return session

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        self._loop.adopt()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def close(self) -> None:
        self._wait_for(self.aclose())

    async def aclose(self) -> None:
        if not self._closed:
            self._closed = True
            await self._loop.aclose()

    @overload
    def ask(self, question: str, **arguments: Unpack[AskKeywords]) -> Result: ...
    @overload
    def ask(self, question: Questions, **arguments: Unpack[AskKeywords]) -> list[Result]: ...
    def ask(self, question: Any, **arguments: Any) -> Result | list[Result]:
        """Answer a question, or a list of them, as `reread.ask` does."""
        answers: Result | list[Result] = self._wait_for(self.ask_async(question, **arguments))
        return answers

    @overload
    async def ask_async(self, question: str, **arguments: Unpack[AskKeywords]) -> Result: ...
    @overload
    async def ask_async(self, question: Questions, **arguments: Unpack[AskKeywords]) -> list[Result]: ...
    async def ask_async(self, question: Any, **arguments: Any) -> Result | list[Result]:
        results = await self._answer(
            await ask_job(listed(question), *split_kwargs(arguments, self.settings.for_call))
        )
        return results if isinstance(question, list | tuple) else results[0]

    def ask_each(self, questions: str | Questions, **arguments: Unpack[AskKeywords]) -> list[Row]:
        """Ask each document in `files` apart, as `--each` does. A row that fails does not stop the others."""
        return self._wait_for(self.ask_each_async(questions, **arguments))

    async def ask_each_async(self, questions: str | Questions, **arguments: Unpack[AskKeywords]) -> list[Row]:
        job = await each_job(listed(questions), *split_kwargs(arguments, self.settings.for_call))
        return job.rows(await self.run(job.run.budget, job.answer))

    def chat(
        self, *, save: Location = None, resume: Location = None, **arguments: Unpack[AskKeywords]
    ) -> Chat:
        """Read documents for a series of questions. The arguments are those of `ask`.

        `max_cost` covers the whole chat. It is written to `save` after each turn. `resume` goes on with a
        saved chat, which then supplies `files` and `save` if they are not given.
        """
        return self._wait_for(self.chat_async(save=save, resume=resume, **arguments))

    async def chat_async(
        self, *, save: Location = None, resume: Location = None, **arguments: Unpack[AskKeywords]
    ) -> Chat:
        job, file = await chat_job(*split_kwargs(arguments, self.settings.for_call), save, resume)
        return Chat(job, file, self.run, self._wait_for)

    def complete(self, messages: Sequence[Message], **arguments: Any) -> Result:
        """Answer a conversation, as `reread.complete` does."""
        return self._wait_for(self.complete_async(messages, **arguments))

    async def complete_async(
        self,
        messages: Sequence[Message],
        *,
        question: str | None = None,
        tools: Sequence[Mapping[str, Any]] | None = None,
        carry: Policy = "auto",
        output_type: Any = None,
        schema: SchemaSource | None = None,
        on_event: Listener | None = None,
        **settings: Any,
    ) -> Result:
        job = conversation_job(
            messages,
            self.settings.for_call(settings),
            question=question,
            tools=tools,
            carry=carry,
            output_type=output_type,
            schema=schema,
            on_event=on_event,
        )
        return (await self._answer(job))[0]

    def track(self, files: File | Sequence[File], **arguments: Any) -> TrackResult:
        """Bring a ledger up to date with documents, as `reread.track` does."""
        return self._wait_for(self.track_async(files, **arguments))

    async def track_async(
        self,
        files: File | Sequence[File],
        *,
        ledger: str | os.PathLike[str],
        question: str | None = None,
        focus: str | None = None,
        encoding: str | None = None,
        chunk_chars: int | None = None,
        concurrency: int = TrackOptions.concurrency,
        fresh: bool = False,
        on_event: Listener | None = None,
        **settings: Any,
    ) -> TrackResult:
        if unused := sorted(settings.keys() & {"strategy", *METHOD_DEFAULTS}):
            raise InputError(f"Tracking has no use for `{unused[0]}`. Drop it.")
        job = await track_job(
            files,
            ledger,
            self.settings.for_call(settings),
            on_event,
            question=question,
            focus=focus,
            encoding=encoding,
            chunk_chars=chunk_chars,
            concurrency=concurrency,
            fresh=fresh,
        )
        return job.check(await self.run(job.run.budget, job.track))

    async def run(self, budget: Budget, work: Callable[[ModelPool], Awaitable[T]]) -> T:
        """Run a job on the session's loop and models, and count its budget towards the session's total."""
        if self._closed:
            raise InputError("This session is closed. Make a new one.")

        async def within_total() -> T:
            with budget.within(self._total):
                return await work(self.models)

        return await self._loop.run(within_total())

    async def lend(self, requirements: EngineRequirements, notify: Notify) -> OpenModel:
        """Open the session's model for a caller that must stay on its own event loop."""
        settings = self.settings
        opened = await self._loop.run(
            self.models.open(settings.model, settings.model_options, requirements, notify)
        )
        return opened if self._loop.is_current else replace(opened, bare=_OnLoop(opened.bare, self._loop))

    async def _answer(self, job: Job) -> list[Result]:
        results = []
        for answer in await self.run(job.run.budget, job.answer):
            if isinstance(answer, RereadError):
                raise answer
            results.append(answer)
        return results

    def _wait_for(self, call: Coroutine[Any, Any, T]) -> T:
        if self._loop.is_current:
            call.close()
            raise InputError(
                "A blocking call would stall the event loop that this session runs on. "
                "Await its async form, such as `ask_async`."
            )
        return run_blocking(call)


class _OnLoop(Wrapper):
    """Runs each request on the loop that owns the model, and passes its events to the caller's loop."""

    def __init__(self, inner: Model, loop: OwningLoop) -> None:
        super().__init__(inner)
        self._loop = loop

    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        caller, queue = asyncio.get_running_loop(), asyncio.Queue[Event | None]()

        async def forward() -> None:
            async with aclosing(self.inner.stream(request)) as events:
                async for event in events:
                    caller.call_soon_threadsafe(queue.put_nowait, event)

        task = asyncio.create_task(self._loop.run(forward()))
        task.add_done_callback(lambda _: queue.put_nowait(None))
        try:
            while event := await queue.get():
                yield event
            await task
        finally:
            if task.cancel():
                await asyncio.wait([task])
