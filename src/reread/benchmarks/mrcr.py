"""OpenAI's MRCR: repeat one of several look-alike replies from a long conversation.

Generated problems have the published structure and columns, with made-up prose.
"""

import re
import string
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher
from functools import cache, cached_property
from itertools import product
from random import Random
from typing import Any

from reread.benchmarks.base import GENERATED, WORDS, Benchmark, Example, Score, Selection, example_id, select
from reread.benchmarks.lengths import bin_above, parse_bin, parse_tokens
from reread.documents.read_context import Warn
from reread.errors import InputError
from reread.method.problem import Problem
from reread.models.protocol import SYSTEM_ROLES, Message
from reread.prompts import Prompts, fill
from reread.support.files import home
from reread.support.json_text import dumps, loads
from reread.support.rows import Row, read_rows

PUBLISHED_BINS = ("8K", "16K", "32K", "64K", "128K", "256K", "512K", "1M")
NEEDLES = (2, 4, 8)
_CHARS_PER_TOKEN = 4.8
GENERATED_CHARS_PER_TOKEN = 5.3  # measured on the generated prose with GPT-2's and SmolLM2's tokenizers
_DENSEST, _SPARSEST = 3.0, 7.0  # English conversations lie well within these characters a token.
_ESTIMATED = "MRCR's bins are estimated from characters, so a row near an edge may be one off."
_FIRST_PUBLISHED = 4096  # Only the 8K bin includes its lower bound.
Order = tuple[str, str]
"""A format and a topic."""


_LONGEST_PIECE = 2000  # characters, about as in the published rows
_FILL = 0.97  # A bin is named after its upper bound, so problems stay just below it.


class Binner:
    """Finds a row's length bin, which follows from its `o200k_base` token count.

    Tokens are counted where that can change which rows are chosen, and estimated elsewhere. The paper's
    bins hold hundreds of megabytes of text, so each count is cached on disk.
    """

    def __init__(self, wanted: Sequence[str], warn: Warn, *, estimate_if_offline: bool) -> None:
        self._bounds = [parse_tokens(parse_bin(name)) for name in wanted]
        self._warn = cache(lambda remark: warn(f"{_ESTIMATED} {remark}"))
        self._estimate_if_offline = estimate_if_offline
        self._folder = home() / "token-counts" / "o200k_base-v1"

    def bin(self, identity: str, texts: Sequence[str], *, generated: bool) -> str:
        chars = sum(map(len, texts))
        if not generated:
            if not self._bounds:
                self._warn("Choose bins by name to have the tokens counted.")
            elif self._may_be_wanted(chars) and (tokens := self._count(identity, texts)) is not None:
                return bin_above(tokens + (tokens == _FIRST_PUBLISHED))
        return bin_above(chars / (GENERATED_CHARS_PER_TOKEN if generated else _CHARS_PER_TOKEN))

    def _may_be_wanted(self, chars: int) -> bool:
        least, most = max(chars / _SPARSEST, 1024), max(chars / _DENSEST, 1024)
        return any(least <= bound and most >= bound / 2 for bound in self._bounds)

    def _count(self, identity: str, texts: Sequence[str]) -> int | None:
        kept = self._folder / f"{identity}-{len(texts[-1])}"
        with suppress(OSError, ValueError):
            return int(kept.read_text())
        if self._counter is None:
            return None
        tokens = sum(map(self._counter, texts))
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            kept.write_text(str(tokens))
        return tokens

    @cached_property
    def _counter(self) -> Callable[[str], int] | None:
        """tiktoken fetches the vocabulary on first use, and keeps it."""
        try:
            import tiktoken

            encoding = tiktoken.get_encoding("o200k_base")
            return lambda text: len(encoding.encode_ordinary(text))
        except (ImportError, OSError, ValueError) as error:
            cause = f"tiktoken could not load o200k_base ({type(error).__name__})."
            if not self._estimate_if_offline:
                raise InputError(
                    f"MRCR's bins need token counts, and {cause} Install the [eval] extra and check the "
                    "connection, or set TIKTOKEN_CACHE_DIR to a folder that holds the vocabulary."
                ) from error
            self._warn(cause)
            return None


