"""The tools with which an agent uses a ledger. The model reads their docstrings."""

from collections.abc import Callable
from typing import Any, Literal

from reread.ledger.commit import commit_one
from reread.ledger.records import MISSING, Difference, Event
from reread.ledger.values import display
from reread.storage.database import Database

Tool = Callable[..., str]
Value = bool | int | float | str
MAX_EVENTS = 50
MAX_KEYS = 500


def reading_tools(
    state: Callable[[], dict[str, Any]],
    why: Callable[..., list[Event]],
    check: Callable[..., list[Difference]],
) -> list[Tool]:
    def ledger_state(contains: str = "") -> str:
        """Read the ledger's current values. Trust these over your own memory or arithmetic.

        Args:
            contains: List only the keys that contain this text.
        """
        found = [pair for pair in state().items() if contains.casefold() in pair[0].casefold()]
        return display({"values": dict(found[:MAX_KEYS]), "keys_left_out": len(found[MAX_KEYS:])})

    def ledger_why(key: str) -> str:
        """List the events behind a key's value, oldest first, with their ids and sources.

        Args:
            key: The key to explain.
        """
        chain = why(key, last=MAX_EVENTS + 1)
        events = [_brief(event) for event in chain[-MAX_EVENTS:]]
        return display({"events": events, "earlier_left_out": len(chain) > MAX_EVENTS})

    def ledger_check(key: str, actual: Value) -> str:
        """Compare a key with a value just read from the system that owns it. Do so before acting on it.

        Args:
            key: The key to compare.
            actual: The value just read.
        """
        differences = [difference.to_dict() for difference in check({key: actual})]
        return display({"agrees": not differences, "differences": differences})

    return [ledger_state, ledger_why, ledger_check]


def writing_tools(database: Database, get: Callable[[str, Any], Any]) -> list[Tool]:
    def write(entry: dict[str, Any]) -> str:
        with database.transaction(write=True):
            event = commit_one(database, {name: item for name, item in entry.items() if item is not None})
            now = get(event.key, MISSING)
        changes = {"changes": [change.to_dict() for change in event.changes]} if event.target else {}
        return display({**_brief(event), "now": {} if now is MISSING else {event.key: now}, **changes})

    def ledger_record(
        op: Literal["set", "add", "copy", "delete"],
        key: str,
        source: str,
        value: Value | None = None,
        from_key: str | None = None,
        modulus: int | None = None,
        before: int | None = None,
        idempotency_key: str | None = None,
    ) -> str:
        """Record one change as it was stated. The ledger does the arithmetic and returns the new value.

        Args:
            op: set gives the key a value; add adds to its number; copy gives it the value that from_key
                has now; delete removes it.
            key: What changes.
            source: Where you learned of the change.
            value: The value to set, or the amount to add, negative to subtract.
            from_key: For copy, the key whose value is taken.
            modulus: For add, the number at which the sum wraps round to 0.
            before: For a change that was missed earlier, the id of the event that it came before.
            idempotency_key: The change's own identifier, such as an order number, so that it counts once.
        """
        update = {"op": op, "key": key, "value": value, "from_key": from_key, "modulus": modulus}
        return write({**update, "source": source, "before": before, "idempotency_key": idempotency_key})

    def ledger_amend(
        id: int, source: str, value: Value | None = None, key: str | None = None, from_key: str | None = None
    ) -> str:
        """Correct an event that was recorded wrongly. All that depends on it is computed again.

        Args:
            id: The event's id.
            source: Where you learned what is right.
            value: The right value or amount.
            key: The right key.
            from_key: For a copy, the right key to copy from.
        """
        return write({"amend": id, "source": source, "value": value, "key": key, "from_key": from_key})

    def ledger_retract(id: int, source: str) -> str:
        """Withdraw an event that never happened. All that depends on it is computed again.

        Args:
            id: The event's id.
            source: Where you learned that it is wrong.
        """
        return write({"retract": id, "source": source})

    return [ledger_record, ledger_amend, ledger_retract]


def _brief(event: Event) -> dict[str, Any]:
    return {"id": event.id, "event": str(event), "source": event.source}
