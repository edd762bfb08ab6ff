"""The one session behind every tool call. It fixes the roots, the model and the caps."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from reread.asking.arguments import AskArguments, ask_job, check_citable, job_from_inputs
from reread.asking.job import Job, preview_models
from reread.asking.planning.estimate import Estimate
from reread.asking.result import Result
from reread.errors import ModelError, TooLongError
from reread.models.guards.budget import Budget
from reread.models.run import Listener, total_cost, total_usage
from reread.server.mcp.roots import Roots
from reread.session import Session
from reread.support.concurrency import in_thread

_SWEEP_SETTINGS = ("sweeps", "segment_tokens")


class ToolSession(Session):
    """Its answers are always cited, and it sweeps an input that does not fit the window."""

    def __init__(self, roots: Roots, settings: Mapping[str, Any]) -> None:
        for_sweeps = {name: settings[name] for name in _SWEEP_SETTINGS if name in settings}
        super().__init__(**{name: value for name, value in settings.items() if name not in for_sweeps})
        self._sweep_settings = self.settings.changed({"strategy": "sweep", **for_sweeps})
        if not self.settings.strategy.reads_all:
            self.settings = self._sweep_settings
        self.roots = roots
        self.prompts = self.settings.prompts
        self._check_settings()

    @property
    def left_usd(self) -> float | None:
        """What is left of `max_total_cost`, if there is one."""
        return None if self._total.limit is None else max(0.0, self._total.left)

    async def read(self, paths: Sequence[str], question: str, on_event: Listener | None = None) -> Job:
        arguments = AskArguments([*map(self.roots.absolute, paths)], cite=True, on_event=on_event)
        return await ask_job([question], arguments, self.settings, roots=self.roots.folders)

    async def price(self, job: Job) -> Estimate:
        try:
            return await in_thread(job.estimate)
        except TooLongError:
            return await in_thread((await self._as_sweep(job)).estimate)

    async def answer(self, job: Job) -> Result:
        try:
            return (await self._answer(job))[0]
        except (TooLongError, ModelError) as error:
            if not job.settings.strategy.reads_all or (
                isinstance(error, ModelError) and not _too_long(error, job)
            ):
                raise
        (result,) = await self._answer(await self._as_sweep(job))
        calls = (*job.calls, *result.calls)  # The first try may have paid for its first passes.
        return replace(result, calls=calls, usage=total_usage(calls), cost_usd=total_cost(calls))

    async def _as_sweep(self, job: Job) -> Job:
        """The sweep keeps the job's documents and its run, so one `max_cost` bounds both tries."""
        inputs, question, settings = job.inputs, str(job.problems[0].question), self._sweep_settings
        assert inputs is not None
        arguments = AskArguments(cite=True)
        return await in_thread(lambda: job_from_inputs(inputs, [question], arguments, settings, job.run))

    def _check_settings(self) -> None:
        """Refuse at the start what would fail every call. A key is not needed until a call is paid for."""
        check_citable(self.settings)
        for budget in (Budget(self.settings.max_cost), self._total):
            preview_models(self.settings, budget)


def _too_long(error: ModelError, job: Job) -> bool:
    """Where the window is not known, only a refusal shows that the input is too long, in any wording."""
    refused_at_once = error.may_be_overflow and not error.transient and not job.calls
    return error.kind == "overflow" or refused_at_once
