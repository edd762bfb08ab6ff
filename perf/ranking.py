"""How much labelled evidence one search puts within a budget of tokens. No language model is called.

Give JSON Lines files whose rows have `question`, `document`, and `evidence` or `evidence_pages`. A row with
pages scores 1 if a section of one of them is read. Otherwise it scores the share of its evidence's text that
is read. A follow-up is searched together with the user's turn before it.

`REREAD_RERANKER=none` ranks by words alone.
`--folder` searches all of a set's documents at once. `--libraries` ranks the same sections by plain BM25 in
SQLite, bm25s and tantivy, and needs `pip install bm25s PyStemmer tantivy`.
"""

import argparse
import json
import re
import sqlite3
import time
from contextlib import chdir
from functools import cache
from pathlib import Path
from statistics import mean

from reread.documents import read_documents
from reread.documents.passages import Passages
from reread.models.tokens import estimate_text
from reread.selection.index import FTS_OPTIONS, index_of
from reread.selection.sections import headings_of, sections_of
from reread.selection.terms import indexed_text, query_terms

BUDGETS = (1000, 2000, 3000)
LIMIT = 75


def fts5(texts):
    database = sqlite3.connect(":memory:")
    database.execute(f"CREATE VIRTUAL TABLE sections USING fts5(body, {FTS_OPTIONS})")
    database.executemany("INSERT INTO sections (rowid, body) VALUES (?, ?)", enumerate(texts))
    database.commit()
    query = f"SELECT rowid FROM sections(?) ORDER BY rank LIMIT {LIMIT}"
    return lambda words: [row for (row,) in database.execute(query, [" OR ".join(map('"{}"'.format, words))])]


def bm25s(texts):
    import bm25s
    from Stemmer import Stemmer

    options = {"stopwords": None, "stemmer": Stemmer("english"), "show_progress": False}
    index = bm25s.BM25()
    index.index(bm25s.tokenize(texts, **options), show_progress=False)

    def search(words):
        tokens = bm25s.tokenize(" ".join(words), **options)
        return index.retrieve(tokens, k=min(LIMIT, len(texts)), show_progress=False).documents[0]

    return search


def tantivy(texts):
    import tantivy

    schema = tantivy.SchemaBuilder().add_text_field("body", tokenizer_name="en_stem")
    index = tantivy.Index(schema.add_integer_field("row", stored=True).build())
    with index.writer(num_threads=1) as writer:
        for row, text in enumerate(texts):
            writer.add_document(tantivy.Document(body=text, row=row))
    index.reload()
    searcher = index.searcher()

    def search(words):
        hits = searcher.search(index.parse_query(" ".join(words), ["body"]), LIMIT).hits
        return [searcher.doc(address)["row"][0] for _, address in hits]

    return search


class Library:
    """Ranks reread's sections by single words with one library, and adds up that library's time."""

    def __init__(self, build):
        self.name, self.build, self.indexes = build.__name__, build, {}
        self.characters = self.index_seconds = 0
        build(["so that imports are not timed"])

    def __call__(self, passages, query):
        if passages not in self.indexes:
            sections = list(sections_of(passages))
            texts = [
                indexed_text(f"{headings_of(passages, each)}\n{passages.text(each)}") for each in sections
            ]
            started = time.process_time()
            self.indexes[passages] = sections, self.build(texts)
            self.index_seconds += time.process_time() - started
            self.characters += sum(map(len, texts))
        sections, search = self.indexes[passages]
        return [sections[row] for row in search([term for term in query_terms(query) if " " not in term])]


def reread(passages, query):
    return index_of(passages).search(query, LIMIT)


@cache
def passages_of(*paths):
    # A file's name is read with each section, so it is kept as short as a user would type it.
    with chdir(paths[0].parent):
        return Passages(read_documents([path.relative_to(paths[0].parent) for path in paths], lambda _: None))


def within(passages, sections, tokens):
    """The passages of the best sections that fit."""
    for section in sections:
        if (size := estimate_text(passages.render(section))) <= tokens:
            tokens -= size
            yield from map(passages.__getitem__, section)


def score(row, read):
    read = [passage for passage in read if row["document"].endswith(passage.document.name)]
    if "evidence_pages" in row or not read:
        return any(passage.place.page in row["evidence_pages"] for passage in read)

    def share(evidence):
        spans = (match.span() for match in re.finditer(re.escape(evidence), read[0].document.text))
        overlaps = (sum(max(0, min(p.end, end) - max(p.start, start)) for p in read) for start, end in spans)
        return max(overlaps, default=0) / len(evidence)

    return mean(share(evidence.strip()) for evidence in row["evidence"])


def measure(path, rank, is_folder):
    rows = map(json.loads, path.read_text("utf-8").splitlines())
    rows = [row for row in rows if row.get("evidence") or row.get("evidence_pages")]
    scores, seconds = [], 0
    for row in rows:
        names = sorted({each["document"] for each in (rows if is_folder else [row])})
        passages = passages_of(*(path.parent / name for name in names))
        earlier = [turn["text"] for turn in row.get("history", ()) if turn["speaker"] == "user"]
        rank(passages, "unmatchable")  # This builds the index.
        started = time.process_time()
        sections = rank(passages, " ".join([*earlier[-1:], row["question"]]))
        seconds += time.process_time() - started
        scores.append([score(row, within(passages, sections, budget)) for budget in BUDGETS])
    shares = " | ".join(f"{mean(column):.0%}" for column in zip(*scores, strict=True))
    return f"{len(rows)} | {shares} | {seconds / len(rows) * 1000:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--folder", action="store_true")
    parser.add_argument("--libraries", action="store_true")
    arguments = parser.parse_args()
    libraries = [Library(build) for build in (fts5, bm25s, tantivy) if arguments.libraries]
    print(
        "| Ranking | Set | Rows | In 1,000 tokens | 2,000 | 3,000 | CPU a search, ms |\n" + "|---" * 7 + "|"
    )
    for name, rank in [(each.name, each) for each in libraries] or [("reread", reread)]:
        for path in map(Path.absolute, arguments.sets):
            print(f"| {name} | {path.parent.name} | {measure(path, rank, arguments.folder)} |", flush=True)
    for each in libraries:
        print(f"{each.name} indexes {each.characters / each.index_seconds / 1e6:.1f} MB a second.")


if __name__ == "__main__":
    main()
