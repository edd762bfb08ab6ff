"""Compare free-text answers, and vote on them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

# Punctuation goes, unless it is part of a value: -5, 1.5, .5, 3/4, 10:30, 50%, C#.
_PUNCTUATION = re.compile(r"(?!(?<![^\W\d])(?<!\.)[-.]\d|(?<=\d)[/:]\d|[%#+=<>$€£¥])(?:[^\w\s]|_)")
# In "A, C" and "A or C", the A is a choice.
_ARTICLE = re.compile(r"^[\W_]*(?:the|an?)\s+(?!(?:and|or)\b)(?=[*_\"']*\w\w)")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")


def normalise(answer: str) -> str:
    """The answer without case, width, markup, punctuation, extra spaces or an opening article."""
    text = _THOUSANDS.sub("", unicodedata.normalize("NFKC", answer).casefold().replace("−", "-"))
    # Vowel signs and accents are no word characters to `re`, but they tell words apart.
    bare = _PUNCTUATION.sub(
        lambda m: m[0] if unicodedata.category(m[0])[0] == "M" else " ", _ARTICLE.sub("", text)
    )
    return " ".join(bare.split()) or text.strip()


def majority(answers: Sequence[str | None], key: Callable[[str], Hashable | None] = normalise) -> str | None:
    """The commonest answer, as first written. A tie goes to the earliest; None, or that key, has no vote."""
    keys = [None if answer is None else key(answer) for answer in answers]
    votes = Counter(found for found in keys if found is not None)
    return answers[keys.index(votes.most_common(1)[0][0])] if votes else None


@dataclass(frozen=True)
class Voting:
    """A benchmark passes its own pair, built on its answer parser. A key of None agrees with nothing."""

    vote: Callable[[Sequence[str | None]], str | None] = majority
    key: Callable[[str], Hashable | None] = normalise

    @classmethod
    def ignoring(cls, strip: Callable[[str], str]) -> "Voting":
        """Compare answers without the parts that `strip` removes."""

        def key(answer: str) -> str:
            return normalise(strip(answer))

        return cls(lambda answers: majority(answers, key), key)

    def agree(self, answers: Sequence[str | None]) -> bool:
        keys = {None if answer is None else self.key(answer) for answer in answers}
        return len(keys) == 1 and None not in keys
