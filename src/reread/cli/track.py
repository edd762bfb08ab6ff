"""`reread track`"""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from reread.cli.costs import spending_line
from reread.cli.ledger import show_exact, show_state
from reread.cli.options import COST, MODEL, PROMPTS, DryRun, Json, with_flags
from reread.cli.terminal import say, show, warn
from reread.errors import InputError, RereadError
from reread.support.money import dollars
from reread.support.plural import counted

if TYPE_CHECKING:
    from reread.documents import Document
    from reread.ledger.tracking.plan import TrackOptions
    from reread.ledger.tracking.result import TrackResult
    from reread.models.guards.budget import Budget
    from reread.models.protocol import Event
    from reread.settings import Settings

_MOST_LISTED = 10


@with_flags(MODEL, PROMPTS, COST)
def command(
    settings: dict[str, Any],
    files: Annotated[
        list[str], Argument(metavar="FILE...", help="Files or folders, earliest first; - reads stdin.")
    ],
    ledger: Annotated[Path, Option(metavar="DB", help="The ledger to bring up to date. Made if absent.")],
    question: Annotated[
        str | None, Option("-q", "--question", metavar="TEXT", help="What to ask. Default: print the state.")
    ] = None,
    focus: Annotated[
        str | None, Option(metavar="TEXT", help="What to follow, such as 'who holds what'. Default: all.")
    ] = None,
    chunk_chars: Annotated[
        int | None, Option(metavar="N", help="Smaller chunks than the model's limits call for.")
    ] = None,
    concurrency: Annotated[int, Option(metavar="N", help="Calls at once, at most.")] = 8,
    fresh: Annotated[bool, Option("--fresh", help="Read the files again from the start.")] = False,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Follow every change in documents of any length, with a ledger."""
    from reread.documents import read_documents
    from reread.ledger.tracking.plan import TrackOptions
    from reread.models.guards.budget import Budget
    from reread.prompts import load_prompts
    from reread.settings import Settings
    from reread.support.blocking import run_blocking

    if question is not None and not question.strip():
        raise InputError("The question is blank. Give one, or leave out -q to print the state.")
    prompts = load_prompts(settings.pop("prompts", None))
    tracking = TrackOptions(question or "", "", focus, chunk_chars, concurrency, fresh, prompts=prompts)
    choices, display = Settings.of(settings), _Display()
    documents = read_documents(files, display.warn)
    if dry_run:
        _show_plan(documents, ledger, choices, tracking, as_json)
        return
    budget = Budget(choices.max_cost)
    try:
        result = run_blocking(_track(documents, ledger, choices, tracking, budget, display))
    finally:
        if budget.usage.input:
            say(f"Spent: {spending_line(budget.usage, budget.cost_usd)}.")
    _show_result(result, budget, display, as_json)
    again = "the same command without --fresh" if fresh else "the same command"
    if result.error:
        if result.chunks:
            result.error.add_note(f"What was read is kept: {again} pays only for the rest.")
        raise result.error
    if not result.complete:
        remedy = f"Run {again} to retry the gaps."
        if not result.gaps:
            remedy = "Supply the values that were lacking with `reread ledger add`, and run it again."
        raise RereadError(f"The result is incomplete. {remedy}")


async def _track(
    documents: list["Document"],
    path: Path,
    choices: "Settings",
    tracking: "TrackOptions",
    budget: "Budget",
    display: "_Display",
) -> "TrackResult":
    from reread.ledger.ledger import Ledger
    from reread.ledger.tracking.chunks import ENGINE_NEEDS
    from reread.ledger.tracking.run import track
    from reread.models.pool import ModelPool

    if path.exists():  # a file that is no ledger is refused before a model is downloaded
        Ledger(path).close()
    async with ModelPool(tracking.concurrency) as pool:
        opened = await pool.open(choices.model, choices.model_options, ENGINE_NEEDS, display.warn)
        model = opened.guarded(budget)
        with Ledger(path) as ledger:
            hooks: dict[str, Any] = {"progress": display.progress, "on_event": display.observe}
            return await track(model, documents, ledger, tracking, notify=display.warn, **hooks)


def _show_plan(
    documents: list["Document"], path: Path, choices: "Settings", tracking: "TrackOptions", as_json: bool
) -> None:
    from reread.ledger.ledger import Ledger
    from reread.ledger.tracking.chunks import ENGINE_NEEDS
    from reread.ledger.tracking.plan import TrackPlan
    from reread.ledger.tracking.store import ChunkStore
    from reread.models.connect import preview_model

    profile = preview_model(choices.model, choices.model_options, ENGINE_NEEDS)
    with Ledger(path if path.exists() else ":memory:") as ledger:
        plan = TrackPlan(ChunkStore(ledger), documents, profile, tracking)
    for warning in plan.warnings:
        warn(warning)
    calls, usage = plan.estimate()
    cost = profile.cost(usage)
    if as_json:
        counts = {"chunks": len(plan.to_read), "reused": plan.reused, "calls": calls}
        show_exact({"dry_run": True, **counts, "usage": usage.to_dict(), "cost_usd": cost})
        return
    show(f"Chunks to read with {profile.name}: {len(plan.to_read):,}. Already read: {plan.reused:,}.")
    show(f"{counted(calls, 'call')}, about {usage.input:,} input tokens and {usage.output:,} output.")
    show(f"Estimated cost: {dollars(cost)}. This assumes one update a statement; reasoning adds to it.")
    show("Nothing was sent.")


def _show_result(result: "TrackResult", budget: "Budget", display: "_Display", as_json: bool) -> None:
    if result.refused:
        display.warn(
            f"Updates that failed their checks were not recorded ({len(result.refused):,}; --json lists "
            f"them). The first: {result.refused[0]}"
        )
    say(
        f"Chunks: {result.chunks:,} ({result.reused:,} read earlier). "
        f"Events: {result.events:,} ({result.added:,} added, {result.retracted:,} retracted)."
    )
    if as_json:
        show_exact(result.to_dict() | {"cost_usd": budget.cost_usd, "warnings": display.warnings})
        return
    if not result.complete and (result.chunks or not result.error):
        show("\n  ".join(["INCOMPLETE. These may change the result:", *_some(result.missing)]) + "\n")
    if result.answer is not None:
        show(result.answer.strip())
        if result.citations:
            show("\n  ".join(["\nEvents:", *map(str, result.citations)]))
    elif result.state and not result.error:
        show_state(result.state)


def _some(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_LISTED
    return lines[:_MOST_LISTED] + [f"... and {more:,} more; --json lists them all."] * (more > 0)


class _Display:
    """Each warning once, and a line of progress every few seconds."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self._next_line = 0.0

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
            warn(text)

    def progress(self, done: int, total: int) -> None:
        if done < total and time.monotonic() >= self._next_line:
            self._next_line = time.monotonic() + 3
            say(f"reading: {done * 100 // total}%")

    def observe(self, event: "Event") -> None:
        from reread.models.protocol import Restart

        if isinstance(event, Restart):
            say(event.reason)
