"""Ask a provider for a reply that follows a JSON Schema, as far as it can enforce one."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from reread.models.profile import Profile
from reread.models.protocol import Event, Failed, Request, Wrapper

# The keywords that the strict modes of both OpenAI and Anthropic accept.
_STRICT_KEYWORDS = frozenset({"type", "enum", "const", "required", "description", "title"})


class _NoStrictFormError(Exception):
    """Strict modes cannot express the schema."""


class CheckedFormat(dict[str, Any]):
    """A `response_format` that the caller can do without: its prompt shows the schema, and it validates."""


class SchemaFallback(Wrapper):
    """Sends a request again without its `CheckedFormat` if it is refused, which costs nothing.

    Providers limit a schema's size and keywords in ways that they do not fully publish.
    """

    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        may_drop = isinstance(request.fields.get("response_format"), CheckedFormat)
        async with aclosing(self.inner.stream(request)) as events:
            async for event in events:
                if may_drop and is_refusal(event):
                    break
                yield event
            else:
                return
        unconstrained = replace(request, fields={**request.fields, "response_format": None})
        async with aclosing(self.inner.stream(unconstrained)) as events:
            async for event in events:
                yield event


def is_refusal(event: Event) -> bool:
    """Whether the provider found the request invalid, and so did no work."""
    if not isinstance(event, Failed) or event.usage.input:
        return False
    return event.error.kind == "rejected" and event.error.status in (400, 422)


def schema_fields(profile: Profile, schema: Mapping[str, Any], name: str = "output") -> dict[str, Any]:
    """Return the request fields that constrain a reply to `schema`, or none if the provider cannot.

    The constraint may be looser than the schema, so the prompt must still ask for JSON and show the
    schema, and the caller must still validate the reply.
    """
    is_object = schema.get("type") == "object"
    if profile.json_mode == "object" and is_object:
        return {"response_format": CheckedFormat(type="json_object")}
    if profile.json_mode != "schema":
        return {}
    described: dict[str, Any] = {"name": name, "schema": dict(schema)}
    if profile.strict_schemas:
        if not is_object:
            return {}
        try:
            described |= {"schema": _strict(schema, schema, ()), "strict": True}
        except _NoStrictFormError:
            return {}
    return {"response_format": CheckedFormat(type="json_schema", json_schema=described)}


def _strict(node: Any, root: Mapping[str, Any], references: tuple[str, ...]) -> dict[str, Any]:
    """Inline references, drop limits on values, and make every property required."""
    if not isinstance(node, Mapping) or node.keys() & {"allOf", "prefixItems", "patternProperties"}:
        raise _NoStrictFormError
    if reference := node.get("$ref"):
        section, _, name = reference.removeprefix("#/").partition("/")
        if reference in references:
            raise _NoStrictFormError
        return _strict(root.get(section, {}).get(name), root, (*references, reference))
    strict = {key: value for key, value in node.items() if key in _STRICT_KEYWORDS}
    options = node.get("anyOf") or node.get("oneOf")
    if options:
        strict["anyOf"] = [_strict(option, root, references) for option in options]
    elif "type" not in node:
        values = [node["const"]] if "const" in node else node.get("enum")
        if not values or not all(isinstance(value, str) for value in values):
            raise _NoStrictFormError
        strict["type"] = "string"
    if "array" in node.get("type", ()):
        strict["items"] = _strict(node.get("items"), root, references)
    if "object" in node.get("type", ()):
        if options or node.get("additionalProperties") or not node.get("properties"):
            raise _NoStrictFormError
        # A model that must fill in an optional property would invent its value, unless it has a default.
        optional = [value for key, value in node["properties"].items() if key not in node.get("required", ())]
        if not all(isinstance(value, Mapping) and "default" in value for value in optional):
            raise _NoStrictFormError
        properties = {key: _strict(value, root, references) for key, value in node["properties"].items()}
        strict |= {"properties": properties, "required": list(properties), "additionalProperties": False}
    return strict
