"""Cut a text into parts, each about a statement long, and group the parts into chunks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from reread.errors import InputError
from reread.models.options import EngineRequirements
from reread.models.profile import Profile
from reread.models.tokens import MARGIN, estimate_text

Span = tuple[int, int]

ENGINE_NEEDS = EngineRequirements(
    prompt_tokens=1500, traces=1
)  # chunks shrink to fit whatever window this gets
CONTEXT_CHARS = 400  # shown on each side of a chunk, for the statements that cross its ends
UPDATE_TOKENS = 45  # what the model writes for one update
_PART_CHARS = 300
_RUN_ON_CHARS = 60  # a part of text that has no line or sentence ends, and may be dense with statements
_PART_TOKENS = UPDATE_TOKENS + 5  # what a part adds to a reread's prompt: its marker and its update
_MOST_PARTS, _MOST_TOKENS = 300, 8000  # beyond these a model skips statements, whatever its window
_UNKNOWN_WINDOW, _UNKNOWN_OUTPUT = 16_384, 4096

_STOP = r"""(?:[.!?]["'”’)\]]{0,3}\s+|[;。！？；]\s*)"""
_BREAK = re.compile(rf"{_STOP}|\n\s*")
_ENDS_IN_STOP = re.compile(rf"{_STOP}\Z")
_ENDS_IN_BREAK = re.compile(rf"(?:{_BREAK.pattern})\Z")
_RUN_ON = re.compile(r".*?(?:,(?!\d)|[，、])\s*|.*\s")  # up to the first comma, or else the last space
_WORD = re.compile(r"\S+")


@dataclass(frozen=True)
class Size:
    """The limits of one chunk, and of the other things that a prompt holds."""

    parts: int
    tokens: int
    name_tokens: int
    answer_tokens: int
    chars: int | None = None
    digits_per_token: int = 3


def size_for(profile: Profile, rules_tokens: int, chunk_chars: int | None) -> Size:
    """The reply must have room for an update from every part, and the reread's prompt for them all."""
    window = profile.window or _UNKNOWN_WINDOW
    output = min(profile.output_limit or profile.max_output or _UNKNOWN_OUTPUT, window // 3)
    room = int((window - output) / MARGIN) - rules_tokens - CONTEXT_CHARS * 2 // 3
    if room < 3 * _PART_TOKENS:
        raise InputError(
            f"The {window:,}-token window of {profile.name} is too small to track a document. "
            "Use a model with a window of 4,096 tokens or more."
        )
    writable = output // 2 // UPDATE_TOKENS  # the other half is for thought, or for denser statements
    return Size(
        parts=max(1, min(_MOST_PARTS, writable, room * 2 // 5 // _PART_TOKENS)),
        tokens=min(_MOST_TOKENS, room * 2 // 5),
        name_tokens=min(_MOST_TOKENS // 2, room // 5),
        answer_tokens=min(3 * _MOST_TOKENS, room),
        chars=chunk_chars,
        digits_per_token=profile.digits_per_token,
    )


def parts(text: str, start: int, end: int) -> Iterator[Span]:
    """Lines, sentences and clauses that tile the range. Numbered, they tell identical statements apart."""
    while start < end:
        reach = min(len(text), start + _PART_CHARS)
        first = reach - len(text[start:reach].lstrip())
        found = _BREAK.search(text, first, reach)
        if not found and reach < len(text):
            found = _RUN_ON.match(text, first, min(reach, first + _RUN_ON_CHARS))
        stop = min(end, _before_repeat(text, first, found.end() if found else reach))
        yield start, stop
        start = stop


def _before_repeat(text: str, start: int, end: int) -> int:
    """Where a run of three words first comes again, so that no part holds one statement twice."""
    words = text[start:end].split()
    if len(words) - len(set(words)) >= 2:
        seen = set()
        for run, word in zip(zip(words, words[1:], words[2:]), _WORD.finditer(text, start, end)):  # noqa: B905
            if run in seen:
                return word.start()
            seen.add(run)
    return end


def chunks(text: str, start: int, end: int, size: Size) -> Iterator[Span]:
    """Spans that tile the range, each ending at the best break near its limit."""
    while start < end:
        ends: list[int] = []
        for _, stop in parts(text, start, end):
            if ends and (len(ends) == size.parts or stop - start > (size.chars or 8 * size.tokens)):
                break
            ends.append(stop)
        while len(ends) > 1 and estimate_text(text[start : ends[-1]], size.digits_per_token) > size.tokens:
            del ends[len(ends) * 3 // 4 :]
        stop = end if ends[-1] == end else _best_break(text, ends)
        yield start, stop
        start = stop


def middle(text: str, start: int, end: int) -> int | None:
    """Where to halve a chunk, unless it is a single part."""
    ends = [stop for _, stop in parts(text, start, end)]
    return _best_break(text, ends[: len(ends) // 2]) if len(ends) > 1 else None


def finished_part(text: str, start: int, end: int) -> int:
    """Where the finished statements end, in a range that was once the end of a text that has grown."""
    *earlier, (last, _) = parts(text, start, end)
    if _ENDS_IN_STOP.search(text[last:end]) or _ENDS_IN_STOP.search(text[last : end + 1]):
        return end
    # In run-on text a part may begin in the middle of the unfinished statement.
    while earlier and end - last < 2 * _RUN_ON_CHARS and not _ENDS_IN_BREAK.search(text, *earlier[-1]):
        last, _ = earlier.pop()
    return last


def _best_break(text: str, ends: list[int]) -> int:
    def strength(end: int) -> tuple[bool, bool, bool, int]:
        tail = text[max(0, end - 40) : end]
        lines = tail[len(tail.rstrip()) :].count("\n")
        return lines > 1, bool(_ENDS_IN_STOP.search(tail)), lines > 0, end

    return max(ends[len(ends) * 3 // 4 :], key=strength)
