"""Apply a page's style sheets as a desktop browser would, as far as they hide text or change its meaning."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from xml.etree.ElementTree import Element

import cssselect2
import tinycss2
from tinycss2.color3 import parse_color

from reread.documents.formats.notation import BLACK, WHITE, Colour, blends_in

_SCREEN_PIXELS = 1280
_PIXELS = {"pt": 4 / 3, "em": 16, "rem": 16, "%": 0.16, "in": 96, "cm": 38, "mm": 3.8, "vw": 13, "vh": 8}
_LENGTH = re.compile(r"(-?\d*\.?\d+)([a-z%]*)")
_RELEVANT = re.compile(
    r"display|visibility|opacity|color|background(-color|-image)?|font(-size|-family)?|position|left|top"
    r"|margin-(left|top)|text-(indent|shadow|decoration(-line)?)|(max-)?(height|width)|overflow|clip"
    r"|transition.*|animation.*|vertical-align|list-style(-type)?"
)
# Elements are matched as they open, when their children and later siblings are not yet known.
_LOOKS_AHEAD = re.compile(r":(has|empty|only-|last-|nth-|first-of-)")

_Declaration = tuple[str, str, bool]  # a property, its value, and whether it is important


@dataclass(slots=True)
class Style:
    """How an element is shown. A colour is None where it cannot be told, as over a picture."""

    colour: Colour | None
    background: Colour | None
    own: Mapping[str, str] = field(default_factory=dict)  # the properties that are set on the element itself
    is_invisible: bool = False
    is_tiny: bool = False
    is_removed: bool = False  # with everything inside it

    @property
    def hides_text(self) -> bool:
        return self.is_invisible or self.is_tiny or blends_in(self.colour, self.background)


class Cascade:
    """Follows the open elements. A sheet is None if the page links to it and does not hold it."""

    def __init__(self, sheets: Iterable[str | None]) -> None:
        self._matcher = cssselect2.Matcher()
        self._knows_colours = True
        for sheet in sheets:
            self._knows_colours &= sheet is not None and "@import" not in sheet
            self._add_rules(tinycss2.parse_stylesheet(sheet or "", skip_comments=True, skip_whitespace=True))
        self.styles = [Style(BLACK, WHITE) if self._knows_colours else Style(None, None)]
        self._known: dict[tuple[object, ...], Style] = {}
        self._element: Any = None
        self._previous: Any = None

    def open(self, tag: str, attributes: Mapping[str, str]) -> Style:
        declarations = [*_presentation(tag, attributes)] if attributes else []
        if self._matcher.order:
            index = self._previous.index + 1 if self._previous else 0
            element = Element(tag, dict(attributes))
            self._element = cssselect2.ElementWrapper(element, self._element, index, self._previous, True)
            self._previous = None
            for _, _, pseudo_element, found in self._matcher.match(self._element):
                declarations += () if pseudo_element else found
        if "style" in attributes:
            declarations += _inline_declarations(attributes["style"])
        # A long page styles many elements alike.
        key = (id(self.styles[-1]), tag, attributes.get("class"), *declarations)
        if key not in self._known:
            own = {name: value for name, value, _ in sorted(declarations, key=lambda each: each[2])}
            self._known[key] = self._style(tag, attributes, own)
        self.styles.append(self._known[key])
        return self.styles[-1]

    def close(self) -> None:
        if len(self.styles) > 1:
            self.styles.pop()
        if self._element:
            self._previous, self._element = self._element, self._element.parent

    def _style(self, tag: str, attributes: Mapping[str, str], own: Mapping[str, str]) -> Style:
        parent = self.styles[-1]
        style = Style(parent.colour, parent.background, own, parent.is_invisible, parent.is_tiny)
        if not self._knows_colours and "class" in attributes:  # The missing sheet may colour this element.
            style.colour = style.background = None
        if not own:
            return style
        if own.get("position", "static") != "static" or "text-shadow" in own:
            style.background = None  # It may lie over another element.
        if own.get("background", "none") not in ("none", "inherit"):
            style.background = _colour(own["background"], style.background)
        if own.get("background-image", "none") != "none":
            style.background = None
        if own.get("color", "inherit") != "inherit":
            style.colour = _colour(own["color"], style.background)
        if size := own.get("font-size"):
            is_relative = re.fullmatch(r"[\d.]+(em|%)|inherit", size)
            style.is_tiny = _pixels(size, 16) <= 1.5 or bool(is_relative and parent.is_tiny)
        if tag not in ("html", "body"):  # A page that is hidden whole is shown once its script has run.
            if own.get("visibility", "inherit") != "inherit":
                style.is_invisible = own["visibility"] in ("hidden", "collapse")
            # A formula's MathML is kept out of sight for screen readers, and is the form that is read here.
            is_formula = re.search("mathml|mml", tag + attributes.get("class", ""), re.I)
            style.is_removed = own.get("display") == "none" or (_is_out_of_sight(own) and not is_formula)
        return style

    def _add_rules(self, rules: Iterable[Any]) -> None:
        for rule in rules:
            if rule.type == "qualified-rule" and (declarations := _declarations(rule.content)):
                with suppress(cssselect2.SelectorError):
                    if not _LOOKS_AHEAD.search(tinycss2.serialize(rule.prelude)):
                        for selector in cssselect2.compile_selector_list(rule.prelude):
                            self._matcher.add_selector(selector, declarations)
            elif rule.type == "at-rule" and rule.content:
                kind, condition = rule.lower_at_keyword, tinycss2.serialize(rule.prelude).lower()
                is_met = suits_screen(condition) if kind == "media" else "not " not in condition
                if is_met and kind in ("media", "layer", "supports"):
                    self._add_rules(tinycss2.parse_rule_list(rule.content, True, True))


def suits_screen(media: str) -> bool:
    """Whether a list of media queries holds on a desktop's screen."""

    def holds(term: str) -> bool:
        if bound := re.fullmatch(r"\((min-width:|max-width:|width[<>]=?)(.*)\)", term):
            return (_pixels(bound[2], 0) <= _SCREEN_PIXELS) == bound[1].startswith(("min", "width>"))
        return term in ("", "all", "screen", "onlyscreen")

    queries = media.lower().split(",")
    return any(all(holds("".join(term.split())) for term in re.split(r"\band\b", query)) for query in queries)


