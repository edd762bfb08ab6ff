"""A Word document's styles, and helpers for reading its XML."""

from collections.abc import Iterator, Sequence

from reread.documents.formats.notation import BLACK, Colour, hex_colour
from reread.documents.formats.office import Part
from reread.documents.formats.package import Element

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_HIGHLIGHTS = {"black": "000000", "white": "FFFFFF", "yellow": "FFFF00", "red": "FF0000", "green": "00FF00"}
_HIGHLIGHTS |= {"blue": "0000FF", "cyan": "00FFFF", "magenta": "FF00FF"}


class Styles:
    def __init__(self, parts: Sequence[Part]) -> None:
        self._styles = {
            style.get(W + "styleId"): style for part in parts for style in part.root.iter(W + "style")
        }
        self._run_settings: dict[str | None, dict[str, Element]] = {}

    def run_settings(self, style_id: str | None) -> dict[str, Element]:
        """The character settings that a style gives, by tag."""
        if style_id not in self._run_settings:
            lineage = reversed(list(self.lineage(style_id)))
            found = (setting for style in lineage for setting in style.iterfind(f"{W}rPr/*"))
            self._run_settings[style_id] = {setting.tag: setting for setting in found}
        return self._run_settings[style_id]

    def background(self, properties: Element | None, style_tag: str, behind: Colour | None) -> Colour | None:
        """The colour behind the text of a paragraph or a table, by its own shading or its style's."""
        styles = list(self.lineage(value(properties, style_tag)))
        if style_tag == "tblStyle" and any(style.find(f".//{W}shd") is not None for style in styles):
            behind = None  # Such a style shades some rows and columns only.
        found = (child(properties, "shd"), *(child(style, "pPr", "shd") for style in styles))
        return shading(next((each for each in found if each is not None), None), behind)

    def lineage(self, style_id: str | None) -> Iterator[Element]:
        """The style, then those that it is based on."""
        seen = {None, ""}
        while style_id not in seen and (style := self._styles.get(style_id)) is not None:
            seen.add(style_id)
            yield style
            style_id = value(style, "basedOn")


def colour(name: str | None) -> Colour | None:
    """The colour of a code such as FF0000 or of a highlight's name. "auto" gives None."""
    return hex_colour(_HIGHLIGHTS.get(name or "", name or ""))


def shading(element: Element | None, behind: Colour | None) -> Colour | None:
    """The colour that a `shd` element paints over `behind`. A pattern gives None."""
    pattern = "nil" if element is None else element.get(W + "val", "clear")
    if element is None or pattern == "nil":
        return behind
    if pattern == "solid":
        return colour(element.get(W + "color")) or BLACK
    return colour(element.get(W + "fill")) or behind if pattern == "clear" else None


def child(element: Element | None, *path: str) -> Element | None:
    """The first descendant along a path of Word tag names."""
    for name in path:
        if element is None:
            break
        element = next(element.iterchildren(W + name), None)
    return element


def value(element: Element | None, *path: str) -> str | None:
    found = child(element, *path)
    return None if found is None else found.get(W + "val")


def is_on(element: Element | None, *path: str) -> bool:
    """A switch is on when it is present, unless its value says otherwise."""
    found = child(element, *path)
    return found is not None and found.get(W + "val") not in ("0", "false", "off")
