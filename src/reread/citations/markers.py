"""Turn the passage numbers in an answer into citations. The model points, and the code quotes."""

import json
import re
from collections import defaultdict
from collections.abc import AsyncGenerator, Collection, Iterator
from contextlib import aclosing

from reread.citations.sources import Citation
from reread.documents.passages import CLOSING_BRACKETS, MARKER_WORDS, OPENING_BRACKETS, Passage, Passages
from reread.models.protocol import Event, Model, Reply, Request, Restart, Text, Wrapper

_OPEN, _CLOSE = f"[{re.escape(OPENING_BRACKETS)}(（]", f"[{re.escape(CLOSING_BRACKETS)})）]"
_NUMBER = rf"(?:#?(?:{MARKER_WORDS}):? ?)?[#＃^]{{0,2}} ?\d{{1,12}}"
_TO = r" ?(?:[-‐‑–—－~～]|\.\.|to|through) ?"
_RANGE = rf"{_NUMBER}(?:{_TO}{_NUMBER})?"
_RANGES = rf"{_RANGE}(?:(?:[,;，、；& ]|and|[/+\n] ?(?=[#＃])){{1,6}}{_RANGE}){{0,40}}"
_MARKER_CHARS = 400
# Markdown may escape the brackets, or make the numbers bold.
_MARKER = re.compile(
    rf"(?P<space> ?)(?:\\(?=\[[#＃]))?(?P<marker>{_OPEN}[ *]{{0,2}}(?P<hash>(?=[#＃]))?(?P<ranges>{_RANGES})"
    rf"(?:†\w{{0,20}})?(?(hash)[ *,;.\\]{{0,3}}|[ *]{{0,2}}){_CLOSE})|`",
    re.IGNORECASE,
)
# The end of a streamed text that more text could turn into a marker.
_UNFINISHED = re.compile(rf" ?\\?(?:{_OPEN}[\w #＃^:,;，、；&†.*/+\\\n~～‐‑–—－-]{{0,{_MARKER_CHARS}}})?\Z")
_JSON_STRING = re.compile(r'("(?:[^"\\\n]|\\.)*+")(\s*:)?')  # The second group marks a key.


