"""Read a PowerPoint presentation: each slide's title, text, tables, charts, notes and comments."""

from collections.abc import Iterator

from reread.documents.document import DocumentBuilder, Section
from reread.documents.formats.image import picture_text
from reread.documents.formats.notation import Colour, blends_in, comment, hex_colour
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

_SHAPES, _FILL = "{*}cSld/{*}spTree/", "{*}solidFill/*"
_EFFECTS = ("{*}ln/{*}solidFill", "{*}effectLst/*", "{*}highlight", "{*}hlinkClick")

_Layouts = dict[str, list[Element]]  # each layout that was parsed, with its master and theme, by name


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
        _remove_unseen_runs(slide, layouts)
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
        for root, key, default in zip(_design(slide, layouts), ("idx", "type"), ("0", "body"), strict=False):
            for other in root.iterfind(".//{*}sp/{*}nvSpPr/{*}nvPr/{*}ph"):
                is_same = other.get(key, default) == own.get(key, default)
                if is_same and (box := _box(next(other.iterancestors("{*}sp")), texts)):
                    return box
    return None


def _design(slide: Part, layouts: _Layouts) -> list[Element]:
    """A slide's layout, master and theme, as far as it has them."""
    for layout in slide.related("slideLayout"):
        if layout.name not in layouts:
            masters = layout.related("slideMaster")[:1]
            themes = (theme for master in masters for theme in master.related("theme"))
            layouts[layout.name] = [part.root for part in (layout, *masters, *themes)]
        return layouts[layout.name]
    return []


def _remove_unseen_runs(slide: Part, layouts: _Layouts) -> None:
    """Remove the runs that were given the colour of their shape, or of the bare slide behind them."""
    for shape in slide.root.iterfind(_SHAPES + "{*}sp"):
        if not (inks := shape.findall("{*}txBody/{*}p/{*}r/{*}rPr/" + _FILL)):
            continue
        roots = [slide.root, *_design(slide, layouts)]
        behind = _colour(_backdrop(shape, roots), roots)
        for ink in inks:
            _, settings, run, paragraph, *_ = ink.iterancestors()
            has_effect = any(settings.find(path) is not None for path in _EFFECTS)
            if blends_in(_colour(ink, roots), behind) and not has_effect and run.findtext("{*}t", "").strip():
                paragraph.remove(run)
                slide.package.context.warn_of_hidden_text()


def _backdrop(shape: Element, roots: list[Element]) -> Element | None:
    """The element that gives the colour behind a shape's text. None if anything else may be drawn there."""
    if _is_painted(shape):
        return shape.find("{*}spPr/" + _FILL)
    own = _box(shape, [])
    for other in (other for root in roots for other in root.iterfind(_SHAPES + "*") if _is_painted(other)):
        if not (own and (box := _box(other, []))) or _placeholder(other) or own.overlaps(box):
            return None
    for background in (each for root in roots for each in root.iterfind("{*}cSld/{*}bg")):
        plain = background.findall("{*}bgPr/" + _FILL) or background.findall("{*}bgRef[@idx='1001']/*")
        return next(iter(plain), None)
    return None


def _is_painted(shape: Element) -> bool:
    if local_name(shape) != "sp":
        return local_name(shape) in ("pic", "grpSp", "graphicFrame", "cxnSp", "AlternateContent")
    fills = [name for name in map(local_name, shape.iterfind("{*}spPr/*")) if name.endswith("Fill")]
    return fills != ["noFill"] if fills else shape.find("{*}style") is not None


def _colour(element: Element | None, roots: list[Element]) -> Colour | None:
    """A colour that is given outright or by the theme. None if it is shaded or partly clear."""
    if element is None or len(element):
        return None
    code = element.get("val", "")
    if local_name(element) == "schemeClr":
        maps = (each for root in roots for each in root.iter("{*}overrideClrMapping", "{*}clrMap"))
        code = next((each.get(code, code) for each in maps), code)
        slots = (slot for slot in roots[-1].iterfind("*/{*}clrScheme/*") if local_name(slot) == code)
        code = next((each.get("lastClr") or each.get("val", "") for slot in slots for each in slot), "")
    return hex_colour(code)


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
