"""Each provider API has a module that converts to and from Chat Completions messages, and exports `WIRE`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Protocol

from reread.models.profile import Profile
from reread.models.protocol import Event, Request
from reread.models.usage import Usage


class Decoder(Protocol):
    """Reads the stream of one request."""

    # What the provider has reported so far; a failed call is still paid for.
    usage: Usage | None

    def feed(self, chunk: dict[str, Any]) -> Iterable[Event]:
        """Return the events in one `data:` object. An error in the stream raises `ModelError`."""

    def close(self) -> Iterable[Event]:
        """Return any text held back, then a `Reply` or `Failed` for each sample that reached its end.

        A sample that was cut short is left out, and `HttpModel` reports it.
        """


@dataclass(frozen=True)
class Wire:
    path: str  # added to the base URL
    headers: Callable[[str | None], dict[str, str]]  # from the key
    body: Callable[[Profile, Request], dict[str, Any]]
    decoder: Callable[[Profile, Request], Decoder]


def wire_named(name: str) -> Wire:
    wire: Wire = import_module(f"{__name__}.{name}").WIRE
    return wire
