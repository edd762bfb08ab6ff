"""Ask the same questions of each document apart, under one spending cap and one journal."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from reread.documents import Inputs
from reread.errors import InputError, ModelError, RereadError
from reread.job import Answers, Job, is_complete, open_journal, open_models
from reread.models.pool import ModelPool
from reread.planning.estimate import Estimate
from reread.run import Call, Event, Run
from reread.support.json_text import digest
from reread.support.tasks import all_of

_DOCUMENTS_AT_ONCE = 8
_REPLY_CHARS = 20_000  # A document's share of the cap allows for replies that cost as much as this much text.


@dataclass
class EachJob:
    """It is run as a `Job` is. Its answers are in the order of `rows`."""

    jobs: dict[str, Job]  # by the name of the document
    questions: Sequence[str]
    inputs: Inputs
    run: Run
    journaled_calls: int = field(default=0, init=False)

    @property
    def rows(self) -> list[tuple[str, str]]:
        """The file and the question of each answer. Files that could not be read come last."""
        unreadable = [each.name for each in self.inputs.skipped if each.error]
        return [(name, question) for name in (*self.jobs, *unreadable) for question in self.questions]

    @property
    def calls(self) -> list[Call]:
        return [call for job in self.jobs.values() for call in job.calls]

    def estimate(self) -> Estimate:
        estimates, errors = [], []
        for name, job in self._prepared_jobs():
            try:
                estimates.append(job.estimate())
            except InputError as error:
                errors.append(error)
                self.run.warn(f"{name} would have no answer. {error}")
        if not estimates:
            raise errors[0]
        total, cap = Estimate.total(estimates), self.run.budget.limit
        if cap is not None and not total.refusal and cap < (total.low.cost_usd or 0):
            self.run.warn(
                "`max_cost` is below the low estimate, so it may stop the job before the last file."
            )
        warnings = [text for job in self.jobs.values() for text in job.run.warnings()]
        warnings = list(dict.fromkeys([*self.run.warnings(), *warnings]))
        return replace(total, skipped=self.inputs.skipped, warnings=warnings)

    async def answer(self, pool: ModelPool, deliver: Callable[[Answers], None] = lambda _: None) -> Answers:
        # A mistake in the settings stops the whole job here, where it would otherwise fail every row.
        smallest = min(self.jobs.values(), key=lambda job: len(job.problems[0].context))
        answerer, _ = await open_models(pool, smallest.settings, smallest.requirements(), self.run.warn)
        self.run.budget.require_price(answerer.profile)
        # The scope leaves out the documents, so that mending or adding one keeps the others' calls.
        identity = smallest.identity(answerer.profile, context="each document")
        identity = replace(identity, command=digest([identity.command, list(self.jobs)]))
        with open_journal(identity, self.run, fresh=smallest.fresh) as journal:
            try:
                answers = await self._answer_all(pool)
                deliver(answers)
                if all(map(is_complete, answers)):
                    journal.clear()
                return answers
            finally:
                self.journaled_calls = len(journal)

    async def _answer_all(self, pool: ModelPool) -> Answers:
        turns, done = asyncio.Semaphore(_DOCUMENTS_AT_ONCE), 0
        fatal: list[ModelError] = []

        async def one(job: Job) -> Answers:
            nonlocal done
            answers: Answers
            async with turns:
                try:
                    answers = [fatal[0]] * len(self.questions) if fatal else await job.answer(pool)
                except RereadError as error:
                    answers = [error] * len(self.questions)
            fatal.extend(each for each in answers if isinstance(each, ModelError) and each.fatal)
            done += 1
            self.run.emit(Event("progress", f"{done:,}/{len(self.jobs):,} files", "files"))
            return answers

        answered = await all_of(one(job) for _, job in self._prepared_jobs())
        unreadable = [InputError(each.error) for each in self.inputs.skipped if each.error]
        answered += ([error] * len(self.questions) for error in unreadable)
        return [answer for answers in answered for answer in answers]

    def _prepared_jobs(self) -> list[tuple[str, Job]]:
        """Give each job the shared budget and journal, and its share of the cap."""
        weights = {name: len(job.problems[0].context) + _REPLY_CHARS for name, job in self.jobs.items()}
        total = sum(weights.values())
        for name, job in self.jobs.items():
            job.run = Run(self.run.budget, partial(self._relay, name), self.run.journal)
            job.cap_share = weights[name] / total
        return list(self.jobs.items())

    def _relay(self, name: str, event: Event) -> None:
        """Pass on a document's own warnings and progress. The passes of so many jobs would be noise."""
        is_about_job = event.text in self.run.warnings()
        if event.kind in ("warning", "progress") and not is_about_job:
            self.run.emit(replace(event, text=f"{name}: {event.text}"))
