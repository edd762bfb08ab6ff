"""Every API follows one rule for what is reread, and reports it. A sweep is one more strategy."""

import json
import logging

import pytest

import reread
from reread.asking.planning import budgeting
from reread.support.concurrency import loop_is_running
from tests import sweeping
from tests.provider import Turn
from tests.server.clients import CLIENTS, WIRES, Messages, post
from tests.server.serving import LONG, SHORT, message_of, step

every_client = pytest.mark.parametrize("client", CLIENTS)
LOG = [{"role": "user", "content": f"{sweeping.log(600)}\n{sweeping.QUESTION}"}]


@every_client
def test_the_route_and_its_reason_are_in_the_headers_and_the_log(serve, provider, client, caplog):
    caplog.set_level(logging.INFO, "reread.server")
    proxy, headers = serve(traces=2), []
    proxy.http.event_hooks["response"] = [lambda response: headers.append(response.headers)]

    def route(messages, model, tools=True):
        before = provider.count
        provider.script = step(f"step {before}", f"c{before}") if tools else None
        said = client(proxy).say(messages, stream=True, tools=tools, model=model)
        found = "{x-reread-route} ({x-reread-reason})".format_map(headers[-1])
        return (found, provider.count - before), [*messages, *said.bare]

    assert route(SHORT, "any", tools=False)[0] == ("pass-through (short)", 1)
    assert route(LONG, "any", tools=False)[0] == ("reread (long)", 3)
    assert route(LONG, "any@off", tools=False)[0] == ("pass-through (off)", 1)
    assert route(LONG, "any")[0] == ("pass-through (tools)", 1)
    assert route(SHORT, "any@1")[0] == ("reread (asked)", 2)

    opening, messages = route(LONG, "any@auto")
    assert (opening, route(messages, "any@auto")[0]) == (("reread (long)", 3), ("episode (mid-episode)", 1))

    opening, messages = route(SHORT, "any@auto")
    grown = json.loads(json.dumps(messages).replace("seen", "seen " * 3000))
    assert opening == ("pass-through (short)", 1)
    assert route(grown, "any@auto")[0] == ("pass-through (mid-episode)", 1)
    assert all(f"{h['x-reread-route']} ({h['x-reread-reason']})" in caplog.text for h in headers[:-1])


def test_a_reread_that_cannot_fit_asks_the_client_to_compact(serve, provider):
    response = post(serve(window=4000), Messages, LOG, model="any@2")
    message = response.json()["error"]["message"]
    assert (response.status_code, provider.count) == (400, 0)
    assert message.startswith("prompt is too long") and "@sweep" in message


@pytest.mark.parametrize("family", WIRES)
@every_client
def test_a_sweep_answers_past_the_window_with_its_sources(serve, provider, client, family):
    provider.window, provider.script = 8000, sweeping.reader
    asking = client(serve(family, window=8000))
    for stream in (False, True):
        text = asking.say(LOG, stream=stream, model="any@sweep").text
        assert text.startswith("Mirela [1][2].\n\n[1] ") and sweeping.EARLY in text and sweeping.LATE in text
    assert {request.status for request in provider.requests} == {200}


def test_segments_are_read_without_thinking_whatever_the_client_asks(serve, provider):
    provider.script = sweeping.reader
    serve("deepseek", window=8000).ask(LOG, model="any@sweep", thinking={"type": "enabled"})
    *others, last = [request.body["thinking"]["type"] for request in provider.requests]
    assert (set(others), last) == ({"disabled"}, "enabled")


def test_a_sweep_reports_its_citations_and_coverage(serve, provider):
    provider.script, proxy = sweeping.reader, serve(window=8000)
    reply = proxy.ask(LOG, model="any@sweep", response_format={"type": "json_object"})
    assert message_of(reply)["content"] == "Mirela [1][2]."
    assert [each["quote"] for each in reply["reread"]["citations"]] == [sweeping.EARLY, sweeping.LATE]
    assert reply["reread"]["coverage"]["sweeps"] == 2 and reply["reread"]["coverage"]["failed"] == []
    assert proxy.ask(LOG, model="any@sweep:1")["reread"]["coverage"]["sweeps"] == 1
    assert "at most 5 sweeps" in proxy.post(LOG, model="any@sweep:6").text


def test_a_sweep_leaves_the_numbers_in_a_clients_json_alone(serve, provider):
    def in_json(request, sample):
        text = sweeping.reader(request, sample)
        return f'{{"who": "{text}", "ages": [40404]}}' if text.startswith("Mirela") else text

    provider.script, proxy = in_json, serve(window=8000)
    reply = proxy.ask(LOG, model="any@sweep", response_format={"type": "json_object"})
    assert message_of(reply)["content"] == '{"who": "Mirela [1][2].", "ages": [40404]}'


def test_a_client_that_asks_for_text_gets_a_sweeps_sources(serve, provider):
    provider.script = sweeping.reader
    reply = serve(window=8000).ask(LOG, model="any@sweep", response_format={"type": "text"})
    assert sweeping.EARLY in message_of(reply)["content"]


def test_a_client_that_asks_for_text_is_told_there_how_little_a_search_read(serve, provider):
    provider.script = "The log does not say."
    reply = serve(read_tokens=900).ask(LOG, model="any@search", response_format={"type": "text"})
    assert "The search read only" in message_of(reply)["content"]


@pytest.mark.parametrize(("client", "family"), list(zip(CLIENTS, WIRES, strict=True)))
def test_an_episode_goes_on_from_what_its_sweep_found(serve, provider, client, family):
    steps = iter([step("one"), Turn("Mirela", "two")])
    provider.window, proxy = 8000, serve(family, window=8000)
    provider.script = lambda request, n: (
        next(steps) if "tools" in request.body else sweeping.reader(request, n)
    )
    opened = client(proxy).say(LOG, stream=True, tools=True, model="any@sweep")
    calls = provider.count
    assert (
        client(proxy).say([*LOG, *opened.bare], stream=True, tools=True, model="any@sweep").text == "Mirela"
    )
    first, second = provider.requests[-2:]
    assert provider.count == calls + 1 and not second.dropped_blocks
    assert second.text.startswith(first.text) and sweeping.EARLY in second.text


def test_a_sweep_is_planned_off_the_event_loop(provider, monkeypatch):
    on_loop, plan = [], budgeting.Plan
    monkeypatch.setattr(budgeting, "Plan", lambda *a, **k: on_loop.append(loop_is_running()) or plan(*a, **k))
    provider.script = sweeping.reader
    reread.ask(sweeping.QUESTION, context=sweeping.log(60), strategy="sweep", **provider.settings())
    assert on_loop == [False]
