"""Thinking budgets, schemas and the pieces of tool calls, on every wire."""

import json

import pytest
from pydantic import BaseModel, Field

import reread
from reread.errors import InputError
from reread.models.catalog import resolve_profile
from reread.models.fields import request_fields
from reread.models.guards.journal import call_keys
from reread.models.options import ModelOptions
from reread.models.protocol import Reply, Request, ToolCallDelta
from reread.models.schemas import schema_fields
from tests.models.wires.exchanges import TOOLS, send, user
from tests.provider import FAMILIES, Call, Turn


@pytest.mark.parametrize(
    ("family", "model", "sent"),
    [
        ("llamacpp", None, {"reasoning_budget_tokens": 2000, "thinking_budget_tokens": 2000}),
        ("vllm", None, {"thinking_token_budget": 2000}),
        ("qwen", "qwen:qwen3.8-max", {"thinking_budget": 2000, "reasoning_effort": None}),
        ("openrouter", None, {"reasoning": {"max_tokens": 2000}}),
    ],
)
async def test_the_thinking_budget_has_each_providers_own_name(provider, family, model, sent):
    await send(provider, family, model=model, settings={"max_thinking": 2000})
    await send(provider, family, model=model, settings={"max_thinking": 50}, max_thinking=2000)
    for request in provider.requests:
        assert {name: request.body.get(name) for name in sent} == sent


@pytest.mark.parametrize(
    ("model", "message"),
    [("zai:glm-5.2", "no thinking budget"), ("anthropic:claude-haiku-4-5", "at least 1,024")],
)
def test_a_budget_that_cannot_be_kept_is_refused(model, message):
    with pytest.raises(InputError, match=message):
        resolve_profile(model, ModelOptions(max_thinking=100))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("budget", [0, 100])
async def test_every_provider_accepts_a_requests_own_budget(provider, family, budget):
    assert isinstance(await send(provider, family, max_thinking=budget), Reply)


@pytest.mark.parametrize(
    ("model", "sent"),
    [
        ("zai:glm-5.2", {"thinking": {"type": "disabled"}, "reasoning_effort": None}),
        ("zai:glm-5.3", {"thinking": {"type": "enabled"}, "reasoning_effort": "low"}),
        ("anthropic:claude-opus-5-5", {"output_config": {"effort": "low"}}),
        ("anthropic:claude-haiku-4-5", {"thinking": {"type": "disabled"}, "output_config": None}),
        ("llamacpp:x", {"chat_template_kwargs": {"enable_thinking": False, "thinking": False}}),
    ],
)
async def test_a_budget_of_zero_thinks_as_little_as_the_provider_allows(provider, model, sent):
    await send(provider, model.partition(":")[0], model=model, max_thinking=0)
    assert {name: provider.requests[0].body.get(name) for name in sent} == sent


def test_calls_with_different_budgets_are_different_calls():
    profile = resolve_profile("vllm:x")
    keys = {call_keys(profile, Request([user("Hi")], max_thinking=n))[0] for n in (None, 0, 5)}
    assert len(keys) == 3


class Party(BaseModel):
    title: str = Field(min_length=1)
    share: int | None = None


class Parties(BaseModel):
    parties: list[Party] = Field(max_length=5)


class Tree(BaseModel):
    children: list["Tree"]


def test_strict_providers_get_the_part_of_a_schema_that_they_accept():
    fields = schema_fields(resolve_profile("anthropic:claude-opus-5-5"), Parties.model_json_schema())
    parties = fields["response_format"]["json_schema"]["schema"]["properties"]["parties"]
    assert "maxItems" not in parties
    assert (parties["items"]["required"], parties["items"]["additionalProperties"]) == (
        ["title", "share"],
        False,
    )
    assert parties["items"]["properties"]["title"] == {"title": "Title", "type": "string"}


