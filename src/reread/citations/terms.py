"""Find which texts hold a word or a figure, with no index to build first."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache

# These scripts put no spaces between words, so each pair of characters is a term.
UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_TERM = re.compile(
    rf"(?P<number>\d{{1,3}}(?:,\d{{3}})+(?:\.\d+)?|\d+(?:\.\d+)?)(?:(?:st|nd|rd|th)\b)?|[\u3040-\u309f]+"
    rf"|(?P<unspaced>(?:(?![\u3040-\u309f])[{UNSPACED}])+)|(?P<word>[^\W\d_{UNSPACED}]{{2,}})"
)
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|ies|es|(?<!s)s|ly|e|y)$")
_STEM_CHARS = 7
_MOST_TERMS = 100
# These are English function words, and the words with which an answer speaks of its sources.
_EMPTY_WORDS = frozenset(
    re.findall(
        r"\w+",
        """about according after all also an and answer any approximately are as at based be because been
        before being between billion both but by can context could did do document does during each false for
        from given had has have he her here him his how however if in indeed indicates information into is it
        its line many may mentioned mentions million more most much must no none nor not null of on only or
        other our page passage passages per provided question said says shall she should shown shows so some
        source sources stated states such table text than that the their them then there therefore these they
        this those thousand thus to trace true under was we were what when where which while who whom whose
        why will with would yes you your""",
    )
)


def folded(text: str) -> str:
    """Return the text without differences of case and width."""
    return unicodedata.normalize("NFKC", text).casefold()


def terms_of(text: str) -> list[str]:
    """Return the stems of the words that carry meaning, and the numbers without their commas."""
    terms = []
    for match in _TERM.finditer(folded(text)):
        if number := match["number"]:
            terms.append(re.sub(r"\.0*$|(\.\d*?[1-9])0+$", r"\1", number[:40].replace(",", "")))
        elif run := match["unspaced"]:
            terms += (run[at : at + 2] for at in range(max(1, len(run) - 1)))
        elif match["word"] and match["word"] not in _EMPTY_WORDS:
            terms.append(_ENDING.sub("", match["word"])[:_STEM_CHARS])
    return list(dict.fromkeys(terms))


def key_terms(text: str) -> list[str]:
    return terms_of(text)[:_MOST_TERMS]


def holds(text: str, term: str) -> bool:
    """Whether folded text has the term. A word may have another ending, but digits match exactly."""
    needle, pattern = _finder(term)
    return needle in text and pattern.search(text) is not None


@lru_cache(maxsize=4096)
def _finder(term: str) -> tuple[str, re.Pattern[str]]:
    """Return a string that a quick search can rule texts out by, and the pattern that settles it."""
    if not term[0].isdigit():
        ending = "(?:e?s|e?d|ing|e|y|ies)?(?![a-z])" if len(term) < 4 and term.isascii() else ""
        return term, re.compile(f"{term}(?<![a-z]{term}){ending}" if term.isascii() else term)
    whole, point, decimals = term.partition(".")
    grouped = re.sub(r"(?<=\d)(?=(?:\d{3})+$)", "[,. ]?", whole)
    ending = f"[.,]{decimals}0*" if point else r"(?:\.0+)?"
    return whole[-3:], re.compile(rf"{grouped[0]}(?<!\d.)(?<!\d\..){grouped[1:]}{ending}(?!\.?\d)")


class TermFinder:
    """Looks terms up in some numbered texts."""

    def __init__(self, texts: Iterable[tuple[int, str]]) -> None:
        self.texts: Mapping[int, str] = {number: folded(text) for number, text in texts}
        self._holders: dict[str, frozenset[int]] = {}

    def holders(self, term: str) -> frozenset[int]:
        if term not in self._holders:
            needle, pattern = _finder(term)
            self._holders[term] = frozenset(
                number for number, text in self.texts.items() if needle in text and pattern.search(text)
            )
        return self._holders[term]

    def weight(self, term: str) -> float:
        """Return more for a term that fewer texts hold."""
        return math.log(1 + len(self.texts) / max(1, len(self.holders(term))))
