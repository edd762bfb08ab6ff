"""A document's text, and the place in its file that each part of the text came from."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Literal

STDIN = "standard input"

# A "marker" is text that a reader added, such as `[Page 3]`. It is not the document's own words.
Kind = Literal["prose", "lines", "rows", "marker"]

_BLOCK_CHARS = 2048
# Tag syntax, controls, line separators, and the surrogates that stand for undecodable file names.
_UNSAFE_IN_NAME = re.compile('["<>\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]')


@dataclass(frozen=True, slots=True)
class Section:
    """A part of a document's text. It runs from `start` to the start of the next section."""

    start: int = 0
    kind: Kind | None = None  # None when the format does not say, as in a .txt file
    page: int | None = None  # the physical page, from 1
    label: str = ""  # such as "sheet Costs" or "message 2, attachment lease.pdf"
    page_label: str = ""  # the printed page number, if it differs from `page`
    unit: Literal["line", "row"] | None = None  # what one line of the text is in the file
    first: int = 1  # the number of the section's first line or row
    header: str = ""  # the header row of the table that these rows belong to
    # The numbers that a sheet stores behind its formatted cells, by "ROW CELL". Cells count from 0.
    stored: Mapping[str, str] | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Place:
    """Where a person finds some text. `str(place)` gives, for example, `lease.pdf, page 6`."""

    file: str
    page: int | None = None
    line: int | None = None
    row: int | None = None
    label: str = ""
    page_label: str = ""

    def __str__(self) -> str:
        printed = f" (numbered {self.page_label})" if self.page_label else ""
        parts = (
            self.file,
            self.label,
            self.page and f"page {self.page}{printed}",
            self.line and f"line {self.line}",
            self.row and f"row {self.row}",
        )
        return ", ".join(part for part in parts if part)


@dataclass(frozen=True)
class Original:
    """The PDF or picture that a text was read from, so that its pages can be drawn later."""

    is_pdf: bool
    digest: str  # the SHA-256 of the bytes that were read
    source: str | bytes  # the file's real path, or the bytes if they cannot be read twice


@dataclass(frozen=True)
class Document:
    """The text of one input, under the name that the model sees.

    The sections are in order, and the first starts at 0. By default the text is one section of
    numbered lines.
    """

    name: str
    text: str
    path: str = field(default="", compare=False)  # empty unless the text came from a file
    sections: Sequence[Section] = field(default=(Section(unit="line"),), compare=False, repr=False)
    original: Original | None = field(default=None, compare=False, repr=False, kw_only=True)

    def section(self, offset: int) -> Section:
        """The section that holds the character at `offset`."""
        return self.sections[bisect_right(self.sections, offset, key=lambda section: section.start) - 1]

    def section_ends(self) -> Iterator[tuple[Section, int]]:
        """Each section, with the offset at which it ends."""
        ends = [*(section.start for section in self.sections[1:]), len(self.text)]
        return zip(self.sections, ends, strict=True)

    def place(self, offset: int) -> Place:
        """The place of the character at `offset`."""
        section = self.section(offset)
        line = row = None
        if section.unit:
            number = section.first + self._lines_before(offset) - self._lines_before(section.start)
            line, row = (number, None) if section.unit == "line" else (None, number)
        return Place(self.name, section.page, line, row, section.label, section.page_label)

    def _lines_before(self, offset: int) -> int:
        block = min(offset, len(self.text)) // _BLOCK_CHARS
        return self._lines_before_block[block] + self._line_ends(block * _BLOCK_CHARS, offset)

    @cached_property
    def _lines_before_block(self) -> Sequence[int]:
        starts = range(0, len(self.text), _BLOCK_CHARS)
        return [0, *accumulate(self._line_ends(start, start + _BLOCK_CHARS) for start in starts)]

    def _line_ends(self, start: int, end: int) -> int:
        count = self.text.count
        returns = self.text.find("\r", start, end) >= 0 and count("\r", start, end) - count(
            "\r\n", start, end + 1
        )
        return count("\n", start, end) + returns


class DocumentBuilder:
    """The text and sections that a reader builds up, one section at a time."""

    def __init__(self, text: str = "", section: Section | None = None) -> None:
        self.sections: list[Section] = []
        self.size = 0
        self._parts: list[str] = []
        self.add(text, section or Section(kind="prose"))

    @property
    def text(self) -> str:
        self._parts = ["".join(self._parts)]
        return self._parts[0]

    def add(self, text: str, section: Section | None = None) -> None:
        """Append `text` as a new section, whose start is set here, or else to the last section."""
        if not text:
            return
        if section:
            self.sections.append(replace(section, start=self.size))
        self._parts.append(text)
        self.size += len(text)

    def end_paragraph(self) -> None:
        """End the text, if there is any, with a blank line."""
        if self.size:
            tail = "".join(part[-2:] for part in self._parts[-2:])
            self.add("\n" * max(2 - len(tail) + len(tail.rstrip("\n")), 0))

    def add_marker(self, marker: str, label: str = "", page: int | None = None, page_label: str = "") -> None:
        """Start a page, a sheet or the like with a line such as `[Page 3]`."""
        self.end_paragraph()
        self.add(marker + "\n", Section(kind="marker", label=label, page=page, page_label=page_label))

    def add_prose(self, text: str, headings: Iterable[int], untitled: str = "") -> None:
        """Add text that has no pages. `headings` are the offsets of its headings, which serve as places."""
        starts = sorted({*headings})
        self.add(text[: starts[0]] if starts else text, Section(kind="prose", label=untitled))
        for start, end in pairwise([*starts, len(text)]):
            title = text[start : min(end, start + 200)].partition("\n")[0].lstrip("# ")
            title = title if len(title) <= 60 else title[:57].rstrip() + "..."
            self.add(text[start:end], Section(kind="prose", label=f'under "{title}"'))

    def include(self, other: "DocumentBuilder", label: str = "") -> None:
        """Append the content of an attachment or a member, with `label` before its own labels."""
        self.sections += (
            replace(inner, start=self.size + inner.start, label=", ".join(filter(None, (label, inner.label))))
            for inner in other.sections
        )
        self.add(other.text)


def join_documents(documents: Sequence[Document]) -> str:
    """Join the texts, each unchanged under its name. Standard input alone gets no name."""
    if len(documents) == 1 and documents[0].name == STDIN:
        return documents[0].text
    parts: list[str] = []
    for document in documents:
        name = _UNSAFE_IN_NAME.sub(lambda match: f"&#{ord(match[0])};", document.name)
        parts += (
            "\n\n" if parts else "",
            f'<document name="{name}">\n',
            document.text,
            "</document>" if document.text.endswith("\n") else "\n</document>",
        )
    return "".join(parts)
