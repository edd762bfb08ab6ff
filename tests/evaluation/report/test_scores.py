import tomllib
from dataclasses import replace
from importlib.resources import files

import pytest

from reread.evaluation.records import ProblemFacts
from reread.evaluation.report import build_report
from reread.models.usage import Usage
from tests.evaluation.report.runs import graphwalks_run, make_run, statebench_run


def test_json_has_the_promised_shape():
    found = build_report(
        graphwalks_run({"first-pass": 0.3, "trace-append": 0.4, "trace-as-state": 0.8})
    ).to_json()
    assert {(cell["subset"], cell["metric"]) for cell in found["cells"]} == {
        (subset, metric) for subset in ("bfs", "parents") for metric in ("em", "f1")
    }
    assert len(found["cells"]) == 12
    for cell in found["cells"]:
        assert cell["ci"][0] <= cell["mean"] <= cell["ci"][1] and cell["mean"] > 1
        assert (cell["problems"], cell["failures"], type(cell["ci"])) == (20, 0, list)
    means = {(c["subset"], c["metric"], c["strategy"]): c["mean"] for c in found["cells"]}
    assert len(found["contrasts"]) == 8
    for c in found["contrasts"]:
        a, b = (means[c["subset"], c["metric"], c[side]] for side in "ab")
        assert (c["a"], c["delta"]) == ("trace-as-state", pytest.approx(a - b))
    assert found["usage"]["output"] == 240 * 500


def test_a_failure_scores_zero_and_stays_in_the_denominator():
    malformed = {"failure": "malformed", "scores": {"em": 1.0}, "lenient": {"em": 1.0}}
    [cell] = build_report(make_run({"first-pass": [1, 1, 0, "transient", malformed]})).cells
    assert (cell.mean, cell.lenient, cell.problems, cell.failures) == (40, 60, 5, 2)
    assert cell.failure_kinds == {"transient": 1, "malformed": 1}


def test_repeats_are_averaged_within_a_problem_first():
    [cell] = build_report(make_run({"first-pass": [[1, 1, 1], [0, None, None]]})).cells
    assert (cell.mean, cell.problems, cell.answers, cell.pending) == (50, 2, 4, 2)


def test_a_pair_uses_only_problems_that_both_sides_finished():
    run = make_run(
        {
            "first-pass": [[0, 1], [0, 0], [0, 0]],
            "trace-as-state": [[1, 1], [1, None], [None, None]],
            "re2": [None] * 3,
        }
    )
    report = build_report(run)
    [contrast] = report.contrasts
    assert (report.partial, contrast.delta, contrast.problems, contrast.left_out) == (True, 50, 1, 2)
    assert [cell.strategy for cell in report.cells] == ["first-pass", "trace-as-state"]


def test_a_sweep_pairs_equal_trace_counts_and_makes_curves():
    labels = [
        "first-pass",
        "trace-append:traces=1",
        "trace-append",
        "trace-as-state:traces=1",
        "trace-as-state",
    ]
    report = build_report(make_run({label: [1, 0] for label in [*labels, "trace-as-state:rounds=2"]}))
    assert [(c.a, c.b) for c in report.contrasts if c.b != "first-pass"] == [
        ("trace-as-state:traces=1", "trace-append:traces=1"),
        ("trace-as-state", "trace-append"),
    ]
    assert [curve.name for curve in report.curves] == ["trace-append", "trace-as-state"]
    assert report.curves[1].labels == {0: "first-pass", 1: "trace-as-state:traces=1", 5: "trace-as-state"}


def test_tokens_are_given_by_pass_and_with_the_first_passes_added():
    first, second = build_report(make_run({"first-pass": [1, 0], "trace-as-state": [1, 1]})).usage.passes
    assert (first.cached_input, first.total_cached_input) == (1_600, 1_600)
    assert (second.cached_input, second.missed_input, second.output) == (1_600, 400, 1_000)
    assert (second.total_cached_input, second.total_missed_input, second.total_output) == (
        9_600,
        2_400,
        6_000,
    )
    assert (second.cost_usd, second.total_cost_usd) == pytest.approx((2 * 0.00128, 12 * 0.00128))


def test_cost_per_correct_answer_comes_from_the_cold_cost():
    refused = {
        "failure": "blocked",
        "usage": Usage(),
        "cost": None,
        "standalone_usage": Usage(),
        "standalone_cost": None,
    }
    first, second = build_report(
        make_run({"first-pass": [1, refused], "trace-as-state": [1, 0]})
    ).choice.options
    assert (first.cost_usd, first.cost_per_correct_usd) == pytest.approx((0.001, 0.002))
    assert (second.cost_usd, second.cost_per_correct_usd) == pytest.approx((0.012, 0.024))


def test_one_unknown_cost_makes_the_whole_unknown():
    report = build_report(make_run({"first-pass": [1, {"cost": None, "standalone_cost": None}]}))
    assert report.choice.options[0].cost_usd is None and report.usage.passes[0].cost_usd is None


