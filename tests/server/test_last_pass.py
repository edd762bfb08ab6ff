"""What only the last pass sends is adapted to the provider, or refused before any pass is paid for."""

import json

import anthropic
import openai
import pytest
from pydantic import BaseModel

from tests.provider import Call, Gate, Turn
from tests.server.clients import WIRES, Messages, Responses, post
from tests.server.serving import LONG, SHORT, TOOLS, chunks_of, finishes, joined, message_of

DRAFT = Turn("draft", "trace")
REFUSAL = Turn(error=(400, {"error": {"message": "This response_format type is unavailable now"}}))
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
both_routes = pytest.mark.parametrize("messages", [SHORT, LONG], ids=["passed", "reread"])


class Keeper(BaseModel):
    name: str


def without_schemas(*replies):
    """A model behind a provider that refuses schemas. It writes JSON only if the prompt shows the schema."""
    left = iter(replies)

    def model(request, sample):
        if "json_schema" in json.dumps(request.body):
            return REFUSAL
        return next(left) if '"title": "Keeper"' in request.text else DRAFT

    return model


@both_routes
@pytest.mark.parametrize("family", [*WIRES, "zai", "qwen", "minimax", "compatible"])
def test_parse_works_where_the_provider_takes_no_schema(serve, provider, family, messages):
    provider.script = without_schemas(*['Here:\n```json\n{"name": "Ann"}\n```'] * 3)
    proxy = serve(family, traces=1)
    reply = proxy.sdk().chat.completions.parse(model="any", messages=messages, response_format=Keeper)
    assert reply.choices[0].message.parsed == Keeper(name="Ann")
    reply = proxy.sdk().responses.parse(model="any", input=messages, text_format=Keeper)
    assert reply.output_parsed == Keeper(name="Ann")
    with Messages(proxy).sdk.messages.stream(
        model="any", messages=messages, max_tokens=500, output_format=Keeper
    ) as stream:
        assert stream.get_final_message().parsed_output == Keeper(name="Ann")
    refused = any(request.status == 400 for request in provider.requests)
    assert refused == (family in ("anthropic", "openai", "compatible"))


def test_an_invalid_reply_gets_one_repair_and_then_fails_without_losing_the_first_passes(serve, provider):
    provider.script = without_schemas("{}", '{"name": 7}', "Ann", '{"name": "Ann"}')
    parse = serve("deepseek", traces=2).sdk().chat.completions.parse
    with pytest.raises(openai.APIStatusError, match="no answer that follows the schema"):
        parse(model="any", messages=LONG, response_format=Keeper)
    assert parse(model="any", messages=LONG, response_format=Keeper).choices[0].message.parsed.name == "Ann"
    assert provider.count == 2 + 4


def test_json_mode_is_kept_on_claude(serve, provider):
    provider.script = '```json\n{"a": 1}\n```'
    reply = serve("anthropic").ask(response_format={"type": "json_object"})
    assert json.loads(message_of(reply)["content"]) == {"a": 1}


@pytest.mark.parametrize("family", ["deepseek", "qwen"])
@pytest.mark.parametrize("choice", ["required", {"type": "function", "function": {"name": "look"}}])
def test_a_forced_tool_turns_thinking_off_for_that_pass(serve, provider, family, choice):
    provider.queue(DRAFT, Turn(calls=[Call("look")]))
    reply = serve(family).ask(LONG, model="any@1", tools=TOOLS, tool_choice=choice)
    assert finishes([reply]) == ["tool_calls"] and "trace" in provider.requests[1].text


@pytest.mark.parametrize(
    ("family", "fields", "named"),
    [
        ("anthropic", {"tools": TOOLS, "tool_choice": "required"}, "tool_choice"),
        ("zai", {"tools": TOOLS, "tool_choice": "required"}, "tool_choice"),
        ("zai", {"temperature": 1.5}, "temperature"),
        (
            "vllm",
            {"response_format": {"type": "json_schema", "json_schema": {"schema": {"type": 7}}}},
            "Schema",
        ),
    ],
)
def test_what_cannot_be_adapted_is_refused_before_any_call(serve, provider, family, fields, named):
    response = serve(family).post(LONG, model="any@2", **fields)
    assert (response.status_code, provider.count) == (400, 0) and named in response.text


def test_a_model_with_fixed_sampling_gets_none(serve, provider):
    assert serve("moonshot", traces=1).ask(LONG, temperature=0.2, top_p=0.5)["reread"]["route"] == "reread"
    assert post(serve("anthropic", traces=1), Messages, LONG, max_tokens=99, top_k=5).status_code == 200


def test_a_limit_above_the_models_own_is_lowered(serve, provider):
    serve("zai", traces=1).ask(LONG, max_tokens=500_000)
    assert provider.requests[-1].body["max_tokens"] == 131_072


@both_routes
def test_the_developer_role_becomes_the_system_role(serve, provider, messages):
    serve("deepseek", traces=1).ask([{"role": "developer", "content": "Be brief."}, *messages])
    assert provider.requests[-1].messages[0] == {"role": "system", "content": "Be brief."}


