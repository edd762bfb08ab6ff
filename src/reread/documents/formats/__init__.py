"""The table of formats. A file's content decides its format. Its name decides where the content cannot."""

import re
from dataclasses import dataclass
from importlib import import_module

from reread.documents.document import DocumentBuilder
from reread.documents.read_context import Damaged, Empty, Encrypted, ReadContext, Unreadable, Unsupported
from reread.documents.text import ascii_head, is_binary


@dataclass(frozen=True)
class Format:
    """One row of the table. `reader` names a module of this package and a function in it."""

    reader: str
    suffixes: str = ""
    signature: bytes = b""  # a pattern for the first bytes of a binary format
    member: str = ""  # the member that marks a format which is a zip archive
    start: str = ""  # a pattern for the start of a text format
    memory: int = 0  # in MB. A reader with this limit uses a native parser, and runs in a worker.

    def read(self, data: bytes, context: ReadContext) -> DocumentBuilder:
        if self.memory:
            from reread.documents.workers import run_isolated

            return run_isolated(self._call_reader, data, context, self.memory * 1_000_000)
        return self._call_reader(data, context)

    def _call_reader(self, data: bytes, context: ReadContext) -> DocumentBuilder:
        module, _, function = self.reader.rpartition(".")
        content: DocumentBuilder = getattr(import_module(f"{__name__}.{module}"), function)(data, context)
        return content


_ZIP = rb"PK(\x03\x04|\x05\x06)"
_OLE = rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_IMAGE = rb"\x89PNG\r\n\x1a\n|\xff\xd8\xff|II\*\0|MM\0\*|RIFF.{4}WEBP"
_HTML = r"(?:\s|<\?xml[^>]*>|(?><!--.*?-->))*+<(?:!doctype\s+html|html[\s>])"
_HEADERS = r"(?:[\w-]+:.*\n|[ \t].*\n)*?"
_MAIL = rf"(?-s:(?={_HEADERS}From:){_HEADERS}(?:MIME-Version|Message-ID|Received):)"

PDF = Format("pdf.read_pdf", ".pdf", rb"(\xef\xbb\xbf)?\s*%PDF-\d", memory=500)
DOCX = Format("docx.read_docx", ".docx .docm .dotx", member="word/document.xml", memory=2000)
XLS = Format("sheets.xls.read_xls", memory=2000)
OUTLOOK = Format("outlook.read_outlook", memory=2000)
IMAGE = Format("image.read_image", signature=_IMAGE, memory=2000)
ZIP = Format("archives.read_zip", ".zip", _ZIP)
HTML = Format("html.read_html", ".html .htm .xhtml", start=_HTML, memory=2000)
TEXT = Format("plain.read_plain")
PPTX = Format("pptx.read_pptx", ".pptx .pptm .ppsx", member="ppt/presentation.xml", memory=2000)
XLSX = Format("sheets.xlsx.read_xlsx", ".xlsx .xlsm .xltx", member="xl/workbook.xml", memory=2000)
FORMATS = (
    PDF,
    DOCX,
    Format("epub.read_epub", ".epub", member="meta-inf/container.xml", memory=2000),
    PPTX,
    XLSX,
    Format("sheets.ods.read_ods", ".ods", member="content.xml", memory=2000),
    XLS,
    Format("rtf.read_rtf", ".rtf", rb"(\xef\xbb\xbf)?\s*\{\\rtf", memory=2000),
    IMAGE,
    ZIP,
    Format("archives.read_compressed", signature=rb"\x1f\x8b\x08|BZh[1-9](1AY&SY|\x17rE8P)|\xfd7zXZ\0"),
    Format("archives.read_tar", signature=rb".{257}ustar(\x0000|  \0)"),
    HTML,
    Format("mail.read_mailbox", ".mbox .mbx", start=r"From \S+ [^\n]*\d\d:\d\d[^\n]*\n" + _MAIL),
    Format("mail.read_message", ".eml .mht .mhtml", start=_MAIL),
    Format("notebook.read_notebook", ".ipynb", start=r'\{\s*"cells":\s*\[\s*\{.*"cell_type"'),
    TEXT,
)

# An Office file's main part may have any name, and is then known by its content type.
_MAIN_PARTS = {
    b"wordprocessingml|ms-word": DOCX,
    b"presentationml|ms-powerpoint": PPTX,
    b"spreadsheetml|ms-excel": XLSX,
}
# A user who gives one of these wants to ask about the source, whatever it starts with.
_SOURCE_SUFFIXES = ".txt .md .php .erb .ejs .hbs .j2 .jinja .jinja2 .tmpl .twig .patch .diff .log"
_SAVE_AS = "Save it as DOCX, XLSX, PPTX or PDF"
# By the pattern of their first bytes: what each is, and how to convert it.
_UNSUPPORTED = {
    rb"7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd": ("a 7z, RAR or Zstandard archive", "Unpack it first"),
    rb"!BDN": ("an Outlook mailbox", "Export it as mbox, for example with readpst"),
    rb"\x78\x9f\x3e\x22": ("Outlook's winmail.dat", "Unpack it first, for example with tnef"),
    rb".{4}ftyp(hei[cx]|mif1)": ("a HEIC photo", "Save it as JPEG"),
    rb".{60}BOOKMOBI": ("a Kindle book", "Convert it to EPUB, for example with Calibre"),
    rb"AT&TFORM": ("a DjVu document", "Convert it to PDF, for example with ddjvu"),
    rb"PAR1\x15": ("a Parquet table", "Export it as CSV"),
}
_UNSUPPORTED_ZIPS = {
    "content.xml": "an OpenDocument text, drawing or presentation",
    "index/document.iwa": "a Pages, Numbers or Keynote file",
    "xl/workbook.bin": "a binary Excel workbook",
    "[content_types].xml": "an Office file other than a document, spreadsheet or presentation",
}
_DOCUMENT_SUFFIXES = ".zip .doc .xls .xlsb .ppt .msg .odt .odp .pages .numbers .key"


