"""The one SQLite file of a run folder. Each write is committed at once, and each text is stored once."""

import hashlib
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from reread.errors import ModelError, RereadError
from reread.evaluation.stored_format import encode_usage
from reread.method.first_passes import FirstPasses
from reread.models.guards.journal import decode_reply, encode_reply
from reread.models.protocol import Failed, Outcome, Reply, Request
from reread.models.usage import Usage
from reread.storage.database import Format, open_database, transaction
from reread.support.folder_lock import locked_folder
from reread.support.json_text import dumps, loads

NAME = "run.db"
LATEST = "latest"  # the name of a problem's first passes as they now stand, which no block is made of

FORMAT = Format(
    "run",
    b"RRrn",
    [
        [
            "CREATE TABLE settings (name TEXT PRIMARY KEY, value BLOB NOT NULL)",
            "CREATE TABLE texts (hash TEXT PRIMARY KEY, text BLOB NOT NULL)",
            "CREATE TABLE calls (key TEXT PRIMARY KEY, replied INTEGER NOT NULL, outcome BLOB NOT NULL)"
            " WITHOUT ROWID",
            "CREATE TABLE spending (model TEXT NOT NULL, usage BLOB NOT NULL)",
            # What is known of a problem: its first passes by model, and what was frozen of them.
            "CREATE TABLE notes (problem TEXT, model TEXT, name TEXT, value BLOB NOT NULL,"
            " PRIMARY KEY (problem, model, name))",
            "CREATE TABLE answers (problem TEXT, arm TEXT, repeat INTEGER, judge TEXT, status TEXT NOT NULL,"
            " value BLOB NOT NULL, PRIMARY KEY (problem, arm, repeat, judge))",
        ]
    ],
)


def stops_run(error: ModelError) -> bool:
    """Whether the fault is in the key, the account, the address or the model's name, and not in a prompt."""
    return error.fatal or error.status in (404, 405)


