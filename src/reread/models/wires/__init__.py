"""Each provider API has a module that converts to and from Chat Completions messages, and exports `WIRE`."""

from importlib import import_module

from reread.models.wires.base import Wire


def wire_named(name: str) -> Wire:
    wire: Wire = import_module(f"{__name__}.{name}").WIRE
    return wire
