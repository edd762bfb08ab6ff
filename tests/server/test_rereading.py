"""Long requests are reread, and the client sees the last pass alone."""

import json
from contextlib import nullcontext

import httpx2
import pytest

from tests.provider import Gate, Provider, Turn
from tests.server.serving import (
    DOCUMENT,
    LONG,
    SHORT,
    TOOLS,
    chunks_of,
    eventually,
    joined,
    message_of,
    step,
    stripped,
)

BLOCK = "<first_run_reasoning_traces>"


def two_passes(last=None, first=None):
    def script(request, sample):
        if BLOCK in request.text:
            return last or Turn("Final answer", "last thoughts")
        return first or Turn(f"draft {sample}", f"trace {sample}")

    return script


@pytest.fixture(autouse=True)
def scripted(provider):
    provider.script = two_passes()


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("family", ["deepseek", "vllm", "anthropic", "openai"])
def test_only_the_last_pass_reaches_the_client(serve, provider, family, stream):
    proxy = serve(family, price=[1, 2, 0.1, 1])
    response = proxy.post(
        LONG, **({"stream": True, "stream_options": {"include_usage": True}} if stream else {})
    )
    reply = chunks_of(response)[-1] if stream else response.json()
    assert (joined(chunks_of(response)) if stream else message_of(reply)["content"]) == "Final answer"
    assert "draft" not in response.text and "trace 1" not in response.text
    last, account, billed = provider.requests[-1], reply["reread"], provider.billed
    assert last.text.index("trace 4") < last.text.index(DOCUMENT) < last.text.index("Who keeps")
    assert (reply["usage"]["prompt_tokens"], reply["usage"]["completion_tokens"]) == (
        last.bill.input,
        last.bill.output,
    )
    assert (account["route"], account["traces"], account["usage"]["output"]) == ("reread", 5, billed.output)
    assert account["cost_usd"] == pytest.approx(billed.dollars(1, 2, 0.1))
    assert proxy.metric("reread_cost_usd_total") == pytest.approx(account["cost_usd"])
    assert proxy.metric("reread_tokens_total", kind="output") == billed.output


def test_the_threshold_is_a_quarter_of_a_small_window(serve):
    assert serve(min_tokens=None).ask(LONG)["reread"]["route"] == "pass-through"
    assert serve(min_tokens=None, window=8000).ask(LONG)["reread"]["route"] == "reread"


def test_answer_fields_apply_to_the_last_pass_only(serve, provider):
    fields = {"max_tokens": 50_000, "stop": ["END"], "response_format": {"type": "json_object"}, "seed": 1}
    serve("deepseek").ask(LONG, user="ann", **fields)
    *first, last = (request.body for request in provider.requests)
    assert fields.items() <= last.items()
    assert len(first) == 5 and not any(set(fields) & set(body) for body in first)
    assert all(body["user"] == "ann" and body["reasoning_effort"] == "max" for body in (*first, last))


def test_a_client_that_turns_thinking_off_gets_notes_after_one_probe(serve, provider):
    provider.script = Turn("Some notes")
    reply = serve("deepseek").ask(LONG, thinking={"type": "disabled"})
    assert provider.count == 1 + 5 + 1 and reply["reread"]["traces"] == 5
    assert not any("reasoning_effort" in request.body for request in provider.requests)


@pytest.mark.parametrize(
    ("messages", "fields", "calls"),
    [
        (SHORT, {}, 1),
        (LONG, {"tools": TOOLS}, 1),
        (LONG, {"tools": TOOLS, "reread": True}, 6),
        (LONG, {"tools": TOOLS, "model": "any@auto"}, 6),
        (SHORT, {"tools": TOOLS, "model": "any@auto"}, 1),
        (LONG, {"model": "any@off"}, 1),
        (LONG, {"reread": False}, 1),
        (SHORT, {"model": "any@trace-append:2"}, 3),
        (LONG, {"model": "any@3"}, 4),
        (SHORT, {"model": "claude-sonnet-4@20250514"}, 1),
        (SHORT, {"model": "claude-sonnet-4@20250514@2"}, 3),
        (SHORT, {"model": "text-bison@002"}, 1),
        (SHORT, {"model": "@cf/meta/llama-3"}, 1),
        (LONG, {"model": "any@re2", "reread": {"strategy": "majority", "traces": 3}}, 3),
        ([*LONG, {"role": "assistant", "content": "It is"}], {}, 1),
        ([{"role": "system", "content": DOCUMENT}], {}, 1),
    ],
)
def test_what_is_reread(serve, provider, messages, fields, calls):
    serve("zai").ask(messages, **fields)
    assert provider.count == calls
    assert not any("reread" in request.body for request in provider.requests)


