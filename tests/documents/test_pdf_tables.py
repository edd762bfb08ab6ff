"""Each value of a PDF's table must stand under its own heading, and a cited row must carry its header."""

import io

import pytest

from reread.documents import read_documents
from reread.documents.passages import Passages
from tests.documents.samples import headers, page_text, pdf, pdf_words


def table(*rows):
    """Each row maps the x positions of its cells to their text."""
    return pdf_words(*((x, 180 - 15 * y, text) for y, row in enumerate(rows) for x, text in row.items()))


HEADER = {20: "Item", 100: "Paid", 200: "Owed"}


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([HEADER, {20: "Rope", 100: "75"}], ["Item|Paid|Owed", "Rope|75|"]),
        ([HEADER, {20: "Rope", 200: "75"}], ["Item|Paid|Owed", "Rope||75"]),
        # A spreadsheet aligns headings left and numbers right.
        (
            [HEADER, {20: "Tar", 183: "10"}, {20: "Rope", 283: "75"}],
            ["Item|Paid|Owed", "Tar|10|", "Rope||75"],
        ),
        ([HEADER, {20: "Rope", 200: "$", 283: "75"}], ["Item|Paid|Owed", "Rope||$ 75"]),
        (
            [HEADER, *[{20: "Tar"}] * 5, {20: "Rope", 200: "75"}],
            ["Item|Paid|Owed", *["Tar||"] * 5, "Rope||75"],
        ),
        (
            [{20: "Item sold", 74: "Paid", 104: "Owed"}, {20: "Old rope", 104: "75"}],
            ["Item sold|Paid|Owed", "Old rope||75"],
        ),
        (
            [
                {135: "2023", 240: "2024"},
                {20: "Item", 80: "In", 150: "Out", 220: "In", 290: "Out"},
                {20: "Tar", 133: "10", 343: "40"},
            ],
            ["Item|2023 In|2023 Out|2024 In|2024 Out", "Tar|10|||40"],
        ),
    ],
    ids=["paid", "owed", "aligned", "currency", "sparse", "tight", "spanning"],
)
def test_a_cell_stays_in_its_column(tmp_path, rows, expected):
    lines = page_text(tmp_path, table(*rows)).splitlines()
    assert ["|".join(cell.strip() for cell in line[1:-1].split("|")) for line in lines] == expected


@pytest.mark.parametrize(("x", "row"), [(100, "| Rope | 75 |  |"), (200, "| Rope |  | 75 |")])
def test_a_table_keeps_its_columns_and_its_header_on_later_pages(x, row):
    first = table(HEADER, {20: "Coal", 100: "10", 200: "20"})
    middle = table({20: "Tar", 100: "1", 200: "2"}, {20: "Oil", 100: "3", 200: "4"})
    found = headers(pdf(first, middle, table({20: "Rope", x: "75"})), "a.pdf")
    assert found["| Oil | 3 | 4 |"] == found[row] == "| Item | Paid | Owed |"


def test_a_running_head_and_a_new_table_do_not_continue_the_last_one():
    head, row = {20: "Annual report", 200: "7"}, {20: "Coal", 100: "10", 200: "20"}
    first = table(head, {}, {}, {}, {}, HEADER, row)
    second = table(
        head | {20: "Annual accounts"},
        {},
        {},
        {},
        {},
        {20: "City", 100: "Size", 200: "Age"},
        row | {20: "Rome"},
    )
    found = headers(pdf(first, second), "a.pdf")
    assert found["| Rome | 10 | 20 |"] == "Annual accounts 7\n| City | Size | Age |"
    assert not any(quote.startswith("| Annual") for quote in found)


def test_columns_of_prose_that_were_drawn_by_row_are_read_in_turn(tmp_path):
    left = ["The board met on Monday and", "agreed to sell the old mill to", "the town for a small sum."]
    right = ["Nobody from the bank came,", "so the loan was left for the", "meeting that follows in May."]
    content = table(*({10: one, 210: other} for one, other in zip(left, right, strict=True)))
    assert page_text(tmp_path, content).splitlines() == left + right


def small(*rows):
    """A table in small print, of up to 20 rows."""
    placed = ((x, 190 - 9 * y, text) for y, row in enumerate(rows) for x, text in row.items())
    return pdf_words(*placed, size=7)


def cells(text):
    return ["|".join(cell.strip() for cell in line.strip("|").split("|")) for line in text.splitlines()]


TITLE = [{140: "STATEMENTS OF CASH FLOWS"}, {170: r"\(in millions\)"}]
YEARS = [{280: "March 31,", 340: "March 31,"}, {288: "2043", 348: "2042"}]
EARNINGS = {10: "Net earnings", 265: "$", 295: "2,814", 325: "$", 355: "2,377"}
CAPTION = "STATEMENTS OF CASH FLOWS\n(in millions)\n"
HEADINGS = "|  | March 31, 2043 | March 31, 2042 |"


