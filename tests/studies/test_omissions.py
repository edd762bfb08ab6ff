from random import Random

import pytest

from reread.benchmarks.state_traces import TIERS, Shape, source_trace, twins
from reread.benchmarks.statebench import Renderer, Style
from reread.studies.omissions import audit_omissions, replay_each_omission
from tests.benchmarks.interpreter import parse, states
from tests.benchmarks.loading import PROMPTS


def naive_replays(trace):
    """Each omission's target and ending, and the true ending, from the rendered text."""
    text = Renderer(Style(), trace.registers, trace.values, PROMPTS).program(trace, "")
    statements, circle = parse({"prefix": text, "formatter": "code", "num_values": trace.values})
    damaged = [
        (
            statements[skipped]["to"],
            list(states(statements[:skipped] + statements[skipped + 1 :], circle))[-1],
        )
        for skipped in range(trace.registers + 1, len(statements))
    ]
    return damaged, list(states(statements, circle))[-1]


def test_the_articles_figures():
    audit = audit_omissions([Shape(length, 5, 32, 1) for length in (8, 32, 128, 512)], 32)
    assert (audit.instances, audit.replays) == (512, 87_040)
    longest = {row.tier: (row.changed, row.omissions) for row in audit.rows if row.length == 512}
    assert (longest["aperiodic"], longest["periodic"]) == ((160, 10_912), (10_912, 10_912))


@pytest.mark.parametrize("all_registers", [False, True])
@pytest.mark.parametrize("shape", [Shape(32, 5, 32, 1), Shape(40, 3, 2, 9), Shape(30, 4, 256, 5)])
def test_every_replay_and_tally_agrees_with_an_independent_interpreter(shape, all_registers):
    names = [*"abcde"[: shape.registers], "TMP"]
    scored = names if all_registers else names[:-1]
    outcomes = {tier: [] for tier in TIERS}
    for seed in range(4):
        for tier, trace in twins(source_trace(shape, Random(seed))).items():
            damaged, true = naive_replays(trace)
            ours = list(zip(*replay_each_omission(trace), strict=True))
            assert ours == [tuple(int(ending[name]) for name in names) for _, ending in damaged]
            outcomes[tier] += [
                any(ending[name] != true[name] for name in scored)
                for target, ending in damaged
                if target in scored
            ]
    audit = audit_omissions([shape], 4, all_registers=all_registers)
    assert {row.tier: (row.omissions, row.changed) for row in audit.rows} == {
        tier: (len(changed), sum(changed)) for tier, changed in outcomes.items()
    }
