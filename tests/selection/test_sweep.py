import json
import re

import pytest

import reread
from reread.selection.sweep import NOT_FOUND
from tests.provider import Turn
from tests.sweeping import EARLY, LATE, QUESTION, is_segment, log, reader, segment_of

pytestmark = pytest.mark.usefixtures("profiles")


@pytest.fixture
def sweep(provider, tmp_path):
    provider.script, provider.window = reader, 8000

    def ask(text, question=QUESTION, call=reread.ask, **settings):
        (tmp_path / "run.log").write_text(text)
        defaults = {"strategy": "sweep", "window": 8000, "max_output": 500, **provider.settings("zai")}
        return call(question, files=tmp_path / "run.log", **defaults | settings)

    return ask


def test_two_sweeps_link_an_early_fact_to_a_late_one_and_one_sweep_does_not(sweep, provider):
    result = sweep(log(3000))
    assert result.answer == "Mirela [1][2]."
    assert [(each.line, each.quote) for each in result.citations] == [(11, EARLY), (2991, LATE)]
    assert (result.coverage.sweeps, result.coverage.failed, result.warnings) == (2, [], [])
    assert provider.count == 2 * result.coverage.segments + 2 == len(result.calls)
    assert not any(request.rejection for request in provider.requests)
    assert "Mirela" not in sweep(log(3000), sweeps=1).answer


def test_the_passages_that_the_questions_names_lead_to_come_last_though_the_model_missed_them(
    sweep, provider
):
    provider.script = lambda request, _: '{"passages": []}' if is_segment(request) else "Ana."
    text = "Ana runs Elm Yard.\n" + "The kettle leaks.\n" * 9 + "Bus B17 is at Elm Yard.\n"
    assert sweep(text, "Who runs the yard of bus B17?").answer.startswith("Ana")
    linked = provider.requests[-1].text.partition("or link them:")[2]
    assert "[#1] Ana runs" in linked and "[#11] Bus B17" in linked and "kettle" not in linked


def test_a_fact_that_only_code_found_starts_a_second_sweep(sweep, provider):
    def script(request, _):
        if not is_segment(request):
            return "Ravi."
        knows_the_place = request.text.count("parked at the old mill") > 1
        return '{"passages": [1]}' if knows_the_place else '{"passages": []}'

    provider.script = script
    text = "Ravi guards the old mill.\n" + "The kettle leaks.\n" * 9 + "Bus B17 was parked at the old mill.\n"
    assert sweep(text, "Who guards bus B17?").coverage.sweeps == 2
    assert "Ravi guards" in provider.requests[-1].text


def test_nothing_found_stops_after_one_sweep_and_makes_no_answer_call(sweep, provider):
    result = sweep(log(600).replace(LATE, "idle"))
    assert (result.answer, result.coverage.sweeps) == (NOT_FOUND, 1)
    assert provider.count == result.coverage.segments


@pytest.mark.parametrize("failure", [Turn(error="filter"), Turn(error="server"), Turn("No idea.")])
def test_a_failed_segment_is_retried_and_named_and_only_it_is_paid_for_again(sweep, provider, failure):
    provider.script = lambda request, n: failure if LATE in segment_of(request) else reader(request, n)
    result = sweep(log(600), segment_tokens=2000)
    (place,) = result.coverage.failed
    assert re.search(r"run\.log, line \d+ to line 600$", place) and place in result.warnings[0]
    assert "not found" not in result.answer.lower() and "could not be read" in result.answer
    assert sum(LATE in request.text for request in provider.requests) > 1

    provider.script, before = reader, provider.count
    resumed = sweep(log(600), segment_tokens=2000)
    assert (resumed.answer, resumed.coverage.failed) == ("Mirela [1][2].", [])
    assert provider.count - before == 1 + resumed.coverage.segments + 2


def test_a_provider_that_refuses_every_segment_is_an_error(sweep, provider):
    provider.script = Turn(error=(400, {"error": {"message": "no such model"}}))
    with pytest.raises(reread.ModelError, match="no such model"):
        sweep(log(600))


def test_a_segment_that_the_provider_finds_too_long_is_halved(sweep, provider):
    provider.window = 3000
    assert sweep(log(600)).answer == "Mirela [1][2]."


