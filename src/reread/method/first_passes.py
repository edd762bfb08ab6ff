"""Sample the first passes on [x, q], and turn them into a trace block or a vote."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from reread.errors import CostCapError, ModelError
from reread.method.passes import PassRunner
from reread.method.request_fields import without_tools
from reread.method.trace_block import ANSWERS_TAG, Origin, TraceBlock, TraceSource, numbered, without_repeats
from reread.method.window import PromptSize, output_past, output_scale, trace_room
from reread.models.call import OnEvent, why_no_answer
from reread.models.failures import CHECK_HINT
from reread.models.guards.budget import output_ceiling
from reread.models.profile import Profile
from reread.models.protocol import Event, Failed, Outcome, Reasoning, Reply, Request
from reread.models.run import Stage
from reread.models.tokens import LEAST_REPORTED_SHARE, prompt_tokens
from reread.support.concurrency import all_of

_ANSWER_LINE = re.compile(r"(?<=\S)\s*\n[ \t#*]*(?:final )?answer\**:.*\s*\Z", re.IGNORECASE)


@dataclass(frozen=True)
class FirstPasses:
    """The outcomes in sample order. A model that shows no reasoning is asked for working `notes`."""

    plain: tuple[Outcome, ...] = ()
    notes: tuple[Outcome, ...] = ()
    prompt_tokens: int | None = None  # the size of the prompt, as the provider reported it

    @property
    def answers(self) -> list[str | None]:
        return [outcome.answer if isinstance(outcome, Reply) else None for outcome in self.plain]

    @property
    def source(self) -> TraceSource:
        if self.notes:
            return "notes"
        return "summary" if any(reply.summarised for reply in _replies(self.plain)) else "reasoning"

    def traces(self, cap: int) -> list[str]:
        texts = [_notes_of(r, cap) if self.notes else r.reasoning for r in _replies(self.notes or self.plain)]
        return [text for text in texts if text.strip()]


async def sample_first_passes(runner: PassRunner, *, run_to_end: int | None = None) -> FirstPasses:
    """Sample the first passes that the settings need, and no more.

    The evaluation scores first passes too, so it asks for `run_to_end` of them with whole answers.
    """
    options, settings = runner.options, runner.settings
    sampler, profile = _Sampler(runner), options.tracer.profile
    count = run_to_end or runner.limits.traces or options.trace_count
    hides_reasoning = options.hides_reasoning or profile.reasoning == "none"

    plain = await sampler.for_answers(range(run_to_end or settings.agree or 0))
    if not run_to_end and agreed_reply(runner, FirstPasses(tuple(plain))):
        return FirstPasses(tuple(plain))
    rest = range(len(plain), count)
    if settings.strategy.uses_answers:
        plain += await sampler.for_answers(rest)
        return FirstPasses(tuple(plain), (), sampler.prompt_tokens)

    if not (hides_reasoning or _hides_reasoning(plain)):
        plain += await sampler.for_traces(rest)
    plain = _with_untagged_reasoning(plain, profile)
    replies, notes = _replies(plain), []
    # Notes cannot help where every pass failed.
    if not any(reply.reasoning.strip() for reply in replies) and (replies or not plain):
        notes = await sampler.for_notes(range(min(count, options.trace_count)))
    return FirstPasses(tuple(plain), tuple(notes), sampler.prompt_tokens)


def serialize(runner: PassRunner, first: FirstPasses) -> TraceBlock:
    """Return the block that the strategy places. Raise `ModelError` if the passes hold nothing for it."""
    options, profile = runner.options, runner.options.tracer.profile
    outcomes, uses_traces = first.notes or first.plain, runner.settings.strategy.uses_traces
    if uses_traces:
        texts = first.traces(options.trace_cap)[: options.trace_count]
    else:
        texts = [answer for answer in first.answers[: options.trace_count] if answer is not None]
    if not texts:
        raise _failure_of(outcomes, profile)
    _warn_of_losses(runner, outcomes, len(texts))
    origin = Origin(first.source, first.prompt_tokens, output_scale(outcomes, profile))
    if not uses_traces:
        preamble, labels = runner.settings.prompts["answers_preamble"], numbered("Answer", texts)
        return TraceBlock(preamble, tuple(texts), options.trace_cap, "head", ANSWERS_TAG, labels, origin)
    if first.source != "reasoning":
        runner.warn(_source_warning(first.source, profile))
    return block_of_traces(runner, texts, origin)


def block_of_traces(runner: PassRunner, traces: Sequence[str], origin: Origin) -> TraceBlock:
    settings, cap = runner.settings, runner.options.trace_cap
    if settings.dedupe and len(kept := without_repeats(traces, cap, settings.trace_keep)) < len(traces):
        runner.warn(f"Dropped {len(traces) - len(kept)} of {len(traces)} traces as duplicates or loops.")
        traces = kept
    preamble = settings.prompts[runner.problem.preamble]
    return TraceBlock(preamble, tuple(traces), cap, settings.trace_keep, origin=origin)


def agreed_reply(runner: PassRunner, first: FirstPasses) -> Reply | None:
    """Return the reply to stop at, if the opening first passes give the same answer."""
    options, needed = runner.options, runner.settings.agree
    if not needed or len(first.plain) < needed or not options.voting.agree(first.answers[:needed]):
        return None
    reply = first.plain[0]
    within_limit = options.answer_output is None or reply.usage.output <= options.answer_output
    return reply if isinstance(reply, Reply) and within_limit else None


def vote(runner: PassRunner, first: FirstPasses) -> Outcome:
    """Return the first pass whose answer wins."""
    options = runner.options
    outcomes, answers = first.plain[: options.trace_count], first.answers[: options.trace_count]
    if not any(answers):
        return next(iter(_replies(outcomes)), Failed(_failure_of(outcomes, options.tracer.profile)))
    _warn_of_losses(runner, outcomes, sum(answer is not None for answer in answers))
    winner = options.voting.vote(answers)
    if winner is None or winner in answers:
        return outcomes[answers.index(winner or next(filter(None, answers)))]
    return Reply(winner)  # a benchmark's vote may build an answer that no single pass gave


def as_trace_request(runner: PassRunner, profile: Profile, request: Request) -> Request:
    """Adapt a request that is needed for its trace alone, so that it stops once the trace is long enough."""
    cap = runner.options.trace_cap
    request = replace(request, purpose="trace", max_output=runner.limits.first_output)
    if runner.settings.trace_keep != "head" or runner.limits.assumes_cache_hits:
        return request
    if profile.bills_disconnect and output_past(cap) < output_ceiling(profile, request.max_output):
        request = replace(request, max_output=output_past(cap))
    return replace(request, cut_after=cap)


class _Sampler:
    def __init__(self, runner: PassRunner) -> None:
        self.prompt_tokens: int | None = None
        self._stages_with_output: set[str] = set()
        self._runner = runner
        self._options = runner.options
        self._model = runner.options.tracer

    async def for_answers(self, samples: range) -> list[Outcome]:
        if not samples:
            return []
        settings = self._runner.settings
        votes = settings.strategy.votes
        request = self._runner.request(
            self._model, "xq", role="candidate" if votes or settings.agree else "trace"
        )
        limits = (self._runner.limits.first_output, self._options.answer_output if votes else None)
        request = replace(
            request,
            max_output=min(filter(None, limits), default=None),
            purpose="trace" if settings.strategy.uses_traces else "answer",
        )
        return await self._sample("first pass", request, samples)

    async def for_traces(self, samples: range) -> list[Outcome]:
        if not samples:
            return []
        request = self._runner.request(self._model, "xq")
        if stop := self._model.profile.trace_stop:
            request = replace(request, fields={**request.fields, "stop": [stop]})
        return await self._sample_up_to_cap("first pass", request, samples)

    async def for_notes(self, samples: range) -> list[Outcome]:
        request = self._runner.request(self._model, "xNq", self._runner.settings.prompts["notes_instruction"])
        if "tools" in request.fields:  # the notes must be text
            request = replace(request, fields=without_tools(request.fields, self._model.profile))
        request = replace(request, no_thinking=self._model.profile.reasoning != "raw")
        return await self._sample_up_to_cap("notes", request, samples)

    async def _sample_up_to_cap(self, stage: str, request: Request, samples: range) -> list[Outcome]:
        """One sample goes ahead if it must report the prompt's size or show whether the model reasons."""
        profile = self._model.profile
        request = as_trace_request(self._runner, profile, request)
        leading = replace(request, cut_after=None) if self._needs_reported_size(request) else request
        probes = stage == "first pass" and profile.reasoning == "unknown"
        if profile.fan_out == "n" or len(samples) == 1 or (leading is request and not probes):
            return await self._sample(stage, leading, samples)

        may_follow = asyncio.Event()
        led: list[Outcome] = []

        async def lead() -> list[Outcome]:
            try:
                led.extend(await self._sample(stage, leading, samples[:1], on_reasoning))
            finally:
                may_follow.set()
            return led

        def on_reasoning(event: Event) -> None:
            if isinstance(event, Reasoning):
                may_follow.set()

        async def follow() -> list[Outcome]:
            await may_follow.wait()
            is_fatal = any(isinstance(outcome, Failed) and outcome.error.fatal for outcome in led)
            if is_fatal or (probes and _hides_reasoning(led)):  # the other samples would be wasted too
                return []
            return await self._sample(stage, request, samples[1:])

        return [outcome for outcomes in await all_of([lead(), follow()]) for outcome in outcomes]

    def _needs_reported_size(self, request: Request) -> bool:
        """Usage arrives last, so one sample must run to its end where the window is tight."""
        options, answerer = self._options, self._options.answerer.profile
        room = trace_room(answerer, PromptSize(prompt_tokens(request, answerer)))
        is_tight = options.trace_model is None and room < options.trace_count * options.trace_cap
        return self.prompt_tokens is None and (is_tight or bool(self._model.profile.cuts_silently))

    async def _sample(
        self, stage: str, request: Request, samples: range, watch: OnEvent | None = None
    ) -> list[Outcome]:
        options, ended = self._options, dict[int, Outcome]()

        def on_event(event: Event) -> None:
            if isinstance(event, Reply | Failed):
                ended[event.sample] = event
                self._record_prompt_size(event, request)
            if isinstance(event, Reply | Reasoning):
                self._stages_with_output.add(stage)
            if watch:
                watch(event)

        request = replace(request, samples=tuple(samples), reserved_usd=self._runner.limits.reserved_usd)
        if options.trace_count == 1 and not (
            options.reuse_prompts or options.reuse_context or options.settings.strategy.opens_with_context
        ):
            request = replace(request, prefix=None)
        try:
            await self._runner.send(Stage(stage), self._model, request, on_event)
        except CostCapError:
            # The money that was set aside still pays for a reread with the traces that exist.
            if options.raise_recoverable or stage not in self._stages_with_output:
                raise
            lost = len(samples) - len(ended)
            self._runner.warn(f"`{options.run.budget.name}` left no room for {lost} of the first passes.")
        return [ended[sample] for sample in sorted(ended)]

    def _record_prompt_size(self, outcome: Outcome, request: Request) -> None:
        usage = outcome.usage
        if (
            self.prompt_tokens is None
            and isinstance(outcome, Reply)
            and usage.input
            and outcome.finish != "cut"
        ):
            estimate = prompt_tokens(request, self._model.profile)
            is_our_estimate = usage.estimated and usage.input == estimate
            if usage.input > estimate * LEAST_REPORTED_SHARE and not is_our_estimate:
                self.prompt_tokens = usage.input


