"""Run one step's tool calls. Whatever goes wrong in a call becomes a result that the model can act on."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json

from reread.agent.events import AgentEvent
from reread.agent.listening import Listener
from reread.agent.tools import Tool
from reread.errors import InputError
from reread.models.protocol import Message
from reread.prompts import Prompts
from reread.support.blocking import in_thread
from reread.support.json_text import whole_characters

Approve = Callable[[str, dict[str, Any]], bool | Awaitable[bool]]
"""Given a tool's name and its validated arguments, says whether the call may run."""


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    arguments: str  # as the model wrote them


class _NotRun(Exception):
    """Its text tells the model why."""


@dataclass(frozen=True)
class Toolbox:
    tools: Mapping[str, Tool]
    approve: Approve | None
    prompts: Prompts

    async def run(self, calls: list[Call], keep: Callable[[Message], None], emit: Listener) -> None:
        """Run the calls at once. However this ends, `keep` gets one result for each, in their order."""
        results = {call.id: self.prompts["tool_not_started"] for call in calls}
        turn = asyncio.Lock()  # first come, first served, for the tools whose order matters

        def report(call: Call, text: str, failed: bool) -> None:
            results[call.id] = text = whole_characters(text)
            emit(AgentEvent("tool_error" if failed else "tool_result", text, call.name, call.id))

        async def perform(call: Call, job: Callable[[], Any]) -> None:
            in_order = getattr(self.tools[call.name].function, "in_order", False)
            async with turn if in_order else nullcontext():
                results[call.id] = self.prompts["tool_interrupted"]
                report(call, *await self._outcome(job))

        tasks: list[asyncio.Task[None]] = []
        try:
            approved = []
            for call in calls:  # one at a time, since a person may be answering
                emit(AgentEvent("tool_call", call.arguments, call.name, call.id))
                await emit.caught_up()
                try:
                    approved.append((call, await self._prepare(call)))
                except _NotRun as reason:
                    report(call, str(reason), True)
            tasks = [asyncio.create_task(perform(call, job)) for call, job in approved]
            await asyncio.gather(*tasks)
        finally:
            try:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
            finally:
                for call in calls:
                    keep({"role": "tool", "tool_call_id": call.id, "content": results[call.id]})

    async def _prepare(self, call: Call) -> Callable[[], Any]:
        tool = self.tools.get(call.name)
        if tool is None:
            raise _NotRun(f"{self.prompts['tool_unknown']} {', '.join(self.tools)}")
        try:
            arguments = tool.validate(call.arguments.strip() or "{}")
        except Exception as error:  # a user's validator may raise anything
            raise _NotRun(f"{self.prompts['tool_invalid']}\n{_faults(error, call)}") from error
        verdict = await _invoke(partial(self.approve, call.name, dict(arguments))) if self.approve else True
        if isinstance(verdict, str):  # "no" is true
            raise InputError(f"approve must return True or False, not text such as {verdict[:40]!r}.")
        if not verdict:
            raise _NotRun(self.prompts["tool_refused"])
        return tool.bind(arguments)

    async def _outcome(self, job: Callable[[], Any]) -> tuple[str, bool]:
        try:
            return _as_text(await _gathered(await _invoke(job))), False
        # A tool that wraps a command line exits on bad arguments, and one may await a cancelled task.
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            task = asyncio.current_task()
            if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
                raise
            return f"{self.prompts['tool_failed']} {type(error).__name__}: {error}", True


def _faults(error: Exception, call: Call) -> str:
    if not isinstance(error, ValidationError):
        return f"{type(error).__name__}: {error}"
    # A fault with no location is in the JSON itself, which the history cannot keep, so it is quoted.
    return "\n".join(
        f"{'.'.join(map(str, fault['loc'])) or call.arguments[:500]}: {fault['msg']}"
        for fault in error.errors()
    )


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    try:
        return to_json(value, fallback=str).decode()
    except ValueError:  # the tool did its work, so an odd value must not read as a failure
        return repr(value)


async def _gathered(value: Any) -> Any:
    """A generator has done none of its work yet."""
    if inspect.isasyncgen(value):
        return [item async for item in value]
    return await in_thread(lambda: list(value)) if inspect.isgenerator(value) else value


async def _invoke(job: Callable[[], Any]) -> Any:
    value = job() if inspect.iscoroutinefunction(job) else await in_thread(job)
    return await value if inspect.isawaitable(value) else value
