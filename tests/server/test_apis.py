"""Each inbound API works over each upstream wire, through its official client."""

import json
from contextlib import nullcontext

import anthropic
import openai
import pytest

from tests import sweeping
from tests.provider import Call, Gate, Provider, Turn
from tests.server.clients import CLIENTS, WIRES, Messages, Responses, body_for, events_in, post
from tests.server.serving import DOCUMENT, LONG, SHORT, eventually, step

BLOCK = "<first_run_reasoning_traces>"
SDK_ERRORS = (anthropic.APIError, openai.APIError)
every_client = pytest.mark.parametrize("client", CLIENTS)
new_clients = pytest.mark.parametrize("client", [Messages, Responses])
every_wire = pytest.mark.parametrize("family", WIRES)
both_ways = pytest.mark.parametrize("stream", [False, True])


def reasoning_sent(request):
    """How many steps' reasoning reached the provider. It checks any signatures itself."""
    text = json.dumps(request.messages)
    plain = sum(bool(message.get("reasoning_content")) for message in request.messages)
    return plain + text.count('"signature"') + text.count('"encrypted_content"')


@every_wire
@every_client
def test_a_reply_has_its_reasoning_text_calls_and_usage(serve, provider, client, family):
    calls = [Call("look", {"place": "the lamp room, at dusk"}), Call("look", {})]
    provider.script = Turn("Hi there, ünïcode", "Think it over first.", calls, piece=5)
    asking = client(serve(family))
    for stream in (False, True):
        said, bill = asking.say(SHORT, stream=stream, tools=True), provider.requests[-1].bill
        assert (said.text, said.reasoning) == ("Hi there, ünïcode", "Think it over first.")
        assert said.calls == [(call.name, call.arguments) for call in calls]
        assert (said.finish, said.tokens) == ("tool_calls", (bill.input, bill.output))
    assert provider.count == 2


@both_ways
@pytest.mark.parametrize("history", ["bare", "kept"])
@every_wire
@every_client
def test_a_tool_episode_keeps_its_reasoning_and_is_reread_once(
    serve, provider, client, family, history, stream
):
    steps = iter([step("one", "c1"), step("two", "c2"), step("three", "c3"), Turn("Done", "four")])
    provider.script = lambda request, n: next(steps) if BLOCK in request.text else Turn("draft", f"trace {n}")
    proxy, messages = serve(family, traces=2), list(LONG)
    for number in range(4):
        said = client(proxy).say(messages, stream=stream, tools=True, model="any@auto")
        messages += getattr(said, history)
        assert reasoning_sent(provider.requests[-1]) == number and not provider.requests[-1].dropped_blocks
    assert said.text == "Done" and provider.count == 2 + 4
    assert proxy.metric("reread_reasoning_missed_total") == 0

    provider.script = Turn("You are welcome")
    client(proxy).say([*messages, *SHORT], stream=stream, tools=True)
    last = provider.requests[-1]
    assert BLOCK not in last.text and reasoning_sent(last) == (4 if family == "deepseek" else 0)


@every_wire
@new_clients
def test_an_answer_that_is_known_only_at_the_end_comes_whole_and_is_restored(serve, provider, client, family):
    proxy = serve(family, traces=1, carry="keep")
    provider.script = Turn("Same", "Thoughts")
    said = client(proxy).say(LONG, stream=True, model="any@majority")
    assert (said.text, said.reasoning) == ("Same", "Thoughts")
    client(proxy).say([*LONG, *said.kept, *SHORT], stream=True, model="any@off")
    assert reasoning_sent(provider.requests[-1]) == 1


@every_wire
@new_clients
def test_an_unfinished_reply_says_so(serve, provider, client, family):
    asking = client(serve(family))
    for stream in (False, True):
        provider.queue(
            Turn("half", finish="length" if family != "anthropic" else "max_tokens"),
            Turn("half", finish="filter"),
        )
        assert [asking.say(SHORT, stream=stream).finish for _ in range(2)] == ["length", "content_filter"]


@every_wire
@new_clients
def test_tool_arguments_arrive_before_the_call_ends(serve, provider, client, family):
    gate = Gate()
    provider.script = Turn(
        calls=[Call("look", '{"a": "first half, second half"}')], piece=6, gate=gate, gate_at=18
    )
    with serve(family).http.stream(
        "POST", client.path, json=body_for(client, SHORT, stream=True)
    ) as response:
        events = events_in(response.iter_lines())
        assert any("first" in json.dumps(event.get("delta", "")) for event in events)
        gate.open()
        assert list(events)[-1]["type"] in ("message_stop", "response.completed")