def _replies(outcomes: Sequence[Outcome]) -> list[Reply]:
    return [outcome for outcome in outcomes if isinstance(outcome, Reply)]


def _notes_of(reply: Reply, cap: int) -> str:
    # A reply past the cap may have been cut, and it must give the same trace as if it had not been.
    return (reply.text if len(reply.text) > cap else _ANSWER_LINE.sub("", reply.text)) or reply.reasoning


def _hides_reasoning(outcomes: Sequence[Outcome]) -> bool:
    replies = _replies(outcomes)
    return any(r.finish != "length" for r in replies) and not any(r.reasoning.strip() for r in replies)


def _with_untagged_reasoning(outcomes: list[Outcome], profile: Profile) -> list[Outcome]:
    """Where a template opens the think tag, a reply that stops at its limit shows no tag at all."""
    if not profile.may_preopen_think or profile.reasoning == "none" or _hides_reasoning(outcomes):
        return outcomes
    return [
        replace(o, reasoning=o.text, text="")
        if isinstance(o, Reply) and o.finish == "length" and not o.reasoning
        else o
        for o in outcomes
    ]


def _failure_of(outcomes: Sequence[Outcome], profile: Profile) -> ModelError:
    errors = [error for outcome in outcomes if (error := why_no_answer(outcome, profile))]
    empty = ModelError(f"{profile.name} gave neither reasoning nor notes to reread with.", "empty")
    return max(errors, key=lambda error: error.fatal, default=empty)


def _warn_of_losses(runner: PassRunner, outcomes: Sequence[Outcome], usable: int) -> None:
    outcomes = outcomes[: runner.options.trace_count]
    if (lost := len(outcomes) - usable) > 0:
        failed = [outcome for outcome in outcomes if isinstance(outcome, Failed)]
        what = "failed" if len(failed) == lost else "failed or gave nothing to use"
        cause = f" {failed[0].error}" if failed else ""
        runner.warn(
            f"{lost} of {len(outcomes)} first passes {what}; going on with the other {usable}.{cause}"
        )


def _source_warning(source: TraceSource, profile: Profile) -> str:
    if source == "summary":
        return f"{profile.name} hides its raw reasoning, so its reasoning summaries are the traces."
    if profile.reasoning == "raw":
        return (
            f"{profile.name} is a reasoning model, but its first passes came back with no reasoning. It was "
            "asked for working notes, and those are the traces. Its chat template or a request field may "
            f"have turned thinking off. {CHECK_HINT}"
        )
    return f"{profile.name} shows no reasoning, so it was asked for working notes, and those are the traces."
