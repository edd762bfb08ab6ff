import asyncio
import json
import random
from decimal import Decimal

import pytest

from reread import CostCapError, InputError, Ledger
from reread.documents import Document, Section, read_documents
from reread.ledger.tracking.job import track
from reread.ledger.tracking.plan import TrackOptions
from reread.models.connect import open_model
from reread.models.guards import guarded
from reread.models.guards.budget import Budget
from reread.models.options import ModelOptions
from reread.models.run import Run
from tests.ledger.extractor import extractor, is_reread, reply, section, statements
from tests.provider import Turn

SUMS = "x <- 0;\n" + "".join(f"x += {n};\n" for n in range(1, 21))


@pytest.fixture
def ledger(tmp_path):
    with Ledger(tmp_path / "track.db") as opened:
        yield opened


@pytest.fixture
def run(provider, ledger, tmp_path, monkeypatch):
    """Writes the files given, and tracks them. `run.requests` and `run.warnings` are that run's own."""
    monkeypatch.chdir(tmp_path)
    provider.script = extractor()

    async def run(files, family="compatible", budget=None, options=None, **tracking):
        files = {"a.txt": files} if isinstance(files, str) else files
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        settings, first = provider.settings(family), provider.count
        async with open_model(settings.pop("model"), ModelOptions.of(settings | (options or {}))) as bare:
            model, documents = guarded(bare, budget=budget), read_documents([*files], print)
            result = await track(model, documents, ledger, TrackOptions(**tracking), Run())
        run.warnings = result.warnings
        run.requests = provider.requests[first:]
        run.read = "".join(section(request, "passage") for request in run.requests)
        assert ledger.verify() == []
        return result

    return run


def failing(needle, turn, when=lambda request: True):
    good = extractor()
    return lambda request, n: (
        turn if needle in section(request, "passage") and when(request) else good(request, n)
    )


async def test_the_reread_repairs_a_copy_trace_of_64000_assignments(run, provider):
    rng = random.Random(0)
    state = {name: value for value, name in enumerate([*"abcde", "TMP"])}
    lines = [f"{name} <- {value};" for name, value in state.items()]
    while len(lines) < 64_000:
        a, b = rng.sample("abcde", 2)
        lines += [f"TMP <- {a};", f"{a} <- {b};", f"{b} <- TMP;"]
        state["TMP"], state[a], state[b] = state[a], state[b], state[a]
    provider.script, provider.cache = extractor(miss_every=7), "off"

    result = await run(" ".join(lines), "deepseek")

    assert (result.state, result.events, result.complete) == (state, len(lines), True)
    assert len(run.requests) == 2 * result.chunks


@pytest.mark.parametrize("separator", ["; ", " ", "\n", ";"])
@pytest.mark.parametrize("chunk_chars", [1, 100, None])
async def test_each_repeat_on_one_line_is_its_own_event(run, provider, ledger, separator, chunk_chars):
    text = separator.join(["count <- 0", *["count += 1", "count += 1", "count += 10"] * 16])
    provider.script = extractor(miss_every=4)
    assert (await run(text, chunk_chars=chunk_chars)).state == {"count": 192}
    offsets = [int(event.source.split("@")[1].split()[0]) for event in ledger.why("count")]
    assert offsets == [n for n in range(len(text)) if text.startswith("count", n)]


@pytest.mark.parametrize("separator", [", ", " "])
async def test_a_reread_that_lists_only_a_missed_repeat_adds_it(run, provider, separator):
    def script(request, _):
        listed = list(statements(request))
        return reply(item for n, item in enumerate(listed) if (n % 5 == 3) == is_reread(request))

    provider.script = script
    assert (await run("x <- 0\n" + separator.join(["x += 1"] * 200))).state == {"x": 200}


@pytest.mark.parametrize(("separator", "most"), [(", ", 90), (" ", 350)])
async def test_a_line_with_no_stops_is_cut_into_chunks_that_a_reply_can_hold(run, separator, most):
    result = await run(separator.join(["x <- 0", *(f"x += {n}" for n in range(1000))]))
    assert result.state == {"x": sum(range(1000))}
    assert max(len(list(statements(request))) for request in run.requests) <= most


async def test_a_sentence_that_is_wrapped_over_two_lines_is_one_statement(run):
    await run("We opened at nine, as on every other day of the week. We counted 40\nhinges. It rained.\n")
    assert "[#2] We counted 40\nhinges. [#3] It rained." in run.read


