"""`reread chat`"""

import io
import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from reread.cli.ask import Exclude, Fresh, Schema, ShowTraces, System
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
    with_flags,
)
from reread.cli.terminal import say, show, show_json, warn, with_flag_names
from reread.errors import CostCapError, InputError, ModelError, RereadError
from reread.support.amounts import counted, dollars

if TYPE_CHECKING:
    from reread.asking.chat import Chat
    from reread.asking.result import Result, Row

HELP = GroupedHelp
_MOST_CHECKS = 10


@with_flags(MODEL, STRATEGY, METHOD, PROMPTS, COST)
def command(
    settings: dict[str, Any],
    files: Annotated[list[str] | None, typer.Argument(metavar="[FILE]...", help="Files or folders.")] = None,
    question: Annotated[
        list[str] | None, typer.Option("-q", "--question", metavar="TEXT", help="A question to open with.")
    ] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the chat here after each turn.")
    ] = None,
    resume: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Go on with a saved chat, and keep saving it.")
    ] = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a page of the turns and their sources.")
    ] = None,
    exclude: Exclude = None,
    encoding: Encoding = None,
    system: System = None,
    schema: Schema = None,
    cite: Annotated[
        bool, typer.Option("--cite", help="Have the model mark its sources in a whole read.")
    ] = False,
    show_traces: ShowTraces = False,
    fresh: Fresh = False,
    dry_run: DryRun = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON result a line.")] = False,
) -> None:
    """Ask one question a line, from the terminal or a pipe. A question may refer to earlier ones."""
    from reread.asking.sharing import check_page_path
    from reread.cli.progress import ProgressDisplay
    from reread.session import Session

    if not (files or resume) or "-" in (files or ()):
        raise InputError("Name the files or folders to read. A chat takes its questions from stdin.")
    with Session(**settings) as session:
        with closing(display := ProgressDisplay()):
            chat = session.chat(
                files=files,
                exclude=exclude or (),
                encoding=encoding,
                system=system,
                schema=schema,
                cite=cite,
                fresh=fresh,
                on_event=None if dry_run else display,
                save=save,
                resume=resume,
            )
        if html:
            check_page_path(html, chat.documents)
            if html.resolve() in [each.resolve() for each in (save, resume) if each]:
                raise InputError(f"The page would replace the saved chat {html}. Give another path.")
        if chat.turns:
            say(f"Going on after {counted(len(chat.turns), 'turn')}. The last was: {chat.turns[-1].question}")
        lines = chain(question or (), _typed_lines(chat) if sys.stdin.isatty() else _piped_lines())
        questions = filter(None, map(str.strip, lines))
        if dry_run:
            for text in (estimate := chat.estimate([*questions])).warnings:
                warn(text)
            show_estimate(estimate, as_json)
            if estimate.refusal:
                raise estimate.refusal
        else:
            _converse(chat, questions, html, as_json=as_json, show_traces=show_traces)


def _converse(
    chat: "Chat", questions: Iterable[str], html: Path | None, *, as_json: bool, show_traces: bool
) -> None:
    """Ask each question. A pipe's exit status tells of any failure, which a terminal's user has seen."""
    is_typed, status = sys.stdin.isatty(), _share(chat, html)
    for question in questions:
        try:
            row = _take_turn(chat, question, as_json=as_json, show_traces=show_traces)
        except KeyboardInterrupt:
            if not is_typed:
                raise
            say("\nStopped. Ask the same again to pay only for the calls that did not finish.")
            continue
        if error := row.error:
            if not is_typed and (
                isinstance(error, CostCapError) or (isinstance(error, ModelError) and error.fatal)
            ):
                raise error
            say(f"error: {with_flag_names(str(error))}\nThat question is left out of the chat.")
        else:
            status = max(status, _share(chat, html))
        status = max(status, error.exit_status if error else int(not (row.result and row.result.complete)))
    if status and not is_typed:
        raise typer.Exit(status)


def _share(chat: "Chat", path: Path | None) -> int:
    """Write the page of the turns so far, and return the exit status. A failure does not end the chat."""
    from reread.asking.sharing import write_page

    try:
        if path and chat.turns:
            write_page(path, chat.turns, chat.documents)
    except RereadError as error:
        say(f"error: {error}")
        return error.exit_status
    except KeyboardInterrupt:
        if not sys.stdin.isatty():
            raise
        say("\nStopped. The page will be written after the next answer.")
    return 0


def _take_turn(chat: "Chat", question: str, *, as_json: bool, show_traces: bool) -> "Row":
    from reread.asking.result import Row
    from reread.cli import answers
    from reread.cli.progress import ProgressDisplay

    try:
        with closing(ProgressDisplay(stream_answer=not as_json, show_reasoning=show_traces)) as display:
            result = chat.ask(question, on_event=display)
    except RereadError as error:
        if as_json:
            show_json(answers.row_json(Row.of(None, question, error)), indent=None)
        return Row.of(None, question, error)
    row = Row(None, question, replace(result, cited=True))
    if show_traces:
        answers.show_traces([row])
    if as_json:
        show_json(answers.row_json(row), indent=None)
    else:
        answers.show_text([row], listed=False, streamed=display.streamed)
        show(_checks_line(result))
    summary = f"{counted(len(result.calls), 'call')}, {spending_line(result.usage, result.cost_usd)}"
    if (coverage := result.coverage) and coverage.searches:
        summary += f"; read {coverage.read_tokens:,} of {coverage.total_tokens:,} tokens"
    say(summary + f"; {dollars(chat.cost_usd)} in this chat" * bool(chat.cost_usd))
    return row


def _checks_line(result: "Result") -> str:
    checks = sorted(result.checks, key=lambda check: not check.failed)
    listed = [
        f"{each.text} {each.status} {''.join(map('[{}]'.format, each.sources))}".strip() for each in checks
    ]
    more = f"; and {len(listed) - _MOST_CHECKS:,} more" * (len(listed) > _MOST_CHECKS)
    return f"Checks: {'; '.join(listed[:_MOST_CHECKS])}{more}\n" * bool(listed)


def _typed_lines(chat: "Chat") -> Iterator[str]:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.history import InMemoryHistory
    from prompt_toolkit.output import create_output

    history = InMemoryHistory([row.question for row in chat.turns])
    prompt = PromptSession[str]("> ", history=history, output=create_output(always_prefer_tty=True))
    say("Ask a question. Ctrl-C stops an answer, and Ctrl-D ends the chat.")
    with suppress(EOFError):
        while True:
            with suppress(KeyboardInterrupt):  # This drops the line that was being typed.
                if (line := prompt.prompt()).strip().lstrip("/").lower() in ("exit", "quit"):
                    return
                yield line


def _piped_lines() -> Iterator[str]:
    """Yield each line as it arrives, so that a program can read an answer before it asks again."""
    stream = cast(io.BufferedReader, sys.stdin.buffer)
    try:
        # Windows editors save UTF-16, or UTF-8 with a byte order mark.
        yield from io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)[:4]))
    except UnicodeError:
        raise InputError("The questions on stdin are not UTF-8. Save them as UTF-8.") from None
