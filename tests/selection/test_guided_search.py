"""The first pass of a search says what is still to find."""

import asyncio
import json

import pytest

import reread
from tests.provider import Gate, Turn
from tests.selection.test_search import diary, is_pass
from tests.sweeping import numbers_of

NEAR, FAR = "The lantern was made by Orsolya Venn.", "Venn grew up in Tarbert."
QUESTION = "Which town does the lantern's maker come from?"
BLOCK = "<first_run_reasoning_traces>"


def reader(request, sample):
    """It knows only what its prompt shows."""
    if is_pass(request):
        wanted = ["Orsolya Venn"] if NEAR in request.text and FAR not in request.text else []
        return Turn(json.dumps({"known": "The maker is Venn.", "searches": wanted}), "I need her town.")
    return f"Tarbert [#{numbers_of('Tarbert', request.text)[0]}]." if FAR in request.text else "Unknown."


@pytest.fixture
def arguments(provider):
    provider.script = reader
    return {
        "context": diary(3000, [FAR, NEAR]),
        "strategy": "search",
        "read_tokens": 1500,
        **provider.settings(),
    }


def test_a_fact_that_shares_no_word_with_the_question_is_found_by_way_of_another(provider, arguments):
    events = []
    result = reread.ask(QUESTION, on_event=events.append, **arguments)
    assert (result.answer, result.citations[0].quote) == ("Tarbert [1].", FAR)
    assert result.coverage.searches == [QUESTION, "Orsolya Venn"] and result.coverage.read_tokens <= 1500
    assert [e.text for e in events if e.stage == "search"] == [
        f"searching for: {q}" for q in result.coverage.searches
    ]
    last = provider.requests[-1].text
    assert last.index(BLOCK) < last.index("I need her town.") < last.index(FAR) < last.index(NEAR)
    assert provider.count == 3 and result.trace_source == "reasoning"


def test_one_round_searches_for_the_question_alone(provider, arguments):
    assert reread.ask(QUESTION, searches=1, **arguments).answer.startswith("Unknown.")
    assert provider.count == 1


def test_a_question_that_one_search_settles_reads_its_sections_once(provider, arguments):
    reread.ask("Where did Venn grow up? In Tarbert?", **arguments)
    first, last = (request.text for request in provider.requests)
    assert BLOCK not in last and last.startswith(first[: first.index("Where did Venn")])


@pytest.mark.parametrize(("searches", "calls"), [(2, 2), (4, 4)])
def test_the_rounds_are_limited(provider, arguments, searches, calls):
    provider.script = lambda r, n: (
        f'{{"searches": ["sector {provider.count}"]}}' if is_pass(r) else "Tarbert."
    )
    estimate = reread.estimate(QUESTION, searches=searches, **arguments)
    result = reread.ask(QUESTION, searches=searches, **arguments)
    assert (provider.count, estimate.calls, len(result.coverage.searches)) == (calls, calls + 1, searches)


def test_a_repeated_search_ends_the_rounds(provider, arguments):
    provider.script = lambda r, n: '{"searches": ["Orsolya  venn!"]}' if is_pass(r) else "Tarbert."
    assert len(reread.ask(QUESTION, searches=9, **arguments).coverage.searches) == 2
    assert provider.count == 3


@pytest.mark.parametrize(
    "reply",
    [
        'Here:\n```json\n{"searches": ["Venn"]}\n```',
        '{"searches": "Venn"}',
        '{"known": null, "searches": [null, "Venn"]}',
        '{"known": "\\ud83d", "searches": ["Venn \\ud83d"]}',
        '{"searches": ["Venn\\" OR (", ""]}',
    ],
)
def test_the_searches_are_read_in_the_forms_that_models_write(provider, arguments, reply):
    provider.queue(reply)
    result = reread.ask(QUESTION, **arguments)
    assert result.answer == "Tarbert [1]." and not result.warnings


@pytest.mark.parametrize(
    "reply", ["I would look for Venn.", '{"searches": 3}', Turn('{"searches": ["a', finish="length")]
)
def test_a_reply_that_lists_no_searches_falls_back_to_the_question(provider, arguments, reply):
    provider.queue(reply)
    result = reread.ask(QUESTION, **arguments)
    assert result.coverage.searches == [QUESTION] and "did not list its searches" in result.warnings[0]
    assert provider.count == 2