def test_profiles_use_the_papers_bins():
    facets = [{"depth": d} for d in (1, 2, 3, 10, 14)] + [{"parents": k} for k in (0, 4, 5, 6, 40)]
    problems = [ProblemFacts(f"p{n}", "all", facets=facet) for n, facet in enumerate(facets)]
    run = make_run({"first-pass": [0] * 10, "trace-as-state": [1, 0] * 5}, problems=problems)
    assert [(p.bin, p.problems, p.gain) for p in build_report(run).profiles if p.gain is not None] == [
        *[("1–2", 2, 50), ("3–4", 1, 100), ("9–10", 1, 0), ("11+", 1, 100)],
        *[("0", 1, 0), ("4–5", 2, 50), ("6+", 2, 50)],
    ]


def test_truncated_replies_are_counted_apart_from_wrong_ones():
    problems = [ProblemFacts(f"p{n}", "periodic", facets={"length": 8 if n else 64}) for n in range(6)]
    run = make_run({"first-pass": [0, 1, 0, "unfinished", "unfinished", "filtered"]}, problems=problems)
    assert [(t.length, t.right, t.wrong, t.truncated, t.failed) for t in build_report(run).tiers] == [
        (8, 1, 1, 2, 1),
        (64, 0, 1, 0, 0),
    ]


def test_twins_count_as_one_problem_towards_a_verdict():
    report = build_report(statebench_run(lengths=(512,), sources=5))
    assert (report.verdict.kind, report.verdict.comparison.problems) == ("too-few", 20)


def test_the_papers_figures_stand_beside_its_models_only():
    run = graphwalks_run(
        {"first-pass": 0.3, "trace-append": 0.4, "trace-as-state": 0.8}, size=4, builds=("0813",)
    )
    paper = build_report(run).paper
    figures = {(cell.subset, cell.strategy, cell.metric): cell.mean for cell in paper.cells}
    assert (figures["parents", "first-pass", "em"], figures["parents", "trace-as-state", "em"]) == (
        29.2,
        81.8,
    )
    assert (paper.contrasts[0].subset, paper.contrasts[0].delta, paper.contrasts[0].ci) == (
        "parents",
        38.8,
        (31.6, 46.2),
    )
    differences = {difference.what: difference.here for difference in paper.differences}
    assert differences.items() >= {"Model build": "0813", "Problems": "4", "Repeats": "2"}.items()
    assert {"Prompt wording", "Data revision"} <= differences.keys() and "Length" not in differences

    def named(model):
        found = build_report(replace(run, facts=replace(run.facts, model=model))).paper
        return found and found.model

    assert named("openrouter:z-ai/glm-5.2") == "GLM-5.2"
    assert named("qwen:qwen3.7-max-2026-05-20") == "Qwen 3.7 Max"
    assert named("zai:glm-5.2-air") is named("deepseek:deepseek-v4-flash") is None


def test_the_papers_tokens_stand_beside_ours_for_one_answer():
    [row] = build_report(graphwalks_run({"first-pass": 0.3}, size=4)).paper.tokens
    assert (row.subset, row.here, row.paper) == ("all", [800, 200, 500], [206_766, 51_092, 62_507])
    problems = [ProblemFacts("p", "8needle-512K")]
    run = make_run({"trace-as-state": [1]}, problems=problems, benchmark="mrcr", model="zai:glm-5.2")
    [row] = build_report(run).paper.tokens
    assert (row.subset, row.paper) == ("8needle-512K", [314_916, 81_580, 3296])


def test_a_users_own_questions_are_not_set_beside_the_papers_novel():
    def paper(data):
        return build_report(make_run({"first-pass": [1]}, model="zai:glm-5.2", data_revision=data)).paper

    assert paper("questions.csv (SHA-256 0123)") is None
    assert [cell.mean for cell in paper("probs.txt (SHA-256 0123)").cells] == [43.0]


def test_the_published_tables_agree_with_each_other():
    models = tomllib.loads(files("reread.evaluation.report").joinpath("paper.toml").read_text("utf-8"))[
        "models"
    ]
    subsets = [
        s for model in models.values() for name in ("graphwalks", "mrcr") for s in model[name].values()
    ]
    rows = [
        row
        for subset in subsets
        for row in zip(
            subset["trace-as-state"], subset["trace-append"], subset["state-minus-append"], strict=True
        )
    ]
    assert all(state - append == pytest.approx(delta, abs=0.1) for state, append, (delta, _, _) in rows)
    assert (sum(low > 0 for _, _, (_, low, _) in rows), len(rows)) == (20, 24)  # as Appendix E counts them


@pytest.mark.parametrize("kind", ["judge", "transient"])
def test_a_failed_judge_call_zeroes_only_the_judged_score(kind):
    run = make_run({"first-pass": [{"failure": kind, "scores": {"em": 1.0}}]}, metrics=("judge", "em"))
    assert [(c.metric, c.mean, c.failures) for c in build_report(run).cells] == [
        ("judge", 0, 1),
        ("em", 100, 0),
    ]


def test_none_right_of_eight_is_not_certain():
    [cell] = build_report(make_run({"first-pass": [0] * 8})).cells
    assert cell.ci == pytest.approx((0, 32.4), abs=0.1)


def test_each_method_is_contrasted_with_every_single_pass():
    labels = ["first-pass", "first-pass:max-thinking=320", "trace-as-state", "ledger"]
    contrasts = build_report(make_run({label: [1, 0] for label in labels})).contrasts
    pairs = [(a, b) for a in labels[2:] for b in labels[:2]]
    assert [(c.a, c.b) for c in contrasts] == [*pairs, (labels[1], labels[0])]
