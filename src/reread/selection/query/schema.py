"""Show tables to a model as CREATE TABLE statements, with the values that best match its question."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING

from reread.selection.query.values import Column, literal

if TYPE_CHECKING:
    from reread.selection.query.loading import LoadedTable

SHAPES_SHOWN, _MOST_RANKED = 10, 2000
_FILLERS = {"what", "which", "many", "were", "there", "that", "this", "with", "from", "have", "than", "after"}
_FEW_VALUES, _VALUE_CHARS, _SAMPLE_CHARS = 8, 48, 70


def stems(text: str) -> set[str]:
    """Return the start of each word, so that a word matches its other forms."""
    return {word[:5] for word in re.findall(r"[^\W_]{3,}", text.lower())}


def named_stems(text: str, question: str) -> set[str]:
    """Return a text's stems that start a word of the question, as WARN starts "warnings"."""
    asked = stems(question)
    return {stem for stem in stems(text) if any(each.startswith(stem) for each in asked)}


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
        # What every line of a log has, such as its host, only tempts a small model to count it.
        is_constant = column.count == table.rows and not column.values[1:] and column.reading.type == "TEXT"
        is_asked = column.name == "message" or stems(f"{column.name} {column.values}") & asked
        if messages and is_constant and not is_asked:
            continue
        # The shapes show the messages, and a timestamp's date and time have columns of their own.
        is_shown = (messages and column.name == "message") or column is stamp
        comment = f" -- {_samples(column, question)}" if samples and not is_shown else ""
        lines.append(f"  {named(column.name)} {column.reading.type.partition('(')[0]},{comment}")
    lines.append(");")
    if samples and messages:
        kinds = [
            shape.written(f"<{name}>" for name in messages.names.get(shape) or ["..."] * len(shape.words))
            for shape in messages.shapes.commonest[:_MOST_RANKED]
        ]
        lines += (f"-- message: {kind[:160]}" for kind in _best([*filter(None, kinds)], asked)[:SHAPES_SHOWN])
    return "\n".join(lines)


def _samples(column: Column, question: str) -> str:
    if column.reading.type != "TEXT":
        # Each digit costs a local model a token.
        ends = re.sub(r"(:\d\d)\.\d+", r"\1", " to ".join(column.values))
        return f"{ends} {column.reading.unit}".strip()
    is_few, asked = len(values := column.values) <= _FEW_VALUES, stems(question)
    shown: list[str] = []
    for value in _best(values, asked)[: _FEW_VALUES if is_few else 4]:
        is_wanted = stems(value) & asked
        if sum(map(len, shown)) > _SAMPLE_CHARS * (2 if is_few or is_wanted else 0.4):
            break
        text = re.sub(r"\s", " ", value[:_VALUE_CHARS]) + "..." * (len(value) > _VALUE_CHARS)
        shown.append(literal(text))
    phrase = _shared_phrase(values, question) if len(max(values, key=len, default="")) < 200 else ""
    return ", ".join(shown) + ", ..." * (len(shown) < len(values)) + phrase


def _shared_phrase(values: Sequence[str], question: str) -> str:
    """Point out words of the question that several values hold, of which `=` would match only some."""
    # What is counted is most often the rows, and no filter.
    words = re.findall(r"[^\W\d_]+(?:-\w+)*", re.sub(r"(?i)\b(?:how many|number of) \w+s\b", "", question))[
        :40
    ]
    for size in (3, 2, 1):
        for phrase in (" ".join(words[at : at + size]) for at in range(len(words) - size + 1)):
            if any(len(word) < 4 or word.lower() in _FILLERS for word in phrase.split()):
                continue
            holders = [*filter(None, map(re.compile(rf"(?i)\b{phrase}\b").search, values))]
            is_whole = any(
                len(phrase) < len(each.string) and each.string.lower() in question.lower() for each in holders
            )
            if 1 < len(holders) < len(values) and not is_whole:
                return f" (several match ILIKE '%{holders[0][0]}%')"
            if holders:
                return ""
    return ""


def _best(texts: Iterable[str], asked: set[str]) -> list[str]:
    """Put the texts that share the most words with the question first."""
    return sorted(texts, key=lambda text: -len(stems(text) & asked - {"the", "and", "for"}))
