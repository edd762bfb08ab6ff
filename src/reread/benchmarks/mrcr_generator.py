"""Generate MRCR problems with the published structure and columns. The pieces are made-up prose."""

import string
from collections.abc import Iterator, Sequence
from itertools import product
from random import Random
from typing import Any

from reread.benchmarks.base import GENERATED, WORDS
from reread.benchmarks.mrcr import GENERATED_CHARS_PER_TOKEN, NEEDLES
from reread.errors import InputError
from reread.prompts import Prompts, fill
from reread.support.json_text import dumps

Order = tuple[str, str]
"""A format and a topic."""


_LONGEST_PIECE = 2000  # characters, about as in the published rows
_FILL = 0.97  # A bin is named after its upper bound, so problems stay just below it.


def generate_mrcr(
    tokens: int, problems: int, seed: int, prompts: Prompts, needles: Sequence[int] = NEEDLES
) -> Iterator[dict[str, Any]]:
    """Yield problems with each needle count in turn. Asking for more does not change the earlier ones."""
    if not needles or not set(needles) <= set(NEEDLES):
        raise InputError("`needles` must be 2, 4 or 8, or several of them with commas between.")
    for number in range(problems):
        count = needles[number % len(needles)]
        yield _problem(Random(f"mrcr {seed} {tokens} {count} {number}"), tokens, count, prompts)


def _problem(random: Random, tokens: int, needles: int, prompts: Prompts) -> dict[str, Any]:
    target = (random.choice(WORDS["formats"]), random.choice(WORDS["topics"]))
    nth = random.randint(1, needles)
    prefix = "".join(random.choices(string.ascii_letters + string.digits, k=10))
    ordinal = f"{nth}{ {1: 'st', 2: 'nd', 3: 'rd'}.get(nth, 'th') }"
    question = fill(
        prompts["mrcr_question"], prefix=prefix, ordinal=ordinal, format=target[0], topic=target[1]
    )
    introduction = prompts["mrcr_introduction"]
    room = int(tokens * GENERATED_CHARS_PER_TOKEN * _FILL) - len(introduction + question + prefix)
    pairs = _exchanges(random, target, needles, room, prompts)

    messages = [{"role": "user", "content": introduction}]
    for _, request, piece in pairs:
        messages += ({"role": "user", "content": request}, {"role": "assistant", "content": piece})
    messages.append({"role": "user", "content": question})
    wanted = [position for position, (order, _, _) in enumerate(pairs) if order == target][nth - 1]
    return {
        "prompt": dumps(messages).decode(),
        "answer": prefix + pairs[wanted][2],
        "random_string_to_prepend": prefix,
        "n_needles": needles,
        "desired_msg_index": 1 + 2 * wanted,  # the request; its reply is next
        "total_messages": len(messages),
        "n_chars": sum(len(message["content"]) for message in messages),
        "date_added": GENERATED,
    }


def _exchanges(
    random: Random, target: Order, needles: int, room: int, prompts: Prompts
) -> list[tuple[Order, str, str]]:
    """The needles, shuffled among other orders, a third of which share their format or their topic."""
    size = min(_LONGEST_PIECE, room // (3 * needles + 4))
    others = [
        (form, topic) for form, topic in product(WORDS["formats"], WORDS["topics"]) if (form, topic) != target
    ]
    alike = [order for order in others if order[0] == target[0] or order[1] == target[1]]
    pairs: dict[str, tuple[Order, str, str]] = {}  # by piece, so that no two are the same
    while True:
        order = (
            target if len(pairs) < needles else random.choice(alike if random.random() < 1 / 3 else others)
        )
        request = fill(prompts["mrcr_request"], format=order[0], topic=order[1])
        piece = _piece(random, order[1], size * random.uniform(0.6, 1))
        if piece in pairs:
            continue
        room -= len(request) + len(piece)
        # The answer counts towards the length too, and may be the longest needle.
        if len(pairs) == needles - 1:
            room -= max(map(len, [*pairs, piece]))
        if room < 0 and len(pairs) >= needles:
            return random.sample(list(pairs.values()), len(pairs))
        pairs[piece] = (order, request, piece)


def _piece(random: Random, topic: str, size: float) -> str:
    pick = random.choice
    text = ""
    while not text or len(text) < size:
        gap = pick(("\n\n", " ", " ", " ", " ")) if text else ""
        thing = (
            topic
            if not text or random.random() < 0.3
            else f"{pick(WORDS['qualities'])} {pick(WORDS['people'])}"
        )
        text += (
            f"{gap}The {pick(WORDS['qualities'])} {pick(WORDS['people'])} {pick(WORDS['deeds'])} the {thing} "
            f"{pick(WORDS['relations'])} the {pick(WORDS['places'])}."
        )
    return text
