"""Make Python functions into tools, and run a step's calls of them.

A tool's schema comes from its type hints and docstring. Whatever goes wrong in a call becomes a result that
the model can act on.
"""

import asyncio
import inspect
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Annotated, Any, get_type_hints

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from reread.agent.events import AgentEvent, Emitter
from reread.errors import InputError
from reread.models.messages import new_call_id, parsed_arguments
from reread.models.protocol import Message
from reread.prompts import Prompts
from reread.support.concurrency import in_thread
from reread.support.json_text import whole_characters

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")  # what every provider accepts
Approve = Callable[[str, dict[str, Any]], bool | Awaitable[bool]]
"""It receives a tool's name and its validated arguments, and says whether the call may run."""


@dataclass(frozen=True)
class Tool:
    function: Callable[..., Any]
    schema: dict[str, Any]  # an entry of a request's `tools`
    parameters: tuple[inspect.Parameter, ...]
    validator: type[BaseModel]

    def validate(self, arguments: str) -> dict[str, Any]:
        """Convert the model's JSON to Python values and add the defaults, or raise `ValidationError`."""
        checked = self.validator.model_validate_json(arguments)
        return {
            parameter.name: getattr(checked, field)
            if field in checked.model_fields_set or isinstance(parameter.default, FieldInfo)
            else parameter.default  # Pydantic would copy this object, and the function may rely on it.
            for parameter, field in zip(self.parameters, self.validator.model_fields, strict=True)
        }

    def bind(self, arguments: Mapping[str, Any]) -> Callable[[], Any]:
        named = dict(arguments)
        ordered = [named.pop(each.name) for each in self.parameters if each.kind is each.POSITIONAL_ONLY]
        return partial(self.function, *ordered, **named)


def build_tools(functions: Iterable[Callable[..., Any]]) -> dict[str, Tool]:
    if isinstance(functions, str | Mapping) or not isinstance(functions, Iterable):
        raise InputError("`tools` must be a list of functions, such as tools=[lookup].")
    tools: dict[str, Tool] = {}
    for function in functions:
        name = _name_of(function)
        if name in tools:
            raise InputError(f"Two tools are named {name}. Rename one, or wrap it in a function.")
        try:
            tools[name] = _build(name, function)
        except (PydanticUserError, NameError, SyntaxError, TypeError, ValueError) as error:
            raise InputError(
                f"The tool {name} has no JSON schema: {str(error).splitlines()[0].rstrip('.')}. "
                "Give its parameters types that JSON can hold, defined at the top level of a module."
            ) from error
    return tools


def _name_of(function: object) -> str:
    if not callable(function):
        raise InputError(f"A tool must be a function or a callable object, not {type(function).__name__}.")
    inner = function.func if isinstance(function, partial) else function
    name: str = getattr(function, "__name__", None) or getattr(inner, "__name__", type(inner).__name__)
    if not _NAME.fullmatch(name):
        raise InputError(
            f"A tool cannot be named {name!r}. Define it with def, and name it with up to 64 ASCII "
            "letters, digits and underscores."
        )
    return name


def _build(name: str, function: Callable[..., Any]) -> Tool:
    # The model must not see or change a partial's fixed arguments, which may be keys or connections.
    fixed = function.keywords if isinstance(function, partial) else {}
    parameters = tuple(
        parameter
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        and parameter.name not in fixed
    )
    hints, fields = _hints(function, parameters), dict[str, Any]()
    for place, each in enumerate(parameters):
        # Fields get neutral names, since a parameter may be called `schema` or `_id`.
        kind: Any = Annotated[hints.get(each.name, Any), Field(alias=each.name)]
        fields[f"field_{place}"] = kind, ... if each.default is each.empty else each.default
    validator = create_model(name, __config__=ConfigDict(extra="forbid"), **fields)

    arguments = validator.model_json_schema(schema_generator=_Untitled)
    arguments.pop("title", None)
    docstring = docstring_parser.parse(_docstring_of(function))
    for described in docstring.params:
        if described.description and described.arg_name in arguments["properties"]:
            arguments["properties"][described.arg_name].setdefault("description", described.description)
    schema = {"name": name, "description": (docstring.description or name).strip(), "parameters": arguments}
    return Tool(function, {"type": "function", "function": schema}, parameters, validator)


def _hints(function: Any, parameters: Iterable[inspect.Parameter]) -> dict[str, Any]:
    """Resolve only these parameters' hints. Others may name types that only a type checker imports."""
    function = inspect.unwrap(function)
    if isinstance(function, partial):
        return _hints(function.func, parameters)
    names = getattr(function, "__globals__", None) or getattr(inspect.getmodule(function), "__dict__", {})
    written = {each.name: each.annotation for each in parameters if each.annotation is not each.empty}
    return get_type_hints(SimpleNamespace(__annotations__=written), names, include_extras=True)


def _docstring_of(function: Callable[..., Any]) -> str:
    if isinstance(function, partial):
        return _docstring_of(function.func)
    if hasattr(function, "__name__"):
        return inspect.getdoc(function) or ""
    return inspect.cleandoc(type(function).__call__.__doc__ or function.__doc__ or "")


class _Untitled(GenerateJsonSchema):
    """A title only repeats its property's name, and would be paid for in every call."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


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
        is_approved = not self.approve or await _invoke(partial(self.approve, call.name, dict(arguments)))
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