@pytest.mark.parametrize(
    "schema",
    [
        Tree.model_json_schema(),
        {"type": "array", "items": {"type": "string"}},
        {"type": "object", "additionalProperties": {"type": "integer"}},
        {"type": "object", "properties": {"optional": {"type": "string"}}},
    ],
)
def test_a_schema_with_no_strict_form_is_sent_only_where_any_schema_is_accepted(schema):
    assert schema_fields(resolve_profile("openai:gpt-6.2-sol"), schema) == {}
    assert (
        schema_fields(resolve_profile("vllm:x"), schema)["response_format"]["json_schema"]["schema"] == schema
    )


@pytest.mark.parametrize("family", FAMILIES)
async def test_every_provider_accepts_its_schema_fields(provider, family):
    fields = schema_fields(resolve_profile(provider.model(family)), Parties.model_json_schema())
    assert isinstance(await send(provider, family, [user("Answer in JSON.")], fields=fields), Reply)


@pytest.mark.parametrize("streams", [True, False])
@pytest.mark.parametrize("family", ["deepseek", "qwen", "anthropic", "openai"])
async def test_the_pieces_of_tool_calls_join_into_the_calls(provider, family, streams):
    provider.adjust(family, streams=streams)
    provider.queue(Turn("Adding.", "Hm.", calls=[Call("add", {"a": 123456}), Call("add", {"a": 2})], piece=4))
    events = []
    reply = await send(provider, family, fields={"tools": TOOLS}, events=events)
    pieces = [event for event in events if isinstance(event, ToolCallDelta)]
    assert len(pieces) > 4 or not streams
    for index, call in enumerate(reply.fields["tool_calls"]):
        own = [piece for piece in pieces if piece.index == index]
        assert {(piece.id, piece.name) for piece in own} == {(call["id"], "add")}
        assert "".join(piece.arguments for piece in own) == call["function"]["arguments"]


@pytest.mark.parametrize(
    ("family", "field"), [("qwen", "thinking_budget"), ("vllm", "thinking_token_budget")]
)
async def test_a_thinking_budget_fits_the_output_limit(provider, family, field):
    await send(provider, family, settings={"max_thinking": 8000, "max_output": 4000})
    await send(provider, family, settings={"max_thinking": 8000}, max_output=4000)
    await send(provider, family, fields={field: 4000}, max_output=4000)
    assert [request.body[field] for request in provider.requests] == [3000] * 3


@pytest.mark.parametrize(
    ("model", "effort"),
    [
        ("openrouter:z-ai/glm-5.2", "none"),
        ("openrouter:deepseek/deepseek-v4-pro", "none"),
        ("openrouter:z-ai/glm-5.3", "low"),
        ("openai:gpt-5-pro", "high"),
        ("openai:gpt-5.4-pro", "medium"),
        ("openrouter:openai/gpt-5.5-pro", "medium"),
        ("openai:gpt-5.2-chat-latest", "medium"),
    ],
)
def test_a_sweep_asks_for_the_least_effort_that_the_model_takes(model, effort):
    fields = request_fields(resolve_profile(model, priced=False), Request([], max_thinking=0))
    assert fields["reasoning"]["effort"] == effort


@pytest.mark.parametrize(
    "model", ["openai:gpt-5.4-mini", "openai:gpt-5", "openai:gpt-5.2-codex", "openrouter:openai/gpt-5-nano"]
)
def test_a_window_leaves_out_what_is_kept_for_output(model):
    assert resolve_profile(model).window == 272_000


@pytest.mark.parametrize("family", ["anthropic", "openai", "gemini"])
def test_a_refused_schema_is_asked_for_without_the_constraint_and_still_validated(provider, family):
    schema = {"type": "object", "properties": {"n": {"type": ["integer", "null"]}}, "required": ["n"]}
    replies = iter(['{"n": "five"}', '{"n": 5}'])

    def model(request, sample):
        if "json_schema" in json.dumps(request.body):
            return Turn(error=(400, {"error": {"message": "Schemas contain too many union types."}}))
        return next(replies) if "JSON Schema" in request.text else Turn("draft", "trace")

    provider.script = model
    result = reread.ask("How many?", context="Five.", schema=schema, traces=1, **provider.settings(family))
    assert json.loads(result.answer) == {"n": 5}
    assert [request.status for request in provider.requests] == [200, 400, 200, 400, 200]
