"""Build the parts of a request that Messages and Responses share. Both hold a reply as ordered blocks.

A Chat Completions message keeps its text and its calls apart, so their order among the signed reasoning
would be lost. The reasoning key (`thinking_blocks`, `reasoning_items`) therefore lists the reasoning verbatim
and, where needed, a placeholder for each other block: one with a `span` of the message's text, or one with
the id of a `tool_call`. Removing that key removes all of it.

The proxy converts a Messages or Responses client's turns to Chat Completions messages. It keeps the original
under the message's `verbatim` key, by the name of its wire, so that the same wire can send it unchanged.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from reread.models.fields import merged, nested, request_fields
from reread.models.messages import text_of
from reread.models.profile import Profile
from reread.models.protocol import Message, Request

Block = dict[str, Any]

OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
# Neither format has these, and a reply is as valid without them.
_CHAT_ONLY = (
    "n",
    "seed",
    "stream_options",
    "frequency_penalty",
    "presence_penalty",
    "logit_bias",
    "logprobs",
)


def common_fields(profile: Profile, request: Request, renamed: Mapping[str, str]) -> dict[str, Any]:
    """Return the request's fields, with the lowest output limit under the profile's name for it.

    `renamed` moves Chat Completions fields to a dotted path, or with an empty one drops them.
    """
    fields = request_fields(profile, request)
    if limits := [fields.pop(name) for name in OUTPUT_LIMITS if name in fields]:
        fields[profile.output_field] = min(limits)
    moves = {**dict.fromkeys((*_CHAT_ONLY, "stop"), ""), "reasoning_effort": profile.effort_field, **renamed}
    for name, path in moves.items():
        if (value := fields.pop(name, None)) is not None and path:
            fields = merged(fields, nested(path, value))
    return {**fields, "model": profile.model, "stream": True}


def stop_sequences(profile: Profile, request: Request) -> list[str]:
    stop = request_fields(profile, request).get("stop") or []
    return [sequence for sequence in ([stop] if isinstance(stop, str) else stop) if sequence]


def verbatim(message: Message, wire: str) -> Any:
    """Return what a client of `wire` sent in place of this message, or None."""
    return message.get("verbatim", {}).get(wire)


def in_order(message: Message, entries: Sequence[Block]) -> list[Block]:
    """Return the reply's blocks in order: `entries`, with each placeholder's text or tool call filled in.

    If the message was edited so that the placeholders no longer fit, the reasoning is removed whole.
    """
    text = text_of(message)
    calls = message.get("tool_calls") or []
    spans = [entry["span"] for entry in entries if "span" in entry]
    listed = [entry["tool_call"] for entry in entries if "tool_call" in entry]
    plain = [*([{"span": None, "text": text}] if text else []), *({"tool_call": call} for call in calls)]
    if not spans and not listed:
        return [*entries, *plain]
    text_fits = spans[-1][1] == len(text) if len(spans) > 1 else bool(spans) == bool(text)
    if not text_fits or listed != [call.get("id") for call in calls]:
        return plain
    remaining = iter(calls)

    def filled(entry: Block) -> Block:
        if "span" in entry:
            return {**entry, "text": text[slice(*entry["span"])] if len(spans) > 1 else text}
        return {**entry, "tool_call": next(remaining)} if "tool_call" in entry else entry

    return [filled(entry) for entry in entries]
