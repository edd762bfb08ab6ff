"""OpenAI's Chat Completions: the request, checked as far as the proxy depends on it."""

from typing import Any

from reread.carry import plain_messages
from reread.errors import InputError
from reread.models.profile import Profile
from reread.models.protocol import Message
from reread.models.wires.blocks import OUTPUT_LIMITS
from reread.server.apis.base import InboundApi, Json, Parsed, Shapes, check_shapes
from reread.server.apis.chat_reply import JsonRenderer, SseRenderer, error_body
from reread.support.options import check_count

_MOST_CHOICES = 128
_NOT_FORWARDED = ("model", "messages", "stream", "stream_options", "n", "reread")
_SHAPES: Shapes = {
    "stream_options": (dict, "an object"),
    "stop": (str | list, "text or a list of texts"),
    "response_format": (dict, 'an object such as {"type": "json_object"}'),
    "tool_choice": (str | dict, "text or an object"),
    "seed": (int, "a whole number"),
}


def _parse(body: Json, profile: Profile, model: str) -> Parsed:
    _check_fields(body)
    fields = {name: value for name, value in body.items() if name not in _NOT_FORWARDED and value is not None}
    options = body.get("stream_options") or {}
    if options.keys() - {"include_usage"} and profile.wire == API.wire:
        fields["stream_options"] = {**options, "include_usage": True}
    return Parsed(
        _messages(body.get("messages")),
        fields,
        SseRenderer(model, include_usage=bool(options.get("include_usage")))
        if body.get("stream")
        else JsonRenderer(model),
        n=body.get("n") or 1,
        user=(body.get("user"), body.get("safety_identifier")),
    )


def _check_fields(body: Json) -> None:
    check_shapes(body, _SHAPES)
    if not all(isinstance(stop, str) for stop in body.get("stop") or ()):
        raise InputError("Each of `stop` must be text.")
    for name in ("n", *OUTPUT_LIMITS):
        check_count(name, body.get(name))
    if (body.get("n") or 1) > _MOST_CHOICES:
        raise InputError(f"`n` can be at most {_MOST_CHOICES}.")


def _messages(given: Any) -> list[Message]:
    if not isinstance(given, list) or not given:
        raise InputError('`messages` must be a list such as [{"role": "user", "content": "Hello"}].')
    messages = plain_messages(given)
    for index, message in enumerate(messages):
        # `plain_messages` also accepts the items of the Responses API, which have no role.
        if not message.get("role"):
            raise InputError(f"messages[{index}] needs a role, such as user, assistant or tool.")
        message.pop("verbatim", None)  # A wire would send this in place of the text that the cap counted.
    return messages


API = InboundApi("/chat/completions", "chat", _parse, error_body)
