"""Each benchmark's prompts, as laid out for a model, against the paper's Appendix C."""

import json

import pytest

from reread.benchmarks.graphwalks import generate_graphwalks
from reread.benchmarks.mrcr import generate_mrcr
from reread.benchmarks.state_traces import Shape
from reread.benchmarks.statebench import Style, generate_statebench
from reread.method.layout import arrange
from reread.models.profile import Profile
from reread.strategies import STRATEGIES
from tests.benchmarks.loading import PROMPTS, load, write_jsonl

ROWS = {
    "graphwalks": next(generate_graphwalks(1024, 1, 0, PROMPTS)),
    "mrcr": next(generate_mrcr(1024, 1, 0, PROMPTS)),
    "statebench": next(generate_statebench([Shape(8, 2, 10)], Style(), 1, 0, PROMPTS)),
    "qa": {"question": "Who?", "answer": "Kim", "context": "Kim did."},
}
QWEN = Profile(effort="xhigh", effort_prompt=True)
EFFORT = PROMPTS["effort_instruction"].replace("{effort}", "xhigh")


@pytest.fixture
def problem(tmp_path):
    return lambda name: load(name, write_jsonl(tmp_path / "rows.jsonl", [ROWS[name]]))[0].problem


def messages(problem, layout, profile=None):
    return list(arrange(problem, layout, "TRACES", profile or Profile(), PROMPTS).messages)


@pytest.mark.parametrize("name", ROWS)
def test_each_benchmark_has_its_own_preamble(problem, name):
    assert problem(name).preamble == f"{name}_preamble"
    assert "could be wrong" in PROMPTS[problem(name).preamble]


def test_graphwalks_places_the_traces_first_or_before_the_last_operation(problem):
    prompt, closing = ROWS["graphwalks"]["prompt"], "\n\n" + PROMPTS["graphwalks_format"]
    split = prompt.rindex("Operation:")
    assert "Operation:" in prompt[:split]
    for layout, content in {
        "xq": prompt + closing,
        "Txq": "TRACES\n\n" + prompt + closing,
        "xTq": prompt[:split] + "TRACES\n\n" + prompt[split:] + closing,
    }.items():
        assert messages(problem("graphwalks"), layout) == [
            {"role": "system", "content": PROMPTS["graphwalks_system"]},
            {"role": "user", "content": content},
        ]


@pytest.mark.parametrize("name", ["graphwalks", "statebench", "qa"])
def test_the_effort_instruction_opens_the_user_message_and_the_format_closes_it(problem, name):
    laid_out = problem(name)
    for layout in {strategy.layout for strategy in STRATEGIES.values()} - {""}:
        content = messages(laid_out, layout, QWEN)[-1]["content"]
        assert content.startswith(EFFORT) and content.endswith(laid_out.closing)
        assert content.count(laid_out.closing) == 1


def test_mrcr_keeps_its_messages_and_has_the_effort_instruction_in_the_system_message(problem):
    first, *middle, last = published = json.loads(ROWS["mrcr"]["prompt"])
    first_opened, last_opened = (
        {**each, "content": "TRACES\n\n" + each["content"]} for each in (first, last)
    )
    assert messages(problem("mrcr"), "xq") == published
    assert messages(problem("mrcr"), "Txq") == [first_opened, *middle, last]
    assert messages(problem("mrcr"), "xTq") == [first, *middle, last_opened]
    assert messages(problem("mrcr"), "xq", QWEN) == [{"role": "system", "content": EFFORT}, *published]
