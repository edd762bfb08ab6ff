"""Answer the last turn of a conversation."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from reread.api.job import Job
from reread.api.result import Result
from reread.carry import Policy, carry_request, episode_start
from reread.errors import InputError, RereadError
from reread.method.choices import Choices, Settings
from reread.method.conversation import problem_in
from reread.models.options import EngineRequirements
from reread.models.protocol import Message, Request
from reread.support.blocking import run_blocking


def complete(
    messages: Sequence[Message],
    *,
    question: str | None = None,
    tools: Sequence[Mapping[str, Any]] | None = None,
    carry: Policy = "auto",
    **settings: Unpack[Settings],
) -> Result:
    """Answer a conversation of Chat Completions messages, which is not changed.

    `question` marks the question within a long last message. `carry` is the carry-forward policy.
    """
    choices = Choices.of(settings)
    profile, _ = choices.preview(EngineRequirements())
    request = carry_request(Request(messages, fields={"tools": list(tools)} if tools else {}), profile, carry)
    if not request.messages or request.messages[-1].get("role") == "assistant":
        raise InputError("The conversation must end with a user message or a tool result.")
    problem = problem_in(request.messages, episode_start(request.messages), question)
    (answer,) = run_blocking(Job([problem], choices, fields=request.fields).run())
    if isinstance(answer, RereadError):
        raise answer
    return answer
