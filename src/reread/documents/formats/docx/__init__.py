"""Read a Word document as it would print with all tracked changes accepted."""

from reread.documents.formats.docx.numbering import Numbering
from reread.documents.formats.docx.parts import Part, Styles, W, find_main_part
from reread.documents.formats.docx.story import NoteMarks, Story
from reread.documents.formats.package import Package
from reread.documents.read_context import Damaged, Empty, Unreadable

__all__ = ["find_main_part", "read_docx"]


def read_docx(archive: Package, main_part: str) -> str:
    context = archive.context
    main = Part(archive, main_part)
    styles = Styles(main.related("styles"))
    numbering = Numbering(main.related("numbering"), styles)
    marks: NoteMarks = {"footnote": {}, "endnote": {}}

    def story(part: Part) -> Story:
        return Story(part, styles, numbering, marks)

    try:
        body = story(main).text(main.root)
        extras = [
            note
            for kind in marks
            for part in main.related(f"{kind}s")
            for note in story(part).notes(marks[kind])
        ]
        extras += dict.fromkeys(
            f"[Page {kind}] {text}"
            for kind in ("header", "footer")
            for part in main.related(kind)
            if (text := story(part).text(part.root).strip()) and not text.isdigit()
        )
    except RecursionError:
        raise Damaged(context.name, "it is nested too deeply") from None
    if main.root.find(f".//{W}altChunk") is not None:
        context.warn(
            f"{context.name} embeds other files, which were left out. Saving it in Word merges them in."
        )
    if body.strip():
        return "\n\n".join(filter(None, (body, "\n".join(extras)))) + "\n"
    if main.links("image"):
        raise Unreadable(f"{context.name} holds only images, and no text to read. Run OCR on them first.")
    raise Empty(context.name)