def extract(data: bytes, context: ReadContext) -> DocumentBuilder:
    """The content of a file in any supported format. Its text is never blank."""
    try:
        content = format_of(data, context).read(data, context)
    except Unreadable:
        raise
    except Exception as error:  # Parsers raise errors of every kind on a broken file.
        raise Damaged(context.name, str(error)[:200] or type(error).__name__) from error
    if not content.text or content.text.isspace():
        raise Empty(context.name)
    return content


def is_plain_text(data: bytes, context: ReadContext) -> bool:
    return not re.match(_ZIP + b"|" + _OLE, data) and format_of(data, context) is TEXT


def may_hold_text(head: bytes, context: ReadContext) -> bool:
    """Whether a file that was found in a folder or an archive is worth reading beyond its first bytes."""
    suffix = context.suffix
    if suffix in _DOCUMENT_SUFFIXES.split() or any(suffix in row.suffixes.split() for row in FORMATS):
        return True
    if re.match(_ZIP, head):  # Programs, such as .jar files, are zip archives too.
        return b"word/" in head or b"epub+zip" in head or b"[Content_Types].xml" in head
    signatures = (*(row.signature for row in FORMATS if row.signature), *_UNSUPPORTED)
    is_known = any(re.match(signature, head, re.S) for signature in signatures)
    return is_known or not is_binary(head, context.encoding)


def format_of(data: bytes, context: ReadContext) -> Format:
    name, suffix = context.name, context.suffix
    if not data:
        raise Empty(name)
    if re.match(_ZIP, data):
        return _zip_format(data, context)
    if re.match(_OLE, data):
        return _legacy_office_format(data, context)
    if suffix == ".pdf" and b"%PDF-" in data[:1024]:
        return PDF
    for row in FORMATS:
        if row.signature and re.match(row.signature, data, re.S):
            return row
    for signature, (what, remedy) in _UNSUPPORTED.items():
        if re.match(signature, data, re.S):
            raise Unsupported(name, what, remedy)
    for row in FORMATS:
        if suffix in row.suffixes.split():
            if not row.start:
                raise Damaged(name, f"its content is not {suffix[1:].upper()}; if it is text, rename it")
            return row
    if suffix in _SOURCE_SUFFIXES.split():
        return TEXT
    head = ascii_head(data)
    if suffix == ".xls" and re.search(r"(?i)<table[\s>]", head):  # Web sites export tables under this name.
        return HTML
    return next((row for row in FORMATS if row.start and re.match(row.start, head, re.I | re.S)), TEXT)


def _zip_format(data: bytes, context: ReadContext) -> Format:
    from reread.documents.formats.package import BOUNDED_METHODS, open_zip

    archive = open_zip(data, context)
    members = {info.filename.replace("\\", "/").lower(): info for info in archive.infolist()}
    if any(re.fullmatch(r"word/document\d*\.xml", member) for member in members):
        return DOCX
    if context.suffix == ".zip" and not members.keys() & {"mimetype", "[content_types].xml"}:
        return ZIP
    if (
        "content.xml" in members
        and b"opendocument.spreadsheet" not in data[:200]
        and context.suffix != ".ods"
    ):
        raise Unsupported(context.name, _UNSUPPORTED_ZIPS["content.xml"], _SAVE_AS)
    for row in FORMATS:
        if row.member and row.member in members:
            return row
    if (info := members.get("[content_types].xml")) and info.compress_type in BOUNDED_METHODS:
        with archive.open(info) as file:
            types = file.read(1 << 20)
        for content_type, row in _MAIN_PARTS.items():
            if re.search(rb"\.(%b)\.[\w.]+\.main\+xml" % content_type, types):
                return row
    for member, what in _UNSUPPORTED_ZIPS.items():
        if member in members:
            raise Unsupported(context.name, what, _SAVE_AS)
    return ZIP


def _legacy_office_format(data: bytes, context: ReadContext) -> Format:
    def has_stream(*names: str) -> bool:
        return any(name.encode("utf-16-le") in data for name in names)

    if has_stream("EncryptedPackage"):
        raise Encrypted(context.name)
    if has_stream("__substg1.0_") and context.suffix not in (".xls", ".doc", ".ppt"):
        return OUTLOOK
    # A workbook may have a Word document embedded in it, and the other way round. Its stream is called
    # Workbook or Book, in any case.
    is_other = context.suffix != ".xls" and has_stream("WordDocument", "PowerPoint Document")
    if re.search("book\0".encode("utf-16-le"), data, re.I) and not is_other:
        return XLS
    raise Unsupported(context.name, "a legacy Office file, such as .doc or .ppt", _SAVE_AS)
