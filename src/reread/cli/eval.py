"""`reread eval`"""

from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reread.cli.costs import RESUMES, say_spent, show_estimate
from reread.cli.options import COST, METHOD, MODEL, PROMPTS, DryRun, Json, flags_of, with_flags
from reread.cli.report import print_report, say_where
from reread.cli.terminal import say, show, show_json, warn
from reread.errors import InputError
from reread.evaluation.settings import EvalSettings
from reread.support.extras import require_extra

if TYPE_CHECKING:
    from reread.evaluation.design import Design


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
    from reread.cli.progress import ProgressDisplay
    from reread.evaluation.evaluate import Finished, run_design

    several, spent = len(designs) > 1, 0.0
    ended: dict[str, Finished] = {}
    for design in designs:
        name, budget = design.benchmark.name, design.budget(spent)
        try:
            with closing(ProgressDisplay()) as display:
                finished = ended[name] = run_design(design, budget, display.show_total)
        except KeyboardInterrupt:
            say(f"Interrupted. {RESUMES}")
            raise
        finally:
            say_spent(budget)
        spent += budget.cost_usd or 0.0
        progress = finished.report.progress
        if progress.pending == progress.planned and not as_json:
            break  # The run stopped before any answer, so there is nothing to show
        if not (several and as_json):
            if several:
                show(f"\n== {name}")
            print_report(finished.report, as_json)
        say_where(finished.paths)
        if finished.stop:
            finished.stop.add_note(RESUMES)
            break
    if several and as_json:
        show_json({"runs": {name: finished.report.to_json() for name, finished in ended.items()}})
    for finished in reversed(ended.values()):
        if error := finished.stop or finished.faults:
            raise error
