"""A job is some questions about one context. This plans it, journals it, solves it and builds the results."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from reread.documents import Inputs
from reread.errors import CostCapError, ModelError, RereadError
from reread.method.checkpoints import Checkpoint, Checkpoints
from reread.method.citations import without_markers
from reread.method.many_questions import answer_all, prepare_all
from reread.method.old_journal import recover_old_answers
from reread.method.output_format import OutputFormat
from reread.method.passes import PassRunner, SolveOptions
from reread.method.problem import Content, Problem
from reread.method.reread import cited_answer
from reread.method.segments import local_prompt_tokens
from reread.method.solve import Solution, solve
from reread.method.voting import Voting
from reread.models.call import answered
from reread.models.connect import preview_model
from reread.models.guards.budget import Budget
from reread.models.options import EngineRequirements, Notify
from reread.models.pool import ModelPool, OpenModel
from reread.models.profile import Profile
from reread.models.protocol import Reply
from reread.models.tokens import estimate_text
from reread.planning.budgeting import fit_to_budget, limit_answers, limit_passes
from reread.planning.calls import Plan
from reread.planning.estimate import DocumentSize, Estimate
from reread.prompts import replaced_prompts
from reread.result import Result
from reread.run import Call, Event, Run, total_cost, total_usage
from reread.settings import Settings
from reread.storage.journal import JobIdentity, JobJournal
from reread.support.json_text import digest

_RESUMING = "Resuming an unfinished command: its finished calls come from the journal, and cost nothing now."

Answers = list[Result | RereadError]
_Solved = dict[int, Solution | CostCapError]


async def open_models(
    pool: ModelPool, settings: Settings, requirements: EngineRequirements, notify: Notify
) -> tuple[OpenModel, OpenModel | None]:
    """Open the model that answers, and the trace model if there is one."""
    answerer = await pool.open(settings.model, settings.model_options, requirements, notify)
    if settings.trace_model is None:
        return answerer, None
    tracer = await pool.open(settings.trace_model, settings.trace_options, requirements, notify)
    sweeps = settings.strategy.sweeps
    notify(
        f"The document goes to both models: {tracer.profile.name} "
        f"{'reads the segments' if sweeps else 'writes the traces'}, "
        f"and {answerer.profile.name} {'answers' if sweeps else 'rereads'}."
    )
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


@contextmanager
def open_journal(identity: JobIdentity, run: Run, *, fresh: bool) -> Iterator[JobJournal]:
    def announce_resume() -> None:
        run.emit(Event("warning", _RESUMING))

    with closing(JobJournal(identity, run.warn, fresh=fresh, on_resume=announce_resume)) as journal:
        run.journal = journal
        try:
            yield journal
        finally:
            run.journaled_calls = len(journal)


@dataclass
class Job:
    problems: Sequence[Problem]
    settings: Settings
    run: Run
    inputs: Inputs | None = None  # the documents behind the context
    fields: Mapping[str, Any] = field(default_factory=dict)
    output_format: OutputFormat | None = None
    share_reread: bool = False
    # A `shared` journal is already open in `run`, and holds other documents' jobs too.
    journal: Literal["none", "own", "shared"] = "none"
    fresh: bool = False
    cap_share: float | None = None  # the part of the spending cap to plan for, if other jobs share it
    _runners: list[PassRunner] = field(default_factory=list, init=False)

    @property
    def calls(self) -> list[Call]:
        """The calls of every question, answered or not."""
        return [call for runner in self._runners for call in runner.calls]

    def estimate(self) -> Estimate:
        """Price the job, once it is known to fit. This needs no key, download or engine."""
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
        )

    async def answer(self, pool: ModelPool, deliver: Callable[[Answers], None] = lambda _: None) -> Answers:
        """Return each question's result or failure. The journal is cleared only after `deliver` has them."""
        answerer, tracer = await open_models(pool, self.settings, self.requirements(), self.run.warn)
        with self._own_journal(answerer.profile) as journal:
            options = SolveOptions(
                answerer.guarded(self.run.budget, self.run.journal),
                self.settings,
                tracer.guarded(self.run.budget, self.run.journal) if tracer else None,
                self.run,
                fields=self.fields,
                output_format=self.output_format,
                voting=Voting.ignoring(without_markers) if self.problems[0].passages else Voting(),
            )
            problems = self._distinct_problems()
            self._runners = [
                PassRunner(problem, options, index, checkpoints=self._checkpoints(problem, options))
                for index, problem in problems.items()
            ]
            solved = await self._solve(journal)
            results = {
                str(runner.problem.question): self._result(runner, solved[runner.index])
                for runner in self._runners
            }
            answers = [results[str(problem.question)] for problem in self.problems]
            deliver(answers)
            if journal is not None and all(map(is_complete, answers)):
                journal.clear()
            return answers

    async def _solve(self, journal: JobJournal | None) -> _Solved:
        """Solve each question that an earlier try has not answered."""
        if journal is not None and journal.old_answers():
            await recover_old_answers(self._runners, journal, share_reread=self.share_reread)
        solved: _Solved = {}
        for runner in self._runners:
            if (stored := runner.restore("answer")) and stored.reply:
                solved[runner.index] = Solution(stored.reply, stored.block)
        if not (due := [runner for runner in self._runners if runner.index not in solved]):
            return solved
        finished = max(0, len(journal or ()) - len(self.calls))
        await limit_passes(due, share_reread=self.share_reread, finished=finished, cap_share=self.cap_share)
        if len(due) == 1:
            solved[due[0].index] = solution = await solve(due[0])
            _store_answer(due[0], solution)
            return solved
        prepared = await prepare_all(due, share_reread=self.share_reread)
        limit_answers(due, prepared, share_reread=self.share_reread)
        solutions = await answer_all(due, prepared, _store_answer)
        return solved | {runner.index: each for runner, each in zip(due, solutions, strict=True)}

    def _result(self, runner: PassRunner, solution: Solution | CostCapError) -> Result | RereadError:
        if isinstance(solution, CostCapError):
            return solution
        profile = runner.options.answerer.profile
        try:
            reply = answered(solution.outcome, profile)
        except RereadError as error:
            return error
        if reply.answer is None and not self.fields.get("tools"):
            return ModelError(f"{profile.name} called a tool, though none was offered. Ask again.", "empty")
        traces = solution.block.traces if solution.block else []
        text, citations = cited_answer(runner, reply)
        if findings := solution.prepared.findings:
            traces = findings.reasoning
        warnings = self.run.warnings(runner.index)
        if {call.replayed for call in runner.calls} == {True, False}:
            warnings.insert(0, _RESUMING)
        return Result(
            answer=text,
            traces=traces,
            trace_source=solution.block.origin.source if solution.block and traces else None,
            usage=total_usage(runner.calls),
            cost_usd=total_cost(runner.calls),
            warnings=warnings,
            message=reply.message | ({"content": text} if runner.problem.passages else {}),
            calls=tuple(runner.calls),
            output=self.output_format.parse(text) if self.output_format and reply.answer else None,
            citations=citations,
            coverage=findings.coverage if findings else None,
        )

    def _distinct_problems(self) -> dict[int, Problem]:
        """Return the problems by index. A question that is listed twice is answered once."""
        first_index: dict[str, int] = {}
        for index, problem in enumerate(self.problems):
            first_index.setdefault(str(problem.question), index)
        return {index: self.problems[index] for index in first_index.values()}

    def requirements(self) -> EngineRequirements:
        longest = max(self.problems, key=lambda problem: len(problem.question))
        if self.settings.strategy.sweeps:
            return EngineRequirements(local_prompt_tokens(longest, self.settings), traces=1)
        tokens = longest.local_tokens() * self.settings.strategy.context_copies
        return EngineRequirements(tokens, self.settings.traces)

    def _own_journal(self, profile: Profile) -> AbstractContextManager[JobJournal | None]:
        if self.journal != "own":
            return nullcontext()
        return open_journal(self.identity(profile, self.problems[0].context), self.run, fresh=self.fresh)

    def identity(self, profile: Profile, context: Content) -> JobIdentity:
        """Stored journals hold these hashes, so what goes into them must not change."""
        settings = self.settings
        # Each call's own key covers its prompt, and more traces only add calls.
        method = {
            "strategy": settings.strategy.name,
            "traces": None,
            "trace_chars": settings.trace_chars,
            "trace_keep": settings.trace_keep,
            "dedupe": settings.dedupe,
            "distil": settings.distil,
            "rounds": settings.rounds,
            "agree": settings.agree,
            "prompts": None,
        }
        questions = [problem.question for problem in self.problems]
        return JobIdentity(
            scope=digest([settings.base_urls, method, context]),
            command=digest([profile.name, profile.effort, dict(profile.fields), questions]),
            limits=digest([settings.max_cost, settings.max_output, settings.window]),
            trace_cap=settings.trace_cap(profile),
        )

    def _checkpoints(self, problem: Problem, options: SolveOptions) -> Checkpoints | None:
        """Name a question's checkpoints by all that shapes its answer, beyond the job's scope."""
        if self.run.journal is None:
            return None
        models = [
            [profile.name, profile.effort, dict(profile.fields), profile.max_thinking]
            for profile in (options.answerer.profile, options.tracer.profile)
        ]
        prompt = [problem.system, problem.question, problem.closing, replaced_prompts(self.settings.prompts)]
        schema = self.output_format and self.output_format.schema
        name = digest([models, prompt, schema, self.settings.traces, self.share_reread])
        if self.journal == "shared":  # Its scope leaves out the context.
            name = digest([name, problem.context])
        return Checkpoints(self.run.journal, name)


def is_complete(answer: Result | RereadError) -> bool:
    """Whether the same command would have nothing left to do for this question."""
    return isinstance(answer, Result) and not (answer.coverage and answer.coverage.failed)


def _store_answer(runner: PassRunner, solution: Solution) -> None:
    # A resumed sweep replays its calls instead, because its citations and coverage come from them.
    if isinstance(solution.outcome, Reply) and solution.outcome.answer and not solution.prepared.findings:
        runner.store("answer", Checkpoint(solution.block, tuple(runner.calls), solution.outcome))
