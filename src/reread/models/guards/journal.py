"""Record each finished call, and replay it instead of paying for it again."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Protocol

from reread.errors import ModelError
from reread.models.profile import Profile
from reread.models.protocol import Ended, Event, Failed, Model, Outcome, Reply, Request, Restart, Wrapper
from reread.models.usage import Usage
from reread.support.json_text import digest, dumps, loads


class Journal(Protocol):
    """A store of outcomes, which decides for itself which ones to keep."""

    def get(self, key: str) -> Outcome | None: ...

    def put(self, key: str, outcome: Outcome, request: Request) -> None: ...


class Journaled(Wrapper):
    """A call is known by its model, prompt, fields and sample number.

    Output limits and the trace cap are left out, so that a higher spending cap still finds the finished
    calls. A journal is therefore scoped to one job, or one run, with fixed settings.
    """

    def __init__(self, inner: Model, journal: Journal) -> None:
        super().__init__(inner)
        self._journal = journal
        self._running: dict[str, asyncio.Event] = {}

    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        keys = call_keys(self.profile, request)
        # Two settings of one evaluation may need the same call at once. The second waits, then replays.
        while twin := next((self._running[key] for key in keys.values() if key in self._running), None):
            await twin.wait()
        ended = asyncio.Event()
        self._running.update(dict.fromkeys(keys.values(), ended))
        # Samples of one request that have finished while the others run. Ctrl-C must not lose them.
        early: dict[int, Reply] = {}
        try:
            unfinished = []
            for sample, key in keys.items():
                if (stored := self._journal.get(key)) is None:
                    unfinished.append(sample)
                else:
                    yield replace(stored, replayed=True) if isinstance(stored, Reply) else stored
            if not unfinished:
                return
            async with aclosing(self.inner.stream(replace(request, samples=tuple(unfinished)))) as events:
                async for event in events:
                    if isinstance(event, Ended) and event.reply:
                        early[event.sample] = event.reply
                    elif isinstance(event, Reply | Failed | Restart):
                        early.pop(event.sample, None)
                    if isinstance(event, Reply | Failed):
                        self._journal.put(keys[event.sample], event, request)
                    yield event
        finally:
            for key in keys.values():
                del self._running[key]
            ended.set()
            for sample, reply in early.items():
                self._journal.put(keys[sample], reply, request)


@dataclass(frozen=True)
class _NoModel:
    profile: Profile

    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        for sample in request.samples:
            yield Failed(ModelError("The journal does not hold this call."), sample=sample)


def replay_only(profile: Profile, journal: Journal) -> Model:
    """Return a model that gives the journal's replies, and fails every other call at no cost."""
    return Journaled(_NoModel(profile), journal)


def call_keys(profile: Profile, request: Request) -> dict[int, str]:
    """Return the journal's key for each of the request's samples."""
    prompt = request.digest or digest(request.messages)
    identity = [profile.name, profile.effort, dict(profile.fields), dict(request.fields), prompt]
    budget = profile.max_thinking if request.max_thinking is None else request.max_thinking
    call = digest(identity if budget is None else [*identity, budget])
    return {sample: f"{call}:{sample}" for sample in request.samples}


def encode_reply(reply: Reply) -> bytes:
    """Return a reply as it is stored. Journals and run folders need a new format version if a key changes."""
    # The message usually repeats the reasoning, and that long text is stored only once.
    repeats = [name for name, value in reply.fields.items() if reply.reasoning and value == reply.reasoning]
    stored = {
        "text": reply.text,
        "reasoning": reply.reasoning,
        "finish": reply.finish,
        "usage": reply.usage.to_dict(),
        "fields": {name: value for name, value in reply.fields.items() if name not in repeats},
        "model": reply.model,
        "summarised": reply.summarised,
        "replayed": False,
        "sample": reply.sample,
        "repeats": repeats,
    }
    return dumps(stored)


def decode_reply(data: bytes) -> Reply:
    stored = loads(data)
    return Reply(
        text=stored["text"],
        reasoning=stored["reasoning"],
        finish=stored["finish"],
        usage=Usage(**stored["usage"]),
        fields=stored["fields"] | dict.fromkeys(stored["repeats"], stored["reasoning"]),
        model=stored["model"],
        summarised=stored["summarised"],
        sample=stored["sample"],
    )
