"""Read a Word document as it would print with all tracked changes accepted, and with its comments."""

import re

from reread.documents.document import DocumentBuilder, Section
from reread.documents.formats.docx.numbering import Numbering
from reread.documents.formats.docx.story import Shared, Story
from reread.documents.formats.docx.styles import Styles, W
from reread.documents.formats.image import picture_text
from reread.documents.formats.notation import comment
from reread.documents.formats.office import Part, add_embedded_files
from reread.documents.formats.package import Package
from reread.documents.read_context import Damaged, Empty, ReadContext, Unreadable

_HEADING = re.compile(r"^#{1,6} .*", re.M)


def read_docx(data: bytes, context: ReadContext) -> DocumentBuilder:
    parts = Part(Package(data, context), "").related("officeDocument", "word/document.xml")
    if not parts:
        raise Damaged(context.name, "word/document.xml is missing")
    main = parts[0]
    try:
        body, extras, headings = _stories(main)
    except RecursionError:
        raise Damaged(context.name, "it is nested too deeply") from None
    if body.strip():
        context.warn_of_pictures(len(main.links("image")))
    elif main.links("image") and not (body := picture_text(main.related("image"), context)):
        raise Unreadable(
            f"{context.name} holds only images, and no text to read. {context.ocr_missing}".strip()
        )
    content = DocumentBuilder()
    if body.strip():
        starts = (match.start() for match in _HEADING.finditer(body) if match[0] in headings)
        content.add_prose(body + "\n", starts)
        content.add("\n" * bool(extras))
    for label, text in extras:
        content.add(text + "\n", Section(kind="prose", label=label))
    add_embedded_files(main, content, context)
    if not content.size:
        raise Empty(context.name)
    return content


def _stories(main: Part) -> tuple[str, list[tuple[str, str]], set[str]]:
    """The body; the notes, headers and footers, each with its place; and the lines that are headings."""

    def related(kind: str) -> list[Part]:
        return main.related(kind, f"word/{kind}.xml")

    styles = Styles(related("styles"))
    shared = Shared(styles, Numbering(related("numbering"), styles))
    for part in related("comments"):
        # A list inside a comment must not advance the document's clause numbers.
        story = Story(part, Shared(styles, Numbering([], styles)))
        for note in part.root.iterchildren(W + "comment"):
            shared.comments[note.get(W + "id", "")] = (story.text(note), note.get(W + "author", ""))
    body = Story(main, shared).text(main.root)
    extras = [
        (f"{kind}s", note)
        for kind, marks in shared.marks.items()
        for part in related(f"{kind}s")
        for note in Story(part, shared).notes(marks)
    ]
    extras += dict.fromkeys(
        (f"page {kind}", f"[Page {kind}] {text}")
        for kind in ("header", "footer")
        for part in main.related(kind)
        if (text := Story(part, shared).text(part.root).strip()) and not text.isdigit()
    )
    extras += (("comments", comment(*unplaced)) for unplaced in shared.comments.values())
    return body, extras, shared.headings
