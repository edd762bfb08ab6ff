"""The journal of unfinished `ask` jobs. It holds hashes and replies, never a document's text."""

import contextlib
import sqlite3
import time
from dataclasses import dataclass

from reread.errors import InputError
from reread.models.guards.journal import decode_reply, encode_reply
from reread.models.options import Notify
from reread.models.protocol import Outcome, Reply, Request
from reread.storage.database import Format, open_database
from reread.support.home import home

MOST_BYTES = 64 << 20
MOST_DAYS = 14

_NOTE = "note:"  # no call's key starts like this

FORMAT = Format(
    "journal",
    b"RRjn",
    [
        [
            "CREATE TABLE calls (scope TEXT NOT NULL, key TEXT NOT NULL, command TEXT NOT NULL, "
            "stopped_by TEXT, time REAL NOT NULL, size INTEGER NOT NULL, reply BLOB NOT NULL, "
            "PRIMARY KEY (scope, key))"
        ]
    ],
)


@dataclass(frozen=True)
class JobIdentity:
    """Hashes. A command that is mended, by dropping a question or renaming a model, keeps its scope."""

    scope: str  # the context and the method, within which equal calls are interchangeable
    command: str  # the models and the questions
    limits: str  # whatever sets output limits
    trace_cap: int


class JobJournal:
    """One job's finished calls, kept until the job completes."""

    def __init__(self, job: JobIdentity, notify: Notify, *, fresh: bool = False) -> None:
        self._db = _open()
        self._job = job
        self._notify = notify
        self._fresh = fresh
        self._used: set[str] = set()
        self.replayed = 0
        if fresh:
            self.clear()
        # A trace that an output limit stopped short would pass for what the new limits allow.
        self._write("DELETE FROM calls WHERE scope = ? AND stopped_by != ?", job.scope, job.limits)
        self._prune()

    def __len__(self) -> int:
        query = "SELECT count(*) FROM calls WHERE scope = ? AND command = ? AND instr(key, ?) != 1"
        return int(self._db.execute(query, (self._job.scope, self._job.command, _NOTE)).fetchone()[0])

    def get(self, key: str) -> Outcome | None:
        return decode_reply(data) if (data := self._read(key)) else None

    def put(self, key: str, outcome: Outcome, request: Request) -> None:
        if not isinstance(outcome, Reply):
            return
        job, trace = self._job, outcome.reasoning or outcome.text
        # Replaying a call that gave nothing of use would only repeat the failure.
        if outcome.answer or (request.purpose == "trace" and trace.strip()):
            stopped_by = job.limits if outcome.finish == "length" and len(trace) <= job.trace_cap else None
            self._store(key, encode_reply(outcome), stopped_by)

    def get_note(self, name: str) -> bytes | None:
        return self._read(self._note_key(name))

    def put_note(self, name: str, data: bytes) -> None:
        """Keep something that is not a call. Unlike a call, it is for this very command alone."""
        self._store(self._note_key(name), data, None)

    def clear(self) -> None:
        """Forget this command's calls, and those that it took over from another."""
        self._write("DELETE FROM calls WHERE scope = ? AND command = ?", self._job.scope, self._job.command)
        for key in self._used:
            self._write("DELETE FROM calls WHERE scope = ? AND key = ?", self._job.scope, key)

    def close(self) -> None:
        self._db.close()

    def _note_key(self, name: str) -> str:
        return f"{_NOTE}{self._job.command}:{name}"

    def _read(self, key: str) -> bytes | None:
        query = "SELECT reply FROM calls WHERE scope = ? AND key = ?"
        row = None if self._fresh else self._db.execute(query, (self._job.scope, key)).fetchone()
        if row is None:
            return None
        self.replayed += key not in self._used
        self._used.add(key)
        return bytes(row[0])

    def _store(self, key: str, data: bytes, stopped_by: str | None) -> None:
        row = (self._job.scope, key, self._job.command, stopped_by, time.time(), len(data), data)
        self._write("INSERT OR REPLACE INTO calls VALUES (?, ?, ?, ?, ?, ?, ?)", *row)
        self._used.add(key)
        self._prune()

    def _prune(self) -> None:
        self._write(
            "DELETE FROM calls WHERE time < ? OR rowid IN (SELECT rowid FROM (SELECT rowid, "
            "sum(size) OVER (ORDER BY scope = ? DESC, time DESC, rowid) AS total FROM calls) "
            "WHERE total > ?)",
            time.time() - MOST_DAYS * 86_400,
            self._job.scope,
            MOST_BYTES,
        )

    def _write(self, statement: str, *values: object) -> None:
        try:
            self._db.execute(statement, values)
        except sqlite3.Error as error:
            # A full disk must not lose the paid reply that is in hand.
            self._notify(f"Could not write the journal ({error}); a crash now would repeat finished calls.")


def _open() -> sqlite3.Connection:
    path = home() / "journal.db"
    # Traces quote the documents. If this fails, opening the file says why.
    with contextlib.suppress(OSError):
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(mode=0o600)
    try:
        db = open_database(path, FORMAT)
    except InputError as error:
        raise InputError(f"{error} To work without it, set REREAD_HOME to another folder.") from error
    db.execute("PRAGMA secure_delete = ON")
    return db
