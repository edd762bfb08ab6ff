"""Group lines by shape: the fixed words around the values that vary."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

# A token is a quotation, a word such as a path or an address, or one sign.
_TOKEN = re.compile(
    r""""[^"]*"|(?<!\w)'[^']*'|<\w+>|[-/]?\w(?:(?:[\w/@.:+~%-]|,(?<=\d,)(?=\d))*[\w/%+])?|\S"""
)
_ZEROS = str.maketrans("123456789", "0" * 9)
_VALUE = re.compile(r"""\d|./|/.|.@|^["'<].""")
NEGATION = re.compile(r"not?|never|cannot|without", re.I)
_LEAST_FIRST_WORDS = 5  # A line's first word most often says what happened.
_EXAMPLES = 3

Words = tuple[str | None, ...]  # None stands for a value


@dataclass(eq=False)
class Shape:
    words: Words
    count: int = 0
    examples: list[str] = field(default_factory=list)  # a few different lines

    def values(self, line: str) -> list[str]:
        """Return the varying parts of a line that has this shape."""
        tokens = zip(self.words, _tokens(line)[1], strict=True)
        return [line[start:end].strip("\"'") for word, (start, end) in tokens if word is None]

    def written(self, values: Iterable[str]) -> str:
        """Return the line that this shape makes of some values."""
        rest, line, text, last = iter(values), self.examples[0], "", 0
        for word, (start, end) in zip(self.words, _tokens(line)[1], strict=True):
            text, last = text + line[last:start] + (word or next(rest)), end
        return text


class Shapes:
    """The shapes of some lines.

    Numbers, paths and quotations are always values. A plain word is one where otherwise equal lines have
    `least_words` different words in its place, and none of them is a negation.
    """

    def __init__(self, lines: Iterable[str], least_words: int) -> None:
        self._least_words = least_words
        counts, examples = Counter[Words](), defaultdict[Words, list[str]](list)
        for line in lines:
            counts[words := _tokens(line)[0]] += 1
            if len(kept := examples[words]) < _EXAMPLES and line not in kept:
                kept.append(line)
        by_length = defaultdict[int, list[Words]](list)
        for words in counts:
            by_length[len(words)].append(words)
        self._shapes: dict[Words, Shape] = {}
        for group in (group for same in by_length.values() for group in self._groups(same)):
            fixed = tuple(each[0] if len({*each}) == 1 else None for each in zip(*group, strict=True))
            lines = [examples[words][0] for words in group[:_EXAMPLES]] if group[1:] else examples[group[0]]
            self._shapes |= dict.fromkeys(group, Shape(fixed, sum(counts[each] for each in group), lines))
        self.commonest = sorted(dict.fromkeys(self._shapes.values()), key=lambda shape: -shape.count)

    def of(self, line: str) -> Shape:
        """Return the shape of one of the lines."""
        return self._shapes[_tokens(line)[0]]

    def _groups(self, lines: list[Words]) -> Iterator[list[Words]]:
        """Split lines of one length where they have the fewest different words, until only values differ."""
        waiting = [lines]
        while waiting:
            group = waiting.pop()
            places = [{*each} for each in zip(*group, strict=True)]
            varying = [at for at, words in enumerate(places) if len(words) > 1]
            fixed = sum(len(words) == 1 and None not in words and str(*words).isalpha() for words in places)
            # A word that stands where other lines have a value is most likely a value too.
            plain = [at for at in varying if None not in places[at]]
            telling = plain if fixed < len(plain) else [at for at in varying if self._tells(at, places[at])]
            if not telling:
                yield group
                continue
            at, parts = (
                min(telling, key=lambda at: len(places[at])),
                defaultdict[str | None, list[Words]](list),
            )
            for words in group:
                parts[words[at]].append(words)
            waiting += parts.values()

    def _tells(self, at: int, words: set[str | None]) -> bool:
        """Whether the different words in one place tell shapes apart, and so are not values."""
        least = self._least_words if at else max(self._least_words, _LEAST_FIRST_WORDS)
        return (len(words) < least and None not in words) or any(
            word and NEGATION.fullmatch(word) for word in words
        )


def _tokens(line: str) -> tuple[Words, list[tuple[int, int]]]:
    """Return a line's words and where they are. Lines that differ only in digits are split once."""
    return _split(line.translate(_ZEROS))


@lru_cache(maxsize=4096)
def _split(line: str) -> tuple[Words, list[tuple[int, int]]]:
    tokens = [*_TOKEN.finditer(line)]
    return tuple(None if _VALUE.search(each[0]) else each[0] for each in tokens), [t.span() for t in tokens]
