"""A job is some questions about one context. This plans it, journals it, solves it and builds the results."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from reread.documents import Inputs
from reread.errors import CostCapError, ModelError, RereadError
from reread.method.checkpoints import Checkpoint, Checkpoints
from reread.method.many_questions import answer_all, prepare_all
from reread.method.output_format import OutputFormat
from reread.method.passes import PassRunner, SolveOptions
from reread.method.problem import Problem
from reread.method.solve import Solution, solve
from reread.models.call import answered
from reread.models.connect import preview_model
from reread.models.guards.journal import replay_only
from reread.models.options import EngineRequirements, Notify
from reread.models.pool import ModelPool, OpenModel
from reread.models.profile import Profile
from reread.models.protocol import Reply
from reread.models.tokens import estimate_text
from reread.planning.budgeting import fit_to_cap, limit_answers, limit_passes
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
    notify(
        f"The document goes to both models: {tracer.profile.name} writes the traces, "
        f"and {answerer.profile.name} rereads."
    )
    return answerer, tracer


@dataclass
class Job:
    problems: Sequence[Problem]
    settings: Settings
    run: Run
    inputs: Inputs | None = None  # the documents behind the context
    fields: Mapping[str, Any] = field(default_factory=dict)
    output_format: OutputFormat | None = None
    share_reread: bool = False
    journaled: bool = False
    fresh: bool = False
    journaled_calls: int = field(default=0, init=False)  # what the journal holds for the next try
    _runners: list[PassRunner] = field(default_factory=list, init=False)

    @property
    def calls(self) -> list[Call]:
        """The calls of every question, answered or not."""
        return [call for passes in self._runners for call in passes.calls]

    def estimate(self) -> Estimate:
        """Price the job, once it is known to fit. This needs no key, download or engine."""
        settings, requirements = self.settings, self._requirements()
        answerer = tracer = preview_model(settings.model, settings.model_options, requirements)
        if settings.trace_model is not None:
            tracer = preview_model(settings.trace_model, settings.trace_options, requirements)
            self.run.warn("The document would go to both models.")
        for profile in (answerer, tracer):
            self.run.budget.require_price(profile)
        problems = list(self._distinct_problems().values())
        repairs = self.output_format is not None
        plan = Plan(
            problems, settings, answerer, tracer, share_reread=self.share_reread, repairs_output=repairs
        )
        plan.check_fit()
        refusal = None
        try:
            for warning in (
                fit_to_cap(plan, settings.max_cost).warnings if settings.max_cost is not None else ()
            ):
                self.run.warn(warning)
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
            warnings=self.run.warnings(),
            refusal=refusal,
        )

    async def answer(self, pool: ModelPool, deliver: Callable[[Answers], None] = lambda _: None) -> Answers:
        """Return each question's result or failure. The journal is cleared only after `deliver` has them."""
        answerer, tracer = await open_models(pool, self.settings, self._requirements(), self.run.warn)
        with self._journal(answerer.profile) as journal:
            options = SolveOptions(
                answerer.guarded(self.run.budget, journal),
                self.settings,
                tracer.guarded(self.run.budget, journal) if tracer else None,
                self.run,
                fields=self.fields,
                output_format=self.output_format,
            )
            problems = self._distinct_problems()
            self._runners = [
                PassRunner(problem, options, index, checkpoints=self._checkpoints(problem, options))
                for index, problem in problems.items()
            ]
            solved = await self._solve(journal)
            results = {
                str(passes.problem.question): self._result(passes, solved[passes.index])
                for passes in self._runners
            }
            answers = [results[str(problem.question)] for problem in self.problems]
            deliver(answers)
            if journal is not None and all(isinstance(answer, Result) for answer in answers):
                journal.clear()
            return answers

    async def _solve(self, journal: JobJournal | None) -> _Solved:
        """Solve each question that an earlier try has not answered."""
        if journal is not None and journal.old_answers():
            await self._recover_old_answers(journal)
        solved: _Solved = {}
        for passes in self._runners:
            if (stored := passes.restore("answer")) and stored.reply:
                solved[passes.index] = Solution(stored.reply, stored.block)
        if not (due := [passes for passes in self._runners if passes.index not in solved]):
            return solved
        finished = max(0, len(journal or ()) - len(self.calls))
        limit_passes(due, share_reread=self.share_reread, finished=finished)
        if len(due) == 1:
            solved[due[0].index] = solution = await solve(due[0])
            _store_answer(due[0], solution)
            return solved
        prepared = await prepare_all(due, share_reread=self.share_reread)
        limit_answers(due, prepared, share_reread=self.share_reread)
        solutions = await answer_all(due, prepared, _store_answer)
        return solved | {passes.index: each for passes, each in zip(due, solutions, strict=True)}

    async def _recover_old_answers(self, journal: JobJournal) -> None:
        """Version 1 filed its answers under a hash of every prompt, which later versions cannot compute.

        So the job is replayed from the journal alone, to find the question that each answer belongs to.
        """
        old, real = journal.old_answers(), self._runners[0].options
        offline = replace(
            real,
            answerer=replay_only(real.answerer.profile, journal),
            trace_model=real.trace_model and replay_only(real.trace_model.profile, journal),
            run=Run(),
        )
        runners = [PassRunner(passes.problem, offline, passes.index) for passes in self._runners]
        solutions = await answer_all(runners, await prepare_all(runners, share_reread=self.share_reread))
        for replayed, passes, solution in zip(runners, self._runners, solutions, strict=True):
            if (
                isinstance(solution, Solution)
                and isinstance(reply := solution.outcome, Reply)
                and reply.text in old
            ):
                checkpoint = Checkpoint(solution.block, tuple(replayed.calls), reply, old[reply.text])
                if passes.checkpoints:
                    passes.checkpoints.save("answer", checkpoint, provisional=False)

    def _result(self, passes: PassRunner, solution: Solution | CostCapError) -> Result | RereadError:
        if isinstance(solution, CostCapError):
            return solution
        profile = passes.options.answerer.profile
        try:
            reply = answered(solution.outcome, profile)
        except RereadError as error:
            return error
        if reply.answer is None and not self.fields.get("tools"):
            return ModelError(f"{profile.name} called a tool, though none was offered. Ask again.", "empty")
        traces = solution.block.traces if solution.block else []
        is_resumed = len({call.replayed for call in passes.calls}) == 2
        return Result(
            answer=reply.text,
            traces=traces,
            trace_source=solution.block.origin.source if solution.block and traces else None,
            usage=total_usage(passes.calls),
            cost_usd=total_cost(passes.calls),
            warnings=[_RESUMING] * is_resumed + self.run.warnings(passes.index),
            message=reply.message,
            calls=tuple(passes.calls),
            output=self.output_format.parse(reply.text) if self.output_format and reply.answer else None,
        )

    def _distinct_problems(self) -> dict[int, Problem]:
        """Return the problems by index. A question that is listed twice is answered once."""
        first_index: dict[str, int] = {}
        for index, problem in enumerate(self.problems):
            first_index.setdefault(str(problem.question), index)
        return {index: self.problems[index] for index in first_index.values()}

    def _requirements(self) -> EngineRequirements:
        longest = max(self.problems, key=lambda problem: len(problem.question))
        reads = max(1, self.settings.strategy.layout.count("x"))
        return EngineRequirements(longest.local_tokens() * reads, self.settings.traces)

    @contextmanager
    def _journal(self, profile: Profile) -> Iterator[JobJournal | None]:
        if not self.journaled:
            yield None
            return

        def announce_resume() -> None:
            self.run.emit(Event("warning", _RESUMING))

        identity = self._identity(profile)
        with closing(
            JobJournal(identity, self.run.warn, fresh=self.fresh, on_resume=announce_resume)
        ) as journal:
            self.run.journal = journal
            try:
                yield journal
            finally:
                self.journaled_calls = len(journal)

    def _identity(self, profile: Profile) -> JobIdentity:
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
            scope=digest([settings.base_urls, method, self.problems[0].context]),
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
        return Checkpoints(self.run.journal, name)


def _store_answer(passes: PassRunner, solution: Solution) -> None:
    if isinstance(solution.outcome, Reply) and solution.outcome.answer:
        passes.store("answer", Checkpoint(solution.block, tuple(passes.calls), solution.outcome))
