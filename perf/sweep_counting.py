"""Measure how a sweep's count fails as the lines to count grow. This needs a real model.

    python -m perf.sweep_counting MODEL [BASE_URL]

Each log has 24 lines in one segment, and the question is how many of its jobs failed. The output gives the
share of those lines that either sweep pointed at, and how many answers end with the right number.
"""

import asyncio
import re
import sys
from random import Random

import reread
from reread.selection.sweep_prompts import chosen_passages

LINES = range(1, 25)
FAILURES = (2, 4, 8, 16)
SEEDS = range(3)


async def count(session: reread.Session, failures: int, seed: int) -> tuple[int, bool]:
    """Return how many of the failed lines were pointed at, and whether the answer is right."""
    random = Random(f"{failures} {seed}")
    failed = set(random.sample(LINES, failures))
    log = "".join(
        f"job {random.randrange(100, 999)} {'failed' if n in failed else 'passed'}\n" for n in LINES
    )
    found: set[int] = set()

    def note(event: reread.Event) -> None:
        if event.stage == "sweep" and event.reply:
            found.update(chosen_passages(event.reply.text, LINES, "") or ())

    try:
        result = await session.ask_async(
            "How many jobs failed? Give the count in digits.", context=log, strategy="sweep", on_event=note
        )
    except reread.ModelError:
        return len(found & failed), False
    numbers = re.findall(r"(?<!\[)\b\d\d?\b", result.answer)
    print(failures, sorted(failed), sorted(found), repr(result.answer), file=sys.stderr)
    return len(found & failed), numbers[-1:] == [str(failures)]


async def main(model: str, base_url: str | None = None) -> None:
    settings = {"temperature": 0, "max_thinking": 64, "max_output": 256}
    async with reread.Session(model, base_url=base_url, **settings) as session:
        rows = await asyncio.gather(
            *(asyncio.gather(*(count(session, failures, seed) for seed in SEEDS)) for failures in FAILURES)
        )
    for failures, row in zip(FAILURES, rows, strict=True):
        found, right = map(sum, zip(*row, strict=True))
        share = found / (failures * len(SEEDS))
        print(f"{failures} lines to count: {share:.0%} pointed at, {right} of {len(SEEDS)} answers right")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