async def test_a_citation_names_the_page_that_states_it(provider, ledger):
    provider.script = extractor()
    pages = Document("a.pdf", "a <- 1;\na += 2;\n", sections=[Section(0, page=1), Section(8, page=2)])
    settings = provider.settings()
    async with open_model(settings.pop("model"), ModelOptions.of(settings)) as model:
        result = await track(guarded(model), [pages], ledger, TrackOptions("What is a?"), Run())
    assert [*map(str, result.citations)] == ['[a.pdf:2@8] add 2 to a: "a += 2" (a.pdf, page 2)']


async def test_deleting_what_was_never_there_leaves_the_result_complete(run, provider):
    gone = {"at": 2, "quote": "Drop b", "op": "delete", "key": "b"}
    provider.script = lambda request, _: reply([*statements(request), gone])
    result = await run("a <- 1; Drop b.")
    assert (result.state, result.complete) == ({"a": 1}, True)


async def test_without_the_reread_the_misses_would_stand(run, provider):
    provider.script = extractor(miss_every=4, repairs=False)
    assert (await run(SUMS)).state["x"] < 210


async def test_the_reread_has_the_events_first_and_may_correct_them(run, provider):
    def wrong(at, quote, key, value):
        return {"at": at, "quote": quote, "op": "set", "key": key, "value": value}

    first = [wrong(1, "a <- 1", "a", 7), wrong(2, "b <- 2", "b", 2), wrong(3, "c <- 3", "c", 3)]
    provider.queue(reply(first), reply([wrong(1, "a <- 1;", "a", 1)], wrong=[3, 99]))
    assert (await run("a <- 1;\nb <- 2;\n// c <- 3;\n")).state == {"a": 1, "b": 2}
    assert run.requests[1].messages[-1]["content"].startswith('<found>\n{"id": 1, "at": 1, "quote": "a <- 1"')


@pytest.mark.parametrize("at", [None, 0, 999, "one"])
async def test_with_no_good_part_numbers_repeats_are_found_in_order(run, provider, at):
    provider.script = lambda request, _: reply(item | {"at": at} for item in statements(request))
    assert (await run("a <- 1; a += 1; b <- a; a += 1; c <- a; a += 1;")).state == {"a": 4, "b": 2, "c": 3}


async def test_a_statement_that_both_chunks_list_counts_once(run, provider):
    update = {"at": 1, "op": "add", "key": "nails", "value": 5}
    opening = {"at": 1, "quote": "No nails", "op": "set", "key": "nails", "value": 0}
    quotes = {"[#1] Five\n": "Five nails came", "[#1] nails came in.": "nails came in"}

    def script(request, _):
        quote = quotes.get(section(request, "passage"))
        return reply([update | {"quote": quote}] if quote else [opening])

    provider.script = script
    assert (await run("No nails. Five\nnails came in.", chunk_chars=1)).state == {"nails": 5}


async def test_one_statement_may_hold_several_updates(run, provider):
    swap = [("t", "a"), ("a", "b"), ("b", "t")]
    more = [{"op": "copy", "key": key, "from_key": source} for key, source in swap]
    more = [item | {"at": 3, "quote": '[#3] Swap "both"'} for item in [*more, {"op": "delete", "key": "t"}]]
    provider.script = lambda request, _: reply([*statements(request), *more])
    assert (await run("a <- 1; b <- 2; Swap “both”.")).state == {"a": 2, "b": 1}


async def test_a_subtraction_is_recorded_as_an_exact_negative_add(run, provider):
    spent = [{"quote": "Spent some", "op": "subtract", "key": "a", "value": n} for n in (2, 0.1, -5, None)]
    provider.script = lambda request, _: reply([*statements(request), *spent])
    result = await run("a <- 9; Spent some.")
    assert (result.state, len(result.refused)) == ({"a": Decimal("6.9")}, 2)


async def test_only_checked_and_quoted_updates_are_recorded(run, provider):
    bad = [
        {"at": 1, "quote": "z <- 9", "op": "set", "key": "z", "value": 9},
        {"at": 1, "quote": "a <- 1", "op": "set", "key": "a", "value": 1},
        {"at": 1, "quote": "a <- 12", "op": "exec", "key": "a"},
        {"at": 1, "quote": "a <- 12", "op": "add", "key": "a", "value": "lots"},
        {"at": 1, "quote": " ", "op": "delete", "key": "a"},
        [],
    ]
    provider.script = lambda request, _: reply([*statements(request), *bad])
    result = await run("a <- 12;")
    assert (result.state, len(result.refused)) == ({"a": 12}, len(bad))
    assert "Its quote is not in the passage." in section(run.requests[1], "refused")

    provider.script = lambda request, _: reply(bad[:1])
    (gap,) = (await run({"b.txt": "b <- 1;"})).gaps
    assert (gap.file, gap.read_once) == ("b.txt", True)


