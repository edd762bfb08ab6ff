"""GraphWalks: search a long edge list. Prompts and scores follow the paper's Appendices B and C.

Generated problems have the published structure and columns.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from random import Random
from typing import Any

from reread.benchmarks.base import GENERATED, WORDS, Benchmark, Example, Score, Selection, example_id
from reread.benchmarks.lengths import K, bin_nearest, parse_bin, parse_tokens
from reread.errors import InputError
from reread.method.problem import Problem
from reread.prompts import Prompts, fill
from reread.support.rows import Row

SHORT_FILE, LONG_FILE = "graphwalks_128k_and_shorter.parquet", "graphwalks_256k_to_1mil.parquet"
PUBLISHED_BINS = ("1K", "2K", "4K", "8K", "16K", "32K", "64K", "128K", "256K", "1M")
SUBSETS = ("bfs", "parents")
OPERATION = "Operation:"

PROSE_CHARS_PER_TOKEN = 4

_TERMINAL_LINE = re.compile(r"Final Answer:\s*\[([^\[\]]*)\]")
_ANY_LIST = re.compile(r"\[([^\[\]]*)\]")
_LABEL = re.compile(r"final[ _]answer[\s*_`]*[:：][\s*_`]*", re.IGNORECASE)
Graph = list[list[int]]
"""The successors of each node, with self loops and repeats."""

_EDGES_MARKER = "Here is the graph to operate on:\nThe graph has the following edges:\n"
_MAX_DEPTH = 10  # as in the published 256K bin


def edge_size(words: int) -> tuple[float, float]:
    """The characters and tokens of one edge, if each name has this many words. With 0, names are hexadecimal.

    The published 256K rows have about 437,000 characters and 257,600 DeepSeek V4 tokens. The figures for
    words were measured with SmolLM3's tokenizer.
    """
    return (3 + 10.6 * words, 0.9 + 3.1 * words) if words else (25, 14.7)


def estimate_tokens(prompt: str, words: int = 0) -> float:
    chars, tokens = edge_size(words)
    edges = prompt.count(" -> ")
    return edges * tokens + max(0, len(prompt) - edges * chars) / PROSE_CHARS_PER_TOKEN


class GraphWalks(Benchmark):
    name = "graphwalks"
    metrics = ("em", "f1")
    main_metric = "f1"  # as in the official grader
    published = ("openai/graphwalks", "be6cc6ecf9b4d495b07d1ff53d2a16598e90fed7")

    def checked(self, selection: Selection) -> Selection:
        super().checked(selection)
        return selection if selection.data or selection.bins else replace(selection, bins=("256K",))

    def published_files(self, selection: Selection) -> list[str]:
        bins = [parse_bin(name) for name in selection.bins]
        if missing := [name for name in bins if name not in PUBLISHED_BINS]:
            raise InputError(
                f"The published GraphWalks has no {missing[0]} bin. Choose from {', '.join(PUBLISHED_BINS)}, "
                "or make problems of that length with `reread generate graphwalks`."
            )
        return sorted({SHORT_FILE if parse_tokens(name) <= 128 * K else LONG_FILE for name in bins})

    def example(self, row: Row, prompts: Prompts) -> Example:
        prompt, subset = row.need("prompt", str), row.need("problem_type", str)
        nodes = row.need("answer_nodes", list)
        if subset not in SUBSETS:
            raise row.error(f"'problem_type' must be bfs or parents, not {subset!r:.60}.")
        if not all(isinstance(node, str) for node in nodes):
            raise row.error("'answer_nodes' must be a list of strings.")
        # The worked examples have operations too.
        context, marker, operation = prompt.rpartition(OPERATION)
        if not marker:
            raise row.error(f"the prompt has no {OPERATION!r} line, which is where its question starts.")
        gold = set(nodes)
        in_words = re.match(r"(?![a-f]{10})[a-z_]+\b", context.rpartition(" -> ")[2])
        tokens = estimate_tokens(prompt, in_words[0].count("_") + 1 if in_words else 0)
        facets: dict[str, object] = {"bin": bin_nearest(tokens)}
        if subset == "parents":
            # Copies from before the 2026-02-27 erratum count a node with a self loop as its own parent.
            if target := re.search(r"parents of node (\w+)", operation):
                gold.discard(target[1])
            facets["parents"] = len(gold)
        elif depth := re.search(r"depth (\d{1,9})", operation):
            facets["depth"] = int(depth[1])
        system = prompts["graphwalks_system"]
        problem = Problem(
            context,
            marker + operation,
            system=({"role": "system", "content": system},) if system else (),
            closing=prompts["graphwalks_format"],
            preamble="graphwalks_preamble",
        )
        return Example(example_id(subset, prompt), subset, problem, sorted(gold), facets)

    def score(self, answer: str | None, gold: Sequence[str]) -> Score:
        strict, lenient = (_compare(nodes, gold) for nodes in (self.answer_key(answer), _any_nodes(answer)))
        return self.make_score(answer, strict, lenient)

    def vote(self, answers: Sequence[str | None]) -> str | None:
        sets = [nodes for answer in answers if (nodes := self.answer_key(answer)) is not None]
        if not sets:
            return None  # An empty list would score as right when the reference is empty.
        votes = Counter(node for nodes in sets for node in nodes)
        kept = sorted(node for node, count in votes.items() if 2 * count > len(answers))
        return f"Final Answer: [{', '.join(kept)}]"

    def answer_key(self, answer: str | None) -> frozenset[str] | None:
        match = _TERMINAL_LINE.fullmatch((answer or "").rstrip().rpartition("\n")[2].strip())
        return frozenset(filter(None, map(str.strip, match[1].split(",")))) if match else None


def _any_nodes(answer: str | None) -> frozenset[str] | None:
    """The nodes after the last `Final Answer:`, in any case or markup, or else those of the last list."""
    *labelled, rest = _LABEL.split(answer or "")
    if lists := _ANY_LIST.findall(rest):
        listed = lists[0] if labelled else lists[-1]
    elif labelled and re.search(r"\w", line := rest.partition("\n")[0]):
        listed = line
    else:
        return None
    return frozenset(re.findall(r"[\w-]+", listed))


def _compare(nodes: frozenset[str] | None, gold: Sequence[str]) -> tuple[float, float] | None:
    if nodes is None:
        return None
    wanted = set(gold)
    return (1, 1) if nodes == wanted else (0, 2 * len(nodes & wanted) / (len(nodes) + len(wanted)))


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


BENCHMARK = GraphWalks()
