"""Put the state and the events behind it before the model, and check what it cites."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from reread.ledger import values
from reread.ledger.tracking.messages import paragraphs, tagged
from reread.ledger.tracking.names import words
from reread.ledger.tracking.plan import Tracking
from reread.ledger.tracking.shelf import Shelf
from reread.ledger.tracking.sync import SOURCE
from reread.ledger.updates import Update
from reread.models.tokens import estimate_text
from reread.prompts import fill

_MOST_EVENTS = 200
_MOST_UNCITED = 10
_CITED = re.compile(r":\d+@\d+")


@dataclass(frozen=True)
class Citation:
    """An event, and where it is stated. One that no document states has no file."""

    event: int
    update: str
    place: str
    file: str | None = None
    line: int | None = None
    offset: int | None = None
    quote: str = ""

    def __str__(self) -> str:
        return f"[{self.place}] {self.update}" + (f': "{self.quote}"' if self.quote else "")


@dataclass(frozen=True)
class Briefing:
    prompt: str
    offered: Sequence[Citation]
    behind: Sequence[Citation]  # the events that last wrote the keys closest to the question
    keys_left_out: int

    def citations(self, answer: str) -> tuple[list[Citation], list[str]]:
        """The events that `answer` cites, or else those behind it; and the places that it made up."""
        cited = [c for c in self.offered if re.search(re.escape(c.place) + r"(?!\d)", answer)]
        real = {f":{c.line}@{c.offset}" for c in cited}
        invented = [place[1:] for place in dict.fromkeys(_CITED.findall(answer)) if place not in real]
        return cited or list(self.behind[:_MOST_UNCITED]), invented


def brief(shelf: Shelf, settings: Tracking, missing: Sequence[str], tokens: int) -> Briefing:
    """Where not all of the ledger fits, what shares words with the question goes first."""
    prompts, asked = settings.prompts, words(settings.question) | set(settings.question.casefold().split())
    with shelf.transaction() as db:
        state = shelf.ledger.state()
        keys = [key for (key,) in db.execute("SELECT DISTINCT key FROM timeline ORDER BY key")]
        score = {key: _closeness(asked, key) + _closeness(asked, str(state.get(key, ""))) for key in keys}
        ranked = sorted(state, key=lambda key: -score[key])
        lines = _fitting((f"{key} = {values.display(state[key])}" for key in ranked), tokens // 2)
        events = list(_recent(shelf, {key for key in keys if score[key]} or set(keys), ranked[: len(lines)]))
    room = tokens * 7 // 8 - estimate_text("\n".join(lines))
    fitting = events[: len(_fitting((str(event) for _, event in events), room))]
    offered = [event for _, event in sorted(fitting, key=lambda pair: pair[0])]
    gaps = _fitting(missing, tokens // 8)

    def block(tag: str, shown: Sequence[str], count: int) -> str:
        rest = [fill(prompts["track_left_out"], count=count - len(shown))] * (count > len(shown))
        return tagged(tag, "\n".join([*shown, *rest]))

    prompt = paragraphs(
        block("state", lines, len(state)),
        tagged("events", "\n".join(map(str, offered))),
        block("missing", gaps, len(missing)),
        prompts["track_answer"],
        prompts["track_incomplete"] if missing else "",
        settings.question,
        settings.closing,
    )
    closest = [key for key in ranked if score[key]] or ranked
    behind = [event for _, event in events[: min(len(closest), len(lines))]]
    return Briefing(prompt, offered, behind, len(state) - len(lines))


def _recent(shelf: Shelf, relevant: set[str], shown: Sequence[str]) -> Iterator[tuple[str, Citation]]:
    """With their positions: the last write of each key shown, then the relevant keys' past, latest first."""
    columns = "position, event, source, op, key, value, from_key, modulus"
    last: dict[str, tuple[str, Citation]] = {}
    past: list[tuple[str, Citation]] = []
    waiting = set(shown[:_MOST_EVENTS])
    with shelf.transaction() as db:
        for position, event, source, *fields in db.execute(
            f"SELECT {columns} FROM timeline ORDER BY position DESC"
        ):
            update = Update(*fields)
            if update.key in relevant and update.from_key:
                relevant.add(update.from_key)
            if update.key in waiting:
                waiting.remove(update.key)
                last[update.key] = position, _citation(event, source, update)
            elif len(past) < _MOST_EVENTS and update.key in relevant:
                past.append((position, _citation(event, source, update)))
            elif len(past) == _MOST_EVENTS and not waiting:
                break
    yield from (last[key] for key in shown if key in last and key in relevant)
    yield from past
    yield from (last[key] for key in shown if key in last and key not in relevant)


def _citation(event: int, source: str, update: Update) -> Citation:
    if found := SOURCE.fullmatch(source):
        place, file, line, offset, quote = found.groups()
        return Citation(event, str(update), place, file, int(line), int(offset), quote)
    return Citation(event, str(update), f"event {event}", quote=source)


def _closeness(asked: frozenset[str], name: str) -> float:
    own = words(name)
    return len(own & asked) / len(own) if own else 0


def _fitting(lines: Iterable[str], tokens: int) -> list[str]:
    kept = []
    for line in lines:
        if (tokens := tokens - estimate_text(line, 1) - 1) < 0:
            break
        kept.append(line)
    return kept
