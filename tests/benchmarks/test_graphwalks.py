import re

import networkx
import pytest

from reread.benchmarks.base import Selection
from reread.benchmarks.graphwalks import (
    BENCHMARK,
    LONG_FILE,
    SHORT_FILE,
    generate_graphwalks,
    generate_parents,
    nodes_at_depth,
    parents,
)
from reread.errors import InputError
from reread.prompts import load_prompts
from tests.benchmarks.loading import PROMPTS, load, read_jsonl, write_jsonl
from tests.helpers import shared_data


def rows(tokens=1024, problems=4, seed=0):
    return list(generate_graphwalks(tokens, problems, seed, PROMPTS))


def parts(prompt):
    """The edges, the operation's node, and its depth if it has one."""
    edges = re.findall(r"(\w+) -> (\w+)", prompt.split("Here is the graph to operate on:")[1])
    operation = prompt.split("Operation:\n")[-1].splitlines()[0]
    depth = re.search(r"depth (\d+)", operation)
    return edges, re.search(r"node (\w+)", operation)[1], depth and int(depth[1])


def by_networkx(prompt):
    edges, node, depth = parts(prompt)
    graph = networkx.DiGraph(edges)
    return networkx.descendants_at_distance(graph, node, depth) if depth else set(graph.pred[node]) - {node}


