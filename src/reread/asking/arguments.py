"""Turn the arguments of `ask`, `complete` and `track` into a job. Every check precedes any paid call."""

import asyncio
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from reread.asking.conversation import problem_in
from reread.asking.each import EachJob
from reread.asking.job import Job
from reread.asking.keywords import File, Questions
from reread.asking.output_format import OutputFormat, SchemaSource, output_format
from reread.carry import Policy, carry_request
from reread.documents import Document, Inputs, join_documents, read_inputs
from reread.errors import InputError
from reread.ledger.tracking.job import TrackJob
from reread.ledger.tracking.plan import TrackOptions
from reread.method.layout import GAP
from reread.method.many_questions import check_shared_reread
from reread.method.problem import Problem
from reread.models.connect import preview_model
from reread.models.guards.budget import Budget
from reread.models.protocol import Message, Request
from reread.models.run import Event, Listener, Run
from reread.settings import Settings
from reread.support.concurrency import in_thread
from reread.support.json_text import whole_characters
from reread.support.options import check_switches


@dataclass(frozen=True)
class AskArguments:
    """The keyword arguments of `ask` and `estimate`, apart from the settings."""

    files: File | Sequence[File] | None = ()
    context: str | None = None  # text to read, in place of files or after them
    exclude: str | Sequence[str] = ()
    encoding: str | None = None
    system: str | None = None
    output_type: Any = None
    schema: SchemaSource | None = None
    cite: bool = False
    share_reread: bool = False
    fresh: bool = False  # ignore what an unfinished call left in the journal
    on_event: Listener | None = None


def split_kwargs(
    kwargs: Mapping[str, Any], settings_of: Callable[[Mapping[str, Any]], Settings]
) -> tuple[AskArguments, Settings]:
    """Separate a library call's own keyword arguments from its settings."""
    own = {each.name for each in fields(AskArguments)}
    arguments = AskArguments(**{name: value for name, value in kwargs.items() if name in own})
    return arguments, settings_of({name: value for name, value in kwargs.items() if name not in own})


def listed(question: str | Questions) -> Sequence[str]:
    return question if isinstance(question, list | tuple) else [question]


async def ask_job(
    questions: Sequence[str],
    arguments: AskArguments,
    settings: Settings,
    *,
    roots: Sequence[str | os.PathLike[str]] | None = None,
) -> Job:
    """Check the input and read the documents. With `roots`, no file outside those folders is read."""
    _check(questions, arguments, settings)
    output = output_format(arguments.output_type, arguments.schema)
    run = _new_run(settings, arguments.on_event)
    inputs = await _read(arguments, run, roots)
    return await in_thread(lambda: _job_of(inputs, questions, arguments, settings, run, output))


async def each_job(questions: Sequence[str], arguments: AskArguments, settings: Settings) -> EachJob:
    """Make a job for each document. Its answers are cited, if the strategy lets them be."""
    _check(questions, arguments, settings)
    if arguments.context is not None:
        raise InputError("Each file is asked apart, so there is no place for `context`. Give only `files`.")
    arguments = replace(arguments, cite=settings.strategy.sees_context)
    output = output_format(arguments.output_type, arguments.schema)
    run = _new_run(settings, arguments.on_event)
    inputs = await _read(arguments, run, skip_unreadable=True)
    if not inputs.documents:
        causes = (each.error or f"{each.name} is {each.reason}." for each in inputs.skipped[:3])
        raise InputError(" ".join(["No file could be read.", *causes]))

    def job_for(document: Document, own_run: Run) -> Job:
        parts = [each for each in inputs.skipped_parts if each.part_of == document.name]
        return _job_of(
            Inputs([document], [], skipped_parts=parts), questions, arguments, settings, own_run, output
        )

    return EachJob(inputs, questions, run, job_for)


def _check(questions: Sequence[str], arguments: AskArguments, settings: Settings) -> None:
    context, system = arguments.context, arguments.system
    check_questions(questions)
    if not isinstance(context, str | None):
        raise InputError(f"`context` must be text, not {type(context).__name__}. Pass paths as `files`.")
    if not isinstance(system, str | None):
        raise InputError(f"`system` must be text, not {type(system).__name__}.")
    check_switches(cite=arguments.cite, fresh=arguments.fresh, share_reread=arguments.share_reread)
    if not arguments.files and (not context or context.isspace()):
        raise InputError("There is nothing to read. Give files, or a context that is not empty.")
    if arguments.cite:
        check_citable(settings)
    if arguments.share_reread:
        check_shared_reread(settings)


