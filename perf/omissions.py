"""Time the omissions audit at the article's settings. Run as `python -m perf.omissions`.

It exits with status 1 if the whole command takes 5 s or more, or if its counts differ from those of
replaying each omission on its own.
"""

import json
import subprocess
import sys
import time
from random import Random

from perf.processes import REREAD
from reread.benchmarks.state_traces import Shape, run, source_trace, twins
from reread.studies.omissions import audit_omissions

SHAPES = [Shape(length, registers=5, values=32, constants=1) for length in (8, 32, 128, 512)]
SEEDS = 32
LIMIT_S = 5


def changed_one_replay_at_a_time():
    changed = 0
    for shape in SHAPES:
        for seed in range(SEEDS):
            for trace in twins(source_trace(shape, Random(seed))).values():
                start, true_ending = trace.start(), trace.ending()[:-1]
                for skipped, update in enumerate(trace.updates):
                    rest = trace.updates[:skipped] + trace.updates[skipped + 1 :]
                    ending = run(rest, list(start), trace.values)[:-1]
                    changed += update.target < trace.registers and ending != true_ending
    return changed


def cpu_seconds(job):
    start = time.process_time()
    return job(), time.process_time() - start


def main():
    start = time.perf_counter()
    sizes = ["--seeds", str(SEEDS), "--lengths", ",".join(str(shape.length) for shape in SHAPES)]
    output = subprocess.check_output([*REREAD, "study", "omissions", *sizes, "--json"])
    whole = time.perf_counter() - start
    printed = json.loads(output)
    _, ours = cpu_seconds(lambda: audit_omissions(SHAPES, SEEDS))
    changed, plain = cpu_seconds(changed_one_replay_at_a_time)
    agree = changed == sum(row["changed"] for row in printed["rows"])

    print(f"{printed['instances']} instances, {printed['replays']:,} replays; counts agree: {agree}")
    print(f"whole command          {whole:6.2f} s (limit {LIMIT_S})")
    print(f"audit                  {ours:6.2f} s of CPU")
    print(f"one replay at a time   {plain:6.2f} s of CPU, {plain / ours:.1f} times as much")
    return int(whole >= LIMIT_S or not agree)


if __name__ == "__main__":
    sys.exit(main())
