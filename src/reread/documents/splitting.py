"""Find where the passages of a text start: at sentences in prose, and at lines in logs, code and tables."""

import re
from collections.abc import Iterator
from itertools import chain, pairwise

from reread.documents.document import Section

# A number costs about four tokens, so short sentences are joined until a passage has this many characters.
_SHORT_CHARS = 120
# A line of up to this many characters is one passage, however many sentences it holds.
_LINE_CHARS = 240
MAX_PASSAGE_CHARS = 800
_WRAP_CHARS = 160  # A longer line was not wrapped by a typesetter or an editor.
_PAGE_WRAP_CHARS = 400  # Small type on a wide page makes longer lines.
SAMPLE_CHARS = 4000
_PLAIN_TEXT = Section()

_CLOSERS = r"""["'”’»)\]」』）*_]{0,3}"""
# A pattern that opens with one set of characters is scanned several times as fast as one with a choice.
_STOP = re.compile(rf"[.!?…।؟。！？](?:(?<=[。！？]){_CLOSERS}\s*|{_CLOSERS}(?:\s+|\Z))")
_LAST_STOP = re.compile(rf"[.!?…।؟。！？]{_CLOSERS}\Z")
_LAST_FIGURE = re.compile(r"\d[%)]*\Z")
_ABBREVIATION = re.compile(
    r"(?<![\w'’])(?:[^\W\d_]|mrs?|ms|dr|prof|sr|jr|st|mt|vs?|cf|al|nos?|nr|art|secs?|figs?|eqs?|ch|vol|pp"
    r"|paras?|cl|approx|ca|dept|rev|gen|hon|capt|lt|col|sgt|inc|ltd|co|corp|bzw|abs|jan|feb|mar|apr|jun|jul"
    r"|aug|sept?|oct|nov|dec)\Z",
    re.IGNORECASE,
)
_CLAUSE_NUMBER = re.compile(
    r"(?:^|[\n.:;] *)\s*(?:(?:section|clause|article|§) *)?(?:\d{1,3}(?:\.\d{1,3})*|[ivx]{1,4})\Z", re.I
)
_PARAGRAPH_BREAK = re.compile(r"\n(?:[^\S\n]*\n)+")
_LINE = re.compile(r"[^\r\n]+")
# A quoted cell may hold line breaks. A quotation mark inside a cell, as in 5" pipe, opens nothing.
_CSV_RECORD = re.compile(r'(?:[^"\r\n]++|(?<![^,;|\t\r\n])"(?:[^"]|""){0,2000}+"(?![^,;|\t\r\n])|")++')
_WORD_CHARACTER = re.compile(r"[^\W_]")
_CODE = re.compile(r"[={}\t]|\w[(_]\w|\(\)|->|::|\w,\w+,")
_ITEM = re.compile(
    r"""\s*(?:
        [-*+•◦▪–>]\s | \#{1,6}\s | \|                            # a bullet, a heading or a table row
        | \(?(?:\d{1,3}|[a-zA-Z]|[ivx]{2,4})[.)]\s               # an item of a list
        | \d{1,3}(?:\.\d{1,3})+\.?\s+[A-Z"“] | 第.{1,6}[条章节]   # a numbered clause
        | \[?(?:\d{4}[-/]\d\d[-/]\d\d|(?:\w{3}\ +\d+\ )?\d\d?:\d\d)  # the time of a log's entry
        | \[?(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR|FATAL)\b
        | [A-Z][\w.-]{0,20}(?:\ [A-Z0-9][\w.-]{0,20})?:\s        # a speaker or a field
    )""",
    re.VERBOSE,
)
# The places to cut a passage that is too long, best first. Each pattern ends at the last such place.
_WEAK_BREAKS = tuple(
    re.compile(f"(?s:.*)(?:{pattern})") for pattern in (r"[;:]\s+|[；：]", r",\s+|[，、]", r"\n", r"\s", ",")
)

_STATEMENT_CHARS = 300
_CLAUSE_CHARS = 60  # Text with no stops or line breaks may be dense with statements.
_STATEMENT_STOP = rf"(?:[.!?…।؟]{_CLOSERS}\s+|[;。！？；]\s*)"
_STATEMENT_END = re.compile(rf"{_STATEMENT_STOP}|[\r\n]\s*")
_ENDS_IN_STOP = re.compile(rf"{_STATEMENT_STOP}\Z")
_ENDS_STATEMENT = re.compile(rf"(?:{_STATEMENT_END.pattern})\Z")
_CLAUSE = re.compile(r".*?(?:,(?!\d)|[，、])\s*|.*\s")  # up to the first comma, or else the last space
_WORD = re.compile(r"\S+")


