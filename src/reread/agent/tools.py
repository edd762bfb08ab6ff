"""A Python function as a tool: its schema comes from its type hints and docstring."""

import functools
import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Annotated, Any, get_type_hints

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, create_model
from pydantic.json_schema import GenerateJsonSchema

from reread.errors import InputError

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")  # what every provider accepts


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
            if field in checked.model_fields_set or _has_pydantic_default(parameter)
            else parameter.default  # Pydantic would copy this object, and the function may rely on it.
            for parameter, field in zip(self.parameters, self.validator.model_fields, strict=True)
        }

    def bind(self, arguments: Mapping[str, Any]) -> Callable[[], Any]:
        named = dict(arguments)
        ordered = [named.pop(each.name) for each in self.parameters if each.kind is each.POSITIONAL_ONLY]
        return functools.partial(self.function, *ordered, **named)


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
    inner = function.func if isinstance(function, functools.partial) else function
    name: str = getattr(function, "__name__", None) or getattr(inner, "__name__", type(inner).__name__)
    if not _NAME.fullmatch(name):
        raise InputError(
            f"A tool cannot be named {name!r}. Define it with def, and name it with up to 64 ASCII "
            "letters, digits and underscores."
        )
    return name


def _build(name: str, function: Callable[..., Any]) -> Tool:
    # The model must not see or change a partial's fixed arguments, which may be keys or connections.
    fixed = function.keywords if isinstance(function, functools.partial) else {}
    parameters = tuple(
        parameter
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        and parameter.name not in fixed
    )
    # Fields get neutral names, since a parameter may be called `schema` or `_id`.
    hints = _hints(function, parameters)
    fields: dict[str, Any] = {f"field_{place}": _field(each, hints) for place, each in enumerate(parameters)}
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
    if isinstance(function, functools.partial):
        return _hints(function.func, parameters)
    names = getattr(function, "__globals__", None) or getattr(inspect.getmodule(function), "__dict__", {})
    written = {each.name: each.annotation for each in parameters if each.annotation is not each.empty}
    return get_type_hints(SimpleNamespace(__annotations__=written), names, include_extras=True)


def _field(parameter: inspect.Parameter, hints: Mapping[str, Any]) -> tuple[Any, Any]:
    kind = hints.get(parameter.name, Any)
    default = ... if parameter.default is parameter.empty else parameter.default
    return Annotated[kind, Field(alias=parameter.name)], default


def _has_pydantic_default(parameter: inspect.Parameter) -> bool:
    return isinstance(parameter.default, type(Field()))


def _docstring_of(function: Callable[..., Any]) -> str:
    if isinstance(function, functools.partial):
        return _docstring_of(function.func)
    if hasattr(function, "__name__"):
        return inspect.getdoc(function) or ""
    return inspect.cleandoc(type(function).__call__.__doc__ or function.__doc__ or "")


class _Untitled(GenerateJsonSchema):
    """A title only repeats its property's name, and would be paid for in every call."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False
