"""OpenAI's MRCR: repeat one of several look-alike replies from a long conversation."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher
from functools import cached_property

from reread.benchmarks.base import GENERATED, Benchmark, Score
from reread.benchmarks.lengths import bin_above, parse_bin, parse_tokens
from reread.benchmarks.loading import Example, Selection, example_id, select
from reread.documents.read_context import Warn
from reread.errors import InputError
from reread.method.problem import Problem
from reread.models.protocol import SYSTEM_ROLES, Message
from reread.prompts import Prompts
from reread.support.files import home
from reread.support.json_text import loads
from reread.support.rows import Row, read_rows

PUBLISHED_BINS = ("8K", "16K", "32K", "64K", "128K", "256K", "512K", "1M")
NEEDLES = (2, 4, 8)
_CHARS_PER_TOKEN = 4.8
GENERATED_CHARS_PER_TOKEN = 5.3  # measured on the generated prose with GPT-2's and SmolLM2's tokenizers
_DENSEST, _SPARSEST = 3.0, 7.0  # English conversations lie well within these characters a token.
_FIRST_PUBLISHED = 4096  # Only the 8K bin includes its lower bound.


class Binner:
    """Finds a row's length bin, which follows from its `o200k_base` token count.

    Tokens are counted where that can change which rows are chosen, and estimated elsewhere. The paper's
    bins hold hundreds of megabytes of text, so each count is cached on disk.
    """

    def __init__(self, wanted: Sequence[str], warn: Warn, *, estimate_if_offline: bool) -> None:
        self._bounds = [parse_tokens(parse_bin(name)) for name in wanted]
        self._warn = warn
        self._estimate_if_offline = estimate_if_offline
        self._warned = False
        self._folder = home() / "token-counts" / "o200k_base-v1"

    def bin(self, identity: str, texts: Sequence[str], *, generated: bool) -> str:
        chars = sum(map(len, texts))
        if not generated:
            if not self._bounds:
                self._warn_estimated("Choose bins by name to have the tokens counted.")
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
            self._warn_estimated(cause)
            return None

    def _warn_estimated(self, remark: str) -> None:
        if not self._warned:
            self._warn(
                f"MRCR's bins are estimated from characters, so a row near an edge may be one off. {remark}"
            )
        self._warned = True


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
    messages = row.values.get("prompt")
    if not isinstance(messages, list):
        text = row.need("prompt", str)
        try:
            messages = loads(text)
        except ValueError:
            messages = None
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


BENCHMARK = Mrcr()
