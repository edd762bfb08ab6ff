"""What commit ae5759a stored opens whole, and its unfinished work resumes with no call repeated."""

import hashlib
import json
import shutil
import sqlite3
import time
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pytest

import reread
from tests import sweeping
from tests.compatibility import old_data
from tests.compatibility.old_data import SAMPLES, is_read_of, is_state
from tests.compatibility.user import (
    CHAT,
    GIVER,
    KEY,
    NOTES,
    PLACE,
    command_json,
    is_reread,
    look,
    post,
    proxy,
    question_in,
    with_tool_result,
    workspace,
)


@pytest.fixture
def provider():
    with workspace() as running:
        yield running


def install(sample, path, statement="SELECT 1", *values):
    Path(path).parent.mkdir(exist_ok=True)
    shutil.copyfile(SAMPLES / sample, path)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(statement, values)


def install_journal(sample):
    """Journals expire, so the copy is dated today."""
    install(sample, "home/journal.db", "UPDATE calls SET time = ?", time.time())


def stored_json(name):
    return json.loads((SAMPLES / name).read_text("utf-8"))


def holds(new, old):
    """Whether `new` is `old`, apart from keys that were added."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_an_interrupted_job_pays_only_for_its_reread(provider):
    install_journal("journal-one.db")
    result = command_json(*old_data.ASK)
    assert result["traces"] == [f"Old thought {sample} on: {KEY}" for sample in range(5)]
    assert [call["replayed"] for call in result["calls"]] == [True] * 5 + [False]
    assert (result["answer"], provider.count) == ("Bo", 1)
    assert result["usage"]["output"] > provider.billed.output


def test_a_journal_of_version_2_keeps_its_answers_and_its_block(provider):
    install_journal("journal-v2.db")
    results = command_json(*old_data.ASK_SEVERAL)["results"]
    assert [len(result["traces"]) for result in results] == [1, 2, 2] and provider.count == 1
    assert all(trace.startswith("Old thought") for result in results for trace in result["traces"])


def test_an_interrupted_job_with_a_base_url_resumes(provider):
    def scope(base_urls):
        """How ae5759a named a job. The address is part of the name, and its port differs in each test."""
        method = {"strategy": "trace-as-state", "trace_keep": "head", "dedupe": False, "distil": False}
        method |= {"rounds": 1, **dict.fromkeys(["traces", "trace_chars", "agree", "prompts"])}
        context = f'<document name="notes.txt">\n{NOTES}\n</document>\n\n'
        text = json.dumps([base_urls, method, context], sort_keys=True, separators=(",", ":"))
        return hashlib.sha256(text.encode()).hexdigest()

    url, move = provider.url("vllm"), "UPDATE calls SET time = ?, scope = ? WHERE scope = ?"
    install("journal-one.db", "home/journal.db", move, time.time(), scope([url]), scope([]))
    assert (command_json(*old_data.ASK, "--base-url", url)["answer"], provider.count) == ("Bo", 1)


def test_an_interrupted_job_with_options_keeps_its_first_passes_and_its_note(provider):
    install_journal("journal-options.db")
    result = command_json(*old_data.ASK_WITH_OPTIONS)
    assert [call["replayed"] for call in result["calls"]] == [True, True, True, False]
    assert provider.count == 1 and "<state_note>" in provider.requests[0].text


def test_answered_questions_are_not_asked_again_even_where_a_first_pass_had_failed(provider):
    install_journal("journal-several.db")
    results = command_json(*old_data.ASK_SEVERAL)["results"]
    assert [(question_in(request), is_reread(request)) for request in provider.requests] == [(GIVER, True)]
    assert [result["answer"] for result in results] == ["Bo"] * 3
    assert [result["traces"] for result in results] == [
        [f"Old thought on: {question}"] * count for question, count in ((KEY, 1), (PLACE, 2), (GIVER, 2))
    ]


def test_a_run_reports_what_it_did(provider):
    install("run.db", "run/run.db")
    report, old = command_json("report", "run"), stored_json("run.json")
    assert {f"{cell['strategy']} {cell['metric']}": cell["mean"] for cell in report["cells"]} == old["scores"]
    assert holds(report["usage"], old["usage"])


def test_an_interrupted_run_makes_only_its_missing_calls(provider):
    install("run.db", "run/run.db")
    report = command_json(*old_data.EVAL)
    assert [(question_in(request), is_state(request)) for request in provider.requests] == [(PLACE, True)] * 4
    assert all("Old thought" in request.text for request in provider.requests)
    assert report["usage"]["calls"] == stored_json("run.json")["usage"]["calls"] + 4


def test_an_interrupted_sweep_of_version_1_pays_only_for_its_answer(provider):
    install("run-sweep.db", "run/run.db")
    old_data.write_log_question()
    provider.script = old_data.log_reader
    report = command_json(*old_data.EVAL_SWEEP)
    assert provider.count == 1 and report["verdict"]["comparison"]["delta"] == 100

    command_json(*old_data.EVAL_SWEEP, "--strategies", "sweep,search")
    assert '<document name="log.txt">' in provider.requests[-1].text


def test_a_run_of_version_2_keeps_its_metric_evidence_and_searches(provider):
    install("run-v2.db", "run/run.db")
    report, problem = command_json("report", "run"), command_json("report", "run", "--problem", "k1")
    assert [cell["mean"] for cell in report["cells"] if cell["metric"] == "short"] == [0, 100]
    assert [cell["mean"] for cell in report["evidence"] if cell["measure"] == "read"] == [100, 100]
    assert problem["columns"][0]["answers"][0]["reading"]["searches"] == [KEY] and problem["traces"]


def test_the_proxy_continues_an_episode_behind_its_stored_block(provider):
    install("reasoning.db", "home/reasoning.db", "UPDATE memory SET expires = ?", time.time() + 3600)
    with proxy() as client:
        response = post(client, with_tool_result(CHAT, stored_json("reasoning.json")), **old_data.EPISODE)
    assert (response["reread"]["route"], response["reread"]["restored"]) == ("episode", 1)
    (request,) = provider.requests
    assert f"[Trace 2]\nOld thought on: {KEY}" in request.messages[1]["content"]
    assert request.messages[-2]["reasoning_content"] == f"Old thought again on: {KEY}"


def test_the_proxy_continues_a_swept_episode_on_its_stored_evidence(provider):
    install("reasoning-sweep.db", "home/reasoning.db", "UPDATE memory SET expires = ?", time.time() + 3600)
    messages = with_tool_result(old_data.SWEPT_CHAT, stored_json("reasoning-sweep.json"))
    with proxy() as client:
        response = post(client, messages, **old_data.SWEPT_EPISODE)
    assert (response["reread"]["route"], response["reread"]["restored"]) == ("episode", 1)
    (request,) = provider.requests
    assert sweeping.LATE in request.text and sweeping.EARLY not in request.text


def test_a_ledger_keeps_its_log_state_and_idempotency_keys(provider):
    install("ledger.db", "stock.db")
    assert holds(command_json("ledger", "log", "stock.db"), stored_json("ledger.json"))
    with reread.Ledger("stock.db") as ledger:
        assert ledger.set("cash", 0.1, source="till", idempotency_key="opening").id == 1
        assert ledger.verify() == []
        owner = {"name": "钥匙", "keys": [1, None, True]}
        assert holds(
            ledger.state(), {"cash": Decimal("3.3"), "float": Decimal("3.3"), "hour": 2, "owner": owner}
        )
        assert [event.op for event in ledger.why("float")] == ["set", "add", "add", "copy"]


def test_an_interrupted_track_reads_only_what_is_left(provider):
    install("ledger.db", "stock.db")
    result = command_json(*old_data.TRACK)
    assert [is_read_of("pins", request) for request in provider.requests] == [True]
    assert holds(result["state"], {"nuts": 7, "bolts": 140, "pins": 12, "hour": 2}) and result["events"] == 3


def test_a_finished_track_keeps_its_readings_and_its_answer(provider):
    install("ledger-answered.db", "stock.db")
    result = command_json(*old_data.TRACK, "-q", "How many nuts?")
    assert (provider.count, result["answer"], result["added"], result["retracted"]) == (0, "Ann", 0, 0)


def test_an_agent_continues_a_saved_history(provider):
    agent, saved = reread.Agent(tools=[look]), stored_json("history.json")["messages"]
    agent.load(SAMPLES / "history.json")
    assert list(agent.messages) == saved
    assert agent.run(PLACE).answer == "Ann"
    assert provider.requests[0].messages[:-1] == saved
