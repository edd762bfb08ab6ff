from dataclasses import replace

import pytest

from reread.evaluation.report import build_report
from reread.evaluation.report.tables import scores_table
from tests.evaluation.report.runs import make_run


def verdict(first, second, **others):
    return build_report(make_run({"first-pass": first, "trace-as-state": second, **others})).verdict


@pytest.mark.parametrize(
    ("first", "second", "kind"),
    [
        ([0, 0, 1] * 10, [1, 0, 1] * 10, "helps"),
        ([1, 0, 1] * 10, [0, 0, 1] * 10, "hurts"),
        ([0] * 4, [1] * 4, "too-few"),
        ([0], [1], "too-few"),
        ([0] * 20, [1] * 4 + [0] * 16, "too-few"),
        ([0, 1] * 10, [1, 0] * 10, "too-few"),
        ([0, 1] * 10, [0, 1] * 10, "too-few"),
        ([0, 1] * 50, [0, 1] * 50, "no-difference"),
    ],
)
def test_verdicts(first, second, kind):
    found = verdict(first, second)
    assert found.kind == kind
    assert (found.problems_needed or 0) > len(first) if kind == "too-few" else found.problems_needed is None


def test_an_interval_without_width_is_not_quoted():
    found = verdict([0] * 20, [1] * 20)
    assert found.kind == "helps"
    assert "95%" not in found.details[0] and "rests on that count" in found.details[1]


def test_a_run_where_most_answers_failed_says_so_first():
    found = verdict(["transient"] * 20, [1] * 12 + ["overlong"] * 8)
    assert (found.kind, found.headline) == ("failed", "Most answers failed: 28 of 40")
    assert "20 transient, 8 overlong" in found.details[0]


def test_prompts_that_did_not_fit_do_not_show_that_rereading_hurts():
    found = verdict([1] * 20, ["overlong"] * 20, re2=[1] * 20)
    assert (found.kind, found.headline) == ("failed", "Most trace-as-state answers failed: 20 of 20")


def test_rereading_may_help_by_curing_truncation():
    found = verdict(["unfinished"] * 15 + [1] * 5, [1] * 20)
    assert found.kind == "helps" and "15 unfinished" in found.details[-1]


def test_a_partial_run_gives_a_provisional_verdict():
    assert verdict([0] * 20, [1] * 15 + [None] * 5).headline == "Rereading helps so far"
    assert verdict([0] * 20, [None] * 20).comparison is None


def test_neither_an_oracle_nor_a_tool_stands_for_rereading():
    outcomes = {"first-pass": [0] * 20, "oracle": [1] * 20, "ledger": [1] * 20}
    found = build_report(make_run(outcomes)).verdict
    assert found.kind == "no-comparison" and found.details[0].endswith("so ledger is better.")
    assert build_report(make_run(outcomes | {"re2": [1] * 20})).verdict.headline == "re2 helps"


@pytest.mark.parametrize(("control", "in_doubt"), [([1, 0, 1] * 10, True), ([0, 0, 1] * 10, False)])
def test_a_gain_is_set_against_the_first_pass_that_thinks_as_long(control, in_doubt):
    found = verdict([0, 0, 1] * 10, [1, 0, 1] * 10, **{"first-pass:max-thinking=320": control})
    assert found.kind == "helps" and found.details[1].startswith("Against first-pass:max-thinking=320")
    assert ("thinking may explain the gain" in found.details[1]) == in_doubt


def test_without_a_first_pass_two_sweeps_are_compared():
    found = build_report(make_run({"sweep:sweeps=1": [0, 0, 1] * 10, "sweep": [1, 0, 1] * 10})).verdict
    assert (found.kind, found.comparison.a, found.comparison.b) == ("helps", "sweep", "sweep:sweeps=1")


def test_an_outage_on_one_side_is_not_a_finding():
    assert (
        verdict(["transient"] * 8 + [1] * 12, [1] * 20).headline
        == "No verdict: faults explain the difference"
    )
    assert verdict(["transient"] * 2 + [0] * 18, [1] * 20).kind == "helps"


def partial_credit_report(metric):
    """Exact match is near zero throughout, while F1 shows a gain."""

    def answers(f1):
        return [{"scores": {"em": float(n == 0), "f1": 1 if n == 0 else f1 + n % 3 / 10}} for n in range(48)]

    run = make_run({"first-pass": answers(0.2), "trace-as-state": answers(0.4)}, metrics=("em", "f1"))
    return build_report(replace(run, main_metric=metric))


def test_the_advice_follows_the_main_metric_and_names_a_disagreement():
    report = partial_credit_report("f1")
    assert (report.verdict.kind, report.choice.strategy) == ("helps", "trace-as-state")
    assert "The metrics disagree. By exact match" in " ".join(report.verdict.details)
    assert scores_table(report).header[2:4] == ["F1", "exact match"]


def test_at_the_floor_nothing_is_recommended_and_a_usable_metric_is_named():
    report = partial_credit_report("em")
    assert (report.verdict.kind, report.choice.kind, report.choice.flags) == ("floor", "none", None)
    assert report.verdict.details[1].endswith("cannot tell them apart. Try --metric f1.")


def test_at_the_ceiling_nothing_is_recommended_unless_the_conditions_still_differ():
    report = build_report(make_run({"first-pass": [1] * 97 + [0] * 3, "trace-as-state": [1] * 100}))
    assert (report.verdict.kind, report.choice.kind) == ("ceiling", "none")
    assert verdict([1] * 185 + [0] * 15, [1] * 200).kind == "helps"


def test_the_recommendation_names_a_metric_that_leads_elsewhere():
    def answers(f1):
        return [{"scores": {"em": n % 2, "f1": n % 2 or f1}} for n in range(60)]

    run = make_run({"first-pass": answers(0.1), "trace-as-state": answers(0.8)}, metrics=("f1", "em"))
    assert "exact match would lead to first-pass" in build_report(run).choice.details[1]


def test_cut_answers_stand_beside_the_score_with_a_warning_if_they_explain_a_gap():
    outcomes = {"first-pass": ["unfinished"] * 8 + ["filtered"] + [1] * 11, "trace-as-state": [1] * 20}
    report = build_report(make_run(outcomes))
    assert scores_table(report).rows[0][-2:] == ["8", "1 filtered"]
    assert "Warning: 45% of first-pass's answers failed or were cut" in report.verdict.details[-2]
    assert "Warning" not in " ".join(verdict(["unfinished"] + [0] * 19, [1] * 20).details)
