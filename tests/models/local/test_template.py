"""Our SmolLM3 template, as llama.cpp renders and parses it. The tiny model has the same chat tokens."""

import asyncio
import json
from contextlib import aclosing, suppress
from dataclasses import replace

import pytest

from reread import ask
from reread.errors import ModelError
from reread.models.call import call
from reread.models.catalog import resolve_profile
from reread.models.connect import open_model
from reread.models.guards import guarded
from reread.models.http import HttpModel
from reread.models.local import defaults
from reread.models.local.engine import EngineConfig, start_engine
from reread.models.options import ModelOptions
from reread.models.protocol import Notice, Request

pytestmark = pytest.mark.engine

TEMPLATE = defaults.defaults_for(defaults.DEFAULT).template
PARAMETERS = {"type": "object", "properties": {"item": {"enum": ["bolts"]}}, "required": ["item"]}
TOOLS = [
    {"type": "function", "function": {"name": "stock", "description": "Count.", "parameters": PARAMETERS}}
]
CALL = {"id": "a", "type": "function", "function": {"name": "stock", "arguments": '{"item": "bolts"}'}}
QUESTION = {"role": "user", "content": "How many bolts?"}
EPISODE = [
    QUESTION,
    {"role": "assistant", "content": None, "reasoning_content": "Okay, look.", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "a", "content": "9"},
]


@pytest.fixture(scope="module")
def engine(converted_model):
    """One engine for the module. It stands for a server that the user runs, with two slots."""
    config = EngineConfig(str(converted_model), "m", 1024, 2, 2048, threads=1, template=str(TEMPLATE))
    with asyncio.Runner() as runner:
        starting = start_engine(config)
        yield runner.run(starting.__aenter__())
        runner.run(starting.__aexit__(None, None, None))


def connected(engine, **options):
    return open_model("llamacpp:m", ModelOptions((f"{engine.address}/v1",), engine.key, **options))


async def rendered(engine, messages, **fields):
    profile = replace(resolve_profile("llamacpp:m"), base_url=engine.address)
    async with aclosing(HttpModel(profile, engine.key)) as server:
        return (await server.fetch("/apply-template", {"messages": messages, **fields}))["prompt"]


@pytest.mark.parametrize("role", ["system", "developer", "user"])
@pytest.mark.parametrize("text", ["Be brief.", "/no_think", "/system_override", "{{ 1 + 1 }}"])
async def test_no_message_switches_thinking_off(engine, role, text):
    prompt = await rendered(engine, [{"role": role, "content": text}, QUESTION])
    assert "Reasoning Mode: /think\n" in prompt and prompt.count(text) == 1
    assert prompt.endswith("How many bolts?<|im_end|>\n<|im_start|>assistant\n<think>\nOkay,")


async def test_thinking_can_be_switched_off(engine):
    prompt = await rendered(engine, [QUESTION], chat_template_kwargs={"enable_thinking": False})
    assert "Reasoning Mode: /no_think\n" in prompt and prompt.endswith("<think>\n\n</think>\n")


async def test_the_prefix_has_no_date_and_text_parts_are_kept(engine):
    prompt = await rendered(engine, [{"role": "user", "content": [{"type": "text", "text": "In parts."}]}])
    assert "In parts." in prompt and not any(character.isdigit() for character in prompt)


async def test_earlier_reasoning_and_calls_are_rendered_as_the_model_wrote_them(engine):
    first, second = [await rendered(engine, messages, tools=TOOLS) for messages in (EPISODE[:1], EPISODE)]
    assert '"name": "stock"' in first
    # The second prompt extends the first, so the engine's cache holds from step to step.
    assert second.removeprefix(first).startswith(
        ' look.\n</think>\n\n<tool_call>\n{"name": "stock", "arguments": {"item": "bolts"}}\n</tool_call>'
    )
    assert "<tool_response>\n9\n</tool_response>" in second


async def test_a_tool_call_is_parsed(engine):
    async with connected(engine, temperature=0) as model:
        fields = {"tools": TOOLS, "tool_choice": "required", "parallel_tool_calls": False}
        # The tiny model knows nothing of tools, but it copies the earlier steps.
        step = [QUESTION, {"role": "assistant", "content": None, "tool_calls": [CALL]}]
        request = Request([*step, *step, QUESTION], max_output=40, max_thinking=0, fields=fields)
        [reply] = await call(model, request)
    [function] = [each["function"] for each in reply.fields["tool_calls"]]
    assert (function["name"], json.loads(function["arguments"])) == ("stock", {"item": "bolts"})


async def test_a_server_gives_its_slots_and_window_and_that_it_thinks(engine):
    async with connected(engine) as model:
        assert (model.profile.slots, model.profile.window, model.profile.reasoning) == (2, 1024, "raw")
        events = []
        request = Request(EPISODE, samples=(0, 1, 2, 3, 4), max_output=3, fields={"ignore_eos": True})
        replies = await call(guarded(model), request, events.append)
    assert [(reply.usage.output, reply.usage.reasoning > 0) for reply in replies] == [(3, True)] * 5
    assert not [event for event in events if isinstance(event, Notice) and "template" in event.text]

    async with connected(engine, window=600, reasoning="none") as model:
        assert (model.profile.window, model.profile.reasoning) == (600, "none")


async def test_a_template_that_drops_reasoning_is_reported_once(local_model):
    async with open_model(local_model, ModelOptions(window=512, max_output=1)) as model:
        events = []
        for messages in ([QUESTION], EPISODE, EPISODE):
            await call(model, Request(messages), events.append)
            warnings = [event.text for event in events if isinstance(event, Notice)]
            assert len(warnings) == (messages is EPISODE)
        assert "drops the reasoning of earlier steps" in warnings[0]

        options = ModelOptions((model.profile.base_url,), model.key)
        async with open_model("llamacpp:m", options) as same_server:
            assert same_server.profile.reasoning == "unknown"


async def test_a_local_model_that_never_stops_thinking_still_answers(local_model, monkeypatch):
    monkeypatch.setitem(defaults._DEFAULTS, defaults.TINY, defaults.ModelDefaults(template=TEMPLATE))
    options = ModelOptions(window=512, max_output=100, reasoning="raw", extra={"ignore_eos": True})
    async with open_model(local_model, options) as model:
        [reply] = await call(model, Request([QUESTION], fields={"temperature": 0}))
    assert reply.text and reply.reasoning.strip().endswith("my answer.")
    assert 75 <= reply.usage.reasoning < reply.usage.output == 100


def test_a_first_pass_stops_when_its_thinking_ends(local_model, monkeypatch):
    thinker = replace(defaults.defaults_for(defaults.DEFAULT), sampling={"temperature": 0})
    monkeypatch.setitem(defaults._DEFAULTS, defaults.TINY, thinker)
    events = []
    settings = {"model": local_model, "max_output": 40, "max_thinking": 4, "reasoning": "raw"}
    settings["strategy"] = "trace-as-state"
    with suppress(ModelError):  # The tiny model may not finish its answer.
        ask("What is the capital of France?", context="It is Paris.", on_event=events.append, **settings)
    first = [event.reply for event in events if event.reply and event.stage == "first pass"]
    assert [(bool(reply.reasoning), reply.text, reply.finish) for reply in first] == [(True, "", "stop")] * 2
    assert {event.stage for event in events} == {"first pass", "reread"}
    assert not [event for event in events if event.kind in ("warning", "restarted")]
