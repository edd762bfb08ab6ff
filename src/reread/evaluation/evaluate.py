"""Evaluate strategies on a benchmark, from the arguments to the written report."""

import os
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reread.errors import CostCapError, ModelError, RereadError
from reread.evaluation.design import Design
from reread.evaluation.load_run import read_run
from reread.evaluation.models import ANSWERER, JUDGE, WithThinking, check_models
from reread.evaluation.outline import outline_of
from reread.evaluation.records import RunResults
from reread.evaluation.run_store import RunStore, locked_store
from reread.evaluation.runner import Runner
from reread.evaluation.stopping import Stoppable, StopSignal
from reread.models.guards.budget import Budget
from reread.models.options import Notify
from reread.models.pool import CONCURRENCY
from reread.models.protocol import Model
from reread.session import Session
from reread.support.concurrency import run_blocking
from reread.support.extras import require_extra

if TYPE_CHECKING:
    from reread.evaluation.report import Report


@dataclass(frozen=True)
class Finished:
    report: "Report"
    paths: Sequence[Path]
    stop: RereadError | None  # what ended the run early
    faults: RereadError | None  # why a run that came to its end is not a result


def evaluate(benchmark: str, *, run: str | os.PathLike[str], **settings: Any) -> "Report":
    """Compare strategies on a benchmark, as `reread eval` does, and write the report into the folder `run`.

    The same call resumes. The spending cap and a refused key raise, after writing a partial report.
    """
    require_extra("eval", "An evaluation")
    notify = cache(lambda text: warnings.warn(text, stacklevel=2))
    with ExitStack() as stack:
        finished = Evaluation(Design(benchmark, Path(run), settings, notify, stack), notify).run()
    if finished.stop:
        raise finished.stop
    if finished.faults:
        warnings.warn(str(finished.faults), stacklevel=2)
    return finished.report


class Evaluation:
    """Runs what is left of a design. `spent` is what the command's earlier runs took of the spending cap."""

    def __init__(self, design: Design, notify: Notify, spent: float = 0.0) -> None:
        self._design, self._notify = design, notify
        cap = design.settings.max_cost
        # An answer that was cut short to save money would be scored as the model's failure.
        self.budget = Budget(cap and max(0.0, cap - spent), whole_replies=True)

    def run(self, show_progress: Callable[[str], None] = lambda line: None) -> Finished:
        from reread.evaluation.report import build_report, write_report

        design = self._design
        check_models(design.models, None, keys=True)
        with locked_store(design.folder) as store:
            design.resume(store)  # Another process may have changed the folder before it was locked.
            self.budget.on_spend = lambda profile, usage: store.spend(profile.name, usage)
            stop = run_blocking(self._run(store, show_progress))
            run = read_run(design.folder)
            report = build_report(run)
            paths = write_report(report, run, design.folder)
        return Finished(report, paths, stop, _faults(run, {each.label for each in design.conditions}))

    async def _run(self, store: RunStore, show_progress: Callable[[str], None]) -> RereadError | None:
        design, stop, models = self._design, StopSignal(), dict[str, Model]()
        if tracers := [role for role in design.models if role not in (ANSWERER, JUDGE)]:
            self._notify(f"The documents go to {' and '.join(tracers)} too, as a trace model.")
        async with Session.with_concurrency(design.eval_settings.concurrency or CONCURRENCY) as session:
            for role, chosen in design.models.items():
                if role == JUDGE and chosen.is_local and design.judge == design.profiles[ANSWERER].name:
                    models[role] = models[ANSWERER]  # One engine keeps one copy of the weights.
                    continue
                opened = await session.models.open(
                    chosen.choice, chosen.options, chosen.requirements, self._notify
                )
                models[role] = replace(opened, bare=Stoppable(opened.bare, stop)).guarded(self.budget, store)
            for condition in design.conditions:
                if budget := condition.options["max_thinking"]:
                    models[condition.answerer] = WithThinking(models[ANSWERER], budget)
            design.record(store, outline_of(design))
            try:
                await Runner(design, store, models, stop, self.budget, self._notify).run(show_progress)
            except (CostCapError, ModelError) as error:
                return error
        return None


def _faults(run: RunResults, asked: set[str]) -> RereadError | None:
    failures = [record.failure for record in run.records if record.condition in asked]
    if faults := failures.count("transient"):
        return RereadError(
            f"{faults:,} of {len(failures):,} answers met a transient fault and score zero for now. "
            "The same command retries only those."
        )
    if set(failures) == {"blocked"} and not run.spend.usage.output:
        return RereadError("The provider rejected every request. Mend what it names, and run again.")
    return None
