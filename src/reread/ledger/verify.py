"""Replay the whole log, and compare it with everything that was computed from it."""

import sqlite3
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from reread.ledger import log
from reread.ledger.database import START
from reread.ledger.fold import Fold, ReplayError

Cells = dict[str, tuple[Any, int | None]]
"""The stored value of each key, and the event that wrote it."""


def find_faults(db: sqlite3.Connection) -> list[str]:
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
