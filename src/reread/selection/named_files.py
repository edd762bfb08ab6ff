"""Prefer the files that a query names, and give each side of a comparison its own best sections."""

import re
from collections import defaultdict
from collections.abc import Callable
from operator import itemgetter
from typing import NamedTuple

from reread.documents.passages import Passages

Scores = dict[int, float]  # by the number of each section's first passage
Group = frozenset[str]  # the terms by which a query names some files
FindFiles = Callable[[str, str], set[int]]  # the files whose "name" or "opening" holds a term

_OTHERS_SHARE = 0.2  # of the named files' turns, for all the files that are not named
_NAME_WEIGHT = 0.3
_STRAY_SHARE = 0.15  # of a word's mentions, which may be outside the files that it belongs to
_LEAST_MENTIONS = 3
_YEAR = re.compile(r"(?:19|20)\d\d")


class Hit(NamedTuple):
    start: int
    score: float
    group: Group


def best_hits(hits: dict[str, Scores], find: FindFiles, passages: Passages, limit: int) -> list[Hit]:
    """Add up each term's scores, and return the best sections. Groups of named files take turns."""
    groups, own_terms = _named_files(hits, find, passages)
    # A file that is named has a section to show, even if it holds no word of the query.
    scores: Scores = defaultdict(float, {passages.numbers_in(file).start: 1e-9 for file in groups})
    for term, found in hits.items():
        # Once a company's name has picked its file, it says little about where to look inside.
        weight = _NAME_WEIGHT if term in own_terms and find("name", term) else 1
        for start, score in found.items():
            scores[start] += weight * score
    ranked = sorted(sorted(scores), key=scores.__getitem__, reverse=True)
    members: dict[Group, list[int]] = defaultdict(list)
    for start in ranked if groups else ranked[:limit]:
        members[groups.get(passages.document_index(start), Group())].append(start)
    turns: list[tuple[float, Hit]] = []
    for group, starts in members.items():
        # A group with half the share has a turn half as often.
        share = 1 if group & own_terms else (scores[starts[0]] / scores[ranked[0]]) ** 2
        if not group:
            share *= max(len(members) - 1, 1) * _OTHERS_SHARE * (1 if own_terms else 2)
        turns += ((turn / share, Hit(at, scores[at], group)) for turn, at in enumerate(starts[:limit], 1))
    return [hit for _, hit in sorted(turns, key=itemgetter(0))[:limit]]


def _named_files(
    hits: dict[str, Scores], find: FindFiles, passages: Passages
) -> tuple[dict[int, Group], set[str]]:
    """Return the group of each file that is named, and the terms that belong to the files they name.

    A company's name belongs to its files, because other files seldom hold it. A year or `report` does not.
    """
    terms_of: dict[int, set[str]] = defaultdict(set)
    own_terms = set()
    for term, found in hits.items():
        by_name = find("name", term)
        files = {file for file in by_name or find("opening", term) if passages.numbers_in(file)}
        if not 0 < len(files) < len(passages.documents):
            continue
        inside = sum(passages.document_index(start) in files for start in found)
        # Files that are most of the text hold most of any word's mentions, so they need more.
        size = sum(len(passages.numbers_in(file)) for file in files) / len(passages)
        least = max(len(found) * (1 - _STRAY_SHARE * (1 - size)), 0 if by_name else _LEAST_MENTIONS)
        if inside >= least and any(map(str.isalpha, term)):
            own_terms.add(term)
        for file in files if by_name or term in own_terms or _YEAR.fullmatch(term) else ():
            terms_of[file].add(term)
    groups = {file: Group(terms) for file, terms in terms_of.items() if terms & own_terms or not own_terms}
    # "Acme 2018" names Acme's file for that year, and not its others.
    distinct = {*groups.values()}
    fullest = {group for group in distinct if not any(group < other for other in distinct)}
    return {file: group for file, group in groups.items() if group in fullest}, own_terms
