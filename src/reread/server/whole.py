"""A response that is not streamed. The upstream call is, so its unknown fields are gathered as they pass."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from reread.carry import TEXT_KEYS
from reread.models.protocol import Event, Outcome, Relayed, Reply
from reread.server.rendering import Chunk, envelope, finish_reason, usage_of
from reread.support.json_text import dumps

_KIND = "chat.completion"
# The reply has these whole.
_DECODED = frozenset({"role", "content", "tool_calls", "reasoning_details", *TEXT_KEYS})
_GROWING = ("refusal", "arguments", "data", "transcript")  # text that comes a piece a chunk
_OF_ONE_CHUNK = ("obfuscation",)


class Whole:
    def __init__(self, model: str) -> None:
        self._model = model
        self.start_over()

    @property
    def heard(self) -> set[int]:
        return set(self._choices)

    def start_over(self) -> bool:
        self._top: Chunk = {}
        self._usage: Any = None
        self._choices: dict[int, dict[str, Any]] = defaultdict(dict)
        self._messages: dict[int, dict[str, Any]] = defaultdict(dict)
        return True

    async def show(self, event: Event) -> None:
        for chunk in event.chunks if isinstance(event, Relayed) else ():
            self._usage = chunk.pop("usage", None) or self._usage
            for choice in chunk.pop("choices", None) or ():
                index = choice.pop("index", None) or 0
                delta = choice.pop("delta", None) or choice.pop("message", None) or {}
                if not _DECODED.issuperset(delta):
                    _gather(self._messages[index], {k: v for k, v in delta.items() if k not in _DECODED})
                _gather(self._choices[index], choice)
            self._top.update((key, value) for key, value in chunk.items() if value is not None)

    def finish(self, outcomes: Sequence[Outcome], account: dict[str, Any]) -> bytes:
        usage = usage_of(outcomes, self._usage, self.heard)
        model = next((o.model for o in outcomes if isinstance(o, Reply) and o.model), self._model)
        top = {key: value for key, value in self._top.items() if key not in _OF_ONE_CHUNK}
        choices = [self._choice(index, outcome) for index, outcome in enumerate(outcomes)]
        ours = {"object": _KIND, "choices": choices, "usage": usage, "reread": account}
        return dumps(envelope(_KIND, model) | top | ours)

    def _choice(self, index: int, outcome: Outcome) -> dict[str, Any]:
        message = (outcome if isinstance(outcome, Reply) else Reply("")).message
        message |= self._messages[index]
        if message.get("tool_calls") and not message["content"]:
            message["content"] = None
        gathered = self._choices[index]
        finish = finish_reason(outcome, gathered.get("finish_reason"))
        return {"index": index, "logprobs": None, **gathered, "message": message, "finish_reason": finish}


def _gather(whole: dict[str, Any], piece: Mapping[str, Any]) -> None:
    """Lists grow, as log probabilities do, and objects merge. Of other values the last one stands."""
    for key, value in piece.items():
        known = whole.get(key)
        if isinstance(value, dict):
            whole[key] = known if isinstance(known, dict) else {}
            _gather(whole[key], value)
        elif isinstance(value, list):
            whole[key] = known if isinstance(known, list) else []
            whole[key] += value
        elif key in _GROWING and isinstance(value, str) and isinstance(known, str):
            whole[key] += value
        elif value is not None or key not in whole:
            whole[key] = value
