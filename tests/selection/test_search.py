"""A search, and the choice of strategy that leads to one."""

import json
import re
from contextlib import suppress
from dataclasses import replace

import pytest

import reread
from reread.models.profile import Profile, Speed
from tests.helpers import run_cli
from tests.provider import Turn
from tests.sweeping import numbers_of

FACT = "The harbour board paid 1,577 pounds for the new lantern."
QUESTION = "What did the board pay for the lantern?"


def diary(days, facts=(FACT,)):
    paragraphs = [
        f"On day {day} the wind blew from sector {day % 9}, and a ship went by." for day in range(days)
    ]
    for number, fact in enumerate(facts, 1):
        paragraphs[days * number // (len(facts) + 1)] = fact
    return "\n\n".join(paragraphs) + "\n"


def is_pass(request):
    return '"searches"' in request.text


def answering(text=None):
    def script(request, sample):
        if is_pass(request):
            return Turn('{"searches": []}', "It is all here.")
        return text or f"1,577 pounds [#{numbers_of('The harbour board', request.text)[0]}]."

    return script


@pytest.fixture
def ask(provider):
    provider.script = answering()

    def ask(question=QUESTION, context=None, **settings):
        return reread.ask(question, context=context or diary(3000), **provider.settings(), **settings)

    return ask


def test_a_search_shows_the_best_sections_in_order_within_its_limit(ask, provider):
    result = ask(strategy="search", read_tokens=900)
    assert (result.answer, result.strategy, result.citations[0].quote) == (
        "1,577 pounds [1].",
        "search",
        FACT,
    )
    assert 0 < result.coverage.read_tokens <= 900 < result.coverage.total_tokens
    assert result.coverage.searches == [QUESTION] and result.complete
    assert any(each.line <= result.citations[0].line for each in result.coverage.read)
    shown = [int(number) for number in re.findall(r"^\[#(\d+)\]", provider.requests[-1].text, re.M)]
    assert shown == sorted(shown) and all(len(request.text) < 6000 for request in provider.requests)


def test_an_input_that_fits_is_read_whole(ask, provider):
    provider.script = "1,577"
    result = ask(window=200_000)
    assert (result.strategy, result.coverage, provider.count) == ("trace-as-state", None, 6)


@pytest.mark.parametrize("window", [8000, None], ids=["known", "shown by a refusal"])
def test_an_input_that_does_not_fit_is_searched_and_the_result_says_why(ask, provider, window):
    provider.window = 24_000
    result = ask(window=window, distil=True)
    assert (result.strategy, result.answer) == ("search", "1,577 pounds [1].")
    assert re.search("does not fit.*searched.*no use for `distil`", result.warnings[0])


@pytest.mark.parametrize(
    "named", [{"strategy": "trace-as-state"}, {"strategy": "re2"}, {"share_reread": True}]
)
def test_a_strategy_that_was_named_is_never_swapped(ask, provider, named):
    with pytest.raises(reread.InputError, match="does not fit"):
        ask(window=8000, **named)
    assert provider.count == 0


@pytest.mark.parametrize(("tokens_a_second", "strategy"), [(20, "search"), (2000, "trace-as-state")])
def test_a_slow_model_searches_what_would_take_it_long_to_read(tokens_a_second, strategy):
    class Local:
        profile = replace(
            Profile(window=65_536, slow=True), speed=Speed(tokens_a_second, 7, measured=True), traces=2
        )

        def stream(self, request):
            raise AssertionError("A dry run sends nothing.")

    estimate = reread.estimate(QUESTION, context=diary(500), model=Local())
    assert estimate.strategy == strategy and estimate.seconds > 0
    assert any("minutes" in text for text in estimate.warnings) == (strategy == "search")


def test_a_conversation_with_an_image_is_not_searched(provider):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    content = [image, {"type": "text", "text": f"{diary(3000)}\n{QUESTION}"}]
    with pytest.raises(reread.InputError, match="does not fit"):
        reread.complete([{"role": "user", "content": content}], window=8000, **provider.settings())


@pytest.mark.parametrize("reply", ["The text does not mention a tower.", "Es gibt keinen Turm."])
def test_a_search_never_lets_an_absence_stand_as_proved(ask, provider, reply):
    provider.script, events = answering(reply), []
    result = ask("Did the board pay for a tower?", strategy="search", read_tokens=900, on_event=events.append)
    assert result.answer.startswith(reply) and re.search("may be elsewhere.*--strategy sweep", result.answer)
    assert "".join(event.text for event in events if event.kind == "answer") == result.answer


def test_with_no_section_to_show_no_answer_is_bought(ask, provider):
    result = ask("Zebras?", strategy="search", read_tokens=900)
    assert result.answer.startswith("Not found in what was read.") and all(map(is_pass, provider.requests))


@pytest.mark.parametrize(
    "question", ["How many lanterns did the board buy?", "List all the board's lanterns."]
)
def test_a_count_from_a_sample_says_that_it_may_be_short(ask, question):
    assert "may be incomplete" in ask(question, strategy="search", read_tokens=900).answer
    assert "may be incomplete" not in ask(question, diary(9), strategy="search").answer


def test_a_typed_answer_stays_json_and_the_caveat_becomes_a_warning(ask, provider):
    provider.script = answering('{"count": 1, "cited_passages": []}')
    schema = {"type": "object", "properties": {"count": {"type": "integer"}}}
    result = ask("How many lanterns?", strategy="search", read_tokens=900, schema=schema)
    assert json.loads(result.answer) == {"count": 1} and "may be incomplete" in " ".join(result.warnings)


def test_the_dry_run_bounds_the_cost_and_the_cap_holds(ask, provider):
    settings = {"strategy": "search", "price": (1, 2), "max_output": 2000}
    estimate = reread.estimate(QUESTION, context=diary(3000), **provider.settings(), **settings)
    with pytest.raises(reread.CostCapError):
        ask(max_cost=0.001, **settings)
    assert provider.count == 0
    assert ask(**settings).cost_usd <= estimate.high.cost_usd and provider.count <= estimate.calls


@pytest.mark.parametrize(
    ("repeats", "tokens", "advice"),
    [(1, 9000, "Lower `read_tokens`"), (1, 1, "at least 200"), (3000, None, "Shorten the question")],
)
def test_a_reading_that_cannot_be_made_is_refused_before_any_call(ask, provider, repeats, tokens, advice):
    with pytest.raises(reread.InputError, match=advice):
        ask(QUESTION * repeats, strategy="search", read_tokens=tokens, window=8000)
    assert provider.count == 0


def test_the_command_says_how_much_it_read_and_gives_the_sweep(provider, tmp_path):
    (path := tmp_path / "diary.txt").write_text(diary(3000))
    provider.script = answering()
    done = run_cli("ask", path, "-q", QUESTION, "--window", 8000, "--read-tokens", 900, *provider.flags())
    assert done.returncode == 0 and done.stdout.startswith("1,577 pounds [1].\n\n[1] ")
    assert re.search(r"The search read \d+ of [\d,]+ tokens", done.stderr)
    assert "reread ask --strategy sweep" in done.stderr and "--read-tokens" not in done.stderr


def test_a_second_question_about_a_file_neither_splits_nor_indexes_it_again(provider, tmp_path, monkeypatch):
    (path := tmp_path / "diary.txt").write_text(diary(3000))
    provider.script = answering()
    arguments = {"files": path, "strategy": "search", **provider.settings()}
    reread.ask(QUESTION, **arguments)
    monkeypatch.delattr("reread.documents.passages._offsets")
    monkeypatch.delattr("reread.selection.index._build")
    assert reread.ask("Who paid for the lantern?", **arguments).citations[0].quote == FACT


def test_an_unexplained_refusal_of_a_short_input_is_not_taken_for_its_length(ask, provider):
    provider.script = Turn(error=(400, {"error": {"message": "Bad request"}}))
    events = []
    with pytest.raises(reread.ModelError, match="Bad request"):
        ask(context=FACT, on_event=events.append)
    assert not any("does not fit" in event.text for event in events)


class Measured:
    """A local model whose answering pass can be made to fail."""

    def __init__(self, tokens_a_second, fails):
        self.profile = replace(
            Profile(window=65_536, slow=True), speed=Speed(tokens_a_second, 7, True), traces=2
        )
        self.fails, self.passes = fails, 0

    async def stream(self, request):
        if request.purpose in self.fails:
            raise reread.ModelError("It stopped.", "balance")
        self.passes += request.purpose == "trace"
        for sample in request.samples:
            yield reread.Reply('{"searches": []}', reasoning="A thought.", sample=sample)


@pytest.mark.parametrize("method", ["ask", "ask_each"])
@pytest.mark.parametrize(
    ("speeds", "fails", "strategy"),
    [
        ((2000, 20), ["answer"], "trace-as-state"),
        ((20, 2000), ["answer"], "search"),
        ((2000, 20), ["trace", "answer"], "search"),
    ],
    ids=["slower", "faster", "nothing to lose"],
)
def test_a_speed_measured_since_does_not_cost_a_resume_its_calls(tmp_path, method, speeds, fails, strategy):
    (path := tmp_path / "diary.txt").write_text(diary(500))
    with reread.Session(Measured(speeds[0], fails)) as session, suppress(reread.ModelError):
        getattr(session, method)([QUESTION], files=path)
    with reread.Session(model := Measured(speeds[1], [])) as session:
        (result,) = getattr(session, method)([QUESTION], files=path)
        assert getattr(result, "result", result).strategy == strategy
        assert bool(model.passes) == ("trace" in fails)
        assert session.ask(QUESTION, files=path).strategy == (
            "search" if speeds[1] == 20 else "trace-as-state"
        )


@pytest.mark.parametrize(
    ("question", "reply"),
    [
        ("Summarise what the board did.", "It bought a lantern"),
        ("What is the largest sum that the board paid?", "1,577 pounds"),
        (QUESTION, "Das steht nicht im Text"),
        (QUESTION, "文中没有提到。1,577 pounds"),
    ],
)
def test_a_cited_summary_ranking_or_denial_says_that_only_part_was_read(ask, provider, question, reply):
    provider.script = answering(f"{reply} [#1501].")
    result = ask(question, strategy="search", read_tokens=900)
    assert result.citations[0].quote == FACT and "The search read only" in result.answer


@pytest.mark.parametrize(
    ("days", "settings", "strategy"),
    [
        (5, {}, "question-first"),
        (5, {"read_tokens": 900}, "question-first"),
        (5, {"traces": 2}, "trace-as-state"),
        (5, {"rounds": 2}, "trace-as-state"),
        (5, {"strategy": "trace-as-state"}, "trace-as-state"),
        (3000, {"window": 16_000}, "search"),
    ],
)
def test_a_model_that_gains_nothing_by_it_rereads_only_if_asked(
    ask, provider, tmp_path, monkeypatch, days, settings, strategy
):
    (profiles := tmp_path / "profiles.toml").write_text("[all]\nrereads = false\n")
    monkeypatch.setenv("REREAD_PROFILES", str(profiles))
    provider.script = answering("1,577 pounds.")
    assert ask(context=diary(days), **settings).strategy == strategy
    if strategy == "question-first":
        assert provider.count == 1 and provider.requests[0].text.count(QUESTION) == 2
