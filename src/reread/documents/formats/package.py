"""Open a document that is a zip archive of XML, such as DOCX or EPUB, within the limits."""

import io
import posixpath
import zipfile
import zlib
from collections.abc import Iterator
from urllib.parse import unquote

from lxml import etree

from reread.documents.read_context import Damaged, Encrypted, ReadContext

Element = etree._Element

# Python stops unpacking at a given size only for these two methods.
BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OverflowError)


def open_zip(data: bytes, context: ReadContext) -> zipfile.ZipFile:
    # The entries are counted first, because listing millions of them is slow.
    context.check(data.count(b"PK\x01\x02"), "members")
    try:
        return zipfile.ZipFile(io.BytesIO(data))
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OverflowError) as error:
        raise Damaged(context.name, "its zip archive is cut short or corrupt") from error


class Package:
    """Member names are matched without regard to case, as the programs that write these files do."""

    def __init__(self, data: bytes, context: ReadContext) -> None:
        self.context = context
        self._zip = open_zip(data, context)
        self._members = {info.filename.replace("\\", "/").lower(): info for info in self._zip.infolist()}

    def __contains__(self, member: str) -> bool:
        return member.lower() in self._members

    def size(self, member: str) -> int:
        return self._info(member).file_size

    def read(self, member: str) -> bytes:
        info = self._info(member)
        if info.flag_bits & 1:
            raise Encrypted(self.context.name)
        self.context.spend(info.file_size)
        if info.compress_type not in BOUNDED_METHODS:  # The formats allow no other method.
            raise Damaged(self.context.name, f"{member} is packed in an unusual way")
        try:
            with self._zip.open(info) as file:
                return file.read(info.file_size)
        except _ZIP_ERRORS as error:
            raise Damaged(self.context.name, f"{member} does not unpack") from error

    def parse(self, data: bytes, member: str) -> Element:
        """Parse a member's XML. No entity is expanded and nothing is fetched."""
        self.context.check(data.count(b"<"), "tags")
        parser = etree.XMLParser(
            resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True
        )
        try:
            root = etree.fromstring(data.lstrip(), parser)
        except etree.XMLSyntaxError as error:
            raise Damaged(self.context.name, f"{member} is not valid XML: {error.msg}") from error
        if next(root.iter(etree.Entity), None) is not None:
            raise Damaged(self.context.name, f"{member} uses XML entities, which are never expanded")
        return root

    def stream(self, data: bytes, member: str, *tags: str) -> Iterator[Element]:
        """Yield each element with one of these tags as it ends, and then free it. This suits large parts."""
        if b"<!ENTITY" in data:
            raise Damaged(self.context.name, f"{member} uses XML entities, which are never expanded")
        events = etree.iterparse(
            io.BytesIO(data), tag=tags, resolve_entities=False, remove_comments=True, remove_pis=True
        )
        try:
            for _, element in events:
                yield element
                element.clear()
                while element.getprevious() is not None:
                    del element.getparent()[0]
        except etree.XMLSyntaxError as error:
            raise Damaged(self.context.name, f"{member} is not valid XML: {error.msg}") from error

    def xml(self, member: str) -> Element:
        return self.parse(self.read(member), member)

    def resolve(self, source: str, link: str) -> str:
        """The member that a link in the member `source` leads to."""
        decoded, literal = (
            posixpath.normpath(posixpath.join("/", posixpath.dirname(source), target)).lstrip("/")
            for target in (unquote(link.partition("#")[0]), link)
        )
        return literal if literal in self and decoded not in self else decoded

    def _info(self, member: str) -> zipfile.ZipInfo:
        if member not in self:
            raise Damaged(self.context.name, f"{member} is missing")
        return self._members[member.lower()]
