"""Check every row of a benchmark, and stream the examples that the user selected."""

import hashlib
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from reread.benchmarks.lengths import parse_bin
from reread.documents.read_context import Warn
from reread.errors import InputError
from reread.method.problem import Problem

T = TypeVar("T")


@dataclass(frozen=True)
class Example:
    """One problem with its reference answer. `gold` and `facets` are JSON values.

    The id hashes the context and the question, so it survives a new row, a corrected answer or new
    prompts. Facets are properties that the report groups by, such as `bin`, `depth` or `length`.
    """

    id: str
    subset: str
    problem: Problem
    gold: Any
    facets: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Selection:
    """Which examples to load. An empty filter takes all of a file, or the paper's choice from the hub."""

    data: Path | None = None
    bins: tuple[str, ...] = ()  # lengths in tokens, such as `256K`
    subsets: tuple[str, ...] = ()
    needles: tuple[int, ...] = ()
    limit: int | None = None  # It is spread evenly over the subsets, and a higher limit only adds examples.
    document: Path | None = None  # the one document that all of qa's questions are about


class _Match(NamedTuple):
    position: int
    id: str
    subset: str
    size: Hashable


def example_id(label: str, *texts: str) -> str:
    digest = hashlib.sha256()
    for text in texts:
        digest.update(b"%d:" % len(text))
        digest.update(text.encode(errors="surrogatepass"))
    return f"{label}-{digest.hexdigest()[:12]}"


def select(
    read: Callable[[], Iterable[T]], build: Callable[[T], Example], selection: Selection, warn: Warn
) -> Iterator[Example]:
    """Read the rows once to check and choose them, and again to yield them, so that few are in memory."""
    if selection.limit is not None and selection.limit < 1:
        raise InputError(f"`limit` must be at least 1, not {selection.limit}.")
    matches = _find_matches(map(build, read()), selection, warn)
    # A limit then takes evenly from the subsets, and from the lengths within each subset.
    matches = interleave(interleave(matches, lambda m: (m.subset, m.size)), lambda m: m.subset)
    chosen = {match.position: match.id for match in matches[: selection.limit]}
    for position, row in enumerate(read()):
        if position in chosen:
            example, expected = build(row), chosen.pop(position)
            if not expected.startswith(example.id):
                break
            yield replace(example, id=expected)
            if not chosen:
                return
    raise InputError(f"{selection.data} changed while it was being read. Run the command again.")


def _find_matches(examples: Iterable[Example], selection: Selection, warn: Warn) -> list[_Match]:
    found = []
    copies: Counter[str] = Counter()
    bins = [parse_bin(name) for name in selection.bins]
    asked: dict[str, Sequence[Hashable]] = {
        "bin": bins,
        "needles": selection.needles,
        "subset": selection.subsets,
    }
    present: dict[str, dict[Hashable, None]] = {name: {} for name in asked}
    for position, example in enumerate(examples):
        traits = {**example.facets, "subset": example.subset}
        for name, values in present.items():
            values[traits.get(name)] = None
        if all(traits.get(name) in wanted for name, wanted in asked.items() if wanted):
            copies[example.id] += 1
            unique = example.id if copies[example.id] == 1 else f"{example.id}-{copies[example.id]}"
            found.append(_Match(position, unique, example.subset, traits.get("length", traits.get("bin"))))
    source = selection.data or "The published set"
    if not present["subset"]:
        raise InputError(f"{source} holds no problems.")
    for name, wanted in asked.items():
        if missing := [value for value in wanted if value not in present[name]]:
            raise InputError(
                f"{source} has no problem with {name} {_listed(missing)}. It has: {_listed(present[name])}."
            )
    if not found:
        raise InputError(f"{source} has no problem that meets all the choices together. Choose more widely.")
    if repeated := len(found) - len(copies):
        warn(f"{source}: {repeated} of {len(found)} problems repeat an earlier one. Each is run and counted.")
    return found


def _listed(values: Iterable[object]) -> str:
    return ", ".join(map(str, values))


def interleave(items: Iterable[T], group: Callable[[T], Hashable]) -> list[T]:
    """Order the items so that the first of every group comes before the second of any."""
    taken: Counter[Hashable] = Counter()

    def turn(item: T) -> int:
        taken[group(item)] += 1
        return taken[group(item)]

    return sorted(items, key=turn)
