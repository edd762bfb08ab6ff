"""The time to check an answer, beside the time to read its input. Run as `python -m perf.checking_speed`.

No window holds 40 MB, so such an input is searched, and the check covers only what was shown. The whole read
is timed at both sizes all the same, to show how it grows. Times are this process's CPU seconds.

It exits with status 1 if a check grows faster than its input, or takes longer than reading and splitting it.
"""

import os
import random
import sys
import tempfile
import time
from pathlib import Path

from reread.citations.answer import check_answer
from reread.citations.attribution import Sources
from reread.documents import read_inputs
from reread.documents.passages import Passages

FACT = "The new crane cost $1,577 million, and the harbour board said that it was worth every penny.\n\n"
QUESTION = "What did the new crane cost?"
ANSWER = 'The crane cost $1.6 billion, or 1,577 / 12 = $131.4 million a month. It was "worth every penny".'
MEGABYTES = (1, 4, 40)  # The first run pays for the imports.
SHOWN_PASSAGES = 400  # about the 16,000 tokens of a search
MARGIN = 1.3  # for noise


def write_input(path, megabytes):
    chance = random.Random(0)
    words = ["".join(chance.choices("aeioubcdfglmnprst", k=chance.randint(3, 9))) for _ in range(5000)]
    words += ["the", "cost", "new", "month", "board"] * 20

    def sentence():
        return f"{' '.join(chance.choices(words, k=14)).capitalize()} {chance.randrange(20_000):,}."

    half = "".join(f"{sentence()} {sentence()} {sentence()}\n\n" for _ in range(1500)) * megabytes
    path.write_text(half + FACT + half)


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def measure(path):
    documents, reading = timed(lambda: read_inputs([path]).documents)
    passages, splitting = timed(lambda: Passages(documents))
    middle = len(passages) // 2
    shown = frozenset(range(middle - SHOWN_PASSAGES // 2, middle + SHOWN_PASSAGES // 2))
    passages.render(sorted(shown))  # A search has done this before any check.
    seconds = {"read": reading, "read and split": reading + splitting}
    for name, sources in {
        "check, searched": lambda: Sources(passages, shown),
        "check, read whole": lambda: Sources.near(documents, ANSWER, QUESTION),
        "check, read whole with --cite": lambda: Sources(passages),
    }.items():
        checked, seconds[name] = timed(lambda sources=sources: check_answer(ANSWER, QUESTION, sources()))
        assert [each.status for each in checked.checks] == ["found", "found", "computed", "found"]
    return seconds


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["REREAD_HOME"] = folder  # Nothing comes from the cache of an earlier run.
        times = []
        for megabytes in MEGABYTES:
            write_input(path := Path(folder, "input.txt"), megabytes)
            times.append(measure(path))
    _, small, large = times
    print(f"{'':<32}{'4 MB':>8}{'40 MB':>8}{'growth':>8}{'of read and split':>20}")
    for name in small:
        share = large[name] / large["read and split"]
        print(f"{name:<32}{small[name]:8.3f}{large[name]:8.3f}{large[name] / small[name]:8.1f}{share:20.2f}")
    return all(
        large[name] <= 10 * MARGIN * small[name]
        and all(run[name] < run["read and split"] for run in (small, large))
        for name in small
        if name.startswith("check")
    )


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
