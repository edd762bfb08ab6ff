import pytest

import reread
from reread.benchmarks.base import find_benchmark
from reread.evaluation.ledger_solver import ledger_input
from reread.method.problem import Problem
from reread.prompts import default_prompts
from tests.helpers import run_cli
from tests.ledger.extractor import extractor, section
from tests.provider import Turn


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("statebench") / "problems.jsonl"
    made = run_cli("generate", "statebench", "-o", path, "--lengths", 128, "--problems", 1, "--filler", 0.25)
    assert made.returncode == 0, made.stderr
    return path


@pytest.fixture
def cells(data, provider, tmp_path):
    def evaluate():
        settings = {"data": data, "strategies": ["ledger"], "repeats": 1, **provider.settings()}
        return reread.evaluate("statebench", run=tmp_path / "run", **settings).cells

    return evaluate


def test_every_tier_comes_out_right_and_is_marked_tool_assisted(provider, cells):
    provider.script = extractor(miss_every=3)
    assert {(cell.subset, cell.mean, cell.tool_assisted) for cell in cells()} == {
        (tier, 100, True) for tier in ("r-trivial", "aperiodic", "solvable", "periodic")
    }


def test_content_parts_and_conversations_are_read_as_their_text():
    def parts(*texts):
        return [{"type": "text", "text": text} for text in texts]

    history = ({"role": "user", "content": parts("a <- 1;\n")}, {"role": "assistant", "content": None})
    problem = Problem(parts("a += 1;\n", "b <- a;"), parts("What is b?"), history=history)
    text, settings = ledger_input(find_benchmark("qa"), problem, default_prompts())
    assert (text, settings.question) == ("user: a <- 1;\n\n\nassistant: \n\na += 1;\nb <- a;", "What is b?")


def test_a_chunk_that_was_cut_off_is_not_a_wrong_answer(provider, cells):
    good = extractor()

    def script(request, sample):
        is_first = "Run these" in section(request, "passage")
        return Turn("{", finish="length") if is_first else good(request, sample)

    provider.script = script
    with pytest.warns(UserWarning, match="A chunk was not read"):
        assert [cell.failure_kinds for cell in cells()] == [{"unfinished": 1}] * 8
