"""StateBench: give the final value of every register after a long run of updates."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from reread.benchmarks.base import Benchmark, Score, data_files
from reread.benchmarks.lengths import bin_above
from reread.benchmarks.loading import Example, Selection, example_id
from reread.benchmarks.state_traces import TIERS
from reread.errors import InputError
from reread.method.problem import Problem
from reread.models.tokens import estimate_text
from reread.prompts import Prompts, fill
from reread.support.rows import Row

_PAIR = re.compile(r"\b(\w+)[ \t]*(?:\?=|=|:)[ \t]*(-?\w+(?:\.\d+)?)")
_LOOSE_PAIR = re.compile(r"""\b(\w+)["']?[ \t]*(?:\?=|==?|:|<-|\||\bis\b)[ \t]*["'<]?(-?\w+(?:\.\d+)?)""")
_MARKER = re.compile(r"answer[ \t]*:", re.IGNORECASE)
_MARKUP = str.maketrans("", "", "*`")


class StateBench(Benchmark):
    name = "statebench"
    metrics = ("state", "register")
    main_metric = "state"

    def files(self, selection: Selection) -> list[Path]:
        """From a published folder, take only the test splits of the configs that hold rendered text."""
        if selection.data is None:
            raise InputError(
                "statebench needs `data`: a file from `reread generate statebench -o FILE`, "
                "or your copy of the published files, which are gated on the hub."
            )
        files = data_files(selection.data)
        files = [file for file in files if file.parent.name != "canonical"] or files
        # Splits are named like test.jsonl, or test__tokens_0_100k-00000-of-00001.parquet on the hub.
        return [file for file in files if re.match(r"test($|-|__)", file.stem)] or files

    def example(self, row: Row, prompts: Prompts) -> Example:
        program, tier = row.need("prefix", str), row.need("complexity", str)
        gold = dict(_PAIR.findall(row.need("completion", str)))
        if tier not in TIERS:
            raise row.error(f"'complexity' must be one of {', '.join(TIERS)}, not {tier!r:.60}.")
        if not gold:
            raise row.error(
                "'completion' must give final values as `a ?= 3; b ?= 7;`. Use a format that does."
            )
        if row.values.get("num_extra_assignments") is None:
            length = row.need("num_assignments", int) - len(gold)
        else:
            length = row.need("num_extra_assignments", int)
        tokens = row.values.get("token_length")
        facets = {
            "bin": bin_above(tokens if isinstance(tokens, int) else estimate_text(program)),
            "length": length,
            "source_example_id": row.values.get("source_example_id"),
            "registers": row.values.get("num_variables"),
            "format": row.values.get("formatter"),
            "filler": row.values.get("filler_proportion"),
        }
        problem = Problem(
            program + "\n\n",
            fill(prompts["statebench_question"], names=", ".join(gold)),
            closing=fill(
                prompts["statebench_format"], template=" ".join(f"{name} ?= <value>;" for name in gold)
            ),
            preamble="statebench_preamble",
        )
        return Example(example_id(tier, program, *gold), tier, problem, gold, facets)

    def score(self, answer: str | None, gold: Mapping[str, str]) -> Score:
        stated = _stated(answer)
        strict = _compare(stated, gold) if stated.keys() & gold.keys() else None
        # The lenient score forgives case, leading zeros, other signs, and values spread over several lines.
        loose = _LOOSE_PAIR.findall(_MARKER.sub("\n", (answer or "").translate(_MARKUP)))
        return self.make_score(answer, strict, _compare(_folded(loose), _folded(list(gold.items()))))

    def vote(self, answers: Sequence[str | None]) -> str | None:
        """Each register takes the value that most replies give it."""
        votes: dict[str, Counter[str]] = {}
        for answer in answers:
            for name, value in _stated(answer).items():
                votes.setdefault(name, Counter())[value] += 1
        pairs = (f"{name} ?= {values.most_common(1)[0][0]};" for name, values in votes.items())
        return f"ANSWER: {' '.join(pairs)}" if votes else None

    def answer_key(self, answer: str | None) -> frozenset[tuple[str, str]] | None:
        return frozenset(_stated(answer).items()) or None


def _stated(answer: str | None) -> dict[str, str]:
    """The pairs on the last `ANSWER:` line that has any. If no line has that marker, any line counts."""
    lines = (answer or "").translate(_MARKUP).splitlines()
    marked = [_MARKER.split(line)[-1] for line in lines if _MARKER.search(line)]
    return next((dict(pairs) for line in reversed(marked or lines) if (pairs := _PAIR.findall(line))), {})


def _folded(pairs: Sequence[tuple[str, str]]) -> dict[str, str]:
    return {name.casefold(): value.casefold().lstrip("0") for name, value in pairs}


def _compare(stated: Mapping[str, str], gold: Mapping[str, str]) -> tuple[float, float]:
    right = sum(stated.get(name) == value for name, value in gold.items())
    return right == len(gold), right / len(gold)


BENCHMARK = StateBench()
