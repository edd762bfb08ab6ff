"""A count over prose: which questions get one, and what code makes of the model's records."""

import json
import re

import pytest

import reread
from tests.provider import Turn
from tests.sweeping import segment_of

pytestmark = pytest.mark.usefixtures("profiles")

QUESTION = "Count the ships that sank."
QUIET = "".join(f"Day {n} was quiet, and the lamp burned well.\n\n" for n in range(400))
DIARY = QUIET.join(
    [
        "The brig Osprey sank at dawn.\n\nThe Tern came safely in.\n\n",
        "They still talk of how the Osprey sank at night.\n\nThe Mary sank at noon.\n\n",
        "The Mary Rose sank at last.\n\nThe Mary sank at noon.\n\nThe Mary sank at noon.\n",
    ]
)
FILING = "The Board met seven times. We operate in 70 different countries.\n\n" + DIARY


def reader(request, sample):
    told = re.finditer(r"[Tt]he ((?:brig )?[A-Z]\w+(?: Rose)?) (sank|came)[^.]*", segment_of(request))
    items = [{"quote": each[0], "name": each[1], "counts": each[2] == "sank"} for each in told]
    return f"```json\n{json.dumps({'items': items})}\n```"


@pytest.fixture
def ask(provider):
    provider.script = reader

    def ask(question=QUESTION, call=reread.ask, context=DIARY, **settings):
        return call(question, context=context, window=8000, max_output=500, **provider.settings() | settings)

    return ask


def test_an_item_that_several_segments_tell_of_is_counted_once_and_cited(ask, provider):
    result = ask()
    assert result.answer.startswith("3\n\n- brig Osprey [1]\n- Mary [2]\n- Mary Rose [3]\n\nCode counted")
    assert [each.quote for each in result.citations] == [
        "The brig Osprey sank at dawn.",
        "The Mary sank at noon.",
        "The Mary Rose sank at last.",
    ]
    assert (result.strategy, [each.status for each in result.checks if each.failed]) == ("sweep", [])
    assert provider.count == result.coverage.segments > 2


def test_occasions_are_counted_by_passage_even_in_the_same_words(ask):
    assert ask("How many times is a sinking told of?").answer.startswith("6\n")


def test_a_record_that_quotes_nothing_is_left_out_and_said(ask, provider):
    provider.queue(json.dumps({"items": [{"quote": "The Ghost went down", "name": "Ghost", "counts": True}]}))
    answer = ask(context="The Tern came in.", strategy="sweep").answer
    assert answer.startswith("0\n") and "Left out: 1 item whose" in answer


@pytest.mark.parametrize("failure", ["Three.", '{"items": ["Mary Rose"]}', Turn(error="filter")])
def test_a_failed_segment_makes_the_count_incomplete_and_a_resume_reads_only_that(ask, provider, failure):
    provider.script = lambda request, sample: failure if "Rose" in request.text else reader(request, sample)
    result = ask()
    assert result.answer.startswith("At least 2\n") and "could not be read" in result.answer
    provider.script, paid = reader, provider.count
    assert result.coverage.failed and ask().answer.startswith("3\n") and provider.count == paid + 1


def test_a_schema_gets_the_count_in_one_more_call(ask, provider):
    provider.script = lambda request, sample: (
        '{"ships": 3}' if "The count: 3" in request.text else reader(request, sample)
    )
    result = ask(schema={"type": "object", "properties": {"ships": {"type": "integer"}}})
    assert (result.output, len(result.citations)) == ({"ships": 3}, 3)
    assert "cited_passages" not in provider.requests[-1].text


def test_the_dry_run_and_the_cap_cover_a_count(ask, provider):
    estimate = ask(call=reread.estimate, price=(1, 1))
    mixed = ask([QUESTION, "Who?"], call=reread.estimate, strategy="sweep")
    with pytest.raises(reread.CostCapError, match="Nothing was spent"):
        ask(price=(1, 1), max_cost=0.0001)
    assert provider.count == 0 and ask(price=(1, 1)).cost_usd <= estimate.high.cost_usd
    assert estimate.low.calls == provider.count < mixed.low.calls / 3


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("How many times did a ship sink?", "sweep"),
        ("How many different ships sank?", "sweep"),
        ("How many ships are mentioned?", "sweep"),
        ("How many employees does 3M have?", "search"),
        ("How many shares were outstanding?", "search"),
        ("What is the head count?", "search"),
        ("How many times has the Board met?", "search"),
        ("In how many different countries do they operate?", "search"),
    ],
)
def test_only_a_count_that_the_text_does_not_state_is_swept_unasked(ask, question, expected):
    assert ask(question, call=reread.estimate, context=FILING).strategy == expected
