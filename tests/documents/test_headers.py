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
