import copy

import pytest

import reread
from tests.provider import Call, Turn

T = "HINTS\n\n<first_run_reasoning_traces>\n[Trace 1]\nr\n</first_run_reasoning_traces>\n\n"
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}, "odd": 1}
CONVERSATION = [
    {"role": "system", "content": "Be brief."},
    {"role": "assistant", "content": "Hello."},
    {"role": "user", "content": [IMAGE, {"type": "text", "text": "Look."}], "name": "ann"},
    {"role": "assistant", "content": "A door.", "reasoning_content": "stale", "x_trace": 7},
    {"role": "user", "content": "Whose?", "name": "bo"},
]
SEEN = [*CONVERSATION[:3], {"role": "assistant", "content": "A door.", "x_trace": 7}, CONVERSATION[4]]


def complete(provider, messages, **settings):
    provider.script = Turn("Ann's.", reasoning="r")
    before = copy.deepcopy(messages)
    result = reread.complete(
        messages, traces=1, prompts={"trace_preamble": "HINTS"}, **provider.settings(), **settings
    )
    assert messages == before
    return result


def test_traces_open_the_first_user_message_and_all_else_survives(provider):
    assert complete(provider, CONVERSATION).answer == "Ann's."
    opened = {**SEEN[2], "content": [{"type": "text", "text": T}, *SEEN[2]["content"]]}
    assert [request.messages for request in provider.requests] == [SEEN, [*SEEN[:2], opened, *SEEN[3:]]]


def test_trace_append_goes_just_before_the_final_question(provider):
    complete(provider, CONVERSATION, strategy="trace-append")
    assert provider.requests[-1].messages == [*SEEN[:4], {**SEEN[4], "content": T + "Whose?"}]
    complete(provider, [{"role": "user", "content": "A long text.\n\nWhose?"}], strategy="trace-append")
    assert provider.requests[-1].text == f"A long text.\n\n{T}Whose?"


def test_re2_repeats_the_conversation_but_not_its_system_message(provider):
    turns = [("system", "S"), ("user", "u"), ("assistant", "a"), ("user", "q")]
    complete(provider, [{"role": role, "content": text} for role, text in turns], strategy="re2")
    assert [message["content"] for message in provider.requests[0].messages] == [
        "S",
        "u",
        "a",
        "q\n\nu",
        "a",
        "q",
    ]


def test_a_tool_call_is_a_result(provider):
    provider.queue(
        Turn(reasoning="r", calls=[Call("look")]), Turn(reasoning="s", calls=[Call("look", id="c9")])
    )
    tools = [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}]
    assert complete(provider, CONVERSATION, tools=tools).message["tool_calls"][0]["id"] == "c9"


@pytest.mark.parametrize(
    "messages", [[], CONVERSATION[:1], CONVERSATION[:4], [{"role": "user", "content": " "}], "Hi"]
)
def test_a_conversation_with_nothing_to_answer_is_refused(provider, messages):
    with pytest.raises(reread.InputError):
        complete(provider, messages)
    assert provider.count == 0


def test_a_conversation_is_not_journaled(provider, tmp_path):
    complete(provider, CONVERSATION)
    assert not list(tmp_path.rglob("journal*"))


def test_each_model_gets_only_its_own_switches(provider):
    tracer = {"trace_model": provider.model("openai"), "trace_base_url": provider.url("openai")}
    reread.complete(CONVERSATION[4:], traces=1, trace_api_key="key", **tracer, **provider.settings("zai"))
    first, last = provider.requests
    assert (first.status, "thinking" in first.body, "clear_thinking" in last.body["thinking"]) == (
        200,
        False,
        True,
    )


def test_a_replaced_prompt_closes_a_call_that_has_no_result(provider):
    call = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    messages = [CONVERSATION[4], {"role": "assistant", "content": "", "tool_calls": [call]}, CONVERSATION[4]]
    reread.complete(
        messages, strategy="first-pass", prompts={"tool_interrupted": "MINE"}, **provider.settings()
    )
    assert provider.requests[0].messages[2]["content"] == "MINE"
