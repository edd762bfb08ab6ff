"""Trace as State. `prepare` makes the trace block, and `answer` rereads with it.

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
from reread.method.reread import reread
from reread.method.trace_block import TraceBlock
from reread.models.protocol import Failed, Outcome


@dataclass(frozen=True)
class Prepared:
    """What the first half hands to the second."""

    first: FirstPasses = field(default_factory=FirstPasses)
    block: TraceBlock | None = None
    outcome: Outcome | None = None  # the problem is settled, so no reread follows
    agreed: bool = False


@dataclass(frozen=True)
class Solution:
    """How a problem ended. `models.call.answered` returns the outcome's reply or raises its failure."""

    outcome: Outcome
    block: TraceBlock | None = None  # the block in the pass that answered
    prepared: Prepared = field(default_factory=Prepared)


async def prepare(runner: PassRunner, given: Prepared | None = None) -> Prepared:
    """Make the trace block: equations 3 and 4. The caller may give first passes, a block or an outcome."""
    strategy = runner.settings.strategy
    if stored := runner.restore("answer") or runner.restore("round 1"):
        return Prepared(block=stored.block, outcome=stored.reply)
    if not strategy.uses_first_passes or (given and (given.block or given.outcome)):
        return given or Prepared()

    first = given.first if given else await sample_first_passes(runner)  # (3)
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
    """Answer from the trace block: equation 5. A model's failure becomes the outcome; only the cap raises."""
    if prepared.outcome:
        return Solution(prepared.outcome, prepared.block, prepared)
    try:
        attempt = await reread(runner, prepared.block)  # (5)
        attempt = await further_rounds(runner, attempt)
        return Solution(attempt.outcome, attempt.block, prepared)
    except ModelError as error:
        return Solution(Failed(error), None, prepared)
