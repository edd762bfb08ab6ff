"""Parse and check the updates that a model lists, and tie each to its statement."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from reread.errors import InputError
from reread.ledger import values
from reread.ledger.tracking.chunks import Statement
from reread.ledger.tracking.names import words
from reread.ledger.updates import OPERANDS, Update, normal_op, parse_update

_REPLY_START = re.compile(r'\{\s*"(?:updates|unchanged)"')
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_STEM_CHARS = 4
# A small model is asked for ["fact", [[key, verb, value], ...]], or for another kind alone.
NO_CHANGE = ["plan", "did not happen", "remark"]
VERBS = {"set": "is now", "add": "gains", "subtract": "loses", "copy": "copies", "delete": "is deleted"}

Refusals = tuple[tuple[str, str], ...]  # what the model listed, and why it was not accepted


class Listed(NamedTuple):
    """What a reply says. A statement that it left out, or gave an invalid update, is not in `read`."""

    read: dict[Statement, list[Update]]
    refused: Refusals


def parse_reply(reply: str, statements: Sequence[Statement], shown: str) -> Listed | None:
    """Read the reply's last JSON object that has the right form. `shown` is the context and the names."""
    for found in _json_values(reply):
        match found:
            case ["fact", list(updates)]:
                found = {"updates": [*map(_named, updates)], "unchanged": [1]}
            case [str(kind)] if kind in NO_CHANGE:
                found = {"unchanged": [1]}
            case list():
                found = {"updates": found}
        if isinstance(found, dict) and found.keys() & {"updates", "unchanged"}:
            updates, unchanged = found.get("updates") or [], found.get("unchanged") or []
            if isinstance(updates, list) and isinstance(unchanged, list):
                return _checked(updates, unchanged, statements, shown)
    return None


def _named(update: Any) -> Any:
    """Name the fields of an update that was written as `[key, verb, ...]`."""
    match update:
        case [key, verb, *operands]:
            op = next((op for op, said in VERBS.items() if said == verb), str(verb))
            return dict(zip(OPERANDS.get(op, ("value",)), operands, strict=False), key=key, op=op)
    return update


def _json_values(reply: str) -> Iterator[Any]:
    """Prose or a code fence may surround the JSON."""
    yield values.from_text(reply.strip().removeprefix("```json").strip("`"))
    for match in reversed([*_REPLY_START.finditer(reply)]):
        with suppress(ValueError):
            yield values.json_at(reply, match.start())[0]


def _checked(updates: list[Any], unchanged: list[Any], statements: Sequence[Statement], shown: str) -> Listed:
    shown = " ".join([shown, *(each.text for each in statements)]).casefold()
    numbered = {str(number): each for number, each in enumerate(statements, 1)}
    read: dict[Statement, list[Update]] = {numbered[str(at)]: [] for at in unchanged if str(at) in numbered}
    refused, spoilt = [], set()
    for item in updates:
        at = item.get("at", 1 if len(statements) == 1 else None) if isinstance(item, Mapping) else None
        statement = numbered.get(str(at).lstrip("#"))
        try:
            if statement is None:
                raise InputError("It names no part of the passage.")
            update = parse_listed(item)
            is_named = any(word[:_STEM_CHARS] in shown for word in words(update.key) or [update.key])
            if not is_named and str(item.get("value", update.key)).lstrip("-") not in statement.text:
                raise InputError("Neither its key nor its value is in the text.")
            read.setdefault(statement, []).append(update)
        except InputError as error:
            refused.append((values.to_json(item, ascii_only=False)[:300], str(error)))
            spoilt.add(statement)
    sound = {each: read[each] for each in statements if each in read and each not in spoilt}
    return Listed(sound, tuple(dict.fromkeys(refused)))


def parse_listed(item: Mapping[str, Any]) -> Update:
    if normal_op(item.get("op")) == "subtract":  # Small models choose a verb more reliably than a sign.
        amount = values.number(item.get("value"), "The amount to subtract")
        negative = -abs(amount) if isinstance(amount, int) else amount.copy_abs().copy_negate()
        item = {**item, "op": "add", "value": negative}
    wanted = ("op", "key", *OPERANDS.get(normal_op(item.get("op")), ()))
    fields = {name: item[name] for name in wanted if name in item}
    for name in ("key", "from_key"):
        if type(fields.get(name)) in (str, int):
            fields[name] = " ".join(str(fields[name]).split())
    # The text "12" becomes a number so that it can be added to, but "007" stays a name.
    if isinstance(text := fields.get("value"), str) and _PLAIN_NUMBER.fullmatch(text):
        fields["value"] = values.from_text(text)
    return parse_update(fields)
