"""The MCP server and its four tools. Their descriptions are in prompts/mcp.toml."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from functools import wraps
from typing import Annotated, Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.types import CallToolResult, ToolAnnotations
from pydantic import BeforeValidator, Field

import reread
from reread.errors import CostCapError, RereadError
from reread.prompts import fill
from reread.server.errors import log
from reread.server.mcp import replies
from reread.server.mcp.calls import Call, Calls
from reread.server.mcp.session import ToolSession
from reread.support.concurrency import in_thread
from reread.support.json_text import whole_characters

MOST_WAIT_SECONDS = 45  # Some clients end a tool call after 60.
_START_SECONDS = 5  # `start` waits this long for the files, so that a bad path fails there and then.
_POLL_SECONDS = 0.1
_SILENT_SECONDS = 10  # Some clients end a call that reports no progress.

_Tool = Callable[..., Awaitable[CallToolResult]]


def build_server(session: ToolSession, reword: Callable[[str], str]) -> MCPServer[None]:
    """`reword` turns the arguments that a message names into the flags that the server's user can set."""
    calls = Calls(session)
    texts = {
        name.removeprefix("mcp_"): fill(text, roots=session.roots, most=MOST_WAIT_SECONDS)
        for name, text in session.settings.prompts.items()
        if name.startswith("mcp_")
    }

    @asynccontextmanager
    async def lifespan(_: object) -> AsyncIterator[None]:
        async with session, aclosing(calls):
            yield

    server = MCPServer(
        "reread",
        instructions=texts["instructions"],
        version=reread.__version__,
        lifespan=lifespan,
        log_level=None,
    )

    def tool(function: _Tool) -> _Tool:
        @wraps(function)
        async def with_errors(**arguments: Any) -> CallToolResult:
            try:
                return await function(**arguments)
            except RereadError as error:
                log.info("%s failed: %s", function.__name__, type(error).__name__)
                return replies.error_reply(_explained(error, reword))

        # The other tools spend money or stop a job. None of them changes the user's files.
        hints = ToolAnnotations(read_only_hint=function.__name__ == "estimate", destructive_hint=False)
        server.add_tool(with_errors, description=texts[function.__name__], annotations=hints)
        return function

    def answer_of(call: Call, job_id: str | None = None) -> CallToolResult:
        result = call.task.result()
        result = replace(result, warnings=[*map(reword, result.warnings)])
        return replies.answer_reply(result, job_id or calls.keep(call), is_job=bool(job_id))

    Paths = Annotated[
        list[Annotated[str, Field(min_length=1)]],
        Field(min_length=1, description=texts["paths"]),
        BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
    ]
    Question = Annotated[str, Field(description=texts["question"])]
    Follows = Annotated[str | None, Field(description=texts["follows"])]

    @tool
    async def ask(
        paths: Paths, question: Question, context: Context, follows: Follows = None
    ) -> Annotated[CallToolResult, replies.Answer]:
        call = calls.begin(paths, question, follows)
        try:
            await _wait(call, context)
        finally:
            call.task.cancel()
        return answer_of(call)

    @tool
    async def estimate(
        paths: Paths, question: Question, follows: Follows = None
    ) -> Annotated[CallToolResult, replies.Price]:
        found = await in_thread((await session.read(paths, question, calls.turns_up_to(follows))).estimate)
        refusal = [f"`ask` would be refused. {_explained(found.refusal, reword)}"] if found.refusal else []
        return replies.price_reply(found, session.left_usd, [*refusal, *map(reword, found.warnings)])

    @tool
    async def start(
        paths: Paths, question: Question, context: Context, follows: Follows = None
    ) -> Annotated[CallToolResult, replies.JobStatus]:
        call = calls.begin(paths, question, follows)
        try:
            await _wait(call, context, _START_SECONDS, until=lambda: call.has_read)
        except BaseException:
            call.task.cancel()  # Nobody would learn this job's id.
            raise
        if call.task.done():
            call.task.result()
        return replies.running_reply(calls.keep(call), call.progress.line)

    @tool
    async def result(
        id: Annotated[str, Field(description=texts["id"])],
        context: Context,
        wait: Annotated[float, Field(ge=0, description=texts["wait"])] = MOST_WAIT_SECONDS,
        cancel: Annotated[bool, Field(description=texts["cancel"])] = False,
    ) -> Annotated[CallToolResult, replies.JobStatus]:
        call = calls.find(id)
        if cancel and call.task.cancel():
            await asyncio.wait([call.task])
        await _wait(call, context, min(wait, MOST_WAIT_SECONDS))
        if not call.task.done():
            return replies.running_reply(id, call.progress.line)
        return replies.cancelled_reply(id) if call.task.cancelled() else answer_of(call, id)

    return server


async def _wait(
    call: Call, context: Context, seconds: float = math.inf, until: Callable[[], bool] = lambda: False
) -> None:
    """Report the call's progress until it ends. Giving up on this wait does not cancel the call."""
    deadline, reports, line, reported_at = time.monotonic() + seconds, 0, "", -math.inf
    while not (call.task.done() or until()) and (now := time.monotonic()) < deadline:
        if call.progress.line != line or now - reported_at > _SILENT_SECONDS:
            # The protocol wants a number that rises with every report, so this counts the reports.
            reports, line, reported_at = reports + 1, call.progress.line, now
            await context.report_progress(reports, message=whole_characters(line))
        await asyncio.wait([call.task], timeout=_POLL_SECONDS)


def _explained(error: RereadError, reword: Callable[[str], str]) -> str:
    advice = (
        " Only the user can do that, by restarting this server." if isinstance(error, CostCapError) else ""
    )
    return reword(" ".join([str(error), *getattr(error, "__notes__", [])])) + advice
