"""The result of tracking: the state, the answer, and what could not be read or applied."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from reread.errors import FailureKind, RereadError
from reread.models.usage import Usage


@dataclass(frozen=True)
class CitedEvent:
    """An event behind an answer, and where it is stated. An event that the user wrote has no file."""

    event: int
    update: str
    place: str  # as the model cites it: `FILE:LINE@OFFSET`, counted in the extracted text
    file: str | None = None
    line: int | None = None
    offset: int | None = None
    quote: str = ""
    location: str = ""  # for people, such as `lease.pdf, page 6`, where a line number would not help

    def __str__(self) -> str:
        quote = f': "{self.quote}"' if self.quote else ""
        return f"[{self.place}] {self.update}{quote}" + (f" ({self.location})" if self.location else "")


@dataclass(frozen=True)
class Gap:
    """A range of characters that was not read, or not reread. It is empty for a file that was skipped."""

    file: str
    start: int
    end: int
    read_once: bool
    kind: FailureKind | None  # None if this run did not try the range
    reason: str

    def __str__(self) -> str:
        if not self.end:
            return f"{self.file}, not read: {self.reason}"
        what = "not reread" if self.read_once else "not read"
        return f"{self.file}, characters {self.start:,} to {self.end:,}, {what}: {self.reason}"


@dataclass(frozen=True)
class UnappliedUpdate:
    """An update that was found, but needs a value that is not there."""

    source: str
    update: str
    reason: str

    def __str__(self) -> str:
        return f"{self.source}: cannot {self.update}: {self.reason}"


@dataclass
class TrackResult:
    """The ledger's state after `track`, the answer to any question, and what the run took."""

    state: dict[str, Any]
    answer: str | None = None
    citations: Sequence[CitedEvent] = ()
    gaps: list[Gap] = field(default_factory=list)
    unplayed: Sequence[UnappliedUpdate] = ()
    refused: list[str] = field(default_factory=list)  # updates that failed their checks, and were not mended
    events: int = 0  # that the documents now have in the ledger
    added: int = 0
    retracted: int = 0
    chunks: int = 0
    reused: int = 0
    usage: Usage = field(default_factory=Usage)
    cost_usd: float | None = 0.0  # None means that the price is unknown
    warnings: Sequence[str] = ()
    error: RereadError | None = None  # what stopped the reading or the answer

    @property
    def missing(self) -> list[str]:
        return [*map(str, self.gaps), *map(str, self.unplayed), *self.refused]

    @property
    def complete(self) -> bool:
        return not self.missing


class IncompleteError(RereadError):
    """`track` could not read or apply everything. `result` has the rest, which may therefore be wrong."""

    def __init__(self, message: str, result: TrackResult) -> None:
        super().__init__(message, result)
        self.result = result

    def __str__(self) -> str:
        return f"The result is incomplete. {self.args[0]}"
