"""`reread track`"""

from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from reread.cli.costs import say_spent
from reread.cli.ledger import show_exact, show_state
from reread.cli.options import COST, MODEL, PROMPTS, DryRun, Encoding, Json, with_flags
from reread.cli.terminal import say, show, with_flag_names
from reread.settings import Settings
from reread.support.amounts import counted, dollars

if TYPE_CHECKING:
    from reread.ledger.tracking.plan import TrackPlan
    from reread.ledger.tracking.result import TrackResult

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
    encoding: Encoding = None,
    fresh: Annotated[bool, Option("--fresh", help="Read the files again from the start.")] = False,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Follow every change in documents of any length, with a ledger."""
    from reread.asking.arguments import track_job
    from reread.cli.progress import ProgressDisplay
    from reread.session import Session
    from reread.support.concurrency import run_blocking

    async def track() -> "TrackResult":
        async with Session.with_concurrency(concurrency) as session:
            return await session.run(job.run.budget, job.track)

    options = {"focus": focus, "chunk_chars": chunk_chars, "concurrency": concurrency, "fresh": fresh}
    with closing(ProgressDisplay()) as display:
        chosen = Settings.of(settings)
        job = run_blocking(
            track_job(files, ledger, chosen, display, question=question, encoding=encoding, **options)
        )
    if dry_run:
        _show_plan(job.plan(), as_json)
        return
    try:
        result = run_blocking(track())
    finally:
        display.close()
        say_spent(job.run.budget)
    _show_result(result, as_json)
    job.check(result)


def _show_plan(plan: "TrackPlan", as_json: bool) -> None:
    from reread.models.planned import Totals

    total = Totals.of(plan.passes(), cached=False)
    usage, cost = total.usage, total.cost_usd
    if as_json:
        counts = {"chunks": len(plan.to_read), "reused": plan.reused, "calls": total.calls}
        show_exact({"dry_run": True, **counts, "usage": usage.to_dict(), "cost_usd": cost})
        return
    show(f"Chunks to read with {plan.profile.name}: {len(plan.to_read):,}. Already read: {plan.reused:,}.")
    show(f"{counted(total.calls, 'call')}, about {usage.input:,} input tokens and {usage.output:,} output.")
    show(f"Estimated cost: {dollars(cost)}. Reasoning adds to it, as do repeated lines that fit no rule.")
    show("Nothing was sent.")


def _show_result(result: "TrackResult", as_json: bool) -> None:
    say(
        f"Chunks: {result.chunks:,} ({result.reused:,} read earlier). "
        f"Events: {result.events:,} ({result.added:,} added, {result.retracted:,} retracted)."
    )
    if as_json:
        plain = {
            "complete": result.complete,
            "usage": result.usage.to_dict(),
            "warnings": [*map(with_flag_names, result.warnings)],
            "error": result.error and with_flag_names(str(result.error)),
        }
        show_exact(asdict(replace(result, error=None)) | plain)
        return
    if not result.complete and (result.chunks or not result.error):
        show("INCOMPLETE. These may change the result:")
        for line in result.missing[:_MOST_LISTED]:
            show(f"  {with_flag_names(line)}")
        more = len(result.missing) - _MOST_LISTED
        show(f"  ... and {more:,} more; --json lists them all.\n" if more > 0 else "")
    if result.answer is not None:
        show(result.answer.strip())
        if result.citations:
            show("\n  ".join(["\nEvents:", *map(str, result.citations)]))
    elif result.state and not result.error:
        show_state(result.state)
