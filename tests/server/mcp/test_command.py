"""The real command, over stdio and HTTP."""

import asyncio
import signal
import subprocess

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.helpers import REREAD, run_cli
from tests.provider import Gate, Turn
from tests.server.mcp.clients import ASKED, RENT, citing, listening, over_http, over_stdio, text_of


@pytest.fixture
def flags(root, provider):
    return ["--root", root, "--traces", 2, *provider.flags()]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("connect", [over_stdio, over_http])
async def test_a_cancelled_ask_hangs_up_and_the_next_resumes(connect, mode, flags, provider, root):
    reports, rereading = [], asyncio.Event()

    async def on_progress(progress, total, message):
        reports.append(progress)
        if message == "reread: 0/1 done":
            rereading.set()

    provider.queue(citing, citing, Turn("never", gate=(gate := Gate())))
    async with connect(*flags, mode=mode) as client:
        tools = (await client.list_tools()).tools
        assert [tool.name for tool in tools] == ["ask", "estimate", "start", "result"]
        asking = asyncio.create_task(client.call_tool("ask", ASKED, progress_callback=on_progress))
        await gate.reached()
        await asyncio.wait_for(rereading.wait(), 60)
        asking.cancel()
        await provider.until(lambda: provider.hangups == 1)
        before = provider.count
        reply = await client.call_tool("ask", ASKED)
        outside = await client.call_tool("ask", {**ASKED, "paths": [".."]})
    assert provider.count == before + 1 and len(reports) > 1 and reports == sorted(set(reports))
    (citation,) = reply.structured_content["citations"]
    assert (citation["file"], citation["line"], citation["quote"]) == (str(root / "lease.txt"), 2, RENT)
    assert text_of(reply).startswith("950 pounds [1].") and f"lease.txt, line 2\n    > {RENT}" in text_of(
        reply
    )
    assert outside.is_error and "is outside" in text_of(outside)


async def test_a_job_stops_when_its_client_leaves_and_resumes_in_a_new_server(flags, provider):
    provider.queue(citing, citing, Turn("never", gate=(gate := Gate())))
    async with over_stdio(*flags) as client:
        await client.call_tool("start", ASKED)
        await gate.reached()
    await provider.until(lambda: provider.hangups == 1)
    before = provider.count
    async with over_stdio(*flags) as client:
        job = (await client.call_tool("start", ASKED)).structured_content["id"]
        reply = await client.call_tool("result", {"id": job})
    assert (reply.structured_content["answer"], provider.count) == ("950 pounds [1].", before + 1)


async def test_http_keeps_the_rules_for_keys_and_names_flags_in_errors(flags, provider):
    with listening(*flags, "--api-key", "secret", "--price", "1,1", "--max-total-cost", 0) as (url, process):
        async with httpx2.AsyncClient(trust_env=False) as http:
            for headers in ({}, {"authorization": "Bearer wrong"}):
                assert (await http.post(url, json={}, headers=headers)).status_code == 401
            http.headers["authorization"] = "Bearer secret"
            async with Client(streamable_http_client(url, http_client=http), mode="legacy") as client:
                reply = await client.call_tool("ask", ASKED)
                process.terminate()  # This client holds a stream open, which must not keep the server up.
                assert await asyncio.to_thread(process.wait, 60) == 0
        assert "Traceback" not in process.stderr.read()
    assert reply.is_error and "--max-total-cost leaves $0" in text_of(reply) and provider.count == 0


def test_http_without_a_key_refuses_web_pages_and_other_names(flags):
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}
    body = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
    with listening(*flags, "--allow-host", "box.test") as (url, _), httpx2.Client(trust_env=False) as http:
        statuses = [
            http.post(url, json=body, headers=headers).status_code
            for headers in ({}, {"host": "box.test"}, {"host": "other.test"}, {"origin": "https://page.test"})
        ]
    assert statuses == [200, 200, 403, 403]


def test_ctrl_c_ends_a_server_on_stdio(flags):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*REREAD, "mcp", *map(str, flags)], text=True, **pipes) as process:
        print('{"jsonrpc": "2.0", "id": 1, "method": "ping"}', file=process.stdin, flush=True)
        assert '"id":1' in process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT and "Traceback" not in process.stderr.read()


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--root", "missing"], "--root must be a folder"),
        (["--root", ""], "--root must be a folder"),
        (["--max-cost", 1], "drop --max-cost"),
        (["--max-total-cost", 1], "drop --max-total-cost"),
        (["--max-total-cost", -1], "--max-total-cost must"),
        (["--strategy", "trace-only"], "does not see the text"),
        (["--sweeps", 0], "--sweeps must"),
        (["--api-key", "secret"], "--api-key has no use without --http"),
        (["--http", 0, "--host", "0.0.0.0"], "others could spend"),
    ],
)
def test_what_would_fail_every_call_is_refused_at_the_start(flags, more, message):
    done = run_cli("mcp", *flags, *more)
    assert (done.returncode, done.stdout) == (2, "") and message in done.stderr


def test_a_root_is_required():
    done = run_cli("mcp")
    assert done.returncode == 2 and "--root" in done.stderr
