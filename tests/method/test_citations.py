import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reread.citations.markers import Renumberer, cited_ranges
from reread.documents import Document
from reread.documents.passages import Passages

LOG = Passages([Document("run.log", "".join(f"event {number}\n" for number in range(1, 21)))])


def cite(answer, passages=LOG, shown=None):
    renumberer = Renumberer(passages, shown)
    return renumberer.finish(answer), [citation.quote for citation in renumberer.citations]


@pytest.mark.parametrize(
    "marker",
    [
        "[#12]",
        "[12]",
        "[ #12 ]",
        "[# 12]",
        "[##12]",
        "[Marker: #12]",
        "[#number 12]",
        "【#12】",
        "［＃１２］",
        "【12†source】",
        "(#12)",
        "[^12]",
        "[Passage 12]",
        "[**#12**]",
        "\\[#12\\]",
        "[#12.]",
        "[#12, ]",
    ],
)
def test_a_marker_is_read_however_it_is_written(marker):
    assert cite(f"It began {marker}.") == ("It began [1].", ["event 12"])


@pytest.mark.parametrize(
    "marker",
    [
        "[#9, #3]",
        "[#9,3]",
        "[9; 3]",
        "[#9 and #3]",
        "[#9][#3]",
        "[9][3]",
        "【#9、#3】",
        "[#9 #3][#9]",
        "[#9/#3]",
        "[#9,\n#3]",
    ],
)
def test_a_list_is_numbered_in_the_order_of_the_answer(marker):
    assert cite(f"So {marker}, and again [#3].") == ("So [1][2], and again [2].", ["event 9", "event 3"])


@pytest.mark.parametrize(
    "marker", ["[#3-4]", "[#3–#4]", "[3 - 4]", "[#3 to #4]", "[#4-3]", "[#3 through #4]"]
)
def test_a_range_is_one_source(marker):
    assert cite(f"Both {marker}") == ("Both [1]", ["event 3\nevent 4"])


def test_a_documents_own_markers_are_shown_in_round_brackets():
    passages = Passages([Document("a.txt", "See [##2] and [#number 2], in [#FF0000].")])
    assert "[#1] See (##2) and (#number 2), in [#FF0000]." in passages.numbered_text


def test_a_cited_heading_brings_the_passage_under_it():
    passages = Passages([Document("a.md", "## Winter\n\nA gale blew for nine days.\n\n## Spring\n\n")])
    assert cite("Nine [#1].", passages) == ("Nine [1].", ["## Winter\n\nA gale blew for nine days."])
    assert cite("Nine [#1].", passages, shown={1})[1] == ["## Winter"]
    assert cite("None [#3].", passages)[1] == ["## Spring"]


def test_a_range_over_two_files_is_a_source_in_each():
    renumberer = Renumberer(Passages([Document("a.txt", "one\ntwo"), Document("b.txt", "three")]))
    assert renumberer.finish("[#2-3]") == "[1][2]"
    assert [citation.to_json() for citation in renumberer.citations] == [
        {"number": 1, "file": "a.txt", "page": None, "line": 2, "place": "a.txt, line 2", "quote": "two"},
        {"number": 2, "file": "b.txt", "page": None, "line": 1, "place": "b.txt, line 1", "quote": "three"},
    ]


@pytest.mark.parametrize("marker", ["[#99]", "[99]", "[#0]", "[#5-999999999999]", "[#7]"])
def test_a_marker_that_points_at_nothing_is_removed_with_a_warning(marker):
    renumberer = Renumberer(LOG, shown={5, 6})
    assert renumberer.finish(f"Yes {marker}.") == "Yes."
    removed, unsourced = renumberer.warnings
    assert marker.strip("[#]") in removed
    assert "no source" in unsourced


@pytest.mark.parametrize(
    "text",
    [
        "items[3]",
        "grid[3][4]",
        "`x = [3]`",
        "```\nx = [3, 4]\n```",
        "[3, 400]",
        '{"ports": [3], "codes":[40404]}',
        "(3)",
        "in (3-4) days",
        "[a]",
        "\\[3\\]",
        "[1/2]",
    ],
)
def test_code_and_lists_stay_as_they_are(text):
    assert cite(text) == (text, [])


def test_words_copied_from_a_document_cannot_pass_for_a_marker():
    passages = Passages([Document("paper.txt", "As shown in [1].\nFixed by [#1].\nSee Smith [1998].")])
    assert cite("Shown in [1], fixed by (#1), see [1998] [#3].", passages) == (
        "Shown in (1), fixed by (#1), see [1998] [1].",
        ["See Smith [1998]."],
    )


def test_a_row_is_cited_with_its_header():
    renumberer = Renumberer(Passages([Document("a.md", "| Part | Cost |\n| Bolt | 4 |")]))
    renumberer.finish("[#2]")
    assert renumberer.citations[0].to_json()["header"] == "| Part | Cost |"


def test_only_the_strings_of_typed_output_are_rewritten():
    value = {"ids": [3, 4], "who": ["Ana [#9]", {"[#1]": "Ben [#2] [#9]"}], "none": None}
    assert json.loads(Renumberer(LOG).in_json(json.dumps(value))) == value | {
        "who": ["Ana [1]", {"[#1]": "Ben [2] [1]"}]
    }


def test_text_streams_at_once_unless_it_may_be_a_marker():
    renumberer = Renumberer(LOG)
    assert [renumberer.feed(piece) for piece in ("It", " began [", "#1", "2] then")] == [
        "It",
        " began",
        "",
        " [1] then",
    ]


def test_ranges_are_read_without_a_document():
    assert cited_ranges("Ana [#3-4], aged (40), and `Ben` [9].") == [range(3, 5), range(9, 10)]


PIECES = [
    "[",
    "]",
    "#",
    "1",
    "2",
    "-",
    ", ",
    " ",
    "`",
    "x",
    "(",
    ")",
    "[#3]",
    "[#99]",
    "[4]",
    "\\",
    "*",
    "/",
    "【",
    "】",
    "\n",
]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join), st.integers(1, 5))
def test_streaming_gives_the_same_answer_and_every_quote_is_at_its_line(answer, size):
    whole, streamed = Renumberer(LOG), Renumberer(LOG)
    text = whole.finish(answer)
    pieces = [streamed.feed(answer[start : start + size]) for start in range(0, len(answer), size)]
    assert ("".join(pieces) + streamed.finish(), streamed.citations) == (text, whole.citations)
    for citation in whole.citations:
        assert f"[{citation.number}]" in text
        assert re.match(rf"event {citation.line}\b", citation.quote)