def test_a_cited_row_has_its_title_unit_and_years():
    statement = small(
        {10: "The board met in May. It paid nothing."}, *TITLE, *YEARS, {10: "Operating"}, EARNINGS
    )
    found = headers(pdf(statement), "a.pdf")
    assert found["| Net earnings | $ 2,814 | $ 2,377 |"] == CAPTION + HEADINGS


def test_any_run_of_rows_is_shown_with_its_title_unit_and_years():
    later = small(
        {10: "Contents"}, {10: "Moorings", 305: "58", 361: "143"}, {10: "Fuel", 305: "64", 365: "29"}
    )
    data = pdf(small(*TITLE, *YEARS, EARNINGS), later)
    passages = Passages(read_documents([io.BytesIO(data)], print))
    rows = [passage.number for passage in passages if any(word in passage.quote for word in ("Net", "Fuel"))]
    for last in rows:
        for first in range(1, last + 1):
            shown = passages.render(range(first, last + 1))
            assert all(line in shown for line in (CAPTION + HEADINGS).splitlines()), shown
    assert passages.numbered_text.count("(in millions)") == 1


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (
            ["Purchases of quays, net of", "Harbour grants"],
            ["Purchases of quays, net of Harbour grants|58|143"],
        ),
        (["Purchases of vessels", "and quays"], ["Purchases of vessels and quays|58|143"]),
        (["Investing activities", "Moorings"], ["Investing activities||", "Moorings|58|143"]),
        (["Changes in:", "stocks"], ["Changes in:||", "stocks|58|143"]),
    ],
)
def test_a_wrapped_label_stays_with_its_figures_but_a_group_heading_does_not(tmp_path, lines, expected):
    rows = small(*YEARS, EARNINGS, {10: lines[0]}, {14: lines[1], 305: "58", 361: "143"})
    assert cells(page_text(tmp_path, rows))[2:] == expected


def test_a_label_that_goes_on_below_its_figures_stays_with_them(tmp_path):
    rows = small(*YEARS, EARNINGS, {10: "Sale of old", 305: "58", 361: "143"}, {14: "moorings"})
    assert cells(page_text(tmp_path, rows))[2:] == ["Sale of old moorings|58|143"]


def test_a_row_of_figures_is_never_a_header():
    found = headers(pdf(small(EARNINGS, {10: "Fuel", 305: "64", 365: "29"})), "a.pdf")
    assert found == {"| Net earnings | $ 2,814 | $ 2,377 |": "", "| Fuel | 64 | 29 |": ""}


def test_new_headings_start_a_new_table():
    rows = small(
        *YEARS, EARNINGS, {}, {10: "Fleet", 295: "Boats", 355: "Crew"}, {10: "Isles", 305: "6", 365: "29"}
    )
    assert headers(pdf(rows), "a.pdf")["| Isles | 6 | 29 |"] == "| Fleet | Boats | Crew |"


@pytest.mark.parametrize("order", ["columns", "reversed", "signs last"])
def test_the_order_of_drawing_does_not_matter(tmp_path, order):
    rows = [*TITLE, *YEARS, EARNINGS, {10: "Moorings", 361: "143"}, {10: "Fuel", 305: "64", 365: "29"}]
    placed = [(x, 190 - 9 * y, text) for y, row in enumerate(rows) for x, text in row.items()]
    key = {
        "columns": lambda each: (each[0] > 260) + (each[0] > 320),
        "reversed": lambda each: each[1],
        "signs last": lambda each: (-each[1], each[0] + 40 * (each[2] == "$")),
    }[order]
    assert page_text(tmp_path, pdf_words(*sorted(placed, key=key), size=7)) == page_text(
        tmp_path, small(*rows)
    )


def test_the_rule_under_a_heading_shows_which_columns_it_spans(tmp_path):
    rows = small(
        {105: "2042", 255: "2043"},
        {10: "Port", 100: "Total", 200: "Opened", 250: "Closed", 300: "Left"},
        {10: "Arle", 110: "9", 210: "2", 260: "1", 305: "10"},
    )
    text = page_text(tmp_path, rows + "95 187 35 0.5 re f 195 187 60 0.5 re f 255 187 65 0.5 re f")
    assert cells(text)[0] == "Port|2042 Total|2043 Opened|2043 Closed|2043 Left"


