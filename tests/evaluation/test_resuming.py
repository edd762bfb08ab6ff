"""Failures, resumes, and what may change within a run folder."""

import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from reread import CostCapError, InputError, ModelError
from reread.evaluation.load_run import read_run
from tests.evaluation.scripted import (
    PRICE,
    graphs,
    kind_of,
    means,
    problem_of,
    questions,
    right,
    sent,
    traces_in,
)
from tests.provider import Provider, Turn

SMALL = {"repeats": 1, "traces": 1}


@pytest.fixture
def no_retries(run, profiles):
    profiles("attempts = 1")


def failing(when, turn):
    return lambda request, sample: turn if when(request, sample) else right(request, sample)


def test_a_resume_retries_only_the_transient_fault(run, provider):
    turns = {2: Turn("Final Answer: [c]"), 3: Turn(error=503)}
    provider.script = lambda request, sample: turns.get(problem_of(request)) or right(request, sample)
    report = run(strategies="first-pass", repeats=1)
    assert [means(report, subset=subset)["first-pass"] for subset in ("bfs", "parents")] == [50, 50]
    assert report.progress.failure_kinds == {"transient": 1} and provider.count == 3 + 5

    provider.script = right
    report = run(strategies="first-pass", repeats=1)
    assert list(map(problem_of, provider.requests[8:])) == [3]
    assert means(report, subset="parents") == {"first-pass": 100} and not report.progress.failure_kinds


@pytest.mark.parametrize(
    ("turn", "kind"),
    [
        (Turn(error=(400, {"error": {"message": "No."}})), "blocked"),
        (Turn(error="overflow"), "overlong"),
        (Turn("no idea"), "malformed"),
        (Turn("", "only thought"), "missing"),
        (Turn("Final Answer: [a, b]", finish="length"), "unfinished"),
        (Turn(error="filter"), "filtered"),
    ],
)
def test_lasting_failures_score_zero_and_are_never_retried(run, provider, turn, kind):
    provider.script = failing(lambda r, _: (kind_of(r), problem_of(r)) == ("trace-as-state", 0), turn)
    run(**SMALL)
    report = run(**SMALL)
    assert provider.count == 12 and report.progress.failure_kinds == {kind: 1}
    assert means(report) == {"first-pass": 100, "trace-append": 100, "trace-as-state": 50}


def test_a_mended_first_pass_never_changes_a_frozen_block(run, provider, no_retries):
    provider.script = failing(lambda r, n: (kind_of(r), n) == ("first-pass", 1), Turn(error=503))
    common = {"limit": 1, "concurrency": 1, "traces": 3}
    report = run(strategies="first-pass,trace-as-state,majority", repeats=3, **common)
    assert report.progress.failure_kinds == {"transient": 2} and provider.count == 6
    report = run(strategies="first-pass,trace-as-state,majority", repeats=3, **common)
    assert not report.progress.failure_kinds and provider.count == 7

    run(strategies="first-pass,trace-as-state,trace-append,trace-as-state:traces=5", repeats=6, **common)
    blocks = Counter((kind_of(r), *traces_in(r)) for r in provider.requests if traces_in(r))
    assert blocks == {
        ("trace-as-state", "0.0", "0.2"): 6,
        ("trace-append", "0.0", "0.2"): 6,
        ("trace-as-state", "0.0", "0.2", "0.4", "0.5", "0.6"): 6,
    }


@pytest.mark.parametrize(
    ("error", "kinds"), [(503, {"transient": 3}), ("filter", {"blocked": 2, "filtered": 1})]
)
def test_no_second_pass_is_sent_without_a_trace(run, provider, no_retries, error, kinds):
    provider.script = Turn(error=error)
    assert run(limit=1, **SMALL).progress.failure_kinds == kinds and provider.count == 1
    provider.script = right
    run(limit=1, **SMALL)
    assert provider.count == (4 if error == 503 else 1)


@pytest.mark.parametrize("strategy", ["trace-as-state:distil", "trace-as-state:distil:share-reread"])
def test_a_lost_note_is_a_fault_and_not_another_method(run, provider, no_retries, tmp_path, strategy):
    provider.script = failing(
        lambda r, n: (kind_of(r), problem_of(r), n) == ("distil", 0, 0), Turn(error=503)
    )
    settings = {
        "data": questions(tmp_path / "q.jsonl", (0, 0)),
        "benchmark": "qa",
        "strategies": strategy,
        **SMALL,
    }
    assert "transient" in run(**settings).progress.failure_kinds
    assert not run(**settings).progress.failure_kinds
    assert Counter(map(kind_of, provider.requests)) == {"first-pass": 2, "distil": 3, "trace-as-state": 2}


