"""The one SQLite file of a run folder. Each write is committed at once, and each text is stored once.

Users keep this file. Its JSON keys include the field names of `records`, so those must not change.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from reread.errors import ModelError
from reread.evaluation.conditions import Condition
from reread.evaluation.models import stops_run
from reread.evaluation.records import CallUsage, RunFacts
from reread.models.guards.journal import decode_reply, encode_reply
from reread.models.protocol import Failed, Outcome, Reply, Request
from reread.models.usage import Price, Usage
from reread.storage.database import Database, Format, open_database
from reread.support.json_text import dumps, loads

NAME = "run.db"
OLD_OUTLINE = "outline of version 1"
_REMEDY = "If the disk is full, make room and run the command again."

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
            # These records hold a problem's first passes by role, and those that each block is made of.
            "CREATE TABLE notes (problem TEXT, model TEXT, name TEXT, value BLOB NOT NULL,"
            " PRIMARY KEY (problem, model, name))",
            "CREATE TABLE answers (problem TEXT, arm TEXT, repeat INTEGER, judge TEXT, status TEXT NOT NULL,"
            " value BLOB NOT NULL, PRIMARY KEY (problem, arm, repeat, judge))",
        ],
        # Version 2 words some prompts differently. A run that has paid for the old ones must keep them.
        [
            f"INSERT INTO settings SELECT '{OLD_OUTLINE}', value FROM settings"
            " WHERE name = 'outline' AND EXISTS (SELECT 1 FROM calls WHERE replied)"
        ],
    ],
)
Json = dict[str, Any]
_PRICE_KEYS = ("input", "output", "cached", "write")


class RunStore(Database):
    """This is also the journal of the run's models. With no folder, it is empty and in memory."""

    def __init__(self, folder: Path | None, *, create: bool = False) -> None:
        path = folder / NAME if folder else Path(":memory:")
        super().__init__(open_database(path, FORMAT, create=create or not folder), str(path), _REMEDY)
        # A call that used up its retries is not tried again until the next command.
        self._faults: dict[str, Failed] = {}
        self._reply = lru_cache(maxsize=32)(self._read_reply)  # A problem's conditions share its traces.

    def setting(self, name: str, default: Any = None) -> Any:
        found = self.rows("SELECT value FROM settings WHERE name = ?", name)
        return loads(found[0][0]) if found else default

    def put_setting(self, name: str, value: Any) -> None:
        self.rows("INSERT OR REPLACE INTO settings VALUES (?, ?)", name, dumps(value))

    def conditions(self, outline: str = "outline") -> dict[str, Condition]:
        """Return every condition that was ever run in the folder, by its key."""
        stored = self.setting(outline, {"conditions": []})["conditions"]
        found = (
            Condition(c["label"], c["strategy"], c["settings"], c["repeats"], facts.get("first_wording", ""))
            for c, facts in stored
        )
        return {each.key: each for each in found}

    def has_replies(self) -> bool:
        return bool(self.rows("SELECT 1 FROM calls WHERE replied LIMIT 1"))

    def errors(self) -> list[ModelError]:
        failed = self.rows("SELECT outcome FROM calls WHERE NOT replied")
        return [ModelError(*loads(outcome)["error"]) for (outcome,) in failed]

    def forget_results(self) -> None:
        for table in ("settings", "calls", "notes", "answers"):
            self.rows(f"DELETE FROM {table}")

    def put_text(self, text: bytes, name: str = "") -> str:
        name = name or hashlib.sha256(text).hexdigest()
        self.rows("INSERT OR IGNORE INTO texts VALUES (?, ?)", name, text)
        return name

    def get(self, key: str) -> Outcome | None:
        found = self.rows("SELECT outcome FROM calls WHERE key = ?", key)
        return self.decode(loads(found[0][0])) if found else self._faults.get(key)

    def put(self, key: str, outcome: Outcome, request: Request) -> None:
        if isinstance(outcome, Failed) and (outcome.error.transient or stops_run(outcome.error)):
            # The copy has no traceback, which would keep the whole prompt in memory.
            error = ModelError(str(outcome.error), outcome.error.kind, status=outcome.error.status)
            self._faults[key] = replace(outcome, error=error)
            return
        with self.transaction(write=True):
            encoded = dumps(self.encode(outcome))
            self.rows(
                "INSERT OR REPLACE INTO calls VALUES (?, ?, ?)", key, isinstance(outcome, Reply), encoded
            )

    def spend(self, model: str, usage: Usage) -> None:
        self.rows("INSERT INTO spending VALUES (?, ?)", model, dumps(encode_usage(usage)))

    def record(self, problem: str, role: str, name: str) -> Any:
        query = "SELECT value FROM notes WHERE problem = ? AND model = ? AND name = ?"
        return next((loads(value) for (value,) in self.rows(query, problem, role, name)), None)

    def put_record(self, problem: str, role: str, name: str, value: Any) -> None:
        self.rows("INSERT OR REPLACE INTO notes VALUES (?, ?, ?, ?)", problem, role, name, dumps(value))

    def statuses(self, problem: str) -> list[tuple[str, int, str, str]]:
        """Return the condition's key, the repeat, the judge and the status of each answer."""
        return self.rows("SELECT arm, repeat, judge, status FROM answers WHERE problem = ?", problem)

    def put_answer(self, problem: str, key: str, repeat: int, judge: str, status: str, value: Any) -> None:
        values = (problem, key, repeat, judge, status, dumps(value))
        self.rows("INSERT OR REPLACE INTO answers VALUES (?, ?, ?, ?, ?, ?)", *values)

    def encode(self, outcome: Outcome) -> dict[str, Any]:
        """Return a small JSON value that stands for the outcome."""
        encoded = {"usage": encode_usage(outcome.usage), "sample": outcome.sample}
        if isinstance(outcome, Failed):
            return encoded | {"error": [str(outcome.error), outcome.error.kind]}
        text = encode_reply(replace(outcome, usage=Usage(), sample=0, fields={}))
        return encoded | {"reply": self.put_text(text), "build": outcome.model}

    def decode(self, encoded: dict[str, Any]) -> Outcome:
        usage, sample = decode_usage(encoded["usage"]), encoded["sample"]
        if "error" in encoded:
            return Failed(ModelError(*encoded["error"]), usage, sample)
        return replace(self._reply(encoded["reply"]), usage=usage, sample=sample)

    def _read_reply(self, name: str) -> Reply:
        return decode_reply(self.rows("SELECT text FROM texts WHERE hash = ?", name)[0][0])


