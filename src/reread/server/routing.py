"""Decide whether a request is reread. The rule is the same on every API.

A request with tools is reread only if its client asks, and only at the user's turn. The later steps of that
episode are one call each, so an agent never pays for first passes at every step.
"""

from collections.abc import Sequence
from typing import Literal

from reread.carry import episode_start
from reread.models.protocol import Message, Request
from reread.server.client_request import ClientRequest

Route = Literal["pass-through", "reread", "episode"]
Reason = Literal[
    "asked",  # the client named a strategy or a number of traces
    "long",
    "short",
    "off",  # the client turned rereading off
    "prefill",  # the request ends with an assistant message
    "tools",  # the request has tools, and the client did not ask for a reread
    "mid-episode",  # the request is a later step of a tool episode
    "too-large",  # a reread that the client did not ask for cannot be made
    "over-cap",  # or the spending cap cannot pay for it
]


def choose_route(client: ClientRequest, request: Request, *, was_reread: bool) -> tuple[Route, Reason]:
    """`was_reread` says that the opening request of this episode was reread, and its block is stored."""
    when, messages = client.options.when, request.messages
    if when == "never":
        return "pass-through", "off"
    if was_reread:
        return "episode", "mid-episode"
    if messages[-1].get("role") == "assistant":
        return "pass-through", "prefill"
    if client.has_tools:
        if when == "default":
            return "pass-through", "tools"
        if _is_later_step(client.messages):
            return "pass-through", "mid-episode"
    if when == "always":
        return "reread", "asked"
    return ("reread", "long") if request.estimate >= client.served.min_tokens else ("pass-through", "short")


def _is_later_step(messages: Sequence[Message]) -> bool:
    """A user message right after tool results may be a person's interruption, so the first one is reread.

    Two such turns in a row come from an agent that adds a screenshot or a note to its results.
    """
    start = episode_start(messages)
    if any(message["role"] == "assistant" for message in messages[start:]):
        return True
    for _ in range(2):
        before = next((at for at in reversed(range(start)) if messages[at]["role"] != "user"), None)
        if before is None or messages[before]["role"] != "tool":
            return False
        start = episode_start(messages[:before])
    return True