def test_more_problems_repeats_and_conditions_run_only_the_new_calls(run, provider):
    run(limit=2, repeats=1, traces=2)
    assert provider.count == 2 * (2 + 2)
    run(limit=2, repeats=2, traces=2)
    assert provider.count == 2 * (2 + 4)
    run(repeats=2, traces=2)
    assert provider.count == 4 * (2 + 4)
    report = run(strategies="trace-as-state", repeats=2, traces=3)
    assert provider.count == 4 * (3 + 6)
    assert list(means(report)) == [
        "first-pass",
        "trace-append:traces=2",
        "trace-as-state:traces=2",
        "trace-as-state",
    ]
    assert not run(limit=1, repeats=1, traces=2).partial and provider.count == 4 * (3 + 6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": "compatible:other"}, r"the model was compatible:\S+ and is now compatible:other\."),
        ({"temperature": 0.5}, "temperature was unset and is now 0.5"),
        ({"effort": "low"}, "effort was unset and is now low"),
        ({"extra": {"user": "secret"}}, "user has changed"),
        ({"max_output": 99}, "output limit was unset and is now 99"),
        ({"trace_chars": 99}, "`trace_chars` was 50000 and is now 99"),
        ({"prompts": {"graphwalks_format": "Be brief."}}, "the prompt graphwalks_format has changed"),
    ],
)
def test_changed_settings_are_refused_by_name(run, provider, change, message):
    run(limit=1, **SMALL)
    with pytest.raises(InputError, match=message):
        run(limit=1, **SMALL, **change)
    assert not run(limit=1, **SMALL).partial and provider.count == 3


def test_prompts_that_a_run_never_sends_may_change(run, provider):
    run(limit=1, **SMALL)
    reworded = dict.fromkeys(["mcp_ask", "check_question", "sweep_answer", "tool_failed"], "Reworded.")
    assert not run(limit=1, **SMALL, prompts=reworded).partial and provider.count == 3


def test_data_may_grow_but_not_change(run, provider, tmp_path):
    data = tmp_path / "graphs.jsonl"
    run(strategies="first-pass", **SMALL)
    with pytest.raises(InputError, match="reference answer of bfs-"):
        run(graphs(data, gold=["z"]), strategies="first-pass", **SMALL)
    with pytest.raises(InputError, match=r"the data was graphs.jsonl .* edits or removes bfs-\w+ and 3 more"):
        run(graphs(data, padding=1), strategies="first-pass", **SMALL)
    assert run(graphs(data, 6), strategies="first-pass", **SMALL).progress.problems == provider.count == 6


def test_an_edited_document_is_refused(run, tmp_path):
    data = tmp_path / "q.csv"
    data.write_text("document,question,answer\na.txt,QUESTION 0,Clara\n")
    (tmp_path / "a.txt").write_text("GRAPH 0")
    run(data, benchmark="qa", **SMALL)
    (tmp_path / "a.txt").write_text("GRAPH 1")
    with pytest.raises(InputError, match="changed document"):
        run(data, benchmark="qa", **SMALL)


def test_an_address_key_price_or_cap_is_no_change(run, provider):
    assert run(**SMALL).usage.cost_usd is None
    with Provider(right, key="new-key") as moved:
        report = run(**SMALL, base_url=moved.url(), api_key="new-key", price=PRICE, max_cost=1, concurrency=2)
    assert moved.count == 0 and report.usage.cost_usd == pytest.approx(provider.billed.dollars(*PRICE))


def test_settings_that_never_got_a_reply_may_be_mended(run, provider):
    provider.script = failing(lambda r, _: "temperature" in r.body, Turn(error=(400, {"error": "Too hot."})))
    assert run(temperature=9, **SMALL).progress.failure_kinds == {"blocked": 12}
    assert not run(**SMALL).progress.failure_kinds


def test_a_run_whose_every_request_was_rejected_starts_again(run, provider):
    provider.script = Turn(error=(400, {"error": "No model is loaded."}))
    assert run(**SMALL).progress.failure_kinds == {"blocked": 12}
    provider.script = right
    assert not run(**SMALL).progress.failure_kinds


@pytest.mark.parametrize("error", ["key", "balance", 404])
def test_a_bad_key_balance_or_address_stops_at_once_and_spoils_nothing(run, provider, error):
    provider.queue(right, Turn(error=error))
    with pytest.raises(ModelError):
        run(concurrency=1)
    assert provider.count == 2
    report = run()
    assert not report.progress.failure_kinds and provider.count == 60 + 1


