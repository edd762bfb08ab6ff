"""Turn the markers of an answer into `[1]`, `[2]`, sentence by sentence, streamed or whole."""

import re
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from itertools import count, pairwise

from reread.citations.attribution import Match, Sources
from reread.citations.markers import MARKER_START, Marker, find_markers, sentence_ends
from reread.citations.sources import Citation
from reread.models.protocol import Event, Model, Reply, Request, Restart, Text, Wrapper
from reread.support.concurrency import in_thread

_LONG_SENTENCE_CHARS = 2000


@dataclass(frozen=True)
class Sentence:
    text: str  # with its markers renumbered
    words: str  # the same, with spaces in place of the markers
    cited: Sequence[int] = ()  # the passages that its markers now point at


class Renumberer:
    """Rewrites the markers of one answer, and keeps its citations. Its other words are never changed.

    The result is the same however the answer is cut into pieces.
    """

    def __init__(self, sources: Sources, question: str) -> None:
        self._sources, self._question = sources, question
        self._citations: dict[tuple[int, ...], Citation] = {}  # by their passages
        self._taken: set[int] = set()  # The answer's own `[3]` must not look like another source.
        self.removed: dict[str, str] = {}  # the reason for each marker that was removed
        self._unfinished, self._sent = "", 0

    @property
    def citations(self) -> list[Citation]:
        return list(self._citations.values())

    def feed(self, piece: str) -> str:
        """Take the next piece of the answer. A sentence is held back from its first marker to its end."""
        self._unfinished += piece
        if len(self._unfinished) > _LONG_SENTENCE_CHARS and "\n" not in piece:
            return ""
        *finished, self._unfinished = split_sentences(self._unfinished)
        safe = self._unfinished[: next(MARKER_START.finditer(self._unfinished)).start()]
        text = ("".join(self.rewrite(sentence).text for sentence in finished) + safe)[self._sent :]
        self._sent = len(safe)
        return text

    def finish(self) -> str:
        """Return what was held back."""
        return "".join(self.rewrite(each).text for each in split_sentences(self._unfinished))[self._sent :]

    def rewrite(self, sentence: str) -> Sentence:
        """Confirm or correct a sentence's markers. One that may be its own words stays as it is."""
        if not (markers := [*find_markers(sentence)]):
            return Sentence(sentence, sentence)
        pointed = {marker: self._runs(marker) for marker in markers}
        words = _replaced(sentence, markers, lambda marker: " " * (marker.end - marker.start))
        hints = [number for runs in pointed.values() for run in runs for number in run]
        match = Match(self._sources, words, self._question, hints)
        self._taken |= {int(m.label) for m in markers if m.kind == "bare" and m.label.isdecimal()}
        allowed = {m: [*filter(match.allows, runs)] for m, runs in pointed.items() if m.kind != "bare"}
        cited = [number for runs in allowed.values() for run in runs for number in run]
        new: dict[Marker, str] = {}
        listed, end = set[int](), -1  # the citations in the markers just before this one
        for marker, runs in allowed.items():
            if marker.kind == "named" and (not runs or runs != pointed[marker]):
                continue
            if not pointed[marker] and self._is_quoted(marker):
                continue
            if runs != pointed[marker]:
                corrections = [number for number in match.sources if number not in cited]
                corrections = corrections or ([] if runs else match.sources[:1])
                runs, cited = [*runs, *([number] for number in corrections)], [*cited, *corrections]
            self._note_removed(marker, is_matched=bool(cited))
            listed, end = listed if marker.start == end else set(), marker.end
            numbers = [n for n in dict.fromkeys(map(self.cite, runs)) if n not in listed]
            listed |= {*numbers}
            new[marker] = "".join(f"[{number}]" for number in numbers)
        # A bare number that code confirms becomes the number of its source, so the text need not change.
        for number in hints if not new else ():
            if match.confirms(number):
                self.cite([number], number)
                cited.append(number)
        text = _replaced(sentence, markers, lambda m: new.get(m, sentence[m.start : m.end]))
        blank = _replaced(sentence, markers, lambda m: " " * len(new.get(m, sentence[m.start : m.end])))
        return Sentence(text, blank, cited)

    def cite(self, run: Sequence[int], wanted: int | None = None) -> int:
        """Return the number of the citation that quotes a run of passages, and make one if there is none."""
        passages = self._sources.passages
        if known := [each for key, each in self._citations.items() if run[0] in key and run[-1] in key]:
            return known[0].number
        used = {each.number for each in self._citations.values()}
        if not wanted or wanted in used:
            wanted = next(number for number in count(1) if number not in used and number not in self._taken)
        (passage,) = passages.merged(run)
        self._citations[tuple(run)] = Citation.of(wanted, passage, passages.header(run[0]))
        return wanted

    def _runs(self, marker: Marker) -> list[list[int]]:
        """Return the runs of passages that a marker points at. Each lies within one page or file."""
        passages, texts, runs = self._sources.passages, self._sources.finder.texts, list[list[int]]()
        if marker.kind == "named" and self._is_quoted(marker):
            return []
        for numbers in marker.ranges:
            if not self._is_citable(numbers) or (marker.kind == "bare" and len(numbers) > 1):
                continue
            found = [number for number in numbers if number in texts]
            # A model cites a heading to mean the text under it, and the heading alone would show nothing.
            while found[-1] + 1 in texts and passages.is_heading_of_next(found[-1]):
                found.append(found[-1] + 1)
            starts = [found.index(passage.number) for passage in passages.merged(found)]
            runs += (found[start:end] for start, end in pairwise([*starts, len(found)]))
        return runs

    def _is_citable(self, numbers: range) -> bool:
        return numbers[0] in self._sources.finder.texts and numbers[-1] in self._sources.finder.texts

    def _is_quoted(self, marker: Marker) -> bool:
        """Whether the documents themselves have the marker's words, as a list of tickets has `#12`."""
        pattern = re.compile(rf"{re.escape(marker.label)}(?!\d)")
        return any(pattern.search(document.text) for document in self._sources.passages.documents)

    def _note_removed(self, marker: Marker, *, is_matched: bool) -> None:
        for numbers in marker.ranges:
            name = f"#{numbers[0]}" + (f"-{numbers[-1]}" if len(numbers) > 1 else "")
            if numbers[0] not in self._sources.shown or numbers[-1] not in self._sources.shown:
                self.removed[name] = "passages that the model was not shown"
            elif not self._is_citable(numbers):
                self.removed[name] = "the model's own words"
            elif not is_matched:
                self.removed[name] = "passages that do not have the words of its sentence"


