"""Read a long text one segment at a time, for sweeps and for `track`."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from reread.errors import ModelError
from reread.models.tokens import MARGIN, room_left

Segment = TypeVar("Segment")
Found = TypeVar("Found")

UNKNOWN_WINDOW = 16_384
TOO_LONG = ("overflow", "truncated")  # the failures that half of a segment may not meet


def prompt_room(window: int, reply_tokens: int, fixed_tokens: int) -> int:
    """Return the estimated tokens that a prompt may hold besides its fixed wording."""
    return int(room_left(window - reply_tokens, fixed_tokens, margin_share=1) / MARGIN)


@dataclass
class SegmentReader(Generic[Segment, Found]):
    """Halves a segment that proves too long, and keeps the failures, so that one does not stop the rest."""

    read_one: Callable[[Segment], Awaitable[Found]]  # raises `ModelError`
    halve: Callable[[Segment], Sequence[Segment]]  # gives nothing for a segment that cannot be halved
    max_halvings: int
    raise_transient: bool = False
    has_read: bool = False
    failures: list[tuple[Segment, ModelError]] = field(default_factory=list)
    _failures_in_a_row: int = 0

    async def read(self, segment: Segment, halvings: int = 0) -> list[tuple[Found, int]]:
        """Return what each part gave, with how often it was halved. `halvings` are made before any call."""
        found = await self._read(segment, 0, halvings)
        self._failures_in_a_row = 0 if found else self._failures_in_a_row + 1
        return found

    def stop_after(self, failures_in_a_row: int) -> None:
        """Raise the latest failure if this many show that the provider is down or nothing can be read."""
        if (count := self._failures_in_a_row) >= failures_in_a_row:
            _, error = self.failures[-1]
            if error.transient or not self.has_read:
                error.args = (f"Stopped after {count} failures in a row. " * (count > 1) + str(error),)
                raise error

    async def _read(self, segment: Segment, depth: int, least_depth: int) -> list[tuple[Found, int]]:
        if not (halves := self.halve(segment) if depth < least_depth else ()):
            try:
                found = await self.read_one(segment)
                self.has_read = True
                return [(found, depth)]
            except ModelError as error:
                if error.fatal or (error.transient and self.raise_transient):
                    raise
                if error.kind in TOO_LONG and depth < self.max_halvings:
                    halves = self.halve(segment)
                if not halves:
                    self.failures.append((segment, error))
        return [each for half in halves for each in await self._read(half, depth + 1, least_depth)]
