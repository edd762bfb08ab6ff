"""A cited row must come whole, and under the header of its own table."""

import gzip

import openpyxl
import pytest

from tests.documents.samples import headers, places, saved


def as_csv(rows):
    return "".join(",".join(row) + "\r\n" for row in rows), "a.csv", ",".join


def as_xlsx(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append([cell or None for cell in row])
    return saved(book), "a.xlsx", lambda row: f"| {' | '.join(row)} |"


@pytest.mark.parametrize("save", [as_csv, as_xlsx])
@pytest.mark.parametrize(
    ("table", "header"),
    [
        (",Rent/Ann,1/Bo,2", ",Rent"),
        ("Item,Paid/Rope,1/,/City,2024/Bo,2", "City,2024"),
        ("Item,Paid/Rope,1/,/Sizes,/City,Size/Bo,2", "City,Size"),
        ("Item,Paid/Rope,1/,/Tar,3/Bo,2", "Item,Paid"),
        ("Costs,/,/Item,Paid/Bo,2", "Item,Paid"),
    ],
)
def test_a_row_has_the_header_of_its_table(save, table, header):
    rows = [row.split(",") for row in table.split("/")]
    data, name, written = save(rows)
    assert headers(data, name)[written(rows[-1])] == written(header.split(","))
    assert places(data, name, "Bo")[0].endswith(f" {len(rows)}")


def test_a_quoted_line_break_does_not_cut_a_record():
    header, records = '"Full\nname",Note', ['Ann,"one\n""two"""', 'Bo,5" pipe', 'Cy,6" pipe']
    assert headers("\n".join([header, *records]), "a.csv") == {header: ""} | dict.fromkeys(records, header)


def test_a_title_inside_a_table_is_not_its_header():
    page = "<table><tr><th colspan=3>Costs<tr><th>Item<th>Paid<th>Owed<tr><td>Rope<td><td>75</table>"
    assert list(headers(page, "a.html").values()) == ["", "", "| Item | Paid | Owed |"]


def test_a_rotated_log_is_cut_at_its_lines():
    assert len(headers(gzip.compress(b"started. it goes\nand failed. now\n"), "app.log.1.gz")) == 2


HEADINGS = ["| Valley | 2041 | 2041 | 2042 | 2042 |", "| Valley | Picked | Spoiled | Picked | Spoiled |"]
TWO_ROWS = "Results,,,,/Valley,2041,,2042,/,Picked,Spoiled,Picked,Spoiled/Harrow,1,2,3,4/,5,6,7,8"


def test_a_sheets_row_has_both_header_rows_and_the_value_of_its_merged_cell():
    book = openpyxl.Workbook()
    for row in TWO_ROWS.split("/"):
        book.active.append([cell or None for cell in row.split(",")])
    for cells in ("A1:E1", "A2:A3", "B2:C2", "D2:E2", "A4:A5"):
        book.active.merge_cells(cells)
    assert headers(saved(book), "a.xlsx")["| Harrow | 5 | 6 | 7 | 8 |"] == "\n".join(HEADINGS)


@pytest.mark.parametrize("save", [as_csv, as_xlsx])
@pytest.mark.parametrize(
    ("table", "count"),
    [
        ("Town,2041,,2042,/,Q1,Q2,Q1,Q2/Bo,1,2,3,4", 2),
        (",2041,,,/Town,Q1,Q2,Q3,Q4/Bo,1,2,3,4", 2),
        ("Sales,North,,South,/Town,Q1,Q2,Q1,Q2/Bo,1,2,3,4", 2),
        ("Item,Mass,Length/,kg,m/Bo,1,2", 2),
        ("Name,Paid,Signed/Ann,yes,yes/Bo,no,no", 1),
    ],
)
def test_a_header_of_two_rows_needs_no_merged_cells(save, table, count):
    rows = [row.split(",") for row in table.split("/")]
    data, name, written = save(rows)
    assert headers(data, name)[written(rows[-1])].splitlines() == list(map(written, rows[:count]))


def test_a_heading_over_several_columns_of_a_page_joins_those_below_it():
    page = "<table><tr><th rowspan=2>Valley<th colspan=2>2041<tr><th>Picked<th>Spoiled"
    page += "<tr><td rowspan=2>Harrow<td>1<td>2<tr><td>3<td>4</table>"
    assert headers(page, "a.html")["| Harrow | 3 | 4 |"] == "| Valley | 2041 Picked | 2041 Spoiled |"
