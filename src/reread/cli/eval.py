"""`reread eval`"""

import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reread.cli.costs import show_estimate, spending_line
from reread.cli.options import COST, EVAL, METHOD, MODEL, PROMPTS, DryRun, Json, with_flags
from reread.cli.report import print_report, say_where
from reread.cli.terminal import say, show, show_json, warn
from reread.errors import InputError
from reread.support.extras import require_extra
from reread.support.money import dollars

if TYPE_CHECKING:
    from reread.evaluation.evaluating import Evaluation, Finished
    from reread.evaluation.pacing import Progress

_SECONDS_A_LINE = 15


@with_flags(EVAL, MODEL, METHOD, PROMPTS, COST)
def command(
    settings: dict[str, Any],
    run: Annotated[Path, typer.Option(metavar="DIR", help="The run's folder. The same command resumes it.")],
    benchmark: Annotated[
        str | None,
        typer.Argument(metavar="BENCHMARK", help="qa (your own questions), graphwalks, mrcr or statebench."),
    ] = None,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Measure whether rereading helps a model, by how much and at what price."""
    require_extra("eval", "reread eval")
    from reread.evaluation.evaluating import Evaluation

    with ExitStack() as stack:
        evaluations = [
            stack.enter_context(Evaluation(name, folder, own, warn))
            for name, folder, own in _parts(benchmark, run, settings)
        ]
        if dry_run:
            _show_plan(evaluations, as_json)
        else:
            _run_all(evaluations, as_json)


def _parts(
    benchmark: str | None, run: Path, settings: dict[str, Any]
) -> list[tuple[str, Path, dict[str, Any]]]:
    from reread.evaluation.presets import split_preset

    if benchmark is not None:
        return [(benchmark, run, settings)]
    if "preset" not in settings:
        raise InputError("Name a benchmark (qa, graphwalks, mrcr or statebench), or give a --preset.")
    return split_preset(run, settings, warn)


def _show_plan(evaluations: list["Evaluation"], as_json: bool) -> None:
    from reread.evaluation.estimate import Estimate
    from reread.planning.estimate import Estimate as DryRunEstimate

    estimate = Estimate()
    for evaluation in evaluations:
        evaluation.estimate(estimate)
    if estimate.overlong:
        warn(f"{estimate.overlong:,} answers do not fit the window, and would score zero with no call.")
    show_estimate(
        replace(DryRunEstimate.of(estimate.cheapest, estimate.dearest), passes=estimate.rows), as_json
    )


def _run_all(evaluations: list["Evaluation"], as_json: bool) -> None:
    several, spent = len(evaluations) > 1, 0.0
    ended: dict[str, Finished] = {}
    for evaluation in evaluations:
        name = evaluation.wishes.benchmark.name
        finished = ended[name] = _run(evaluation, spent)
        spent += evaluation.budget.cost_usd or 0.0
        progress = finished.report.progress
        if progress.pending == progress.planned and not as_json:
            break  # stopped before any answer, so there is nothing to show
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


def _run(evaluation: "Evaluation", spent: float) -> "Finished":
    display = _ProgressLine(evaluation.wishes.benchmark.name)
    try:
        return evaluation.run(display.update, spent)
    except KeyboardInterrupt:
        display.close()
        say("Interrupted. Finished calls are stored: the same command pays only for the rest.")
        raise
    finally:
        display.close()
        if evaluation.budget.usage.input:
            say(f"This command used {spending_line(evaluation.budget.usage, evaluation.budget.cost_usd)}.")


class _ProgressLine:
    """One line that is redrawn on a terminal, and a line now and then elsewhere."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._line = self._said = ""
        self._next_line = 0.0

    def update(self, progress: "Progress") -> None:
        failed = f", {progress.failed:,} failed" if progress.failed else ""
        line = f"{self._name}: {progress.done:,}/{progress.planned:,} answers{failed}"
        line += f", cost so far {dollars(progress.cost_usd)}"
        if progress.done < progress.planned:
            line += f", time left {_duration(progress.seconds_left)}"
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


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return "unknown"
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
