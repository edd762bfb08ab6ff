"""Go through the chunks in order. Code reads the statements whose shape is known, and the model the rest."""

import asyncio
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace

from reread.errors import ModelError
from reread.ledger.tracking.chunk_result import ALL_PASSES, ChunkResult, Found, Source
from reread.ledger.tracking.chunks import BATCH_EXAMPLES, Statement
from reread.ledger.tracking.messages import Passage
from reread.ledger.tracking.names import Names
from reread.ledger.tracking.plan import EXAMPLES, READ, REREAD, TrackPlan
from reread.ledger.tracking.readings import Readings
from reread.ledger.tracking.replies import Refusals, parse_reply
from reread.ledger.tracking.store import ChunkStore
from reread.models.protocol import Message, Request
from reread.models.run import Event, Listener, Stage
from reread.selection.line_shapes import Shape
from reread.selection.segments import SegmentReader
from reread.support.concurrency import all_of

Ask = Callable[[Stage, Request], Awaitable[str]]
"""It returns the text of a whole reply, or raises `ModelError`."""

_MAX_HALVINGS = 3
_MAX_FAILURES_IN_A_ROW = 4


@dataclass(frozen=True)
class Part:
    """A chunk, or as much of it as one call reads. The parts of a chunk share one conversation."""

    source: Source
    chunk: ChunkResult
    statements: Sequence[Statement]
    turns: list[Message] = field(default_factory=list)
    refused: Refusals = ()

    def split_at(self, first: Statement) -> tuple["Part", "Part"]:
        at, chunk = self.statements.index(first), self.chunk
        return (
            replace(self, chunk=chunk.between(chunk.start, first.start), statements=self.statements[:at]),
            replace(self, chunk=chunk.between(first.start, chunk.end), statements=self.statements[at:]),
        )


