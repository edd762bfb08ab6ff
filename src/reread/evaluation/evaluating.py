"""Evaluate strategies on a benchmark, from the arguments to the written report."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from reread.benchmarks.base import find_benchmark
from reread.benchmarks.loading import Selection
from reread.errors import CostCapError, InputError, ModelError, RereadError
from reread.evaluation.arms import parse_arms
from reread.evaluation.cast import ANSWERER, JUDGE, check_roles, open_cast
from reread.evaluation.design import Design, Wishes, run_defaults
from reread.evaluation.estimate import Estimate, estimate
from reread.evaluation.load_run import read_run
from reread.evaluation.pacing import Progress
from reread.evaluation.presets import MAIN_STRATEGIES, preset_named
from reread.evaluation.records import JUDGE_METRIC, check_metric
from reread.evaluation.run_file import NAME, RunFile, claim
from reread.evaluation.runner import Runner
from reread.evaluation.workload import Workload
from reread.models.connect import ModelChoice
from reread.models.guards.budget import Budget
from reread.models.options import ModelOptions, Notify
from reread.settings import Settings
from reread.support.blocking import run_blocking
from reread.support.checks import check_count
from reread.support.extras import require_extra

if TYPE_CHECKING:
    from reread.evaluation.records import Run
    from reread.evaluation.report import Report

REPEATS = 5
CONCURRENCY = 32
_MOST_REPEATS = 256  # keeps repeats' sample numbers below those of later rounds


class _Own(TypedDict, total=False):
    data: str | os.PathLike[str] | None
    document: str | os.PathLike[str] | None
    strategies: str | Sequence[str] | None
    metric: str | None
    preset: str | None
    repeats: int | None
    limit: int | None
    bins: str | Sequence[str] | None
    subsets: str | Sequence[str] | None
    needles: int | str | Sequence[int] | None
    concurrency: int | None
    judge: ModelChoice
    judge_base_url: str | Sequence[str] | None
    judge_api_key: str | None
    judge_price: Sequence[float] | None


@dataclass(frozen=True)
class Finished:
    report: "Report"
    paths: Sequence[Path]
    stop: RereadError | None  # what ended the run early
    faults: RereadError | None  # why a run that came to its end is not a result


class Evaluation(ExitStack):
    """Making one checks every argument and all the data. It sends nothing and creates nothing."""

    def __init__(
        self, benchmark: str, folder: str | os.PathLike[str], settings: Mapping[str, Any], notify: Notify
    ) -> None:
        super().__init__()
        require_extra("eval", "An evaluation")
        self._notify = cache(notify)
        self.wishes = wishes = _wishes(benchmark, Path(folder), settings)
        self._metric = settings.get("metric")
        if self._metric is not None:
            check_metric(self._metric, (JUDGE_METRIC,) * bool(wishes.judge) + wishes.benchmark.metrics)
        self.budget = Budget()
        examples = wishes.benchmark.load(wishes.selection, wishes.choices.prompts, self._notify)
        self._workload = self.enter_context(closing(Workload(examples)))
        try:
            self._revision = wishes.benchmark.revision(wishes.selection)
            has_run = (wishes.folder / NAME).is_file()
            earlier = self.enter_context(closing(RunFile(wishes.folder))) if has_run else None
            self._design = Design(wishes, self._workload, self._revision, earlier)
        except BaseException:
            self.close()
            raise

    def estimate(self, into: Estimate) -> None:
        estimate(self._design, into)

    def run(self, show: Callable[[Progress], None] = lambda progress: None, spent: float = 0.0) -> Finished:
        """Run what is left and write the report. `spent` is what the command's other runs took of the cap."""
        from reread.evaluation.report import build_report, write_report

        check_roles(self._design.roles, None, keys=True)
        with claim(self.wishes.folder) as file:
            # Again, now that no other process can change the folder.
            design = Design(self.wishes, self._workload, self._revision, file)
            cap = self.wishes.choices.max_cost
            self.budget = Budget(
                None if cap is None else max(0.0, cap - spent),
                # An answer cut short to save money would be scored as the model's failure.
                whole_replies=True,
                on_spend=lambda profile, usage: file.spend(profile.name, usage),
            )
            stop = run_blocking(self._run(design, file, show))
            run = read_run(self.wishes.folder)
            report = build_report(run)
            paths = write_report(report, run, self.wishes.folder)
        return Finished(report, paths, stop, _faults(run, {arm.label for arm in design.arms}))

    async def _run(
        self, design: Design, file: RunFile, show: Callable[[Progress], None]
    ) -> RereadError | None:
        if tracers := [name for name in design.roles if name not in (ANSWERER, JUDGE)]:
            self._notify(f"The documents go to {' and '.join(tracers)} too, to write traces.")
        async with open_cast(
            design.roles, file, self.budget, self.wishes.concurrency, self._notify
        ) as models:
            design.record(file)
            if self._metric:
                file.set("metric", self._metric)
            try:
                await Runner(design, file, models, self.budget, self._notify).run(show)
            except (CostCapError, ModelError) as error:
                return error
        return None


