"""Fold the log into the current state and the checkpoints from which a replay can start, and verify both."""

import sqlite3
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import Any

from reread.ledger import log, values
from reread.ledger.log import START, position_of
from reread.ledger.records import MISSING, Change, Checkpoint
from reread.ledger.updates import Update, UpdateError, outcome
from reread.ledger.values import Stored

CHECKPOINT_EVERY = 10_000  # events
Cells = dict[str, tuple[Any, int | None]]
"""The stored value of each key, and the event that wrote it."""


class ReplayError(Exception):
    """An event of the timeline cannot be applied."""

    def __init__(self, event: int, update: Update, reason: str) -> None:
        super().__init__(event, update, reason)
        self.event, self.update, self.reason = event, update, reason


class Fold(dict[str, Stored | None]):
    """Each key's stored value, or None if it has none. `origins` holds the event that last wrote it."""

    def __init__(self) -> None:
        self.origins: dict[str, int] = {}

    def __missing__(self, key: str) -> Stored | None:
        return None

    def apply(self, steps: Iterable[log.Step]) -> None:
        read, origins = self.__getitem__, self.origins
        for step in steps:
            try:
                self[step[3]] = outcome(step[2:], read)
            except UpdateError as error:
                raise ReplayError(step[0], Update(*step[2:]), str(error)) from None
            origins[step[3]] = step[0]

    def state(self) -> dict[str, Any]:
        return {key: values.load(value) for key, value in sorted(self.items()) if value is not None}


class _StoredFold(Fold):
    """A fold that continues from the `state` table, and loads each key when it is first needed."""

    def __init__(self, db: sqlite3.Connection) -> None:
        super().__init__()
        self.db = db

    def __missing__(self, key: str) -> Stored | None:
        row = self.db.execute("SELECT value FROM state WHERE key = ?", (key,)).fetchone()
        value = self[key] = row[0] if row else None
        return value

    def save(self) -> None:
        rows = [(key, self[key], event) for key, event in sorted(self.origins.items())]
        self.db.executemany("REPLACE INTO state VALUES (?, ?, ?)", (r for r in rows if r[1] is not None))
        self.db.executemany("DELETE FROM state WHERE key = ?", (r[:1] for r in rows if r[1] is None))
        self.origins.clear()


def advance(db: sqlite3.Connection, last_id: int) -> None:
    """Apply the events appended since the last commit."""
    applied, since_checkpoint = db.execute("SELECT last_id, since_checkpoint FROM head").fetchone()
    _apply_after(db, position_of(applied), since_checkpoint, last_id)


def recompute(
    db: sqlite3.Connection, correction: log.Row, replaced_keys: set[str], last_id: int
) -> tuple[tuple[Change, ...], tuple[int, ...]]:
    """Replay from the checkpoint before `correction`. Return the changes and the checkpoints invalidated."""
    position, later = correction.position, "invalidated_by IS NULL AND position >= ?"
    invalidated = tuple(id for (id,) in db.execute(f"SELECT id FROM checkpoints WHERE {later}", (position,)))
    db.execute(f"UPDATE checkpoints SET invalidated_by = ? WHERE {later}", (correction.id, position))
    base, start = _checkpoint_at(db, position)
    current, written = _StoredFold(db), {step[3] for step in log.steps(db, start)}
    before = [(key, current[key]) for key in sorted(written | replaced_keys)]

    # Put each key that was written since that checkpoint back to the value that it had there.
    keys = [(key, base) for key, _ in before]
    db.executemany("DELETE FROM checkpoint_values WHERE key = ? AND checkpoint > ?", keys)
    db.executemany("DELETE FROM state WHERE key = ?", (key[:1] for key in keys))
    db.executemany(
        """INSERT INTO state SELECT * FROM (
            SELECT key, value, event FROM checkpoint_values WHERE key = ? AND checkpoint <= ?
            ORDER BY checkpoint DESC LIMIT 1
        ) WHERE value IS NOT NULL""",
        keys,
    )
    after = _apply_after(db, start, 0, last_id)
    changes = (Change(key, _load(old), _load(after[key])) for key, old in before if old != after[key])
    return tuple(change for change in changes if not values.same(change.before, change.after)), invalidated


def _load(stored: Stored | None) -> Any:
    return MISSING if stored is None else values.load(stored)


def _apply_after(db: sqlite3.Connection, after: str, since_checkpoint: int, last_id: int) -> Fold:
    fold, timeline = _StoredFold(db), log.steps(db, after)
    while steps := list(islice(timeline, max(1, CHECKPOINT_EVERY - since_checkpoint))):
        fold.apply(steps)
        fold.save()
        event, after = steps[-1][:2]
        since_checkpoint += len(steps)
        if since_checkpoint < CHECKPOINT_EVERY:
            break
        _save_checkpoint(db, after, event)
        since_checkpoint = 0
    db.execute("UPDATE head SET last_id = ?, since_checkpoint = ?", (last_id, since_checkpoint))
    return fold


