"""Check and apply the four kinds of update: set, add, copy and delete."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from reread.errors import InputError
from reread.ledger import values
from reread.ledger.values import Stored

OPERANDS = {"set": ("value",), "add": ("value", "modulus"), "copy": ("from_key",), "delete": ()}
FIELDS = ("op", "key", "value", "from_key", "modulus")
_NOT_OPERANDS = {op: [name for name in FIELDS[2:] if name not in own] for op, own in OPERANDS.items()}


class Update(NamedTuple):
    """An update in its stored form. It is a tuple because millions pass to and from SQLite."""

    op: str
    key: str
    value: Stored | None = None
    from_key: str | None = None
    modulus: Stored | None = None

    def fields(self) -> dict[str, Any]:
        """Return the update as the dict that `parse_update` takes."""
        found = {name: item for name, item in zip(FIELDS, self, strict=True) if item is not None}
        return found | {name: values.load(found[name]) for name in ("value", "modulus") if name in found}

    def __str__(self) -> str:
        fields = self.fields()
        if self.op == "set":
            return f"set {self.key} to {values.display(fields['value'])}"
        if self.op == "add":
            modulo = f" modulo {fields['modulus']}" if "modulus" in fields else ""
            return f"add {fields['value']} to {self.key}{modulo}"
        return f"copy {self.from_key} to {self.key}" if self.op == "copy" else f"delete {self.key}"


class UpdateError(Exception):
    """An update reads a key that has no value, or adds to one that is not a number."""


def normal_op(op: object) -> str:
    return str(op).strip().lower()


def parse_update(fields: Mapping[str, Any]) -> Update:
    """Check `op`, `key` and the operands that go with that op."""
    op, key = normal_op(fields.get("op")), check_name(fields.get("key"), "key")
    if op not in OPERANDS:
        raise InputError(f"op must be set, add, copy or delete, not {fields.get('op')!r}.")
    for name in _NOT_OPERANDS[op]:
        if name in fields and fields[name] is not None:
            raise InputError(f"The op {op} takes no {name}.")
    if op == "delete":
        return Update(op, key)
    if op == "copy":
        return Update(op, key, None, check_name(fields.get("from_key"), "from_key"))
    if "value" not in fields:
        raise InputError(f"The op {op} needs a value.")
    if op == "set":
        return Update(op, key, values.store(values.exact(fields["value"])))
    if (modulus := fields.get("modulus")) is not None:
        if (modulus := values.number(modulus, "The modulus")) <= 0:
            raise InputError(f"The modulus must be above 0, not {modulus}.")
        modulus = values.store(modulus)
    return Update(op, key, values.store(values.number(fields["value"], "The amount to add")), None, modulus)


def check_name(name: object, role: str) -> str:
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"{role} must be text that is not blank, not {name!r}.")
    return name if name.isascii() else check_text(name, role)


def check_text(text: object, role: str) -> str:
    if not isinstance(text, str):
        raise InputError(f"{role} must be text, not {text!r}.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError(f"{role} must be valid Unicode, and {text!a} is not.") from None
    return text


def outcome(update: tuple[Any, ...], read: Callable[[str], Stored | None]) -> Stored | None:
    """Return the value that `update` leaves in its key. None stands for no value, here and from `read`."""
    op, key, value, from_key, modulus = update
    if op == "set":
        return value  # type: ignore[no-any-return]
    needed = from_key if op == "copy" else key
    held = read(needed)
    if held is None:
        raise UpdateError(f"{needed!r} has no value at that point")
    if op != "add":
        return held if op == "copy" else None
    if type(held) is type(value) is int and modulus is None:  # Most sums need no decoding.
        return values.store(held + value)
    if not values.is_number(current := values.load(held)):
        raise UpdateError(f"{key!r} holds {values.brief(current)} at that point, which is not a number")
    wrap = None if modulus is None else values.load(modulus)
    return values.store(values.total(current, values.load(value), wrap))
