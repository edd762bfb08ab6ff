"""Conditions with their own thinking budget, sweeps, and the presets of the studies."""

import json
import re
from collections import Counter
from dataclasses import replace

import pytest

from reread import InputError
from reread.evaluation.load_run import read_run
from reread.evaluation.models import with_thinking
from reread.models.catalog import resolve_profile
from tests import sweeping
from tests.evaluation.scripted import PRICE, kind_of, means, traces_in, write_rows
from tests.helpers import ROOT, run_cli
from tests.provider import Turn

THINKS = {"model": "llamacpp:small", "repeats": 1, "traces": 1, "limit": 1}


def budget_of(request):
    return request.body.get("thinking_budget_tokens")


def test_a_condition_has_its_own_budget_first_passes_and_flags(run, provider):
    provider.script = lambda request, sample: Turn(
        "Final Answer: [a, b]" if budget_of(request) == 200 else "Final Answer: []",
        f"trace 0.{budget_of(request)}",
    )
    strategies = "first-pass,trace-as-state,first-pass:max-thinking=200,trace-as-state:max-thinking=200"
    settings = {"max_thinking": 100, "max_output": 150, "price": PRICE, **THINKS}
    report = run(strategies=f"{strategies},first-pass:max-thinking=100", **settings)

    assert Counter(
        (kind_of(r), budget_of(r), r.body["max_tokens"], *traces_in(r)) for r in provider.requests
    ) == {
        ("first-pass", 100, 150): 1,
        ("trace-as-state", 100, 150, "0.100"): 1,
        ("first-pass", 200, 250): 1,
        ("trace-as-state", 200, 250, "0.200"): 1,
    }
    assert means(report) == dict(zip(strategies.split(","), (0, 0, 100, 100), strict=True))
    assert ("trace-as-state", "first-pass:max-thinking=200") in {(c.a, c.b) for c in report.contrasts}
    assert "--max-output 250 --max-thinking 200 --strategy first-pass" in " ".join(report.conditions[2].flags)
    totals = [row.total_cost_usd for row in report.usage.passes if row.strategy.startswith("trace")]
    assert sum(totals) == pytest.approx(provider.billed.dollars(*PRICE))

    assert not run(strategies=strategies, **settings).partial and provider.count == 4
    with pytest.raises(InputError, match="thinking budget was 100 and is now 120"):
        run(strategies=strategies, **settings | {"max_thinking": 120})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"strategies": "first-pass:max-thinking=200"}, "has no thinking budget"),
        ({"strategies": "first-pass:max-thinking=0", **THINKS}, "at least 1"),
        ({"strategies": "first-pass:sweeps=2"}, "no use for sweeps"),
        ({"segment_tokens": 500}, "has a use for `segment_tokens`"),
        ({"strategies": "sweep", "segment_tokens": 9000, "window": 4000}, "leaves no room"),
    ],
)
def test_what_cannot_work_is_refused_before_any_call(run, provider, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        run(**settings)
    assert provider.count == 0 and not (tmp_path / "run").exists()


@pytest.mark.parametrize(("provider_name", "limit"), [("llamacpp", 150), ("local", 250)])
def test_only_a_local_engine_may_pass_its_largest_reply_to_think_more(provider_name, limit):
    limits = {"max_thinking": 100, "output_limit": 150, "max_output": 150}
    profile = replace(resolve_profile("llamacpp:small"), provider=provider_name, **limits)
    assert with_thinking(profile, 200).output_limit == limit


@pytest.fixture
def linked_log(provider, tmp_path):
    """A problem that one sweep cannot answer and two can. It is longer than a window of 4,000 tokens."""

    def script(request, sample):
        return sweeping.reader(request, sample).replace("Mirela", "Olga")

    provider.script = script
    row = {"text": sweeping.log(300), "question": sweeping.QUESTION, "answer": "Olga", "support": [11, 291]}
    return write_rows(tmp_path / "links.jsonl", [row | {"subset": "two-facts"}])


def test_sweeps_are_scored_on_their_citations_and_share_the_first_sweep(provider, linked_log, tmp_path):
    command = ["eval", "links", "--data", linked_log, "--run", tmp_path / "run", *provider.flags(), "--json"]
    command += ["--strategies", "first-pass,sweep:sweeps=1,sweep", "--segment-tokens", 1000]
    command += ["--repeats", 1, "--window", 4000]
    planned = json.loads(run_cli(*command, "--dry-run").stdout)["low"]["calls"]
    report = json.loads(run_cli(*command).stdout)

    assert {(c["strategy"], c["metric"]) for c in report["cells"] if c["mean"] == 100} == {
        ("sweep", metric) for metric in ("accuracy", "precision", "recall")
    }
    assert report["progress"]["failure_kinds"] == {"overlong": 1}
    segments = Counter(sweeping.segment_of(r)[:60] for r in provider.requests if sweeping.is_segment(r))
    assert set(segments.values()) == {2} and planned == provider.count == 2 * len(segments) + 3
    assert json.loads(run_cli(*command, "--dry-run").stdout)["calls"] == 0
    tokens = {option["strategy"]: option["tokens"] for option in report["choice"]["options"]}
    assert 1.9 < tokens["sweep"] / tokens["sweep:sweeps=1"] < 2.5


def test_a_sweeps_markers_do_not_spoil_an_answer_that_needs_none(run, provider, tmp_path):
    provider.script = sweeping.reader
    row = {"context": sweeping.log(300), "question": sweeping.QUESTION, "answer": "Mirela"}
    data = write_rows(tmp_path / "qa.jsonl", [row])
    report = run(data, benchmark="qa", strategies="sweep:segment-tokens=1000", repeats=1)
    assert set(means(report, "em", "all").values()) == {100}


def test_the_placement_study_doubles_the_thinking_of_its_control(run, provider, tmp_path):
    provider.script = Turn("Final Answer: []", "a thought")
    settings = {"data": None, "run": tmp_path / "run", "preset": "placement", "model": "llamacpp:small"}
    report = run(**settings, limit=2)
    assert Counter((budget_of(r), r.body["max_tokens"]) for r in provider.requests) == {
        (160, 288): 8,
        (320, 448): 2,
    }
    assert report.metric == "f1" and report.conditions[-1].label == "first-pass:max-thinking=320"
    assert run(**settings, limit=3).progress.problems == 3 and provider.count == 15
    assert all(
        re.fullmatch(r"\[\w+(, \w+){1,3}\]", each.gold) for each in read_run(tmp_path / "run").problems
    )


@pytest.mark.parametrize(("preset", "problems"), [("placement", 96), ("state", 16)])
def test_a_studys_command_has_the_problems_of_its_plan(tmp_path, preset, problems):
    page = (ROOT / "docs" / "studies.md").read_text("utf-8")
    (command,) = re.findall(rf"^reread (eval --preset {preset}.*) --run runs/", page, re.MULTILINE)
    dry_run = ["--run", tmp_path / "run", "--model", "llamacpp:small", "--dry-run", "--json"]
    assert json.loads(run_cli(*command.split(), *dry_run).stdout)["passes"][0]["calls"] == problems
    assert f"| Problems | {problems} " in page
