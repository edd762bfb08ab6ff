"""Every sentence that reread says to a model. The defaults are the TOML files in this folder."""

import os
import re
import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache
from pathlib import Path

from reread.errors import InputError
from reread.support.files import read_toml

Prompts = Mapping[str, str]
PromptSource = str | os.PathLike[str] | Mapping[str, str] | None


@cache
def default_prompts() -> Prompts:
    files = sorted(Path(__file__).parent.glob("*.toml"))
    return {name: text for file in files for name, text in tomllib.loads(file.read_text("utf-8")).items()}


def load_prompts(source: PromptSource = None) -> Prompts:
    """The defaults, with those named in a TOML file or a mapping replaced."""
    defaults = default_prompts()
    if source is None:
        return defaults
    chosen = source if isinstance(source, Mapping) else read_toml(Path(source), "prompts file")
    for name, text in chosen.items():
        if name not in defaults:
            known = get_close_matches(name, defaults) or sorted(defaults)
            raise InputError(f"There is no prompt named {name!r}. Did you mean one of: {', '.join(known)}?")
        if not isinstance(text, str):
            raise InputError(f"The prompt {name!r} must be a string.")
    return {**defaults, **chosen}


def fill(template: str, /, **values: object) -> str:
    """Replace each `{name}` that has a value. Other braces, in a user's wording or in a value, stay."""
    return re.sub(r"\{(\w+)\}", lambda match: str(values.get(match[1], match[0])), template)


def escape_closing_tags(text: str, *tags: str) -> str:
    """Write each closing tag as `<\\/tag>`, so that untrusted text cannot end the element that holds it."""
    return re.sub(rf"<(?=\s*/\s*(?:{'|'.join(tags)}))", r"<\\", text, flags=re.IGNORECASE)


def replaced_prompts(prompts: Prompts) -> dict[str, str]:
    """Return the prompts that differ from the defaults."""
    return {name: text for name, text in prompts.items() if text != default_prompts()[name]}
