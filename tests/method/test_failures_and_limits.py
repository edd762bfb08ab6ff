"""Failed passes, the window and the spending cap."""

import pytest

import reread
from tests.provider import Call, Turn

pytestmark = pytest.mark.usefixtures("profiles")

DOCUMENT = "The keeper left the key under the mat. " * 1000  # 9,750 tokens to the scripted provider
LONG = Turn("Ann", reasoning="Check the doormat. " * 3000, piece=2000)


def long_traces(request, sample):
    return "Ann" if "[Trace 1]" in request.text else LONG


def ask(provider, family="deepseek", **settings):
    return reread.ask("Who?", context=DOCUMENT, **{**provider.settings(family), **settings})


def test_it_goes_on_with_the_passes_that_worked(provider):
    provider.queue(Turn(error="filter"), Turn("half", reasoning="cut short", finish="length"))
    result = ask(provider, traces=3)
    assert len(result.traces) == 2 and result.traces[0] == "cut short"
    assert "1 of 3 first passes failed" in result.warnings[0]


def test_it_fails_when_every_first_pass_does(provider):
    provider.script = Turn("half", reasoning="r", finish="filter")
    with pytest.raises(reread.ModelError) as raised:
        ask(provider, "zai", traces=2)
    assert (raised.value.kind, provider.count) == ("filtered", 2)


@pytest.mark.parametrize(
    ("turn", "kind"),
    [
        (Turn("half", finish="length"), "truncated"),
        (Turn(" ", reasoning="r"), "empty"),
        (Turn("half", fault="eof"), "connection"),
    ],
)
def test_a_reread_that_is_not_whole_is_no_answer(provider, turn, kind):
    provider.queue("first")
    provider.script = turn
    with pytest.raises(reread.ModelError) as raised:
        ask(provider, traces=1)
    assert raised.value.kind == kind


def test_majority_ignores_truncated_answers_and_gives_ties_to_the_earliest(provider):
    provider.queue(Turn("Bo", finish="length"), "**Ann.**", "Bo", "ann", "bo")
    assert ask(provider, "vllm", strategy="majority").answer == "**Ann.**"


def test_traces_shrink_evenly_and_the_context_stays_whole(provider):
    provider.window, provider.script = 30_000, long_traces
    result = ask(provider, window=30_000)
    assert len(set(map(len, result.traces))) == 1 and 2000 < len(result.traces[0]) < 50_000
    assert DOCUMENT in provider.requests[-1].text and any("shrunk" in warning for warning in result.warnings)
    assert all(request.status == 200 for request in provider.requests)


def test_the_reported_count_corrects_the_estimate(provider):
    provider.window, provider.chars_per_token, provider.script = 40_000, 1.5, long_traces
    assert ask(provider, window=40_000).answer == "Ann"
    paid = [request for request in provider.requests if request.status == 200]
    assert len(paid) == 6 and not paid[0].hung_up
    assert sum("[Trace 1]" in request.text for request in provider.requests) == 1


def test_with_an_unknown_window_a_refused_reread_is_tried_smaller(provider):
    provider.window, provider.script = 30_000, long_traces
    result = ask(provider, "compatible")
    assert result.answer == "Ann" and DOCUMENT in provider.requests[-1].text and provider.count <= 8


@pytest.mark.parametrize(
    "settings", [{"window": 8000, "strategy": "trace-as-state"}, {"window": 15_000, "strategy": "re2"}]
)
def test_a_context_that_cannot_fit_is_refused_before_any_call(provider, settings):
    with pytest.raises(reread.InputError, match="does not fit"):
        ask(provider, **settings)
    assert provider.count == 0


@pytest.mark.parametrize("cache", ["shared", "off"])
@pytest.mark.parametrize("cap", [0.04, 0.06, 0.1, 0.25, 1.0])
def test_the_cap_holds_and_the_reread_is_still_paid_for(provider, cap, cache):
    provider.cache = cache
    provider.script = long_traces
    result = ask(provider, max_cost=cap)
    provider.wait()
    assert result.answer == "Ann" and any("`max_cost`" in warning for warning in result.warnings)
    assert provider.billed.dollars(1.32, 3.96, 0.044) <= cap


