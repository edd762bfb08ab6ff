"""Have the model read each chunk, and then reread it with its first findings placed before it."""

from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from reread.errors import ModelError
from reread.ledger.tracking.chunk_result import ALL_PASSES, ChunkResult, Source, without_overlaps
from reread.ledger.tracking.chunks import middle
from reread.ledger.tracking.messages import chunk_messages, max_updates, output_fields, thinking_budget
from reread.ledger.tracking.names import Names
from reread.ledger.tracking.plan import READ, REREAD, TrackPlan
from reread.ledger.tracking.replies import CheckedUpdates, parse_reply
from reread.ledger.tracking.store import ChunkStore
from reread.models.protocol import Request
from reread.models.run import Event, Listener, Stage
from reread.selection.segments import SegmentReader
from reread.support.concurrency import all_of

Ask = Callable[[Stage, Request], Awaitable[str]]
"""It returns the text of a whole reply, or raises `ModelError`."""

_MAX_HALVINGS = 3
_MAX_FAILURES_IN_A_ROW = 4


class Reader:
    """Reads the chunks of a plan, and saves each pass as soon as it ends."""

    def __init__(self, ask: Ask, store: ChunkStore, plan: TrackPlan, emit: Listener) -> None:
        self._ask, self._store, self._plan, self._emit = ask, store, plan, emit
        self.refreshed = False  # whether the store holds the plan's documents yet
        self._names = Names(store.user_keys())
        reusable = {document.source.id: document.chunks for document in plan.reusable}
        for id in plan.order:
            self._names.learn(reusable[id] if id in reusable else store.chunks(id))
        self.segments = SegmentReader[tuple[Source, ChunkResult], ChunkResult](
            lambda pair: self._one_pass(*pair),
            lambda pair: self._halves(*pair),
            _MAX_HALVINGS,
            has_read=any(reusable.values()),
        )
        self._recent_halvings = deque([0, 0], maxlen=2)
        self._done = 0
        self._total = sum((c.end - c.start) * (ALL_PASSES - c.passes) for _, c in plan.to_read)

    async def read(self) -> None:
        """Read one new chunk at a time while new names appear, and then more and more at once."""
        unread = deque(pair for pair in self._plan.to_read if not pair[1].passes)
        read_once = deque(pair for pair in self._plan.to_read if pair[1].passes)
        concurrency = self._plan.options.concurrency
        limit, width = min(concurrency, self._plan.profile.slots or concurrency), 1
        while unread or read_once:
            known = len(self._names.keys)
            batch = [read_once.popleft() for _ in range(min(limit if unread else width, len(read_once)))]
            batch += [unread.popleft() for _ in range(min(width, limit - len(batch), len(unread)))]
            results = await all_of(self._advance(*pair) for pair in batch)
            for (source, _), chunks in zip(batch, results, strict=True):
                self._names.learn(chunks)
                read_once.extend((source, chunk) for chunk in chunks if chunk.passes < ALL_PASSES)
            if unread or read_once:
                self.segments.stop_after(_MAX_FAILURES_IN_A_ROW)
            width = 1 if unread and len(self._names.keys) > known else min(limit, 2 * width)
        if not self._plan.to_read:
            self._save()

    async def _advance(self, source: Source, chunk: ChunkResult) -> list[ChunkResult]:
        """Make one more pass over a chunk, in halves if it is too long. Return the parts that succeeded."""
        # If the latest chunks all had to be halved, this one is halved before a call is wasted on it.
        done = await self.segments.read((source, chunk), 0 if chunk.passes else min(self._recent_halvings))
        if done and not chunk.passes:
            self._recent_halvings.append(max(halvings for _, halvings in done))
        return [part for part, _ in done]

    def _halves(self, source: Source, chunk: ChunkResult) -> list[tuple[Source, ChunkResult]]:
        if (cut := middle(source.text, chunk.start, chunk.end)) is None:
            return []
        halves = chunk.between(chunk.start, cut), chunk.between(cut, chunk.end)
        if chunk.passes:
            self._save(*((source, half.with_fingerprint(source.text)) for half in halves))
        return [(source, half) for half in halves]

    async def _one_pass(self, source: Source, chunk: ChunkResult) -> ChunkResult:
        listed, wrong = await self._request_updates(source, chunk)
        new = CheckedUpdates(listed, source, chunk)
        # A list that reaches the schema's limit was cut short, unless it is mostly repeats or invalid.
        # A reread can finish a first pass that was cut short, but nothing follows the reread.
        if (
            chunk.passes
            and len(listed) == max_updates(self._plan.profile)
            and len(listed) < 2 * len(new.found)
        ):
            raise ModelError("The reply had no room for more updates. Raise `max_output`.", "truncated")
        wrong_ids = {id for id in wrong if type(id) is int}
        kept = without_overlaps(
            (old for id, old in enumerate(chunk.found, 1) if id not in wrong_ids), new.found
        )
        found = tuple(sorted([*kept, *new.found], key=lambda item: item.offset))
        if chunk.passes and new.refused and not found:
            raise ModelError(f"None of the updates listed could be used. {new.refused[0][1]}", "empty")
        refused = tuple(dict.fromkeys([*new.unmended(chunk.refused), *new.refused]))
        result = replace(chunk, passes=chunk.passes + 1, found=found, refused=refused)
        result = replace(result, model=self._plan.profile.name).with_fingerprint(source.text)
        self._save((source, result))
        self._done += chunk.end - chunk.start
        self._emit(Event("progress", f"tracking: {self._done * 100 // self._total}% read", READ.name))
        return result

    async def _request_updates(self, source: Source, chunk: ChunkResult) -> tuple[list[Any], list[Any]]:
        """A reply that is blank, or is not the JSON that was asked for, gets one more try."""
        profile, prompts = self._plan.profile, self._plan.options.prompts
        names = self._names.for_prompt(source.text[chunk.start : chunk.end], self._plan.limits.name_tokens)
        stage, fields = REREAD if chunk.passes else READ, output_fields(profile, chunk)
        max_thinking = thinking_budget(profile, source.text, chunk)
        for retry in (False, True):
            messages = chunk_messages(prompts, source.text, chunk, names, retry)
            request = Request(messages, fields=fields, max_thinking=max_thinking)
            try:
                if parsed := parse_reply(await self._ask(stage, request)):
                    return parsed
            except ModelError as error:
                if error.kind != "empty":
                    raise
        raise ModelError(f"{profile.name} twice replied without the JSON that was asked for.", "empty")

    def _save(self, *results: tuple[Source, ChunkResult]) -> None:
        """Outdated chunks are dropped only with the first new result, so a run that fails loses none."""
        with self._store.ledger.batch():
            if not self.refreshed:
                self._store.refresh(self._plan.order, self._plan.reusable)
            for source, chunk in results:
                self._store.save(source, chunk)
        self.refreshed = True
