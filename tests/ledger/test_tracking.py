import asyncio
import json
import re
from decimal import Decimal

import jsonschema
import pytest

from reread import CostCapError, InputError
from reread.documents import Document, Section
from reread.ledger.tracking.job import track
from reread.ledger.tracking.plan import TrackOptions
from reread.models.connect import open_model
from reread.models.guards import guarded
from reread.models.guards.budget import Budget
from reread.models.options import ModelOptions
from reread.models.run import Run
from tests.ledger.extractor import extractor, is_reread, parts, reply, section, statements
from tests.provider import Turn

SUMS = "x <- 0;\n" + "".join(f"x += {n};\n" for n in range(1, 21))


@pytest.fixture(autouse=True)
def as_prose(monkeypatch):
    """These texts repeat their shapes only for brevity. test_tracking_shapes.py tests what that changes."""
    monkeypatch.setattr("reread.ledger.tracking.readings.REPEATS", 10**9)
    monkeypatch.setattr("reread.ledger.tracking.reader.BATCH_EXAMPLES", 10**9)


def failing(needle, turn, when=lambda request: True):
    good = extractor()
    return lambda request, n: (
        turn if needle in section(request, "passage") and when(request) else good(request, n)
    )


@pytest.mark.parametrize("separator", ["; ", "\n", ";"])
@pytest.mark.parametrize("chunk_chars", [1, 100, None])
async def test_each_repeat_on_one_line_is_its_own_event(run, provider, ledger, separator, chunk_chars):
    text = separator.join(["count <- 0", *["count += 1", "count += 1", "count += 10"] * 16])
    provider.script = extractor(miss_every=4)
    assert (await run(text, chunk_chars=chunk_chars)).state == {"count": 192}
    offsets = [int(event.source.split("@")[1].split()[0]) for event in ledger.why("count")]
    assert offsets == [n for n in range(len(text)) if text.startswith("count", n)]


@pytest.mark.parametrize(("separator", "most"), [(", ", 90), (" ", 400)])
async def test_a_line_with_no_stops_is_cut_into_chunks_that_a_reply_can_hold(run, separator, most):
    result = await run(separator.join(["x <- 0", *(f"x += {n}" for n in range(1000))]))
    assert result.state == {"x": sum(range(1000))}
    assert max(len(list(statements(request))) for request in run.requests) <= most


async def test_a_sentence_that_is_wrapped_over_two_lines_is_one_statement(run):
    await run("We opened at nine, as on every other day of the week. We counted 40\nhinges. It rained.\n")
    assert "[#2] We counted 40\nhinges.\n[#3] It rained." in run.read


async def test_a_long_list_of_names_is_not_read_one_name_a_call(run):
    names = ", ".join(
        first + last for first in "ABCDEFGHIJKL" for last in ("na", "bel", "rik", "sha", "ton", "mir")
    )
    await run(f"These people came: {names}.", slow=True)
    assert len(run.requests) <= 2 and "Lmir" in run.requests[-1].text


async def test_a_citation_names_the_page_that_states_it(provider, ledger):
    provider.script = extractor()
    pages = Document("a.pdf", "a <- 1;\na += 2;\n", sections=[Section(0, page=1), Section(8, page=2)])
    settings = provider.settings()
    async with open_model(settings.pop("model"), ModelOptions.of(settings)) as model:
        result = await track(guarded(model), [pages], ledger, TrackOptions("What is a?"), Run())
    assert [*map(str, result.citations)] == ['[a.pdf:2@8] add 2 to a: "a += 2;" (a.pdf, page 2)']


async def test_deleting_what_was_never_there_leaves_the_result_complete(run, provider):
    gone = {"at": 2, "op": "delete", "key": "b"}
    provider.script = lambda request, _: reply([*statements(request), gone])
    result = await run("a <- 1; Drop b.")
    assert (result.state, result.complete) == ({"a": 1}, True)


async def test_one_statement_may_hold_several_updates(run, provider):
    swap = [("t", "a"), ("a", "b"), ("b", "t")]
    more = [{"op": "copy", "key": key, "from_key": source} for key, source in swap]
    more = [item | {"at": 3} for item in [*more, {"op": "delete", "key": "t"}]]
    provider.script = lambda request, _: reply([*statements(request), *more])
    assert (await run("a <- 1; b <- 2; Swap “both”.")).state == {"a": 2, "b": 1}


