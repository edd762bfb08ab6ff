"""Run problems from start to finish: open the models, journal the calls, and report."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from reread.api.kept_results import keep_result, kept_result
from reread.api.result import Result, result_of
from reread.errors import CostCapError, ModelError, RereadError
from reread.method.choices import Choices
from reread.method.passes import Call
from reread.method.plan import Plan
from reread.method.problem import Problem
from reread.method.setup import Observer, Setup, Stage
from reread.method.solve import Solution, check_sharing, solve_all
from reread.models.call import answered
from reread.models.guards import guarded
from reread.models.guards.budget import Budget
from reread.models.guards.limiter import Limiter
from reread.models.options import EngineRequirements, Notify
from reread.models.profile import Profile
from reread.models.protocol import Event, Model, Notice
from reread.models.tokens import estimate_messages
from reread.storage.journal import JobIdentity, JobJournal
from reread.support.json_text import digest

_MOST_AT_ONCE = 32
_RESUMING = "Resuming an unfinished command: its finished calls come from the journal, and cost nothing now."

Answers = list[Result | RereadError]


@dataclass
class Job:
    """Questions about one context."""

    problems: Sequence[Problem]
    choices: Choices
    share_reread: bool = False
    journaled: bool = False
    fresh: bool = False
    fields: Mapping[str, Any] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)  # warnings about the job as a whole
    budget: Budget = field(init=False)
    calls: list[Call] = field(default_factory=list)  # of every question, answered or not
    kept: int = 0  # calls left in the journal for the next try

    def __post_init__(self) -> None:
        self.budget = Budget(self.choices.max_cost)
        if self.share_reread:
            check_sharing(self.choices.method)

    def plan(self) -> Plan:
        """The job's calls, once it is known to fit. Nothing is sent."""
        answerer, tracer = self.choices.preview(self._needs())
        for profile in (answerer, tracer or answerer):
            self.budget.require_price(profile)
        distinct = list({self._name(each, tracer or answerer): each for each in self.problems}.values())
        plan = Plan(distinct, self.choices.method, answerer, tracer, share_reread=self.share_reread)
        plan.check_fit()
        return plan

    async def run(
        self,
        observe: Observer = lambda stage, event: None,
        deliver: Callable[[Answers], None] = lambda answers: None,
    ) -> Answers:
        """Each question's result or failure. The journal is cleared only after `deliver` has had them."""

        def notify(text: str) -> None:
            self.notices.append(text)
            observe(Stage("warning", ()), Notice(text))

        async with self.choices.open(self._needs(), notify) as (answerer, tracer):
            with self._journal(answerer.profile, notify) as journal:

                def watch(stage: Stage, event: Event | None) -> None:
                    if journal is not None and journal.replayed and _RESUMING not in self.notices:
                        notify(_RESUMING)
                    observe(stage, event)

                def guard(model: Model) -> Model:
                    return guarded(
                        model, budget=self.budget, journal=journal, limiter=_limiter(model.profile)
                    )

                setup = Setup(
                    guard(answerer),
                    self.choices.method,
                    trace_model=tracer and guard(tracer),
                    budget=self.budget,
                    fields=self.fields,
                    observe=watch,
                )
                answers = await self._solve(setup, journal, notify)
                deliver(answers)
                if journal is not None and all(isinstance(answer, Result) for answer in answers):
                    journal.clear()
                return answers

    async def _solve(self, setup: Setup, journal: JobJournal | None, notify: Notify) -> Answers:
        """Each distinct question is solved once, unless an unfinished command has answered it."""
        profile = setup.answerer.profile
        names = [self._name(problem, setup.tracer.profile) for problem in self.problems]
        problems = dict(zip(names, self.problems, strict=True))
        answers: dict[str, Result | RereadError] = {}
        for name in problems:
            if journal is not None and (result := kept_result(journal, name)):
                answers[name] = result
                self.calls += result.calls
        if answers:
            notify(_RESUMING)
        due = [name for name in problems if name not in answers]

        def keep(index: int, solution: Solution) -> None:
            if journal is None or len(problems) == 1:
                return
            if isinstance(answer := self._answer(solution, profile), Result):
                keep_result(journal, due[index], answer)

        if due:
            setup = replace(setup, finished=max(0, len(journal or ()) - len(self.calls)))
            solutions = await solve_all(
                [problems[name] for name in due], setup, share_reread=self.share_reread, on_solved=keep
            )
            self.calls += [call for s in solutions if isinstance(s, Solution) for call in s.calls]
            answers |= {name: self._answer(s, profile) for name, s in zip(due, solutions, strict=True)}
        return [answers[name] for name in names]

    def _name(self, problem: Problem, tracer: Profile) -> str:
        """A hash of what shapes a question's answer, beyond the job's identity."""
        method = self.choices.method
        # Stored journals hold this hash, so prompts that were added since must stay out of it.
        added = ("cite_", "sweep_", "links_")
        prompts = {name: text for name, text in method.prompts.items() if not name.startswith(added)}
        return digest([problem.question, tracer.name, method.traces, prompts, self.share_reread])

    @contextmanager
    def _journal(self, profile: Profile, notify: Notify) -> Iterator[JobJournal | None]:
        if not self.journaled:
            yield None
            return
        with closing(JobJournal(self._identity(profile), notify, fresh=self.fresh)) as journal:
            try:
                yield journal
            finally:
                self.kept = len(journal)

    def _answer(self, solution: Solution | CostCapError, profile: Profile) -> Result | RereadError:
        if isinstance(solution, CostCapError):
            return solution
        try:
            reply = answered(solution.outcome, profile)
        except RereadError as error:
            return error
        if reply.answer is None and not self.fields.get("tools"):
            return ModelError(f"{profile.name} called a tool, though none was offered. Ask again.", "empty")
        return result_of(solution, reply, self.notices)

    def _needs(self) -> EngineRequirements:
        problem, method = self.problems[0], self.choices.method
        parts = [{"content": problem.context}, {"content": problem.question}]
        # Local models' tokenizers split numbers into single digits.
        tokens = estimate_messages(
            [*problem.system, *problem.history, *parts, *problem.episode], digits_per_token=1
        )
        return EngineRequirements(tokens * max(1, method.plan.layout.count("x")), method.traces)

    def _identity(self, profile: Profile) -> JobIdentity:
        choices = self.choices
        # Each call's own key covers its prompt, and more traces only add calls.
        method = {**vars(choices.method), "traces": None, "prompts": None}
        questions = [problem.question for problem in self.problems]
        return JobIdentity(
            scope=digest([choices.options.base_urls, method, self.problems[0].context]),
            command=digest([profile.name, profile.effort, dict(profile.fields), questions]),
            limits=digest([choices.max_cost, choices.options.max_output, choices.options.window]),
            trace_cap=choices.method.trace_cap(profile),
        )


def _limiter(profile: Profile) -> Limiter:
    # One request for several samples fills a local engine's slots.
    return Limiter(1 if profile.slots else _MOST_AT_ONCE)
