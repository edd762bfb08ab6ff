"""Combine a profile's request fields with a request's, into a set that the provider accepts."""

from collections.abc import Iterator, Mapping
from typing import Any

from reread.errors import InputError
from reread.models.profile import Profile
from reread.models.protocol import Request

# The fields with which any provider is told whether, and how hard, to think.
THINKING_FIELDS = frozenset(
    {"reasoning_effort", "reasoning", "thinking", "think", "enable_thinking", "thinking_budget"}
    | {"thinking_token_budget", "chat_template_kwargs", "output_config", "extra_body"}
)
_SAMPLING = ("temperature", "top_p", "top_k")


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
    """Return the fields to send. The request's override the profile's, and a null removes a field.

    Fields that the provider would refuse together are made to agree.
    """
    defaults = _default_fields(profile, request.max_thinking)
    fields = merged(_without_thinking(defaults) if request.own_thinking else defaults, request.fields)
    if profile.forced_tool == "without_thinking" and _forces_tool(fields):
        fields = merged(_without_thinking(fields), profile.thinking.minimal)
    if limit := request.max_output or profile.output_limit:
        fields[profile.output_field] = limit
    if isinstance(limit := fields.get(profile.output_field), int):
        fields = merged(fields, *_budgets_within(limit, fields, profile))
    refused = _SAMPLING if profile.fixed_sampling else ()
    return {name: value for name, value in fields.items() if value is not None and name not in refused}


def check_fields(profile: Profile, fields: Mapping[str, Any]) -> None:
    """Refuse the fields that the provider is known to refuse, and that cannot be adapted."""
    if profile.forced_tool == "refused" and _forces_tool(fields):
        raise InputError(f"{profile.name} cannot be forced to call a tool. Set `tool_choice` to auto.")
    if (most := profile.max_temperature) and (fields.get("temperature") or 0) > most:
        raise InputError(f"{profile.name} takes a `temperature` of at most {most:g}.")


def thinking_share(output_limit: int) -> int:
    """Return the thinking budget that leaves a quarter of the output limit for the answer."""
    return max(1, output_limit * 3 // 4)


def _forces_tool(fields: Mapping[str, Any]) -> bool:
    return bool(fields.get("tools")) and fields.get("tool_choice") not in (None, "auto", "none")


def _without_thinking(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in THINKING_FIELDS}


def _budgets_within(limit: int, fields: Mapping[str, Any], profile: Profile) -> Iterator[dict[str, Any]]:
    """Yield a lower value for each thinking budget that would leave the answer none of the output limit."""
    for path in profile.thinking.budget_fields:
        budget: Any = fields
        for name in path.split("."):
            budget = budget.get(name) if isinstance(budget, Mapping) else None
        if isinstance(budget, int) and budget >= limit:
            yield nested(path, max(thinking_share(limit), profile.thinking.min_budget))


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