@pytest.mark.parametrize(("model", "calls"), [("any", 1), ("any@2", 3), ("any@trace-as-state", 6)])
def test_a_model_that_gains_nothing_by_it_is_reread_only_if_asked(serve, provider, tmp_path, model, calls):
    (tmp_path / "reread-home" / "profiles.toml").write_text("[all]\nrereads = false\n")
    serve("zai").ask(LONG, model=model)
    assert provider.count == calls


def test_a_client_stays_within_the_operators_limits(serve, provider):
    proxy = serve("deepseek", traces=2, max_traces=3, allow_strategy=["re2"], max_cost=0.001)
    refused = [
        ({"traces": 4}, "at most 3"),
        ({"traces": True}, "whole number"),
        ({"strategy": "majority"}, "does not allow"),
        ({"strategy": "oracle"}, "reread eval"),
        ({"strategy": ["re2"]}, "strategy's name"),
        ({"max_cost": -1}, "at least 0"),
        ("yes", "true, false"),
        *(({key: "x"}, "has no key") for key in ("base_url", "api_key", "prompts", "trace_model", "rounds")),
    ]
    for wish, words in refused:
        response = proxy.post(LONG, reread=wish)
        assert response.status_code == 400 and words in response.json()["error"]["message"]
    assert proxy.post(LONG, model="any@re2:x").status_code == 400
    assert "spending cap" in proxy.post(models=["dearer"]).json()["error"]["message"]
    for wish in ({"max_cost": 100}, False):
        response = proxy.post(LONG, reread=wish)
        assert (response.status_code, response.json()["error"]["code"]) == (402, "cost_cap")
    assert provider.count == 0


def test_the_cap_is_for_each_request(serve, provider):
    provider.script = Turn("and " * 5000, "but " * 2000, piece=400)
    proxy = serve("deepseek", max_cost=0.03)
    for _ in range(2):
        before = provider.billed.dollars(1.32, 3.96, 0.044)
        proxy.ask(LONG)
        assert 0.01 < provider.billed.dollars(1.32, 3.96, 0.044) - before <= 0.03


def test_a_cap_too_low_for_a_reread_still_buys_an_answer(serve, provider):
    proxy = serve("deepseek", price=(1, 1), max_cost=0.005)
    assert proxy.post(LONG, model="any@trace-as-state").status_code == 402 and provider.count == 0
    account = proxy.ask(LONG)["reread"]
    assert (account["route"], provider.count) == ("pass-through", 1) and "cap" in account["warnings"][0]


@pytest.mark.parametrize("stream", [False, True])
def test_a_choice_that_is_paid_for_is_not_lost_to_the_cap(serve, provider, stream):
    provider.queue(Turn("draft", "trace"), Turn("costly", "thought", usage={"output": 44_000}))
    response = serve("deepseek", traces=1, price=(1, 1), max_cost=0.05).post(LONG, n=3, stream=stream)
    assert (response.status_code, provider.count) == (200, 2)
    assert "costly" in response.text and "fewer than the 3 choices" in response.text


def test_the_caller_can_mark_the_question(serve, provider):
    messages = [{"role": "user", "content": f"Name the keeper. {DOCUMENT}"}]
    serve().ask(messages, reread={"question": "Name the keeper."})
    assert all(request.text.endswith("\n\nName the keeper.") for request in provider.requests)


@pytest.mark.parametrize(("strategy", "warned"), [("trace-as-state", True), ("trace-append", False)])
def test_a_document_in_the_system_message_stays_there_with_a_warning(serve, provider, strategy, warned):
    proxy, system = serve("deepseek", strategy=strategy), {**LONG[0], "role": "system"}
    warnings = proxy.ask([system, *SHORT])["reread"]["warnings"]
    assert any("system message" in warning for warning in warnings) == warned
    assert provider.requests[-1].messages[0] == system
    longer = {"role": "user", "content": LONG[0]["content"] * 2}
    assert not proxy.ask([system, longer])["reread"]["warnings"]


def test_a_prompt_with_no_room_for_traces_passes_through(serve):
    proxy = serve(window=2700)
    account = proxy.ask(LONG)["reread"]
    assert account["route"] == "pass-through" and "not reread" in account["warnings"][0]
    assert proxy.post(LONG, model="any@trace-as-state").status_code == 400


def test_several_choices_share_the_first_passes(serve, provider):
    chunks = chunks_of(serve("deepseek").post(LONG, n=2, stream=True))
    assert joined(chunks, index=0) == joined(chunks, index=1) == "Final answer"
    assert provider.count == 5 + 2


