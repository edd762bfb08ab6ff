"""Fit a job into a model's window and a machine's memory."""

from dataclasses import dataclass, replace

from reread.errors import InputError
from reread.models.local.shape import Shape
from reread.models.options import EngineRequirements
from reread.models.profile import Profile

_MEMORY_SHARE = 0.8  # of what is free; the rest is left to other programs
_ENGINE_BYTES = 400 << 20  # working buffers, beside the weights and the attention cache
_STEP = 256  # llama.cpp allocates its cache in multiples of this
_LEAST_ROOM = 256  # tokens beside the prompt, without which a job is pointless
_LEAST_TRACE = 400  # tokens; below this, fewer traces are better than shorter ones
_SMALL_WINDOW = 8192  # never worth shrinking, and it absorbs a poor estimate of a short prompt
_TRACES = 5
_MOST_SLOTS = 8
_CHARS_A_TOKEN = 4

_LARGER_MODEL = "--model deepseek:deepseek-v4-pro (hosted, with a window of a million tokens)"


@dataclass(frozen=True)
class Plan:
    profile: Profile
    cache_tokens: int  # one pool, in which the samples of a request share their prompt


def plan(
    base: Profile, shape: Shape, needs: EngineRequirements, memory: int, reply_tokens: int | None = None
) -> Plan:
    """The user's window, output limit and trace count stand. `reply_tokens` is a model's own default."""
    affordable = int(memory * _MEMORY_SHARE - shape.weight_bytes - _ENGINE_BYTES) // shape.token_bytes
    affordable -= affordable % _STEP
    longest = min(base.window or shape.window, affordable)
    _check_fit(base, shape, needs.prompt_tokens, affordable, memory)

    # An unknown prompt is given half of the window. An estimate may be 15% low.
    prompt = needs.prompt_tokens or longest // 2
    room = max(longest - int(prompt * 1.15), (longest - prompt) // 2)
    output = base.output_limit or min(reply_tokens or (8192 if shape.reasons else 1024), room // 2)
    trace_room = max(room - output, room // 4)
    traces = needs.traces or max(1, min(_TRACES, trace_room // min(output, _LEAST_TRACE)))
    trace_chars = max(1, min(output, trace_room // traces)) * _CHARS_A_TOKEN

    window = longest
    if needs.prompt_tokens and not base.window:
        wanted = int(prompt * 1.5) + (traces + 1) * output + _LEAST_ROOM
        window = min(longest, max(_SMALL_WINDOW, _round_up(wanted)))
    each_further = min(output, window)
    slots = min(traces, _MOST_SLOTS, 1 + (affordable - window) // each_further)
    profile = replace(
        base,
        window=window,
        slots=slots,
        traces=traces,
        trace_chars=min(trace_chars, base.trace_chars or trace_chars),
        output_limit=output,
        max_output=output,
        control_tokens=shape.control_tokens,
        reasoning=("raw" if shape.reasons else "none") if base.reasoning == "unknown" else base.reasoning,
    )
    return Plan(profile, _round_up(window + (slots - 1) * each_further))


def _check_fit(base: Profile, shape: Shape, prompt: int, affordable: int, memory: int) -> None:
    if base.window and base.window > shape.window:
        raise InputError(
            f"{base.name} has a window of {shape.window:,} tokens, so it cannot be given {base.window:,}. "
            f"Lower the window, or use {_LARGER_MODEL}."
        )
    needed = prompt + _LEAST_ROOM
    if needed > (window := base.window or shape.window):
        raise InputError(
            f"The input is about {prompt:,} tokens, which leaves no room to answer in the {window:,}-token "
            f"window of {base.name}. Use {_LARGER_MODEL}, or a local model with a longer window."
        )
    if (held := base.window or max(needed, 4 * _LEAST_ROOM)) > affordable:
        size = (shape.weight_bytes + _ENGINE_BYTES + _round_up(held) * shape.token_bytes) / _MEMORY_SHARE
        raise InputError(
            f"{base.name} needs {size / 1e9:.1f} GB of free memory to hold {held:,} tokens, and this machine "
            f"has {memory / 1e9:.1f} GB. Free some, choose a smaller model, or use {_LARGER_MODEL}."
        )


def _round_up(tokens: int) -> int:
    return tokens + -tokens % _STEP
