"""A job is some questions about one context. It can be priced, or answered under a journal."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from reread.asking import choice
from reread.asking.chat_room import engine_for_chat
from reread.asking.output_format import OutputFormat
from reread.asking.pipeline import Answer, answer_questions
from reread.asking.planning.budgeting import fit_to_budget, limit_passes
from reread.asking.planning.calls import Plan
from reread.asking.planning.estimate import DocumentSize, Estimate
from reread.asking.result import Result, result_of
from reread.asking.resuming import job_identity, open_journal, question_key, recover_old_answers
from reread.citations.markers import without_markers
from reread.citations.sources import with_passages
from reread.documents import Document, Inputs
from reread.documents.passages import Passages
from reread.errors import CostCapError, InputError, ModelError, RereadError, TooLongError
from reread.method.checkpoints import Checkpoints
from reread.method.layout import GAP
from reread.method.passes import PassRunner, SolveOptions
from reread.method.problem import Problem
from reread.method.voting import Voting
from reread.models.connect import preview_model
from reread.models.guards.budget import Budget
from reread.models.options import EngineRequirements, Notify
from reread.models.pool import ModelPool, OpenModel
from reread.models.profile import Profile
from reread.models.run import Call, Run
from reread.models.tokens import estimate_text
from reread.selection import SELECTORS
from reread.selection.selector import Selector
from reread.selection.sweep_count import counts_items
from reread.settings import Settings
from reread.storage.journal import JobJournal, unfinished_record
from reread.support.concurrency import in_thread
from reread.support.json_text import digest

Answers = list[Result | RereadError]

_FITS_ANY_WINDOW = 1000  # tokens


async def open_models(
    pool: ModelPool, settings: Settings, requirements: EngineRequirements, notify: Notify
) -> tuple[OpenModel, OpenModel | None]:
    """Open the model that answers, and the trace model if there is one."""
    answerer = await pool.open(settings.model, settings.model_options, requirements, notify)
    if settings.trace_model is None:
        return answerer, None
    tracer = await pool.open(settings.trace_model, settings.trace_options, requirements, notify)
    notify(f"The document goes to both models: {tracer.profile.name} and {answerer.profile.name}.")
    return answerer, tracer


def preview_models(
    settings: Settings, budget: Budget, requirements: EngineRequirements | None = None
) -> tuple[Profile, Profile]:
    """Return the profiles of the model that answers and the one that traces, if `budget` can price them."""
    answerer = tracer = preview_model(settings.model, settings.model_options, requirements)
    if settings.trace_model is not None:
        tracer = preview_model(settings.trace_model, settings.trace_options, requirements)
    budget.require_price(answerer)
    budget.require_price(tracer)
    return answerer, tracer


@dataclass
class Job:
    asked: Sequence[Problem]  # with their plain context
    settings: Settings
    run: Run
    inputs: Inputs | None = None  # the files behind the context
    documents: Sequence[Document] = ()  # what can be cited, if the context is not a conversation
    cite: bool = False
    fields: Mapping[str, Any] = field(default_factory=dict)
    output_format: OutputFormat | None = None
    share_reread: bool = False
    resumable: bool = False  # its finished calls are journaled
    fresh: bool = False
    cap_share: float | None = None  # its part of the cap, if it shares that and the journal with other jobs
    chat_passages: Passages | None = None  # those of a chat, whose turns share them and so their index
    _runners: list[PassRunner] = field(default_factory=list, init=False)
    _speeds: dict[str, bytes] = field(default_factory=dict, init=False)  # the records of `_at_first_speed`

    @property
    def problems(self) -> Sequence[Problem]:
        """The problems as the strategy takes them. A selector numbers only the passages that it shows."""
        if not self.settings.strategy.reads_all:
            return self._citable
        return self._numbered if self.cite else self.asked

    @cached_property
    def _citable(self) -> list[Problem]:
        first = with_passages(self.asked[0], self.settings.prompts, self.documents)
        first = replace(first, passages=self.chat_passages or first.passages)
        return [replace(first, question=each.question) for each in self.asked]

    @cached_property
    def _numbered(self) -> list[Problem]:
        context = passages.numbered_text + GAP if (passages := self._citable[0].passages) else ""
        return [replace(each, context=context) for each in self._citable]

    @property
    def calls(self) -> list[Call]:
        """The calls of every question, answered or not."""
        return [call for runner in self._runners for call in runner.calls]

    def choose_strategy(self) -> None:
        """If the user named no strategy, turn to another where reading the input whole would not do."""
        if not self._may_search:
            return
        profile = preview_model(self.settings.model, self.settings.model_options)
        self.settings = self.settings.suited_to(profile)
        # The plain text is tried first, because numbering the passages of a large input takes long.
        if reason := (
            self._why_not_whole(self.asked)
            or self._why_not_counted(profile)
            or self._why_not_whole(self.problems)
        ):
            self._turn_to_search(reason)
        else:
            self.settings = choice.for_follow_up(self.asked[0], self.settings)

    def _why_not_counted(self, profile: Profile) -> str:
        with suppress(InputError):  # as in `_turn_to_search`
            return choice.why_not_counted(self._citable, self.settings, profile)
        return ""

    def _why_not_whole(self, problems: Sequence[Problem]) -> str:
        longest, settings = _longest(problems), self.settings
        try:
            profiles = preview_models(settings, Budget(), Selector.requirements(longest, settings))
        except TooLongError:
            return choice.too_long("the local model")
        return choice.why_not_whole(Plan([longest], settings, *map(self._at_first_speed, profiles)))

    def _at_first_speed(self, profile: Profile) -> Profile:
        """A try measures a local model's speed. If that changed the choice, its calls would be lost."""
        if not profile.speed:
            return profile
        name = digest([profile.name, self.asked[0].context, [each.question for each in self.asked]])
        earlier = None if self.fresh else unfinished_record(name)
        self._speeds[name] = earlier or str(profile.speed.prompt).encode()
        return replace(profile, speed=replace(profile.speed, prompt=float(self._speeds[name])))

    @property
    def _may_search(self) -> bool:
        return not (self.settings.strategy.named or self.share_reread or self.fields.get("tools"))

    def _turn_to_search(self, reason: str) -> bool:
        with suppress(
            InputError
        ):  # A conversation that holds images, or only a question, cannot be searched.
            if self._may_search and self._citable:
                self.settings, message = choice.instead_of_whole(self._citable, self.settings, reason)
                self.run.warn(message)
                return True
        return False

    def estimate(self) -> Estimate:
        """Price the job, once it is known to fit. This needs no key, download or engine."""
        self.choose_strategy()
        settings, warnings = self.settings, self.run.warnings()
        answerer, tracer = preview_models(settings, self.run.budget, self.requirements())
        if settings.trace_model is not None:
            warnings.append("The document would go to both models.")
        problems = list(self._distinct_problems().values())
        repairs = self.output_format is not None
        plan = Plan(
            problems, settings, answerer, tracer, share_reread=self.share_reread, repairs_output=repairs
        )
        plan.check_fit()
        refusal = None
        try:
            warnings += fit_to_budget(plan, self.run.budget, share=self.cap_share).warnings
        except CostCapError as error:
            refusal = error
        documents, skipped = (self.inputs.documents, self.inputs.skipped) if self.inputs else ((), ())
        sizes = [
            DocumentSize(each.name, estimate_text(each.text, answerer.digits_per_token)) for each in documents
        ]
        return replace(
            Estimate.of(plan.best_case(), plan.worst_case()),
            documents=sorted(sizes, key=lambda size: -size.tokens),
            skipped=skipped,
            warnings=warnings,
            refusal=refusal,
            strategy=settings.strategy.name,
        )

    async def answer(self, pool: ModelPool, deliver: Callable[[Answers], None] = lambda _: None) -> Answers:
        """Return each question's result or failure. The journal is cleared only after `deliver` has them."""
        await in_thread(self.choose_strategy)
        try:
            return await self._answer_with_journal(pool, deliver)
        except (TooLongError, ModelError) as error:  # Some servers show their window only when they are used.
            is_too_long = isinstance(error, TooLongError) or self._is_overflow(error)
            if not (is_too_long and self._turn_to_search(choice.too_long("the model"))):
                raise
        return await self._answer_with_journal(pool, deliver)

    async def _answer_with_journal(self, pool: ModelPool, deliver: Callable[[Answers], None]) -> Answers:
        requirements = await in_thread(self.requirements)  # This splits the input, if that is still to do.
        answerer, tracer = await open_models(pool, self.settings, requirements, self.run.warn)
        if not self.resumable:
            return await self._answer(answerer, tracer, None)
        identity = job_identity(
            self.problems, self.problems[0].context, self.settings, answerer.profile, self.run.budget
        )
        with open_journal(identity, self.run, fresh=self.fresh) as journal:
            deliver(answers := await self._answer(answerer, tracer, journal))
            if all(map(is_finished, answers)):
                journal.clear()
            return answers

    async def _answer(
        self, answerer: OpenModel, tracer: OpenModel | None, journal: JobJournal | None
    ) -> Answers:
        run, share_reread, output = self.run, self.share_reread, self.output_format
        counts = self.settings.strategy.selector == "sweep" and all(map(counts_items, self.problems))
        points = self.problems[0].passages and not (self.settings.strategy.computes or counts)
        options = SolveOptions(
            answerer.guarded(run.budget, run.journal),
            self.settings,
            tracer.guarded(run.budget, run.journal) if tracer else None,
            run,
            fields=self.fields,
            documents=self.documents,
            form=output.with_sources() if output and points else output,
            voting=Voting.ignoring(without_markers) if points else Voting(),
            reuse_context=self.chat_passages is not None,
        )
        paid = {runner.index: runner.calls for runner in self._runners}  # for a whole read that did not fit
        self._runners = runners = [
            PassRunner(
                problem,
                options,
                index,
                checkpoints=self._checkpoints(problem, options),
                calls=paid.get(index, []),
            )
            for index, problem in self._distinct_problems().items()
        ]
        for name, speed in self._speeds.items():
            if run.journal is not None:
                run.journal.put_record(name, speed)
        if journal is not None:
            await recover_old_answers(runners, journal, share_reread=share_reread)
        if due := [runner for runner in runners if not runner.restore("answer")]:
            finished = max(0, len(journal or ()) - len(self.calls))
            await limit_passes(due, share_reread=share_reread, finished=finished, cap_share=self.cap_share)
        answers = await answer_questions(runners, share_reread=share_reread)
        results = {
            str(runner.problem.question): result_of(answer) if isinstance(answer, Answer) else answer
            for runner, answer in zip(runners, answers, strict=True)
        }
        overflows = [
            each for each in results.values() if isinstance(each, ModelError) and self._is_overflow(each)
        ]
        if self._may_search and len(overflows) == len(results):
            raise overflows[0]
        return [results[str(problem.question)] for problem in self.problems]

    def _is_overflow(self, error: ModelError) -> bool:
        """Whether the input was too long. Providers word that in many ways, so a first refusal may count."""
        is_long = self.asked[0].local_tokens() > _FITS_ANY_WINDOW
        return error.kind == "overflow" or (
            error.may_be_overflow and is_long and not (error.transient or self.calls)
        )

    def _distinct_problems(self) -> dict[int, Problem]:
        """Return the problems by index. A question that is listed twice is answered once."""
        first_index: dict[str, int] = {}
        for index, problem in enumerate(self.problems):
            first_index.setdefault(str(problem.question), index)
        return {index: self.problems[index] for index in first_index.values()}

    def requirements(self) -> EngineRequirements:
        problem, settings = _longest(self.problems), self.settings
        needs = partial(SELECTORS[settings.strategy.selector].requirements, settings=settings)
        return needs(problem) if self.chat_passages is None else engine_for_chat(needs, problem, settings)

    def _checkpoints(self, problem: Problem, options: SolveOptions) -> Checkpoints | None:
        if self.run.journal is None:
            return None
        key = question_key(problem, options, share_reread=self.share_reread)
        # A journal that several documents share leaves the context out of its scope.
        return Checkpoints(self.run.journal, digest([key, problem.context]) if self.cap_share else key)


def _longest(problems: Sequence[Problem]) -> Problem:
    return max(problems, key=lambda problem: len(problem.question))


def is_finished(answer: Result | RereadError) -> bool:
    """Whether the same command would have nothing left to do for this question."""
    return isinstance(answer, Result) and not (answer.coverage and answer.coverage.failed)
