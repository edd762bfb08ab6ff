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

from reread.agent.events import AgentEvent, Emitter
from reread.agent.tools import Tool
from reread.errors import InputError
from reread.models.messages import new_call_id, parsed_arguments
from reread.models.protocol import Message
from reread.prompts import Prompts
from reread.support.concurrency import in_thread
from reread.support.json_text import whole_characters

Approve = Callable[[str, dict[str, Any]], bool | Awaitable[bool]]
"""It receives a tool's name and its validated arguments, and says whether the call may run."""


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # as the model wrote them


def with_valid_calls(message: Message) -> tuple[Message, list[ToolCall]]:
    """Return the message in a form that can be sent back, and its calls as the model made them.

    Providers refuse a history in which calls share an id, or have arguments that are not a JSON object.
    """
    kept: dict[str, Message] = {}
    calls = []
    for made in message.get("tool_calls") or ():
        function = made.get("function") or {}
        call_id = made["id"] if made.get("id") and made["id"] not in kept else new_call_id()
        calls.append(ToolCall(call_id, function.get("name") or "unnamed", function.get("arguments") or "{}"))
        arguments = "{}" if parsed_arguments(calls[-1].arguments) is None else calls[-1].arguments
        function = {**function, "name": calls[-1].name, "arguments": arguments}
        kept[call_id] = {**made, "id": call_id, "function": function}
    return ({**message, "tool_calls": list(kept.values())} if kept else message), calls


class _NotRunError(Exception):
    """A call was not run. The message tells the model why."""


@dataclass(frozen=True)
class ToolRunner:
    tools: Mapping[str, Tool]
    approve: Approve | None
    prompts: Prompts

    async def run(
        self, calls: list[ToolCall], add_result: Callable[[Message], None], emit: Emitter, marks_errors: bool
    ) -> None:
        """Run the calls at once. However this ends, each call gets one result, in their order."""
        results = {call.id: self.prompts["tool_not_started"] for call in calls}
        succeeded: set[str] = set()
        turn = asyncio.Lock()  # The lock is fair, so tools marked `in_order` run in the model's order.

        def report(call: ToolCall, text: str, failed: bool) -> None:
            results[call.id] = text = whole_characters(text)
            if not failed:
                succeeded.add(call.id)
            emit(AgentEvent("tool_error" if failed else "tool_result", text, call.name, call.id))

        async def perform(call: ToolCall, job: Callable[[], Any]) -> None:
            in_order = getattr(self.tools[call.name].function, "in_order", False)
            async with turn if in_order else nullcontext():
                results[call.id] = self.prompts["tool_interrupted"]
                report(call, *await self._outcome(job))

        tasks: list[asyncio.Task[None]] = []
        try:
            approved = []
            for call in calls:  # Approval is asked for one call at a time, since a person may be answering.
                emit(AgentEvent("tool_call", call.arguments, call.name, call.id))
                await emit.flush()
                try:
                    approved.append((call, await self._prepare(call)))
                except _NotRunError as reason:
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
                    mark = {"is_error": True} if marks_errors and call.id not in succeeded else {}
                    add_result({"role": "tool", "tool_call_id": call.id, "content": results[call.id], **mark})

    async def _prepare(self, call: ToolCall) -> Callable[[], Any]:
        tool = self.tools.get(call.name)
        if tool is None:
            raise _NotRunError(f"{self.prompts['tool_unknown']} {', '.join(self.tools)}")
        try:
            arguments = tool.validate(call.arguments.strip() or "{}")
        except Exception as error:  # A user's validator may raise anything.
            raise _NotRunError(f"{self.prompts['tool_invalid']}\n{_describe_invalid(error, call)}") from error
        is_approved = (
            await _invoke(partial(self.approve, call.name, dict(arguments))) if self.approve else True
        )
        if isinstance(is_approved, str):  # The text "no" would count as true.
            raise InputError(f"`approve` must return True or False, not text such as {is_approved[:40]!r}.")
        if not is_approved:
            raise _NotRunError(self.prompts["tool_refused"])
        return tool.bind(arguments)

    async def _outcome(self, job: Callable[[], Any]) -> tuple[str, bool]:
        try:
            return _as_text(await _drained(await _invoke(job))), False
        # A tool may call sys.exit, or await a task that something else has cancelled.
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            task = asyncio.current_task()
            if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
                raise
            return f"{self.prompts['tool_failed']} {type(error).__name__}: {error}", True


def _describe_invalid(error: Exception, call: ToolCall) -> str:
    if not isinstance(error, ValidationError):
        return f"{type(error).__name__}: {error}"
    # An error with no location means broken JSON. The history cannot keep that, so it is quoted here.
    return "\n".join(
        f"{'.'.join(map(str, fault['loc'])) or call.arguments[:500]}: {fault['msg']}"
        for fault in error.errors()
    )


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    try:
        return to_json(value, fallback=str).decode()
    except ValueError:  # The tool did its work, so a value that JSON cannot hold is not a failure.
        return repr(value)


async def _drained(value: Any) -> Any:
    """Collect a generator's items, since it does its work only when it is iterated."""
    if inspect.isasyncgen(value):
        return [item async for item in value]
    return await in_thread(lambda: list(value)) if inspect.isgenerator(value) else value


async def _invoke(job: Callable[[], Any]) -> Any:
    value = job() if inspect.iscoroutinefunction(job) else await in_thread(job)
    return await value if inspect.isawaitable(value) else value
