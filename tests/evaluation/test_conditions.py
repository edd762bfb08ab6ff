"""What each condition sends and scores."""

from collections import Counter

import pytest

from reread import InputError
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
    write_rows,
)
from tests.ledger import extractor
from tests.provider import Gate, Provider, Turn

# The gold is [a, b]. These have F1 1, 2/3, 4/5, 1/2 and 0.
FIRST_PASSES = {
    0: ["[a, b]", "[a]", "[a, b, c]", "[a, d]", "no list"],
    2: ["[a]", "[a, b, c]", "[b, c]", "[a, b, d]", "[]"],
}
RIGHT_OF_FIVE = {
    "question-first": 1,
    "re2": 2,
    "answer-feedback": 3,
    "random-trace": 0,
    "trace-only": 2,
    "trace-append": 4,
    "trace-as-state": 5,
}


def known_answers(request, sample):
    kind, problem = kind_of(request), problem_of(request)
    if kind == "first-pass":
        answer = FIRST_PASSES[problem - problem % 2][sample]
    else:
        answer = "[b, a]" if sample < RIGHT_OF_FIVE[kind] else "[a]"
    return Turn(f"Final Answer: {answer}", f"trace {problem}.{sample}")


def test_all_ten_conditions_score_as_worked_out_by_hand(run, provider):
    provider.script = known_answers
    report = run(preset="table3")

    # Majority: problem 0 has a four times and b twice, so [a]; problem 2 has each three times, so [a, b].
    # Oracle: problem 0 has an exact answer; problem 2's best is 4/5.
    exact = {"first-pass": 10, "majority": 50, "oracle": 50} | {k: 20 * n for k, n in RIGHT_OF_FIVE.items()}
    first = ((1 + 2 / 3 + 4 / 5 + 1 / 2) / 5 + (2 / 3 + 4 / 5 + 1 / 2 + 4 / 5) / 5) / 2
    f1 = {"first-pass": 100 * first, "majority": 100 * (2 / 3 + 1) / 2, "oracle": 90}
    f1 |= {kind: 20 * (n + (5 - n) * 2 / 3) for kind, n in RIGHT_OF_FIVE.items()}
    for subset in ("bfs", "parents"):
        assert means(report, "em", subset) == pytest.approx(exact)
        assert means(report, "f1", subset) == pytest.approx(f1)
    assert report.progress.failure_kinds == {"malformed": 2}
    assert Counter(map(kind_of, provider.requests)) == dict.fromkeys(["first-pass", *RIGHT_OF_FIVE], 20)

    blocks = {
        (problem_of(r), tuple(traces_in(r)))
        for k in ("trace-as-state", "trace-append", "trace-only")
        for r in sent(provider, k)
    }
    assert sorted((n, sorted(block)) for n, block in blocks) == [
        (n, [f"{n}.{s}" for s in range(5)]) for n in range(4)
    ]
    own = dict(blocks)
    assert all(tuple(traces_in(r)) == own[(problem_of(r) + 2) % 4] for r in sent(provider, "random-trace"))


def test_random_trace_draws_the_same_in_every_folder_and_needs_a_peer(run, provider, tmp_path):
    data, draws = graphs(tmp_path / "many.jsonl", 12), []
    for folder in ("one", "two"):
        start = provider.count
        run(data, run=tmp_path / folder, strategies="random-trace", repeats=1, traces=1)
        draws.append(
            {problem_of(r): int(float(traces_in(r)[0])) for r in sent(provider, "random-trace", start)}
        )
    assert draws[0] == draws[1] and len(set(draws[0].values())) > 2
    assert all(donor != problem and donor % 2 == problem % 2 for problem, donor in draws[0].items())
    with pytest.raises(InputError, match="bfs has only one"):
        run(strategies="random-trace", limit=2)


def test_the_trace_count_sweep_is_nested(run, provider):
    report = run(preset="figure2", repeats=1, limit=1)
    for kind in ("trace-append", "trace-as-state"):
        blocks = sorted(map(traces_in, sent(provider, kind)), key=len)
        assert blocks == [blocks[-1][:count] for count in range(1, 6)]
    assert len(sent(provider, "first-pass")) == 5
    assert [list(curve.labels) for curve in report.curves] == [[0, 1, 2, 3, 4, 5]] * 2


