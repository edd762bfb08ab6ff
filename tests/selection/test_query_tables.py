"""What a query finds in tables: their values, the rows that are not data, and each row's place."""

import io
import json
from datetime import date, datetime, time
from decimal import Decimal

import duckdb
import openpyxl
import pytest

from reread.documents import Document
from reread.selection.query import loading
from reread.selection.query.tables import find_tables
from reread.selection.query.values import MACROS, choose_reading
from tests.selection.querying import database, places


@pytest.fixture(scope="module")
def read():
    db = duckdb.connect()
    db.execute(MACROS)

    def read(values, name="value", point=""):
        reading = choose_reading(db, name, values, point)
        rows = db.execute(f"SELECT {reading.sql} FROM (SELECT unnest(?) AS v)", [values]).fetchall()
        return reading, [float(v) if isinstance(v, Decimal) else v for (v,) in rows]

    return read


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1,577", "$20", "3", "4.5"], [1577, 20, 3, 4.5]),
        (
            ["$1,577.50", "(3)", "$(4)", "($5.25)", "$-6", "-$7", "−8", "9-", "+1"],
            [1577.5, -3, -4, -5.25, -6, -7, -8, -9, 1],
        ),
        (["1.577,50 €", "3,5", "1\u00a0200,25", "2.000"], [1577.5, 3.5, 1200.25, 2000]),
        (["12%", "7.5 %", "(1%)", "0"], [12, 7.5, -1, 0]),
        (["1'577.5", "12,34,567", ".5"], [1577.5, 1234567, 0.5]),
        (["1.5E+03", "-3e0", "2"], [1500, -3, 2]),
        (["08.16", "10.50"], [8.16, 10.5]),
        (["USD 12", "3 USD"], [12, 3]),
        (["120 ms", "5ms", "n/a", "-"], [120, 5, None, None]),
        (["1", "2", "3", "4", "5", "6", "about 4", "1,23,4"], [1, 2, 3, 4, 5, 6, None, None]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["31/01/2031", "03/04/2031", "2031-05-06"], [date(2031, 1, 31), date(2031, 4, 3), date(2031, 5, 6)]),
        (["1/31/31", "3/4/31"], [date(2031, 1, 31), date(2031, 3, 4)]),
        (["03.04.2031", "2031/04/03", "2031年4月3日"], [date(2031, 4, 3)] * 3),
        (["Sept. 3rd, 2031", "Wednesday, 3 September 2031", "03-Sep-31"], [date(2031, 9, 3)] * 3),
        (
            ["3/14/2031 2:05 PM", "2031-03-14T14:05:00", "14/Mar/2031:14:05:00"],
            [datetime(2031, 3, 14, 14, 5)] * 3,
        ),
        (["2031-03-14T14:05:00+01:00", "2031-03-14T13:05:00Z"], [datetime(2031, 3, 14, 14, 5)] * 2),
        (["9:30", "2:05 pm"], [time(9, 30), time(14, 5)]),
    ],
)
def test_values_are_read_as_people_write_them(read, values, expected):
    reading, found = read(values)
    assert (found, reading.doubt) == (expected, "")


@pytest.mark.parametrize(
    "values",
    [
        ["007", "12", "13"],
        ["1.2.3", "1.10.2"],
        ["3-1", "2-0"],
        ["1st", "2nd", "4th"],
        ["$5", "€6"],
        ["5k", "3M"],
        ["A1", "B2"],
        ["1" * 20, "2" * 20],
    ],
)
def test_ids_versions_scores_and_mixed_units_stay_text(read, values):
    reading, found = read(values)
    assert (reading.type, found) == ("TEXT", values)


def test_an_ambiguous_column_says_how_it_was_read_unless_its_table_settles_it(read):
    assert read(["03/04/2031"])[0].doubt == "is ambiguous: 03/04/2031 was read as 2031-03-04"
    assert read(["1.577", "2"])[0].doubt == "is ambiguous: 1.577 was read as 1.577"
    reading, found = read(["1.577", "2"], point=",")
    assert (found, reading.doubt) == ([1577, 2], "")


def test_a_number_is_a_time_only_in_a_column_that_says_so(read):
    assert read(["1931263500", "1931263500250"], "ts")[1] == [
        datetime(2031, 3, 14, 14, 5),
        datetime(2031, 3, 14, 14, 5, 0, 250_000),
    ]
    assert read(["47921"], "order_date")[1] == [date(2031, 3, 14)]
    assert read(["47921"], "amount")[1] == [47921]


