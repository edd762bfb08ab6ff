"""Typed output: the schema that an answer must follow, its validation, and one repair."""

import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from reread.documents import read_text
from reread.errors import InputError, ModelError
from reread.method.layout import GAP
from reread.method.passes import PassRunner
from reread.method.problem import Problem
from reread.models.messages import text_of
from reread.models.profile import Profile
from reread.models.protocol import Failed, Outcome, Reply
from reread.models.run import Stage
from reread.models.schemas import schema_fields
from reread.prompts import Prompts, escape_closing_tags, fill
from reread.support.json_text import is_json

SchemaSource = Mapping[str, Any] | str | os.PathLike[str]

_FENCED = re.compile(r"^ *```[^`\n]*\n(.*?)\s*^ *```", re.DOTALL | re.MULTILINE)
_MOST_ERRORS, _ERROR_CHARS = 5, 300
_SOURCES = "cited_passages"
# This matches the field with the comma before it, or else with the one after it.
_SOURCES_FIELD = re.compile(rf'(,\s*)?"{_SOURCES}"\s*:\s*(\[(?:"[^"]*"|[^\]"])*\]|null)(?(1)|\s*,?\s*)')


@dataclass(frozen=True)
class OutputFormat:
    schema: Mapping[str, Any]
    _validate: Callable[[str], Any]  # this takes JSON text, and returns the value or raises ValueError
    lists_sources: bool = False

    def with_sources(self) -> "OutputFormat":
        """Add a field for the cited passages, so that markers stay out of the caller's own values."""
        properties = self.schema.get("properties")
        if self.schema.get("type") != "object" or not properties or _SOURCES in properties:
            return self
        # Without a limit, a small model may count up through the passages until its reply is cut.
        listed = {"type": "array", "items": {"type": "integer"}, "maxItems": 8 + 4 * len(properties)}
        schema = {
            **self.schema,
            "properties": {**properties, _SOURCES: listed},
            "required": [*self.schema.get("required", ()), _SOURCES],
        }
        return OutputFormat(schema, self._validate, lists_sources=True)

    def split_sources(self, answer: str) -> tuple[str, str]:
        """Return the answer without the field that `with_sources` added, and that field's list as text."""
        if not (self.lists_sources and (found := _SOURCES_FIELD.search(answer))):
            return answer, ""
        return answer[: found.start()] + answer[found.end() :], found[2]

    def instruction(self, prompts: Prompts) -> str:
        return fill(prompts["output_instruction"], schema=json.dumps(self.schema, ensure_ascii=False))

    def asking(self, problem: Problem, prompts: Prompts) -> Problem:
        """Return the problem with the schema, and an instruction to cite that suits JSON."""
        cite = (
            prompts["cite_in_field" if self.lists_sources else "cite_in_strings"] if problem.passages else ""
        )
        closing = GAP.join(filter(None, [problem.closing, cite, self.instruction(prompts)]))
        return replace(problem, cite=None, closing=closing)

    def fields(self, profile: Profile) -> dict[str, Any]:
        return schema_fields(profile, self.schema)

    def parse(self, answer: str) -> Any:
        """Return the validated value."""
        answer, _ = self.split_sources(answer)
        return self._validate(answer[slice(*self.json_span(answer))])

    def json_span(self, answer: str) -> tuple[int, int]:
        """Return where the value is. An unconstrained model may put it in or beside code fences."""
        fences = [*_FENCED.finditer(answer)]
        edges = [0, *(edge for fence in fences for edge in fence.span()), len(answer)]
        spans = [*(fence.span(1) for fence in fences), *zip(edges[::2], edges[1::2], strict=True)]
        values = {text: span for span in spans if is_json(text := answer[slice(*span)].strip())}
        if len(values) > 1:  # An example may stand beside the answer. Two valid values leave it in doubt.
            values = {text: span for text, span in values.items() if not self.errors_in(text)}
        if len(values) == 1:
            return values.popitem()[1]
        return spans[0] if len(fences) == 1 else (0, len(answer))

    def errors_in(self, answer: str) -> str:
        try:
            self.parse(answer)
        except (ValueError, RecursionError) as error:
            return str(error)
        return ""