@new_clients
def test_interleaved_tool_calls_are_sorted_out(serve, provider, client):
    pieces = [(0, "p", '{"n":'), (1, "q", '{"n":'), (0, "p", "1}"), (2, "r", ""), (1, "q", "2}")]
    deltas = [
        {"tool_calls": [{"index": i, "id": c, "function": {"name": "look", "arguments": a}}]}
        for i, c, a in pieces
    ]
    chunks = [
        *({"choices": [{"delta": delta}]} for delta in deltas),
        {"choices": [{"finish_reason": "stop"}]},
    ]
    provider.script = Turn(raw=b"".join(b"data: %b\n\n" % json.dumps(chunk).encode() for chunk in chunks))
    said = client(serve()).say(SHORT, stream=True, tools=True)
    assert said.calls == [("look", {"n": 1}), ("look", {"n": 2}), ("look", {})]


@every_wire
@new_clients
def test_a_long_wait_is_filled_with_events_that_leave_no_mark(serve, provider, client, family):
    gate, proxy = Gate(), serve(family, keep_alive=0.01, traces=1)
    steps = iter([step("one", "c1"), Turn("Done", "two")])
    provider.script = lambda request, n: next(steps) if BLOCK in request.text else Turn("d", "t", gate=gate)
    proxy.http.event_hooks["response"] = [lambda response: gate.open()]  # the status comes with a keep-alive
    said = client(proxy).say(LONG, stream=True, tools=True, model="any@1")
    assert (said.reasoning, said.text, len(said.calls)) == ("one", "", 1)
    assert said.tokens == (provider.requests[-1].bill.input, provider.requests[-1].bill.output)
    assert client(proxy).say([*LONG, *said.kept], stream=True, tools=True, model="any@1").text == "Done"
    assert reasoning_sent(provider.requests[-1]) == 1 and not provider.requests[-1].dropped_blocks


@pytest.mark.parametrize(
    ("client", "filler"), [(Messages, "content_block_delta"), (Responses, "response.in_progress")]
)
def test_keep_alives_are_events_and_leaving_stops_every_call(serve, provider, client, filler):
    gate = Gate()
    provider.script = Turn("draft", "a long trace", piece=2, gate=gate, gate_at=4)
    proxy = serve("zai", keep_alive=0.01, traces=2)
    with proxy.http.stream("POST", client.path, json=body_for(client, LONG, stream=True)) as response:
        events = events_in(response.iter_lines())
        assert [next(events)["type"] for _ in range(5)][2:] == [filler] * 3
        gate.wait(2)
    provider.wait()
    eventually(lambda: proxy.metric("reread_requests_total", status="499") == 1)
    assert provider.count == provider.hangups == 2


@every_wire
@new_clients
def test_a_failure_before_any_output_is_retried_unseen(serve, provider, client, family):
    provider.queue(Turn(error="server"), Turn("lost", fault="eof", fault_at=0), Turn("Whole"))
    assert client(serve(family)).say(SHORT, stream=True).text == "Whole"


@pytest.mark.parametrize("fault", ["reset", "server"])
@every_wire
@new_clients
def test_a_stream_that_breaks_off_ends_in_an_error_that_is_worth_retrying(
    serve, provider, client, family, fault
):
    gate, proxy = Gate(), serve(family)
    provider.script = Turn("abcdef", piece=1, gate=gate, gate_at=3, fault=fault, fault_at=3)
    proxy.http.event_hooks["response"] = [lambda response: gate.open()]
    with pytest.raises((anthropic.APIStatusError, openai.APIError)) as raised:
        client(proxy).say(SHORT, stream=True)
    error = raised.value.body
    assert (error["error"]["type"] if client is Messages else error["code"]) in (
        "api_error",
        "overloaded_error",
        "server_error",
    )
    assert provider.count == 1


@every_wire
def test_errors_have_each_apis_shape_and_status(serve, provider, family):
    proxy = serve(family)
    for error, status, kind in [
        ("key", 401, "authentication_error"),
        ("rate_limit", 429, "rate_limit_error"),
    ]:
        provider.script = Turn(error=error, retry_after=30)
        theirs, ours = post(proxy, Messages, SHORT), post(proxy, Responses, SHORT, stream=True)
        assert theirs.status_code == ours.status_code == status
        assert (theirs.json()["type"], theirs.json()["error"]["type"]) == ("error", kind)
        assert {"message", "type", "param", "code"} <= set(ours.json()["error"])


@every_wire
def test_an_overflow_is_worded_so_that_clients_compact(serve, provider, family):
    provider.script, proxy = Turn(error="overflow"), serve(family)
    response = post(proxy, Messages, SHORT, stream=True)
    assert response.status_code == 400 and response.json()["error"]["message"].startswith(
        "prompt is too long"
    )
    assert post(proxy, Responses, SHORT).status_code == 400
    *_, last = events_in(post(proxy, Responses, SHORT, stream=True).iter_lines())
    assert (last["type"], last["response"]["error"]["code"]) == ("response.failed", "context_length_exceeded")


