"""What the Messages and Responses APIs share in a reply: it is a series of blocks, one open at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from reread.models.protocol import Event, Outcome, Reasoning, Relayed, Reply, Text, ToolCallDelta
from reread.server.apis.base import Json
from reread.server.errors import HttpError
from reread.support.json_text import dumps, is_json

Piece = Reasoning | Text | ToolCallDelta


class BlockRenderer(ABC):
    """Relays the events of a provider that has the same API, and writes events for any other provider.

    A subclass's methods append to `events`. A reply that is not streamed is built from the same events.
    """

    def __init__(self, *, stream: bool, shows_reasoning: bool = True) -> None:
        self.shows_reasoning = shows_reasoning
        self.heard: set[int] = set()
        self.events: list[Json] = []
        self._stream = stream
        self._shown = False
        self._stopped_early = False
        self._waiting: list[Json] = []  # the provider's events wait for output, so a retry stays possible
        self._block: Piece | None = None  # the first piece of the open block
        self._arguments: list[str] = []
        self._postponed: list[Piece] = []

    @abstractmethod
    def begin(self) -> None:
        """Add the reply's first event, unless that has been done."""

    @abstractmethod
    def open_block(self, first: Piece) -> None: ...

    @abstractmethod
    def extend_block(self, text: str) -> None: ...

    @abstractmethod
    def close_block(self, *, is_cut: bool = False) -> None: ...

    @abstractmethod
    def relay(self, event: Json) -> None:
        """Add one of the provider's events, or keep it for `end` if it says that the reply is finished."""

    @abstractmethod
    def idle(self) -> None:
        """Add an event that changes nothing."""

    @abstractmethod
    def end(self, outcome: Outcome, account: Json) -> None: ...

    @abstractmethod
    def end_in_error(self, error: HttpError, account: Json) -> None: ...

    @abstractmethod
    def whole(self) -> Json:
        """Return the body of a reply that is not streamed, once `events` holds all of it."""

    def show(self, event: Event) -> bytes:
        if isinstance(event, Relayed):
            # A gateway that does not stream sends the whole reply, which `finish` renders instead.
            self._waiting += [chunk for chunk in event.chunks if chunk.get("type", "message") != "message"]
            if self._stream and (event.chars or self._shown):
                self._relay_waiting()
        elif self._stream and isinstance(event, Piece):
            self._add(event)
        return self._take()

    def keep_alive(self) -> bytes:
        if not self._stream:
            return b"\n"
        self.begin()
        self.idle()
        return self._take()

    def start_over(self) -> bool:
        self._waiting.clear()
        return not self._shown

    def finish(self, outcomes: Sequence[Outcome], account: Json) -> bytes:
        (outcome,) = outcomes
        self._stopped_early = not is_finished(outcome)
        self._relay_waiting()
        self.begin()
        rest = _pieces(outcome) if isinstance(outcome, Reply) and not self._shown else self._postponed
        for piece in sorted(rest, key=lambda piece: getattr(piece, "index", -1)):
            self._write(piece)
        self._close(is_last=True)
        self.end(outcome, account)
        return self._take() if self._stream else dumps(self.whole())

    def fail(self, error: HttpError, account: Json) -> bytes:
        self.end_in_error(error, account)
        return self._take() if self._stream else error.as_text()

    def _relay_waiting(self) -> None:
        for event in self._waiting:
            self._shown = True
            self.relay(event)
        self._waiting.clear()

    def _add(self, piece: Piece) -> None:
        """Chat Completions may interleave its tool calls, but a block cannot be opened twice."""
        interrupts = isinstance(self._block, ToolCallDelta) and not self._continues(piece)
        if interrupts and (self._postponed or not is_json("".join(self._arguments))):
            self._postponed.append(piece)
        else:
            self._write(piece)

    def _write(self, piece: Piece) -> None:
        if isinstance(piece, Reasoning) and not self.shows_reasoning:
            return
        if not self._continues(piece):
            self.begin()
            self._close()
            self._block, self._shown = piece, True
            self.open_block(piece)
        if not isinstance(piece, ToolCallDelta):
            self.extend_block(piece.text)
        elif piece.arguments:
            self._arguments.append(piece.arguments)
            self.extend_block(piece.arguments)

    def _continues(self, piece: Piece) -> bool:
        return type(piece) is type(self._block) and getattr(piece, "index", 0) == getattr(
            self._block, "index", 0
        )

    def _close(self, *, is_last: bool = False) -> None:
        is_call = isinstance(self._block, ToolCallDelta)
        is_cut = self._stopped_early and (is_last or (is_call and not is_json("".join(self._arguments))))
        if is_call and not (self._arguments or is_cut):
            self.extend_block("{}")
        if self._block:
            self.close_block(is_cut=is_cut)
        self._block, self._arguments = None, []

    def _take(self) -> bytes:
        events, self.events = self.events, []
        return b"".join(b"event: %b\ndata: %b\n\n" % (dumps(e["type"])[1:-1], dumps(e)) for e in events)


def is_finished(outcome: Outcome) -> bool:
    return isinstance(outcome, Reply) and outcome.finish in ("stop", "tool_calls")


def _pieces(reply: Reply) -> Iterator[Piece]:
    if reply.reasoning:
        yield Reasoning(reply.reasoning)
    if reply.text:
        yield Text(reply.text)
    for index, call in enumerate(reply.fields.get("tool_calls", ())):
        function = call["function"]
        yield ToolCallDelta(
            index=index, id=call["id"], name=function["name"], arguments=function["arguments"]
        )
