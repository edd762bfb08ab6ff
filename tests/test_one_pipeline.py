"""Every surface sends the provider the same requests for the same question."""

import json
from pathlib import Path

import pytest

import reread
from reread.documents import Document, join_documents
from tests.helpers import run_cli
from tests.provider import Turn
from tests.server.mcp.clients import in_process
from tests.server.serving import listening

TEXT = "".join(f"Day {day}: the keeper trimmed lamp {day % 7}.\n" for day in range(300))
QUESTION, FOLLOW_UP = "Which lamp was trimmed on day 250?", "And the day after?"


def script(request, sample):
    if '"searches"' in request.text:
        return Turn('{"searches": []}', "Nothing is missing.")
    return '{"passages": []}' if '"passages": [' in request.text else Turn("Lamp 5 [#251].", "A trace.")


@pytest.fixture
def sent(provider, tmp_path, monkeypatch):
    """Calling this returns the bodies of the requests since the last call, in a fixed order."""
    monkeypatch.chdir(tmp_path)
    Path("log.txt").write_text(TEXT)
    provider.script, seen = script, 0

    def take():
        nonlocal seen
        bodies, seen = [request.body for request in provider.requests[seen:]], provider.count
        assert bodies
        return sorted(json.dumps(body, sort_keys=True) for body in bodies)

    return take


@pytest.mark.parametrize("strategy", ["trace-as-state", "re2", "search", "sweep"])
async def test_the_surfaces_that_take_files_agree(provider, sent, tmp_path, strategy):
    settings = {"strategy": strategy, "traces": 2} | ({"read_tokens": 400} if strategy == "search" else {})
    flags = [word for name, value in settings.items() for word in (f"--{name.replace('_', '-')}", value)]
    path = str(tmp_path / "log.txt")  # MCP names a file by its whole path.

    await reread.ask_async(QUESTION, files=path, cite=True, **settings, **provider.settings())
    expected = sent()
    for more in ("--cite", "--each"):
        assert run_cli("ask", path, "-q", QUESTION, more, *flags, *provider.flags()).returncode == 0
        assert sent() == expected
    async with reread.Session(**provider.settings()) as session:
        await session.ask_each_async(QUESTION, files=path, **settings)
    assert sent() == expected
    async with in_process(provider, tmp_path, **settings) as client:
        asked = {"paths": [path], "question": QUESTION}
        reply = await client.call_tool("ask", asked)
        assert sent() == expected
        await client.call_tool(
            "ask", asked | {"question": FOLLOW_UP, "follows": reply.structured_content["id"]}
        )
        follow_up = sent()
        assert (await client.call_tool("ask", asked | {"follows": "unknown"})).is_error
    assert any(QUESTION in body and FOLLOW_UP in body for body in follow_up)

    async with reread.Session(**provider.settings()) as session:
        chat = await session.chat_async(files=path, cite=True, **settings)
        await chat.ask_async(QUESTION)
        assert sent() == expected
        await chat.ask_async(FOLLOW_UP)
        assert sent() == follow_up
    done = run_cli("chat", path, "--cite", *flags, *provider.flags(), stdin=f"{QUESTION}\n{FOLLOW_UP}\n")
    assert done.returncode == 0 and sent() == sorted([*expected, *follow_up])


@pytest.mark.parametrize("strategy", ["trace-as-state", "trace-append", "re2"])
def test_the_proxy_and_the_evaluation_agree_with_the_library(provider, sent, strategy):
    settings = {"traces": 2, **provider.settings()}
    reread.ask(QUESTION, files="log.txt", strategy=strategy, **settings)
    expected = sent()

    messages = [{"role": "user", "content": f"{join_documents([Document('log.txt', TEXT)])}\n\n{QUESTION}"}]
    reread.complete(messages, strategy=strategy, **settings)
    assert sent() == expected
    with listening(reread.Proxy(**settings)) as proxy:
        proxy.ask(messages, model=f"any@{strategy}")
    assert sent() == expected

    # The qa benchmark has its own wording of two prompts, so they are set back to the usual ones.
    prompts = {"qa_format": "", "qa_preamble": reread.prompts.default_prompts()["trace_preamble"]}
    Path("qa.jsonl").write_text(json.dumps({"question": QUESTION, "answer": "5", "document": "log.txt"}))
    reread.evaluate(
        "qa", data="qa.jsonl", run="run", strategies=strategy, repeats=1, prompts=prompts, **settings
    )
    assert sent() == expected


def test_the_proxy_searches_as_the_library_does(provider, sent):
    messages = [{"role": "user", "content": f"{TEXT}\n{QUESTION}"}]
    result = reread.complete(messages, strategy="search", read_tokens=400, **provider.settings())
    expected = sent()
    with listening(reread.Proxy(read_tokens=400, **provider.settings())) as proxy:
        reply = proxy.ask(messages, model="any@search")
    assert sent() == expected
    assert reply["choices"][0]["message"]["content"].startswith(result.answer)
    assert reply["reread"]["coverage"] == result.to_json()["coverage"]
