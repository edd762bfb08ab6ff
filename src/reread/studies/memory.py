"""How much a one-pass reader must remember when the condition comes first, and when it comes last.

The condition is the starting state. Given it first, the reader keeps the current state. Given it last,
the reader must keep what the updates do to every start: their residual map (the paper's Appendix A).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations, product
from operator import itemgetter

from reread.benchmarks.state_traces import TIERS, Assignment, run
from reread.errors import InputError

Map = tuple[int, ...]
"""The state that each state leads to."""

_MAX_STATES = 7  # 823,543 maps; 8 states have twenty times as many
_MAX_TIER_STATES = 4096
_MAX_WORK = 200_000_000  # table entries computed: a few seconds
_MAX_STORED = 30_000_000  # table entries kept: about 240 MB


@dataclass(frozen=True)
class MemoryNeeded:
    family: str
    states: int
    residual_maps: int
    bits_condition_first: int
    bits_condition_last: int


def all_self_maps(states: int) -> MemoryNeeded:
    """Measure the worst case. A rotation, a swap and a merge of two states generate every map."""
    if not 1 <= states <= _MAX_STATES:
        raise InputError(
            f"`states` must be from 1 to {_MAX_STATES}, not {states}: M states have M to the power M maps, "
            "and enumerating more would not finish."
        )
    rest = range(2, states)
    updates = [(*range(1, states), 0), (1, 0, *rest), (0, 0, *rest)] if states > 1 else []
    return _measure("all self-maps", states, updates)


def tier_maps(tier: str, registers: int, values: int) -> MemoryNeeded:
    """Measure a StateBench tier's assignments, over registers that each hold one of `values` values."""
    if tier not in TIERS:
        raise InputError(f"`tier` must be one of {', '.join(TIERS)}, not {tier!r}.")
    if registers < 1 or values < 1:
        raise InputError("`registers` and `states` must each be at least 1.")
    too_large = InputError(
        f"Enumerating {tier} with {registers} registers of {values} values would not finish. "
        "Lower `registers` or `states`."
    )
    if registers > _MAX_TIER_STATES.bit_length() or values**registers > _MAX_TIER_STATES:
        raise too_large
    states = {state: number for number, state in enumerate(product(range(values), repeat=registers))}
    assignments, outcomes = _family(tier, registers, values)
    stored = outcomes**registers * (len(states) + 16)  # a tuple in a set costs about 16 entries more
    if values > 1 and (stored > _MAX_STORED or stored * len(assignments) > _MAX_WORK):
        raise too_large
    updates = [
        tuple(states[tuple(run([step], list(state), values))] for state in states) for step in assignments
    ]
    return _measure(tier, len(states), updates if len(states) > 1 else [])


def _family(tier: str, registers: int, values: int) -> tuple[list[Assignment], int]:
    """Return assignments that generate the tier, and a bound on the outcomes for one register."""
    targets = range(registers)
    if tier == "r-trivial":  # Each register is only ever written one value.
        return [Assignment(target, None, target % values) for target in targets], 2
    literals = [Assignment(target, None, value) for target in targets for value in range(values)]
    if tier == "aperiodic":
        return literals, values + 1
    if tier == "solvable":
        return literals + [Assignment(target, target, 1) for target in targets], 2 * values
    return literals + [Assignment(*pair) for pair in permutations(targets, 2)], values + registers


def _measure(family: str, states: int, updates: Sequence[Map]) -> MemoryNeeded:
    count = len(residual_maps(states, updates))
    return MemoryNeeded(family, states, count, (states - 1).bit_length(), (count - 1).bit_length())


def residual_maps(states: int, updates: Sequence[Map]) -> set[Map]:
    """Return the maps of all sequences of `updates`, the empty sequence included."""
    prependers = [itemgetter(*update) for update in updates]
    found = {tuple(range(states))}
    newest = set(found)
    while newest:
        newest = {longer for prepend in prependers for longer in map(prepend, newest) if longer not in found}
        found |= newest
    return found
