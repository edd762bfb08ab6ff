"""Find a table's headings, and join those above each column into one name."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from reread.documents.formats.layout.columns import Column, columns_under, pieces
from reread.documents.formats.layout.lines import (
    MAX_CELL_LINES,
    Box,
    Phrase,
    Row,
    has_figures,
    joined,
    lines_of,
)
from reread.documents.table_headers import is_figure

YEAR = re.compile(r"\b(19|20)\d\d\b")

_UNIT = re.compile(r"(?i)^\(|millions|thousands")
_NOTE = re.compile(r"\(.*\)")


def count_headings(rows: list[Row]) -> int:
    """How many of the first rows are headings: those above the figures, or else the first that has cells."""
    first = next((at for at, row in enumerate(rows) if has_figures(row)), len(rows))
    figures = [phrase for row in rows[first : first + 3] for phrase in row[1:] if is_figure(phrase.text)]
    if len(rows) == 1 or (not figures and any(len(phrase.words) > 8 for phrase in rows[0])):
        return 0
    margin, count, has_label = min(row[0].right for row in rows), 0, False
    width = len(rows[first]) if figures else 0
    for at, row in enumerate(rows[: min(first, MAX_CELL_LINES)]):
        is_labelled = len(row) > 1 and row[0].left < margin
        if is_labelled and count and _are_values(row, rows[count - 1], width):
            break
        is_over_figures = row[-1].left > margin and any(
            one.overlap(other) > 0 for one in row for other in figures
        )
        is_unit = count == at and _NOTE.fullmatch(row[0].text)
        if is_over_figures or is_unit or (len(row) > 1 and not has_label):
            count, has_label = at + 1, has_label or is_labelled
    return count


def are_periods(cells: Row) -> bool:
    """Whether each cell names a year, and the years follow each other."""
    years = [int(match[0]) for cell in cells if (match := YEAR.search(cell.text))]
    return len(years) == len(cells) > 0 and all(
        abs(one - other) < 2 for one, other in pairwise(sorted(years))
    )


def _are_values(row: Row, headings: Row, width: int) -> bool:
    """Whether a row with a label is data, because the headings above it name all of `width` columns."""
    lowest = lines_of(headings)[-1]
    is_complete = len(lowest) == width or (len(lowest) == width - 1 and are_periods(lowest))
    return is_complete and len(row) <= width and not (_UNIT.search(row[0].text) or are_periods(row[-2:]))


def column_names(lines: list[Row], columns: list[Column], rules: Sequence[Box]) -> list[str]:
    """Each column's name. A heading that spans several columns is part of the name of each."""
    grid = [_headings(line, columns, rules, line is lines[-1]) for line in lines]
    # Unless one line names every column, a heading may be narrower than the group of columns under it.
    if not any(len({*names[1:], ""}) == len(columns) for names in grid):
        grid = [_shared_out(line, columns, grid, at) for at, line in enumerate(lines)]
    return [joined([names[at] for names in grid if names[at]]) for at in range(len(columns))]


def _headings(line: Row, columns: list[Column], rules: Sequence[Box], is_last: bool) -> list[str]:
    """What one line says above each column."""
    names = [""] * len(columns)
    rules = [each for each in rules if abs(each[3] - line[0].bottom) < line[0].height]
    is_alone = sum(columns[0].overlap(each) <= 0 for each in line) == 1
    for phrase in line:
        span = _underline(phrase, line, rules)
        for under, piece in (
            pieces(phrase, columns) if is_last else [(columns_under(phrase, columns), phrase)]
        ):
            is_note = is_alone and len(under) > 1 and _NOTE.fullmatch(piece.text)
            ruled = [
                at for at, each in enumerate(columns) if span[0] < (each.left + each.right) / 2 < span[1]
            ]
            is_title = is_alone and len(ruled) >= len(columns) - 1 > 3
            if is_note or is_title or under[0] == 0:
                under = [0]
            elif piece is phrase and ruled and ruled[0] > 0:
                under = ruled
            for at in under:
                names[at] = f"{names[at]} {piece.text}".strip()
    return names


def _underline(phrase: Phrase, line: Row, rules: Sequence[Box]) -> tuple[float, float]:
    """The ends of the rule under a heading, which shows what it spans, unless it runs under others too."""
    spans: list[tuple[float, float]] = []
    for left, _, right, _ in sorted(
        each for each in rules if -0.6 < (each[3] - phrase.bottom) / (phrase.height or 1) < 0.3
    ):
        if spans and left < spans[-1][1] + 1:
            spans[-1] = spans[-1][0], max(right, spans[-1][1])
        else:
            spans.append((left, right))
    own = (span for span in spans if [each for each in line if span[0] < each.centre < span[1]] == [phrase])
    return next(own, (0, 0))


def _shared_out(line: Row, columns: list[Column], grid: list[list[str]], index: int) -> list[str]:
    """A line's names, with its headings given in order to columns that the other lines do not tell apart."""
    names, alike = list(grid[index]), defaultdict(list)
    for at in range(1, len(columns)):
        alike[tuple(each[at] for each in grid if each is not grid[index])].append(at)
    unclear = {at for group in alike.values() if len(group) > 1 for at in group}
    headings = [each.text for each in line if unclear.intersection(columns_under(each, columns))]
    if not 1 < len(headings) == len(set(headings)):
        return names
    for group in alike.values():
        shares = [headings[nth * len(headings) // len(group)] for nth in range(len(group))]
        if len(group) % len(headings) == 0 and all(
            names[at] in ("", each) for at, each in zip(group, shares, strict=True)
        ):
            for at, share in zip(group, shares, strict=True):
                names[at] = share
    return names