HEADER, BODY = "Id,Region,Amount\n", '007,north,"1,577.50"\n008,south,20.25\n009,north,(3)\n'
TOTAL = "SELECT count(*), sum(amount), min(id) FROM sales"


@pytest.mark.parametrize(
    "text",
    [
        HEADER + BODY,
        "Sales in March\n\n" + HEADER + BODY + ",,\n\n",
        HEADER + ",,$\n" + BODY + "Total,,1594.75\nSource: the ledger\n",
        HEADER + BODY + ",,1594.75\n",
        HEADER + BODY + "Total,,9\n",
        HEADER
        + BODY.replace("009", "Subtotal so far,,1597.75\n" + HEADER + "009")
        + "Grand total,,1594.75\n",
        "Id;Region;Amount\r\n007;north;1.577,50\r\n008;south;20,25\r\n009;north;-3\r\n",
        f"```csv\n{HEADER}{BODY}```\n",
        HEADER + "００７,north,１，５７７．５０\n008,south,２０.２５\n009,north,－３\n",
    ],
)
def test_an_untidy_file_gives_the_clean_file_s_total(tmp_path, text):
    assert database(tmp_path, {"sales.csv": text}).run(TOTAL).result.rows == [[3, 1594.75, "007"]]


def test_a_company_called_total_is_data_and_a_total_is_named(tmp_path):
    text = "Firm,Land,Sales\nShell,UK,5\nTotal,France,9\nTotal Recall,US,1\nTotal,,15\n"
    finding = database(tmp_path, {"firms.csv": text}).run("SELECT sum(sales) FROM firms")
    assert finding.result.rows == [[15]]
    assert "1 row" in finding.notes[0] and "line 5: Total,,15" in finding.notes[0]


def test_a_rank_that_happens_to_add_up_makes_no_total(tmp_path):
    db = database(tmp_path, {"t.csv": "Rank,Firm,Sales\n1,Shell,50\n2,BP,40\n3,Total,30\n4,Eni,9\n"})
    assert db.run("SELECT sum(sales) FROM t").result.rows == [[129]]


def test_what_cannot_be_read_is_counted_and_named_where_it_matters(tmp_path):
    db = database(tmp_path, {"sales.csv": HEADER + BODY + "010,east,about 9\n"})
    total, count = db.run(TOTAL), db.run("SELECT count(*) FROM sales")
    assert (total.result.rows[0][:2], total.result.unparsed) == ([4, 1594.75], 1)
    assert total.notes == ["`amount` leaves out 1 value that could not be read, such as about 9."]
    assert count.notes == [] and db.run("SELECT max(amount_text) FROM sales").result.rows == [["about 9"]]

    shifted = database(tmp_path, {"sales.csv": HEADER + BODY + "010,east,1,200\n"}).run(TOTAL)
    assert shifted.result.unparsed == 1 and "line 5: 010,east,1,200" in shifted.notes[0]


def test_rows_past_the_sample_settle_a_reading(tmp_path):
    top = "day,other,amount,zip,late\n" + "03/04/2031,03/04/2031,1,12345,\n" * 1100
    db = database(tmp_path, {"t.csv": top + "13/04/2031,04/13/2031,0.125,01234,word\n"})
    finding = db.run("SELECT min(day), min(other), sum(amount), min(zip), min(late) FROM t")
    assert finding.result.rows == [["2031-04-03", "2031-03-04", 1100.125, "01234", "word"]]
    assert (finding.notes, finding.result.unparsed) == ([], 0)


@pytest.mark.parametrize("ending", ["", "short\n", "4,x,1,too many\n"])
def test_a_large_file_is_read_in_bulk_with_the_same_rows_and_places(tmp_path, monkeypatch, ending):
    files = {"t.csv": 'n,note,amount\n1,"two\nlines, quoted",5\n\n2, spaced ,6\n3,"a ""b""",7\n' + ending}
    sql = "SELECT * FROM t WHERE amount > 5"
    plain = database(tmp_path, files).run(sql)
    monkeypatch.setattr(loading, "_LARGE_CHARS", 10)
    assert database(tmp_path, files).run(sql) == plain
    assert plain.result.rows == [[2, "spaced", 6], [3, 'a "b"', 7]]
    assert places(plain) == ["t.csv, line 5", "t.csv, line 6"]


def test_a_large_file_that_needs_more_memory_gets_it(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "_LARGE_CHARS", 10)
    monkeypatch.setattr(loading, "_BULK_MEMORY", "4MB")
    assert database(tmp_path, {"sales.csv": HEADER + BODY}).run(TOTAL).result.rows == [[3, 1594.75, "007"]]


