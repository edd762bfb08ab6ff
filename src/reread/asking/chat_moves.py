"""Follow a saved chat's documents to their new names, after a move or from another working folder."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from reread.asking.result import Result


def new_names(old: dict[str, str], new: dict[str, str]) -> dict[str, str]:
    """Given each name's hash, match a name that is gone to one with its text, or else with its path's end."""
    by_hash, by_file, names = defaultdict(list), defaultdict(list), {}
    for name in (name for name in new if name not in old):
        by_hash[new[name]].append(name)
        by_file[PurePath(name).name].append(name)
    for name in (name for name in old if name not in new):
        respelled = [each for each in by_file[PurePath(name).name] if _is_respelled(name, each)]
        respelled.sort(key=lambda each: abs(len(each) - len(name)))
        same = [each for each in respelled if new[each] == old[name]] or by_hash[old[name]]
        if found := same or respelled:
            names[name] = found[0]
    return names


def renamed(result: Result, names: dict[str, str]) -> Result:
    """Return the result with the new names, so that a page finds its sources and shows no old folder."""
    pattern = re.compile(rf"(?<![\w/\\.-])(?:{'|'.join(map(re.escape, sorted(names, reverse=True)))})(?!\w)")

    def placed(each: Any) -> Any:
        name = names.get(each.file, each.file)
        return replace(each, file=name, place=each.place.replace(each.file, name, 1))

    def said(end: int | None = None) -> str:  # In an answer, a relative name may be an ordinary word.
        return pattern.sub(
            lambda old: names[old[0]] if PurePath(old[0]).root else old[0], result.answer[:end]
        )

    return replace(
        result,
        answer=said(),
        checks=[
            replace(each, start=len(said(each.start)), end=len(said(each.end))) for each in result.checks
        ],
        citations=[*map(placed, result.citations)],
        coverage=result.coverage and replace(result.coverage, read=[*map(placed, result.coverage.read)]),
        warnings=[pattern.sub(lambda old: names[old[0]], text) for text in result.warnings],
    )


def _is_respelled(*names: str) -> bool:
    short, long = sorted((name.replace("\\", "/") for name in names), key=len)
    return long.endswith(f"/{short}")
