import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reread.citations.answer import Typed, check_answer
from reread.citations.attribution import Sources
from reread.documents import Document
from reread.documents.document import Section
from reread.documents.passages import Passages

REPORT = Document(
    "report.md",
    """Statement of cash flows
| (Millions) | 2018 | 2017 |
| Net cash from operations | 6,439 | 6,240 |
| Purchases of equipment (capex) | (1,577) | (1,373) |
| Margin (%) | 22.4 | 24.3 |

Stock, in thousands of euros
|  | Year ended |  |
| --- | --- | --- |
|  | 2018 | 2017 |
| Inventories | 8,412 | 7,905 |

The rent is $1,200.50 a month, and notice takes twenty-one days.

The tenant shall not sublet the flat without written consent.
The landlord may inspect it on 4 March 2019.
""",
)


def check(answer, question="", document=REPORT, **more):
    return check_answer(answer, question, Sources.near([document], answer, question), **more)


def statuses(answer, *arguments, **more):
    return {each.text: each.status for each in check(answer, *arguments, **more).checks}


@pytest.mark.parametrize(
    "answer",
    [
        "Capex was $1,577 million in 2018.",
        "Capex was 1577.00 million.",
        "Capex was **$1.6 billion**, or $1.58bn.",
        "Capex was $1,577,000,000.",
        "Capex was about $1,600 million.",
        "Inventories were €8.4 million.",
        "Inventories: 8,4 Mio.",
        "The margin was 22.4%.",
        "The rent is $1200.5.",
        "Notice takes 21 days.",
        "The landlord may inspect on March 4, 2019.",
        "Capex was 1,577 million in 2018 and 1,373 million in 2017.",
        "In 2018 capex was up from 1,373 million.",
        'It says "the tenant shall not sublet the flat."',
        "It says “The tenant shall not … without written consent”.",
        "> without written consent. The landlord may inspect it",
    ],
)
def test_what_a_source_has_is_found(answer):
    checked = check(answer)
    assert {each.status for each in checked.checks} == {"found"} and not checked.warnings
    assert all(each.sources for each in checked.checks)


@pytest.mark.parametrize(
    ("answer", "result"),
    [
        ("6,439 - 1,577 = $4,862 million", "$4,862 million"),
        ("$6,439 million (operations) − $1,577 million (capex) = $4.86 billion", "$4.86 billion"),
        ("(1,577 - 1,373) / 1,373 × 100 = 204 / 1,373 × 100 ≈ 14.9%", "14.9%"),
        (r"$$\frac{1,577 - 1,373}{1,373} \times 100 = 14.86\%$$", r"14.86\%"),
        ("- (6,439 + 6,240) / 2 = 6,339.5 million", "6,339.5 million"),
        ("1,373 - 1,577 = -204 million", "204 million"),
        ("(6,439 / 6,240)^(1/2) - 1 = 1.58%", "1.58%"),
        ("12 months × $1,200.50 = $14,406", "$14,406"),
        ("365 * (1,577 / 6,439) = 575,605 / 6,439 = 89.39", "89.39"),
        ("22.4% of 6,439 = 1,442.3 million", "1,442.3 million"),
        ("(22.4% - 24.3%) * 100 = -1.9%", "1.9%"),
        ("(0 - 1,577) / 1,577 = -100%", "100%"),
        ("365 * 1,577 / 6,439 = 89.39 days", "89.39"),
        ("8,412 / 1,000 = €8.412 million", "€8.412 million"),
        ("22.4% - 24.3% = -1.9 percentage points", "1.9 percentage points"),
        ("1,577 million + 8,412 thousand = 1,585.4 million", "1,585.4 million"),
        ("Capex rose by $204 million, from $1,373 million to $1,577 million.", "$204 million"),
        ("Capex rose 15%, from $1,373 million to $1,577 million.", "15%"),
        ("Capex rose 14.9%.", "14.9%"),
        ("Free cash is $4,862 million.\nThat is 6,439 - 1,577.", "$4,862 million"),
        ("Free cash = 6,439 - 1,577\n= 4,862 million", "4,862 million"),
    ],
)
def test_what_follows_from_found_figures_is_computed(answer, result):
    found = statuses(answer, "What were the cash flows and the inventories?")
    assert found[result] == "computed" and {*found.values()} <= {"found", "computed"}