@pytest.mark.parametrize(("tokens", "problems"), [(1024, 200), (32768, 10)])
def test_generated_golds_agree_with_networkx(tokens, problems):
    made = rows(tokens, problems)
    assert [row["problem_type"] for row in made] == ["bfs", "parents"] * (problems // 2)
    assert all(set(row["answer_nodes"]) == by_networkx(row["prompt"]) for row in made)
    assert sum(not row["answer_nodes"] for row in made) < 0.4 * problems


def test_our_searches_give_the_real_golds():
    for row in read_jsonl(shared_data("graphwalks-rows.jsonl")):
        edges, node, depth = parts(row["prompt"])
        names = list(dict.fromkeys(source for source, _ in edges))
        graph = [[names.index(b) for a, b in edges if a == name] for name in names]
        start = names.index(node)
        found = nodes_at_depth(graph, start)[depth] if depth else parents(graph, start)
        assert {names[node] for node in found} == set(row["answer_nodes"]) == by_networkx(row["prompt"])
        assert row.keys() - {"row_index"} == rows()[0].keys()


def test_real_prompts_keep_their_bytes_and_split_at_the_last_operation():
    path = shared_data("graphwalks-rows.jsonl")
    examples = load("graphwalks", path)
    for example, row in zip(examples, read_jsonl(path), strict=True):
        assert example.problem.context + example.problem.question == row["prompt"]
        assert example.problem.context.count("Operation:") == 4
        assert example.problem.question.startswith("Operation:\n")
        assert example.gold == sorted(row["answer_nodes"])
    assert [e.facets.get("depth", e.facets.get("parents")) for e in examples] == [3, 6, 2, 3]


def test_a_seed_fixes_the_problems_and_more_only_adds():
    assert rows(problems=3) == rows(problems=6)[:3] != rows(problems=3, seed=1)


@pytest.mark.parametrize(("tokens", "name"), [(1024, "1K"), (8192, "8K"), (262144, "256K"), (1 << 20, "1M")])
def test_generated_problems_land_in_their_bin(tmp_path, tokens, name):
    [row] = rows(tokens, 1)
    assert load("graphwalks", write_jsonl(tmp_path / "g.jsonl", [row]))[0].facets["bin"] == name
    assert "\ncfcd208495 -> " in row["prompt"]
    if name == "256K":
        assert len(row["prompt"]) == pytest.approx(437_000, rel=0.03)


@pytest.mark.parametrize(("tokens", "name", "words"), [(1024, "1K", 1), (32768, "32K", 2)])
def test_word_names_are_distinct_and_fill_their_bin(tmp_path, tokens, name, words):
    made = list(generate_graphwalks(tokens, 4, 0, PROMPTS, "words"))
    for row, hexadecimal in zip(made, rows(tokens), strict=True):
        edges = parts(row["prompt"])[0]
        assert set(row["answer_nodes"]) == by_networkx(row["prompt"])
        assert all(re.fullmatch("_".join(["[a-z]+"] * words), source) for source, _ in edges)
        assert len(edges) > 2 * len(parts(hexadecimal["prompt"])[0])
    assert {e.facets["bin"] for e in load("graphwalks", write_jsonl(tmp_path / "g.jsonl", made))} == {name}


def test_parents_problems_have_the_difficulty_asked_for():
    for row in generate_parents(25, 3, range(2, 5), 30, 0, PROMPTS):
        assert len(set(parts(row["prompt"])[0])) == 75 and 2 <= len(row["answer_nodes"]) <= 4
        assert set(row["answer_nodes"]) == by_networkx(row["prompt"])


def test_wording_can_be_replaced_or_removed(tmp_path):
    path = write_jsonl(tmp_path / "g.jsonl", rows())
    usual = load("graphwalks", path)[0]
    changed = load(
        "graphwalks", path, prompts=load_prompts({"graphwalks_system": "", "graphwalks_format": "X"})
    )[0]
    assert usual.problem.system == ({"role": "system", "content": PROMPTS["graphwalks_system"]},)
    assert (changed.problem.system, changed.problem.closing, changed.id) == ((), "X", usual.id)


def test_an_old_copy_does_not_make_a_node_its_own_parent(tmp_path):
    row = {"prompt": "a -> a\nb -> a\nOperation:\nFind the parents of node a.", "problem_type": "parents"}
    assert load("graphwalks", write_jsonl(tmp_path / "g.jsonl", [{**row, "answer_nodes": ["a", "b"]}]))[
        0
    ].gold == ["b"]


def test_the_hub_gives_the_papers_bin_by_default(hub):
    hub.files = {LONG_FILE: rows(1 << 20, 1) + rows(262144, 2), SHORT_FILE: rows(1024, 2) + rows(8192, 2)}
    assert [(e.subset, e.facets["bin"]) for e in load("graphwalks")] == [("bfs", "256K"), ("parents", "256K")]
    assert [e.facets["bin"] for e in load("graphwalks", bins=("8k",))] == ["8K", "8K"]
    commit = "be6cc6ecf9b4d495b07d1ff53d2a16598e90fed7"
    assert hub.asked == [("dataset", "openai/graphwalks", commit, name) for name in (LONG_FILE, SHORT_FILE)]
    assert BENCHMARK.revision(Selection()) == f"openai/graphwalks@{commit}"


def test_hub_trouble_names_the_remedy(hub):
    with pytest.raises(InputError, match="no 512K bin"):
        load("graphwalks", bins=("512K",))
    assert not hub.asked
    with pytest.raises(InputError, match=r"Cannot download openai/graphwalks.*`data`"):
        load("graphwalks")


@pytest.mark.parametrize(
    ("reply", "gold", "strict", "lenient", "malformed"),
    [
        ("Thinking.\nFinal Answer: [b, a, a]", "ab", (1, 1), (1, 1), False),
        ("Final Answer: [a, b]  \r\n\n", "ab", (1, 1), (1, 1), False),
        ("Final Answer: [a, c, d]", "ab", (0, 0.4), (0, 0.4), False),
        ("Final Answer: []", "", (1, 1), (1, 1), False),
        ("Final Answer: []", "a", (0, 0), (0, 0), False),
        ("Final Answer: [a]", "", (0, 0), (0, 0), False),
        ("Final Answer: [a]\nFinal Answer: [b]", "b", (1, 1), (1, 1), False),
        ("Final Answer: ['a', \"b\"]", "ab", (0, 0), (1, 1), False),
        ("no idea", "", (0, 0), (0, 0), True),
        ("Final Answer:", "", (0, 0), (0, 0), True),
        ("Final Answer: [", "", (0, 0), (0, 0), True),
        ("Final Answer: [a]\nHope that helps [1].", "a", (0, 0), (1, 1), True),
        ("**final answer:** `[a]`", "a", (0, 0), (1, 1), True),
        ("Final Answer: a, b", "ab", (0, 0), (1, 1), True),
        ("The parents are [a].", "a", (0, 0), (1, 1), True),
        (None, "", (0, 0), (0, 0), False),
    ],
)
def test_scores(reply, gold, strict, lenient, malformed):
    score = BENCHMARK.score(reply, list(gold))
    assert (score.values["em"], score.values["f1"]) == strict
    assert (score.lenient["em"], score.lenient["f1"]) == lenient
    assert score.malformed == malformed


def test_the_vote_is_by_element_over_all_planned_sets():
    sets = [f"Final Answer: [{nodes}]" for nodes in ("a, b", "a, c", "a, b, c", "b")]
    assert BENCHMARK.vote([*sets, None]) == "Final Answer: [a, b]"
    assert BENCHMARK.vote([*sets[:2], None, "lost", None]) == "Final Answer: []"
    assert BENCHMARK.vote(sets[:2]) == "Final Answer: [a]"
    assert BENCHMARK.vote([None, "lost", None]) is None
