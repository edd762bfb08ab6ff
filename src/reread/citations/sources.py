"""The passages that an answer may cite, and the citation that quotes one."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from reread.documents.document import Document, DocumentBuilder, Section
from reread.documents.passages import Passages
from reread.errors import InputError
from reread.method.layout import GAP
from reread.method.problem import Problem
from reread.models.messages import parts_of, text_of
from reread.prompts import Prompts
from reread.support.json_text import dumps

_QUOTE_CHARS = 1000  # A longer quotation is whole only in a `Citation`.


@dataclass(frozen=True)
class Citation:
    """A source of an answer. It shows that the words are there, and not that they prove the claim."""

    number: int  # The answer refers to it as `[number]`.
    file: str
    page: int | None  # the physical page, from 1
    line: int | None
    place: str  # for people, such as `lease.pdf, page 6`
    quote: str
    header: str = ""  # the header row, if the quotation is from a table

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value or name != "header"}


def format_sources(citations: Sequence[Citation]) -> str:
    """List each source's place, with the document's own words under it."""
    lines = []
    for citation in citations:
        quote = citation.quote[:_QUOTE_CHARS] + " […]" * (len(citation.quote) > _QUOTE_CHARS)
        lines.append(f"[{citation.number}] {' '.join(citation.place.splitlines())}")
        lines += (
            f"    > {line.strip()}" for line in f"{citation.header}\n{quote}".splitlines() if line.strip()
        )
    return "\n".join(lines)


def with_passages(problem: Problem, prompts: Prompts, documents: Sequence[Document] = ()) -> Problem:
    """Return the problem with an instruction to cite `documents`, or else its own conversation."""
    if problem.passages is not None:
        return problem
    return replace(
        problem, cite=prompts["cite_instruction"], passages=Passages(documents or [_as_document(problem)])
    )


def _as_document(problem: Problem) -> Document:
    """Return the earlier messages and the context as one document, with a section for each message."""
    content = DocumentBuilder()
    messages = [*problem.history, {"role": "user", "content": problem.context}]
    for number, message in enumerate(messages, len(problem.system) + 1):
        if any("text" not in part for part in parts_of(message.get("content"))):
            raise InputError(f"This strategy reads only text, and message {number} holds an image or a file.")
        calls = [dumps(call.get("function")).decode() for call in message.get("tool_calls") or ()]
        if (text := "\n".join([text_of(message), *calls])).strip():
            content.add(f"[{message.get('role')}]\n" * bool(problem.history), Section(kind="marker"))
            content.add(text.rstrip() + GAP, Section(label=f"message {number}", unit="line"))
    if not content.size:
        raise InputError("There is nothing to read. Put the text before the question, in a user message.")
    return Document("conversation", content.text, sections=content.sections)
