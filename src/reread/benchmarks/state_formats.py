"""Write a StateBench trace as code, as edits to a spreadsheet, or as things changing hands."""

# ruff: noqa: SIM905  (as literals, the word lists would take a line a word)

import string
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from random import Random

from reread.benchmarks.state_traces import Assignment, Trace
from reread.errors import InputError
from reread.prompts import Prompts, fill

_THINGS = """key lamp map ring book coin flute clock knife scarf bell cup pen rope shell stamp torch vase
    watch whistle basket candle drum feather glove hammer""".split()
_PEOPLE = """Ada Ben Cleo Dev Eli Fay Gus Hana Ivo Jun Kai Lena Milo Nia Omar Pia Quinn Rosa Sam Tara Uma
    Vik Wen Xena Yara Zed Abel Bea Carl Dina Emil Flor Gita Hugo Ines Joel Kira Luis Mei Noor Otto Paz Raul
    Sana Theo Ugo Vera Walt Yuki Zoe Amir Bram Chen Dora Enzo Finn Greta Hal Iris Jana Kofi Lars Mona Nils
    Olga Petra Ravi Suki Tom Ulla Vince Wanda Yusuf Zara Anya Boris Cora Diego Esme Felix Gwen Hiro Ida Jude
    Kemi Leo Maya Ned Oona Priya Rui Sven Tess Umar Viola Will Ximena Yann Zeno Asha""".split()

# The names of the ordinary registers, and of the scratch register.
_REGISTERS: dict[str, tuple[Sequence[str], str]] = {
    "code": (string.ascii_lowercase, "TMP"),
    "spreadsheet": ([f"A{row}" for row in range(1, 27)], "Z1"),
    "holders": (_THINGS, "token"),
}
FORMATS = tuple(_REGISTERS)
FILLER_KINDS = ("easy", "medium", "hard")
MAX_FILLER = 0.95


@dataclass(frozen=True)
class Style:
    format: str = "code"
    filler: float = 0.0  # the share of lines that change nothing
    filler_kind: str = "hard"

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise InputError(f"--format must be one of {', '.join(FORMATS)}, not {self.format!r}.")
        if self.filler_kind not in FILLER_KINDS:
            raise InputError(
                f"--filler-kind must be one of {', '.join(FILLER_KINDS)}, not {self.filler_kind!r}."
            )
        if not 0 <= self.filler <= MAX_FILLER:
            raise InputError(
                f"--filler is a share of the lines, from 0 to {MAX_FILLER}, not {self.filler:g}."
            )


class Renderer:
    def __init__(self, style: Style, registers: int, values: int, prompts: Prompts) -> None:
        ordinary, scratch = _REGISTERS[style.format]
        self._people = _PEOPLE[:values] if style.format == "holders" else []
        if self._people and values > len(_PEOPLE):
            raise InputError(
                f"The holders format has {len(_PEOPLE)} people. Lower --values, or change --format."
            )
        self._style, self._values, self._prompts = style, values, prompts
        self._names = [*ordinary[:registers], scratch]
        self._statement = cache(self._write_statement)  # a long trace has few distinct ones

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
