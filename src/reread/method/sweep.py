"""Trace as State past the window: read every segment, keep the evidence, and read again knowing it.

1. Each segment is read as `[question, state, segment, question]`, and the model points at passages.
2. Code adds them to the evidence, which the model never rewrites.
3. One call reasons over the evidence. That reasoning and the evidence are the next sweep's state.

So early segments are read again in the light of what late ones said. The answer then comes from the evidence.
"""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from itertools import zip_longest

from reread.errors import ModelError
from reread.method.passes import PassRunner
from reread.method.problem import Problem
from reread.method.segments import SweepPrompts, chosen_passages
from reread.models.call import answered, why_no_answer
from reread.models.guards.journal import call_keys
from reread.models.pool import CONCURRENCY
from reread.models.protocol import Model, Outcome, Reply, Request
from reread.run import Event, Stage
from reread.support.blocking import in_thread
from reread.support.json_text import dumps, loads
from reread.support.plural import counted
from reread.support.tasks import all_of

SEGMENT_STAGES = ("sweep", "narrowing")
_MANY_PASSAGES = 30
NOT_FOUND = "Not found: every part of the input was read, and no passage bears on the question."
_NOT_IN_PARTS_READ = "The parts that were read hold no answer, but it may be in those that could not be read."
_NO_LIST = "{} did not reply with a list of passages. A `trace_model` can read the segments in its place."
_SHAPED = ("tools", "response_format")  # With these fields, the caller does not expect a sentence.
_MAX_FAILURES_IN_A_ROW = 8
_MAX_HALVINGS = 2
_SAMPLES_A_SEGMENT = 2


@dataclass(frozen=True)
class Coverage:
    """How much of the input was read."""

    sweeps: int
    segments: int
    failed: list[str] = field(default_factory=list)  # the places that the last sweep could not read


@dataclass(frozen=True)
class Findings:
    problem: Problem  # the question, with the evidence as its context
    coverage: Coverage
    reasoning: list[str]  # what the model wrote between the sweeps
    reply: Reply | None = None  # With no evidence, this replaces an answer that could only be invented.


@dataclass(frozen=True)
class _Reading:
    segment: Sequence[int]
    chosen: Sequence[int] = ()  # in the model's order
    error: ModelError | None = None


