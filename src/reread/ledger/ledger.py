"""`Ledger`: an append-only log of updates, and the state that code folds from it."""

import os
import sqlite3
import threading
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

from reread.errors import InputError, RereadError
from reread.ledger import fold, log, values
from reread.ledger.records import MISSING, Checkpoint, Commit, Difference, Event, MismatchError
from reread.ledger.schema import END, FORMAT, position_of
from reread.ledger.tools import ledger_tools
from reread.ledger.updates import check_name
from reread.ledger.verify import find_faults
from reread.storage.database import open_database
from reread.support.checks import check_count

Amount = int | float | str | values.Number
Fresh = Mapping[str, Any] | Callable[[], Mapping[str, Any]]


class Notes(TypedDict, total=False):
    source: str | None  # where the fact came from
    before: int | None  # the event ahead of which a missed one belongs
    idempotency_key: str | None  # a retry under the same key counts once


class Ledger:
    """Threads may share one `Ledger`, and processes one file. A write that has returned is on disk.

    A write after which the log could not be played raises `InputError` and changes nothing.
    """

    MISSING = MISSING

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._db = open_database(self.path, FORMAT, durable=True)
        self._db.execute("PRAGMA cache_size = -65536")
        self._lock = threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def set(self, key: str, value: Any, **notes: Unpack[Notes]) -> Event:
        """Give `key` a value."""
        return self._write({"op": "set", "key": key, "value": value}, notes)

    def add(self, key: str, value: Amount, *, modulus: Amount | None = None, **notes: Unpack[Notes]) -> Event:
        """Add exactly to the number that `key` holds, wrapping round at `modulus`."""
        return self._write({"op": "add", "key": key, "value": value, "modulus": modulus}, notes)

    def copy(self, key: str, from_key: str, **notes: Unpack[Notes]) -> Event:
        """Give `key` the value that `from_key` has now. It does not follow later changes."""
        return self._write({"op": "copy", "key": key, "from_key": from_key}, notes)

    def delete(self, key: str, **notes: Unpack[Notes]) -> Event:
        """Remove `key` from the state. Its history stays."""
        return self._write({"op": "delete", "key": key}, notes)

    def amend(self, id: int, **changes: Any) -> Event:
        """Change an event's `value`, `key`, `from_key`, `modulus`, `op` or `source`."""
        return self._record({**changes, "amend": id})

    def retract(self, id: int, *, source: str | None = None, idempotency_key: str | None = None) -> Event:
        """Withdraw an event, or undo a correction."""
        return self._record({"retract": id, "source": source, "idempotency_key": idempotency_key})

    def commit(self, events: Iterable[log.Entry], *, idempotency_key: str | None = None) -> Commit:
        """Append all of `events` or none. The log need only be playable once all are in."""
        if isinstance(events, Mapping | str):
            raise InputError("commit takes a list of events, each a dict.")
        with self._transaction(write=True) as db:
            appender, ids = log.Appender(db), array("q")
            first = appender.last_id + 1
            for event in events if idempotency_key is None else _keyed(events, idempotency_key, appender):
                ids.append(appender.add(event))
            appender.flush()
            try:
                if (earliest := appender.earliest) is None:
                    fold.advance(db, appender.last_id)
                    return Commit(ids, appender.repeated)
                effect = fold.recompute(db, earliest.position, earliest.id, appender.last_id)
                return Commit(ids, appender.repeated, *effect)
            except fold.BrokenLog as error:
                raise _refusal(error, ids, first) from None

    @contextmanager
    def batch(self) -> Iterator[Self]:
        """Commit the block's writes as one, or none if it raises. Other writers wait meanwhile."""
        with self._atomic(write=True):
            yield self

    def state(self, at: int | None = None) -> dict[str, Any]:
        """The values now, or just after event `at`, with every correction applied."""
        with self._transaction() as db:
            if at is not None:
                return fold.state_at(db, self._position(at))
            return {key: values.load(value) for key, value in db.execute("SELECT key, value FROM state")}

    def get(self, key: str, default: Any = None) -> Any:
        """One key's current value."""
        with self._transaction() as db:
            row = db.execute("SELECT value FROM state WHERE key = ?", (check_name(key, "key"),)).fetchone()
        return values.load(row[0]) if row else default

    def why(self, key: str, at: int | None = None, *, last: int | None = None) -> list[Event]:
        """The events behind a value, through copies, in order and as corrected; or the `last` few."""
        check_count("last", last)
        with self._transaction() as db:
            chain = list(islice(log.chain(db, check_name(key, "key"), self._position(at)), last))
        if not chain:
            raise InputError(f"No event has written {key!r}{'' if at is None else f' by event {at}'}.")
        return chain[::-1]

    def log(self, key: str | None = None, *, last: int | None = None) -> list[Event]:
        """The entries as they were appended, corrections included; or those of one key; or the `last` few."""
        check_count("last", last)
        with self._transaction() as db:
            return log.entries(db, None if key is None else check_name(key, "key"), last)

    def checkpoint(self) -> Checkpoint:
        """Record the state, so that a later correction replays only from here."""
        with self._transaction(write=True) as db:
            return fold.read_checkpoint(db, fold.checkpoint(db))

    def check(self, fresh: Fresh, *, complete: bool = False) -> list[Difference]:
        """How the state differs from a fresh read, on the keys read; with `complete`, on all keys."""
        read = fresh() if callable(fresh) else fresh
        if not isinstance(read, Mapping):
            raise InputError('A fresh read maps keys to values, such as {"bolts": 12}.')
        actual = {check_name(k, "key"): v if v is MISSING else values.exact(v) for k, v in read.items()}
        with self._transaction():
            recorded = (self.state() if complete else {}) | {key: self.get(key, MISSING) for key in actual}
        pairs = (Difference(key, recorded[key], actual.get(key, MISSING)) for key in sorted(recorded))
        return [pair for pair in pairs if not values.same(pair.recorded, pair.actual)]

    @contextmanager
    def guard(self, fresh: Fresh, *, complete: bool = False) -> Iterator[Self]:
        """A `batch` that runs only if `check` finds nothing, and else raises `MismatchError`."""
        with self.batch():
            if differences := self.check(fresh, complete=complete):
                raise MismatchError(differences)
            yield self

    def verify(self) -> list[str]:
        """Replay the log from nothing against the checkpoints and the state. Gives the faults found."""
        with self._transaction() as db:
            return find_faults(db)

    def tools(self) -> list[Callable[..., str]]:
        """Functions that give an `Agent` this ledger."""
        return ledger_tools(self)

    def _write(self, entry: dict[str, Any], notes: Notes) -> Event:
        if unknown := [name for name in notes if name not in Notes.__annotations__]:
            raise InputError(f"There is no argument {unknown[0]!r}. Use {', '.join(Notes.__annotations__)}.")
        return self._record({**entry, **notes})

    def _record(self, event: Mapping[str, Any]) -> Event:
        """Append one write or correction, given as a dict in the form that `commit` takes."""
        with self._transaction(write=True) as db:
            done = self.commit([event])
            written = log.to_event(log.find(db, done.ids[0]))
        return replace(written, changes=done.changes, invalidated=done.invalidated)

    def _position(self, at: int | None) -> str:
        """An amendment or a retraction stands for the end of the log as it was then."""
        if at is None:
            return END
        row = log.find(self._db, at)
        return position_of(row.id) if row.corrects else row.position

    @contextmanager
    def _transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        with self._atomic(write=write), self._explained():
            yield self._db

    @contextmanager
    def _atomic(self, *, write: bool) -> Iterator[None]:
        """One snapshot to read, or the write lock. A nested one that fails undoes only its own part."""
        with self._lock:
            with self._explained():
                nested = self._db.in_transaction
                self._db.execute("SAVEPOINT part" if nested else "BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                yield
                with self._explained():
                    self._db.execute("RELEASE part" if nested else "COMMIT")
            except BaseException:
                if self._db.in_transaction:
                    for statement in ("ROLLBACK TO part", "RELEASE part") if nested else ("ROLLBACK",):
                        self._db.execute(statement)
                raise

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise RereadError(f"Cannot use the ledger {self.path}: {error}") from error


def _keyed(events: Iterable[log.Entry], key: str, appender: log.Appender) -> Iterator[log.Entry]:
    """Give each event a key of its own, and refuse a retry that is longer or shorter than the first try."""
    retry = appender.written_under(f"{check_name(key, 'idempotency_key')}#1") is not None
    count = 0
    for count, event in enumerate(events, 1):
        if isinstance(event, Mapping) and event.get("idempotency_key") is not None:
            raise InputError("Give an idempotency key to the whole commit or to its events, not to both.")
        yield {**event, "idempotency_key": f"{key}#{count}"} if isinstance(event, Mapping) else event
    if retry and (appender.repeated < count or appender.written_under(f"{key}#{count + 1}")):
        raise InputError(f"The idempotency key {key!r} already belongs to other events. Use a new key.")


def _refusal(error: fold.BrokenLog, ids: "array[int]", first_new: int) -> InputError:
    if error.event < first_new:
        return InputError(
            f"After this, event {error.event} ({error.update}) could not be played: {error.reason}. "
            "Nothing was changed. Correct that event first, or in the same commit."
        )
    place = f" (number {ids.index(error.event) + 1:,} of those given)" if len(ids) > 1 else ""
    return InputError(f"Cannot {error.update}{place}: {error.reason}. Nothing was changed. Set it first.")
