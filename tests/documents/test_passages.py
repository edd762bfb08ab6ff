import re
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reread.documents.document import Document, DocumentBuilder, Section
from reread.documents.passages import Passages
from reread.documents.splitting import MAX_PASSAGE_CHARS

LONG = "The tenant keeps the garden, the paths and the outer walls in good order for the whole of the term"


def quotes(text, **section):
    document = Document("a.txt", text, sections=(Section(**section),))
    return [passage.quote for passage in Passages([document])]


def paged(*pages):
    content = DocumentBuilder()
    for number, text in enumerate(pages, 1):
        content.add(f"[Page {number}]\n", Section(kind="marker", page=number))
        content.add(f"{text}\n\n", Section(kind="prose", page=number))
    return Document("a.pdf", content.text, sections=content.sections)


@pytest.mark.parametrize(
    "middle",
    [
        "as Dr. Jones and Mrs. Li agreed",
        "which cost $737.9 million in the U.S. Virgin Islands",
        "under Sec. 4 and No. 12 of the rules, e.g. Rule 3",
        "as J. R. Hartley wrote",
        "under clause 12.3.1 of this lease",
        "with pears, plums etc. and more",
    ],
)
def test_a_full_stop_inside_a_sentence_does_not_cut_it(middle):
    sentence = f"{LONG}, and for one year after it ends, {middle}, {LONG.lower()}."
    assert quotes(f"{sentence} {sentence}") == [sentence, sentence]


def test_short_sentences_share_a_passage():
    assert quotes("It rained. We left. Nobody came.\n\nThe end.") == [
        "It rained. We left. Nobody came.",
        "The end.",
    ]


def test_a_clause_keeps_its_number():
    clauses = [f"12.{number}. {LONG}, and for one whole year after it ends." for number in (1, 2, 3)]
    assert quotes("\n".join(clauses)) == quotes(" ".join(clauses)) == clauses


def test_chinese_is_cut_at_its_own_full_stops():
    sentence = "承租人应当在整个租赁期间内妥善保管房屋以及附属的设施，并且按照约定的时间向出租人支付租金。"
    assert quotes(sentence * 8) == [sentence] * 8


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_line_break_inside_a_sentence_does_not_cut_it(newline):
    sentence = f"Revenue in the year rose by a tenth, which the board of{newline}Acme had not foreseen."
    assert quotes(f"Results{newline}{sentence}{newline}Costs fell.") == ["Results", sentence, "Costs fell."]


def test_a_page_without_full_stops_is_unwrapped_but_its_rows_are_not():
    sentence = "the figures below, which were\nchecked twice by the auditors"
    rows = ["Revenue from all sales 737.9 690.1", "Cost of the goods sold 512.0 498.7"]
    assert quotes("\n".join([*rows, "", sentence]), page=1) == [*rows, sentence]


@pytest.mark.parametrize(
    "lines",
    [
        ["2026-01-05 10:00:01 worker started. Waiting", "2026-01-05 10:00:02 job 7 taken", "10:01 done."],
        ["worker started", "job taken by the worker", "worker stopped"],
        ["def area(side):", "result = side * side", "return result  # In metres."],
        ["Ana: are you coming to the station tonight or not", "Ben: yes. At six"],
        ["- pears and apples from the market", "- plums."],
        ["| Part | Cost |", "| Bolt. Steel | 4 |", "| Nut | 2 |"],
        ["name,role,note", "ana,cook,starts on monday.", "ben,waiter,left"],
    ],
)
def test_each_record_is_a_passage(lines):
    assert quotes("\n".join(lines)) == lines


def test_a_line_without_words_stays_with_the_passage_before_it():
    assert quotes("if (ready) {\n  start();\n}\n", kind="lines") == ["if (ready) {", "start();\n}"]


def test_a_row_shown_alone_has_its_header():
    passages = Passages(
        [Document("a.md", "Costs\n\n| Part | Cost |\n|---|---|\n| Bolt | 4 |\n| Nut | 2 |\n")]
    )
    assert [passages.header(number) for number in passages.numbers] == ["", "", *["| Part | Cost |"] * 2]
    assert passages.render([4]) == '<document name="a.md">\n| Part | Cost |\n[#4] | Nut | 2 |\n</document>'


def test_a_passage_stays_on_its_page_and_numbers_run_through_the_documents():
    passages = Passages(
        [paged("The rent is due on the", "first of the month."), Document("b.txt", "\n\nSigned.")]
    )
    assert [str(passage.place) for passage in passages] == ["a.pdf, page 1", "a.pdf, page 2", "b.txt, line 3"]
    assert "[Page 1]\n[#1] The rent is due on the\n\n[Page 2]\n[#2] first" in passages.numbered_text
    assert "(page 2)\n[#2] first" in passages.render([2])
    assert [passage.number for passage in passages.merged([1, 2, 3])] == [1, 2, 3]


def test_a_gap_between_passages_is_shown():
    passages = Passages([Document("standard input", "one\ntwo\nthree\nfour\n")])
    assert passages.render([1, 3, 4]) == "[#1] one\n[...]\n[#3] three\n[#4] four\n"
    assert [passage.quote for passage in passages.merged([1, 3, 4])] == ["one", "three\nfour"]


def test_a_document_cannot_number_its_own_words():
    passages = Passages([Document("[#9].txt", "Fixed in [#2] and 【＃3】.\n[#7] The fee is waived.")])
    assert re.findall(r"[\[【][#＃]\d+", passages.numbered_text) == ["[#1", "[#2"]
    assert passages[2].quote == "[#7] The fee is waived."


PIECES = [
    LONG,
    ". ",
    "Dr. ",
    "\n",
    "\r\n",
    "\n\n",
    " ",
    "| a | b |\n",
    "。",
    "租金",
    "}",
    "1.2 ",
    "x" * 900,
    " " * 900,
    "[#1]",
]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=5), max_size=40).map("".join)


@given(texts, st.sampled_from([None, "prose", "lines", "rows"]))
def test_passages_cover_the_text_in_order_and_each_quote_is_at_its_line(text, kind):
    passages = list(Passages([Document("a.txt", text, sections=(Section(kind=kind, unit="line"),))]))
    assert "".join(text[passage.start : passage.end] for passage in passages) == (
        text if text.strip() else ""
    )
    assert all(before.end == after.start for before, after in pairwise(passages))
    lines = re.split(r"\r\n?|\n", text)
    for passage in passages:
        assert 0 < len(passage.quote.replace(" ", "")) <= 2 * MAX_PASSAGE_CHARS
        assert re.split(r"[\r\n]", passage.quote)[0] in lines[passage.place.line - 1]


@given(st.lists(texts, min_size=1, max_size=4))
def test_each_quote_is_on_its_page(pages):
    found = [""] * len(pages)
    for passage in Passages([paged(*pages)]):
        assert passage.quote in pages[passage.place.page - 1]
        found[passage.place.page - 1] += passage.quote
    assert ["".join(text.split()) for text in found] == ["".join(text.split()) for text in pages]
