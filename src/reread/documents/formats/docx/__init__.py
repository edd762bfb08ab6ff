"""Read a Word document as it would print with all tracked changes accepted, and with its comments."""

import re

from reread.documents.document import DocumentBuilder, Section
from reread.documents.formats.docx.numbering import Numbering
from reread.documents.formats.docx.story import Shared, Story
from reread.documents.formats.docx.styles import Styles, W, child, colour
from reread.documents.formats.image import picture_text
from reread.documents.formats.notation import WHITE, Colour, comment
from reread.documents.formats.office import Part, add_embedded_files, main_part
from reread.documents.read_context import Damaged, Empty, ReadContext, Unreadable

_HEADING = re.compile(r"^#{1,6} .*", re.M)


def read_docx(data: bytes, context: ReadContext) -> DocumentBuilder:
    main = main_part(data, context, "word/document.xml")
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


def _page_colour(main: Part) -> Colour | None:
    """The colour of the page, or None if a picture or a shape may lie behind the text."""
    anchors = (anchor for part in (main, *main.related("header")) for anchor in part.root.iter("{*}anchor"))
    if any(anchor.get("behindDoc") in ("1", "true") for anchor in anchors):
        return None
    background = child(main.root, "background")
    return WHITE if background is None else None if len(background) else colour(background.get(W + "color"))


def _stories(main: Part) -> tuple[str, list[tuple[str, str]], set[str]]:
    """The body; the notes, headers and footers, each with its place; and the lines that are headings."""

    def related(kind: str) -> list[Part]:
        return main.related(kind, f"word/{kind}.xml")

    styles = Styles(related("styles"))
    shared = Shared(styles, Numbering(related("numbering"), styles), _page_colour(main))
    for part in related("comments"):
        # A list inside a comment must not advance the document's clause numbers.
        story = Story(part, Shared(styles, Numbering([], styles)))
        for note in part.root.iterchildren(W + "comment"):
            shared.comments[note.get(W + "id", "")] = (story.text(note, None), note.get(W + "author", ""))
    body = Story(main, shared).text(main.root, shared.page)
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
        if (text := Story(part, shared).text(part.root, shared.page).strip()) and not text.isdigit()
    )
    extras += (("comments", comment(*unplaced)) for unplaced in shared.comments.values())
    return body, extras, shared.headings
