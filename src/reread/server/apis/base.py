"""What an inbound API must do. The request handler sees only Chat Completions messages and events."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from reread.errors import InputError
from reread.models.profile import Profile
from reread.models.protocol import Event, Message, Outcome
from reread.server.errors import HttpError

Json = dict[str, Any]


class Renderer(Protocol):
    """Turns the events of the answering pass into one response. Sample i is choice i."""

    @property
    def heard(self) -> set[int]:
        """The choices for which the provider's own chunks have arrived."""

    def show(self, event: Event) -> bytes:
        """Return the bytes to send now, which may be none."""

    def keep_alive(self) -> bytes:
        """Return bytes that add nothing to the reply, but that the client's idle timer counts."""

    def start_over(self) -> bool:
        """Forget a failed attempt. Returns False if the client has already seen some of it."""

    def finish(self, outcomes: Sequence[Outcome], account: Json) -> bytes:
        """Return the rest of the response. A failure among the outcomes comes from a content filter."""

    def fail(self, error: HttpError, account: Json) -> bytes:
        """Return the rest of a response that has already been given status 200."""


@dataclass(frozen=True)
class Parsed:
    """A request in Chat Completions' terms, and the renderer of its reply."""

    messages: list[Message]
    fields: Json  # the request fields for the provider
    renderer: Renderer
    n: int = 1
    # One key may stand for many people, whom these values tell apart in the reasoning memory.
    user: tuple[Any, Any] = (None, None)
    warnings: Sequence[str] = ()
    # This is called if the reply comes from a reread, which may think although the client did not ask.
    on_reread: Callable[[], None] = lambda: None


@dataclass(frozen=True)
class InboundApi:
    path: str
    wire: str  # an upstream with this wire gets unknown fields, and its chunks are relayed as they are
    parse: Callable[[Json, Profile, str], Parsed]  # takes the body, the upstream and the served name
    error_body: Callable[[HttpError], Json]
    forwarded_headers: Sequence[str] = ()  # sent on to an upstream with the same wire
    # The codes of errors that clients act on only when they arrive inside the stream.
    streamed_errors: frozenset[str] = field(default_factory=frozenset)


Shapes = Mapping[str, tuple[Any, str]]
"""For each field, its type and the words that describe that type."""


def check_shapes(body: Json, shapes: Shapes) -> None:
    """A provider first sees some fields in the last pass, after the first passes have been paid for."""
    for name, (kind, wanted) in shapes.items():
        if body.get(name) is not None and not isinstance(body[name], kind):
            raise InputError(f"`{name}` must be {wanted}.")
