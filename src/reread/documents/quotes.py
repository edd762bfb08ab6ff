"""Find a model's quotation in the text that it was shown."""

import re
from bisect import bisect_left, bisect_right

_PLAIN_MARKS = str.maketrans("‘’“”", "''\"\"")
# Soft hyphens, zero-width characters, direction marks and variation selectors. A model drops or adds them.
_UNSEEN = re.compile("[\xad\u034f\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]")


def as_seen(text: str) -> str:
    """Return the text without invisible characters, and with plain quotation marks."""
    return _UNSEEN.sub("", text).translate(_PLAIN_MARKS)


def find_quote(quote: str, text: str, start: int, end: int) -> list[tuple[int, int]]:
    """Return the span of each occurrence of `quote` in `text[start:end]`.

    White space, invisible characters and the shape of quotation marks may differ. A final number must be
    quoted whole, and matches that begin a word are preferred to those that begin inside one.
    """
    words = as_seen(quote).split()
    if not words:
        return []
    shown, removed = text[start:end], []
    if not shown.isascii():
        # Each removed character is noted by its offset in what remains.
        removed = [match.start() - count for count, match in enumerate(_UNSEEN.finditer(shown))]
        shown = as_seen(shown)
    pattern = r"\s+".join(map(re.escape, words)) + ("(?![0-9])" if words[-1][-1].isdigit() else "")
    matches = []
    if pattern[0].isascii() and pattern[0].isalnum():
        # The look-behind follows the first letter, so that the search can skip to that letter.
        matches = list(re.finditer(f"{pattern[0]}(?<![A-Za-z0-9].){pattern[1:]}", shown))
    spans = (match.span() for match in matches or re.finditer(pattern, shown))
    return [(start + a + bisect_right(removed, a), start + b + bisect_left(removed, b)) for a, b in spans]
