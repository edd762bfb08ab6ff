"""The records that a ledger's methods return."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum
from typing import Any, Literal

from reread.errors import RereadError
from reread.ledger import values
from reread.ledger.updates import OPERANDS, parse_update


class Missing(Enum):
    MISSING = "missing"

    def __repr__(self) -> str:
        return "MISSING"


MISSING = Missing.MISSING
"""This stands for a key with no value, since None is itself a value."""


@dataclass(frozen=True)
class Change:
    """What a correction did to one key of the current state."""

    key: str
    before: Any
    after: Any

    def to_dict(self) -> dict[str, Any]:
        return {name: item for name, item in vars(self).items() if item is not MISSING}

    def __str__(self) -> str:
        return f"{self.key}: {_shown(self.before)} -> {_shown(self.after)}"


@dataclass(frozen=True)
class Difference:
    """A key on which the ledger and a fresh read disagree."""

    key: str
    recorded: Any
    actual: Any

    def to_dict(self) -> dict[str, Any]:
        return {name: item for name, item in vars(self).items() if item is not MISSING}

    def __str__(self) -> str:
        return f"{self.key}: the ledger has {_shown(self.recorded)}, the fresh read {_shown(self.actual)}"


@dataclass(frozen=True)
class Event:
    """An entry of the log. For a correction, `op` to `modulus` are the corrected event's new form."""

    id: int
    kind: Literal["write", "insert", "amend", "retract"]
    op: str | None  # None on a retraction that withdraws its event
    key: str
    value: Any
    from_key: str | None
    modulus: values.Number | None
    source: str
    time: datetime
    target: int | None = None  # the event that it was inserted before, amends or retracts
    idempotency_key: str | None = None
    corrected_by: int | None = None  # the latest correction of this event
    # These two are set only on the event that a correcting call returns.
    changes: tuple[Change, ...] = field(default=(), compare=False)
    invalidated: tuple[int, ...] = field(default=(), compare=False)

    def to_dict(self) -> dict[str, Any]:
        found = {name: item for name, item in vars(self).items() if item is not None and item != ()}
        if "value" in OPERANDS.get(self.op or "", ()):
            found["value"] = self.value
        if self.changes:
            found["changes"] = [change.to_dict() for change in self.changes]
        return found | {"time": self.time.isoformat(timespec="milliseconds")}

    def __str__(self) -> str:
        update = str(parse_update(vars(self))) if self.op else ""
        return {
            "write": update,
            "insert": f"{update} (before {self.target})",
            "amend": f"amend {self.target}: {update}",
            "retract": f"retract {self.target}" + (f", which restores: {update}" if update else ""),
        }[self.kind]


@dataclass(frozen=True)
class Commit:
    """What one `commit` did. `repeated` counts the events that were skipped as retries."""

    ids: Sequence[int]
    repeated: int = 0
    changes: tuple[Change, ...] = ()
    invalidated: tuple[int, ...] = ()


@dataclass(frozen=True)
class Checkpoint:
    """The state after `last_event`. `origins` holds the event that last wrote each key."""

    id: int
    last_event: int | None
    values: dict[str, Any]
    origins: dict[str, int]


class MismatchError(RereadError):
    """A guarded action did not run, because the ledger disagrees with the fresh read."""

    def __init__(self, differences: Sequence[Difference]) -> None:
        super().__init__(differences)
        self.differences = list(differences)

    def __str__(self) -> str:
        named = "; ".join(map(str, self.differences))
        return f"The fresh read differs ({named}). Record or correct the missing events first."


def _shown(value: Any) -> str:
    return "no value" if value is MISSING else values.display(value)
