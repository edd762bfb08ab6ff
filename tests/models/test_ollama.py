"""Ollama's own API, on the scripted provider. test_real_servers.py runs Ollama itself."""

import pytest

import reread
from reread.models.protocol import Failed, Request
from tests.models.test_guards import PROMPT, connected, once
from tests.models.wires.exchanges import TOOLS, results, send, user
from tests.provider import Call, Turn

pytestmark = pytest.mark.usefixtures("profiles")


@pytest.fixture(autouse=True)
def native(provider):
    provider.adjust("ollama", native=True)


def contexts(provider):
    return [request.body["options"]["num_ctx"] for request in provider.requests]


def test_a_long_document_and_its_traces_are_read_whole(provider):
    result = reread.ask("Where?", context="The key is under the mat. " * 4000, **provider.settings("ollama"))
    assert result.answer == "The answer is 42." and result.trace_source == "reasoning"
    for request in provider.requests:
        assert (
            request.bill.input > 26_000 and (request.body["truncate"], request.body["shift"]) == (False,) * 2
        )
    assert contexts(provider) == sorted(contexts(provider)) and max(contexts(provider)) <= 65_536


async def test_the_window_is_the_models_own_unless_the_user_gives_a_smaller_one(provider):
    provider.window = 40_000
    for given, window in [(None, 40_000), (20_000, 20_000), (90_000, 40_000)]:
        async with connected(provider, "ollama", {"window": given}) as model:
            assert model.profile.window == window


async def test_the_window_grows_when_the_estimate_was_too_low(provider):
    provider.chars_per_token = 1
    (reply,) = await once(provider, Request(PROMPT, max_output=300), "ollama")
    assert reply.answer and contexts(provider) == [8192, 16_384]


async def test_a_prompt_beyond_the_window_is_refused(provider):
    provider.window = 2048
    (outcome,) = await once(provider, family="ollama")
    assert isinstance(outcome, Failed) and outcome.error.kind == "overflow"


async def test_a_reply_that_shifted_the_context_is_no_answer(provider):
    provider.queue(Turn("Something else.", usage={"input": 8000, "output": 500}))
    assert (await send(provider, "ollama", settings={"window": 8192})).finish == "length"


async def test_half_a_round_window_is_noticed_behind_a_gateway(provider):
    provider.adjust("ollama", native=False)
    provider.queue(Turn("guess", usage={"input": 32_002}))
    (outcome,) = await once(provider, Request([user("word " * 66_000)]), "ollama")
    assert isinstance(outcome, Failed) and "context was cut" in str(outcome.error)


async def test_a_file_is_refused_and_not_left_out(provider):
    parts = [{"type": "file", "file": {"file_id": "lease"}}, {"type": "text", "text": "What is the rent?"}]
    outcome = await send(provider, "ollama", [user(parts)])
    assert "only text and images" in str(outcome.error) and not provider.requests


async def test_fields_tools_and_reasoning_are_converted(provider):
    provider.queue(Turn(reasoning="Add them.", calls=[Call("add", {"a": 1}), Call("add", {"a": 2})]))
    reply = await send(provider, "ollama", fields={"tools": TOOLS})
    assert (reply.finish, len(reply.fields["tool_calls"])) == ("tool_calls", 2)
    fields = {"stop": "END", "seed": 3, "response_format": {"type": "json_object"}}
    history = [user("Hi"), reply.message, *results(reply.message)]
    await send(provider, "ollama", history, fields=fields, max_output=9, max_thinking=0)
    body = provider.requests[1].body
    assert (body["think"], body["format"]) == (False, "json")
    assert body["options"] == {"seed": 3, "num_predict": 9, "stop": ["END"], "num_ctx": 8192}
    assert (body["messages"][1]["thinking"], body["messages"][2]["tool_name"]) == ("Add them.", "add")


@pytest.mark.parametrize(("effort", "think"), [("minimal", "low"), ("xhigh", "max"), ("medium", "medium")])
async def test_an_effort_becomes_a_level_that_ollama_takes(provider, effort, think):
    await send(provider, "ollama", settings={"effort": effort})
    assert provider.requests[0].body["think"] == think