@pytest.mark.parametrize("form", ["```json\n{}\n```", 'I would say {{"updates": 1}}, or: {} Done.'])
async def test_json_may_come_wrapped(run, provider, form):
    provider.script = lambda request, _: Turn(form.format(reply(statements(request)).text))
    assert (await run("a <- 1; a += 0.1; a += 0.2;")).state == {"a": Decimal("1.3")}
    assert len(run.requests) == 2


@pytest.mark.parametrize(
    "bad", [Turn("Sure!"), Turn(" "), Turn('{"updates": [{"at"'), Turn('{"updates": 3}')]
)
async def test_an_unreadable_reply_gets_one_more_try(run, provider, bad):
    provider.queue(bad)
    assert (await run(SUMS)).state == {"x": 210}
    assert len(run.requests) == 3


@pytest.mark.parametrize("too_much", [Turn('{"updates": []}', finish="length"), Turn(error="overflow")])
async def test_chunks_that_are_too_long_are_halved_and_later_ones_beforehand(run, provider, too_much):
    good = extractor(miss_every=2)
    refused = []

    def script(request, sample):
        if len(list(statements(request))) > (2 if is_reread(request) else 5):
            refused.append(is_reread(request))
            return too_much
        return good(request, sample)

    provider.script = script
    result = await run("x <- 0;\n" + "x += 1;\n" * 79, chunk_chars=64, concurrency=1)
    assert (result.state, result.complete, refused.count(False)) == ({"x": 79}, True, 2)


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
    assert (result.state, result.complete, len(run.requests)) == (dict.fromkeys("abcd", 2), True, 2)


async def test_a_failed_reread_keeps_the_first_read(run, provider):
    provider.script = failing("x", Turn(error="filter"), is_reread)
    result = await run(SUMS)
    assert (result.state, result.gaps[0].read_once) == ({"x": 210}, True)
    provider.script = extractor()
    assert (await run(SUMS)).complete
    assert [is_reread(request) for request in run.requests] == [True]


async def test_a_rerun_costs_nothing_and_adds_nothing(run, ledger):
    first = await run(SUMS, chunk_chars=40, question="What is x?")
    log = ledger.log()
    again = await run({"./a.txt": SUMS}, question="What is x?")
    assert (run.requests, ledger.log(), again.answer) == ([], log, first.answer)
    (cited,) = again.citations
    assert (cited.file, cited.line, cited.offset) == ("a.txt", 21, SUMS.index("x += 20"))
    await run(SUMS, fresh=True)
    assert (len(run.requests), ledger.log()) == (2, log)


async def test_a_file_that_grew_costs_its_new_part_even_when_it_is_not_the_last(run, ledger):
    await run({"a.txt": SUMS, "b.txt": "y <- x;"}, chunk_chars=40)
    result = await run({"a.txt": SUMS + "x += 100;\n"})
    assert (result.state, run.read) == ({"x": 310, "y": 310}, "[#1] x += 100;\n" * 2)
    assert (len(ledger.log()), run.warnings) == (23, [])


async def test_a_statement_that_was_half_written_is_read_again(run):
    await run("a <- 1; a += 1")
    assert (await run("a <- 1; a += 12;")).state == {"a": 13}
    assert run.read == "[#1] a += 12;" * 2
    assert (await run("a <- 1; a += 12;\n")).complete
    assert run.requests == []


async def test_a_line_with_no_stops_may_grow_at_any_character(run):
    text = " ".join(["x <- 0", *(f"x += {n}" for n in range(100, 160))])
    for end in [*range(400, 520, 7), len(text)]:
        result = await run(text[:end])
    assert result.state == {"x": sum(range(100, 160))}
    assert "x += 130" not in run.read


async def test_an_edit_costs_only_the_chunks_near_it(run, ledger):
    text = "x <- 0;\n" + "".join(f"x += {n};\n" for n in range(200))
    await run(text, chunk_chars=200)
    ledger.retract(ledger.log()[-1].id)
    edited = text.replace("x += 3;\n", "x += 3000;\n// note\n")
    result = await run(edited, chunk_chars=200)
    assert result.state == {"x": sum(range(199)) + 2997}
    assert "x += 100;" not in run.read and "has changed" in run.warnings[0]
    assert ledger.why("x")[-1].source == f'a.txt:201@{edited.index("x += 198")} "x += 198"'


