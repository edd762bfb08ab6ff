"""Answer a question from the state and the events behind it, and check what the answer cites."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from reread.documents import Document
from reread.ledger import values
from reread.ledger.tracking.messages import paragraphs, tagged
from reread.ledger.tracking.names import closeness, words
from reread.ledger.tracking.plan import ANSWER, TrackPlan
from reread.ledger.tracking.reader import Ask
from reread.ledger.tracking.result import CitedEvent, TrackResult
from reread.ledger.tracking.store import ChunkStore
from reread.ledger.tracking.sync import SOURCE
from reread.ledger.updates import Update
from reread.models.options import Notify
from reread.models.protocol import Request
from reread.models.tokens import estimate_text
from reread.prompts import fill
from reread.support.json_text import whole_characters

_MAX_EVENTS = 200
_MAX_UNCITED = 10
_CITED_PLACE = re.compile(r":(\d+@\d+)")


async def answer_question(
    ask: Ask, store: ChunkStore, plan: TrackPlan, result: TrackResult, warn: Notify
) -> None:
    """Set the answer and the citations of `result`. A stored answer to the same prompt is reused."""
    if not result.events and not result.state:
        return  # There is nothing to answer from, which `TrackJob.check` reports.
    prompt, shown, closest = _build_prompt(store, plan, result, warn)
    key = f"{plan.profile.name}\n{prompt}"
    if plan.options.fresh or (answer := store.answer(key)) is None:
        answer = whole_characters(await ask(ANSWER, Request([{"role": "user", "content": prompt}])))
        store.save_answer(key, answer)
    cited = [event for event in shown if re.search(re.escape(event.place) + r"(?!\d)", answer)]
    real = {f"{event.line}@{event.offset}" for event in cited}
    if invented := [place for place in dict.fromkeys(_CITED_PLACE.findall(answer)) if place not in real]:
        warn(f"The answer cites places that hold no event that it was shown: {', '.join(invented)}.")
    result.answer = answer
    result.citations = [_located(event, plan.documents) for event in cited or closest[:_MAX_UNCITED]]


def _build_prompt(
    store: ChunkStore, plan: TrackPlan, result: TrackResult, warn: Notify
) -> tuple[str, list[CitedEvent], list[CitedEvent]]:
    """Return the prompt, the events that it shows, and the last writes of the keys nearest the question.

    If the ledger does not fit, the keys that share words with the question go first.
    """
    options, state, tokens = plan.options, result.state, plan.limits.answer_tokens
    asked = words(options.question) | set(options.question.casefold().split())
    with store.transaction() as db:
        keys = [key for (key,) in db.execute("SELECT DISTINCT key FROM timeline ORDER BY key")]
    score = {k: closeness(asked, words(k)) + closeness(asked, words(str(state.get(k, "")))) for k in keys}
    ranked = sorted(state, key=lambda key: -score.get(key, 0))
    lines = _fitting((f"{key} = {values.display(state[key])}" for key in ranked), tokens // 2)
    if len(lines) < len(state):
        warn(f"The answer leaves out {len(state) - len(lines):,} keys that did not fit its prompt.")
    events = list(
        _ranked_events(store, {key for key in keys if score[key]} or set(keys), ranked[: len(lines)])
    )
    room = tokens * 7 // 8 - estimate_text("\n".join(lines))
    fitting = events[: len(_fitting((str(event) for _, event in events), room))]
    shown = [event for _, event in sorted(fitting, key=lambda pair: pair[0])]

    def block(tag: str, listed: list[str], total: int) -> str:
        if len(listed) < total:
            listed = [*listed, fill(options.prompts["track_left_out"], count=total - len(listed))]
        return tagged(tag, "\n".join(listed))

    prompt = paragraphs(
        block("state", lines, len(state)),
        tagged("events", "\n".join(map(str, shown))),
        block("missing", _fitting(result.missing, tokens // 8), len(result.missing)),
        options.prompts["track_answer"],
        options.prompts["track_incomplete"] if result.missing else "",
        options.question,
        options.closing,
    )
    closest = min(len(lines), sum(bool(score.get(key)) for key in state) or len(state))
    return prompt, shown, [event for _, event in events[:closest]]


def _ranked_events(
    store: ChunkStore, relevant: set[str], shown: Sequence[str]
) -> Iterator[tuple[str, CitedEvent]]:
    """Yield events with their positions, the most useful first.

    The last writes of the relevant keys come first, then their past, and then the other keys' last writes.
    """
    columns = "position, event, source, op, key, value, from_key, modulus"
    last: dict[str, tuple[str, CitedEvent]] = {}
    past: list[tuple[str, CitedEvent]] = []
    waiting = set(shown[:_MAX_EVENTS])
    with store.transaction() as db:
        rows = db.execute(f"SELECT {columns} FROM timeline ORDER BY position DESC")
        for position, event, source, *fields in rows:
            update = Update(*fields)
            if update.key in relevant and update.from_key:
                relevant.add(update.from_key)
            if update.key in waiting:
                waiting.remove(update.key)
                last[update.key] = position, _cited_event(event, source, update)
            elif len(past) < _MAX_EVENTS and update.key in relevant:
                past.append((position, _cited_event(event, source, update)))
            elif len(past) == _MAX_EVENTS and not waiting:
                break
    yield from (last[key] for key in shown if key in last and key in relevant)
    yield from past
    yield from (last[key] for key in shown if key in last and key not in relevant)


def _cited_event(event: int, source: str, update: Update) -> CitedEvent:
    if found := SOURCE.fullmatch(source):
        place, file, line, offset, quote = found.groups()
        return CitedEvent(event, str(update), place, file, int(line), int(offset), quote)
    return CitedEvent(event, str(update), f"event {event}", quote=source)


def _located(event: CitedEvent, documents: dict[str, Document]) -> CitedEvent:
    """Add the page, sheet or message that states an event, if this run was given its document."""
    if event.file not in documents or event.offset is None:
        return event
    place = documents[event.file].place(event.offset)
    return replace(event, location=str(place)) if place.page or place.row or place.label else event


def _fitting(lines: Iterable[str], tokens: int) -> list[str]:
    kept = []
    for line in lines:
        if (tokens := tokens - estimate_text(line, 1) - 1) < 0:
            break
        kept.append(line)
    return kept
