"""Make the ledger's events match the stored readings, with as few writes and corrections as will do."""

import re
import sqlite3
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from reread.errors import InputError
from reread.ledger import log
from reread.ledger.database import END, START
from reread.ledger.fold import Fold, ReplayError
from reread.ledger.tracking.chunks import CONTEXT_CHARS, Span
from reread.ledger.tracking.names import spellings
from reread.ledger.tracking.readings import Found, uncovered, unrivalled
from reread.ledger.tracking.shelf import Known, Shelf
from reread.ledger.updates import Update
from reread.support.json_text import dumps, loads, whole_characters

SOURCE = re.compile(r'(?P<place>(?P<file>.*?):(?P<line>\d+)@(?P<offset>\d+)) "(?P<quote>.*)"', re.DOTALL)


class Wanted(NamedTuple):
    """An event that the readings call for."""

    document: int
    start: int
    what: str
    source: str
    update: Update


class Written(NamedTuple):
    """An event that an earlier run wrote. The user may have corrected it since, and that stands."""

    position: str
    event: int
    source: str


@dataclass(frozen=True)
class Unplayed:
    """An update that was found but needs a value that is not there."""

    source: str
    update: str
    reason: str

    def __str__(self) -> str:
        return f"{self.source}: cannot {self.update}: {self.reason}"


@dataclass(frozen=True)
class Applied:
    events: int  # that the documents now have in the ledger
    added: int
    retracted: int
    unplayed: list[Unplayed]


def apply_readings(shelf: Shelf, texts: Mapping[int, str]) -> Applied:
    """`texts` holds the documents that this run was given, by id."""
    with shelf.transaction(write=True) as db:
        steps = {step[0]: step for step in log.steps(db, START)}
        matched, new, stale = _match(db, list(_wanted(shelf, texts)))
        retracted = [event for event in stale if event in steps]
        for event in retracted:
            del steps[event]
        playable, broken, unplayed = _rehearse(steps, matched, new)
        retracted += broken
        gone = {*stale, *broken}
        moved = [(item.source, old.event) for old, item in matched if old.source != item.source]
        uncorrected = {
            event for (event,) in db.execute("SELECT event FROM tracked JOIN timeline USING (event, source)")
        }
        entries: list[dict[str, Any]] = [
            *(item.update.fields() | {"source": item.source, "before": id} for item, id in playable),
            *({"retract": event, "source": "track: the document reads otherwise now"} for event in retracted),
            *(
                {"amend": id, "source": source}
                for source, id in moved
                if id in uncorrected and id not in gone
            ),
        ]
        try:
            ids = shelf.ledger.commit(entries).ids
        except InputError as error:
            error.add_note("What was read is kept. Run track again once that event is corrected.")
            raise
        db.executemany("DELETE FROM tracked WHERE event = ?", ((event,) for event in gone))
        db.executemany("UPDATE tracked SET source = ? WHERE event = ?", moved)
        rows = ((id, *item[:4]) for id, (item, _) in zip(ids, playable, strict=False))
        db.executemany("INSERT INTO tracked VALUES (?, ?, ?, ?, ?)", rows)
    standing = sum(old.event in steps for old, _ in matched) - len(broken)
    return Applied(standing + len(playable), len(playable), len(retracted), unplayed)


def _wanted(shelf: Shelf, texts: Mapping[int, str]) -> Iterator[Wanted]:
    readings = {document: shelf.readings(document.id) for document in shelf.documents()}
    renamed = spellings(shelf.own_keys(), [reading for some in readings.values() for reading in some])
    for document, some in readings.items():
        found: list[Found] = []
        previous: list[Found] = []
        for reading in some:
            respelt = [item._replace(update=_respelt(item.update, renamed)) for item in reading.found]
            # Both neighbours may list a statement that crosses their boundary. It is the first one's.
            previous = unrivalled(respelt, previous)
            found += previous
        wanted = [_event_for(document, item) for item in found]
        listed = {item.start for item in wanted}
        for gap in uncovered(some, document.length):
            earlier = _still_stated(shelf, document.id, gap, texts.get(document.id))
            wanted += (item for item in earlier if item.start not in listed)
        yield from sorted(wanted, key=lambda item: item.start)


