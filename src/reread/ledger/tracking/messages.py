"""Build the request for one pass over a chunk, with the schema of its reply."""

from bisect import bisect_right
from operator import itemgetter
from typing import Any

from reread.documents.splitting import statement_spans
from reread.ledger import values
from reread.ledger.tracking.chunk_result import ChunkResult
from reread.ledger.tracking.chunks import CONTEXT_CHARS, UPDATE_TOKENS
from reread.models.profile import Profile
from reread.models.protocol import Message
from reread.models.schemas import schema_fields
from reread.prompts import Prompts, fill
from reread.support.json_text import whole_characters

_MAX_REFUSED = 10
_SMALL_OUTPUT = 8192
_QUOTE_CHARS = 200


def tagged(tag: str, body: str) -> str:
    """Wrap `body` in a tag, or return nothing if it is blank.

    If the body holds the closing tag, the tag is numbered. Escaping would change the words that the model
    must quote exactly.
    """
    name, number = tag, 1
    while f"</{name}>" in body:
        name, number = f"{tag}-{number}", number + 1
    return f"<{name}>\n{body}\n</{name}>" if body.strip() else ""


def paragraphs(*texts: str) -> str:
    return whole_characters("\n\n".join(text for text in texts if text))


def chunk_messages(prompts: Prompts, text: str, chunk: ChunkResult, names: str, retry: bool) -> list[Message]:
    """In a reread, the first pass's updates come first, so that the model reads with them in mind."""
    spans = list(statement_spans(text, chunk.start, chunk.end))
    passage = "".join(f"[#{number}] {text[start:end]}" for number, (start, end) in enumerate(spans, 1))
    numbers = [max(1, bisect_right(spans, item.offset, key=itemgetter(0))) for item in chunk.found]
    unlisted = ", ".join(map(str, sorted(set(range(1, len(spans) + 1)) - set(numbers))))
    rules = paragraphs(
        prompts["track_rules"], chunk.focus and fill(prompts["track_focus"], focus=chunk.focus)
    )
    task = paragraphs(
        _found_so_far(chunk, numbers) if chunk.passes else "",
        tagged("names", names),
        tagged("before", text[max(0, chunk.start - CONTEXT_CHARS) : chunk.start]),
        tagged("passage", passage),
        tagged("after", text[chunk.end : chunk.end + CONTEXT_CHARS]),
        fill(prompts["track_reread" if chunk.passes else "track_read"], count=len(spans)),
        fill(prompts["track_unlisted"], parts=unlisted) if chunk.passes and unlisted else "",
        prompts["track_retry"] if retry else "",
    )
    return [{"role": "system", "content": rules}, {"role": "user", "content": task}]


def _found_so_far(chunk: ChunkResult, numbers: list[int]) -> str:
    found = (
        {"id": id, "at": number, "quote": item.quote} | item.update.fields()
        for id, (item, number) in enumerate(zip(chunk.found, numbers, strict=True), 1)
    )
    listed = "\n".join(values.to_json(item, ascii_only=False) for item in found)
    refused = "\n".join(f"{item} {reason}" for item, reason in chunk.refused[:_MAX_REFUSED])
    return paragraphs(tagged("found", listed or "[]"), tagged("refused", refused))


def max_updates(profile: Profile) -> int | None:
    """A small model may repeat updates until it is cut off, so the schema ends the list before that."""
    if profile.json_mode != "schema" or not profile.output_limit or profile.output_limit > _SMALL_OUTPUT:
        return None
    return max(2, profile.output_limit * 2 // 3 // UPDATE_TOKENS)


def thinking_budget(profile: Profile, text: str, chunk: ChunkResult) -> int | None:
    """Turn thinking off if its budget cannot cover the chunk, since a model cut short may list too little."""
    if profile.max_thinking is None:
        return None
    statements = sum(1 for _ in statement_spans(text, chunk.start, chunk.end))
    return 0 if profile.max_thinking < statements * UPDATE_TOKENS else None


def output_fields(profile: Profile, chunk: ChunkResult) -> dict[str, Any]:
    """Constrain the reply as far as the provider can."""
    name, number = {"type": "string", "minLength": 1}, {"type": "number"}
    forms: list[tuple[str, dict[str, Any]]] = [
        ("set", {"value": {"type": ["number", "string", "boolean"]}}),
        ("add", {"value": number}),
        ("add", {"value": number, "modulus": number}),
        ("subtract", {"value": number}),
        ("copy", {"from_key": name}),
        ("delete", {}),
    ]
    common = {"at": {"type": "integer"}, "quote": name | {"maxLength": _QUOTE_CHARS}}
    update = {"anyOf": [_object(**common, op={"const": op}, key=name, **rest) for op, rest in forms]}
    lists = {"updates": update} | ({"wrong": {"type": "integer"}} if chunk.passes else {})
    array = {"type": "array"} | ({"maxItems": limit} if (limit := max_updates(profile)) else {})
    schema = _object(**{field: array | {"items": items} for field, items in lists.items()})
    return schema_fields(profile, schema, "updates")


def _object(**properties: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }
