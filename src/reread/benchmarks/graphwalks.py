"""GraphWalks: search a long edge list. Prompts and scores follow the paper's Appendices B and C."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from reread.benchmarks.base import Benchmark, Score
from reread.benchmarks.lengths import K, bin_nearest, parse_bin, parse_tokens
from reread.benchmarks.loading import Example, Selection, example_id
from reread.errors import InputError
from reread.method.problem import Problem
from reread.prompts import Prompts
from reread.support.rows import Row

SHORT_FILE, LONG_FILE = "graphwalks_128k_and_shorter.parquet", "graphwalks_256k_to_1mil.parquet"
PUBLISHED_BINS = ("1K", "2K", "4K", "8K", "16K", "32K", "64K", "128K", "256K", "1M")
SUBSETS = ("bfs", "parents")
OPERATION = "Operation:"

PROSE_CHARS_PER_TOKEN = 4

_TERMINAL_LINE = re.compile(r"Final Answer:\s*\[([^\[\]]*)\]")
_ANY_LIST = re.compile(r"\[([^\[\]]*)\]")
_LABEL = re.compile(r"final[ _]answer[\s*_`]*[:：][\s*_`]*", re.IGNORECASE)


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


BENCHMARK = GraphWalks()
