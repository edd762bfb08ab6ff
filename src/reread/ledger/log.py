"""The log's tables, its rows as they were appended, and the timeline that they make once corrected.

The `log` table only grows. Every other table is computed from it, or from the tracked documents.
"""

import sqlite3
import zlib
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

import orjson

from reread.errors import InputError
from reread.ledger import values
from reread.ledger.records import Event
from reread.ledger.updates import Update
from reread.storage.database import Format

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
PAGE_ROWS = 256

Step = tuple[Any, ...]
"""An event of the timeline as corrected: its id, its position, and then the fields of its `Update`."""


def position_of(id: int, before: str = END) -> str:
    """Return text that sorts just ahead of `before`, and after everything inserted there earlier."""
    return f"{before[:-1]}{id:010x}~"


class Row(NamedTuple):
    """A row of the `log` table."""

    id: int
    position: str
    time: int  # milliseconds since 1970
    source: str
    op: Any
    key: str
    value: Any
    from_key: str | None
    modulus: Any
    kind: Any
    target: int | None  # the entry that the caller named
    corrects: int | None  # the original write, even if `target` is a correction of it
    idempotency_key: str | None

    @property
    def update(self) -> Update:
        return Update(self.op, self.key, self.value, self.from_key, self.modulus)

    @property
    def event(self) -> int:
        return self.corrects or self.id

    def to_event(self, corrected_by: int | None = None) -> Event:
        value, modulus = (None if item is None else values.load(item) for item in (self.value, self.modulus))
        when = datetime.fromtimestamp(self.time / 1000, UTC)
        update = (self.op, self.key, value, self.from_key, modulus)
        return Event(
            self.id, self.kind, *update, self.source, when, self.target, self.idempotency_key, corrected_by
        )


COLUMNS = ", ".join(Row._fields)


def checksum(row: tuple[Any, ...]) -> int:
    """A checksum shows that another program has edited a row, unless that program recomputed it."""
    return zlib.crc32(orjson.dumps(row))


def last_id(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT last_id FROM head").fetchone()[0])


def find(db: sqlite3.Connection, id: object) -> Row:
    if isinstance(id, bool) or not isinstance(id, int):
        raise InputError(f"An event's id is a whole number, not {id!r}.")
    row = db.execute(f"SELECT {COLUMNS} FROM log WHERE id = ?", (id if 0 < id < 2**63 else 0,)).fetchone()
    if row is None:
        raise InputError(f"There is no event {id} in this ledger. Its log lists the ids.")
    return Row(*row)


def latest_versions(db: sqlite3.Connection, position: str) -> list[Row]:
    """Return the current form of the event at `position`, and then its previous form if it has one."""
    query = f"SELECT {COLUMNS} FROM log WHERE position = ? ORDER BY id DESC LIMIT 2"
    return [Row(*row) for row in db.execute(query, (position,))]


def steps(db: sqlite3.Connection, after: str, until: str = END) -> Iterator[Step]:
    """Yield the timeline between two positions, without the retracted events.

    The `timeline` view visits every correction. Reading in pages lets this skip a long run of them.
    """
    select = "SELECT coalesce(corrects, id), position, op, key, value, from_key, modulus FROM log"
    next_page = f"{select} WHERE position > ? AND position <= ? ORDER BY position, id LIMIT {PAGE_ROWS}"
    while page := db.execute(next_page, (after, until)).fetchall():
        after = page[-1][1]
        page += db.execute(f"{select} WHERE position = ? ORDER BY id DESC LIMIT 1", (after,))
        latest = {step[1]: step for step in page}
        yield from [step for step in latest.values() if step[2] is not None]


def entries(db: sqlite3.Connection, key: str | None, last: int | None) -> list[Event]:
    query = f"""SELECT {COLUMNS}, (SELECT max(id) FROM log AS later WHERE later.corrects = log.id)
        FROM log WHERE ?1 IS NULL OR key = ?1 ORDER BY id DESC LIMIT ?2"""
    rows = db.execute(query, (key, -1 if last is None else min(last, 2**62)))
    return [Row(*row[:-1]).to_event(row[-1]) for row in rows][::-1]


def chain(db: sqlite3.Connection, key: str, position: str) -> Iterator[Event]:
    """Yield the events behind the value of `key` at `position`, the latest first."""
    query = f"SELECT {COLUMNS} FROM timeline WHERE key = ? AND position < ? ORDER BY position DESC LIMIT 1"
    position += END
    while found := db.execute(query, (key, position)).fetchone():
        row = Row(*found)
        if row.corrects is None:
            yield row.to_event()
        else:  # A corrected event keeps its original id and kind.
            original = find(db, row.corrects)
            yield replace(row.to_event(row.id), id=original.id, kind=original.kind, target=original.target)
        if row.op in ("set", "delete"):
            return
        key, position = row.from_key or key, row.position
