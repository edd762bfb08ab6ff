"""Links: join two or three facts that lie far apart among similar ones, and cite their lines."""

import re
from collections.abc import Iterator, Mapping
from itertools import count, cycle, product
from random import Random
from typing import Any

from reread.benchmarks.base import WORDS, Benchmark, Example, Score, example_id
from reread.benchmarks.lengths import bin_nearest
from reread.citations.markers import cited_ranges
from reread.documents import Document
from reread.documents.document import STDIN
from reread.documents.passages import Passages
from reread.method.problem import Problem
from reread.models.tokens import estimate_text
from reread.prompts import Prompts, fill
from reread.support.rows import Row

SUBSETS = ("two-facts", "three-facts")
PEOPLE = WORDS["links_people"]
LINE_TOKENS = 11
# The words for an item, a place and an event.
_THEMES = (
    ("parcel", "depot", "audit"),
    ("sample", "lab", "outage"),
    ("painting", "gallery", "auction"),
    ("engine", "workshop", "inspection"),
)
_PERSON = re.compile(rf"\b(?:{'|'.join(PEOPLE)})\b", re.IGNORECASE)


def generate_links(tokens: int, problems: int, seed: int, prompts: Prompts) -> Iterator[dict[str, Any]]:
    """Problems of two and of three facts in turn. Asking for more leaves the earlier ones as they were."""
    lines = tokens // LINE_TOKENS
    for number in range(problems):
        world = _World(Random(f"links {seed} {tokens} {number}"), prompts, lines)
        subset = SUBSETS[number % 2]
        stories = world.two_facts() if subset == SUBSETS[0] else world.three_facts()
        question, answer, facts = next(stories)
        distractors: list[str] = []
        while len(distractors) < lines - len(facts):
            distractors += next(stories)[2]
        text, support = _scatter(facts, distractors[: lines - len(facts)], world.random)
        yield {"text": text, "question": question, "answer": answer, "support": support, "subset": subset}


def _scatter(facts: list[str], distractors: list[str], random: Random) -> tuple[str, list[int]]:
    """The text, and the lines of the facts. They come in any order, each in its own part of the text."""
    random.shuffle(distractors)
    lines, parts = len(facts) + len(distractors), 2 * len(facts) - 1
    # Every other part is left out, so that no two facts are near each other.
    at = [random.randrange(lines * part // parts, lines * (part + 1) // parts) for part in range(0, parts, 2)]
    for index, fact in zip(at, random.sample(facts, len(facts)), strict=True):
        distractors.insert(index, fact)
    return "\n".join(distractors) + "\n", [index + 1 for index in at]


class _World:
    """Makes stories, each a question, its answer and its facts. No story contradicts another."""

    def __init__(self, random: Random, prompts: Prompts, lines: int) -> None:
        self.random, self._prompts = random, prompts
        item, self._places, event = random.choice(_THEMES)
        numbers = range(100, max(1000, 10 * lines))
        self._items = (f"{item} K{number}" for number in random.sample(numbers, lines))
        self._events = (f"{event} T{number}" for number in random.sample(numbers, lines))
        names = random.sample(WORDS["links_places"], len(WORDS["links_places"]))
        # Longer problems run out of names, and then number them.
        self._new_places = (
            f"the {name}{f'-{lap}' if lap > 1 else ''} {self._places}" for lap in count(1) for name in names
        )
        self._days = [f"{day} {month}" for month in WORDS["months"] for day in range(1, 29)]

    def two_facts(self) -> Iterator[tuple[str, str, list[str]]]:
        """An item is at a place, and a person runs that place."""
        people = cycle(self.random.sample(PEOPLE, len(PEOPLE)))
        for place in self._new_places:
            person, item = next(people), next(self._items)
            facts = [
                self._say("sent", item=item, place=place),
                self._say("manager", person=person, place=place),
            ]
            yield self._say("two_facts", item=item), person, facts

    def three_facts(self) -> Iterator[tuple[str, str, list[str]]]:
        """An item is at a place, an event was on a day, and a person was on duty there on that day."""
        people = cycle(self.random.sample(PEOPLE, len(PEOPLE)))
        while True:
            # Four stories share two places and two days, so that neither alone gives the answer.
            places, days = (next(self._new_places), next(self._new_places)), self.random.sample(self._days, 2)
            for place, day in product(places, days):
                person, item, event = next(people), next(self._items), next(self._events)
                facts = [
                    self._say("duty", person=person, place=place, day=day),
                    self._say("sent", item=item, place=place),
                    self._say("date", event=event, day=day),
                ]
                yield self._say("three_facts", item=item, event=event), person, facts

    def _say(self, wording: str, **values: str) -> str:
        template = self.random.choice(self._prompts[f"links_{wording}"].splitlines())
        sentence = fill(template, places=self._places, **values)
        return sentence[0].upper() + sentence[1:]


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
        ranges = (each for each in cited_ranges(answer or "") if 1 <= each[0] <= each[-1] <= gold["passages"])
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
