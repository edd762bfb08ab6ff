"""The passages that an answer may cite, and the citation that quotes one."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from reread.documents.document import Document, DocumentBuilder, Section
from reread.documents.passages import Passage, Passages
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
    header: str = ""  # the title, unit and headings, if the quotation is from a table
    start: int = 0  # The quotation is `text[start:end]` of the document.
    end: int = 0

    @classmethod
    def of(cls, number: int, passage: Passage, header: str) -> "Citation":
        place, quote = passage.place, passage.quote
        start = passage.document.text.index(quote, passage.start)
        return cls(
            number, place.file, place.page, place.line, str(place), quote, header, start, start + len(quote)
        )

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value or name != "header"}


@dataclass(frozen=True)
class _Conversation(Document):
    assistant_turns: frozenset[int] = frozenset()  # where those sections start


def is_source(document: Document, offset: int) -> bool:
    """Whether the text at `offset` may be cited. The model reads its own turns, but they are no evidence."""
    return not (
        isinstance(document, _Conversation) and document.section(offset).start in document.assistant_turns
    )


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
        problem, cite=prompts["cite_instruction"], passages=Passages(documents or [as_document(problem)])
    )


def as_document(problem: Problem) -> Document:
    """Return the earlier messages and the context as one document, with a section for each message."""
    content, own = DocumentBuilder(), set()
    messages = [*problem.history, {"role": "user", "content": problem.context}]
    for number, message in enumerate(messages, len(problem.system) + 1):
        if any("text" not in part for part in parts_of(message.get("content"))):
            raise InputError(f"This strategy reads only text, and message {number} holds an image or a file.")
        calls = [dumps(call.get("function")).decode() for call in message.get("tool_calls") or ()]
        if (text := "\n".join([text_of(message), *calls])).strip():
            content.add(f"[{message.get('role')}]\n" * bool(problem.history), Section(kind="marker"))
            if message.get("role") == "assistant":
                own.add(content.size)
            content.add(text.rstrip() + GAP, Section(label=f"message {number}", unit="line"))
    if not content.size:
        raise InputError("There is nothing to read. Put the text before the question, in a user message.")
    return _Conversation("conversation", content.text, "", content.sections, frozenset(own))
