"""Match a sentence of an answer to the passages that hold its words. The model's markers are hints."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, cached_property, partial

from reread.citations.markers import without_references
from reread.citations.sources import is_source
from reread.citations.terms import UNSPACED, TermFinder, folded, holds, key_terms, terms_of
from reread.documents.document import Document
from reread.documents.passages import Passage, Passages, whole_sections

_LARGE_INPUT_CHARS = 100_000
_BLOCK_CHARS = 4000
_BLOCKS_KEPT, _TERMS_A_LOOKUP = 12, 10
_MOST_CANDIDATES, _MOST_SOURCES = 300, 8
_RARE, _MOST_SHARERS = 0.15, 20  # A name in more of the passages than this links nothing.
_NEAR_CHARS, _MOST_ANCHORS = 2000, 20

# Shares of a term's weight.
_IN_QUESTION = 0.6  # The sentence itself does not have the term.
_IN_HEADING = 0.6  # The passage has it only in its heading or its table's header.
_NOWHERE = 0.5  # No passage has it, so it may be the model's own wording.
_OF_NAME = 2
_HINTED = 1.3
_TITLED = 1.5  # The passage stands under a heading that the sentence or the question names in full.
# Shares of a sentence's weight.
_SUPPORTED = 0.45  # Its sources together hold this much.
_NEW_SUPPORTED = 0.25  # They hold this much of what the question did not already say.
_FURTHER_SOURCE = 0.15  # A source after the first adds this much.
# Shares of the best passage's weight.
_AS_GOOD, _RELATED = 0.7, 0.3

_ABSENCE = re.compile(
    r"(?:not|n['’]t|never)[ _-]?(?:\w+ly )?(?:mention|found|stated?|specif|say|address)"
    r"|\bno (?:mention|information)|(?:not|n['’]t) \w+ (?:any |enough )?information"
    r"|^\W*(?:null|n/a|unknown)\W*$|未提及|没有提|記載(?:は|が)?(?:な|あり)",
    re.IGNORECASE,
)
_NAME = re.compile(r"(?:(?<=[^.!?\s] )|(?<=,))[\"“(]?([A-Z][\w'’]+)")
_LINK = re.compile(rf"{_NAME.pattern}|\b(?!(?:19|20)\d\d\b)\d{{3,}}|[{UNSPACED}]+")


class Sources:
    """The passages that the model was shown, and that an answer may cite."""

    def __init__(self, passages: Passages, shown: Collection[int] | None = None) -> None:
        self.passages = passages
        self.shown = passages.numbers if shown is None else shown
        # A cached method would keep each answer's sources in memory until the next garbage collection.
        self.title, self.heading = cache(partial(_title, passages)), cache(partial(_heading, passages))
        self._names: dict[int, set[str]] = {}

    @classmethod
    def near(cls, documents: Sequence[Document], answer: str, question: str) -> "Sources":
        """Split documents that were read whole. Of a large input, only the blocks that match are split."""
        if sum(len(document.text) for document in documents) <= _LARGE_INPUT_CHARS:
            return cls(Passages(documents))
        blocks = [(document, *span) for document in documents for span in _blocks(document)]
        finder = TermFinder(enumerate(document.text[start:end] for document, start, end in blocks))
        said, asked, kept = terms_of(answer), _scores(finder, key_terms(question), _IN_QUESTION), set()
        for at in range(0, len(said) + 1, _TERMS_A_LOOKUP):
            own = _scores(finder, said[at : at + _TERMS_A_LOOKUP], 1)
            kept |= {index for scores in (own, own + asked) for index, _ in scores.most_common(_BLOCKS_KEPT)}
        parts = defaultdict(list)
        for document, start, end in map(blocks.__getitem__, sorted(kept)):
            parts[id(document)].append((start, end))
        return cls(Passages(documents, lambda document: parts[id(document)]))

    @cached_property
    def finder(self) -> TermFinder:
        shown = map(self.passages.__getitem__, sorted(self.shown))
        return TermFinder((each.number, each.quote) for each in shown if is_source(each.document, each.start))

    def is_heading(self, number: int) -> bool:
        """Whether a passage only heads what follows: a title, or a table's row of headings."""
        passages, row = self.passages, self.passages[number].quote.partition("\n")[0].strip()
        is_row = row.startswith("|") and number < len(passages)
        return row in passages.header(number + 1) if is_row else passages.is_heading_of_next(number)

    def names(self, number: int) -> set[str]:
        """Return the uncommon names and codes by which a passage may be linked to another."""
        if number not in self._names:
            found = [match[0] for match in _LINK.finditer(f"x {self.passages[number].quote}")]
            found += [] if self.passages.header(number) else [self.title(number)]
            most, holders = min(max(3, _RARE * len(self.finder.texts)), _MOST_SHARERS), self.finder.holders
            self._names[number] = {term for term in key_terms(" ".join(found)) if len(holders(term)) <= most}
        return self._names[number]


