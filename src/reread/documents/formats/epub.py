"""Read an EPUB's chapters in the order of its spine."""

import posixpath
from dataclasses import replace
from functools import partial

from reread.documents.document import DocumentBuilder
from reread.documents.formats.html import parse_html
from reread.documents.formats.package import Package
from reread.documents.read_context import Damaged, ReadContext, Unreadable

_CONTAINER = "META-INF/container.xml"
_ENCRYPTION = "META-INF/encryption.xml"


def read_epub(data: bytes, context: ReadContext) -> DocumentBuilder:
    package = Package(data, context)
    chapters = _spine(package)
    # Fonts are listed there too when they are only obfuscated, which does not touch the text.
    if _encrypted_members(package) & {chapter.lower() for chapter in chapters}:
        raise Unreadable(f"{context.name} is encrypted (DRM). Give a copy without DRM.")
    context.check(sum(map(package.size, chapters)))
    content, pictures = DocumentBuilder(), 0
    for chapter in chapters:
        inner = replace(context, name=f"{context.name} ({chapter})")
        page = parse_html(package.read(chapter), inner, "chapter", partial(_linked_text, package, chapter))
        pictures += page.undescribed_images
        if page.has_text:
            content.add("\n" if content.size else "")
            content.include(page.content(untitled=posixpath.basename(chapter)))
    if content.size:
        context.warn_of_pictures(pictures)
        return content
    raise Unreadable(
        f"{context.name} is empty or holds only images. Give an edition with text, or run OCR on it."
    )


def _linked_text(package: Package, chapter: str, link: str) -> str | None:
    member = package.resolve(chapter, link)
    return package.read(member).decode(errors="replace") if member in package else None


def _spine(package: Package) -> list[str]:
    """The members that hold the book's text, in reading order."""
    rootfile = package.xml(_CONTAINER).find(".//{*}rootfile")
    if rootfile is None:
        raise Damaged(package.context.name, "it names no package file")
    opf_path = package.resolve("", rootfile.get("full-path", ""))
    opf = package.xml(opf_path)
    items = {item.get("id"): item for item in opf.iterfind("{*}manifest/{*}item")}
    chapters = []
    for reference in opf.iterfind("{*}spine/{*}itemref"):
        item = items.get(reference.get("idref"))
        member = "" if item is None else package.resolve(opf_path, item.get("href", ""))
        if item is None or member not in package:
            package.context.skip_missing(f"chapter {member or reference.get('idref')}")
        elif "ml" in item.get("media-type", "html"):  # XHTML, HTML, SVG or XML, but no bitmap
            chapters.append(member)
    return list(dict.fromkeys(chapters))


def _encrypted_members(package: Package) -> set[str]:
    if _ENCRYPTION not in package:
        return set()
    references = package.xml(_ENCRYPTION).iterfind(".//{*}CipherReference")
    return {package.resolve("", reference.get("URI", "")).lower() for reference in references}
