import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from reread.prompts import default_prompts
from reread.studies.tool_tasks import Task, make_tasks
from reread.support.files import locked_folder
from tests.helpers import REREAD, run_cli
from tests.provider import Call, Gate, Turn

SAMPLE = Path(__file__).parent / "carry-forward-1"


def next_move(question, results):
    """A perfect solver that sees only the question and the tool's results: a `Call`, or the answer."""
    seen = " ".join(results)
    if bounds := re.search(r"from (\d+) to (\d+)", question):
        low = max([int(bounds[1]), *(int(n) + 1 for n in re.findall(r"higher than (\d+)", seen))])
        high = min([int(bounds[2]), *(int(n) - 1 for n in re.findall(r"lower than (\d+)", seen))])
        middle = (low + high) // 2
        return middle if "is my number" in seen else Call("guess", {"number": middle})
    if levels := re.search(r"(\d+) levels above (\w+)", question):
        name = [levels[2], *re.findall(r"is (\w+)\.", seen)][-1]
        return name if len(results) == int(levels[1]) else Call("manager_of", {"name": name})
    if "last note" in seen:
        return sum(map(int, re.findall(r"\d+", seen)))
    return Call("read_note", {"name": re.findall(r"named (\w+)", f"{question} {seen}")[-1]})


def forgetful(request, sample):
    """Solves every task, but gives a wrong answer unless its earlier reasoning is in the prompt."""
    results = [message["content"] for message in request.messages if message["role"] == "tool"]
    move = next_move(request.messages[1]["content"], results)
    if isinstance(move, Call):
        return Turn(reasoning="I keep count.", calls=[move])
    remembers = any(message.get("reasoning_content") for message in request.messages)
    return Turn(f"ANSWER: {move if remembers else 'unsure'}", reasoning="Done.")


@pytest.fixture
def words(provider, profiles, tmp_path):
    provider.script = forgetful
    return ["study", "carry-forward", "--run", tmp_path / "run", "--depth", 2, *provider.flags()]


@pytest.mark.parametrize("depth", [2, 4, 20])
def test_each_task_takes_a_perfect_solver_exactly_its_depth_in_calls(depth):
    for task in make_tasks(30, depth, 0, default_prompts()):
        results = []
        while isinstance(move := next_move(task.question, results), Call):
            results.append(task.tool(**move.arguments))
        assert (str(move), len(results)) == (task.answer, depth)


def test_the_seed_fixes_the_tasks_and_a_higher_count_only_adds():
    def questions(count, seed):
        return [task.question for task in make_tasks(count, 4, seed, default_prompts())]

    assert questions(3, 0) == questions(9, 0)[:3] != questions(3, 1)


@pytest.mark.parametrize(
    ("answer", "reply", "right"),
    [
        ("17", "**Answer:** 9 + 8 = 17.\nI read 2 notes.", True),
        ("17", "The sum is 17.", True),
        ("17", "It may be 17.\nANSWER: 170", False),
        ("17", "It is not 17.\nANSWER: unknown", False),
        ("Ivy", "Two levels above Elm is ivy.", True),
        ("Ivy", "Ivy reports to Sage.", False),
    ],
)
def test_a_reply_is_scored_by_its_final_answer(answer, reply, right):
    assert Task("id", "question", str, answer).is_answered_by(reply) is right


def test_the_study_finds_an_effect_and_its_scores_give_the_same_result(words, provider, tmp_path):
    done = run_cli(*words, "--tasks", 12, "--json")
    result = json.loads(done.stdout)
    assert (result["direction"], result["outcomes"]) == (
        "better",
        {"on": {"finished": 12}, "off": {"wrong": 12}},
    )
    finished, steps, tokens = (result["measures"][name] for name in ("finished", "steps", "input_tokens"))
    assert 70 < finished["on"]["ci"][0] < 100 and steps["on"]["mean"] == steps["off"]["mean"] == 3
    assert tokens["difference"]["ci"][0] > 0
    assert provider.count == 12 * 5  # The first of a task's three steps is shared.
    assert run_cli(*words[:2], "--scores", tmp_path / "run" / "scores.jsonl", "--json").stdout == done.stdout
    assert run_cli(*words, "--tasks", 12, "--json").stdout == done.stdout and provider.count == 12 * 5


def test_a_killed_study_repeats_no_finished_call(words, provider):
    gate = Gate()
    provider.queue(*[forgetful] * 7, Turn("never", gate=gate))
    words += ["--tasks", 3, "--concurrency", 1]
    with subprocess.Popen([*REREAD, *map(str, words)]) as process:
        gate.wait()
        process.kill()
    done = run_cli(*words)
    assert (done.returncode, provider.count) == (0, 3 * 5 + 1)
    assert done.stdout.startswith("These tasks do not show") and "too narrow" in done.stdout


def test_the_cap_stops_the_study_at_whole_tasks_and_a_resume_goes_on(words, provider):
    words += ["--tasks", 12, "--price", "1000,1000", "--max-output", 100, "--json"]
    stopped = run_cli(*words, "--max-cost", 6)
    assert stopped.returncode == 3 and provider.billed.dollars(1000, 1000) <= 6
    assert 0 < json.loads(stopped.stdout)["tasks"] < 12
    assert (json.loads(run_cli(*words).stdout)["tasks"], provider.count) == (12, 12 * 5)


def test_a_fault_of_the_provider_is_not_scored_but_a_failure_of_the_model_is(words, provider):
    provider.script = Turn(error="server")
    failed = run_cli(*words, "--tasks", 1)
    assert (failed.returncode, failed.stdout, provider.count) == (1, "", 5)
    provider.script = Turn(calls=[Call("read_note", {"name": "?"})])
    provider.queue(provider.script, Turn("It is", finish="length"))
    done = run_cli(*words, "--tasks", 2, "--concurrency", 1, "--json")
    assert json.loads(done.stdout)["outcomes"] == {
        carry: {"truncated": 1, "step_limit": 1} for carry in ("on", "off")
    }
    assert "No reasoning was carried" in done.stderr


def test_a_folder_of_the_first_format_resumes_and_prints(words, provider, tmp_path):
    shutil.copytree(SAMPLE, tmp_path / "run")
    done = run_cli(*words, "--tasks", 1)
    assert (done.returncode, provider.count) == (0, 0)
    assert run_cli(*words[:2], "--scores", SAMPLE / "scores.jsonl").stdout == done.stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--depth", 1], "--depth must be from 2 to 20"),
        (["--max-cost", 1], "price"),
        (["--scores", "x"], "either"),
        ([], "Another process"),
    ],
)
def test_bad_input_is_refused_before_any_call(words, provider, tmp_path, flags, message):
    with locked_folder(tmp_path / "run"):
        done = run_cli(*words, *flags)
    assert (done.returncode, provider.count) == (2, 0) and message in done.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"study": "carry-forward", "version": 2}', "newer"), ("[1]", "does not hold"), ("", "does not hold")],
)
def test_another_file_is_not_read_as_scores(tmp_path, text, message):
    (tmp_path / "scores.jsonl").write_text(text)
    done = run_cli("study", "carry-forward", "--scores", tmp_path / "scores.jsonl")
    assert done.returncode == 2 and message in done.stderr
