"""Follow a question's names through a text, by code: to the passages that hold them, and one step on.

A small model often passes over the line that has the very code that was asked about, and picks a look-alike.
"""

import re
from collections import Counter
from collections.abc import Container, Iterator
from itertools import dropwhile, groupby, islice, pairwise

from reread.citations.terms import terms_of
from reread.documents.passages import Passages

_WORD = re.compile(r"[A-Za-z\d\u00c0-\u052f]+(?:[-_.:/,][A-Za-z\d\u00c0-\u052f]+)*|\S")
_MOST_NAMES = 12
_MOST_HOLDERS, _MOST_LEAD_HOLDERS = 3, 12  # A name that more passages hold points at none of them.
_MOST_LINKED = 4


def linked_passages(passages: Passages, question: str) -> list[int]:
    """Return the passages that hold a rare name of the question, and then those that their names lead to."""
    words = [word.casefold() for word in _WORD.findall(question)]
    asked = dict.fromkeys(word for word in words if terms_of(word))
    # A name may be typed without its capital, so the text says which single words are names.
    # The word before a code, as in "bus B17", names only a kind.
    kinds = {word for word, after in pairwise(words) if _is_name(after) and not _is_name(word)}
    names = [*map(str.casefold, _names(question)), *(word for word in asked if word not in kinds)]
    wanted = islice(dict.fromkeys(names), 4 * _MOST_NAMES)
    named = [*dict.fromkeys(number for name in wanted for number in _holders(passages, name))]
    links = Counter[int]()
    for number in (named := named[:_MOST_NAMES]):
        leads = islice(_names(passages[number].quote, asked), _MOST_NAMES)
        links.update({n for lead in leads for n in _holders(passages, lead, _MOST_LEAD_HOLDERS)} - {*named})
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
    pattern, found = re.compile(rf"(?<![A-Za-z\d]){words}(?![-_.:/,]?[A-Za-z\d])", re.I), dict[int, None]()
    for index, document in enumerate(passages.documents):
        for match in pattern.finditer(document.text):
            if number := passages.number_at(index, match.start()):
                found[number] = None
            if len(found) > most or not _is_name(match[0]):
                return []
    return [*found]


def _is_name(word: str) -> bool:
    return word[0].isupper() or any(map(str.isdigit, word))
