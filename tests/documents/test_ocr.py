import io

import pypdfium2 as pdfium
import pytest
from PIL import ImageDraw

from reread import InputError
from reread.documents import read_inputs
from tests.documents.samples import (
    PDF_IMAGE,
    docx,
    headers,
    pdf,
    pdf_text,
    pdf_words,
    picture,
    places,
    read,
    saved,
)

pytestmark = pytest.mark.xdist_group("ocr")

MARKER = "[Read by OCR, which can make mistakes]\n"
WORDS = "The mill was sold for 1,200 crowns."
STAMP = "Received by the county archive, box 14, sheet 1"


def stamped_scan(**parts):
    """A page of text, and a scanned page that carries a stamp in real text."""
    document = pdfium.PdfDocument(pdf(pdf_text("Cover"), pdf_words((20, 8, STAMP), size=8), **parts))
    image, page = pdfium.PdfImage.new(document), document[1]
    image.load_jpeg(io.BytesIO(saved(picture(WORDS), "JPEG")))
    image.set_matrix(pdfium.PdfMatrix().scale(400, 100).translate(0, 60))
    page.insert_obj(image)
    page.gen_content()
    return saved(document)


def test_only_the_scanned_page_is_read_by_ocr_and_only_once():
    data, progress, warnings = stamped_scan(), [], []
    first, again = (
        read_inputs(io.BytesIO(data), warn=warnings.append, on_progress=progress.append) for _ in range(2)
    )
    assert first.documents[0].text == f"[Page 1]\nCover\n\n[Page 2]\n{STAMP}\n{MARKER}{WORDS}\n"
    assert first == again
    assert [str(step) for step in progress if step.unit == "pages"] == [
        "Running OCR on file (0 of 1 pages done)"
    ]
    assert warnings == ["In file, page 2 was read by OCR, which can make mistakes."] * 2
    assert places(data, "a.pdf", "mill") == ["a.pdf, page 2"]


@pytest.mark.parametrize(("name", "turn"), [("a.png", 0), ("a.jpeg", 90)])
def test_an_image_is_read_even_on_its_side(tmp_path, name, turn):
    text, [warning] = read(tmp_path, name, saved(picture(WORDS).rotate(turn, expand=True), name[2:]))
    assert text == f"{MARKER}{WORDS}\n"
    assert "read by OCR" in warning


def test_without_the_extra_the_pages_and_the_install_command_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr("reread.support.extras.find_spec", lambda _: None)
    text, [warning] = read(tmp_path, "a.pdf", stamped_scan())
    assert text.endswith(f"[Page 2]\n[An image, which could not be read]\n{STAMP}\n")
    assert "page 2 is an image" in warning and 'pip install ".[ocr]"' in warning
    with pytest.raises(InputError, match=r'a\.png is an image.*pip install "\.\[ocr\]"'):
        read(tmp_path, "a.png", saved(picture(WORDS), "PNG"))


def test_ocr_does_not_read_what_an_annotation_covers(tmp_path):
    square = "<</Type/Annot/Subtype/Square/F 4/IC[0 0 0]/C[0 0 0]/Rect[205 110 400 150]>>"
    text, _ = read(tmp_path, "a.pdf", stamped_scan(objects=[square], page="/Annots[3 0 R]"))
    assert "The mill was sold" in text and "crowns" not in text


def test_a_page_that_was_not_read_is_a_gap(monkeypatch):
    monkeypatch.setattr("reread.support.extras.find_spec", lambda _: None)
    gaps = read_inputs(io.BytesIO(stamped_scan()), warn=lambda _: None).gaps
    assert [str(gap) for gap in gaps] == ["file, page 2 (needing OCR)"]


def test_a_picture_without_text_is_no_gap():
    inputs = read_inputs(io.BytesIO(pdf(pdf_text("Cover"), PDF_IMAGE)), warn=lambda _: None)
    assert [str(part) for part in inputs.skipped_parts] == ["file, page 2 (without text)"]
    assert not inputs.gaps


def test_a_row_of_a_scanned_table_has_its_header():
    image = picture("Costs in crowns", size=(640, 260))
    for y, row in enumerate([("Item", "Paid", "Owed"), ("Coal", "10", "20"), ("Rope", "", "75")]):
        for x, cell in enumerate(row):
            ImageDraw.Draw(image).text((30 + 220 * x, 80 + 50 * y), cell, "black", font_size=32)
    assert (
        headers(saved(image, "PNG"), "a.png")["| Rope |  | 75 |"] == "Costs in crowns\n| Item | Paid | Owed |"
    )


def test_a_word_file_that_holds_only_a_scan_is_read(tmp_path):
    files = {"word/scan.png": saved(picture(WORDS), "PNG")}
    text, _ = read(tmp_path, "a.docx", docx("<w:p/>", links=[("i", "image", "scan.png")], files=files))
    assert text == f"{MARKER}{WORDS}\n"
