import re

import pytest

from reread.benchmarks.base import Selection, find_benchmark
from reread.benchmarks.links import PEOPLE, generate_links
from reread.errors import InputError
from reread.models.tokens import estimate_text
from reread.prompts import load_prompts
from reread.support.rows import write_rows

LINKS = find_benchmark("links")
GOLD = {"answer": "Olga", "support": [3, 40], "passages": 50}


def generate(tokens=2000, problems=6, seed=0):
    return list(generate_links(tokens, problems, seed, load_prompts()))


def load(tmp_path, rows):
    write_rows(tmp_path / "links.jsonl", rows)
    return list(LINKS.load(Selection(data=tmp_path / "links.jsonl"), load_prompts(), print))


def solve(text, question):
    """Follow the links by their words alone, and return the answer and the lines that were used."""
    lines, used, keys = text.splitlines(), [], []
    for code in re.findall(r"[KT]\d+", question):
        [index] = [index for index, line in enumerate(lines) if re.search(rf"{code}\b", line)]
        used.append(index + 1)
        keys.append(re.search(r"(?<=he )[A-Z][\w-]+ [a-z]+|\b\d\d? [A-Z][a-z]+", lines[index])[0])
    [(index, person)] = [
        (index, person)
        for index, line in enumerate(lines)
        if all(re.search(rf"\b{key}\b", line) for key in keys)
        for person in set(PEOPLE) & set(re.findall(r"\w+", line))
    ]
    return person, sorted([*used, index + 1])


@pytest.mark.parametrize("tokens", [250, 2000, 30_000])
def test_each_problem_has_one_answer_and_its_facts_lie_far_apart(tokens):
    for row in generate(tokens):
        assert solve(row["text"], row["question"]) == (row["answer"], row["support"])
        gaps = [later - earlier for earlier, later in zip(row["support"], row["support"][1:], strict=False)]
        assert min(gaps) >= row["text"].count("\n") // 5
        assert 0.75 < estimate_text(row["text"]) / tokens < 1.3


def test_a_seed_gives_the_same_problems_and_the_order_of_the_facts_varies():
    assert generate(problems=4) == generate()[:4] != generate(problems=4, seed=1)
    rows = generate(250, 20)
    answer_first = {row["answer"] in row["text"].splitlines()[row["support"][0] - 1] for row in rows}
    assert answer_first == {True, False}


def test_a_line_is_a_numbered_passage(tmp_path):
    rows = generate(problems=2)
    for row, example in zip(rows, load(tmp_path, rows), strict=True):
        assert example.gold["support"] == row["support"]
        line = row["support"][0]
        assert f"[#{line}] {row['text'].splitlines()[line - 1]}\n" in example.problem.context


@pytest.mark.parametrize("change", [{"support": [9999]}, {"support": []}, {"answer": "Nobody"}])
def test_a_wrong_row_is_refused(tmp_path, change):
    with pytest.raises(InputError, match=f"line 1: '{next(iter(change))}' must"):
        load(tmp_path, [generate()[0] | change])


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("Olga [#3][#40]", (1, 1, 1)),
        ("It is olga [#3-6] [#999]", (1, 0.25, 0.5)),
        ("Olga", (1, 0, 0)),
        ("Olga or Ivan [#40]", (0, 1, 0.5)),
        (None, (0, 0, 0)),
    ],
)
def test_the_answer_and_its_citations_are_scored_apart(answer, expected):
    assert tuple(LINKS.score(answer, GOLD).values.values()) == expected