class Reader:
    """Reads the chunks of a plan, and saves what each call found as soon as it ends."""

    def __init__(self, ask: Ask, store: ChunkStore, plan: TrackPlan, emit: Listener) -> None:
        self._ask, self._store, self._plan, self._emit = ask, store, plan, emit
        self.refreshed = False  # whether the store holds the plan's documents yet
        self._names = Names(store.user_keys(), are_chosen=bool(plan.focus))
        reusable = {document.source.id: document.chunks for document in plan.reusable}
        for id in plan.order:
            chunks = reusable[id] if id in reusable else store.chunks(id)
            self._names.learn(dict.fromkeys(found.update for chunk in chunks for found in chunk.found))
        self._readings = Readings(plan.statements, plan.shapes, self._names)
        self.segments = SegmentReader[Part, None](
            self._read_part, self._halves, _MAX_HALVINGS, has_read=any(reusable.values())
        )
        self._recent_halvings = deque([0, 0], maxlen=2)
        self._sampled: set[Shape] = set()
        self._parts: dict[Statement, Part] = {}  # where the model's readings are saved
        self._confirming = asyncio.Lock()

    async def read(self) -> None:
        """Read one chunk at a time while new names or shapes appear, and then more and more at once."""
        waiting, profile = deque(Part(*each) for each in self._plan.to_read), self._plan.profile
        concurrency = 1 if profile.slow else self._plan.options.concurrency
        limit, width = min(concurrency, profile.slots or concurrency), 1
        while waiting:
            batch: list[Part] = []
            by_code: list[Part] = []
            while waiting and len(batch) < width:
                part = waiting.popleft()
                (batch if self._readings.unread(part.statements) else by_code).append(part)
            if by_code:
                self._save(*by_code)
            known = len(self._names.keys) + len(self._readings.rules)
            await all_of(self._read_chunk(part) for part in batch)
            if waiting:
                self.segments.stop_after(_MAX_FAILURES_IN_A_ROW)
            is_settled = known == len(self._names.keys) + len(self._readings.rules)
            width = min(limit, 2 * width) if is_settled else 1
        if not self._plan.to_read:
            self._save()

    async def _read_chunk(self, rest: Part) -> None:
        while first := self._first_of_next_call(self._readings.unread(rest.statements)):
            part, rest = rest.split_at(first)
            await self._read_in_halves(part)
            self.segments.stop_after(_MAX_FAILURES_IN_A_ROW)
        await self._read_in_halves(rest)

    def _first_of_next_call(self, unread: Sequence[Statement]) -> Statement | None:
        """A slow model reads one statement a call. Others stop once they have enough of a new shape."""
        if self._plan.profile.slow:
            return unread[1] if unread[1:] else None
        counts = Counter[Shape]()
        for each in unread:
            counts[shape := self._plan.shapes.of(each.text)] += 1
            if counts[shape] > BATCH_EXAMPLES and shape not in self._sampled:
                self._sampled.update(counts)
                return each
        return None

    async def _read_in_halves(self, part: Part) -> None:
        # If the latest parts all had to be halved, this one is halved before a call is wasted on it.
        if done := await self.segments.read(part, min(self._recent_halvings)):
            self._recent_halvings.append(max(halvings for _, halvings in done))

    def _halves(self, part: Part) -> Sequence[Part]:
        unread = self._readings.unread(part.statements)
        return part.split_at(unread[len(unread) // 2]) if unread[1:] else ()

    async def _read_part(self, part: Part) -> None:
        """Have the model read what no rule covers. It is asked once more about what its reply left out."""
        asked = self._readings.unread(part.statements)
        refused = await self._request(READ, asked, part) if asked else ()
        if left := [each for each in asked if each not in self._readings.updates]:
            self._save(replace(part, refused=refused), passes=1)
            refused = await self._request(REREAD, left, part)
        self._save(part := replace(part, refused=refused))
        self._parts |= dict.fromkeys(asked, part)
        async with self._confirming:
            await self._confirm(asked)

    async def _confirm(self, asked: Sequence[Statement]) -> None:
        """Read further examples, without their context, until each shape is confirmed or given up."""
        while examples := self._readings.confirm(asked, self._plan.limits.statements_per_call):
            try:
                await self._request(EXAMPLES, examples)
            except ModelError as error:  # These statements are tried again in their own chunks.
                if error.fatal:
                    raise
                break
        if overruled := self._readings.take_overruled():
            self._save(*(self._parts[each] for each in overruled if each in self._parts))

    async def _request(
        self, stage: Stage, statements: Sequence[Statement], part: Part | None = None
    ) -> Refusals:
        """Record what the model reads. A reply that is not the JSON that was asked for gets one more try."""
        profile, limits = self._plan.profile, self._plan.limits
        passage = Passage(statements, part.source.text if part else "", part.turns if part else [])
        names = self._names.for_prompt(" ".join(each.text for each in statements), limits.name_tokens)
        usual = ["track_unlisted"] if stage == REREAD else []
        for notes in (usual, [*usual, "track_retry"]):
            request = self._plan.requests.build(passage, names, self._names.keys, notes)
            try:
                reply = await self._ask(stage, request)
            except ModelError as error:
                if error.kind != "empty":
                    raise
                continue
            if listed := parse_reply(reply, statements, " ".join([names, *passage.context()])):
                passage.turns[:] = [*request.messages, {"role": "assistant", "content": reply}]
                for each in statements:
                    if each in listed.read or not (stage == READ or listed.refused):
                        self._readings.record(each, listed.read.get(each, []), stage == EXAMPLES)
                return listed.refused
        raise ModelError(f"{profile.name} twice replied without the JSON that was asked for.", "empty")

    def _save(self, *parts: Part, passes: int = ALL_PASSES) -> None:
        """Outdated chunks are dropped only with the first new result, so a run that fails loses none."""
        with self._store.ledger.batch():
            if not self.refreshed:
                self._store.refresh(self._plan.order, self._plan.reusable)
            for part in parts:
                found = tuple(
                    Found(each.start, part.source.line(each.start), each.text, update)
                    for each in part.statements
                    for update in self._readings.updates.get(each, ())
                )
                chunk = replace(part.chunk, found=found, refused=part.refused, model=self._plan.profile.name)
                chunk = replace(chunk, passes=passes).with_fingerprint(part.source.text)
                self._store.save(part.source, chunk)
        self.refreshed = True
        done = len(self._readings.updates) * 100 // max(1, len(self._plan.statements))
        self._emit(Event("progress", f"tracking: {done}% read", READ.name))
