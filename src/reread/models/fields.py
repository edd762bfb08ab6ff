"""Combine request fields."""

from collections.abc import Mapping
from typing import Any

from reread.models.profile import Profile
from reread.models.protocol import Request

# The fields with which any provider is told whether, and how hard, to think.
THINKING_FIELDS = frozenset(
    {"reasoning_effort", "reasoning", "thinking", "think", "enable_thinking", "thinking_budget"}
    | {"thinking_token_budget", "chat_template_kwargs", "output_config", "extra_body"}
)


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Return a deep merge in which later layers win. No layer is changed."""
    result: dict[str, Any] = {}
    for layer in layers:
        for name, value in layer.items():
            both = name in result and isinstance(value, Mapping) and isinstance(result[name], Mapping)
            result[name] = merged(result[name], value) if both else value
    return result


def nested(path: str, value: Any) -> dict[str, Any]:
    """Put `value` at a dotted path: `a.b` gives `{"a": {"b": value}}`."""
    name, _, rest = path.partition(".")
    return {name: nested(rest, value) if rest else value}


def request_fields(profile: Profile, request: Request) -> dict[str, Any]:
    """Return the fields to send. The request's override the profile's, and a null removes a field."""
    defaults = _default_fields(profile, request.max_thinking)
    if request.own_thinking:
        defaults = {name: value for name, value in defaults.items() if name not in THINKING_FIELDS}
    fields = merged(defaults, request.fields)
    if limit := request.max_output or profile.output_limit:
        fields[profile.output_field] = limit
    return {name: value for name, value in fields.items() if value is not None}


def _default_fields(profile: Profile, max_thinking: int | None) -> dict[str, Any]:
    """Return the profile's fields, with its effort and the thinking budget among them."""
    thinking = profile.thinking
    if max_thinking == 0 and thinking.minimal:
        return merged(profile.fields, thinking.minimal)
    effort = nested(profile.effort_field, profile.effort) if profile.effort and profile.effort_field else {}
    budget = profile.max_thinking if max_thinking is None else max_thinking
    if budget is None or not thinking.budget_fields:
        return merged(effort, profile.fields)
    limits = (nested(path, max(budget, thinking.min_budget)) for path in thinking.budget_fields)
    return merged(
        {} if thinking.budget_replaces_effort else effort, thinking.with_budget, profile.fields, *limits
    )
