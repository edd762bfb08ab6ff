"""A highlight is tested against the ink in the page's own image."""

import io

import pytest
from PIL import Image, ImageDraw

from reread.documents import read_documents
from reread.documents.page_images import draw_pages
from tests.documents.samples import pdf, pdf_words, picture, saved

RED, BLACK = "1 0 0 rg ", "0 g "


def highlighted(data, words, last=False):
    """Return the first page's image, and the shapes around the line that holds `words`."""
    (document,) = read_documents([io.BytesIO(data)], lambda _: None)
    at = (document.text.rindex if last else document.text.index)(words)
    page = draw_pages(document, document.original, [1])[1]
    shapes = page.highlights(document.text.rindex("\n", 0, at), document.text.index("\n", at))
    return Image.open(io.BytesIO(page.webp)).convert("RGB"), shapes


def assert_covers_only_the_red(image, shapes):
    inside = Image.new("L", image.size)
    for shape in shapes:
        ImageDraw.Draw(inside).polygon([*map(tuple, shape)], 255)
    for (low, high), expected in (((200, 255), 1), ((0, 60), 0)):
        red, green, _ = image.split()
        ink = Image.new("L", image.size)
        ink.paste(
            red.point(lambda v, a=low, b=high: 255 * (a <= v <= b)), green.point(lambda v: 255 * (v < 60))
        )
        assert ink.histogram(inside)[255] / ink.histogram()[255] == pytest.approx(expected, abs=0.02)


def row(y, *cells, left=60):
    return pdf_words(*((left + 90 * at, y, cell) for at, cell in enumerate(cells)), size=10)


TABLE = row(150, "Item", "2018", "2017") + row(135, "Oil", "1,577", "1,373") + row(120, "Wicks", "20", "30")
TABLE += RED + row(105, "Oil", "1,577", "1,373") + BLACK + row(90, "Total", "3,174", "2,776")


@pytest.mark.parametrize("turn", [0, 90, 180, 270])
@pytest.mark.parametrize("crop", ["", "/CropBox[40 70 330 180]"])
def test_a_row_is_told_from_its_twin_on_a_rotated_and_cropped_page(turn, crop):
    image, shapes = highlighted(pdf(TABLE, page=f"/Rotate {turn}{crop}"), "Oil", last=True)
    assert len(shapes) == 1 and (image.width > image.height) == (turn % 180 == 0)
    assert_covers_only_the_red(image, shapes)


@pytest.mark.parametrize("turn", [0, 90])
def test_a_table_that_is_set_sideways(turn):
    content = f"0 0.6 -0.6 0 250 0 cm {TABLE}"
    assert_covers_only_the_red(*highlighted(pdf(content, page=f"/Rotate {turn}"), "Oil", last=True))


def test_a_row_whose_label_goes_on_below_its_figures():
    content = row(150, "Item", "2018", "2017") + row(135, "Wicks", "20", "30") + RED
    content += row(120, "Oil for the", "1,577", "1,373") + row(109, "great lamp") + BLACK
    assert_covers_only_the_red(*highlighted(pdf(content + row(94, "Total", "1,597", "1,403")), "| Oil"))


def test_a_table_that_is_drawn_a_column_at_a_time():
    columns = [["Item", "Oil", "Wicks", "Paint"], ["2018", "10", "20", "10"], ["2017", "20", "10", "20"]]
    content = "".join(
        (RED if down == 3 else BLACK) + row(150 - 15 * down, cell, left=60 + 90 * across)
        for across, column in enumerate(columns)
        for down, cell in enumerate(column)
    )
    assert_covers_only_the_red(*highlighted(pdf(content), "Paint"))


@pytest.mark.xdist_group("ocr")
@pytest.mark.parametrize(
    ("kind", "turn", "is_cached"), [("PDF", 90, True), ("PNG", -92, True), ("PDF", 180, False)]
)
def test_a_scan(kind, turn, is_cached, tmp_path):
    image = picture("The mill stands by the river.", size=(640, 220))
    ImageDraw.Draw(image).text((30, 130), "It was sold for 1,200 crowns.", "red", font_size=32)
    data = saved(image.rotate(turn, Image.Resampling.BICUBIC, expand=True, fillcolor="white"), kind)
    if not is_cached:
        read_documents([io.BytesIO(data)], lambda _: None)
        (boxes,) = (tmp_path / "reread-home").rglob("*.json")
        boxes.unlink()
    assert_covers_only_the_red(*highlighted(data, "1,200"))
