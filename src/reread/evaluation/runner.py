"""Work through a run's problems, and commit each answer as it ends."""

import asyncio
import math
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from reread.benchmarks.base import Example
from reread.errors import ModelError
from reread.evaluation.arms import LEDGER, Arm
from reread.evaluation.attempt import Attempt, Solver
from reread.evaluation.cast import ANSWERER, JUDGE
from reread.evaluation.design import Design
from reread.evaluation.freezing import Freezer
from reread.evaluation.grading import SCORED, UNJUDGED, Grade, Grader
from reread.evaluation.ledger_solver import LedgerSolver
from reread.evaluation.pacing import Meter, Progress, Work, run_paced
from reread.evaluation.run_file import RunFile
from reread.evaluation.stored_format import encode_usage
from reread.evaluation.strategy_solver import StrategySolver
from reread.evaluation.workload import Entry
from reread.models.guards.budget import Budget, output_ceiling, worst_cost
from reread.models.options import Notify
from reread.models.protocol import Failed, Model, Outcome
from reread.models.tokens import MARGIN
from reread.support.tasks import all_of

_OUTAGE = 8  # problems in a row with nothing but transient faults
Todo = list[tuple[Arm, list[int]]]


def unfinished(file: RunFile | None, problem: str, arms: Sequence[Arm], judge: str) -> Todo:
    """Each arm's repeats that have no answer yet, or only a transient fault."""
    done = {
        (arm, repeat)
        for arm, repeat, judged_by, status in (file.statuses(problem) if file else ())
        if judged_by == judge and status not in (UNJUDGED, "transient")
    }
    todo = [(arm, [r for r in range(arm.repeats) if (arm.key, r) not in done]) for arm in arms]
    return [(arm, repeats) for arm, repeats in todo if repeats]