class Sweeper:
    def __init__(self, runner: PassRunner) -> None:
        self._runner, self._options = runner, runner.options
        profiles = self._options.answerer.profile, self._options.tracer.profile
        self._prompts = SweepPrompts(runner.problem, runner.settings, *profiles, self._options.output_format)
        self._calls_left = self._timed_calls = 0
        self._started = time.monotonic()

    async def run(self) -> Findings:
        """Sweep up to the limit, or until a sweep adds nothing."""
        prompts, limit = self._prompts, self._runner.settings.sweeps
        # Cutting a large input on the event loop would stall a server's other requests.
        self._calls_left = limit * len(await in_thread(lambda: prompts.segments))
        found: set[int] = set()
        evidence: Sequence[int] = ()
        reasoning: list[str] = []
        state = latest = ""
        for number in range(1, limit + 1):
            readings = await self._read_all(Stage("sweep", number), prompts.segments, state)
            chosen = {passage for reading in readings for passage in reading.chosen}
            evidence = await self._narrowed(sorted({*evidence, *chosen}), latest, number)
            added_nothing = chosen <= found
            found |= chosen
            if added_nothing or number == limit:
                break
            basis = self._as_first_used(evidence, number)
            reasoning.append(latest := await self._reason(basis, number))
            state = prompts.state(basis, latest)

        failed = self._report_failures(readings)
        if self._looks_like_counting(found):
            self._runner.warn(
                f"The sweep pointed at {len(found):,} passages, and may have missed others like them. It "
                "suits finding and linking a few facts, so do not rely on a count, a total or a full list."
            )
        problem = prompts.answer_problem(evidence, latest, complete=not failed)
        can_answer = found or self._options.output_format or any(map(self._options.fields.get, _SHAPED))
        reply = None if can_answer else Reply(_NOT_IN_PARTS_READ if failed else NOT_FOUND)
        return Findings(problem, Coverage(number, len(prompts.segments), failed), reasoning, reply)

    def _looks_like_counting(self, found: set[int]) -> bool:
        """Whether the evidence is large, or has lines that differ only in their digits, as a log's do.

        The size alone is not enough, because a small model miscounts even two lines.
        """
        if len(found) > _MANY_PASSAGES:
            return True
        shapes = {re.sub(r"\d+", "0", self._prompts.passages[number].quote) for number in found}
        return len(shapes) < len(found)

    async def _reason(self, evidence: Sequence[int], number: int) -> str:
        model, request = self._options.answerer, self._prompts.reasoning_request(evidence)
        outcome = await self._send(Stage("reasoning", number), model, request, self._runner.sample)
        # Reasoning that reached the output limit is still of use.
        text = outcome.text.strip() if isinstance(outcome, Reply) else ""
        return self._prompts.shortened(text or answered(outcome, model.profile).text)

    def _as_first_used(self, evidence: Sequence[int], number: int) -> Sequence[int]:
        """The evidence from which an earlier try made this state.

        A failed segment may be read on a resume. If that changed the state, the next sweep would be repaid.
        """
        if not (checkpoints := self._runner.checkpoints):
            return evidence
        sizes = f"{len(self._prompts.segments)} segments, {self._prompts.evidence_room} tokens"
        name = f"{checkpoints.question}:sweep {number}, {sizes}"
        if stored := checkpoints.journal.get_record(name):
            return list(loads(stored)["evidence"])
        checkpoints.journal.put_record(name, dumps({"evidence": list(evidence)}))
        return evidence

    async def _narrowed(self, evidence: Sequence[int], reasoning: str, number: int) -> Sequence[int]:
        """The evidence, or the most important part of it if it does not fit the window."""
        prompts = self._prompts
        if prompts.fits(evidence):
            return evidence
        segments = list(prompts.cut(evidence))
        self._calls_left += len(segments)
        readings = await self._read_all(Stage("narrowing", number), segments, prompts.state((), reasoning))
        # Each segment's first choice comes first, then each one's second, and so on.
        choices = (reading.segment if reading.error else reading.chosen for reading in readings)
        ranked = [passage for turn in zip_longest(*choices) for passage in turn if passage] or list(evidence)
        while not prompts.fits(kept := sorted(ranked)):
            del ranked[len(ranked) * 9 // 10 :]
        self._runner.warn(
            f"The {len(evidence):,} passages that were found do not fit the window, so they were narrowed "
            f"to the {len(kept):,} most important. The answer does not see the others."
        )
        return kept

    async def _read_all(self, stage: Stage, segments: Sequence[Sequence[int]], state: str) -> list[_Reading]:
        """Read the segments in parallel. A prompt is made only when its turn comes, to bound the memory."""
        waiting = list(reversed(segments))
        readings: list[_Reading] = []
        done = failures_in_a_row = 0

        async def work() -> None:
            nonlocal done, failures_in_a_row
            try:
                while waiting:
                    parts = await self._read(stage, waiting.pop(), state)
                    readings.extend(parts)
                    done, self._calls_left = done + 1, self._calls_left - 1
                    self._show_progress(stage, done, len(segments))
                    error = parts[0].error if all(part.error for part in parts) else None
                    failures_in_a_row = failures_in_a_row + 1 if error else 0
                    # If the provider is down or refuses everything, the job stops and can be resumed.
                    too_many = failures_in_a_row >= min(len(segments), _MAX_FAILURES_IN_A_ROW)
                    if error and too_many and (error.transient or failures_in_a_row == done):
                        raise error
            finally:
                waiting.clear()  # After an error, the other workers finish only the calls that they started.

        self._show_progress(stage, 0, len(segments))
        await all_of(work() for _ in range(min(CONCURRENCY, len(segments))))
        return sorted(readings, key=lambda reading: reading.segment[0])

    async def _read(
        self, stage: Stage, segment: Sequence[int], state: str, halvings: int = 0
    ) -> list[_Reading]:
        """Read one segment. It is halved if it was too long, and asked again if the reply was unusable."""
        profile = self._options.tracer.profile
        request = self._prompts.segment_request(segment, state, narrow=stage.name == "narrowing")
        first = self._runner.sample * _SAMPLES_A_SEGMENT
        samples = tuple(range(first, first + _SAMPLES_A_SEGMENT))
        for sample in samples:
            outcome = await self._send(stage, self._options.tracer, request, sample)
            chosen = chosen_passages(outcome.text, segment, state) if isinstance(outcome, Reply) else None
            if chosen is not None:
                return [_Reading(segment, chosen)]
            error = why_no_answer(outcome, profile) or ModelError(_NO_LIST.format(profile.name), "empty")
            if error.fatal or (error.transient and self._options.raise_recoverable):
                raise error
            if error.kind in ("overflow", "truncated") and len(segment) > 1 and halvings < _MAX_HALVINGS:
                halves = segment[: len(segment) // 2], segment[len(segment) // 2 :]
                return [
                    part for half in halves for part in await self._read(stage, half, state, halvings + 1)
                ]
            if error.transient:  # The model's guards have already retried it.
                break
        if journal := self._options.run.journal:  # A resume must ask again, and not replay unusable replies.
            for key in call_keys(profile, replace(request, samples=samples)).values():
                journal.forget(key)
        return [_Reading(segment, error=error)]

    async def _send(self, stage: Stage, model: Model, request: Request, sample: int) -> Outcome:
        request = replace(request, samples=(sample,), reserved_usd=self._runner.limits.reserved_usd)
        (outcome,) = await self._runner.send(stage, model, request)
        self._timed_calls += not (isinstance(outcome, Reply) and outcome.replayed)
        return outcome

    def _show_progress(self, stage: Stage, done: int, total: int) -> None:
        name = (
            f"sweep {stage.round} of {self._runner.settings.sweeps}" if stage.name == "sweep" else stage.name
        )
        text = f"{name}: {done:,}/{total:,} segments"
        if self._timed_calls and self._calls_left:
            seconds = (time.monotonic() - self._started) / self._timed_calls * self._calls_left
            text += f", about {timedelta(seconds=round(seconds))} left"
        self._options.run.emit(Event("progress", text, stage.name, self._runner.index, stage.round))

    def _report_failures(self, readings: Sequence[_Reading]) -> list[str]:
        failed = [reading for reading in readings if reading.error]
        places = [place for reading in failed for place in self._prompts.passages.places(reading.segment)]
        if failed:
            listed = "; ".join(places[:5]) + (f"; and {len(places) - 5:,} more" if len(places) > 5 else "")
            self._runner.warn(
                f"The sweep could not read {counted(len(failed), 'segment')}, so the answer may miss what "
                f"is in {listed}. {failed[0].error}"
            )
        return places
