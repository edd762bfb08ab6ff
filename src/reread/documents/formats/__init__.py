"""Tell a file's format from its content and name, and hand it to that format's reader."""

import re
from pathlib import PurePath

from reread.documents.document import Content, Section
from reread.documents.read_context import Damaged, Empty, ReadContext, Unreadable
from reread.documents.text import decode_head, decode_text, is_binary

_ZIP = b"PK\x03\x04"
_OLD_OFFICE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_PDF = re.compile(rb"(\xef\xbb\xbf)?\s*%PDF-\d")
_HTML = re.compile(r"(?:\s|<\?xml[^>]*>|(?><!--.*?-->))*+<(?:!doctype\s+html|html[\s>])", re.I | re.S)

_PACKED_SUFFIXES = {".pdf", ".docx", ".epub"}
_HTML_SUFFIXES = {".html", ".htm", ".xhtml"}
# In these the markup is what the user wants to ask about.
_SOURCE_SUFFIXES = {
    ".txt",
    ".md",
    ".php",
    ".erb",
    ".ejs",
    ".hbs",
    ".j2",
    ".jinja",
    ".jinja2",
    ".tmpl",
    ".twig",
}


def extract(data: bytes, context: ReadContext) -> Content:
    """The text of a file in any supported format. It is never blank."""
    if not data:
        raise Empty(context.name)
    content = _read(data, context)
    if not content.text or content.text.isspace():
        raise Empty(context.name)
    return content


def may_hold_text(head: bytes, name: str) -> bool:
    """Whether a file in a folder is worth reading beyond its first bytes."""
    if _suffix(name) in {*_PACKED_SUFFIXES, ".doc"} or _PDF.match(head):
        return True
    if head.startswith(_ZIP):
        return b"word/" in head or b"epub+zip" in head or b"[Content_Types].xml" in head
    return not is_binary(head)


def _read(data: bytes, context: ReadContext) -> Content:
    name, suffix = context.name, _suffix(context.name)
    if _PDF.match(data) or (suffix == ".pdf" and b"%PDF-" in data[:1024]):
        from reread.documents.formats.pdf import read_pdf

        return read_pdf(data, context)
    if data.startswith(_ZIP):
        return Content(_read_archive(data, context))
    if data.startswith(_OLD_OFFICE):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise Unreadable(f"{name} is encrypted with a password. Save a copy without one.")
        raise Unreadable(f"{name} is a legacy Office file (.doc, .xls or .ppt). Save it as DOCX, PDF or CSV.")
    if data.startswith(b"{\\rtf"):
        raise Unreadable(f"{name} is an RTF file, which is not supported. Save it as DOCX, PDF or text.")
    if suffix in _PACKED_SUFFIXES:
        raise Damaged(name, f"its content is not {suffix[1:].upper()}; if it is text, rename it")
    context.spend(len(data))
    if suffix in _HTML_SUFFIXES or (suffix not in _SOURCE_SUFFIXES and _HTML.match(decode_head(data))):
        from reread.documents.formats.html import read_html

        return Content(read_html(data, context))
    return Content(decode_text(data, name, context.warn), Section(unit="line"))


def _read_archive(data: bytes, context: ReadContext) -> str:
    from reread.documents.formats.docx import find_main_part, read_docx
    from reread.documents.formats.epub import CONTAINER, read_epub
    from reread.documents.formats.package import Package

    archive = Package(data, context)
    if CONTAINER in archive:
        return read_epub(archive)
    if main_part := find_main_part(archive):
        return read_docx(archive, main_part)
    if "[Content_Types].xml" in archive or "content.xml" in archive:
        raise Unreadable(
            f"{context.name} is a spreadsheet, presentation or OpenDocument file, which is not supported. "
            "Save it as DOCX, PDF or CSV."
        )
    raise Unreadable(
        f"{context.name} is a binary zip archive, not DOCX or EPUB. Unpack it and give the folder."
    )


def _suffix(name: str) -> str:
    return PurePath(name).suffix.lower()