async def test_a_search_that_was_stopped_pays_for_nothing_twice(provider, arguments):
    gate = Gate()
    provider.queue(reader, reader, Turn("lost", gate=gate))
    task = asyncio.create_task(reread.ask_async(QUESTION, **arguments))
    await gate.reached()
    task.cancel()
    await asyncio.wait([task])
    result = await reread.ask_async(QUESTION, **arguments)
    assert (result.answer, provider.count) == ("Tarbert [1].", 4)
    assert [call.replayed for call in result.calls] == [True, True, False]


def test_a_second_try_that_reads_more_places_its_own_traces_and_counts_its_own_calls(provider, arguments):
    def script(thought, last):
        return lambda r, n: Turn('{"searches": ["lantern"]}', thought) if is_pass(r) else last

    provider.script = script("old", Turn(error="balance"))
    with pytest.raises(reread.ModelError):
        reread.ask("Which wind blew?", **arguments)
    provider.script = script("new", "North.")
    result = reread.ask("Which wind blew?", **arguments | {"read_tokens": 4000})
    assert "old" not in "".join(result.traces) and len(result.traces) == 2
    assert not any(call.replayed for call in result.calls)


def wordy(provider, words):
    def script(request, sample):
        if is_pass(request):
            return Turn(f'{{"searches": ["wind on day {provider.count}"]}}', "abc " * words, piece=4000)
        return Turn("North.", "abc " * 300, piece=4000)

    return script


def test_further_rounds_leave_the_answers_enough_of_a_cap(provider, arguments):
    provider.script = wordy(provider, 900)
    questions = [f"Which wind blew on day {day}?" for day in range(4)]
    results = reread.ask(questions, price=(2, 8), max_cost=0.08, **arguments | {"read_tokens": 2000})
    assert all(result.answer.startswith("North.") for result in results)


def test_the_dry_run_counts_the_traces_that_an_unknown_window_leaves_whole(provider, arguments):
    provider.script = wordy(provider, 2900)
    arguments |= {"read_tokens": None, "max_output": 3000, "searches": 4}
    planned = reread.estimate(QUESTION, **arguments).passes[-1]
    assert reread.ask(QUESTION, **arguments).calls[-1].usage.input <= planned.prompt


def test_a_note_that_a_later_pass_has_corrected_is_not_placed(provider, arguments):
    provider.queue(
        '{"known": "She is a sailor.", "searches": ["Venn"]}', '{"known": "From Tarbert.", "searches": []}'
    )
    reread.ask(QUESTION, **arguments)
    assert "From Tarbert." in provider.requests[-1].text and "sailor" not in provider.requests[-1].text


@pytest.mark.parametrize(
    ("known", "is_placed"),
    [("Its maker is Orsolya Venn.", True), ("Venn is from Oban.", False), ("Venn got 1,577 for it.", False)],
)
def test_a_note_that_may_be_a_guess_is_kept_from_the_last_read(provider, arguments, known, is_placed):
    provider.queue(json.dumps({"known": known, "searches": ["Where is Venn from?"]}))
    (trace,) = reread.ask(QUESTION, searches=2, **arguments).traces
    assert (known in trace) == is_placed and trace.endswith("Still to find: Where is Venn from?")


def test_a_note_finds_what_the_models_own_search_misses(provider, arguments):
    provider.queue('{"known": "Its maker is Orsolya Venn.", "searches": ["wind"]}')
    assert reread.ask(QUESTION, searches=2, **arguments).answer == "Tarbert [1]."


@pytest.mark.parametrize(
    ("known", "is_settled"),
    [
        ("The lantern cost 1,577 crowns.", True),
        ("The lantern cost 1,600 crowns.", False),
        ("A sum of 1,577 crowns is named.", False),
    ],
)
def test_a_note_with_the_very_figure_ends_the_searching(provider, arguments, known, is_settled):
    provider.queue(json.dumps({"known": known, "searches": ["price of the lantern"]}))
    arguments["context"] = diary(3000, ["The lantern cost 1,577 crowns."])
    result = reread.ask("What did the lantern cost?", searches=2, **arguments)
    assert len(result.coverage.searches) == (1 if is_settled else 2)


@pytest.mark.parametrize(("known", "searches"), [("Its maker is Orsolya Venn.", 2), ("It has a maker.", 1)])
def test_a_slow_model_that_stops_at_a_new_name_has_it_searched_for(
    provider, arguments, profiles, known, searches
):
    profiles("slow = true")
    provider.queue(json.dumps({"known": known, "searches": []}))
    result = reread.ask(QUESTION, **arguments)
    assert (len(result.coverage.searches), "Tarbert" in result.answer) == (searches, searches == 2)
