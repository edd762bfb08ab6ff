"""Keep a failed request's first passes in memory, so that the client's retry does not pay for them again."""

import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from reread.models.protocol import Outcome, Reply, Request

_SECONDS_KEPT = 3600.0
_MOST_CHARS = 32_000_000

_Key = tuple[str, str]  # the caller, and the call's key in a journal


@dataclass
class UnusedPasses:
    """The paid first passes of requests that got no answer. Each goes to one retry by the same caller."""

    _replies: OrderedDict[_Key, tuple[float, Reply]] = field(default_factory=OrderedDict)
    _chars: int = 0

    @contextmanager
    def journal_for(self, owner: str) -> Iterator["RetryJournal"]:
        """Yield a journal for one request. Whatever it still holds at the end is kept for a retry."""
        journal = RetryJournal(self, owner)
        try:
            yield journal
        finally:
            for key, reply in journal.replies.items():
                self.take((owner, key))
                self._replies[owner, key] = time.monotonic(), reply
                self._chars += _size(reply)
            while self._chars > _MOST_CHARS:
                self.take(next(iter(self._replies)))

    def take(self, key: _Key) -> Reply | None:
        if key not in self._replies:
            return None
        kept_at, reply = self._replies.pop(key)
        self._chars -= _size(reply)
        return reply if time.monotonic() - kept_at < _SECONDS_KEPT else None


@dataclass
class RetryJournal:
    unused: UnusedPasses
    owner: str
    replies: dict[str, Reply] = field(default_factory=dict)

    def get(self, key: str) -> Outcome | None:
        if reply := self.unused.take((self.owner, key)):
            self.replies[key] = reply
        return reply

    def put(self, key: str, outcome: Outcome, request: Request) -> None:
        is_trace = isinstance(outcome, Reply) and request.purpose == "trace" and _size(outcome) > 0
        if isinstance(outcome, Reply) and not request.relay and (outcome.answer or is_trace):
            self.replies[key] = outcome


def _size(reply: Reply) -> int:
    return len(reply.text) + len(reply.reasoning)
