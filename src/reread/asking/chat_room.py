"""Keep a chat's earlier turns within the model's window."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from reread.method.problem import Problem, Turn
from reread.method.trace_block import shorten
from reread.method.window import PromptSize, trace_room
from reread.models.options import EngineRequirements
from reread.models.profile import Profile
from reread.models.tokens import estimate_messages, estimate_text
from reread.selection.segments import UNKNOWN_WINDOW
from reread.settings import Settings

_MOST_TOKENS, _SLOW_TOKENS, _LEAST_TOKENS = 16_000, 1000, 200  # of earlier turns
_WINDOW_SHARE = 8
_QUESTION_TOKENS = 300


def room_for_turns(problem: Problem, profile: Profile) -> int:
    """Return the tokens that earlier turns may take. They never crowd out an input that fits the window."""
    share = (profile.window or UNKNOWN_WINDOW) // _WINDOW_SHARE
    room = min(share, _SLOW_TOKENS if profile.slow else _MOST_TOKENS)
    parts = [{"content": part} for part in (problem.context, problem.question, problem.ending)]
    prompt = estimate_messages([*problem.system, *parts], profile.digits_per_token)
    spare = trace_room(profile, PromptSize(prompt))
    return max(_LEAST_TOKENS, int(min(room, spare)) if spare > 0 else room)


def latest_turns(turns: Sequence[Turn], room: int) -> list[Turn]:
    """Return the turns that fit, with long texts shortened.

    Half of the room is freed at a time, so that the prompt's opening then stays the same for several turns.
    """
    kept, sizes = list[Turn](), list[int]()
    for turn in turns:
        question, answer = _within(turn.question, room // 4), _within(turn.answer, room // 2)
        kept.append(replace(turn, question=question, answer=answer))
        sizes.append(estimate_messages([{"content": question}, {"content": answer}], 1))
        if sum(sizes) > room:
            while kept[1:] and sum(sizes) > room // 2:
                del kept[0], sizes[0]
    return kept


def engine_for_chat(
    needs: Callable[[Problem], EngineRequirements], problem: Problem, settings: Settings
) -> EngineRequirements:
    """Size a local engine for the longest turn, since it would have to restart in order to grow."""
    longest = replace(problem, question="a " * (_SLOW_TOKENS + _QUESTION_TOKENS), earlier=())
    tokens = max(needs(each).prompt_tokens for each in [problem, *([] if settings.window else [longest])])
    # In a second slot, the call that restates a follow-up leaves the last turn's prompt in the cache.
    return EngineRequirements(tokens, settings.traces if settings.strategy.reads_all else 2)


def _within(text: str, tokens: int) -> str:
    return shorten(text, len(text) * tokens // max(tokens, estimate_text(text, 1)), "ends")
