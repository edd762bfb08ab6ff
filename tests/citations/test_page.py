"""What the page holds. `test_page_in_browser.py` has what it does."""

import gzip
import io
import json
import re
from dataclasses import replace

import pypdfium2
import pytest
from lxml import html
from openpyxl import Workbook

import reread
from reread.asking.sharing import page_of, write_page
from reread.citations.page.paths import ShortPaths
from tests.documents.samples import pdf, pdf_text, saved, zipped
from tests.helpers import ROOT, run_cli
from tests.provider import Turn
from tests.sweeping import QUESTION, log, reader

RENT = "The rent is $1,200.50 a month."
LEASE = pdf(pdf_text("Ann lets the flat to Bo."), pdf_text(RENT))


@pytest.fixture
def lease(tmp_path):
    (path := tmp_path / "Lee, Ann" / "My Deals" / "lease.pdf").parent.mkdir(parents=True)
    path.write_bytes(LEASE)
    return path


@pytest.fixture
def ask(provider):
    def ask(answer, files=(), question="What is the rent?", **settings):
        provider.script = answer
        return reread.ask(question, files=files, **provider.settings(), **{"cite": True, **settings})

    return ask


def texts(page, path):
    return [" ".join(each.text_content().split()) for each in html.fromstring(page).xpath(path)]


def named(data, name):
    (file := io.BytesIO(data)).name = name
    return file


def test_the_command_writes_only_the_cited_page_and_prints_as_before(provider, lease, tmp_path):
    provider.script, out = "It is $1,200.50 [#2].", tmp_path / "new" / "answer.html"
    command = ["ask", lease, "-q", "Rent?", "-q", "And monthly?", "--cite", *provider.flags()]
    done = run_cli(*command, "--html", out)
    assert (done.returncode, done.stdout) == (0, run_cli(*command).stdout)
    page = out.read_text("utf-8")
    assert texts(page, "//h2") == ["Rent?", "And monthly?"]
    assert texts(page, "//mark") == [RENT] * 2
    assert page.count("<image") == 1 and "lets the flat" not in page
    assert out.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("target", [".", "-", "lease.pdf/a.html", "lease.pdf", "notes.html", "x" * 300])
def test_a_bad_path_is_refused_before_any_call(provider, lease, target):
    (notes := lease.with_name("notes.html")).write_text("<p>Notes</p>")
    done = run_cli("ask", "notes.html", "-q", "Rent?", "--html", target, *provider.flags(), cwd=lease.parent)
    assert (done.returncode, provider.count) == (2, 0) and "Give another path" in done.stderr
    assert (lease.read_bytes(), notes.read_text()) == (LEASE, "<p>Notes</p>")


def test_a_page_that_fails_loses_neither_the_answer_nor_its_calls(provider, lease, tmp_path):
    out = tmp_path / "answer.html"
    provider.script = lambda *_: out.mkdir(exist_ok=True) or "Much."
    command = ["ask", lease, "-q", "Rent?", *provider.flags(), "--html"]
    done, paid = run_cli(*command, out), provider.count
    assert (done.returncode, done.stdout) == (1, "Much.\n") and "was not written" in done.stderr
    assert run_cli(*command, tmp_path / "other.html").returncode == 0 and provider.count == paid


def test_a_fault_in_drawing_keeps_the_last_page(tmp_path):
    (out := tmp_path / "answer.html").write_text("earlier")
    with pytest.raises(reread.RereadError, match="was not written"):
        write_page(out, [None])
    assert out.read_text() == "earlier"


def test_a_file_that_changed_or_went_is_not_pictured(ask, lease):
    result = ask("Much [#2].", lease)
    for spoil in (lambda: lease.write_bytes(LEASE.replace(b"1,200", b"9,900")), lease.unlink):
        spoil()
        page = result.to_html()
        assert "<image" not in page and "changed or gone" in page and texts(page, "//mark") == [RENT]


def test_a_file_is_found_after_the_folder_changes_and_a_stream_is_kept(ask, lease, monkeypatch):
    monkeypatch.chdir(lease.parent)
    results = [ask("Much [#2].", source) for source in ("lease.pdf", io.BytesIO(LEASE))]
    monkeypatch.chdir(ROOT)
    assert all("<polygon" in result.to_html() for result in results)


@pytest.mark.parametrize("name", ["a.zip", "a.pdf.gz", "outer.pdf"])
def test_a_pdf_inside_another_file_is_shown_as_text(ask, name):
    outer = pypdfium2.PdfDocument(pdf(pdf_text("Cover"), pdf_text("Another page two")))
    outer.new_attachment("lease.pdf").set_data(LEASE)
    data = {
        "a.zip": zipped({"lease.pdf": LEASE}),
        "a.pdf.gz": gzip.compress(LEASE, 0),
        "outer.pdf": saved(outer),
    }
    page = ask(RENT, named(data[name], name)).to_html()
    assert "<image" not in page and "not pictured" in page and texts(page, "//mark") == [RENT]


