"""Shorten the paths on a page, since they would tell its readers about the author's machine."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

_ROOT = r"(?:[A-Za-z]:|~|\.\.|\\)?[/\\]"
# The folders of a path that is no document's. Their names may hold spaces, but not a sentence's punctuation.
_FOLDERS = re.compile(rf"(?<![\w/.\\])(?!//){_ROOT}(?:(?!\s)(?:(?![.,:;)] | [/\\])[^/\\\n])+[/\\])+")


class ShortPaths:
    """Gives each file its own name, with as many of its folders as tell it from the others."""

    def __init__(self, paths: Collection[str], others: Iterable[str]) -> None:
        """`others` are further paths of the same files, whose folders a warning may name."""
        parts = {path: re.findall(r"[^/\\]+", path) or [""] for path in paths}
        tails = {path: ["/".join(each[-n:]) for n in range(1, len(each) + 1)] for path, each in parts.items()}
        uses = Counter(tail for own in tails.values() for tail in own)
        self._short = {path: next((t for t in own if uses[t] == 1), own[-1]) for path, own in tails.items()}
        full = [path for path in paths if re.match(_ROOT, path)]
        rooted = [*full, *(path for path in others if re.match(_ROOT, path))]
        folders = {path[: each.end()] for path in rooted for each in re.finditer(r"(?<=.)[/\\]", path)}
        # A relative path is left in a document's or a model's words, where it may be the subject.
        self.full_path, self._known = _any_of(full), _any_of([*paths, *folders])

    def in_text(self, text: str) -> str:
        """Shorten the documents' full paths, and change nothing else."""
        return self.full_path.sub(lambda match: self._short[match[0]], text)

    def in_message(self, text: str) -> str:
        """Shorten every path in reread's own words, such as a warning or a place."""
        return _FOLDERS.sub("", self._known.sub(lambda match: self._short.get(match[0], ""), text))


def _any_of(paths: Iterable[str]) -> re.Pattern[str]:
    longest_first = sorted(paths, key=len, reverse=True)
    return re.compile(rf"(?<![\w/\\])(?:{'|'.join(map(re.escape, longest_first)) or '(?!)'})")
