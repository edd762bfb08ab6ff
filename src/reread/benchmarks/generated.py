"""What the generators share: their word lists, and the mark of a generated row."""

import tomllib
from pathlib import Path

# Generated rows have this as `date_added`, so that a seed always gives the same bytes.
GENERATED = "generated"
WORDS: dict[str, list[str]] = {
    name: text.split()
    for name, text in tomllib.loads(Path(__file__).with_name("words.toml").read_text("utf-8")).items()
}
