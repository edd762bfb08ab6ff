"""`reread study`"""

from dataclasses import asdict, astuple
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reread.benchmarks.lengths import parse_numbers
from reread.benchmarks.state_traces import Shape
from reread.cli.costs import RESUMES, say_spent
from reread.cli.options import COST, MODEL, PROMPTS, Json, with_flags
from reread.cli.terminal import say, show, show_json, show_table, warn
from reread.errors import InputError
from reread.settings import Settings
from reread.studies.memory import all_self_maps, tier_maps
from reread.studies.omissions import audit_omissions, check_chart, draw_chart
from reread.support.amounts import counted
from reread.support.extras import require_extra

if TYPE_CHECKING:
    from reread.studies.carry_forward import Attempt, Scores

command = typer.Typer(no_args_is_help=True, help="Run an experiment on state, memory or carry-forward.")


@command.command()
def omissions(
    seeds: Annotated[int, typer.Option(min=1, help="Source traces of each length.")] = 32,
    lengths: Annotated[str, typer.Option(metavar="N,N", help="Updates in a trace.")] = "8,32,128,512",
    registers: Annotated[int, typer.Option(help="Registers besides the scratch one.")] = 5,
    values: Annotated[int, typer.Option(help="How many values a register can hold, up to 256.")] = 32,
    constants: Annotated[int, typer.Option(help="Constant writes among the copies.")] = 1,
    all_registers: Annotated[
        bool, typer.Option("--all-registers", help="Omit writes to the scratch register too, and score it.")
    ] = False,
    chart: Annotated[Path | None, typer.Option(help="Also draw a chart: a .png, .svg or .pdf file.")] = None,
    as_json: Json = False,
) -> None:
    """Skip one update at a time, and count how often the ending changes."""
    shapes = [Shape(length, registers, values, constants) for length in parse_numbers(lengths, "--lengths")]
    if chart:
        check_chart(chart)
    audit = audit_omissions(shapes, seeds, all_registers=all_registers)
    if as_json:
        show_json(asdict(audit))
    else:
        rows = [
            (r.length, r.tier, f"{r.omissions:,}", f"{r.changed:,}", f"{r.changed / r.omissions:.2%}")
            for r in audit.rows
        ]
        show_table(("length", "tier", "omissions", "changed", "share"), rows)
        scope = "all registers" if all_registers else f"the {registers} ordinary registers"
        show(f"\n{audit.instances:,} instances, {audit.replays:,} replays. Counted and scored: {scope}.")
    if chart:
        draw_chart(audit, chart)
        say(f"Drew {chart}.")


@command.command()
def memory(
    states: Annotated[int, typer.Option(help="How many states there are; with --tier, for each register.")],
    tier: Annotated[
        str | None,
        typer.Option(help="r-trivial, aperiodic, solvable or periodic.  [default: every map of the states]"),
    ] = None,
    registers: Annotated[
        int | None, typer.Option(help="How many registers a tier has.  [default: 2]")
    ] = None,
    as_json: Json = False,
) -> None:
    """Count the bits that a one-pass reader needs with the condition first, and last."""
    if tier is not None:
        result = tier_maps(tier, 2 if registers is None else registers, states)
    elif registers is None:
        result = all_self_maps(states)
    else:
        raise InputError("--registers describes a tier. Add --tier, or leave it out.")
    if as_json:
        show_json(asdict(result))
    else:
        header = ("updates", "states", "residual maps", "bits, condition first", "bits, condition last")
        show_table(header, [astuple(result)])


@command.command()
@with_flags(MODEL, PROMPTS, COST)
def carry_forward(
    settings: dict[str, Any],
    run: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The study's folder. The same command resumes it.")
    ] = None,
    tasks: Annotated[int, typer.Option(min=1, metavar="N", help="How many tasks to run.")] = 30,
    depth: Annotated[int, typer.Option(metavar="N", help="How many tool calls a task needs.")] = 4,
    seed: Annotated[int, typer.Option(metavar="N", help="Another seed gives other tasks.")] = 0,
    concurrency: Annotated[int, typer.Option(min=1, metavar="N", help="Tasks at once, at most.")] = 4,
    scores: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Print the result in a scores file, and run nothing.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Run the same tool tasks on a model with its reasoning carried forward, and dropped."""
    require_extra("eval", "This study")
    from reread.studies.carry_forward import SCORES_FILE, Scores, Study
    from reread.support.concurrency import run_blocking

    if scores and not run:
        _show_scores(Scores.read(scores), as_json)
        return
    if scores or not run:
        raise InputError("Give either --run DIR to run the study, or --scores FILE to print a result.")

    def show_attempt(attempt: "Attempt") -> None:
        say(f"{attempt.task}, {attempt.carry}: {attempt.outcome} after {counted(attempt.steps, 'step')}")

    study = Study(Settings.of(settings), tasks, depth, seed)
    try:
        result, error = run_blocking(study.run(run, concurrency, cache(warn), show_attempt))
    finally:
        say_spent(study.budget)
    if result.pairs:
        _show_scores(result, as_json)
        say(f"The score of each task is in {run / SCORES_FILE}.")
    if error:
        error.add_note(RESUMES)
        raise error


def _show_scores(scores: "Scores", as_json: bool) -> None:
    if not (pairs := scores.pairs):
        raise InputError("The file holds no task that ran both ways.")
    if not any(on.reasoning_carried for on, _ in pairs):
        warn("No reasoning was carried in any task, so the two conditions did not differ.")
    measures = scores.compare()
    outcomes = {carry: scores.outcomes(carry) for carry in ("on", "off")}
    direction = measures["finished"].difference.direction
    if as_json:
        head = {"settings": scores.settings, "tasks": len(pairs), "direction": direction}
        means = {name: asdict(each) for name, each in measures.items()}
        show_json(head | {"outcomes": outcomes, "measures": means})
        return
    show(f"{_VERDICTS[direction]}\n")
    rows = []
    for name, each in measures.items():
        label = "finished (%)" if name == "finished" else name.replace("_", " ")
        sides = (each.on, each.off, each.difference)
        rows.append((label, *(f"{x.mean:,.1f} [{x.ci[0]:,.1f}, {x.ci[1]:,.1f}]" for x in sides)))
    show_table(("mean a task", "on", "off", "on minus off"), rows)
    model, planned = scores.settings["model"], counted(scores.settings["tasks"], "task")
    show(f"\n{model} ran {len(pairs):,} of {planned} both ways. Brackets hold 95% intervals.")
    if measures["finished"].difference.too_few:
        show("With so few tasks, the intervals are too narrow to act on.")
    for carry, counts in outcomes.items():
        show(f"Outcomes with it {carry}: {', '.join(f'{count} {name}' for name, count in counts.items())}.")


_VERDICTS = {
    "better": "The model finishes more tasks with carry-forward.",
    "worse": "The model finishes fewer tasks with carry-forward.",
    "undecided": "These tasks do not show whether the model finishes more of them with carry-forward.",
}
