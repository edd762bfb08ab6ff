"""The protocol of a store for reasoning memory, and the default store, in SQLite."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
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
_KEYS_PER_QUERY = 500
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
    """One thread does all the work, so that a slow disk or another process's lock stalls no stream."""

    timeout = 2.0

    def __init__(self, path: Path, bounds: Bounds) -> None:
        self._db = open_database(path, FORMAT, private=True)  # Reasoning may quote the prompts.
        self._db.execute(f"PRAGMA busy_timeout = {int(self.timeout * 1000)}")
        self._page_size = self._pragma("page_size")
        self._bounds = bounds
        self._thread = ThreadPoolExecutor(1, "reread-memory")

    async def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        return await self._run(lambda: self._get(keys))

    async def put(self, entries: Entries) -> None:
        await self._run(lambda: self._put(entries))

    async def aclose(self) -> None:
        await self._run(self._db.close)
        self._thread.shutdown()

    async def _run(self, job: Callable[[], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, job)
        except sqlite3.Error as error:
            raise StoreError(str(error)) from error

    def _get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        found: dict[bytes, bytes] = {}
        for start in range(0, len(keys), _KEYS_PER_QUERY):
            some = keys[start : start + _KEYS_PER_QUERY]
            query = (
                f"SELECT key, value FROM memory WHERE +expires > ? AND key IN ({','.join('?' * len(some))})"
            )
            found.update(self._db.execute(query, (time.time(), *some)))
        return [found.get(key) for key in keys]

    def _put(self, entries: Entries) -> None:
        now = time.time()
        expires = now + self._bounds.seconds
        with transaction(self._db):
            self._db.execute(_DROP_OLDEST, (now, EXPIRED_PER_WRITE))
            for key, value in entries:
                fits = len(value) < self._bounds.size // 2
                self._db.execute(_PUT, (key, expires, value if fits else b"", now))
            while self._size() > self._bounds.size:
                if not self._db.execute(_DROP_OLDEST, (float("inf"), 1)).rowcount:
                    break

    def _size(self) -> int:
        return (self._pragma("page_count") - self._pragma("freelist_count")) * self._page_size

    def _pragma(self, name: str) -> int:
        return int(self._db.execute(f"PRAGMA {name}").fetchone()[0])
