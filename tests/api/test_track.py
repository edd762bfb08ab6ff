import asyncio
import pickle

import pytest

import reread
from tests.ledger.extractor import extractor, section
from tests.provider import Turn


@pytest.fixture
def sums(provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    provider.script = extractor()
    (tmp_path / "a.txt").write_text("a <- 1;\nb <- a;\nb += 2;\n")
    return provider.settings()


def test_track_returns_the_state_and_reports_its_calls(provider, sums):
    events = []
    result = reread.track("a.txt", ledger="a.db", question="b?", on_event=events.append, price=(1, 2), **sums)
    assert (result.state, result.citations[0].quote) == ({"a": 1, "b": 3}, "b += 2;")
    assert [e.stage for e in events if e.kind == "ended"] == ["chunk read", "answer"]
    assert "".join(e.text for e in events if e.kind == "answer") == result.answer
    assert result.cost_usd == pytest.approx(provider.billed.dollars(1, 2))
    assert result.cost_usd == pytest.approx(sum(e.cost_usd for e in events if e.kind == "spent"))
    with reread.Ledger("a.db") as ledger:
        assert ledger.state() == result.state


async def test_every_form_works_in_a_running_loop_and_pays_once(provider, sums):
    async with reread.Session(**sums) as session:
        results = await asyncio.gather(*(session.track_async("a.txt", ledger="a.db") for _ in range(2)))
    with reread.Session(**sums) as session:
        results.append(session.track(["a.txt"], ledger="a.db"))
    results.append(reread.track("a.txt", ledger="a.db", **sums))
    results.append(await reread.track_async("a.txt", ledger="a.db", **sums))
    assert ([result.state["b"] for result in results], provider.count) == ([3] * 5, 1)


def test_an_incomplete_result_raises_and_keeps_what_was_read(provider, sums):
    good = provider.script
    provider.script = lambda request, n: "?" if "+=" in section(request, "passage") else good(request, n)
    with pytest.raises(reread.IncompleteError, match="retry") as raised:
        reread.track("a.txt", ledger="a.db", chunk_chars=8, **sums)
    assert pickle.loads(pickle.dumps(raised.value)).result.state == {"a": 1, "b": 1}


def test_a_question_with_nothing_to_answer_from_raises(provider, sums):
    provider.script = Turn('{"updates": []}')
    assert reread.track("a.txt", ledger="a.db", **sums).state == {}
    with pytest.raises(reread.IncompleteError, match="nothing to answer from"):
        reread.track("a.txt", ledger="a.db", question="b?", **sums)


def test_an_update_that_needs_a_starting_value_raises_until_it_has_one(provider, sums, tmp_path):
    (tmp_path / "b.txt").write_text("c += 2;\n")
    with pytest.raises(reread.IncompleteError, match="could not be applied"):
        reread.track("b.txt", ledger="b.db", **sums)
    with reread.Ledger("b.db") as ledger:
        ledger.set("c", 5)
    assert (reread.track("b.txt", ledger="b.db", **sums).state, provider.count) == ({"c": 7}, 1)


def test_the_sessions_total_cap_covers_tracking(provider, sums):
    with (
        reread.Session(max_total_cost=1e-6, price=(1, 2), **sums) as session,
        pytest.raises(reread.CostCapError),
    ):
        session.track("a.txt", ledger="a.db")
    assert provider.count == 0


def test_a_fatal_error_is_raised_as_it_is(provider, sums):
    provider.script = Turn(error="key")
    with pytest.raises(reread.ModelError) as raised:
        reread.track("a.txt", ledger="a.db", **sums)
    assert raised.value.kind == "auth"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"files": []}, "nothing to read"),
        ({"ledger": 3}, "`ledger`"),
        ({"ledger": "a.txt"}, "a.txt"),
        ({"question": " "}, "blank"),
        ({"focus": ["a"]}, "`focus`"),
        ({"concurrency": 0}, "concurrency"),
        ({"traces": 3}, "no use for `traces`"),
        ({"fokus": "a"}, "fokus"),
        ({"max_cost": 1, "model": "compatible:m"}, "price"),
    ],
)
def test_bad_arguments_cost_nothing(provider, sums, tmp_path, arguments, complaint):
    with pytest.raises(reread.InputError, match=complaint):
        reread.track(**{"files": "a.txt", "ledger": "a.db", **sums, **arguments})
    assert (provider.count, (tmp_path / "a.db").exists()) == (0, False)


def test_a_file_that_cannot_be_read_is_a_gap(provider, sums, tmp_path):
    (tmp_path / "days").mkdir()
    (tmp_path / "days" / "1.txt").write_text("a <- 1;\n")
    (tmp_path / "days" / "2.pdf").write_bytes(b"%PDF-1.4 torn")
    with pytest.raises(reread.IncompleteError, match=r"2\.pdf could not be read") as raised:
        reread.track("days", ledger="days.db", **sums)
    result = raised.value.result
    assert (result.state, result.complete, [gap.file for gap in result.gaps]) == ({"a": 1}, False, ["2.pdf"])


def test_a_file_that_a_folders_rules_leave_out_is_a_gap_if_it_is_like_the_others(sums, tmp_path):
    (days := tmp_path / "days").mkdir()
    (days / "1.txt").write_text("a <- 1;\n")
    (days / "2.txt").symlink_to(tmp_path / "a.txt")
    (days / "3.txt").write_text("a += 1;\npassword: tr0ub4dor\n")
    (days / "4.txt").write_text("a += 1;\n")
    (days / ".gitignore").write_text("4.txt\n")
    (days / "server.pem").write_text("private")
    with pytest.raises(reread.IncompleteError) as raised:
        reread.track("days", ledger="days.db", **sums)
    assert [gap.file for gap in raised.value.result.gaps] == ["2.txt", "3.txt", "4.txt"]