def test_evidence_past_the_window_is_narrowed_with_a_warning(sweep, provider):
    def greedy(request, sample):
        numbers = [int(each) for each in re.findall(r"\[#(\d+)\]", segment_of(request))]
        return json.dumps({"passages": numbers}) if is_segment(request) else reader(request, sample)

    provider.script = greedy
    result = sweep(log(1500))
    assert not any(request.rejection for request in provider.requests)
    assert re.search(r"only \d+ of the 1,500 passages found fit the window", result.answer)
    assert any("narrowed" in warning for warning in result.warnings)
    assert any("do not rely on a count" in warning for warning in result.warnings)


@pytest.mark.parametrize(("listed", "warns"), [("1, 3", True), ("1, 2", False)])
def test_lines_that_differ_only_in_digits_suggest_a_count(sweep, provider, listed, warns):
    provider.script = f'{{"passages": [{listed}]}}'
    result = sweep("job 7 failed\njob 8 passed\njob 10 failed\n")
    assert any("do not rely on a count" in warning for warning in result.warnings) == warns


@pytest.mark.parametrize(("question", "says_so"), [("How many jobs failed?", True), ("What broke?", False)])
def test_the_answer_itself_says_that_a_count_may_be_short(sweep, provider, question, says_so):
    provider.script = lambda request, _: '{"passages": [1, 2]}' if is_segment(request) else "Two."
    assert ("may be short" in sweep("job 7 failed\njob 10 failed\n", question).answer) == says_so


def test_the_dry_run_counts_the_calls_and_bounds_the_price(sweep, provider):
    estimate = sweep(log(1000), call=reread.estimate)
    assert provider.count == 0
    result = sweep(log(1000))
    assert estimate.low.calls == provider.count and result.cost_usd <= estimate.high.cost_usd


def test_a_cap_that_cannot_pay_for_the_sweep_spends_nothing(sweep, provider):
    with pytest.raises(reread.CostCapError, match="Nothing was spent"):
        sweep(log(1000), max_cost=0.0001)
    assert provider.count == 0


def test_the_trace_model_reads_the_segments_and_the_model_answers(sweep, provider):
    cheap, provider.window = provider.settings("deepseek"), 100_000
    result = sweep(log(600), trace_model=cheap["model"], trace_base_url=cheap["base_url"], trace_api_key="k")
    assert result.answer == "Mirela [1][2]."
    for request in provider.requests:
        assert is_segment(request) == (request.body["model"] in cheap["model"])


def test_progress_gives_the_time_left(sweep):
    events = []
    sweep(log(1000), on_event=events.append)
    lines = [event.text for event in events if event.kind == "progress"]
    assert any(re.fullmatch(r"sweep 1 of 2: 1/\d+ segments, about [\d:]+ left", line) for line in lines)
    assert "".join(event.text for event in events if event.kind == "answer") == "Mirela [1][2]."


def test_a_conversation_is_swept_and_cited_by_message(provider):
    provider.script = reader
    messages = [
        {"role": "user", "content": EARLY},
        {"role": "assistant", "content": "Noted."},
        {"role": "user", "content": f"{LATE}\n\n{QUESTION}"},
    ]
    result = reread.complete(messages, question=QUESTION, strategy="sweep", **provider.settings())
    assert [re.search(r"message \d", each.place)[0] for each in result.citations] == [
        "message 1",
        "message 3",
    ]


@pytest.mark.parametrize("listed", ['"the export crashed"', "77"])
def test_a_list_that_points_at_no_passage_does_not_mean_not_found(sweep, provider, listed):
    provider.script = f'{{"passages": [{listed}]}}'
    with pytest.raises(reread.ModelError, match="did not reply with a list of passages"):
        sweep(LATE)


def test_a_list_that_the_note_quotes_is_not_the_models_own(sweep, provider):
    provider.script = '{"note": "It says passages: [77].", "passages": []}'
    assert sweep(LATE).answer == NOT_FOUND


@pytest.mark.parametrize("listed", ["", '"None"', "0"])
def test_a_list_may_say_none_in_other_ways(sweep, provider, listed):
    provider.script = f'{{"passages": [{listed}]}}'
    assert sweep(LATE).answer == NOT_FOUND