def test_figures_that_are_only_a_space_apart_are_separate_cells(tmp_path):
    rows = small(
        {10: "Seed", 102: "clay", 121: "loam", 141: "peat", 200: "Days"},
        {10: "Arle", 100: "0.412 0.577 0.630", 205: "61"},
        {10: "Bram", 100: "0.398 0.561 0.684", 205: "74"},
    )
    expected = ["Seed|clay|loam|peat|Days", "Arle|0.412|0.577|0.630|61", "Bram|0.398|0.561|0.684|74"]
    assert cells(page_text(tmp_path, rows)) == expected


def test_a_space_between_thousands_does_not_cut_a_figure(tmp_path):
    rows = small({10: "Port", 100: "Tonnes"}, {10: "Arle", 100: "1 412 577"}, {10: "Bram", 100: "2 398 561"})
    assert cells(page_text(tmp_path, rows)) == ["Port|Tonnes", "Arle|1 412 577", "Bram|2 398 561"]


@pytest.mark.parametrize("matrix", ["0 1 -1 0", "0.7 0.7 -0.7 0.7"], ids=["upright", "slanted"])
def test_a_tick_stands_under_its_turned_heading(tmp_path, matrix):
    names = ["Warden", "Pilot", "Deck hand", "Diver"]
    turned = "".join(
        f"BT /F 7 Tf {matrix} {205 + 11 * at} 150 Tm ({name}) Tj ET " for at, name in enumerate(names)
    )
    rows = [{10: "Open the lock gates", 200: "X", 211: "X"}, {10: "Inspect the old culvert", 233: "X"}]
    content = (
        pdf_words((10, 150, "Action"), size=7)
        + turned
        + small(*[{}] * 6, *rows, {10: "Sign for the fuel", 222: "X"})
    )
    assert cells(page_text(tmp_path, content)) == [
        "Action|Warden|Pilot|Deck hand|Diver",
        "Open the lock gates|X|X||",
        "Inspect the old culvert||||X",
        "Sign for the fuel|||X|",
    ]


BOATS = [
    {10: "Boat", 60: "Seats", 110: "Fee", 250: "Hut", 300: "Beds"},
    {10: "Heron", 60: "4", 110: "18", 250: "Alder", 300: "3"},
    {10: "Otter", 60: "6", 110: "26", 250: "Birch", 300: "5"},
]


@pytest.mark.parametrize(
    ("titles", "frames"),
    [({10: "Boats for hire", 250: "Huts to let"}, ""), ({}, "5 179 130 0.5 re f 245 179 80 0.5 re f")],
)
def test_tables_side_by_side_stay_apart(titles, frames):
    found = headers(pdf(small(titles, *BOATS) + frames), "a.pdf")
    assert found["| Otter | 6 | 26 |"] == "Boats for hire\n" * bool(titles) + "| Boat | Seats | Fee |"
    assert found["| Birch | 5 |"] == "Huts to let\n" * bool(titles) + "| Hut | Beds |"


def test_a_wide_gap_alone_does_not_cut_a_table(tmp_path):
    assert cells(page_text(tmp_path, small(*BOATS)))[2] == "Otter|6|26|Birch|5"


def test_the_shading_of_cells_is_no_tick_box(tmp_path):
    shading = "q 0.8 0.9 1 rg 254 170 9 9 re f 256 172 4 4 re f Q "
    assert "☒" not in page_text(tmp_path, shading + small(*YEARS, EARNINGS))


@pytest.mark.parametrize("leader", ["." * 40, " ." * 20])
def test_dots_that_lead_to_a_figure_are_left_out(tmp_path, leader):
    rows = small({113: "2043", 160: "2042"}, {10: f"Fuel{leader}..... 1,200", 160: "1,100"})
    assert cells(page_text(tmp_path, rows)) == ["|2043|2042", "Fuel|1,200|1,100"]


def test_prose_with_a_few_words_in_the_margin_is_no_table(tmp_path):
    entry = [
        {10: "int count_the_boats in the harbour", 300: "[Function]"},
        *[{10: "It counts them all."}] * 3,
    ]
    assert "|" not in page_text(tmp_path, small(*entry, *entry))


@pytest.mark.parametrize("pitch", [9, 18])
@pytest.mark.parametrize("place", [0, 1])
@pytest.mark.parametrize("words", [("Status", "Open", "Shut"), ("Founded", "1995", "2001")])
@pytest.mark.parametrize("headings", [("Port", "Arle", "Bram"), ("", "2043", "2042")])
def test_values_that_are_words_or_years_are_no_headings(tmp_path, headings, words, place, pitch):
    rows = [("Boats", "12", "14"), ("Crew", "30", "41")]
    rows = [headings, *rows[:place], words, *rows[place:]]
    placed = [
        (10 + 100 * x, 190 - pitch * y, cell) for y, row in enumerate(rows) for x, cell in enumerate(row)
    ]
    assert cells(page_text(tmp_path, pdf_words(*placed, size=7))) == ["|".join(row) for row in rows]
