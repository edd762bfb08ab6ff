"""How a step's calls are run, seen from outside the agent."""

import asyncio
import json
import sys
import threading
from datetime import date

import pytest

from reread import InputError
from tests.agent.steps import lookup_step, results_in
from tests.provider import FAMILIES, Call, Turn


def test_blocking_and_async_calls_run_at_once_and_report_in_order(provider, make_agent):
    together = threading.Barrier(41, timeout=60)  # more than any default thread pool holds

    def blocking(number: int):
        together.wait()
        return number

    async def waiting():
        await asyncio.to_thread(together.wait)
        return {"day": date(2026, 1, 2), "note": None}

    provider.queue(Turn(calls=[Call("waiting"), *(Call("blocking", {"number": n}) for n in range(40))]))
    make_agent(tools=[blocking, waiting]).run("Go")
    results = results_in(provider.requests[1].messages)
    assert results == ['{"day":"2026-01-02","note":null}', *map(str, range(40))]


def fails(how: str):
    return {"raise": lambda: 1 / 0, "exit": lambda: sys.exit(2), "stop": lambda: next(iter(()))}[how]()


@pytest.mark.parametrize(
    ("call", "told"),
    [
        (Call("fails", {"how": "raise"}), "ZeroDivisionError: division by zero"),
        (Call("fails", {"how": "exit"}), "SystemExit: 2"),
        (Call("fails", {"how": "stop"}), "StopIteration"),
        (Call("fails", {"how": 3}), "how: Input should be a valid string"),
        (Call("fails", {}), "how: Field required"),
        (Call("fails", '{"how": "rai'), '{"how": "rai: Invalid JSON'),
        (Call("fails", "[1]"), "should be an object"),
        (Call("flails", {}), "The tools are: fails"),
    ],
)
def test_a_fault_goes_back_to_the_model(provider, make_agent, call, told):
    provider.queue(Turn(calls=[call]), Turn("Sorry"))
    events = []
    assert make_agent(tools=[fails]).run("Go", on_event=events.append).answer == "Sorry"
    _, asked, result = provider.requests[1].messages
    assert told in result["content"]
    assert isinstance(json.loads(asked["tool_calls"][0]["function"]["arguments"]), dict)
    assert [event.text for event in events if event.kind == "tool_error"] == [result["content"]]


@pytest.mark.parametrize("is_async", [False, True])
def test_only_approved_calls_run(provider, make_agent, looked_up, is_async):
    asked = []

    def approve(name, arguments):
        asked.append((name, arguments))
        return arguments["item"] == "b"

    async def approve_later(name, arguments):
        return approve(name, arguments)

    provider.queue(lookup_step("a", 3, "b"))
    make_agent(approve=approve_later if is_async else approve).run("Go")
    assert asked == [("lookup", {"item": "a"}), ("lookup", {"item": "b"})]
    assert looked_up == ["b"]
    assert "did not approve" in results_in(provider.requests[1].messages)[0]


def test_a_broken_approval_hook_runs_nothing(provider, make_agent, looked_up):
    provider.queue(lookup_step("a", "b"))
    agent = make_agent(approve=lambda name, arguments: {"a": True}[arguments["item"]])
    with pytest.raises(KeyError):
        agent.run("Go")
    assert looked_up == []
    assert all("not run" in result for result in results_in(agent.messages))
    assert agent.run().answer


@pytest.mark.parametrize("family", FAMILIES)
async def test_a_cancelled_run_keeps_finished_results_and_is_still_accepted(provider, make_agent, family):
    async def lookup(item: str):
        if item == "slow":
            await asyncio.Event().wait()
        return "FINISHED"

    def cancel_after_a_result(event):
        if event.kind == "tool_result":
            run.cancel()

    provider.queue(lookup_step("slow", "quick", reasoning="Both."), Turn("Stopped"))
    agent = make_agent(family, tools=[lookup])
    run = asyncio.create_task(agent.run_async("Go", on_event=cancel_after_a_result))
    await asyncio.wait([run])
    assert run.cancelled()
    slow, quick = results_in(agent.messages)
    assert ("interrupted" in slow, quick) == (True, "FINISHED")
    assert (await agent.run_async("Stop, use the other file")).answer == "Stopped"


def test_a_keyboard_interrupt_in_a_tool_stops_the_run(provider, make_agent):
    def lookup(item: str):
        raise KeyboardInterrupt

    provider.queue(lookup_step("a"), Turn("Stopped"))
    agent = make_agent(tools=[lookup])
    with pytest.raises(KeyboardInterrupt):
        agent.run("Go")
    assert agent.last_run.usage.output > 0
    assert agent.run("Never mind").answer == "Stopped"


def test_text_is_never_taken_for_approval(provider, make_agent, looked_up):
    provider.queue(lookup_step("a"))
    with pytest.raises(InputError, match="True or False"):
        make_agent(approve=lambda name, arguments: "no").run("Go")
    assert looked_up == []


def test_generators_are_run_and_a_tools_own_cancellation_is_only_its_error(provider, make_agent):
    def breaks():
        yield 1
        raise KeyError("late")

    async def pages():
        yield "one"
        yield "two"

    async def gives_up():
        (inner := asyncio.create_task(asyncio.Event().wait())).cancel()
        await inner

    provider.queue(Turn(calls=[Call("breaks"), Call("pages"), Call("gives_up")]))
    assert make_agent(tools=[breaks, pages, gives_up]).run("Go").answer
    broken, paged, cancelled = results_in(provider.requests[1].messages)
    assert ("KeyError" in broken, paged, "CancelledError" in cancelled) == (True, '["one","two"]', True)
