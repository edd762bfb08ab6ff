"""Who may call, how much they may send, and what the proxy gives away."""

import asyncio
import http.client
import logging

import httpx2
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

import reread
from reread.server import request_body
from tests.provider import DEFAULT, Gate, Turn
from tests.server.serving import LONG, SHORT, eventually, listening, message_of

CHAT = "/v1/chat/completions"
JSON = {"content-type": "application/json"}


def test_keys(serve, provider):
    proxy = serve(client_keys=["one", "two"])
    for key, status in [("one", 200), ("two", 200), ("three", 401), ("test-key", 401)]:
        headers = {"authorization": f"Bearer {key}", "host": "proxy.example"}
        assert proxy.post(headers=headers).status_code == status
        assert proxy.post(headers={"x-api-key": key, "authorization": "Bearer other"}).status_code == status
    assert [proxy.http.get(p).status_code for p in ("/v1/models", "/metrics", "/health")] == [401, 401, 200]
    assert proxy.post().json()["error"]["code"] == "invalid_api_key" and provider.count == 4


def test_a_web_page_cannot_spend_the_key_of_a_keyless_proxy(serve, provider):
    proxy = serve()
    for headers, status in [
        ({"origin": "https://page.example"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "http://localhost:1"}, 403),
        ({"host": "page.example"}, 403),
        ({"host": "localhost.page.example", "origin": "http://localhost.page.example"}, 403),
        ({"host": "["}, 403),
        ({"content-type": "text/plain"}, 415),
        ({"content-type": "text/plain; x=application/json"}, 415),
    ]:
        assert proxy.post(headers=headers).status_code == status
    assert "access-control-allow-origin" not in proxy.http.options(CHAT).headers
    assert provider.count == 0
    proxy.ask(headers={"host": "[::1]:80", "content-type": "Application/JSON; charset=utf-8"})
    serve(allow_host="box.example").ask(headers={"host": "box.example:80"})


def test_bad_bodies_get_a_400_before_any_call(serve, provider):
    proxy = serve()
    nested = b'{"messages":[{"role":"user","content":"x"}],"x":%b}'
    deep = [nested % (b"[" * depth + b"]" * depth) for depth in (101, 100_000)]
    for data in [b"", b"{", b"[]", b"\xff", b"{}", b'{"messages":[]}', b'{"messages":[7]}', *deep]:
        response = proxy.http.post(CHAT, content=data, headers=JSON)
        assert (response.status_code, response.json()["error"]["type"]) == (400, "invalid_request_error")
    for fields in [
        {"n": 0},
        {"n": 10**6},
        {"max_tokens": "9"},
        {"stream": "yes"},
        {"messages": [{"type": "message", "content": "Hello"}]},
        {"model": 1},
        {"tools": 1},
    ]:
        assert proxy.post(**fields).status_code == 400
    assert provider.count == 0


@pytest.mark.parametrize("value", [b'"caf\xe9"', b"NaN", b"-Infinity"])
def test_a_body_is_refused_rather_than_altered(serve, provider, value):
    data = b'{"messages":[{"role":"user","content":"x"}],"x":%b}' % value
    assert serve().http.post(CHAT, content=data, headers=JSON).status_code == 400 and provider.count == 0


@pytest.mark.parametrize(("opening", "closing"), [(b"[", b"]"), (b'{"a":', b"}")])
def test_the_depth_limit_is_exact(serve, opening, closing):
    proxy, nested = serve(), b'{"messages":[{"role":"user","content":"x"}],"x":%b1%b}'
    for depth, status in [(request_body.MOST_DEPTH - 1, 200), (request_body.MOST_DEPTH, 400)]:
        data = nested % (opening * depth, closing * depth)
        assert proxy.http.post(CHAT, content=data, headers=JSON).status_code == status


def test_a_byte_order_mark_is_ignored(serve):
    data = '{"messages":[{"role":"user","content":"x"}]}'.encode("utf-8-sig")
    assert serve().http.post(CHAT, content=data, headers=JSON).status_code == 200


def test_a_malformed_field_of_the_last_pass_costs_no_first_pass(serve, provider):
    proxy = serve()
    for fields in [
        {"stop": 7},
        {"stop": [7]},
        {"response_format": "json"},
        {"temperature": "0"},
        {"seed": "1"},
    ]:
        assert proxy.post(LONG, **fields).status_code == 400
    assert provider.count == 0


@pytest.mark.parametrize("family", ["deepseek", "anthropic", "openai"])
def test_odd_messages_never_crash_the_proxy(serve, provider, family):
    proxy = serve(family)
    provider.stop()  # it is not built for these either
    odd_calls = [{"function": 1}], [{"id": [], "function": {"arguments": 1, "name": {}}}], [{}]
    for message in [
        *({"role": "assistant", "tool_calls": calls} for calls in odd_calls),
        {"role": "assistant", "content": [{"text": 1}], "reasoning": {}, "thinking_blocks": 1},
        {"role": "tool", "content": {"a": 1}, "tool_call_id": {}},
        {"role": "user", "content": [{"type": {}}]},
        {"type": "reasoning"},
        {"role": "", "type": "x"},
    ]:
        for messages in ([*SHORT, message], [message, *LONG]):
            assert proxy.post(messages).status_code in (400, 502), message