def passage_starts(text: str, start: int, end: int, section: Section = _PLAIN_TEXT) -> Iterator[int]:
    """The offsets at which the passages of `text[start:end]` start. The first is `start`.

    A line with no letter or digit, such as a closing brace, stays with the passage before it.
    """
    yield start
    has_words = False
    for first, last in _paragraphs(text, start, end):
        for line_start, line_end in _unwrapped_lines(text, first, last, section):
            is_record = section.kind in ("lines", "rows") or text.startswith("|", line_start)
            is_whole = line_end - line_start <= (MAX_PASSAGE_CHARS if is_record else _LINE_CHARS)
            if line_end - start <= MAX_PASSAGE_CHARS and not _WORD_CHARACTER.search(
                text, line_start, line_end
            ):
                continue
            if has_words:
                yield (start := line_start)
            has_words = True
            if not is_whole:
                for cut in _cuts(text, line_start, line_end):
                    yield (start := cut)


def _paragraphs(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    for gap in _PARAGRAPH_BREAK.finditer(text, start, end):
        yield start, gap.start()
        start = gap.end()
    yield start, end


def _unwrapped_lines(text: str, start: int, end: int, section: Section) -> Iterator[tuple[int, int]]:
    """The lines of a paragraph, joined where a line break falls inside a sentence."""
    lines = (line.span() for line in _LINE.finditer(text, start, end))
    sample = text[start : min(end, start + SAMPLE_CHARS)]
    if section.kind == "rows" and section.unit == "line" and text.find('"', start, end) >= 0:
        yield from (record.span() for record in _CSV_RECORD.finditer(text, start, end))
        return
    # On a PDF's page, a line break may fall inside any sentence.
    if "\n" not in sample or section.kind in ("lines", "rows") or not (section.page or is_prose(sample)):
        yield from lines
        return
    spans = list(lines) or [(start, end)]
    widths = [0 if text.startswith("|", first) else last - first for first, last in spans]
    limit = _PAGE_WRAP_CHARS if section.page else _WRAP_CHARS
    widest = min(limit, max(widths))
    first = spans[0][0]
    for at in range(1, len(spans)):
        # A page may have several sizes of type, so the lines nearby tell where the margin is.
        width = max(widest * 2 // 3, *widths[max(at - 3, 0) : at + 2]) if section.page else widest
        previous, line = text[slice(*spans[at - 1])], text[slice(*spans[at])]
        if len(previous) > limit or not _continues(previous, line, min(width, limit)):
            yield first, spans[at - 1][1]
            first = spans[at][0]
    yield first, spans[-1][1]


def is_prose(sample: str) -> bool:
    lines = sample.count("\n") + 1
    stops = len(_STOP.findall(sample)) + sample.rstrip().endswith((":", ";", ",", " and", " or"))
    return 10 * stops >= lines > 2 * len(_CODE.findall(sample)) - 1


def _continues(previous: str, line: str, width: int) -> bool:
    """Whether `line` goes on with a sentence that `previous` left unfinished."""
    previous, opening = previous.rstrip(), line.lstrip()
    if not opening or previous.endswith("|") or previous.startswith("#"):
        return False
    stop = _LAST_STOP.search(previous, max(0, len(previous) - 4))
    if stop and not _is_abbreviation(previous, stop.start()):
        return False
    if _LAST_FIGURE.search(previous[-4:]) and _LAST_FIGURE.search(line.rstrip()[-4:]):
        return False  # These are the rows of a table that has no rules.
    if _ITEM.match(line):
        # A reference such as "section 2." may be wrapped just before its number.
        return previous.lower().endswith((" section", " clause", " paragraph"))
    # A line that stops well short of the margin is a heading, or the end of its paragraph.
    return opening[0].islower() or len(previous) + len(opening.partition(" ")[0]) >= 0.75 * width


def _is_abbreviation(text: str, stop: int) -> bool:
    """Whether the full stop at `stop` belongs to an abbreviation, an initial or a clause's number."""
    last = text[stop - 1]
    return text[stop] == "." and bool(
        _ABBREVIATION.search(text, max(0, stop - 6), stop)
        or ((last.isdigit() or last in "ivxIVX") and _CLAUSE_NUMBER.search(text, max(0, stop - 20), stop))
    )


def _cuts(text: str, start: int, end: int) -> Iterator[int]:
    """Where to cut a long line: between sentences, and inside one only if it is too long itself."""
    for first, last in pairwise(chain([start], _sentence_starts(text, start, end), [end])):
        if first > start:
            yield first
        while last - first > MAX_PASSAGE_CHARS:
            low, high = first + MAX_PASSAGE_CHARS // 4, first + MAX_PASSAGE_CHARS * 3 // 4
            found = next(filter(None, (pattern.match(text, low, high) for pattern in _WEAK_BREAKS)), None)
            yield (first := found.end() if found else high)


def _sentence_starts(text: str, start: int, end: int) -> Iterator[int]:
    # A Chinese character holds about as much as three letters do, and takes three bytes.
    head = text[start : start + 100]
    short = _SHORT_CHARS * len(head) // len(head.encode(errors="replace"))
    for cut in _sentence_ends(text, start, end):
        if cut - start >= short and end - cut >= short // 3:
            yield (start := cut)


def _sentence_ends(text: str, start: int, end: int) -> Iterator[int]:
    """The offset after each sentence of `text[start:end]`, and after the white space that follows it."""
    for stop in _STOP.finditer(text, start, end):
        if not text[stop.end() : stop.end() + 1].islower() and not _is_abbreviation(text, stop.start()):
            yield stop.end()


def statement_spans(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Tile `text[start:end]` with spans of one statement each: a sentence, a line or a clause.

    This is finer than a passage, because `track` tells identical statements apart by their numbers.
    """
    sample = text[start : start + SAMPLE_CHARS]
    width = min(_WRAP_CHARS, max(map(len, sample.split("\n")))) if is_prose(sample) else None
    while start < end:
        reach = min(len(text), start + _STATEMENT_CHARS)
        first = reach - len(text[start:reach].lstrip())
        ends = _STATEMENT_END.finditer(text, first, reach)
        found = next((found for found in ends if not (width and _is_wrap(text, found, width))), None)
        if not found and reach < len(text):
            found = _CLAUSE.match(text, first, min(reach, first + _CLAUSE_CHARS))
        stop = min(end, _first_repeat(text, first, found.end() if found else reach))
        yield start, stop
        start = stop


def _is_wrap(text: str, found: re.Match[str], width: int) -> bool:
    """Whether `found` is a line break that an editor or a typesetter put inside a sentence."""
    if not found[0].isspace() or found[0].count("\n") != 1:
        return False
    previous = text[max(0, found.start() - 2 * _WRAP_CHARS) : found.start()].rpartition("\n")[2]
    line = text[found.end() : found.end() + _WRAP_CHARS].partition("\n")[0]
    return max(_CLAUSE_CHARS // 2, width // 2) < len(previous) <= _WRAP_CHARS and _continues(
        previous, line, width
    )


def _first_repeat(text: str, start: int, end: int) -> int:
    """Return where three words in a row first occur again, or else `end`."""
    words = text[start:end].split()
    if len(words) - len(set(words)) >= 2:
        seen = set()
        for triple, word in zip(zip(words, words[1:], words[2:]), _WORD.finditer(text, start, end)):  # noqa: B905
            if triple in seen:
                return word.start()
            seen.add(triple)
    return end


def last_complete_statement_end(text: str, start: int, end: int) -> int:
    """A text that ended at `end` has grown. Return where the statements that were complete then end."""
    *earlier, (last, _) = statement_spans(text, start, end)
    if _ENDS_IN_STOP.search(text[last:end]) or _ENDS_IN_STOP.search(text[last : end + 1]):
        return end
    # In text with no stops, a span may begin in the middle of the incomplete statement.
    while earlier and end - last < 2 * _CLAUSE_CHARS and not _ENDS_STATEMENT.search(text, *earlier[-1]):
        last, _ = earlier.pop()
    return last


def break_strength(text: str, offset: int) -> tuple[bool, bool, bool]:
    """Rank a place to cut: a paragraph's end is best, then a sentence's, then a line's."""
    tail = text[max(0, offset - 40) : offset]
    line_breaks = tail[len(tail.rstrip()) :].count("\n")
    return line_breaks > 1, bool(_ENDS_IN_STOP.search(tail)), line_breaks > 0
