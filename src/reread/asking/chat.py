"""A chat is a series of jobs on the same documents. Each job's question follows the turns before it."""

import os
import threading
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from reread.asking.arguments import AskArguments, ask_job, check_citable, check_questions, listed
from reread.asking.chat_file import ChatFile
from reread.asking.chat_room import latest_turns, room_for_turns
from reread.asking.job import Answers, Job, preview_models
from reread.asking.keywords import Questions
from reread.asking.planning.estimate import Estimate
from reread.asking.result import Result, Row
from reread.asking.sharing import page_of
from reread.documents import Document
from reread.documents.passages import Passages
from reread.errors import InputError, RereadError
from reread.method.problem import Turn
from reread.models.connect import preview_model
from reread.models.guards.budget import Budget
from reread.models.pool import ModelPool
from reread.models.run import Listener, Run
from reread.settings import Settings
from reread.support.amounts import counted
from reread.support.concurrency import in_thread
from reread.support.json_text import whole_characters

Location = str | os.PathLike[str] | None
RunOnModels = Callable[[Budget, Callable[[ModelPool], Awaitable[Answers]]], Awaitable[Answers]]

_SHORT_ANSWER = "word " * 100  # A dry run puts this in place of an answer.
_MOST_CHARS_A_TOKEN = 6


class Chat:
    """Questions about the same documents, which may refer to earlier ones. `Session.chat` makes one.

    `turns` has a `Row` for each answered question, in order. A question that fails leaves no turn.
    """

    def __init__(
        self,
        job: Job,
        file: ChatFile,
        run: RunOnModels,
        wait: Callable[[Coroutine[Any, Any, Result]], Result],
    ) -> None:
        self.turns: list[Row] = [*file.resumed]
        self._job, self._file, self._run, self._wait = job, file, run, wait
        self._budget = Budget(job.settings.max_cost, spent_usd=file.spent_usd)
        self._answering = threading.Lock()

    @property
    def cost_usd(self) -> float | None:
        """What all the turns cost, failed ones too. None means that the price is unknown."""
        return self._budget.cost_usd

    def ask(self, question: str, *, on_event: Listener | None = None, **settings: Any) -> Result:
        """Answer the next question. `on_event` and the method's settings apply to this turn alone."""
        return self._wait(self.ask_async(question, on_event=on_event, **settings))

    async def ask_async(self, question: str, *, on_event: Listener | None = None, **settings: Any) -> Result:
        if not self._answering.acquire(blocking=False):
            raise InputError("This chat is still answering. Wait for that answer, or open another chat.")
        try:
            job = self._job_for(question, settings, on_event)
            job = await in_thread(partial(following, job, self._told))
            self._file.check_writable()
            return await self._answer(job)
        finally:
            self._answering.release()

    def estimate(self, question: str | Questions, **settings: Any) -> Estimate:
        """Return the calls, tokens and price of the next question, or of several in turn. Nothing is sent."""
        check_questions(listed(question))
        turns, parts = self._told, []
        for each in listed(question):
            parts.append(following(self._job_for(each, settings), turns).estimate())
            turns.append(Turn(each, _SHORT_ANSWER, strategy=parts[-1].strategy))
        warnings = [*dict.fromkeys(text for part in parts for text in part.warnings)]
        total, first = Estimate.total(parts), parts[0]
        return replace(total, documents=first.documents, skipped=first.skipped, warnings=warnings)

    def to_html(self) -> str:
        """Return a page that stands alone, and shows each turn beside its sources."""
        return page_of(self.turns, self.documents)

    @property
    def documents(self) -> Sequence[Document]:
        return self._job.documents

    @property
    def _told(self) -> list[Turn]:
        return [row.result._turn for row in self.turns if row.result and row.result._turn]

    def _job_for(self, question: str, changes: dict[str, Any], on_event: Listener | None = None) -> Job:
        check_questions([question])
        if "max_cost" in changes:
            raise InputError("`max_cost` covers the whole chat. Give it to chat().")
        first, settings = self._job, self._job.settings.for_call(changes)
        if first.cite:
            check_citable(settings)
        run = Run(self._budget)
        for text in first.run.warnings():  # The listener heard these when the documents were read.
            run.warn(text)
        run.on_event = on_event or first.run.on_event
        asked = replace(first.asked[0], question=whole_characters(question.strip()))
        return replace(first, asked=[asked], settings=settings, run=run)

    async def _answer(self, job: Job) -> Result:
        spent = self.cost_usd

        def save() -> None:
            nonlocal spent
            try:
                self._file.write(self.turns, (spent := self.cost_usd) or 0.0)
            except InputError as error:  # A full disk must not lose the answer that is in hand.
                job.run.warn(str(error))

        def keep(answers: Answers) -> None:
            if isinstance(result := answers[0], Result):
                self.turns.append(Row(None, str(job.asked[0].question), result))
                save()
                result.warnings.extend(text for text in job.run.warnings() if text not in result.warnings)

        try:
            (answer,) = await self._run(self._budget, partial(job.answer, deliver=keep))
        finally:
            if self.cost_usd != spent:  # A resumed chat's cap must count a failed turn too.
                save()
        if isinstance(answer, RereadError):
            raise answer
        return answer


async def chat_job(
    arguments: AskArguments, settings: Settings, save: Location, resume: Location
) -> tuple[Job, ChatFile]:
    """Check the input and read the documents. Each turn is a copy of this job, with its own question."""
    if arguments.share_reread:
        raise InputError("A chat asks one question at a time, so it has no use for `share_reread`. Drop it.")
    file = ChatFile(save, resume)
    job = await ask_job(["?"], arguments := file.with_saved_files(arguments), settings)
    preview_models(settings, job.run.budget)
    for warning in file.note_documents(arguments, job.documents):
        job.run.warn(warning)
    return replace(job, chat_passages=Passages(job.documents)), file


def following(job: Job, turns: Sequence[Turn]) -> Job:
    """Return the job as a follow-up to as many of the turns as fit. This may take a while."""
    job = replace(job, chat_passages=job.chat_passages or Passages(job.documents))
    if not turns:
        return job
    profile = preview_model(job.settings.model, job.settings.model_options)
    # Numbering the passages makes the input longer, but is slow for one that is far past the window.
    is_near = len(job.asked[0].context) < _MOST_CHARS_A_TOKEN * (profile.window or 0)
    kept = latest_turns(turns, room_for_turns((job.problems if is_near else job.asked)[0], profile))
    if dropped := len(turns) - len(kept):
        job.run.warn(f"The chat is long, so the model no longer sees its first {counted(dropped, 'turn')}.")
    return replace(job, asked=[replace(job.asked[0], earlier=tuple(kept))])
