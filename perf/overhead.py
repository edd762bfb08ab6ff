"""reread's own time and memory at start-up, on long inputs and for many questions: `python -m perf.overhead`.

Each figure is the best of several runs. The provider is instant and in another process, so the command's
CPU time is all ours. It exits with status 1 if a target is missed.
"""

import sys
import tempfile
from pathlib import Path

from perf.processes import REREAD, best
from tests.provider import Provider

SIZES = (1000, 4_000_000, 40_000_000)
QUESTIONS = (20, 400)
LINE = "The keeper walked down to the harbour and handed the brass key to her brother.\n"


def start_up():
    commands = [[sys.executable, "-c", "pass"], [sys.executable, "-c", "import reread"], [*REREAD, "--help"]]
    bare, importing, helping = (wall for wall, _, _ in best(commands))
    print(f"python -c pass   {bare * 1000:5.0f} ms")
    print(f"import reread    {importing * 1000:5.0f} ms  ({importing / bare:.1f} times that)")
    print(f"reread --help    {helping * 1000:5.0f} ms  ({helping / bare:.1f} times that)")
    return importing < 0.05 and helping < 0.3


def long_contexts():
    with Provider(record=False, instant=True) as provider, tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{size}.txt") for size in SIZES]
        for path, size in zip(paths, SIZES, strict=True):
            path.write_text(LINE * (size // len(LINE)))
        flags = ["-q", "Who?", *provider.flags("deepseek"), "--window", "100000000"]
        tiny, large, huge = figures = best([[*REREAD, "ask", str(path), *flags] for path in paths])
    for size, (wall, cpu, memory) in zip(SIZES, figures, strict=True):
        print(f"ask, {size / 1e6:6.3f} MB   {cpu:5.2f} s of CPU, {wall:5.2f} s in all, {memory:4.0f} MB")
    for name, (_, cpu, memory) in (("4 MB", large), ("40 MB", huge)):
        print(f"{name} adds {cpu - tiny[1]:.2f} s of CPU and {memory - tiny[2]:.0f} MB")
    linear = all(more <= 10 * less for more, less in zip(huge, large, strict=True))
    return large[1] - tiny[1] < 0.3 and large[2] < 150 and linear


def many_questions():
    with Provider(record=False, instant=True) as provider, tempfile.TemporaryDirectory() as folder:
        document = Path(folder, "document.txt")
        document.write_text(LINE * (1_000_000 // len(LINE)))
        ask = [*REREAD, "ask", str(document), "--traces", "1", *provider.flags("deepseek")]
        few, many = figures = best(
            [[*ask, *(f"-qWho is {n}?" for n in range(count))] for count in QUESTIONS], 2
        )
    for count, (_, cpu, memory) in zip(QUESTIONS, figures, strict=True):
        print(f"{count:3} questions of 1 MB   {cpu:5.2f} s of CPU, {memory:4.0f} MB")
    print(f"That is {many[1] / few[1]:.1f} times the CPU and {many[2] / few[2]:.2f} times the memory.")
    return many[1] <= 22 * few[1] and many[2] <= 2 * few[2]


if __name__ == "__main__":
    sys.exit(0 if all([start_up(), long_contexts(), many_questions()]) else 1)
