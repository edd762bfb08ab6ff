"""Spread calls over replicas of one model, keeping each prefix on the replica that has it cached."""

import hashlib
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from reread.models.protocol import Event, Failed, Model, Request, Wrapper
from reread.support.json_text import dumps

_SKIP_SECONDS = 15.0
_OPENING_CHARS = 4096
_DOCUMENT_CHARS = 32_000  # A shorter system message may be common to all of an app's requests.


class Replicas(Wrapper):
    """With rendezvous hashing, every process picks the same replica, and a failure moves few prefixes."""

    def __init__(self, replicas: Sequence[Model]) -> None:
        super().__init__(replicas[0])
        self._replicas = replicas
        self._dead_until: dict[str, float] = {}

    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        ranked = self._ranked(request)
        for replica in ranked:
            started = False
            async with aclosing(replica.stream(request)) as events:
                async for event in events:
                    if isinstance(event, Failed) and event.error.kind in ("connection", "server"):
                        self._dead_until[replica.profile.base_url] = time.monotonic() + _SKIP_SECONDS
                        # A failure that was paid for must reach the budget. Its retry takes another replica.
                        if not (started or event.usage.input or replica is ranked[-1]):
                            break
                    started = True
                    yield event
            if started:
                return

    def _ranked(self, request: Request) -> list[Model]:
        key = request.prefix.key.encode() if request.prefix else _routing_key(request)
        now = time.monotonic()

        def rank(replica: Model) -> tuple[bool, bytes]:
            url = replica.profile.base_url
            return self._dead_until.get(url, 0) > now, hashlib.sha256(url.encode() + key).digest()

        return sorted(self._replicas, key=rank)


def _routing_key(request: Request) -> bytes:
    """Return the text by which a request with no `prefix` is routed.

    It is the start of the first user message, which every later turn of a conversation shares, or of a
    document before it, which every question about that document shares.
    """
    for message in request.messages:
        content = message.get("content")
        data = dumps(content[:_DOCUMENT_CHARS] if isinstance(content, str) else content)
        if message.get("role") == "user":
            return data[:_OPENING_CHARS]
        if len(data) >= _DOCUMENT_CHARS:
            return data[:_DOCUMENT_CHARS]
    return b""