class RenumberedStream(Wrapper):
    """Rewrites the markers in a model's text as it streams. The whole reply keeps the model's own."""

    def __init__(self, inner: Model, sources: Sources, question: str) -> None:
        super().__init__(inner)
        self._new_renumberer = partial(Renumberer, sources, question)

    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        samples: dict[int, Renumberer] = defaultdict(self._new_renumberer)
        async with aclosing(self.inner.stream(request)) as events:
            async for event in events:
                # Matching a sentence searches the whole input, which would stall the event loop.
                if isinstance(event, Text):
                    event = Text(
                        await in_thread(partial(samples[event.sample].feed, event.text)), event.sample
                    )
                elif isinstance(event, Restart):
                    samples.pop(event.sample, None)
                elif isinstance(event, Reply) and (rest := await in_thread(samples[event.sample].finish)):
                    yield Text(rest, event.sample)
                yield event


def split_sentences(text: str) -> list[str]:
    """Return the sentences, which join to the text. The last may be unfinished, or empty."""
    sentences, start = [], 0
    while end := next(sentence_ends(text[start:]), 0):
        sentences.append(text[start : (start := start + end)])
    return [*sentences, text[start:]]


def _replaced(sentence: str, markers: Sequence[Marker], new_text: Callable[[Marker], str]) -> str:
    """Replace each marker. One that leaves nothing takes the space before it too."""
    pieces, end = [], 0
    for marker in markers:
        before, text, end = sentence[end : marker.start], new_text(marker), marker.end
        pieces += [before if text or sentence.startswith("[", end) else before.removesuffix(" "), text]
    return "".join([*pieces, sentence[end:]])
