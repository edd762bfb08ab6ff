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
    main_part,
    shape_text,
)
from reread.documents.formats.package import Element
from reread.documents.formats.slide_order import Box, in_reading_order
from reread.documents.formats.tables import whole_number
from reread.documents.read_context import ReadContext, Unreadable

_TITLES = ("title", "ctrTitle")
_MARGINS = ("dt", "ftr")  # the date and the footer

_Layouts = dict[str, list[Element]]  # each layout that was parsed, and its master, by name


def read_pptx(data: bytes, context: ReadContext) -> DocumentBuilder:
    presentation = main_part(data, context, "ppt/presentation.xml")
    authors = {
        author.get("id"): author.get("name", "")
        for part in (*presentation.related("commentAuthors"), *presentation.related("authors"))
        for author in part.root
    }
    references = presentation.root.findall("{*}sldIdLst/{*}sldId")
    context.spend(len(references), "pages")
    size, layouts = presentation.root.find("{*}sldSz"), _Layouts()
    content, pictured, missing = DocumentBuilder(), [], []
    for number, reference in enumerate(references, 1):
        if (slide := presentation.follow(reference)) is None:
            missing.append(number)
            continue
        label = f"slide {number}"
        hidden = ", hidden" if slide.root.get("show") in ("0", "false") else ""
        content.add_marker(f"[Slide {number}{hidden}]", label=label)
        trees = slide.root.iterfind("{*}cSld/{*}spTree")
        blocks = [block for tree in trees for block in _blocks(tree, slide, layouts, size)]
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


def _blocks(group: Element, slide: Part, layouts: _Layouts, size: Element | None) -> list[str]:
    """The text of each shape in a group, in reading order. `size` is the slide's, for its own shapes."""
    titles, boxes, unplaced = [], [], []
    for element in group:
        for shape in element[0] if element.tag == ALTERNATIVES and len(element) else [element]:
            properties, placeholder = shape.find("*/{*}cNvPr"), _placeholder(shape)
            if properties is None or properties.get("hidden") in ("1", "true") or placeholder == "sldNum":
                continue
            is_group = local_name(shape) == "grpSp"
            if not (texts := _blocks(shape, slide, layouts, None) if is_group else _texts(shape, slide)):
                continue
            box = _box(shape, texts) or _inherited_box(shape, texts, slide, layouts)
            if placeholder in _TITLES:
                titles += ["# " + " ".join(text.split()) for text in texts]
            elif box is None or placeholder in _MARGINS:
                unplaced += texts
            elif size is not None and _is_outside(box, size):
                slide.package.context.warn_of_hidden_text()
            else:
                boxes.append(box)
    return [*titles, *(text for box in in_reading_order(boxes) for text in box.blocks), *unplaced]


def _texts(shape: Element, slide: Part) -> list[str]:
    descriptions = (each.get("descr", "").split() for each in shape.iterfind("{*}nvPicPr/{*}cNvPr"))
    texts = [f"[Image: {' '.join(words)}]" for words in descriptions if words]
    texts += [shape_text(body, slide) for body in shape.iterchildren("{*}txBody")]
    texts += [graphic_text(graphic, slide) for graphic in shape.iterfind("{*}graphic/{*}graphicData")]
    return list(filter(None, texts))


def _box(shape: Element, texts: list[str]) -> Box | None:
    for frame in shape.findall("{*}xfrm") or shape.findall("*/{*}xfrm"):
        values = {key: str(text) for part in frame for key, text in part.items()}
        left, top, width, height = (whole_number(values.get(key), 0) for key in ("x", "y", "cx", "cy"))
        return Box(left, top, width, height, texts)
    return None


def _inherited_box(shape: Element, texts: list[str], slide: Part, layouts: _Layouts) -> Box | None:
    """Where the layout, or else its master, puts a placeholder that was not moved."""
    for own in shape.iterfind("*/{*}nvPr/{*}ph"):
        for layout in slide.related("slideLayout"):
            if layout.name not in layouts:
                layouts[layout.name] = [part.root for part in (layout, *layout.related("slideMaster"))]
            for root, key, default in zip(layouts[layout.name], ("idx", "type"), ("0", "body"), strict=False):
                for other in root.iterfind(".//{*}sp/{*}nvSpPr/{*}nvPr/{*}ph"):
                    is_same = other.get(key, default) == own.get(key, default)
                    if is_same and (box := _box(next(other.iterancestors("{*}sp")), texts)):
                        return box
    return None


def _is_outside(box: Box, size: Element) -> bool:
    width, height = (whole_number(size.get(key), 10**9) for key in ("cx", "cy"))
    return box.left > width or box.top > height or box.left + box.width < 0 or box.top + box.height < 0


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
