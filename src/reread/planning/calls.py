"""List a job's calls, with their sizes and prices, and check that they fit the window."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from reread.errors import TooLongError
from reread.method.layout import arrange
from reread.method.problem import Problem
from reread.method.segments import SweepPrompts
from reread.method.window import BLOCK_TOKENS, PromptSize, least_window, output_past, trace_room
from reread.models.guards.budget import output_ceiling, worst_cost
from reread.models.profile import Profile
from reread.models.tokens import estimate_messages
from reread.models.usage import Usage
from reread.settings import Settings

SHORT_OUTPUT = 1000  # tokens a reply, at the low end of an estimate
SHORT_LIST_OUTPUT = 50  # the same for a list of passages
_DENSEST_CHARS = 1.5  # characters a token in a trace of hashes or Chinese


@dataclass(frozen=True)
class PlannedPass:
    """Calls of one kind and size. Dry runs, the spending cap and evaluations all price lists of these."""

    stage: str
    profile: Profile
    calls: int
    misses: int  # how many of the calls must miss the cache
    prompt: int  # tokens a call
    output: int = 0

    def with_output(self, wanted: int) -> "PlannedPass":
        """Return the pass with replies of `wanted` tokens, or as many as the model and its window allow."""
        room = self.profile.window - self.prompt if self.profile.window else wanted
        return replace(self, output=max(1, min(wanted, output_ceiling(self.profile), room)))

    def usage(self, *, cached: bool) -> Usage:
        misses = self.misses if cached else self.calls
        return Usage((self.calls - misses) * self.prompt, misses * self.prompt, self.calls * self.output)

    def cost(self, *, cached: bool, margin: float = 1.0) -> float | None:
        prompt, misses = math.ceil(self.prompt * margin), self.misses if cached else self.calls
        if (hit := self.profile.cost(Usage(prompt, 0, self.output))) is None:
            return None
        if self.profile.fan_out == "n":
            misses = self.misses
        return misses * worst_cost(self.profile, prompt, self.output) + (self.calls - misses) * hit


class Plan:
    """The calls that a method makes for some questions about one context."""

    def __init__(
        self,
        problems: Sequence[Problem],
        settings: Settings,
        answerer: Profile,
        tracer: Profile | None = None,
        *,
        share_reread: bool = False,
        repairs_output: bool = False,
    ) -> None:
        self.settings = settings
        self.answerer = answerer
        self.tracer = tracer or answerer
        self.questions = len(problems)
        self._share_reread = share_reread
        self._repairs_output = repairs_output
        self.traces = settings.trace_count(self.tracer)
        self.trace_cap = settings.trace_cap(answerer)
        self.trace_tokens = math.ceil(self.trace_cap / _DENSEST_CHARS)  # the most that such a trace holds
        longest = max(problems, key=lambda problem: len(problem.question))

        def size(layout: str, profile: Profile) -> int:
            request = arrange(longest, layout, "", profile, settings.prompts)
            return estimate_messages(request.messages, profile.digits_per_token)

        self._sweep = None
        if settings.strategy.sweeps:  # Cutting the segments checks that each prompt of a sweep fits.
            self._sweep = SweepPrompts(longest, settings, answerer, self.tracer).sizes()
            return
        self._first_prompt = size("xq", self.tracer)
        self._last_prompt = size(settings.strategy.layout or "xq", answerer)

    def check_fit(self) -> None:
        strategy = self.settings.strategy
        placed = (
            self.traces * (self.questions if self._share_reread else 1) if strategy.uses_first_passes else 0
        )
        checks = [(self.tracer, self._first_prompt, 0)] if strategy.uses_first_passes else []
        if strategy.layout and not self._sweep:
            checks.append((self.answerer, self._last_prompt, placed))
        for profile, prompt, traces in checks:
            if profile.window and least_window(profile, prompt, traces) > profile.window:
                raise TooLongError(
                    f"The prompt is about {prompt:,} tokens. With {'the traces and ' * bool(traces)}a reply, "
                    f"that does not fit the {profile.window:,}-token window of {profile.name}. The context "
                    'is never cut: read it in segments with `strategy="sweep"`, choose a `model` with a '
                    "larger window (see `reread models`), or use `reread track`."
                )

    def best_case(self) -> list[PlannedPass]:
        """List the calls if replies are short, the first passes agree, and the rounds end early."""
        if self._sweep:
            return self.sweep_passes(SHORT_LIST_OUTPUT, SHORT_OUTPUT, full=False)
        if agree := self.settings.agree:
            return self.passes(agree, SHORT_OUTPUT, SHORT_OUTPUT)[:1]
        return self.passes(self.traces, SHORT_OUTPUT, SHORT_OUTPUT, min(2, self.settings.rounds))

    def worst_case(self) -> list[PlannedPass]:
        """List the calls if every reply reaches its limit, or the trace cap where we hang up."""
        first = output_ceiling(self.tracer)
        if self.cuts_traces:
            first = output_past(self.trace_cap) if self.tracer.bills_disconnect else self.trace_tokens
        planned = self.passes(self.traces, first, output_ceiling(self.answerer))
        if self._repairs_output:  # a repair reads the invalid answer, and not the context
            count, size = self.questions, planned[-1].output
            planned.append(PlannedPass("repair", self.answerer, count, count, size, size))
        return planned

    def passes(
        self, traces: int, first_output: int, answer_output: int, rounds: int | None = None
    ) -> list[PlannedPass]:
        settings, strategy, questions = self.settings, self.settings.strategy, self.questions
        if self._sweep:
            return self.sweep_passes(first_output, answer_output, full=True)
        planned: list[PlannedPass] = []

        def add(stage: str, profile: Profile, calls: int, misses: int, prompt: int, output: int) -> None:
            planned.append(PlannedPass(stage, profile, calls, min(misses, calls), prompt).with_output(output))

        block = 0  # its size in tokens
        if strategy.uses_first_passes:
            misses = min(questions, self.tracer.cache_leaders)
            add("first pass", self.tracer, questions * traces, misses, self._first_prompt, first_output)
            block = traces * min(planned[0].output, self.trace_tokens) + BLOCK_TOKENS
            if settings.agree and strategy.uses_traces and self.tracer.reasoning == "none":
                add(
                    "agreement check",
                    self.tracer,
                    questions * settings.agree,
                    0,
                    self._first_prompt,
                    first_output,
                )
        undistilled, rounds = block, rounds or settings.rounds
        for number in range(1, rounds + 1 if strategy.layout else 0):
            if settings.distil:
                add("distil", self.tracer, questions, questions, undistilled, first_output)
                block = min(undistilled, planned[-1].output)
            room = max(0.0, trace_room(self.answerer, PromptSize(self._last_prompt)))
            prompt = self._last_prompt + int(min(room, block * (questions if self._share_reread else 1)))
            shares_prefix = self._share_reread or strategy.opens_with_context
            misses = self.answerer.cache_leaders if shares_prefix else questions
            add("reread" if block else "answer", self.answerer, questions, misses, prompt, answer_output)
            # The round's answer brings one trace, unless the traces are notes.
            if number < rounds and (more := traces - (self.answerer.reasoning != "none")):
                add("next round's traces", self.answerer, questions * more, 0, prompt, first_output)
        return planned

    def sweep_passes(self, segment_output: int, answer_output: int, *, full: bool) -> list[PlannedPass]:
        """List a sweep's calls, with as much evidence as fits if `full`, and otherwise with little.

        Retries and narrowing are left out, since only the replies can show that they are needed.
        """
        sizes, planned = self._sweep, []
        assert sizes
        state, evidence = (
            size if full else min(size, SHORT_OUTPUT // 4) for size in (sizes.state, sizes.evidence)
        )

        def add(stage: str, profile: Profile, calls: int, prompt: int, output: int) -> None:
            calls *= self.questions
            planned.append(PlannedPass(stage, profile, calls, calls, prompt).with_output(output))

        reply, last_prompt = min(segment_output, sizes.reply), sizes.answer_prompt + evidence
        add("sweep 1", self.tracer, sizes.segments, sizes.segment_prompt, reply)
        for number in range(2, self.settings.sweeps + 1):
            add("reasoning", self.answerer, 1, last_prompt, reply)
            add(f"sweep {number}", self.tracer, sizes.segments, sizes.segment_prompt + state, reply)
        add("answer", self.answerer, 1, last_prompt, answer_output)
        return planned

    @property
    def cuts_traces(self) -> bool:
        """Whether the first passes are needed only up to the trace cap."""
        settings = self.settings
        return settings.strategy.uses_traces and settings.trace_keep == "head" and not settings.agree
