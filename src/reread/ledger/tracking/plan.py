"""Work out, with no call and no write, what is still to be read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from reread.documents import Document
from reread.errors import InputError
from reread.ledger.tracking import chunks
from reread.ledger.tracking.messages import chunk_messages
from reread.ledger.tracking.readings import DONE, Reading, Source, digest, relocate, uncovered
from reread.ledger.tracking.shelf import Kept, Known, Shelf
from reread.models.profile import Profile
from reread.models.tokens import estimate_messages, estimate_text
from reread.models.usage import Usage
from reread.prompts import Prompts, default_prompts
from reread.support.checks import check_count

Chunk = tuple[Source, Reading]


@dataclass(frozen=True)
class Tracking:
    """The settings of one run."""

    question: str = ""
    closing: str = ""  # an answer-format instruction
    focus: str | None = None  # None keeps the ledger's
    chunk_chars: int | None = None
    concurrency: int = 8
    fresh: bool = False
    sample: int = 0
    prompts: Prompts = field(default_factory=default_prompts)

    def __post_init__(self) -> None:
        check_count("chunk_chars", self.chunk_chars)
        check_count("concurrency", self.concurrency)


@dataclass(frozen=True)
class Plan:
    size: chunks.Size
    order: Sequence[int]  # every document of the ledger
    kept: Sequence[Kept]
    to_read: Sequence[Chunk]
    warnings: Sequence[str]

    @property
    def reused(self) -> int:
        return sum(reading.passes == DONE for document in self.kept for reading in document.readings)


def make_plan(shelf: Shelf, documents: Sequence[Document], profile: Profile, settings: Tracking) -> Plan:
    known = {document.id: document for document in shelf.documents()}
    sources, warnings = _identify(shelf, documents, list(known.values()))
    stored = {id: shelf.readings(id) for id in known}
    focus = _focus(settings, [stored.get(source.id, []) for source in sources], [*stored.values()])
    wording = "".join(settings.prompts[name] for name in ("track_rules", "track_reread")) + focus
    size = chunks.size_for(profile, estimate_text(wording), settings.chunk_chars)

    kept, to_read = [], []
    for source in sources:
        old = known.get(source.id)
        growth = len(source.text) - old.length if old else 0
        placed = list(relocate([] if settings.fresh else stored.get(source.id, []), source, growth))
        readings = [reading for reading, _ in placed]
        moved = {f.offset - shift: f.offset for reading, shift in placed if shift for f in reading.found}
        readings = sorted([*readings, *_new_chunks(source, readings, size, focus)], key=lambda r: r.start)
        kept.append(Kept(source, [reading for reading in readings if reading.passes], moved))
        to_read += [(source, reading) for reading in readings if reading.passes < DONE]
        if old and digest(source.text[: old.length]) != old.digest:
            warnings.append(f"{source.name} has changed. The events of its changed parts are replaced.")
    others = {reading.model for document in kept for reading in document.readings} - {profile.name, ""}
    if others:
        warnings.append(f"Reusing what {', '.join(sorted(others))} read. --fresh reads everything again.")
    return Plan(size, _order(list(known), [source.id for source in sources]), kept, to_read, warnings)


def estimate(plan: Plan, profile: Profile, settings: Tracking) -> tuple[int, Usage]:
    """The calls, and their tokens if each part held one update and the model did not reason."""
    calls = prompt = output = 0
    for source, chunk in plan.to_read:
        messages = chunk_messages(settings.prompts, source.text, chunk, "", retry=False)
        tokens = estimate_messages(messages, profile.digits_per_token)
        listed = chunks.UPDATE_TOKENS * sum(1 for _ in chunks.parts(source.text, chunk.start, chunk.end))
        calls += DONE - chunk.passes
        prompt += tokens if chunk.passes else 2 * tokens + listed
        output += chunks.UPDATE_TOKENS + (0 if chunk.passes else listed)
    if settings.question:
        calls, prompt = calls + 1, prompt + min(prompt or plan.size.answer_tokens, plan.size.answer_tokens)
    return calls, Usage(0, prompt, output, estimated=True)


def _new_chunks(source: Source, readings: list[Reading], size: chunks.Size, focus: str) -> Iterator[Reading]:
    for span in uncovered(readings, len(source.text)):
        for start, end in chunks.chunks(source.text, *span, size):
            chunk = Reading(start, end, focus=focus)
            yield chunk if source.text[start:end].strip() else replace(chunk, passes=DONE).sealed(source.text)


def _identify(
    shelf: Shelf, documents: Sequence[Document], known: list[Known]
) -> tuple[list[Source], list[str]]:
    """A document is known by its path. One that begins with all of a vanished document is that one, moved."""
    by_path = {old.path: old for old in known if old.path}
    paths = [shelf.relative(document.path) for document in documents]
    unclaimed = [
        old for old in known if not (old.path and (old.path in paths or (shelf.folder / old.path).exists()))
    ]
    names = {old.name for old in known}
    ids = {old.id for old in known}
    sources, warnings = [], []
    for document, path in zip(documents, paths, strict=True):
        if old := by_path.get(path):
            sources.append(Source(old.id, old.name, path, document.text))
            continue
        name = document.name.encode(errors="backslashreplace").decode()
        if old := next((o for o in unclaimed if digest(document.text[: o.length]) == o.digest), None):
            unclaimed.remove(old)
            names.discard(old.name)
            if name != old.name and old.path:
                warnings.append(
                    f"{name} continues {old.name}, which is gone, so it is taken to be that file."
                )
        # Not the next free number, which a run beside this one might give to another file.
        id = (
            old.id
            if old
            else next(n for n in count(int(digest(path or document.text)[:15], 16)) if n not in ids)
        )
        ids.add(id)
        name = f"{name} ({len(ids)})" if name in names else name
        names.add(name)
        sources.append(Source(id, name, path, document.text))
    return sources, warnings


def _order(known: list[int], given: list[int]) -> list[int]:
    """The documents given keep their order. A new one goes before the next known one given, else last."""
    groups: list[list[int]] = [[]]
    for id in given:
        groups[-1].append(id)
        if id in known:
            groups.append([])
    remaining = iter(groups)
    return [id for old in known for id in (next(remaining) if old in given else [old])] + next(remaining)


def _focus(settings: Tracking, given: list[list[Reading]], stored: list[list[Reading]]) -> str:
    earlier = next((readings[0].focus for readings in (*given, *stored) if readings), None)
    if settings.focus is None:
        return earlier or ""
    if any(given) and settings.focus.strip() != earlier and not settings.fresh:
        how = f"with the focus {earlier!r}" if earlier else "with no focus"
        raise InputError(
            f"This was read {how}. Drop --focus, use another ledger, or read again with --fresh."
        )
    return settings.focus.strip()