@pytest.mark.parametrize(("client", "code"), [(Messages, "billing_error"), (Responses, "insufficient_quota")])
def test_a_late_error_that_will_recur_gets_a_code_that_is_not_retried(serve, provider, client, code):
    gate, proxy = Gate(), serve("deepseek", keep_alive=0.01, traces=1)
    provider.queue(Turn("draft", "trace", gate=gate), Turn(error="balance"))
    proxy.http.event_hooks["response"] = [lambda response: gate.open()]
    response = post(proxy, client, LONG, stream=True)
    last = list(events_in(response.iter_lines()))[-1]
    assert code in last.get("response", last)["error"].values() and "draft" not in response.text


@new_clients
def test_a_gateway_that_does_not_stream_still_serves_a_stream(serve, provider, client):
    family = "anthropic" if client is Messages else "openai"
    provider.adjust(family, streams=False)
    provider.script = Turn("Whole", "Hm.", [Call("look", {"a": 1})])
    said = client(serve(family)).say(SHORT, stream=True, tools=True)
    assert (said.text, said.reasoning, said.calls) == ("Whole", "Hm.", [("look", {"a": 1})])


@new_clients
def test_a_trace_model_with_another_api_reads_a_native_conversation(serve, provider, client):
    provider.queue(step("one"), Turn("Seen", "two"))
    with Provider(family="gemini") as other:
        family = "anthropic" if client is Messages else "openai"
        asking = client(serve(family, traces=1, trace_model=other.model(), trace_base_url=other.url()))
        messages = [*SHORT, *asking.say(SHORT, stream=False, tools=True).kept]
        messages += asking.say(messages, stream=False, tools=True).kept
        asking.say([*messages, *LONG], stream=False, tools=True, model="any@1")
        assert other.count and {request.status for request in other.requests} == {200}
        assert "verbatim" not in json.dumps(other.requests[0].body) and BLOCK in provider.requests[-1].text


@every_wire
@new_clients
def test_odd_requests_never_crash_the_proxy(serve, provider, client, family):
    proxy = serve(family)
    provider.stop()  # it is not built for these either
    odd = [7, None, [], {}, {"type": 7}, {"type": "text", "text": 7}, {"type": "input_text", "text": 7}]
    odd += [
        {"type": kind}
        for kind in ("tool_use", "tool_result", "function_call", "function_call_output", "image")
    ]
    bodies = [body_for(client, [each, *SHORT]) for each in odd]
    bodies += [
        body_for(client, [{"role": r, "content": [each]}])
        for each in odd
        for r in ("user", "assistant", "system")
    ]
    for name in (
        "system",
        "tools",
        "tool_choice",
        "thinking",
        "output_config",
        "reasoning",
        "text",
        "metadata",
    ):
        bodies += [
            body_for(client, SHORT, **{name: value})
            for value in (7, [7], {"format": 7, "effort": [], "type": []})
        ]
    for body in bodies:
        assert proxy.http.post(client.path, json=body).status_code in (400, 502), body


@every_client
def test_an_sdk_does_not_retry_what_would_fail_or_be_paid_for_again(serve, provider, client):
    asking = client(serve())
    asking.sdk = asking.sdk.with_options(max_retries=2)
    for turn, status, calls in [
        (Turn(error=(500, {"error": {"message": "Context size has been exceeded."}})), 400, 1),
        (Turn(error=(429, {"error": {"code": "insufficient_quota"}})), 429, 1),
        (Turn(raw=b'data: {"generated": "oddity"}\n\n'), 502, 2),
    ]:
        provider.script, before = turn, provider.count
        with pytest.raises((anthropic.APIStatusError, openai.APIStatusError)) as raised:
            asking.say(SHORT, stream=False)
        assert (raised.value.status_code, provider.count - before) == (status, calls)


def test_a_late_error_that_waiting_cannot_mend_is_named_so(serve, provider):
    proxy = serve("zai")
    provider.queue(Turn("half", finish="brand_new"), Turn(error=(429, {"error": "insufficient_quota"})))
    *_, last = events_in(post(proxy, Responses, SHORT, stream=True).iter_lines())
    assert last["response"]["error"]["code"] == "invalid_prompt"
    assert post(proxy, Messages, SHORT).json()["error"]["type"] == "billing_error"


