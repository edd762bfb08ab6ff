"""Print text that may come from a user or a model, so that it stays text."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_ARGUMENT = re.compile(r'`([a-z_]+)(?:="?([^`"]+)"?)?`')
_FLAG_NAMES = {"client_keys": "api_key"}  # the arguments whose flags have other names

KNOWN_FLAGS: set[str] = set()
"""Every command's flags, which `main` fills in. Any other word in backticks stays as it is."""


def printable(text: str) -> str:
    """Spell out the control characters with which text could drive a terminal."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def show(text: str, end: str = "\n") -> None:
    """Print a result on stdout."""
    print(printable(text), end=end, flush=True)


def show_json(value: Any, indent: int | None = 2) -> None:
    text = json.dumps(value, indent=indent, ensure_ascii="utf" not in (sys.stdout.encoding or "").lower())
    print(_CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text), flush=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns on stdout. No cell is wrapped, cut or read as markup."""
    from rich.cells import cell_len

    lines = [[printable(str(cell)).replace("\n", "\\n") for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        print("  ".join(cells).rstrip())


def with_flag_names(message: str) -> str:
    """Rewrite the arguments that a library message names, such as `max_cost`, as this command's flags."""

    def as_flag(match: re.Match[str]) -> str:
        flag = "--" + _FLAG_NAMES.get(match[1], match[1]).replace("_", "-")
        if flag not in KNOWN_FLAGS:
            return match[0]
        return flag if match[2] in (None, "True") else f"{flag} {match[2]}"

    return _ARGUMENT.sub(as_flag, message)


def say(text: str) -> None:
    """Print progress or a remark on stderr."""
    print(printable(text), file=sys.stderr, flush=True)


def warn(text: str) -> None:
    say(f"warning: {with_flag_names(text)}")
