"""Rank the sections of some documents for a query: by BM25 in SQLite, and then with the reranker."""

import math
import sqlite3
import threading
import warnings
import weakref
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

from reread.documents.cache import cached
from reread.documents.passages import Passages
from reread.documents.read_context import Warn
from reread.selection.named_files import Group, Hit, Scores, best_hits
from reread.selection.reranker import RERANKED, relevance
from reread.selection.sections import headings_of, sections_of
from reread.selection.terms import indexed_text, query_terms

Item = TypeVar("Item", bound=Hashable)

_HEADING_WEIGHT = 2
_FUSION_OFFSET = 10
_CLEAR_LEAD = 2
_OPENING_CHARS, _SHORT_FILE_CHARS = 1200, 2400
# Combining marks are part of a word in Hindi and its relatives.
FTS_OPTIONS = """content='', tokenize="porter unicode61 categories 'L* N* M*'" """
# A section's row id is the number of its first passage. A file's is its index among the documents.
# A larger `hashsize` has fewer pieces to merge, which saves a quarter of the time and of the size.
_SCHEMA = f"""
    CREATE TABLE stops (start INTEGER PRIMARY KEY, stop INTEGER);
    CREATE VIRTUAL TABLE sections USING fts5(headings, body, {FTS_OPTIONS});
    INSERT INTO sections (sections, rank) VALUES ('hashsize', 32000000);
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

    def search(self, query: str, limit: int, *, rerank: bool = True) -> list[range]:
        """Return the passages of each section that has a word of the query, the best section first."""
        scores = {term: self._scores(term, weight) for term, weight in query_terms(query).items()}
        hits = best_hits(scores, self._files, self._passages, max(limit, RERANKED))
        # A clear winner holds something exact, such as an order's number, which the reranker would miss.
        if rerank and len(hits) > 1 and hits[0].score < _CLEAR_LEAD * max(hit.score for hit in hits[1:]):
            hits = self._reranked(query, hits)
        return [self._section(hit) for hit in hits[:limit]]

    def _reranked(self, query: str, hits: list[Hit]) -> list[Hit]:
        texts = [_reranked_text(self._passages, self._section(hit)) for hit in hits[:RERANKED]]
        scores = dict(zip(hits, relevance(query, texts, self._warn), strict=False))
        # Each group of files keeps its places, so that the reranker cannot drop one side of a comparison.
        queues: dict[Group, deque[Hit]] = defaultdict(deque)
        for hit in fuse([sorted(scores, key=scores.__getitem__, reverse=True), hits]):
            queues[hit.group].append(hit)
        return [queues[hit.group].popleft() for hit in hits]

    def _scores(self, term: str, weight: float) -> Scores:
        # Quoting makes a term plain text to the index.
        query = "SELECT rowid, bm25(sections, ?, 1) FROM sections WHERE sections MATCH ?"
        rows = self._rows(query, _HEADING_WEIGHT, f'"{term}"')
        # SQLite's scores are negative, and give no weight to a term that half of the sections hold.
        odds = (self._count - len(rows) + 0.5) / (len(rows) + 0.5)
        weight *= -math.log(1 + odds) / (math.log(odds) if odds > 1 else 1e-6)
        return {start: weight * score for start, score in rows}

    def _files(self, column: str, term: str) -> set[int]:
        return {row[0] for row in self._rows("SELECT rowid FROM files(?)", f'{column}: "{term}"')}

    def _section(self, hit: Hit) -> range:
        return range(*self._rows("SELECT start, stop FROM stops WHERE start = ?", hit.start)[0])

    def _rows(self, query: str, *values: object) -> list[Any]:
        with _locks[self._passages]:
            return _databases[self._passages].execute(query, values).fetchall()


def _build(passages: Passages) -> bytes:
    sections = list(sections_of(passages))
    # A short file's name is a heading of its few sections. Giving such files turns would let them crowd out
    # better matches, in a folder of thousands.
    titles, files = {}, []
    for index, document in enumerate(passages.documents):
        if len(document.text) <= _SHORT_FILE_CHARS:
            titles[index] = " ".join(Path(document.name).parts[-2:])
        else:
            files.append((index, indexed_text(document.name), indexed_text(document.text[:_OPENING_CHARS])))

    def row(section: range) -> tuple[int, str, str]:
        title = titles.get(passages.document_index(section.start), "")
        headings = f"{title} {headings_of(passages, section)}"
        return section.start, indexed_text(headings), indexed_text(passages.text(section))

    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(_SCHEMA)
        database.executemany(
            "INSERT INTO stops VALUES (?, ?)", ((each.start, each.stop) for each in sections)
        )
        database.executemany(
            "INSERT INTO sections (rowid, headings, body) VALUES (?, ?, ?)", map(row, sections)
        )
        database.executemany("INSERT INTO files (rowid, name, opening) VALUES (?, ?, ?)", files)
        database.commit()
        return database.serialize()


def _reranked_text(passages: Passages, section: range) -> str:
    """Return a section under its headings. A table's bars would only take the reranker's time."""
    text = passages.text(section)
    headings = [line for line in headings_of(passages, section).split("\n") if line not in text]
    return " ".join(" ".join([*headings, text]).replace("|", " ").split())
