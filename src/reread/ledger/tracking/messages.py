"""Build the request that reads some statements, with the schema of its reply."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from reread.ledger.tracking.chunks import CONTEXT_CHARS, UPDATE_TOKENS, Statement
from reread.ledger.tracking.names import words
from reread.ledger.tracking.replies import NO_CHANGE
from reread.models.profile import Profile
from reread.models.protocol import Message, Request
from reread.models.schemas import schema_fields
from reread.prompts import Prompts, fill
from reread.support.json_text import whole_characters

_NAME = {"type": "string", "minLength": 1}


class Passage(NamedTuple):
    """The statements for one call. `text` is their document, or is empty if they are read without context."""

    statements: Sequence[Statement]
    text: str
    turns: list[Message]  # the conversation so far about their chunk

    def context(self) -> tuple[str, str]:
        start, end = self.statements[0].start, self.statements[-1].end
        return self.text[max(0, start - CONTEXT_CHARS) : start], self.text[end : end + CONTEXT_CHARS]


def tagged(tag: str, body: str) -> str:
    """Wrap `body` in a tag, or return nothing if it is blank.

    If the body holds the closing tag, the tag is numbered. Escaping would change the names that the model
    must copy exactly.
    """
    name, number = tag, 1
    while f"</{name}>" in body:
        name, number = f"{tag}-{number}", number + 1
    return f"<{name}>\n{body}\n</{name}>" if body.strip() else ""


def paragraphs(*texts: str) -> str:
    return whole_characters("\n\n".join(text for text in texts if text))


class Requests(NamedTuple):
    profile: Profile
    prompts: Prompts
    focus: str

    def rules(self) -> str:
        focus = self.focus and fill(self.prompts["track_focus"], focus=self.focus)
        return paragraphs(self.prompts["track_statement" if self.profile.slow else "track_rules"], focus)

    def build(
        self, passage: Passage, names: str, keys: Collection[str], notes: Sequence[str] = ()
    ) -> Request:
        """`notes` names the prompts that end the request."""
        closing = paragraphs(*(self.prompts[note] for note in notes))
        if self.profile.slow:
            return self._one_statement(passage, names, keys, closing)
        count, (before, after) = len(passage.statements), passage.context()
        task = paragraphs(
            tagged("names", names),
            tagged("before", before),
            tagged(
                "passage", "\n".join(f"[#{n}] {each.text}" for n, each in enumerate(passage.statements, 1))
            ),
            tagged("after", after),
            fill(self.prompts["track_read"], count=count),
            closing,
        )
        number = {"type": "integer"}
        forms = [_object(at=number, key=_NAME, op={"const": op}, **rest) for op, rest in _forms(_NAME)]
        schema = _object(
            updates={"type": "array", "items": {"anyOf": forms}}, unchanged={"type": "array", "items": number}
        )
        # A model whose thinking is cut short may list too little.
        budget = self.profile.max_thinking
        return Request(
            [{"role": "system", "content": self.rules()}, {"role": "user", "content": task}],
            fields=schema_fields(self.profile, schema, "updates"),
            max_thinking=0 if budget is not None and budget < count * UPDATE_TOKENS else None,
        )

    def _one_statement(self, passage: Passage, names: str, keys: Collection[str], closing: str) -> Request:
        """Each statement is the next turn of a conversation, so the engine reads only its few new tokens."""
        (statement,) = passage.statements
        rules = paragraphs(self.rules(), tagged("names", names), tagged("before", passage.context()[0]))
        turns = passage.turns or [{"role": "system", "content": rules}]
        said = statement.text.casefold()
        sources = [key for key in keys if any(word in said for word in words(key))]
        # A reply's tokens take most of the time, so an update is a short list and not an object.
        forms = [
            _tuple(_NAME, {"const": op}, *rest.values())
            for op, rest in _forms({"enum": sources} if sources else None)
        ]
        changes = _tuple({"const": "fact"}, {"type": "array", "items": {"anyOf": forms}})
        schema = {"anyOf": [changes, _tuple({"enum": NO_CHANGE})]}
        return Request(
            [*turns, {"role": "user", "content": paragraphs(statement.text, closing)}],
            fields=schema_fields(self.profile, schema, "updates") | {"temperature": 0},
            max_thinking=0,
        )


def _forms(source: dict[str, Any] | None) -> list[tuple[str, dict[str, Any]]]:
    """Return each op with the schemas of its operands. With no `source`, there is nothing to copy from."""
    number = {"type": "number"}
    return [
        ("set", {"value": {"type": ["number", "string", "boolean"]}}),
        ("add", {"value": number}),
        ("add", {"value": number, "modulus": number}),
        ("subtract", {"value": number}),
        *([("copy", {"from_key": source})] if source else []),
        ("delete", {}),
    ]


def _tuple(*items: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "prefixItems": [*items], "minItems": len(items), "maxItems": len(items)}


def _object(**properties: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }
