"""Trace as State past the window: read every segment, keep the evidence, and read again knowing it.

1. Each segment is read as `[question, state, segment, question]`, and the model points at passages.
2. Code adds them to the evidence, with the passages that it links by name. The model never rewrites it.
3. One call reasons over the evidence. That reasoning and the evidence are the next sweep's state.

So early segments are read again in the light of what late ones said. The answer then comes from the evidence.
A question that counts items takes one sweep, in which the model writes a record for each, and code counts.
"""

import math
import re
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cached_property, partial
from itertools import chain, zip_longest
from typing import Generic, TypeVar

from reread.errors import ModelError
from reread.method.layout import GAP
from reread.method.passes import PassRunner
from reread.method.problem import Problem
from reread.method.solve import Prepared
from reread.models.call import answered, why_no_answer
from reread.models.messages import text_of
from reread.models.options import EngineRequirements
from reread.models.planned import PlannedPass
from reread.models.pool import CONCURRENCY
from reread.models.profile import Profile
from reread.models.protocol import Model, Outcome, Reply, Request
from reread.models.run import Event, Stage
from reread.models.tokens import MARGIN
from reread.selection.caveats import count_caveat, evidence_caveat, unread_caveat
from reread.selection.segments import TOO_LONG, SegmentReader
from reread.selection.selector import Coverage, Selection, Selector
from reread.selection.sweep_count import CountPrompts, Record, counts_items
from reread.selection.sweep_prompts import LOCAL_SEGMENT_TOKENS, SweepPrompts, chosen_passages
from reread.settings import Settings
from reread.support.amounts import counted
from reread.support.concurrency import all_of, in_thread
from reread.support.json_text import dumps, loads

SEGMENT_STAGES = ("sweep", "narrowing")
_MANY_PASSAGES = 30
NOT_FOUND = "Not found: every part of the input was read, and no passage bears on the question."
_NOT_IN_PARTS_READ = "The parts that were read hold no answer, but it may be in those that could not be read."
_NO_LIST = "{} did not reply with a list of passages. A `trace_model` can read the segments in its place."
_MAX_FAILURES_IN_A_ROW = 8
_MAX_HALVINGS = 2
_SAMPLES_A_SEGMENT = 2

Segment = Sequence[int]  # the numbers of some passages
_Prompts = TypeVar("_Prompts", bound=SweepPrompts)


class Sweep(Selector):
    @staticmethod
    def requirements(problem: Problem, settings: Settings) -> EngineRequirements:
        """Return room for a segment and a state, whatever the input's length."""
        rest = replace(problem, context="", history=()).local_tokens()
        segment = settings.segment_tokens or LOCAL_SEGMENT_TOKENS
        return EngineRequirements(math.ceil(2 * (segment + rest) * MARGIN), traces=1)

    @staticmethod
    def costliest(problems: Sequence[Problem]) -> Problem:
        return max(problems, key=lambda problem: (not counts_items(problem), len(problem.question)))

    @cached_property
    def _prompts(self) -> SweepPrompts:
        kind = CountPrompts if counts_items(self.problem) else SweepPrompts
        return kind(self.problem, self.settings, self.answerer, self.tracer, self.form)

    @property
    def needs_answer(self) -> bool:
        return bool(self.problem.system) or not isinstance(self._prompts, CountPrompts)

    def passes(self, *, full: bool) -> list[PlannedPass]:
        return self._prompts.passes(full=full)

    def prompt_tokens(self, layout: str, profile: Profile, *, full: bool) -> int:
        return self._prompts.answer_tokens(full=full)

    async def select(self, runner: PassRunner) -> Selection:
        prompts = await in_thread(lambda: self._prompts)
        if isinstance(prompts, CountPrompts):
            return await _Counter(runner, prompts, self.total_tokens()).run()
        return await _Sweeper(runner, prompts, self.total_tokens()).run()


class _Sweeper(Generic[_Prompts]):
    def __init__(self, runner: PassRunner, prompts: _Prompts, total_tokens: int) -> None:
        self._total_tokens = total_tokens
        self._runner, self._options, self._prompts = runner, runner.options, prompts
        self._calls_left = self._timed_calls = 0
        self._sweeps = runner.settings.sweeps
        self._started = time.monotonic()

    async def run(self) -> Selection:
        """Sweep up to the limit, or until a sweep adds nothing."""
        prompts, limit = self._prompts, self._sweeps
        # Cutting a large input on the event loop would stall a server's other requests.
        self._calls_left = limit * len(await in_thread(lambda: prompts.segments))
        linked = await in_thread(lambda: prompts.linked)
        found: set[int] = set()
        evidence: Sequence[int] = ()
        reasoning: list[str] = []
        state = latest = ""
        for number in range(1, limit + 1):
            choices, failures = await self._read_all(Stage("sweep", number), prompts.segments, state)
            chosen = set(chain(*choices))
            added_nothing = chosen <= found and not (number == 1 and linked)
            evidence = await self._narrowed(sorted({*evidence, *chosen, *linked}), latest, number)
            found |= chosen
            if added_nothing or number == limit:
                break
            basis = self._stored_evidence(evidence, number)
            reasoning.append(latest := await self._reason(basis, number))
            state = prompts.state(basis, latest)

        coverage, doubt = self._coverage(number, failures), ""
        if len(evidence) < len(found) or self._looks_like_counting(found):
            question = text_of({"content": prompts.problem.question})
            doubt = evidence_caveat(question, len(found), len(evidence))
            self._runner.warn(
                f"The sweep pointed at {len(found):,} passages, and may have missed others like them. It "
                "suits finding and linking a few facts, so do not rely on a count, a total or a full list."
            )
        unread = unread_caveat([*coverage.skipped, *coverage.failed])
        # With no evidence, an answer could only be invented.
        nothing = Prepared(outcome=Reply(_NOT_IN_PARTS_READ if unread else NOT_FOUND))
        settled = None if evidence or found or self._options.expects_structure else nothing
        problem = prompts.answer_problem(evidence, latest, complete=not unread)
        caveat = f"{doubt} {unread}".strip()
        return Selection(problem, coverage, reasoning, settled, lambda answer, is_cited: caveat)

    def _coverage(self, sweeps: int, failures: Sequence[tuple[Segment, ModelError]]) -> Coverage:
        prompts, total, failed = self._prompts, self._total_tokens, self._report_failures(failures)
        read = max(0, total - sum(prompts.tokens(segment) for segment, _ in failures))
        return Coverage(
            read, total, [], [], sweeps, len(prompts.segments), failed, [*prompts.problem.skipped]
        )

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

    def _stored_evidence(self, evidence: Sequence[int], number: int) -> Sequence[int]:
        """Return the evidence from which an earlier try made this state, or else store this evidence.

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
        """Return the evidence, or the most important part of it if it does not fit the window."""
        prompts = self._prompts
        if prompts.fits(evidence):
            return evidence
        segments = list(prompts.cut(evidence))
        self._calls_left += len(segments)
        choices, failures = await self._read_all(
            Stage("narrowing", number), segments, prompts.state((), reasoning)
        )
        # Each segment's first choice comes first, then each one's second, and so on.
        choices = sorted([*choices, *(segment for segment, _ in failures)], key=min)
        ranked = [passage for turn in zip_longest(*choices) for passage in turn if passage] or list(evidence)
        while not prompts.fits(kept := sorted(ranked)):
            del ranked[len(ranked) * 9 // 10 :]
        self._runner.warn(f"To fit the window, {len(evidence):,} passages were narrowed to {len(kept):,}.")
        return kept

    async def _read_all(
        self, stage: Stage, segments: Sequence[Segment], state: str
    ) -> tuple[list[Segment], list[tuple[Segment, ModelError]]]:
        """Read the segments in parallel. Return the passages chosen in each, and the failures."""
        reader = SegmentReader(
            partial(self._read, stage, state), _halves, _MAX_HALVINGS, self._options.raise_recoverable
        )
        waiting, choices, done = list(reversed(segments)), list[Segment](), 0

        # A prompt is made only when its turn comes, which bounds the memory.
        async def work() -> None:
            nonlocal done
            try:
                while waiting:
                    found = await reader.read(waiting.pop())
                    choices.extend(chosen for chosen, _ in found if chosen)
                    done, self._calls_left = done + 1, self._calls_left - 1
                    self._show_progress(stage, done, len(segments))
                    reader.stop_after(min(len(segments), _MAX_FAILURES_IN_A_ROW))
            finally:
                waiting.clear()  # After an error, the other workers finish only the calls that they started.

        self._show_progress(stage, 0, len(segments))
        await all_of(work() for _ in range(min(CONCURRENCY, len(segments))))
        return choices, sorted(reader.failures, key=lambda failure: failure[0][0])

    async def _read(self, stage: Stage, state: str, segment: Segment) -> Segment:
        """Return the passages that the model chooses, in its order. An unusable reply gets one more try."""
        profile = self._options.tracer.profile
        request = self._prompts.segment_request(segment, state, narrow=stage.name == "narrowing")
        first = self._runner.sample * _SAMPLES_A_SEGMENT
        samples = tuple(range(first, first + _SAMPLES_A_SEGMENT))
        for sample in samples:
            outcome = await self._send(stage, self._options.tracer, request, sample)
            chosen = self._chosen(outcome.text, segment, state) if isinstance(outcome, Reply) else None
            if chosen is not None:
                return chosen
            error = why_no_answer(outcome, profile) or ModelError(_NO_LIST.format(profile.name), "empty")
            # The model's guards have already retried a transient error.
            if error.fatal or error.transient or (error.kind in TOO_LONG and len(segment) > 1):
                break
        self._runner.forget(profile, replace(request, samples=samples))
        raise error

    def _chosen(self, reply: str, segment: Segment, state: str) -> Segment | None:
        return chosen_passages(reply, segment, state)

    async def _send(self, stage: Stage, model: Model, request: Request, sample: int) -> Outcome:
        request = replace(request, samples=(sample,), reserved_usd=self._runner.limits.reserved_usd)
        (outcome,) = await self._runner.send(stage, model, request)
        self._timed_calls += not (isinstance(outcome, Reply) and outcome.replayed)
        return outcome

    def _show_progress(self, stage: Stage, done: int, total: int) -> None:
        name = f"sweep {stage.round} of {self._sweeps}" if stage.name == "sweep" else stage.name
        text = f"{name}: {done:,}/{total:,} segments"
        if self._timed_calls and self._calls_left:
            seconds = (time.monotonic() - self._started) / self._timed_calls * self._calls_left
            text += f", about {timedelta(seconds=round(seconds))} left"
        self._options.run.emit(Event("progress", text, stage.name, self._runner.index, stage.round))

    def _report_failures(self, failed: Sequence[tuple[Segment, ModelError]]) -> list[str]:
        """Warn of the segments that were not read, and return their places."""
        places = [place for segment, _ in failed for place in self._prompts.passages.places(segment)]
        if failed:
            listed = "; ".join(places[:5]) + (f"; and {len(places) - 5:,} more" if len(places) > 5 else "")
            self._runner.warn(
                f"The sweep could not read {counted(len(failed), 'segment')}, so the answer may miss what "
                f"is in {listed}. {failed[0][1]}"
            )
        return places


class _Counter(_Sweeper[CountPrompts]):
    async def run(self) -> Selection:
        """Read every segment once, and answer with the number of different items."""
        prompts, self._sweeps, self._records = self._prompts, 1, list[Record]()
        self._calls_left = len(await in_thread(lambda: prompts.segments))
        _, failures = await self._read_all(Stage("sweep", 1), prompts.segments, "")
        coverage, (count, listed, citations) = self._coverage(1, failures), prompts.tally(self._records)
        unread = unread_caveat([*coverage.skipped, *coverage.failed])
        result = f"{'At least ' * bool(unread)}{count}"
        notes = f"{count_caveat(sum(not each.passage for each in self._records))} {unread}".strip()
        is_plain = not self._options.expects_structure
        return Selection(
            prompts.counted_problem(result, notes),
            coverage,
            prepared=Prepared(outcome=Reply(result)) if is_plain and not prompts.problem.system else None,
            caveat=lambda answer, is_cited: f"{listed * is_plain}{GAP}{notes}".strip(),
            source_text=result,
            citations=citations,
        )

    def _chosen(self, reply: str, segment: Segment, state: str) -> Segment | None:
        self._records += (records := self._prompts.records(reply, segment)) or ()
        return None if records is None else ()


def _halves(segment: Segment) -> Sequence[Segment]:
    return (segment[:middle], segment[middle:]) if (middle := len(segment) // 2) else ()
