"""Work through a run's problems, and commit each answer as it ends."""

import asyncio
import math
import time
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from reread.benchmarks.base import Example
from reread.errors import ModelError
from reread.evaluation.conditions import LEDGER, Condition
from reread.evaluation.design import Design, Todo
from reread.evaluation.grading import SCORED, UNJUDGED, Attempt, Grade, Grader
from reread.evaluation.ledger_solver import track_attempt
from reread.evaluation.models import ANSWERER, JUDGE, OpenModels
from reread.evaluation.run_store import RunStore, encode_calls
from reread.evaluation.strategy_solver import StrategySolver
from reread.evaluation.workload import Entry
from reread.models.guards.budget import Budget, output_ceiling, worst_cost
from reread.models.pool import CONCURRENCY
from reread.models.protocol import Failed
from reread.models.run import warning_kind
from reread.models.tokens import MARGIN
from reread.support.amounts import dollars
from reread.support.concurrency import all_of

_OUTAGE_PROBLEMS = 8  # The run stops after this many in a row with nothing but transient faults.
Work = Callable[[], Coroutine[Any, Any, None]]
_SAFETY = 2  # A problem may cost this many times the mean so far.


class Runner:
    def __init__(self, design: Design, store: RunStore, models: OpenModels, budget: Budget) -> None:
        self._design, self._workload, self._store = design, design.workload, store
        self._models, self._budget = models, budget
        self._solver = StrategySolver(design, store, models, self._warn)
        self._grader = Grader(design.benchmark, design.prompts, models.get(JUDGE))
        profile = models[ANSWERER].profile
        # The slots of a llama.cpp server may share one cache, so only its owner knows how many prompts fit.
        asked = design.eval_settings.concurrency or (1 if profile.slots else CONCURRENCY)
        self._calls_at_once = 1 if profile.one_at_a_time else asked
        self._planned = len(self._workload.entries) * sum(each.repeats for each in design.conditions)
        self._left = sum(len(repeats) for entry in self._workload.entries for _, repeats in self._todo(entry))
        self._answered = self._failed = self._faults_in_a_row = 0
        self._started = time.monotonic()
        self._warned: set[str] = set()

    async def run(self, show_progress: Callable[[str], None]) -> None:
        async def tick() -> None:
            while True:
                show_progress(self._progress())
                await asyncio.sleep(1)

        # This many problems keep every connection busy, and their prompts take little memory.
        calls = self._calls_at_once
        width = math.ceil(calls / self._design.eval_settings.repeats) + (calls > 1)
        tokens = math.ceil(max(entry.tokens for entry in self._workload.entries) * MARGIN)
        worst_call = max(worst_cost(p, tokens, output_ceiling(p)) for p in self._design.profiles.values())
        documents, ticker = self._workload.by_document(), asyncio.create_task(tick())
        problems = (partial(self._problem, e) for entries in documents for e in entries if self._todo(e))
        try:
            for works in (problems, self._groups(documents)):
                await run_in_parallel(works, width, self._budget, worst_call)
        finally:
            ticker.cancel()
            show_progress(self._progress())

    def _todo(self, entry: Entry) -> Todo:
        """Conditions that open with the context go first, while the first passes' cache is warm."""
        todo = self._design.todo(self._store, entry.id)
        return sorted(todo, key=lambda each: each[0].strategy.layout[:1] not in ("", "x"))

    async def _problem(self, entry: Entry) -> None:
        """Make the first passes, and then answer under every condition that needs no other problem's."""
        todo = [(self._design.example(entry, c), c, repeats) for c, repeats in self._todo(entry)]
        self._store.put_text(self._workload.context(entry), entry.context)
        self._store.put_record(entry.id, "", "context", entry.context)
        await self._solver.make_first_passes([(example, c) for example, c, _ in todo if c.name != LEDGER])
        jobs = [
            partial(self._answer, [example], condition, repeat, [entry.id])
            for example, condition, repeats in todo
            if not condition.needs_other_problems
            for repeat in repeats
        ]
        if self._calls_at_once == 1:  # An engine that caches one prompt must get them in this order.
            grades = [grade for job in jobs for grade in await job()]
        else:
            grades = [grade for each in await all_of(job() for job in jobs) for grade in each]
        is_fault = bool(grades) and all(grade.failure == "transient" for grade in grades)
        self._faults_in_a_row = self._faults_in_a_row + 1 if is_fault else 0
        if self._faults_in_a_row >= _OUTAGE_PROBLEMS:
            raise ModelError(
                f"{_OUTAGE_PROBLEMS} problems in a row got no answer. {grades[0].note}", "connection"
            )

    def _groups(self, documents: Sequence[Sequence[Entry]]) -> Iterator[Work]:
        """Yield the work of the conditions that use other problems' traces, once all of those are stored."""
        conditions = [each for each in self._design.conditions if each.needs_other_problems]
        for entries in documents if conditions else ():
            questions = {entry.id: entry.facts.question for entry in entries}
            todos = {entry.id: {c.key: repeats for c, repeats in self._todo(entry)} for entry in entries}
            for condition in conditions:
                for group in self._solver.first_passes.groups(questions, condition):
                    left = {problem: todos.get(problem, {}).get(condition.key, []) for problem in group}
                    if any(left.values()):
                        yield partial(
                            self._group, [e for e in entries if e.id in group], group, condition, left
                        )

    async def _group(
        self, entries: list[Entry], group: dict[str, str], condition: Condition, left: dict[str, list[int]]
    ) -> None:
        chosen = {entry.id: self._design.example(entry, condition) for entry in entries}
        first = chosen[entries[0].id]
        # A member that this command did not choose still has its traces in the block.
        examples = [
            chosen.get(id) or replace(first, id=id, problem=replace(first.problem, question=question))
            for id, question in group.items()
        ]
        await all_of(
            self._answer(examples, condition, repeat, [id for id in left if repeat in left[id]])
            for repeat in sorted(set().union(*left.values()))
        )

    async def _answer(
        self, examples: Sequence[Example], condition: Condition, repeat: int, wanted: Sequence[str]
    ) -> list[Grade]:
        if condition.name == LEDGER:
            model, prompts = (
                self._models[condition.answerer],
                condition.settings(self._design.prompts).prompts,
            )
            attempts = [
                await track_attempt(model, self._design.benchmark, examples[0].problem, prompts, repeat)
            ]
        else:
            attempts = await self._solver.solve(examples, condition, repeat)
        self._models.raise_if_stopped()
        pairs = zip(examples, attempts, strict=True)
        return await all_of(
            self._commit(e, condition, repeat, attempt) for e, attempt in pairs if e.id in wanted
        )

    async def _commit(self, example: Example, condition: Condition, repeat: int, attempt: Attempt) -> Grade:
        place = (example.id, condition.key, repeat, self._design.judge)
        if self._design.judge and not isinstance(attempt.outcome, Failed):
            self._store.put_answer(*place, UNJUDGED, None)
        outcome, grade = await self._grader.grade(example, attempt)
        self._models.raise_if_stopped()
        with self._store.transaction(write=True):
            answer = {
                "outcome": self._store.encode(outcome),
                "scores": dict(grade.scores),
                "lenient": dict(grade.lenient),
                "note": grade.note,
                "bills": encode_calls(attempt.own_calls),
                "cold_bills": encode_calls(attempt.standalone_calls),
                "stopped_early": attempt.stopped_early,
                **attempt.reading,
            }
            self._store.put_answer(*place, grade.failure or SCORED, answer)
        self._answered += 1
        self._failed += grade.failure is not None
        if grade.failure and grade.note:
            self._warn(example, f"{condition.label} failed ({grade.failure}). {grade.note}", grade.failure)
        return grade

    def _warn(self, example: Example, text: str, topic: str = "") -> None:
        """Give one warning of a kind, however many problems meet it."""
        if (topic := topic or warning_kind(text)[:50]) not in self._warned:
            self._warned.add(topic)
            self._design.notify(f"{example.id}: {text}")

    def _progress(self) -> str:
        left, is_priced = self._left - self._answered, all(p.price for p in self._design.profiles.values())
        line = f"{self._design.benchmark.name}: {self._planned - left:,}/{self._planned:,} answers"
        line += f", {self._failed:,} failed" if self._failed else ""
        line += f", cost so far {dollars(self._budget.cost_usd if is_priced else None)}"
        if not (left and self._answered):
            return line + ", time left unknown" * bool(left)
        minutes = (time.monotonic() - self._started) / self._answered * left / 60
        time_left = f"{math.ceil(minutes)} min" if minutes < 120 else f"{minutes / 60:.1f} h"
        return f"{line}, time left {time_left}"


async def run_in_parallel(works: Iterable[Work], width: int, budget: Budget, worst_call: float) -> None:
    """Run up to `width` at once. After an error none starts, and those under way end before it is raised.

    Under a spending cap, a problem starts only if the money that is left should finish it and all that are
    running. So the cap leaves few problems half done.
    """
    running: set[asyncio.Task[None]] = set()
    errors: list[BaseException] = []
    opening, finished = budget.left, 0

    def has_room() -> bool:
        if len(running) >= width:
            return False
        if budget.limit is None or not worst_call:
            return True
        if not finished:  # The first problem runs alone, to show what one costs.
            return False
        each = (opening - budget.left) / finished
        return _SAFETY * each * (len(running) + 1) + worst_call <= budget.left

    async def wait_for_one() -> None:
        nonlocal finished
        ended, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
        running.difference_update(ended)
        errors.extend(error for task in ended if (error := task.exception()))
        if budget.left < opening:  # Replayed calls say nothing about the price.
            finished += len(ended)

    try:
        for work in works:
            while running and not errors and not has_room():
                await wait_for_one()
            if errors:
                break
            running.add(asyncio.create_task(work()))
        while running:
            await wait_for_one()
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
    if errors:
        raise errors[0]
