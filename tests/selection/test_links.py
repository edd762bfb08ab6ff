"""The passages that code finds by a question's names."""

import pytest

from reread.documents import Document
from reread.documents.passages import Passages
from reread.selection.links import linked_passages

ROTA = """\
Bus B17 was parked at Elm Yard.
Bus B171 was parked at Oak Yard.
The fire F9 broke out on 3 May.
Ines guarded Elm Yard on 13 May.
Tom guarded Oak Yard on 3 May.
Ravi guarded Elm Yard on 3 May.
The kettle leaks.
"""


def linked(question, *texts):
    passages = Passages([Document(f"{at}.txt", text) for at, text in enumerate(texts)])
    return [passages[number].quote for number in sorted(linked_passages(passages, question))]


@pytest.mark.parametrize("spell", [str, str.lower, str.upper])
def test_the_passage_that_joins_two_named_facts_is_found_without_its_look_alikes(spell):
    lines = ROTA.splitlines()
    assert linked(spell("Who guarded bus B17 during fire F9?"), ROTA) == [lines[0], lines[2], lines[5]]


def test_a_name_leads_into_another_file():
    texts = "The kettle leaks.\nBus B17 is driven by Ana Ruiz.\n", "Ana Lee is ill.\nAna Ruiz is on leave.\n"
    assert linked("Who drives B17, and is she in?", *texts) == [
        "Bus B17 is driven by Ana Ruiz.",
        "Ana Ruiz is on leave.",
    ]


@pytest.mark.parametrize("question", ["Does the kettle leak?", "Where is B1?", "What of (a+[?", ""])
def test_an_ordinary_word_or_part_of_a_code_links_nothing(question):
    assert linked(question, ROTA) == []


def test_a_name_that_many_passages_hold_links_nothing():
    assert linked("What did Ravi do?", "".join(f"Ravi shut gate {n}.\n" for n in range(9))) == []


@pytest.mark.parametrize(
    ("question", "lines"),
    [
        ("Где Иван?", ["Там был Иван."]),
        ("Who is Ren?", []),
        ("Who lives in Hauptstraße?", ["René lives in Hauptstraße."]),
        ("Is there a termination fee?", []),
    ],
)
def test_only_a_whole_name_links(question, lines):
    text = "Там был Иван.\nИванов ушёл.\nRené lives in Hauptstraße.\nTermination needs notice.\n"
    assert linked(question, text) == lines
