import pytest

import reread
from reread.citations.answer import check_answer
from reread.citations.attribution import Sources
from reread.documents import Document
from reread.documents.passages import Passages

LINES = [
    "Ann Lee lets the flat in Mill Road to Bo Wu.",
    "The rent is $1,200 a month, and is due on the first day.",
    "The tenant must return the keys when the lease ends.",
    "Mara Voss was born in Oslo, and she directed Night Tide.",
    "Jon Berg was born in Lund, and he directed Low Water.",
    "Oslo is the capital of Norway.",
]
NOTES = Document("notes.txt", "\n\n".join(LINES))


def quotes(answer, question="", document=NOTES):
    checked = check_answer(answer, question, Sources.near([document], answer, question))
    assert checked.text == answer
    return [citation.quote for citation in checked.citations]


def marked(answer, question="", document=NOTES):
    checked = check_answer(answer, question, Sources(Passages([document])), has_markers=True)
    return checked.text, [citation.quote for citation in checked.citations], checked.warnings


@pytest.mark.parametrize(
    "lead", ["", "According to Trace 1, ", "According to line 53, ", "As Table 1 shows, "]
)
def test_a_sentence_with_no_marker_gets_its_source(lead):
    assert marked(f"{lead}the keys must be returned at the end of the lease.")[1:] == ([LINES[2]], [])


def test_each_sentence_gets_its_own_source():
    assert quotes("Bo Wu rents the flat from Ann Lee. He pays $1,200 a month.") == LINES[:2]


def test_a_one_word_answer_is_matched_with_its_question():
    assert quotes("Oslo", "Where was Mara Voss born?") == [LINES[3]]
    assert quotes("Oslo", "What is Norway's capital?") == [LINES[5]]
    assert quotes("Yes.", "Must the tenant return the keys?") == [LINES[2]]


def test_a_linked_answer_cites_each_link():
    question = "In which country was the director of Night Tide born?"
    assert quotes("Norway", question) == [LINES[5], LINES[3]]


def test_a_link_may_lead_to_a_tables_row():
    rows = ["| Flat | Rent |", "| Alder | 900 |", "| Birch | 1,450 |"]
    document = Document("a.md", f"{NOTES.text}\n\nEva Holm looks after Birch.\n\n" + "\n".join(rows))
    found = quotes("1,450", "What is the rent where Eva Holm looks after things?", document)
    assert found == [rows[2], "Eva Holm looks after Birch."]


@pytest.mark.parametrize(
    "answer",
    [
        "The tenant may keep a dog in the garden.",
        "The director was Zed Quill.",
        "Zed",
        "The lease does not mention pets.",
        "Not mentioned.",
        "Answer:\n\nNot mentioned.",
        "Answer:\n\nZed",
    ],
)
def test_a_sentence_that_nothing_supports_gets_no_source(answer):
    assert quotes(answer, "Who directed Night Tide, and may the tenant keep pets?") == []


def test_a_marker_may_be_corrected_to_a_passage_that_is_already_cited():
    answer = "According to [#4], Mara Voss is from Oslo, and according to [#3], she directed Night Tide."
    assert marked(answer)[:2] == (answer.replace("#4", "1").replace("#3", "1"), [LINES[3]])


def test_a_marker_on_the_wrong_passage_is_corrected():
    assert marked("Mara Voss was born in Oslo [#5].") == ("Mara Voss was born in Oslo [1].", [LINES[3]], [])


@pytest.mark.parametrize(
    "claim", ["The moon is made of green cheese", "It was by Zed Quill", "Not mentioned"]
)
def test_a_marker_on_a_passage_with_none_of_the_words_is_removed(claim):
    text, found, warnings = marked(f"{claim} [#2].")
    assert (text, found) == (f"{claim}.", []) and "#2 was removed" in warnings[0]


@pytest.mark.parametrize(
    "claim", ["Yes", "Les clés doivent être rendues après le bail", "租约结束时须归还钥匙"]
)
def test_a_marker_stands_where_words_cannot_judge_it(claim):
    assert marked(f"{claim} [#3].")[:2] == (f"{claim} [1].", [LINES[2]])


