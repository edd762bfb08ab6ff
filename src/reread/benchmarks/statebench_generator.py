"""Fresh StateBench problems in the published fields: four rows, one a tier, for each source trace."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, replace
from random import Random
from typing import Any

from reread.benchmarks.base import Warn
from reread.benchmarks.selecting import example_id
from reread.benchmarks.state_formats import Renderer, Style
from reread.benchmarks.state_traces import MAX_LENGTH, Shape, source_trace, twins
from reread.models.tokens import estimate_text
from reread.prompts import Prompts

_CHOICES = 5


def generate_statebench(
    shapes: Sequence[Shape], style: Style, problems: int, seed: int, prompts: Prompts
) -> Iterator[dict[str, Any]]:
    """`problems` source traces of each shape. The style changes how they are told, not what happens."""
    renderers = {shape: Renderer(style, shape.registers, shape.values, prompts) for shape in shapes}
    for number in range(problems):
        for shape, renderer in renderers.items():
            identity = f"statebench {seed} {astuple(shape)} {number}"
            random, source_id = Random(identity), example_id("source", identity)
            for tier, trace in twins(source_trace(shape, random)).items():
                ending = trace.ending()
                choices = _choices(ending, shape.values, random)
                yield {
                    "example_id": f"{source_id}-{tier}",
                    "source_example_id": source_id,
                    "instance_id": example_id(f"{source_id}-{tier}", str(astuple(style))),
                    "prefix": renderer.program(trace, filler_seed=f"filler {identity}"),
                    "completion": renderer.completion(ending),
                    "complexity": tier,
                    "formatter": style.format,
                    "num_variables": shape.registers,
                    "num_values": shape.values,
                    "num_assignments": len(trace.setup) + shape.length,
                    "num_extra_assignments": shape.length,
                    "choices": [renderer.completion(state) for state in choices],
                    "correct_choice_index": choices.index(ending),
                    "max_dependency_length": trace.longest_dependency(),
                    "filler_proportion": float(style.filler),
                }


def _choices(ending: list[int], values: int, random: Random) -> list[list[int]]:
    """The true ending among others of the same values, or any values where those are too few."""
    states = [ending]
    while len(states) < _CHOICES:
        state = random.sample(ending, len(ending))
        if state in states:
            state = random.choices(range(values), k=len(ending))
        if state not in states:
            states.append(state)
    return random.sample(states, _CHOICES)


def shape_for_tokens(tokens: int, shape: Shape, style: Style, prompts: Prompts, warn: Warn) -> Shape:
    """The length at which the wordiest twin has about `tokens` tokens, from two trial renderings."""
    renderer = Renderer(style, shape.registers, shape.values, prompts)

    def wordiest(length: int) -> int:
        traces = twins(source_trace(replace(shape, length=length), Random(0))).values()
        return max(estimate_text(renderer.program(trace, filler_seed="")) for trace in traces)

    short, long = 100, 2100
    base = wordiest(short)
    rate = max(wordiest(long) - base, 1) / (long - short)
    length = int(short + (0.97 * tokens - base) / rate)
    if length > MAX_LENGTH:
        warn(
            f"{MAX_LENGTH:,} assignments, the most there can be, make about {base + rate * MAX_LENGTH:,.0f} "
            "tokens. Raise --filler for longer problems."
        )
    return replace(shape, length=max(3, min(length, MAX_LENGTH)))
