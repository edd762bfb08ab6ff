import json
import subprocess

import pytest

from reread import Ledger
from tests.helpers import REREAD, run_cli
from tests.ledger.extractor import extractor, section
from tests.provider import Gate, Turn


@pytest.fixture
def words(provider, tmp_path):
    provider.script = extractor(miss_every=2)
    (tmp_path / "a.txt").write_text("a <- 1;\nb <- a;\nb += 2;\n")
    return ["track", "a.txt", "--ledger", "a.db", "--chunk-chars", "8", *provider.flags()]


def test_the_answer_cites_events_and_a_dry_run_sends_nothing(words, provider, tmp_path):
    plan = json.loads(run_cli(*words, "-q", "b?", "--dry-run", "--json", cwd=tmp_path).stdout)
    assert (provider.count, (tmp_path / "a.db").exists()) == (0, False)
    done = run_cli(*words, "-q", "b?", cwd=tmp_path)
    assert (done.returncode, provider.count) == (0, plan["calls"])
    assert "b = 3" in done.stdout and '[a.txt:3@16] add 2 to b: "b += 2;"' in done.stdout


def test_gaps_mark_the_answer_incomplete(words, provider, tmp_path):
    good = provider.script
    provider.script = lambda request, n: "?" if "+=" in section(request, "passage") else good(request, n)
    done = run_cli(*words, "-q", "b?", cwd=tmp_path)
    assert done.returncode == 1
    assert done.stdout.startswith("INCOMPLETE") and "a.txt, characters 16 to 24" in done.stdout
    again = run_cli(*words, "-q", "b?", "--json", "--fresh", cwd=tmp_path)
    assert "without --fresh" in again.stderr
    report = json.loads(again.stdout)
    assert (report["complete"], report["gaps"][0]["start"], report["state"]) == (False, 16, {"a": 1, "b": 1})


def test_a_killed_run_pays_again_only_for_the_call_in_flight(words, provider, tmp_path):
    good, gate = provider.script, Gate()

    def script(request, n):
        held = "b <- a" in section(request, "passage")
        return Turn("never", gate=gate) if held else good(request, n)

    provider.script = script
    with subprocess.Popen([*REREAD, *words, "--concurrency", "1"], cwd=tmp_path) as process:
        gate.wait()
        process.kill()
    provider.script = good
    done = run_cli(*words, cwd=tmp_path)
    assert (done.stdout.split(), provider.count) == (["key", "value", "a", "1", "b", "3"], 4)


@pytest.mark.engine
def test_the_real_local_model_runs_to_the_end_with_constrained_output(local_model, tmp_path):
    (tmp_path / "a.txt").write_text("Ann gave the key to Bo.\n")
    flags = ["--model", local_model, "--max-output", "200", "--temperature", "0", "--json"]
    done = run_cli("track", "a.txt", "--ledger", "a.db", "-q", "Who holds the key?", *flags, cwd=tmp_path)
    report = json.loads(done.stdout)
    assert report["chunks"] == 1 and report["usage"]["output"] > 0
    assert not any("without the JSON" in gap["reason"] for gap in report["gaps"])
    with Ledger(tmp_path / "a.db") as ledger:
        assert (ledger.verify(), ledger.state()) == ([], report["state"])
