"""Drop one assignment at a time from StateBench traces, replay, and see whether the ending changes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from random import Random

from reread.benchmarks.state_traces import TIERS, Shape, Trace, source_trace, twins
from reread.errors import InputError

_MAX_VALUES = 256  # a value is one byte


@dataclass(frozen=True)
class OmissionCount:
    length: int
    tier: str
    omissions: int
    changed: int


@dataclass(frozen=True)
class Audit:
    instances: int
    replays: int  # This includes the scratch register's updates, which `rows` may leave out.
    all_registers: bool
    rows: tuple[OmissionCount, ...]


def audit_omissions(shapes: Sequence[Shape], seeds: int, *, all_registers: bool = False) -> Audit:
    """Count the omissions that change the ending. The scratch register counts only with `all_registers`."""
    if any(shape.values > _MAX_VALUES for shape in shapes):
        raise InputError(f"The audit takes at most {_MAX_VALUES} values. Lower `values`.")
    instances = replays = 0
    rows = []
    for shape in shapes:
        scored = shape.registers + all_registers
        omissions, changed = dict.fromkeys(TIERS, 0), dict.fromkeys(TIERS, 0)
        for seed in range(seeds):
            for tier, trace in twins(source_trace(shape, Random(seed))).items():
                true_ending = tuple(trace.ending()[:scored])
                endings = zip(*replay_each_omission(trace)[:scored], strict=True)
                instances += 1
                for update, ending in zip(trace.updates, endings, strict=True):
                    replays += 1
                    if update.target < scored:
                        omissions[tier] += 1
                        changed[tier] += ending != true_ending
        rows += [OmissionCount(shape.length, tier, omissions[tier], changed[tier]) for tier in TIERS]
    return Audit(instances, replays, all_registers, tuple(rows))


def replay_each_omission(trace: Trace) -> list[bytearray]:
    """`result[register][i]` is that register's final value in the replay that skips update `i`.

    The replays run side by side, each in its own byte of every register, so that one bytes operation
    applies an update to all of them. The one replay that skips the update keeps its old value.
    """
    replays = len(trace.updates)
    registers = [bytearray([value]) * replays for value in trace.start()]
    for position, (target, source, amount) in enumerate(trace.updates):
        if source is None:
            written = bytearray([amount]) * replays
        else:
            written = registers[source].translate(_adding(amount, trace.values) if amount else None)
        written[position] = registers[target][position]
        registers[target] = written
    return registers


@cache
def _adding(amount: int, values: int) -> bytes:
    return bytes((value + amount) % values for value in range(_MAX_VALUES))
