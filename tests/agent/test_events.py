"""Events through async functions and loops."""

import asyncio
from contextlib import aclosing

import pytest

from reread import InputError, ModelError
from tests.agent.steps import lookup_step, results_in
from tests.provider import Gate, Turn

KINDS = ["reasoning", "tool_call", "tool_result", "text"]


@pytest.fixture
def agent(provider, make_agent):
    provider.queue(lookup_step("a", reasoning="Look."), Turn("Seven"))
    return make_agent()


@pytest.mark.parametrize("wrapped", [False, True])
def test_an_async_listener_hears_everything_in_order(agent, wrapped):
    heard = []

    async def hear(event):
        await asyncio.sleep(0.02 if event.kind in ("reasoning", "text") else 0)
        heard.append(event.kind)

    assert agent.run("Go", on_event=(lambda event: hear(event)) if wrapped else hear).answer == "Seven"
    assert heard == KINDS


def test_an_async_listener_that_raises_stops_the_run(provider, agent, looked_up):
    async def hear(event):
        raise ConnectionError

    with pytest.raises(ConnectionError):
        agent.run("Go", on_event=hear)
    assert (provider.count, looked_up) == (1, [])


def test_for(agent):
    assert [event.kind for event in agent.stream("Go")] == KINDS
    assert agent.last_run.answer == "Seven"


async def test_async_for(agent):
    events = agent.stream("Go")
    assert [event.kind async for event in events] == KINDS
    assert [event async for event in events] == []
    assert agent.last_run.answer == "Seven"
    with pytest.raises(InputError, match="async for"):
        list(agent.stream("Again"))


def test_leaving_a_for_loop_stops_the_run(agent, looked_up):
    for event in agent.stream("Go"):
        if event.kind == "tool_call":
            break
    assert "not run" in results_in(agent.messages)[0]
    assert (agent.run("Stop").answer, looked_up) == ("Seven", [])


async def test_leaving_an_async_for_loop_stops_the_run(agent, looked_up):
    async for event in agent.stream("Go"):
        if event.kind == "tool_call":
            await asyncio.sleep(0.02)
            break
    assert ((await agent.run_async("Stop")).answer, looked_up) == ("Seven", [])


async def test_text_arrives_before_its_reply_ends_and_closing_hangs_up(provider, make_agent):
    provider.queue(Turn("First, then more", piece=5, gate=Gate(), gate_at=5))
    async with aclosing(make_agent().stream("Go")) as events:
        assert (await anext(events)).text == "First"
    await provider.until(lambda: provider.hangups == 1)


async def test_a_failure_is_raised_after_the_events_before_it(provider, make_agent):
    provider.queue(Turn("The answer is", piece=2, finish="length"))
    pieces = []
    with pytest.raises(ModelError, match="output limit"):
        async for event in make_agent().stream("Go"):
            await asyncio.sleep(0.002)
            pieces.append(event.text)
    assert "".join(pieces) == "The answer is"


@pytest.mark.parametrize("streams", [False, True])
async def test_a_new_run_can_follow_a_cancellation_at_once(provider, make_agent, streams):
    async def read():
        return [event async for event in agent.stream("Go")]

    provider.queue(Turn("Never", gate=(gate := Gate())), "Stopped")
    agent = make_agent()
    run = asyncio.create_task(read() if streams else agent.run_async("Go"))
    await gate.reached()
    run.cancel()
    assert (await agent.run_async("Stop")).answer == "Stopped"
    await provider.until(lambda: provider.hangups == 1)
