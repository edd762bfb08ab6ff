"""Build small documents from their markup, and read them as a user's files."""

import io
import struct
import zipfile
import zlib

from reread.documents import read_documents
from reread.documents.passages import Passages

NAMESPACES = (
    'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" '
    'xmlns:r="http://schemas.openxmlformats.org/officeDocument/2006/relationships" '
    'xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math" '
    'xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'
)


def read(folder, name, data):
    """The file's text and the warnings."""
    path = folder / name
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    warnings = []
    [document] = read_documents([path], warnings.append)
    return document.text, warnings


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def docx(body, links=(), files=(), **parts):
    """`links` are (id, kind, target); `parts` are the inner XML of styles, numbering, footnotes and so on."""
    links = [*links, *((kind, kind, f"{kind}.xml") for kind in parts)]
    rows = "".join(f'<Relationship Id="{id}" Type="x/{kind}" Target="{to}"/>' for id, kind, to in links)
    parts["document"] = f"<w:body>{body}</w:body>"
    members = {f"word/{kind}.xml": f"<w:{kind} {NAMESPACES}>{xml}</w:{kind}>" for kind, xml in parts.items()}
    members |= files
    return zipped({**members, "word/_rels/document.xml.rels": f"<Relationships>{rows}</Relationships>"})


def run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def paragraph(content, properties=""):
    return f"<w:p><w:pPr>{properties}</w:pPr>{content if '<' in content else run(content)}</w:p>"


def pdf_text(text):
    return f"BT /F 12 Tf 20 150 Td ({text}) Tj ET "


PDF_IMAGE = "q 400 0 0 200 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q "


def pdf(
    *pages,
    catalog="",
    page="",
    trailer="",
    objects=(),
    stream="",
    resources="",
    font="/Subtype/Type1/BaseFont/Helvetica",
):
    """A PDF whose pages have these content streams. Further `objects` are numbered from 3."""
    first = 3 + len(objects)
    kids = " ".join(f"{first + 2 * index} 0 R" for index in range(len(pages)))
    bodies = [f"<</Type/Catalog/Pages 2 0 R{catalog}>>", f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>"]
    bodies += objects
    for content in pages:
        bodies.append(
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 400 200]/Contents {len(bodies) + 2} 0 R{page}"
            f"/Resources<<{resources}/Font<</F<</Type/Font{font}>>>>>>>>"
        )
        bodies.append(pdf_stream(content, stream))
    file, table = "%PDF-1.4\n", f"xref\n0 {len(bodies) + 1}\n0000000000 65535 f \n"
    for number, body in enumerate(bodies, 1):
        table += f"{len(file):010} 00000 n \n"
        file += f"{number} 0 obj\n{body}\nendobj\n"
    ending = f"trailer\n<</Size {len(bodies) + 1}/Root 1 0 R{trailer}>>\nstartxref\n{len(file)}\n%%EOF"
    return (file + table + ending).encode("latin-1")


def pdf_words(*placed, size=12):
    """Draw each (x, y, text) by itself, as a program draws the cells of a table."""
    return "".join(f"BT /F {size} Tf {x} {y} Td ({text}) Tj ET " for x, y, text in placed)


def pdf_stream(content, entries=""):
    return f"<<{entries}/Length {len(content)}>>stream\n{content}\nendstream"


def packed_pdf(megabytes):
    """A small PDF whose page unpacks to this many megabytes of text operators."""
    block = b"BT /F 9 Tf (a) Tj ET\n" * 50_000
    packer = zlib.compressobj(wbits=-15)
    packed = packer.compress(block) + packer.flush(zlib.Z_FULL_FLUSH)
    content = (b"\x78\x9c" + packed * megabytes + packer.flush()).decode("latin-1")
    return pdf(content, stream="/Filter/FlateDecode")


def picture(*lines, size=(640, 160)):
    from PIL import Image, ImageDraw

    image = Image.new("RGB", size, "white")
    ImageDraw.Draw(image).multiline_text((30, 30), "\n".join(lines), "black", font_size=32, spacing=16)
    return image


def saved(thing, *arguments, **options):
    """The bytes that an image, a workbook or a presentation saves."""
    buffer = io.BytesIO()
    thing.save(buffer, *arguments, **options)
    return buffer.getvalue()


def headers(data, name):
    """The header that each passage of a file is shown with, by the passage's words."""
    passages = Passages([_document(data, name)])
    return {passage.quote: passages.header(passage.number) for passage in passages}


def _document(data, name):
    file = io.BytesIO(data.encode() if isinstance(data, str) else data)
    file.name = name
    [document] = read_documents([file], lambda _: None)
    return document


def places(data, name, *words):
    """The place of each of these words in a file."""
    document = _document(data, name)
    return [str(document.place(document.text.index(word))) for word in words]


def compound_file(tree):
    """An OLE file, in sectors of 4,096 bytes. `tree` maps names to bytes, or to further such mappings."""
    free, end = 0xFFFFFFFF, 0xFFFFFFFE

    class Store:
        def __init__(self, size):
            self.size, self.data, self.links = size, b"", []

        def add(self, data):
            first, count = len(self.links), max(-(-len(data) // self.size), 1)
            self.data += data.ljust(count * self.size, b"\0")
            self.links += [*range(first + 1, first + count), end]
            return first

        def table(self):
            return struct.pack(f"<{len(self.links)}I", *self.links).ljust(4096, b"\xff")

    large, small, entries = Store(4096), Store(64), []

    def add(name, value, sibling):
        child, start, size = free, 0, 0
        if isinstance(value, dict):
            for item in value.items():
                child = add(*item, child)
        else:
            start, size = (small if len(value) < 4096 else large).add(value), len(value)
        if name == "Root Entry":
            start, size = large.add(small.data), len(small.data)
        kind = 5 if name == "Root Entry" else 1 if isinstance(value, dict) else 2
        fields = (name.encode("utf-16-le"), 2 * len(name) + 2, kind, free, sibling, child, start, size)
        entries.append(struct.pack("<64sHBxIII36xIQ", *fields))
        return len(entries)

    add("Root Entry", tree, free)
    directory, small_table = large.add(b"".join([entries[-1], *entries[:-1]])), large.add(small.table())
    large.links.append(0xFFFFFFFD)
    fields = (0x3E, 4, 0xFFFE, 12, 6, 1, 1, directory, 0, 4096, small_table, 1, end, 0, len(large.links) - 1)
    header = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + struct.pack("<16x5H6x10I", *fields)
    return header.ljust(512, b"\xff").ljust(4096, b"\0") + large.data + large.table()


def page_text(tmp_path, content, **parts):
    """The text of a PDF of one page, which is read without a warning."""
    text, warnings = read(tmp_path, "a.pdf", pdf(content, **parts))
    assert not warnings
    return text.removeprefix("[Page 1]\n").rstrip("\n")
