"""Trace as State. Every surface answers through `solve` or its two halves, `prepare` and `answer`.

A causal model M reads the context x before it knows what to look for. So the method lets it try, puts the
reasoning of those tries before x, and has it read again. The numbers are the paper's equations.

    (3)  (r_j, a_j) ~ M(. | x, q)    sample the first passes, each with reasoning r and an answer a
    (4)  T = pi(r_1, ..., r_n)       serialize their reasoning as the trace block
    (5)  (r', a') ~ M(. | T, x, q)   reread with the block first; a' is the answer

The paper's controls differ only in the order of the parts in (5): see `reread.strategies`. Agreement,
distillation and further rounds are our own extensions, and they do nothing unless a setting asks for them.
"""

from dataclasses import dataclass, field

from reread.errors import ModelError
from reread.method.extensions import distil, further_rounds
from reread.method.first_passes import FirstPasses, agreed_reply, sample_first_passes, serialize, vote
from reread.method.passes import PassRunner
from reread.method.reread import checked_output, reread
from reread.method.sweep import Findings, Sweeper
from reread.method.trace_block import TraceBlock
from reread.models.protocol import Failed, Outcome


@dataclass(frozen=True)
class Prepared:
    """What the first half hands to the second."""

    first: FirstPasses = field(default_factory=FirstPasses)
    block: TraceBlock | None = None
    outcome: Outcome | None = None  # the first passes settled the problem, so no reread follows
    agreed: bool = False
    findings: Findings | None = None  # what a sweep found


@dataclass(frozen=True)
class Solution:
    """How a problem ended. `models.call.answered` returns the outcome's reply or raises its failure."""

    outcome: Outcome
    block: TraceBlock | None = None  # the block in the pass that answered
    prepared: Prepared = field(default_factory=Prepared)


async def solve(runner: PassRunner, first: FirstPasses | None = None) -> Solution:
    """Solve one problem. A model's failure becomes the outcome; only the spending cap raises."""
    return await answer(runner, await prepare(runner, first))


async def prepare(runner: PassRunner, first: FirstPasses | None = None) -> Prepared:
    """Make the trace block: equations 3 and 4. The caller may supply first passes that it already has."""
    strategy = runner.settings.strategy
    if strategy.sweeps:
        return await _sweep(runner)
    if not strategy.uses_first_passes:
        return Prepared(first or FirstPasses())
    if stored := runner.stored_block(round=1):
        return Prepared(block=stored)

    first = first or await sample_first_passes(runner)  # (3)
    if reply := agreed_reply(runner, first):
        runner.warn(f"The first {runner.settings.agree} passes agreed, so no more were made.")
        return Prepared(first, outcome=reply, agreed=True)
    if strategy.votes:
        return Prepared(first, outcome=vote(runner, first))
    try:
        block = serialize(runner, first)  # (4)
        return Prepared(first, await distil(runner, block))
    except ModelError as error:
        return Prepared(first, outcome=Failed(error))


async def answer(runner: PassRunner, prepared: Prepared) -> Solution:
    """Answer from the trace block: equation 5."""
    try:
        if prepared.outcome:
            return Solution(await checked_output(runner, prepared.outcome), None, prepared)
        attempt = await reread(runner, prepared.block)  # (5)
        attempt = await further_rounds(runner, attempt)
        return Solution(await checked_output(runner, attempt.outcome), attempt.block, prepared)
    except ModelError as error:
        return Solution(Failed(error), None, prepared)


async def _sweep(runner: PassRunner) -> Prepared:
    """Replace an x that may not fit the window with the evidence in it."""
    try:
        findings = await Sweeper(runner).run()
    except ModelError as error:
        return Prepared(outcome=Failed(error))
    runner.problem = findings.problem
    return Prepared(outcome=findings.reply, findings=findings)
