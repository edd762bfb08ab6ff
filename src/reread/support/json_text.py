"""JSON as orjson reads and writes it, also for the legal values that orjson refuses."""

import hashlib
import json
from typing import Any

import orjson


def dumps(value: Any, *, sort_keys: bool = False) -> bytes:
    """Return compact JSON. orjson refuses half a surrogate pair and an integer past 64 bits."""
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS if sort_keys else None)
    except TypeError:
        return json.dumps(value, separators=(",", ":"), sort_keys=sort_keys).encode()


def digest(value: Any) -> str:
    """Hash a value, whatever the order of its keys. Stored files hold these, so it must not change."""
    return hashlib.sha256(dumps(value, sort_keys=True)).hexdigest()


def loads(data: bytes | str) -> Any:
    """Parse JSON, or raise `ValueError`."""
    try:
        return orjson.loads(data)
    except ValueError:
        try:
            return json.loads(data if isinstance(data, str) else data.decode(errors="replace"))
        except RecursionError:
            raise ValueError("the JSON is nested too deeply") from None


def is_json(text: str) -> bool:
    try:
        loads(text)
    except ValueError:
        return False
    return True


def whole_characters(text: str) -> str:
    """Join surrogate halves that arrived apart, and replace any that stay alone."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
