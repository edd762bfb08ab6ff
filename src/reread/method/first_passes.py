"""Sample the first passes on [x, q], and find the traces in them."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from reread.errors import CostCapError, ModelError
from reread.method.passes import Passes
from reread.method.plan import Allowance, output_past
from reread.method.setup import Stage
from reread.method.window import PromptSize, trace_room
from reread.models.call import OnEvent, why_no_answer
from reread.models.guards.budget import output_ceiling
from reread.models.protocol import Event, Failed, Model, Outcome, Reasoning, Reply, Request
from reread.models.tokens import prompt_tokens
from reread.support.tasks import all_of

TraceSource = Literal["reasoning", "summary", "notes"]

_ANSWER_LINE = re.compile(r"(?<=\S)\s*\n[ \t#*]*(?:final )?answer\**:.*\s*\Z", re.IGNORECASE)


@dataclass(frozen=True)
class FirstPasses:
    """In sample order. `notes` are the passes made for a model that hides its reasoning."""

    plain: tuple[Outcome, ...] = ()
    notes: tuple[Outcome, ...] = ()
    prompt_tokens: int | None = None  # as the provider reported them

    @property
    def answers(self) -> list[str | None]:
        return [outcome.answer if isinstance(outcome, Reply) else None for outcome in self.plain]

    @property
    def source(self) -> TraceSource:
        if self.notes:
            return "notes"
        return "summary" if any(isinstance(o, Reply) and o.summarised for o in self.plain) else "reasoning"

    def traces(self, cap: int) -> list[str]:
        replies = [outcome for outcome in self.notes or self.plain if isinstance(outcome, Reply)]
        if self.notes:
            # A reply past the cap may have been cut, and must give the same trace as if it had not.
            texts = [r.text if len(r.text) > cap else _ANSWER_LINE.sub("", r.text) for r in replies]
            texts = [text or reply.reasoning for text, reply in zip(texts, replies, strict=True)]
        else:
            texts = [reply.reasoning for reply in replies]
        return [text for text in texts if text.strip()]


async def first_passes(
    passes: Passes, allowance: Allowance | None = None, *, whole: int | None = None, hides: bool = False
) -> FirstPasses:
    """The first passes that the method needs. `hides` says that the model is known to show no reasoning.

    The evaluation scores first passes, so it asks for `whole` of them, each run to its end.
    """
    setup, method = passes.setup, passes.setup.method
    sampler = _Sampler(passes, allowance or Allowance())
    count = whole or sampler.allowance.traces or setup.trace_count
    hides = hides or setup.tracer.profile.reasoning == "none"
    plain: list[Outcome] = []
    if whole:
        plain = await sampler.for_answers(range(count))
    elif method.agree:
        plain = await sampler.for_answers(range(method.agree))
        if agreed(passes, FirstPasses(tuple(plain))):
            return FirstPasses(tuple(plain))
        hides = hides or _hides_reasoning(plain)
    rest = range(len(plain), count)
    if rest and method.plan.uses_answers:
        plain += await sampler.for_answers(rest)
    elif rest and not hides:
        plain += await sampler.for_traces(rest)
    notes: list[Outcome] = []
    if method.plan.uses_traces:
        plain = _with_untagged_reasoning(plain, setup.tracer)
        if not any(isinstance(o, Reply) and o.reasoning.strip() for o in plain) and (
            not plain or any(isinstance(outcome, Reply) for outcome in plain)
        ):
            notes = await sampler.for_notes(range(min(count, setup.trace_count) if whole else count))
    return FirstPasses(tuple(plain), tuple(notes), sampler.reported)


def agreed(passes: Passes, first: FirstPasses) -> Reply | None:
    """The reply to stop at, if the opening first passes agree."""
    setup, needed = passes.setup, passes.setup.method.agree
    if not needed or len(first.plain) < needed or not setup.voting.agree(first.answers[:needed]):
        return None
    reply = first.plain[0]
    within_limit = setup.answer_output is None or reply.usage.output <= setup.answer_output
    return reply if isinstance(reply, Reply) and within_limit else None


def failure_of(outcomes: Sequence[Outcome], model: Model) -> ModelError:
    """Why passes gave nothing to go on."""
    errors = [error for outcome in outcomes if (error := why_no_answer(outcome, model.profile))]
    empty = ModelError(f"{model.profile.name} gave neither reasoning nor notes to reread with.", "empty")
    return max(errors, key=lambda error: error.fatal, default=empty)


def trace_request(passes: Passes, model: Model, request: Request, allowance: Allowance) -> Request:
    """`request`, for a call that is needed for its trace alone."""
    cap, profile = passes.setup.trace_cap, model.profile
    request = replace(request, purpose="trace", max_output=allowance.first_output)
    if passes.setup.method.trace_keep != "head" or allowance.tight:
        return request
    if profile.bills_disconnect and output_past(cap) < output_ceiling(profile, request.max_output):
        request = replace(request, max_output=output_past(cap))
    return replace(request, cut_after=cap)


class _Sampler:
    def __init__(self, passes: Passes, allowance: Allowance) -> None:
        self.allowance = allowance
        self.reported: int | None = None
        self._fruitful: set[str] = set()  # the stages that have given something to go on with
        self._passes = passes
        self._setup = passes.setup
        self._model = passes.setup.tracer

    async def for_answers(self, samples: range) -> list[Outcome]:
        method = self._setup.method
        votes = not method.plan.layout
        request = self._passes.request(self._model, "xq", answers=votes or bool(method.agree))
        limits = (self.allowance.first_output, self._setup.answer_output if votes else None)
        request = replace(
            request,
            max_output=min(filter(None, limits), default=None),
            purpose="trace" if method.plan.uses_traces else "answer",
        )
        return await self._sample("first pass", request, samples)

    async def for_traces(self, samples: range) -> list[Outcome]:
        request = self._passes.request(self._model, "xq")
        return await self._cut_short("first pass", request, samples)

    async def for_notes(self, samples: range) -> list[Outcome]:
        request = self._passes.request(self._model, "xNq", self._setup.method.prompts["notes_instruction"])
        if "tools" in request.fields:  # notes must be text
            request = replace(request, fields={**request.fields, "tools": None, "tool_choice": None})
        hides = self._model.profile.reasoning != "raw"
        return await self._cut_short("notes", replace(request, no_thinking=hides), samples)

    async def _cut_short(self, stage: str, request: Request, samples: range) -> list[Outcome]:
        profile = self._model.profile
        request = trace_request(self._passes, self._model, request, self.allowance)
        leading = replace(request, cut_after=None) if self._needs_real_count(request) else request
        probes = stage == "first pass" and profile.reasoning == "unknown"
        if profile.fan_out == "n" or len(samples) == 1 or (leading is request and not probes):
            return await self._sample(stage, leading, samples)

        thinking = asyncio.Event()
        led: list[Outcome] = []

        async def lead() -> list[Outcome]:
            try:
                led.extend(await self._sample(stage, leading, samples[:1], notice_thinking))
            finally:
                thinking.set()
            return led

        def notice_thinking(event: Event) -> None:
            if isinstance(event, Reasoning):
                thinking.set()

        async def follow() -> list[Outcome]:
            await thinking.wait()
            # A model that shows no reasoning would waste the other samples too.
            if (probes and _hides_reasoning(led)) or any(
                isinstance(o, Failed) and o.error.fatal for o in led
            ):
                return []
            return await self._sample(stage, request, samples[1:])

        return [outcome for outcomes in await all_of([lead(), follow()]) for outcome in outcomes]

    def _needs_real_count(self, request: Request) -> bool:
        """Usage comes last, so where the window is tight one sample must run to its end."""
        answerer = self._setup.answerer.profile
        room = trace_room(answerer, PromptSize(prompt_tokens(request, answerer)))
        is_tight = self._setup.trace_model is None and room < self._setup.trace_count * self._setup.trace_cap
        return self.reported is None and (is_tight or bool(self._model.profile.cuts_silently))

    async def _sample(
        self, stage: str, request: Request, samples: range, watch: OnEvent | None = None
    ) -> list[Outcome]:
        ended: dict[int, Outcome] = {}

        def note(event: Event) -> None:
            if isinstance(event, Reply | Failed):
                ended[event.sample] = event
                self._note_count(event, request)
            if isinstance(event, Reply | Reasoning):
                self._fruitful.add(stage)
            if watch:
                watch(event)

        request = replace(request, samples=tuple(samples), keep_back=self.allowance.keep_back)
        if (
            self._setup.trace_count == 1
            and not self._setup.reuse
            and self._setup.method.plan.layout[:1] != "x"
        ):
            request = replace(request, prefix=None)
        try:
            await self._passes.run(Stage(stage), self._model, request, note)
        except CostCapError:
            # What was set aside still pays for a reread with the traces that there are.
            if not self._setup.budget or stage not in self._fruitful:
                raise
            self._passes.warn(f"--max-cost left no room for {len(samples) - len(ended)} of the first passes.")
        return [ended[sample] for sample in sorted(ended)]

    def _note_count(self, outcome: Outcome, request: Request) -> None:
        usage = outcome.usage
        if self.reported is None and isinstance(outcome, Reply) and usage.input and outcome.finish != "cut":
            estimate = prompt_tokens(request, self._model.profile)
            is_ours = usage.estimated and usage.input == estimate
            self.reported = usage.input if usage.input > estimate * 0.45 and not is_ours else None


def _hides_reasoning(outcomes: Sequence[Outcome]) -> bool:
    replies = [outcome for outcome in outcomes if isinstance(outcome, Reply)]
    return any(r.finish != "length" for r in replies) and not any(r.reasoning.strip() for r in replies)


def _with_untagged_reasoning(outcomes: list[Outcome], model: Model) -> list[Outcome]:
    """Where a template opens the think tag, a reply that stops at its limit shows no tag at all."""
    profile = model.profile
    if not profile.may_preopen_think or profile.reasoning == "none" or _hides_reasoning(outcomes):
        return outcomes
    return [
        replace(o, reasoning=o.text, text="")
        if isinstance(o, Reply) and o.finish == "length" and not o.reasoning
        else o
        for o in outcomes
    ]
