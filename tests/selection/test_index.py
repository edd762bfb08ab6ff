"""Ranking by words: spellings, headings, named files, and the index's cache."""

import gc
import stat
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reread.documents import Document, cache, read_documents
from reread.documents import passages as passages_module
from reread.documents.passages import Passages
from reread.selection import index
from reread.selection.index import fuse, index_of
from reread.support.files import home

FILLER = [f"The mill wheel turned all through day {number}." for number in range(30)]


def notes(*paragraphs, name="notes.md"):
    return Document(name, "".join(f"## Note\n\n{text}\n\n" for text in paragraphs))


def found(query, *documents, limit=5):
    """The file and the text of each of the best sections."""
    passages = Passages(documents)
    sections = index_of(passages).search(query, limit)
    return [(passages[section.start].document.name, passages.text(section)) for section in sections]


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("2018", "Sales rose in FY2018."),
        ("FY2018", "Sales rose in 2018."),
        ("q2 2023", "See 2023Q2."),
        ("1577", "It cost $(1,577)."),
        ("1,577", "It cost 1577."),
        ("$1,234,567", "Es kostete 1.234.567 Euro."),
        ("250", "7,1001,250"),
        ("pool timeout", "Set POOL_TIMEOUT."),
        ("pool timeout", "Set poolTimeout."),
        ("POOL_TIMEOUT", "Set poolTimeout."),
        ("server", "Start HTTPServer."),
        ("youtube", "It is on YouTube."),
        ("JavaScript", "It needs javascript."),
        ("log in", "Use your login."),
        ("policies", "One policy applies."),
        ("cafe", "The Café shut."),
        ("résumé", "Send a resume."),
        ("Lodz", "She lives in Łódź."),
        ("Strasse", "Die Straße ist eng."),
        ("ΟΔΟΣ", "Η οδός είναι στενή."),
        ("еж", "Это Ёж."),
        ("profit", "The proﬁt fell."),
        ("2018", "２０１８年"),
        ("租金是多少？", "本合同约定每月租金为五千元。"),
        ("契約", "この契約書は有効です。"),
        ("サーバー", "新しいサーバーを買った。"),
        ("임대료", "월임대료는 오십만원입니다."),
        ("ค่าเช่า", "ผู้เช่าจ่ายค่าเช่าทุกเดือน"),
        ("किराया", "मासिक किराया पाँच हज़ार है।"),
        ("python", "我们用Python写程序。"),
        ("The Who", "The Who played."),
    ],
)
def test_a_word_is_found_however_it_is_spelt(query, text):
    assert text in found(query, notes(*FILLER, text))[0][1]


@pytest.mark.parametrize(
    ("query", "apart", "together"),
    [
        ("net sales", "Sales of net curtains.", "Net sales of curtains."),
        ("cost of sales", "Sales of cost books.", "Cost of sales books."),
        ("租金", "金色的出租车", "每个月的租金"),
    ],
)
def test_words_that_stand_together_count_more(query, apart, together):
    assert together in found(query, notes(*FILLER, apart, together))[0][1]


def test_a_heading_counts_for_every_section_under_it():
    long = "\n\n".join(FILLER * 3)
    text = f"# Rent\n\n{long}\n\nIt is 500 pounds.\n\n# Deposit\n\n{long}\n\nIt is 900 pounds.\n"
    assert "900" in found("How many pounds is the deposit?", Document("lease.md", text))[0][1]


def test_a_questions_own_words_do_not_outweigh_its_subject():
    document = notes(*FILLER, "How much did it? What did it?", "Rent is 500.", "Rent is due.")
    assert "Rent" in found("How much did it rent for?", document)[0][1]


@pytest.mark.parametrize(
    "query", ['"rent', "rent AND NOT", "body: rent*", "NEAR(rent", "^rent -", "rent\0\ud800", "rent " * 9999]
)
def test_a_query_is_only_text(query):
    assert "Rent" in found(query, notes(*FILLER, "Rent is 500."))[0][1]


@given(st.text(st.characters(exclude_categories=())), st.text(st.characters(exclude_categories=())))
def test_any_query_searches_any_text(query, text):
    assert all(words in text for _, words in found(query, Document(query, text), Document("empty", "")))


def test_a_query_that_shares_no_word_finds_nothing():
    assert found("zebra?", notes(*FILLER)) == found("?!", notes(*FILLER)) == []


def filing(name, company, year, mentions=1):
    revenue = [f"Revenue was {year % 100} million."] * mentions
    about = [f"{company} annual report for {year}.", f"{company} makes things.", f"{company} has staff."]
    return notes(*about, *FILLER * 2, "Earnings were flat in 2018 and 2022.", *revenue, name=name)


