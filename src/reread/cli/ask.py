"""`reread ask`"""

import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reread.cli.costs import show_estimate, spending_line
from reread.cli.options import COST, METHOD, MODEL, PROMPTS, STRATEGY, DryRun, Json, with_flags
from reread.cli.terminal import say, show, show_json, warn, with_flag_names
from reread.errors import InputError, RereadError
from reread.settings import Settings
from reread.support.money import dollars
from reread.support.plural import counted

if TYPE_CHECKING:
    from reread.cli.progress import ProgressDisplay
    from reread.job import Answers, Job


@with_flags(MODEL, STRATEGY, METHOD, PROMPTS, COST)
def command(
    settings: dict[str, Any],
    files: Annotated[
        list[str] | None, typer.Argument(metavar="[FILE]...", help="Files or folders; - or none reads stdin.")
    ] = None,
    question: Annotated[
        list[str] | None,
        typer.Option("-q", "--question", metavar="TEXT", help="What to ask. Repeat for several."),
    ] = None,
    question_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A file that is one question.")
    ] = None,
    questions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A file of questions: one a line, or a table of them.")
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Files to leave out of folders. Repeat it.")
    ] = None,
    system: Annotated[str | None, typer.Option(metavar="TEXT", help="A system message.")] = None,
    schema: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A JSON Schema that the answer must follow.")
    ] = None,
    share_reread: Annotated[
        bool,
        typer.Option("--share-reread", help="Place all the questions' traces once, to share that read too."),
    ] = False,
    show_traces: Annotated[
        bool, typer.Option("--show-traces", help="Show the reasoning as it is written, and then the traces.")
    ] = False,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Ignore the calls of an unfinished command.")
    ] = False,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Ask a question of long documents."""
    from reread.asking import AskArguments, ask_job
    from reread.cli.progress import ProgressDisplay
    from reread.support.blocking import run_blocking

    chosen = Settings.of(settings)
    asked = _questions(question or [], question_file, questions)
    if not files and sys.stdin.isatty():
        raise InputError("There is nothing to read. Name files or folders, or pipe text in.")
    listed = len(asked) > 1 or questions is not None
    display = ProgressDisplay(stream_answer=not (as_json or listed), show_reasoning=show_traces)
    arguments = AskArguments(
        files or ["-"],
        exclude=exclude or (),
        system=system,
        schema=schema,
        share_reread=share_reread,
        fresh=fresh,
        on_event=display,
    )

    def deliver(answers: "Answers") -> None:
        display.close()
        if show_traces:
            _show_traces(answers)
        if as_json:
            _show_json(asked, answers, job, listed)
        elif not display.streamed:
            _show_answers(asked, answers, listed)

    with closing(display):
        job = run_blocking(ask_job(asked, arguments, chosen))
    if dry_run:
        show_estimate(estimate := job.estimate(), as_json)
        if estimate.refusal:
            raise estimate.refusal
    else:
        _run(job, display, deliver)


def _questions(typed: list[str], whole: Path | None, lines: Path | None) -> list[str]:
    from reread.documents import read_text
    from reread.documents.questions import read_questions

    asked = [*typed, *([read_text(whole, warn)] if whole else [])]
    if lines:
        asked += read_questions(lines, warn)
    if not asked:
        raise InputError('There is no question. Give one with -q "..." or --question-file FILE.')
    return asked


def _run(job: "Job", display: "ProgressDisplay", deliver: Callable[["Answers"], None]) -> None:
    from reread.models.pool import ModelPool
    from reread.run import total_cost, total_usage
    from reread.support.blocking import run_blocking

    async def answer() -> "Answers":
        async with ModelPool() as pool:
            return await job.answer(pool, deliver)

    budget = job.run.budget
    try:
        for answer_or_error in run_blocking(answer()):
            if isinstance(answer_or_error, RereadError):
                raise answer_or_error
    except (RereadError, KeyboardInterrupt):
        display.close()
        if budget.usage.input:
            say(f"Spent so far: {spending_line(budget.usage, budget.cost_usd)}.")
        if kept := job.journaled_calls:
            say(f"Finished calls in the journal: {kept}. The same command pays only for the rest.")
        raise
    calls = job.calls
    summary = f"{counted(len(calls), 'call')}, {spending_line(total_usage(calls), total_cost(calls))}"
    if replayed := sum(call.replayed for call in calls):
        summary += f"; {replayed} reused from the journal, so this command cost {dollars(budget.cost_usd)}"
    say(summary)


def _show_answers(asked: list[str], answers: "Answers", listed: bool) -> None:
    for number, (question, answer) in enumerate(zip(asked, answers, strict=True), 1):
        if not isinstance(answer, RereadError):
            show(f"Q{number}: {question.strip()}\n{answer.answer}\n" if listed else answer.answer)
        elif listed:
            say(f"Q{number} has no answer: {with_flag_names(str(answer))}")


def _show_traces(answers: "Answers") -> None:
    shown: list[str] = []
    for question, answer in enumerate(answers, 1):
        # A shared reread gives every question the same traces.
        if not isinstance(answer, RereadError) and answer.traces != shown:
            shown, of = answer.traces, f" of Q{question}" if len(answers) > 1 else ""
            for number, trace in enumerate(shown, 1):
                say(f"[Trace {number}{of}]\n{trace}\n")


def _show_json(asked: list[str], answers: "Answers", job: "Job", listed: bool) -> None:
    from reread.run import total_cost, total_usage

    entries: list[dict[str, Any]] = [
        {"question": question, "answer": None, "error": with_flag_names(str(answer))}
        if isinstance(answer, RereadError)
        else {"question": question, **answer.to_json(), "warnings": [*map(with_flag_names, answer.warnings)]}
        for question, answer in zip(asked, answers, strict=True)
    ]
    if listed:
        warnings = list(dict.fromkeys(text for entry in entries for text in entry.get("warnings", ())))
        usage, cost = asdict(total_usage(job.calls)), total_cost(job.calls)
        show_json({"results": entries, "usage": usage, "cost_usd": cost, "warnings": warnings})
    elif "error" not in entries[0]:
        show_json(entries[0])
