"""Time five first passes on real llama.cpp. Run as `python -m perf.fan_out`; it takes about a minute.

The model is SmolLM2-135M, the prompt has about 2,000 tokens, and each sample writes 16. Our way reads the
prompt once for all five samples; five simultaneous requests read it five times.
It exits with status 1 unless ours is at least 4 times faster. On a busy machine, trust the CPU ratio.
"""

import asyncio
import random
import sys
import time
from contextlib import asynccontextmanager
from dataclasses import replace

import psutil

from reread.models.call import call
from reread.models.catalog import resolve_profile
from reread.models.guards import guarded
from reread.models.http import HttpModel
from reread.models.local.defaults import TINY
from reread.models.local.model import open_local
from reread.models.options import EngineRequirements, ModelOptions
from reread.models.protocol import Request
from reread.models.usage import Usage

SAMPLES = 5
PROMPT_TOKENS = 2000
OUTPUT_TOKENS = 16
LEAST_GAIN = 4


def prompt():
    choose = random.Random(0).choice
    people, things = ("Ann", "Ben", "Clara", "David"), ("key", "map", "lamp", "book")
    lines = [
        f"{choose(people)} gave the {choose(things)} to {choose(people)}."
        for _ in range(PROMPT_TOKENS // 7 - 4)
    ]
    return [{"role": "user", "content": " ".join(lines) + "\n\nWho has the key?"}]


@asynccontextmanager
async def cold_engine(**changes):
    """Both ways get a new engine of the same size, whose long output limit leaves room for five prompts."""
    options = ModelOptions(max_output=1024, extra={"ignore_eos": True})
    base = resolve_profile(f"local:{TINY}", options)
    async with open_local(base, EngineRequirements(PROMPT_TOKENS, SAMPLES), print) as local:
        model = HttpModel(replace(local.profile, **changes), local.key)
        try:
            yield model
        finally:
            await model.aclose()


async def timed(label, model, requests):
    [engine] = psutil.Process().children()
    start, used = time.perf_counter(), sum(engine.cpu_times()[:2])
    batches = await asyncio.gather(*(call(model, request) for request in requests))
    seconds, cpu = time.perf_counter() - start, sum(engine.cpu_times()[:2]) - used
    usage = sum((reply.usage for batch in batches for reply in batch), Usage())
    if usage.output != SAMPLES * OUTPUT_TOKENS:
        sys.exit(f"{label} did not finish: {batches}")
    print(f"{label:<28}{seconds:6.1f} s {cpu:6.1f} s of CPU {usage.missed_input:7,} prompt tokens read")
    return seconds, cpu


async def main():
    request = Request(prompt(), max_output=OUTPUT_TOKENS)
    async with cold_engine() as model:
        ours = await timed("reread", guarded(model), [replace(request, samples=tuple(range(SAMPLES)))])
    async with cold_engine(one_at_a_time=False) as model:
        naive = await timed("five simultaneous requests", model, [request] * SAMPLES)
    gain, cpu_gain = (theirs / mine for theirs, mine in zip(naive, ours, strict=True))
    print(f"{gain:.1f} times faster (at least {LEAST_GAIN} wanted), with {cpu_gain:.1f} times less CPU")
    return gain >= LEAST_GAIN


if __name__ == "__main__":
    sys.exit(0 if asyncio.run(main()) else 1)
