"""The seam between the runner and whatever answers a problem: a strategy, or the ledger."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from reread.benchmarks.base import Example
from reread.errors import ModelError
from reread.evaluation.arms import Arm
from reread.evaluation.records import Failure
from reread.evaluation.run_file import stops_run
from reread.models.protocol import Failed, Outcome
from reread.models.usage import Usage
from reread.run import Event, Stage

Bill = tuple[str, Usage]
"""One call: its model's name, and what it used."""


@dataclass(frozen=True)
class Attempt:
    """One answer, not yet scored."""

    outcome: Outcome
    bills: Sequence[Bill] = ()  # its own calls, without the shared first passes
    cold_bills: Sequence[Bill] = ()  # all that it would take on its own
    failure: Failure | None = None  # where the outcome alone would give another kind
    stopped_early: bool = False
    best_of: Sequence[Outcome] = ()  # if given, each metric is the best among these
    note: str = ""


class Solver(Protocol):
    async def solve(self, examples: Sequence[Example], arm: Arm, repeat: int) -> list[Attempt]:
        """An attempt at each example. Several come at once only where the arm answers them together.

        Raises only what must stop the run: the spending cap, or an error for which `stops_run` holds.
        """


@dataclass
class Watch:
    """Keeps the last event of each call that one answer makes, replayed or not."""

    ended: list[tuple[Stage, Outcome]] = field(default_factory=list)

    def observe(self, event: Event) -> None:
        stage = Stage(event.stage, event.round, question=event.question)
        if event.reply:
            self.ended.append((stage, event.reply))
        elif event.kind == "ended" and event.error:
            self.ended.append((stage, Failed(event.error, event.usage or Usage(), event.sample)))

    def check(self) -> ModelError | None:
        """Raise an error that stops the run, or return a transient one."""
        errors = [outcome.error for _, outcome in self.ended if isinstance(outcome, Failed)]
        for error in filter(stops_run, errors):
            raise error
        return next((error for error in errors if error.transient), None)
