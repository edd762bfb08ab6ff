"""`Ledger`, the public interface to an event log and its state."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

from reread.errors import InputError
from reread.ledger import fold, log, values
from reread.ledger.commit import Entry, commit, commit_one
from reread.ledger.records import MISSING, Checkpoint, Commit, Difference, Event, MismatchError
from reread.ledger.tools import Tool, reading_tools, writing_tools
from reread.ledger.updates import check_name
from reread.storage.database import Database, open_database
from reread.support.options import check_count, check_switches

Amount = int | float | str | values.Number
Fresh = Mapping[str, Any] | Callable[[], Mapping[str, Any]]


class WriteOptions(TypedDict, total=False):
    source: str | None  # where the fact came from
    before: int | None  # the id of the event that this missed one came before
    idempotency_key: str | None  # a retry under the same key counts once


class Ledger:
    """An append-only log of events in one SQLite file, and the exact state that they give.

    Threads may share a `Ledger`, and processes may share its file. A write that has returned is on disk.
    A write that would leave any event impossible to apply raises `InputError` and changes nothing.
    """

    MISSING = MISSING

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        db = open_database(self.path, log.FORMAT, durable=True)
        self.database = Database(db, f"the ledger {self.path}")  # This is not a public interface.
        self.database.rows("PRAGMA cache_size = -65536")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.database.close()

    def set(self, key: str, value: Any, **options: Unpack[WriteOptions]) -> Event:
        """Give `key` a value."""
        return self._write({"op": "set", "key": key, "value": value}, options)

    def add(
        self, key: str, value: Amount, *, modulus: Amount | None = None, **options: Unpack[WriteOptions]
    ) -> Event:
        """Add exactly to the number that `key` holds, wrapping round at `modulus`."""
        return self._write({"op": "add", "key": key, "value": value, "modulus": modulus}, options)

    def copy(self, key: str, from_key: str, **options: Unpack[WriteOptions]) -> Event:
        """Give `key` the value that `from_key` has now. It does not follow later changes."""
        return self._write({"op": "copy", "key": key, "from_key": from_key}, options)

    def delete(self, key: str, **options: Unpack[WriteOptions]) -> Event:
        """Remove `key` from the state. Its history stays."""
        return self._write({"op": "delete", "key": key}, options)

    def amend(self, id: int, **changes: Any) -> Event:
        """Change an event's `value`, `key`, `from_key`, `modulus`, `op` or `source`."""
        return commit_one(self.database, {**changes, "amend": id})

    def retract(self, id: int, *, source: str | None = None, idempotency_key: str | None = None) -> Event:
        """Withdraw an event, or undo a correction."""
        entry = {"retract": id, "source": source, "idempotency_key": idempotency_key}
        return commit_one(self.database, entry)

    def commit(self, events: Iterable[Entry], *, idempotency_key: str | None = None) -> Commit:
        """Append all of `events` or none. They are applied only after the last one is added."""
        if isinstance(events, Mapping | str):
            raise InputError("`commit` takes a list of events, each a dict.")
        return commit(self.database, events, idempotency_key)

    @contextmanager
    def batch(self) -> Iterator[Self]:
        """Commit the block's writes as one, or none if it raises. Other writers wait meanwhile."""
        with self.database.batch():
            yield self

    def state(self, at: int | None = None) -> dict[str, Any]:
        """Return the values now, or just after event `at`, with every correction applied."""
        with self.database.transaction() as db:
            if at is not None:
                return fold.state_at(db, self._position(at))
            return {key: values.load(value) for key, value in db.execute("SELECT key, value FROM state")}

    def get(self, key: str, default: Any = None) -> Any:
        """Return one key's current value."""
        rows = self.database.rows("SELECT value FROM state WHERE key = ?", check_name(key, "key"))
        return values.load(rows[0][0]) if rows else default

    def why(self, key: str, at: int | None = None, *, last: int | None = None) -> list[Event]:
        """List the corrected events behind a value, following copies. `last` keeps only the latest."""
        check_count("last", last)
        with self.database.transaction() as db:
            chain = list(islice(log.chain(db, check_name(key, "key"), self._position(at)), last))
        if not chain:
            raise InputError(f"No event has written {key!r}{'' if at is None else f' by event {at}'}.")
        return chain[::-1]

    def log(self, key: str | None = None, *, last: int | None = None) -> list[Event]:
        """List the entries as they were appended, corrections included, for all keys or for one."""
        check_count("last", last)
        with self.database.transaction() as db:
            return log.entries(db, None if key is None else check_name(key, "key"), last)

    def checkpoint(self) -> Checkpoint:
        """Record the state, so that a later correction replays only from here."""
        with self.database.transaction(write=True) as db:
            return fold.read_checkpoint(db, fold.checkpoint(db))

    def check(self, fresh: Fresh, *, complete: bool = False) -> list[Difference]:
        """List how the state differs from `fresh`. With `complete`, keys that it lacks differ too."""
        check_switches(complete=complete)
        read = fresh() if callable(fresh) else fresh
        if not isinstance(read, Mapping):
            raise InputError('A fresh read maps keys to values, such as {"bolts": 12}.')
        actual = {check_name(k, "key"): v if v is MISSING else values.exact(v) for k, v in read.items()}
        with self.database.transaction():
            recorded = (self.state() if complete else {}) | {key: self.get(key, MISSING) for key in actual}
        pairs = (Difference(key, recorded[key], actual.get(key, MISSING)) for key in sorted(recorded))
        return [pair for pair in pairs if not values.same(pair.recorded, pair.actual)]

    @contextmanager
    def guard(self, fresh: Fresh, *, complete: bool = False) -> Iterator[Self]:
        """Run a `batch` if `check` finds no difference, and otherwise raise `MismatchError`."""
        with self.batch():
            if differences := self.check(fresh, complete=complete):
                raise MismatchError(differences)
            yield self

    def verify(self) -> list[str]:
        """Replay the whole log, and list where the checkpoints or the state disagree with it."""
        with self.database.transaction() as db:
            return fold.find_faults(db)

    def tools(self) -> list[Tool]:
        """Return the tools with which an `Agent` reads and writes this ledger."""
        tools = [*reading_tools(self.state, self.why, self.check), *writing_tools(self.database, self.get)]
        for tool in tools:  # An agent would otherwise run the calls of one step at the same time.
            tool.in_order = True  # type: ignore[attr-defined]
        return tools

    def _write(self, entry: dict[str, Any], options: WriteOptions) -> Event:
        if unknown := [name for name in options if name not in WriteOptions.__annotations__]:
            raise InputError(
                f"There is no argument {unknown[0]!r}. Use {', '.join(WriteOptions.__annotations__)}."
            )
        return commit_one(self.database, {**entry, **options})

    def _position(self, at: int | None) -> str:
        """Return an event's place in the timeline. A correction's is the end of the log when it was made."""
        if at is None:
            return log.END
        with self.database.transaction() as db:
            row = log.find(db, at)
        return log.position_of(row.id) if row.corrects else row.position