@pytest.mark.parametrize(
    ("answer", "text", "right"),
    [
        ("6,439 - 1,577 = $4,962 million", "$4,962 million", "4,862 million"),
        ("6,439 - 1,577 = $4,862 billion", "$4,862 billion", "4,862 million"),
        ("Free cash = 6,439 - 1,577\n= 4,962 million", "4,962 million", "4,862 million"),
        ("(1,577 - 1,373) / 1,373 = 12.9%", "12.9%", "14.86%"),
        ("1,373 - 1,577 = 204 million", "204 million", "-204 million"),
        ("**$6,439** - **$1,577** = **$4,962 million**", "$4,962 million", "4,862 million"),
        ("£1,373 - £1,577 = £-304 million", "304 million", "-204 million"),
        ("(1,577 - 1,373) / 1,373 * 100 ≈ 12.9%", "12.9%", "14.86%"),
        ("(6,439 + 6,240) / 2 = 12,779 / 2 = 6,389.5 million", "6,389.5 million", "6,339.5 million"),
        ("Capex was $1,577 billion.", "$1,577 billion", "1,577 million"),
        ("Inventories were €8.4 billion.", "€8.4 billion", "8,412 thousand"),
        ("The rent is $1,200.50 million.", "$1,200.50 million", "1,200.5"),
        ("FY2018 capex was $1,373 million.", "$1,373 million", "1,577 million under 2018"),
        ("Inventories were 7,905 thousand in 2018 and 8,412 thousand in 2017.", "7,905 thousand", "8,412"),
    ],
)
def test_a_wrong_figure_is_named_with_the_right_value(answer, text, right):
    checked = check(answer, "What were the cash flows?")
    assert {each.text: each.status for each in checked.checks}[text] == "wrong"
    assert text in checked.warnings[0] and right in checked.warnings[0]


@pytest.mark.parametrize(
    ("answer", "text", "nearest"),
    [
        ("FY2018 capex was $1,757 billion.", "$1,757 billion", "1,577 million"),
        ("Bo's lease says 'pets aren't welcome here'.", "pets aren't welcome here", ""),
        ("The rent is $100.", "$100", ""),
        ("Notice takes 3 days.", "3", ""),
        ("The landlord may inspect it in 2021.", "2021", ""),
        ("6,439 - 1,677 = 4,762 million", "4,762 million", "rests on"),
        ('It says "pets are welcome in the flat".', "pets are welcome in the flat", ""),
        ('"The tenant shall sublet the flat"', "The tenant shall sublet the flat", "shall not sublet"),
    ],
)
def test_what_no_source_has_is_unsupported(answer, text, nearest):
    checked = check(answer, "What were the cash flows?")
    assert {each.text: each.status for each in checked.checks}[text] == "unsupported"
    assert any(text in warning and nearest in warning for warning in checked.warnings)


@pytest.mark.parametrize(
    "answer",
    [
        "1. Read line 53 of Table 1.\n2) Round to 2 decimal places.\nStep 3: see page 44 and Section 2.06.",
        "Divide by 365, and multiply the ratio by 100.",
        "For 3M's Q2 and its 10-K, see #77 at 10:45 on 2020-01-31, in v1.2.3.",
        "No, 9,999 is not there.",
        '```\nprint("three more words", 4711 * 3)\n```',
        'The "answer" is in `port 8080`.',
    ],
)
def test_what_states_no_amount_or_comes_from_the_question_raises_no_alarm(answer):
    assert not any(each.failed for each in check(answer, "Is 9,999 there for 3M?").checks)


@pytest.mark.parametrize(
    "answer", ["cash - 1,577 - 1,373 = 9 million", "6,439 - 1,577 = 2 × cost", "2018 - 2017 = 204"]
)
def test_a_calculation_with_words_for_terms_is_not_called_wrong(answer):
    assert "wrong" not in statuses(answer).values()


def test_a_figure_far_from_the_subject_is_not_found():
    filler = "\n\n".join(f"Clause {n} concerns the upkeep of common stairs." for n in range(300))
    document = Document("a.txt", f"The rent is $1,200.\n\n{filler}\n\nPaint cost $4,750.")
    checked = check("The rent is $4,750.", "What is the rent?", document)
    assert [each.status for each in checked.checks] == ["unsupported"]
    assert not any("Paint" in each.quote for each in checked.citations)


def test_a_figure_with_no_unit_is_shown_with_the_sources():
    checked = check("Inventories were €8,412.", "What were the inventories, in millions?")
    assert checked.checks[0].status == "found" and "8,412 thousand" in checked.warnings[0]
    assert not check("Inventories were €8,412.", "What were the inventories, in thousands?").warnings


def test_a_lone_figure_takes_its_year_from_the_question():
    assert statuses("$1,373 million", "What was capex in 2018?") == {"$1,373 million": "wrong"}
    assert statuses("$1,373 million", "What was capex in the year before 2018?") == {
        "$1,373 million": "found"
    }


def test_a_row_is_cited_with_its_title_unit_and_years():
    (citation,) = check("Inventories were €8.4 million.").citations
    assert citation.quote == "| Inventories | 8,412 | 7,905 |"
    assert citation.header == "Stock, in thousands of euros\n|  | Year ended |  |\n|  | 2018 | 2017 |"


def test_the_cells_of_a_csv_are_apart():
    sections = [Section(kind="rows", unit="line", header="name,rooms,rent")]
    document = Document("a.csv", 'name,rooms,rent\nAnn,12,345\nBo,3,"1,200"\n', sections=sections)
    found = statuses("Ann pays 345 for 12 rooms, and Bo pays $1,200.", "", document)
    assert found == {"345": "found", "12": "found", "$1,200": "found"}


