"""Answer as `reread track` does: the model extracts the updates, and code applies them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from reread.benchmarks.base import Example
from reread.errors import CostCapError, InputError, ModelError
from reread.evaluation.arms import Arm
from reread.evaluation.attempt import Attempt, Watch
from reread.ledger.tracking.plan import TrackOptions
from reread.ledger.tracking.run import track_text
from reread.method.problem import Problem
from reread.models.protocol import Failed, Model, Outcome, Reply
from reread.models.usage import Usage
from reread.models.wires.blocks import text_of
from reread.prompts import Prompts
from reread.run import Run


def ledger_input(problem: Problem, prompts: Prompts, repeat: int = 0) -> tuple[str, TrackOptions]:
    """The text to track, and the settings to track it with. A conversation is read as its transcript."""
    turns = "".join(f"{message['role']}: {text_of(message)}\n\n" for message in problem.history)
    context, question = (text_of({"content": content}) for content in (problem.context, problem.question))
    return turns + context, TrackOptions(question, problem.closing, sample=repeat, prompts=prompts)


@dataclass(frozen=True)
class LedgerSolver:
    model: Model
    prompts: Prompts

    async def solve(self, examples: Sequence[Example], arm: Arm, repeat: int) -> list[Attempt]:
        return [await self._attempt(example, repeat) for example in examples]

    async def _attempt(self, example: Example, repeat: int) -> Attempt:
        watch = Watch()
        text, settings = ledger_input(example.problem, self.prompts, repeat)
        try:
            tracked = await track_text(self.model, text, settings, Run(on_event=watch.observe))
        except InputError as small_window:
            return Attempt(Failed(ModelError(str(small_window), "overflow")))
        if isinstance(tracked.error, CostCapError):
            raise tracked.error
        outcome: Outcome = Reply(tracked.answer or "")
        if error := watch.check() or tracked.error:
            outcome = Failed(error if isinstance(error, ModelError) else ModelError(str(error)))
        elif gap := next((gap for gap in tracked.gaps if not gap.read_once), None):
            # The report must tell a chunk that was cut off from an answer that is wrong.
            outcome = Failed(ModelError("A chunk was not read.", gap.kind or "empty"))
        name, used = self.model.profile.name, [o.usage for _, o in watch.ended if o.usage != Usage()]
        missed = [replace(usage, cached_input=0, missed_input=usage.input, cache_write=0) for usage in used]
        note = "" if tracked.complete else f"Incomplete: {'; '.join(tracked.missing[:3])}"
        return Attempt(outcome, [(name, u) for u in used], [(name, u) for u in missed], note=note)
