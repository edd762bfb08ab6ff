"""Read the text in a picture, offline, and keep the result so that no page is read twice."""

import json
import math
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from statistics import mean, median
from typing import Any

from reread.documents.formats.layout import Layout, Word, lines_of
from reread.documents.read_context import ReadContext, ReadProgress
from reread.support.files import replacing

MARKER = "[Read by OCR, which can make mistakes]"
MAX_PIXELS = 4_000_000  # An A4 page at 200 dots an inch has about this many.
UNREADABLE = "[unreadable]"

_MIN_SIDE = 24  # Smaller pictures are icons.
_SURE, _LEGIBLE = 0.9, 0.75  # the engine's confidence in a page, and in a line

Corners = list[list[float]]  # clockwise from the top left of the writing
Located = tuple[str, Corners]  # some text, and its corners as fractions of the picture's width and height


@dataclass(slots=True)
class _Word(Word):
    corners: Corners


def recognise(
    digest: str, page: int, draw: Callable[[], Any], progress: ReadProgress, context: ReadContext
) -> str:
    """The text of the Pillow image that `draw` gives. It is cached by its file's digest and page.

    The result is empty if the picture has no text, or if OCR is not installed. It is `UNREADABLE` if the
    picture has writing that OCR cannot read.
    """
    cached = context.ocr_cache / f"{digest}-{page}.txt"
    with suppress(OSError, UnicodeDecodeError):
        return cached.read_bytes().decode()
    if context.ocr_missing:
        return ""
    context.on_progress(progress)
    text, located = _read(draw())
    try:
        context.ocr_cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(cached) as partial:
            partial.write_bytes(text.encode())
        with replacing(cached.with_suffix(".json")) as partial:
            partial.write_text(json.dumps(located))
    except OSError as error:
        context.warn(
            f"OCR will be repeated next time, because {cached.parent} is not writable: {error.strerror}."
        )
    return text


def located_lines(digest: str, page: int, image: Any, context: ReadContext) -> list[Located]:
    """Where `recognise` found each line. If the cache has lost that, the page's image is read again."""
    with suppress(OSError, ValueError):
        return list(json.loads((context.ocr_cache / f"{digest}-{page}.json").read_bytes()))
    if context.ocr_missing:
        return []
    context.on_progress(ReadProgress(context.name, 0, 1, "pages"))
    return _read(image)[1]


@cache
def _engine() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Otherwise ONNX Runtime reports its use to Microsoft.
    from rapidocr import RapidOCR

    # The default models are inside the package, so nothing is downloaded.
    return RapidOCR(
        params={
            "Global.log_level": "critical",
            "Global.use_cls": False,
            "Global.text_score": 0.0,
            "Global.max_side_len": 20_000,
            "Det.limit_side_len": 256,  # By default a small picture is enlarged, at many times the work.
            "EngineConfig.onnxruntime.intra_op_num_threads": min(os.cpu_count() or 1, 4),
        }
    )


def _read(image: Any) -> tuple[str, list[Located]]:
    darkest, lightest = image.convert("L").getextrema()
    if min(image.size) < _MIN_SIDE or lightest - darkest < 16:
        return "", []
    if (scale := math.sqrt(MAX_PIXELS / (image.width * image.height))) < 1:
        image = image.resize((math.ceil(image.width * scale), math.ceil(image.height * scale)))
    lines, turns = _lines(image), 0
    if lines and mean(_is_upright(corners) for corners, _, _ in lines) < 0.5:
        image = image.rotate(90, expand=True)
        lines, turns = _lines(image), 1
    if lines and _confidence(lines) < _SURE:
        flipped = _lines(image.rotate(180))
        if _confidence(flipped) > _confidence(lines):
            lines, turns = flipped, turns + 2
    if _confidence(lines) < _LEGIBLE:
        return UNREADABLE if lines else "", []
    words = _in_reading_order(lines)
    located = [
        (word.text, turned_clockwise([[x / image.width, y / image.height] for x, y in word.corners], turns))
        for word in words
    ]
    return Layout().page_text(words), located


def turned_clockwise(corners: Corners, turns: int) -> Corners:
    """Return where some corners, given as fractions of a picture, are after its quarter turns."""
    for _ in range(turns):
        corners = [[1 - y, x] for x, y in corners]
    return corners


_Line = tuple[Corners, str, float]  # with its text and its confidence


def _lines(image: Any) -> list[_Line]:
    result = _engine()(image.convert("RGB"))
    if not getattr(result, "txts", None):
        return []
    return list(zip(result.boxes.tolist(), result.txts, result.scores, strict=True))


def _is_upright(corners: Corners) -> bool:
    return math.dist(corners[0], corners[1]) * 1.5 > math.dist(corners[0], corners[3])


def _confidence(lines: list[_Line]) -> float:
    """The mean confidence, weighted by the length of each line."""
    widths = [math.dist(corners[0], corners[1]) for corners, _, _ in lines]
    return sum(width * line[2] for width, line in zip(widths, lines, strict=True)) / (sum(widths) or 1)


def _in_reading_order(lines: list[_Line]) -> list[_Word]:
    # A scan is seldom straight. Long lines tell by how much it is turned.
    tops = [(b[0] - a[0], b[1] - a[1], math.dist(a, d)) for (a, b, _, d), _, _ in lines]
    slope = median([rise / run for run, rise, height in tops if run > 6 * height] or [0.0])
    words = []
    for corners, text, confidence in lines:
        xs, ys = [x + slope * y for x, y in corners], [slope * x - y for x, y in corners]
        margin = (max(ys) - min(ys)) * 0.15  # The engine pads its boxes.
        text = text.strip() if confidence >= _LEGIBLE else UNREADABLE
        box = min(xs) + margin, min(ys) + margin, max(xs) - margin, max(ys) - margin
        words.append(_Word(text, " ", *box, corners))
    rows = lines_of(words)
    for row in rows:
        row[0].before = "\n"
    return [word for row in rows for word in row]