@pytest.mark.parametrize(
    ("lines", "answer"),
    [
        (
            ["房东是李明。", "每月租金为3000元，应于每月五日前支付。", "租客不得饲养宠物。"],
            "月租金是3000元。",
        ),
        (
            ["貸主は田中です。", "家賃は月額8万円で、毎月末日までに支払う。", "ペットは禁止します。"],
            "家賃は8万円です。",
        ),
    ],
)
def test_chinese_and_japanese_are_matched(lines, answer):
    assert quotes(answer, document=Document("a.txt", "\n\n".join(lines))) == [lines[1]]


def test_a_denial_that_a_passage_itself_makes_gets_that_passage():
    log = Document("a.log", "09:00 INFO started\n09:01 ERROR config.yml not found\n")
    assert quotes("config.yml was not found.", "What failed?", log) == ["09:01 ERROR config.yml not found"]


def test_digits_match_exactly():
    log = Document("a.log", "".join(f"order {n} went to depot {n % 7}\n" for n in range(1230, 1240)))
    assert quotes("Order 1234 went to depot 2.", document=log) == ["order 1234 went to depot 2"]


def test_a_passage_that_was_not_shown_is_no_source():
    assert not check_answer(LINES[2], "", Sources(Passages([NOTES]), {1, 2})).citations


def test_a_large_input_is_split_only_where_it_matches():
    filler = "".join(f"Day {n}: the lamp was trimmed and the glass was cleaned.\n" for n in range(9000))
    document = Document("log.txt", f"{filler}A gale tore off the landing stage.\n{filler}")
    sources = Sources.near([document], answer := "The landing stage was lost in a gale.", "")
    (citation,) = check_answer(answer, "", sources).citations
    assert (citation.line, citation.start) == (9001, len(filler)) and len(sources.passages) < 3000


PLANT = """| (Millions) | 2018 | 2017 |
| Land | 340 | 348 |
| Property, plant and equipment - net | 8,738 | 8,866 |
"""


def test_a_marker_that_points_at_nothing_goes_to_the_row_with_the_figure(provider):
    words = (
        "the year-end FY2018 net Property, plant and equipment for 3M was $8,738 million, or $8.738 billion."
    )
    provider.script = f"According to [#2388], {words}"
    question = (
        "As a public equities analyst, use the balance sheet: what is the year end FY2018 net PPNE for 3M?"
    )
    result = reread.ask(question, context=PLANT, strategy="first-pass", cite=True, **provider.settings())
    assert result.answer == f"According to [1], {words}" and "8,738" in result.citations[0].quote


def test_a_marker_with_none_of_the_words_is_corrected_when_the_answer_only_repeats_its_question():
    question = "Who directed Night Tide, the 7th film: Mara Voss or Jon Berg?"
    assert marked("Mara Voss directed Night Tide, the 7th film [#3].", question)[1] == [LINES[3]]


def test_two_plain_words_under_another_heading_make_no_further_source():
    band, shark = "Boyzone sold many albums.", "The heaviest individual on record weighed a lot."
    document = Document("a.md", f"## Boyzone\n\n{band}\n\n## Whale shark\n\n{shark}\n")
    answer = "Boyzone sold many albums, with an individual record."
    assert quotes(answer, "What did Boyzone sell?", document) == [band]


def test_a_label_cites_no_listed_passage_that_is_far_from_its_question(provider):
    provider.script = '{"verdict": "true", "cited_passages": [6, 3]}'
    schema = {"type": "object", "properties": {"verdict": {"enum": ["true", "false"]}}}
    asking = {"context": NOTES.text, "schema": schema, "cite": True, "strategy": "first-pass"}
    result = reread.ask(
        "Must the tenant return the keys when the lease ends?", **asking, **provider.settings()
    )
    assert [citation.quote for citation in result.citations] == [LINES[2]]
    assert '"maxItems": 12' in provider.requests[0].text


def test_a_marker_on_a_table_s_headings_moves_to_the_row():
    rows = ["| (Millions) | Capital spending 2018 | Capital spending 2017 |", "| Norway | 994 | 852 |"]
    table = Document("table.txt", "\n".join([*rows, "| Total | 1,577 | 1,373 |"]))
    answer = "According to [#1], capital spending 2018 for Norway was 994 (millions)."
    assert marked(answer, "What was capital spending in 2018?", table)[1:] == (rows[1:], [])