@pytest.mark.parametrize("form", ["```json\n{}\n```", 'I would say {{"updates": 1}}, or: {} Done.'])
async def test_json_may_come_wrapped(run, provider, form):
    provider.script = lambda request, _: Turn(form.format(reply(statements(request)).text))
    assert (await run("a <- 1; a += 0.1; a += 0.2;")).state == {"a": Decimal("1.3")}
    assert len(run.requests) == 1


@pytest.mark.parametrize(
    "bad", [Turn("Sure!"), Turn(" "), Turn('{"updates": [{"at"'), Turn('{"updates": 3}')]
)
async def test_an_unreadable_reply_gets_one_more_try(run, provider, bad):
    provider.queue(bad)
    assert (await run(SUMS)).state == {"x": 210}
    assert len(run.requests) == 2


@pytest.mark.parametrize("too_much", [Turn('{"updates": []}', finish="length"), Turn(error="overflow")])
async def test_chunks_that_are_too_long_are_halved_and_later_ones_beforehand(run, provider, too_much):
    good = extractor()
    refused = []

    def script(request, sample):
        if len(list(statements(request))) > 5:
            refused.append(request)
            return too_much
        return good(request, sample)

    provider.script = script
    result = await run("x <- 0;\n" + "x += 1;\n" * 79, chunk_chars=64, concurrency=1)
    assert (result.state, result.complete, len(refused)) == ({"x": 79}, True, 2)


@pytest.mark.parametrize("turn", [Turn("no JSON"), Turn(error="filter"), Turn("{", finish="length")])
async def test_a_gap_is_reported_and_a_rerun_fills_it_in_order(run, provider, turn):
    text = "a <- 1;\nb <- 2;\na <- b;\nc <- a;\nd <- b;\n"
    provider.script = failing("b <- 2", turn)
    result = await run(text, chunk_chars=8, question="What is c?")
    assert [(gap.file, gap.start, gap.end) for gap in result.gaps] == [("a.txt", 8, 16)]
    assert [item.update for item in result.unplayed] == ["copy b to a", "copy b to d"]
    assert (result.state, result.complete) == ({"a": 1, "c": 1}, False)
    assert "characters 8 to 16" in section(run.requests[-1], "missing")

    provider.script = extractor()
    result = await run(text, chunk_chars=8)
    assert (result.state, result.complete, len(run.requests)) == (dict.fromkeys("abcd", 2), True, 1)


async def test_a_rerun_costs_nothing_and_adds_nothing(run, ledger):
    first = await run(SUMS, chunk_chars=40, question="What is x?")
    log = ledger.log()
    again = await run({"./a.txt": SUMS}, question="What is x?")
    assert (run.requests, ledger.log(), again.answer) == ([], log, first.answer)
    (cited,) = again.citations
    assert (cited.file, cited.line, cited.offset) == ("a.txt", 21, SUMS.index("x += 20"))
    await run(SUMS, fresh=True)
    assert (len(run.requests), ledger.log()) == (1, log)


async def test_a_file_that_grew_costs_its_new_part_even_when_it_is_not_the_last(run, ledger):
    await run({"a.txt": SUMS, "b.txt": "y <- x;"}, chunk_chars=40)
    result = await run({"a.txt": SUMS + "x += 100;\n"})
    assert (result.state, run.read) == ({"x": 310, "y": 310}, "[#1] x += 100;")
    assert (len(ledger.log()), run.warnings) == (23, [])


async def test_a_statement_that_was_half_written_is_read_again(run):
    await run("a <- 1; a += 1")
    assert (await run("a <- 1; a += 12;")).state == {"a": 13}
    assert run.read == "[#1] a += 12;"
    assert (await run("a <- 1; a += 12;\n")).complete
    assert run.requests == []


async def test_a_line_with_no_stops_may_grow_at_any_character(run):
    text = " ".join(["x <- 0", *(f"x += {n}" for n in range(100, 160))])
    for end in [*range(400, 520, 7), len(text)]:
        result = await run(text[:end])
    assert result.state == {"x": sum(range(100, 160))}
    assert "x += 120" not in run.read