@pytest.mark.parametrize(
    "source",
    [
        "Die Miete ist 1.200.000 Euro.",
        "Le loyer est de 1 200 000 euros.",
        "Rent: 12,00,000",
        "Amounts are in thousands.\n\nThe rent was 1.200 in all.",
    ],
)
def test_other_ways_to_write_a_figure_are_read(source):
    assert statuses("€1.2 million [#1]", "Rent, Miete, loyer?", Document("a.txt", source)) == {
        "€1.2 million": "found"
    }


def test_chinese_figures_and_quotations_are_checked():
    document = Document("a.txt", "公司全年收入为12,000万元。\n\n租客须提前三十天通知房东。")
    found = statuses(
        "收入为1.2亿元，不是12,000亿元。须提前30天，即“提前三十天通知”，而非“随时可以退租”。", "", document
    )
    assert [*found.values()] == ["found", "wrong", "found", "found", "unsupported"]


def test_a_source_that_is_no_passage_counts():
    assert statuses("There are 4,711 rows.", source_text="count\n4711") == {"4,711": "found"}


@pytest.mark.parametrize(
    "text",
    ["9^9^9^9^9 = 1", "1/0 = 5", "(" * 500 + "1+1" + ")" * 500, "9" * 5000, "1+" * 999, "2018 million"],
)
def test_arithmetic_is_bounded(text):
    assert "computed" not in statuses(text).values()


def test_each_field_has_its_own_sources_and_status():
    value = {
        "rent": 1200.5,
        "noticeDays": 60,
        "rule": "written consent",
        "owner": "Zed",
        "sublet": False,
        "pets": None,
    }
    answer = json.dumps(value)
    checked = check(answer, "What are the terms?", typed=Typed(0, len(answer)))
    quotes = {each.number: each.quote[:12] for each in checked.citations}
    assert {
        name: (each.status, [*map(quotes.get, each.sources)]) for name, each in checked.fields.items()
    } == {
        "rent": ("found", ["The rent is "]),
        "noticeDays": ("unsupported", []),
        "rule": ("found", ["The tenant s"]),
        "owner": ("unsupported", []),
        "sublet": (None, ["The tenant s"]),
        "pets": (None, []),
    }
    assert [(each.field, each.text) for each in checked.checks] == [("rent", "1200.5"), ("noticeDays", "60")]


@pytest.mark.parametrize(("label", "quotes"), [("Breach", ["The landlord"]), ("not_mentioned", [])])
def test_a_label_keeps_the_passages_that_the_model_listed_unless_it_says_that_there_are_none(label, quotes):
    answer, passages = json.dumps({"cash": label}), Passages([REPORT])
    typed = Typed(0, len(answer), json.dumps({"enum": [label]}), f"[{len(passages)}]")
    checked = check_answer(answer, "Is it allowed?", Sources(passages), typed, has_markers=True)
    assert [each.quote[:12] for each in checked.citations] == quotes and checked.fields["cash"].status is None


PIECES = [
    *'0019.,%$()+-*/=^ \n|"“”[]{}#`万٣²①',
    " million",
    "2018",
    "1,577",
    "capex ",
    r"\frac",
    "[#3]",
    "\ud800",
]
TEXTS = st.one_of(st.text(max_size=60), st.lists(st.sampled_from(PIECES), max_size=40).map("".join))


@settings(max_examples=200)
@given(TEXTS, TEXTS, TEXTS, st.booleans(), st.booleans())
def test_any_text_is_checked_unchanged_and_every_offset_gives_its_words(
    answer, question, more, is_typed, has_markers
):
    document = Document("a.md", f"{more}\n\n{REPORT.text}{answer[::2]}")
    answer = json.dumps({"a": [answer, 1577]}) if is_typed else answer
    typed = Typed(0, len(answer)) if is_typed else None
    checked = check_answer(answer, question, Sources(Passages([document])), typed, has_markers=has_markers)
    assert has_markers or checked.text == answer
    for citation in checked.citations:
        assert document.text[citation.start : citation.end] == citation.quote
    for each in checked.checks:
        assert checked.text[each.start : each.end] == each.text
        assert {*each.sources} <= {citation.number for citation in checked.citations}


@pytest.mark.parametrize(
    "marks",
    [" [1].", "[1][7].", ". [7]", " [1, 7].", " [^7].", ".\n\n[7] The report", ".\nSources: [7], [8]"],
)
def test_a_footnote_that_was_not_asked_for_is_no_figure(marks):
    checked = check(answer := f"Capex was $1,577 million{marks}")
    assert (checked.text, checked.warnings) == (answer, [])
    assert [each.text for each in checked.checks] == ["$1,577 million"]


@pytest.mark.parametrize(
    "answer", ["[77, 88]", "The margins were [77, 88].", "Margins: [77]", "Capex came to [9,041]."]
)
def test_figures_in_brackets_are_still_checked(answer):
    assert {*statuses(answer).values()} == {"unsupported"}


def test_a_quotation_keeps_its_own_footnote():
    document = Document("paper.txt", words := "Lamps burn less oil [7] in winter")
    assert statuses(f'It says "{words}".', "", document) == {words: "found"}