def checkpoint(db: sqlite3.Connection) -> int:
    """Record the current state, unless the latest checkpoint already holds it."""
    last = db.execute("SELECT position, event FROM timeline ORDER BY position DESC LIMIT 1").fetchone()
    position, event = last or (START, None)
    id, taken_at = _checkpoint_at(db, position)
    if id and taken_at == position:
        return id
    db.execute("UPDATE head SET since_checkpoint = 0")
    return _save_checkpoint(db, position, event)


def _save_checkpoint(db: sqlite3.Connection, position: str, event: int | None) -> int:
    _, previous = _checkpoint_at(db, position)
    id = db.execute("INSERT INTO checkpoints VALUES (NULL, ?, ?, NULL)", (position, event)).lastrowid
    db.execute(
        """INSERT INTO checkpoint_values SELECT key, ?, value, event
        FROM (SELECT DISTINCT key FROM log WHERE position > ? AND position <= ?)
        LEFT JOIN state USING (key)""",
        (id, previous, position),
    )
    return id or 0


def _checkpoint_at(db: sqlite3.Connection, position: str) -> tuple[int, str]:
    """Return the id and position of the last valid checkpoint up to `position`. Id 0 is the empty state."""
    query = """SELECT id, position FROM checkpoints WHERE invalidated_by IS NULL AND position <= ?
        ORDER BY position DESC LIMIT 1"""
    return db.execute(query, (position,)).fetchone() or (0, START)


def _restore(db: sqlite3.Connection, checkpoint: int) -> Fold:
    fold = Fold()
    query = """SELECT key, value, event, max(checkpoint) FROM checkpoint_values
        WHERE checkpoint <= ? GROUP BY key"""
    for key, value, event, _ in db.execute(query, (checkpoint,)):
        if value is not None:
            fold[key], fold.origins[key] = value, event
    return fold


def read_checkpoint(db: sqlite3.Connection, id: int) -> Checkpoint:
    (last_event,) = db.execute("SELECT last_event FROM checkpoints WHERE id = ?", (id,)).fetchone()
    fold = _restore(db, id)
    return Checkpoint(id, last_event, fold.state(), fold.origins)


def state_at(db: sqlite3.Connection, position: str) -> dict[str, Any]:
    base, start = _checkpoint_at(db, position)
    fold = _restore(db, base)
    fold.apply(log.steps(db, start, position))
    return fold.state()


def find_faults(db: sqlite3.Connection) -> list[str]:
    """Replay the whole log, and compare it with everything that was computed from it."""
    if damage := [text for (text,) in db.execute("PRAGMA integrity_check") if text != "ok"]:
        return [f"The file is damaged: {text}" for text in damage]
    faults = list(_altered_rows(db))
    try:
        faults.extend(_disagreements(db))
    except ReplayError as error:
        faults.append(f"Event {error.event} cannot be applied: {error.reason}.")
    except (ValueError, TypeError, ArithmeticError):
        faults.append("The log holds a value that cannot be read.")
    return faults


def _altered_rows(db: sqlite3.Connection) -> Iterator[str]:
    expected = 1
    for row in db.execute(f"SELECT {log.COLUMNS}, checksum FROM log ORDER BY id"):
        if row[0] > expected:
            yield _missing(expected, row[0] - 1)
        if bytes in map(type, row) or log.checksum(row[:-1]) != row[-1]:
            yield f"Event {row[0]} was altered after it was written."
        expected = row[0] + 1
    if (last := log.last_id(db)) >= expected:
        yield _missing(expected, last)


def _missing(first: int, last: int) -> str:
    return f"Event {first} is missing." if first == last else f"Events {first} to {last} are missing."


def _disagreements(db: sqlite3.Connection) -> Iterator[str]:
    """Each checkpoint is compared only on the keys written since the previous one."""
    fold, previous = Fold(), START
    rows = db.execute("SELECT checkpoint, key, value, event FROM checkpoint_values ORDER BY checkpoint")
    deltas = groupby(rows, lambda row: row[0])
    delta = next(deltas, None)
    valid = "SELECT id, position, last_event FROM checkpoints WHERE invalidated_by IS NULL ORDER BY id"
    for id, position, last_event in db.execute(valid).fetchall():
        applied = list(log.steps(db, previous, position))
        fold.apply(applied)
        if last_event != (applied[-1][0] if applied else None):
            yield f"Checkpoint {id} names the wrong last event, {last_event}."
        stored: Cells = {}
        while delta and delta[0] <= id:
            stored |= {key: (value, event) for _, key, value, event in delta[1]}
            delta = next(deltas, None)
        yield from _compare(f"Checkpoint {id}", stored, fold, {step[3] for step in applied})
        previous = position
    fold.apply(log.steps(db, previous))
    state = {key: (value, event) for key, value, event in db.execute("SELECT key, value, event FROM state")}
    yield from _compare("The current state", state, fold, fold)


def _compare(holder: str, stored: Cells, fold: Fold, written: Iterable[str]) -> Iterator[str]:
    for key in sorted({*stored, *written}):
        reapplied = (None, None) if fold[key] is None else (fold[key], fold.origins[key])
        if (held := stored.get(key, (None, None))) != reapplied:
            yield f"{holder} has {_cell(*held)} for {key!r}, but the log gives {_cell(*reapplied)}."


def _cell(value: Any, event: int | None) -> str:
    return "no value" if value is None else f"{value} (event {event})"
