"""Read a PowerPoint presentation: each slide's title, text, tables, charts, notes and comments."""

from collections.abc import Iterator

from reread.documents.document import DocumentBuilder, Section
from reread.documents.formats.image import picture_text
from reread.documents.formats.notation import comment
from reread.documents.formats.office import (
    ALTERNATIVES,
    Part,
    add_embedded_files,
    graphic_text,
    local_name,
    shape_text,
)
from reread.documents.formats.package import Element, Package
from reread.documents.formats.tables import whole_number
from reread.documents.read_context import ReadContext, Unreadable

_TITLES = ("title", "ctrTitle")
_TOP_BAND = 180_000  # Shapes whose tops are within half a centimetre are read from left to right.


def read_pptx(data: bytes, context: ReadContext) -> DocumentBuilder:
    presentation = Part(Package(data, context), "ppt/presentation.xml")
    authors = {
        author.get("id"): author.get("name", "")
        for part in (*presentation.related("commentAuthors"), *presentation.related("authors"))
        for author in part.root
    }
    references = presentation.root.findall("{*}sldIdLst/{*}sldId")
    context.spend(len(references), "pages")
    content, pictured, missing = DocumentBuilder(), [], []
    for number, reference in enumerate(references, 1):
        if (slide := presentation.follow(reference)) is None:
            missing.append(number)
            continue
        label = f"slide {number}"
        hidden = ", hidden" if slide.root.get("show") in ("0", "false") else ""
        content.add_marker(f"[Slide {number}{hidden}]", label=label)
        blocks = [
            block for tree in slide.root.iterfind("{*}cSld/{*}spTree") for block in _blocks(tree, slide)
        ]
        if slide.links("image"):
            has_own_text = any(not block.startswith(("# ", "[Image: ")) for block in blocks)
            if scanned := "" if has_own_text else picture_text(slide.related("image"), context):
                blocks.append(scanned)
            else:
                pictured.append(number)
        blocks += _comments(slide, authors)
        content.add("\n\n".join(blocks) + "\n" * bool(blocks), Section(kind="prose", label=label))
        if notes := _notes(slide):
            content.add_marker("[Speaker notes]", label=f"{label}, notes")
            content.add(notes + "\n", Section(kind="prose", label=f"{label}, notes"))
        add_embedded_files(slide, content, context, label)
    if all(section.kind == "marker" for section in content.sections):
        raise Unreadable(f"{context.name} is empty or holds only images. {context.ocr_missing}".strip())
    context.warn_about("slide", missing, "is", "are", " missing from the file.", skipped_as="missing")
    context.warn_about("slide", pictured, "has", "have", " pictures, which the model will not see.")
    return content


def _blocks(group: Element, slide: Part) -> Iterator[str]:
    """The text of each shape in a group, in reading order."""
    shapes = [
        shape
        for element in group
        for shape in (element[0] if element.tag == ALTERNATIVES and len(element) else [element])
    ]
    for shape in _in_reading_order(shapes):
        name, placeholder = local_name(shape), _placeholder(shape)
        properties = shape.find("*/{*}cNvPr")
        if properties is None or properties.get("hidden") in ("1", "true") or placeholder == "sldNum":
            continue
        if name == "grpSp":
            yield from _blocks(shape, slide)
        elif name == "pic" and (description := " ".join(properties.get("descr", "").split())):
            yield f"[Image: {description}]"
        texts = [shape_text(body, slide) for body in shape.iterchildren("{*}txBody")]
        texts += [graphic_text(graphic, slide) for graphic in shape.iterfind("{*}graphic/{*}graphicData")]
        for text in filter(None, texts):
            yield "# " + " ".join(text.split()) if placeholder in _TITLES else text


def _in_reading_order(shapes: list[Element]) -> list[Element]:
    """The title, the placeholders that the layout positions, and then the rest from the top down."""

    def position(shape: Element) -> tuple[int, int, int]:
        offset = next(iter(shape.findall("{*}xfrm/{*}off") or shape.findall("*/{*}xfrm/{*}off")), None)
        if _placeholder(shape) in _TITLES:
            return 0, 0, 0
        if offset is None:
            return 1, 0, 0
        return 2, round(whole_number(offset.get("y"), 0) / _TOP_BAND), whole_number(offset.get("x"), 0)

    return sorted(shapes, key=position)


def _placeholder(shape: Element) -> str | None:
    found = shape.find("*/{*}nvPr/{*}ph")
    return None if found is None else found.get("type", "body")


def _notes(slide: Part) -> str:
    texts = (
        shape_text(body, notes)
        for notes in slide.related("notesSlide")
        for shape in notes.root.iter("{*}sp")
        if _placeholder(shape) in ("body", None)
        for body in shape.iterchildren("{*}txBody")
    )
    return "\n".join(filter(None, texts))


def _comments(slide: Part, authors: dict[str | None, str]) -> Iterator[str]:
    for part in slide.related("comments"):
        for note in part.root.iter("{*}cm", "{*}reply"):
            bodies = (shape_text(body, part) for body in note.iterchildren("{*}txBody"))
            yield comment(note.findtext("{*}text") or " ".join(bodies), authors.get(note.get("authorId"), ""))
