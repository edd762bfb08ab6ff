"""Watch a model's stream: hang up at the trace cap, and see that every sample ends with its usage."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from dataclasses import dataclass, field, replace

from reread.errors import ModelError
from reread.models.protocol import (
    Ended,
    Event,
    Failed,
    HiddenOutput,
    Model,
    Notice,
    Outcome,
    Reasoning,
    Reply,
    Request,
    Text,
    Wrapper,
)
from reread.models.tokens import estimate_text, prompt_tokens, unreported_input
from reread.models.usage import Usage
from reread.support.json_text import whole_characters

_SMALLEST_CHECKED = 2000  # prompt tokens; below this the estimate is too rough to accuse a server


@dataclass
class _Sample:
    reasoning: list[str] = field(default_factory=list)
    text: list[str] = field(default_factory=list)
    trace_chars: int = 0
    hidden_chars: int = 0
    ended: bool = False


class Tallied(Wrapper):
    """Above this, a failure is always a `Failed` event, and usage is never missing."""

    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        tally = _Tally(self.inner, request)
        cap = None if self.profile.bills_disconnect else request.cut_after
        error: ModelError | None = ModelError(f"{self.profile.name} gave no reply.", "connection")
        try:
            async with aclosing(self.inner.stream(request)) as events:
                async for event in events:
                    if isinstance(event, Notice):
                        yield event
                        continue
                    if event.sample not in request.samples:  # a user's own model may not number them
                        event = replace(event, sample=request.samples[0])
                    if isinstance(event, Reply | Failed):
                        for last in tally.end(event):
                            yield last
                        continue
                    tally.add(event)
                    yield event
                    if cap is not None and tally.has_enough(cap):
                        error = None
                        break
        except ModelError as raised:
            error = raised
        for sample in list(tally.open):
            for last in tally.end(Failed(error, sample=sample) if error else tally.cut(sample)):
                yield last


class _Tally:
    def __init__(self, model: Model, request: Request) -> None:
        self.open = {sample: _Sample() for sample in request.samples}
        self._profile = model.profile
        self._request = request
        self._silent_cut: ModelError | None = None

    def add(self, event: Event) -> None:
        if isinstance(event, Reasoning | Text | HiddenOutput) and (sample := self.open.get(event.sample)):
            if isinstance(event, HiddenOutput):
                sample.hidden_chars += event.chars
                sample.ended |= isinstance(event, Ended)
                return
            (sample.text if isinstance(event, Text) else sample.reasoning).append(event.text)
            if isinstance(event, Text) == self._request.no_thinking:
                sample.trace_chars += len(event.text if event.text.isascii() else _without_halves(event.text))

    def has_enough(self, cap: int) -> bool:
        """Whether a trace has passed the cap, and no other can still change."""
        growing = [sample for sample in self.open.values() if sample.trace_chars <= cap]
        if len(growing) == len(self.open):
            return False
        return all(sample.ended or (sample.text and not self._request.no_thinking) for sample in growing)

    def cut(self, number: int) -> Reply:
        sample = self.open[number]
        text, reasoning = (whole_characters("".join(pieces)) for pieces in (sample.text, sample.reasoning))
        return Reply(text, reasoning, "cut", summarised=self._profile.reasoning == "summary", sample=number)

    def end(self, outcome: Outcome) -> Iterator[Event]:
        if (sample := self.open.pop(outcome.sample, None)) is None:
            return
        usage = outcome.usage
        if not usage.output and (isinstance(outcome, Reply) or sample != _Sample()):
            outcome = replace(outcome, usage=self._estimate(outcome, sample))
        elif isinstance(outcome, Reply) and usage.input and (warning := self._cut_warning(usage.input)):
            if self._profile.cuts_silently:
                self._silent_cut = ModelError(warning, "overflow")
            else:
                yield Notice(warning)
        yield Failed(self._silent_cut, outcome.usage, outcome.sample) if self._silent_cut else outcome

    def _estimate(self, outcome: Outcome, sample: _Sample) -> Usage:
        whole = outcome if isinstance(outcome, Reply) else self._so_far(sample)
        reasoning = estimate_text(whole.reasoning, self._profile.digits_per_token)
        output = reasoning + estimate_text(whole.text, self._profile.digits_per_token)
        usage = outcome.usage
        if not usage.input and outcome.sample == self._request.samples[0]:
            usage = unreported_input(self._request, self._profile)
        return replace(
            usage, output=max(output, sample.hidden_chars // 3), reasoning=reasoning, estimated=True
        )

    @staticmethod
    def _so_far(sample: _Sample) -> Reply:
        return Reply("".join(sample.text), "".join(sample.reasoning))

    def _cut_warning(self, reported: int) -> str | None:
        expected = prompt_tokens(self._request, self._profile)
        # Windows are powers of two, so a count that lands on one needs less of a gap to be suspect.
        at_a_window = any(abs(reported - 2**power) <= 4 for power in range(11, 19))
        if expected < _SMALLEST_CHECKED or reported > expected * (0.8 if at_a_window else 0.45):
            return None
        remedy = (
            self._profile.cuts_silently or "Raise the server's window (on Ollama, OLLAMA_CONTEXT_LENGTH)."
        )
        return (
            f"{self._profile.name} counted {reported:,} prompt tokens where about {expected:,} were sent, "
            f"so it seems that the context was cut. {remedy}"
        )


def _without_halves(text: str) -> str:
    """A surrogate pair split between two pieces is one character, counted when its second half comes."""
    return text[:-1] if "\ud800" <= text[-1] <= "\udbff" else text