class RunFile:
    """Also the journal of the run's models."""

    def __init__(self, folder: Path, *, create: bool = False) -> None:
        self._path = folder / NAME
        self._db = open_database(self._path, FORMAT, create=create)
        # A call that used up its retries is not tried again until the next command.
        self._faults: dict[str, Failed] = {}
        self._reply = lru_cache(maxsize=32)(self._read_reply)  # a problem's conditions share its traces

    def close(self) -> None:
        self._db.close()

    def rows(self, query: str, *values: object) -> list[Any]:
        with self._explained():
            return self._db.execute(query, values).fetchall()

    def each(self, query: str, *values: object) -> Iterator[Any]:
        """The rows of a long result, one at a time."""
        with self._explained():
            yield from self._db.execute(query, values)

    @contextmanager
    def together(self) -> Iterator[None]:
        """Commit all of the block's writes, or none."""
        with self._explained(), transaction(self._db):
            yield

    def setting(self, name: str, default: Any = None) -> Any:
        found = self.rows("SELECT value FROM settings WHERE name = ?", name)
        return loads(found[0][0]) if found else default

    def set(self, name: str, value: Any) -> None:
        self.rows("INSERT OR REPLACE INTO settings VALUES (?, ?)", name, dumps(value))

    def has_replies(self) -> bool:
        return bool(self.rows("SELECT 1 FROM calls WHERE replied LIMIT 1"))

    def errors(self) -> list[ModelError]:
        failed = self.rows("SELECT outcome FROM calls WHERE NOT replied")
        return [ModelError(*loads(outcome)["error"]) for (outcome,) in failed]

    def forget_results(self) -> None:
        for table in ("settings", "calls", "notes", "answers"):
            self.rows(f"DELETE FROM {table}")

    def keep_text(self, text: bytes, name: str = "") -> str:
        name = name or hashlib.sha256(text).hexdigest()
        self.rows("INSERT OR IGNORE INTO texts VALUES (?, ?)", name, text)
        return name

    def get(self, key: str) -> Outcome | None:
        found = self.rows("SELECT outcome FROM calls WHERE key = ?", key)
        return self.unpack(loads(found[0][0])) if found else self._faults.get(key)

    def put(self, key: str, outcome: Outcome, request: Request) -> None:
        if isinstance(outcome, Failed) and (outcome.error.transient or stops_run(outcome.error)):
            self._faults[key] = replace(outcome, error=_bare(outcome.error))
            return
        with self.together():
            packed = dumps(self.pack(outcome))
            self.rows(
                "INSERT OR REPLACE INTO calls VALUES (?, ?, ?)", key, isinstance(outcome, Reply), packed
            )

    def spend(self, model: str, usage: Usage) -> None:
        self.rows("INSERT INTO spending VALUES (?, ?)", model, dumps(encode_usage(usage)))

    def note(self, problem: str, model: str, name: str) -> Any:
        query = "SELECT value FROM notes WHERE problem = ? AND model = ? AND name = ?"
        return next((loads(value) for (value,) in self.rows(query, problem, model, name)), None)

    def set_note(self, problem: str, model: str, name: str, value: Any) -> None:
        self.rows("INSERT OR REPLACE INTO notes VALUES (?, ?, ?, ?)", problem, model, name, dumps(value))

    def statuses(self, problem: str) -> list[tuple[str, int, str, str]]:
        """The arm, repeat, judge and status of each of the problem's answers."""
        return self.rows("SELECT arm, repeat, judge, status FROM answers WHERE problem = ?", problem)

    def set_answer(self, problem: str, arm: str, repeat: int, judge: str, status: str, value: Any) -> None:
        values = (problem, arm, repeat, judge, status, dumps(value))
        self.rows("INSERT OR REPLACE INTO answers VALUES (?, ?, ?, ?, ?, ?)", *values)

    def pack(self, outcome: Outcome) -> dict[str, Any]:
        """A small JSON value that stands for the outcome."""
        packed = {"usage": encode_usage(outcome.usage), "sample": outcome.sample}
        if isinstance(outcome, Failed):
            return packed | {"error": [str(outcome.error), outcome.error.kind]}
        text = encode_reply(replace(outcome, usage=Usage(), sample=0, fields={}))
        return packed | {"reply": self.keep_text(text), "build": outcome.model}

    def unpack(self, packed: dict[str, Any]) -> Outcome:
        usage, sample = Usage(*packed["usage"]), packed["sample"]
        if "error" in packed:
            return Failed(ModelError(*packed["error"]), usage, sample)
        return replace(self._reply(packed["reply"]), usage=usage, sample=sample)

    def pack_passes(self, first: FirstPasses) -> dict[str, Any]:
        plain, notes = ([*map(self.pack, outcomes)] for outcomes in (first.plain, first.notes))
        return {"plain": plain, "notes": notes, "prompt_tokens": first.prompt_tokens}

    def unpack_passes(self, packed: dict[str, Any] | None) -> FirstPasses:
        if packed is None:
            return FirstPasses()
        plain, notes = (tuple(map(self.unpack, packed[name])) for name in ("plain", "notes"))
        return FirstPasses(plain, notes, packed["prompt_tokens"])

    def _read_reply(self, name: str) -> Reply:
        return decode_reply(self.rows("SELECT text FROM texts WHERE hash = ?", name)[0][0])

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise RereadError(
                f"Cannot use {self._path}: {error}. If the disk is full, make room and run the command again."
            ) from error


@contextmanager
def claim(folder: Path) -> Iterator[RunFile]:
    """The run's file, for this process alone."""
    with locked_folder(folder), closing(RunFile(folder, create=True)) as file:
        yield file


def _bare(error: ModelError) -> ModelError:
    """Without its traceback, which would keep the whole prompt in memory."""
    return ModelError(str(error), error.kind, status=error.status)
