"""Keep documents, chunk results and answers in the ledger's file, so that nothing is paid for twice."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from reread.errors import InputError
from reread.ledger.ledger import Ledger
from reread.ledger.tracking.chunk_result import ChunkResult, Found, Source, digest
from reread.ledger.updates import Update
from reread.models.options import Notify
from reread.support.json_text import dumps, loads

_LOCK_POLL_SECONDS = 0.05


class StoredDocument(NamedTuple):
    """A document as it was last seen. `path` is relative to the ledger, and empty for a stream."""

    id: int
    path: str
    name: str
    length: int
    digest: str

    def begins(self, text: str) -> bool:
        return digest(text[: self.length]) == self.digest


class ReusableChunks(NamedTuple):
    """A document's chunks that are still valid, and the new offset of each update that has moved."""

    source: Source
    chunks: Sequence[ChunkResult]
    moved: dict[int, int]


class ChunkStore:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.transaction = ledger.database.transaction

    @asynccontextmanager
    async def exclusive(self, warn: Notify) -> AsyncIterator[None]:
        """Wait for any other run on this ledger, and keep others out. Two would pay for the same chunks."""
        path = self.ledger.path
        lock = FileLock(f"{path.resolve()}.lock", blocking=False, thread_local=False)
        while str(path) != ":memory:" and not lock.is_locked:
            try:
                lock.acquire()
            except Timeout:
                warn(f"Another run is tracking into {path}. This one starts when that one ends.")
                await asyncio.sleep(_LOCK_POLL_SECONDS)
            except OSError as error:
                raise InputError(f"Cannot write beside the ledger {path}: {error.strerror}.") from None
        try:
            with self.transaction(write=True) as db:  # A read-only ledger fails here, before a paid call.
                db.execute("UPDATE head SET last_id = last_id")
            yield
        finally:
            lock.release()

    def documents(self) -> list[StoredDocument]:
        """Return the documents in the order in which their events are applied."""
        with self.transaction() as db:
            rows = db.execute("SELECT id, path, name, length, digest FROM documents ORDER BY rank")
            return [StoredDocument(*row) for row in rows]

    def chunks(self, document: int) -> list[ChunkResult]:
        with self.transaction() as db:
            rows = db.execute("SELECT reading FROM readings WHERE document = ? ORDER BY start", (document,))
            return [_decode(text) for (text,) in rows]

    def user_keys(self) -> list[str]:
        """Return the keys that something other than tracking has written."""
        query = "SELECT DISTINCT key FROM timeline WHERE event NOT IN (SELECT event FROM tracked)"
        with self.transaction() as db:
            return [key for (key,) in db.execute(query)]

    def refresh(self, order: Sequence[int], reusable: Sequence[ReusableChunks]) -> None:
        """Bring the stored documents up to date, and drop the chunks that are no longer valid."""
        with self.transaction(write=True) as db:
            for source, chunks, moved in reusable:
                row = (source.id, source.path, source.name, len(source.text), digest(source.text))
                db.execute("REPLACE INTO documents VALUES (?, 0, ?, ?, ?, ?)", row)
                if self.chunks(source.id) != chunks:
                    db.execute("DELETE FROM readings WHERE document = ?", (source.id,))
                    for chunk in chunks:
                        self.save(source, chunk)
                events = db.execute("SELECT event, start FROM tracked WHERE document = ?", (source.id,))
                moves = [(moved[start], event) for event, start in events if start in moved]
                db.executemany("UPDATE tracked SET start = ? WHERE event = ?", moves)
            db.executemany("UPDATE documents SET rank = ? WHERE id = ?", enumerate(order))

    def save(self, source: Source, chunk: ChunkResult) -> None:
        """Store a chunk in place of those that begin within it."""
        with self.transaction(write=True) as db:
            span = (source.id, chunk.start, chunk.end)
            db.execute("DELETE FROM readings WHERE document = ? AND start >= ? AND start < ?", span)
            db.execute("INSERT INTO readings VALUES (?, ?, ?)", (source.id, chunk.start, _encode(chunk)))

    def answer(self, prompt: str) -> str | None:
        with self.transaction() as db:
            row = db.execute("SELECT answer FROM answers WHERE prompt = ?", (digest(prompt),)).fetchone()
        return str(row[0]) if row else None

    def save_answer(self, prompt: str, answer: str) -> None:
        with self.transaction(write=True) as db:
            db.execute("REPLACE INTO answers VALUES (?, ?)", (digest(prompt), answer))


# The functions below define the stored JSON. Existing ledgers depend on its keys and their order.


def encode_update(update: Update) -> list[object]:
    return [update.op, update.key, update.value, update.from_key, update.modulus]


def decode_update(stored: Sequence[Any]) -> Update:
    op, key, value, from_key, modulus = stored
    return Update(op=op, key=key, value=value, from_key=from_key, modulus=modulus)


def _encode(chunk: ChunkResult) -> str:
    stored = {
        "start": chunk.start,
        "end": chunk.end,
        "passes": chunk.passes,
        "found": [[item.offset, item.line, item.quote, encode_update(item.update)] for item in chunk.found],
        "refused": chunk.refused,
        "model": chunk.model,
        "focus": chunk.focus,
        "head": chunk.head,
        "digest": chunk.digest,
        "was_last": chunk.was_last,
    }
    return dumps(stored).decode()


def _decode(text: str) -> ChunkResult:
    stored = loads(text)
    found = (Found(at, line, quote, decode_update(update)) for at, line, quote, update in stored["found"])
    return ChunkResult(
        start=stored["start"],
        end=stored["end"],
        passes=stored["passes"],
        found=tuple(found),
        refused=tuple((item, reason) for item, reason in stored["refused"]),
        model=stored["model"],
        focus=stored["focus"],
        head=stored["head"],
        digest=stored["digest"],
        was_last=stored["was_last"],
    )
