"""The request for one pass over a chunk, and the form of its reply."""

import re
from bisect import bisect_right
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from reread.ledger import values
from reread.ledger.tracking.chunks import CONTEXT_CHARS, UPDATE_TOKENS, parts
from reread.ledger.tracking.readings import Reading
from reread.models.profile import Profile
from reread.models.protocol import Message
from reread.models.schemas import schema_fields
from reread.prompts import Prompts, fill
from reread.support.json_text import whole_characters

_MOST_REFUSED = 10
_SMALL_OUTPUT = 8192
_QUOTE_CHARS = 200
_OPENING = re.compile(r'\{\s*"(?:updates|wrong)"')


@dataclass(frozen=True)
class Listing:
    """A reply, not yet checked."""

    updates: list[Any]
    wrong: list[Any]


def tagged(tag: str, body: str) -> str:
    """Nothing for an empty body. One that holds the closing tag gets another, so that it stays as it is."""
    name, number = tag, 1
    while f"</{name}>" in body:
        name, number = f"{tag}-{number}", number + 1
    return f"<{name}>\n{body}\n</{name}>" if body.strip() else ""


def paragraphs(*texts: str) -> str:
    return whole_characters("\n\n".join(text for text in texts if text))


def chunk_messages(prompts: Prompts, text: str, chunk: Reading, names: str, retry: bool) -> list[Message]:
    """In a reread the chunk's updates come first, so that the model has them in mind as it reads."""
    spans = list(parts(text, chunk.start, chunk.end))
    passage = "".join(f"[#{number}] {text[start:end]}" for number, (start, end) in enumerate(spans, 1))
    rules = paragraphs(
        prompts["track_rules"], chunk.focus and fill(prompts["track_focus"], focus=chunk.focus)
    )
    task = paragraphs(
        _first_reading(chunk, [start for start, _ in spans]) if chunk.passes else "",
        tagged("names", names),
        tagged("before", text[max(0, chunk.start - CONTEXT_CHARS) : chunk.start]),
        tagged("passage", passage),
        tagged("after", text[chunk.end : chunk.end + CONTEXT_CHARS]),
        prompts["track_reread" if chunk.passes else "track_read"],
        prompts["track_retry"] if retry else "",
    )
    return [{"role": "system", "content": rules}, {"role": "user", "content": task}]


def _first_reading(chunk: Reading, starts: list[int]) -> str:
    found = (
        {"id": id, "at": max(1, bisect_right(starts, item.offset)), "quote": item.quote}
        | item.update.fields()
        for id, item in enumerate(chunk.found, 1)
    )
    listed = "\n".join(values.to_json(item, ascii_only=False) for item in found)
    refused = "\n".join(f"{item} {reason}" for item, reason in chunk.refused[:_MOST_REFUSED])
    return paragraphs(tagged("found", listed or "[]"), tagged("refused", refused))


def most_updates(profile: Profile) -> int | None:
    """A small model lists updates in a loop until it is cut off. A schema can end the list just before."""
    if profile.json_mode != "schema" or not profile.output_limit or profile.output_limit > _SMALL_OUTPUT:
        return None
    return max(2, profile.output_limit * 2 // 3 // UPDATE_TOKENS)


def output_fields(profile: Profile, chunk: Reading) -> dict[str, Any]:
    """Constrain the reply as far as the provider can."""
    name, number = {"type": "string", "minLength": 1}, {"type": "number"}
    forms: list[tuple[str, dict[str, Any]]] = [
        ("set", {"value": {"type": ["number", "string", "boolean"]}}),
        ("add", {"value": number}),
        ("add", {"value": number, "modulus": number}),
        ("copy", {"from_key": name}),
        ("delete", {}),
    ]
    common = {"at": {"type": "integer"}, "quote": name | {"maxLength": _QUOTE_CHARS}}
    update = {"anyOf": [_object(**common, op={"const": op}, key=name, **rest) for op, rest in forms]}
    lists = {"updates": update} | ({"wrong": {"type": "integer"}} if chunk.passes else {})
    array = {"type": "array"} | ({"maxItems": most} if (most := most_updates(profile)) else {})
    schema = _object(**{field: array | {"items": items} for field, items in lists.items()})
    return schema_fields(profile, schema, "updates")


def _object(**properties: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def parse_reply(reply: str) -> Listing | None:
    """The reply's last JSON object of the right form. Prose or a code fence around it does no harm."""
    whole = values.from_text(reply.strip().removeprefix("```json").strip("`"))
    candidates = []
    for match in reversed([*_OPENING.finditer(reply)]):
        with suppress(ValueError):
            candidates.append(values.json_at(reply, match.start())[0])
    for found in candidates if isinstance(whole, str) else [whole]:
        found = {"updates": found} if isinstance(found, list) else found
        if isinstance(found, dict) and found.keys() & {"updates", "wrong"}:
            updates, wrong = found.get("updates") or [], found.get("wrong") or []
            if isinstance(updates, list) and isinstance(wrong, list):
                return Listing(updates, wrong)
    return None