class Match:
    """How the passages bear on one sentence, which is read together with its question."""

    def __init__(
        self, sources: Sources, sentence: str, question: str, hints: Collection[int], *, links: bool = True
    ) -> None:
        """With `links`, a passage that holds more of the question is a source too."""
        self._links, sentence = links, without_references(sentence)
        self._sources, self._sentence, finder = sources, sentence, sources.finder
        self._hints = [number for number in hints if number in finder.texts][:_MOST_CANDIDATES]
        self._said, asked = key_terms(_ABSENCE.sub(" ", sentence)), key_terms(question)
        self._new = [term for term in self._said if term not in asked]
        self._names = {*terms_of(" ".join(_NAME.findall(f"{sentence}\n{question}")))}
        self._weights = {
            term: finder.weight(term)
            * (1 if term in self._said else _IN_QUESTION)
            * (1 if finder.holders(term) else _NOWHERE)
            * (_OF_NAME if term in self._names else 1)
            for term in [*self._said, *asked]
        }
        candidates = dict.fromkeys(self._hints)
        for term in sorted(self._weights, key=lambda term: len(finder.holders(term))):
            if (room := _MOST_CANDIDATES - len(candidates)) > 0:
                candidates |= dict.fromkeys(sorted(finder.holders(term))[:room])
        self._held = {number: self._terms_in(number) for number in candidates}
        # A log may itself say "not found".
        denial = _ABSENCE.search(folded(sentence))
        self._denies = bool(denial and not any(denial[0] in finder.texts[number] for number in candidates))

    @cached_property
    def sources(self) -> list[int]:
        """The fewest passages that hold the sentence, or none if they would hold too little of it."""
        # A passage that has only a figure in common with the sentence may be about anything.
        able = [n for n in self._held if self.is_near(n) and not self._sources.is_heading(n)]
        able = [n for n in able if not self._is_chance(n)]
        pool = [n for n in able if any(self._held[n].get(term) == 1 for term in self._new)] or able
        chosen, left = list[int](), dict(self._weights)
        enough = _FURTHER_SOURCE * sum(w for term, w in left.items() if self._sources.finder.holders(term))
        while pool and len(chosen) < _MOST_SOURCES:
            chosen.append(best := max(pool, key=lambda n: self._score(n, left) * self._favour(n)))
            left = {t: w for t, w in left.items() if t not in self._held[best]}
            pool = [n for n in able if self._score(n, left) >= enough and self._adds(n, left, chosen)]
        is_supported = self._share(self._said or self._weights, chosen) >= _SUPPORTED
        is_supported &= not self._new or self._share(self._new, chosen) >= _NEW_SUPPORTED
        return chosen if is_supported and not self._denies else []

    def confirms(self, number: int) -> bool:
        """Whether a hinted passage matches about as well as any."""
        best = max(map(self._score, self.sources), default=0)
        return number in self.sources or 0 < _AS_GOOD * best <= self._score(number)

    def allows(self, numbers: Sequence[int]) -> bool:
        """Whether a marker may stand. Only words can show it wrong, since the sentence may paraphrase."""
        held = {term for number in numbers for term in self._held.get(number, ())}
        if found := {term for number in self.sources for term in self._held[number]}:
            if all(self._sources.is_heading(number) for number in numbers):
                return False  # A table's row is cited with its headings, which alone show no figure.
            # A sentence may only repeat the question's words, as when it picks one of two names.
            can_judge = found & {*(self._new if held else self._said)}
            return any(map(self.confirms, numbers)) or bool(held - found) or not can_judge
        if self._denies:
            return len(held & {*self._new}) > 1
        words = [term for term in self._new if not term[0].isdigit()]
        names = self._names & {*words}
        if held & {*self._new} or not (names or len(words) > 2) or (len(held) > 1 and not names):
            return True
        return not self._is_same_language(numbers)

    @cached_property
    def related(self) -> list[int]:
        """The hinted passages, and those with many of the words, the best first. Figures do not count."""
        words = {term: w for term, w in self._weights.items() if not term[0].isdigit()}
        scores = {number: self._score(number, words) for number in self._held}
        least = _RELATED * max(scores.values(), default=0)
        ranked = sorted((n for n in scores if scores[n] >= least), key=lambda n: -self._score(n))
        return list(dict.fromkeys([*self._hints, *ranked]))

    def is_far_off(self, number: int) -> bool:
        """Whether a passage has next to none of the words, while another has several."""
        best = max(self._held, key=self._score, default=number)
        return len(self._held.get(best, ())) > 3 and self._score(number) < _RELATED * self._score(best)

    def shares_words(self, number: int) -> bool:
        return bool(self._held.get(number))

    def is_near(self, number: int) -> bool:
        """Whether a passage is related to the sentence, or stands close to one that is."""
        passage = self._sources.passages[number]
        return number in self.related or any(
            each.document is passage.document and abs(each.start - passage.start) <= _NEAR_CHARS
            for each in self._anchors
        )

    @cached_property
    def _anchors(self) -> list[Passage]:
        return [self._sources.passages[number] for number in self.related[:_MOST_ANCHORS]]

    def _is_chance(self, number: int) -> bool:
        """Whether a passage has only one plain word of a longer sentence."""
        held = [*self._held[number]]
        return len(self._said) > 3 and len(held) == 1 and held[0].isalpha() and held[0] not in self._names

    def _favour(self, number: int) -> float:
        return (_HINTED if number in self._hints else 1) * (_TITLED if self._is_subject(number) else 1)

    def _is_subject(self, number: int) -> bool:
        title = terms_of(self._sources.title(number).partition(" (")[0])
        return bool(title) and all(term in self._weights for term in title)

    def _adds(self, number: int, left: Collection[str], chosen: Sequence[int]) -> bool:
        """Whether a further passage has more of the sentence, or has more of the question and is a link."""
        added = [term for term, share in self._held[number].items() if share == 1 and term in left]
        if sum(term in self._said for term in added) > 1:
            # Two plain words also meet by chance, under a heading that is about something else.
            held, title = self._held[number].keys(), self._sources.title
            is_on_topic = bool(held & self._names) or len(held - {*self._new}) > 1
            return is_on_topic or len(added) > 3 or title(number) in map(title, chosen)
        if not (self._links and added):
            return False
        names = self._sources.names(number).difference(self._weights)
        names |= self._held[number].keys() & self._new
        is_linked = any(names & self._sources.names(other) for other in chosen)
        return self._is_subject(number) or (is_linked and len(added) > 1)

    def _terms_in(self, number: int) -> dict[str, float]:
        """Return the share of its weight that each term of the sentence has in a passage."""
        finder, heading = self._sources.finder, self._sources.heading(number)
        return {
            term: 1 if number in finder.holders(term) else _IN_HEADING
            for term in self._weights
            if number in finder.holders(term) or holds(heading, term)
        }

    def _score(self, number: int, weights: dict[str, float] | None = None) -> float:
        weights = self._weights if weights is None else weights
        return sum(weights.get(term, 0) * share for term, share in self._held.get(number, {}).items())

    def _share(self, terms: Collection[str], chosen: Sequence[int]) -> float:
        held = [term for term in terms if any(term in self._held[number] for number in chosen)]
        return sum(map(self._weights.__getitem__, held)) / (sum(map(self._weights.__getitem__, terms)) or 1)

    def _is_same_language(self, numbers: Sequence[int]) -> bool:
        """Whether the text around the passages has a fair share of the sentence's words, however slight."""
        texts, first = self._sources.finder.texts, numbers[0]
        around = " ".join(texts.get(number, "") for number in range(first - 20, first + 20))
        words = re.findall(r"[\u3040-\u9fff]|[^\W\d_\u3040-\u9fff]{2,}", folded(self._sentence))
        return 5 * sum(holds(around, word) for word in words[:100]) >= len(words[:100])


