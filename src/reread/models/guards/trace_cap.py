"""Close the stream once every sample's trace has passed the cap, so that no unused reasoning is paid for."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field

from reread.models.protocol import Ended, Event, Failed, Reasoning, Reply, Request, Text, Wrapper
from reread.support.json_text import whole_characters


@dataclass
class PartialReply:
    """What has arrived of one sample's reply."""

    reasoning: list[str] = field(default_factory=list)
    text: list[str] = field(default_factory=list)
    trace_chars: int = 0
    ended: bool = False

    def add(self, piece: Reasoning | Text) -> None:
        (self.text if isinstance(piece, Text) else self.reasoning).append(piece.text)

    def cut(self, sample: int, summarised: bool = False) -> Reply:
        text, reasoning = (whole_characters("".join(pieces)) for pieces in (self.text, self.reasoning))
        return Reply(text, reasoning, "cut", summarised=summarised, sample=sample)


class TraceCapped(Wrapper):
    def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        if request.cut_after is None or self.profile.bills_disconnect:
            return self.inner.stream(request)
        return self._capped(request, request.cut_after)

    async def _capped(self, request: Request, cap: int) -> AsyncGenerator[Event, None]:
        unfinished = {sample: PartialReply() for sample in request.samples}
        async with aclosing(self.inner.stream(request)) as events:
            async for event in events:
                yield event
                if isinstance(event, Reply | Failed):
                    unfinished.pop(request.sample_of(event), None)
                elif isinstance(event, Reasoning | Text | Ended):
                    _record(unfinished.get(request.sample_of(event)), event, request.no_thinking)
                    if _has_enough(list(unfinished.values()), cap, request.no_thinking):
                        break
            else:
                return
        for sample, reply in unfinished.items():
            yield reply.cut(sample, self.profile.reasoning == "summary")


def _record(reply: PartialReply | None, event: Reasoning | Text | Ended, text_is_trace: bool) -> None:
    if reply is None:
        return
    if isinstance(event, Ended):
        reply.ended = True
        return
    reply.add(event)
    if isinstance(event, Text) == text_is_trace:
        # A surrogate pair that is split between two pieces is counted when its second half comes.
        reply.trace_chars += len(event.text) - ("\ud800" <= event.text[-1:] <= "\udbff")


def _has_enough(replies: list[PartialReply], cap: int, text_is_trace: bool) -> bool:
    """Say whether a trace has passed the cap, and no other trace can still change."""
    short = [reply for reply in replies if reply.trace_chars <= cap]
    return len(short) < len(replies) and all(r.ended or (r.text and not text_is_trace) for r in short)
