"""Write `samples/`: the stored data of an old version, which every later version must open."""

import json
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import reread
from tests import sweeping
from tests.compatibility.user import (
    CHAT,
    GIVER,
    HERE,
    KEY,
    PLACE,
    TOOLS,
    VLLM,
    command_json,
    is_reread,
    look,
    post,
    proxy,
    question_in,
    script,
    stock_in,
    workspace,
)
from tests.provider import Call, Gate, Turn

SAMPLES = HERE / "samples"

ASK = ["ask", "notes.txt", "-q", KEY, "--model", VLLM]
ASK_WITH_OPTIONS = [
    *("ask", "notes.txt", "more.md", "-q", KEY, "--traces", "2", "--effort", "high", "--max-output", "900"),
    *("--strategy", "trace-append", "--trace-chars", "500", "--trace-keep", "ends", "--dedupe", "--distil"),
]
ASK_SEVERAL = ["ask", "notes.txt", "-q", KEY, "-q", PLACE, "-q", GIVER, "--traces", "2"]
EVAL = [
    *("eval", "qa", "--data", "qa.csv", "--run", "run", "--repeats", "2", "--traces", "2", "--strategies"),
    "first-pass,majority,trace-append,trace-as-state,trace-as-state:traces=1,trace-as-state:distil",
]
EVAL_SWEEP = [
    *("eval", "qa", "--data", "log.jsonl", "--run", "run", "--repeats", "1", "--segment-tokens", "500"),
    *("--strategies", "first-pass,sweep"),
]
TRACK = ["track", "stock.txt", "--ledger", "stock.db", "--chunk-chars", "15", "--concurrency", "1"]
EPISODE = {"model": "any@2", "tools": TOOLS, "user": "ann"}
SWEPT_EPISODE = {**EPISODE, "model": "any@sweep:1"}
SWEPT_CHAT = [{"role": "user", "content": f"{sweeping.log(60)}\n{sweeping.QUESTION}"}]


def one_first_pass_fails(request, sample):
    fails = question_in(request) == KEY and not is_reread(request) and sample == 1
    return Turn(error=400) if fails else script("Old thought")(request, sample)


def write_journal_of_version_2():
    """Two questions are answered. The third has a stored block, which lacks its first pass that failed."""
    with workspace() as provider:
        _interrupt(provider, ASK_SEVERAL, one_first_pass_fails, _rereading(KEY))
        _keep("home/journal.db", "journal-v2.db")


def write_episode_of_a_sweep():
    """The record of such an episode has the key `evidence`, which takes the place of the long text."""
    step = Turn(reasoning="Old thought", calls=[Call("look", {"room": "shed"}, id="call_1")])
    with workspace() as provider:
        provider.script = lambda request, n: (
            sweeping.reader(request, n) if sweeping.is_segment(request) else step
        )
        with proxy() as client:
            message = post(client, SWEPT_CHAT, **SWEPT_EPISODE)["choices"][0]["message"]
        _keep("home/reasoning.db", "reasoning-sweep.db")
        _keep_json({"choices": [{"message": message}]}, "reasoning-sweep.json")


def write_log_question():
    Path("log.txt").write_text(sweeping.log(60))
    row = {"id": "w7", "question": sweeping.QUESTION, "answer": "Mirela", "document": "log.txt"}
    Path("log.jsonl").write_text(json.dumps(row | {"history": [{"speaker": "user", "text": "Hello."}]}))


def log_reader(request, sample):
    return sweeping.reader(request, sample) if "[#" in request.text else "Final Answer: Ann"


def write_run_of_a_sweep():
    """Commit 0d2c183 read every segment twice, and was stopped before the answer."""
    with workspace() as provider:
        write_log_question()
        _interrupt(provider, EVAL_SWEEP, log_reader, lambda request: "its marker" in request.text)
        _keep("run/run.db", "run-sweep.db")