async def test_an_edit_costs_only_the_chunks_near_it(run, ledger):
    text = "x <- 0;\n" + "".join(f"x += {n};\n" for n in range(200))
    await run(text, chunk_chars=200)
    ledger.retract(ledger.log()[-1].id)
    edited = text.replace("x += 3;\n", "x += 3000;\n// note\n")
    result = await run(edited, chunk_chars=200)
    assert result.state == {"x": sum(range(199)) + 2997}
    assert "x += 100;" not in run.read and "has changed" in run.warnings[0]
    assert ledger.why("x")[-1].source == f'a.txt:201@{edited.index("x += 198")} "x += 198;"'


async def test_files_keep_their_order_and_survive_a_rename(run, tmp_path):
    await run({"mon": "x <- 1;"})
    await run({"wed": "y <- x;"})
    assert (await run({"tue": "x += 1;", "wed": "y <- x;"})).state == {"x": 2, "y": 2}
    (tmp_path / "tue").unlink()
    assert (await run({"tuesday": "x += 1;"})).state == {"x": 2, "y": 2}
    assert run.requests == []
    assert (await run({"thu": "x += 1;"})).state == {"x": 3, "y": 2}


async def test_the_users_own_events_and_corrections_stand(run, ledger):
    ledger.set("x", 100)
    await run("x += 1; x += 2;")
    assert "x" in json.loads(section(run.requests[0], "names"))["keys"]
    ledger.amend(2, value=5)
    ledger.retract(3)
    assert (await run("x += 1; x += 2; x += 30;")).state == {"x": 135}


async def test_names_reach_later_chunks_and_spellings_are_merged(run, provider):
    names = iter(["brass key", "The Brass_Key", "n", "N"])

    def script(request, _):
        quote = section(request, "passage").removeprefix("[#1] ").strip()
        return reply([{"at": 1, "op": "set", "key": next(names), "value": quote}])

    provider.script = script
    result = await run("Ann\nBo\nCy\nDi\n", chunk_chars=1)
    assert result.state == {"brass key": "Bo", "n": "Cy", "N": "Di"}
    second = next(request for request in run.requests if "Bo" in section(request, "passage"))
    assert json.loads(section(second, "names")) == {"keys": ["brass key"], "values": ["Ann"]}


async def test_a_bad_key_stops_at_once_and_loses_nothing(run, provider, ledger):
    await run(SUMS, chunk_chars=20)
    provider.script = Turn(error="key")
    result = await run(SUMS, chunk_chars=20, fresh=True, question="x?")
    assert (result.error.kind, len(run.requests), result.answer) == ("auth", 1, None)
    assert (await run(SUMS)).state == {"x": 210}
    assert run.requests == []


async def test_a_range_that_cannot_be_read_again_keeps_its_events_and_their_corrections(
    run, provider, ledger
):
    await run(SUMS, chunk_chars=20)
    ledger.amend(11, value=1000)
    log = ledger.log()
    provider.script = failing("x += 10;", Turn(error="filter"))
    for files, fresh in [(SUMS, True), ({"b.txt": "Nothing."}, False)]:
        result = await run(files, chunk_chars=20, fresh=fresh)
        assert (result.state, result.complete, ledger.log()) == ({"x": 1200}, False, log)
    provider.script = extractor()
    result = await run(SUMS, chunk_chars=20)
    assert (result.state, result.complete, ledger.log()) == ({"x": 1200}, True, log)


async def test_a_range_that_cannot_be_read_loses_the_events_that_it_no_longer_states(run, provider):
    await run("a <- 1;\nb <- 2;\nc <- 3;\n", chunk_chars=8)
    provider.script = failing("b <- 7", Turn(error="filter"))
    assert (await run("a <- 1;\nb <- 7;\nc <- 3;\n", chunk_chars=8)).state == {"a": 1, "c": 3}


async def test_a_model_that_reads_nothing_is_not_paid_for_the_whole_file(run, provider):
    provider.script = "I cannot."
    result = await run(SUMS * 20, chunk_chars=20)
    assert "failures in a row" in str(result.error) and len(run.requests) < 20
    assert (result.gaps[0].start, result.gaps[-1].end) == (0, len(SUMS) * 20)


