"""What the reader of an answer must be told when the model did not see all of the input."""

import re
from collections.abc import Sequence

from reread.selection.selector import Coverage
from reread.support.amounts import counted

_MOST_NAMED = 5
_COUNTS = re.compile(
    r"\b(?:how (?:many|often)|count|number of|total|sum of|average|list|enumerate|all|every|each|most|least"
    r"|combien|wie viele|cu[aá]nt[oa]s|quant[oaie]s?)\b"
    r"|多少|几|幾|所有|列出|いくつ|何[件回人個]|すべて|全て|몇|모든",
    re.IGNORECASE,
)
_SURVEYS = re.compile(
    r"\b(?:summar|overview|résum|resum(?:en|e el)|zusammenfass)|\b(?:high|low|larg|small|long|earli|lat)est\b"
    r"|总结|總結|概括|摘要|要約|요약",
    re.IGNORECASE,
)
_DENIES = re.compile(
    r"\b(?:no|not|none|never|nothing|nowhere|neither|cannot|absent|unknown|lacks?"
    r"|nicht|kein\w*|pas|aucune?|não|нет?)\b|n['’]t\b|没有|沒有|未|无法|ません|ない|없",
    re.IGNORECASE,
)


def unread_caveat(places: Sequence[str]) -> str:
    """Name what could not be read, if there is any such part."""
    more = f"; and {len(places) - _MOST_NAMED:,} more" if len(places) > _MOST_NAMED else ""
    named = "; ".join(places[:_MOST_NAMED]) + more
    return named and f"This may be incomplete, because part of the input could not be read: {named}."


def evidence_caveat(question: str, found: int, kept: int) -> str:
    """Say that a sweep's answer lacks some of the evidence, or could pass for a full count."""
    if kept < found:
        return f"This may be incomplete: only {kept:,} of the {found:,} passages found fit the window."
    if _COUNTS.search(question):
        return "A sweep can overlook passages, so a count, a total or a list may be short." + _count_advice(
            question
        )
    return ""


def count_caveat(unconfirmed: int) -> str:
    """Say what a sweep's count rests on, and how many of the model's records quote nothing in the text."""
    left_out = f" Left out: {counted(unconfirmed, 'item')} whose quotation is not in the text."
    return (
        "Code counted the items that the model picked out. Check them: it can miss one or add a wrong one."
        + left_out * bool(unconfirmed)
    )


def _count_advice(question: str) -> str:
    return ' A sweep counts items one by one if the question starts with "Count".' * (
        "how many" in question.lower()
    )


def sample_caveat(question: str, answer: str, is_cited: bool, coverage: Coverage) -> str:
    """Say that only part was read, if the answer could pass for a full count or for proof of absence."""
    if coverage.read_tokens == coverage.total_tokens:
        return ""
    if _COUNTS.search(question):
        doubt = "a count, a total or a list may be incomplete unless a source states it"
    elif _SURVEYS.search(question):
        doubt = "a summary or a ranking holds only for that part"
    elif not is_cited or _DENIES.search(answer):
        doubt = "what was not found there may be elsewhere in the input"
    else:
        return ""
    return (
        f"The search read only {coverage.read_tokens:,} of {coverage.total_tokens:,} tokens, so {doubt}. "
        f"To read everything, ask again with --strategy sweep.{_count_advice(question)}"
    )