FOLDER = [
    filing("reports/3M_2018.md", "3M", 2018),
    filing("reports/3M_2022.md", "3M", 2022),
    filing("reports/BESTBUY_2018.md", "Best Buy", 2018, mentions=9),
    filing("reports/globex_2022_earnings.md", "Globex", 2022, mentions=9),
    filing("reports/scan-7.md", "Initech", 2019),
]


@pytest.mark.parametrize(
    ("query", "files"),
    [
        ("What was 3M's revenue in FY2022?", [1]),
        ("best buy revenue", [2]),
        ("Initech revenue", [4]),
        ("What was Initech's revenue in 2018?", [4]),
        ("What revenue does scan-7.md give?", [4]),
        ("Revenue in 2019", [4]),
        ("Compare 3M's revenue in 2018 and 2022", [0, 1]),
        ("Did Globex or Initech have more revenue?", [3, 4]),
    ],
)
def test_the_files_that_a_query_names_come_first(query, files):
    results = found(query, *FOLDER, limit=8 * len(files))
    assert {name for name, _ in results[: len(files)]} == {FOLDER[at].name for at in files}
    assert {name for name, text in results if "Revenue" in text} >= {FOLDER[at].name for at in files}


def test_a_common_word_in_a_files_name_does_not_rival_a_company():
    assert found("3M earnings in 2022", *FOLDER)[0][0] == "reports/3M_2022.md"


def test_a_named_file_does_not_hide_the_others():
    documents = notes(*FILLER * 2, name="lease.md"), notes(*FILLER, "The deposit is 900.", name="letter.md")
    assert [name for name, _ in found("The lease's deposit", *documents)] == ["lease.md", "letter.md"]


def test_short_files_are_found_by_name():
    invoices = [Document(f"bills/invoice-{number}.txt", "The total is due.") for number in range(1000, 1050)]
    names = [name for name, _ in found("Compare the totals of invoices 1042 and 1007", *invoices, limit=2)]
    assert sorted(names) == ["bills/invoice-1007.txt", "bills/invoice-1042.txt"]


def test_fusing_favours_what_several_rankings_hold():
    assert fuse([["a", "b", "c"], ["d", "c"], []]) == ["c", "a", "d", "b"]


@pytest.fixture
def search_file(tmp_path, monkeypatch):
    """Search a long file as a new process would. Return the best text, and what had to be made."""
    path, made = tmp_path / "long.md", []
    for module, name in (index, "_build"), (passages_module, "_offsets"):
        make = getattr(module, name)
        monkeypatch.setattr(
            module, name, lambda *given, make=make: made.append(make.__name__) or make(*given)
        )

    def search(fact=None):
        made.clear()
        if fact:
            path.write_text(notes(*FILLER * 70, fact).text)
        return found("rent", *read_documents([path], print))[0][1].split()[-1], sorted(made)

    return search


def entries():
    return sorted((home() / "readings").glob("*"))


def test_a_file_is_split_and_indexed_once_until_it_changes(search_file):
    assert search_file("Rent is 500") == ("500", ["_build", "_offsets"])
    assert search_file() == ("500", [])
    assert search_file("Rent is 600") == ("600", ["_build", "_offsets"])
    assert {stat.S_IMODE(path.stat().st_mode) for path in entries()} == {0o600}


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:-1] + b"?"])
def test_a_damaged_entry_is_made_again(search_file, damage):
    search_file("Rent is 500")
    for path in entries():
        path.write_bytes(damage(path.read_bytes()))
    assert search_file() == ("500", ["_build", "_offsets"])
    assert search_file() == ("500", [])


def test_a_cache_that_is_full_or_cannot_be_written_only_costs_time(search_file, monkeypatch, tmp_path):
    monkeypatch.setattr(cache, "MAX_BYTES", 1000)
    assert search_file("Rent is 500")[0] == "500"
    assert entries() == []
    monkeypatch.setenv("REREAD_HOME", str(tmp_path / "long.md" / "home"))
    assert search_file()[0] == "500"


def test_text_that_came_from_no_file_is_never_stored():
    assert found("rent", notes(*FILLER * 70, "Rent is 500"))
    assert entries() == []


def test_threads_share_one_index_that_goes_with_its_passages():
    passages = Passages([notes(*FILLER)])
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda each: index_of(each).search("wheel 7", 9), [passages] * 8))
    assert results == [results[0]] * 8
    assert index_of(passages).search("wheel 7", 3) == results[0][:3]
    alive = weakref.ref(passages)
    del passages
    gc.collect()
    assert alive() is None
