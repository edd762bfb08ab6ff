"""Build the request that reads some statements, with the schema of its reply."""

import re
from collections.abc import Collection, Sequence
from heapq import nlargest
from itertools import cycle
from typing import Any, NamedTuple

from reread.ledger.tracking.chunks import CONTEXT_CHARS, UPDATE_TOKENS, Statement
from reread.ledger.tracking.names import closeness, words
from reread.ledger.tracking.replies import NO_CHANGE, VERBS
from reread.ledger.tracking.rules import amounts_in, tokens_of
from reread.models.profile import Profile
from reread.models.protocol import Message, Request
from reread.models.schemas import schema_fields
from reread.prompts import Prompts, fill
from reread.support.json_text import whole_characters

_NAME, _NUMBER = {"type": "string", "minLength": 1}, {"type": "number"}
_NUMBER_WORD = re.compile(
    r"\b(no|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|half|dozen|hundred|thousand"
    r"|(twen|thir|for|fif|six|seven|eigh|nine)ty|\w+llion)\b",
    re.I,
)
_OWN_OPERAND = re.compile(r"^\W*(\w+)\W+\1 ?[-+] ?\d")  # as in `x = x + 1`, which sets no stated value
_MAX_KEYS, _MAX_NAMED = 50, 8  # in a schema: the latest keys, and those that a statement seems to name
_STATEMENT_OUTPUT = 600  # A small model may repeat itself for minutes.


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

    def opening(self) -> list[Message]:
        """Return the messages with which every request begins."""
        focus = self.focus and fill(self.prompts["track_focus"], focus=self.focus)
        rules = paragraphs(self.prompts["track_statement" if self.profile.slow else "track_rules"], focus)
        examples = self.prompts["track_statement_examples"].strip().splitlines() if self.profile.slow else []
        return [{"role": "system", "content": rules}, *_turns(examples)]

    def build(
        self, passage: Passage, names: str, keys: Collection[str], notes: Sequence[str] = ()
    ) -> Request:
        """`notes` names the prompts that end the request."""
        closing = paragraphs(*(self.prompts[note] for note in notes))
        if self.profile.slow:
            return self._one_statement(passage, names, keys, closing)
        count, (before, after) = len(passage.statements), passage.context()
        numbered = "\n".join(f"[#{n}] {each.text}" for n, each in enumerate(passage.statements, 1))
        task = paragraphs(
            tagged("names", names),
            tagged("before", before),
            tagged("passage", numbered),
            tagged("after", after),
            fill(self.prompts["track_read"], count=count),
            closing,
        )
        number = {"type": "integer"}
        ops = [*_forms(_NUMBER), ("copy", {"from_key": _NAME})]
        forms = [_object(at=number, key=_NAME, op={"const": op}, **rest) for op, rest in ops]
        schema = _object(
            updates={"type": "array", "items": {"anyOf": forms}}, unchanged={"type": "array", "items": number}
        )
        # A model whose thinking is cut short may list too little.
        budget = self.profile.max_thinking
        return Request(
            [*self.opening(), *_turns([task])],
            fields=schema_fields(self.profile, schema, "updates"),
            max_thinking=0 if budget is not None and budget < count * UPDATE_TOKENS else None,
        )

    def _one_statement(self, passage: Passage, names: str, keys: Collection[str], closing: str) -> Request:
        """Each statement is the next turn of a conversation, so the engine reads only its few new tokens."""
        (statement,) = passage.statements
        context = paragraphs(tagged("names", names), tagged("before", passage.context()[0]))
        turns = passage.turns or [*self.opening(), *_turns([context, '["remark"]'] if context else [])]
        schema = _statement_schema(statement.text, keys)
        return Request(
            [*turns, *_turns([paragraphs(statement.text, closing)])],
            fields=schema_fields(self.profile, schema, "updates") | {"temperature": 0},
            max_output=min(self.profile.output_limit or _STATEMENT_OUTPUT, _STATEMENT_OUTPUT),
            max_thinking=0,
        )


def _turns(texts: Sequence[str]) -> list[Message]:
    return [{"role": role, "content": text} for role, text in zip(cycle(("user", "assistant")), texts)]


def _statement_schema(text: str, keys: Collection[str]) -> dict[str, Any]:
    """Allow only the statement's own words and numbers, and known keys. Lists need fewer tokens."""
    tokens = tokens_of(text)
    named = [key for key in keys if any(word in text.casefold() for word in words(key))]
    named = nlargest(_MAX_NAMED, named, key=lambda key: (key in tokens, closeness(words(text), words(key))))
    known = [*dict.fromkeys([*named, *[*keys][-_MAX_KEYS:]])]
    said = [*dict.fromkeys(form for each in tokens if each[0].isalnum() for form in (each, each.lower()))]

    def key(other_than: str = "") -> dict[str, Any]:
        first = [each for each in said if each.casefold() not in words(other_than)] or said
        new = {"type": "string", "pattern": f"^({_any_of(first)})( ?({_any_of(said)})){{0,4}}$"}
        return {"anyOf": [*({"const": each} for each in known if each != other_than), new]}

    # Left to itself, the model does sums. A number in words cannot be listed, and "a crate" is one.
    stated = {float(n) if n % 1 else int(n) for n in amounts_in(tokens)}
    is_free = not stated or _NUMBER_WORD.search(text)
    number = _NUMBER if is_free else {"enum": sorted({1, *stated, *(-n for n in stated if "-" in tokens)})}
    ops = [(op, rest) for op, rest in _forms(number) if len(stated) > 1 or "modulus" not in rest]
    kinds, bare = NO_CHANGE, [each for each in tokens if each[0].isalnum()]
    if _OWN_OPERAND.search(text):
        ops = [(op, rest) for op, rest in ops if op != "set"]
    elif len(bare) == 2 and not stated and all(each in keys for each in bare):
        # With only two names, as in `x = y`, a small model makes up a value or takes one name for text.
        ops, kinds = [], ["remark"]
    forms = [_tuple(key(), {"const": VERBS[op]}, *rest.values()) for op, rest in ops]
    forms += [_tuple(key(source), {"const": VERBS["copy"]}, {"const": source}) for source in named]
    changes = _tuple({"const": "fact"}, {"type": "array", "items": {"anyOf": forms}})
    return {"anyOf": [changes, _tuple({"enum": kinds})]}


def _any_of(tokens: Sequence[str]) -> str:
    return "|".join(re.sub(r"\W", r"[\g<0>]", each) for each in tokens)


def _forms(number: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """Return each op but `copy`, with the schemas of its operands."""
    return [
        ("set", {"value": {"anyOf": [number, {"type": "string"}, {"type": "boolean"}]}}),
        ("add", {"value": number}),
        ("add", {"value": number, "modulus": number}),
        ("subtract", {"value": number}),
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
