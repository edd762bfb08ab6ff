"""Cut out what a page shows of each source: the text or the rows around it, and its page's image."""

import csv
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from reread.citations.sources import Citation
from reread.documents import Document
from reread.documents.formats.ocr import Corners
from reread.documents.page_images import PageImage, draw_pages
from reread.documents.read_context import Unreadable

_CONTEXT_CHARS, _CONTEXT_ROWS, _ROWS_CHARS = 300, 2, 4000  # on each side of a source
_MOST_IMAGES = 100  # A page's image takes about 200 kB, and the file must still go by mail.
_RULE = re.compile(r"\|(?:[ :]*-{3,}[ :]*\|)+")  # under the headings of a Markdown table


class TableRow(NamedTuple):
    kind: Literal["heading", "cited", "near"]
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
    if not document or document.text[start:end] != citation.quote or not _is_in_place(citation, document):
        note = "The document has changed or is not at hand, so only the words that were quoted are shown."
        return Excerpt(citation, note=note, before=citation.header and citation.header + "\n")
    note = "This answer is from an earlier reading. The document is shown as it is now." * is_restored
    section = document.section(start)
    limit = next(stop for each, stop in document.section_ends() if each is section)
    before = document.text[max(section.start, start - _ROWS_CHARS) : start]
    after = document.text[end : min(limit, end + _ROWS_CHARS)]
    is_table = section.kind == "rows" or all(line[:1] == "|" for line in citation.quote.splitlines())
    if is_table and not before.rpartition("\n")[2].strip() and not after.partition("\n")[0].strip():
        return replace(_table(citation, document, before, after), note=note)
    if len(before) > _CONTEXT_CHARS:
        before = "… " + re.sub(r"\A\S{0,40}\s+", "", before[-_CONTEXT_CHARS:])
    if len(after) > _CONTEXT_CHARS:
        after = re.sub(r"\s+\S{0,40}\Z", "", after[:_CONTEXT_CHARS]) + " …"
    return Excerpt(citation, document, note, before.lstrip(), after.rstrip(), is_code=section.kind == "lines")


def _is_in_place(citation: Citation, document: Document) -> bool:
    return str(document.place(citation.start)) == citation.place


def _table(citation: Citation, document: Document, before: str, after: str) -> Excerpt:
    """Return the cited rows and their neighbours, under the table's headings."""
    header, place = citation.header.splitlines(), document.place(citation.start)
    cited = citation.quote.splitlines(keepends=True)
    has_bars = cited[0].startswith("|")
    delimiter = max("\t;,|", key=(citation.header or citation.quote).count)

    def records(lines: Sequence[str]) -> list[list[str]]:
        if not has_bars:
            return [*csv.reader(lines, delimiter=delimiter)]
        rows = (re.split(r"(?<!\\)\|", line.strip().removesuffix("|"))[1:] for line in lines)
        return [[cell.strip().replace("\\|", "|").replace("<br>", "\n") for cell in row] for row in rows]

    def numbered(step: int) -> int | None:
        return (first := place.row or place.line) and first + step

    def near(lines: Sequence[str], first_step: int, direction: int) -> list[TableRow]:
        rows = []
        for at, line in enumerate(lines[:_CONTEXT_ROWS]):
            is_row = line.startswith("|") if has_bars else line.strip() and line.count('"') % 2 == 0
            if not is_row or line in header or _RULE.fullmatch(line.strip()):
                break
            rows.append(TableRow("near", numbered(first_step + at * direction), records([line])[0]))
        return rows[::direction]

    # A line at the edge of what was cut out may be incomplete.
    above = before.split("\n")[len(before) == _ROWS_CHARS : -1]
    below = after.split("\n")[1 : -1 if len(after) == _ROWS_CHARS else None]
    caption = [line for line in header if has_bars and not line.startswith("|")]
    rows = [
        *(TableRow("heading", None, cells) for cells in records([x for x in header if x not in caption])),
        *near([line.rstrip("\r") for line in reversed(above)], -1, -1),
        *(TableRow("cited", numbered(at), cells) for at, cells in enumerate(records(cited))),
        *near([line.rstrip("\r") for line in below], len(cited), 1),
    ]
    return Excerpt(citation, document, before="\n".join(caption), rows=rows)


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