def test_a_judge_is_asked_anew_after_an_unreadable_verdict_and_its_bad_key_stops_the_run(
    run, provider, tmp_path
):
    settings = {"benchmark": "qa", "strategies": "first-pass", "judge": "compatible:judge", **SMALL}
    data = questions(tmp_path / "q.jsonl", (0,))
    provider.queue(right, "Hard to say.", Turn(error="key"))
    with pytest.raises(ModelError, match="key"):
        run(data, **settings)
    assert means(run(data, **settings), "judge", "all") == {"first-pass": 100} and provider.count == 4


def test_an_outage_stops_the_run(run, provider, no_retries, tmp_path):
    provider.script = Turn(error=503)
    with pytest.raises(ModelError, match="8 problems in a row"):
        run(graphs(tmp_path / "many.jsonl", 40), concurrency=1, **SMALL)
    assert provider.count == 8


def test_rate_limits_are_waited_out(run, provider):
    provider.queue(*[Turn(error="rate_limit", retry_after=0)] * 4)
    assert not run().progress.failure_kinds and provider.count == 60 + 4


def test_the_cap_leaves_whole_problems(run, provider, tmp_path):
    settings = {
        "data": graphs(tmp_path / "many.jsonl", 20, padding=500),
        "price": (100, 100),
        "max_output": 50,
    }
    with pytest.raises(CostCapError):
        run(max_cost=3, repeats=2, traces=2, **settings)
    assert provider.billed.dollars(100, 100) <= 3
    calls = sorted(Counter(map(problem_of, provider.requests)).values())
    assert len(calls) >= 5 and set(calls[1:]) == {6}
    assert any(record.pending for record in read_run(tmp_path / "run").records)
    assert not run(repeats=2, traces=2, **settings).partial and provider.count == 20 * 6


def test_a_cap_below_the_price_of_the_longest_reply_still_runs(run, provider):
    report = run(price=(1, 100), max_cost=1, **SMALL)  # 32,768 tokens would cost $3.28
    assert not report.partial and not report.progress.failure_kinds
    assert all(request.body["max_tokens"] < 10_000 for request in provider.requests)


def test_a_reply_that_the_cap_cut_short_is_not_scored_and_is_asked_again(run, provider, tmp_path):
    settings = {"price": (1, 100), "strategies": "first-pass", "limit": 1, **SMALL}
    provider.queue(Turn("Final Ans", finish="length"))
    with pytest.raises(CostCapError, match="a reply needed more"):
        run(max_cost=1, **settings)
    stored = read_run(tmp_path / "run")
    assert stored.records[0].pending and stored.spend.calls == 1
    assert means(run(max_cost=10, **settings)) == {"first-pass": 100}


def test_no_call_starts_that_the_cap_would_probably_cut_short(run, provider):
    provider.script = Turn("Final Answer: []", usage={"output": 4000})
    with pytest.raises(CostCapError, match="the next call may cost"):
        run(price=(1, 100), max_cost=1, strategies="first-pass", **SMALL)
    assert provider.count == 1


def test_an_overlong_prompt_scores_zero_without_a_call(run, provider, tmp_path):
    data = graphs(tmp_path / "long.jsonl", 1, padding=1000)
    report = run(data, strategies="first-pass,re2", window=3000, **SMALL)
    assert means(report) == {"first-pass": 100, "re2": 0} and report.progress.failure_kinds == {"overlong": 1}
    report = run(data, run=tmp_path / "small", window=1000, **SMALL)
    assert (
        report.progress.failure_kinds == {"overlong": 3} and not sent(provider, "re2") and provider.count == 1
    )


def test_the_folder_holds_each_context_once_and_no_key(run, tmp_path):
    data = questions(tmp_path / "q.jsonl", (0, 0, 1, 0), padding=50_000)
    run(data, benchmark="qa", api_key="sk-very-secret", extra={"user": "also-secret"}, repeats=2, traces=2)
    assert [path.name for path in (tmp_path / "run").glob("[!.]*")] == ["run.db"]
    stored = (tmp_path / "run" / "run.db").read_bytes()
    assert b"secret" not in stored and b"127.0.0.1" not in stored
    assert stored.count(b"GRAPH ") == 2 and len(stored) < 1.3 * 400_000


def test_equal_scores_are_held_once(run, tmp_path):
    run(**SMALL)
    assert len({id(s) for r in read_run(tmp_path / "run").records for s in (r.scores, r.lenient)}) == 1


def test_a_newer_or_missing_run_is_refused(run, tmp_path):
    with pytest.raises(InputError, match="no run in"):
        read_run(tmp_path / "run")
    run(limit=1, **SMALL)
    with closing(sqlite3.connect(tmp_path / "run" / "run.db")) as db:
        db.execute("PRAGMA user_version = 99")
    before = (tmp_path / "run" / "run.db").read_bytes()
    with pytest.raises(InputError, match="Upgrade reread"):
        run(limit=1, **SMALL)
    assert (tmp_path / "run" / "run.db").read_bytes() == before
