"""The cost of passages and sweeps: `python -m perf.sweep [PROSE ...] [--llama-server URL]`.

The provider is scripted, and time and memory are above a tiny input's. The manual's figure for the passage
numbers comes from the GPL, Apache, MPL and GFDL licences as PROSE.

It exits with status 1 if a target is missed.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch
from urllib.request import Request, urlopen

import reread
from perf.processes import REREAD, best
from reread.documents import read_inputs
from reread.documents.passages import Passages
from reread.models.pool import CONCURRENCY
from reread.models.tokens import estimate_text
from tests.provider import Provider, Turn

SIZES = (1000, 4_000_000, 40_000_000)
MOST_GROWTH = 12  # Ten times the input may take this many times as much, which allows for noise.
CALL_SECONDS, TIMED_SIZE = 2.0, 1_000_000
PARAGRAPH = (
    "On day {0} the keeper, Mr. Hale, walked down to the harbour and handed the brass key\n"
    "to his brother. It had cost $12.50. The brother put it in a drawer under the charts,\n"
    "where it stayed until the supply boat came back from the mainland in the spring.\n\n"
)
SPLIT = (
    "import sys; from reread.documents import read_inputs; from reread.documents.passages import Passages; "
    "Passages(read_inputs(sys.argv[1]).documents)"
)
QUESTION = "Who had the brass key from Mr. Hale on day 4711?"  # Its names make code scan the whole text.
# Only the first segment holds passage 1, and finding it starts the second sweep.
REPLY = '{"passages": [1], "note": ""}'


def prose(size):
    return "".join(map(PARAGRAPH.format, range(size // len(PARAGRAPH))))


def growth():
    """Compare what 40 MB and 4 MB add to the figures of a tiny input."""
    linear = True
    with (
        Provider(Turn(REPLY), record=False, instant=True) as provider,
        tempfile.TemporaryDirectory() as folder,
    ):
        paths = [Path(folder, f"{size}.txt") for size in SIZES]
        for path, size in zip(paths, SIZES, strict=True):
            path.write_text(prose(size))
        sweep = [*REREAD, "ask", "-q", QUESTION, "--strategy", "sweep", *provider.flags("deepseek")]
        for name, command in (("splitting", [sys.executable, "-c", SPLIT]), ("two sweeps", sweep)):
            tiny, large, huge = best([[*command, str(path)] for path in paths], 2)
            for column, unit in ((1, "s of CPU"), (2, "MB")):
                less, more = large[column] - tiny[column], huge[column] - tiny[column]
                print(
                    f"{name:<11} 4 MB adds {less:5.1f} and 40 MB {more:5.1f} {unit}: {more / less:.1f} times"
                )
                linear &= more <= MOST_GROWTH * less
    return linear


def wall_time():
    with (
        Provider(Turn(REPLY, delay=CALL_SECONDS), record=False, cache="off") as provider,
        tempfile.TemporaryDirectory() as home,
        patch.dict(os.environ, REREAD_HOME=home),
        reread.Session(**provider.settings("deepseek"), strategy="sweep", segment_tokens=500) as session,
    ):
        session.ask("Who?", context=prose(1000), sweeps=1)  # This loads the modules and the prices.
        start = time.perf_counter()
        calls = len(session.ask("Who?", context=prose(TIMED_SIZE)).calls)
        seconds = time.perf_counter() - start
    ratio = seconds / (calls * CALL_SECONDS / CONCURRENCY)
    print(f"{calls:,} calls, {CONCURRENCY} at a time, take {seconds:.1f} s: {ratio:.2f} times the least")
    return ratio <= 1.2


def server_tokens(url, text):
    body = json.dumps({"content": text}).encode()
    with urlopen(Request(f"{url}/tokenize", body, {"content-type": "application/json"})) as response:
        return len(json.load(response)["tokens"])


def added_tokens(paths, count):
    plain = numbered = 0
    for document in read_inputs(paths).documents:
        before, after = count(document.text), count(Passages([document]).numbered_text)
        print(f"{document.name}: the numbers add {after / before - 1:.1%} to {before:,} tokens")
        plain, numbered = plain + before, numbered + after
    print(f"In all, they add {numbered / plain - 1:.1%}")
    return numbered < 1.12 * plain


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prose", nargs="*", default=["examples/lighthouse.md"], help="texts to number")
    parser.add_argument("--llama-server", metavar="URL", help="count with its tokenizer, and do not estimate")
    given = parser.parse_args()
    counter = partial(server_tokens, given.llama_server) if given.llama_server else estimate_text
    sys.exit(0 if all([added_tokens(given.prose, counter), growth(), wall_time()]) else 1)
