import json
import shutil

import pytest

from tests.helpers import run_cli
from tests.provider import Provider, Turn

TRACE = "I looked for the key. \x1b[2J 钥匙"


def answer(request, sample):
    """Right after rereading. Otherwise right only about the first three boxes."""
    knows = "I looked for the key" in request.text or any(f"box {n}?" in request.text for n in range(3))
    return Turn("Ada" if knows else "Bob", reasoning=TRACE)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    rows = (
        {"question": f"Who has box {n}?", "answer": "Ada", "context": "Ada has them all."} for n in range(30)
    )
    (folder / "qa.jsonl").write_text("\n".join(map(json.dumps, rows)))
    flags = ["--strategies", "first-pass,trace-as-state", "--repeats", 1, "--traces", 1, "--price", "1,2"]
    with Provider() as provider:
        provider.script = answer
        done = run_cli(
            *(
                "eval",
                "qa",
                "--data",
                folder / "qa.jsonl",
                "--run",
                folder / "run",
                *flags,
                *provider.flags(),
            ),
            env={"REREAD_HOME": str(folder / "home")},
        )
    assert done.returncode == 0, done.stderr
    return folder / "run"


def test_the_verdict_comes_first_and_the_files_are_named(run):
    (run / "report.html").unlink()
    done = run_cli("report", run)
    assert done.stdout.startswith("Rereading helps.\nOn 30 problems, trace-as-state scores 100.0%")
    assert "--strategy trace-as-state --traces 1" in done.stdout.splitlines()[-1]
    assert str(run / "report.html") in done.stderr and (run / "report.html").exists()


def test_json_is_alone_on_stdout(run):
    found = json.loads(run_cli("report", run, "--json").stdout)
    assert found == json.loads((run / "report.json").read_text("utf-8"))
    assert {(cell["strategy"], cell["mean"]) for cell in found["cells"]} == {
        ("first-pass", 10),
        ("trace-as-state", 100),
    }
    assert found["usage"]["calls"] == 60


def test_one_problem_is_printed_in_full_as_text(run):
    problem = (run / "report-answers.csv").read_text("utf-8").splitlines()[1].partition(",")[0]
    shown = run_cli("report", run, "--problem", problem).stdout
    assert "== first-pass trace 1\nI looked for the key. \\x1b[2J 钥匙" in shown
    assert "== trace-as-state 1, right\nAda" in shown


def test_bad_input_is_refused_by_name(run, tmp_path):
    no_run, no_problem = run_cli("report", tmp_path / "none"), run_cli("report", run, "--problem", "x")
    assert (no_run.returncode, no_problem.returncode) == (2, 2)
    assert "no run in" in no_run.stderr and "no problem 'x'" in no_problem.stderr
    assert not (tmp_path / "none").exists()


def test_the_user_chooses_the_main_metric(run):
    assert json.loads(run_cli("report", run, "--metric", "em", "--json").stdout)["metric"] == "em"
    refused = run_cli("report", run, "--metric", "f1")
    assert refused.returncode == 2 and "Choose one of: contains, em" in refused.stderr


def test_a_copy_of_the_scores_gives_the_same_tables(run, tmp_path):
    copy = shutil.copy(run / "scores.jsonl", tmp_path / "mine.jsonl")
    assert run_cli("report", copy).stdout == run_cli("report", run).stdout


def test_a_report_that_cannot_be_written_is_still_printed(run, tmp_path):
    shutil.copy(run / "run.db", tmp_path)
    (tmp_path / "report.html").mkdir()  # This stops root too, which a read-only folder would not.
    done = run_cli("report", tmp_path, "--json")
    assert (done.returncode, json.loads(done.stdout)["partial"]) == (0, False)
    assert "warning: Cannot write the report" in done.stderr
