"""Spreadsheets and slides, as libraries write them and as LibreOffice saves them."""

import datetime
import io
import shutil
import struct
import subprocess
import zipfile

import openpyxl
import pytest
import xlsxwriter
import xlwt
from openpyxl.comments import Comment
from openpyxl.styles import Font
from pptx import Presentation
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.util import Inches

from reread import InputError
from reread.documents.formats.sheets.numbers import number_format
from tests.documents.samples import picture, places, read, saved, zipped

BOOK = """[Sheet: Costs]
| Costs of 2024 |  |  |  |  |
| Item | Due | Paid | Owed | Rate |
| ~~Rope~~ | 2024-02-01 | 75 [Comment: Paid in cash] |  | 15% |
| Tar\\|pitch<br>black | 2024-03-04 13:30 |  | -€ 1,234.50 | 00501 |
| [hidden row] Total | ✓ | {total} | TRUE | 1234567890123450 |

[Sheet: Old 北京, hidden]
| gone |
"""
TABLE = "| Item | Paid | Owed |\n| Coal | 10 | 20 |\n| Rope |  | 75 |"
SLIDES = "[Slide 1]\n# Plan\n\n[Speaker notes]\nSpeak slowly\n\n"
SLIDES += f"[Slide 2]\n# Numbers\n\nIn a group\n\n{TABLE}\n"
ROWS = [["Item", "Paid", "Owed"], ["Coal", 10, 20], ["Rope", None, 75]]


def workbook():
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.title = "Costs"
    for row in (
        ["Costs of 2024"],
        [],
        ["Item", "Due", "Paid", "Owed", "Rate"],
        ["Rope", datetime.date(2024, 2, 1), 75, None, 0.15],
        ["Tar|pitch\nblack", datetime.datetime(2024, 3, 4, 13, 30), None, -1234.5, 501],
        ["Total", "ü", "=SUM(C4:C5)", True, 1234567890123450],
    ):
        sheet.append(row)
    formats = {"B4": "dd/mm/yy", "E4": "0%", "E5": "00000", "D5": "[$€-407] #,##0.00;[Red][$€-407] #,##0.00"}
    for cell, code in formats.items():
        sheet[cell].number_format = code
    sheet["C4"].comment = Comment("Paid in cash", "")
    sheet["A4"].font, sheet["B6"].font = Font(strike=True), Font(name="Wingdings")
    sheet.row_dimensions[6].hidden = True
    old = book.create_sheet("Old 北京")
    old.sheet_state, old["B2"] = "hidden", "gone"
    return saved(book)


def presentation():
    deck = Presentation()
    second, first = (deck.slides.add_slide(deck.slide_layouts[layout]) for layout in (5, 5))
    order = deck.slides._sldIdLst
    order.append(order[0])  # Moving a slide does not rename its part.
    first.shapes.title.text, second.shapes.title.text = "Plan", "Numbers"
    first.notes_slide.notes_text_frame.text = "Speak slowly"
    table = second.shapes.add_table(3, 3, *map(Inches, (1, 3, 6, 1))).table
    for row, cells in zip(table.rows, ROWS, strict=True):
        for cell, value in zip(row.cells, cells, strict=True):
            cell.text = str(value or "")
    second.shapes.add_group_shape().shapes.add_textbox(*map(Inches, (1, 2, 2, 0.5))).text = "In a group"
    return deck


def test_a_workbook_reads_as_it_is_shown_and_warns_of_uncalculated_formulas(tmp_path):
    text, [warning] = read(tmp_path, "a.xlsx", workbook())
    assert text == BOOK.format(total="[formula with no stored value: =SUM(C4:C5)]")
    assert "sheet Costs has 1 formula(s) with no stored value" in warning


def test_places_are_sheets_and_rows_as_the_spreadsheet_numbers_them():
    assert places(workbook(), "a.xlsx", "Item", "pitch", "gone") == [
        "a.xlsx, sheet Costs, row 3",
        "a.xlsx, sheet Costs, row 5",
        "a.xlsx, sheet Old 北京, row 2",
    ]


