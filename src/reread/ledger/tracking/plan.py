"""Work out which chunks are still to be read. Planning makes no call and writes nothing."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from statistics import fmean

from reread.documents import Document
from reread.documents.splitting import statement_spans
from reread.errors import InputError
from reread.ledger.tracking.chunk_result import (
    ALL_PASSES,
    ChunkResult,
    Source,
    digest,
    relocate,
    resembles,
    uncovered,
)
from reread.ledger.tracking.chunks import UPDATE_TOKENS, Limits, chunk_spans, limits_for
from reread.ledger.tracking.messages import chunk_messages
from reread.ledger.tracking.store import ChunkStore, ReusableChunks, StoredDocument
from reread.models.options import Notify
from reread.models.planned import PlannedPass
from reread.models.profile import Profile
from reread.models.run import Stage
from reread.models.tokens import estimate_messages, estimate_text
from reread.prompts import Prompts, default_prompts
from reread.support.options import check_count, check_switches

READ, REREAD, ANSWER = Stage("chunk read"), Stage("chunk reread"), Stage("answer", final=True)


@dataclass(frozen=True)
class TrackOptions:
    question: str = ""
    closing: str = ""  # an instruction about the answer's format
    focus: str | None = None  # None keeps the focus that the ledger was read with.
    chunk_chars: int | None = None
    concurrency: int = 8
    fresh: bool = False
    sample: int = 0
    prompts: Prompts = field(default_factory=default_prompts)

    def __post_init__(self) -> None:
        if not isinstance(self.focus, str | None):
            raise InputError(f"`focus` must be text, not {type(self.focus).__name__}.")
        check_switches(fresh=self.fresh)
        check_count("chunk_chars", self.chunk_chars)
        check_count("concurrency", self.concurrency)


class TrackPlan:
    """Compares the documents given with those stored, to find the chunks to reuse and those to read."""

    def __init__(
        self,
        store: ChunkStore,
        documents: Sequence[Document],
        profile: Profile,
        options: TrackOptions,
        warn: Notify = lambda warning: None,
    ) -> None:
        self.profile, self.options, self._warn = profile, options, warn
        self.reusable: list[ReusableChunks] = []
        self.to_read: list[tuple[Source, ChunkResult]] = []

        known = {document.id: document for document in store.documents()}
        stored = {id: store.chunks(id) for id in known}
        folder = store.ledger.path.resolve().parent
        sources = list(self._identify(documents, list(known.values()), folder))
        _refuse_edited_renames(sources, known, stored, folder)
        self.documents = {source.name: given for source, given in zip(sources, documents, strict=True)}
        self.order = _order(list(known), [source.id for source in sources])
        self.focus = _focus(options, [stored.get(source.id, []) for source in sources], [*stored.values()])
        rules = options.prompts["track_rules"] + options.prompts["track_reread"] + self.focus
        self.limits: Limits = limits_for(profile, estimate_text(rules), options.chunk_chars)
        for source in sources:
            self._add(source, known.get(source.id), [] if options.fresh else stored.get(source.id, []))

        reused = [chunk for document in self.reusable for chunk in document.chunks]
        self.reused = sum(chunk.passes == ALL_PASSES and not chunk.refused for chunk in reused)
        if others := sorted({chunk.model for chunk in reused} - {profile.name, ""}):
            self._warn(f"Reusing what {', '.join(others)} read. `fresh` reads everything again.")

    def passes(self) -> list[PlannedPass]:
        """List the calls, sized as if each statement has one update and the model does not reason."""
        sizes: defaultdict[Stage, list[tuple[int, int]]] = defaultdict(list)
        for source, chunk in self.to_read:
            messages = chunk_messages(self.options.prompts, source.text, chunk, "", retry=False)
            prompt = estimate_messages(messages, self.profile.digits_per_token)
            if not chunk.passes:
                listed = UPDATE_TOKENS * sum(1 for _ in statement_spans(source.text, chunk.start, chunk.end))
                sizes[READ].append((prompt, listed))
                prompt += listed
            sizes[REREAD].append((prompt, UPDATE_TOKENS))
        if self.options.question:
            read = sum(prompt for prompt, _ in sizes.get(REREAD, ())) or self.limits.answer_tokens
            sizes[ANSWER].append((min(read, self.limits.answer_tokens), UPDATE_TOKENS))
        planned = []
        for stage, calls in sizes.items():
            prompt, output = (round(fmean(tokens)) for tokens in zip(*calls, strict=True))
            planned.append(PlannedPass(stage.name, self.profile, len(calls), len(calls), prompt, output))
        return planned

    def _add(self, source: Source, old: StoredDocument | None, stored: list[ChunkResult]) -> None:
        text = source.text
        if old and not old.begins(text):
            self._warn(f"{source.name} has changed. The events of its changed parts are replaced.")
        placed = list(relocate(stored, source, growth=len(text) - old.length if old else 0))
        moved = {f.offset - shift: f.offset for chunk, shift in placed if shift for f in chunk.found}
        chunks = [chunk for chunk, _ in placed]
        for gap in list(uncovered(chunks, len(text))):
            for start, end in chunk_spans(text, *gap, self.limits):
                chunk = ChunkResult(start, end, focus=self.focus)
                is_blank = not text[start:end].strip()
                chunks.append(replace(chunk, passes=ALL_PASSES).with_fingerprint(text) if is_blank else chunk)
        chunks.sort(key=lambda chunk: chunk.start)
        self.reusable.append(ReusableChunks(source, [chunk for chunk in chunks if chunk.passes], moved))
        # A chunk with a refused update is reread once in each run, until that is mended.
        due = (replace(chunk, passes=1) if chunk.refused else chunk for chunk in chunks)
        self.to_read += [(source, chunk) for chunk in due if chunk.passes < ALL_PASSES]

    def _identify(
        self, documents: Sequence[Document], known: list[StoredDocument], folder: Path
    ) -> Iterator[Source]:
        """Match documents by path. One that begins with all of a vanished document is that one, renamed."""
        paths = [_relative_path(document.path, folder) for document in documents]
        by_path = {old.path: old for old in known if old.path}
        vanished = [old for old in known if not (old.path and (folder / old.path).exists())]
        vanished = [old for old in vanished if not (old.path and old.path in paths)]
        names = {old.id: old.name for old in known}
        for document, path in zip(documents, paths, strict=True):
            name = document.name.encode(errors="backslashreplace").decode()
            if old := by_path.get(path):
                id, name = old.id, old.name
            elif old := next((old for old in vanished if old.begins(document.text)), None):
                vanished.remove(old)
                id = old.id
                if name != old.name and old.path:
                    self._warn(f"{name} continues {old.name}, which is gone, so it is taken to be that file.")
            else:
                id = int(digest(path or document.text)[:15], 16)
                while id in names:
                    id += 1
            names.pop(id, None)
            names[id] = f"{name} ({len(names) + 1})" if name in names.values() else name
            yield Source(names[id], document.text, path, id=id)


def _refuse_edited_renames(
    sources: Sequence[Source],
    known: dict[int, StoredDocument],
    stored: dict[int, list[ChunkResult]],
    folder: Path,
) -> None:
    """Refuse a new file that is nearly one that is gone, since only the user knows if it is that file."""
    given = {source.id for source in sources}
    gone = [
        old for old in known.values() if old.id not in given and old.path and not (folder / old.path).exists()
    ]
    for old, new in product(gone, (source for source in sources if source.id not in known)):
        if resembles(stored[old.id], new.text):
            raise InputError(
                f"{new.name} is nearly the same as {old.name}, which is gone, so updates might count twice. "
                f"If it is that file, track it once more as {old.name}, and rename it after that. "
                f"If it is another, put {old.name} back while you track it. An empty file will do."
            )


def _relative_path(path: str, folder: Path) -> str:
    if not path or not Path(path).is_file():
        return ""
    try:
        relative = os.path.relpath(Path(path).resolve(), folder)
    except ValueError:  # The file is on another drive.
        relative = str(Path(path).resolve())
    return relative.encode(errors="backslashreplace").decode()


def _order(known: list[int], given: list[int]) -> list[int]:
    """The documents given keep their order. A new one goes before the next known one given, or else last."""
    groups: list[list[int]] = [[]]
    for id in given:
        groups[-1].append(id)
        if id in known:
            groups.append([])
    remaining = iter(groups)
    return [id for old in known for id in (next(remaining) if old in given else [old])] + next(remaining)


def _focus(options: TrackOptions, given: list[list[ChunkResult]], stored: list[list[ChunkResult]]) -> str:
    earlier = next((chunks[0].focus for chunks in (*given, *stored) if chunks), "")
    if options.focus is None:
        return earlier
    if any(given) and options.focus.strip() != earlier and not options.fresh:
        how = f"with the focus {earlier!r}" if earlier else "with no focus"
        raise InputError(
            f"This was read {how}. Drop `focus`, use another ledger, or read again with `fresh`."
        )
    return options.focus.strip()
