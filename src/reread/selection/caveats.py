"""What the reader of an answer must be told when the model did not see all of the input."""

import re
from collections.abc import Sequence

from reread.selection.selector import Coverage

_MOST_NAMED = 5
_COUNTS = re.compile(
    r"\b(?:how (?:many|often)|count|number of|total|sum of|average|list|enumerate|all|every|each|most|least"
    r"|combien|wie viele|cu[aá]nt[oa]s|quant[oaie]s?)\b"
    r"|多少|几|幾|所有|列出|いくつ|何[件回人個]|すべて|全て|몇|모든",
    re.IGNORECASE,
)
_DENIES = re.compile(
    r"\b(?:no|not|none|never|nothing|nowhere|neither|cannot|absent|unknown|lacks?)\b|n['’]t\b", re.I
)


def unread_caveat(places: Sequence[str]) -> str:
    """Name what could not be read, if there is any such part."""
    more = f"; and {len(places) - _MOST_NAMED:,} more" if len(places) > _MOST_NAMED else ""
    named = "; ".join(places[:_MOST_NAMED]) + more
    return named and f"This may be incomplete, because part of the input could not be read: {named}."


def sample_caveat(question: str, answer: str, is_cited: bool, coverage: Coverage) -> str:
    """Say that only part was read, if the answer could pass for a full count or for proof of absence."""
    if coverage.read_tokens == coverage.total_tokens:
        return ""
    if _COUNTS.search(question):
        doubt = "a count, a total or a list may be incomplete unless a source states it"
    elif not is_cited or _DENIES.search(answer):
        doubt = "what was not found there may be elsewhere in the input"
    else:
        return ""
    return (
        f"The search read only {coverage.read_tokens:,} of {coverage.total_tokens:,} tokens, so {doubt}. "
        "To read everything, ask again with --strategy sweep."
    )