def test_files_with_the_same_columns_are_one_table_and_others_can_be_joined(tmp_path):
    files = {
        "sales-01.csv": HEADER + BODY,
        "sales-02.tsv": "amount\tid\tregion\n5\t010\tsouth\n",
        "areas.csv": "region,boss\nsouth,Ada\nnorth,Bo\n",
    }
    finding = database(tmp_path, files).run(
        "SELECT sum(amount), count(DISTINCT file) FROM sales s JOIN areas USING (region) WHERE boss = 'Ada'"
    )
    assert finding.result.rows == [[25.25, 2]]
    assert places(finding) == ["sales-01.csv, line 3", "sales-02.tsv, line 2"]


def test_a_file_with_no_header_keeps_its_first_row(tmp_path):
    assert database(tmp_path, {"t.csv": "a,5\nb,6\n"}).run("SELECT sum(column_2) FROM t").result.rows == [
        [11]
    ]


def test_a_sheet_gives_its_stored_values_also_from_the_cache(tmp_path):
    book, file = openpyxl.Workbook(), io.BytesIO()
    sheet = book.active
    sheet.title = "Costs"
    third = ["third", 100 / 3, 0.125, 7, date(2031, 4, 3)]
    for row in (["Costs of the year"], [], ["Item", "Cost", "Share", "Id", "Day"], third, third, [], third):
        sheet.append(row)
    for row in (4, 5, 7):
        for column, code in zip("BCD", ("$#,##0.00", "0%", "000"), strict=True):
            sheet[f"{column}{row}"].number_format = code
    book.save(file)
    for _ in range(2):
        db = database(tmp_path, {"b.xlsx": file.getvalue()})
        finding = db.run("SELECT sum(cost), sum(share), min(id), min(day) FROM costs")
        assert finding.result.rows == [[pytest.approx(100, abs=1e-9), 37.5, "007", "2031-04-03"]]
        assert places(finding) == [f"b.xlsx, sheet Costs, row {row}" for row in (4, 5, 7)]


RECORDS = [{"id": "01", "user": {"name": "Ada"}, "ms": 1.577}, {"id": "02", "ms": 2, "late": True}]


@pytest.mark.parametrize(
    "text", ["".join(f"{json.dumps(each)}\n" for each in RECORDS), json.dumps(RECORDS, indent=1)]
)
def test_json_records_are_rows(tmp_path, text):
    finding = database(tmp_path, {"t.json": text}).run("FROM t")
    assert finding.result.columns == ["id", "user_name", "ms", "late"]
    assert (finding.result.rows, finding.notes) == ([["01", "Ada", 1.577, None], ["02", None, 2, "true"]], [])


def test_a_broken_json_line_is_counted_and_the_next_is_read(tmp_path):
    text = '{"n": 1}\n{"n": 2, "cut\n{"n": 3, "long": "%s"}\nnot JSON\n{"n":\n{"n": 5}\n' % ("x" * 9000)
    result = database(tmp_path, {"t.jsonl": text}).run("SELECT sum(n) FROM t").result
    assert (result.rows, result.unparsed) == ([[9]], 3)


def test_the_tables_in_a_document_keep_their_captions(tmp_path):
    rows = "<tr><td>Rent</td><td>1,200.5</td></tr><tr><td>A | B</td><td>(200)</td></tr>"
    top = "<caption>In thousands</caption><tr><th>Item</th><th>Cost</th></tr>"
    page = f"<p>Some words.</p><table>{top}{rows}</table>"
    finding = database(tmp_path, {"t.html": page}).run("SELECT sum(cost), min(item) FROM t")
    assert finding.result.rows == [[1000.5, "A | B"]] and "In thousands" in finding.notes[0]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (f"Here is the export:\n\n```csv\n{HEADER}{BODY}```\n\nThanks.", [["id", "region", "amount"]]),
        (HEADER + BODY, [["id", "region", "amount"]]),
        ("Look:\n\n| a | b |\n|---|---|\n| x | 1 |\n", [["a", "b"]]),
        ("Well, it rained.\nStill, we went.\nLater, it stopped.\n", []),
        ("def f(a, b):\n    g(a, b)\n    h(a, b)\n", []),
    ],
)
def test_rows_are_found_in_text_of_no_known_format(text, columns):
    assert [[*table.parts[0].columns] for table in find_tables([Document("context", text)])] == columns
