"""A Word document's styles, and helpers for reading its XML."""

from collections.abc import Iterator, Sequence

from reread.documents.formats.office import Part
from reread.documents.formats.package import Element

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"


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

    def lineage(self, style_id: str | None) -> Iterator[Element]:
        """The style, then those that it is based on."""
        seen = {None, ""}
        while style_id not in seen and (style := self._styles.get(style_id)) is not None:
            seen.add(style_id)
            yield style
            style_id = value(style, "basedOn")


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
