"""Text that a reader cannot see is left out with a warning, and text that only looks so is read."""

import openpyxl
import pytest
from openpyxl.formatting.rule import CellIsRule
from openpyxl.styles import Color, Font, PatternFill
from pptx import Presentation
from pptx.dml.color import RGBColor
from pptx.enum.dml import MSO_THEME_COLOR

from tests.documents.samples import docx, paragraph, read, run, saved

WHITE = '<w:color w:val="FFFFFF"/>'
DARK = '<w:shd w:val="clear" w:fill="1F3864"/>'
STYLES = (
    f'<w:style w:styleId="Ghost"><w:rPr>{WHITE}</w:rPr></w:style>'
    f'<w:style w:styleId="Banner"><w:pPr>{DARK}</w:pPr></w:style>'
    f'<w:style w:styleId="Grid"><w:tblStylePr><w:tcPr>{DARK}</w:tcPr></w:tblStylePr></w:style>'
)


def assert_read(result, is_seen):
    text, warnings = result
    assert ("500" in text, "900" in text) == (True, is_seen)
    assert ["a reader cannot see" in warning for warning in warnings] == ([] if is_seen else [True])


def page(css, markup):
    return f"<p>500</p>{markup}<style>{css}</style>"


@pytest.mark.parametrize(
    ("css", "markup"),
    [
        ("", "<div hidden>900</div>"),
        ("", "<div style='DISPLAY : none'><p style='display:block'>900</div>"),
        (".old{display:none}", "<p class='a old'>900"),
        ("#old, b{visibility:hidden}", "<div id=old><p>900</div>"),
        ("main > p.a.b{display:none!important}", "<main><p class='b a' style='display:block'>900</main>"),
        ("[data-old] + p{opacity:0}", "<p data-old><p>900"),
        ("@media screen and (min-width:40em){.old{display:none}}", "<p class=old>900"),
        (".old{font-size:0}", "<p class=old><b>900"),
        (".old{position:absolute;left:-9999px}", "<p class=old>900"),
        (".old{height:0;overflow:hidden}", "<p class=old>900"),
        (".old{color:#fefefe}", "<p class=old>900"),
        (".old{color:transparent}", "<p class=old>900"),
        (".old{background:#000}", "<span class=old>900</span>"),
        ("", "<table bgcolor=navy><tr><td><font color=#000080>900</font></table>"),
    ],
)
def test_hidden_html(tmp_path, css, markup):
    assert_read(read(tmp_path, "a.html", page(css, markup)), False)


@pytest.mark.parametrize(
    ("css", "markup"),
    [
        ("@media print{p{display:none}} @media (max-width:600px){p{display:none}}", "<p>900"),
        (".a{display:none} @media (min-width:768px){.b{display:block}}", "<p class='a b'>900"),
        (".tab.on{display:block} .tab{display:none}", "<p class='tab on'>900"),
        (".a .b{display:none} .b::after{display:none} .b:hover{display:none}", "<p class=b>900"),
        ("li:last-child{display:none}", "<ul><li>900<li></ul>"),
        ("body{visibility:hidden}", "<p>900"),
        (
            "",
            "<div style='visibility:hidden;font-size:0'><p style='visibility:visible;font:12px a'>900</div>",
        ),
        (".a{opacity:0;transition:opacity 1s}", "<p class=a>900"),
        (".a{background:#123} .a b{color:white}", "<p class=a><b>900"),
        (".a{background:url(x.png);color:white}", "<p class=a>900"),
        (".a{position:absolute;color:white}", "<p class=a>900"),
        (".a{background:black;color:var(--ink)}", "<p class=a>900"),
        ("", "<link rel=stylesheet href=dark.css><p style='color:white'>900"),
        ("", "<noscript><style>p{display:none}</style></noscript><p>900"),
        (".katex-mathml{clip:rect(1px,1px,1px,1px)}", "<span class=katex-mathml><math><mn>900</mn></math>"),
    ],
)
def test_visible_html(tmp_path, css, markup):
    assert_read(read(tmp_path, "a.html", page(css, markup)), True)


def cell(content, properties="", table=""):
    row = f"<w:tr><w:tc><w:tcPr>{properties}</w:tcPr>{content}</w:tc></w:tr>"
    return f"<w:tbl><w:tblPr>{table}</w:tblPr>{row}</w:tbl>"


