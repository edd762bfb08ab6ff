import json
import os
import pty
import signal
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from reread.models.protocol import Reply, Request
from reread.storage import journal as job_journal
from tests.helpers import REREAD, run_cli
from tests.provider import Gate, Turn

pytestmark = pytest.mark.usefixtures("profiles")


@pytest.fixture
def command(provider, tmp_path):
    (tmp_path / "notes.txt").write_text("The secret handover happened at noon.")
    return ["ask", str(tmp_path / "notes.txt"), "-q", "Who?", *provider.flags("zai")]


def open_journal(scope):
    return job_journal.JobJournal(job_journal.JobIdentity(scope, "command", "limits", 100), print)


def journal_path():
    return Path(os.environ["REREAD_HOME"], "journal.db")


def test_stdout_holds_the_answer_alone_and_as_text(provider, command):
    provider.script = Turn("[bold]Ann\x1b[2J", reasoning="[/x] a trace\x07")
    done = run_cli(*command, "--show-traces")
    assert (done.returncode, done.stdout) == (0, "[bold]Ann\\x1b[2J\n")
    assert "[Trace 5]\n[/x] a trace\\x07" in done.stderr and "first pass: 5/5 done" in done.stderr
    assert "cache hits" in done.stderr.splitlines()[-1] and "$" in done.stderr.splitlines()[-1]


def test_json_from_stdin_with_a_question_file_and_replaced_prompts(provider, tmp_path):
    (tmp_path / "q.txt").write_text("Qui était là?\r\n", encoding="utf-16")
    (tmp_path / "p.toml").write_text('trace_preamble = "Mine {x}"', encoding="utf-8-sig")
    flags = [
        "--question-file",
        tmp_path / "q.txt",
        "--prompts",
        tmp_path / "p.toml",
        "--extra",
        '{"seed": 3}',
    ]
    shown = json.loads(run_cli("ask", *flags, "--json", *provider.flags(), stdin="Of 42.").stdout)
    assert (shown["answer"], len(shown["traces"]), shown["cost_usd"], shown["warnings"]) == (
        "The answer is 42.",
        5,
        None,
        [],
    )
    assert shown["usage"]["cached_input"] + shown["usage"]["missed_input"] == provider.billed.input
    last = provider.requests[-1]
    assert (
        last.text.startswith("Mine {x}\n")
        and last.text.endswith("Of 42.\n\nQui était là?")
        and last.body["seed"] == 3
    )


def test_one_failed_question_does_not_lose_the_others(provider, command):
    provider.script = lambda request, sample: Turn(error="filter") if request.text.endswith("Why?") else "Ann"
    done = run_cli(*command, "-q", "Why?", "--json")
    assert done.returncode == 1 and [entry["answer"] for entry in json.loads(done.stdout)["results"]] == [
        "Ann",
        None,
    ]


@pytest.mark.parametrize("flags", [[], ["--share-reread"]])
def test_an_answered_question_stays_answered_though_a_first_pass_of_it_failed(provider, command, flags):
    def script(request, sample):
        fails = request.text.endswith("Why?") or (sample == 0 and "[Trace 1]" not in request.text)
        return Turn(error="filter") if fails else Turn("Ann", reasoning=f"thought {sample}")

    provider.script, command = script, [*command, "-q", "Why?", "--traces", "2", "--json", *flags]
    before = json.loads(run_cli(*command).stdout)["results"]
    assert [entry["answer"] for entry in before] == ["Ann", None]

    provider.script, paid = lambda request, sample: "Fog", provider.count
    resumed = run_cli(*command)
    after = json.loads(resumed.stdout)["results"]
    assert [entry["answer"] for entry in after] == ["Ann", "Fog"] and "Resuming" in resumed.stderr
    assert [request.text[-4:] for request in provider.requests[paid:]] == ["Why?"] * 3
    assert after[0] == {**before[0], "calls": [{**call, "replayed": True} for call in before[0]["calls"]]}

    assert "Resuming" not in run_cli(*command).stderr and provider.count == paid + 3 + 6


def test_a_repeated_question_is_paid_for_once(provider, command):
    command = [*command, "-q", "Who?", "--traces", "2", "--json"]
    assert json.loads(run_cli(*command, "--dry-run").stdout)["calls"] == 3
    done = run_cli(*command)
    reply = json.loads(done.stdout)
    assert len(reply["results"]) == 2 and reply["usage"] == reply["results"][1]["usage"]
    assert provider.count == 3 and "Resuming" not in done.stderr


