"""Find an answer's quotations, and look for each in the sources."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

from reread.citations.attribution import Sources
from reread.citations.markers import CODE
from reread.citations.terms import UNSPACED, folded, key_terms

_QUOTED = re.compile(
    rf'{CODE}|(?<![A-Za-z\d])"(?P<plain>[^"\n]+)"(?!:)|[“„「『«](?P<marked>[^“”」』»\n]+)[“”」』»]'
    r"|(?<!\w)['‘](?P<single>\w(?:[^'‘’\n]|(?<=\w)['’](?=\w))+)['’](?!\w)"
    r'|^> *(?P<block>[^"“\n]*[^"“\s])\s*$'
)
_WORD = re.compile(rf"\d+(?:[.,]\d+)*|[{UNSPACED}]|[^\W\d_{UNSPACED}]+")
_OMISSION = re.compile(r"\.\.\.|…|\[[^\]]*\]")
_LEAST_WORDS = 3  # Fewer in quotation marks are usually a label, or irony.
_CANDIDATES, _REACH = 10, 8
_ALIKE = 70


def quotations_in(sentence: str) -> Iterator[tuple[int, int]]:
    for match in _QUOTED.finditer(sentence):
        for group in ("plain", "marked", "single", "block"):
            if len(_WORD.findall(match[group] or "")) >= _LEAST_WORDS:
                yield match.span(group)


def find_quotation(
    quotation: str, sources: Sources, cited: Sequence[int], given: str, source_text: str
) -> tuple[Literal["found", "unsupported"], tuple[int, ...], str] | None:
    """Return a quotation's status, its passages and any nearest wording, or None if it is from the question.

    Case, spacing and punctuation may differ, and an ellipsis may stand for words. No word may differ, since
    one "not" reverses a clause.
    """
    from rapidfuzz import fuzz, process

    pieces = [words for piece in _OMISSION.split(quotation) if (words := _words(piece)).strip()]
    texts = sources.finder.texts

    def is_in(numbers: Sequence[int]) -> bool:
        return _has(pieces, _words(" ".join(texts[number] for number in numbers)))

    votes = Counter(number for term in key_terms(quotation) for number in sources.finder.holders(term))
    candidates = [*cited, *(number for number, _ in votes.most_common(_CANDIDATES))]
    for number in candidates:
        run = [each for each in range(number - _REACH, number + _REACH) if each in texts]
        if is_in([number]) or is_in(run):
            run = [number] if is_in([number]) else run
            while len(run) > 1 and (is_in(run[1:]) or is_in(run[:-1])):
                run = run[1:] if is_in(run[1:]) else run[:-1]
            return "found", tuple(run), ""
    if _has(pieces, _words(source_text)):
        return "found", (), ""
    if _has(pieces, _words(given)):
        return None
    quotes = [" ".join(sources.passages[number].quote.split()) for number in candidates]
    longer = [each for each in quotes if 2 * len(each) > len(quotation)]
    nearest = process.extractOne(quotation, longer, scorer=fuzz.partial_ratio, score_cutoff=_ALIKE)
    return "unsupported", (), f"the nearest is “{nearest[0]}”" if nearest else ""


def _words(text: str) -> str:
    return f" {' '.join(_WORD.findall(folded(text)))} "


def _has(pieces: Sequence[str], words: str) -> bool:
    at = 0
    for piece in pieces:
        if (at := words.find(piece, at)) < 0:
            return False
        at += len(piece) - 1
    return True
