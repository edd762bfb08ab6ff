"""A run's problems, all checked and then kept in a temporary file, so that any number take little memory."""

import hashlib
import pickle
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, BinaryIO

from reread.benchmarks.base import Example, interleave
from reread.citations.sources import with_passages
from reread.documents import Document
from reread.documents.passages import Passages
from reread.evaluation.records import ProblemFacts
from reread.method.problem import Problem
from reread.prompts import default_prompts
from reread.support.json_text import digest, dumps

Span = tuple[int, int]
Shared = tuple[Problem, Sequence[Document]]  # a problem without its question, and its documents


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
        self.reworded: dict[str, dict[str, Entry]] = {}  # by the wording's name, and then by id
        # The questions about one context share its text and its passages, and so its index.
        self._shared = lru_cache(maxsize=2)(self._load_context)
        self._passages = lru_cache(maxsize=64)(self._split)

    def add_wording(self, name: str, examples: Iterable[Example]) -> None:
        """Keep the same problems again, as other prompts word them."""
        self.reworded[name] = {entry.id: entry for entry in map(self._add, examples)}

    def by_document(self) -> list[list[Entry]]:
        """Group the problems by context, to share its cache. Subsets take turns, so a partial run is fair."""
        groups: dict[str, list[Entry]] = {}
        for entry in self.entries:
            groups.setdefault(entry.context, []).append(entry)
        return interleave(groups.values(), lambda entries: entries[0].facts.subset)

    def context(self, entry: Entry) -> bytes:
        """Return the system messages, the history and the context, as JSON."""
        return _context_json(self._shared(entry.context)[0])

    def example(self, entry: Entry) -> Example:
        bare: Example = pickle.loads(self._read(entry.span))  # Only this process can reach the file.
        shared, documents = self._shared(entry.context)
        problem = replace(bare.problem, system=shared.system, history=shared.history, context=shared.context)
        return replace(bare, problem=problem, documents=documents)

    def passages(self, entry: Entry) -> Passages | None:
        return self._passages(entry.context)

    def _split(self, name: str) -> Passages | None:
        shared, documents = self._shared(name)
        return with_passages(shared, default_prompts(), documents).passages

    def _load_context(self, name: str) -> Shared:
        shared: Shared = pickle.loads(self._read(self._contexts[name]))
        return shared

    def _add(self, example: Example) -> Entry:
        problem = example.problem
        name = hashlib.sha256(_context_json(problem)).hexdigest()
        if name not in self._contexts:
            shared = Problem(problem.context, "", problem.system, problem.history)
            self._contexts[name] = self._write(pickle.dumps((shared, example.documents)))
        bare = replace(example, problem=replace(problem, system=(), history=(), context=""), documents=())
        span = self._write(pickle.dumps(bare))
        return Entry(_facts(example), name, digest(example.gold)[:16], problem.local_tokens(), span)

    def _write(self, data: bytes) -> Span:
        return self._spool.seek(0, 2), self._spool.write(data)

    def _read(self, span: Span) -> bytes:
        self._spool.seek(span[0])
        return self._spool.read(span[1])


def _context_json(problem: Problem) -> bytes:
    return dumps([problem.system, problem.history, problem.context])


def _facts(example: Example) -> ProblemFacts:
    facets = {name: value for name, value in example.facets.items() if value not in (None, "")}
    source = facets.pop("source_example_id", "")
    question, gold = str(example.problem.question), _readable(example.gold)
    return ProblemFacts(
        example.id, example.subset, question, gold, facets, str(source), _references(example.gold)
    )


def _references(gold: Any) -> list[str]:
    if isinstance(gold, Mapping):
        gold = gold.get("answer") or gold.get("text") or _readable(gold)
    return [*map(str, gold)] if isinstance(gold, list) else [str(gold)]


def _readable(gold: Any) -> str:
    if isinstance(gold, Mapping):
        return "; ".join(f"{name} = {value}" for name, value in gold.items())
    return f"[{', '.join(map(str, gold))}]" if isinstance(gold, list) else str(gold)
