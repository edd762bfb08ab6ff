"""Build a request for Anthropic's Messages API."""

from typing import Any

from reread.models.cache_marks import add_cache_control
from reread.models.fields import merged, thinking_share
from reread.models.profile import Profile
from reread.models.protocol import Request
from reread.models.wires import Wire
from reread.models.wires.anthropic_content import conversation
from reread.models.wires.anthropic_stream import MessagesDecoder
from reread.models.wires.blocks import Block, common_fields, stop_sequences

_RENAMED = {
    "user": "metadata.user_id",
    "safety_identifier": "metadata.user_id",
    **dict.fromkeys(
        ("store", "top_logprobs", "verbosity", "prompt_cache_key", "prediction", "modalities"), ""
    ),
}
THINKING_OFF = ("disabled", "between_tools")  # With either, the model does not think before it replies.
_CHOICES = {"auto": "auto", "none": "none", "required": "any"}
_UNKNOWN_OUTPUT = 32_000  # the API demands a limit, and every thinking model allows this one
_LEAST_BUDGET = 1024


def _headers(key: str | None) -> dict[str, str]:
    return {"anthropic-version": "2023-06-01", **({"x-api-key": key} if key else {})}


def _body(profile: Profile, request: Request) -> dict[str, Any]:
    body = common_fields(profile, request, _RENAMED)
    body.setdefault("max_tokens", profile.max_output or _UNKNOWN_OUTPUT)
    _fit_thinking(body)
    _convert_tools(body)
    if stops := [stop for stop in stop_sequences(profile, request) if stop.strip()]:
        body["stop_sequences"] = stops
    if schema := body.pop("response_format", {}).get("json_schema", {}).get("schema"):
        body = merged(body, {"output_config": {"format": {"type": "json_schema", "schema": schema}}})
    system, messages = conversation(request.messages)
    add_cache_control(profile, request, [system, *(message["content"] for message in messages)])
    return {**body, **({"system": system} if system else {}), "messages": messages}


def _fit_thinking(body: dict[str, Any]) -> None:
    thinking = body.get("thinking", {})
    if thinking.get("type") in THINKING_OFF:
        body["thinking"] = {"type": thinking["type"]}  # the profile's other keys would be refused
    elif thinking.get("budget_tokens", 0) >= body["max_tokens"]:
        budget = max(thinking_share(body["max_tokens"]), _LEAST_BUDGET)
        body["thinking"] = (
            {**thinking, "budget_tokens": budget} if budget < body["max_tokens"] else {"type": "disabled"}
        )


def _convert_tools(body: dict[str, Any]) -> None:
    tools, choice = body.pop("tools", None), body.pop("tool_choice", "auto")
    serial = body.pop("parallel_tool_calls", True) is False
    if not tools:
        return
    body["tools"] = [_tool(tool) for tool in tools]
    if isinstance(choice, str):
        choice = {"type": _CHOICES.get(choice, choice)}
    elif "function" in choice:
        choice = {"type": "tool", "name": choice["function"].get("name")}
    if serial and choice.get("type") != "none":
        choice = {**choice, "disable_parallel_tool_use": True}
    if choice != {"type": "auto"}:
        body["tool_choice"] = choice


def _tool(tool: Block) -> Block:
    if "function" not in tool:
        return tool
    given = {**tool, **tool["function"]}
    kept = {key: given[key] for key in ("name", "description", "strict", "cache_control") if given.get(key)}
    kept |= {key: value for key, value in tool.items() if key not in ("type", "function")}
    return {**kept, "input_schema": {"type": "object", **(given.get("parameters") or {})}}


WIRE = Wire("/messages", _headers, _body, MessagesDecoder)