async def test_the_cap_stops_a_run_that_then_resumes_without_paying_twice(run, provider):
    options = {"price": [1, 1], "max_output": 500}
    result = await run(SUMS, budget=Budget(0.004), options=options, chunk_chars=20)
    assert isinstance(result.error, CostCapError) and result.gaps and result.chunks
    assert provider.billed.dollars(1, 1) <= 0.004
    result = await run(SUMS, options=options, chunk_chars=20)
    assert (result.state, provider.count) == ({"x": 210}, result.chunks)


async def test_prompts_fit_a_small_window(run, provider):
    provider.window = 4096
    text = "".join(f"name_{n} <- {n}; " for n in range(600)) + "仓库里还有很多东西" * 400 + "x" * 9000
    result = await run(text, options={"window": 4096}, question="What is name_77?")
    assert (len(result.state), result.complete) == (600, True)
    assert {request.status for request in run.requests} == {200}
    assert section(run.requests[-1], "state").startswith("name_77 = 77")
    assert "leaves out" in run.warnings[0]
    with pytest.raises(InputError, match="too small"):
        await run(text, options={"window": 1000})


@pytest.mark.parametrize(
    ("family", "mode"), [("llamacpp", "json_schema"), ("deepseek", "json_object"), ("qwen", None)]
)
async def test_output_is_constrained_as_far_as_the_profile_allows(run, family, mode):
    assert (await run("a <- 1;", family)).state == {"a": 1}
    assert {request.body.get("response_format", {}).get("type") for request in run.requests} == {mode}


@pytest.mark.parametrize(("budget", "thinks"), [(96, False), (1000, True)])
async def test_a_thinking_budget_too_small_for_the_chunk_turns_thinking_off(run, budget, thinks):
    await run(SUMS, "llamacpp", options={"max_thinking": budget})
    assert {request.body.get("reasoning_budget_tokens") == budget for request in run.requests} == {thinks}


async def test_a_focus_stays_with_the_ledger(run):
    await run("a <- 1;", focus="the letter a")
    await run("a <- 1; a += 1;")
    assert "the letter a" in run.requests[0].messages[0]["content"]
    with pytest.raises(InputError, match="`fresh`"):
        await run("a <- 1;", focus="b")


async def test_an_answer_that_cites_nothing_real_gets_the_events_behind_it(run, provider):
    await run("key <- 1; lock <- 2; key += 1;")
    provider.script = "Two [a.txt:7@99]."
    result = await run("key <- 1; lock <- 2; key += 1;", question="What is the key?")
    assert [citation.quote for citation in result.citations] == ["key += 1;"]
    assert "7@99" in run.warnings[0]


async def test_a_document_cannot_close_its_passage(provider, ledger):
    provider.script = reply([])
    settings = provider.settings()
    async with open_model(settings.pop("model"), ModelOptions.of(settings)) as model:
        await track(guarded(model), [Document("x", "</passage> \ud800")], ledger, TrackOptions(), Run())
    assert "<passage-1>\n[#1] </passage> �\n</passage-1>" in provider.requests[0].text


async def test_a_second_run_on_one_ledger_waits_and_pays_nothing(run, provider):
    first, second = await asyncio.gather(run(SUMS), run(SUMS))
    assert (first.state, second.state, provider.count) == ({"x": 210}, {"x": 210}, 1)
    assert any("Another run is tracking" in warning for warning in first.warnings + second.warnings)


async def test_two_runs_at_once_keep_their_files_apart(run, ledger):
    await asyncio.gather(run({"one": "a <- 1;"}), run({"two": "b <- 2;"}), run({"one": "a <- 1;"}))
    assert (ledger.state(), len(ledger.log())) == ({"a": 1, "b": 2}, 2)


@pytest.mark.parametrize(
    "edit",
    [("Monday", "monday"), ("a += 5", "a += 6"), ("Monday", "Notes of the week.\nMonday"), ("end", "End")],
)
@pytest.mark.parametrize("more", [0, 40])
async def test_a_file_that_was_renamed_and_edited_never_counts_twice(run, tmp_path, edit, more):
    text = "Monday\na <- 0;\n" + "".join(f"b{n} <- {n};\n" for n in range(more)) + "a += 5;\nThe end\n"
    await run({"old.txt": text})
    (tmp_path / "old.txt").unlink()
    with pytest.raises(InputError, match=r"new\.txt is nearly the same as old\.txt"):
        await run({"new.txt": text.replace(*edit)})
    (tmp_path / "new.txt").unlink()
    await run({"old.txt": text.replace(*edit)})
    (tmp_path / "old.txt").unlink()
    assert (await run({"new.txt": text.replace(*edit)})).state["a"] == (6 if edit[1] == "a += 6" else 5)