def test_only_the_text_around_a_source_is_kept(ask):
    context = "".join(f"Sentence {number} is about nothing.\n\n" for number in range(400))
    page = ask(RENT, context=f"{context}{RENT}\n\n{context.replace('Sentence', 'Later')}").to_html()
    assert "Sentence 399 " in page and "Later 0 " in page
    assert "Sentence 380 " not in page and "Later 20 " not in page


def sheet():
    book = Workbook()
    for row in [["Item", "Note", "Cost"], *([f"item{n}", "a|b", 100 + n] for n in range(2, 12))]:
        book.active.append(row)
    return saved(book)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.xlsx", sheet()),
        (
            "a.csv",
            b"Item;Note;Cost\r\n" + b"".join(b'item%d;"a|b";%d\r\n' % (n, 100 + n) for n in range(2, 12)),
        ),
        (
            "a.tsv",
            b"Item\tNote\tCost\n" + b"".join(b"item%d\ta|b\t%d\n" % (n, 100 + n) for n in range(2, 12)),
        ),
    ],
    ids=["sheet", "csv", "tsv"],
)
def test_rows_stand_under_their_headings(ask, name, data):
    page = html.fromstring(ask("item7 cost 107.", named(data, name), "What did item7 cost?").to_html())
    rows = [
        (row.get("class"), [cell.text_content() for cell in row]) for row in page.xpath("//figure[1]//tr")
    ]
    assert rows == [
        ("heading", ["", "Item", "Note", "Cost"]),
        *(("cited" if n == 7 else "near", [str(n), f"item{n}", "a|b", str(100 + n)]) for n in range(5, 10)),
    ]


def test_an_empty_first_cell_keeps_the_columns(ask):
    data = b"Group\tItem\tCost\nfuel\toil\t15\n\twicks\t207\n"
    page = ask("The wicks cost 207.", named(data, "a.tsv"), "Wicks?").to_html()
    assert texts(page, "//tr[@class='cited']/td") == ["3", "", "wicks", "207"]


def test_each_check_has_a_sign_and_words(ask):
    answer = (
        "The rent is $1,200.50 [#1]. So 1,200.50 + 1,200.50 = 2,401. And 1,200.50 * 3 = 3,700. Tax is $777."
    )
    page = ask(answer, context=RENT).to_html()
    checks = texts(page, "//ul[@class='checks']/li")
    assert checks[0] == "$1,200.50 ✓ found in a source 1" and "2,401 = computed 1" in checks
    assert checks[-2].startswith("3,700 ✗ wrong 1 the calculation gives")
    assert set(html.fromstring(page).xpath("//@data-sign")) == {*"✓=✗?"}
    assert checks[-1] == "$777 ? not found in the sources"


def test_markdown_reads_well_and_adds_nothing_of_its_own(ask):
    answer = (
        '**Rent** is 2*3*4 [#1]\n\n- `a[1]` \ue0000\ue001\n\n| a |\n|--:|\n| b |\n\n```x"y\n<i>\n```\n'
        "[link](http://a.test) ![i](http://a.test/i) <http://a.test> <img src=x> &lt;\n\n[x]: http://a.test"
    )
    (shown,) = html.fromstring(ask(answer, context=RENT).to_html()).find_class("answer")
    tags = {each.tag for each in shown.iterdescendants()} - {"thead", "tbody", "tr", "th", "td", "sup"}
    assert tags == {"p", "strong", "a", "ul", "li", "code", "table", "pre"}
    assert {link[0] for link in shown.xpath(".//@href")} == {"#"} and not shown.xpath(".//@style")
    for words in ("2*3*4", "a[1] \ue0000\ue001", "<i>", "[link](http://a.test)", "<img src=x> &lt;", "[x]: "):
        assert words in shown.text_content()


def test_brackets_are_no_markers_unless_the_model_was_asked_to_cite(ask):
    page = ask("The rent is monthly [1].", context=RENT, cite=False).to_html()
    assert texts(page, "//div[@class='answer']") == ["The rent is monthly [1]."]
    assert texts(page, "//mark") == [RENT]