async def validated(runner: PassRunner, outcome: Outcome) -> Outcome:
    """Return an answer that follows the caller's schema, if there is one. An invalid one gets one repair."""
    output, model = runner.options.form, runner.options.answerer
    if not (isinstance(output, OutputFormat) and isinstance(outcome, Reply) and outcome.answer):
        return outcome
    if not (errors := output.errors_in(outcome.text)):
        return outcome
    runner.warn(f"The answer did not follow the schema, so the model was asked to repair it. {errors}")
    text, question = escape_closing_tags(outcome.text, "reply"), text_of({"content": runner.problem.question})
    prompt = fill(runner.settings.prompts["output_repair"], question=question, reply=text, errors=errors)
    request = replace(runner, problem=Problem("", prompt)).request(model, "q", role="answer")
    request = replace(request, prefix=None, fields=output.fields(model.profile))
    (repair,) = await runner.send(Stage("repair"), model, request)
    if isinstance(repair, Reply) and repair.answer and not (errors := output.errors_in(repair.text)):
        return repair
    if isinstance(repair, Failed):
        errors += f" The repair failed: {repair.error}"
    else:
        runner.forget_answers()
    message = f"{model.profile.name} gave no answer that follows the schema. {errors}\nIts answer was:\n"
    return Failed(ModelError(message + outcome.text, "invalid_output", text=outcome.text))


def output_format(output_type: Any, schema: SchemaSource | None) -> OutputFormat | None:
    """Check the caller's pydantic type or JSON Schema, so that a mistake is found before any call."""
    if output_type is not None and schema is not None:
        raise InputError("Give `output_type` or `schema`, and not both.")
    if output_type is not None:
        return _of_type(output_type)
    return None if schema is None else _of_schema(schema)


def _of_type(output_type: Any) -> OutputFormat:
    from pydantic import PydanticUserError, TypeAdapter, ValidationError

    if isinstance(output_type, Mapping | str):
        raise InputError(
            "`output_type` takes a type, such as a pydantic model. Give a JSON Schema as `schema`."
        )
    try:
        adapter = TypeAdapter(output_type)
        schema = adapter.json_schema()
    except PydanticUserError as error:
        raise InputError(
            f"`output_type` must be a pydantic model or a type that JSON can hold: {error}"
        ) from error

    def validate(text: str) -> Any:
        try:
            return adapter.validate_json(text)
        except ValidationError as error:
            raise _invalid([(each["loc"], each["msg"]) for each in error.errors()]) from None

    return OutputFormat(schema, validate)


def _of_schema(source: SchemaSource) -> OutputFormat:
    import jsonschema
    from referencing import Registry, Resource
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    name = "`schema`" if isinstance(source, Mapping) else f"The schema {source}"
    try:
        schema = dict(source) if isinstance(source, Mapping) else json.loads(read_text(source))
        if not isinstance(schema, dict):
            raise InputError(f'{name} must be a JSON object, such as {{"type": "object"}}.')
        validator_class = jsonschema.validators.validator_for(schema)
        validator_class.check_schema(schema)
        # An empty registry makes sure that a reference never fetches anything.
        resolver = Registry[Any]().resolver_with_root(Resource.from_contents(schema, DRAFT202012))
        for reference in re.findall(r'"\$ref": ("(?:[^"\\]|\\.)*")', json.dumps(schema)):
            resolver.lookup(json.loads(reference))
    except json.JSONDecodeError as error:
        raise InputError(f"{name} is not valid JSON: {error}.") from error
    except jsonschema.SchemaError as error:
        raise InputError(f"{name} is not a valid JSON Schema: {error.message}.") from error
    except Unresolvable as error:
        raise InputError(
            f"{name} refers to {error.ref}, which it does not hold. Copy that part in."
        ) from error
    validator = validator_class(schema, registry=Registry())

    def validate(text: str) -> Any:
        try:
            value = json.loads(text, parse_constant=_refuse_constant)
        except ValueError as error:
            raise ValueError(f"It is not JSON: {error}.") from None
        if errors := [(tuple(each.absolute_path), each.message) for each in validator.iter_errors(value)]:
            raise _invalid(errors)
        return value

    return OutputFormat(schema, validate)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a number")


def _invalid(errors: list[tuple[tuple[int | str, ...], str]]) -> ValueError:
    lines = (
        f"{'.'.join(map(str, path)) or 'The value'}: {message[:_ERROR_CHARS]}."
        for path, message in errors[:_MOST_ERRORS]
    )
    return ValueError(" ".join(lines))