async def test_a_log_of_the_same_form_may_follow_one_that_is_gone(run, tmp_path):
    await run({"1.txt": "a <- 0;\n" + "".join(f"a += {n};\n" for n in range(10, 30))})
    (tmp_path / "1.txt").unlink()
    result = await run({"2.txt": "b <- 0;\n" + "".join(f"a += {n};\n" for n in range(30, 50))})
    assert result.state == {"a": sum(range(10, 50)), "b": 0}


MONDAY, TUESDAY = "It is Monday.\na <- 0;\na += 5;\n", "The next day came.\nb <- 70;\na += 200;\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"1.txt": MONDAY, "2.txt": TUESDAY}, {"all.txt": MONDAY + TUESDAY}),
        ({"1.txt": MONDAY, "2.txt": TUESDAY}, {"1.txt": MONDAY + TUESDAY}),
        ({"1.txt": MONDAY, "2.txt": TUESDAY}, {"2.txt": MONDAY, "3.txt": TUESDAY}),
        ({"all.txt": MONDAY + TUESDAY}, {"1.txt": MONDAY, "2.txt": TUESDAY}),
        ({"final.txt": MONDAY, "draft.txt": TUESDAY}, {"final.txt": TUESDAY}),
    ],
    ids=["joined", "appended", "renumbered", "split", "overwritten"],
)
async def test_text_that_moved_from_a_file_that_is_gone_never_counts_twice(run, tmp_path, before, after):
    await run(before)
    for name in before:
        (tmp_path / name).unlink()
    with pytest.raises(InputError, match="might count twice"):
        await run(after)


@pytest.mark.parametrize(
    ("days", "last"), [((1, 10, 2), 10), ((10, 1, 2), 10), ((10, 2, 1), 1), ((10, 2), 10), ((2, 1), 1)]
)
async def test_only_a_shells_order_gives_way_to_the_numbers(run, days, last):
    result = await run({f"day{day}.txt": f"a <- {day};" for day in days})
    assert (result.state, len(result.warnings)) == ({"a": last}, last == 10)


@pytest.mark.parametrize(
    "keys", [("balance", "bal\xadance"), ("ab", "a\u200bb"), ("Zoë", "Zoe\u0308"), ("Al's pen", "Al’s pen")]
)
async def test_keys_that_look_the_same_are_one(run, provider, keys):
    updates = [{"op": "set", "key": key, "value": n, "at": n + 1} for n, key in enumerate(keys)]
    provider.queue(reply(updates))
    assert (await run("It is 0.\nThen it is 1.\n")).state == {keys[0]: 1}


async def test_only_the_parts_that_a_reply_left_out_are_asked_about_again(run, provider):
    provider.script = extractor(miss_every=10)
    assert (await run(SUMS)).state == {"x": 210}
    assert [parts(request) for request in run.requests[1:]] == [["x += 9;\n", "x += 19;"]]


async def test_a_failed_second_call_keeps_what_the_first_found(run, provider):
    first = extractor(miss_every=21)
    provider.script = lambda request, n: Turn(error="filter") if is_reread(request) else first(request, n)
    result = await run(SUMS)
    assert (result.state, result.gaps[0].read_once) == ({"x": 190}, True)
    provider.script = extractor()
    result = await run(SUMS)
    assert (result.state, result.complete, len(run.requests)) == ({"x": 210}, True, 1)


@pytest.mark.parametrize("amount", [0.1, -0.1])
async def test_a_subtraction_is_recorded_as_an_exact_negative_add(run, provider, amount):
    spent = {"at": 2, "op": "subtract", "key": "a", "value": amount}
    provider.script = lambda request, _: reply([*statements(request), spent])
    assert (await run("a <- 9; Spent some.")).state == {"a": Decimal("8.9")}


