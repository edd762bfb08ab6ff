"""One open model for many calls, and the events of a call."""

import asyncio
import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import reread
from reread.models import pool
from reread.support.concurrency import run_blocking
from tests.provider import Gate, Turn

CONVERSATION = [{"role": "user", "content": "The key is Ann's.\n\nWhose is it?"}]


@pytest.fixture
def openings(monkeypatch):
    opened, real = [], pool.open_model
    monkeypatch.setattr(pool, "open_model", lambda *given: opened.append(given[0]) or real(*given))
    return opened


@pytest.fixture(autouse=True)
def echo(provider):
    provider.script = lambda request, sample: Turn(request.text[-4:], reasoning="r")


def session_threads():
    return [thread for thread in threading.enumerate() if thread.name == "reread"]


def test_threads_share_one_open_model(provider, openings):
    before = session_threads()
    with reread.Session(**provider.settings(), traces=1) as session, ThreadPoolExecutor(4) as threads:
        questions = [f"Is it {number:03}?" for number in range(8)]
        results = list(threads.map(lambda question: session.ask(question, context="text"), questions))
        assert session.complete(CONVERSATION).answer == " it?"
    assert [result.answer for result in results] == [question[-4:] for question in questions]
    assert len(openings) == 1 and session_threads() == before
    with pytest.raises(reread.InputError, match="closed"):
        session.ask("Who?", context="text")


async def test_tasks_share_one_open_model(provider, openings):
    async with reread.Session(**provider.settings(), traces=1) as session:
        asked, completed, threaded = await asyncio.gather(
            session.ask_async("Who?", context="text"),
            session.complete_async(CONVERSATION),
            asyncio.to_thread(session.ask, "Why?", context="text"),
        )
        with pytest.raises(reread.InputError, match="ask_async"):
            session.ask("Who?", context="text")
    assert (asked.answer, completed.answer, threaded.answer, len(openings)) == ("Who?", " it?", "Why?", 1)


async def test_everything_works_inside_a_running_loop(provider):
    with reread.Session(**provider.settings(), traces=1) as session:
        assert session.ask("Who?", context="text").answer == "Who?"
        assert (await session.ask_async("Why?", context="text")).answer == "Why?"
    assert reread.estimate("Who?", context="text", **provider.settings()).calls == 6
    assert (await reread.complete_async(CONVERSATION, **provider.settings())).answer == " it?"


def test_a_session_that_is_dropped_ends_its_thread(provider):
    before, session = session_threads(), reread.Session(**provider.settings(), traces=1)
    session.ask("Who?", context="text")
    (thread,) = set(session_threads()) - set(before)
    del session
    gc.collect()
    thread.join(60)
    assert not thread.is_alive()


def test_a_call_may_change_the_method_but_not_the_model(provider):
    with reread.Session(**provider.settings(), traces=2, rounds=2) as session:
        assert session.ask("Who?", context="text", strategy="first-pass").traces == []
        assert len(session.ask("Who?", context="text", traces=3, rounds=1).traces) == 3
        with pytest.raises(reread.InputError, match="`effort` belongs to the session"):
            session.ask("Who?", context="text", effort="low")


async def test_a_cancelled_call_leaves_its_first_passes_for_the_next(provider):
    gate = Gate()
    provider.queue("a", "b", Turn("lost", gate=gate))
    with reread.Session(**provider.settings("zai"), traces=2) as session:
        call = asyncio.create_task(session.ask_async("Who?", context="text"))
        await gate.reached()
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call
        result = await session.ask_async("Who?", context="text")
    assert [each.replayed for each in result.calls] == [True, True, False] and provider.count == 4


def test_events_tell_the_whole_call(provider):
    provider.queue(
        Turn("a", reasoning="first"), Turn(error="filter"), Turn("Ann did", reasoning="second", piece=2)
    )
    events = []
    result = reread.ask("Who?", context="text", traces=2, on_event=events.append, **provider.settings("zai"))

    def of(kind):
        return [event for event in events if event.kind == kind]

    assert [event.stage for event in of("started")] == ["first pass", "first pass", "reread"]
    assert [bool(event.error) for event in of("ended")].count(True) == 1 and len(of("ended")) == 3
    assert "".join(event.text for event in of("reasoning")) == "firstsecond"
    assert "".join(event.text for event in of("answer")) == result.answer == "Ann did"
    assert sum(event.cost_usd for event in of("spent")) == pytest.approx(result.cost_usd)
    assert [event.text for event in of("warning")] == result.warnings != []


def test_a_listener_that_would_never_run_is_refused(provider):
    async def listener(event): ...

    with pytest.raises(reread.InputError, match="plain function"):
        reread.ask("Who?", context="text", on_event=listener, **provider.settings())


async def test_reading_does_not_stall_the_loop(provider):
    class Slow:
        name = "slow.txt"
        reading, may_end = threading.Event(), threading.Event()

        def read(self, size=-1):
            self.reading.set()
            assert self.may_end.wait(60)
            return b"The key is Ann's."

    call = asyncio.create_task(reread.ask_async("Who?", files=[Slow()], traces=1, **provider.settings()))
    await asyncio.to_thread(Slow.reading.wait, 60)
    Slow.may_end.set()  # this line runs only if the loop is free during the read
    assert (await call).answer == "Who?" and "The key is Ann's." in provider.requests[0].text


def test_an_estimate_lists_what_was_read_and_skipped(provider, tmp_path):
    folder = tmp_path / "papers"
    folder.mkdir()
    for name, data in {
        "a.txt": b"short",
        "b.txt": b"long text " * 99,
        "c.log": b"x",
        "d.bin": b"\0\1\2" * 9,
    }.items():
        (folder / name).write_bytes(data)
    estimate = reread.estimate("Who?", files=folder, exclude="*.log", model="zai:glm-5.2", max_cost=1e-6)
    assert [document.name for document in estimate.documents] == ["b.txt", "a.txt"]
    assert "d.bin" in [each.name for each in estimate.skipped] and "Raise the cap" in str(estimate.refusal)
    assert 0 < estimate.low.cost_usd < estimate.high.cost_usd and provider.count == 0


def test_a_system_message_opens_every_pass(provider):
    reread.ask("Who?", context="text", system="Be brief.", traces=1, **provider.settings())
    assert [request.messages[0] for request in provider.requests] == [
        {"role": "system", "content": "Be brief."}
    ] * 2


def test_a_blocking_call_never_takes_the_repr_of_its_result():
    reprs = []

    class Large:
        def __repr__(self):
            reprs.append(self)
            return "Large"

    async def job():
        return Large()

    assert isinstance(run_blocking(job()), Large)
    assert reprs == []