@pytest.mark.parametrize(
    ("strategies", "repeats", "traces", "expected"),
    [
        ("first-pass,trace-as-state", 2, 3, 3),
        ("first-pass,trace-as-state", 4, 3, 4),
        ("first-pass", 1, 5, 1),
        ("re2", 2, 5, 0),
    ],
)
def test_first_passes_are_run_once_and_only_as_far_as_needed(
    run, provider, strategies, repeats, traces, expected
):
    run(strategies=strategies, repeats=repeats, traces=traces, limit=1)
    assert len(sent(provider, "first-pass")) == expected


def test_first_passes_run_past_the_cap_and_each_setting_shapes_them(run, provider):
    provider.script = lambda request, sample: Turn("Final Answer: [a, b]", "HEAD" + "-" * 500 + "TAIL")
    settings = ["", ":trace-keep=tail", ":dedupe", ":trace-chars=600"]
    report = run(
        strategies=["first-pass", *(f"trace-as-state{s}" for s in settings)],
        trace_chars=50,
        traces=2,
        repeats=1,
        limit=1,
    )
    placed = {(r.text.count("HEAD"), r.text.count("TAIL")) for r in sent(provider, "trace-as-state")}
    assert placed == {(2, 0), (0, 2), (1, 0), (2, 2)}
    assert set(means(report).values()) == {100} and not provider.hangups
    assert report.conditions[2].flags[2:] == (
        "--strategy",
        "trace-as-state",
        "--traces",
        "2",
        "--trace-chars",
        "50",
        "--trace-keep",
        "tail",
    )


def test_settings_that_stored_calls_decide_cost_nothing(run, provider):
    def script(request, sample):
        disagrees = kind_of(request) == "first-pass" and problem_of(request) == 0 and sample == 1
        return Turn("Final Answer: [c]", "trace 0.1") if disagrees else right(request, sample)

    provider.script = script
    run(concurrency=1, repeats=2)
    paid = provider.count
    report = run(strategies="trace-as-state:agree=2,majority:traces=3,oracle", repeats=2)
    assert provider.count == paid
    (agreement,) = report.agreement
    assert agreement.strategy == "trace-as-state:agree=2"
    assert [c.label for c in report.conditions][:3] == ["first-pass", "trace-append", "trace-as-state"]
    assert report.conditions[3].always_rereads == "trace-as-state"


def test_rounds_and_notes_share_the_calls_that_they_have_in_common(run, provider):
    strategies = "trace-as-state,trace-as-state:rounds=2,trace-as-state:distil,trace-append:distil"
    run(strategies=strategies, repeats=1, traces=2, limit=1)
    # Round 1 is trace-as-state's own reread; another sample of it and round 2 follow. One note serves two.
    assert Counter(map(kind_of, provider.requests)) == {
        "first-pass": 2,
        "trace-as-state": 4,
        "distil": 1,
        "trace-append": 1,
    }


def test_a_trace_model_serves_some_conditions_and_has_its_own_price(run, provider):
    with Provider(
        lambda request, sample: Turn("Final Answer: []", f"trace {problem_of(request)}.9{sample}")
    ) as cheap:
        report = run(
            strategies="first-pass,trace-as-state,trace-as-state:trace-model=self",
            **{"repeats": 1, "traces": 1, "limit": 1, "price": PRICE},
            **{"trace_model": "compatible:cheap:7b", "trace_base_url": cheap.url(), "trace_price": (10, 20)},
        )
    assert list(map(kind_of, cheap.requests)) == ["first-pass"]
    assert "authorization" not in cheap.requests[0].headers
    assert sorted(map(traces_in, sent(provider, "trace-as-state"))) == [["0.0"], ["0.90"]]
    assert report.usage.cost_usd == pytest.approx(
        provider.billed.dollars(*PRICE) + cheap.billed.dollars(10, 20)
    )
    assert [c.trace_model for c in report.conditions] == ["", "compatible:cheap:7b", ""]


def test_a_model_that_hides_its_reasoning_is_asked_only_for_what_is_used(run, provider):
    provider.script = lambda request, sample: Turn(f"trace 0.{sample}\nFinal Answer: [a, b]")
    common = {"reasoning": "none", "repeats": 1, "traces": 2, "limit": 1}
    run(strategies="trace-as-state", **common)
    assert ["working notes" in request.text for request in provider.requests] == [True, True, False]
    report = run(strategies="first-pass,trace-append,trace-as-state:agree=2", **common)
    assert provider.count == 3 + 2 + 1 and set(means(report).values()) == {100}