def evaluate(benchmark: str, *, run: str | os.PathLike[str], **settings: Any) -> "Report":
    """Compare strategies on a benchmark, as `reread eval` does, and write the report into the folder `run`.

    The same call resumes. The spending cap and a refused key raise, after writing a partial report.
    """
    with Evaluation(benchmark, run, settings, lambda text: warnings.warn(text, stacklevel=2)) as evaluation:
        finished = evaluation.run()
    if finished.stop:
        raise finished.stop
    if finished.faults:
        warnings.warn(str(finished.faults), stacklevel=2)
    return finished.report


def _wishes(name: str, folder: Path, settings: Mapping[str, Any]) -> Wishes:
    own = {key: value for key in _Own.__annotations__ if (value := settings.get(key)) is not None}
    if settings.get("strategy"):
        raise InputError("An evaluation compares several strategies. Name them in `strategies`.")
    choices = Settings.of({k: v for k, v in settings.items() if k not in _Own.__annotations__})
    benchmark, repeats = find_benchmark(name), own.get("repeats", REPEATS)
    for count in ("repeats", "limit", "concurrency"):
        check_count(count, own.get(count))
    if repeats > _MOST_REPEATS:
        raise InputError(f"repeats can be at most {_MOST_REPEATS}.")
    if "preset" in own and "strategies" in own:
        raise InputError("A preset chooses the strategies. Drop --preset or --strategies.")
    strategies = (
        preset_named(own["preset"]).strategies if "preset" in own else own.get("strategies", MAIN_STRATEGIES)
    )
    judging = {key.removeprefix("judge_"): value for key, value in own.items() if key.startswith("judge_")}
    if judging and "judge" not in own:
        raise InputError(f"judge_{next(iter(judging))} needs a judge. Name one with --judge.")
    if "judge" in own and (benchmark.name != "qa" or own["judge"] == ""):
        raise InputError("--judge names a model, and is for qa. The other benchmarks have exact scorers.")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give --run a folder.")
    return Wishes(
        benchmark,
        folder,
        _selection(own),
        parse_arms(strategies, run_defaults(choices), repeats),
        repeats,
        choices,
        own.get("judge"),
        ModelOptions.of(judging),
        own.get("concurrency", CONCURRENCY),
    )


def _selection(own: Mapping[str, Any]) -> Selection:
    def listed(name: str) -> tuple[str, ...]:
        given = own.get(name, ())
        items = given if isinstance(given, list | tuple) else str(given).split(",")
        return tuple(text for item in items if (text := str(item).strip()))

    if not all(count.isdecimal() for count in listed("needles")):
        raise InputError("--needles takes whole numbers, such as 2,8.")
    data, document = (Path(own[name]) if name in own else None for name in ("data", "document"))
    return Selection(
        data, listed("bins"), listed("subsets"), (*map(int, listed("needles")),), own.get("limit"), document
    )


def _faults(run: "Run", asked: set[str]) -> RereadError | None:
    failures = [record.failure for record in run.records if record.condition in asked]
    if faults := failures.count("transient"):
        return RereadError(
            f"{faults:,} of {len(failures):,} answers met a transient fault and score zero for now. "
            "The same command retries only those."
        )
    if set(failures) == {"blocked"} and not run.spend.usage.output:
        return RereadError(
            "The provider rejected every request. Mend what it names, and run the command again."
        )
    return None
