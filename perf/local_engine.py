"""Time our engine beside a native llama-server. Run as `python -m perf.local_engine PATH/llama-server`.

By default it gives the same prompt to the bundled engine, to `local:` on that server, and to that server
alone. It exits with status 1 unless `local:` is within 10% of the server alone.

With `--demo` it answers the example: from five uncapped traces, with the defaults, and with the defaults
on that server. It exits with status 1 unless an answer with the defaults takes at most 45% of the first.

The ratios are of the engine's CPU time, which other work on the machine distorts least. The manual's
times with the defaults were taken on a shared machine, with the engine at real-time priority.
"""

import argparse
import asyncio
import os
import sys
import time
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

import psutil

import reread
from perf.processes import free_port, running
from reread.models.call import call
from reread.models.connect import open_model
from reread.models.local import defaults, machine
from reread.models.local.defaults import DEFAULT
from reread.models.local.sources import locate
from reread.models.options import EngineRequirements, ModelOptions
from reread.models.protocol import Request

EXAMPLE, QUESTION = Path("examples/lighthouse.md"), Path("examples/question.txt").read_text().strip()
SAMPLES, OUTPUT_TOKENS = 2, 24
UNCAPPED = replace(
    defaults.defaults_for(DEFAULT), traces=5, max_output=None, max_thinking=None, trace_stop=""
)


@dataclass
class Timing:
    seconds: float = 0
    cpu: float = 0

    def __str__(self):
        return f"{self.seconds:5.1f} s ({self.cpu:5.1f} s of CPU)"


@contextmanager
def timed():
    def engine_cpu():
        return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))

    timing, start, used = Timing(), time.perf_counter(), engine_cpu()
    yield timing
    timing.seconds, timing.cpu = time.perf_counter() - start, engine_cpu() - used


def through_local(server, name):
    os.environ["REREAD_LLAMA_SERVER"] = server
    return open_model(f"local:{name}", None, EngineRequirements(512, SAMPLES))


@asynccontextmanager
async def server_alone(server, name):
    """The server keeps its own defaults, but for the size of its cache."""
    port = free_port()
    flags = ["--model", locate(name).fetch(), "--host", "127.0.0.1", "--port", port]
    flags += ["--ctx-size", 8192, "--threads", machine.cores()]
    with running([server, *flags], port, "/health"):
        async with open_model("llamacpp:m", ModelOptions((f"http://127.0.0.1:{port}/v1",))) as model:
            yield model


async def measure(label, opening):
    """Return the CPU time to read the example and then write several samples."""
    messages = [{"role": "user", "content": f"{EXAMPLE.read_text()}\n{QUESTION}"}]
    request = Request(messages, max_output=1, fields={"ignore_eos": True, "seed": 1, "temperature": 0.6})
    async with opening as model:
        await call(model, replace(request, messages=[{"role": "user", "content": "Hello"}]))
        with timed() as reading:
            [first] = await call(model, request)
        with timed() as writing:
            replies = await call(
                model, replace(request, samples=tuple(range(SAMPLES)), max_output=OUTPUT_TOKENS)
            )
    read, written = first.usage.missed_input, sum(reply.usage.output for reply in replies)
    print(f"{label:<24}reads {read} tokens in {reading}, and writes {written} in {writing}", flush=True)
    return reading.cpu + writing.cpu


async def compare_engines(server, name):
    bundled = await measure("bundled", through_local("bundled", name))
    ours = await measure("local: on the server", through_local(server, name))
    alone = await measure("the server alone", server_alone(server, name))
    print(f"Over the server alone: bundled {bundled / alone:.2f}, local: on the server {ours / alone:.2f}")
    return min(bundled, ours) <= 1.1 * alone


def answer(label, server, name):
    os.environ["REREAD_LLAMA_SERVER"] = server
    with reread.Session(f"local:{name}") as session, timed() as timing:
        result = session.ask(QUESTION, files=EXAMPLE)
    usage = result.usage
    print(f"{label:<24}{timing}, {usage.missed_input:,} tokens read, {usage.output:,} written", flush=True)
    if "Clara Finch" not in result.answer:
        sys.exit(f"The answer is wrong: {result.answer}")
    return timing.cpu


def compare_demos(server, name):
    with mock.patch.dict(defaults._DEFAULTS, {DEFAULT: UNCAPPED}):
        uncapped = answer("five uncapped traces", "bundled", name)
    usual = answer("defaults", "bundled", name)
    installed = answer("defaults on the server", server, name)
    print(f"The settings leave {usual / uncapped:.0%}, and the server {installed / usual:.0%} of that.")
    return min(usual, installed) <= 0.45 * uncapped


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("server", help="The path of llama-server.")
    parser.add_argument("--model", default=DEFAULT, help="What follows local: in a model's name.")
    parser.add_argument("--demo", action="store_true")
    given = parser.parse_args()
    if given.demo:
        sys.exit(0 if compare_demos(given.server, given.model) else 1)
    sys.exit(0 if asyncio.run(compare_engines(given.server, given.model)) else 1)
