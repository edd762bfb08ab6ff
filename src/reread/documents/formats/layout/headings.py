"""Find a table's headings, and join those above each column into one name."""

import re
from collections import defaultdict
from collections.abc import Sequence

from reread.documents.formats.layout.columns import Column, columns_under, pieces
from reread.documents.formats.layout.lines import MAX_CELL_LINES, Box, Phrase, Row, has_figures, joined
from reread.documents.table_headers import is_figure

_NOTE = re.compile(r"\(.*\)")


def count_headings(rows: list[Row]) -> int:
    """How many of the first rows are headings: those above the figures, or else the first that has cells."""
    first = next((at for at, row in enumerate(rows) if has_figures(row)), len(rows))
    figures = [phrase for row in rows[first : first + 3] for phrase in row[1:] if is_figure(phrase.text)]
    if len(rows) == 1 or (not figures and any(len(phrase.words) > 8 for phrase in rows[0])):
        return 0
    margin, count, has_label = min(row[0].right for row in rows), 0, False
    for at, row in enumerate(rows[: min(first, MAX_CELL_LINES)]):
        is_over_figures = row[-1].left > margin and any(
            one.overlap(other) > 0 for one in row for other in figures
        )
        is_unit = count == at and _NOTE.fullmatch(row[0].text)
        if is_over_figures or is_unit or (len(row) > 1 and not has_label):
            has_label |= len(row) > 1 and row[0].left < margin
            count = at + 1
    return count


def column_names(lines: list[Row], columns: list[Column], rules: Sequence[Box]) -> list[str]:
    """Each column's name. A heading that spans several columns is part of the name of each."""
    grid = [_headings(line, columns, rules, line is lines[-1]) for line in lines]
    # Unless one line names every column, a heading may be narrower than the group of columns under it.
    if not any(len({*names[1:], ""}) == len(columns) for names in grid):
        for at, line in enumerate(lines):
            _spread([each.text for each in line if columns[0].overlap(each) <= 0], grid[at], grid[at + 1 :])
    return [joined([names[at] for names in grid if names[at]]) for at in range(len(columns))]


def _headings(line: Row, columns: list[Column], rules: Sequence[Box], is_last: bool) -> list[str]:
    """What one line says above each column."""
    names = [""] * len(columns)
    for phrase in line:
        span = _underline(phrase, line, rules)
        for under, piece in (
            pieces(phrase, columns) if is_last else [(columns_under(phrase, columns), phrase)]
        ):
            is_note = len(line) == 1 and len(under) > 1 and _NOTE.fullmatch(piece.text)
            ruled = [
                at for at, each in enumerate(columns) if span[0] < (each.left + each.right) / 2 < span[1]
            ]
            if is_note or under[0] == 0:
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
        each for each in rules if -0.6 < (each[3] - phrase.bottom) / phrase.height < 0.3
    ):
        if spans and left < spans[-1][1] + 1:
            spans[-1] = spans[-1][0], max(right, spans[-1][1])
        else:
            spans.append((left, right))
    own = (span for span in spans if [each for each in line if span[0] < each.centre < span[1]] == [phrase])
    return next(own, (0, 0))


def _spread(headings: list[str], names: list[str], below: list[list[str]]) -> None:
    """Share out a line's headings, in order, among columns that the lines below do not tell apart."""
    alike = defaultdict(list)
    for at in range(1, len(names)):
        alike[tuple(line[at] for line in below)].append(at)
    for group in alike.values():
        if len(headings) > 1 and len(group) % len(headings) == 0:
            shares = {at: headings[nth * len(headings) // len(group)] for nth, at in enumerate(group)}
            if all(names[at] in ("", share) for at, share in shares.items()):
                for at, share in shares.items():
                    names[at] = share
