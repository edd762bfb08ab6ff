"""Cut passages into the sections that a search ranks. The cuts follow the document's structure."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise

from reread.documents.outline import DEFINITION, LOG_ENTRY, Outline, Style
from reread.documents.passages import Passages

SECTION_CHARS = 800
_LEAST_CHARS = 200
_TABLE = re.compile(r"\n\|.*(?:\n\|.*)+")
_AFTER_BLANK = r"(?:(?<=\n\n)|(?<=\n\r\n))"
_TRACEBACK = r"Traceback|Caused by|During handling|The above|[\w.]+(?:Error|Exception)\b"
_LINE_START = re.compile(r"(?<=\n)")
# Where a section may start, the best kind of place first.
_STARTS: dict[Style, list[re.Pattern[str]]] = {
    "log": [re.compile(rf"(?<=\n){LOG_ENTRY}")],
    "code": [
        re.compile(rf"{_AFTER_BLANK}(?!{_TRACEBACK})(?:\S|\s*(?:@|/\*\*|{DEFINITION}))"),
        re.compile(rf"(?<=\n)(?!{_TRACEBACK})\S"),
    ],
}


def sections_of(passages: Passages) -> Iterator[range]:
    """Yield the passage numbers of each section. No section leaves its page, sheet or file."""
    for first, outline in passages.outlines():
        for start, end in pairwise(_block_bounds(outline)):
            while start < end:
                stop = _section_end(outline, start, end)
                yield range(first + start, first + stop)
                start = stop


def headings_of(passages: Passages, section: range) -> str:
    """Return what says what a section is about: the headings above and in it, and its table's header."""
    first, outline = passages.outline(section.start)
    start, headings = section.start - first, outline.headings
    inside = headings[bisect_left(headings, start) : bisect_left(headings, section.stop - first)]
    lines = [*outline.above(start), *(outline.paths[index][-1].words for index in inside)]
    if outline.section.header or outline.text.startswith("|", outline.bounds[start]):
        lines += passages.header(section.start).split("\n")
    return "\n".join(dict.fromkeys([outline.section.label, *lines]))


def _block_bounds(outline: Outline) -> Iterator[int]:
    """Yield the passages at which a new subject starts: a heading, a table, or the text after a table."""
    bounds, paths, start = outline.bounds, outline.paths, 0
    tables = _TABLE.finditer(outline.text, bounds[0], bounds[-1])
    edges = {bisect_right(bounds, offset) for table in tables for offset in table.span()}
    yield start
    # A function's decorators and comments come before its heading.
    for index in sorted(edges if outline.style == "code" else {*edges, *paths}):
        if index - 1 in paths or not 0 < index < len(bounds) - 1:
            continue
        is_certain = outline.style == "marked" and index in paths
        if is_certain or min(bounds[index] - bounds[start], bounds[-1] - bounds[index]) >= _LEAST_CHARS:
            yield (start := index)
    yield len(bounds) - 1


def _section_end(outline: Outline, start: int, end: int) -> int:
    """Return where the first section of a block ends. The block's sections have about the same size."""
    bounds, text, offset = outline.bounds, outline.text, outline.bounds[start]
    # A Chinese character holds about as much as three letters do, and takes three bytes.
    head = text[offset : offset + 100]
    size = SECTION_CHARS * len(head) / len(head.encode(errors="replace"))
    if (left := bounds[end] - offset) <= 1.25 * size:
        return end
    aim = offset + left / math.ceil(left / size)
    # A function or a traceback is worth a longer section.
    reach = offset + size * (3 if outline.style in _STARTS else 1.25)
    low = bisect_left(bounds, offset + size / 4, start + 1, end)
    places = range(low, bisect_right(bounds, reach, low, end + 1))
    nearest = sorted(places, key=lambda index: abs(bounds[index] - aim))
    for pattern in _STARTS.get(outline.style, [_LINE_START]):
        for index in nearest:
            if index == end or pattern.match(text, bounds[index]):
                return index
    return nearest[0] if nearest else low
