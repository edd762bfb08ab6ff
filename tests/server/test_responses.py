"""What is particular to the Responses API."""

import pytest

from tests.provider import Call, Turn, responses_rules
from tests.server.clients import SCHEMA, Responses, events_in, post
from tests.server.serving import SHORT

IMAGE = {"type": "input_image", "image_url": "data:image/png;base64,AAAA"}
TOOLS = [
    {"type": "function", "name": "look", "parameters": SCHEMA, "strict": False},
    {"type": "custom", "name": "patch", "format": {"type": "grammar", "definition": "start: /.+/"}},
    {
        "type": "namespace",
        "name": "mcp__files",
        "tools": [{"type": "function", "name": "ask", "parameters": SCHEMA}],
    },
    {"type": "web_search"},
]


def text(words):
    return {"type": "input_text", "text": words}


def agent_request():
    """The shapes that Codex sends."""
    said = [{"type": "output_text", "text": "Patching.", "annotations": []}]
    return {
        "instructions": "Be brief.",
        "messages": [
            {"role": "developer", "content": [text("Be kind.")]},
            {"role": "user", "content": [text("Fix it."), IMAGE]},
            {
                "type": "reasoning",
                "id": "rs_1",
                "summary": [{"type": "summary_text", "text": "Hm."}],
                "encrypted_content": "x",
            },
            {"type": "message", "id": "msg_1", "role": "assistant", "content": said, "phase": "commentary"},
            {"type": "custom_tool_call", "id": "ctc_1", "call_id": "c1", "name": "patch", "input": "+ a"},
            {
                "type": "function_call",
                "call_id": "c2",
                "namespace": "mcp__files",
                "name": "ask",
                "arguments": "{}",
            },
            {"type": "custom_tool_call_output", "call_id": "c1", "output": "Done"},
            {"type": "function_call_output", "call_id": "c2", "output": [text("Yes")]},
        ],
        "tools": TOOLS,
        "tool_choice": "auto",
        "reasoning": {"effort": "low", "summary": "auto"},
        "text": {"verbosity": "low", "format": {"type": "json_schema", "name": "x", "schema": SCHEMA}},
        "include": ["reasoning.encrypted_content"],
        "client_metadata": {"turn": "1"},
        "max_output_tokens": 500,
        "store": False,
    }


def test_the_same_wire_gets_the_request_untouched(serve, provider, monkeypatch):
    monkeypatch.setattr(responses_rules, "check", lambda body, items: None)  # it knows only function tools
    assert post(serve("openai"), Responses, **agent_request()).status_code == 200
    sent, body = agent_request(), provider.requests[0].body
    sent["input"] = sent.pop("messages")
    assert body.pop("reasoning").items() >= sent.pop("reasoning").items()  # carry-forward adds its switch
    assert body == {**sent, "model": "gpt-6.2-sol", "stream": True}


def test_another_wire_gets_a_translation(serve, provider):
    provider.script = "{}"
    reply = post(serve("deepseek"), Responses, **agent_request()).json()
    (request,) = provider.requests
    system, user, assistant, *results = request.messages
    assert system == {"role": "system", "content": "Be brief.\n\nBe kind."}
    assert user["content"][1] == {"type": "image_url", "image_url": {"url": IMAGE["image_url"]}}
    assert (assistant["content"], assistant["reasoning_content"]) == ("Patching.", "Hm.")
    assert [tuple(call["function"].values()) for call in assistant["tool_calls"]] == [
        ("patch", '{"input":"+ a"}'),
        ("mcp__files__ask", "{}"),
    ]
    assert [(result["tool_call_id"], result["content"]) for result in results] == [
        ("c1", "Done"),
        ("c2", "Yes"),
    ]
    body = request.body
    assert [tool["function"]["name"] for tool in body["tools"]] == ["look", "patch", "mcp__files__ask"]
    assert (body["max_tokens"], body["reasoning_effort"], body["response_format"]["type"]) == (
        500,
        "low",
        "json_object",
    )
    assert not {"include", "client_metadata", "store", "text", "instructions"} & set(body)
    assert "web_search" in reply["reread"]["warnings"][0]


def test_calls_of_custom_and_namespaced_tools_come_back_as_such(serve, provider):
    provider.queue(
        Turn(
            reasoning="Hm.", calls=[Call("patch", {"input": "+ a"}, "c1"), Call("mcp__files__ask", {}, "c2")]
        )
    )
    proxy = serve("deepseek")
    with proxy.sdk().responses.stream(model="any", input=SHORT, tools=TOOLS) as stream:
        _, patch, ask = stream.get_final_response().output
    assert (patch.type, patch.name, patch.input) == ("custom_tool_call", "patch", "+ a")
    assert (ask.type, ask.namespace, ask.name, ask.arguments) == ("function_call", "mcp__files", "ask", "{}")
    items = [*SHORT, patch.to_dict(), ask.to_dict(), *agent_request()["messages"][-2:]]
    assert proxy.sdk().responses.create(model="any", input=items, tools=TOOLS).reread["restored"] == 1


def test_events_come_in_the_apis_order(serve, provider):
    provider.script = Turn("Hi", "Hm", [Call("look", {})])
    events = list(events_in(post(serve(), Responses, "Hello", stream=True).iter_lines()))
    assert " ".join(event["type"].removeprefix("response.") for event in events) == (
        "created in_progress output_item.added reasoning_summary_part.added reasoning_summary_text.delta "
        "reasoning_summary_text.done reasoning_summary_part.done output_item.done output_item.added "
        "content_part.added output_text.delta output_text.done content_part.done output_item.done "
        "output_item.added function_call_arguments.delta function_call_arguments.done output_item.done "
        "completed"
    )
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    done = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    assert done == events[-1]["response"]["output"]


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"background": True}, "background"),
        ({"messages": [{"type": "item_reference", "id": "x"}]}, "item_reference"),
        ({"messages": [{"role": "user", "content": [{"type": "input_file", "file_id": "x"}]}]}, "input_file"),
        ({"tools": [{"type": "web_search"}]}, "web_search"),
    ],
)
def test_what_cannot_be_served_is_refused_by_name(serve, provider, fields, name):
    response = post(serve(), Responses, **{"messages": SHORT, **fields})
    assert (response.status_code, provider.count) == (400, 0) and name in response.json()["error"]["message"]
