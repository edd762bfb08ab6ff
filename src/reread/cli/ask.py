"""`reread ask`"""

import shlex
import sys
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reread.cli.costs import show_estimate, spending_line
from reread.cli.options import (
    COST,
    METHOD,
    MODEL,
    PROMPTS,
    STRATEGY,
    DryRun,
    Encoding,
    GroupedHelp,
    Json,
    with_flags,
)
from reread.cli.terminal import say, warn
from reread.errors import CostCapError, InputError, RereadError, TooLongError
from reread.settings import METHOD_DEFAULTS, Settings, options_used_by
from reread.strategies import STRATEGIES
from reread.support.amounts import counted, dollars

if TYPE_CHECKING:
    from reread.asking.each import EachJob
    from reread.asking.job import Answers, Job
    from reread.asking.result import Result
    from reread.cli.progress import ProgressDisplay

HELP = GroupedHelp

# `reread chat` has these flags too.
Exclude = Annotated[
    list[str] | None, typer.Option(metavar="GLOB", help="Files to leave out of folders. Repeat it.")
]
System = Annotated[str | None, typer.Option(metavar="TEXT", help="A system message.")]
Schema = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A JSON Schema that the answer must follow.")
]
ShowTraces = Annotated[
    bool, typer.Option("--show-traces", help="Show the reasoning as it is written, and then the traces.")
]
Fresh = Annotated[bool, typer.Option("--fresh", help="Ignore the calls of an unfinished command.")]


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
    exclude: Exclude = None,
    encoding: Encoding = None,
    system: System = None,
    schema: Schema = None,
    cite: Annotated[
        bool, typer.Option("--cite", help="List the answer's sources, each with its place and its words.")
    ] = False,
    each: Annotated[
        bool, typer.Option("--each", help="Ask each document apart, and print a table with sources.")
    ] = False,
    columns: Annotated[
        bool,
        typer.Option(
            "--columns", help="With --each, print a row for each file, and a column for each question."
        ),
    ] = False,
    share_reread: Annotated[
        bool,
        typer.Option("--share-reread", help="Place all the questions' traces once, to share that read too."),
    ] = False,
    show_traces: ShowTraces = False,
    fresh: Fresh = False,
    dry_run: DryRun = False,
    as_json: Json = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print a table for a spreadsheet.")] = False,
    html: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also write a page that shows each answer beside its sources."),
    ] = None,
) -> None:
    """Ask a question of long documents."""
    from reread.asking.arguments import AskArguments, ask_job, each_job
    from reread.asking.each import EachJob
    from reread.asking.result import Row
    from reread.asking.sharing import check_page_path, write_page
    from reread.cli import answers as output
    from reread.cli.progress import ProgressDisplay
    from reread.support.concurrency import run_blocking

    chosen = Settings.of(settings)
    asked = _questions(question or [], question_file, questions)
    if not files and sys.stdin.isatty():
        raise InputError("There is nothing to read. Name files or folders, or pipe text in.")
    if as_json and as_csv:
        raise InputError("--json and --csv both set the form of the output. Give one of them.")
    if columns and (as_json or not each):
        raise InputError("--columns shapes the table that --each prints. Add --each, and leave out --json.")
    listed = len(asked) > 1 or questions is not None or each or as_csv
    display = ProgressDisplay(stream_answer=not (as_json or listed), show_reasoning=show_traces)
    arguments = AskArguments(
        files or ["-"],
        exclude=exclude or (),
        encoding=encoding,
        system=system,
        schema=schema,
        cite=cite,
        share_reread=share_reread,
        fresh=fresh,
        on_event=display,
    )

    def deliver(results: "Answers") -> None:
        display.close()
        answers = (
            job.rows(results) if isinstance(job, EachJob) else [*map(partial(Row.of, None), asked, results)]
        )
        if show_traces:
            output.show_traces(answers)
        if as_json:
            output.show_as_json(answers, job.calls, job.run.warnings(), listed=listed)
        elif as_csv:
            output.show_csv(answers, by_question=columns)
        elif each:
            output.show_as_table(answers, by_question=columns)
        else:
            output.show_text(answers, listed=listed, streamed=display.streamed)
        if html and (each or any(row.result for row in answers)):
            write_page(html, answers)  # If this fails, the journal keeps the calls.

    async def prepare() -> "Job | EachJob":
        return await (each_job if each else ask_job)(asked, arguments, chosen)

    with closing(display):
        if html:
            check_page_path(html)
        job = run_blocking(prepare())
    if html and job.inputs:
        check_page_path(html, job.inputs.documents)
    try:
        if not dry_run:
            _run(job, display, deliver)
            return
        estimate = job.estimate()
        for warning in estimate.warnings:
            job.run.warn(warning)  # This prints those that reading the files has not already printed.
        show_estimate(estimate, as_json)
        if estimate.refusal:
            raise estimate.refusal
    except TooLongError as error:
        raise TooLongError(f"{error}{_sweep_advice()}") from None


