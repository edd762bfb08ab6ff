"""Make sure that every sample ends in an outcome with its usage, and check that usage against the prompt."""

import re
from collections import Counter
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from datetime import UTC, datetime

from reread.errors import ModelError
from reread.models.cache_marks import wants_hour_long_cache
from reread.models.guards.trace_cap import PartialReply
from reread.models.messages import text_of
from reread.models.profile import Profile
from reread.models.protocol import (
    Ended,
    Event,
    Failed,
    HiddenOutput,
    Notice,
    Outcome,
    Reasoning,
    Reply,
    Request,
    Text,
    Wrapper,
)
from reread.models.tokens import LEAST_REPORTED_SHARE, estimate_text, prompt_tokens, unreported_input
from reread.models.usage import Usage

_SMALLEST_CHECKED = 2000  # The estimate of a prompt with fewer tokens is too rough to show a cut.
# A count that equals a window is a cut below this share of the estimate. Ollama is known to make such cuts.
_SHARE_AT_A_WINDOW, _SHARE_ON_OLLAMA = 0.6, 0.8


class UsageEstimated(Wrapper):
    """Above this guard, a failure is always a `Failed` event, and usage is never missing."""

    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        call = _Call(self.profile, request)
        error = None
        try:
            async with aclosing(self.inner.stream(request)) as events:
                async for event in events:
                    if not isinstance(event, Notice) and event.sample not in request.samples:
                        event = replace(event, sample=request.sample_of(event))
                    if not isinstance(event, Reply | Failed):
                        yield call.add(event)
                    elif event.sample in call.unfinished:
                        yield call.end(event)
        except ModelError as raised:
            error = raised
        for sample in list(call.unfinished):
            error = error or ModelError(f"{self.profile.name} gave no reply.", "connection")
            yield call.end(Failed(error, sample=sample))


class _Call:
    def __init__(self, profile: Profile, request: Request) -> None:
        self.unfinished = {sample: PartialReply() for sample in request.samples}
        self._profile = profile
        self._request = request
        self._hidden_chars = Counter[int]()
        self._began_off_peak = _is_off_peak(profile)
        self._silent_cut: ModelError | None = None

    def add(self, event: Event) -> Event:
        if isinstance(event, Reasoning | Text) and (partial := self.unfinished.get(event.sample)):
            partial.add(event)
        elif isinstance(event, Ended) and event.reply:
            return replace(event, reply=replace(event.reply, usage=self._estimate(event.reply)))
        elif isinstance(event, HiddenOutput):
            self._hidden_chars[event.sample] += event.chars
        return event

    def end(self, outcome: Outcome) -> Outcome:
        partial, usage = self.unfinished.pop(outcome.sample), outcome.usage
        if isinstance(outcome, Failed):
            if not usage.output and (partial.text or partial.reasoning or self._hidden_chars[outcome.sample]):
                usage = self._estimate(replace(partial.cut(outcome.sample), usage=usage))
        elif not usage.output:
            usage = self._estimate(outcome)
        elif usage.input:
            self._silent_cut = self._silent_cut or _cut_prompt_error(
                self._request, self._profile, usage.input
            )
        if (usage := self._with_rates(usage)) is not outcome.usage:
            outcome = replace(outcome, usage=usage)
        return Failed(self._silent_cut, usage, outcome.sample) if self._silent_cut else outcome

    def _estimate(self, reply: Reply) -> Usage:
        reasoning = estimate_text(reply.reasoning, self._profile.digits_per_token)
        output = reasoning + estimate_text(reply.text, self._profile.digits_per_token)
        usage = reply.usage
        if not usage.input and reply.sample == self._request.samples[0]:
            usage = unreported_input(self._request, self._profile)
        output = max(output, self._hidden_chars[reply.sample] // 3)
        return replace(usage, output=output, reasoning=reasoning, estimated=True)

    def _with_rates(self, usage: Usage) -> Usage:
        """Record which rates apply, since most providers' usage does not say."""
        if usage.cache_write and not usage.cache_write_1h and self._profile.wire != "anthropic":
            hour_long = wants_hour_long_cache(self._profile, self._request)
            usage = replace(usage, cache_write_1h=usage.cache_write if hour_long else 0)
        if self._began_off_peak and _is_off_peak(self._profile) and usage != Usage():
            usage = replace(usage, off_peak=True)
        return usage


def _cut_prompt_error(request: Request, profile: Profile, reported: int) -> ModelError | None:
    """Return an error if the server counted so few prompt tokens that it must have dropped some."""
    if reported > prompt_tokens(request, profile) * _SHARE_ON_OLLAMA:
        return None
    # A false alarm would lose a paid reply. So attachments, reasoning and runs of one character, which may
    # take few tokens or none, are left out.
    text = re.sub(r"(.)\1{3,}", r"\1", "\n".join(map(text_of, request.messages)))
    expected = estimate_text(text, profile.digits_per_token)
    least = LEAST_REPORTED_SHARE * min(expected, len(text) / 4)
    # A server cuts a prompt to its window or, on Ollama, to half of it plus 2. A count that lands on such a
    # size is suspect at a smaller gap, except from servers that are known to refuse a long prompt instead.
    at_a_window = any(abs(reported - 2**power) <= 4 for power in range(11, 19))
    # One count in 250 ends like that by chance, so the text must also be too long for that count.
    at_half_a_window = 2 in (reported % 500, reported % 512) and reported < len(text) / 5
    if (at_a_window or at_half_a_window) and not (profile.key_required or profile.slots):
        least = (_SHARE_ON_OLLAMA if profile.cuts_silently else _SHARE_AT_A_WINDOW) * expected
    if expected < _SMALLEST_CHECKED or reported > least:
        return None
    remedy = profile.cuts_silently or "Raise the server's window (on Ollama, OLLAMA_CONTEXT_LENGTH)."
    return ModelError(
        f"{profile.name} counted {reported:,} prompt tokens where about {expected:,} were sent, so the "
        f"context was cut and the model did not see all of it. {remedy}",
        "overflow",
    )


def _is_off_peak(profile: Profile) -> bool:
    if not (profile.price and profile.price.peak_hours):
        return False
    now = datetime.now(UTC)
    return now.hour not in profile.price.peak_hours or now.weekday() not in profile.peak_days
