"""What the tools do, whatever the transport."""

import asyncio
import io
import json
import os
import re
import tarfile
from pathlib import Path

import psutil
import pytest

from reread.server.mcp import calls, tools
from tests import sweeping
from tests.provider import Gate, Turn
from tests.server.mcp.clients import ASKED, LEASE, citing, in_process, text_of

SECRET = "The safe opens with 7731."
PRICED = {"price": [1000, 1000], "max_output": 100}


@pytest.fixture(autouse=True)
def patient_start(monkeypatch):
    """On a busy machine, `start` would return before the files were read."""
    monkeypatch.setattr(tools, "_START_SECONDS", 60)


@pytest.fixture
def outside(root):
    """A folder beside the root, whose name begins with the root's."""
    (folder := root.with_name("root-private")).mkdir()
    (folder / "secret.txt").write_text(SECRET)
    return folder


async def started(client, asked=ASKED):
    return {"id": (await client.call_tool("start", asked)).structured_content["id"]}


async def test_the_descriptions_name_the_roots_and_offer_no_setting(provider, root):
    async with in_process(provider, root) as client:
        listed = {tool.name: tool for tool in (await client.list_tools()).tools}
        reply = await client.call_tool("ask", {**ASKED, "model": "other", "traces": 9})
    for name in ("ask", "estimate", "start"):
        properties = listed[name].input_schema["properties"]
        assert (
            list(properties) == ["paths", "question", "follows"]
            and str(root) in properties["paths"]["description"]
        )
    assert all(tool.description and tool.output_schema for tool in listed.values())
    assert not reply.is_error and {each.body["model"] for each in provider.requests} == {"scripted"}
    assert sum(each.body.get("n", 1) for each in provider.requests) == 3


@pytest.mark.parametrize("tool", ["ask", "estimate", "start"])
async def test_a_path_outside_the_roots_is_an_error_whether_or_not_it_exists(provider, root, outside, tool):
    (root / "file-link").symlink_to(outside / "secret.txt")
    (root / "folder-link").symlink_to(outside)
    paths = [str(outside / "secret.txt"), str(outside / "missing.txt"), "../root-private/secret.txt", ".."]
    paths += ["file-link", "folder-link", "folder-link/secret.txt", "folder-link/../root-private"]
    async with in_process(provider, root) as client:
        for path in paths:
            reply = await client.call_tool(tool, {**ASKED, "paths": ["lease.txt", path]})
            assert reply.is_error and "is outside the folders" in text_of(reply), path
    assert provider.count == 0


async def test_links_in_a_folder_or_an_archive_are_not_followed(provider, root, outside):
    (root / "file-link.txt").symlink_to(outside / "secret.txt")
    (root / "folder-link").symlink_to(outside)
    with tarfile.open(root / "bundle.tar", "w") as archive:
        for name, kind in (("soft.txt", tarfile.SYMTYPE), ("hard.txt", tarfile.LNKTYPE)):
            link = tarfile.TarInfo(name)
            link.type, link.linkname = kind, str(outside / "secret.txt")
            archive.addfile(link)
        member = tarfile.TarInfo("note.txt")
        member.size = len(note := b"A note in the archive.")
        archive.addfile(member, io.BytesIO(note))
    async with in_process(provider, root) as client:
        reply = await client.call_tool("ask", {**ASKED, "paths": [".", "bundle.tar"]})
    assert "linked" in text_of(reply) and "A note in the archive." in provider.requests[0].text
    assert not any("7731" in text for text in (text_of(reply), *(each.text for each in provider.requests)))


async def test_a_path_may_be_relative_to_any_root_unless_two_hold_it(provider, root, outside, monkeypatch):
    monkeypatch.setenv("HOME", str(root.parent))
    async with in_process(provider, outside, "~/root") as client:
        for paths in (["lease.txt"], "lease.txt", ["~/root/lease.txt"], [str(root)]):
            assert not (await client.call_tool("ask", {**ASKED, "paths": paths})).is_error
        (outside / "lease.txt").write_text(LEASE)
        reply = await client.call_tool("ask", ASKED)
    assert reply.is_error and f"{outside}/lease.txt or {root}/lease.txt" in text_of(reply)