@pytest.mark.parametrize(
    ("settings", "calls"),
    [
        ({"rounds": 3}, 5 + 1 + 4 + 1),
        ({"agree": 2}, 2),
        ({"strategy": "majority"}, 5),
        ({"distil": True, "dedupe": True, "trace_keep": "tail"}, 5 + 1 + 1),
    ],
)
def test_the_methods_options_stream_their_one_answer(serve, provider, settings, calls):
    provider.script = Turn("Same", "Thoughts")
    assert joined(chunks_of(serve("zai", **settings).post(LONG, stream=True))) == "Same"
    assert provider.count == calls


def test_a_trace_model_gets_none_of_the_other_providers_fields(serve, provider):
    with Provider(two_passes(), family="gemini") as other:
        proxy = serve("zai", trace_model=other.model(), trace_base_url=other.url())
        assert message_of(proxy.ask(LONG, thinking={"type": "enabled"}))["content"] == "Final answer"
        assert (other.count, provider.count) == (5, 1)


@pytest.mark.parametrize("family", ["deepseek", "qwen", "anthropic"])
def test_an_episode_is_reread_once_and_keeps_its_prefix(serve, provider, family):
    steps = iter([step("one", "c1"), step("two", "c2"), Turn("Done", "three")])
    provider.script = lambda request, n: (
        next(steps, Turn("More")) if BLOCK in request.text else step(f"trace {n}", "draft")
    )
    proxy, messages, routes = serve(family), list(LONG), []
    for _ in range(3):
        reply = proxy.ask(messages, tools=TOOLS, model="any@auto")
        messages += stripped(message_of(reply))
        routes.append(reply["reread"]["route"])
    assert routes == ["reread", "episode", "episode"] and provider.count == 5 + 3
    opening, second, third = provider.requests[5:]
    assert third.text.startswith(second.text) and second.text.startswith(opening.text)
    assert third.bill.cached >= opening.bill.input - 1 and not third.dropped_blocks
    assert "draft" not in json.dumps(messages)

    proxy.ask([*messages, *SHORT], tools=TOOLS)
    assert BLOCK not in provider.requests[-1].text


def test_an_episode_whose_traces_are_lost_is_not_reread_halfway(serve, provider):
    provider.queue(step("one"))
    proxy = serve()
    messages = [*LONG, *stripped(message_of(proxy.ask(LONG, tools=TOOLS)))]
    account = proxy.ask(messages, tools=TOOLS, model="any@trace-as-state")["reread"]
    assert (account["route"], account["missed"], provider.count) == ("pass-through", 1, 2)


def test_a_failed_last_pass_is_an_error_that_an_sdk_will_not_pay_for_again(serve, provider):
    provider.script = two_passes(last=Turn(error="server"))
    response = serve().post(LONG)
    assert response.status_code >= 500 and response.headers["x-should-retry"] == "false"
    assert "draft" not in response.text and response.json()["reread"]["usage"]["output"] > 0


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("fails", [False, True])
def test_a_slow_reply_is_kept_alive_and_its_error_goes_in_the_body(serve, provider, stream, fails):
    gate = Gate()
    last = Turn(error="balance") if fails else None
    provider.script = two_passes(last, first=Turn("draft", "trace", gate=gate))
    with serve("deepseek", keep_alive=0.02).stream(LONG, stream=stream) as response:
        lines = response.iter_lines()
        assert [next(lines) for _ in range(3)] == (
            [": keep-alive", "", ": keep-alive"] if stream else [""] * 3
        )
        gate.open()
        with pytest.raises(httpx2.RemoteProtocolError) if fails and not stream else nullcontext():
            for line in filter(None, lines):
                last_line = line
    assert response.status_code == 200
    if fails:
        assert "Insufficient" in last_line and last_line.startswith(
            'data: {"error"' if stream else "Error 402"
        )
    else:
        assert last_line == "data: [DONE]" or message_of(json.loads(last_line))["content"] == "Final answer"


@pytest.mark.parametrize("stream", [False, True])
def test_when_the_client_leaves_every_call_stops(serve, provider, stream):
    gate = Gate()
    provider.script = two_passes(first=Turn("draft", "a long trace", piece=2, gate=gate, gate_at=4))
    proxy = serve("zai", keep_alive=0.02)
    with proxy.stream(LONG, stream=stream):
        gate.wait(5)
    provider.wait()
    eventually(lambda: proxy.metric("reread_requests_total", status="499") == 1)
    assert provider.count == provider.hangups == proxy.metric("reread_upstream_calls_total") == 5
    assert proxy.metric("reread_requests_in_flight") == 0
