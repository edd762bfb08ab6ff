"""A long context and a question about it, kept apart so that a strategy can order them."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from reread.documents.passages import Passages
from reread.models.protocol import Message
from reread.models.tokens import estimate_messages

MessageContent = str | list[dict[str, Any]]
"""A message's content: text, or a list of content parts."""


@dataclass(frozen=True)
class Turn:
    """A question and its answer, as a follow-up sees them: with no reasoning and no markers."""

    question: str
    answer: str
    meaning: str = ""  # the question as a model restated it, if it was a follow-up
    strategy: str = ""
    sql: str = ""  # the query that gave the answer
    shown: frozenset[int] = frozenset()  # the passages in which a search found the answer


@dataclass(frozen=True)
class Problem:
    """The plain prompt is `system`, `history`, then one user message: `context`, `question`, `ending`.

    x is `history` and `context`; q is `question`. The two are joined with nothing between them, so
    that a published prompt keeps its bytes: `context` brings its own trailing blank line.
    """

    context: MessageContent
    question: MessageContent
    system: tuple[Message, ...] = ()
    history: tuple[Message, ...] = ()
    closing: str = ""  # an instruction about the answer's format
    fields: Message = field(default_factory=dict)  # other keys of the last user message
    episode: tuple[Message, ...] = ()  # tool calls and results that follow the question
    preamble: str = "trace_preamble"  # the name of the prompt that opens the trace block
    effort_in: Literal["user", "system"] = "user"  # where an effort instruction goes
    passages: Passages | None = field(default=None, compare=False)  # what the answer may cite, by number
    shown: frozenset[int] | None = None  # the passages in `context`, if it does not hold them all
    cite: str | None = None  # the instruction to cite, if the answer's markers are to become citations
    skipped: tuple[str, ...] = ()  # the files and pages that `context` lacks, because they could not be read
    earlier: tuple[Turn, ...] = ()  # the turns that the question follows; they come after `context`
    # `question` may join a follow-up's own words to what a model takes them to mean. These keep them apart.
    own_words: str = ""
    meaning: str = ""

    @property
    def ending(self) -> str:
        """The instructions that come last in every layout, after a blank line."""
        return "\n\n".join(filter(None, [self.cite, self.closing]))

    def local_tokens(self) -> int:
        """Estimate the plain prompt for a local model, whose tokenizer splits numbers into single digits."""
        said = (text for turn in self.earlier for text in (turn.question, turn.answer))
        parts = [{"content": part} for part in (self.context, *said, self.question, self.ending) if part]
        return estimate_messages([*self.system, *self.history, *parts, *self.episode], digits_per_token=1)

    def with_instruction(self, instruction: str) -> "Problem":
        """Return the problem with `instruction` just before its question."""
        text = f"{instruction}\n\n"
        if isinstance(self.question, str):
            return replace(self, question=text + self.question)
        return replace(self, question=[{"type": "text", "text": text}, *self.question])
