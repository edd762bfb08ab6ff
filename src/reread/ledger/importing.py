"""Import events from JSON Lines or from a JSON array."""

import json
import re
from collections.abc import Iterator
from typing import Any

from reread.errors import InputError
from reread.ledger import values
from reread.ledger.ledger import Ledger
from reread.ledger.records import Commit

_OPENING = re.compile(r"\s*(\[?)\s*")
_SEPARATOR = re.compile(r"\s*,?\s*")


def import_events(ledger: Ledger, text: str, name: str, idempotency_key: str | None = None) -> Commit:
    """Commit all of the events as one. They are parsed one at a time, so that an error names its line."""
    opening = _OPENING.match(text)
    assert opening
    offset, end = opening.end(), len(text)

    def events() -> Iterator[Any]:
        nonlocal offset
        while offset < end:
            event, after = values.json_at(text, offset)
            yield event
            offset = _SEPARATOR.match(text, after).end()  # type: ignore[union-attr]

    if opening[1]:
        end = text.rfind("]")
        if text[end:].strip() != "]":
            raise InputError(f"Nothing was imported from {name}. It begins with [ but does not end with ].")
    try:
        return ledger.commit(events(), idempotency_key=idempotency_key)
    except ValueError as error:
        line = len(text[: offset + 1].encode(errors="replace").splitlines())
        where = f"{name}, line {line:,}" if offset < end else name
        reason = f"This is not valid JSON ({error})." if isinstance(error, json.JSONDecodeError) else error
        raise InputError(f"Nothing was imported from {where}. {reason}") from None