def test_half_a_surrogate_pair_is_left_for_the_provider_to_judge(serve):
    data = b'{"messages":[{"role":"user","content":"\\ud83d"}]}'
    assert "Failed to parse" in serve().http.post(CHAT, content=data, headers=JSON).json()["error"]["message"]


def test_a_body_past_the_limit_is_refused_unread(serve):
    connection = http.client.HTTPConnection(serve().root.removeprefix("http://"), timeout=60)
    connection.request("POST", CHAT, headers={**JSON, "content-length": str(request_body.MOST_BYTES + 1)})
    assert connection.getresponse().status == 413
    connection.close()


def test_limits_hold_for_bodies_of_unstated_length_and_many_values(serve, monkeypatch):
    proxy = serve()
    monkeypatch.setattr(request_body, "MOST_VALUES", 100)
    assert proxy.post(x=[{}] * 200).status_code == 413
    assert proxy.post([{"role": "user", "content": '\\",[{' * 200}]).status_code == 200
    monkeypatch.setattr(request_body, "MOST_HELD_BYTES", 1000)
    assert proxy.post(x="a" * 1000).status_code == 429
    assert proxy.post().status_code == 200
    monkeypatch.setattr(request_body, "MOST_BYTES", 500)
    assert proxy.http.post(CHAT, content=iter([b" " * 300] * 2), headers=JSON).status_code == 413


def test_overload_gets_429_and_then_passes(serve, provider):
    gate = Gate()
    provider.queue(Turn("abc", piece=1, gate=gate, gate_at=1))
    proxy = serve(max_requests=1)
    with proxy.stream():
        response = proxy.post()
        assert (response.status_code, response.headers["retry-after"]) == (429, "1")
        assert proxy.http.get("/health").json() == {"status": "ok"}
    eventually(lambda: proxy.post().status_code == 200)


def test_logs_and_metrics_hold_no_prompt_trace_key_or_client_label(serve, provider, caplog):
    caplog.set_level(logging.DEBUG, "reread")
    proxy = serve()
    proxy.ask(LONG, model="PRIVATE", headers={"authorization": "Bearer PRIVATE"})
    provider.queue(Turn(error=(400, {"error": {"message": "PRIVATE test-key", "code": "PRIVATE"}})))
    assert "test-key" not in proxy.post().text
    proxy.post(model="any@PRIVATE")
    eventually(lambda: "400 refused" in caplog.text)
    for text in ("PRIVATE", "keeper", "test-key", DEFAULT.reasoning, DEFAULT.text):
        assert text not in caplog.text + proxy.http.get("/metrics").text


def test_other_paths_and_methods_get_openai_errors(serve):
    proxy = serve()
    for method, path, status in [("GET", CHAT, 405), ("POST", "/v1/models", 405), ("POST", "/v1/x", 404)]:
        response = proxy.http.request(method, path)
        assert response.status_code == status and response.json()["error"]["message"]


@pytest.mark.parametrize("path", ["/chat/completions", "/chat/completions/", f"{CHAT}/", f"{CHAT}?beta=true"])
def test_a_path_may_lack_its_version_or_end_in_a_slash(serve, path):
    assert serve().http.post(path, json={"messages": SHORT}).status_code == 200


def test_it_works_mounted_without_lifespan_events(provider):
    app = Starlette(routes=[Mount("/llm", reread.Proxy(**provider.settings()))])
    with listening(app) as client:
        reply = client.http.post(f"/llm{CHAT}", json={"messages": SHORT}).json()
        assert message_of(reply)["content"] == DEFAULT.text
        assert client.http.get("/llm/v1/models").json()["data"][0]["id"] == provider.model()


def test_a_mounted_proxy_outlives_event_loops_and_refuses_other_machines(provider):
    proxy = reread.Proxy(**provider.settings())

    async def status(peer):
        transport = httpx2.ASGITransport(proxy, client=(peer, 1))  # in process: nothing is sent
        async with httpx2.AsyncClient(transport=transport, base_url="http://localhost") as client:
            return (await client.post(CHAT, json={"messages": SHORT})).status_code

    assert [asyncio.run(status(peer)) for peer in ("127.0.0.1", "::1", "192.0.2.1")] == [200, 200, 403]


def test_a_mounted_proxy_that_cannot_open_says_so_and_tries_again(provider, tmp_path):
    (store := tmp_path / "memory").write_text("not a database, but long enough to be read as one" * 9)
    with listening(Starlette(routes=[Mount("", reread.Proxy(**provider.settings(), store=store))])) as client:
        assert client.post().status_code == client.http.get("/health").status_code == 503
        store.unlink()
        client.ask()
