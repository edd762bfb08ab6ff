"""Answer with a strategy through the pipeline, on first passes that the conditions share."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

from reread.asking.pipeline import Answer, answer_questions
from reread.asking.planning.calls import Plan
from reread.benchmarks.base import Example
from reread.benchmarks.evidence import measure_evidence
from reread.citations.markers import without_markers
from reread.errors import CostCapError, InputError, ModelError
from reread.evaluation.conditions import Condition
from reread.evaluation.design import Design
from reread.evaluation.first_pass_store import FirstPassStore
from reread.evaluation.grading import Attempt
from reread.evaluation.models import OpenModels
from reread.evaluation.records import Failure
from reread.evaluation.run_store import RunStore
from reread.evaluation.standalone_cost import own_calls, standalone_calls
from reread.method.first_passes import FirstPasses, sample_first_passes
from reread.method.passes import PassRunner, SolveOptions
from reread.method.solve import Prepared, Solution
from reread.method.voting import Voting
from reread.models.protocol import Failed, Reply
from reread.selection.selector import Selection
from reread.settings import Settings
from reread.strategies import STRATEGIES
from reread.support.concurrency import all_of

Warn = Callable[[Example, str], None]


class StrategySolver:
    def __init__(self, design: Design, store: RunStore, models: OpenModels, warn: Warn) -> None:
        self._design, self._models, self._warn = design, models, warn
        self.first_passes = FirstPassStore(store)
        # A plan measures the whole prompt, so those of the latest problems are kept for their repeats.
        self._plans = lru_cache(maxsize=64)(lambda problem: dict[str, Plan | ModelError]())

    async def make_first_passes(self, asked: Sequence[tuple[Example, Condition]]) -> None:
        """Make and store the first passes that the conditions still need, each of them to its end."""
        fitting = {c.key: c for e, c in asked if c.strategy.reads_all and isinstance(self._plan(e, c), Plan)}
        examples = {c.first_role: example for example, c in asked if c.key in fitting}
        await all_of(
            self._sample(example, role, [each for each in fitting.values() if each.first_role == role])
            for role, example in examples.items()
        )

    async def solve(self, examples: Sequence[Example], condition: Condition, repeat: int) -> list[Attempt]:
        """Attempt each example. There are several only if they share a reread."""
        if isinstance(plan := self._plan(examples[0], condition), ModelError):
            return [Attempt(Failed(plan), reading=_reading(example)) for example in examples]
        given = [self._first_passes_for(example, condition) for example in examples]
        if failure := self._why_unusable(examples[0], condition, given[0]):
            return [replace(failure, reading=_reading(examples[0]))]
        benchmark = self._design.benchmark
        options = SolveOptions(
            self._models[condition.answerer],
            plan.settings,
            self._models[condition.tracer] if condition.trace_model else None,
            # The grader picks the oracle's answer, since it may have a judge to ask.
            voting=Voting(
                (lambda _: None) if condition.name == "oracle" else benchmark.vote, benchmark.answer_key
            ),
            reuse_prompts=True,
            fixed_block=True,
            checks=examples[0].problem.cite is not None or not condition.strategy.reads_all,
            raise_recoverable=True,
        )
        runners = [PassRunner(each.problem, options, index, repeat) for index, each in enumerate(examples)]
        answers = await _solve_all(runners, [Prepared(first or FirstPasses()) for first in given])
        blocks = [answer.solution.block for answer in answers if answer.solution.block]
        sharers = [runner.calls for runner in runners] if len(blocks) > 1 and len(set(blocks)) == 1 else []
        attempts = []
        for example, runner, answer in zip(examples, runners, answers, strict=True):
            prepared, outcome = answer.solution.prepared, answer.solution.outcome
            for warning in () if prepared.agreed else options.run.warnings(runner.index):
                if warning not in answer.checked.warnings:  # The grader judges the answer.
                    self._warn(example, warning)
            reads_markers = example.problem.passages and example.problem.cite is None
            if not (condition.strategy.reads_all or reads_markers) and isinstance(outcome, Reply):
                # The answer to a selection always cites, but this benchmark cannot read the markers.
                outcome = replace(outcome, text=without_markers(outcome.text))
            attempts.append(
                Attempt(
                    outcome,
                    own_calls(plan, runner.calls),
                    standalone_calls(plan, prepared, runner.calls, sharers),
                    stopped_early=prepared.agreed,
                    best_of=prepared.first.plain[: condition.traces] if condition.name == "oracle" else (),
                    reading=_reading(example, answer),
                )
            )
        return attempts

    def _plan(self, example: Example, condition: Condition) -> Plan | ModelError:
        plans = self._plans(example.id)
        if condition.key not in plans:
            try:
                plans[condition.key] = self._design.plan(example.problem, condition)
            except InputError as error:
                plans[condition.key] = ModelError(str(error), "overflow")
        return plans[condition.key]

    async def _sample(self, example: Example, role: str, conditions: Sequence[Condition]) -> None:
        model, prompts = (
            self._models[conditions[0].tracer],
            conditions[0].settings(self._design.prompts).prompts,
        )
        answers, traces = self.first_passes.needed(example.id, conditions, model.profile)

        async def sample(settings: Settings, run_to_end: int | None) -> FirstPasses:
            options = SolveOptions(model, settings, reuse_prompts=True, raise_recoverable=True)
            first = await sample_first_passes(PassRunner(example.problem, options), run_to_end=run_to_end)
            self._models.raise_if_stopped()
            for warning in options.run.warnings():
                self._warn(example, warning)
            return first

        # Keeping the tail means that no trace is cut, so any later condition can use it.
        for_traces = Settings(traces=traces or None, trace_keep="tail", prompts=prompts)
        for_answers = for_traces.with_strategy(STRATEGIES["majority"])
        if answers and traces and model.profile.reasoning == "none":
            plain, notes = await all_of([sample(for_answers, answers), sample(for_traces, None)])
            first = replace(plain, notes=notes.notes)
        elif traces:
            first = await sample(for_traces, answers or None)
        elif answers:
            first = await sample(for_answers, answers)
        else:
            return
        self.first_passes.put(example.id, role, first, conditions)

    def _first_passes_for(self, example: Example, condition: Condition) -> FirstPasses | None:
        """Return None if the condition places a block, and there is nothing to make it of."""
        stored = self.first_passes
        if not condition.strategy.places_block:
            return (
                stored.latest(example.id, condition.first_role) if condition.strategy.votes else FirstPasses()
            )
        own = stored.for_block(example.id, condition)
        if condition.name == "random-trace":
            other = stored.for_random_block(example.id, condition, self._peers(example))
            return other and replace(other, prompt_tokens=own.prompt_tokens if own else None)
        if own and own.notes:  # The block is made of the notes, so the plain passes may have come later.
            return replace(own, plain=stored.latest(example.id, condition.first_role).plain)
        return own

    def _why_unusable(
        self, example: Example, condition: Condition, given: FirstPasses | None
    ) -> Attempt | None:
        if given is not None and not condition.strategy.votes:
            return None
        errors = []
        for problem in self._peers(example) if condition.name == "random-trace" else [example.id]:
            first = self.first_passes.latest(problem, condition.first_role)
            used = (
                first.plain[: condition.traces]
                if condition.strategy.uses_answers
                else first.notes or first.plain
            )
            errors += [outcome.error for outcome in used if isinstance(outcome, Failed)]
        # A vote waits for a resume to retry its first passes, since it has no block that they could change.
        if fault := next((error for error in errors if error.transient), None):
            return Attempt(Failed(fault))
        if given is not None:
            return None
        kind: Failure = "overlong" if any(error.kind == "overflow" for error in errors) else "blocked"
        cause = f" {errors[0]}" if errors else ""
        error = ModelError(f"The first passes gave nothing to place in the prompt.{cause}")
        return Attempt(Failed(error), failure=kind)

    def _peers(self, example: Example) -> list[str]:
        """Return the subset's other problems. A copy of this one has its id with a number added."""
        stem = re.sub(r"(?<=-[0-9a-f]{12})-\d+$", "", example.id)
        entries = self._design.workload.entries
        return [e.id for e in entries if e.facts.subset == example.subset and not e.id.startswith(stem)]


async def _solve_all(runners: Sequence[PassRunner], given: Sequence[Prepared]) -> list[Answer]:
    try:
        answers = await answer_questions(runners, share_reread=len(runners) > 1, given=given)
    except ModelError as error:
        pairs = zip(runners, given, strict=True)
        return [Answer(r, Selection(r.problem), Solution(Failed(error), None, each)) for r, each in pairs]
    if stop := next((each for each in answers if isinstance(each, CostCapError)), None):
        raise stop
    return [each for each in answers if isinstance(each, Answer)]


def _reading(example: Example, answer: Answer | None = None) -> dict[str, object]:
    """Return what is stored of an answer's searches, sections, citations and evidence."""
    citations = answer.checked.citations if answer else ()
    # A call that failed has read nothing.
    shown = answer.selection.problem.shown if answer and isinstance(answer.solution.outcome, Reply) else ()
    reading: dict[str, object] = {"cited": [citation.place for citation in citations]}
    if answer and (coverage := answer.selection.coverage):
        reading |= {"searches": coverage.searches, "read": [section.place for section in coverage.read]}
    if example.evidence and (passages := example.problem.passages):
        reading["evidence"] = measure_evidence(example.evidence, passages, shown, citations)
    return {name: value for name, value in reading.items() if value}
