"""Decide how large a chunk may be for a model, and cut a text into such chunks."""

from collections.abc import Iterator
from dataclasses import dataclass

from reread.documents.splitting import break_strength, statement_spans
from reread.errors import InputError
from reread.models.options import EngineRequirements
from reread.models.profile import Profile
from reread.models.tokens import estimate_text
from reread.selection.segments import UNKNOWN_WINDOW, prompt_room

Span = tuple[int, int]

# Chunks shrink to fit any window, so a local engine needs only a small one.
ENGINE_REQUIREMENTS = EngineRequirements(prompt_tokens=1500, traces=1)
CONTEXT_CHARS = 400  # shown on each side of a chunk, for the statements that cross its ends
UPDATE_TOKENS = 45  # what the model writes for one update
_STATEMENT_TOKENS = UPDATE_TOKENS + 5  # what a statement's number and its update add to a reread's prompt
_MAX_STATEMENTS, _MAX_TOKENS = 300, 8000  # Beyond these a model skips statements, whatever its window.
_DEFAULT_OUTPUT = 4096


@dataclass(frozen=True)
class Limits:
    """The most that one chunk may hold, and the room for the list of names and for the answer's prompt."""

    statements: int
    tokens: int
    chars: int
    digits_per_token: int
    name_tokens: int
    answer_tokens: int


def limits_for(profile: Profile, rules_tokens: int, chunk_chars: int | None) -> Limits:
    """A reply must have room for one update a statement, and the reread's prompt for all of them."""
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
    return Limits(
        statements=max(1, min(_MAX_STATEMENTS, updates, room * 2 // 5 // _STATEMENT_TOKENS)),
        tokens=tokens,
        chars=chunk_chars or 8 * tokens,
        digits_per_token=profile.digits_per_token,
        name_tokens=min(_MAX_TOKENS // 2, room // 5),
        answer_tokens=min(3 * _MAX_TOKENS, room),
    )


def chunk_spans(text: str, start: int, end: int, limits: Limits) -> Iterator[Span]:
    """Tile the range with chunks, each of which ends at the best break near its limit."""
    while start < end:
        ends: list[int] = []
        for _, stop in statement_spans(text, start, end):
            if ends and (len(ends) == limits.statements or stop - start > limits.chars):
                break
            ends.append(stop)
        while ends[1:] and estimate_text(text[start : ends[-1]], limits.digits_per_token) > limits.tokens:
            del ends[len(ends) * 3 // 4 :]
        stop = end if ends[-1] == end else _best_break(text, ends)
        yield start, stop
        start = stop


def middle(text: str, start: int, end: int) -> int | None:
    """Return where to halve a chunk, or None if it is a single statement."""
    ends = [stop for _, stop in statement_spans(text, start, end)]
    return _best_break(text, ends[: len(ends) // 2]) if len(ends) > 1 else None


def _best_break(text: str, ends: list[int]) -> int:
    return max(ends[len(ends) * 3 // 4 :], key=lambda end: (break_strength(text, end), end))