def _questions(typed: list[str], whole: Path | None, lines: Path | None) -> list[str]:
    from reread.documents import read_text
    from reread.documents.questions import read_questions

    asked = [*typed, *([read_text(whole, warn)] if whole else [])]
    if lines:
        asked += read_questions(lines, warn)
    if not asked:
        raise InputError('There is no question. Give one with -q "..." or --question-file FILE.')
    return asked


def _run(job: "Job | EachJob", display: "ProgressDisplay", deliver: Callable[["Answers"], None]) -> None:
    from reread.asking.each import EachJob
    from reread.models.run import total_cost, total_usage
    from reread.session import Session
    from reread.support.concurrency import run_blocking

    async def answer() -> "Answers":
        async with Session() as session:
            return await session.run(budget, lambda models: job.answer(models, deliver))

    budget = job.run.budget
    try:
        answers = run_blocking(answer())
        if errors := [each for each in answers if isinstance(each, RereadError)]:
            raise _summed_up(errors, len(answers)) if isinstance(job, EachJob) else errors[0]
    except (RereadError, KeyboardInterrupt):
        display.close()
        if budget.usage.input:
            say(f"Spent so far: {spending_line(budget.usage, budget.cost_usd)}.")
        if kept := job.run.journaled_calls:
            say(f"Finished calls in the journal: {kept}. The same command pays only for the rest.")
        raise
    calls = job.calls
    summary = f"{counted(len(calls), 'call')}, {spending_line(total_usage(calls), total_cost(calls))}"
    if replayed := sum(call.replayed for call in calls):
        summary += f"; {replayed} reused from the journal, so this command cost {dollars(budget.cost_usd)}"
    say(summary)
    _report_coverage([each for each in answers if not isinstance(each, RereadError)])


def _report_coverage(results: list["Result"]) -> None:
    """Say how much a search read. Raise an error if any part of the input could not be read."""
    from reread.selection.caveats import unread_caveat

    coverages = [each.coverage for each in results if each.coverage]
    if searched := [each for each in coverages if each.searches and each.read_tokens < each.total_tokens]:
        read, total = max((each.read_tokens, each.total_tokens) for each in searched)
        say(f"The search read {'up to ' * (len(searched) > 1)}{read:,} of {total:,} tokens.{_sweep_advice()}")
    if unread := [*dict.fromkeys(place for each in coverages for place in (*each.skipped, *each.failed))]:
        retry = any(each.failed for each in coverages)
        advice = "The same command pays only for what failed." if retry else "A warning above says why."
        raise RereadError(f"{unread_caveat(unread)} {advice}")


def _summed_up(errors: list[RereadError], rows: int) -> RereadError:
    """Return the error of a table with failed rows. Status 2 is kept for a job that could ask nothing."""
    error = next((each for each in errors if isinstance(each, CostCapError)), errors[0])
    text = f"{len(errors):,} of {counted(rows, 'row')} got no answer. {error}"
    if isinstance(error, TooLongError) and len(errors) < rows:
        text += _sweep_advice()
    if isinstance(error, InputError) and len(errors) == rows:
        return type(error)(text)
    return CostCapError(text) if isinstance(error, CostCapError) else RereadError(text)


def _sweep_advice() -> str:
    """Give this command with the sweep as its strategy, and without the flags that a sweep has no use for."""
    unused = {"strategy", *METHOD_DEFAULTS} - {*options_used_by(STRATEGIES["sweep"])}
    switches = {"share_reread", *(name for name in unused if METHOD_DEFAULTS.get(name) is False)}
    words, kept = iter(sys.argv[sys.argv.index("ask") + 1 :]), []
    for word in words:
        name = word.partition("=")[0].removeprefix("--").replace("-", "_") if word.startswith("--") else ""
        if name not in unused | switches:
            kept.append(word)
        elif name not in switches and "=" not in word:
            next(words, None)
    command = shlex.join(["reread", "ask", "--strategy", "sweep", *kept])
    return f"\nTo read all of it in segments, run:\n  {command}"
