"""Fetch the reranker, and decide when it is used. It comes with the `local` extra."""

import os
import threading
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from reread.documents.read_context import Warn
from reread.support.extras import missing_extra

if TYPE_CHECKING:
    from reread.selection.cross_encoder import CrossEncoder

DEFAULT = "cross-encoder/ms-marco-MiniLM-L6-v2"
RERANKED = 30
_LAST_LATIN = "\u024f"
_loading = threading.Lock()


def relevance(query: str, texts: Sequence[str], warn: Warn) -> list[float]:
    """Score how well each text answers the query. Return no scores if the search is by words alone."""
    name = os.environ.get("REREAD_RERANKER", "")
    if name == "none" or (not name and missing_extra("local", "")):
        return []
    # This English model did no harm in German or French, but did in Russian and Japanese.
    letters = list(filter(str.isalpha, "".join([query, *texts])))
    if sum(letter > _LAST_LATIN for letter in letters) > len(letters) / 10:
        return []
    with _loading:
        model = _load(name or DEFAULT)
    if isinstance(model, str):
        warn(
            f"Searching by words alone, which finds less, because the reranker {name or DEFAULT} cannot be "
            f"used: {model}. Set REREAD_RERANKER to a folder that holds it, or to `none`."
        )
        return []
    return _scores(model, query, tuple(texts))


@lru_cache(maxsize=64)  # An evaluation's conditions, and a search that is repeated, rank the same sections.
def _scores(model: "CrossEncoder", query: str, texts: tuple[str, ...]) -> list[float]:
    return model.scores(query, texts)


@cache
def _load(name: str) -> "CrossEncoder | str":
    """Return the model, or the reason why there is none. A process tries once, so its searches agree."""
    try:
        from reread.models.local import hub
        from reread.selection.cross_encoder import FILES, CrossEncoder
    except ImportError as error:
        return f"{error.name} is missing or too old. Install reread's [local] extra"
    try:
        folder = Path(name).expanduser()
        paths = [folder / file for file in FILES] if folder.is_dir() else hub.download(name, FILES)
        return CrossEncoder(*paths)
    except hub.Unavailable as error:
        return error.reason
    except Exception as error:  # Each library has its own error for a damaged file.
        return str(error).rstrip(".")
