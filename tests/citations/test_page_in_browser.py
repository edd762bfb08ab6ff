import io
import json

import pytest
from PIL import Image

import reread
from reread.asking.sharing import page_of
from tests.documents.samples import pdf, pdf_text, pdf_words
from tests.evaluation.report.test_page import MARKUP, browser  # noqa: F401 - a fixture
from tests.helpers import run_cli, shared_data
from tests.provider import Turn

pytestmark = pytest.mark.browser

ROWS = [(150, "Item", "2018", "2017"), (130, "Oil", "1,577", "1,373"), (110, "Wicks", "204", "310")]
TABLE = pdf_words(*((60 + 100 * at, y, cell) for y, *cells in ROWS for at, cell in enumerate(cells)))


@pytest.fixture
def show(browser, tmp_path):  # noqa: F811
    """Opens a page, and afterwards checks that it fetched nothing and logged no complaint."""
    path, complaints, pages = tmp_path / "shown.html", [], []

    def show(text, **options):
        pages.append(page := browser.new_page(**options))
        page.set_default_timeout(120_000)
        page.on(
            "request", lambda each: each.url.startswith(("data:", path.as_uri())) or complaints.append(each)
        )
        page.on("console", complaints.append)
        page.on("pageerror", complaints.append)
        path.write_text(text, "utf-8")
        page.goto(path.as_uri())
        return page

    yield show
    for page in pages:
        page.close()
    assert complaints == []


@pytest.fixture
def result(provider):
    provider.script = "Ann keeps the accounts [#1]. Oil cost 1,577 [#3]."
    file = io.BytesIO(pdf(pdf_text("Ann keeps the accounts."), TABLE))
    return reread.ask("What did oil cost?", files=file, cite=True, **provider.settings())


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark")])
def test_a_marker_shows_the_highlight_over_its_row(show, result, width, scheme):
    page = show(result.to_html(), viewport={"width": width, "height": 640}, color_scheme=scheme)
    assert not page.is_visible("#q1-2")
    page.click(".answer .marker >> text=2")
    assert not page.is_visible("#q1-1")
    sheet, mark = (page.locator(f"#q1-2 .sheet {each}").bounding_box() for each in ("svg", "polygon"))
    scale = 400 / sheet["width"]  # to the PDF's points
    left, top = (mark["x"] - sheet["x"]) * scale, 200 - (mark["y"] - sheet["y"]) * scale
    assert (left, left + mark["width"] * scale) == pytest.approx((60, 290), abs=3)
    assert (top, top - mark["height"] * scale) == pytest.approx((141, 127), abs=3)
    colours = {colour for _, colour in Image.open(io.BytesIO(page.screenshot(clip=mark))).getcolors(10**6)}
    assert any(max(each[:3]) < 130 for each in colours) and (255, 224, 102) in {each[:3] for each in colours}
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_keyboard_reaches_a_figures_source_and_comes_back(show, result):
    page = show(result.to_html())
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert page.evaluate("document.activeElement.id") == "q1-2"
    page.keyboard.press("Escape")
    assert page.evaluate("document.activeElement.textContent") == "1,577"


def test_every_source_shows_in_print_and_without_scripts(show, result):
    printed, plain = show(result.to_html()), show(result.to_html(), java_script_enabled=False)
    printed.emulate_media(media="print")
    assert [page.locator("polygon:visible").count() for page in (printed, plain)] == [2, 2]


def test_a_notebook_shows_the_page_in_a_frame(show, result):
    frame = show(f"<meta charset=utf-8>{result._repr_html_()}").frame_locator("iframe")
    frame.locator(".answer .check").click()
    assert frame.locator(".source:visible mark").all_inner_texts() == ["Oil", "1,577", "1,373"]


def test_markup_stays_text(show, provider):
    provider.script = f'It says "{MARKUP}" [#1]'
    (file := io.BytesIO(MARKUP.encode())).name = "<img src=x>.txt"
    page = show(reread.ask(MARKUP, files=file, cite=True, **provider.settings()).to_html())
    assert page.locator("img").count() == 0 and page.locator("script").count() == 1
    assert page.inner_text("h2") == page.inner_text("mark") == MARKUP
    assert MARKUP in page.inner_text(".answer")


def test_each_cell_opens_its_own_sources(show, provider, tmp_path):
    (folder := tmp_path / "leases").mkdir()
    for name, who, rent in (("a", "Ann Lee", 1200), ("b", "Bo Kim", 950)):
        (folder / f"{name}.txt").write_text(f"{who} is the landlord.\n\nThe rent is {rent} a month.\n")
    (folder / "c.pdf").write_bytes(b"%PDF-1.4 broken")
    (schema := tmp_path / "schema.json").write_text(
        json.dumps(
            {"type": "object", "properties": {"landlord": {"type": "string"}, "rent": {"type": "number"}}}
        )
    )
    provider.script = lambda request, _: json.dumps(
        {"landlord": "Ann Lee", "rent": 1200}
        if "Ann Lee" in request.text
        else {"landlord": "Bo Kim", "rent": 950}
    )
    out = tmp_path / "table.html"
    run_cli("ask", folder, "--each", "-q", "Terms?", "--schema", schema, "--html", out, *provider.flags())
    page = show(out.read_text("utf-8"))
    assert page.locator(".grid th").all_inner_texts() == [
        "File",
        "Terms?",
        "landlord",
        "rent",
        "a.txt",
        "b.txt",
        "c.pdf",
    ]
    for cell, words in ((0, "Ann Lee is the landlord."), (3, "The rent is 950 a month.")):
        page.locator(".grid td").nth(cell).click()
        assert page.locator("mark:visible").all_inner_texts() == [words]
        page.keyboard.press("Escape")
    page.locator(".grid td").last.click()
    assert "no answer c.pdf is damaged" in page.inner_text("dialog[open]")
    page.click("dialog[open] .close")
    assert page.locator("dialog:visible").count() == 0


def test_two_turns_on_a_real_filing_make_a_small_page(show, provider):
    filing = shared_data("sets/financebench/documents/3M_2018_10K.pdf")

    def script(request, sample):
        if '"searches"' in request.text:
            return Turn('{"searches": []}', "Nothing is missing.")
        return f"Capital spending was ${'1,373' if 'year before' in request.text else '1,577'} million."

    provider.script = script
    questions = ["What was capital spending in 2018?", "And capital spending the year before?"]
    text = page_of(reread.ask(questions, files=filing, strategy="search", **provider.settings()))
    assert len(text.encode()) < 3_000_000
    page = show(text)
    page.click(".answer .check >> text=1,373")
    assert "1,373" in page.inner_text(".source:focus") and page.is_visible(".source:focus .sheet polygon")
