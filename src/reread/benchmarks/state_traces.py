"""StateBench's programs: a seeded source trace of swaps and constants, and its four twins."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from reread.errors import InputError

TIERS = ("r-trivial", "aperiodic", "solvable", "periodic")
MAX_LENGTH = 64_000
MAX_REGISTERS = 26
MAX_VALUES = 1_000_000


class Assignment(NamedTuple):
    """`target` takes `amount` plus the present value of `source`, modulo the number of values.

    A literal has no source, a copy has no amount, and an increment is its own source.
    """

    target: int
    source: int | None
    amount: int = 0


@dataclass(frozen=True)
class Shape:
    """The settings of a source trace. One scratch register comes on top of `registers`."""

    length: int  # assignments after initialisation
    registers: int
    values: int
    constants: int | None = None  # log-uniform from 1 to 64 if not given; capped to leave room for a swap

    def __post_init__(self) -> None:
        for name, value, least, most in (
            ("A length", self.length, 3, MAX_LENGTH),
            ("`registers`", self.registers, 2, MAX_REGISTERS),
            ("`values`", self.values, 2, MAX_VALUES),
            ("`constants`", self.constants or 0, 0, MAX_LENGTH),
        ):
            if not least <= value <= most:
                raise InputError(f"{name} must be from {least} to {most:,}, not {value:,}.")


@dataclass(frozen=True)
class Trace:
    """A program over the registers 0 to `registers`, of which the last is the scratch register."""

    registers: int
    values: int
    setup: tuple[Assignment, ...]
    updates: tuple[Assignment, ...]

    def start(self) -> list[int]:
        return run(self.setup, [0] * (self.registers + 1), self.values)

    def ending(self) -> list[int]:
        return run(self.updates, self.start(), self.values)

    def longest_dependency(self) -> int:
        """The most assignments that any final value passed through, its literal included."""
        depths = [1] * (self.registers + 1)
        for target, source, _ in self.updates:
            depths[target] = 1 if source is None else depths[source] + 1
        return max(depths)


def run(assignments: Iterable[Assignment], state: list[int], values: int) -> list[int]:
    """Apply the assignments to `state`, in place, and return it."""
    for target, source, amount in assignments:
        state[target] = amount if source is None else (state[source] + amount) % values
    return state


def source_trace(shape: Shape, random: Random) -> Trace:
    scratch = shape.registers
    distinct = random.sample(range(shape.values), min(shape.values, shape.registers))
    state = [distinct[register % len(distinct)] for register in range(shape.registers)]
    random.shuffle(state)
    state.append(random.randrange(shape.values))
    setup = [Assignment(register, None, value) for register, value in enumerate(state)]
    random.shuffle(setup)

    wanted = int(math.exp(random.uniform(0, math.log(65)))) if shape.constants is None else shape.constants
    constants = min(wanted, shape.length - 3)
    swap_count, spare = divmod(shape.length - constants, 3)
    updates = [Assignment(scratch, random.randrange(shape.registers)) for _ in range(spare)]
    updates += _swaps_and_constants(
        _swap_pairs(shape.registers, swap_count, random), constants, state, shape, random
    )
    return Trace(shape.registers, shape.values, tuple(setup), tuple(updates))


def _swap_pairs(registers: int, count: int, random: Random) -> list[tuple[int, int]]:
    """Each swap takes a least-used register, then a least-used other one."""
    pairs = []
    waiting: list[int] = []  # the least used, in random order; all others have been used once more
    for _ in range(count):
        waiting = waiting or random.sample(range(registers), registers)
        first = waiting.pop()
        if waiting:
            second = waiting.pop()
        else:
            second = random.choice([register for register in range(registers) if register != first])
            waiting = random.sample(range(registers), registers)
            waiting.remove(second)
        pairs.append((first, second))
    return pairs


def _swaps_and_constants(
    pairs: Sequence[tuple[int, int]], constants: int, start: Sequence[int], shape: Shape, random: Random
) -> list[Assignment]:
    """The constants are spread over the first 80% of the swaps, so that later copies carry them on."""
    scratch, held = shape.registers, list(start[: shape.registers])
    cutoff = max(1, round(0.8 * len(pairs)))
    swaps_left, resets = [0] * scratch, [0] * scratch
    for a, b in pairs:
        swaps_left[a] += 1
        swaps_left[b] += 1
    updates, placed = [], 0
    for position, (a, b) in enumerate(pairs):
        while placed < constants and placed * cutoff // constants == position:
            ranks = [(-swaps_left[register], resets[register]) for register in range(scratch)]
            target = random.choice([register for register in range(scratch) if ranks[register] == min(ranks)])
            taken = set(held) if len(set(held)) < shape.values else {held[target]}
            while (value := random.randrange(shape.values)) in taken:
                pass
            updates.append(Assignment(target, None, value))
            held[target] = value
            resets[target] += 1
            placed += 1
        updates += (Assignment(scratch, a), Assignment(a, b), Assignment(b, scratch))
        held[a], held[b] = held[b], held[a]
        swaps_left[a] -= 1
        swaps_left[b] -= 1
    return updates


def twins(source: Trace) -> dict[str, Trace]:
    """The same positions and targets in each tier. All but `r-trivial` agree after every step."""
    start, state = source.start(), source.start()
    immutable, overwrites, increments = [], [], []
    for update in source.updates:
        target, old = update.target, state[update.target]
        new = run((update,), state, source.values)[target]
        immutable.append(Assignment(target, None, start[target]))
        overwrites.append(Assignment(target, None, new))
        increments.append(
            update if update.source is None else Assignment(target, target, (new - old) % source.values)
        )
    return {
        tier: Trace(source.registers, source.values, source.setup, tuple(updates))
        for tier, updates in zip(TIERS, (immutable, overwrites, increments, source.updates), strict=True)
    }
