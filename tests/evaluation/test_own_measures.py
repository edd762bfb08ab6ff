"""A researcher's own metrics, prompts and effort."""

import os
import shutil

import pytest

from reread import InputError, RereadError
from reread.evaluation.load_run import read_run
from reread.evaluation.report import build_report
from reread.evaluation.report.transcripts import view_whole
from reread.evaluation.run_store import RunStore
from tests.compatibility.old_data import SAMPLES
from tests.evaluation.scripted import (
    PRICE,
    kind_of,
    means,
    problem_of,
    questions,
    sent,
    traces_in,
    write_rows,
)
from tests.provider import Turn

SMALL = {"benchmark": "qa", "repeats": 1, "traces": 1}


def initial(answer, references):
    return answer[0] == references[0][0]


@pytest.fixture
def data(provider, run, tmp_path):
    """Only a reread gets the first letter right, and no answer is the reference."""
    provider.script = lambda request, n: Turn(
        "So.\nFinal Answer: " + ("Cy" if kind_of(request) == "trace-as-state" else "Bo"),
        f"trace {problem_of(request)}.{n}",
    )
    return questions(tmp_path / "q.jsonl", range(12))


def test_a_metric_scores_old_answers_and_outlives_its_function(run, provider, data, tmp_path):
    run(data, **SMALL)
    report = run(data, metrics=[initial], metric="initial", **SMALL)
    assert provider.count == 36 and report.verdict.headline == "Rereading helps"
    assert means(report, "initial", "all") == {"first-pass": 0, "trace-append": 0, "trace-as-state": 100}
    assert build_report(read_run(tmp_path / "run")) == report == run(data, metric="initial", **SMALL)

    more = run(data, strategies="re2", **SMALL)
    assert "initial" not in more.run.metrics and "Some answers lack initial" in more.verdict.details[-1]
    assert means(run(data, strategies="re2", metrics=[initial], **SMALL), "initial", "all")["re2"] == 0


@pytest.mark.parametrize("broken", [lambda a, r: 1 / 0, lambda a, r: 50, lambda a, r: None])
def test_a_metric_that_fails_loses_no_call(run, provider, data, broken):
    with pytest.raises(InputError, match="The metric <lambda> failed on qa-"):
        run(data, metrics=[broken, initial], limit=2, **SMALL)
    assert run(data, limit=2, **SMALL).run.metrics == ("contains", "em", "initial") and provider.count == 6


def test_the_oracle_takes_the_best_pass_by_each_metric(run, provider, data):
    provider.script = lambda request, n: Turn(("Bo", "Cy")[n % 2], "A thought.")
    report = run(data, strategies="oracle", metrics=[initial], limit=1, **SMALL | {"traces": 2})
    assert means(report, "initial", "all") == {"oracle": 100}


def em(answer, references):
    return 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metrics": ["f1"]}, "list of functions"),
        ({"metrics": [initial, initial]}, "same name"),
        ({"metrics": [em]}, "built-in"),
        ({"metric": "initial"}, "no metric named"),
        ({"strategies": "first-pass:prompts=none.toml"}, "Cannot read the prompts file"),
    ],
)
def test_what_cannot_work_is_refused_before_any_call(run, provider, settings, message):
    with pytest.raises(InputError, match=message):
        run(**settings)
    assert provider.count == 0


def test_two_wordings_are_paired_on_the_same_first_passes(run, provider, data, tmp_path):
    (wording := tmp_path / "a:w.toml").write_text('qa_preamble = "Doubt these."')
    provider.script = lambda request, n: Turn("Clara" if "Doubt" in request.text else "Bo", "trace 0.0")
    variant = f"trace-as-state:prompts={wording}"
    settings = {"strategies": f"trace-as-state,{variant}", **SMALL}
    report = run(data, **settings)
    assert report.verdict.headline == f"{variant} helps, compared with trace-as-state"
    assert len(sent(provider, "first-pass")) == 12 and report.conditions[1].flags[-1] == str(wording)

    wording.write_text('qa_preamble = "Trust these."')
    assert sorted(means(run(data, **settings), "em", "all").values()) == [0, 0, 100]
    assert provider.count == 48


def test_a_wording_of_the_problem_gets_its_own_first_passes(run, provider, data, tmp_path):
    (tmp_path / "w.toml").write_text('qa_format = "Be terse."')
    provider.script = lambda request, n: Turn("Clara", f"trace 0.{int('terse' in request.text)}")
    strategies = f"trace-as-state,trace-as-state:prompts={tmp_path / 'w.toml'}"
    report = run(data, strategies=strategies, limit=1, price=PRICE, **SMALL)
    assert {("terse" in r.text, *traces_in(r)) for r in provider.requests} == {
        *((False,), (False, "0.0")),
        *((True,), (True, "0.1")),
    }
    assert sum(row.total_cost_usd for row in report.usage.passes) == pytest.approx(report.usage.cost_usd)


def test_a_condition_has_its_own_effort(run, provider, data):
    provider.script = lambda request, n: "Clara" if request.body["reasoning_effort"] == "high" else "Bo"
    settings = {"strategies": "first-pass,first-pass:effort=low,first-pass:effort=high", "effort": "high"}
    report = run(data, **settings, **SMALL)
    assert report.verdict.headline == "first-pass:effort=low hurts" and provider.count == 24
    assert "--effort low" in " ".join(report.conditions[1].flags)
    assert run(data, **settings, **SMALL) == report and provider.count == 24


def test_number_is_computed_from_the_stored_text(run, provider, tmp_path):
    provider.script = "Final Answer: $8.7 billion"
    rows = [{"question": "How much?", "answer": ["$8.70", "many, many"], "context": "GRAPH"}]
    run(write_rows(tmp_path / "q.jsonl", rows), strategies="first-pass", **SMALL)
    assert means(build_report(read_run(tmp_path / "run", "number")), "number", "all") == {"first-pass": 100}


def test_a_read_only_run_of_version_1_gets_a_new_metric(tmp_path, monkeypatch):
    before = shutil.copyfile(SAMPLES / "run.db", tmp_path / "run.db").read_bytes()
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    report = build_report(read_run(tmp_path, "number"))
    assert means(report, "number", "all") == means(report, "contains", "all") != {}
    with pytest.raises(RereadError, match="readonly"):
        (store := RunStore(tmp_path)).put_setting("metric", "em")
    store.close()
    assert (tmp_path / "run.db").read_bytes() == before


def test_a_rows_own_id_finds_its_problem_unless_it_is_shared(run, tmp_path):
    row = {"answer_nodes": ["a"], "problem_type": "bfs"}
    rows = [
        {"id": id, "prompt": f"GRAPH\nOperation:\nQUESTION {n}.", **row} for n, id in enumerate([0, 7, 7])
    ]
    run(write_rows(tmp_path / "g.jsonl", rows), strategies="first-pass", repeats=1)
    assert "QUESTION 0" in view_whole(read_run(tmp_path / "run"), "0").question
    with pytest.raises(InputError, match="2 problems have that id"):
        view_whole(read_run(tmp_path / "run"), "7")