def encode_usage(usage: Usage) -> list[Any]:
    return list(usage.to_dict().values())


def decode_usage(stored: Sequence[Any]) -> Usage:
    return Usage(**dict[str, Any](zip(Usage().to_dict(), stored, strict=True)))


def encode_calls(calls: Sequence[CallUsage]) -> list[Any]:
    return [[model, encode_usage(usage)] for model, usage in calls]


def _encode_price(price: Price) -> Json:
    tiers = [[start, _encode_price(tier)] for start, tier in price.tiers]
    return {key: getattr(price, key) for key in _PRICE_KEYS} | {"tiers": tiers}


def _decode_price(stored: Json) -> Price:
    tiers = tuple((start, _decode_price(tier)) for start, tier in stored["tiers"])
    return Price(**{**stored, "tiers": tiers})


def encode_facts(facts: RunFacts) -> Json:
    prices = {model: price and _encode_price(price) for model, price in facts.prices.items()}
    return vars(facts) | {"prices": prices}


def decode_facts(stored: Json) -> RunFacts:
    tuples = {key: tuple(stored[key]) for key in ("metrics", "builds", "prompts_replaced")}
    prices = {model: price and _decode_price(price) for model, price in stored["prices"].items()}
    return RunFacts(**{**stored, **tuples, "prices": prices})


def encode_condition(condition: Condition) -> Json:
    label, name, options = condition.label, condition.name, condition.options
    return {"label": label, "strategy": name, "settings": options, "repeats": condition.repeats}
