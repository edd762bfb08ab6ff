"""Where the user named no strategy, choose one: read the input whole, search, sweep or query it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from reread.asking.planning.calls import Plan
from reread.errors import TooLongError
from reread.method.problem import Problem
from reread.models.messages import text_of
from reread.models.profile import Profile
from reread.selection.query.tables import table_share, tables_of
from reread.selection.sweep_count import counts_items
from reread.settings import METHOD_DEFAULTS, Settings
from reread.strategies import STRATEGIES

_WHOLE = {name for name, strategy in STRATEGIES.items() if strategy.reads_all}
_LONGEST_READ_SECONDS = 600
_LEAST_TABLE_SHARE = 0.8  # of the input's text, for a query to be chosen
_LEAST_ROWS = 17  # for a query on a table that a local model could read whole
_ADDS_UP = re.compile(
    r"\b(?:how (?:many|much|often)|counts?|number of|totals?|sums?|add up|averages?|mean(?= \w)|median"
    r"|combien|somme|moyenne|wie ?viele?|summe|anzahl|cu[aá]nt[oa]s?|suma|promedio|quant[oaie]s?)\b"
    r"|多少|几|幾|总|總|合計|合计|平均|いくつ|何[件回人個]|몇|합계|сколько",
    re.I,
)
_RANKS_OR_FILTERS = re.compile(
    r"\b(?:most|least|"
    r"(?:high|low|larg|small|bigg|great|long|short|slow|fast|quick|old|new|earli|lat|few"
    r"|busi|cheap|common|rar|heavi)est|best|worst|top|rank\w*|max(?:imum)?|min(?:imum)?|peak|first|last"
    r"|percent\w*|share|fraction|proportion|rate|p\d\d|list|all|every|each|per|distinct|unique|duplicates?"
    r"|which \w+[^\Ws]s|than|(?:over|under|above|below|between|before|after) \W?\d\w*)\b"
    r"|最|所有|哪些|すべて|가장",
    re.I,
)
_REFERS_BACK = re.compile(
    r"^\W*(?:and|but|or|also|now|then|only|just|(?:what|how) about)\b|\b(?:it|that|those|these|them|same)\b",
    re.I,
)
_ASKS = re.compile(
    r"\b(?:wh(?:o|om|ose|at|en|ere|ich)|how)\b|^\W*(?:is|are|was|were|do|does|did|has)\b", re.I
)
_WANTS_PROSE = re.compile(r"\b(?:why|explain|describe|summar|happened|says?\b)", re.I)


def why_not_whole(plan: Plan) -> str:
    """Return the reason to search instead of making the plan's calls, or an empty string."""
    try:
        plan.check_fit()
    except TooLongError:
        return too_long(plan.answerer.name)
    seconds = sum(each.reading_seconds or 0.0 for each in plan.best_case())
    if seconds > _LONGEST_READ_SECONDS:
        return f"{plan.answerer.name} would need about {seconds / 60:,.0f} minutes to read the whole input"
    return ""


def too_long(model: str) -> str:
    return f"The input does not fit the window of {model}"


def why_not_counted(problems: Sequence[Problem], settings: Settings, profile: Profile) -> str:
    """Return the reason to run a query on an input that could be read whole, or an empty string."""
    if _changed(settings) or not all(_ADDS_UP.search(_question(each)) for each in problems):
        return ""
    miscounts = bool(profile.server or profile.slow) and _has_rows(problems[0], _LEAST_ROWS)
    return "A small model that reads so many rows may miscount them" * miscounts


def instead_of_whole(problems: Sequence[Problem], settings: Settings, reason: str) -> tuple[Settings, str]:
    """Return the settings of a query, a search or a sweep, and the reason in words.

    A user who set the options of a search or a sweep gets that one.
    """
    changed, questions = _changed(settings), " ".join(map(_question, problems))
    computes = _ADDS_UP.search(questions) or _RANKS_OR_FILTERS.search(questions)
    may_compute = not {"searches", "read_tokens"} & {*changed}
    if {"sweeps", "segment_tokens"} & {*changed}:
        name, how = "sweep", "it is read in segments"
    elif computes and may_compute and _has_rows(problems[0], 1):
        name, how = "query", "the model writes a query, and code runs it on every row"
    elif may_compute and all(map(counts_items, problems)):
        name, how = "sweep", "all of it is read in segments, and code counts the items that the model finds"
    else:
        name, how = "search", "it is searched, and only its best sections are read"
    chosen = settings.with_strategy(STRATEGIES[name])
    dropped = ", ".join(f"`{each}`" for each in changed if each not in _changed(chosen))
    return chosen, f"{reason}, so {how}." + (dropped and f" A {name} has no use for {dropped}.")


def for_follow_up(problem: Problem, settings: Settings) -> Settings:
    """Answer in one pass once a chat has read the input whole, since new traces would miss its cache."""
    if any(each.strategy in _WHOLE for each in problem.earlier):
        return settings.with_strategy(replace(STRATEGIES["first-pass"], named=False))
    return settings


def _has_rows(problem: Problem, least: int) -> bool:
    """Whether the input is nearly all tables or logs, with at least so many rows."""
    assert problem.passages is not None
    tables = tables_of(problem.passages)
    rows = (row for table in tables for part in table.parts for row in part.rows())
    return (
        len([*islice(rows, least)]) == least and table_share(problem.passages, tables) >= _LEAST_TABLE_SHARE
    )


def _changed(settings: Settings) -> list[str]:
    return [name for name, default in METHOD_DEFAULTS.items() if getattr(settings, name) != default]


def _question(problem: Problem) -> str:
    """Return the question, with those before it that it leans on, as "And in March?" does."""
    asked, earlier = [text_of({"content": problem.question})], [*problem.earlier]
    while earlier and not _WANTS_PROSE.search(asked[-1]) and _leans(asked[-1]):
        asked.append(earlier.pop().question)
    return " ".join(asked)


def _leans(question: str) -> bool:
    return bool(_REFERS_BACK.search(question) or not _ASKS.search(question))
