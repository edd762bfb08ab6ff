"""The cost of indexing and searching a folder, at two sizes, and of a second question about a PDF.

Neither the language model nor the reranker runs. Every figure is processor time in a new process, with
imports not counted. The folder holds files of 1 MB: headed paragraphs of made-up words, as unevenly common as
a language's. "Bare" gives SQLite, at its defaults, the same text in pieces of
a section's size.
"""

import argparse
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from itertools import accumulate
from pathlib import Path

import psutil

from perf.documents import make_pdf
from perf.ranking import fts5, within
from reread.documents import read_documents
from reread.documents.passages import Passages
from reread.models.tokens import estimate_text
from reread.selection.index import index_of
from reread.selection.sections import SECTION_CHARS

_COMMON = "the of and in to a is was for on that by with as at from it be".split()  # noqa: SIM905
_SYLLABLES = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]
_rng = random.Random(0)
WORDS = [*_COMMON, *("".join(_rng.choices(_SYLLABLES, k=_rng.randint(2, 4))) for _ in range(50_000))]
PDF_PAGES, SENTENCES = 160, 50_000
QUESTION = "What was the {} {} of the {} for {} {} in 2018, and the rent?".format(
    *(WORDS[rank] for rank in (30, 100, 300, 1000, 10_000))
)


def write_folder(folder, megabytes):
    rng, weights = random.Random(1), list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))

    def words(count):
        return " ".join(rng.choices(WORDS, cum_weights=weights, k=count)).capitalize()

    sentences = [f"{words(20)} in {rng.randint(1900, 2030)}." for _ in range(SENTENCES)]
    folder.mkdir()
    for number in range(megabytes):
        parts = (f"## {words(3)}\n\n{' '.join(rng.choices(sentences, k=5))}\n\n" for _ in range(2000))
        (folder / f"notes-{number}.md").write_text("".join(parts)[:1_000_000])


def steps(path, is_bare):
    """Print each step's seconds, the growth of peak memory in MB, and the tokens that would be read."""

    def used():
        workers = (sum(each.cpu_times()[:2]) for each in psutil.Process().children())
        return time.process_time() + sum(workers)

    def timed(name, step):
        started, result = used(), step()
        figures[name] = used() - started
        return result

    figures, memory = {}, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    documents = timed("read", lambda: read_documents([path], print))
    if is_bare:
        texts, size = (each.text for each in documents), SECTION_CHARS
        timed(
            "index", lambda: fts5(text[at : at + size] for text in texts for at in range(0, len(text), size))
        )
    else:
        passages = timed("split", lambda: Passages(documents))
        index = timed("index", lambda: index_of(passages))
        sections = timed("search", lambda: index.search(QUESTION, 50))
        read = timed("show", lambda: sorted(each.number for each in within(passages, sections, 2400)))
        figures["tokens"] = estimate_text(passages.render(read))
    figures["memory"] = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - memory) / 1000
    print(json.dumps(figures))


def run(path, home, is_bare=False):
    code = f"from perf.search import steps; steps({str(path)!r}, {is_bare})"
    environment = {**os.environ, "REREAD_HOME": str(home), "REREAD_RERANKER": "none"}
    return json.loads(subprocess.check_output([sys.executable, "-c", code], env=environment).splitlines()[-1])


def total(figures, names="split index search"):
    return sum(figures[name] for name in names.split())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("megabytes", nargs="*", type=int, default=[10, 100])
    parser.add_argument("--pdf", type=Path, help="by default, 160 pages of generated text")
    arguments = parser.parse_args()
    print(
        "| MB | Read, s | Split, s | Index, s | Index ÷ bare | Memory, MB | Cached search, s "
        "| ÷ split and index | Tokens read |\n|---|---|---|---|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as temporary:
        home = Path(temporary, "home")
        for megabytes in arguments.megabytes:
            write_folder(folder := Path(temporary, str(megabytes)), megabytes)
            bare, first, again = run(folder, home, is_bare=True), run(folder, home), run(folder, home)
            print(
                f"| {megabytes} | {first['read']:.2f} | {first['split']:.2f} | {first['index']:.2f} "
                f"| {first['index'] / bare['index']:.2f}× | {first['memory']:.0f} | {total(again):.2f} "
                f"| {total(again) / total(first, 'split index'):.3f}× | {again['tokens']:,} |",
                flush=True,
            )
        if not (pdf := arguments.pdf):
            (pdf := Path(temporary, "long.pdf")).write_bytes(make_pdf(PDF_PAGES))
        first, again = (total(run(pdf, home), "read split index search show") for _ in range(2))
        print(f"\nA PDF takes {first:.2f} s, and then {again:.2f} s: {again / first:.2f}×.")


if __name__ == "__main__":
    main()
