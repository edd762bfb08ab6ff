"""Find a model's quotation in the text that it was shown."""

import re

_PLAIN_MARKS = str.maketrans("‘’“”", "''\"\"")


def find_quote(quote: str, text: str, start: int, end: int) -> list[tuple[int, int]]:
    """Return the span of each occurrence of `quote` in `text[start:end]`.

    White space and the shape of quotation marks may differ. A final number must be quoted whole, and
    matches that begin a word are preferred to those that begin inside one.
    """
    words = quote.translate(_PLAIN_MARKS).split()
    if not words:
        return []
    shown = text[start:end]
    if not shown.isascii():
        shown = shown.translate(_PLAIN_MARKS)
    pattern = r"\s+".join(map(re.escape, words)) + ("(?![0-9])" if words[-1][-1].isdigit() else "")
    matches = []
    if pattern[0].isascii() and pattern[0].isalnum():
        # The look-behind follows the first letter, so that the search can skip to that letter.
        matches = list(re.finditer(f"{pattern[0]}(?<![A-Za-z0-9].){pattern[1:]}", shown))
    return [(start + match.start(), start + match.end()) for match in matches or re.finditer(pattern, shown)]
