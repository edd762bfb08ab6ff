"""What is particular to the Messages API."""

import json

import anthropic
import orjson
import pytest

from tests.provider import DEFAULT, Gate, Turn, anthropic_rules
from tests.server.clients import SCHEMA, Messages, events_in, post
from tests.server.serving import LONG, SHORT, step

MARK = {"cache_control": {"type": "ephemeral"}}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
ATTRIBUTION = {"type": "text", "text": "x-anthropic-billing-header: cc_version=1"}


def text(words, **more):
    return {"type": "text", "text": words, **more}


def agent_request():
    """The shapes that Claude Code sends."""
    call = {"type": "tool_use", "id": "c1", "name": "look", "input": {"a": 1}, **MARK}
    result = {
        "type": "tool_result",
        "tool_use_id": "c1",
        "content": [text("Broken"), IMAGE],
        "is_error": True,
    }
    return {
        "system": [ATTRIBUTION, text("Be brief.", **MARK), text("Be kind.")],
        "messages": [
            {"role": "user", "content": [text("Look."), IMAGE]},
            {"role": "system", "content": [text("It is Monday.", **MARK)]},
            {"role": "assistant", "content": [text("Looking."), call]},
            {"role": "user", "content": [result]},
        ],
        "tools": [
            {"name": "look", "description": "Looks.", "input_schema": SCHEMA, "defer_loading": True},
            {"type": "web_search_20250305", "name": "web_search"},
        ],
        "tool_choice": {"type": "auto", "disable_parallel_tool_use": True},
        "thinking": {"type": "adaptive", "display": "omitted"},
        "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": SCHEMA}},
        "context_management": {"edits": []},
        "metadata": {"user_id": "ann"},
        "stop_sequences": ["END"],
        "max_tokens": 32000,
    }


def test_the_same_wire_gets_the_request_untouched(serve, provider, monkeypatch):
    monkeypatch.setattr(anthropic_rules, "check", lambda body, headers: None)  # it knows no beta features
    headers = {"anthropic-beta": "a-1,b-2", "anthropic-version": "2026-10-21", "x-api-key": "client-key"}
    assert post(serve("anthropic"), Messages, headers=headers, **agent_request()).status_code == 200
    (request,) = provider.requests
    assert request.body == {**agent_request(), "model": "claude-opus-5-5", "stream": True}
    assert request.headers["anthropic-beta"] == f"a-1,b-2,{anthropic_rules.BINDING_BETA}"
    assert (request.headers["anthropic-version"], request.headers["x-api-key"]) == ("2026-10-21", "test-key")


def test_beta_headers_reach_every_pass(serve, provider):
    post(serve("anthropic", traces=2), Messages, LONG, headers={"anthropic-beta": "a-1"})
    assert [request.headers["anthropic-beta"].split(",")[0] for request in provider.requests] == ["a-1"] * 3


def test_the_same_wire_returns_unknown_blocks_and_fields(serve, provider):
    citation = {"type": "char_location", "cited_text": "x"}
    search = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {}}
    start = {
        "id": "msg_1",
        "type": "message",
        "content": [],
        "usage": {"input_tokens": 3, "service_tier": "x"},
    }
    events = [
        {"type": "message_start", "message": start},
        {"type": "content_block_start", "index": 0, "content_block": search},
        {
            "type": "content_block_delta",
            "index": 0,
            "delta": {"type": "input_json_delta", "partial_json": '{"q":1}'},
        },
        {"type": "content_block_stop", "index": 0},
        {"type": "content_block_start", "index": 1, "content_block": text("")},
        {
            "type": "content_block_delta",
            "index": 1,
            "delta": {"type": "citations_delta", "citation": citation},
        },
        {"type": "content_block_delta", "index": 1, "delta": {"type": "text_delta", "text": "Hi"}},
        {"type": "content_block_stop", "index": 1},
    ]
    ending = {
        "type": "message_delta",
        "delta": {"stop_reason": "pause_turn"},
        "usage": {"output_tokens": 2},
        "x": 1,
    }
    provider.script = Turn(raw=b"".join(b"data: %b\n\n" % orjson.dumps(event) for event in [*events, ending]))
    proxy = serve("anthropic")
    assert list(events_in(post(proxy, Messages, SHORT, stream=True).iter_lines()))[:-2] == events
    reply = post(proxy, Messages, SHORT).json()
    assert reply["content"] == [search | {"input": {"q": 1}}, text("Hi", citations=[citation])]
    assert (reply["id"], reply["stop_reason"], reply["x"]) == ("msg_1", "pause_turn", 1)
    assert reply["usage"] == {"input_tokens": 3, "service_tier": "x", "output_tokens": 2}


