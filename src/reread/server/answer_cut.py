"""End the visible answer at a client's limit or stop sequence, where the provider cannot be left to."""

import math
from bisect import bisect_right
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from dataclasses import replace

from reread.models.protocol import Event, Failed, Model, Reasoning, Reply, Request, Restart, Text, Wrapper
from reread.models.tokens import MARGIN, estimate_text, unreported_input
from reread.models.usage import Usage
from reread.models.wires.block_reply import StopFilter
from reread.support.json_text import whole_characters


class AnswerCut(Wrapper):
    """Takes `max_tokens` and `stop` out of the answering pass's fields, and applies them to its text.

    A provider's limit also counts thinking, which the client may not have asked for. And Chat Completions
    does not say which sequence ended a reply, which a Messages client must be told.
    """

    def __init__(self, inner: Model, *, takes_limit: bool, stops: Sequence[str] | None) -> None:
        super().__init__(inner)
        self._takes_limit = takes_limit
        self._stops = stops

    def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        fields = dict(request.fields)
        limit = fields.pop("max_tokens", None) if self._takes_limit else None
        takes_stops = self._stops and fields.get("stop") == self._stops and (limit or not request.relay)
        stops = fields.pop("stop") if takes_stops else []
        if not (limit or stops):
            return self.inner.stream(request)
        return self._cut(replace(request, fields=fields, relay=False), limit, stops)

    async def _cut(
        self, request: Request, limit: int | None, stops: list[str]
    ) -> AsyncGenerator[Event, None]:
        unended = {sample: _Answer(limit, stops) for sample in request.samples}
        prompt = unreported_input(request, self.profile)
        async with aclosing(self.inner.stream(request)) as events:
            async for event in events:
                if not isinstance(event, Text | Reasoning | Reply | Failed | Restart):
                    yield event
                elif answer := unended.get(sample := event.sample):
                    if isinstance(event, Restart):
                        unended[sample] = _Answer(limit, stops)
                    for each in answer.add(event, prompt):
                        if isinstance(each, Reply | Failed):
                            del unended[sample]
                        yield each
                if not unended:
                    return  # Closing the stream stops the bill.


class _Answer:
    """One sample's reply, as far as the client may see it."""

    def __init__(self, limit: int | None, stops: list[str]) -> None:
        # The tokens are estimated, and an answer that keeps the limit must not be cut.
        self._most_tokens = limit * MARGIN if limit else math.inf
        self._stops = StopFilter(stops)
        self._reasoning: list[str] = []
        self._text = ""
        self._received = 0  # characters of text, shown or not
        self._safe_chars = 0.0  # The text is known to fit up to this length.

    def add(self, event: Text | Reasoning | Reply | Failed | Restart, prompt: Usage) -> Iterator[Event]:
        """Yield the events to pass on. Once the text is cut, the last of them is the reply."""
        if isinstance(event, Reasoning):
            self._reasoning.append(event.text)
        if not isinstance(event, Text | Reply):
            yield event
            return
        is_last = isinstance(event, Reply)
        piece = event.text[self._received :] if is_last else event.text  # A replayed reply has no pieces.
        self._received += len(piece)
        text = self._text + self._stops.feed(piece) + (self._stops.held if is_last else "")
        fitting = self._fitting(text)
        if shown := text[len(self._text) : fitting]:
            yield Text(shown, event.sample)
        self._text = text[:fitting]
        if fitting < len(text):
            yield replace(self._reply(event, prompt), finish="length")
        elif self._stops.found:
            yield replace(self._reply(event, prompt), finish="stop", stop_sequence=self._stops.found)
        elif is_last:
            yield event

    def _fitting(self, text: str) -> int:
        """Return how many of the characters fit the limit."""
        if len(text) <= self._safe_chars:
            return len(text)
        if (room := self._most_tokens - estimate_text(text)) >= 0:
            self._safe_chars = len(text) + room / 2  # No character is estimated at over two tokens.
            return len(text)
        ends = range(len(self._text) + 1, len(text))
        return len(self._text) + bisect_right(
            ends, self._most_tokens, key=lambda end: estimate_text(text[:end])
        )

    def _reply(self, event: Text | Reply, prompt: Usage) -> Reply:
        if isinstance(event, Reply):
            return event.with_text(self._text)
        reasoning = whole_characters("".join(self._reasoning))
        thought = estimate_text(reasoning)
        usage = prompt + Usage(output=thought + estimate_text(self._text), reasoning=thought)
        fields = {"reasoning_content": reasoning} if reasoning else {}
        return Reply(whole_characters(self._text), reasoning, usage=usage, fields=fields, sample=event.sample)