@pytest.mark.parametrize("flags", [[], ["--each"], ["--strategy", "search"], ["another"]])
def test_no_folder_is_named(provider, lease, tmp_path, flags):
    lease.with_name("broken.pdf").write_bytes(b"%PDF-1.4 broken")
    lease.with_name("mail.zip").write_bytes(zipped({"a.txt": "Hello.", "b.pdf": b"%PDF-1.4 broken"}))
    (other := lease.parent.parent / "lease.pdf").write_bytes(LEASE.replace(b"Ann", b"Eve"))
    provider.script = f"{RENT} See {other}." if flags == ["another"] else RENT
    arguments = [other] if flags == ["another"] else flags
    run_cli("ask", lease.parent, *arguments, "-q", "Rent?", "--html", tmp_path / "a.html", *provider.flags())
    page = (tmp_path / "a.html").read_text("utf-8")
    assert "broken.pdf is damaged" in page and "part of the input was not read" in page.lower()
    assert tmp_path.name not in page and not re.search("Lee, Ann/My|/My Deals|pytest", page)
    assert ("Ann/lease.pdf" in page) == (flags == ["another"])


@pytest.mark.parametrize(
    ("message", "short"),
    [
        (r"In C:\Users\Ann Lee\a.pdf, page 2", "In a.pdf, page 2"),
        ("In ../secret/deals, skipped 1", "In deals, skipped 1"),
        ("local:/home/ann/My Models/m.gguf", "local:m.gguf"),
        ("/var/cache/x is full. See /etc/y, or and/or 3 / 4.", "x is full. See y, or and/or 3 / 4."),
        ("No reply from http://a.test/v1/chat.", "No reply from http://a.test/v1/chat."),
    ],
)
def test_a_message_loses_the_folders_of_any_path(message, short):
    assert ShortPaths([], []).in_message(message) == short


def test_a_query_shows_its_sql_and_rows(ask):
    sql = "SELECT supplier, sum(cost) AS total FROM supplies WHERE cost < 2000 GROUP BY 1 ORDER BY 1"
    result = ask(f"```sql\n{sql}\n```", ROOT / "examples/supplies.csv", "Cost by supplier?", strategy="query")
    page = result.to_html()
    assert texts(page, "//details/pre") == [sql] and str(ROOT) not in page
    assert texts(page, "//details//td") == ["Harbour Stores", "1594.75", "Northern Works", "310.0"]
    assert texts(page, "//ul[@class='checks']/li")[0].startswith("1594.75 = computed")
    assert texts(page, "//tr[@class='cited']/td")[2] == "Lamp oil"


def test_a_search_shows_what_it_sought_and_how_much_it_read(ask):
    def script(request, sample):
        return Turn('{"searches": ["monthly rent"]}', "Hm.") if '"searches"' in request.text else RENT

    context = "".join(f"Lamp {number} was trimmed on day {number}.\n\n" for number in range(4000)) + RENT
    result = ask(script, context=context, strategy="search")
    page, coverage = result.to_html(), result.coverage
    assert texts(page, "//q") == ["What is the rent?", "monthly rent"]
    assert f"read {coverage.read_tokens:,} of {coverage.total_tokens:,} tokens" in texts(page, "//main")[0]


def test_a_sweep_shows_its_question_and_its_segments(ask):
    result = ask(reader, question=QUESTION, context=log(300), strategy="sweep", segment_tokens=500)
    page = result.to_html()
    assert texts(page, "//h2") == [QUESTION] and texts(page, "//mark")
    assert f"of {result.coverage.segments} segments read" in texts(page, "//main")[0]


def test_a_conversation_is_a_source_too(provider):
    provider.script = RENT
    messages = [{"role": "user", "content": f"{RENT}\n\nIt is due on Monday.\n\nWhat is the rent?"}]
    page = reread.complete(messages, question="What is the rent?", **provider.settings()).to_html()
    assert texts(page, "//p[@class='excerpt']") == [f"{RENT} It is due on Monday."]


def test_a_restored_turn_is_pictured_only_where_its_words_still_stand(ask, lease):
    first = ask("Much [#2].", lease)
    restored = reread.Row(None, "Earlier?", replace(first, documents=()))
    page = page_of([restored, first], first.documents)
    assert texts(page, "//h2") == ["Earlier?", "What is the rent?"]
    assert page.count("<image") == 1 and page.count("as it is now") == 1
    lease.write_bytes(LEASE.replace(b"1,200", b"9,900"))
    for documents in (ask("Much.", lease).documents, ()):
        page = page_of([restored], documents)
        assert "<image" not in page and "has changed" in page and texts(page, "//mark") == [RENT]
        assert "My Deals" not in page


def test_the_question_and_the_documents_stay_out_of_the_results_value(ask):
    result = ask("Much.", context="A secret sum.")
    assert result == replace(result, question="", documents=())
    assert not re.search("secret|the rent", repr(result) + json.dumps(result.to_json()))
