"""Answer with a strategy, through the same `solve` as `ask`, on first passes that every arm shares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from reread.benchmarks.base import Benchmark, Example
from reread.errors import CostCapError, InputError, ModelError
from reread.evaluation import cold
from reread.evaluation.arms import Arm
from reread.evaluation.attempt import Attempt, Watch
from reread.evaluation.freezing import Freezer
from reread.evaluation.records import Failure
from reread.method.first_passes import FirstPasses, sample_first_passes
from reread.method.many_questions import answer_all, prepare_all
from reread.method.passes import PassRunner, SolveOptions
from reread.method.problem import Problem
from reread.method.solve import Prepared, Solution, solve
from reread.method.voting import Voting
from reread.models.profile import Profile
from reread.models.protocol import Failed, Model, Outcome
from reread.planning.calls import Plan
from reread.prompts import Prompts
from reread.run import Run
from reread.settings import Settings
from reread.strategies import STRATEGIES
from reread.support.tasks import all_of


@dataclass(frozen=True)
class Demand:
    """How many of one model's first passes some arms need, for their answers and for their traces."""

    answers: int
    traces: int

    @classmethod
    def of(cls, arms: Sequence[Arm]) -> "Demand":
        answers = [
            arm.repeats if arm.strategy == "first-pass" else arm.traces
            for arm in arms
            if arm.strategy == "first-pass" or arm.plan.uses_answers
        ]
        answers += [arm.settings.get("agree") or 0 for arm in arms]
        traces = [arm.traces for arm in arms if arm.plan.uses_traces]
        return cls(max(answers, default=0), max(traces, default=0))

    @property
    def count(self) -> int:
        return max(self.answers, self.traces)


def overflow(problem: Problem, method: Settings, answerer: Profile, tracer: Profile) -> ModelError | None:
    """Why the problem does not fit, found with no call."""
    try:
        if answerer.window or tracer.window:
            Plan([problem], method, answerer, tracer).check_fit()
    except InputError as error:
        return ModelError(str(error), "overflow")
    return None


