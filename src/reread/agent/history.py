"""An agent's whole conversation. The carry-forward rule is applied to a copy of it for each request."""

import copy
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from reread.carry import plain_messages, reasoning_text, with_every_result
from reread.errors import InputError, explained_os_errors
from reread.models.protocol import SYSTEM_ROLES, Message
from reread.models.tokens import estimate_text
from reread.storage.json_file import read_saved
from reread.support.files import replacing
from reread.support.json_text import dumps

_FORMAT = "reread agent history"
_VERSION = 1


class History:
    def __init__(self, messages: Iterable[Any] = ()) -> None:
        self.messages: list[Message] = []
        # Each message's count is kept, because hidden or summarised reasoning cannot be counted later.
        self.reasoning_tokens: list[int] = []
        for message in copy.deepcopy(plain_messages(messages)):  # The caller may change its own later.
            self.add(message)

    def add(self, message: Message, reasoning_tokens: int = 0) -> None:
        if not reasoning_tokens and message.get("role") == "assistant":
            reasoning_tokens = estimate_text(reasoning_text(message))
        self.messages.append(message)
        self.reasoning_tokens.append(reasoning_tokens)

    def pop(self) -> None:
        del self.messages[-1], self.reasoning_tokens[-1]

    def with_system(self, text: str | None) -> "History":
        if text:
            if self.messages and self.messages[0].get("role") in SYSTEM_ROLES:
                del self.messages[0], self.reasoning_tokens[0]
            self.messages.insert(0, {"role": "system", "content": text})
            self.reasoning_tokens.insert(0, 0)
        return self

    def close_open_calls(self, no_result: str) -> None:
        """Give a result to each call that lacks one. Such a call may have run, so it is never repeated."""
        closed = with_every_result([*self.messages, {"role": "user"}], no_result)[:-1]
        counts = dict(zip(map(id, self.messages), self.reasoning_tokens, strict=True))
        self.messages, self.reasoning_tokens = closed, [counts.get(id(message), 0) for message in closed]

    def save(self, path: Path) -> None:
        """Replace the file atomically."""
        saved = {"messages": self.messages, "reasoning_tokens": self.reasoning_tokens}
        data = dumps({"format": _FORMAT, "version": _VERSION, **saved})
        with explained_os_errors(f"Cannot save the history to {path}"):
            if path.is_file() and path.stat().st_size:
                _read(path)  # This refuses to overwrite a newer format, or a file that is not a history.
            with replacing(path) as partial:
                partial.write_bytes(data)

    @classmethod
    def load(cls, path: Path) -> "History":
        saved = _read(path)
        try:
            history = cls(saved["messages"])
            counts = zip(saved["reasoning_tokens"], history.messages, strict=True)
            history.reasoning_tokens = [int(count) for count, _ in counts]
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"The history in {path} is damaged ({error}). Load another copy.") from error
        return history


def _read(path: Path) -> dict[str, Any]:
    return read_saved(path, _FORMAT, _VERSION, "Agent.save")
