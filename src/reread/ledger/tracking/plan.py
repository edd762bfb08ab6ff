"""Work out which chunks are still to be read. Planning makes no call and writes nothing."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, pairwise, product
from pathlib import Path
from statistics import fmean

from reread.documents import Document
from reread.documents.folders import name_order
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
from reread.ledger.tracking.chunks import (
    BATCH_EXAMPLES,
    REPEATS,
    UPDATE_TOKENS,
    Limits,
    Statement,
    in_chunks,
    limits_for,
    statements_in,
)
from reread.ledger.tracking.messages import Passage, Requests
from reread.ledger.tracking.store import ChunkStore, ReusableChunks, StoredDocument
from reread.models.options import Notify
from reread.models.planned import PlannedPass
from reread.models.profile import Profile
from reread.models.run import Stage
from reread.models.tokens import estimate_messages
from reread.prompts import Prompts, default_prompts
from reread.selection.line_shapes import Shape, Shapes
from reread.support.options import check_count, check_switches

READ, REREAD, ANSWER = Stage("chunk read"), Stage("chunk reread"), Stage("answer", final=True)
EXAMPLES = Stage("shape check")
_ROTATED = re.compile(r"(?<=\D)\.\d{1,2}(?:\.gz)?$")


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
        self.to_read: list[tuple[Source, ChunkResult, Sequence[Statement]]] = []

        documents = list(_oldest_log_first(list(_by_number(documents, warn)), warn))
        known = {document.id: document for document in store.documents()}
        stored = {id: store.chunks(id) for id in known}
        folder = store.ledger.path.resolve().parent
        sources = list(self._identify(documents, list(known.values()), folder))
        _refuse_edited_renames(sources, known, stored, folder)
        self.documents = {source.name: given for source, given in zip(sources, documents, strict=True)}
        self.order = _order(list(known), [source.id for source in sources])
        self.focus = _focus(options, [stored.get(source.id, []) for source in sources], [*stored.values()])
        self.requests = Requests(profile, options.prompts, self.focus)
        self.limits: Limits = limits_for(
            profile, estimate_messages(self.requests.opening(), 1), options.chunk_chars
        )
        for source in sources:
            self._add(source, known.get(source.id), [] if options.fresh else stored.get(source.id, []))
        self.statements = [each for _, _, statements in self.to_read for each in statements]

        reused = [chunk for document in self.reusable for chunk in document.chunks]
        self.reused = sum(chunk.passes == ALL_PASSES and not chunk.refused for chunk in reused)
        if others := sorted({chunk.model for chunk in reused} - {profile.name, ""}):
            self._warn(f"Reusing what {', '.join(others)} read. `fresh` reads everything again.")

    @cached_property
    def shapes(self) -> Shapes:
        return Shapes((each.text for each in self.statements), least_words=2)

    def passes(self) -> list[PlannedPass]:
        """List the calls, as if each statement has one update, and each repeated shape is confirmed."""
        sizes: defaultdict[Stage, list[tuple[int, int]]] = defaultdict(list)
        seen, per_call = Counter[Shape](), self.limits.statements_per_call
        for source, _, statements in self.to_read:
            read, examples = [], []
            for each in statements:
                seen[shape := self.shapes.of(each.text)] += 1
                if shape.count < REPEATS or seen[shape] <= min(per_call, BATCH_EXAMPLES):
                    read.append(each)
                if shape.count >= REPEATS and seen[shape] == min(per_call, BATCH_EXAMPLES) + 1:
                    examples.append(each)
            for stage, due in (READ, read), (EXAMPLES, examples):
                for some in (due[at : at + per_call] for at in range(0, len(due), per_call)):
                    messages = self.requests.build(Passage(some, source.text, []), "", ()).messages
                    prompt = estimate_messages(messages, self.profile.digits_per_token)
                    sizes[stage].append((prompt, UPDATE_TOKENS * len(some)))
        if self.options.question:
            events = UPDATE_TOKENS * len(self.statements) or self.limits.answer_tokens
            sizes[ANSWER].append((min(events, self.limits.answer_tokens), UPDATE_TOKENS))
        planned = []
        for stage, calls in sizes.items():
            prompt, output = (round(fmean(tokens)) for tokens in zip(*calls, strict=True))
            misses = 1 if self.profile.slow else len(calls)
            planned.append(PlannedPass(stage.name, self.profile, len(calls), misses, prompt, output))
        return planned

    def _add(self, source: Source, old: StoredDocument | None, stored: list[ChunkResult]) -> None:
        text = source.text
        if old and not old.begins(text):
            self._warn(f"{source.name} has changed. The events of its changed parts are replaced.")
        placed = list(relocate(stored, source, growth=len(text) - old.length if old else 0))
        moved = {f.offset - shift: f.offset for chunk, shift in placed if shift for f in chunk.found}
        chunks = [chunk for chunk, _ in placed]
        # A chunk with a refused update is read again in each run, until that is mended.
        due: list[tuple[Source, ChunkResult, Sequence[Statement]]] = [
            (source, chunk, [*statements_in(source.id, text, chunk.start, chunk.end)])
            for chunk in chunks
            if chunk.refused or chunk.passes < ALL_PASSES
        ]
        for start, end in list(uncovered(chunks, len(text))):
            groups = [*in_chunks(text, [*statements_in(source.id, text, start, end)], self.limits)]
            if not groups:
                chunks.append(ChunkResult(start, end, ALL_PASSES, focus=self.focus).with_fingerprint(text))
            spans = pairwise([start, *(group[0].start for group in groups[1:]), end])
            due += [
                (source, ChunkResult(*span, focus=self.focus), g)
                for span, g in zip(spans, groups, strict=False)
            ]
        self.reusable.append(ReusableChunks(source, sorted(chunks, key=lambda chunk: chunk.start), moved))
        self.to_read += sorted(due, key=lambda each: each[1].start)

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
    """Refuse new text that is nearly a file that is gone, since only the user knows if it is that file."""
    given = {source.id for source in sources}
    left_out = [old for old in known.values() if old.id not in given]
    piped = [source for source in sources if not source.path and source.id not in known]
    for earlier, source in product(left_out, piped):
        if not earlier.path and resembles(stored[earlier.id], source.text):
            raise InputError(
                f"{source.name} is nearly the same as text that was piped in before, so updates might count "
                "twice. If it is that text, edited, use a new ledger. If it is another, track it as a file."
            )
    gone = [old for old in left_out if old.path and not (folder / old.path).exists()]
    new = {}
    for source in sources if gone else ():
        old = known.get(source.id)
        if text := source.text[old.length if old and old.begins(source.text) else 0 :]:
            new[source.name] = text
    new[" with ".join(new)] = "".join(new.values())  # The file may have been split.
    for old, (name, text) in product(gone, new.items()):
        if text and resembles(stored[old.id], text):
            raise InputError(
                f"{name} is nearly the same as {old.name}, which is gone, so updates might count twice. "
                f"If it is that file, track it once more as {old.name}, and rename it after that. "
                "If files were joined, split or renumbered, use a new ledger. "
                f"If it is another, put {old.name} back while you track it. An empty file will do."
            )


def _oldest_log_first(documents: Sequence[Document], warn: Notify) -> Iterator[Document]:
    """Put a log's rotated copies before it: app.log.2, app.log.1, app.log."""
    for log, group in groupby(documents, lambda each: _ROTATED.sub("", each.path)):
        given = list(group)
        by_age = sorted(given, key=lambda each: -int(re.sub(r"\D", "", each.path[len(log) :]) or 0))
        if given != by_age and (log.endswith("log") or not _ROTATED.search(by_age[-1].path)):
            given = by_age
            warn(f"These are rotated logs, so they are applied from {given[0].name} to {given[-1].name}.")
        yield from given


def _by_number(documents: Sequence[Document], warn: Notify) -> Iterator[Document]:
    """Put numbered files in order where a shell has listed them as text, as in day1, day10, day2."""
    for _, group in groupby(documents, lambda each: re.sub(r"\d+", "0", each.path)):
        given = list(group)
        paths = [each.path for each in given]
        letters = [re.sub(r"\W", "", path) for path in paths]  # Many locales sort without punctuation.
        is_listing = paths == sorted(paths) or letters == sorted(letters)
        is_rotated = _ROTATED.search(paths[0]) and _ROTATED.sub("", paths[0]).endswith("log")
        if is_listing and not is_rotated and paths != sorted(paths, key=name_order):
            given.sort(key=lambda each: name_order(each.path))
            warn(
                f"The files came in a shell's order, and are applied by number, from {given[0].name} to "
                f"{given[-1].name}. To keep such an order, track them one at a time."
            )
        yield from given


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
