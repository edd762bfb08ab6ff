"""`reread chat`, from a pipe and in a terminal."""

import json
import os
import select
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import pytest

from reread.cli.chat import _share
from tests.chat.test_chat import FIRST, NEXT, SPENDING, reader
from tests.helpers import REREAD, run_cli
from tests.provider import Gate, Turn
from tests.provider.script import PATIENCE


@pytest.fixture
def words(provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("report.txt").write_text(SPENDING)
    provider.script = reader
    return ["chat", "report.txt", "--strategy", "first-pass", *provider.flags()]


def test_a_pipe_gets_each_answer_with_its_sources_and_checks(words):
    done = run_cli(*words, "-q", FIRST, stdin=f"\ufeff\r\n {NEXT}\r\n")
    assert done.returncode == 0 and done.stdout.count(f"> {SPENDING}") == 2
    assert done.stdout.index("Checks: 1,577 found [1]") < done.stdout.index("Checks: 1,373 found [1]")


def test_json_has_a_line_for_each_question_and_a_failure_does_not_end_the_chat(words, provider):
    provider.queue(reader, Turn(error=400))
    done = run_cli(*words, "--json", "--save", "chat.json", stdin=f"{FIRST}\nBroken?\n{NEXT}")
    first, failed, last = map(json.loads, done.stdout.splitlines())
    assert done.returncode == 1 and failed["answer"] is None and failed["error"]
    assert (first["checks"][0]["text"], last["checks"][0]["text"]) == ("1,577", "1,373")
    assert run_cli("chat", "--resume", "chat.json", *provider.flags(), stdin="Why?").returncode == 0
    assert NEXT in provider.requests[-1].text and "Broken" not in provider.requests[-1].text


def test_the_page_has_every_turn_in_the_users_words_resumed_ones_too(words, provider):
    assert run_cli(*words, "--save", "chat.json", "--html", "chat.html", stdin=FIRST).returncode == 0
    assert FIRST in Path("chat.html").read_text()
    run_cli("chat", "--resume", "chat.json", "--html", "chat.html", *provider.flags(), stdin=NEXT)
    page = Path("chat.html").read_text()
    assert page.index(FIRST) < page.index(NEXT) and page.count("<mark") >= 2


@pytest.mark.parametrize("path", ["report.txt", "chat.json"])
def test_a_page_replaces_neither_a_document_nor_the_saved_chat(words, provider, path):
    done = run_cli(*words, "--save", "chat.json", "--html", path, stdin=FIRST)
    assert (done.returncode, provider.count) == (2, 0) and "would replace" in done.stderr


def test_a_pipe_stops_at_a_refused_key(words, provider):
    provider.script = Turn(error="key")
    assert run_cli(*words, stdin=f"{FIRST}\n{NEXT}\n").returncode == 1 and provider.count == 1


def test_a_dry_run_prices_all_the_questions_and_writes_nothing(words, provider):
    done = run_cli(*words, "--dry-run", "--json", "--save", "chat.json", stdin=f"{FIRST}\n{NEXT}\n")
    assert (json.loads(done.stdout)["calls"], provider.count, Path("chat.json").exists()) == (2, 0, False)


@pytest.mark.parametrize("files", [[], ["-"]])
def test_stdin_cannot_be_the_document(files):
    done = run_cli("chat", *files, stdin="Text.")
    assert done.returncode == 2 and "questions from stdin" in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs a pty and setsid")
def test_a_terminal_streams_stops_at_ctrl_c_and_recalls_the_line(words, provider):
    provider.queue(reader, Turn("Slowly it comes, word by word.", "Hm.", gate=Gate(), gate_at=20))
    ours, theirs = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    environment = {**os.environ, "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}

    def press(keys, *expected):
        os.write(ours, keys.encode())
        shown, deadline = b"", time.monotonic() + PATIENCE
        for text in expected:
            while text not in shown:
                assert select.select([ours], [], [], PATIENCE)[0] and time.monotonic() < deadline, shown
                shown += os.read(ours, 4096)
            shown = shown.partition(text)[2]

    prompt = b"\x1b[?2004h"  # The line editor turns on bracketed paste when it starts to read.
    with subprocess.Popen(["setsid", "--ctty", *REREAD, *words], env=environment, **streams) as process:
        try:
            press("", prompt)
            press("Never mind\x03", prompt)
            press(f"{FIRST[1:]}\x01{FIRST[0]}\r", b"1,577 found", prompt)
            press(f"{NEXT}\r", b"Slowly it")
            press("\x03", b"is not an answer", b"Stopped.", prompt, b">")
            press("\x1b[A", b"before?")
            press("\r", b"1,373 found", prompt)
            press("\x04")
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
    assert provider.hangups == 1
    said = [each["content"] for each in provider.requests[-1].messages]
    assert said[0].endswith(FIRST) and said[1:] == ["capital spending was 1,577.", NEXT]


def test_ctrl_c_while_the_page_is_drawn_keeps_a_typed_chat(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr("reread.asking.sharing.page_of", Mock(side_effect=KeyboardInterrupt))
    monkeypatch.setattr("sys.stdin", Mock(isatty=lambda: True))
    assert _share(Mock(), tmp_path / "chat.html") == 0 and "Stopped" in capsys.readouterr().err
    assert not [*tmp_path.glob("*chat*")]
