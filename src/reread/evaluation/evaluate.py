"""Evaluate strategies on a benchmark, from the arguments to the written report."""

import os
import warnings
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reread.errors import CostCapError, InputError, ModelError, RereadError
from reread.evaluation.design import Design
from reread.evaluation.load_run import read_run
from reread.evaluation.metrics import store_scores
from reread.evaluation.models import ANSWERER, JUDGE, OpenModels, Stoppable, WithThinking, check_models
from reread.evaluation.records import RunResults
from reread.evaluation.run_store import RunStore
from reread.evaluation.runner import Runner
from reread.models.guards.budget import Budget
from reread.models.guards.limiter import Limiter
from reread.models.options import Notify
from reread.models.pool import CONCURRENCY
from reread.session import Session
from reread.support.concurrency import run_blocking
from reread.support.extras import require_extra
from reread.support.files import locked_folder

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

    The same call resumes. The spending cap, a refused key and a failed metric raise, after the report is
    written. Each of `metrics` takes an answer and the list of its references, and gives a score from 0 to 1.
    """
    require_extra("eval", "An evaluation")
    notify = cache(lambda text: warnings.warn(text, stacklevel=2))
    with ExitStack() as stack:
        design = Design(benchmark, Path(run), settings, notify, stack)
        finished = run_design(design, design.budget(), lambda line: None)
    if finished.stop:
        raise finished.stop
    if finished.faults:
        warnings.warn(str(finished.faults), stacklevel=2)
    return finished.report


def run_design(design: Design, budget: Budget, show_progress: Notify) -> Finished:
    """Answer what is left of a design, and write its report."""
    from reread.evaluation.report import build_report, write_report

    check_models(design.models, None, keys=True)
    with locked_folder(design.folder), closing(RunStore(design.folder, create=True)) as store:
        design.resume(store)  # Another process may have changed the folder before it was locked.
        budget.on_spend = lambda profile, usage: store.spend(profile.name, usage)
        stop = run_blocking(_answer_all(design, store, budget, show_progress))
        problems = [entry.facts for entry in design.workload.entries]
        for name, metric in design.eval_settings.metrics.items():
            try:
                store_scores(store, problems, name, metric, design.benchmark.answer_in)
            except InputError as error:
                stop = stop or error
        run = read_run(design.folder)
        report = build_report(run)
        paths = write_report(report, run, design.folder)
    return Finished(report, paths, stop, _faults(run, {each.label for each in design.conditions}))


async def _answer_all(design: Design, store: RunStore, budget: Budget, show: Notify) -> RereadError | None:
    """Open the models and run the problems. Return the error that stopped the run, if one did."""
    if tracers := [*dict.fromkeys(each.trace_model for each in design.conditions if each.trace_model)]:
        design.notify(f"The documents go to {' and '.join(tracers)} too, as a trace model.")
    models, limiters = OpenModels(), dict[str, Limiter | None]()
    async with Session.with_concurrency(design.eval_settings.concurrency or CONCURRENCY) as session:
        for role, each in design.models.items():
            if role == JUDGE and each.is_local and design.judge == design.profiles[ANSWERER].name:
                models[role] = models[ANSWERER]  # One engine keeps one copy of the weights.
                continue
            opened = await session.models.open(each.choice, each.options, each.requirements, design.notify)
            limiter = limiters.setdefault(
                each.profile.name, opened.limiter
            )  # It serves all of a model's efforts.
            stoppable = replace(opened, bare=Stoppable(opened.bare, models), limiter=limiter)
            models[role] = stoppable.guarded(budget, store)
        for condition in design.conditions:
            if max_thinking := condition.options["max_thinking"]:
                models[condition.answerer] = WithThinking(models[condition.model], max_thinking)
        design.record(store)
        try:
            await Runner(design, store, models, budget).run(show)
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
