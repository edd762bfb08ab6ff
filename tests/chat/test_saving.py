"""A chat's file is private, opens again, and is never written over by mistake."""

import json
import shutil
import stat
from pathlib import Path

import pytest

import reread
from tests.chat.test_chat import FIRST, NEXT, REPORT, SPENDING, reader
from tests.compatibility.old_data import SAMPLES

SEARCH = {"strategy": "search", "read_tokens": 600}


@pytest.fixture
def session(provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("report.txt").write_text(SPENDING)
    provider.script = reader
    with reread.Session(**provider.settings(), traces=1) as opened:
        yield opened


def test_a_resumed_chat_has_its_results_and_sends_what_an_unbroken_one_would(session, provider):
    Path("report.txt").write_text(REPORT)
    chat = session.chat(files="report.txt", save="chat.json", **SEARCH)
    result = chat.ask(FIRST)
    assert stat.S_IMODE(Path("chat.json").stat().st_mode) == 0o600
    assert "private thought" not in Path("chat.json").read_text()
    resumed = session.chat(resume="chat.json", save="copy.json", **SEARCH)
    assert resumed.turns[0].result.to_json() == result.to_json() | {"traces": []}
    chat.ask(NEXT)
    assert not resumed.ask(NEXT).warnings
    assert [each.body for each in provider.requests[-3:]] == [each.body for each in provider.requests[-6:-3]]


def test_version_1_opens_and_goes_on(session, provider):
    shutil.copyfile(SAMPLES / "chat.json", "chat.json")
    chat = session.chat(files="report.txt", resume="chat.json")
    assert chat.turns[0].result.citations[0].quote == SPENDING
    assert not chat.ask(NEXT).warnings and FIRST in provider.requests[0].text
    assert [turn["question"] for turn in json.loads(Path("chat.json").read_text())["turns"]] == [FIRST, NEXT]


def test_a_resume_names_the_documents_that_differ_but_not_one_that_moved(session):
    Path("in").mkdir()
    for name in "abc":
        Path(f"in/{name}.txt").write_text(f"This is {name}.")
    session.chat(files="in", save="chat.json").ask(FIRST)
    Path("in/a.txt").write_text("This has changed.")
    Path("in/b.txt").rename("in/moved.txt")
    Path("in/c.txt").unlink()
    Path("in/d.txt").write_text("This is new.")
    warnings = session.chat(resume="chat.json").ask(NEXT).warnings
    changes = [
        (text.split(" since")[0], text.partition(".txt")[0][-1]) for text in warnings if "saved" in text
    ]
    assert changes == [("Changed", "a"), ("No longer read", "c"), ("New", "d")]


@pytest.mark.parametrize(
    ("keyword", "change", "message"),
    [
        ("save", {}, "already holds a chat"),
        ("save", {"format": "notes"}, "is not a chat"),
        ("resume", {"version": 2}, "Upgrade reread"),
        ("resume", {"spent_usd": -1}, "damaged"),
        ("resume", {"turns": [{"question": 1}]}, "damaged"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_untouched(session, keyword, change, message):
    text = json.dumps(json.loads((SAMPLES / "chat.json").read_text()) | change)
    Path("chat.json").write_text(text)
    with pytest.raises(reread.InputError, match=message):
        session.chat(files="report.txt", **{keyword: "chat.json"})
    assert Path("chat.json").read_text() == text


@pytest.mark.parametrize("path", ["report.txt/chat.json", "."])
def test_a_path_that_cannot_be_written_is_refused_before_any_call(session, provider, path):
    with pytest.raises(reread.InputError, match="Cannot"):
        session.chat(files="report.txt", save=path).ask(FIRST)
    assert provider.count == 0


def test_two_chats_on_one_file_lose_neither_a_saved_turn_nor_an_answer(session):
    one, other = (session.chat(files="report.txt", save="chat.json") for _ in range(2))
    one.ask(FIRST)
    assert "not saved there" in other.ask(NEXT).warnings[-1]
    assert [row.question for row in session.chat(resume="chat.json").turns] == [FIRST]


@pytest.mark.parametrize("settings", [{}, SEARCH], ids=["whole", "searched"])
@pytest.mark.parametrize("moves", [False, True])
def test_a_resumed_page_finds_a_document_under_its_new_name(session, provider, settings, moves):
    (path := Path("private/report.txt").absolute()).parent.mkdir()
    path.write_text(REPORT if settings else SPENDING)
    provider.script = f"In {path}, capital spending was 1,577."
    session.chat(files=path, save="chat.json", **settings).ask(FIRST)
    provider.script = reader
    files = path.rename("renamed.txt") if moves else None
    session.chat(files=files, resume="chat.json", **settings).ask(NEXT)
    chat = session.chat(resume="chat.json")
    first, page = chat.turns[0].result, chat.to_html()
    assert first.citations[0].file == chat.documents[0].name
    assert first.answer[first.checks[-1].start : first.checks[-1].end] == "1,577"
    assert "has changed" not in page and str(Path.cwd()) not in page


def test_a_document_is_named_as_changed_from_another_folder(session, monkeypatch, tmp_path):
    session.chat(files="report.txt", save="chat.json").ask(FIRST)
    Path("report.txt").write_text(f"{SPENDING} It is audited.")
    Path("other").mkdir()
    monkeypatch.chdir("other")
    chat = session.chat(resume="../chat.json")
    assert [text.split(" since")[0] for text in chat.ask(NEXT).warnings if "saved" in text] == ["Changed"]
    assert tmp_path.name not in chat.to_html()


def test_a_resume_says_how_to_go_on_without_a_document(session):
    session.chat(files="report.txt", save="chat.json").ask(FIRST)
    Path("report.txt").unlink()
    with pytest.raises(reread.InputError, match="which is gone\\. Name the files"):
        session.chat(resume="chat.json")
