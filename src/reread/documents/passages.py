"""Numbered passages: the pieces of the documents that a model can point at, and that code can quote."""

import re
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, groupby, pairwise

from reread.documents.cache import cached, documents_key
from reread.documents.document import Document, Place, join_documents
from reread.documents.outline import Outline
from reread.documents.splitting import passage_starts
from reread.documents.table_headers import Table, find_tables

OPENING_BRACKETS, CLOSING_BRACKETS = "[［【〔", "]］】〕"
MARKER_WORDS = "passages?|sources?|markers?|number"  # A model may write one of these before the number.

_FALSE_MARKER = re.compile(
    rf"[{re.escape(OPENING_BRACKETS)}]([\s*]*[#＃](?:[#＃]|(?i:{MARKER_WORDS}):?)?\s*\d"
    rf"[\d\s*,#-]*)([{re.escape(CLOSING_BRACKETS)}])?"
)
_HEADING = re.compile(r"\s*#{1,6} [^\r\n]+(?:\r?\n){2,}")
_VISIBLE = re.compile(r"\S")
_GAP = "[...]\n"

Parts = Callable[[Document], Iterable[tuple[int, int]]]  # the spans to split, each within one section


@dataclass(frozen=True, slots=True)
class Passage:
    """A sentence or a few short ones, a line of a log or of code, or a table's row."""

    number: int
    document: Document
    start: int
    end: int  # The white space after the words belongs to the passage.

    @property
    def quote(self) -> str:
        return self.document.text[self.start : self.end].strip()

    @property
    def place(self) -> Place:
        first = _VISIBLE.search(self.document.text, self.start, self.end)
        return self.document.place(first.start() if first else self.start)


def whole_sections(document: Document) -> Iterator[tuple[int, int]]:
    """The start and end of each section, except page markers."""
    return ((section.start, end) for section, end in document.section_ends() if section.kind != "marker")


def split(document: Document, parts: Parts = whole_sections) -> Iterator[tuple[int, int]]:
    """The start and end of each passage. They cover the parts that are not blank."""
    text = document.text
    for first, end in parts(document):
        pieces = pairwise(chain(passage_starts(text, first, end, document.section(first)), [end]))
        starts = (start for start, stop in pieces if _VISIBLE.search(text, start, stop))
        if next(starts, None) is not None:
            yield from pairwise(chain([first], starts, [end]))


