"""The library's one-call functions. Each opens a `Session` for that call alone."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Unpack, cast, overload

from reread.asking.arguments import ask_job, listed, split_kwargs
from reread.asking.keywords import AskKeywords, File, Questions
from reread.asking.planning.estimate import Estimate
from reread.asking.result import Result
from reread.carry import Policy
from reread.ledger.tracking.result import TrackResult
from reread.models.options import ModelOptions
from reread.models.protocol import Message
from reread.session import Session
from reread.settings import Settings
from reread.support.concurrency import run_blocking
from reread.support.options import options_of


@overload
def ask(question: str, **arguments: Unpack[AskKeywords]) -> Result: ...
@overload
def ask(question: Questions, **arguments: Unpack[AskKeywords]) -> list[Result]: ...
def ask(question: str | Questions, **arguments: Unpack[AskKeywords]) -> Result | list[Result]:
    """Answer a question, or a list of them, about `files` or a `context`.

    Finished calls are journaled, so after a failure the same call pays only for the rest.

    Args:
        question: What to ask. A list gives a list of results.
        files: Files, folders or open binary files. `exclude` takes globs to leave out.
        encoding: The encoding of text files that are not UTF-8.
        context: Text to read, in place of files or after them.
        system: A system message.
        output_type: A pydantic model for `result.output`. `schema` takes a JSON Schema, or its path.
        cite: Give `result.citations`, the sources of the answer. A search or a sweep always does.
        share_reread: Place all the questions' traces in one block, so that they share the second read.
        fresh: Ignore what an unfinished call left in the journal.
        on_event: A function that receives each `reread.Event`.
        model, strategy, traces, max_cost: These and the other settings, spelt with `_` for `-`.
    """
    return cast("Result | list[Result]", run_blocking(ask_async(question, **arguments)))


@overload
async def ask_async(question: str, **arguments: Unpack[AskKeywords]) -> Result: ...
@overload
async def ask_async(question: Questions, **arguments: Unpack[AskKeywords]) -> list[Result]: ...
async def ask_async(question: Any, **arguments: Any) -> Result | list[Result]:
    """The form of `ask` to await."""
    async with _session_for(arguments) as session:
        answers: Result | list[Result] = await session.ask_async(question, **arguments)
        return answers


def estimate(question: str | Questions, **arguments: Unpack[AskKeywords]) -> Estimate:
    """Return the calls, tokens and price that `ask` would take. This needs no key, and sends nothing."""
    return run_blocking(ask_job(listed(question), *split_kwargs(arguments, Settings.of))).estimate()


def complete(
    messages: Sequence[Message],
    *,
    question: str | None = None,
    tools: Sequence[Mapping[str, Any]] | None = None,
    carry: Policy = "auto",
    **arguments: Any,
) -> Result:
    """Answer a conversation of Chat Completions messages, and leave it unchanged.

    `question` marks the question within a long last message, and `carry` is the carry-forward policy.
    `output_type`, `schema`, `on_event` and the settings are those of `ask`.
    """
    return run_blocking(complete_async(messages, question=question, tools=tools, carry=carry, **arguments))


async def complete_async(messages: Sequence[Message], **arguments: Any) -> Result:
    """The form of `complete` to await."""
    async with _session_for(arguments) as session:
        return await session.complete_async(messages, **arguments)


def track(files: File | Sequence[File], *, ledger: str | os.PathLike[str], **arguments: Any) -> TrackResult:
    """Record every change that `files` state in a ledger, and return its state.

    Finished calls are kept in the ledger, so a second call pays only for new text and for what failed.
    If some text was not read or an update cannot be applied, this raises `IncompleteError`.

    Args:
        files: Files, folders or open binary files, the earliest first.
        ledger: The path of the ledger, which is made if it is absent.
        question: What to ask about the state. It gives `result.answer` and `result.citations`.
        focus: What to follow, such as "who holds each object". The default is every change.
        on_event: A function that receives each `reread.Event`.
        model, max_cost, fresh: These and the other flags of `reread track`, with `_` for `-`.
    """
    return run_blocking(track_async(files, ledger=ledger, **arguments))


async def track_async(files: File | Sequence[File], **arguments: Any) -> TrackResult:
    """The form of `track` to await."""
    model = {name: arguments.pop(name) for name in ("model", *options_of(ModelOptions)) if name in arguments}
    async with Session(**model) as session:
        return await session.track_async(files, **arguments)


def _session_for(arguments: dict[str, Any]) -> Session:
    """Take the settings out of `arguments`, and return a session that has them."""
    return Session(**{name: arguments.pop(name) for name in options_of(Settings) if name in arguments})
