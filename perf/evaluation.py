"""Time a run of the paper's size on an instant provider. Run as `python -m perf.evaluation`.

200 problems of 437K characters, 5 repeats and 3 conditions make 3,000 calls. `--ten-times` adds a run of
2,000 problems, to show that memory stays flat; it takes ten times as long, and 3 GB of temporary files.
It exits with status 1 if a target is missed. On a busy machine, trust the CPU time.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from perf.processes import REREAD

PROBLEMS, CONTEXT_CHARS, TRACE_CHARS = 200, 437_000, 4000
MOST_SECONDS, MOST_MB, MOST_FOLDER, MOST_REPORT_SECONDS, MOST_GROWTH = 90, 400, 1.3, 5, 1.5


@dataclass(frozen=True)
class Measured:
    seconds: float
    cpu: float
    megabytes: float
    output: str

    def __str__(self):
        return f"{self.seconds:6.1f} s ({self.cpu:.1f} s of CPU), {self.megabytes:.0f} MB"


def measure(*arguments):
    started = time.perf_counter()
    with subprocess.Popen([*REREAD, *map(str, arguments)], stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"reread {arguments[0]} failed.")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return Measured(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, megabytes, output)


def write_problems(path, count):
    """Edge lists like GraphWalks', each different. Returns their characters."""
    noise, total = random.Random(0), 0
    edges = [
        f"{noise.randbytes(5).hex()} -> {noise.randbytes(5).hex()}\n" for _ in range(CONTEXT_CHARS // 25)
    ]
    with path.open("w") as file:
        for number in range(count):
            noise.shuffle(edges)
            prompt = f"{''.join(edges)}\nOperation:\nPerform a BFS from node {number} with depth 2."
            kind = ("bfs", "parents")[number % 2]
            print(json.dumps({"prompt": prompt, "answer_nodes": [], "problem_type": kind}), file=file)
            total += len(prompt)
    return total


def run(url, problems):
    """The run's measurements, and the names of the targets that it missed."""
    with tempfile.TemporaryDirectory() as scratch:
        data, folder = Path(scratch, "graphs.jsonl"), Path(scratch, "run")
        distinct = write_problems(data, problems) + TRACE_CHARS
        command = ["eval", "graphwalks", "--data", data, "--run", folder, "--json"]
        command += ["--model", "compatible:instant", "--base-url", url, "--window", 1 << 20]
        whole, again, report = measure(*command), measure(*command), measure("report", folder)
        size = sum(path.stat().st_size for path in folder.iterdir())
    calls = json.loads(again.output)["usage"]["calls"]
    print(f"{problems:,} problems, {calls:,} calls")
    print(f"  run     {whole}, {1000 * whole.cpu / calls:.1f} ms of CPU a call")
    print(f"  resume  {again}, with nothing left to do")
    print(f"  report  {report}")
    print(f"  folder  {size / 1e6:.0f} MB with its report, {size / distinct:.2f} times the distinct text")
    met = {"calls": calls == 15 * problems, "memory": whole.megabytes < MOST_MB}
    met["folder"] = size < MOST_FOLDER * distinct
    if problems == PROBLEMS:
        met |= {"time": whole.seconds < MOST_SECONDS, "report": report.seconds < MOST_REPORT_SECONDS}
    return whole, [name for name, is_met in met.items() if not is_met]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ten-times", action="store_true")
    ten_times = parser.parse_args().ten_times
    serve = [sys.executable, "-m", "tests.provider", "--instant", "--text", "Final Answer: []"]
    serve += ["--reasoning-chars", str(TRACE_CHARS), "--piece", "64", "--chars-per-token", "1.7"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as provider:
        try:
            url = provider.stdout.readline().strip()
            base, missed = run(url, PROBLEMS)
            if ten_times:
                large, more = run(url, 10 * PROBLEMS)
                growth = large.megabytes / base.megabytes
                print(f"Ten times the problems take {growth:.2f} times the memory.")
                missed += more + ["flat memory"] * (growth > MOST_GROWTH)
        finally:
            provider.terminate()
    if missed:
        sys.exit(f"Missed: {', '.join(missed)}.")


if __name__ == "__main__":
    main()
