"""What a PDF page's images and lines mean for its text: scans, struck-out words, fractions and tick boxes."""

import ctypes
import hashlib
import re
from collections import defaultdict
from typing import Any

from pypdfium2 import raw

from reread.documents.formats.layout import Box, Word
from reread.documents.formats.notation import TICKED, UNTICKED
from reread.documents.formats.pdf.objects import PageObjects, Shape, area
from reread.documents.formats.pdf.words import TextLayer

_PICTURE_SHARE = 0.04  # of the page. Smaller images are logos and icons.
_MAX_MARKS = 2000  # A page with more lines or small shapes than this is a drawing.


class Graphics:
    def __init__(self, page: Any, objects: PageObjects, layer: TextLayer) -> None:
        self.pictures: list[bytes] = []
        self.rules: list[Box] = []
        self._words = layer.words
        self._page = layer.upright(page.get_bbox())
        self._image_area = 0.0
        self._paths = sum(not shape.is_image for shape in objects.shapes)
        self._shapes: list[tuple[Box, Shape]] = []  # those that are small enough for a tick or its box
        for shape in objects.shapes:
            left, bottom, right, top = box = layer.upright(shape.box)
            if top - bottom < 2.5 and right - left > 3:
                self.rules.append(box)
            elif shape.is_image:
                self._image_area += area(box)
                if area(box) > area(self._page) * _PICTURE_SHARE:
                    self.pictures.append(_fingerprint(shape.item))
            elif max(right - left, top - bottom) < 22:
                self._shapes.append((box, shape))

    def is_scan(self) -> bool:
        """Whether most of what the page says may be in its images, or in letters that are drawn as shapes."""
        if not self._words:
            return self._image_area > 0 or self._paths > 10
        if self._paths > 300 and len(self._words) < 30:
            return True
        if self._image_area < area(self._page) * 0.2:
            return False
        return sum((word.right - word.left) * word.height for word in self._words) < self._image_area * 0.1

    def has_body_text(self) -> bool:
        """Whether there is text away from the top and the bottom, where stamps and headers stand."""
        _, bottom, _, top = self._page
        margin = (top - bottom) * 0.15
        return (
            sum(bottom + margin < word.middle < top - margin for word in self._words) > len(self._words) / 2
        )

    def mark_words(self) -> None:
        """Write into the words what the lines and shapes around them mean."""
        if 0 < len(self.rules) < _MAX_MARKS:
            rules = defaultdict(list)
            for rule in self.rules:
                rules[int((rule[1] + rule[3]) / 2)].append(rule)
            self._mark_fractions(rules)
            self._mark_mixed_numbers(rules)
            self._mark_struck(rules)
        if 1 < len(self._shapes) < _MAX_MARKS / 4:
            self._mark_tick_boxes()

    def _mark_struck(self, rules: dict[int, list[Box]]) -> None:
        previous, line, level = None, None, []
        for word in self._words:
            if (word.bottom, word.top) != line:
                line = word.bottom, word.top
                level = _between(rules, word.bottom + word.height * 0.33, word.bottom + word.height * 0.62)
            crossing = [
                rule
                for rule in level
                if min(rule[2], word.right) - max(rule[0], word.left) > (word.right - word.left) * 0.6
            ]
            # A chart's grid line may pass behind a label, but a strike ends where the words do.
            if not crossing or not any(self._ends_at_words(rule) for rule in crossing):
                previous = None
                continue
            if previous and word.before == " ":
                previous.text, word.text = previous.text[:-2], f"{word.text}~~"
            else:
                word.text = f"~~{word.text}~~"
            previous = word

    def _ends_at_words(self, rule: Box) -> bool:
        crossed = [word for word in self._words if word.bottom < rule[1] < word.top]
        return all(
            any(word.left - word.height < x < word.right + word.height for word in crossed) for x in rule[::2]
        )

    def _mark_fractions(self, rules: dict[int, list[Box]]) -> None:
        words = self._words
        for index in range(len(words) - 1, 0, -1):
            if index >= len(words) or words[index].top + words[index].bottom > 2 * words[index - 1].bottom:
                continue
            upper, lower = words[index - 1], words[index]
            if upper.bottom - lower.top > upper.height:
                continue
            for rule in _between(rules, lower.middle + lower.height * 0.2, upper.middle - upper.height * 0.2):
                if span := self._fraction(index, rule):
                    terms = (
                        " ".join(word.text for word in part)
                        for part in (words[span.start : index], words[index : span.stop])
                    )
                    text = "/".join(term if term.isalnum() else f"({term})" for term in terms)
                    rules[int((rule[1] + rule[3]) / 2)].remove(rule)  # The bar must not strike it out.
                    middle, half = (rule[1] + rule[3]) / 2, upper.height / 2
                    words[span] = [Word(text, " ", rule[0], middle - half, rule[2], middle + half)]
                    if (after := span.start + 1) < len(words) and words[after].is_level_with(
                        words[span.start]
                    ):
                        words[after].before = " "
                    break

    def _mark_mixed_numbers(self, rules: dict[int, list[Box]]) -> None:
        """The fraction in 3¼ looks like a power and an index, except for its bar."""
        for word in self._words:
            if "^" in word.text and any(
                word.left < rule[0] and rule[2] < word.right + 2
                for rule in _between(rules, word.bottom + word.height * 0.25, word.top - word.height * 0.25)
            ):
                word.text = re.sub(r"\^(\w+)_(\w+)", r" \1/\2", word.text, count=1)

    def _fraction(self, index: int, rule: Box) -> slice | None:
        """The words above and below `rule`, which meet at `index`, if it is the bar of a fraction."""
        words, (left, level, right, _) = self._words, rule

        def fits(at: int, side: int) -> bool:
            if not 0 <= at < len(words):
                return False
            word = words[at]
            return (
                left - 1 < word.left
                and word.right < right + 1
                and 0.2 < side * (word.middle - level) / (word.height or 1) < 1.3
            )

        start, stop = index, index
        while fits(start - 1, 1):
            start -= 1
        while fits(stop, -1):
            stop += 1
        if not start < index < stop:
            return None
        # An underline or a table's border has no word beside it at its own height.
        neighbours = [*words[max(start - 1, 0) : start], *words[stop : stop + 1]]
        is_in_a_line = any(
            abs(word.middle - level) < word.height * 0.3
            and max(left - word.right, word.left - right) < word.height
            for word in neighbours
        )
        return slice(start, stop) if is_in_a_line else None

    def _mark_tick_boxes(self) -> None:
        """Mark small squares and circles before a word. One is ticked if another shape is drawn inside it."""
        boxes: dict[int, bool] = {}
        for box, outline in self._shapes:
            left, bottom, right, top = box
            if right - left < 6 or not 0.85 < (top - bottom) / (right - left) < 1.18:
                continue
            if outline.corners() <= 5 and not outline.is_stroked():
                continue  # A filled square with no outline is the shading of a table's cell.
            labels = (
                index
                for index, word in enumerate(self._words)
                if -1 < word.left - right < word.height * 1.5 and bottom < word.middle < top
            )
            if (label := next(labels, None)) is not None:
                boxes[label] = boxes.get(label, False) or any(
                    # A tick of two strokes may be as large as its box.
                    _is_inside(inner, box, 2 if shape.corners() == 3 else 0.65)
                    for inner, shape in self._shapes
                )
        if any(boxes.values()):
            for index, is_ticked in boxes.items():
                self._words[index].text = f"{TICKED if is_ticked else UNTICKED} {self._words[index].text}"


def _between(rules: dict[int, list[Box]], low: float, high: float) -> list[Box]:
    levels = range(int(low), min(int(high), int(low) + 100) + 1)
    return [
        rule
        for level in levels
        if level in rules
        for rule in rules[level]
        if low < (rule[1] + rule[3]) / 2 < high
    ]


def _is_inside(shape: Box, box: Box, max_share: float) -> bool:
    is_within = all(shape[at] > box[at] - 2 and shape[at + 2] < box[at + 2] + 2 for at in (0, 1))
    return is_within and area(box) * 0.08 < area(shape) < area(box) * max_share


def _fingerprint(image: Any) -> bytes:
    size = raw.FPDFImageObj_GetImageDataRaw(image, None, 0)
    raw.FPDFImageObj_GetImageDataRaw(image, buffer := ctypes.create_string_buffer(size), size)
    return hashlib.sha1(buffer, usedforsecurity=False).digest()
