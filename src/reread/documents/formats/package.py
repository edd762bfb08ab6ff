"""The zip files of XML that DOCX and EPUB are, opened within the size limit."""

import io
import posixpath
import zipfile
import zlib
from urllib.parse import unquote

from lxml import etree

from reread.documents.read_context import Damaged, ReadContext, Unreadable

Element = etree._Element

_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OverflowError)


class Package:
    """Member names are matched without regard to case, as the programs that write these files do."""

    def __init__(self, data: bytes, context: ReadContext) -> None:
        self.context = context
        try:
            self._zip = zipfile.ZipFile(io.BytesIO(data))
        except _ZIP_ERRORS as error:
            raise Damaged(context.name, "its zip archive is cut short or corrupt") from error
        self._members = {info.filename.replace("\\", "/").lower(): info for info in self._zip.infolist()}

    def __contains__(self, member: str) -> bool:
        return member.lower() in self._members

    def size(self, member: str) -> int:
        return self._info(member).file_size

    def read(self, member: str) -> bytes:
        info = self._info(member)
        if info.flag_bits & 1:
            raise Unreadable(f"{self.context.name} is encrypted with a password. Save a copy without one.")
        self.context.spend(info.file_size)
        # Only these two methods are allowed in the formats, and only they stop unpacking at a given size.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Damaged(self.context.name, f"{member} is packed in an unusual way")
        try:
            with self._zip.open(info) as file:
                return file.read(info.file_size)
        except _ZIP_ERRORS as error:
            raise Damaged(self.context.name, f"{member} does not unpack") from error

    def parse(self, data: bytes, member: str) -> Element:
        """Parse a member's XML. No entity is expanded and nothing is fetched."""
        self.context.check_tags(data)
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
