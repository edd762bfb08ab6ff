import re
from collections import Counter
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reread.benchmarks.state_traces import TIERS, Shape, source_trace
from reread.benchmarks.statebench import (
    BENCHMARK,
    FILLER_KINDS,
    FORMATS,
    Style,
    generate_statebench,
    shape_for_tokens,
)
from reread.errors import InputError
from reread.models.tokens import estimate_text
from reread.support.rows import write_rows
from tests.benchmarks.interpreter import parse, states
from tests.benchmarks.loading import PROMPTS, load, write_jsonl

GOLD = {"a": "3", "b": "7", "TMP": "3"}
CODE = Style()
SHAPES = st.builds(
    Shape, st.integers(3, 90), st.integers(2, 26), st.integers(2, 100), st.none() | st.integers(0, 100)
)
STYLES = st.builds(
    Style, st.sampled_from(FORMATS), st.sampled_from([0, 0.25, 0.9]), st.sampled_from(FILLER_KINDS)
)


def rows(*shapes, style=CODE, problems=1, seed=0):
    return list(generate_statebench(shapes, style, problems, seed, PROMPTS))


@given(SHAPES, STYLES, st.integers(0, 999))
def test_twins_line_up_and_their_text_gives_their_completions(shape, style, seed):
    made = rows(shape, style=style, seed=seed)
    assert tuple(row["complexity"] for row in made) == TIERS
    assert len({row["source_example_id"] for row in made}) == 1
    programs = [parse(row) for row in made]
    assert len({tuple(step["to"] for step in statements) for statements, _ in programs}) == 1
    immutable, overwrite, increment, copy = histories = [list(states(*program)) for program in programs]
    assert overwrite == increment == copy
    assert all(state == copy[shape.registers] for state in immutable[shape.registers :])
    for row, history in zip(made, histories, strict=True):
        assert dict(re.findall(r"(\w+) \?= (\w+);", row["completion"])) == history[-1]
        assert len(history) == row["num_assignments"] == shape.length + shape.registers + 1
        assert (
            len(set(row["choices"])) == 5 and row["choices"][row["correct_choice_index"]] == row["completion"]
        )
    kinds = [{kind for step in statements for kind in step} - {"to"} for statements, _ in programs]
    assert kinds == [{"value"}, {"value"}, {"value", "more"}, {"value", "of"}]


