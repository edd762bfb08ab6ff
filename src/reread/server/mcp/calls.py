"""Run the questions that agents ask, in the foreground or the background, and pay once for equal ones."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from reread.asking.job import Job
from reread.asking.result import Result
from reread.errors import InputError
from reread.method.problem import Turn
from reread.models.run import Event
from reread.server.mcp.session import ToolSession
from reread.support.concurrency import in_thread
from reread.support.json_text import digest

MOST_RUNNING = 32
MOST_KEPT = 256


class Progress:
    """An `on_event` listener that keeps one line about what a call is doing."""

    def __init__(self) -> None:
        self.line = "reading the files"
        self._started, self._ended = Counter[str](), Counter[str]()
        self._described: set[str] = set()  # the stages that write their own status lines

    def __call__(self, event: Event) -> None:
        stage = event.stage
        if event.kind == "progress":
            self._described.add(stage)
            self.line = event.text
        elif event.kind in ("started", "ended") and stage not in self._described:
            (self._started if event.kind == "started" else self._ended)[stage] += 1
            self.line = f"{stage}: {self._ended[stage]}/{self._started[stage]} done"


@dataclass
class _PaidWork:
    task: asyncio.Task[Result]
    progress: Progress
    callers: int = 0


class Call:
    """One question. Cancelling its task stops the paid calls, unless an equal question still needs them."""

    task: asyncio.Task[Result]

    def __init__(self, earlier: Sequence[Turn]) -> None:
        self.earlier = earlier  # the turns that it follows
        self.progress = Progress()
        self.has_read = False


class Calls:
    def __init__(self, session: ToolSession) -> None:
        self._session = session
        self._running: set[asyncio.Task[Result]] = set()
        self._work: dict[str, _PaidWork] = {}
        self._kept: dict[str, Call] = {}

    def begin(self, paths: Sequence[str], question: str, follows: str | None) -> Call:
        if len(self._running) >= MOST_RUNNING:
            raise InputError(f"{MOST_RUNNING} questions are already running. Wait for one of them to end.")
        call = Call(self.turns_up_to(follows))
        call.task = asyncio.create_task(self._run(call, paths, question))
        self._running.add(call.task)
        call.task.add_done_callback(self._ended)
        return call

    def keep(self, call: Call) -> str:
        """Return an id by which to find the call. Past `MOST_KEPT`, the oldest finished one is forgotten."""
        if len(self._kept) >= MOST_KEPT:
            del self._kept[next(key for key, each in self._kept.items() if each.task.done())]
        self._kept[key := secrets.token_hex(8)] = call
        return key

    def find(self, key: str) -> Call:
        if key not in self._kept:
            raise InputError(
                f"There is no job {key!r}. Jobs end when the server does. "
                "Call `start` again, and an unfinished job resumes where it stopped."
            )
        return self._kept[key]

    def turns_up_to(self, key: str | None) -> list[Turn]:
        """Return the conversation that ends with the answer of this id."""
        if not key:
            return []
        call = self._kept.get(key)
        if not (call and call.task.done()) or call.task.cancelled() or call.task.exception():
            raise InputError(f"There is no answer {key!r} to follow. Ask the whole question, with no id.")
        return [*call.earlier, *filter(None, [call.task.result()._turn])]

    async def aclose(self) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    async def _run(self, call: Call, paths: Sequence[str], question: str) -> Result:
        job = await self._session.read(paths, question, call.earlier, call.progress)
        key = await in_thread(lambda: _identity(job))
        call.has_read = True
        # Cancelled work must first free its rows of the journal, or they would be paid for again.
        while (work := self._work.get(key)) and not work.callers:
            await asyncio.wait([work.task])
        if work is None:
            call.progress.line = "opening the model"
            work = self._work[key] = _PaidWork(asyncio.create_task(self._session.answer(job)), call.progress)
            work.task.add_done_callback(lambda _: self._work.pop(key))
        call.progress = work.progress
        work.callers += 1
        try:
            return await asyncio.shield(work.task)
        finally:
            work.callers -= 1
            if not work.callers and work.task.cancel():
                await asyncio.wait([work.task])

    def _ended(self, task: asyncio.Task[Result]) -> None:
        self._running.discard(task)
        if not task.cancelled():
            task.exception()  # Otherwise asyncio logs a failure that no agent came back for.


def _identity(job: Job) -> str:
    """Calls are equal by their text and not their paths, since a file may change between two of them."""
    assert job.inputs is not None
    asked = [job.asked[0].question, *([turn.question, turn.answer] for turn in job.asked[0].earlier)]
    return digest([asked, *([each.name, each.text] for each in job.inputs.documents)])
