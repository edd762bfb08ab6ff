"""Write Markdown for the generated parts of the docs."""

from collections.abc import Iterable, Sequence


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head, *body = (f"| {' | '.join(row)} |\n" for row in (header, *rows))
    return "".join([head, f"{'|---' * len(header)}|\n", *body])
