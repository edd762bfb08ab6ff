"""A streamed response. Text goes out as it comes; whatever says that it is finished waits until it is."""

from collections.abc import Sequence
from typing import Any

from reread.carry import TEXT_KEYS
from reread.models.protocol import Event, Outcome, Reasoning, Relayed, Reply, Text
from reread.server.outlet import Outlet
from reread.server.rendering import Chunk, envelope, finish_reason, usage_of
from reread.support.json_text import dumps

_KIND = "chat.completion.chunk"


def event_of(value: Any) -> bytes:
    return b"data: %b\n\n" % dumps(value)


class Streamed:
    def __init__(self, outlet: Outlet, model: str, *, include_usage: bool) -> None:
        self._outlet = outlet
        self._envelope = envelope(_KIND, model)
        self._include_usage = include_usage
        self._sent = False
        self.start_over()

    def start_over(self) -> bool:
        if not self._sent:
            self.heard: set[int] = set()
            self._rendered: set[int] = set()
            self._finished: set[int] = set()
            self._opening: list[bytes] = []  # chunks without output, which need not rule out a retry
            self._closing: list[Chunk] = []
            self._usage: Any = None
        return not self._sent

    async def show(self, event: Event) -> None:
        if isinstance(event, Relayed):
            self._opening += [event_of(chunk) for chunk in event.chunks if self._may_pass(chunk)]
            if not (self._opening and (event.chars or self._sent)):
                return
        elif isinstance(event, Text | Reasoning):
            key = "content" if isinstance(event, Text) else "reasoning_content"
            self._opening.append(event_of(self._chunk(event.sample, {key: event.text})))
        else:
            return
        data, self._opening, self._sent = b"".join(self._opening), [], True
        await self._outlet.write(data)

    def finish(self, outcomes: Sequence[Outcome], account: dict[str, Any]) -> bytes:
        for chunk in self._closing:
            for choice in chunk.get("choices") or ():
                if (reported := choice.get("finish_reason")) and choice["index"] < len(outcomes):
                    choice["finish_reason"] = finish_reason(outcomes[choice["index"]], reported)
        chunks = [chunk for chunk in self._closing if chunk.get("choices")]
        # What came with no choice, such as llama.cpp's timings, joins the last chunk.
        more = {k: v for chunk in self._closing if not chunk.get("choices") for k, v in chunk.items()}
        for index, outcome in enumerate(outcomes):
            if index not in self._finished:
                if delta := self._unsent(index, outcome):
                    chunks.append(self._chunk(index, delta))
                chunks.append(self._chunk(index, {}, finish_reason(outcome)))
        if self._include_usage:
            usage = usage_of(outcomes, self._usage, self.heard)
            chunks.append({**more, **self._envelope, "choices": [], "usage": usage})
        else:
            more.pop("choices", None)
            chunks[-1] = more | chunks[-1]
        chunks[-1]["reread"] = account
        return b"".join([*self._opening, *map(event_of, chunks), b"data: [DONE]\n\n"])

    def _may_pass(self, chunk: Chunk) -> bool:
        """Note what the provider's chunk says, and hold it back if it belongs to the ending."""
        if "usage" in chunk:
            self._usage = chunk.pop("usage") or self._usage
        choices = chunk.get("choices")
        if not self.heard:
            self._envelope |= {key: chunk[key] for key in ("id", "created", "model") if chunk.get(key)}
        closes = not choices
        for choice in choices or ():
            index = choice["index"] = choice.get("index") or 0
            self.heard.add(index)
            if choice.get("delta") is None:  # some servers answer in one piece, whatever they are asked
                choice["delta"] = choice.pop("message", None) or {}
                chunk["object"] = _KIND
            if choice.get("finish_reason"):
                self._finished.add(index)
            closes = closes or index in self._finished
        if closes:
            self._closing.append(chunk)
        return not closes

    def _unsent(self, index: int, outcome: Outcome) -> dict[str, Any]:
        """All of a reply that was not streamed, or the calls and signatures of one that was."""
        if not isinstance(outcome, Reply):
            return {}
        streamed = ("role", "content", *TEXT_KEYS) if index in self._rendered else ()
        delta = {key: value for key, value in outcome.message.items() if key not in streamed}
        if calls := delta.get("tool_calls"):
            delta["tool_calls"] = [{**call, "index": place} for place, call in enumerate(calls)]
        return delta

    def _chunk(self, index: int, delta: dict[str, Any], finish: str | None = None) -> Chunk:
        if index not in self._rendered and index not in self.heard:
            self._rendered.add(index)
            delta = {"role": "assistant", **delta}
        return {**self._envelope, "choices": [{"index": index, "delta": delta, "finish_reason": finish}]}