@dataclass(frozen=True)
class StrategySolver:
    benchmark: Benchmark
    models: Mapping[str, Model]  # guarded, by `Arm.tracer`; the empty name is the model that answers
    prompts: Prompts
    freezer: Freezer
    peers: Callable[[Example], Sequence[str]]  # the other problems of an example's subset
    warn: Callable[[Example, str], None]

    def overflow(self, example: Example, arm: Arm) -> ModelError | None:
        profiles = (self.models[name].profile for name in ("", arm.tracer))
        return overflow(example.problem, arm.method(self.prompts), *profiles)

    async def gather(self, example: Example, model: str, arms: Sequence[Arm]) -> None:
        """Run those of a model's first passes that the arms still need, each to its end, and freeze them."""
        demand = Demand.of([arm for arm in arms if not self.freezer.serves(example.id, arm)])
        if not demand.count:
            return
        watch = Watch()

        async def sample(method: Settings, whole: int | None) -> FirstPasses:
            run = Run(on_event=watch.observe)
            setup = SolveOptions(
                self.models[model], method, run=run, reuse_prompts=True, raise_recoverable=True
            )
            first = await sample_first_passes(PassRunner(example.problem, setup), run_to_end=whole)
            watch.check()
            for warning in run.warnings():
                self.warn(example, warning)
            return first

        # Keeping the tail means that no trace is cut, so that any later setting can use it.
        tracing = Settings(traces=demand.traces or None, trace_keep="tail", prompts=self.prompts)
        answering = tracing.with_strategy(STRATEGIES["majority"])
        if not demand.traces:
            first = await sample(answering, demand.answers)
        elif demand.answers and self.models[model].profile.reasoning == "none":
            # Its traces are notes, so a plain pass that is not scored would be of no use.
            plain, notes = await all_of([sample(answering, demand.answers), sample(tracing, None)])
            first = replace(plain, notes=notes.notes)
        else:
            first = await sample(tracing, demand.count if demand.answers else None)
        self.freezer.keep(example.id, model, first, [arm for arm in arms if arm.plan.uses_first_passes])

    async def solve(self, examples: Sequence[Example], arm: Arm, repeat: int) -> list[Attempt]:
        watch, given = Watch(), [self._given(example, arm) for example in examples]
        if failed := self._unusable(examples[0], arm, given[0]):
            return [failed]
        firsts = [first or FirstPasses() for first in given]
        setup = SolveOptions(
            self.models[""],
            arm.method(self.prompts),
            trace_model=self.models[arm.tracer] if arm.tracer else None,
            voting=Voting(self.benchmark.vote, self.benchmark.answer_key),
            run=Run(on_event=watch.observe),
            reuse_prompts=True,
            fixed_block=True,
            raise_recoverable=True,
        )
        if arm.strategy == "oracle":  # the grader picks, since it may have a judge to ask
            setup = replace(setup, voting=Voting(lambda answers: None))
        solutions = await _solve([example.problem for example in examples], setup, firsts, repeat)
        watch.check()
        attempts = []
        for index, (example, solution) in enumerate(zip(examples, solutions, strict=True)):
            own = Watch([(stage, outcome) for stage, outcome in watch.ended if stage.question == index])
            attempts.append(self._attempt(example, arm, setup, solution, own))
            for warning in () if solution.prepared.agreed else setup.run.warnings(index):
                self.warn(example, warning)
        blocks = [solution.block for solution in solutions if solution.block]
        return _sharing(attempts, watch) if len(blocks) > 1 and len(set(blocks)) == 1 else attempts

    def _given(self, example: Example, arm: Arm) -> FirstPasses | None:
        """The first passes to solve with. None where there is nothing to make a block of."""
        if not (arm.plan.layout and arm.plan.uses_first_passes):
            latest = self.freezer.latest(example.id)
            # `re2` and its kind have prompts of another size than the one that the first passes reported.
            return latest if arm.plan.layout in ("", "xq") else FirstPasses()
        own = self.freezer.frozen(example.id, arm)
        if arm.strategy == "random-trace":
            donor = self.freezer.donor(example.id, arm, self.peers(example))
            other = self.freezer.frozen(donor, arm) if donor else None
            return other and replace(other, prompt_tokens=own.prompt_tokens if own else None)
        if own and own.notes:  # the block is made of the notes, so the plain passes may have come later
            return replace(own, plain=self.freezer.latest(example.id, arm.tracer).plain)
        return own

    def _unusable(self, example: Example, arm: Arm, given: FirstPasses | None) -> Attempt | None:
        """The failure of an answer that cannot be tried."""
        if given is not None and arm.plan.layout:
            return None
        sources = self.peers(example) if arm.strategy == "random-trace" else [example.id]
        errors = [error for source in sources for error in self._errors(source, arm)]
        # A vote waits for a resume too, since it has no second pass whose block could change.
        if fault := next((error for error in errors if error.transient), None):
            return Attempt(Failed(fault))
        if given is not None:
            return None
        kind: Failure = "overlong" if any(error.kind == "overflow" for error in errors) else "blocked"
        cause = f" {errors[0]}" if errors else ""
        error = ModelError(f"The first passes gave nothing to place in the prompt.{cause}")
        return Attempt(Failed(error), failure=kind)

    def _errors(self, problem: str, arm: Arm) -> list[ModelError]:
        first = self.freezer.latest(problem, arm.tracer)
        outcomes = first.plain[: arm.traces] if arm.plan.uses_answers else first.notes or first.plain
        return [outcome.error for outcome in outcomes if isinstance(outcome, Failed)]

    def _attempt(
        self, example: Example, arm: Arm, setup: SolveOptions, solution: Solution, watch: Watch
    ) -> Attempt:
        first, stopped = solution.prepared.first, solution.prepared.agreed
        cold_first = cold.cold_first_passes(setup, first, stopped_early=stopped)
        best_of: Sequence[Outcome] = first.plain[: arm.traces] if arm.strategy == "oracle" else ()
        return Attempt(
            solution.outcome,
            cold.own_bills(setup, watch.ended),
            [*cold_first, *cold.cold_own(setup, first, watch.ended)],
            stopped_early=stopped,
            best_of=best_of,
        )


async def _solve(
    problems: Sequence[Problem], setup: SolveOptions, given: Sequence[FirstPasses], repeat: int
) -> list[Solution]:
    runners = [PassRunner(problem, setup, index, repeat) for index, problem in enumerate(problems)]
    try:
        if len(problems) == 1:
            return [await solve(runners[0], given[0])]
        solutions = []
        for result in await answer_all(runners, await prepare_all(runners, share_reread=True, first=given)):
            if isinstance(result, CostCapError):
                raise result
            solutions.append(result)
    except ModelError as error:
        return [Solution(Failed(error), None, Prepared(first)) for first in given]
    return solutions


def _sharing(attempts: Sequence[Attempt], watch: Watch) -> list[Attempt]:
    hit = max((o.usage.cached_input for stage, o in watch.ended if stage.name == "reread"), default=0)
    rereads = [attempt.cold_bills if attempt.bills else () for attempt in attempts]
    return [
        replace(attempt, cold_bills=bills or attempt.cold_bills)
        for attempt, bills in zip(attempts, cold.sharing_the_read(rereads, hit), strict=True)
    ]