def test_questions_on_one_document_share_the_second_read(run, provider, tmp_path):
    common = {
        "benchmark": "qa",
        "strategies": "trace-as-state,trace-as-state:share-reread",
        "traces": 1,
        "price": PRICE,
    }
    run(questions(tmp_path / "q.jsonl", (0, 1, 0, 0), padding=2000), repeats=1, **common)
    shared = [r for r in provider.requests if "[Question 1]" in r.text]
    assert [traces_in(r) for r in shared] == [["0.0", "2.0", "3.0"]] * 3
    assert sum(r.bill.cached > 1900 for r in shared) == 2

    # A question that comes later leaves the block of the earlier ones alone.
    start = provider.count
    report = run(questions(tmp_path / "q.jsonl", (0, 1, 0, 0, 0), padding=2000), repeats=2, **common)
    assert [traces_in(r) for r in provider.requests[start:] if "[Question 1]" in r.text] == [
        ["0.0", "2.0", "3.0"]
    ] * 3
    costs = {option.strategy: option.cost_usd for option in report.choice.options}
    assert costs["trace-as-state:share-reread"] < 0.9 * costs["trace-as-state"] and not report.partial


def test_problems_on_one_document_run_together_and_miss_its_cache_once(run, provider, tmp_path):
    data = questions(tmp_path / "q.jsonl", (0, 1, 0, 1, 0, 1), padding=2000)
    run(data, benchmark="qa", strategies="first-pass,trace-append", repeats=2, traces=2, concurrency=1)
    assert [*dict.fromkeys(map(problem_of, provider.requests))] == [0, 2, 4, 1, 3, 5]
    provider.requests.clear()
    data = questions(tmp_path / "q.jsonl", (7, 8, 7, 8, 7, 8), padding=2000)
    run(
        data, benchmark="qa", run=tmp_path / "wide", strategies="first-pass,trace-append", repeats=2, traces=2
    )
    assert sum(request.bill.missed > 1000 for request in provider.requests) == 2


def test_one_answer_is_priced_from_a_cold_cache_as_ask_would_make_it(run, provider, tmp_path):
    def script(request, sample):
        kind = kind_of(request)
        prompt, hit = (1000, 1000) if kind == "first-pass" else (1200, 1200 if sample else 1000)
        cached = hit if sample or kind == "trace-append" else 0
        return Turn(
            "Final Answer: [a, b]", "r" * 180, usage={"input": prompt, "cached": cached, "output": 100}
        )

    provider.script = script
    report = run(
        strategies="first-pass,trace-append,trace-as-state,trace-as-state:trace-chars=50,majority",
        traces=3,
        repeats=2,
        limit=1,
        price=PRICE,
    )
    first_passes = 1000 + 2 * 1000 * 0.1 + 3 * 100 * 2
    assert {o.strategy: o.cost_usd * 1e6 for o in report.choice.options} == pytest.approx(
        {
            "first-pass": 1000 + 200,
            "majority": first_passes,
            "trace-append": first_passes + 1000 * 0.1 + 200 + 200,
            "trace-as-state": first_passes + 1200 + 200,
            # `ask` hangs up after 50 of each reply's 200 characters.
            "trace-as-state:trace-chars=50": first_passes - 3 * 75 * 2 + 1200 + 200,
        }
    )
    assert report.usage.cost_usd == pytest.approx(provider.billed.dollars(*PRICE))
    assert report.usage.calls == provider.count == 9


def test_the_judge_is_stored_and_metered_and_may_be_added_later(run, provider, tmp_path):
    def verdict(request, sample):
        if "QUESTION 1" in request.text:
            return Turn("I cannot say.")
        return Turn('{"correct": false, "reason": "Another Clara."}')

    data = questions(tmp_path / "q.jsonl")
    common = {
        "benchmark": "qa",
        "strategies": "first-pass,trace-as-state,oracle",
        "repeats": 1,
        "traces": 2,
        "price": PRICE,
    }
    assert set(means(run(data, **common), "contains", "all").values()) == {100}
    paid = provider.count
    with Provider(verdict) as judge:
        common |= {"judge": "compatible:judge", "judge_base_url": judge.url(), "judge_price": (10, 20)}
        run(data, **common)
        report = run(data, **common)
    assert (provider.count, judge.count) == (paid, 1 + 3)  # equal answers share a verdict
    assert report.run.metrics[0] == "judge" and set(means(report, "judge", "all").values()) == {0}
    assert report.progress.failure_kinds == {"judge": 3}
    assert set(means(report, "contains", "all").values()) == {100}
    assert report.usage.cost_usd == pytest.approx(
        provider.billed.dollars(*PRICE) + judge.billed.dollars(10, 20)
    )
    stored = read_run(tmp_path / "run")
    assert stored.transcript(stored.problems[0].id).replies[0].note == "Another Clara."


