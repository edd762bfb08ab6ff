"""The user's own questions about their own documents."""

import tempfile
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import BinaryIO

from reread.benchmarks.base import Example, Score, Selection, Warn
from reread.benchmarks.qa_files import question_file, read_questions
from reread.benchmarks.qa_matching import Words, contains, final_answer, words
from reread.benchmarks.rows import Row, describe_files
from reread.benchmarks.scoring import make_score
from reread.benchmarks.selecting import checked, example_id, select
from reread.documents import Document, join_documents, read_documents
from reread.errors import InputError
from reread.method.problem import Problem
from reread.method.voting import majority
from reread.prompts import Prompts

_NAMED_AT_MOST = 25


class Qa:
    name = "qa"
    metrics = ("contains", "em")

    def load(self, selection: Selection, prompts: Prompts, warn: Warn) -> Iterator[Example]:
        selection, path, warn = checked(selection, self.name), _data(selection), cache(warn)
        _refuse_blank_references(read_questions(path, warn))
        with tempfile.TemporaryFile() as spool:
            shelf = _Shelf(path.parent, spool, warn)
            yield from select(
                lambda: read_questions(path, warn), lambda row: _example(row, shelf, prompts), selection, warn
            )

    def revision(self, selection: Selection) -> str:
        return describe_files(_data(selection), [_data(selection)])

    def score(self, answer: str | None, gold: str | Sequence[str]) -> Score:
        """The final answer is scored. Leniently, the reference may be anywhere, or be any one line."""
        if answer is None or (final := self.answer_key(answer)) is None:
            return make_score(self.metrics, None, None, None)
        references = [words(text) for text in ([gold] if isinstance(gold, str) else gold)]
        whole, lines = words(answer), (*answer.splitlines(), *final_answer(answer).splitlines())
        return make_score(
            self.metrics,
            answer,
            (any(contains(final, reference) for reference in references), final in references),
            (
                any(contains(whole, reference) for reference in references),
                any(words(line) in references for line in lines),
            ),
        )

    def vote(self, answers: Sequence[str | None]) -> str | None:
        return majority(answers, self.answer_key)

    def answer_key(self, answer: str | None) -> Words | None:
        return words(final_answer(answer or "")) or None


class _Shelf:
    """Reads each document once. The texts wait in a temporary file, so that many take little memory."""

    def __init__(self, folder: Path, spool: BinaryIO, warn: Warn) -> None:
        self._folder, self._spool, self._warn = folder, spool, warn
        self._places: dict[str, list[tuple[str, int, int]]] = {}
        self.context = lru_cache(maxsize=8)(self._context)

    def _context(self, names: tuple[str, ...]) -> tuple[str, str]:
        """The documents as a context, and its hash."""
        text = join_documents([document for name in names for document in self._documents(name)])
        return text + "\n\n", example_id("", text)

    def _documents(self, name: str) -> Iterator[Document]:
        if name not in self._places:
            path = (self._folder / Path(name).expanduser()).absolute()
            self._places[name] = [
                # Named as the row names it, so that moving the folder changes no prompt.
                (name if path.is_file() else f"{name}/{document.name}", *self._keep(document.text))
                for document in read_documents([path], self._warn)
            ]
        for shown, start, size in self._places[name]:
            self._spool.seek(start)
            yield Document(shown, self._spool.read(size).decode(errors="surrogatepass"))

    def _keep(self, text: str) -> tuple[int, int]:
        return self._spool.seek(0, 2), self._spool.write(text.encode(errors="surrogatepass"))


def _data(selection: Selection) -> Path:
    if selection.data is None:
        raise InputError(
            "qa needs --data: your questions as JSON Lines, CSV, or Question: and Answer: blocks."
        )
    return question_file(selection.data)


def _cells(row: Row, column: str) -> list[str]:
    """The column's value, or each item of its list, as text. Blanks are left out; the number 0 is not."""
    value = row.values.get(column)
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, dict | list) for item in items):
        raise row.error(f"the {column} must be text, a number, or a list of those.")
    return [text for item in items if item is not None and (text := str(item).strip())]


def _question(row: Row) -> str:
    if len(texts := _cells(row, "question")) != 1:
        raise row.error(
            "there must be one question. Each row needs question, answer, and document or context."
        )
    return texts[0]


def _refuse_blank_references(rows: Iterator[Row]) -> None:
    blank = [
        f"  {row.where}: {' '.join([*_cells(row, 'id'), _question(row)])[:100]}"
        for row in rows
        if not _cells(row, "answer")
    ]
    if blank:
        more = [f"  and {len(blank) - _NAMED_AT_MOST} more"] if len(blank) > _NAMED_AT_MOST else []
        opening = (
            "These questions have a blank reference answer. Fill in each answer, or remove the question:"
        )
        raise InputError("\n".join([opening, *blank[:_NAMED_AT_MOST], *more]))


def _context(row: Row, names: tuple[str, ...], shelf: _Shelf) -> tuple[str, str]:
    if inline := "\n\n".join(_cells(row, "context")):
        if names:
            raise row.error(
                "there is both a document and a context. Keep the one that the model should read."
            )
        return inline + "\n\n", example_id("", inline)
    if not names:
        raise row.error("there is no text to ask about. Give a file under document, or text under context.")
    try:
        return shelf.context(names)
    except (InputError, RuntimeError) as error:  # the second: `~name` is no user's home
        raise row.error(
            f"{error} A document is a path, relative to the file of questions; text goes under context."
        ) from error


def _example(row: Row, shelf: _Shelf, prompts: Prompts) -> Example:
    question, references = _question(row), _cells(row, "answer")
    names = tuple(dict.fromkeys(Path(name.replace("\\", "/")).as_posix() for name in _cells(row, "document")))
    context, digest = _context(row, names, shelf)
    return Example(
        example_id(" ".join(_cells(row, "id")) or "qa", digest, question),
        " ".join(_cells(row, "subset")) or "all",
        Problem(context, question, closing=prompts["qa_format"], preamble="qa_preamble"),
        references[0] if len(references) == 1 else references,
        {"document": ", ".join(names), "from": row.where.rpartition(", ")[2]},
    )


BENCHMARK = Qa()
