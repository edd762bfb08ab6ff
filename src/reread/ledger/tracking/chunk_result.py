"""What the model found in one chunk, and how to find that chunk again in a file that has changed."""

import hashlib
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from typing import NamedTuple

from reread.documents import Document
from reread.documents.splitting import last_complete_statement_end
from reread.ledger.tracking.chunks import CONTEXT_CHARS, Span, is_log
from reread.ledger.updates import Update

ALL_PASSES = 2  # After one pass, the statements that a reply left out are still to be asked about.
_HEAD_CHARS = 80
_MAX_CANDIDATES = 100  # places at which to look for a chunk that has moved
_DRIFT, _MOST_EDITS, _ALIKE = 2000, 2, 0.8  # how far a file may differ from another that it resembles


@dataclass(frozen=True)
class Source(Document):
    """A document under its id, name and path in the ledger. Its lines are those of the extracted text."""

    id: int = 0

    def line(self, offset: int) -> int:
        return self.place(offset).line or 1


class Found(NamedTuple):
    """An update, and the words of the document that state it."""

    offset: int
    line: int
    quote: str
    update: Update

    @property
    def end(self) -> int:
        return self.offset + len(self.quote)


@dataclass(frozen=True)
class ChunkResult:
    """The characters from `start` up to `end`, and what the passes so far have found in them."""

    start: int
    end: int
    passes: int = 0
    found: tuple[Found, ...] = ()
    refused: tuple[tuple[str, str], ...] = ()  # what the model listed, and why it was not accepted
    model: str = ""
    focus: str = ""
    head: str = ""  # the first characters, by which to search for a chunk that has moved
    digest: str = ""  # covers the chunk and the context before it
    was_last: bool = False

    def with_fingerprint(self, text: str) -> "ChunkResult":
        head = text[self.start : min(self.end, self.start + _HEAD_CHARS)]
        return replace(self, head=head, digest=self._digest(text, 0), was_last=self.end == len(text))

    def between(self, start: int, end: int) -> "ChunkResult":
        """Return a part of the chunk. A quotation that begins before the chunk goes with its first part."""
        found = tuple(item for item in self.found if start <= max(item.offset, self.start) < end)
        refused = self.refused if start == self.start else ()
        return replace(self, start=start, end=end, found=found, refused=refused)

    def find_shift(self, text: str, after: int, likely: Sequence[int]) -> int | None:
        """Return how far the unchanged chunk has moved in `text`, or None if it is not there."""
        for shift in likely:
            if self.start + shift >= after and self._matches(text, shift):
                return shift
        for _ in range(_MAX_CANDIDATES):
            if (start := text.find(self.head, after)) < 0:
                break
            if self._matches(text, start - self.start):
                return start - self.start
            after = start + 1
        return None

    def _matches(self, text: str, shift: int) -> bool:
        return (
            text.startswith(self.head, self.start + shift)
            and self._digest(text, shift) == self.digest
            and all(text.startswith(item.quote, item.offset + shift) for item in self.found)
        )

    def _digest(self, text: str, shift: int) -> str:
        return digest(text[max(0, self.start + shift - CONTEXT_CHARS) : self.end + shift])


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def relocate(chunks: Sequence[ChunkResult], source: Source, growth: int) -> Iterator[tuple[ChunkResult, int]]:
    """Yield the chunks that are unchanged, at their new offsets, each with how far it has moved."""
    text, covered, shift = source.text, 0, 0
    for old in chunks:
        if (found_shift := old.find_shift(text, covered, likely=(shift, growth))) is None:
            continue
        shift = found_shift
        found = (f._replace(offset=f.offset + shift, line=source.line(f.offset + shift)) for f in old.found)
        new = replace(old, start=old.start + shift, end=old.end + shift, found=tuple(found))
        if old.was_last and new.end < len(text):
            whole = last_complete_statement_end(text, new.start, new.end)
            if is_log(text, new.end):  # Only a line break ends a statement there.
                whole = max(text.rfind(end, 0, new.end + 1) for end in "\r\n") + 1
            whole = min(whole, new.end, *(item.offset for item in new.found if item.end > whole))
            new = new.between(new.start, max(new.start, whole))
        if new.start < new.end:
            covered = new.end
            yield new.with_fingerprint(text), shift


def resembles(chunks: Sequence[ChunkResult], text: str) -> bool:
    """Whether nearly all that is stored of some chunks stands in `text`, at about the same places."""
    pieces = sorted(
        {(c.start, c.head) for c in chunks} | {(f.offset, f.quote) for c in chunks for f in c.found}
    )
    shift, moved_or_same, edited = 0, 0, 0
    for offset, piece in pieces:
        at = max(0, offset + shift)
        near = (
            at
            if text.startswith(piece, at)
            else text.find(piece, max(0, at - _DRIFT), at + len(piece) + _DRIFT)
        )
        if near >= 0:
            shift, moved_or_same = near - offset, moved_or_same + 1
        elif edited < _MOST_EDITS:
            edited += SequenceMatcher(None, piece, text[at : at + len(piece)]).ratio() >= _ALIKE
    return bool(pieces) and moved_or_same + edited >= _ALIKE * len(pieces)


def uncovered(chunks: Sequence[ChunkResult], length: int) -> Iterator[Span]:
    """Yield the ranges of a text that lie in none of `chunks`, which are in order."""
    start = 0
    for chunk in (*chunks, ChunkResult(length, length)):
        if start < chunk.start:
            yield start, chunk.start
        start = max(start, chunk.end)


def without_overlaps(items: Iterable[Found], others: Sequence[Found]) -> list[Found]:
    """Drop each item whose quotation overlaps that of one of `others` (in text order) with the same key."""
    starts, longest = [other.offset for other in others], max((len(o.quote) for o in others), default=0)

    def overlaps(item: Found) -> bool:
        near = others[bisect_left(starts, item.offset - longest) : bisect_left(starts, item.end)]
        return any(other.update.key == item.update.key and item.offset < other.end for other in near)

    return [item for item in items if not overlaps(item)]
