"""The values that a ledger holds: JSON's types, with exact decimals in place of floats."""

import decimal
import json
import reprlib
from collections.abc import Mapping
from decimal import Decimal
from functools import partial
from numbers import Integral
from typing import Any

from reread.errors import InputError

Number = int | Decimal
Stored = int | str
"""SQLite holds a 64-bit integer as itself, and any other value as JSON text."""

MAX_DIGITS = 1000  # on each side of the point, so that `1e999999999 + 1` cannot fill the memory
MAX_DEPTH = 50
_TOO_BIG = 10**MAX_DIGITS
# The thread's own decimal context rounds to 28 digits, and the application may have changed it.
_EXACT = decimal.Context(prec=3 * MAX_DIGITS, traps=[decimal.Inexact, decimal.InvalidOperation])
_ENCODERS = {only: json.JSONEncoder(ensure_ascii=only).encode for only in (True, False)}
_DECODER = json.JSONDecoder(parse_float=Decimal, parse_constant=Decimal)


def exact(value: Any, depth: int = 0) -> Any:
    """Convert `value` to the form that the ledger holds. A float becomes the decimal that it prints as."""
    if (type(value) is int and abs(value) < _TOO_BIG) or value is None or isinstance(value, (bool, str)):
        return value
    if isinstance(value, int | Integral | float | Decimal):
        return _exact_number(value)
    if depth >= MAX_DEPTH:
        raise InputError(f"A value can be nested at most {MAX_DEPTH} deep.")
    if isinstance(value, list | tuple):
        return [exact(item, depth + 1) for item in value]
    if isinstance(value, Mapping) and all(isinstance(name, str) for name in value):
        return {name: exact(item, depth + 1) for name, item in value.items()}
    raise InputError(
        f"A ledger cannot hold {reprlib.repr(value)}. Use a number, text, a boolean, None, "
        "a list, or a dict with text keys."
    )


def _exact_number(value: int | Integral | float | Decimal) -> Number:
    if isinstance(value, int | Integral):
        if abs(whole := int(value)) < _TOO_BIG:
            return whole
    else:
        number = Decimal(float.__repr__(value)) if isinstance(value, float) else value
        if not number.is_finite():
            raise InputError(f"A number must be finite, not {value}.")
        if number.adjusted() < MAX_DIGITS and int(number.as_tuple().exponent) >= -MAX_DIGITS:
            return number
    raise InputError(f"A number can have at most {MAX_DIGITS:,} digits on each side of the point.")


def number(value: Any, role: str) -> Number:
    """Convert `value` to an exact number. Text that spells a number is accepted."""
    found: Number = exact(from_text(value) if isinstance(value, str) else value)
    if not is_number(found):
        raise InputError(f"{role} must be a number, not {brief(found)}.")
    return found


def is_number(value: Any) -> bool:
    return type(value) is int or isinstance(value, Decimal)


def total(value: Number, amount: Number, modulus: Number | None) -> Number:
    """Add exactly. With a modulus, the result is at least 0 and below the modulus."""
    if type(value) is int and type(amount) is int and not isinstance(modulus, Decimal):
        return value + amount if modulus is None else (value + amount) % modulus
    result = _EXACT.add(value, amount)
    if modulus is None:
        return result
    result = _EXACT.remainder(result, modulus)
    return _EXACT.add(result, modulus) if result < 0 else result.copy_abs()


def same(a: Any, b: Any) -> bool:
    """Compare two values, so that 2 equals 2.0 but true does not equal 1."""
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same(a[name], b[name]) for name in a)
    return isinstance(a, bool) == isinstance(b, bool) and bool(a == b)


def to_json(value: Any, *, ascii_only: bool = True) -> str:
    """Write JSON in which a decimal keeps every digit. Neither json nor orjson does that."""
    if isinstance(value, Decimal):
        return f"{text}E0" if (text := str(value)).lstrip("-").isdigit() else text
    try:
        return _ENCODERS[ascii_only](value)
    except TypeError:  # The value contains a decimal.
        pass
    write = partial(to_json, ascii_only=ascii_only)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(write, value))}]"
    return "{" + ", ".join(f"{write(name)}: {write(item)}" for name, item in value.items()) + "}"


def json_at(text: str, start: int) -> tuple[Any, int]:
    """Parse the JSON value that begins at `start`, without rounding. Return it and where it ends."""
    try:
        return _DECODER.raw_decode(text, start)
    except (RecursionError, ArithmeticError):
        raise json.JSONDecodeError("Nested too deeply, or too large a number", text, start) from None


def from_json(text: str) -> Any:
    """Parse JSON without rounding a number, or raise `ValueError`."""
    value, end = json_at(text := text.strip(), 0)
    if end < len(text):
        raise json.JSONDecodeError("Extra data", text, end)
    return value


def from_text(text: str) -> Any:
    """Read a typed value as JSON if it is JSON, and otherwise as text."""
    try:
        return from_json(text.removeprefix("+") if text[1:2].isdigit() else text)
    except ValueError:
        return text


def display(value: Any) -> str:
    return str(value) if isinstance(value, Decimal) else to_json(value, ascii_only=False)


def brief(value: Any) -> str:
    text = display(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def store(value: Any) -> Stored:
    return value if type(value) is int and -(2**63) <= value < 2**63 else to_json(value)


def load(stored: Stored) -> Any:
    return stored if isinstance(stored, int) else _DECODER.raw_decode(stored)[0]
