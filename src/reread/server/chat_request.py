"""A client's Chat Completions request, checked as far as the proxy itself depends on it."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import UnionType
from typing import Any

from reread.carry import plain_messages
from reread.errors import InputError
from reread.models.protocol import Message
from reread.server.served import Served, pick
from reread.server.wishes import Wishes, wishes_of
from reread.support.checks import check_count

MOST_CHOICES = 128
OUTPUT_LIMITS = ("max_completion_tokens", "max_tokens", "max_output_tokens")
_OURS = ("model", "messages", "stream", "stream_options", "n", "reread")
_UNPRICED = {"models", "best_of"}  # a gateway's other models, and samples that are billed but not returned
_SHAPES: dict[str, tuple[type | UnionType, str]] = {
    "model": (str, "text"),
    "stream": (bool, "true or false"),
    "stream_options": (dict, "an object"),
    "tools": (list, "a list"),
    # A provider first sees these in the last pass, when the others have been paid for.
    "stop": (str | list, "text or a list of texts"),
    "response_format": (dict, 'an object such as {"type": "json_object"}'),
    "tool_choice": (str | dict, "text or an object"),
    "temperature": (int | float, "a number"),
    "top_p": (int | float, "a number"),
    "seed": (int, "a whole number"),
    "top_logprobs": (int, "a whole number"),
}


@dataclass(frozen=True)
class ChatRequest:
    served: Served
    wishes: Wishes
    messages: list[Message]
    fields: dict[str, Any]  # all that the proxy does not act on itself, known or not
    choices: int
    stream: bool
    include_usage: bool

    @property
    def has_tools(self) -> bool:
        return bool(self.fields.get("tools") or self.fields.get("functions"))


def chat_request(body: Mapping[str, Any], models: Mapping[str, Served]) -> ChatRequest:
    _check_fields(body)
    messages = _messages(body.get("messages"))
    served, suffix = pick(models, body.get("model") or "")
    fields = {name: value for name, value in body.items() if name not in _OURS and value is not None}
    if served.offer.choices.max_cost is not None and (unpriced := _UNPRICED & fields.keys()):
        raise InputError(f"This proxy has a spending cap, which `{min(unpriced)}` would get past. Drop it.")
    options = body.get("stream_options") or {}
    if options.keys() - {"include_usage"} and served.profile.relays:
        fields["stream_options"] = {**options, "include_usage": True}
    return ChatRequest(
        served,
        wishes_of(served, suffix, body.get("reread")),
        messages,
        fields,
        choices=body.get("n") or 1,
        stream=bool(body.get("stream")),
        include_usage=bool(options.get("include_usage")),
    )


def _check_fields(body: Mapping[str, Any]) -> None:
    for name, (kind, wanted) in _SHAPES.items():
        if body.get(name) is not None and not isinstance(body[name], kind):
            raise InputError(f"`{name}` must be {wanted}.")
    if not all(isinstance(stop, str) for stop in body.get("stop") or ()):
        raise InputError("Each of `stop` must be text.")
    for name in ("n", *OUTPUT_LIMITS):
        check_count(f"`{name}`", body.get(name))
    if (body.get("n") or 1) > MOST_CHOICES:
        raise InputError(f"`n` can be at most {MOST_CHOICES}.")


def _messages(given: Any) -> list[Message]:
    if not isinstance(given, list) or not given:
        raise InputError('`messages` must be a list such as [{"role": "user", "content": "Hello"}].')
    messages = plain_messages(given)
    for index, message in enumerate(messages):
        # Carry-forward also takes the items of the Responses API, which this endpoint does not.
        if not message.get("role"):
            raise InputError(f"messages[{index}] needs a role, such as user, assistant or tool.")
    return messages
