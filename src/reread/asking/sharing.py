"""Make one page of several answers, and write it to a file."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from reread.asking.result import Result, Row
from reread.documents import Document
from reread.errors import InputError, RereadError, explained_os_errors
from reread.support.files import replacing

if TYPE_CHECKING:
    from reread.citations.page import Entry


def page_of(answers: Sequence[Result | Row], documents: Sequence[Document] = ()) -> str:
    """Return a page with each answer in turn. Rows that name their files are shown as a table.

    An answer that was restored has no documents of its own, so its sources are sought in `documents`.
    """
    from reread.citations.page import render_page

    return render_page([_entry(answer, documents) for answer in answers])


def _entry(answer: Result | Row, documents: Sequence[Document], file: str | None = None) -> "Entry":
    from reread.citations.page import Entry

    if isinstance(answer, Result):
        own = answer.documents
        return Entry(answer.question, answer.to_json(), own or documents, file, "", answer.cited, not own)
    if answer.result:
        return _entry(replace(answer.result, question=answer.question), documents, answer.file)
    return Entry(answer.question, None, file=answer.file, error=str(answer.error))


def check_page_path(path: Path, documents: Sequence[Document] = ()) -> None:
    """Refuse a path that cannot be written, or at which a page would replace a document."""
    with explained_os_errors(f"Cannot write the page {path}", "Give another path."):
        if str(path) == "-" or (path.exists() and not (path.is_file() and os.access(path, os.W_OK))):
            raise InputError(f"Cannot write the page {path}: it is no writable file. Give another path.")
        if path.exists():
            is_other_kind = path.suffix.lower() not in ("", ".html", ".htm") and path.stat().st_size
            if is_other_kind or any(each.path and path.samefile(each.path) for each in documents):
                raise InputError(f"The page would replace the document {path}. Give another path.")
        tempfile.TemporaryFile(dir=next(filter(Path.exists, path.absolute().parents))).close()


def write_page(path: Path, answers: Sequence[Result | Row], documents: Sequence[Document] = ()) -> None:
    """Write `page_of` these answers, atomically and privately. Show the answers first, since it may fail."""
    try:
        with replacing(path) as partial:
            partial.write_bytes(page_of(answers, documents).encode())
    except Exception as error:  # No fault in a page may hide that its answers are whole.
        raise RereadError(f"The answers are whole, but the page {path} was not written: {error}") from error