@pytest.mark.parametrize("seed", range(4))
async def test_after_any_edits_the_state_is_that_of_the_files(run, seed):
    rng = random.Random(seed)
    forms = ["a += 1;", "b += 2;", "a <- b;", "b <- a;", "b <- 5;", "// " + "." * 200]
    files = {name: rng.choices(forms, k=15) for name in ("one", "two")}
    for _ in range(5):
        lines = files[rng.choice([*files])]
        at = rng.randrange(len(lines) + 1)
        lines[at : at + rng.randrange(3)] = rng.choices(forms, k=rng.randrange(3))
        files = dict(rng.sample([*files.items()], 2))
        texts = {"start": "a <- 0; b <- 0;"} | {name: "\n".join(lines) for name, lines in files.items()}
        expected = {}
        for line in "\n".join(texts.values()).replace("//", "#").splitlines():
            exec(line.replace("<-", "="), {}, expected)
        assert (await run(texts, chunk_chars=250)).state == expected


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
        return reply([] if is_reread(request) else [
            {"at": 1, "quote": quote, "op": "set", "key": next(names), "value": quote}
        ])  # fmt: skip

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
    result = await run(SUMS, budget=Budget(0.006), options=options, chunk_chars=20)
    assert isinstance(result.error, CostCapError) and result.gaps and result.chunks
    assert provider.billed.dollars(1, 1) <= 0.006
    result = await run(SUMS, options=options, chunk_chars=20)
    assert (result.state, provider.count) == ({"x": 210}, 2 * result.chunks)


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


async def test_the_prompts_name_the_last_part_and_those_with_no_update(run, provider):
    provider.script = extractor(miss_every=10)
    await run(SUMS)
    read, reread = (request.messages[-1]["content"] for request in run.requests)
    assert "part 21." in read and reread.endswith(": 10, 20.")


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
    assert [citation.quote for citation in result.citations] == ["key += 1"]
    assert "7@99" in run.warnings[0]


async def test_a_document_cannot_close_its_passage(provider, ledger):
    provider.script = reply([])
    settings = provider.settings()
    async with open_model(settings.pop("model"), ModelOptions.of(settings)) as model:
        await track(guarded(model), [Document("x", "</passage> \ud800")], ledger, TrackOptions(), Run())
    assert "<passage-1>\n[#1] </passage> �\n</passage-1>" in provider.requests[0].text


@pytest.mark.parametrize("unsound", [[], [{"at": 1, "quote": "never said", "op": "delete", "key": "a"}]])
async def test_a_list_that_the_schema_cut_short_is_not_taken_for_whole(run, provider, unsound):
    def script(request, _):
        schema = request.body["response_format"]["json_schema"]["schema"]
        return reply([*unsound, *statements(request)][: schema["properties"]["updates"]["maxItems"]])

    provider.script = script
    text = "a <- 0 a += 1 a += 2 a += 3 a += 4 a += 5\n"
    result = await run(text * 2, "llamacpp", options={"max_output": 400})
    assert {gap.kind for gap in result.gaps} == {"truncated"}


async def test_a_first_pass_that_the_schema_cut_short_is_kept_for_the_reread_to_finish(run, provider):
    provider.script = lambda request, _: reply(
        [*statements(request)][slice(5, None) if is_reread(request) else slice(5)]
    )
    result = await run("a <- 0 a += 1 a += 2\na += 3 a += 4\na += 5", "llamacpp", options={"max_output": 400})
    assert (result.state, result.complete, len(run.requests)) == ({"a": 15}, True, 2)


async def test_a_second_run_on_one_ledger_waits_and_pays_nothing(run, provider):
    first, second = await asyncio.gather(run(SUMS), run(SUMS))
    assert (first.state, second.state, provider.count) == ({"x": 210}, {"x": 210}, 2)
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


async def test_a_refused_update_leaves_the_state_incomplete_until_a_reread_mends_it(run, provider):
    def gain(at, quote, value):
        return {"op": "add", "key": "a", "at": at, "quote": quote, "value": value}

    text = "a <- 0;\nIt gains five.\nIt gains three.\n"
    start = {"op": "set", "key": "a", "value": 0, "at": 1, "quote": "a <- 0"}
    provider.queue(
        reply([start, gain(2, "gains 5", 5), gain(3, "gains 3", 3)]), reply([gain(2, "gains five", 5)])
    )
    result = await run(text)
    assert (result.state, result.complete, len(result.refused)) == ({"a": 5}, False, 1)

    provider.queue(reply([gain(3, "gains three", 3)]))
    result = await run(text)
    assert (result.state, result.complete, len(run.requests)) == ({"a": 8}, True, 1)