class Mrcr(Benchmark):
    name = "mrcr"
    metrics = ("em", "seq")
    main_metric = "seq"  # as in the official grader
    filters = ("bins", "needles")
    published = ("openai/mrcr", "f4c69fae7cf81f7ca26b9fee34b392a50f6b8a1d")  # corrected on 2025-12-05

    def load(self, selection: Selection, prompts: Prompts, warn: Warn) -> Iterator[Example]:
        selection = self.checked(selection)
        files = self.files(selection)
        binner = Binner(selection.bins, warn, estimate_if_offline=bool(selection.data))
        return select(lambda: read_rows(files), lambda row: _example(row, binner), selection, warn)

    def checked(self, selection: Selection) -> Selection:
        """Published data defaults to the needles and bins that the subsets name, and then to the paper's."""
        if super().checked(selection).data:
            return selection
        named = [match for name in selection.subsets if (match := re.fullmatch(r"(\d)needle-(\w+)", name))]
        if len(named) < len(selection.subsets):
            raise InputError("An MRCR subset is named by its needles and its bin, such as 8needle-256K.")
        return replace(
            selection,
            needles=selection.needles or tuple(int(match[1]) for match in named) or (8,),
            bins=selection.bins or tuple(match[2] for match in named) or ("256K", "512K"),
        )

    def published_files(self, selection: Selection) -> list[str]:
        if set(selection.needles) - set(NEEDLES) or set(map(parse_bin, selection.bins)) - set(PUBLISHED_BINS):
            raise InputError(
                f"The published MRCR has 2, 4 or 8 needles, in the bins {', '.join(PUBLISHED_BINS)}. "
                "Choose from those, or make other problems with `reread generate mrcr`."
            )
        counts = sorted(set(selection.needles))
        return [f"{n}needle/{n}needle_{part}.parquet" for n in counts for part in (0, 1)]

    def score(self, answer: str | None, gold: Mapping[str, str]) -> Score:
        if answer is None:
            return self.make_score(None, None, None)
        prefix, wanted = gold["prefix"], gold["text"]
        given = answer.removeprefix(prefix)
        strict = _compare(given, wanted) if answer.startswith(prefix) else None
        # The lenient score forgives a missing prefix, a remark before it, a code fence and outer spaces.
        trimmed = re.sub(r"^\*\*\s|^```\w*\n|```$", "", answer.split(prefix, 1)[-1].strip()).strip()
        same = strict and (trimmed, wanted.strip()) == (given, wanted)
        return self.make_score(answer, strict, strict if same else _compare(trimmed, wanted.strip()))

    def answer_key(self, answer: str | None) -> str | None:
        return answer if answer and answer.strip() else None


def _example(row: Row, binner: Binner) -> Example:
    answer, prefix = row.need("answer", str), row.need("random_string_to_prepend", str)
    needles, messages = row.need("n_needles", int), _messages(row)
    if not prefix or not answer.startswith(prefix):
        raise row.error("'answer' must start with 'random_string_to_prepend', which cannot be empty.")
    texts = [message["content"] for message in messages]
    identity = example_id(f"{needles}needle", *texts)
    size = binner.bin(identity, [*texts, answer], generated=row.values.get("date_added") == GENERATED)
    *earlier, last = messages
    opening = next(n for n, message in enumerate(messages) if message["role"] not in SYSTEM_ROLES)
    problem = Problem(
        "",
        last["content"],
        system=tuple(earlier[:opening]),
        history=tuple(earlier[opening:]),
        fields={key: value for key, value in last.items() if key not in ("role", "content")},
        preamble="mrcr_preamble",
        effort_in="system",
    )
    gold = {"prefix": prefix, "text": answer.removeprefix(prefix)}
    return Example(identity, f"{needles}needle-{size}", problem, gold, {"bin": size, "needles": needles})


def _messages(row: Row) -> list[Message]:
    if not isinstance(messages := row.values.get("prompt"), list):
        text = row.need("prompt", str)
        with suppress(ValueError):
            messages = loads(text)
    if not isinstance(messages, list) or not all(
        isinstance(message, dict) and all(isinstance(message.get(key), str) for key in ("role", "content"))
        for message in messages
    ):
        raise row.error("'prompt' must be a JSON list of messages, each with a role and text content.")
    if not messages or messages[-1]["role"] != "user":
        raise row.error("the conversation in 'prompt' must end with a user message.")
    return messages


def _compare(given: str, wanted: str) -> tuple[float, float]:
    # The order of the arguments and autojunk both change the ratio; these are the official grader's.
    return (1, 1) if given == wanted else (0, SequenceMatcher(None, given, wanted, autojunk=True).ratio())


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
    form, topic = target
    question = fill(prompts["mrcr_question"], prefix=prefix, ordinal=ordinal, format=form, topic=topic)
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
    others = [order for order in product(WORDS["formats"], WORDS["topics"]) if order != target]
    alike = [order for order in others if order[0] == target[0] or order[1] == target[1]]
    pairs: dict[str, tuple[Order, str, str]] = {}  # by piece, so that no two are the same
    while True:
        order = target
        if len(pairs) >= needles:
            order = random.choice(alike if random.random() < 1 / 3 else others)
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
    def pick(*kinds: str) -> str:
        return " ".join(random.choice(WORDS[kind]) for kind in kinds)

    text = ""
    while not text or len(text) < size:
        gap = random.choice(("\n\n", " ", " ", " ", " ")) if text else ""
        thing = topic if not text or random.random() < 0.3 else pick("qualities", "people")
        text += f"{gap}The {pick('qualities', 'people', 'deeds')} the {thing} "
        text += f"{pick('relations')} the {pick('places')}."
    return text


BENCHMARK = Mrcr()
