"""Read a photo or a scan by OCR."""

import hashlib
import io
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from reread.documents.document import DocumentBuilder, Section
from reread.documents.formats import extract, ocr
from reread.documents.read_context import NeedsOcr, ReadContext, ReadProgress, TooLarge, Unreadable

if TYPE_CHECKING:
    from reread.documents.formats.office import Part


class NoText(Unreadable):
    reason = "without text"
    is_routine = True


def read_image(data: bytes, context: ReadContext) -> DocumentBuilder:
    if context.ocr_missing:
        raise NeedsOcr(f"{context.name} is an image. {context.ocr_missing}")
    from PIL import Image

    image: Any = Image.open(io.BytesIO(data), formats=["PNG", "JPEG", "TIFF", "WEBP"])
    count = image.n_frames if image.format == "TIFF" else 1
    context.spend(count, "pages")
    digest = hashlib.sha256(data).hexdigest()
    content, blank, illegible = DocumentBuilder(), [], []
    for page in range(1, count + 1):
        progress = ReadProgress(context.name, page - 1, count, "pages")
        text = ocr.recognise(digest, page, partial(upright, image, page - 1), progress, context)
        if text == ocr.UNREADABLE:
            illegible.append(page)
        elif text:
            content.add_marker(f"[Page {page}]\n" * (count > 1) + ocr.MARKER, page=page)
            content.add(text + "\n", Section(kind="prose", page=page))
        else:
            blank.append(page)
    if illegible and not content.size:
        raise Unreadable(f"{context.name} is an image with writing that OCR cannot read.")
    if not content.size:
        raise NoText(f"{context.name} is an image in which OCR found no text.")
    context.warn_about("page", blank, "has", "have", " no text.", NoText.reason)
    context.warn_about("page", illegible, "has", "have", " writing that OCR cannot read.", "unreadable")
    context.warn(f"{context.name} was read by OCR, which can make mistakes.")
    return content


def picture_text(pictures: Sequence["Part"], context: ReadContext) -> str:
    """The text in the pictures of a document or a slide that has no text of its own."""
    texts = []
    for picture in pictures:
        name = picture.name.rpartition("/")[2]
        inner = context.inside(f"picture {name}", name)
        try:
            texts.append(extract(picture.package.read(picture.name), inner).text.rstrip())
        except TooLarge:
            raise
        except Unreadable:
            texts.append("")
    if any(texts):
        context.warn_of_pictures(texts.count(""))
    return "\n\n".join(filter(None, texts))


def upright(image: Any, frame: int) -> Any:
    """Turn a photo as its camera recorded, and put white behind what is transparent."""
    from PIL import Image, ImageOps

    image.seek(frame)
    turned: Any = ImageOps.exif_transpose(image)
    if turned.mode.startswith("I"):  # Converting 16 bits to 8 would clip every grey to white.
        turned = turned.convert("I").point(lambda value: value * (1 / 256))
    if not turned.has_transparency_data:
        return turned.convert("RGB")
    return Image.alpha_composite(Image.new("RGBA", turned.size, "white"), turned.convert("RGBA"))