def check_questions(questions: Sequence[str]) -> None:
    if not questions or not all(isinstance(question, str) and question.strip() for question in questions):
        raise InputError("The question is empty. Say what to ask.")


def check_citable(settings: Settings) -> None:
    if not settings.strategy.sees_context:
        raise InputError(
            f"The answer of {settings.strategy.name} does not see the text, so it cannot `cite` it."
        )


def _job_of(
    inputs: Inputs,
    questions: Sequence[str],
    arguments: AskArguments,
    settings: Settings,
    run: Run,
    output: OutputFormat | None = None,
) -> Job:
    context, system = whole_characters(arguments.context or ""), whole_characters(arguments.system or "")
    base = Problem(
        GAP.join([*filter(None, [join_documents(inputs.documents), context]), ""]),
        "",
        ({"role": "system", "content": system},) if system.strip() else (),
        skipped=tuple(each.name for each in inputs.gaps),
    )
    return Job(
        [replace(base, question=whole_characters(each.strip())) for each in questions],
        settings,
        run,
        inputs,
        # Text that is not from a file is never cached, so even an empty context would keep the files out.
        [*inputs.documents, *([Document("context", context)] if context else [])],
        cite=arguments.cite,
        output_format=output,
        share_reread=arguments.share_reread,
        resumable=True,
        fresh=arguments.fresh,
    )


async def track_job(
    files: File | Sequence[File],
    ledger: str | os.PathLike[str],
    settings: Settings,
    on_event: Listener | None,
    *,
    question: str | None,
    encoding: str | None = None,
    **options: Any,
) -> TrackJob:
    """Check the input and read the documents. `options` are those of `TrackOptions`."""
    if not isinstance(ledger, str | os.PathLike):
        raise InputError(f"`ledger` must be the path of a ledger's file, not {type(ledger).__name__}.")
    if question is not None and not (isinstance(question, str) and question.strip()):
        raise InputError("The question is blank. Give one, or leave out `question` to get only the state.")
    if not files:
        raise InputError("There is nothing to read. Give `files`, the earliest first.")
    checked = TrackOptions(question or "", prompts=settings.prompts, **options)
    run = _new_run(settings, on_event)
    inputs = await _read(AskArguments(files, encoding=encoding), run)
    return TrackJob(inputs, Path(ledger), checked, settings, run)


def conversation_job(
    messages: Sequence[Message],
    settings: Settings,
    *,
    question: str | None,
    tools: Sequence[Mapping[str, Any]] | None,
    carry: Policy,
    output_type: Any,
    schema: SchemaSource | None,
    on_event: Listener | None,
) -> Job:
    profile = preview_model(settings.model, settings.model_options)
    request = Request(messages, fields={"tools": list(tools)} if tools else {})
    request = carry_request(request, profile, carry, prompts=settings.prompts)
    problem, output = problem_in(request.messages, question), output_format(output_type, schema)
    return Job([problem], settings, _new_run(settings, on_event), fields=request.fields, output_format=output)


def _new_run(settings: Settings, on_event: Listener | None) -> Run:
    if on_event is not None and (not callable(on_event) or asyncio.iscoroutinefunction(on_event)):
        raise InputError("`on_event` must be a plain function that takes one event.")
    return Run(Budget(settings.max_cost), on_event)


async def _read(
    arguments: AskArguments,
    run: Run,
    roots: Sequence[str | os.PathLike[str]] | None = None,
    *,
    skip_unreadable: bool = False,
) -> Inputs:
    """Read in a thread, so that a slow document does not stall the event loop."""
    if not (files := arguments.files):
        return Inputs([], [])
    loop = asyncio.get_running_loop()

    def on_loop(report: Any, value: object) -> None:
        with suppress(RuntimeError):  # the call was cancelled, and its loop has closed
            loop.call_soon_threadsafe(report, value)

    return await in_thread(
        lambda: read_inputs(
            files,
            exclude=arguments.exclude,
            encoding=arguments.encoding,
            skip_unreadable=skip_unreadable,
            roots=roots,
            warn=lambda text: on_loop(run.warn, text),
            on_progress=lambda progress: on_loop(run.emit, Event("progress", str(progress), "reading")),
        )
    )
