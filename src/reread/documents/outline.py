"""Find the headings of a page or a file: titles in prose, definitions in code, and long entries in a log."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from typing import Literal, NamedTuple

from reread.documents.document import Section
from reread.documents.splitting import SAMPLE_CHARS, is_prose

Style = Literal["marked", "plain", "code", "log", "rows"]

LOG_ENTRY = r"(?=\S)(?:.{0,60}?\d:\d\d:\d\d|\W?(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR|FATAL|CRITICAL)\b)"
DEFINITION = (
    r"(?:(?:export|default|pub|async|static|final|abstract) )*"
    r"(?:def|class|function|func|fun|fn|impl|struct|interface|module|public|private|protected) "
)
_ENTRY = re.compile(f"^{LOG_ENTRY}", re.MULTILINE)
_INDENT = re.compile(r"[ \t]*")
# The first group's length is the heading's depth. A line break as the first character makes a scan quick.
_HEADINGS: dict[Style, re.Pattern[str]] = {
    "marked": re.compile(r"\n(?:```(?s:.{0,9999}?)\n```|(#{1,6}) (.+))"),
    "plain": re.compile(r"\n()((?![a-z])[\w($](?=.?.?.?.?.?[^\W\d])[^\r\n]{2,90}+(?<![.,;!。；])(?=\r?\n))"),
    "code": re.compile(rf"\n([ \t]*+)({DEFINITION}.+|(?<=\n)\w.*\) ?\{{)"),
    "log": re.compile(rf"\n()(?={LOG_ENTRY})(.++)(?=\n(?!{LOG_ENTRY}).)"),
}
_HEADING_CHARS = 100
_MOST_HEADINGS = 4


class Heading(NamedTuple):
    depth: int
    words: str


class Outline:
    """The structure of one `Section`. Passage `i` of it runs from `bounds[i]` to `bounds[i + 1]`."""

    def __init__(self, text: str, section: Section, bounds: Sequence[int]) -> None:
        self.text, self.section, self.bounds = text, section, bounds
        lines = "\n" + text[bounds[0] : bounds[-1]]
        self.style = _style(lines, section)
        # For each passage that is a heading: the headings above it, and then itself.
        self.paths: dict[int, list[Heading]] = {}
        path: list[Heading] = []
        for match in _HEADINGS[self.style].finditer(lines) if self.style in _HEADINGS else ():
            index = bisect_right(bounds, start := bounds[0] + match.start()) - 1
            if not match[2] or text[bounds[index] : start].strip():
                continue
            depth = len(match[1])
            if self.style == "plain":
                if text[start + len(match[2]) : bounds[index + 1]].strip():
                    continue  # The line is the start of a wrapped sentence.
                depth = path[-1].depth + 1 if index - 1 in self.paths else 0
            above = [heading for heading in path if heading.depth < depth][1 - _MOST_HEADINGS :]
            path = self.paths[index] = [*above, Heading(depth, match[2].strip()[:_HEADING_CHARS])]
        self.headings = list(self.paths)

    def above(self, index: int) -> list[str]:
        """Return the headings that a passage is under, the outermost first."""
        if index in self.paths:
            return [heading.words for heading in self.paths[index][:-1]]
        start, nearest = self.bounds[index], bisect_right(self.headings, index) - 1
        if nearest < 0 or (self.style == "log" and _ENTRY.match(self.text, start)):
            return []
        path = self.paths[self.headings[nearest]]
        if self.style == "code" and (indent := _INDENT.match(self.text, start)):
            path = [heading for heading in path if heading.depth < len(indent[0])]
        return [heading.words for heading in path]


def _style(lines: str, section: Section) -> Style:
    sample = lines[:SAMPLE_CHARS]
    if section.kind == "rows":
        return "rows"
    if section.kind != "prose" and len(_ENTRY.findall(sample)) > max(1, sample.count("\n") // 40):
        return "log"
    if section.kind != "lines" and not section.page and re.search(r"\n#{1,6} ", lines):
        return "marked"
    return "plain" if section.kind == "prose" or (not section.kind and is_prose(sample)) else "code"
