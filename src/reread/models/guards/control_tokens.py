"""Keep a server from obeying the chat-format tokens, such as `<|im_end|>`, that a document holds."""

import re
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import fields, replace
from typing import Any

from reread.models.protocol import Ended, Event, Request, Wrapper

_SPACE = "\u200b"  # It has no width.
_COPIED_SPACE = re.compile(rf"{_SPACE}|(?<=[<\[])\\u200[bB]")  # In JSON, a model may write it as an escape.
_WRITTEN = ("text", "reasoning", "arguments", "fields", "chunks")  # an event's fields that hold output


class ControlTokensEscaped(Wrapper):
    """Splits each control token with a zero-width space, and removes that space from the model's output."""

    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        tokens = re.compile("|".join(map(re.escape, self.profile.control_tokens)))
        messages = _in_texts(list(request.messages), lambda text: tokens.sub(_split, text))
        has_tokens = messages != list(request.messages)
        async with aclosing(self.inner.stream(replace(request, messages=messages))) as events:
            async for event in events:
                yield _without_spaces(event) if has_tokens else event


def _split(token: re.Match[str]) -> str:
    return token[0][0] + _SPACE + token[0][1:]


def _without_spaces(event: Any) -> Any:
    if isinstance(event, Ended) and event.reply:
        return replace(event, reply=_without_spaces(event.reply))
    written = {each.name: getattr(event, each.name) for each in fields(event) if each.name in _WRITTEN}
    return replace(event, **_in_texts(written, lambda text: _COPIED_SPACE.sub("", text)))


def _in_texts(value: Any, change: Callable[[str], str]) -> Any:
    """Return a JSON value with `change` applied to each of its texts."""
    if isinstance(value, dict):
        return {key: _in_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_in_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
