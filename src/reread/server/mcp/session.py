"""The one session behind every tool call. It fixes the roots, the model and the caps."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from reread.asking.arguments import AskArguments, ask_job, check_citable
from reread.asking.chat import following
from reread.asking.job import Job, preview_models
from reread.asking.result import Result
from reread.method.problem import Turn
from reread.models.guards.budget import Budget
from reread.models.run import Listener
from reread.server.mcp.roots import Roots
from reread.session import Session
from reread.support.concurrency import in_thread


class ToolSession(Session):
    """Its answers are always cited, and it reads no file outside its roots."""

    def __init__(self, roots: Roots, settings: Mapping[str, Any]) -> None:
        super().__init__(**settings)
        self.roots = roots
        # Refuse at the start what would fail every call. A key is not needed until a call is paid for.
        check_citable(self.settings)
        for budget in (Budget(self.settings.max_cost), self._total):
            preview_models(self.settings, budget)

    @property
    def left_usd(self) -> float | None:
        """What is left of `max_total_cost`, if there is one."""
        return None if self._total.limit is None else max(0.0, self._total.left)

    async def read(
        self, paths: Sequence[str], question: str, turns: Sequence[Turn], on_event: Listener | None = None
    ) -> Job:
        arguments = AskArguments([*map(self.roots.absolute, paths)], cite=True, on_event=on_event)
        job = await ask_job([question], arguments, self.settings, roots=self.roots.folders)
        return await in_thread(lambda: following(job, turns)) if turns else job

    async def answer(self, job: Job) -> Result:
        # Results are kept for follow-ups, and must not keep their documents in memory.
        return replace((await self._answer(job))[0], documents=())