def _offsets(documents: Sequence[Document], parts: Parts) -> bytes:
    """Each passage's start and end, then each document's first number, then the number after the last."""
    spans, first_numbers = array("I"), array("I", [1])
    for document in documents:
        spans.extend(chain.from_iterable(split(document, parts)))
        first_numbers.append(len(spans) // 2 + 1)
    return (spans + first_numbers).tobytes()


class Passages:
    """The passages of some documents, numbered from 1 through all of them. Only offsets are stored."""

    def __init__(self, documents: Sequence[Document], parts: Parts = whole_sections) -> None:
        self.documents, self._parts = documents, parts
        self._tables: dict[int, list[Table]] = {}
        self._outlines: dict[int, Outline] = {}

    # The documents are split only once a passage is needed, and a query needs none.
    cache_key = cached_property(
        lambda self: documents_key(self.documents) if self._parts is whole_sections else ""
    )
    _starts: "cached_property[array[int]]" = cached_property(lambda self: self._split[0])
    _ends: "cached_property[Sequence[int]]" = cached_property(lambda self: self._split[1])
    _first_numbers = cached_property(lambda self: self._split[2])

    @cached_property
    def _split(self) -> tuple[Sequence[int], Sequence[int], list[int]]:
        offsets = array(
            "I", cached(self.cache_key, lambda: _offsets(self.documents, self._parts), b"passages")
        )
        count = len(self.documents) + 1
        return offsets[:-count:2], offsets[1:-count:2], offsets[-count:].tolist()

    def __bool__(self) -> bool:
        return any(_VISIBLE.search(document.text) for document in self.documents)

    def __len__(self) -> int:
        return len(self._starts)

    def __iter__(self) -> Iterator[Passage]:
        return map(self.__getitem__, self.numbers)

    def __getitem__(self, number: int) -> Passage:
        if number not in self.numbers:
            raise KeyError(number)
        document = self.documents[self.document_index(number)]
        return Passage(number, document, self._starts[number - 1], self._ends[number - 1])

    @property
    def numbers(self) -> range:
        return range(1, len(self) + 1)

    def chars(self, number: int) -> int:
        return self._ends[number - 1] - self._starts[number - 1]

    def text(self, numbers: range) -> str:
        """The text of a run of passages in one document."""
        text = self.documents[self.document_index(numbers.start)].text
        return text[self._starts[numbers.start - 1] : self._ends[numbers.stop - 2]]

    def header(self, number: int) -> str:
        """The caption and the headings of the table of which this passage is a row, or an empty string."""
        passage, index = self[number], self.document_index(number)
        if header := passage.document.section(passage.start).header.strip():
            return "" if passage.quote.startswith(header) else header
        if not (table := self._table(index, passage.start)):
            return ""
        return f"{table.caption}\n{table.headings if passage.start >= table.body else ''}".strip()

    def outline(self, number: int) -> tuple[int, Outline]:
        """The outline of the page, sheet or file that holds a passage, after its first passage's number."""
        index = self.document_index(number)
        document, numbers = self.documents[index], self.numbers_in(index)
        section = document.section(self._starts[number - 1])
        first = bisect_left(self._starts, section.start, numbers.start - 1, number - 1)
        if first not in self._outlines:
            after = bisect_right(document.sections, section.start, key=lambda each: each.start)
            end = document.sections[after].start if after < len(document.sections) else len(document.text)
            bounds = self._starts[first : bisect_left(self._starts, end, first, numbers.stop - 1)]
            bounds.append(end)
            self._outlines[first] = Outline(document.text, section, bounds)
        return first + 1, self._outlines[first]

    def outlines(self) -> Iterator[tuple[int, Outline]]:
        number = 1
        while number <= len(self):
            yield (found := self.outline(number))
            number += len(found[1].bounds) - 1

    def numbers_in(self, index: int) -> range:
        """The numbers of the passages of one document."""
        return range(self._first_numbers[index], self._first_numbers[index + 1])

    def number_at(self, index: int, offset: int) -> int | None:
        """The number of the passage that holds a character of a document. A page marker is in none."""
        numbers = self.numbers_in(index)
        number = bisect_right(self._starts, offset, numbers.start - 1, numbers.stop - 1)
        return number if number in numbers and offset < self._ends[number - 1] else None

    def merged(self, numbers: Iterable[int]) -> Iterator[Passage]:
        """The passages, with neighbours in one section joined under the number of the first."""
        for _, run in groupby(enumerate(numbers), lambda pair: (pair[1] - pair[0], self._section(pair[1]))):
            first, *rest = (self[number] for _, number in run)
            yield replace(first, end=rest[-1].end) if rest else first

    def is_heading_of_next(self, number: int) -> bool:
        passage = self[number]
        return (
            number + 1 in self.numbers
            and self._section(number) == self._section(number + 1)
            and _HEADING.fullmatch(passage.document.text, passage.start, passage.end) is not None
        )

    def places(self, numbers: Iterable[int]) -> Iterator[str]:
        """Where these passages start and end in each document, such as `run.log, line 40 to line 90`."""
        for _, group in groupby(numbers, self.document_index):
            inside = list(group)
            first, last = self[inside[0]].place, self[inside[-1]].place
            yield str(first) if first == last else f"{first} to {replace(last, file='')}"

    @cached_property
    def numbered_text(self) -> str:
        """The whole context, with `[#12]` before each passage."""
        return self.render(self.numbers)

    def render(self, numbers: Iterable[int]) -> str:
        """These passages, which must be in order, numbered and under their documents' names."""
        shown = []
        for index, group in groupby(numbers, self.document_index):
            document = self.documents[index]
            shown.append(Document(_without_markers(document.name), "".join(self._pieces(index, group))))
        return join_documents(shown)

    def _pieces(self, index: int, numbers: Iterable[int]) -> Iterator[str]:
        text = self.documents[index].text
        previous, end, heading, run_start = self._first_numbers[index] - 1, 0, "", 0
        for number in numbers:
            start = self._starts[number - 1]
            if number != previous + 1:
                run_start = start
                if end:
                    yield _GAP if text[end - 1] == "\n" else f"\n{_GAP}"
                if heading != (heading := self._heading(number)):
                    yield _without_markers(heading)
            elif start > end:
                heading = ""
                yield _without_markers(text[end:start])
            if start > run_start and text.startswith("|", start) and not text.endswith("|\n", 0, start):
                yield _without_markers(self._unshown_caption(index, run_start, start))
            previous, end = number, self._ends[number - 1]
            yield f"[#{number}] {_without_markers(text[start:end])}"

    def _heading(self, number: int) -> str:
        """What a passage needs before it when it is shown without the text that precedes it."""
        place = replace(self[number].place, file="", line=None, row=None)
        (first, outline), header = self.outline(number), self.header(number)
        titles = [each for each in outline.above(number - first) if each not in f"{place.label}\n{header}"]
        path = " > ".join(titles)
        where = ", ".join(filter(None, [str(place), path and f'under "{path}"']))
        return "".join(f"{line}\n" for line in (where and f"({where})", header) if line)

    def _unshown_caption(self, index: int, run_start: int, start: int) -> str:
        """The lines of a table's caption that come before the run of passages that leads into the table."""
        text, table = self.documents[index].text, self._table(index, start)
        lines = table.caption.splitlines() if table and table.start == start else []
        return "".join(f"{line}\n" for line in lines if text.rfind(line, run_start, start) < 0)

    def _table(self, index: int, offset: int) -> Table | None:
        """The table that holds a character of a document."""
        if index not in self._tables:
            text = self.documents[index].text
            self._tables[index] = list(find_tables(text)) if "\n|" in text else []
        tables = self._tables[index]
        at = bisect_right(tables, offset, key=lambda table: table.start) - 1
        return tables[at] if at >= 0 and offset < tables[at].end else None

    def document_index(self, number: int) -> int:
        return bisect_right(self._first_numbers, number) - 1

    def _section(self, number: int) -> tuple[int, int]:
        index = self.document_index(number)
        return index, self.documents[index].section(self._starts[number - 1]).start


def _without_markers(text: str) -> str:
    """The text with `(#12)` for `[#12]`, so that a document's own words cannot pass for a number."""
    if "#" not in text and "＃" not in text:
        return text
    return _FALSE_MARKER.sub(lambda match: f"({match[1]}{')' if match[2] else ''}", text)