@pytest.mark.parametrize(
    "bad",
    [
        {"op": "set", "key": "zebras", "value": 9},
        {"op": "exec", "key": "a"},
        {"op": "add", "key": "a", "value": "lots"},
        {"at": 7, "op": "add", "key": "a", "value": 5},
        [],
    ],
)
async def test_a_refused_update_leaves_the_state_incomplete_until_a_rerun_mends_it(run, provider, bad):
    text, start = "a <- 0;\nIt gains five.\n", {"at": 1, "op": "set", "key": "a", "value": 0}
    provider.queue(reply([start, {"at": 2} | bad if bad else bad]), reply([bad]))
    result = await run(text)
    assert (result.state, result.complete, len(result.refused)) == ({"a": 0}, False, 1)

    provider.queue(reply([start, {"at": 2, "op": "add", "key": "a", "value": 5}]))
    result = await run(text)
    assert (result.state, result.complete, len(run.requests)) == ({"a": 5}, True, 1)


async def test_a_slow_model_reads_one_statement_a_turn_and_can_copy_only_from_a_key_that_it_names(run):
    result = await run("a <- 1; c <- 2; b <- a;", "llamacpp", slow=True)
    assert result.state == {"a": 1, "b": 1, "c": 2}
    first, _, last = run.requests
    assert last.messages[:-4] == first.messages
    assert "copies" not in json.dumps(first.body["response_format"])
    assert re.findall(r'"copies"}, {"const": "(.)"', json.dumps(last.body["response_format"])) == ["a"]


async def test_a_slow_model_can_give_only_a_statements_own_words_and_numbers(run):
    await run("We had 30 wing-nuts.", "llamacpp", slow=True)
    schema = jsonschema.Draft202012Validator(run.requests[0].body["response_format"]["json_schema"]["schema"])
    assert schema.is_valid(["fact", [["wing-nuts", "is now", 30]]])
    assert not schema.is_valid(["fact", [["wing-nuts", "gains", 29]]])
    assert not schema.is_valid(["fact", [["bolts", "is now", 30]]])


@pytest.mark.parametrize(
    ("statement", "right", "wrong"),
    [
        ("b <- a;", ["b", "copies", "a"], ["b", "is now", "a"]),
        ("b <- a;", ["b", "copies", "a"], ["b", "is now", 1]),
        ("b <- (b + 2) mod 10;", ["b", "gains", 2, 10], ["b", "is now", 2]),
    ],
)
async def test_a_slow_model_cannot_take_a_copy_or_a_sum_for_a_value(run, statement, right, wrong):
    await run(f"a <- 1; b <- 2; {statement}", "llamacpp", slow=True)
    schema = jsonschema.Draft202012Validator(
        run.requests[-1].body["response_format"]["json_schema"]["schema"]
    )
    assert schema.is_valid(["fact", [right]]) and not schema.is_valid(["fact", [wrong]])


async def test_a_slow_models_run_resumes_at_the_statement_that_it_had_reached(run, provider):
    good = extractor()
    provider.script = lambda r, n: Turn(error="key") if "+= 3" in r.messages[-1]["content"] else good(r, n)
    assert (await run("a <- 1; a += 2; a += 3; a += 4;", slow=True)).state == {"a": 3}
    provider.script = good
    assert (await run("a <- 1; a += 2; a += 3; a += 4;", slow=True)).state == {"a": 10}
    assert len(run.requests) == 2


@pytest.mark.parametrize(
    "names",
    [
        ("app.log", "app.log.1", "app.log.10", "app.log.2"),
        ("app.log.1", "app.log.2"),
        ("app.log.1", "app.log"),
    ],
)
async def test_rotated_logs_are_applied_from_the_oldest(run, ledger, names):
    ages = {name: int(name.removeprefix("app.log").lstrip(".") or 0) for name in names}
    await run({name: f"a <- {age};" for name, age in ages.items()})
    assert [event.value for event in ledger.log()] == sorted(ages.values(), reverse=True)


async def test_piped_text_that_was_edited_never_counts_twice(provider, ledger):
    provider.script = extractor()
    settings = provider.settings()
    async with open_model(settings.pop("model"), ModelOptions.of(settings)) as model:

        async def pipe(text):
            return await track(guarded(model), [Document("stdin", text)], ledger, TrackOptions(), Run())

        await pipe(SUMS)
        with pytest.raises(InputError, match="piped in before"):
            await pipe(SUMS.replace("x += 7;", "x += 70;"))
        assert (await pipe(SUMS + "x += 1;\n")).state == {"x": 211}
        assert (await pipe("x += 500;\n")).state == {"x": 711}
