"""Fresh GraphWalks problems, with the published structure and columns."""

import hashlib
from collections.abc import Iterator
from random import Random
from typing import Any

from reread.benchmarks.graphwalks import EDGE_TOKENS, OPERATION, SUBSETS, estimate_tokens
from reread.benchmarks.rows import GENERATED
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


def generate_graphwalks(tokens: int, problems: int, seed: int, prompts: Prompts) -> Iterator[dict[str, Any]]:
    """BFS and Parents problems in turn. Asking for more leaves the earlier ones as they were."""
    head = f"{prompts['graphwalks_introduction']}\n{_EDGES_MARKER}"
    closing = prompts["graphwalks_closing"]
    edges = max(20, (tokens - estimate_tokens(head + closing + prompts["graphwalks_bfs"])) / EDGE_TOKENS)
    for number in range(problems):
        random = Random(f"graphwalks {seed} {tokens} {number}")
        subset = SUBSETS[number % 2]
        degree = random.randint(2, 5)
        size = round(edges / degree)
        graph = [random.choices(range(size), k=degree) for _ in range(size)]
        names = [hashlib.md5(b"%d" % node, usedforsecurity=False).hexdigest()[:10] for node in range(size)]
        node = random.randrange(size)
        if subset == "bfs":
            levels = nodes_at_depth(graph, node)
            # At most one step past the last node, so that a small graph's golds are not mostly empty.
            depth = random.randint(1, min(_MAX_DEPTH, len(levels) - 1))
            gold, operation = levels[depth], fill(prompts["graphwalks_bfs"], node=names[node], depth=depth)
        else:
            gold, operation = parents(graph, node), fill(prompts["graphwalks_parents"], node=names[node])
        lines = "\n".join(
            f"{names[a]} -> {names[b]}" for a, successors in enumerate(graph) for b in successors
        )
        prompt = f"{head}{lines}\n\n\n{OPERATION}\n{operation}\n\n{closing}\n"
        yield {
            "prompt": prompt,
            "answer_nodes": [names[node] for node in sorted(gold)],
            "prompt_chars": len(prompt),
            "problem_type": subset,
            "date_added": GENERATED,
        }
