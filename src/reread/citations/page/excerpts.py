"""Cut out what a page shows of each source: the text or the rows around it, and its page's image."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import NamedTuple

from reread.citations.sources import Citation
from reread.documents import Document, Place
from reread.documents.formats.ocr import Corners
from reread.documents.page_images import PageImage, draw_pages
from reread.documents.read_context import Unreadable

_CONTEXT_CHARS, _CONTEXT_ROWS, _ROWS_CHARS = 300, 2, 4000  # on each side of a source
_MOST_IMAGES = 100  # A page's image takes about 200 kB, and the file must still go by mail.
_RULE = re.compile(r"\|(?:[ :]*-{3,}[ :]*\|)+")  # under the headings of a Markdown table
_LINE_END = re.compile(r"\r\n?|\n")
_WRAP = re.compile(r"(?<=[^\n]{60})(?<![.:|\r])\r?\n(?=[^\W\d])")  # where a long line of prose was broken


class TableRow(NamedTuple):
    kind: str  # "heading", "cited" or "near"
    number: int | None
    cells: list[str]


@dataclass
class Excerpt:
    """One source. If it is a table's row, it has `rows`, and `before` is the table's caption."""

    citation: Citation
    document: Document | None = None  # None unless it still has the quotation
    note: str = ""
    before: str = ""
    after: str = ""
    rows: list[TableRow] = field(default_factory=list)
    is_code: bool = False
    image: int | None = None  # its index among the page's images
    highlights: list[Corners] = field(default_factory=list)


def excerpt_of(citation: Citation, document: Document | None, is_restored: bool) -> Excerpt:
    start, end = citation.start, citation.end
    if not document or (document.text[start:end], str(document.place(start))) != (
        citation.quote,
        citation.place,
    ):
        note = "The document has changed or is not at hand, so only the words that were quoted are shown."
        return Excerpt(citation, note=note, before=citation.header and citation.header + "\n")
    note = "This answer is from an earlier reading. The document is shown as it is now." * is_restored
    section = document.section(start)
    limit = next(stop for each, stop in document.section_ends() if each is section)
    before = document.text[max(section.start, start - _ROWS_CHARS) : start]
    after = document.text[end : min(limit, end + _ROWS_CHARS)]
    *above, indent = _LINE_END.split(before)
    rest, *below = _LINE_END.split(after)
    cited = _LINE_END.split(indent + citation.quote)
    is_table = section.kind == "rows" or all(line.startswith("|") for line in cited)
    if is_table and not (indent + rest).strip() and end - start < csv.field_size_limit():
        # A line at the edge of what was cut out may be incomplete.
        above, below = above[len(before) == _ROWS_CHARS :], below[: len(below) - (len(after) == _ROWS_CHARS)]
        caption, rows = _table(citation.header, document.place(start), above, cited, below)
        return Excerpt(citation, document, note, caption, rows=rows)
    if len(before) > _CONTEXT_CHARS:
        before = "… " + re.sub(r"\A\S{0,40}\s+", "", before[-_CONTEXT_CHARS:])
    if len(after) > _CONTEXT_CHARS:
        after = re.sub(r"\s+\S{0,40}\Z", "", after[:_CONTEXT_CHARS]) + " …"
    if section.kind != "lines":
        before, after = _WRAP.sub(" ", before), _WRAP.sub(" ", after)
        citation = replace(citation, quote=_WRAP.sub(" ", citation.quote))
    return Excerpt(citation, document, note, before.lstrip(), after.rstrip(), is_code=section.kind == "lines")


def _table(
    header: str, place: Place, above: list[str], cited: list[str], below: list[str]
) -> tuple[str, list[TableRow]]:
    """Return the table's caption, and its headings with the cited rows and their neighbours."""
    has_bars, first = cited[0].startswith("|"), place.row or place.line
    delimiter = max("\t;,|", key=(header or cited[0]).count)
    caption = [line for line in header.splitlines() if has_bars and not line.startswith("|")]
    headings = [line for line in header.splitlines() if line not in caption]

    def rows(kind: str, lines: Sequence[str], number: int | None) -> Iterator[TableRow]:
        if has_bars:
            split = (re.split(r"(?<!\\)\|", line.strip().removesuffix("|"))[1:] for line in lines)
            records = [
                [cell.strip().replace("\\|", "|").replace("<br>", "\n") for cell in row] for row in split
            ]
        else:
            records = [*csv.reader((f"{line}\n" for line in lines), delimiter=delimiter)]
        return (TableRow(kind, number and number + at, cells) for at, cells in enumerate(records))

    def is_row(line: str) -> bool:
        is_whole = line.startswith("|") if has_bars else bool(line.strip()) and line.count('"') % 2 == 0
        return is_whole and line not in headings and not _RULE.fullmatch(line.strip())

    above = [*takewhile(is_row, above[::-1][:_CONTEXT_ROWS])][::-1]
    return "\n".join(caption), [
        *rows("heading", headings, None),
        *rows("near", above, first and first - len(above)),
        *rows("cited", cited, first),
        *rows("near", [*takewhile(is_row, below[:_CONTEXT_ROWS])], first and first + len(cited)),
    ]


def with_images(excerpts: Sequence[Excerpt]) -> list[PageImage]:
    """Draw each cited page once, and give each excerpt its image and highlights, or a note on why not."""
    wanted: dict[int, dict[int, list[Excerpt]]] = defaultdict(lambda: defaultdict(list))
    documents, images = {}, list[PageImage]()
    for excerpt in excerpts:
        if (document := excerpt.document) and (page := excerpt.citation.page):
            if document.original and not document.section(excerpt.citation.start).label:
                documents[id(document)] = document, document.original
                wanted[id(document)][page].append(excerpt)
            else:
                excerpt.note = "The page is not pictured, since it is inside an archive or an attachment."
    for key, pages in wanted.items():
        drawn, reason = {}, f"At most {_MOST_IMAGES} pages are."
        try:
            if room := [*pages][: _MOST_IMAGES - len(images)]:
                drawn = draw_pages(*documents[key], room)
        except (Unreadable, RuntimeError, OSError) as error:
            reason = str(error)
        for page, cited in pages.items():
            for excerpt in cited:
                if page not in drawn:
                    excerpt.note = f"The page is not pictured. {reason}"
                    continue
                excerpt.image = len(images)
                excerpt.highlights = drawn[page].highlights(excerpt.citation.start, excerpt.citation.end)
                excerpt.note += " These words could not be marked on the page." * (not excerpt.highlights)
            images += [drawn[page]] if page in drawn else []
    return images
