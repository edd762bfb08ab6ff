"""A run's problems, all checked and then kept in a temporary file, so that any number take little memory."""

import hashlib
import pickle
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

from reread.benchmarks.base import Example, interleave
from reread.evaluation.records import ProblemFacts
from reread.support.json_text import digest, dumps, loads

Span = tuple[int, int]


@dataclass(frozen=True)
class Entry:
    """One problem, without its context."""

    facts: ProblemFacts
    context: str  # a hash of the context
    gold: str  # a hash of the reference answer
    tokens: int  # as a local model would count them
    span: Span

    @property
    def id(self) -> str:
        return self.facts.id


class Workload:
    def __init__(self, examples: Iterable[Example], spool: BinaryIO) -> None:
        self._contexts: dict[str, Span] = {}
        self._spool = spool
        self.entries = [self._add(example) for example in examples]

    def by_document(self) -> list[list[Entry]]:
        """Group the problems by context, to share its cache. Subsets take turns, so a partial run is fair."""
        groups: dict[str, list[Entry]] = {}
        for entry in self.entries:
            groups.setdefault(entry.context, []).append(entry)
        return interleave(groups.values(), lambda entries: entries[0].facts.subset)

    def context(self, entry: Entry) -> bytes:
        """Return the system messages, the history and the context, as JSON."""
        return self._read(self._contexts[entry.context])

    def example(self, entry: Entry) -> Example:
        bare: Example = pickle.loads(self._read(entry.span))  # Only this process can reach the file.
        system, history, context = loads(self.context(entry))
        problem = replace(bare.problem, system=tuple(system), history=tuple(history), context=context)
        return replace(bare, problem=problem)

    def _add(self, example: Example) -> Entry:
        problem = example.problem
        context = dumps([problem.system, problem.history, problem.context])
        name = hashlib.sha256(context).hexdigest()
        if name not in self._contexts:
            self._contexts[name] = self._write(context)
        bare = replace(example, problem=replace(problem, system=(), history=(), context=""))
        span = self._write(pickle.dumps(bare))
        return Entry(_facts(example), name, digest(example.gold)[:16], problem.local_tokens(), span)

    def _write(self, data: bytes) -> Span:
        return self._spool.seek(0, 2), self._spool.write(data)

    def _read(self, span: Span) -> bytes:
        self._spool.seek(span[0])
        return self._spool.read(span[1])


def _facts(example: Example) -> ProblemFacts:
    facets = {name: value for name, value in example.facets.items() if value not in (None, "")}
    source = facets.pop("source_example_id", "")
    question, gold = str(example.problem.question), _readable(example.gold)
    return ProblemFacts(example.id, example.subset, question, gold, facets, cluster=str(source))


def _readable(gold: Any) -> str:
    if isinstance(gold, Mapping):
        return "; ".join(f"{name} = {value}" for name, value in gold.items())
    return f"[{', '.join(map(str, gold))}]" if isinstance(gold, list) else str(gold)
