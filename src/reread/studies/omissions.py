"""Drop one assignment at a time from StateBench traces, replay, and see whether the ending changes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from random import Random

from reread.benchmarks.state_traces import TIERS, Shape, Trace, source_trace, twins
from reread.errors import InputError, explained_os_errors
from reread.support.extras import require_extra

_MAX_VALUES = 256  # a value is one byte
_SERIES = (("immutable", "#999999"), ("overwrite", "#0072B2"), ("increment", "#009E73"), ("copy", "#D55E00"))
_BAR = 0.22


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


def check_chart(path: Path) -> None:
    """Refuse, before the audit runs, a chart that could not be drawn."""
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"Cannot draw {path}. Name a file that ends in .png, .svg or .pdf.")
    require_extra("eval", "The chart")


def draw_chart(audit: Audit, path: Path) -> None:
    from matplotlib.figure import Figure

    lengths = list(dict.fromkeys(row.length for row in audit.rows))
    figure = Figure(figsize=(max(8, 2.1 * len(lengths)), 4.5), layout="constrained")
    axes = figure.subplots()
    for place, (tier, (kind, colour)) in enumerate(zip(TIERS, _SERIES, strict=True)):
        shares = [100 * row.changed / row.omissions for row in audit.rows if row.tier == tier]
        centres = [group + (place - 1.5) * _BAR for group in range(len(lengths))]
        bars = axes.bar(centres, shares, 0.92 * _BAR, color=colour, label=f"{kind} ({tier})")
        axes.bar_label(bars, [f"{share:.3g}" for share in shares], padding=2, fontsize=8)
    axes.set_xticks(range(len(lengths)), [f"{length:,}" for length in lengths])
    scope = "all registers" if audit.all_registers else "ordinary registers"
    axes.set_title(f"How often one skipped update changes the ending ({scope})")
    axes.set(xlabel="Updates in the trace", ylabel="Omissions that changed the ending (%)", ylim=(0, 108))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=len(TIERS), frameon=False)
    with explained_os_errors(f"Cannot write {path}"):
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, dpi=150)
