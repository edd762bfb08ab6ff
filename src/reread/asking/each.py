"""Ask the same questions of each document apart, under one spending cap and one journal."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

from reread.asking.job import Answers, Job, is_finished, open_models
from reread.asking.planning.estimate import Estimate
from reread.asking.result import Row
from reread.asking.resuming import job_identity, open_journal
from reread.documents import Document, Inputs, Skipped
from reread.errors import InputError, ModelError, RereadError
from reread.models.pool import ModelPool
from reread.models.run import Call, Event, Run, warning_kind
from reread.support.concurrency import few_at_a_time, in_thread
from reread.support.json_text import digest

_DOCUMENTS_AT_ONCE = 8  # A local engine takes one, because it caches only the last document that it read.
_REPLY_CHARS = 20_000  # A document's share of the cap allows for replies that cost as much as this much text.


class EachJob:
    """A job for each document, with the methods of one `Job`."""

    def __init__(
        self, inputs: Inputs, questions: Sequence[str], run: Run, job_for: Callable[[Document, Run], Job]
    ) -> None:
        self.inputs, self.questions, self.run = inputs, questions, run
        self.jobs: dict[str, Job] = {}  # by the name of the document
        self._cap_warnings: set[str] = set()
        total = sum(len(document.text) + _REPLY_CHARS for document in inputs.documents)
        for document in inputs.documents:
            # Each document has its own warnings, and all of them spend from one budget.
            job = job_for(document, Run(run.budget, partial(self._relay, document.name)))
            share = (len(document.text) + _REPLY_CHARS) / total
            self.jobs[document.name] = replace(job, resumable=False, cap_share=share)
        self._settings = job.settings  # before any document turns to a search

    def rows(self, answers: Answers) -> list[Row]:
        """Give each answer its file and question. Files that could not be read come last."""
        names = [*self.jobs, *(each.name for each in self._unreadable)]
        return [
            Row.of(*asked, answer)
            for asked, answer in zip(product(names, self.questions), answers, strict=True)
        ]

    @property
    def _unreadable(self) -> list[Skipped]:
        return [each for each in self.inputs.skipped if each.error or each.is_gap]

    @property
    def calls(self) -> list[Call]:
        return [call for job in self.jobs.values() for call in job.calls]

    def estimate(self) -> Estimate:
        estimates, errors, warnings = [], [], self.run.warnings()
        for name, job in self.jobs.items():
            try:
                estimates.append(job.estimate())
            except InputError as error:  # such as a file that is too long, or has no table to query
                errors.append(error)
                warnings.append(f"{name} would have no answer. {error}")
        if not estimates:
            raise errors[0]
        # The files' warnings differ only in their figures, so one of each kind is enough.
        warnings += {warning_kind(text): text for each in estimates for text in each.warnings}.values()
        total, cap = Estimate.total(estimates), self.run.budget.limit
        if cap is not None and not total.refusal and cap < (total.low.cost_usd or 0):
            warnings.append("`max_cost` is below the low estimate, so it may stop the job before its end.")
        return replace(total, skipped=self.inputs.skipped, warnings=warnings)

    async def answer(self, pool: ModelPool, deliver: Callable[[Answers], None] = lambda _: None) -> Answers:
        # A mistake in the settings stops the whole job here, where it would otherwise fail every row.
        smallest = min(self.jobs.values(), key=lambda job: len(job.asked[0].context))
        await in_thread(smallest.choose_strategy)
        answerer, _ = await open_models(pool, smallest.settings, smallest.requirements(), self.run.warn)
        self.run.budget.require_price(answerer.profile)
        # The scope leaves out the documents, so that mending or adding one keeps the others' calls.
        identity = job_identity(
            smallest.asked, "each document", self._settings, answerer.profile, self.run.budget
        )
        identity = replace(identity, command=digest([identity.command, list(self.jobs)]))
        with open_journal(identity, self.run, fresh=smallest.fresh) as journal:
            at_once = 1 if answerer.profile.one_at_a_time else _DOCUMENTS_AT_ONCE
            deliver(answers := await self._answer_all(pool, at_once))
            if all(map(is_finished, answers)):
                journal.clear()
            return answers

    async def _answer_all(self, pool: ModelPool, at_once: int) -> Answers:
        done, fatal = 0, list[ModelError]()

        async def one(name: str) -> Answers:
            nonlocal done
            job = self.jobs[name]
            job.run.journal = self.run.journal
            for text in self.inputs.warnings[name]:  # A row must say if its file was read only in part.
                job.run.warn(text)
            answers: Answers
            try:
                answers = [fatal[0]] * len(self.questions) if fatal else await job.answer(pool)
            except RereadError as error:
                answers = [error] * len(self.questions)
            fatal.extend(each for each in answers if isinstance(each, ModelError) and each.fatal)
            done += 1
            self.run.emit(Event("progress", f"{done:,}/{len(self.jobs):,} files", "files"))
            return answers

        answered = await few_at_a_time(one, self.jobs, at_once)
        unreadable = [InputError(each.error or f"{each.name} is {each.reason}.") for each in self._unreadable]
        answered += ([error] * len(self.questions) for error in unreadable)
        return [answer for answers in answered for answer in answers]

    def _relay(self, name: str, event: Event) -> None:
        """Pass on a document's own warnings and progress. The passes of so many jobs would be noise."""
        is_about_job = event.text in self.run.warnings()
        # The cap limits every document in the same way, so each of its warnings is passed on only once.
        if event.kind == "warning" and f"`{self.run.budget.name}`" in event.text:
            if (kind := warning_kind(event.text)) in self._cap_warnings:
                return
            self._cap_warnings.add(kind)
        if event.kind in ("warning", "progress") and not is_about_job:
            self.run.emit(replace(event, text=f"{name}: {event.text}"))