def denies(sentence: str) -> bool:
    """Whether a sentence says that the documents lack something, which no passage can show."""
    return bool(_ABSENCE.search(sentence))


def _title(passages: Passages, number: int) -> str:
    """Return the heading under which a passage stands."""
    first, outline = passages.outline(number)
    return "".join(outline.above(number - first)[-1:])


def _heading(passages: Passages, number: int) -> str:
    """Return the folded text that says what a passage is about: its heading, and its table's header."""
    return folded(f"{_title(passages, number)}\n{passages.header(number)}")


def _blocks(document: Document) -> Iterator[tuple[int, int]]:
    """Cut the text that may be cited into blocks, between paragraphs or lines where it can be."""
    text = document.text
    for start, end in whole_sections(document):
        while start < end and is_source(document, start):
            stop = min(end, start + _BLOCK_CHARS)
            for gap in ("\n\n", "\n", ". ", " ") if stop < end else ():
                if (at := text.rfind(gap, start + _BLOCK_CHARS // 4, stop)) >= 0:
                    stop = at + len(gap)
                    break
            yield start, stop
            start = stop


def _scores(finder: TermFinder, terms: Iterable[str], share: float) -> Counter[int]:
    scores = Counter[int]()
    for term in terms:
        scores.update(dict.fromkeys(finder.holders(term), round(100 * share * finder.weight(term))))
    return scores
