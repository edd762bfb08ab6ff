"""A search's answer that fails a check gets one more call."""

import sys

import pytest

import reread
from reread.cli.progress import ProgressDisplay
from tests.provider import Turn

TEXT = "The north shop sold 1,577 lamps.\n\nThe south shop sold 6,439 lamps.\n"
QUESTION = "How do the lamps sold by the two shops add up?"
SLIP, SOUND = (f"The shops sold 1,577 + 6,439 = {total} lamps." for total in ("8,116", "8,016"))


@pytest.fixture
def arguments(provider):
    return {"context": TEXT, "strategy": "search", **provider.settings()}


def test_the_model_is_told_what_code_found_and_the_better_answer_is_kept(provider, arguments):
    provider.queue(SLIP, SOUND)
    events = []
    result = reread.ask(QUESTION, on_event=events.append, **arguments)
    assert "8,016" in result.answer and (result.warnings, len(result.calls)) == ([], 2)
    first, second = (request.text for request in provider.requests)
    assert second.startswith(first) and "the calculation gives 8,016" in second
    said = [
        each.text if each.kind == "answer" else "|" for each in events if each.kind in ("answer", "restarted")
    ]
    assert "8,116" in "".join(said) and "".join(said).endswith(f"|{result.answer}")


@pytest.mark.parametrize(
    "second", [SLIP.replace("8,116", "8,216"), "I cannot say.", Turn("The shops", finish="length")]
)
def test_the_first_answer_stands_with_its_warning_if_the_second_is_no_better(provider, arguments, second):
    provider.queue(SLIP, second)
    result = reread.ask(QUESTION, **arguments)
    assert "8,116" in result.answer and provider.count == 2
    assert any("8,116" in warning for warning in result.warnings)


def test_a_correction_in_the_source_s_own_words_is_kept(provider, arguments):
    provider.queue("The gale blew for 47 days.", "The gale blew for nine days.")
    result = reread.ask(
        "How long did the gale blow?", **arguments | {"context": "A gale blew for nine days."}
    )
    assert "nine days" in result.answer and not result.warnings


@pytest.mark.parametrize(("answer", "strategy"), [(SOUND, "search"), (SLIP, "first-pass")])
def test_a_sound_answer_or_a_whole_read_gets_no_further_call(provider, arguments, answer, strategy):
    provider.queue(answer)
    reread.ask(QUESTION, **arguments | {"strategy": strategy})
    assert provider.count == 1


def test_the_dry_run_prices_the_further_call_at_its_high_end_only(arguments):
    estimate = reread.estimate(QUESTION, **arguments)
    assert (estimate.low.calls, estimate.high.calls, estimate.passes[-1].stage) == (1, 2, "correction")


def test_a_figure_that_is_the_same_twice_has_changed_by_nothing(provider, arguments):
    provider.queue("It sold 1,577 lamps in May. It sold 1,577 lamps in June. The change is 0%.")
    text = "It sold 1,577 lamps in May.\n\nIt sold 1,577 lamps in June.\n"
    result = reread.ask("What is the change in lamps sold?", **arguments | {"context": text})
    assert [check.status for check in result.checks] == ["found", "found", "computed"]


@pytest.mark.parametrize("second", [Turn("The shops", finish="length"), Turn(error="filter")])
def test_a_terminal_keeps_the_first_answer_if_the_further_call_fails(
    provider, arguments, second, capsys, monkeypatch
):
    provider.queue(SLIP, second)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    reread.ask(QUESTION, on_event=(display := ProgressDisplay(stream_answer=True)), **arguments)
    display.close()
    shown = capsys.readouterr()
    assert display.streamed and "8,116" in shown.out and "broke off" not in shown.err


LOOP = "The north shop sold 1,577 lamps. " + "But the other passage is not about it. So that is all. " * 400


def test_an_answer_that_loops_is_stopped_early_and_asked_for_briefly(provider, arguments):
    provider.queue(LOOP, SLIP)
    events = []
    result = reread.ask(QUESTION, on_event=events.append, **arguments)
    first, second = (request.text for request in provider.requests)
    assert second.startswith(first) and "three sentences" in second and "So that is all" not in second
    assert "8,116" in result.answer and any("8,116" in warning for warning in result.warnings)
    assert any("kept repeating itself" in warning for warning in result.warnings)
    assert result.calls[0].usage.output < len(LOOP) / 4 / 5
    said = [
        each.text if each.kind == "answer" else "|" for each in events if each.kind in ("answer", "restarted")
    ]
    assert "".join(said).endswith(f"|{result.answer}")


def test_a_second_loop_is_a_failure_that_names_its_cause(provider, arguments):
    provider.queue(LOOP, LOOP)
    with pytest.raises(reread.ModelError, match="kept repeating itself"):
        reread.ask(QUESTION, **arguments)
    assert provider.count == 2
    provider.queue(SLIP)
    assert [call.replayed for call in reread.ask(QUESTION, **arguments).calls] == [True, False]


def test_an_answer_that_quotes_equal_lines_is_not_stopped(provider, arguments):
    lines = "ERROR connection refused by db-primary:5432, retrying\n" * 30
    provider.queue(answer := f"{lines}Then it recovered.")
    result = reread.ask("Quote the errors.", **arguments | {"context": answer})
    assert "Then it recovered" in result.answer and provider.count == 1


def test_a_sweeps_list_is_kept_whole_with_its_warning(provider, arguments):
    provider.queue('{"passages": [1]}', "It sold 98,765 lamps [#1].")
    result = reread.ask(QUESTION, **arguments | {"strategy": "sweep", "sweeps": 1})
    assert provider.count == 2 and "98,765" in result.warnings[0]


def test_a_sweep_whose_answer_loops_is_asked_for_a_short_one(provider, arguments):
    provider.queue('{"passages": [1]}', LOOP, "It sold lamps [#1].")
    result = reread.ask(QUESTION, **arguments | {"strategy": "sweep", "sweeps": 1})
    assert result.answer == "It sold lamps [1]." and provider.count == 3


@pytest.mark.parametrize(
    ("answer", "strategy"),
    [
        (LOOP, "first-pass"),
        ("| Shop |\n|" + "-" * 600 + "|\n| north |", "search"),
        (" ".join(f"The {'north' * n} shop sold lamps." for n in range(40)), "search"),
    ],
    ids=["a whole read", "a table's rule", "a long list"],
)
def test_other_repetition_is_left_alone(provider, arguments, answer, strategy):
    provider.queue(answer)
    assert len(reread.ask(QUESTION, **arguments | {"strategy": strategy}).answer) >= len(answer.strip())
    assert provider.count == 1


def test_an_answer_that_is_merely_cut_is_not_paid_for_again(provider, arguments):
    provider.queue(Turn("The shops", finish="length"))
    with pytest.raises(reread.ModelError, match="output limit"):
        reread.ask(QUESTION, **arguments)
    assert provider.count == 1