def test_images_in_tool_results_follow_the_last_result(serve, provider):
    calls = [{"type": "tool_use", "id": id_, "name": "look", "input": {}} for id_ in "ab"]
    results = [{"type": "tool_result", "tool_use_id": id_, "content": [IMAGE]} for id_ in "ab"]
    messages = [*SHORT, {"role": "assistant", "content": calls}, {"role": "user", "content": results}]
    assert post(serve("deepseek"), Messages, messages, max_tokens=99).status_code == 200
    *_, first, second, after = provider.requests[0].messages
    assert [(each["role"], type(each["content"])) for each in (first, second)] == [("tool", str)] * 2
    assert [part["type"] for part in after["content"]] == ["text", "image_url"] * 2


@pytest.mark.parametrize("family", WIRES)
@pytest.mark.parametrize("settings", [{"min_tokens": 0, "traces": 1}, {"effort": "high"}])
def test_our_thinking_does_not_use_up_the_clients_limit(serve, provider, family, settings):
    provider.script, proxy = Turn("Ann keeps it.", "Let me think. " * 200), serve(family, **settings)
    reply = proxy.ask(SHORT, max_tokens=50)
    assert (message_of(reply)["content"], finishes([reply])) == ("Ann keeps it.", ["stop"])
    reply = Messages(proxy).sdk.messages.create(model="any", messages=SHORT, max_tokens=50)
    assert [block.text for block in reply.content] == ["Ann keeps it."]


@pytest.mark.parametrize("stream", [False, True])
def test_the_visible_answer_still_ends_at_the_clients_limit(serve, provider, stream):
    provider.queue(DRAFT, Turn("word " * 900, "Hm.", gate=Gate(), gate_at=2000))
    response = serve("deepseek", traces=1).post(LONG, max_tokens=50, stream=stream)
    chunks = chunks_of(response) if stream else [response.json()]
    text = joined(chunks) if stream else message_of(chunks[0])["content"]
    assert 50 <= len(text.split()) <= 63 and finishes(chunks) == ["length"]
    provider.wait(lambda: provider.hangups == 1)


def test_a_client_that_chose_the_thinking_keeps_its_own_limit(serve, provider):
    serve("deepseek", traces=1).ask(LONG, max_tokens=500, reasoning_effort="low")
    assert provider.requests[-1].body["max_tokens"] == 500


@pytest.mark.parametrize("family", ["deepseek", "openai"])
@pytest.mark.parametrize("model", ["any", "any@1", "any@majority:2"])
def test_a_stop_sequence_is_reported(serve, provider, family, model):
    create = Messages(serve(family)).sdk.messages.create
    for text, ending in (
        ("One END two", ("One ", "stop_sequence", "END")),
        ("One EN", ("One EN", "end_turn", None)),
    ):
        provider.script = Turn(text, "Hm.", piece=2)
        reply = create(model=model, messages=SHORT, max_tokens=99, stop_sequences=["STOP", "END"])
        assert (reply.content[0].text, reply.stop_reason, reply.stop_sequence) == ending


def test_thinking_only_between_tools_is_no_thinking_first(serve, provider):
    fields = {"max_tokens": 99, "thinking": {"type": "between_tools"}}
    post(serve("deepseek"), Messages, SHORT, **fields)
    assert provider.requests[0].body["thinking"] == {"type": "disabled"}
    post(serve("anthropic", traces=1), Messages, LONG, **fields)
    assert all(request.body["thinking"] == fields["thinking"] for request in provider.requests[1:])


def test_what_another_api_lacks_is_refused_by_name(serve, provider):
    source = {"type": "text", "media_type": "text/plain", "data": "Rent: 5"}
    document = {"type": "document", "source": source, "citations": {"enabled": True}}
    for fields, named in [
        ({"max_tokens": 0}, "max_tokens: 0"),
        ({"messages": [{"role": "user", "content": [document]}]}, "citations"),
        ({"thinking": {"type": "dreaming"}}, "dreaming"),
    ]:
        with pytest.raises(anthropic.BadRequestError, match=named):
            Messages(serve("zai")).sdk.messages.create(
                **{"model": "m", "messages": SHORT, "max_tokens": 9, **fields}
            )
    assert provider.count == 0


def test_a_cap_is_not_passed_by_surcharges_or_hosted_tools(serve, provider):
    proxy, search = serve("openai", max_cost=50), {"type": "web_search"}
    for fields in ({"service_tier": "priority"}, {"tools": [search]}):
        assert "spending cap" in post(proxy, Responses, SHORT, **fields).json()["error"]["message"]
    reply = post(proxy, Responses, SHORT, tools=[search, {"type": "function", "name": "look"}]).json()
    (request,) = provider.requests
    assert [tool["name"] for tool in request.body["tools"]] == ["look"]
    assert "web_search" in reply["reread"]["warnings"][0]
