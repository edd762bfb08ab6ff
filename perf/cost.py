"""Simulated cost and wall time of each option against a plain call. Run as `python -m perf.cost`.

It runs `reread.ask` on the token profiles of `perf.simulated`, and adds up what that provider bills. A plain
call takes a second, which is less than reread gives DeepSeek's cache, so here the first passes wait for their
leader to end. Real calls overlap, so their times would be lower. The trace model has the same lengths and
speed. The distilling call has a tenth of a first pass's reasoning, and writes a 500-token note.

It exits with status 1 if the default costs more than 2.3 plain calls.
"""

import itertools
import sys
import time

import reread
from perf.simulated import GRAPHWALKS, NOVEL, billed_dollars, simulated

MOST_PLAIN_CALLS = 2.3
FLASH = {"trace_model": "deepseek:deepseek-flash"}
# The name, the settings, and whether the scripted answers agree.
OPTIONS = [
    ("plain call", {"strategy": "first-pass"}, True),
    ("default", {}, True),
    ("--traces 1", {"traces": 1}, True),
    ("--traces 3", {"traces": 3}, True),
    ("--trace-model deepseek-flash", FLASH, True),
    ("--trace-keep tail (uncut, as in the paper)", {"trace_keep": "tail"}, True),
    ("--trace-keep ends", {"trace_keep": "ends"}, True),
    ("--dedupe (nothing dropped)", {"dedupe": True}, True),
    ("--distil", {"distil": True}, True),
    ("--rounds 3, settled at 2", {"rounds": 3}, True),
    ("--rounds 3, never settled", {"rounds": 3}, False),
    ("--agree 2, agreed", {"agree": 2}, True),
    ("--agree 2, disagreed", {"agree": 2}, False),
]


def measure(profile, settings, agrees):
    numbers = itertools.count()
    speed = profile.first_output  # so that a plain call takes a second
    with simulated(
        profile, tokens_a_second=speed, answer=lambda *_: "Ann" if agrees else f"{next(numbers)}"
    ) as provider:
        if "trace_model" in settings:
            settings = {**settings, "trace_base_url": provider.url()}
        document, start = profile.document(), time.perf_counter()
        reread.ask("Who?", context=document, **provider.settings(), **settings)
        seconds = time.perf_counter() - start
        return billed_dollars(provider), seconds


def main():
    measure(NOVEL, {"strategy": "first-pass"}, True)  # loads the HTTP client
    print(f"{'SIMULATED, times a plain call':<44}{'GraphWalks':>16}{'novel':>16}")
    print(" " * 44 + "    cost    time" * 2)
    rows = {}
    for name, settings, agrees in OPTIONS:
        rows[name] = [
            figure for profile in (GRAPHWALKS, NOVEL) for figure in measure(profile, settings, agrees)
        ]
        ratios = (figure / plain for figure, plain in zip(rows[name], rows["plain call"], strict=True))
        print(f"{name:<44}" + "".join(f"{ratio:8.2f}" for ratio in ratios), flush=True)
    graph_dollars, _, novel_dollars, _ = rows["plain call"]
    print(f"A plain call costs ${graph_dollars:.2f} on GraphWalks and ${novel_dollars:.2f} on the novel.")
    return rows["default"][0] <= MOST_PLAIN_CALLS * graph_dollars


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
