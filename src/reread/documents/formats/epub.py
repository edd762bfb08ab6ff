"""Read an EPUB's chapters in the order of its spine."""

from dataclasses import replace

from reread.documents.formats.html import read_html
from reread.documents.formats.package import Package
from reread.documents.read_context import Damaged, Unreadable

CONTAINER = "META-INF/container.xml"
_ENCRYPTION = "META-INF/encryption.xml"


def read_epub(archive: Package) -> str:
    context = archive.context
    chapters = _spine(archive)
    # Fonts are listed there too when they are only obfuscated, which does not touch the text.
    if _encrypted_members(archive) & {chapter.lower() for chapter in chapters}:
        raise Unreadable(f"{context.name} is encrypted (DRM). Give a copy without DRM.")
    context.size_limit.check(sum(map(archive.size, chapters)), context.name)
    texts = (
        read_html(archive.read(chapter), replace(context, name=f"{context.name} ({chapter})"), chapter=True)
        for chapter in chapters
    )
    if text := "\n".join(filter(None, texts)):
        return text
    raise Unreadable(
        f"{context.name} is empty or holds only images. Give an edition with text, or run OCR on it."
    )


def _spine(archive: Package) -> list[str]:
    """The members that hold the book's text, in reading order."""
    rootfile = archive.xml(CONTAINER).find(".//{*}rootfile")
    if rootfile is None:
        raise Damaged(archive.context.name, "it names no package file")
    package_path = archive.resolve("", rootfile.get("full-path", ""))
    package = archive.xml(package_path)
    items = {item.get("id"): item for item in package.iterfind("{*}manifest/{*}item")}
    chapters = []
    for reference in package.iterfind("{*}spine/{*}itemref"):
        item = items.get(reference.get("idref"))
        member = "" if item is None else archive.resolve(package_path, item.get("href", ""))
        if item is None or member not in archive:
            archive.context.warn(
                f"{archive.context.name} lacks its chapter {member or reference.get('idref')}."
            )
        elif "ml" in item.get("media-type", "html"):  # XHTML, HTML, SVG or XML, but no bitmap
            chapters.append(member)
    return list(dict.fromkeys(chapters))


def _encrypted_members(archive: Package) -> set[str]:
    if _ENCRYPTION not in archive:
        return set()
    references = archive.xml(_ENCRYPTION).iterfind(".//{*}CipherReference")
    return {archive.resolve("", reference.get("URI", "")).lower() for reference in references}