@every_client
def test_a_late_failure_of_a_whole_response_raises_the_sdks_own_error(serve, provider, client):
    gate, proxy = Gate(), serve("deepseek", keep_alive=0.01, traces=1)
    provider.queue(Turn("draft", "trace", gate=gate), Turn(error="balance"))
    proxy.http.event_hooks["response"] = [lambda response: gate.open()]
    with pytest.raises(SDK_ERRORS):
        client(proxy).say(LONG, stream=False)
    assert client(proxy).say(LONG, stream=False).text and provider.count == 3


@every_wire
@every_client
def test_an_empty_last_pass_fails_a_stream(serve, provider, client, family):
    provider.queue(Turn("draft", "trace"), Turn("", "Only thoughts"))
    with pytest.raises(SDK_ERRORS, match="without an answer"):
        client(serve(family, traces=1)).say(LONG, stream=True)


@pytest.mark.parametrize("arguments", ["", '{"a": 1'])
def test_a_tool_call_that_is_cut_off_is_an_incomplete_item(serve, provider, arguments):
    provider.script = Turn("Looking.", calls=[Call("look", arguments)], finish="length")
    events = events_in(post(serve(), Responses, SHORT, stream=True).iter_lines())
    (call,) = (item for item in list(events)[-1]["response"]["output"] if item["type"] == "function_call")
    assert (call["status"], call["arguments"]) == ("incomplete", arguments)


@pytest.mark.parametrize("unfinished", [Turn("hal", finish="length"), Turn("", "Only thoughts")])
@every_client
def test_asking_again_after_an_unfinished_answer_pays_only_for_the_answer(
    serve, provider, client, unfinished
):
    answers = iter([unfinished, Turn("Whole"), Turn("Afresh")])
    provider.script = lambda request, n: (
        next(answers) if BLOCK in request.text else Turn("draft", f"trace {n}")
    )
    asking, counts = client(serve("zai", traces=2)), []
    for attempt in range(3):
        with pytest.raises(SDK_ERRORS) if not (attempt or unfinished.text) else nullcontext():
            asking.say(LONG, stream=False)
        counts.append(provider.count)
    assert counts == [3, 4, 7]


@every_client
def test_an_agent_that_adds_a_note_to_each_tool_result_is_not_reread_at_each_step(serve, provider, client):
    provider.script = lambda request, n: step("Hm.", f"c{provider.count}")
    asking, messages, counts = client(serve("zai", traces=2)), list(LONG), []
    for _ in range(4):
        said = asking.say(messages, stream=False, tools=True, model="any@auto")
        messages += [*said.bare, {"role": "user", "content": "This is the screen now."}]
        counts.append(provider.count)
    assert counts == [3, 6, 7, 8]


def test_a_sweep_with_a_gap_says_so_in_its_text_and_asking_again_fills_it(serve, provider):
    def with_gap(request, sample):
        return (
            Turn(error=400) if "x-300 " in sweeping.segment_of(request) else sweeping.reader(request, sample)
        )

    asking = Messages(serve("zai", strategy="sweep", sweeps=1, segment_tokens=2000))
    messages = [{"role": "user", "content": f"{sweeping.log(600)}\n{sweeping.QUESTION}"}]
    provider.script = with_gap
    assert "could not be read" in asking.say(messages, stream=True).text
    provider.script, before = sweeping.reader, provider.count
    assert "could not be read" not in asking.say(messages, stream=True).text
    assert 1 <= provider.count - before <= 2


@both_ways
def test_a_new_stop_reason_reaches_a_client_of_the_same_api(serve, provider, stream):
    provider.script = Turn("So far", finish="compaction")
    response = post(serve("anthropic"), Messages, SHORT, stream=stream)
    assert '"stop_reason":"compaction"' in response.text and "So far" in response.text


@pytest.mark.parametrize(
    ("role", "block"),
    [
        ("user", {"type": "document", "source": {"type": "text", "data": DOCUMENT}}),
        ("user", {"type": "document", "source": {"type": "content", "content": DOCUMENT}}),
        ("assistant", {"type": "mcp_tool_result", "content": [{"type": "text", "text": DOCUMENT}]}),
    ],
)
def test_text_inside_any_block_counts_against_the_cap(serve, provider, role, block):
    messages = [*SHORT, {"role": role, "content": [block] * 2}, *SHORT]
    response = post(serve("anthropic", price=(1000, 0), max_cost=4.5), Messages, messages)
    assert (response.status_code, provider.count) == (402, 0)


def test_a_chat_client_cannot_send_text_that_is_not_counted(serve, provider):
    hidden = {"anthropic": {"role": "assistant", "content": [{"type": "text", "text": DOCUMENT}]}}
    serve("anthropic").ask([*SHORT, {"role": "assistant", "content": "Hi", "verbatim": hidden}, *SHORT])
    assert "keeper" not in provider.requests[0].text
