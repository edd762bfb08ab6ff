"""List a job's calls, with their sizes and prices, and check that they fit the window."""

import math
from collections.abc import Sequence
from dataclasses import replace

from reread.asking.correction import STAGE as CORRECTION
from reread.errors import TooLongError
from reread.method.problem import Problem
from reread.method.window import BLOCK_TOKENS, PromptSize, least_window, output_past, trace_room
from reread.models.guards.budget import output_ceiling
from reread.models.planned import SHORT_OUTPUT, PlannedPass
from reread.models.profile import Profile
from reread.selection import SELECTORS
from reread.selection.follow_up import restating_pass
from reread.settings import Settings

_SHORT_ANSWER = 60  # the tokens that a local model writes after its thinking, at the low end
_DENSEST_CHARS = 1.5  # characters a token in a trace of hashes or Chinese


class Plan:
    """The calls that a strategy makes for some questions about one context."""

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
        selector = SELECTORS[settings.strategy.selector]
        self._selector = selector(selector.costliest(problems), settings, answerer, self.tracer)

    def check_fit(self) -> None:
        strategy = self.settings.strategy
        placed = (
            self.traces * (self.questions if self._share_reread else 1) if strategy.uses_first_passes else 0
        )
        checks = [(self.tracer, "xq", 0)] if strategy.uses_first_passes else []
        if strategy.layout:
            checks.append((self.answerer, strategy.layout, placed))
        for profile, layout, traces in checks:
            prompt = self._selector.prompt_tokens(layout, profile, full=False)
            if profile.window and least_window(profile, prompt, traces) > profile.window:
                raise TooLongError(
                    f"The prompt is about {prompt:,} tokens. With {'the traces and ' * bool(traces)}a reply, "
                    f"that does not fit the {profile.window:,}-token window of {profile.name}. The context "
                    'is never cut: read its best sections with `strategy="search"`, read all of it in '
                    'segments with `strategy="sweep"`, or choose a `model` with a larger window (see '
                    "`reread models`)."
                )

    def best_case(self) -> list[PlannedPass]:
        """List the calls if replies are short, the first passes agree, and the rounds end early."""
        agree, rounds = self.settings.agree, min(2, self.settings.rounds)
        first, last = (
            min(SHORT_OUTPUT, each.max_thinking + _SHORT_ANSWER)
            if each.speed and each.max_thinking
            else SHORT_OUTPUT
            for each in (self.tracer, self.answerer)
        )
        planned = self.passes(agree or self.traces, first, last, rounds, full=False)
        return planned[:1] if agree else planned

    def worst_case(self) -> list[PlannedPass]:
        """List the calls if every reply reaches its limit, or the trace cap where we hang up."""
        first = output_ceiling(self.tracer)
        if self.cuts_traces:
            first = output_past(self.trace_cap) if self.tracer.bills_disconnect else self.trace_tokens
        planned = self.passes(self.traces, first, output_ceiling(self.answerer))
        if self._repairs_output:  # a repair reads the invalid answer, and not the context
            count, size = self.questions, planned[-1].output
            planned.append(PlannedPass("repair", self.answerer, count, count, size, size))
        elif self.settings.strategy.asks_again:
            last = planned[-1]
            planned.append(replace(last, stage=CORRECTION, prompt=last.prompt + last.output))
        return planned

    def selector_passes(self, *, full: bool) -> list[PlannedPass]:
        """List the calls that pick what is read. With `full`, they write and find as much as they can."""
        count, problem, planned = self.questions, self._selector.problem, self._selector.passes(full=full)
        if problem.earlier and not self.settings.strategy.reads_all:
            planned.insert(0, restating_pass(problem, self.answerer, self.settings.prompts, full=full))
        return [replace(p, calls=p.calls * count, misses=p.misses * count) for p in planned]

    def passes(
        self,
        traces: int,
        first_output: int,
        answer_output: int,
        rounds: int | None = None,
        *,
        full: bool = True,
    ) -> list[PlannedPass]:
        settings, strategy, questions = self.settings, self.settings.strategy, self.questions
        planned = self.selector_passes(full=full)
        if not (full or self._selector.needs_answer or self._repairs_output):
            return planned
        first_prompt = self._selector.prompt_tokens("xq", self.tracer, full=full)
        last_prompt = self._selector.prompt_tokens(strategy.layout or "xq", self.answerer, full=full)

        def add(stage: str, profile: Profile, calls: int, misses: int, prompt: int, output: int) -> None:
            planned.append(PlannedPass(stage, profile, calls, min(misses, calls), prompt).with_output(output))

        block = 0  # its size in tokens
        if strategy.uses_first_passes:
            misses = min(questions, self.tracer.cache_leaders)
            add("first pass", self.tracer, questions * traces, misses, first_prompt, first_output)
            block = traces * min(planned[-1].output, self.trace_tokens) + BLOCK_TOKENS
            if settings.agree and strategy.uses_traces and self.tracer.reasoning == "none":
                add("agreement check", self.tracer, questions * settings.agree, 0, first_prompt, first_output)
        undistilled, rounds = block, rounds or settings.rounds
        for number in range(1, rounds + 1 if strategy.layout else 0):
            if settings.distil:
                add("distil", self.tracer, questions, questions, undistilled, first_output)
                block = min(undistilled, planned[-1].output)
            room = max(0.0, trace_room(self.answerer, PromptSize(last_prompt)))
            prompt = last_prompt + int(min(room, block * (questions if self._share_reread else 1)))
            shares_prefix = self._share_reread or strategy.opens_with_context
            misses = self.answerer.cache_leaders if shares_prefix else questions
            add("reread" if block else "answer", self.answerer, questions, misses, prompt, answer_output)
            # The round's answer brings one trace, unless the traces are notes.
            if number < rounds and (more := traces - (self.answerer.reasoning != "none")):
                add("next round's traces", self.answerer, questions * more, 0, prompt, first_output)
        return planned

    @property
    def cuts_traces(self) -> bool:
        """Whether the first passes are needed only up to the trace cap."""
        settings = self.settings
        return settings.strategy.uses_traces and settings.trace_keep == "head" and not settings.agree
