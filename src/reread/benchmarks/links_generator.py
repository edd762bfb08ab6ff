"""Seeded problems whose answer needs two or three facts that lie far apart among similar ones."""

from collections.abc import Iterator
from itertools import count, cycle, product
from random import Random
from typing import Any

from reread.benchmarks.generated import WORDS
from reread.prompts import Prompts, fill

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
