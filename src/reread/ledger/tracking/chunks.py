"""Decide how large a chunk may be for a model, and cut a text into statements and such chunks."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from reread.documents.splitting import SAMPLE_CHARS, break_strength, statement_spans
from reread.errors import InputError
from reread.models.options import EngineRequirements
from reread.models.profile import Profile
from reread.models.tokens import estimate_text
from reread.selection.line_shapes import Shapes
from reread.selection.segments import UNKNOWN_WINDOW, prompt_room

Span = tuple[int, int]

# Chunks shrink to fit any window, so a local engine needs only a small one.
ENGINE_REQUIREMENTS = EngineRequirements(prompt_tokens=3000, traces=1)
CONTEXT_CHARS = 400  # shown on each side of a chunk, for the statements that cross its ends
UPDATE_TOKENS = 35  # what the model writes for one update
REPEATS = 4  # With fewer statements of one shape, confirming a rule would save nothing.
BATCH_EXAMPLES = 8  # of a new shape, in a call that reads many statements
_STATEMENT_TOKENS = UPDATE_TOKENS + 15  # what a statement's turn and its reply add to a conversation
_LINE, _LINE_CHARS = re.compile(r"[^\r\n]+"), 300
_PLAIN_CLAUSES = re.compile(r"(?:[^\W\d]|[\s,:'’-])*,\s*")
_MAX_STATEMENTS, _MAX_TOKENS = 300, 8000  # Beyond these a model skips statements, whatever its window.
_DEFAULT_OUTPUT = 4096


class Statement(NamedTuple):
    document: int
    start: int
    text: str

    @property
    def end(self) -> int:
        return self.start + len(self.text)


@dataclass(frozen=True)
class Limits:
    """The most that one chunk may hold, and the room for the list of names and for the answer's prompt."""

    statements: int
    statements_per_call: int
    tokens: int
    chars: int
    digits_per_token: int
    name_tokens: int
    answer_tokens: int


def limits_for(profile: Profile, rules_tokens: int, chunk_chars: int | None) -> Limits:
    """A reply must have room for one update a statement, and a conversation for all of them."""
    window = profile.window or UNKNOWN_WINDOW
    output = min(profile.output_limit or profile.max_output or _DEFAULT_OUTPUT, window // 3)
    room = prompt_room(window, output, rules_tokens + CONTEXT_CHARS * 2 // 3)
    if room < 3 * _STATEMENT_TOKENS:
        raise InputError(
            f"The {window:,}-token window of {profile.name} is too small to track a document. "
            "Use a model with a window of 4,096 tokens or more."
        )
    updates = output // 2 // UPDATE_TOKENS  # The other half is for reasoning, or for denser statements.
    tokens = min(_MAX_TOKENS, room * 2 // 5)
    statements = max(1, min(_MAX_STATEMENTS, updates, room * 2 // 5 // _STATEMENT_TOKENS))
    return Limits(
        statements=statements,
        statements_per_call=1 if profile.slow else statements,
        tokens=tokens,
        chars=chunk_chars or 8 * tokens,
        digits_per_token=profile.digits_per_token,
        name_tokens=min(_MAX_TOKENS // 2, room // 5),
        answer_tokens=min(3 * _MAX_TOKENS, room),
    )


def is_log(text: str, at: int) -> bool:
    """Whether most lines near `at` repeat a shape. A line is then one statement, whatever its stops."""
    lines = _LINE.findall(text, max(0, at - SAMPLE_CHARS), at + SAMPLE_CHARS)
    repeated = sum(shape.count for shape in Shapes(lines, least_words=2).commonest if shape.count >= REPEATS)
    return 2 * repeated > len(lines)


def statements_in(document: int, text: str, start: int, end: int) -> Iterator[Statement]:
    """Yield the lines of a log, or the sentences of any other text, that have a letter or a digit."""
    by_line = is_log(text, start)
    for first, last in (
        (line.span() for line in _LINE.finditer(text, start, end)) if by_line else [(start, end)]
    ):
        is_whole = by_line and last - first <= _LINE_CHARS
        for at, stop in [(first, last)] if is_whole else _sentences(text, first, last):
            if any(map(str.isalnum, words := text[at:stop].lstrip())):
                yield Statement(document, stop - len(words), words.rstrip())


def _sentences(text: str, start: int, end: int) -> Iterator[Span]:
    """A long sentence is cut at each comma, in case it is dense. Join the pieces that are plain words."""
    for _, stop in statement_spans(text, start, end):
        if stop == end or stop - start > _LINE_CHARS or not _PLAIN_CLAUSES.fullmatch(text, start, stop):
            yield start, stop
            start = stop


def in_chunks(text: str, statements: Sequence[Statement], limits: Limits) -> Iterator[Sequence[Statement]]:
    """Group statements into chunks, each of which ends at the best break near its limit."""
    at = 0
    while at < len(statements):
        start, near = statements[at].start, statements[at : at + limits.statements]
        count = max(1, sum(each.end - start <= limits.chars for each in near))
        while (
            count > 1
            and estimate_text(text[start : near[count - 1].end], limits.digits_per_token) > limits.tokens
        ):
            count = count * 3 // 4
        if at + count < len(statements):
            choices = range(count, count * 3 // 4, -1)
            count = max(choices, key=lambda count: break_strength(text, statements[at + count].start))
        yield near[:count]
        at += count
