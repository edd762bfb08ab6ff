"""Rank the sections of some documents for a query: by BM25 in SQLite, and then with the reranker."""

import math
import sqlite3
import threading
import warnings
import weakref
from collections import defaultdict
from collections.abc import Hashable, Iterable
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

from reread.documents.cache import cached
from reread.documents.passages import Passages
from reread.documents.read_context import Warn
from reread.selection.named_files import Scores, preferring_named_files
from reread.selection.reranker import RERANKED, relevance
from reread.selection.sections import headings_of, sections_of
from reread.selection.terms import indexed_text, query_terms

Item = TypeVar("Item", bound=Hashable)

HEADING_WEIGHT = 2
_FUSION_OFFSET = 5
_OPENING_CHARS = 1200
# Combining marks are part of a word in Hindi and its relatives.
FTS_OPTIONS = """content='', tokenize="porter unicode61 categories 'L* N* M*'" """
# A section's row id is the number of its first passage. A file's is its index among the documents.
_SCHEMA = f"""
    CREATE TABLE stops (start INTEGER PRIMARY KEY, stop INTEGER);
    CREATE VIRTUAL TABLE sections USING fts5(headings, body, {FTS_OPTIONS});
    CREATE VIRTUAL TABLE files USING fts5(name, opening, {FTS_OPTIONS});
"""
_locks: weakref.WeakKeyDictionary[Passages, threading.Lock] = weakref.WeakKeyDictionary()
_databases: weakref.WeakKeyDictionary[Passages, sqlite3.Connection] = weakref.WeakKeyDictionary()


def fuse(rankings: Iterable[Iterable[Item]]) -> list[Item]:
    """Merge rankings by reciprocal rank. Among equals, the earlier ranking's item comes first."""
    scores: dict[Item, float] = defaultdict(float)
    for ranking in rankings:
        for rank, item in enumerate(ranking, _FUSION_OFFSET):
            scores[item] += 1 / rank
    return sorted(scores, key=lambda item: -scores[item])


def index_of(passages: Passages, warn: Warn = warnings.warn) -> "Index":
    """Return the index of some passages. It is built once, and kept with the cache of their files."""
    with _locks.setdefault(passages, threading.Lock()):
        if passages not in _databases:
            code = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
            data = cached(
                passages.cache_key, lambda: _build(passages), sqlite3.sqlite_version.encode(), *code
            )
            database = sqlite3.connect(":memory:", check_same_thread=False)
            database.deserialize(data)
            weakref.finalize(passages, database.close)
            _databases[passages] = database
    return Index(passages, warn)


class Index:
    def __init__(self, passages: Passages, warn: Warn) -> None:
        self._passages, self._warn = passages, warn
        [(self._count,)] = self._rows("SELECT count(*) FROM stops")

    def search(self, query: str, limit: int) -> list[range]:
        """Return the passages of each section that has a word of the query, the best section first."""
        terms = query_terms(query)
        hits = {term: self._hits(term, weight) for term, weight in terms.items()}
        found = preferring_named_files(hits, self._files, self._passages, max(limit, RERANKED))
        groups = {self._section(start): group for start, group in found.items()}
        ranked = list(groups)
        texts = [_reranked_text(self._passages, section) for section in ranked[:RERANKED]]
        if scores := relevance(query, texts, self._warn):
            by_model = sorted(range(len(scores)), key=lambda at: -scores[at])
            ranked = fuse([[ranked[at] for at in by_model], ranked])
        # Each named file keeps its places, so that the reranker cannot drop one side of a comparison.
        queues = {
            group: iter([each for each in ranked if groups[each] == group]) for group in {*groups.values()}
        }
        return [next(queues[group]) for group in groups.values()][:limit]

    def _hits(self, term: str, weight: float) -> Scores:
        # Quoting makes a term plain text to the index.
        query = "SELECT rowid, bm25(sections, ?, 1) FROM sections WHERE sections MATCH ?"
        rows = self._rows(query, HEADING_WEIGHT, f'"{term}"')
        # SQLite's scores are negative, and give no weight to a term that half of the sections hold.
        odds = (self._count - len(rows) + 0.5) / (len(rows) + 0.5)
        weight *= -math.log(1 + odds) / (math.log(odds) if odds > 1 else 1e-6)
        return {start: weight * score for start, score in rows}

    def _files(self, column: str, term: str) -> set[int]:
        return {row[0] for row in self._rows("SELECT rowid FROM files(?)", f'{column}: "{term}"')}

    def _section(self, start: int) -> range:
        return range(start, self._rows("SELECT stop FROM stops WHERE start = ?", start)[0][0])

    def _rows(self, query: str, *values: object) -> list[Any]:
        with _locks[self._passages]:
            return _databases[self._passages].execute(query, values).fetchall()


def _build(passages: Passages) -> bytes:
    sections = list(sections_of(passages))
    rows = (
        (each.start, indexed_text(headings_of(passages, each)), indexed_text(passages.text(each)))
        for each in sections
    )
    files = (
        (index, indexed_text(document.name), indexed_text(document.text[:_OPENING_CHARS]))
        for index, document in enumerate(passages.documents)
    )
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(_SCHEMA)
        database.executemany(
            "INSERT INTO stops VALUES (?, ?)", ((each.start, each.stop) for each in sections)
        )
        database.executemany("INSERT INTO sections (rowid, headings, body) VALUES (?, ?, ?)", rows)
        database.executemany("INSERT INTO files (rowid, name, opening) VALUES (?, ?, ?)", files)
        database.commit()
        return database.serialize()


def _reranked_text(passages: Passages, section: range) -> str:
    """Return a section under its headings. A table's bars would only take the reranker's time."""
    text = passages.text(section)
    headings = [line for line in headings_of(passages, section).split("\n") if line not in text]
    return " ".join(" ".join([*headings, text]).replace("|", " ").split())
