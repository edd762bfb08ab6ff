"""`reread eval`"""

import sys
import time
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reread.cli.costs import say_spent, show_estimate
from reread.cli.options import COST, METHOD, MODEL, PROMPTS, DryRun, Json, flags_of, with_flags
from reread.cli.report import print_report, say_where
from reread.cli.terminal import say, show, show_json, warn
from reread.errors import InputError
from reread.evaluation.settings import EvalSettings
from reread.support.extras import require_extra

if TYPE_CHECKING:
    from reread.evaluation.design import Design
    from reread.evaluation.evaluate import Evaluation, Finished

_SECONDS_A_LINE = 15


@with_flags(flags_of(EvalSettings), MODEL, METHOD, PROMPTS, COST)
def command(
    settings: dict[str, Any],
    run: Annotated[Path, typer.Option(metavar="DIR", help="The run's folder. The same command resumes it.")],
    benchmark: Annotated[
        str | None,
        typer.Argument(metavar="BENCHMARK", help="qa (your questions), graphwalks, mrcr, statebench, links."),
    ] = None,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Measure whether rereading helps a model, by how much and at what price."""
    require_extra("eval", "reread eval")
    from reread.evaluation.design import Design
    from reread.evaluation.estimate import estimate
    from reread.evaluation.presets import split_preset

    if benchmark is None and "preset" not in settings:
        raise InputError("Name a benchmark (qa, graphwalks, mrcr, statebench or links), or give a --preset.")
    parts = split_preset(run, settings, warn) if benchmark is None else [(benchmark, run, settings)]
    with ExitStack() as stack:
        designs = [Design(*part, cache(warn), stack) for part in parts]
        if not dry_run:
            _run_all(designs, as_json)
            return
        planned = estimate(designs)
    for warning in planned.warnings:
        warn(warning)
    show_estimate(planned, as_json)


def _run_all(designs: list["Design"], as_json: bool) -> None:
    from reread.evaluation.evaluate import Evaluation

    several, spent = len(designs) > 1, 0.0
    ended: dict[str, Finished] = {}
    for design in designs:
        name, evaluation = design.benchmark.name, Evaluation(design, cache(warn), spent)
        finished = ended[name] = _run(evaluation)
        spent += evaluation.budget.cost_usd or 0.0
        progress = finished.report.progress
        if progress.pending == progress.planned and not as_json:
            break  # The run stopped before any answer, so there is nothing to show
        if not (several and as_json):
            if several:
                show(f"\n== {name}")
            print_report(finished.report, as_json)
        say_where(finished.paths)
        if finished.stop:
            finished.stop.add_note("Finished calls are stored: the same command pays only for the rest.")
            break
    if several and as_json:
        show_json({"runs": {name: finished.report.to_json() for name, finished in ended.items()}})
    for finished in reversed(ended.values()):
        if error := finished.stop or finished.faults:
            raise error


def _run(evaluation: "Evaluation") -> "Finished":
    display = _ProgressLine()
    try:
        return evaluation.run(display.update)
    except KeyboardInterrupt:
        display.close()
        say("Interrupted. Finished calls are stored: the same command pays only for the rest.")
        raise
    finally:
        display.close()
        say_spent(evaluation.budget)


class _ProgressLine:
    """One line that is redrawn on a terminal, and a line now and then elsewhere."""

    def __init__(self) -> None:
        self._line = self._said = ""
        self._next_line = 0.0

    def update(self, line: str) -> None:
        self._line = line
        if sys.stderr.isatty():
            # The cursor goes back to the start, so that a warning takes the line's place.
            print(f"{line}\x1b[K\r", end="", file=sys.stderr, flush=True)
        elif time.monotonic() >= self._next_line:
            self._next_line = time.monotonic() + _SECONDS_A_LINE
            self.close()

    def close(self) -> None:
        if self._line != self._said:
            say(self._line)
            self._said = self._line
