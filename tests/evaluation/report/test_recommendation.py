import pytest

from reread.evaluation.report import build_report
from reread.evaluation.report.tables import agreement_table
from reread.models.usage import Price
from tests.evaluation.report.runs import condition, make_run

CHEAP = "trace-as-state:traces=1"
CLOSE_RUN = {
    "first-pass": [1] * 20 + [0] * 40,
    "trace-as-state": [1] * 50 + [0] * 10,
    CHEAP: [0, 0] + [1] * 49 + [0] * 9,
}


def choose(outcomes, **options):
    return build_report(make_run(outcomes, **options)).choice


def test_the_cheapest_setting_that_cannot_be_told_from_the_best_is_recommended():
    choice = choose(CLOSE_RUN)
    assert (choice.kind, choice.best, choice.strategy) == ("recommended", "trace-as-state", CHEAP)
    assert choice.flags == "--strategy trace-as-state --traces 1"
    assert "points worse" in choice.details[0] and "other problems" in choice.details[1]


def test_the_best_is_recommended_when_all_that_is_cheaper_is_worse():
    assert choose(CLOSE_RUN | {CHEAP: [1] * 35 + [0] * 25}).strategy == "trace-as-state"


def test_a_single_pass_is_recommended_when_rereading_adds_nothing():
    assert choose({"trace-as-state": [1, 0] * 20, "first-pass": [1, 0] * 20}).strategy == "first-pass"


@pytest.mark.parametrize("price", [None, Price(0, 0)])
def test_without_prices_tokens_are_compared(price):
    choice = choose(CLOSE_RUN, price=price)
    assert (choice.priced, choice.strategy) == (False, CHEAP) and "3,000 tokens" in choice.details[0]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([0] * 5, [1] * 5),
        ([1, 0] * 6, [1, 0] * 6),  # an interval without width proves nothing
        ([1, 0, 0, 1] * 5, [0, 1, 1, 1] * 5),
        ([0] * 20, [1] * 4 + [0] * 16),
    ],
)
def test_too_few_problems_give_a_number_and_no_flags(first, second):
    choice = choose({"first-pass": first, "trace-as-state": second})
    assert (choice.kind, choice.flags) == ("too-few", None)
    assert choice.problems_needed > len(first) and f"About {choice.problems_needed}" in choice.details[0]


def test_what_a_user_cannot_run_is_never_the_best():
    choice = choose(CLOSE_RUN | {"oracle": [1] * 60, "ledger": [1] * 60})
    assert (choice.best, choice.strategy) == ("trace-as-state", CHEAP)


@pytest.mark.parametrize(
    ("second", "reason"),
    [
        ([1] * 39 + [None], "partial"),
        ([0] * 40, "any problem right"),
        (["overlong"] * 40, "failures"),
        (["malformed"] * 40, "needs two"),
    ],
)
def test_some_runs_recommend_nothing(second, reason):
    choice = choose({"first-pass": [0] * 40, "trace-as-state": second})
    assert choice.kind == "none" and reason in choice.details[0]


def test_flags_are_quoted_for_a_shell():
    setting = condition(CHEAP, flags=("--trace-model", "local:my model; rm.gguf"))
    assert choose(CLOSE_RUN, conditions=[setting]).flags == "--trace-model 'local:my model; rm.gguf'"


def test_stopping_on_agreement_shows_its_cost_in_accuracy():
    label = "trace-as-state:agree=3"
    skips = [
        {"scores": {"em": right}, "stopped_early": True, "standalone_cost": 0.006} for right in (1, 1, 1, 0)
    ]
    run = make_run(
        {"trace-as-state": [1] * 8, label: [*skips, 1, 1, 1, 1]},
        conditions=[condition(label, always_rereads="trace-as-state")],
    )
    [found] = build_report(run).agreement
    assert (found.skipped, found.wrong_when_skipped, found.delta) == (50, 25, -12.5)
    assert found.saving == pytest.approx(25)


def test_stopping_on_agreement_is_shown_without_the_setting_that_always_rereads():
    skips = [{"scores": {"em": right}, "stopped_early": True} for right in (1, 0)]
    report = build_report(make_run({"first-pass": [1] * 4, "trace-as-state": [*skips, 1, 1]}))
    table = agreement_table(report)
    assert table.rows == [["trace-as-state", "not run", "50%", "50%", "", ""]] and "agree=off" in table.note


def test_a_setting_left_from_a_smaller_run_is_never_the_best():
    choice = choose(CLOSE_RUN | {"re2": [1] * 5 + [[]] * 55})
    assert (choice.best, choice.strategy, choice.options[-1].excluded) == (
        "trace-as-state",
        CHEAP,
        "on fewer problems",
    )
