"""Read a JSON file that names its own format and version."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from reread.errors import InputError, explained_os_errors
from reread.support.json_text import loads


def read_saved(path: Path, name: str, version: int, writer: str) -> dict[str, Any]:
    """Return the file's object. Refuse any other file, and a newer version of this format."""
    saved, noun = None, name.split()[-1]
    with explained_os_errors(f"Cannot read the {noun} {path}"), suppress(ValueError):
        saved = loads(path.read_bytes())
    if not isinstance(saved, dict) or saved.get("format") != name or type(saved.get("version")) is not int:
        raise InputError(f"{path} is not a {noun} written by {writer}, or is damaged. Choose another path.")
    if saved["version"] > version:
        raise InputError(
            f"{path} is a {noun} of format version {saved['version']}, and this reread reads up to "
            f"{version}. Upgrade reread; the file was left untouched."
        )
    return saved