def write_run_of_version_2():
    """It has a search, evidence, a user's metric, and a condition with its own effort and prompts."""

    def short(answer, references):
        return len(answer) < 3

    with workspace():
        Path("q.csv").write_text(f"id,question,answer,document,evidence\nk1,{KEY},Bo,notes.txt,key to Bo\n")
        Path("w.toml").write_text('qa_format = "Be brief."')
        strategies = "search,trace-as-state:traces=1:effort=low:prompts=w.toml"
        reread.evaluate("qa", data="q.csv", run="run", repeats=1, strategies=strategies, metrics=[short])
        _keep("run/run.db", "run-v2.db")


def write_samples():
    old = script("Old thought")
    with workspace() as provider:
        _interrupt(provider, ASK, old, is_reread)
        _keep("home/journal.db", "journal-one.db")
    with workspace() as provider:
        _interrupt(provider, ASK_WITH_OPTIONS, old, lambda request: "<state_note>" in request.text)
        _keep("home/journal.db", "journal-options.db")
    with workspace() as provider:
        _interrupt(provider, ASK_SEVERAL, one_first_pass_fails, _rereading(GIVER))
        _keep("home/journal.db", "journal-several.db")
    with workspace() as provider:
        _interrupt(provider, EVAL, old, lambda request: _rereading(PLACE)(request) and is_state(request))
        _keep("run/run.db", "run.db")
        report = command_json("report", "run")
        scores = {f"{cell['strategy']} {cell['metric']}": cell["mean"] for cell in report["cells"]}
        _keep_json({"scores": scores, "usage": report["usage"]}, "run.json")
    with workspace() as provider:
        provider.script = old
        with proxy() as client:
            message = post(client, CHAT, **EPISODE)["choices"][0]["message"]
        _keep("home/reasoning.db", "reasoning.db")
        _keep_json({"choices": [{"message": message}]}, "reasoning.json")
    with workspace() as provider:
        _write_ledger()
        _interrupt(provider, TRACK, old, lambda request: is_read_of("pins", request))
        _keep("stock.db", "ledger.db")
        _keep_json(command_json("ledger", "log", "stock.db"), "ledger.json")
    with workspace() as provider:
        provider.script = old
        command_json(*TRACK, "-q", "How many nuts?")
        _keep("stock.db", "ledger-answered.db")
    with workspace() as provider:
        provider.script = old
        agent = reread.Agent(tools=[look], system="Be brief.")
        agent.run(KEY)
        agent.save(SAMPLES / "history.json")


def is_state(request):
    """Whether the request places traces before the document."""
    return 0 <= request.text.find("[Trace 1]") < request.text.find("Ann gave")


def is_read_of(key, request):
    return [found[1] for found in stock_in(request)] == [key]


def _rereading(question):
    return lambda request: is_reread(request) and question_in(request) == question


def _write_ledger():
    with reread.Ledger("stock.db") as ledger:
        first = ledger.set("cash", 0.1, source="till", idempotency_key="opening")
        ledger.add("cash", 0.2)
        ledger.copy("float", "cash")
        ledger.set("owner", {"name": "钥匙", "keys": [1, None, True]})
        ledger.set("hour", 23)
        ledger.add("hour", 3, modulus=24)
        ledger.set("scrap", "x")
        ledger.delete("scrap")
        ledger.amend(first.id, value=1.1)
        ledger.retract(ledger.add("hour", 5).id)
        ledger.add("cash", 2, before=2)
        ledger.checkpoint()


def _interrupt(provider, words, replies, is_held):
    """Run a command until only the held calls are left, and press Ctrl-C."""
    gate = Gate()
    provider.script = lambda request, n: Turn("Never", gate=gate) if is_held(request) else replies(request, n)
    with subprocess.Popen([sys.executable, "-m", "reread", *words]) as process:
        gate.wait()
        time.sleep(3)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130


def _keep(path, name):
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    assert str(Path.cwd()).encode() not in Path(path).read_bytes()
    shutil.copyfile(path, SAMPLES / name)


def _keep_json(value, name):
    (SAMPLES / name).write_text(json.dumps(value, ensure_ascii=False) + "\n", "utf-8")