async def test_bad_arguments_are_tool_errors_that_name_the_cause(provider, root):
    os.mkfifo(root / "pipe")
    cases = [
        ({"paths": []}, "at least 1 item"),
        ({"paths": [""]}, "at least 1 character"),
        ({"paths": ["-"]}, "does not exist"),
        ({"paths": ["*.txt"]}, "does not exist"),
        ({"paths": ["pipe"]}, "a pipe or a device"),
        ({"paths": ["a\0b"]}, "null"),
        ({"paths": ["x" * 100_000]}, "too long"),
        ({"question": " "}, "question is empty"),
    ]
    async with in_process(provider, root) as client:
        for change, message in cases:
            reply = await client.call_tool("ask", ASKED | change)
            assert reply.is_error and message in text_of(reply) and len(text_of(reply)) < 2100, message
        unknown = await client.call_tool("result", {"id": "nothing"})
    assert unknown.is_error and "no job 'nothing'" in text_of(unknown) and provider.count == 0


async def test_a_file_name_that_is_not_utf8_can_be_sent(provider, root):
    (root / "lease.txt").rename(root / os.fsdecode(b"caf\xe9.txt"))
    async with in_process(provider, root) as client:
        replies = [await client.call_tool(tool, {**ASKED, "paths": ["."]}) for tool in ("ask", "estimate")]
    assert all("caf\ufffd.txt" in reply.model_dump_json() for reply in replies)


@pytest.mark.parametrize("window", [8000, None])
async def test_an_input_past_the_window_is_swept(provider, root, window):
    (root / "run.log").write_text(sweeping.log(1000))
    provider.script, provider.window = sweeping.reader, 8000
    asked = {"paths": ["run.log"], "question": sweeping.QUESTION}
    async with in_process(provider, root, window=window, max_output=500, segment_tokens=4000) as client:
        price = (await client.call_tool("estimate", asked)).structured_content
        assert (provider.count, price["sweep"]) == (0, window is not None)
        answer = (await client.call_tool("ask", asked)).structured_content
    assert answer["answer"] == "Mirela [1][2]." and [each["line"] for each in answer["citations"]] == [
        11,
        991,
    ]
    assert answer["coverage"]["segments"] > 3 and answer["coverage"]["failed"] == []
    assert window is None or provider.count <= price["calls"]


async def test_the_cost_of_a_sweep_includes_the_try_that_came_before_it(provider, root):
    def script(request, sample):
        if "[Trace 1]" in request.text:
            return Turn(error="overflow")
        return '{"passages": [2]}' if sweeping.is_segment(request) else Turn("950 pounds [#2].", "Trace.")

    provider.script, provider.cache = script, "off"
    async with in_process(provider, root, **PRICED) as client:
        answer = (await client.call_tool("ask", ASKED)).structured_content
    assert answer["coverage"] and answer["cost_usd"] == pytest.approx(provider.billed.dollars(1000, 1000))


@pytest.mark.parametrize("failure", [Turn(error="key"), Turn("950 po", finish="length")])
async def test_a_failure_is_an_error_from_ask_and_from_result(provider, root, failure):
    provider.script = failure
    async with in_process(provider, root, strategy="first-pass") as client:
        asked = await client.call_tool("ask", ASKED)
        provider.queue(Turn(**{**vars(failure), "gate": (gate := Gate())}))
        job = await client.call_tool("start", ASKED)
        gate.open()
        ended = (
            job if job.is_error else await client.call_tool("result", {"id": job.structured_content["id"]})
        )
    assert asked.is_error and ended.is_error and text_of(asked) == text_of(ended)
    assert asked.structured_content is None and provider.count == 2


