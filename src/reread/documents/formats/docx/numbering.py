"""Work out automatic clause numbers. Word stores only the rules, and counts as it draws."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from reread.documents.formats.docx.styles import Styles, W, child, is_on, value
from reread.documents.formats.list_numbers import format_number
from reread.documents.formats.notation import list_bullet
from reread.documents.formats.office import Part
from reread.documents.formats.package import Element
from reread.documents.formats.tables import whole_number

_LEVELS = range(9)


@dataclass(frozen=True)
class _Level:
    start: int
    format: str
    template: str  # such as "%1.%2"
    legal: bool  # show every level in it as a decimal
    restart_after: int  # restarts when a level below this number is used; 0 for never
    style: str | None
    font: str


@dataclass
class _List:
    levels: dict[int, _Level]
    counts: dict[int, int]  # shared by all lists of one definition, which continue each other
    restarts: dict[int, int]  # the starts that this list imposes when it first uses a level


class Numbering:
    """Call `label` once for each paragraph, in document order."""

    def __init__(self, parts: Sequence[Part], styles: Styles) -> None:
        self._styles = styles
        self._definitions = _by_id(parts, "abstractNum", "abstractNumId")
        self._instances = _by_id(parts, "num", "numId")
        self._lists: dict[str, _List] = {}
        self._counts: dict[str | None, dict[int, int]] = {}

    def label(self, properties: Element | None) -> str:
        """The number or bullet, with its spacing, of the paragraph with these properties."""
        styles = list(self._styles.lineage(value(properties, "pStyle")))
        sources = [child(properties, "numPr"), *(child(style, "pPr", "numPr") for style in styles)]
        list_id = next(filter(None, (value(source, "numId") for source in sources)), None)
        if list_id is None or list_id not in self._instances:
            return ""
        numbered = self._list(list_id)
        linked = [
            str(depth)
            for style in styles
            for depth, level in numbered.levels.items()
            if level.style == style.get(W + "styleId")
        ]
        depths = [value(sources[0], "ilvl"), *linked[:1], *(value(source, "ilvl") for source in sources[1:])]
        depth = whole_number(next(filter(None, depths), None), 0)
        if depth not in numbered.levels:
            return ""
        _count(numbered, depth)
        return _label(numbered, depth)

    def _list(self, list_id: str) -> _List:
        if list_id not in self._lists:
            instance = self._instances[list_id]
            definition_id = self._definition_id(instance)
            definition = self._definitions.get(definition_id)
            elements = [] if definition is None else list(definition.iter(W + "lvl"))
            levels = {_depth(level): _read_level(level) for level in [*elements, *instance.iter(W + "lvl")]}
            restarts = {
                _depth(override): whole_number(start, 1)
                for override in instance.iter(W + "lvlOverride")
                if (start := value(override, "startOverride"))
            }
            self._lists[list_id] = _List(levels, self._counts.setdefault(definition_id, {}), restarts)
        return self._lists[list_id]

    def _definition_id(self, instance: Element) -> str | None:
        """A definition may only point to a list style, whose own list has the levels."""
        definition_id = value(instance, "abstractNumId")
        for style in self._styles.lineage(value(self._definitions.get(definition_id), "numStyleLink")):
            return value(self._instances.get(value(style, "pPr", "numPr", "numId")), "abstractNumId")
        return definition_id


def _by_id(parts: Sequence[Part], tag: str, key: str) -> dict[str | None, Element]:
    return {element.get(W + key): element for part in parts for element in part.root.iterchildren(W + tag)}


def _depth(element: Element) -> int:
    return min(max(whole_number(element.get(W + "ilvl"), 0), 0), _LEVELS[-1])


def _read_level(level: Element) -> _Level:
    # A custom format comes first and its plain fallback last.
    formats = [element.get(W + "val", "") for element in level.iter(W + "numFmt")]
    return _Level(
        start=whole_number(value(level, "start"), 0),
        format=formats[-1] if formats else "decimal",
        template=(value(level, "lvlText") or "")[:200],
        legal=is_on(level, "isLgl"),
        restart_after=whole_number(value(level, "lvlRestart"), len(_LEVELS)),
        style=value(level, "pStyle"),
        font=next((fonts.get(W + "ascii", "") for fonts in level.iter(W + "rFonts")), ""),
    )


def _count(numbered: _List, depth: int) -> None:
    counts = numbered.counts
    for other, level in numbered.levels.items():
        if other > depth and depth < level.restart_after:
            counts.pop(other, None)
        elif other < depth and other not in counts:  # a skipped level counts as used
            counts[other] = numbered.restarts.pop(other, level.start)
    following = counts[depth] + 1 if depth in counts else numbered.levels[depth].start
    counts[depth] = numbered.restarts.pop(depth, following)


def _label(numbered: _List, depth: int) -> str:
    own = numbered.levels[depth]
    if own.format == "bullet":
        return "  " * depth + list_bullet(own.template, own.font)

    def number(match: re.Match[str]) -> str:
        other = int(match[1]) - 1
        if (level := numbered.levels.get(other)) is None:
            return ""
        legal = own.legal and level.format != "decimalZero"
        return format_number(numbered.counts.get(other, level.start), "decimal" if legal else level.format)

    label = re.sub(r"%([1-9])", number, own.template).strip()
    return f"{label} " if label else ""
