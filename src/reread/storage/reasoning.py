"""The protocol of a store for reasoning memory, and the default store, in SQLite."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

from reread.storage.database import Format, open_database, transaction

T = TypeVar("T")
Entries = Sequence[tuple[bytes, bytes]]

FORMAT = Format(
    "reasoning memory",
    b"RRrm",
    [
        [
            "CREATE TABLE memory (key BLOB NOT NULL UNIQUE, expires REAL NOT NULL, value BLOB NOT NULL)",
            "CREATE INDEX memory_by_age ON memory (expires)",
        ]
    ],
)
_PUT = """INSERT INTO memory VALUES (?, ?, ?) ON CONFLICT (key) DO UPDATE SET expires = excluded.expires,
    value = CASE WHEN value = excluded.value OR expires <= ? THEN excluded.value ELSE x'' END"""
_DROP_OLDEST = """DELETE FROM memory WHERE rowid IN
    (SELECT rowid FROM memory WHERE expires <= ? ORDER BY expires LIMIT ?)"""
_SIZE = """SELECT (page_count - freelist_count) * page_size
    FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
_KEYS_PER_QUERY = 500
_SMALL_KEYS, _SMALL_BYTES = 32, 1 << 16
_WRITES_PER_CHECKPOINT = 64
# One write deletes only this many expired entries, so that it is quick even after a long pause.
EXPIRED_PER_WRITE = 64


class StoreError(Exception):
    """The store cannot be used just now."""


@dataclass(frozen=True)
class Bounds:
    """Entries expire after `seconds`. Above `size` bytes in total, the oldest are deleted."""

    seconds: float
    size: int


class Store(Protocol):
    """A key that is given two different values becomes empty, because neither is known to be right."""

    timeout: float  # seconds that a request waits for one operation

    async def get(self, keys: Sequence[bytes]) -> list[bytes | None]: ...

    async def put(self, entries: Entries) -> None: ...

    async def aclose(self) -> None: ...


class SqliteStore:
    """A small operation runs on the event loop, because handing it to a thread takes longer than doing it.

    Whatever could stall the streams goes to a thread with a connection of its own: a large operation, a wait
    for a lock, and the checkpoint that flushes the log to disk.
    """

    timeout = 2.0

    def __init__(self, path: Path, bounds: Bounds) -> None:
        self._thread_db = open_database(path, FORMAT)
        self._thread_db.execute(f"PRAGMA busy_timeout = {int(self.timeout * 1000)}")
        self._loop_db = open_database(path, FORMAT)
        self._loop_db.executescript("PRAGMA busy_timeout = 0; PRAGMA wal_autocheckpoint = 0")
        self._bounds = bounds
        self._thread = ThreadPoolExecutor(1, "reread-memory")
        self._writes = 0

    async def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        return await self._run(lambda db: _get(db, keys), on_loop=len(keys) <= _SMALL_KEYS)

    async def put(self, entries: Entries) -> None:
        self._writes += 1
        is_small = sum(len(value) for _, value in entries) <= _SMALL_BYTES
        may_checkpoint = self._writes % _WRITES_PER_CHECKPOINT == 0
        await self._run(lambda db: self._put(db, entries), on_loop=is_small and not may_checkpoint)

    async def aclose(self) -> None:
        self._loop_db.close()
        await self._run(sqlite3.Connection.close, on_loop=False)
        self._thread.shutdown()

    async def _run(self, job: Callable[[sqlite3.Connection], T], *, on_loop: bool) -> T:
        if on_loop:
            with suppress(sqlite3.Error):
                return job(self._loop_db)
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, job, self._thread_db)
        except sqlite3.Error as error:
            raise StoreError(str(error)) from error

    def _put(self, db: sqlite3.Connection, entries: Entries) -> None:
        now = time.time()
        expires = now + self._bounds.seconds
        with transaction(db):
            db.execute(_DROP_OLDEST, (now, EXPIRED_PER_WRITE))
            for key, value in entries:
                fits = len(value) < self._bounds.size // 2
                db.execute(_PUT, (key, expires, value if fits else b"", now))
            while db.execute(_SIZE).fetchone()[0] > self._bounds.size:
                if not db.execute(_DROP_OLDEST, (float("inf"), 1)).rowcount:
                    break


def _get(db: sqlite3.Connection, keys: Sequence[bytes]) -> list[bytes | None]:
    found: dict[bytes, bytes] = {}
    for start in range(0, len(keys), _KEYS_PER_QUERY):
        some = keys[start : start + _KEYS_PER_QUERY]
        query = f"SELECT key, value FROM memory WHERE +expires > ? AND key IN ({','.join('?' * len(some))})"
        found.update(db.execute(query, (time.time(), *some)))
    return [found.get(key) for key in keys]