def _declarations(content: Any) -> list[_Declaration]:
    """A block's relevant declarations. A property such as `background-color` gets its shorthand's name."""
    found = []
    for each in tinycss2.parse_blocks_contents(content, skip_comments=True, skip_whitespace=True):
        if each.type == "declaration" and _RELEVANT.fullmatch(name := each.lower_name):
            value = tinycss2.serialize(each.value).strip().lower()
            if name == "font":
                name, value = "font-size", "0" if re.match(r"0(px)?[ /]", value) else "medium"
            found.append((re.sub("-(color|line|type)$", "", name), value, each.important))
    return found


_inline_declarations = lru_cache(maxsize=4096)(_declarations)


def _presentation(tag: str, attributes: Mapping[str, str]) -> Iterator[_Declaration]:
    """The styles that HTML's own attributes give."""
    if attributes.get("hidden", "until-found") != "until-found":
        yield "display", "none", False
    if tag == "a" and "href" in attributes:
        yield "color", "blue", False
    names = {"bgcolor": "background", "background": "background-image"}
    names |= {"font": {"color": "color", "face": "font-family"}, "body": {"text": "color"}}.get(tag, {})
    for attribute, name in names.items():
        if value := attributes.get(attribute):
            yield name, value.lower(), False


def _is_out_of_sight(own: Mapping[str, str]) -> bool:
    fades_in = any(name.startswith(("transition", "animation")) for name in own)
    shifts = ["text-indent", "margin-left", "margin-top"]
    shifts += ("left", "top") if own.get("position", "static") != "static" else ()
    sizes = ("height", "width", "max-height", "max-width") if own.get("overflow") == "hidden" else ()
    return (
        (_pixels(own.get("opacity", ""), 1) <= 0.02 and not fades_in)
        or any(_pixels(own[name], 0) <= -999 for name in shifts if name in own)
        or any(_pixels(own[name], 2) <= 1 for name in sizes if name in own)
        or re.fullmatch(r"rect\(([01](px)?[ ,]*){4}\)", own.get("clip", "")) is not None
    )


def _pixels(length: str, default: float) -> float:
    match = _LENGTH.fullmatch(length)
    return float(match[1]) * _PIXELS.get(match[2], 1) if match else default


@lru_cache(maxsize=4096)
def _colour(value: str, behind: Colour | None) -> Colour | None:
    """The colour that is seen where `value` is painted over `behind`."""
    colour = parse_color(value)
    if not isinstance(colour, tuple) or (colour[3] < 1 and behind is None):
        return None
    *channels, alpha = colour
    mixed = zip(channels, behind or BLACK, strict=True)
    return tuple(round(255 * front * alpha + back * (1 - alpha)) for front, back in mixed)