class Runner:
    def __init__(
        self, design: Design, file: RunFile, models: Mapping[str, Model], budget: Budget, notify: Notify
    ) -> None:
        self._design, self._workload, self._file = design, design.workload, file
        self._models, self._budget, self._notify = models, budget, notify
        self._freezer = Freezer(file)
        benchmark, prompts = design.wishes.benchmark, design.prompts
        self._strategies = StrategySolver(benchmark, models, prompts, self._freezer, self._peers, self._warn)
        self._solvers: dict[str, Solver] = {LEDGER: LedgerSolver(models[ANSWERER], prompts)}
        self._grader = Grader(benchmark, prompts, models.get(JUDGE))
        self._at_once = 1 if models[ANSWERER].profile.slots else design.wishes.concurrency
        # Those that open with the context go first, while the first passes' cache is warm.
        self._arms = sorted(design.arms, key=lambda arm: arm.plan.layout[:1] not in ("", "x"))
        self._subsets: dict[str, list[str]] = defaultdict(list)
        for entry in self._workload.entries:
            self._subsets[entry.facts.subset].append(entry.id)
        planned = len(self._workload.entries) * sum(arm.repeats for arm in self._arms)
        left = sum(len(repeats) for entry in self._workload.entries for _, repeats in self._todo(entry))
        self._meter = Meter(
            planned - left, planned, budget, priced=all(model.profile.price for model in models.values())
        )
        self._warned: set[str] = set()
        self._dead = 0

    async def run(self, show: Callable[[Progress], None]) -> None:
        async def tick() -> None:
            while True:
                show(self._meter.read())
                await asyncio.sleep(1)

        # Enough problems to keep every place busy, and so few that their prompts take little memory.
        width = math.ceil(self._at_once / self._design.wishes.repeats) + (self._at_once > 1)
        documents, ticker = self._workload.by_document(), asyncio.create_task(tick())
        own = (
            partial(self._problem, entry) for entries in documents for entry in entries if self._todo(entry)
        )
        try:
            for works in (own, self._late_works(documents)):
                await run_paced(works, width, self._budget, self._dearest_call())
        finally:
            ticker.cancel()
            show(self._meter.read())

    def _todo(self, entry: Entry) -> Todo:
        return unfinished(self._file, entry.id, self._arms, self._design.judge)

    async def _problem(self, entry: Entry) -> None:
        """The first passes, and then every arm that needs no other problem's."""
        example, fitting = self._workload.example(entry), []
        self._file.keep_text(self._workload.context(entry), entry.context)
        self._file.set_note(entry.id, "", "context", entry.context)
        for arm, repeats in self._todo(entry):
            if arm.strategy in self._solvers or not (error := self._strategies.overflow(example, arm)):
                fitting.append((arm, repeats))
                continue
            for repeat in repeats:
                await self._finish(example, arm, repeat, Attempt(Failed(error)))
        drawing = [arm for arm, _ in fitting if arm.strategy not in self._solvers]
        await all_of(
            self._strategies.gather(example, model, [arm for arm in drawing if arm.tracer == model])
            for model in dict.fromkeys(arm.tracer for arm in drawing)
        )
        now = [(arm, repeats) for arm, repeats in fitting if not arm.needs_other_problems]
        self._watch_for_outage(await self._answer([example], {entry.id: now}))

    def _late_works(self, documents: Sequence[Sequence[Entry]]) -> Iterator[Work]:
        """The arms that draw on other problems' traces, once all of those are frozen."""
        for entries in documents if any(arm.needs_other_problems for arm in self._arms) else ():
            todos = {entry.id: self._todo(entry) for entry in entries}
            questions = {entry.id: entry.facts.question for entry in entries}
            for arm in (arm for arm in self._arms if arm.needs_other_problems):
                alone = [{problem: question} for problem, question in questions.items()]
                for group in self._freezer.groups(questions, arm) if arm.shares_reread else alone:
                    todo = {p: [(a, repeats) for a, repeats in todos.get(p, ()) if a is arm] for p in group}
                    if any(todo.values()):
                        yield partial(self._group, [e for e in entries if e.id in group], group, todo)

    async def _group(
        self, entries: Sequence[Entry], group: Mapping[str, str], todo: Mapping[str, Todo]
    ) -> None:
        first = self._workload.example(entries[0])
        golds = {entry.id: self._workload.example(entry).gold for entry in entries}
        # A member that this command did not choose still has its traces in the block.
        examples = [
            replace(first, id=id, problem=replace(first.problem, question=question), gold=golds.get(id))
            for id, question in group.items()
        ]
        await self._answer(examples, todo)

    async def _answer(self, examples: Sequence[Example], todo: Mapping[str, Todo]) -> list[Grade]:
        wanted = {(p, arm.key, r): arm for p, each in todo.items() for arm, repeats in each for r in repeats}

        async def answer(arm: Arm, repeat: int) -> list[Grade]:
            attempts = await self._solvers.get(arm.strategy, self._strategies).solve(examples, arm, repeat)
            return await all_of(
                self._finish(example, arm, repeat, attempt)
                for example, attempt in zip(examples, attempts, strict=True)
                if (example.id, arm.key, repeat) in wanted
            )

        jobs: dict[tuple[str, int], Callable[[], Awaitable[list[Grade]]]] = {
            (key, repeat): partial(answer, arm, repeat) for (_, key, repeat), arm in wanted.items()
        }
        if self._at_once == 1:  # in order, so that an engine that keeps one prompt keeps the right one
            return [grade for job in jobs.values() for grade in await job()]
        return [grade for grades in await all_of(job() for job in jobs.values()) for grade in grades]

    async def _finish(self, example: Example, arm: Arm, repeat: int, attempt: Attempt) -> Grade:
        place = (example.id, arm.key, repeat, self._design.judge)
        if self._design.judge and not isinstance(attempt.outcome, Failed):
            self._file.set_answer(*place, UNJUDGED, None)
        outcome, grade = await self._grader.grade(example, attempt)
        with self._file.together():
            self._file.set_answer(*place, grade.failure or SCORED, self._stored(attempt, outcome, grade))
        self._meter.count(failed=grade.failure is not None)
        if grade.failure and grade.note:
            self._warn(example, f"{arm.label} failed ({grade.failure}). {grade.note}", topic=grade.failure)
        return grade

    def _stored(self, attempt: Attempt, outcome: Outcome, grade: Grade) -> dict[str, object]:
        return {
            "outcome": self._file.pack(outcome),
            "scores": dict(grade.scores),
            "lenient": dict(grade.lenient),
            "note": grade.note,
            "bills": [(model, encode_usage(usage)) for model, usage in attempt.bills],
            "cold_bills": [(model, encode_usage(usage)) for model, usage in attempt.cold_bills],
            "stopped_early": attempt.stopped_early,
        }

    def _watch_for_outage(self, grades: Sequence[Grade]) -> None:
        is_dead = bool(grades) and all(grade.failure == "transient" for grade in grades)
        self._dead = self._dead + 1 if is_dead else 0
        if self._dead >= _OUTAGE:
            raise ModelError(f"{_OUTAGE} problems in a row got no answer. {grades[0].note}", "connection")

    def _dearest_call(self) -> float:
        tokens = math.ceil(max(entry.tokens for entry in self._workload.entries) * MARGIN)
        return max(worst_cost(m.profile, tokens, output_ceiling(m.profile)) for m in self._models.values())

    def _peers(self, example: Example) -> list[str]:
        """Copies of a problem have its id with a number added, and their traces would be its own."""
        stem = re.sub(r"(?<=-[0-9a-f]{12})-\d+$", "", example.id)
        return [other for other in self._subsets[example.subset] if not other.startswith(stem)]

    def _warn(self, example: Example, text: str, topic: str = "") -> None:
        """One warning of a kind, however many problems meet it."""
        if (topic := topic or re.sub(r"[\d,]+", "", text)[:50]) not in self._warned:
            self._warned.add(topic)
            self._notify(f"{example.id}: {text}")
