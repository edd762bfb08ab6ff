"""Read a user's TOML file."""

import json
import tomllib
from pathlib import Path
from typing import Any

from reread.errors import InputError


def read_toml(path: Path, what: str) -> dict[str, Any]:
    try:
        data = path.read_bytes()
        # Windows editors save UTF-16, or UTF-8 with a byte order mark.
        return tomllib.loads(data.decode(json.detect_encoding(data)))
    except OSError as error:
        raise InputError(f"Cannot read the {what} {path}: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(f"The {what} {path} is not valid UTF-8 TOML: {error}.") from error
