"""The folders that an agent may name. `documents.read_inputs` is what keeps reading inside them."""

import os
from collections.abc import Sequence
from pathlib import Path

from reread.errors import InputError


class Roots:
    def __init__(self, folders: Sequence[str]) -> None:
        for folder in folders:
            # An empty name, as an unset variable gives, must not stand for the current folder.
            if not os.path.isdir(_expanded(folder)):  # noqa: PTH112
                raise InputError(f"`root` must be a folder, and {folder!r} is not one.")
        self.folders = list(dict.fromkeys(Path(_expanded(folder)).resolve() for folder in folders))

    def __str__(self) -> str:
        return ", ".join(map(str, self.folders))

    def absolute(self, path: str) -> str:
        """Take a relative path from the root that holds it, since a client may start us in any folder."""
        candidates = list(dict.fromkeys(root / _expanded(path) for root in self.folders))
        found = {each.resolve(): each for each in candidates if self._holds(each)}
        if len(found) > 1:
            raise InputError(f"{path} could be {' or '.join(map(str, found.values()))}. Give the whole path.")
        return str(next(iter(found.values()), candidates[0]))

    def _holds(self, path: Path) -> bool:
        # Unlike Path's own test, this one never raises.
        return os.path.exists(path) and any(map(path.resolve().is_relative_to, self.folders))  # noqa: PTH110


def _expanded(path: str) -> str:
    """No shell reads a client's configuration or a tool's arguments, so `~` arrives as it was typed."""
    return str(Path.home()) + path[1:] if path == "~" or path.startswith("~/") else path
