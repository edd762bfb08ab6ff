"""Decide which of a caller's request fields reach the trace model, the first passes and the answer."""

from collections.abc import Mapping
from typing import Any, Literal

from reread.models.profile import Profile

Role = Literal["trace", "candidate", "answer"]
"""A `trace` pass is read for its reasoning. A `candidate` is a first pass whose reply may win a vote."""

# These give a reply its form, which a pass needs only if its reply may become the answer.
_FORMAT = frozenset(
    {"response_format", "tool_choice", "function_call", "structured_outputs", "guided_json", "guided_regex"}
    | {"guided_choice", "guided_grammar", "grammar", "json_schema", "regex", "ebnf", "modalities", "audio"}
    | {"max_completion_tokens", "max_tokens", "max_output_tokens", "n_predict"}
)
# These would make the first passes all alike, or cut their reasoning short.
_SAMPLING = frozenset(
    {"seed", "temperature", "top_p", "top_k", "logit_bias", "logprobs", "top_logprobs", "prediction"}
    | {"stop", "stop_token_ids", "min_tokens"}
)
# The caller wrote its fields for one provider, and another provider may refuse any but these.
_PORTABLE = frozenset({"tools", "tool_choice", "response_format"})
_TOOLS = ("tools", "tool_choice", "parallel_tool_calls")


def fields_for(role: Role, fields: Mapping[str, Any], *, to_trace_model: bool) -> dict[str, Any]:
    withheld = {"trace": _FORMAT | _SAMPLING, "candidate": _SAMPLING, "answer": frozenset[str]()}[role]
    return {
        name: value
        for name, value in fields.items()
        if name not in withheld and (name in _PORTABLE or not to_trace_model)
    }


def without_tools(fields: Mapping[str, Any], profile: Profile) -> dict[str, Any]:
    """Return the fields for a pass that must reply in text. A null removes a field that the profile sets."""
    return {**fields, **{name: None for name in _TOOLS if name in fields or name in profile.fields}}
