"""The ledger's SQLite file: its tables and its transactions.

The `log` table only grows. Every other table is computed from it, or from the tracked documents.
"""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from reread.errors import RereadError
from reread.storage.database import Format, open_database

_LOG = (
    # A correction shares the position of the event that it corrects, and holds its whole new form, so the
    # latest row at each position is the one that counts. A retracted event's latest row has a null `op`.
    """CREATE TABLE log (
        id INTEGER PRIMARY KEY, position TEXT NOT NULL, time INTEGER NOT NULL, source TEXT NOT NULL,
        op TEXT, key TEXT NOT NULL, value, from_key TEXT, modulus,
        kind TEXT NOT NULL, target INTEGER, corrects INTEGER, idempotency_key TEXT, checksum INTEGER NOT NULL
    )""",
    "CREATE INDEX log_order ON log (position)",
    "CREATE INDEX log_corrections ON log (corrects) WHERE corrects IS NOT NULL",
    "CREATE UNIQUE INDEX log_retries ON log (idempotency_key) WHERE idempotency_key IS NOT NULL",
    """CREATE VIEW timeline AS
        SELECT coalesce(corrects, id) AS event, * FROM log WHERE op IS NOT NULL AND NOT EXISTS (
            SELECT 1 FROM log AS later
            WHERE later.corrects = coalesce(log.corrects, log.id) AND later.id > log.id
        )""",
)

_FOLD = (
    "CREATE TABLE head (last_id INTEGER NOT NULL, since_checkpoint INTEGER NOT NULL)",
    "INSERT INTO head VALUES (0, 0)",
    "CREATE TABLE state (key TEXT PRIMARY KEY, value NOT NULL, event INTEGER NOT NULL) WITHOUT ROWID",
    """CREATE TABLE checkpoints (
        id INTEGER PRIMARY KEY, position TEXT NOT NULL, last_event INTEGER, invalidated_by INTEGER
    )""",
    "CREATE INDEX checkpoints_valid ON checkpoints (position) WHERE invalidated_by IS NULL",
    # A checkpoint stores only the keys written since the previous one, so a large state does not slow it.
    """CREATE TABLE checkpoint_values (
        key TEXT NOT NULL, checkpoint INTEGER NOT NULL, value, event INTEGER, PRIMARY KEY (key, checkpoint)
    ) WITHOUT ROWID""",
)

_TRACKING = (
    """CREATE TABLE documents (
        id INTEGER PRIMARY KEY, rank INTEGER NOT NULL, path TEXT NOT NULL, name TEXT NOT NULL,
        length INTEGER NOT NULL, digest TEXT NOT NULL
    )""",
    """CREATE TABLE readings (
        document INTEGER NOT NULL, start INTEGER NOT NULL, reading TEXT NOT NULL,
        PRIMARY KEY (document, start)
    )""",
    """CREATE TABLE tracked (
        event INTEGER PRIMARY KEY, document INTEGER NOT NULL, start INTEGER NOT NULL, what TEXT NOT NULL,
        source TEXT NOT NULL
    )""",
    "CREATE TABLE answers (prompt TEXT PRIMARY KEY, answer TEXT NOT NULL)",
)

FORMAT = Format("ledger", b"RRlg", [(*_LOG, *_FOLD, *_TRACKING)])

START, END = "", "~"  # These sort before and after every position.


def position_of(id: int, before: str = END) -> str:
    """Return text that sorts just ahead of `before`, and after everything inserted there earlier."""
    return f"{before[:-1]}{id:010x}~"


class Database:
    """One connection to a ledger's file. Threads take turns to use it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._db = open_database(path, FORMAT, durable=True)
        self._db.execute("PRAGMA cache_size = -65536")
        self._lock = threading.RLock()

    def close(self) -> None:
        with self._lock:
            self._db.close()

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        """Run our own SQL atomically, and report any SQLite error as a fault of this ledger."""
        with self.atomic(write=write), self._explain_errors():
            yield self._db

    @contextmanager
    def atomic(self, *, write: bool) -> Iterator[None]:
        """Hold one snapshot, or the write lock. A nested block that fails undoes only its own writes."""
        with self._lock:
            with self._explain_errors():
                nested = self._db.in_transaction
                self._db.execute("SAVEPOINT part" if nested else "BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                yield
                with self._explain_errors():
                    self._db.execute("RELEASE part" if nested else "COMMIT")
            except BaseException:
                if self._db.in_transaction:
                    for statement in ("ROLLBACK TO part", "RELEASE part") if nested else ("ROLLBACK",):
                        self._db.execute(statement)
                raise

    @contextmanager
    def _explain_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise RereadError(f"Cannot use the ledger {self.path}: {error}.") from error
