"""What could not be read is in the result and the exit status."""

import json

import pytest

import reread
from tests import sweeping
from tests.helpers import run_cli
from tests.provider import Turn
from tests.server.mcp.clients import in_process


@pytest.fixture
def folder(provider, tmp_path):
    (folder := tmp_path / "leases").mkdir()
    (folder / "a.txt").write_text("The flat is let to Ann.\n")
    (folder / "torn.pdf").write_bytes(b"%PDF-1.4 torn")
    (folder / ".hidden").write_text("This is left out on purpose.")
    provider.script = lambda request, n: '{"passages": []}' if sweeping.is_segment(request) else "Ann."
    return folder


@pytest.mark.parametrize("strategy", ["first-pass", "search", "sweep"])
def test_a_file_that_could_not_be_read_makes_the_answer_incomplete(provider, folder, strategy):
    done = run_cli(
        "ask", folder, "-q", "Who has the shop?", "--strategy", strategy, "--json", *provider.flags()
    )
    result = json.loads(done.stdout)
    assert (done.returncode, result["complete"], result["coverage"]["skipped"]) == (1, False, ["torn.pdf"])
    assert ("torn.pdf" in result["answer"]) == (strategy != "first-pass")
    assert "every part" not in result["answer"]

    (folder / "torn.pdf").unlink()
    assert run_cli("ask", folder, "-q", "Who?", "--strategy", strategy, *provider.flags()).returncode == 0


async def test_an_agent_is_told_too(provider, folder):
    async with in_process(provider, folder, strategy="sweep") as client:
        answer = (await client.call_tool("ask", {"paths": ["."], "question": "Who?"})).structured_content
        hints = {tool.name: tool.annotations.read_only_hint for tool in (await client.list_tools()).tools}
    assert not answer["complete"] and "torn.pdf" in answer["answer"]
    assert hints == {"ask": False, "estimate": True, "start": False, "result": False}


@pytest.mark.parametrize("more", [(), ("--each",)])
def test_a_sweep_with_a_failed_segment_gives_its_answer_and_exits_with_1(provider, tmp_path, more):
    (path := tmp_path / "run.log").write_text(sweeping.log(600))
    provider.script = lambda request, n: (
        Turn(error="filter") if "x-300 " in sweeping.segment_of(request) else sweeping.reader(request, n)
    )
    flags = ("--strategy", "sweep", "--segment-tokens", 2000, *more, *provider.flags())
    done = run_cli("ask", path, "-q", sweeping.QUESTION, *flags)
    assert done.returncode == 1 and "Mirela" in done.stdout and "could not be read" in done.stdout


def test_each_file_is_a_row_with_a_result_or_an_error(provider, folder):
    with reread.Session(traces=1, **provider.settings()) as session:
        rows = session.ask_each(["Who?", "What?"], files=folder)
    assert [(row.file, row.question) for row in rows] == [
        (name, question) for name in ("a.txt", "torn.pdf") for question in ("Who?", "What?")
    ]
    assert rows[0].result.answer.startswith("Ann") and rows[0].error is None
    assert rows[2].result is None and isinstance(rows[2].error, reread.InputError)