@given(SHAPES, st.integers(0, 999))
def test_the_source_is_balanced_swaps_and_constants_that_change_something(shape, seed):
    trace = source_trace(shape, Random(seed))
    state, uses, constants = trace.start(), Counter(dict.fromkeys(range(shape.registers), 0)), 0
    assert len(set(state[:-1])) == min(shape.registers, shape.values)
    for target, source, amount in trace.updates:
        if source is None:
            constants += 1
            assert amount != state[target] and (
                amount not in state[:-1] or len(set(state[:-1])) == shape.values
            )
        elif target != shape.registers:
            uses[target] += 1
            assert max(uses.values()) - min(uses.values()) <= 1
        state[target] = amount if source is None else state[source]
    assert shape.constants is None or constants == min(shape.constants, shape.length - 3)
    assert uses.total() == 2 * ((shape.length - constants) // 3)


def test_the_longest_trace_ends_as_its_text_says():
    row = rows(Shape(64_000, 16, 100))[-1]
    *_, ending = states(*parse(row))
    assert dict(re.findall(r"(\w+) \?= (\w+);", row["completion"])) == ending
    assert row["prefix"].count("\n") == 2 and row["max_dependency_length"] > 1000


def test_filler_takes_its_share_on_the_same_lines_of_every_twin():
    made = rows(Shape(25, 4, 100), style=Style(filler=0.75))
    [filler] = {
        tuple(line if line[0] == "/" else "" for line in row["prefix"].split("\n")[2:]) for row in made
    }
    assert (len(filler), filler.count("")) == (120, 30)
    assert [row["completion"] for row in made] == [row["completion"] for row in rows(Shape(25, 4, 100))]


@pytest.mark.parametrize("format", FORMATS)
def test_a_length_is_fitted_to_tokens(format):
    shape = shape_for_tokens(8192, Shape(3, 4, 100), Style(format), PROMPTS, pytest.fail)
    assert 7400 < max(estimate_text(row["prefix"]) for row in rows(shape, style=Style(format))) <= 8192


def test_too_many_tokens_for_the_longest_trace_gives_a_warning():
    warnings = []
    assert shape_for_tokens(1 << 20, Shape(3, 4, 100), CODE, PROMPTS, warnings.append).length == 64_000
    assert "`filler`" in warnings[0]


def test_a_limit_is_spread_over_tiers_and_lengths(tmp_path):
    made = sorted(
        rows(Shape(8, 4, 100), Shape(32, 4, 100), problems=3), key=lambda row: row["num_assignments"]
    )
    examples = load("statebench", write_jsonl(tmp_path / "s.jsonl", made), limit=8)
    assert {(e.subset, e.facets["length"]) for e in examples} == {
        (tier, n) for tier in TIERS for n in (8, 32)
    }
    assert len({example.facets["source_example_id"] for example in examples}) == 2


def test_a_published_folder_gives_its_rendered_test_split(tmp_path):
    row = {
        "source_example_id": "s1",
        "prefix": "Header.\n\na <- 3; b <- 7; TMP <- 1; TMP <- a;",
        "completion": "a ?= 3; b ?= 7; TMP ?= 3;",
        "complexity": "periodic",
        "num_assignments": 4,
        "token_length": 3000,
    }
    write_jsonl(tmp_path / "canonical" / "test.jsonl", [{"example_id": "no text here"}])
    for split in ("test", "train"):
        write_jsonl(tmp_path / "rendered" / "integer-code-modular--periodic" / f"{split}.jsonl", [row])
    [example] = load("statebench", tmp_path)
    assert (example.gold, example.facets["length"], example.facets["bin"]) == (GOLD, 1, "4K")
    assert example.problem.context == row["prefix"] + "\n\n"
    assert example.problem.closing.endswith("\nANSWER: a ?= <value>; b ?= <value>; TMP ?= <value>;")


def test_a_folder_staged_for_the_hub_gives_its_test_splits(tmp_path):
    rows = generate_statebench([Shape(8, 2, 10)], Style(), 1, 0, PROMPTS)
    splits = ("test__tokens_0_100k", "test__tokens_1m_plus", "train__tokens_0_100k", "validation")
    write_rows(tmp_path / "data/canonical/test-00000-of-00001.parquet", [{"example_id": "no text here"}])
    for split, row in zip(splits, rows, strict=True):
        write_rows(tmp_path / f"data/integer-code/{split}-00000-of-00001.parquet", [row])
    for folder in (tmp_path, tmp_path / "data", tmp_path / "data/integer-code"):
        assert [example.subset for example in load("statebench", folder)] == ["r-trivial", "aperiodic"]
    with pytest.raises(InputError, match="needs `data`"):
        load("statebench")


@pytest.mark.parametrize(
    ("reply", "right", "lenient", "malformed"),
    [
        ("a = 1\nANSWER: a ?= 3; b ?= 7; TMP ?= 3;", 3, 3, False),
        ("**Answer:** `a = 3`, b: 7, TMP=3.\nDone: yes", 3, 3, False),
        ("ANSWER: a ?= 1\nANSWER: a ?= 3; b ?= 8\nANSWER: none", 1, 1, False),
        ("a = 9\na = 3; b = 7; TMP = 3", 3, 3, False),
        ("ANSWER: a ?= 03; b ?= -7; tmp ?= 3;", 0, 2, False),
        ("ANSWER: a ?= 3.5; b ?= 77; TMP ?= 3;", 1, 1, False),
        ("ANSWER:\na = 3\nb = 7\nTMP = 3", 0, 3, True),
        ("ANSWER: a ?= <value>; b ?= <value>;", 0, 0, True),
        ("I lost count.", 0, 0, True),
        (None, 0, 0, False),
    ],
)
def test_scores(reply, right, lenient, malformed):
    score = BENCHMARK.score(reply, GOLD)
    assert score.values == {"state": right == 3, "register": right / 3}
    assert score.lenient == {"state": lenient == 3, "register": lenient / 3}
    assert score.malformed == malformed


def test_the_vote_is_by_register():
    replies = [f"ANSWER: a ?= {a}; b ?= {b}; TMP ?= {t};" for a, b, t in ("073", "303", "370")]
    assert BENCHMARK.score(BENCHMARK.vote([None, *replies]), GOLD).values["state"] == 1
    assert BENCHMARK.vote([None, "lost"]) is None
    assert BENCHMARK.answer_key("ANSWER: b = 7, a = 3") == BENCHMARK.answer_key("a ?= 3; b ?= 7;")
