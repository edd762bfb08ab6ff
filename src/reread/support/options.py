"""Declare an option once, for keyword arguments, flags and TOML keys alike, and check its value."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any

from reread.errors import InputError


@dataclass(frozen=True)
class Option:
    """What a user sees of one field."""

    help: str
    flag_type: Any = bool  # None means that the option has no flag
    metavar: str = ""
    group: str = "model"  # a command takes the flags of whole groups
    keyword: str = ""  # the name that users write, where it is not the field's name
    parse: Callable[[Any], Any] = lambda value: value
    # This says whether a strategy uses the option. None means that the option is not part of the method.
    used_by: Callable[[Any], bool] | None = None


def option(
    help: str,
    flag_type: Any = bool,
    metavar: str = "",
    *,
    default: Any = None,
    repr: bool = True,
    **details: Any,
) -> Any:
    """Return a dataclass field that carries an `Option`. A callable default is called for each instance."""
    metadata = {"option": Option(help, flag_type, metavar, **details)}
    if callable(default):
        return field(default_factory=default, repr=repr, metadata=metadata)
    return field(default=default, repr=repr, metadata=metadata)


@cache
def options_of(settings_class: type) -> dict[str, tuple[str, Option]]:
    """Return each option's field name and declaration, by the name that users write."""
    declared = [(each.name, each.metadata["option"]) for each in fields(settings_class)]
    return {each.keyword or name: (name, each) for name, each in declared}


def parse_options(settings_class: type, given: Mapping[str, Any]) -> dict[str, Any]:
    """Turn a user's keyword arguments into field values. None leaves an option unset."""
    options, values = options_of(settings_class), {}
    for keyword, value in given.items():
        if keyword not in options:
            raise InputError(f"There is no setting named {keyword!r}.")
        if value is not None:
            name, declared = options[keyword]
            values[name] = declared.parse(value)
    return values


def check_count(name: str, value: object, least: int = 1) -> None:
    if value is not None and (isinstance(value, bool) or not isinstance(value, int) or value < least):
        raise InputError(f"{_quoted(name)} must be a whole number of at least {least}, not {value!r}.")


def check_amount(name: str, value: object) -> None:
    if value is not None and not (isinstance(value, int | float) and 0 <= value < math.inf):
        raise InputError(f"{_quoted(name)} must be a finite number of at least 0, not {value!r}.")


def check_switches(**switches: object) -> None:
    """Refuse anything but true or false, since text such as "no" would count as true."""
    for name, value in switches.items():
        if not isinstance(value, bool | None):
            raise InputError(f"`{name}` must be true or false, not {value!r}.")


def _quoted(name: str) -> str:
    """An argument's name goes in backticks, so that a command can print it as a flag."""
    return name if " " in name else f"`{name}`"