async def test_a_long_answer_is_cut_and_kept_whole_in_a_file(provider, root):
    (root / "run.log").write_text("".join(f"10:00:{n:02} INFO {'word ' * 50}\n" for n in range(100)))
    provider.script = "".join(f"{'A claim. ' * 40}[#{n}] " for n in range(1, 100, 2))
    async with in_process(provider, root, strategy="first-pass") as client:
        reply = await client.call_tool("ask", {**ASKED, "paths": ["run.log"]})
    assert len(reply.model_dump_json()) < 40_000 and len(reply.structured_content["citations"]) == 30
    whole = json.loads(Path(re.search(r"The whole is in (.+)\.$", text_of(reply))[1]).read_text())
    assert (whole["answer"].count("A claim."), len(whole["citations"])) == (2000, 50)


async def test_an_estimate_is_free_short_and_covers_the_bill(provider, root):
    for number in range(200):
        (root / f"note-{number}.txt").write_text("A note.")
    asked = {**ASKED, "paths": ["."]}
    async with in_process(provider, root, **PRICED) as client:
        reply = await client.call_tool("estimate", asked)
        assert provider.count == 0 and text_of(reply).startswith("201 files") and len(text_of(reply)) < 600
        cost = (await client.call_tool("ask", asked)).structured_content["cost_usd"]
    assert reply.structured_content["calls"] == 3 and 0 < cost <= reply.structured_content["high_usd"]


async def test_max_cost_bounds_a_call_and_the_estimate_says_so(provider, root):
    async with in_process(provider, root, max_cost=0.01, **PRICED) as client:
        price, reply = [await client.call_tool(tool, ASKED) for tool in ("estimate", "ask")]
    assert "`ask` would be refused" in text_of(price)
    assert reply.is_error and "Only the user" in text_of(reply) and provider.count == 0


async def test_max_total_cost_bounds_calls_that_run_at_once(provider, root):
    async with in_process(provider, root, max_cost=2, max_total_cost=4, **PRICED) as client:
        questions = ({**ASKED, "question": f"What is the rent in year {n}?"} for n in range(20))
        replies = await asyncio.gather(*(client.call_tool("ask", each) for each in questions))
        left = (await client.call_tool("estimate", ASKED)).structured_content["left_usd"]
    refused = [text_of(reply) for reply in replies if reply.is_error]
    assert 0 < len(refused) < 20 and all("max_total_cost" in text for text in refused)
    assert left == pytest.approx(4 - provider.billed.dollars(1000, 1000)) and left >= 0


async def test_a_job_outlives_a_wait_and_its_answer_can_be_fetched_twice(provider, root, monkeypatch):
    monkeypatch.setattr(tools, "MOST_WAIT_SECONDS", 0.01)
    provider.queue(citing, citing, Turn("950 [#2].", gate=(gate := Gate())))
    async with in_process(provider, root) as client:
        job = await started(client)
        await gate.reached()
        running = (await client.call_tool("result", job | {"wait": 3600})).structured_content
        assert running == job | {"status": "running", "progress": "reread: 0/1 done"}
        monkeypatch.setattr(tools, "MOST_WAIT_SECONDS", 60)
        waiting = asyncio.create_task(client.call_tool("result", job, progress_callback=lambda *_: stop()))

        async def stop():
            waiting.cancel()

        await asyncio.wait([waiting])
        gate.open()
        first, second = [
            (await client.call_tool("result", job | {"wait": 60})).structured_content for _ in range(2)
        ]
    assert first == second and (first["status"], first["answer"], provider.hangups) == ("done", "950 [1].", 0)


async def test_a_job_can_be_cancelled_and_resumed(provider, root):
    provider.queue(citing, citing, Turn("never", gate=(gate := Gate())))
    async with in_process(provider, root) as client:
        job = await started(client)
        await gate.reached()
        assert (await client.call_tool("result", job | {"cancel": True})).structured_content[
            "status"
        ] == "cancelled"
        before = provider.count
        assert not (await client.call_tool("ask", ASKED)).is_error
    await provider.until(lambda: provider.hangups == 1)
    assert provider.count == before + 1