def test_a_dry_run_needs_no_key_and_sends_nothing(command):
    shown = json.loads(run_cli(*command[:4], "--model", "zai:glm-5.2", "--dry-run", "--json").stdout)
    assert shown["calls"] == 6 and 0 < shown["low"]["cost_usd"] < shown["high"]["cost_usd"]
    assert not journal_path().exists()


def test_a_dry_run_of_one_call_says_so(command):
    assert "\n1 call. " in run_cli(*command, "--strategy", "first-pass", "--dry-run").stdout


@pytest.mark.parametrize(
    ("flags", "status"),
    [([], 1), (["--traces", "0"], 2), (["--price", "1;2"], 2), (["--max-cost", "0.0001"], 3)],
)
def test_exit_statuses(provider, command, flags, status):
    provider.script = Turn("half", finish="length")
    done = run_cli(*command, *flags)
    assert (done.returncode, done.stdout) == (status, "")
    assert "error: " in done.stderr and "Traceback" not in done.stderr


def test_the_answer_streams_to_a_terminal(provider, command):
    gate = Gate()
    provider.queue("first", Turn("EARLY and LATE", piece=5, gate=gate, gate_at=5))
    ours, theirs = pty.openpty()
    with subprocess.Popen([*REREAD, *command, "--traces", "1"], stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        screen = b""
        for word in (b"EARLY", b"cost"):
            while word not in screen:
                screen += os.read(ours, 4096)
            gate.open()
    os.close(ours)
    assert process.returncode == 0 and screen.count(b"EARLY and LATE") == 1


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_after_an_interruption_only_the_unfinished_call_is_paid_for(provider, command, stop, status):
    gate, command = Gate(), [*command, "--traces", "2", "--trace-chars", "20"]
    provider.queue(Turn("a", reasoning="cut " * 50, gate=Gate(), gate_at=99), Turn("a", reasoning="whole"))
    provider.queue(Turn("lost", gate=gate))
    with subprocess.Popen([*REREAD, *command], stderr=subprocess.PIPE, text=True) as process:
        gate.wait()
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1] and process.returncode == status
    assert not any(b"secret handover" in path.read_bytes() for path in journal_path().parent.iterdir())

    resumed = run_cli(*command)
    assert (resumed.stdout, provider.count) == (
        "The answer is 42.\n",
        4,
    ) and "2 reused from the journal" in resumed.stderr
    assert provider.requests[3].text == provider.requests[2].text

    assert "Resuming" not in run_cli(*command).stderr and provider.count == 7


@pytest.mark.parametrize(
    ("flags", "calls"), [(["--max-output", "900"], 1), (["--fresh"], 2), (["--effort", "high"], 2)]
)
def test_what_a_second_try_reuses(provider, command, flags, calls):
    provider.queue("first", Turn("half", finish="length"))
    failed = run_cli(*command, "--traces", "1")
    assert failed.returncode == 1 and "pays only for the rest" in failed.stderr
    again = run_cli(*command, "--traces", "1", *flags)
    assert again.returncode == 0 and provider.count == 2 + calls
    assert ("Resuming" in again.stderr) == (calls == 1)


def test_a_newer_journal_is_refused_untouched(provider, command):
    open_journal("job").close()
    with closing(sqlite3.connect(journal_path())) as db:
        db.execute("PRAGMA user_version = 99")
    before = journal_path().read_bytes()
    done = run_cli(*command)
    assert (done.returncode, provider.count, journal_path().read_bytes()) == (
        2,
        0,
        before,
    ) and "99" in done.stderr


def test_the_journal_is_bounded_and_drops_the_oldest(monkeypatch):
    monkeypatch.setattr(job_journal, "MOST_BYTES", 5000)
    for job in "abcdef":
        with closing(open_journal(job)) as journal:
            journal.put("key", Reply("x" * 1000), Request([]))
    with closing(sqlite3.connect(journal_path())) as db:
        assert [job for (job,) in db.execute("SELECT scope FROM calls ORDER BY scope")] == list("cdef")


def test_the_command_names_flags_where_the_library_names_arguments(command):
    assert "--trace-effort needs a trace model. Name one with --trace-model." in (
        run_cli(*command, "--trace-effort", "low").stderr
    )


def test_the_journal_of_a_killed_job_leaves_no_lock_behind(provider, command):
    provider.queue("a", Turn("lost", gate=(gate := Gate())))
    with subprocess.Popen([*REREAD, *command, "--traces", "1"], stderr=subprocess.DEVNULL) as process:
        gate.wait()
        process.kill()
    assert run_cli(*command, "--traces", "1").returncode == 0 and provider.count == 3
    assert not list(journal_path().parent.glob("*.lock"))
