"""Open a versioned SQLite file. The journal, run folders, reasoning memory and ledgers all use this."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reread.errors import InputError, RereadError

BUSY_SECONDS = 30.0


@dataclass(frozen=True)
class Format:
    """A stored format. Its version is the number of migrations: append to them, never edit one."""

    name: str
    tag: bytes  # four bytes, kept as SQLite's application id
    migrations: Sequence[Sequence[str]]


def open_database(
    path: Path, format: Format, *, create: bool = True, durable: bool = False
) -> sqlite3.Connection:
    """Open `path` in WAL and autocommit mode. A foreign or newer file is refused untouched.

    Every commit survives a killed process; with `durable` it survives a power cut too.
    A new file is readable only by its owner, since every format can hold a user's text.
    """
    if not create and not path.is_file():
        raise InputError(f"There is no {format.name} at {path}.")
    db = None
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if str(path) != ":memory:" and not path.exists():
            path.touch(0o600)
        db = _connect(path)
        if _version(db, path, format) < len(format.migrations):
            if is_read_only := path.is_file() and not (
                os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)
            ):
                with closing(db) as original:  # An older file is then read from a temporary copy.
                    original.backup(db := sqlite3.connect("", isolation_level=None, check_same_thread=False))
            _migrate(db, path, format)
            db.execute(f"PRAGMA query_only = {is_read_only}")
        db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
    except BaseException as error:
        if db is not None:
            db.close()
        if isinstance(error, sqlite3.Error | OSError):
            raise InputError(f"Cannot open {path} as a {format.name}: {error}.") from error
        raise
    return db


@contextmanager
def transaction(db: sqlite3.Connection, *, write: bool = True) -> Iterator[None]:
    """Hold the write lock, or else one snapshot. A block that fails undoes only its own writes."""
    nested = db.in_transaction
    db.execute("SAVEPOINT part" if nested else "BEGIN IMMEDIATE" if write else "BEGIN")
    try:
        yield
        db.execute("RELEASE part" if nested else "COMMIT")
    except BaseException:
        if db.in_transaction:
            for statement in ("ROLLBACK TO part", "RELEASE part") if nested else ("ROLLBACK",):
                db.execute(statement)
        raise


class Database:
    """A connection that threads take turns to use. SQLite's errors become errors about `name`."""

    def __init__(self, db: sqlite3.Connection, name: str, remedy: str = "") -> None:
        self._db, self._name, self._remedy = db, name, remedy
        self._lock = threading.RLock()

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def rows(self, query: str, *values: object) -> list[Any]:
        with self._lock, self._explained():
            return self._db.execute(query, values).fetchall()

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        """Run reread's own SQL atomically."""
        with self._lock, self._explained(), transaction(self._db, write=write):
            yield self._db

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Hold the write lock around a user's code, whose own SQLite errors pass unchanged."""
        with self._lock, ExitStack() as stack:
            with self._explained():
                stack.enter_context(transaction(self._db))
            yield
            with self._explained():
                stack.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise RereadError(f"Cannot use {self._name}: {error}. {self._remedy}".rstrip()) from error


def _connect(path: Path) -> sqlite3.Connection:
    """A WAL reader creates files beside the database, so a read-only folder is opened differently."""
    wal, index = (Path(f"{path.resolve()}-{suffix}") for suffix in ("wal", "shm"))
    if os.access(wal.parent, os.W_OK) or not path.is_file() or (wal.exists() and index.exists()):
        return sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    # `immutable` ignores the WAL. Exclusive mode reads it, with its index in memory and no lock taken.
    mode = f"mode=ro&vfs={'win32' if os.name == 'nt' else 'unix'}-none" if wal.exists() else "immutable=1"
    uri = f"{path.resolve().as_uri()}?{mode}"
    db = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
    db.execute("PRAGMA locking_mode = EXCLUSIVE")
    return db


def _version(db: sqlite3.Connection, path: Path, format: Format) -> int:
    tag, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if (tag or tables) and tag != int.from_bytes(format.tag):
        raise InputError(f"{path} is not a reread {format.name}. Choose another path.")
    if version > len(format.migrations):
        raise InputError(
            f"{path} is a {format.name} of format version {version}, and this reread reads up to "
            f"{len(format.migrations)}. Upgrade reread; the file was left untouched."
        )
    return int(version)


def _migrate(db: sqlite3.Connection, path: Path, format: Format) -> None:
    # SQLite does not wait for a lock when it changes the journal mode, so we retry.
    give_up = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > give_up:
                raise
            time.sleep(0.01)
    with transaction(db):
        for migration in format.migrations[_version(db, path, format) :]:
            for statement in migration:
                db.execute(statement)
        db.execute(f"PRAGMA application_id = {int.from_bytes(format.tag)}")
        db.execute(f"PRAGMA user_version = {len(format.migrations)}")
