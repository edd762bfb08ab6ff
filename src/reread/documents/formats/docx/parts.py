"""The parts of a Word package, the links between them, and its styles."""

import posixpath
from collections.abc import Iterator, Sequence
from functools import cached_property

from reread.documents.formats.package import Element, Package

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
MATH = "{http://schemas.openxmlformats.org/officeDocument/2006/math}"
RELATIONSHIP = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}"

# Word's "Strict" format differs in these names, and in nothing that we read.
_STRICT_NAMESPACES = {
    b"http://purl.oclc.org/ooxml/wordprocessingml/main": W,
    b"http://purl.oclc.org/ooxml/officeDocument/math": MATH,
    b"http://purl.oclc.org/ooxml/officeDocument/relationships": RELATIONSHIP,
}


class Part:
    """One XML member of the package. The part named "" is the package itself."""

    def __init__(self, archive: Package, name: str) -> None:
        self.archive = archive
        self.name = name

    @cached_property
    def root(self) -> Element:
        data = self.archive.read(self.name)
        for strict, usual in _STRICT_NAMESPACES.items():
            data = data.replace(strict, usual[1:-1].encode())
        return self.archive.parse(data, self.name)

    @cached_property
    def hyperlinks(self) -> dict[str, str]:
        return self.links("hyperlink")

    def links(self, kind: str) -> dict[str, str]:
        """The targets of this part's relationships of one kind, by id."""
        links = (link for link in self._relationships if link.get("Type", "").endswith("/" + kind))
        return {link.get("Id", ""): link.get("Target", "") for link in links}

    def related(self, kind: str) -> list["Part"]:
        names = [self.archive.resolve(self.name, target) for target in self.links(kind).values()]
        if not names and kind in ("styles", "numbering", "footnotes", "endnotes"):
            names = [f"word/{kind}.xml"]
        return [Part(self.archive, name) for name in dict.fromkeys(names) if name in self.archive]

    @cached_property
    def _relationships(self) -> list[Element]:
        folder, file = posixpath.split(self.name)
        name = posixpath.join(folder, "_rels", f"{file}.rels")
        return list(self.archive.xml(name)) if name in self.archive else []


class Styles:
    def __init__(self, parts: Sequence[Part]) -> None:
        self._styles = {
            style.get(W + "styleId"): style for part in parts for style in part.root.iter(W + "style")
        }

    def lineage(self, style_id: str | None) -> Iterator[Element]:
        """The style, then those that it is based on."""
        seen = {None, ""}
        while style_id not in seen and (style := self._styles.get(style_id)) is not None:
            seen.add(style_id)
            yield style
            style_id = value(style, "basedOn")


def find_main_part(archive: Package) -> str | None:
    """The member that holds the body, if this archive is a Word document."""
    names = [part.name for part in Part(archive, "").related("officeDocument")] + ["word/document.xml"]
    return next((name for name in names if "document" in name.lower() and name in archive), None)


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
