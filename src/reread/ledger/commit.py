"""Append writes and corrections to the log, all or none. No row is ever changed or removed."""

import json
import re
import sqlite3
import time
from array import array
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from reread.errors import InputError
from reread.ledger import fold, log, values
from reread.ledger.log import Row, position_of
from reread.ledger.records import Commit, Event
from reread.ledger.updates import FIELDS, OPERANDS, check_name, check_text, normal_op, parse_update
from reread.storage.database import Database

Entry = Mapping[str, Any]
"""A write or a correction as a caller gives it, such as one line of an imported file."""

_ALLOWED_FIELDS = {
    "write": {*FIELDS, "before", "source", "idempotency_key"},
    "amend": {*FIELDS, "amend", "source", "idempotency_key"},
    "retract": {"retract", "source", "idempotency_key"},
}
_ROWS_PER_INSERT = 64
_NULL = float("nan")  # SQLite stores NaN as NULL, and Python binds it several times faster than None.
_OPENING = re.compile(r"\s*(\[?)\s*")
_SEPARATOR = re.compile(r"\s*,?\s*")


def commit(database: Database, entries: Iterable[Entry], idempotency_key: str | None = None) -> Commit:
    """Append the entries and bring the state up to date, in one transaction."""
    with database.transaction(write=True) as db:
        appender = _Appender(db)
        first_new = appender.last_id + 1
        if idempotency_key is not None:
            entries = _with_keys(entries, idempotency_key, appender)
        ids = array("q", map(appender.add, entries))
        appender.flush()
        try:
            if appender.earliest is None:
                fold.advance(db, appender.last_id)
                return Commit(ids, appender.repeated)
            effects = fold.recompute(db, appender.earliest, appender.replaced_keys, appender.last_id)
            return Commit(ids, appender.repeated, *effects)
        except fold.ReplayError as error:
            if error.event < first_new:
                raise InputError(
                    f"After this, event {error.event} ({error.update}) could not be applied: {error.reason}. "
                    "Nothing was changed. Correct that event first, or in the same commit."
                ) from None
            which = f" (number {ids.index(error.event) + 1:,} of those given)" if len(ids) > 1 else ""
            raise InputError(
                f"Cannot {error.update}{which}: {error.reason}. Nothing was changed. Set it first."
            ) from None


def commit_one(database: Database, entry: Entry) -> Event:
    """Append one entry, and return it as an event that carries its effects."""
    with database.transaction(write=True) as db:
        done = commit(database, [entry])
        event = log.find(db, done.ids[0]).to_event()
    return replace(event, changes=done.changes, invalidated=done.invalidated)


def import_events(database: Database, text: str, name: str, idempotency_key: str | None = None) -> Commit:
    """Commit JSON Lines or a JSON array. Events are parsed one at a time, so an error names its line."""
    opening = _OPENING.match(text)
    assert opening
    offset, end = opening.end(), len(text)

    def events() -> Iterator[Any]:
        nonlocal offset
        while offset < end:
            event, after = values.json_at(text, offset)
            yield event
            offset = _SEPARATOR.match(text, after).end()  # type: ignore[union-attr]

    if opening[1]:
        end = text.rfind("]")
        if text[end:].strip() != "]":
            raise InputError(f"Nothing was imported from {name}. It begins with [ but does not end with ].")
    try:
        return commit(database, events(), idempotency_key)
    except ValueError as error:
        line = len(text[: offset + 1].encode(errors="replace").splitlines())
        where = f"{name}, line {line:,}" if offset < end else name
        reason = f"This is not valid JSON ({error})." if isinstance(error, json.JSONDecodeError) else error
        raise InputError(f"Nothing was imported from {where}. {reason}") from None


