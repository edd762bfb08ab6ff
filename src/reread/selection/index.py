"""Cut passages into sections, and rank the sections for a query with SQLite's BM25."""

import re
import sqlite3
import threading
from collections.abc import Iterator
from itertools import pairwise
from weakref import WeakKeyDictionary

from reread.documents.passages import Passages

_SECTION_CHARS = 900
_WORD = re.compile(r"[^\W_]+")
_MOST_WORDS = 200
_indexes: WeakKeyDictionary[Passages, "Index"] = WeakKeyDictionary()
_indexing = threading.Lock()


def index_of(passages: Passages) -> "Index":
    """Return the index of some passages. All the questions about them share one."""
    with _indexing:
        return _indexes.get(passages) or _indexes.setdefault(passages, Index(passages))


class Index:
    def __init__(self, passages: Passages) -> None:
        self._sections = list(_sections(passages))
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.execute(
            "CREATE VIRTUAL TABLE sections USING fts5(text, content='', "
            "tokenize='porter unicode61 remove_diacritics 2')"
        )
        texts = (" ".join(passages[number].quote for number in section) for section in self._sections)
        self._db.executemany("INSERT INTO sections (rowid, text) VALUES (?, ?)", enumerate(texts))

    def search(self, query: str, limit: int) -> list[range]:
        """Return the passages of each section that has a word of the query, the best section first."""
        if not (words := _WORD.findall(query)[:_MOST_WORDS]):
            return []
        # Quoting makes each word and pair of words plain text to the index.
        terms = dict.fromkeys([*words, *map(" ".join, pairwise(words))])
        rows = self._db.execute(
            "SELECT rowid FROM sections WHERE sections MATCH ? ORDER BY rank, rowid LIMIT ?",
            (" OR ".join(f'"{term}"' for term in terms), limit),
        )
        return [self._sections[row] for (row,) in rows]


def _sections(passages: Passages) -> Iterator[range]:
    """Yield runs of passages that stay within one page, sheet or file."""
    start = chars = 0
    previous = None
    for passage in passages:
        part = id(passage.document), passage.document.section(passage.start).start
        if part != previous or chars >= _SECTION_CHARS:
            if start:
                yield range(start, passage.number)
            start, chars, previous = passage.number, 0, part
        chars += passage.end - passage.start
    if start:
        yield range(start, len(passages) + 1)
