"""Make the ledger's events match the stored chunk results, with the fewest writes and corrections."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from reread.errors import InputError
from reread.ledger import log
from reread.ledger.fold import Fold, ReplayError
from reread.ledger.log import END, START
from reread.ledger.tracking.chunk_result import Found, uncovered, without_overlaps
from reread.ledger.tracking.chunks import CONTEXT_CHARS
from reread.ledger.tracking.names import merged_spellings, respell
from reread.ledger.tracking.result import TrackResult, UnappliedUpdate
from reread.ledger.tracking.store import ChunkStore, decode_update, encode_update
from reread.ledger.updates import Update
from reread.support.json_text import dumps, loads, whole_characters

SOURCE = re.compile(r'(?P<place>(?P<file>.*?):(?P<line>\d+)@(?P<offset>\d+)) "(?P<quote>.*)"', re.DOTALL)


class _TrackedEvent(NamedTuple):
    """An event as an earlier run wrote it. If the user has corrected it since, the correction stands."""

    position: str
    id: int
    source: str
    document: int
    start: int
    update_json: str


@dataclass
class _Statement:
    """An update that a document states. `_match` and `_dry_run` fill in the last three fields."""

    document: int
    start: int
    source: str
    update: Update
    event: _TrackedEvent | None = None  # the event that already records it
    before: _TrackedEvent | None = None  # the event that it must precede, if it is new
    error: str = ""  # why it cannot be applied

    @property
    def identity(self) -> tuple[int, int, str]:
        return self.document, self.start, dumps(encode_update(self.update)).decode()


def sync_events(store: ChunkStore, texts: Mapping[int, str]) -> TrackResult:
    """Apply the chunk results, and return the state with its counts. `texts` has this run's documents."""
    with store.transaction(write=True) as db:
        query = """SELECT position, event, tracked.source, document, start, what
            FROM tracked JOIN log ON log.id = event ORDER BY position"""
        tracked = [_TrackedEvent(*row) for row in db.execute(query)]
        statements = list(_statements(store, tracked, texts))
        _match(statements, tracked)
        steps = {step[0]: step for step in log.steps(db, START)}
        stale = {event.id for event in tracked} - {item.event.id for item in statements if item.event}
        _dry_run(statements, (step for id, step in steps.items() if id not in stale))

        added = [item for item in statements if not item.event and not item.error]
        kept = {item.event: item.source for item in statements if item.event and not item.error}
        dropped = [event.id for event in tracked if event not in kept]
        retracted = [id for id in dropped if id in steps]
        moved = {event.id: source for event, source in kept.items() if source != event.source}
        uncorrected = {
            id for (id,) in db.execute("SELECT event FROM tracked JOIN timeline USING (event, source)")
        }
        entries: list[dict[str, Any]] = [
            *(
                new.update.fields() | {"source": new.source, "before": new.before and new.before.id}
                for new in added
            ),
            *({"retract": id, "source": "track: the document no longer states this"} for id in retracted),
            *({"amend": id, "source": source} for id, source in moved.items() if id in uncorrected),
        ]
        try:
            ids = store.ledger.commit(entries).ids
        except InputError as error:
            error.add_note("What was read is kept. Run track again once that event is corrected.")
            raise
        db.executemany("DELETE FROM tracked WHERE event = ?", ((id,) for id in dropped))
        db.executemany("UPDATE tracked SET source = ?2 WHERE event = ?1", moved.items())
        rows = ((id, *item.identity, item.source) for id, item in zip(ids, added, strict=False))
        db.executemany("INSERT INTO tracked VALUES (?, ?, ?, ?, ?)", rows)
    # Deleting a key that was never set has the intended effect, so it is not reported.
    failed = [item for item in statements if item.error and item.update.op != "delete"]
    return TrackResult(
        state=store.ledger.state(),
        unplayed=[UnappliedUpdate(item.source, str(item.update), item.error) for item in failed],
        events=len(added) + sum(event.id in steps for event in kept),
        added=len(added),
        retracted=len(retracted),
    )


def _statements(
    store: ChunkStore, tracked: list[_TrackedEvent], texts: Mapping[int, str]
) -> Iterator[_Statement]:
    """Yield every update that the ledger's documents state, in order."""
    results = {document: store.chunks(document.id) for document in store.documents()}
    spellings = merged_spellings(
        store.user_keys(), [chunk for chunks in results.values() for chunk in chunks]
    )
    for document, chunks in results.items():
        stated = []
        found: list[Found] = []
        for chunk in chunks:
            # Two neighbours may both list a statement that crosses their boundary. The first one keeps it.
            found = without_overlaps((respell(item, spellings) for item in chunk.found), found)
            for offset, line, quote, update in found:
                source = f'{document.name}:{line}@{offset} "{_one_line(quote)}"'
                stated.append(_Statement(document.id, offset, source, update))
        # In a range that could not be read again, an old event is kept if its quotation is still there.
        starts = {item.start for item in stated}
        for start, end in uncovered(chunks, document.length):
            stated += (
                _Statement(old.document, old.start, old.source, decode_update(loads(old.update_json)))
                for old in tracked
                if old.document == document.id and start <= old.start < end and old.start not in starts
                if document.id not in texts or _is_still_stated(old, texts[document.id])
            )
        yield from sorted(stated, key=lambda item: item.start)


def _is_still_stated(event: _TrackedEvent, text: str) -> bool:
    quote = found["quote"] if (found := SOURCE.fullmatch(event.source)) else event.source
    return _one_line(text[event.start : event.start + len(quote) + CONTEXT_CHARS]).startswith(quote)


def _one_line(text: str) -> str:
    return whole_characters(" ".join(text.split()))


def _match(statements: list[_Statement], tracked: list[_TrackedEvent]) -> None:
    """Pair statements with existing events in the same order, and find the place of each new one."""
    candidates = defaultdict(list)
    for event in tracked:
        candidates[event.document, event.start, event.update_json].append(event)
    reached = START
    for item in statements:
        item.event = next((old for old in candidates.get(item.identity, ()) if old.position > reached), None)
        if item.event:
            reached = item.event.position
        elif (following := bisect_right(tracked, reached, key=lambda old: old.position)) < len(tracked):
            item.before = tracked[following]


def _dry_run(statements: list[_Statement], steps: Iterable[log.Step]) -> None:
    """Try the new timeline in memory and mark the updates that fail, so that they do not block the rest."""
    recorded = {item.event.id: item for item in statements if item.event}
    timeline: list[tuple[log.Step, _Statement | None]] = [
        ((0, item.before.position if item.before else END, *item.update), item)
        for item in statements
        if not item.event
    ]
    timeline += [(step, recorded.get(step[0])) for step in steps]
    fold = Fold()
    for step, item in sorted(timeline, key=lambda pair: pair[0][1]):
        try:
            fold.apply([step])
        except ReplayError as error:
            if item:  # Otherwise the event is the user's own, and the commit will be refused.
                item.error = error.reason
