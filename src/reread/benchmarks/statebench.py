"""StateBench: give the final value of every register after a long run of updates.

Generated problems have the published fields, and are written as code, spreadsheet edits or prose.
"""

import re
import string
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

from reread.benchmarks.base import WORDS, Benchmark, Example, Score, Selection, data_files, example_id
from reread.benchmarks.lengths import bin_above
from reread.benchmarks.state_traces import MAX_LENGTH, TIERS, Assignment, Shape, Trace, source_trace, twins
from reread.documents.read_context import Warn
from reread.errors import InputError
from reread.method.problem import Problem
from reread.models.tokens import estimate_text
from reread.prompts import Prompts, fill
from reread.support.rows import Row

_PAIR = re.compile(r"\b(\w+)[ \t]*(?:\?=|=|:)[ \t]*(-?\w+(?:\.\d+)?)")
_LOOSE_PAIR = re.compile(r"""\b(\w+)["']?[ \t]*(?:\?=|==?|:|<-|\||\bis\b)[ \t]*["'<]?(-?\w+(?:\.\d+)?)""")
_MARKER = re.compile(r"answer[ \t]*:", re.IGNORECASE)
_MARKUP = str.maketrans("", "", "*`")
_CHOICES = 5
# The names of the ordinary registers, and of the scratch register.
_REGISTERS: dict[str, tuple[Sequence[str], str]] = {
    "code": (string.ascii_lowercase, "TMP"),
    "spreadsheet": ([f"A{row}" for row in range(1, 27)], "Z1"),
    "holders": (WORDS["things"], "token"),
}
FORMATS = tuple(_REGISTERS)
FILLER_KINDS = ("easy", "medium", "hard")
MAX_FILLER = 0.95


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
        template = " ".join(f"{name} ?= <value>;" for name in gold)
        problem = Problem(
            program + "\n\n",
            fill(prompts["statebench_question"], names=", ".join(gold)),
            closing=fill(prompts["statebench_format"], template=template),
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


@dataclass(frozen=True)
class Style:
    format: str = "code"
    filler: float = 0.0  # the share of lines that change nothing
    filler_kind: str = "hard"

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise InputError(f"`format` must be one of {', '.join(FORMATS)}, not {self.format!r}.")
        if self.filler_kind not in FILLER_KINDS:
            raise InputError(
                f"`filler_kind` must be one of {', '.join(FILLER_KINDS)}, not {self.filler_kind!r}."
            )
        if not 0 <= self.filler <= MAX_FILLER:
            raise InputError(
                f"`filler` is a share of the lines, from 0 to {MAX_FILLER}, not {self.filler:g}."
            )


class Renderer:
    def __init__(self, style: Style, registers: int, values: int, prompts: Prompts) -> None:
        ordinary, scratch = _REGISTERS[style.format]
        self._people = WORDS["holders"][:values] if style.format == "holders" else []
        if self._people and values > len(WORDS["holders"]):
            raise InputError(
                f"The holders format has {len(WORDS['holders'])} people. Lower `values`, or change `format`."
            )
        self._style, self._values, self._prompts = style, values, prompts
        self._names = [*ordinary[:registers], scratch]
        self._statement = cache(self._write_statement)  # A long trace repeats a few statements.

    def program(self, trace: Trace, filler_seed: str) -> str:
        """Twins rendered with one seed have the same filler on the same lines."""
        lines = [self._statement(assignment) for assignment in (*trace.setup, *trace.updates)]
        header = self._say("header", people=", ".join(self._people))
        if self._style.filler:
            lines = self._with_filler(lines, Random(filler_seed))
        elif self._style.format == "code":
            return f"{header}\n\n{' '.join(lines)}"
        return "\n".join([header, "", *lines])

    def completion(self, state: Sequence[int]) -> str:
        pairs = zip(self._names, state, strict=True)
        return " ".join(f"{name} ?= {self._value(value)};" for name, value in pairs)

    def _say(self, what: str, **values: object) -> str:
        return fill(self._prompts[f"statebench_{self._style.format}_{what}"], **values)

    def _value(self, value: int) -> str:
        return self._people[value] if self._people else str(value)

    def _write_statement(self, assignment: Assignment) -> str:
        target = self._names[assignment.target]
        if assignment.source is None:
            return self._say("write", target=target, value=self._value(assignment.amount))
        if assignment.source == assignment.target:
            return self._say("add", target=target, amount=assignment.amount, values=self._values)
        return self._say("copy", target=target, source=self._names[assignment.source])

    def _with_filler(self, lines: Sequence[str], random: Random) -> list[str]:
        count = round(len(lines) * self._style.filler / (1 - self._style.filler))
        places = set(random.sample(range(len(lines) + count), count))
        template = self._say("remark", text=self._prompts[f"statebench_filler_{self._style.filler_kind}"])
        content, mixed = iter(lines), []
        for place in range(len(lines) + count):
            if place in places:
                stale = Assignment(random.randrange(len(self._names)), None, random.randrange(self._values))
                mixed.append(fill(template, number=place + 1, statement=self._statement(stale)))
            else:
                mixed.append(next(content))
        return mixed


def generate_statebench(
    shapes: Sequence[Shape], style: Style, problems: int, seed: int, prompts: Prompts
) -> Iterator[dict[str, Any]]:
    """Yield a row for each tier of `problems` traces of each shape. The style changes only their wording."""
    renderers = {shape: Renderer(style, shape.registers, shape.values, prompts) for shape in shapes}
    for number in range(problems):
        for shape, renderer in renderers.items():
            identity = f"statebench {seed} {astuple(shape)} {number}"
            random, source_id = Random(identity), example_id("source", identity)
            for tier, trace in twins(source_trace(shape, random)).items():
                ending = trace.ending()
                choices = _choices(ending, shape.values, random)
                yield {
                    "example_id": f"{source_id}-{tier}",
                    "source_example_id": source_id,
                    "instance_id": example_id(f"{source_id}-{tier}", str(astuple(style))),
                    "prefix": renderer.program(trace, filler_seed=f"filler {identity}"),
                    "completion": renderer.completion(ending),
                    "complexity": tier,
                    "formatter": style.format,
                    "num_variables": shape.registers,
                    "num_values": shape.values,
                    "num_assignments": len(trace.setup) + shape.length,
                    "num_extra_assignments": shape.length,
                    "choices": [renderer.completion(state) for state in choices],
                    "correct_choice_index": choices.index(ending),
                    "max_dependency_length": trace.longest_dependency(),
                    "filler_proportion": float(style.filler),
                }


def _choices(ending: list[int], values: int, random: Random) -> list[list[int]]:
    """The true final state among its permutations, or among random states if those are too few."""
    states = [ending]
    while len(states) < _CHOICES:
        state = random.sample(ending, len(ending))
        if state in states:
            state = random.choices(range(values), k=len(ending))
        if state not in states:
            states.append(state)
    return random.sample(states, _CHOICES)


def shape_for_tokens(tokens: int, shape: Shape, style: Style, prompts: Prompts, warn: Warn) -> Shape:
    """Find the length at which the longest tier has about `tokens` tokens, from two trial renderings."""
    renderer = Renderer(style, shape.registers, shape.values, prompts)

    def longest(length: int) -> int:
        traces = twins(source_trace(replace(shape, length=length), Random(0))).values()
        return max(estimate_text(renderer.program(trace, filler_seed="")) for trace in traces)

    short, long = 100, 2100
    base = longest(short)
    rate = max(longest(long) - base, 1) / (long - short)
    length = int(short + (0.97 * tokens - base) / rate)
    if length > MAX_LENGTH:
        warn(
            f"{MAX_LENGTH:,} assignments, the most there can be, make about {base + rate * MAX_LENGTH:,.0f} "
            "tokens. Raise `filler` for longer problems."
        )
    return replace(shape, length=max(3, min(length, MAX_LENGTH)))


BENCHMARK = StateBench()
