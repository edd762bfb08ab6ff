"""Links: join two or three facts that lie far apart, and cite the lines that state them."""

import re
from collections.abc import Mapping
from typing import Any

from reread.benchmarks.base import Benchmark, Score
from reread.benchmarks.lengths import bin_nearest
from reread.benchmarks.links_generator import PEOPLE
from reread.benchmarks.loading import Example, example_id
from reread.citations.markers import cited_ranges
from reread.documents import Document
from reread.documents.document import STDIN
from reread.documents.passages import Passages
from reread.method.problem import Problem
from reread.models.tokens import estimate_text
from reread.prompts import Prompts
from reread.support.rows import Row

_PERSON = re.compile(rf"\b(?:{'|'.join(PEOPLE)})\b", re.IGNORECASE)


class Links(Benchmark):
    name = "links"
    metrics = ("accuracy", "precision", "recall")
    main_metric = "accuracy"

    def example(self, row: Row, prompts: Prompts) -> Example:
        text, question = row.need("text", str), row.need("question", str)
        answer, lines, subset = row.need("answer", str), row.need("support", list), row.need("subset", str)
        if answer not in PEOPLE:
            raise row.error(f"'answer' must be a name that `reread generate links` uses, not {answer!r:.60}.")
        passages = Passages([Document(STDIN, text)])
        support = [passage.number for passage in passages if passage.place.line in lines]
        if not support or len(support) != len(lines):
            raise row.error("'support' must list the lines of 'text' that the answer rests on, from 1.")
        closing = f"{prompts['cite_instruction']} {prompts['links_format']}"
        problem = Problem(f"{passages.numbered_text}\n", question, closing=closing, passages=passages)
        gold = {"answer": answer, "support": support, "passages": len(passages)}
        facets = {"bin": bin_nearest(estimate_text(text))}
        return Example(example_id(subset, text, question), subset, problem, gold, facets)

    def score(self, answer: str | None, gold: Mapping[str, Any]) -> Score:
        """An answer that cites nothing has a precision of 0. A marker that points at nothing is ignored."""
        ranges = (
            numbers
            for numbers in cited_ranges(answer or "")
            if 1 <= numbers[0] <= numbers[-1] <= gold["passages"]
        )
        cited = {number for numbers in ranges for number in numbers}
        right = len(cited.intersection(gold["support"]))
        correct = self.answer_key(answer) == gold["answer"].lower()
        values = (correct, right / max(1, len(cited)), right / len(gold["support"]))
        return self.make_score(answer, values, values)

    def answer_key(self, answer: str | None) -> str | None:
        """The person whom the reply names. A reply that names several has given no answer."""
        named = {name.lower() for name in _PERSON.findall(answer or "")}
        return named.pop() if len(named) == 1 else None


BENCHMARK = Links()