async def test_equal_calls_at_once_are_paid_for_once_unless_the_file_has_changed(provider, root):
    provider.script = lambda request, _: Turn(re.search(r"(\d+) pounds", request.text)[1], gate=gate)
    gate = Gate()
    async with in_process(provider, root, strategy="first-pass") as client:
        first, second = await started(client), await started(client)
        await client.call_tool("result", first | {"cancel": True})
        (root / "lease.txt").write_text(LEASE.replace("950", "990"))
        third = await started(client)
        gate.open()
        answers = [
            (await client.call_tool("result", job)).structured_content["answer"] for job in (second, third)
        ]
    assert (answers, provider.count, provider.hangups) == (["950", "990"], 2, 0)


async def test_a_silent_model_does_not_silence_the_progress(provider, root, monkeypatch):
    monkeypatch.setattr(tools, "_SILENT_SECONDS", 0)
    monkeypatch.setattr(tools, "_POLL_SECONDS", 0.001)
    provider.script, messages = Turn("950 [#2].", gate=(gate := Gate())), []

    async def on_progress(progress, total, message):
        messages.append(message)
        if gate.arrivals and messages.count(message) >= 3:
            gate.open()

    async with in_process(provider, root, strategy="first-pass") as client:
        await client.call_tool("ask", ASKED, progress_callback=on_progress)
    assert len(set(messages)) < len(messages)


async def test_running_jobs_are_bounded_and_only_finished_ones_are_forgotten(provider, root, monkeypatch):
    monkeypatch.setattr(calls, "MOST_RUNNING", 2)
    monkeypatch.setattr(calls, "MOST_KEPT", 2)
    provider.script = Turn("never", gate=Gate())
    async with in_process(provider, root) as client:
        oldest, finished = await started(client), await started(client)
        assert "already running" in text_of(await client.call_tool("start", ASKED))
        await client.call_tool("result", finished | {"cancel": True})
        await started(client)
        assert (await client.call_tool("result", finished)).is_error
        assert (await client.call_tool("result", oldest | {"wait": 0})).structured_content[
            "status"
        ] == "running"


@pytest.mark.engine
async def test_a_local_model_stays_loaded_and_a_named_strategy_is_not_swapped(provider, root, local_model):
    (root / "run.log").write_text(sweeping.log(1000))
    others, engines = set(psutil.Process().children()), []
    local = {"model": local_model, "base_url": None, "api_key": None, "max_output": 8}
    async with in_process(provider, root, strategy="first-pass", **local) as client:
        for question in ("What is the rent?", "When does it begin?"):
            await client.call_tool("ask", {**ASKED, "question": question})
            engines.append(set(psutil.Process().children()) - others)
        price = await client.call_tool("estimate", {**ASKED, "paths": ["run.log"]})
    assert engines[0] and engines[0] == engines[1] and not any(each.is_running() for each in engines[0])
    assert price.is_error and "window" in text_of(price)


@pytest.mark.parametrize("refusal", [(400, "输入内容过多"), (413, "Too large for your tokens per minute")])
async def test_an_input_that_is_refused_in_other_words_is_swept(provider, root, refusal):
    (root / "big.log").write_text(sweeping.log(600))
    provider.script = lambda r, n: Turn(error=refusal) if len(r.text) > 25_000 else sweeping.reader(r, n)
    async with in_process(provider, root, segment_tokens=3000) as client:
        reply = await client.call_tool("ask", {"paths": ["big.log"], "question": sweeping.QUESTION})
    assert text_of(reply).startswith("Mirela [1][2].")


@pytest.mark.parametrize("name", ["id_rsa", ".env", "notes.txt"])
async def test_an_agent_cannot_send_a_secret_by_naming_it(provider, root, name):
    key = "-----BEGIN RSA PRIVATE KEY-----\n" + f"{'MIIEow' * 10}\n" * 5 + "-----END RSA PRIVATE KEY-----\n"
    (root / name).write_text("DB_PASSWORD=hunter2hunter2\n" if name == ".env" else key)
    async with in_process(provider, root) as client:
        reply = await client.call_tool("ask", {"paths": [name], "question": "What is this?"})
    assert reply.is_error and "holds a key" in text_of(reply) and provider.count == 0
