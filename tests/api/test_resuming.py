"""What a second try pays for."""

import asyncio

import pytest

import reread
from reread.storage import journal
from tests.provider import Gate, Turn

pytestmark = pytest.mark.usefixtures("profiles")


def is_reread(request):
    return "[Trace 1]" in request.text


async def interrupted(call, gate):
    task = asyncio.create_task(call)
    await gate.reached()
    task.cancel()
    await asyncio.wait([task])


async def test_a_first_pass_that_failed_does_not_change_the_later_rounds(provider):
    gate, settings = Gate(), {"context": "text", "rounds": 3, "traces": 2, **provider.settings("zai")}
    provider.queue(Turn("a", "r0"), Turn(error="filter"), Turn("Ann", "s0"), Turn("x", "s1"))
    provider.queue(Turn("Bo", "t0"), Turn("x", "t1"), Turn("lost", gate=gate))
    await interrupted(reread.ask_async("Who?", **settings), gate)
    result = await reread.ask_async("Who?", **settings)
    assert provider.count == 8 and provider.requests[7].text == provider.requests[6].text
    assert result.traces == ["t0", "t1"] and [call.replayed for call in result.calls] == [True] * 5 + [False]
    assert any("1 of 2 first passes failed" in warning for warning in result.warnings)


def test_a_job_never_evicts_its_own_rows(provider, monkeypatch):
    monkeypatch.setattr(journal, "MOST_BYTES", 3000)
    questions = [f"Is it {number:02}?" for number in range(15)]

    def script(request, sample):
        fails = is_reread(request) and request.text.endswith(("03?", "11?"))
        return Turn(error="filter") if fails else Turn("Ann", reasoning="long " * 400)

    provider.script, settings = script, {"context": "text", "traces": 2, **provider.settings("zai")}
    with pytest.raises(reread.ModelError):
        reread.ask(questions, **settings)
    provider.script, paid = None, provider.count
    assert len(reread.ask(questions, **settings)) == 15 and provider.count == paid + 2


async def test_two_identical_calls_at_once_are_independent(provider):
    gate, settings = Gate(), {"context": "text", "traces": 1, **provider.settings("zai")}
    provider.queue(Turn("a", "mine"), Turn("Ann", gate=gate), Turn("a", "yours"), "Bo")
    first = asyncio.create_task(reread.ask_async("Who?", **settings))
    await gate.reached()
    second = await reread.ask_async("Who?", **settings)
    assert (second.traces, second.warnings) == (["yours"], [])

    first.cancel()
    await asyncio.wait([first])
    assert (await reread.ask_async("Who?", **settings)).traces == ["mine"] and provider.count == 5


def test_an_answer_stays_answered_under_other_limits(provider):
    def script(request, sample):
        if not is_reread(request):
            return Turn(reasoning="cut short", finish="length")
        return Turn(error="filter") if request.text.endswith("Why?") else "Ann"

    provider.script, settings = script, {"context": "text", "traces": 1, **provider.settings("zai")}
    with pytest.raises(reread.ModelError):
        reread.ask(["Who?", "Why?"], max_output=300, **settings)
    provider.script, paid = None, provider.count
    assert reread.ask(["Who?", "Why?"], max_output=900, **settings)[0].answer == "Ann"
    assert [request.text[-4:] for request in provider.requests[paid:]] == ["Why?", "Why?"]


@pytest.mark.parametrize("cap", ["max_cost", "max_total_cost"])
async def test_traces_that_a_cap_cut_short_are_made_again_without_it(provider, cap):
    gate, settings = Gate(), {"traces": 1, "price": (1, 10), **provider.settings("zai")}
    provider.script = lambda request, n: (
        Turn("Ann", gate=gate) if is_reread(request) else Turn("a", "So. " * 9000)
    )
    async with reread.Session(**{cap: 0.06}, **settings) as session:
        await interrupted(session.ask_async("Who?", context="text"), gate)
    gate.open()
    result = await reread.ask_async("Who?", context="text", **settings)
    assert len(result.traces[0]) > 30_000 and not result.warnings
