"""Small seeded tasks that need one tool call after another, and some state between the calls."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from random import Random

from reread.errors import InputError
from reread.prompts import Prompts, fill

MOST_DEPTH = 20
_WORDS = (
    "Alder Aspen Basil Birch Cedar Clover Daisy Elm Fern Flint Hazel Heath Holly Iris Ivy Jade Laurel Linden "
    "Maple Olive Pearl Poppy Reed Robin Rowan Sage Violet Willow"
)


@dataclass(frozen=True)
class Task:
    id: str
    question: str
    tool: Callable[..., str]  # It keeps no state, so a resumed task gets the same results.
    answer: str

    def is_answered_by(self, reply: str) -> bool:
        """Compare the last number or name on the reply's `ANSWER:` line, or else in the whole reply."""
        marked = re.findall(r"answer\W*:[\s*]*(.+)", reply, re.IGNORECASE)
        pattern = r"\d+" if self.answer.isdecimal() else rf"\b(?:{_WORDS.replace(' ', '|')})\b"
        found = re.findall(pattern, marked[-1] if marked else reply, re.IGNORECASE)
        return bool(found) and found[-1].lower() == self.answer.lower()


def make_tasks(count: int, depth: int, seed: int, prompts: Prompts) -> list[Task]:
    """Return tasks of each kind in turn, each needing `depth` calls. A higher count only adds tasks."""
    if not 2 <= depth <= MOST_DEPTH:
        raise InputError(f"`depth` must be from 2 to {MOST_DEPTH}, not {depth}.")
    tasks = []
    for number in range(count):
        kind, make = _KINDS[number % len(_KINDS)]
        tasks.append(Task(f"{kind}-{number + 1}", *make(Random(f"{seed} {depth} {number}"), depth, prompts)))
    return tasks


_Parts = tuple[str, Callable[..., str], str]  # the question, the tool and the answer


def _total(random: Random, depth: int, prompts: Prompts) -> _Parts:
    """The state is a running sum."""
    names = random.sample(_WORDS.split(), depth)
    numbers = [random.randint(2, 19) for _ in names]
    notes = {
        name: fill(prompts["study_note" if following else "study_last_note"], number=number, next=following)
        for name, number, following in zip(names, numbers, [*names[1:], None], strict=True)
    }

    def read_note(name: str) -> str:
        """Read the note that has this name."""
        return _look_up(notes, name, prompts)

    return fill(prompts["study_total"], first=names[0]), read_note, str(sum(numbers))


def _search(random: Random, depth: int, prompts: Prompts) -> _Parts:
    """The state is the range that is left. Halving it finds any number within `depth` guesses."""
    least = random.randint(10, 60)
    most = least + 2**depth - 2
    chosen = random.randrange(least, most + 1, 2)  # Halving reaches every second number only at the end.

    def guess(number: int) -> str:
        """Guess the number, and learn whether it is higher or lower."""
        hint = "study_found" if number == chosen else "study_higher" if number < chosen else "study_lower"
        return fill(prompts[hint], guess=number)

    return fill(prompts["study_search"], least=least, most=most, guesses=depth), guess, str(chosen)


def _chain(random: Random, depth: int, prompts: Prompts) -> _Parts:
    """The state is the count of levels, because the chain goes on past the answer."""
    names = random.sample(_WORDS.split(), len(_WORDS.split()))
    managers = {
        name: fill(prompts["study_manager"], name=name, manager=manager) for name, manager in pairwise(names)
    }

    def manager_of(name: str) -> str:
        """Look up the manager of the person who has this name."""
        return _look_up(managers, name, prompts)

    return fill(prompts["study_chain"], levels=depth, first=names[0]), manager_of, names[depth]


def _look_up(texts: dict[str, str], name: str, prompts: Prompts) -> str:
    return texts.get(name.strip().title()) or fill(prompts["study_unknown"], name=name)


_KINDS = (("total", _total), ("search", _search), ("chain", _chain))
