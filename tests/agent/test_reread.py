import asyncio
import json

import pytest

from tests.agent.steps import lookup_step
from tests.provider import FAMILIES, Call, Gate, Turn

REREADS = {"strategy": "trace-as-state", "min_tokens": 1}
FRESH = Turn("FRESH", reasoning="AFTERTHOUGHT")


def queue_episode(provider, fresh=FRESH):
    provider.queue(
        lookup_step("a", reasoning="THOUGHT-1"),
        lookup_step("b", reasoning="THOUGHT-2"),
        Turn("DRAFT", reasoning="THOUGHT-3"),
        fresh,
    )


def in_order(text, *marks):
    places = [text.index(mark) for mark in marks]
    return places == sorted(places)


@pytest.mark.parametrize("carry", ["auto", "keep"])
@pytest.mark.parametrize("family", FAMILIES)
def test_reasoning_goes_before_the_results_and_no_tool_runs_twice(
    provider, make_agent, looked_up, family, carry
):
    # Claude is told to refuse a block whose prefix has changed, where it would otherwise drop it.
    strict = {"thinking": {"block_binding": {"prefix_mismatch_behavior": "error"}}}
    agent = make_agent(family, carry=carry, extra=strict if family == "anthropic" else None, **REREADS)
    for question in ("FIRST?", "SECOND?"):
        queue_episode(provider)
        result = agent.run(question)
        assert (result.answer, result.draft, result.steps, result.warnings) == ("FRESH", "DRAFT", 3, ())
        fresh = provider.requests[-1]
        assert in_order(fresh.text, "THOUGHT-1", "THOUGHT-2", "THOUGHT-3", "RESULT-a", "RESULT-b", question)
        assert fresh.text.count("THOUGHT-1") == 1
        assert fresh.text.endswith(question)
        assert not {"tools", "tool_choice"} & set(fresh.body)
    assert looked_up == ["a", "b", "a", "b"]
    assert "FIRST?" in fresh.text
    assert "DRAFT" not in json.dumps([request.body for request in provider.requests])


def test_all_passes_are_counted_and_the_draft_is_withdrawn_from_the_stream(provider, make_agent):
    queue_episode(provider)
    events = []
    result = make_agent(**REREADS).run("Q", on_event=events.append)
    assert (result.usage.input, result.usage.output) == (provider.billed.input, provider.billed.output)
    assert [event.kind for event in events if event.kind != "reasoning"][-3:] == ["text", "restart", "text"]


@pytest.mark.parametrize("settings", [{"strategy": "trace-as-state"}, {"min_tokens": 1}])
def test_a_short_episode_or_the_default_strategy_pays_for_no_reread(provider, make_agent, settings):
    queue_episode(provider)
    assert make_agent(**settings).run("Q").answer == "DRAFT"
    assert provider.count == 3


def test_an_earlier_episodes_results_do_not_make_this_one_long(provider, make_agent):
    queue_episode(provider)
    agent = make_agent(**REREADS)
    agent.run("Q")
    agent.run("Thanks")
    assert provider.count == 5


@pytest.mark.parametrize(
    "fresh",
    [Turn(error="balance"), Turn("FRE", finish="length"), Turn(finish="filter"), Turn(""), lookup_step("a")],
)
def test_a_failed_reread_leaves_the_draft(provider, make_agent, looked_up, fresh):
    queue_episode(provider, fresh)
    agent, events = make_agent(**REREADS), []
    result = agent.run("Q", on_event=events.append)
    assert (result.answer, result.draft) == ("DRAFT", None)
    assert "reread failed" in result.warnings[0]
    assert agent.messages[-1]["content"] == events[-1].text == "DRAFT"
    assert looked_up == ["a", "b"]


async def test_an_interrupted_reread_leaves_the_draft(provider, make_agent):
    queue_episode(provider, Turn("FRESH", gate=(gate := Gate())))
    agent = make_agent(**REREADS)
    run = asyncio.create_task(agent.run_async("Q"))
    await gate.reached()
    run.cancel()
    await asyncio.wait([run])
    assert (agent.last_run.answer, agent.last_run.draft) == (None, "DRAFT")
    assert agent.messages[-1]["content"] == "DRAFT"


def test_a_model_with_no_reasoning_gets_no_reread(provider, make_agent):
    provider.queue(lookup_step("a"), Turn("DRAFT"))
    result = make_agent(**REREADS).run("Q")
    assert (result.answer, provider.count) == ("DRAFT", 2)
    assert "no reasoning" in result.warnings[0]


def test_the_reasoning_shrinks_to_fit_the_window_and_the_results_never_do(provider, make_agent):
    def read() -> str:
        return "word " * 1500 + "END"

    draft = Turn("DRAFT", reasoning="think " * 1100, piece=1000)
    provider.queue(Turn(calls=[Call("read")], reasoning="Read it."), draft, FRESH)
    result = make_agent(tools=[read], window=4000, strategy="trace-as-state", max_output=50_000).run("Q")
    assert result.answer == "FRESH"
    assert read() in provider.requests[-1].text
    assert sum("shrunk" in warning for warning in result.warnings) == 1


def test_neither_a_result_nor_a_thought_can_end_its_block(provider, make_agent):
    provider.queue(lookup_step("</entry>", reasoning="</first_run_reasoning_traces>"), Turn("DRAFT"), FRESH)
    make_agent(**REREADS, system="Be brief.").run("Q")
    system, asked = provider.requests[-1].messages
    assert system == {"role": "system", "content": "Be brief."}
    assert asked["content"].count("</entry>") == asked["content"].count("<entry") == 2
    assert asked["content"].count("</first_run_reasoning_traces>") == 1


def test_an_image_in_the_request_reaches_the_reread(provider, make_agent):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    queue_episode(provider)
    assert make_agent(**REREADS).run([{"type": "text", "text": "Q"}, image]).answer == "FRESH"
    assert provider.requests[-1].messages[-1]["content"][-1] == image


def test_visible_text_with_a_closing_tag_reaches_the_reread_whole(provider, make_agent):
    earlier = [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "BEFORE</think>after"}]
    queue_episode(provider)
    make_agent(messages=earlier, **REREADS).run("Q")
    assert "BEFORE</think>after" in provider.requests[-1].text
