"""MRCR's length bins. The rows do not name theirs: it follows from their `o200k_base` token count."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property

from reread.benchmarks.lengths import bin_above, parse_bin, parse_tokens
from reread.documents.read_context import Warn
from reread.errors import InputError
from reread.support.files import home

_CHARS_A_TOKEN = 4.8
GENERATED_CHARS_A_TOKEN = 5.3  # measured on the generated prose with GPT-2's and SmolLM2's tokenizers
_DENSEST, _SPARSEST = 3.0, 7.0  # English conversations lie well within these characters a token.
_FIRST_PUBLISHED = 4096  # Only the 8K bin includes its lower bound.


def load_counter() -> Callable[[str], int]:
    """tiktoken fetches the vocabulary on first use, and keeps it."""
    import tiktoken

    encoding = tiktoken.get_encoding("o200k_base")
    return lambda text: len(encoding.encode_ordinary(text))


class Binner:
    """Count tokens exactly where that can change which rows are chosen, and estimate elsewhere.

    The paper's bins hold hundreds of megabytes of text, so each count is cached on disk.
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
        return bin_above(chars / (GENERATED_CHARS_A_TOKEN if generated else _CHARS_A_TOKEN))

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
        try:
            return load_counter()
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
