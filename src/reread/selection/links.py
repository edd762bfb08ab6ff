"""Follow a question's names through a text, by code: to the passages that hold them, and one step on.

A small model often passes over the line that has the very code that was asked about, and picks a look-alike.
"""

import re
from collections import Counter
from collections.abc import Container, Iterator
from functools import cache, partial
from itertools import dropwhile, groupby, islice

from reread.citations.terms import terms_of
from reread.documents.passages import Passages

_LETTER = r"[A-Za-z\d\u00c0-\u052f]"  # of a script that has capitals, or a digit
_WORD = re.compile(rf"{_LETTER}+(?:[-_.:/,]{_LETTER}+)*|\S")
_MOST_NAMES = 12
_MOST_HOLDERS, _MOST_LEAD_HOLDERS = 3, 12  # A name that more passages hold points at none of them.
_MOST_LINKED = 4


def linked_passages(passages: Passages, question: str) -> list[int]:
    """Return the passages that hold a rare name of the question, and then those that their names lead to."""
    words = [word for word in _WORD.findall(question) if terms_of(word)]
    asked = {word.casefold() for word in words}
    wanted = islice(dict.fromkeys([*_names(question), *words]), 4 * _MOST_NAMES)
    named = [*dict.fromkeys(number for name in wanted for number in _holders(passages, name))]
    links, holders = Counter[int](), cache(partial(_holders, passages, most=_MOST_LEAD_HOLDERS))
    for number in (named := named[:_MOST_NAMES]):
        leads = islice(_names(passages[number].quote, asked), _MOST_NAMES)
        links.update({n for lead in leads for n in holders(lead)} - {*named})
    # A passage that joins two facts is the link, and those that share a name with only one are look-alikes.
    most = max(links.values(), default=0)
    best = sorted(number for number, count in links.items() if count == most)
    return named + best * (len(best) <= _MOST_LINKED)


def _names(text: str, known: Container[str] = ()) -> Iterator[str]:
    """Yield each run of words with capitals or digits, such as `15 May`, without the known ones."""
    for is_new, run in groupby(_WORD.findall(text), lambda w: _is_name(w) and w.casefold() not in known):
        # A word such as "The" has its capital only because it starts a sentence.
        if is_new and (name := " ".join(dropwhile(lambda word: not terms_of(word), run))):
            yield name


def _holders(passages: Passages, name: str, most: int = _MOST_HOLDERS) -> list[int]:
    """Return the passages that hold a name, or none if it is common, or is also an ordinary word."""
    words = r"\s+".join(map(re.escape, name.split()))
    pattern, found = re.compile(rf"(?<!{_LETTER}){words}(?![-_.:/,]?{_LETTER})", re.I), dict[int, None]()
    # A name may be typed without its capital. The text must then give it one after another word.
    is_name = _is_name(name) and not (name.isupper() and name.isalpha())
    for index, document in enumerate(passages.documents):
        for match in pattern.finditer(document.text):
            if number := passages.number_at(index, match.start()):
                found[number] = None
            if len(found) > most or not _is_name(match[0]):
                return []
            before = document.text[max(0, match.start() - 2) : match.start()]
            is_name = is_name or match[0].isupper() or (before[:-1].isalpha() and before[-1] == " ")
    return [*found] * is_name


def _is_name(word: str) -> bool:
    return word[0].isupper() or any(map(str.isdigit, word))
