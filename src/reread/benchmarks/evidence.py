"""Compare what an answer read and cited with the evidence that its question is labelled with."""

import re
from collections.abc import Collection, Sequence
from statistics import fmean

from reread.citations.sources import Citation
from reread.documents import Document
from reread.documents.passages import Passage, Passages

Piece = str | int  # a piece of evidence: a quotation, or a page's number
Span = tuple[Document, int, int]


def is_in(piece: Piece, documents: Sequence[Document]) -> bool:
    if isinstance(piece, int):
        return any(section.page == piece for document in documents for section in document.sections)
    return bool(_spans(piece, documents))


def measure_evidence(
    evidence: Sequence[Piece],
    passages: Passages,
    shown: Collection[int] | None,
    citations: Sequence[Citation],
) -> dict[str, float]:
    """Return shares from 0 to 1. `shown` is None for a whole read. Precision needs a citation."""
    seen = [passages[number] for number in shown or ()]
    read, cited = [], []
    for piece in evidence:
        if isinstance(piece, int):
            read.append(shown is None or any(passage.place.page == piece for passage in seen))
            cited.append([citation.page == piece for citation in citations])
        else:
            spans = _spans(piece, passages.documents)
            read.append(shown is None or any(_is_half_read(span, seen) for span in spans))
            cited.append([any(_overlaps(citation, span) for span in spans) for citation in citations])
    shares = {"read": fmean(read), "all_read": float(all(read)), "any_read": float(any(read))}
    if citations:
        shares["citation_precision"] = fmean(map(any, zip(*cited, strict=True)))
    return shares | {"citation_recall": fmean(map(any, cited))}


def _spans(quote: str, documents: Sequence[Document]) -> list[Span]:
    """Find each copy of a quotation. Its spaces and punctuation may differ, as a document has markup."""
    pattern = r"\W*+".join(re.findall(r"\w+", quote))
    return [
        (each, *match.span()) for each in documents if pattern for match in re.finditer(pattern, each.text)
    ]


def _is_half_read(span: Span, seen: Sequence[Passage]) -> bool:
    document, start, end = span
    inside = (min(end, each.end) - max(start, each.start) for each in seen if each.document is document)
    return 2 * sum(chars for chars in inside if chars > 0) >= end - start


def _overlaps(citation: Citation, span: Span) -> bool:
    (document, start, end), reach = span, len(citation.quote) - 1
    return (
        citation.file == document.name
        and citation.quote in document.text[max(0, start - reach) : end + reach]
    )
