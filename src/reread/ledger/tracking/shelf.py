"""Keep documents, paid readings and answers in the ledger's file, so that nothing is paid for twice."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from reread.ledger.ledger import Ledger
from reread.ledger.tracking.readings import Found, Reading, Refused, Source, digest
from reread.ledger.updates import Update
from reread.support.json_text import dumps, loads


class Known(NamedTuple):
    """A document as it was last seen. `path` is relative to the ledger, and empty for a stream."""

    id: int
    path: str
    name: str
    length: int
    digest: str

    @classmethod
    def of(cls, source: Source) -> "Known":
        return cls(source.id, source.path, source.name, len(source.text), digest(source.text))


@dataclass(frozen=True)
class Kept:
    """The readings of a document that still hold, and the new offset of each update that has moved."""

    source: Source
    readings: Sequence[Reading]
    moved: dict[int, int]


class Shelf:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.transaction = ledger.database.transaction
        self.folder = ledger.path.resolve().parent

    def relative(self, path: str) -> str:
        if not path or not Path(path).is_file():
            return ""
        try:
            found = os.path.relpath(Path(path).resolve(), self.folder)
        except ValueError:  # another drive
            found = str(Path(path).resolve())
        return found.encode(errors="backslashreplace").decode()

    def documents(self) -> list[Known]:
        """In the order in which their events are played."""
        with self.transaction() as db:
            rows = db.execute("SELECT id, path, name, length, digest FROM documents ORDER BY rank")
            return [Known(*row) for row in rows]

    def readings(self, document: int) -> list[Reading]:
        with self.transaction() as db:
            rows = db.execute("SELECT reading FROM readings WHERE document = ? ORDER BY start", (document,))
            return [_reading(text) for (text,) in rows]

    def own_keys(self) -> list[str]:
        """The keys that something other than tracking has written."""
        query = "SELECT DISTINCT key FROM timeline WHERE event NOT IN (SELECT event FROM tracked)"
        with self.transaction() as db:
            return [key for (key,) in db.execute(query)]

    def restock(self, order: Sequence[int], kept: Sequence[Kept]) -> None:
        """Bring the stored documents up to date, and drop the readings that no longer hold."""
        with self.transaction(write=True) as db:
            for document in kept:
                source = document.source
                db.execute("REPLACE INTO documents VALUES (?, 0, ?, ?, ?, ?)", Known.of(source))
                if self.readings(source.id) != document.readings:
                    db.execute("DELETE FROM readings WHERE document = ?", (source.id,))
                    for reading in document.readings:
                        self.save(source, reading)
                events = db.execute("SELECT event, start FROM tracked WHERE document = ?", (source.id,))
                moves = [(document.moved[start], event) for event, start in events if start in document.moved]
                db.executemany("UPDATE tracked SET start = ? WHERE event = ?", moves)
            db.executemany("UPDATE documents SET rank = ? WHERE id = ?", enumerate(order))

    def save(self, source: Source, reading: Reading) -> None:
        """Store a reading in place of those that begin within it."""
        found = [(*item[:3], [*item.update]) for item in reading.found]
        text = dumps(vars(reading) | {"found": found, "refused": [[*item] for item in reading.refused]})
        with self.transaction(write=True) as db:
            span = (source.id, reading.start, reading.end)
            db.execute("DELETE FROM readings WHERE document = ? AND start >= ? AND start < ?", span)
            db.execute("INSERT INTO readings VALUES (?, ?, ?)", (source.id, reading.start, text.decode()))

    def answer(self, prompt: str) -> str | None:
        with self.transaction() as db:
            row = db.execute("SELECT answer FROM answers WHERE prompt = ?", (digest(prompt),)).fetchone()
        return str(row[0]) if row else None

    def save_answer(self, prompt: str, answer: str) -> None:
        with self.transaction(write=True) as db:
            db.execute("REPLACE INTO answers VALUES (?, ?)", (digest(prompt), answer))


def _reading(text: str) -> Reading:
    fields = loads(text)
    found = tuple(
        Found(offset, line, quote, Update(*update)) for offset, line, quote, update in fields["found"]
    )
    return Reading(
        **fields | {"found": found, "refused": tuple(Refused(*item) for item in fields["refused"])}
    )