def _event_for(document: Known, item: Found) -> Wanted:
    source = f'{document.name}:{item.line}@{item.offset} "{_one_line(item.quote)}"'
    return Wanted(document.id, item.offset, dumps(item.update[:]).decode(), source, item.update)


def _still_stated(shelf: Shelf, document: int, gap: Span, text: str | None) -> Iterator[Wanted]:
    """An earlier run's events in a range that could not be read again. They stand if their words do."""
    query = """SELECT start, what, tracked.source FROM tracked JOIN log ON log.id = event
        WHERE document = ? AND start >= ? AND start < ? ORDER BY position"""
    with shelf.transaction() as db:
        rows = db.execute(query, (document, *gap)).fetchall()
    for start, what, source in rows:
        quote = found["quote"] if (found := SOURCE.fullmatch(source)) else source
        if text is None or _one_line(text[start : start + len(quote) + CONTEXT_CHARS]).startswith(quote):
            yield Wanted(document, start, what, source, Update(*loads(what)))


def _one_line(text: str) -> str:
    return whole_characters(" ".join(text.split()))


def _respelt(update: Update, renamed: dict[str, str]) -> Update:
    from_key = update.from_key and renamed.get(update.from_key, update.from_key)
    return update._replace(key=renamed.get(update.key, update.key), from_key=from_key) if renamed else update


def _match(
    db: sqlite3.Connection, wanted: list[Wanted]
) -> tuple[list[tuple[Written, Wanted]], list[tuple[Wanted, Written | None]], list[int]]:
    """The events already in place; the new ones, each with the event it must precede; and the stale ids."""
    query = """SELECT position, event, tracked.source, document, start, what
        FROM tracked JOIN log ON log.id = event ORDER BY position"""
    written: list[Written] = []
    alike = defaultdict(list)
    for row in db.execute(query):
        written.append(Written(*row[:3]))
        alike[row[3:]].append(written[-1])
    matched, new, reached = [], [], START
    for item in wanted:
        if old := next((old for old in alike.get(item[:3], ()) if old.position > reached), None):
            matched.append((old, item))
            reached = old.position
        else:
            following = bisect_right(written, reached, key=lambda old: old.position)
            new.append((item, written[following] if following < len(written) else None))
    standing = {old.event for old, _ in matched}
    return matched, new, [old.event for old in written if old.event not in standing]


def _rehearse(
    steps: dict[int, log.Step],
    matched: list[tuple[Written, Wanted]],
    new: list[tuple[Wanted, Written | None]],
) -> tuple[list[tuple[Wanted, int | None]], list[int], list[Unplayed]]:
    """Play the timeline as it will be, so that an update that cannot be played costs only itself."""
    ours = {old.event: item for old, item in matched}
    timeline: list[tuple[str, log.Step, Wanted | None, int | None]] = [
        *(
            (old.position if old else END, (0, "", *item.update), item, old and old.event)
            for item, old in new
        ),
        *((step[1], step, ours.get(event), None) for event, step in steps.items()),
    ]
    fold, playable, broken, unplayed = Fold(), [], [], []
    for _, step, item, before in sorted(timeline, key=lambda entry: entry[0]):
        try:
            fold.play([step])
        except ReplayError as error:
            if item:  # else it is the user's own event, and the commit will refuse
                broken += [step[0]] if step[0] else []
                if error.update.op != "delete":  # what was never there is gone all the same
                    unplayed.append(Unplayed(item.source, str(error.update), error.reason))
        else:
            if item and not step[0]:
                playable.append((item, before))
    return playable, broken, unplayed