def with_parts(data, owner, **parts):
    """Add XML parts to an Office file, each linked from `owner` by the kind of relationship that names it."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    folder, _, file = owner.rpartition("/")
    listing = f"{folder}/_rels/{file}.rels"
    links = "".join(f'<Relationship Id="{kind}" Type="x/{kind}" Target="{kind}.xml"/>' for kind in parts)
    old = members.get(listing, b"<Relationships></Relationships>").decode()
    members[listing] = old.replace("</Relationships>", links + "</Relationships>")
    return zipped(members | {f"{folder}/{kind}.xml": xml for kind, xml in parts.items()})


def test_what_excel_keeps_beside_the_cells_is_read(tmp_path):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        sheet = book.add_worksheet("S")
        sheet.write_rich_string("A1", "m", book.add_format({"font_script": 1}), "2")
        sheet.write("B1", "line\r\nbreak")
        sheet.write_formula("A2", "=1+1")  # It stores 0, which is not the result.
        sheet.merge_range("B2:B3", "both")
        sheet.write("C3", 5)
        sheet.set_column("C:C", options={"hidden": True})
        sheet.write_comment("A1", "Your version of Excel allows you to read this threaded comment")
        sheet.insert_textbox("E5", "Draft")
    thread = '<t><threadedComment ref="A1"><text>Net?</text></threadedComment></t>'
    data = with_parts(buffer.getvalue(), "xl/worksheets/sheet1.xml", threadedComment=thread)
    text, [warning] = read(tmp_path, "a.xlsx", data)
    assert text.splitlines()[1:] == [
        "| m^2 [Comment: Net?] | line<br>break | [hidden column] |",
        "| [formula with no stored value: =1+1] | both |  |",
        "|  | both | 5 |",
        "[Text box] Draft",
    ]
    assert "no stored value" in warning


@pytest.mark.parametrize(("state", "box"), [("<x:Checked>1</x:Checked>", "☒"), ("", "☐")])
def test_a_tick_box_that_floats_above_a_cell_is_read(tmp_path, state, box):
    anchor = "<x:Anchor>1,0,0,0,2,0,1,0</x:Anchor>"
    control = f'<x:ClientData ObjectType="Checkbox">{anchor}{state}</x:ClientData>'
    shape = f'<xml xmlns:x="x"><shape><textbox><div>Paid</div></textbox>{control}</shape></xml>'
    book = openpyxl.Workbook()
    book.active["A1"] = "Rope"
    data = with_parts(saved(book), "xl/worksheets/sheet1.xml", vmlDrawing=shape)
    assert read(tmp_path, "a.xlsx", data)[0] == f"[Sheet: Sheet]\n| Rope | {box} Paid |\n"


def test_hidden_slides_comments_and_pictures_are_not_passed_over(tmp_path):
    deck = presentation()
    deck.slides[1].element.set("show", "0")
    deck.slides[1].shapes.add_picture(io.BytesIO(saved(picture("x"), "PNG")), 0, 0)
    data = with_parts(saved(deck), "ppt/slides/slide1.xml", comments="<l><cm><text>Check</text></cm></l>")
    text, [warning] = read(tmp_path, "a.pptx", data)
    assert "[Slide 2, hidden]" in text and "[Comment: Check]" in text
    assert "slide 2 has pictures" in warning


def test_dates_of_a_mac_workbook_count_from_1904(tmp_path):
    book = xlwt.Workbook()
    book.dates_1904 = True
    book.add_sheet("S").write(0, 0, datetime.date(2024, 2, 1), xlwt.easyxf(num_format_str="m/d/yy"))
    assert read(tmp_path, "a.xls", saved(book)) == ("[Sheet: S]\n| 2024-02-01 |\n", [])


@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_a_web_page_that_is_named_xls_is_read_as_its_table(tmp_path, case):
    assert read(tmp_path, "a.xls", case("<table><tr><td>0<td><td>1</table>"))[0] == "| 0 |  | 1 |\n"


def test_a_picture_in_an_old_workbook_gets_a_warning(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("S")
    sheet.write(0, 0, "Sales")
    sheet.insert_bitmap_data(saved(picture(size=(4, 4)), "BMP"), 2, 2)
    _, [warning] = read(tmp_path, "a.xls", saved(book))
    assert "a.xls has pictures, charts" in warning


def test_a_power_in_several_runs_is_one_power(tmp_path):
    deck = presentation()
    paragraph = deck.slides[0].shapes.title.text_frame.paragraphs[0]
    for digit in "12":
        run = paragraph.add_run()
        run.text = digit
        run.font._element.set("baseline", "30000")
    assert "# Plan^12\n" in read(tmp_path, "a.pptx", saved(deck))[0]


def test_an_empty_workbook_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"a\.xlsx is empty"):
        read(tmp_path, "a.xlsx", saved(openpyxl.Workbook()))


@pytest.mark.parametrize(
    ("code", "value", "shown"),
    [
        ("General", 0.1 + 0.2, "0.3"),
        ("0.00", 2.675, "2.68 [stored: 2.675]"),
        ("#,##0;(#,##0)", -1234, "(1,234)"),
        ("0;[Red]0", -5, "-5"),
        ('0.0,,"M"', 2_500_000, "2.5M"),
        ('_($* #,##0.00_);_($* (#,##0.00);_($* "-"??_)', 10, "$10.00"),
        ("000-00-0000", 12345678, "012-34-5678"),
        ("# ?/?", 3.25, "3 1/4"),
        ("# ?/8", 2.5, "2 1/2"),
        ("# ??/16", 0.1875, "3/16"),
        ("#,##0.00 USD", 3, "3.00 USD"),
        ("aaa", 45323, "2024-02-01"),
        ("0.00E+00", 12345, "1.23E+04 [stored: 12345]"),
        ("0.00", 0.004, "0.00 [stored: 0.004]"),
        ("0%", -0.155, "-16% [stored: -15.5%]"),
        ("0.0", 1 / 3, "0.3 [stored: 0.333333]"),
        ("#,##0.00", 10_000 / 3, "3,333.33"),
        ("General", 123456789012, "123456789012"),
        ("# ?/?", 0.1875, "1/5 [stored: 0.1875]"),
        (r'0\.0,"万"', 478_000, "47.8万"),
        ('0"."0,"万"', 478_216, "47.8万 [stored: 478216]"),
        (r'0\.00,,"亿"', 259_000_000, "2.59亿"),
        ('_($* #,##0.00_);_($* (#,##0.00);_($* "-"??_)', 0, "$ -"),
        (r'#,##0.00\ "€";-#,##0.00\ "€";_-* "-"??\ "€"_-', 0, "- €"),
        ('[$-411]ggge"年"', 45323, "2024-02-01"),
        (r"000\.000\.000-00", 1234567890, "012.345.678-90"),
        (r"00\.000\.000\/0000-00", 1234567000190, "01.234.567/0001-90"),
        ("0.00 kg", 3, "3.00 kg"),
        ("0 m", 3, "3 m"),
        ("mm:ss.0", 61.5 / 86400, "00:01:01.500"),
        ("[h]:mm", 1.25, "30:00:00"),
        ("h:mm AM/PM", 0.75, "18:00:00"),
        ("[$-409]mmmm d, yyyy;@", 45323, "2024-02-01"),
        ('0 "days"', 3, "3 days"),
        (";;;", 7, "7"),
    ],
)
def test_number_formats(code, value, shown):
    assert number_format(code)(value) == shown


def test_slides_are_read_in_the_order_shown_with_charts_and_notes(tmp_path):
    deck, values = presentation(), CategoryChartData()
    values.categories = ["North"]
    values.add_series("Sales", [1.5])
    deck.slides[1].shapes.add_chart(XL_CHART_TYPE.PIE, *map(Inches, (1, 5, 2, 2)), values)
    chart = "\n[Chart]\n|  | Sales |\n| North | 1.5 |\n"
    assert read(tmp_path, "a.pptx", saved(deck)) == (SLIDES + chart, [])
    assert places(saved(deck), "a.pptx", "Speak s", "Rope") == ["a.pptx, slide 1, notes", "a.pptx, slide 2"]


@pytest.fixture(scope="module")
def libreoffice(tmp_path_factory):
    """The folder in which LibreOffice has saved the samples again."""
    if not shutil.which("soffice"):
        pytest.skip("needs LibreOffice")
    folder = tmp_path_factory.mktemp("libreoffice")
    plain = openpyxl.Workbook()
    for row in ROWS:
        plain.active.append(row)
    plain.save(folder / "table.xlsx")
    presentation().save(folder / "deck.pptx")
    (folder / "book.xlsx").write_bytes(workbook())
    command = [
        "soffice",
        f"-env:UserInstallation={folder.as_uri()}/profile",
        "--headless",
        "--outdir",
        "saved",
    ]
    targets = {"pdf": ["table.xlsx", "deck.pptx"], "pptx": ["deck.pptx"]}
    for target, sources in (targets | dict.fromkeys(("xlsx", "xls", "ods"), ("book.xlsx",))).items():
        arguments = [*command[:3], "--convert-to", target, *command[3:], *sources]
        subprocess.run(arguments, cwd=folder, check=True, capture_output=True)
    return folder / "saved"


@pytest.mark.xdist_group("libreoffice")
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *((f"book.{suffix}", BOOK.format(total=75)) for suffix in ("xlsx", "xls", "ods")),
        ("deck.pptx", SLIDES),
        ("deck.pdf", f"[Page 1]\nPlan\n\n[Page 2]\nNumbers\nIn a group\n{TABLE}\n"),
        ("table.pdf", f"[Page 1]\n{TABLE}\n"),
    ],
    ids=["xlsx", "xls", "ods", "pptx", "slides-pdf", "sheet-pdf"],
)
def test_files_that_libreoffice_saved(libreoffice, tmp_path, name, expected):
    assert read(tmp_path, name, (libreoffice / name).read_bytes()) == (expected, [])


def test_a_workbook_is_found_wherever_its_main_part_is(tmp_path):
    with zipfile.ZipFile(io.BytesIO(workbook())) as archive:
        moved = {
            name.removeprefix("xl/"): archive.read(name).replace(b"xl/", b"") for name in archive.namelist()
        }
    assert read(tmp_path, "download", zipped(moved))[0] == read(tmp_path, "a.xlsx", workbook())[0]


def test_an_old_workbooks_stream_may_be_named_in_capitals(tmp_path):
    book = xlwt.Workbook()
    book.add_sheet("S").write(0, 0, "Rope")
    old, new = (
        struct.pack("<64sH", name.encode("utf-16-le"), 2 * len(name) + 2) for name in ("Workbook", "BOOK")
    )
    data = saved(book).replace(old, new)
    assert new in data
    assert read(tmp_path, "a.xls", data) == ("[Sheet: S]\n| Rope |\n", [])


def test_digits_that_an_ods_cell_does_not_show_are_kept(tmp_path):
    names = "".join(
        f' xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("table", "text", "office")
    )
    cell = '<table:table-cell office:value="123456789012"><text:p>1.23E+11</text:p></table:table-cell>'
    sheet = f"<d{names}><table:table><table:table-row>{cell}</table:table-row></table:table></d>"
    assert "1.23E+11 [stored: 123456789012]" in read(tmp_path, "a.ods", zipped({"content.xml": sheet}))[0]


def slide_words(tmp_path, deck):
    return read(tmp_path, "a.pptx", saved(deck))[0].split()[2:]


@pytest.mark.parametrize(
    "boxes",
    [
        "Funded 1 1 3/Beacon 1 2 3/Slipway 1 3 3/Cancelled 5 1 3/Tug 5 2 3",
        "Funded 1 1 3/Beacon 1 2 3/Cancelled 5 1 3/Tug 5 2 3",
        "Intro 1 0 8/Now 1 1 2/Beacon 1 2 2/Next 4 1.1 2/Tug 4 2 2/Later 7 1 2/Quay 7 2 2/Outro 1 3 8",
        "Funded 1 1 4.2/Beacon 1 2 4.2/Cancelled 5 1 4/Tug 5 2 4",
        "Rent 1 1 3/500 5 1 3/Deposit 1 2 3/900 5 2 3",
        "Owner: 1 1 3/Ann 5 1 3/Agent: 1 2 3/Bo 5 2 3",
    ],
)
def test_a_slides_items_stay_with_their_heading_or_label(tmp_path, boxes):
    deck, rows = Presentation(), [box.split() for box in boxes.split("/")]
    shapes = deck.slides.add_slide(deck.slide_layouts[6]).shapes
    for text, *place in sorted(rows):
        shapes.add_textbox(*(Inches(float(each)) for each in (*place, 0.6))).text = text
    assert slide_words(tmp_path, deck) == [row[0] for row in rows]


@pytest.mark.parametrize("moved", range(1, 5))
def test_a_resized_placeholder_keeps_its_place_among_unmoved_ones(tmp_path, moved):
    deck, words = Presentation(), ["Funded", "Beacon", "Cancelled", "Tug"]
    placeholders = deck.slides.add_slide(deck.slide_layouts[4]).placeholders
    for index, word in enumerate(words, 1):
        placeholders[index].text = word
    shape = placeholders[moved]
    shape.left, shape.top, shape.width, shape.height = shape.left, shape.top, shape.width, shape.height // 2
    assert slide_words(tmp_path, deck) == words


def test_a_shape_beside_the_slide_is_left_out(tmp_path):
    deck = presentation()
    deck.slides[0].shapes.add_textbox(*map(Inches, (-5, 1, 2, 1))).text = "Old rent"
    text, [warning] = read(tmp_path, "a.pptx", saved(deck))
    assert text == SLIDES and "cannot see" in warning
