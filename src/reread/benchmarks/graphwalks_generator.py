"""Generate GraphWalks problems with the published structure and columns."""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import count
from random import Random
from typing import Any

from reread.benchmarks.base import GENERATED, WORDS
from reread.benchmarks.graphwalks import OPERATION, SUBSETS, edge_size, estimate_tokens
from reread.errors import InputError
from reread.prompts import Prompts, fill

Graph = list[list[int]]
"""The successors of each node, with self loops and repeats."""

_EDGES_MARKER = "Here is the graph to operate on:\nThe graph has the following edges:\n"
_MAX_DEPTH = 10  # as in the published 256K bin


def nodes_at_depth(graph: Graph, start: int) -> list[set[int]]:
    """The nodes at each shortest distance from `start`, up to the first distance that has none."""
    levels, seen = [{start}], {start}
    while levels[-1]:
        levels.append({successor for node in levels[-1] for successor in graph[node]} - seen)
        seen |= levels[-1]
    return levels


def parents(graph: Graph, target: int) -> set[int]:
    return {node for node, successors in enumerate(graph) if target in successors} - {target}


def generate_graphwalks(
    tokens: int, problems: int, seed: int, prompts: Prompts, names: str = "hex"
) -> Iterator[dict[str, Any]]:
    """Yield BFS and Parents problems in turn. Asking for more does not change the earlier ones."""
    if names not in ("hex", "words"):
        raise InputError(f"`names` must be hex or words, not {names!r}.")
    wording = _head(prompts) + prompts["graphwalks_closing"] + prompts["graphwalks_bfs"]
    room = tokens - estimate_tokens(wording)
    for number in range(problems):
        random = Random(f"graphwalks {seed} {tokens} {number}")
        degree = random.randint(2, 5)
        # A graph with more nodes than the word list has words needs names of several words.
        for words in count(1) if names == "words" else [0]:
            size = round(max(20, room / edge_size(words)[1]) / degree)
            if size <= len(WORDS["nodes"]) ** words:
                break
        graph = [random.choices(range(size), k=degree) for _ in range(size)]
        node, depth = random.randrange(size), None
        if SUBSETS[number % 2] == "bfs":
            # The depth goes at most one step past the last node, so that few answers are empty.
            depth = random.randint(1, min(_MAX_DEPTH, len(nodes_at_depth(graph, node)) - 1))
        yield _row(graph, _node_names(size, words, random), node, depth, prompts)


def generate_parents(
    nodes: int, degree: int, answer_sizes: range, problems: int, seed: int, prompts: Prompts
) -> Iterator[dict[str, Any]]:
    """Yield Parents problems of one difficulty, on small graphs without self loops or repeated edges."""
    for number in range(problems):
        random, targets = Random(f"graphwalks parents {seed} {number}"), list[int]()
        while not targets:
            graph = [random.sample([b for b in range(nodes) if b != a], degree) for a in range(nodes)]
            targets = [node for node in range(nodes) if len(parents(graph, node)) in answer_sizes]
        yield _row(graph, _node_names(nodes, 1, random), random.choice(targets), None, prompts)


def _node_names(size: int, words: int, random: Random) -> list[str]:
    if not words:
        return [hashlib.md5(b"%d" % node, usedforsecurity=False).hexdigest()[:10] for node in range(size)]
    base = len(WORDS["nodes"])
    return [
        "_".join(WORDS["nodes"][code // base**place % base] for place in range(words))
        for code in random.sample(range(base**words), size)
    ]


def _head(prompts: Prompts) -> str:
    return f"{prompts['graphwalks_introduction']}\n{_EDGES_MARKER}"


def _row(
    graph: Graph, names: Sequence[str], node: int, depth: int | None, prompts: Prompts
) -> dict[str, Any]:
    """A BFS problem if `depth` is given, and otherwise a Parents problem."""
    subset, gold = ("bfs", nodes_at_depth(graph, node)[depth]) if depth else ("parents", parents(graph, node))
    edges = "\n".join(f"{names[a]} -> {names[b]}" for a, successors in enumerate(graph) for b in successors)
    operation = fill(prompts[f"graphwalks_{subset}"], node=names[node], depth=depth)
    prompt = f"{_head(prompts)}{edges}\n\n\n{OPERATION}\n{operation}\n\n{prompts['graphwalks_closing']}\n"
    return {
        "prompt": prompt,
        "answer_nodes": [names[node] for node in sorted(gold)],
        "prompt_chars": len(prompt),
        "problem_type": subset,
        "date_added": GENERATED,
    }
