"""What every benchmark gives the runner: examples, a scorer and a vote."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from reread.method.problem import Problem
from reread.prompts import Prompts

Warn = Callable[[str], None]


@dataclass(frozen=True)
class Example:
    """One problem with its reference answer. `gold` and `facets` are JSON values.

    `id` holds a hash of the context and the question, so a limit, a new row or a corrected `gold`
    leaves it alone, and so does our own wording. It is unique within one load.

    The facets are `bin` (a length such as `256K`; not for `qa`), and:
    - graphwalks: `depth` (bfs) or `parents` (the size of the gold set)
    - mrcr: `needles`
    - statebench: `length` (assignments after initialisation), `source_example_id`, `registers`,
      `format`, `filler`
    - qa: `document`, `row`
    """

    id: str
    subset: str
    problem: Problem
    gold: Any
    facets: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Selection:
    """Which examples to load. An empty tuple is all of a file, or the paper's choice from the hub."""

    data: Path | None = None
    bins: tuple[str, ...] = ()  # lengths in tokens, such as `256K`
    subsets: tuple[str, ...] = ()
    needles: tuple[int, ...] = ()
    limit: int | None = None  # in all, spread evenly over the subsets; a higher limit only adds examples


@dataclass(frozen=True)
class Score:
    """From 0 to 1 for each metric. `lenient` forgives the format, and is never below `values`."""

    values: Mapping[str, float]
    lenient: Mapping[str, float]
    malformed: bool = False  # there was a reply, but not in the format asked for: `values` are all 0


class Benchmark(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def metrics(self) -> tuple[str, ...]:
        """The keys of a score. The first is the headline."""

    def load(self, selection: Selection, prompts: Prompts, warn: Warn) -> Iterator[Example]:
        """Check every row, then stream the chosen examples. There is at least one, or `InputError`."""

    def revision(self, selection: Selection) -> str:
        """Where the data comes from, for a report: a hub revision, or a file's name and hash."""

    def score(self, answer: str | None, gold: Any) -> Score:
        """Score a visible reply. `None`, for a call that gave no answer, scores 0 and is not malformed."""

    def vote(self, answers: Sequence[str | None]) -> str | None:
        """Majority@k as a reply that `score` reads. Pass all k planned answers, `None` for a failed one."""

    def answer_key(self, answer: str | None) -> Hashable | None:
        """Equal for two replies that give the same answer, and `None` for one that gives none."""
