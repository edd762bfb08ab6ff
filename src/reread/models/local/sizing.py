"""Fit a job into a model's window and a machine's memory."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from reread.errors import InputError, TooLongError
from reread.models.fields import thinking_share
from reread.models.local.defaults import ModelDefaults
from reread.models.local.shape import ModelShape
from reread.models.options import EngineRequirements
from reread.models.profile import Profile

_MEMORY_SHARE = 0.8  # The rest of the free memory is left to other programs.
_ENGINE_BYTES = 400 << 20  # The engine's working buffers take this, beside the weights and the cache.
_STEP = 256  # llama.cpp allocates its cache in multiples of this.
_LEAST_ROOM = 256  # A job needs at least this many tokens beside its prompt.
_LEAST_TRACE = 400  # Below this many tokens, fewer traces are better than shorter ones.
_SMALL_WINDOW = 8192  # A window this small costs little, and absorbs a poor estimate of a short prompt.
_ANSWER_TOKENS = 1024
_REASONED_ANSWER_TOKENS = 8192
_MOST_SLOTS = 8
_CHARS_PER_TOKEN = 4

_LARGER_MODEL = '`model="deepseek:deepseek-v4-pro"` (hosted, with a window of a million tokens)'


@dataclass(frozen=True)
class Sizing:
    profile: Profile
    cache_tokens: int  # All slots share this cache, so the samples of a request hold their prompt once.


def fit(
    base: Profile,
    shape: ModelShape,
    requirements: EngineRequirements,
    memory: int,
    defaults: ModelDefaults | None = None,
) -> Sizing:
    """The user's window, limits and trace count are kept, or refused with the reason."""
    defaults = defaults or ModelDefaults()
    affordable = int(memory * _MEMORY_SHARE - shape.weight_bytes - _ENGINE_BYTES) // shape.token_bytes
    affordable -= affordable % _STEP
    longest = min(base.window or shape.window, affordable)
    _check_fit(base, shape, requirements.prompt_tokens, affordable, memory)

    # An unknown prompt is given half of the window. An estimate may be 15% low, but that margin takes at
    # most half of the room.
    prompt = requirements.prompt_tokens or longest // 2
    room = max(longest - int(prompt * 1.15), (longest - prompt) // 2)
    usual_output = defaults.max_output or (_REASONED_ANSWER_TOKENS if shape.reasons else _ANSWER_TOKENS)
    if base.max_thinking and shape.reasons:
        usual_output = max(usual_output, base.max_thinking + _ANSWER_TOKENS)
    output = base.output_limit or min(usual_output, room // 2)
    max_thinking = base.max_thinking
    if defaults.max_thinking and not max_thinking and not fields_set_budget(base, {}):
        max_thinking = min(defaults.max_thinking, thinking_share(output))
    # The traces share what the answer leaves, because they join the prompt of the second read.
    trace_room = max(room - output, room // 4)
    traces = requirements.traces or max(1, min(defaults.traces, trace_room // min(output, _LEAST_TRACE)))
    trace_chars = max(1, min(output, trace_room // traces)) * _CHARS_PER_TOKEN

    window = longest
    if requirements.prompt_tokens and not base.window:
        wanted = int(prompt * 1.5) + (traces + 1) * output + _LEAST_ROOM
        window = min(longest, max(_SMALL_WINDOW, _round_up(wanted)))
    tokens_per_slot = min(output, window)
    slots = min(traces, _MOST_SLOTS, 1 + (affordable - window) // tokens_per_slot)
    profile = replace(
        base,
        fields={**defaults.sampling, **base.fields},
        digits_per_token=defaults.digits_per_token or base.digits_per_token,
        max_thinking=max_thinking,
        window=window,
        slots=slots,
        traces=traces,
        trace_chars=min(trace_chars, base.trace_chars or defaults.trace_chars or trace_chars),
        trace_stop=defaults.trace_stop,
        rereads=base.rereads and defaults.rereads,
        output_limit=output,
        max_output=output,
        control_tokens=shape.control_tokens,
        reasoning=("raw" if shape.reasons else "none") if base.reasoning == "unknown" else base.reasoning,
    )
    return Sizing(profile, _round_up(window + (slots - 1) * tokens_per_slot))


def fields_set_budget(profile: Profile, request_fields: Mapping[str, Any]) -> bool:
    """Whether the user has set llama.cpp's thinking budget directly, as an extra request field."""
    return any(name in profile.fields or name in request_fields for name in profile.thinking.budget_fields)


def _check_fit(base: Profile, shape: ModelShape, prompt: int, affordable: int, memory: int) -> None:
    if base.window and base.window > shape.window:
        raise InputError(
            f"{base.name} has a window of {shape.window:,} tokens, so it cannot be given {base.window:,}. "
            f"Lower the window, or use {_LARGER_MODEL}."
        )
    needed = prompt + _LEAST_ROOM
    if needed > (window := base.window or shape.window):
        raise TooLongError(
            f"The input is about {prompt:,} tokens, which leaves no room to answer in the {window:,}-token "
            f"window of {base.name}. Use {_LARGER_MODEL}, or a local model with a longer window."
        )
    if (held := base.window or max(needed, 4 * _LEAST_ROOM)) > affordable:
        size = (shape.weight_bytes + _ENGINE_BYTES + _round_up(held) * shape.token_bytes) / _MEMORY_SHARE
        # A sweep cannot help if the memory is too small for the user's own window, or for any window.
        raise (InputError if base.window or affordable < 4 * _LEAST_ROOM else TooLongError)(
            f"{base.name} needs {size / 1e9:.1f} GB of free memory to hold {held:,} tokens, and this machine "
            f"has {memory / 1e9:.1f} GB. Free some, choose a smaller model, or use {_LARGER_MODEL}."
        )


def _round_up(tokens: int) -> int:
    return tokens + -tokens % _STEP
