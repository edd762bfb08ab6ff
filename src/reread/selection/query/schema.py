"""Show tables to a model as CREATE TABLE statements, with the values that best match its question."""

import re
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from reread.selection.query.values import Column, literal

if TYPE_CHECKING:
    from reread.selection.query.loading import LoadedTable

SHAPES_SHOWN, _MOST_RANKED = 10, 2000
_FEW_VALUES, _VALUE_CHARS, _SAMPLE_CHARS = 8, 48, 70


def stems(text: str) -> set[str]:
    """Return the start of each word, so that a word matches its other forms."""
    return {word[:5] for word in re.findall(r"[^\W_]{3,}", text.lower())}


def create_table(table: "LoadedTable", question: str, keywords: Collection[str], *, samples: bool) -> str:
    def named(name: str) -> str:
        return f'"{name}"' if name in keywords else name

    asked, caption = stems(question), table.source.parts[0].caption[-200:]
    lines = [f"CREATE TABLE {named(table.source.name)} ( -- {table.rows} rows. {caption}".rstrip(". ")]
    messages = table.source.messages
    stamp = next((each for each in table.columns if each.reading.type == "TIMESTAMP"), None)
    # Asked about an hour, a small model gives the timestamp a date of its own making.
    hidden = stamp if re.search(r"(?i)\d:\d\d|\d ?[ap]m\b", question) else None
    for column in (each for each in table.columns if each is not hidden):
        # The shapes show the messages, and a timestamp's date and time have columns of their own.
        is_shown = (messages and column.name == "message") or column is stamp
        comment = f" -- {_samples(column, asked)}" if samples and not is_shown else ""
        lines.append(f"  {named(column.name)} {column.reading.type.partition('(')[0]},{comment}")
    lines.append(");")
    if samples and messages:
        kinds = [
            shape.written(f"<{name}>" for name in messages.names.get(shape) or ["..."] * len(shape.words))
            for shape in messages.shapes.commonest[:_MOST_RANKED]
        ]
        lines += (f"-- message: {kind[:160]}" for kind in _best([*filter(None, kinds)], asked)[:SHAPES_SHOWN])
    return "\n".join(lines)


def _samples(column: Column, asked: set[str]) -> str:
    if column.reading.type != "TEXT":
        # Each digit costs a local model a token.
        ends = re.sub(r"(:\d\d)\.\d+", r"\1", " to ".join(column.values))
        return f"{ends} {column.reading.unit}".strip()
    is_few = len(values := column.values) <= _FEW_VALUES
    shown: list[str] = []
    for value in _best(values, asked)[: _FEW_VALUES if is_few else 4]:
        is_wanted = stems(value) & asked
        if sum(map(len, shown)) > _SAMPLE_CHARS * (2 if is_few or is_wanted else 0.4):
            break
        text = re.sub(r"\s", " ", value[:_VALUE_CHARS]) + "..." * (len(value) > _VALUE_CHARS)
        shown.append(literal(text))
    return ", ".join(shown) + ", ..." * (len(shown) < len(values))


def _best(texts: Iterable[str], asked: set[str]) -> list[str]:
    """Put the texts that share the most words with the question first."""
    return sorted(texts, key=lambda text: -len(stems(text) & asked - {"the", "and", "for"}))