@pytest.mark.parametrize(
    ("body", "is_seen"),
    [
        (paragraph(run("900", WHITE)), False),
        (paragraph(run("900", '<w:rStyle w:val="Ghost"/>')), False),
        (paragraph(run("900", '<w:highlight w:val="black"/>')), False),
        (paragraph(run("900", '<w:color w:val="000000"/><w:shd w:val="clear" w:fill="000000"/>')), False),
        (paragraph(run("900", '<w:sz w:val="2"/>')), False),
        (cell(paragraph(run("900", WHITE))), False),
        (cell(paragraph(run("900", '<w:color w:val="1F3864"/>')), DARK), False),
        (paragraph(run("900", '<w:highlight w:val="yellow"/>')), True),
        (paragraph(run("900", '<w:shd w:val="clear" w:fill="000000"/>')), True),
        (paragraph(run("900", WHITE + DARK)), True),
        (paragraph(run("900", WHITE), '<w:pStyle w:val="Banner"/>'), True),
        (cell(paragraph(run("900", WHITE)), DARK), True),
        (cell(paragraph(run("900", WHITE)), table='<w:tblStyle w:val="Grid"/>'), True),
        (paragraph(f"<w:r><w:txbxContent>{paragraph(run('900', WHITE))}</w:txbxContent></w:r>"), True),
        (paragraph('<w:r><w:anchor behindDoc="1"/></w:r>' + run("900", WHITE)), True),
    ],
    ids=range(15),
)
def test_word(tmp_path, body, is_seen):
    assert_read(read(tmp_path, "a.docx", docx(paragraph("500") + body, styles=STYLES)), is_seen)


@pytest.mark.parametrize(
    ("text", "is_seen"),
    [
        (r"{\v 900}", False),
        (r"\cf1 900\cf0", False),
        (r"{\highlight2 900}", False),
        (r"{\v\v0 900}", True),
        (r"{\cf1\highlight2 900}", True),
    ],
)
def test_rtf(tmp_path, text, is_seen):
    colours = r"{\colortbl;\red255\green255\blue255;\red0\green0\blue0;}"
    assert_read(read(tmp_path, "a.rtf", rf"{{\rtf1{colours}{text} 500}}"), is_seen)


@pytest.mark.parametrize(
    ("ink", "fill", "more", "is_seen"),
    [
        ("FFFFFF", None, "", False),
        (Color(theme=0), None, "", False),
        (Color(theme=1), "000000", "", False),
        ("FFFFFF", "1F3864", "", True),
        (Color(theme=0, tint=-0.5), None, "", True),
        ("FFFFFF", None, "rule", True),
        ("FFFFFF", None, "format", True),
    ],
    ids=range(7),
)
def test_a_workbook(tmp_path, ink, fill, more, is_seen):
    sheet = (book := openpyxl.Workbook()).active
    sheet.append([500, 900])
    sheet["B1"].font = Font(color=ink)
    sheet["B1"].fill = PatternFill("solid", fill) if fill else PatternFill()
    sheet["B1"].number_format = "[Blue]0" if more == "format" else "0"
    if more == "rule":
        sheet.conditional_formatting.add("B1", CellIsRule("greaterThan", ["0"], font=Font(color="FF0000")))
    assert_read(read(tmp_path, "a.xlsx", saved(book)), is_seen)


@pytest.mark.parametrize("by_theme", [False, True])
@pytest.mark.parametrize("dark", ["nothing", "elsewhere", "its box", "under it", "slide", "master"])
def test_a_slide(tmp_path, dark, by_theme):
    deck = Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[6])
    under, elsewhere, box = (slide.shapes.add_textbox(left, 0, 900, 900) for left in (0, 5000, 0))
    elsewhere.text, box.text = "500", "900"
    ink = box.text_frame.paragraphs[0].runs[0].font.color
    if by_theme:
        ink.theme_color = MSO_THEME_COLOR.BACKGROUND_1
    else:
        ink.rgb = RGBColor(255, 255, 255)
    painted = {"elsewhere": elsewhere, "its box": box, "under it": under, "slide": slide.background}
    if target := (painted | {"master": deck.slide_master.background}).get(dark):
        target.fill.solid()
        target.fill.fore_color.rgb = RGBColor(0, 0, 90)
    assert_read(read(tmp_path, "a.pptx", saved(deck)), dark not in ("nothing", "elsewhere"))