class Renumberer:
    """Rewrites the markers of one answer as `[1]`, `[2]`, and collects what they point at.

    `shown` is the passages that the model saw, if it did not see them all. The result is the same
    however the answer is cut into pieces.
    """

    def __init__(self, passages: Passages, shown: Collection[int] | None = None) -> None:
        self._passages = passages
        self._shown = passages.numbers if shown is None else shown
        self._citations: dict[tuple[int, int], Citation] = {}
        self._dangling: dict[str, None] = {}
        self._held = ""
        self._previous = ""  # the last two characters that were read, or "" after a marker
        self._run: set[int] = set()  # the citations in the markers just before this point
        self._in_code = False

    @property
    def citations(self) -> list[Citation]:
        return list(self._citations.values())

    @property
    def warnings(self) -> list[str]:
        found = []
        if self._dangling:
            listed = ", ".join(list(self._dangling)[:10])
            found.append(f"The answer cited passages that the model was not shown, so {listed} was removed.")
        if not self._citations:
            found.append("The answer cites no source, so nothing in it has been traced to the documents.")
        return found

    def feed(self, piece: str) -> str:
        """The next piece of the answer. What may be the start of a marker is held back."""
        text = self._held + piece
        unfinished = _UNFINISHED.search(text, max(0, len(text) - _MARKER_CHARS - 3))
        assert unfinished
        self._held = unfinished[0]
        return "".join(self._rewritten(text[: unfinished.start()]))

    def finish(self, piece: str = "") -> str:
        """The last piece of the answer, or the whole of it."""
        text = "".join(self._rewritten(self._held + piece))
        self._held, self._previous, self._run, self._in_code = "", "", set(), False
        return text

    def in_json(self, answer: str) -> str:
        """A whole answer that holds JSON, with the markers in its string values rewritten."""

        def rewrite(match: re.Match[str]) -> str:
            try:
                value = json.loads(match[1])
            except ValueError:  # These are quotation marks in the text around a code fence.
                return match[0]
            return match[0] if match[2] else json.dumps(self.finish(value), ensure_ascii=False)

        return _JSON_STRING.sub(rewrite, answer)

    def add(self, listed: str) -> None:
        """Cite the passages of a list such as `3, 12-14`, which is not part of the answer's text."""
        self._cite(listed)

    def _rewritten(self, text: str) -> Iterator[str]:
        end = 0
        for match in _MARKER.finditer(text):
            yield self._plain(text[end : match.start()])
            end = match.end()
            if match[0] == "`":
                self._in_code = not self._in_code
                yield self._plain("`")
            elif self._is_marker(match):
                numbers = self._cite(match["ranges"])
                yield numbers and match["space"] + numbers
                self._previous = ""
            elif self._stands_alone(match) and re.fullmatch(r"\[[1-9]\d?\]", match["marker"]):
                # This is the document's own reference, which must not look like one of ours.
                yield self._plain(f"{match['space']}({match['ranges']})")
            else:
                yield self._plain(match[0])
        yield self._plain(text[end:])

    def _plain(self, text: str) -> str:
        if text:
            self._previous, self._run = (self._previous + text)[-2:], set()
        return text

    def _is_marker(self, match: re.Match[str]) -> bool:
        """`[#12]` always is. `[12]` or `(#12)` is unless it is code, a list, or the documents' own words."""
        ranges = match["ranges"]
        if match["marker"][0] in OPENING_BRACKETS and match["hash"] is not None:
            return True
        if not (_may_be_marker(match) and self._stands_alone(match)):
            return False
        forms = (match["marker"], f"[{ranges}]")
        if any(form in document.text for document in self._passages.documents for form in forms):
            return False
        is_list = ranges[0].isdigit() and not ranges.isdigit()
        return not is_list or all(map(self._numbers_in, parse_ranges(ranges)))

    def _stands_alone(self, match: re.Match[str]) -> bool:
        is_subscript = not match["space"] and re.fullmatch(r"[A-Za-z0-9_\]]", self._previous[-1:])
        is_json_value = self._previous == '":'
        return not (self._in_code or is_subscript or is_json_value)

    def _numbers_in(self, numbers: range) -> list[int]:
        """The shown passages of a range. A range with an end that was not shown points at nothing."""
        if numbers[0] not in self._shown or numbers[-1] not in self._shown:
            return []
        return [number for number in numbers if number in self._shown]

    def _cite(self, ranges: str) -> str:
        """Record the citations, and return their markers."""
        markers = ""
        for numbers in parse_ranges(ranges):
            if not (found := self._numbers_in(numbers)):
                self._dangling[f"#{numbers[0]}" + (f"-{numbers[-1]}" if len(numbers) > 1 else "")] = None
            # A model cites a heading to mean the text under it, and the heading alone would show nothing.
            while found and found[-1] + 1 in self._shown and self._passages.is_heading_of_next(found[-1]):
                found.append(found[-1] + 1)
            for passage in self._passages.merged(found):
                if (number := self._citation(passage).number) not in self._run:
                    self._run.add(number)
                    markers += f"[{number}]"
        return markers

    def _citation(self, passage: Passage) -> Citation:
        if (key := (passage.number, passage.end)) not in self._citations:
            place, header = passage.place, self._passages.header(passage.number)
            self._citations[key] = Citation(
                len(self._citations) + 1,
                place.file,
                place.page,
                place.line,
                str(place),
                passage.quote,
                header,
            )
        return self._citations[key]


class RenumberedStream(Wrapper):
    """Rewrites the markers in a model's text as it streams. The whole reply keeps the model's own."""

    def __init__(self, inner: Model, passages: Passages, shown: Collection[int] | None) -> None:
        super().__init__(inner)
        self._passages, self._shown = passages, shown

    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        samples: dict[int, Renumberer] = defaultdict(lambda: Renumberer(self._passages, self._shown))
        async with aclosing(self.inner.stream(request)) as events:
            async for event in events:
                if isinstance(event, Text):
                    event = Text(samples[event.sample].feed(event.text), event.sample)
                elif isinstance(event, Restart):
                    samples.pop(event.sample, None)
                elif isinstance(event, Reply) and (rest := samples[event.sample].finish()):
                    yield Text(rest, event.sample)
                yield event


def without_markers(answer: str) -> str:
    return _MARKER.sub(lambda match: "" if "#" in match[0] else match[0], answer)


def parse_ranges(text: str) -> Iterator[range]:
    """The ranges in a list such as `#3, 12-14`. A lone number is a range of one."""
    for match in re.finditer(_RANGE, text, re.IGNORECASE):
        ends = [int(digits) for digits in re.findall(r"\d+", match[0])]
        yield range(min(ends), max(ends) + 1)


def cited_ranges(answer: str) -> list[range]:
    """What the markers of an answer point at, without regard to any document."""
    markers = (match["ranges"] for match in _MARKER.finditer(answer) if _may_be_marker(match))
    return [numbers for marker in markers for numbers in parse_ranges(marker)]


def _may_be_marker(match: re.Match[str]) -> bool:
    return match[0] != "`" and (match["marker"][0] in OPENING_BRACKETS or not match["ranges"][0].isdigit())
