"""Draw the pages of a PDF or a scan, and find where the text that was read stands on them."""

import hashlib
import heapq
import io
import math
import re
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from reread.documents.document import Document, Original
from reread.documents.formats import IMAGE, ocr
from reread.documents.formats.ocr import Corners, Located
from reread.documents.loading import read_bytes
from reread.documents.read_context import ReadContext, Unreadable
from reread.documents.workers import finish_step, run_isolated

_LONG_SIDE = 1800  # pixels, which keeps small print legible
_LEAST_PLACED = 0.6  # With less of a passage found, a highlight would mislead.
# A figure, a word, an ideograph or a mark, but no table's bar.
_TOKEN = re.compile(r"[$€£]?\d+(?:[.,]\d+)*|[^\W\u2e80-\ud7af]+|[^\s|]")


@dataclass(frozen=True)
class PageImage:
    webp: bytes
    width: int
    height: int
    corners: Mapping[int, Corners | None]  # of each token in pixels, by its offset in the document's text

    def highlights(self, start: int, end: int) -> list[Corners]:
        """Return a shape around each line of `text[start:end]`, or none if its words were not found."""
        tokens = [corners for offset, corners in self.corners.items() if start <= offset < end]
        placed = [*filter(None, tokens)]
        lines: list[Corners] = []
        for corners, _ in groupby(placed):
            if lines and _continues(lines[-1], corners):
                lines[-1] = [lines[-1][0], *corners[1:3], lines[-1][3]]
            else:
                lines.append(corners)
        return lines if len(placed) >= _LEAST_PLACED * len(tokens) else []


def draw_pages(document: Document, original: Original, pages: Collection[int]) -> dict[int, PageImage]:
    """Draw some of a document's own pages. Raise `Unreadable` unless its file is still as it was read."""
    data = original.source
    if isinstance(data, str):
        data = read_bytes(data, document.name, print) if Path(data).is_file() else b""
    if hashlib.sha256(data).hexdigest() != original.digest:
        raise Unreadable("The file has changed or gone since it was read.")
    tokens: dict[int, dict[int, str]] = {page: {} for page in pages}
    scans = set()
    for section, end in document.section_ends():
        if section.page in tokens and not section.label:  # An attachment numbers its own pages.
            if section.kind != "marker":
                found = _TOKEN.finditer(document.text, section.start, end)
                tokens[section.page] |= {match.start(): match[0] for match in found}
            elif ocr.MARKER in document.text[section.start : end]:
                scans.add(section.page)
    context = ReadContext("The file", print, cancelled=threading.Event())
    draw = partial(_draw, tokens, scans, original.is_pdf, original.digest)
    return run_isolated(draw, data, context, IMAGE.memory * 1_000_000)


def _draw(
    tokens: Mapping[int, Mapping[int, str]],
    scans: Collection[int],
    is_pdf: bool,
    digest: str,
    data: bytes,
    context: ReadContext,
) -> dict[int, PageImage]:
    images = {}
    for page, text in tokens.items():
        finish_step()
        image, located = _pdf_page(data, page - 1, context) if is_pdf else (_picture(data, page - 1), [])
        if page in scans:
            located += ocr.located_lines(digest, page, image, context)
        drawn = [
            (token, [[x * image.width, y * image.height] for x, y in corners])
            for word, corners in located
            for token in _TOKEN.findall(word)
        ]
        pairs = _paired([*text.values()], [token for token, _ in drawn])
        places = {offset: drawn[pairs[at]][1] if at in pairs else None for at, offset in enumerate(text)}
        image.save(file := io.BytesIO(), "WEBP", quality=60, method=2)
        images[page] = PageImage(file.getvalue(), image.width, image.height, places)
    return images


def _picture(data: bytes, frame: int) -> Any:
    from PIL import Image

    from reread.documents.formats.image import upright

    image = upright(Image.open(io.BytesIO(data)), frame)
    image.thumbnail((_LONG_SIDE, _LONG_SIDE))
    return image


def _pdf_page(data: bytes, index: int, context: ReadContext) -> tuple[Any, list[Located]]:
    """Return the page as a viewer shows it, and the words that the reader took from it, row by row."""
    import pypdfium2 as pdfium

    from reread.documents.formats.layout import Word, rows_of
    from reread.documents.formats.pdf.annotations import Annotations
    from reread.documents.formats.pdf.objects import PageObjects
    from reread.documents.formats.pdf.visible import VisibleText

    with closing(pdfium.PdfDocument(data)) as pdf:
        pdf.init_forms()
        with closing(pdf[index]) as page:
            image = page.render(scale=_LONG_SIDE / max(page.get_size())).to_pil().copy()
            (left, bottom, right, top), turns = page.get_bbox(), page.get_rotation() // 90
            layer = VisibleText(page, PageObjects(page), context).layer
            annotations = Annotations(pdf, page, layer)
        annotations.add_fields(index)

    def corners(word: Word) -> Corners:
        points = [(word.left, word.top), (word.right, word.top), (word.right, word.bottom)]
        on_page = (layer.on_page((x, y, x, y)) for x, y in [*points, (word.left, word.bottom)])
        shown = [[(x - left) / (right - left), (top - y) / (top - bottom)] for x, y, _, _ in on_page]
        return ocr.turned_clockwise(shown, turns)

    words = [word for row in rows_of(layer.words) for phrase in row for word in phrase.words]
    return image, [(word.text, corners(word)) for word in words]


def _paired(read: Sequence[str], drawn: Sequence[str]) -> dict[int, int]:
    """Pair the indices of equal tokens, by greedy string tiling: the longest common runs go first.

    A diff would not do, since the reader reorders the lines of cells, and tables that stand side by side.
    """
    runs, pairs, taken = [*_common_runs(read, drawn)], dict[int, int](), set[int]()
    heapq.heapify(runs)
    while runs:
        negative_size, here, there = heapq.heappop(runs)
        free = [here + step not in pairs and there + step not in taken for step in range(-negative_size)]
        if all(free):
            pairs |= {here + step: there + step for step in range(len(free))}
            taken.update(range(there, there + len(free)))
            continue
        for is_free, group in groupby(range(len(free)), free.__getitem__):
            if is_free and (steps := [*group]):
                heapq.heappush(runs, (-len(steps), here + steps[0], there + steps[0]))
    return pairs


def _common_runs(read: Sequence[str], drawn: Sequence[str]) -> Iterator[tuple[int, int, int]]:
    """Yield minus the length of each run that both have, and where it starts in each."""
    positions = defaultdict(list)
    for there, token in enumerate(drawn):
        positions[token].append(there)
    lengths: dict[int, int] = {}
    for here in reversed(range(len(read))):
        lengths = {there: 1 + lengths.get(there + 1, 0) for there in positions[read[here]]}
        for there, length in lengths.items():
            if not (here and there and read[here - 1] == drawn[there - 1]):
                yield -length, here, there


def _continues(line: Corners, word: Corners) -> bool:
    """Whether a word stands further along a line, whichever way the line runs."""
    (x, y), (foot_x, foot_y) = line[1], line[2]
    height, down = math.dist(line[1], line[2]), (foot_x - x, foot_y - y)
    step = word[1][0] - x, word[1][1] - y
    across, along = step[0] * down[0] + step[1] * down[1], step[0] * down[1] - step[1] * down[0]
    return abs(across) < height**2 / 2 and along >= 0
