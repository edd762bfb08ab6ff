"""Work out which chunks are still to be read. Planning makes no call and writes nothing."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from reread.documents import Document
from reread.documents.splitting import statement_spans
from reread.errors import InputError
from reread.ledger.tracking.chunk_result import ALL_PASSES, ChunkResult, Source, digest, relocate, uncovered
from reread.ledger.tracking.chunks import UPDATE_TOKENS, Limits, chunk_spans, limits_for
from reread.ledger.tracking.messages import chunk_messages
from reread.ledger.tracking.store import ChunkStore, ReusableChunks, StoredDocument
from reread.models.profile import Profile
from reread.models.tokens import estimate_messages, estimate_text
from reread.models.usage import Usage
from reread.prompts import Prompts, default_prompts
from reread.support.checks import check_count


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
        check_count("chunk_chars", self.chunk_chars)
        check_count("concurrency", self.concurrency)


class TrackPlan:
    """Compares the documents given with those stored, to find the chunks to reuse and those to read."""

    def __init__(
        self, store: ChunkStore, documents: Sequence[Document], profile: Profile, options: TrackOptions
    ) -> None:
        self.profile, self.options = profile, options
        self.warnings: list[str] = []
        self.reusable: list[ReusableChunks] = []
        self.to_read: list[tuple[Source, ChunkResult]] = []

        known = {document.id: document for document in store.documents()}
        stored = {id: store.chunks(id) for id in known}
        sources = list(self._identify(documents, list(known.values()), store.ledger.path.resolve().parent))
        self.documents = {source.name: given for source, given in zip(sources, documents, strict=True)}
        self.order = _order(list(known), [source.id for source in sources])
        self.focus = _focus(options, [stored.get(source.id, []) for source in sources], [*stored.values()])
        rules = options.prompts["track_rules"] + options.prompts["track_reread"] + self.focus
        self.limits: Limits = limits_for(profile, estimate_text(rules), options.chunk_chars)
        for source in sources:
            self._add(source, known.get(source.id), [] if options.fresh else stored.get(source.id, []))

        reused = [chunk for document in self.reusable for chunk in document.chunks]
        self.reused = sum(chunk.passes == ALL_PASSES for chunk in reused)
        if others := sorted({chunk.model for chunk in reused} - {profile.name, ""}):
            self.warnings.append(f"Reusing what {', '.join(others)} read. --fresh reads everything again.")

    def estimate(self) -> tuple[int, Usage]:
        """Count the calls, and their tokens if each statement has one update and there is no reasoning."""
        calls = prompt = output = 0
        for source, chunk in self.to_read:
            messages = chunk_messages(self.options.prompts, source.text, chunk, "", retry=False)
            tokens = estimate_messages(messages, self.profile.digits_per_token)
            listed = UPDATE_TOKENS * sum(1 for _ in statement_spans(source.text, chunk.start, chunk.end))
            calls += ALL_PASSES - chunk.passes
            prompt += tokens if chunk.passes else 2 * tokens + listed
            output += UPDATE_TOKENS + (0 if chunk.passes else listed)
        if self.options.question:
            calls += 1
            prompt += min(prompt or self.limits.answer_tokens, self.limits.answer_tokens)
        return calls, Usage(0, prompt, output, estimated=True)

    def _add(self, source: Source, old: StoredDocument | None, stored: list[ChunkResult]) -> None:
        text = source.text
        if old and not old.begins(text):
            self.warnings.append(f"{source.name} has changed. The events of its changed parts are replaced.")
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
        self.to_read += [(source, chunk) for chunk in chunks if chunk.passes < ALL_PASSES]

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
                    self.warnings.append(
                        f"{name} continues {old.name}, which is gone, so it is taken to be that file."
                    )
            else:
                id = int(digest(path or document.text)[:15], 16)
                while id in names:
                    id += 1
            names.pop(id, None)
            names[id] = f"{name} ({len(names) + 1})" if name in names.values() else name
            yield Source(names[id], document.text, path, id=id)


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
            f"This was read {how}. Drop --focus, use another ledger, or read again with --fresh."
        )
    return options.focus.strip()