def test_another_wire_gets_a_translation(serve, provider):
    provider.script = "{}"
    reply = post(serve("zai"), Messages, headers={"anthropic-beta": "a-1"}, **agent_request()).json()
    (request,) = provider.requests
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    call = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": '{"a":1}'}}
    reminder, _, instruction = request.messages[2]["content"].partition("\n\n")
    assert instruction.endswith(json.dumps(SCHEMA))
    request.messages[2]["content"] = reminder
    assert request.messages == [
        {"role": "system", "content": "Be brief.\n\nBe kind."},
        {"role": "user", "content": [text("Look."), image]},
        {"role": "user", "content": "<system-reminder>\nIt is Monday.\n</system-reminder>"},
        {"role": "assistant", "content": "Looking.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "Broken\n[Attached by the tool call c1]"},
        {"role": "user", "content": [text("[Attached by the tool call c1]"), image]},
    ]
    body, function = request.body, {"name": "look", "description": "Looks.", "parameters": SCHEMA}
    assert body["tools"] == [{"type": "function", "function": function}] and not body["parallel_tool_calls"]
    assert (body["max_tokens"], body["reasoning_effort"]) == (32000, "low")
    assert body["response_format"] == {"type": "json_object"}
    assert not {"context_management", "metadata", "output_config", "anthropic-beta"} & {
        *body,
        *request.headers,
    }
    assert "web_search_20250305" in reply["reread"]["warnings"][0]


@pytest.mark.parametrize(
    ("family", "thinking", "sent"),
    [
        ("deepseek", {"type": "disabled"}, {"thinking": {"type": "disabled"}}),
        ("deepseek", {"type": "adaptive"}, {"thinking": {"type": "enabled"}, "reasoning_effort": "high"}),
        (
            "qwen",
            {"type": "enabled", "budget_tokens": 2000},
            {"enable_thinking": True, "thinking_budget": 2000},
        ),
        ("compatible", {"type": "adaptive"}, {}),
        ("deepseek", None, {}),
    ],
)
def test_thinking_becomes_the_providers_own_switch(serve, provider, family, thinking, sent):
    post(serve(family), Messages, SHORT, thinking=thinking)
    body = provider.requests[0].body
    assert {
        key: value for key, value in body.items() if key.startswith(("think", "reason", "enable"))
    } == sent


@pytest.mark.parametrize("family", ["deepseek", "anthropic"])
def test_a_client_that_asked_for_no_thinking_finds_its_text_first(serve, provider, family):
    gate, proxy = Gate(), serve(family, keep_alive=0.01)
    provider.script = Turn("Hello", "" if family == "anthropic" else "Hidden.", gate=gate)
    proxy.http.event_hooks["response"] = [lambda response: gate.open()]
    with Messages(proxy).sdk.messages.stream(model="any", messages=SHORT, max_tokens=9) as stream:
        assert [block.text for block in stream.get_final_message().content] == ["Hello"]


def test_a_reread_thinks_unseen_for_a_client_that_did_not_ask(serve, provider):
    provider.queue(Turn("draft", "trace"), step("one"), Turn("Done", "two"))
    asking = Messages(serve("anthropic"))
    fields = {"stream": True, "tools": True, "model": "any@1", "thinking": anthropic.omit}
    first = asking.say(SHORT, **fields)
    second = asking.say([*SHORT, *first.kept], **fields)
    assert [[block["type"] for block in each.kept[0]["content"]] for each in (first, second)] == [
        ["tool_use"],
        ["text"],
    ]
    assert provider.requests[-1].messages[1]["content"][0]["thinking"] == "one"


def test_first_passes_show_the_thinking_that_the_client_omits(serve, provider):
    provider.script = Turn("draft", "a real trace")
    post(serve("anthropic", traces=2), Messages, LONG, thinking={"type": "adaptive", "display": "omitted"})
    last = provider.requests[-1]
    assert provider.count == 3 and "a real trace" in last.text
    assert last.body["thinking"]["display"] == "omitted" and "block_binding" in last.body["thinking"]


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"messages": [{"role": "user", "content": [{"type": "search_result"}]}]}, "search_result"),
        (
            {"messages": [{"role": "user", "content": [{"type": "image", "source": {"type": "file"}}]}]},
            "'file'",
        ),
        ({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "web_search_20250305"),
        ({"mcp_servers": [{}]}, "mcp_servers"),
        ({"messages": [{"role": "user"}]}, "messages[0] lacks 'content'"),
    ],
)
def test_what_cannot_be_translated_is_refused_by_name(serve, provider, fields, name):
    response = post(serve(), Messages, **{"messages": SHORT, **fields})
    assert (response.status_code, provider.count) == (400, 0) and name in response.json()["error"]["message"]


def test_keys_models_and_token_counts(serve, provider):
    proxy = serve(client_keys=["one"])
    sdk = Messages(proxy, "one").sdk
    assert [model.display_name for model in sdk.models.list()] == [provider.model()]
    counted = sdk.messages.count_tokens(model="any", messages=LONG).input_tokens
    assert provider.count == 0
    reply = sdk.beta.messages.create(model="any@off", messages=LONG, max_tokens=99)
    assert reply.content[0].text == DEFAULT.text and counted == pytest.approx(
        reply.usage.input_tokens, rel=0.2
    )
    with pytest.raises(anthropic.AuthenticationError, match="authentication_error"):
        Messages(proxy, "two").sdk.messages.count_tokens(model="any", messages=SHORT)
    with pytest.raises(anthropic.BadRequestError, match="must be a list"):
        sdk.messages.count_tokens(model="any", messages=[])
    assert proxy.http.get("/v1/messages/batches").json()["error"]["type"] == "not_found_error"
