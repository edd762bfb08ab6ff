"""Refuse a number that a user gave wrongly. None passes, as a setting that was left out."""

import math

from reread.errors import InputError


def check_count(name: str, value: object, least: int = 1) -> None:
    if value is not None and (isinstance(value, bool) or not isinstance(value, int) or value < least):
        raise InputError(f"{_quoted(name)} must be a whole number of at least {least}, not {value!r}.")


def check_amount(name: str, value: object) -> None:
    if value is not None and not (isinstance(value, int | float) and 0 <= value < math.inf):
        raise InputError(f"{_quoted(name)} must be a finite number of at least 0, not {value!r}.")


def _quoted(name: str) -> str:
    """An argument's name goes in backticks, so that a command can print it as a flag."""
    return name if " " in name else f"`{name}`"
