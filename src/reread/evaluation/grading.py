"""Score an answer, or say how it failed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from reread.benchmarks.base import Benchmark, Example
from reread.benchmarks.qa import judge
from reread.errors import FailureKind, ModelError
from reread.evaluation.records import JUDGE_METRIC, CallUsage, Failure
from reread.models.protocol import Failed, Model, Outcome
from reread.prompts import Prompts
from reread.support.concurrency import all_of

# An answer's stored status is one of these two, or its kind of failure.
SCORED, UNJUDGED = "scored", "unjudged"

_FAILURES: dict[FailureKind, Failure] = {
    "overflow": "overlong",
    "filtered": "filtered",
    "truncated": "unfinished",
    "deadline": "unfinished",
    "empty": "missing",
    "invalid_output": "malformed",
}


@dataclass(frozen=True)
class Attempt:
    """One answer that is not yet scored."""

    outcome: Outcome
    own_calls: Sequence[CallUsage] = ()  # without the shared first passes
    standalone_calls: Sequence[CallUsage] = ()  # all that `ask` would use for this answer alone
    failure: Failure | None = None  # This is set where the outcome alone would give another kind.
    stopped_early: bool = False
    best_of: Sequence[Outcome] = ()  # If these are given, each metric takes the best among them.
    note: str = ""
    reading: Mapping[str, object] = field(default_factory=dict)  # what was searched for, read and cited


@dataclass(frozen=True)
class Grade:
    failure: Failure | None = None
    scores: Mapping[str, float] = field(default_factory=dict)
    lenient: Mapping[str, float] = field(default_factory=dict)
    note: str = ""


def failure_kind(error: ModelError) -> Failure:
    return "transient" if error.transient else _FAILURES.get(error.kind, "blocked")


@dataclass(frozen=True)
class Grader:
    benchmark: Benchmark
    prompts: Prompts
    judge: Model | None = None

    async def grade(self, example: Example, attempt: Attempt) -> tuple[Outcome, Grade]:
        """Return the outcome to show, and its grade."""
        if attempt.best_of:
            return await self._best(example, attempt)
        grade = await self._grade(example, attempt.outcome)
        note = " ".join(filter(None, (grade.note, attempt.note)))
        return attempt.outcome, replace(grade, failure=attempt.failure or grade.failure, note=note)

    async def _grade(self, example: Example, outcome: Outcome) -> Grade:
        if isinstance(outcome, Failed):
            return Grade(failure_kind(outcome.error), note=str(outcome.error))
        if outcome.answer is None:
            return Grade("unfinished" if outcome.finish in ("length", "cut") else "missing")
        score = self.benchmark.score_example(outcome.answer, example)
        grade = Grade("malformed" if score.malformed else None, score.values, score.lenient)
        if self.judge is None:
            return grade
        verdict = await judge(self.judge, example, outcome.answer, self.prompts)
        if verdict.correct is None:
            failure: Failure = "transient" if verdict.error and verdict.error.transient else "judge"
            return replace(grade, failure=failure, note=verdict.reason)
        judged = {JUDGE_METRIC: float(verdict.correct)}
        return Grade(grade.failure, {**judged, **grade.scores}, {**judged, **grade.lenient}, verdict.reason)

    async def _best(self, example: Example, attempt: Attempt) -> tuple[Outcome, Grade]:
        """The paper's oracle takes each metric's best value, even from different passes."""
        grades = await all_of(self._grade(example, outcome) for outcome in attempt.best_of)
        pairs = list(zip(attempt.best_of, grades, strict=True))
        if unsettled := [pair for pair in pairs if pair[1].failure == "transient"]:
            return unsettled[0]
        outcome, best = max(pairs, key=lambda pair: (not pair[1].failure, *pair[1].scores.values()))
        scores = {name: max(grade.scores.get(name, 0.0) for grade in grades) for name in best.scores}
        names = {name: None for grade in grades for name in grade.lenient}
        lenient = {name: max(grade.lenient.get(name, 0.0) for grade in grades) for name in names}
        return outcome, replace(best, scores=scores, lenient=lenient)