class _Appender:
    """Checks entries and adds them to the log. The fold checks later that they can be applied."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        self.last_id = log.last_id(db)
        self.repeated = 0
        self.earliest: Row | None = None  # the correction that comes first in the timeline
        self.replaced_keys: set[str] = set()  # the keys that corrected events wrote before
        self._time = time.time_ns() // 1_000_000
        self._pending: list[tuple[Any, ...]] = []
        self._pending_keys: set[str | None] = set()

    def add(self, entry: Entry) -> int:
        """Append `entry` and return its id. A retry returns the id of the first attempt."""
        if not isinstance(entry, dict) and not isinstance(entry, Mapping):  # The first test is quicker.
            raise InputError('An event must be an object, such as {"op": "set", "key": "a", "value": 1}.')
        kind = "amend" if "amend" in entry else "retract" if "retract" in entry else "write"
        if not (allowed := _ALLOWED_FIELDS[kind]).issuperset(entry):
            unknown = next(name for name in entry if name not in allowed)
            raise InputError(f"{unknown!r} is not a field here. Use {', '.join(sorted(allowed))}.")
        source, retry_key = entry.get("source"), entry.get("idempotency_key")
        if source is not None:
            check_text(source, "source")
        if retry_key is not None and (earlier := self.find_retried(check_name(retry_key, "idempotency_key"))):
            _check_retry(earlier, kind, entry)
            self.repeated += 1
            return earlier.id

        id = self.last_id = self.last_id + 1
        if kind == "write" and entry.get("before") is None:
            update, position = parse_update(entry), position_of(id)
            row = (id, position, self._time, source or "", *update, kind, None, None, retry_key)
            self._pending.append(row)
        else:
            correction = self._correction(id, kind, entry)._replace(
                time=self._time, idempotency_key=retry_key
            )
            if self.earliest is None or correction.position < self.earliest.position:
                self.earliest = correction
            self._pending.append(tuple(correction))
        self._pending_keys.add(retry_key)
        if len(self._pending) >= _ROWS_PER_INSERT:
            self.flush()
        return id

    def flush(self) -> None:
        if self._pending:
            cells = [_NULL if c is None else c for row in self._pending for c in (*row, log.checksum(row))]
            marks = ", ".join([f"({'?, ' * len(Row._fields)}?)"] * len(self._pending))
            self.db.execute(f"INSERT INTO log ({log.COLUMNS}, checksum) VALUES {marks}", cells)
            self._pending.clear()
            self._pending_keys.clear()

    def find_retried(self, idempotency_key: str) -> Row | None:
        if idempotency_key in self._pending_keys:
            self.flush()
        found = self.db.execute("SELECT id FROM log WHERE idempotency_key = ?", (idempotency_key,)).fetchone()
        return log.find(self.db, found[0]) if found else None

    def _correction(self, id: int, kind: str, entry: Entry) -> Row:
        self.flush()  # The entry may name an event that is still pending.
        target = log.find(self.db, entry["before" if kind == "write" else kind])
        source = entry.get("source")
        if kind == "write":
            if target.corrects:
                raise InputError(
                    f"Event {target.id} is a correction, which has no place of its own in the order. "
                    f"Insert before event {target.corrects}, or before another write."
                )
            position = position_of(id, target.position)
            return Row(id, position, 0, source or "", *parse_update(entry), "insert", target.id, None, None)
        versions = log.latest_versions(self.db, target.position)
        self.replaced_keys.add(versions[0].key)
        row = _amended(versions[0], entry) if kind == "amend" else _retracted(target, versions)
        source = row.source if source is None else source
        return row._replace(id=id, source=source, kind=kind, target=target.id, corrects=target.event)


def _amended(current: Row, entry: Entry) -> Row:
    if current.op is None:
        raise InputError(f"Event {current.event} is retracted. Retract event {current.id} to restore it.")
    changes = {name: entry[name] for name in FIELDS if name in entry}
    if not changes and entry.get("source") is None:
        raise InputError(f"Say what to amend in event {current.event}: {', '.join(FIELDS)} or source.")
    operands = OPERANDS.get(normal_op(changes.get("op", current.op)), ())
    kept = {name: item for name, item in current.update.fields().items() if name in ("op", "key", *operands)}
    return current._replace(**parse_update(kept | changes)._asdict())


def _retracted(target: Row, versions: list[Row]) -> Row:
    """Retracting a write withdraws it. Retracting a correction undoes that correction."""
    current = versions[0]
    if target.corrects is None:
        if current.op is None:
            raise InputError(f"Event {target.id} is already retracted, by event {current.id}.")
        return current._replace(op=None, value=None, from_key=None, modulus=None, source="")
    if target.id != current.id:
        raise InputError(
            f"Correction {target.id} has been replaced by correction {current.id}. "
            f"Retract that one, or amend event {target.event}."
        )
    return versions[1]


def _check_retry(earlier: Row, kind: str, entry: Entry) -> None:
    """A retry must ask for the same thing as the first attempt. Only its source may differ."""
    target = entry.get("before" if kind == "write" else kind)
    same = kind == earlier.kind.replace("insert", "write") and target == earlier.target
    if same and kind != "retract":
        again = parse_update(entry) if kind == "write" else _amended(earlier, entry).update
        same = again == earlier.update or values.same(again.fields(), earlier.update.fields())
    if not same:
        raise InputError(
            f"The idempotency key {earlier.idempotency_key!r} already belongs to event {earlier.id} "
            f"({earlier.to_event()}), which is a different write. Use a new key."
        )


def _with_keys(entries: Iterable[Entry], key: str, appender: _Appender) -> Iterator[Entry]:
    """Give each entry its own idempotency key. Refuse a retry that has more or fewer entries."""
    is_retry = appender.find_retried(f"{check_name(key, 'idempotency_key')}#1") is not None
    count = 0
    for count, entry in enumerate(entries, 1):
        if isinstance(entry, Mapping) and entry.get("idempotency_key") is not None:
            raise InputError("Give an idempotency key to the whole commit or to its events, not to both.")
        yield {**entry, "idempotency_key": f"{key}#{count}"} if isinstance(entry, Mapping) else entry
    if is_retry and (appender.repeated < count or appender.find_retried(f"{key}#{count + 1}")):
        raise InputError(f"The idempotency key {key!r} already belongs to other events. Use a new key.")
