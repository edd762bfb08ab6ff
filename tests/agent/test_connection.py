"""A `local:` model runs on a loop of its own. The scripted provider stands in for the engine."""

import asyncio
import gc
import threading
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from reread import Agent, ModelError
from reread.models import pool
from reread.models.connect import open_model
from reread.models.options import ModelOptions
from tests.agent.steps import lookup_step
from tests.provider import Gate, Turn


@pytest.fixture
def engine(provider, monkeypatch):
    engine = SimpleNamespace(starts=0, stopped=threading.Event())

    @asynccontextmanager
    async def start(choice, options, requirements, notify):
        engine.starts += 1
        notify("Starting.")
        settings = provider.settings()
        async with open_model(settings.pop("model"), ModelOptions.of(settings)) as model:
            yield model
        engine.stopped.set()

    monkeypatch.setattr(pool, "open_model", start)
    return engine


def test_one_engine_serves_every_run_and_stops_with_its_agent(provider, engine):
    provider.queue("One", Turn(error="key"), "Two")
    agent = Agent("local:")
    first = agent.run("1", on_event=lambda event, agent=agent: agent.messages)
    with pytest.raises(ModelError):
        agent.run("2")
    assert (first.warnings, agent.run().answer, engine.starts) == (("Starting.",), "Two", 1)
    del agent
    gc.collect()
    assert engine.stopped.wait(30)


async def test_tools_stay_on_the_callers_loop_and_cancelling_hangs_up(provider, engine):
    loops = []

    async def lookup(item: str) -> None:
        loops.append(asyncio.get_running_loop())

    provider.queue(lookup_step("a"), Turn("Never", gate=(gate := Gate())), "Stopped")
    agent = Agent("local:", tools=[lookup])
    run = asyncio.create_task(agent.run_async("Go"))
    await gate.reached()
    run.cancel()
    assert (await agent.run_async("Stop")).answer == "Stopped"
    await provider.until(lambda: provider.hangups == 1)
    assert loops == [asyncio.get_running_loop()]
