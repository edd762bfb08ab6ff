"""Find the columns in which a table's phrases line up, and the column of each phrase."""

from dataclasses import dataclass
from itertools import groupby

from reread.documents.formats.layout.lines import Phrase, Row, Span, phrase_of

MAX_COLUMNS = 64


@dataclass(slots=True)
class Column(Span):
    left: float
    right: float
    rows: int  # one bit for each row that fills it


def find_columns(headings: Row, rows: list[Row]) -> list[Column]:
    """Narrow phrases place the columns. One that spans two which some row keeps apart changes nothing."""
    phrases = [
        (phrase, 1 << at) for at, row in enumerate([headings, *rows]) if len(row) > 1 for phrase in row
    ]
    columns: list[Column] = []
    for phrase, row in sorted(phrases, key=lambda each: each[0].right - each[0].left):
        left, right, filled = phrase.left, phrase.right, 0
        under = [column for column in columns if column.left < right and left < column.right]
        for column in under:
            if filled & column.rows:
                break
            left, right, filled = min(left, column.left), max(right, column.right), filled | column.rows
        else:
            columns = [column for column in columns if column.right <= left or right <= column.left]
            columns.append(Column(left, right, filled | row))
        if len(columns) > 4 * MAX_COLUMNS:
            break
    columns.sort(key=lambda column: column.left)
    # A heading that is aligned left may not overlap its numbers, which are aligned right.
    for at in range(len(columns) - 1, 0, -1):
        one, other = columns[at - 1 : at + 1]
        if (one.rows & 1 or at == 1) and not one.rows & other.rows:
            columns[at - 1 : at + 1] = [Column(one.left, other.right, one.rows | other.rows)]
    return columns


def columns_under(span: Span, columns: list[Column]) -> list[int]:
    """The indices of the columns that a word or a phrase overlaps, or else of the nearest."""
    under = [at for at, column in enumerate(columns) if column.left < span.right and span.left < column.right]
    return under or [max(range(len(columns)), key=lambda at: columns[at].overlap(span))]


def pieces(phrase: Phrase, columns: list[Column]) -> list[tuple[list[int], Phrase]]:
    """A phrase with its columns. Cells that are only a space apart are separated."""
    under = columns_under(phrase, columns)
    if len(under) > 1:
        groups = groupby(phrase.words, lambda word: columns_under(word, columns))
        cut = [(at, phrase_of(list(words))) for at, words in groups]
        if all(
            at == [0] or (len(at) == 1 and each.lines_up(columns[at[0]], each.height / 4)) for at, each in cut
        ):
            return cut
    return [(under, phrase)]


def fit_under(columns: list[Column], above: list[Column], may_be_fewer: bool) -> bool:
    """Whether these are the columns of the table above."""
    if len(columns) == len(above) and all(
        one.overlap(other) > 0 for one, other in zip(columns, above, strict=True)
    ):
        return True
    found = {next((at for at, old in enumerate(above) if new.lines_up(old, 2)), 0) for new in columns[1:]}
    return may_be_fewer and len(found - {0}) == len(columns) - 1 > 0