def test_a_judge_from_the_same_provider_is_at_the_same_address(run, provider, tmp_path):
    report = run(
        questions(tmp_path / "q.jsonl"),
        benchmark="qa",
        judge=provider.model(),
        repeats=1,
        traces=1,
        price=PRICE,
    )
    assert set(means(report, "judge", "all").values()) == {100}
    assert report.usage.cost_usd == pytest.approx(provider.billed.dollars(*PRICE))


def test_the_ledger_is_a_solver_reported_apart(run, provider, tmp_path):
    def script(request, sample):
        return (
            extractor.extractor()(request, sample)
            if extractor.section(request, "passage")
            else "ANSWER: a ?= 5; b ?= 5;"
        )

    provider.script = script
    row = {
        "prefix": "a <- 5;\nb <- a;",
        "completion": "a ?= 5; b ?= 5;",
        "complexity": "aperiodic",
        "num_assignments": 2,
    }
    data = write_rows(tmp_path / "states.jsonl", [row])
    report = run(data, benchmark="statebench", strategies="first-pass,ledger", repeats=2)
    assert [(c.strategy, c.mean, c.tool_assisted) for c in report.cells if c.metric == "state"] == [
        ("first-pass", 100, False),
        ("ledger", 100, True),
    ]
    assert provider.count == 2 + 2  # each repeat reads for itself, and the state is its answer


@pytest.mark.parametrize(
    ("profile", "concurrency", "peak"),
    [("slots = 4", None, 1), ("slots = 4", 3, 3), ("slots = 4\none_at_a_time = true", 3, 1)],
)
def test_a_server_with_slots_gets_several_calls_only_if_asked(
    run, provider, profiles, profile, concurrency, peak
):
    profiles(profile)
    gate = Gate(opens_at=peak)
    provider.script = lambda request, sample: Turn("Final Answer: [a, b]", gate=gate)
    run(strategies="first-pass", repeats=1, concurrency=concurrency)
    assert provider.peak == peak


def test_replicas_share_the_work_under_one_limit(run, provider, tmp_path):
    with Provider(right) as replica:
        run(
            graphs(tmp_path / "many.jsonl", 12),
            base_url=[provider.url(), replica.url()],
            concurrency=2,
            repeats=2,
            traces=2,
        )
    assert provider.count and replica.count and provider.count + replica.count == 12 * 6
    assert max(provider.peak, replica.peak) <= 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"strategies": "trace-as-stat"}, "Did you mean trace-as-state"),
        ({"strategies": "trace-as-state:distill"}, "Try distil"),
        ({"strategies": "first-pass:traces=3"}, "no use for traces"),
        ({"strategies": "trace-as-state:traces=0"}, "at least 1"),
        ({"strategies": "trace-as-state:traces=many"}, "whole number"),
        ({"strategies": "trace-as-state:traces"}, "needs a value"),
        ({"strategies": "trace-as-state:dedupe=3"}, "on or off"),
        ({"strategies": "trace-as-state:share-reread:rounds=2"}, "one round"),
        ({"strategies": "trace-as-state:trace-model=nobody"}, "not a model"),
        ({"strategies": " , "}, "names no strategy"),
        ({"strategies": "first-pass", "trace_model": "compatible:x"}, "use for `trace_model`"),
        ({"strategies": "re2", "preset": "table3"}, "Drop `preset`"),
        ({"preset": "table9"}, "table2, table3, figure2"),
        ({"repeats": 0}, "at least 1"),
        ({"concurrency": 0}, "at least 1"),
        ({"judge": "compatible:x"}, "is for qa"),
        ({"judge_price": (1, 2)}, "needs a judge"),
        ({"max_cost": 1}, "price of .* is unknown"),
        ({"max_cost": 1, "price": PRICE, "trace_model": "compatible:x"}, "Give `trace_price`"),
        ({"model": "vllm:a", "trace_model": "compatible:x"}, "with `trace_base_url`"),
        ({"model": "deepseek:deepseek-v4-pro", "base_url": None, "api_key": None}, "DEEPSEEK_API_KEY"),
        ({"tracez": 1}, "no setting named"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_made(run, provider, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        run(**settings)
    assert provider.count == 0 and not (tmp_path / "run").exists()


def test_a_bad_last_row_is_refused_before_the_first_call(run, provider, tmp_path):
    with (tmp_path / "graphs.jsonl").open("a") as file:
        file.write('{"prompt": "Operation:"}\n')
    with pytest.raises(InputError, match="line 5"):
        run(limit=1)
    assert provider.count == 0 and not (tmp_path / "run").exists()