def test_an_endless_reread_stops_at_the_cap(provider):
    provider.script = Turn(reasoning="on " * 200_000, piece=5000)
    with pytest.raises(reread.ModelError, match="output limit"):
        ask(provider, max_cost=0.2)
    provider.wait()
    assert provider.billed.dollars(1.32, 3.96, 0.044) <= 0.2


def test_an_ample_cap_changes_nothing(provider):
    provider.script = "Ann"
    assert ask(provider, max_cost=100).warnings == []
    assert provider.requests[-1].body["max_tokens"] == 131_072  # the provider's own default


def test_a_cap_that_cannot_be_kept_refuses_to_start(provider):
    with pytest.raises(reread.CostCapError, match="Nothing was spent"):
        ask(provider, max_cost=0.01)
    with pytest.raises(reread.InputError, match=r"price .* is unknown"):
        ask(provider, "compatible", max_cost=5)
    assert provider.count == 0


def test_several_answers_share_what_the_first_passes_left(provider):
    provider.script = lambda request, sample: Turn("Ann " * 4000) if "[Trace 1]" in request.text else "Ann"
    results = reread.ask(
        ["Who?", "Why?", "How?"], context=DOCUMENT, max_cost=0.13, **provider.settings("deepseek")
    )
    assert all(len(result.answer) == 16_000 for result in results)
    assert provider.billed.dollars(1.32, 3.96, 0.044) <= 0.13


def test_one_good_trace_is_preferred_to_five_stubs(provider):
    result = reread.ask("Who?", context=DOCUMENT * 40, max_cost=1.85, **provider.settings("deepseek"))
    assert len(result.traces) == 1 and provider.requests[0].body["max_tokens"] > 10_000


def test_prompts_that_were_taken_and_then_dropped_count_against_the_cap(provider):
    provider.script = Turn(raw=b'data: {"choices": [{"delta": {"role": "assistant"}}]}\n\n')
    with pytest.raises(reread.CostCapError):
        ask(provider, max_cost=0.06)
    assert provider.count * len(DOCUMENT) / 4 * 1.32e-6 <= 0.06


def test_a_tool_call_is_no_answer_where_no_tool_was_offered(provider):
    provider.queue("first", Turn(calls=[Call("look")]))
    with pytest.raises(reread.ModelError, match="none was offered"):
        ask(provider, traces=1)


def test_blank_replies_are_not_replayed(provider):
    provider.script = Turn()
    with pytest.raises(reread.ModelError):
        ask(provider, traces=2)
    provider.script = None
    assert ask(provider, traces=2).answer


def test_a_higher_limit_samples_stopped_traces_again(provider):
    provider.script = LONG
    with pytest.raises(reread.ModelError):
        ask(provider, traces=1, max_output=50)
    assert len(ask(provider, traces=1).traces[0]) > 49_000


def test_a_resume_under_a_cap_pays_only_for_the_reread(provider):
    provider.queue(*"abcde", Turn(error="balance"))
    with pytest.raises(reread.ModelError):
        ask(provider)
    assert (len(ask(provider, max_cost=0.025).traces), provider.count) == (5, 7)


def test_dropping_a_question_that_fails_keeps_the_others_calls(provider):
    provider.script = lambda request, sample: Turn(error="filter") if request.text.endswith("Why?") else "Ann"
    with pytest.raises(reread.ModelError):
        reread.ask(["Who?", "Why?"], context=DOCUMENT, **provider.settings("deepseek"))
    paid = provider.count
    assert (ask(provider).answer, provider.count) == ("Ann", paid)
    assert (ask(provider).answer, provider.count) == ("Ann", paid + 6)


def test_a_runaway_note_is_cut_once_the_other_samples_have_ended(provider):
    provider.queue(Turn("short"), Turn("on " * 9000, pace=0.01))
    result = ask(provider, "vllm", traces=2, trace_chars=300, reasoning="none")
    assert result.traces == ["short", "on " * 100 + "..."] and provider.hangups == 1


def test_traces_denser_than_the_context_do_not_break_the_cap(provider):
    dense = Turn("Ann", reasoning="considering alternatives thoroughly " * 100)
    provider.queue(*[dense] * 5, Turn(reasoning="on " * 90_000, piece=5000))
    with pytest.raises(reread.ModelError, match="output limit"):
        ask(provider, max_cost=0.1)
    assert 0.09 < provider.billed.dollars(1.32, 3.96, 0.044) <= 0.1
