import json
import re
from difflib import SequenceMatcher

import pytest

from reread.benchmarks.mrcr import BENCHMARK, generate_mrcr
from reread.errors import InputError
from tests.benchmarks.loading import PROMPTS, load, write_jsonl

GOLD = {"prefix": "Ab3dEf7hIj", "text": "The tide came in."}


def published_row(tokens, needles=8, word="word "):
    """A row of exactly that many tokens, where each word is one."""
    messages = [
        {"role": "user", "content": "write"},
        {"role": "assistant", "content": word * (tokens - 3)},
        {"role": "user", "content": "again"},
    ]
    return {
        "prompt": json.dumps(messages),
        "answer": "Ab3dEf7hIjword",
        "random_string_to_prepend": "Ab3dEf7hIj",
        "n_needles": needles,
        "desired_msg_index": 0,
        "total_messages": 3,
        "n_chars": sum(len(message["content"]) for message in messages),
        "date_added": "12-05-2025",
    }


@pytest.fixture(autouse=True)
def vocabulary(monkeypatch):
    """Stands in for tiktoken's download: a word is a token. Lists the names asked for."""
    asked = []

    class Words:
        encode_ordinary = staticmethod(str.split)

    monkeypatch.setattr("tiktoken.get_encoding", lambda name: asked.append(name) or Words)
    return asked


@pytest.mark.parametrize(
    ("tokens", "name", "problems"), [(1024, "1K", 30), (8192, "8K", 9), (131072, "128K", 3)]
)
def test_generated_problems_have_the_needles_and_the_gold_that_they_claim(
    tmp_path, vocabulary, tokens, name, problems
):
    rows = list(generate_mrcr(tokens, problems, 0, PROMPTS))
    for row in rows:
        messages = json.loads(row["prompt"])
        prefix, nth, order = re.match(
            r"Prepend (\w{10}) to the (\d)\w\w \(1 indexed\) (\w+ about \w+)\.", messages[-1]["content"]
        ).groups()
        asked = [n for n, message in enumerate(messages) if message["content"] == f"write a {order}"]
        assert len({messages[n + 1]["content"] for n in asked}) == row["n_needles"] < len(messages) / 2 - 1
        assert row["desired_msg_index"] == asked[int(nth) - 1]
        assert row["answer"] == prefix + messages[asked[int(nth) - 1] + 1]["content"]
        assert row.keys() == published_row(9).keys()
        assert 0.85 * tokens < (row["n_chars"] + len(row["answer"])) / 5.3 <= tokens
    examples = load("mrcr", write_jsonl(tmp_path / "m.jsonl", rows), bins=(name,))
    assert [example.subset for example in examples] == [f"{n}needle-{name}" for n in (2, 4, 8)] * (
        problems // 3
    )
    assert not vocabulary
    assert (
        rows[:2] == list(generate_mrcr(tokens, 2, 0, PROMPTS)) != list(generate_mrcr(tokens, 2, 1, PROMPTS))
    )


def test_the_conversation_is_kept_whole(tmp_path):
    messages = [
        {"role": "system", "content": "Be exact."},
        *json.loads(published_row(9)["prompt"])[:2],
        {"role": "user", "content": "again", "name": "kim"},
    ]
    [example] = load(
        "mrcr", write_jsonl(tmp_path / "m.jsonl", [{**published_row(9), "prompt": json.dumps(messages)}])
    )
    problem = example.problem
    last = {"role": "user", "content": problem.context + problem.question, **problem.fields}
    assert [*problem.system, *problem.history, last] == messages
    assert (len(problem.system), problem.closing, problem.effort_in) == (1, "", "system")
    assert example.gold == {"prefix": "Ab3dEf7hIj", "text": "word"}


def test_the_hub_gives_the_papers_bins_by_exact_counts_and_counts_once(hub, vocabulary):
    sizes = (4096, 131072, 131073, 262144, 262145, 524288, 524289)
    rows = [published_row(size) for size in sizes]
    hub.files = {"8needle/8needle_0.parquet": rows[:3], "8needle/8needle_1.parquet": rows[3:]}
    expected = ["8needle-256K"] * 2 + ["8needle-512K"] * 2
    assert [example.subset for example in load("mrcr")] == expected
    assert [example.subset for example in load("mrcr")] == expected
    assert vocabulary == ["o200k_base"]
    assert {asked[:3] for asked in hub.asked} == {
        ("dataset", "openai/mrcr", "f4c69fae7cf81f7ca26b9fee34b392a50f6b8a1d")
    }
    assert len(load("mrcr", subsets=("8needle-8K",))) == 1


def test_without_the_vocabulary_a_file_is_estimated_and_the_hub_is_refused(tmp_path, hub, monkeypatch):
    def unreachable(name):
        raise ConnectionError

    monkeypatch.setattr("tiktoken.get_encoding", unreachable)
    rows, warnings = [published_row(6000, 2), published_row(6001, 2)], []
    assert len(load("mrcr", write_jsonl(tmp_path / "m.jsonl", rows), bins=("8K",), warnings=warnings)) == 2
    assert len(warnings) == 1 and "estimated" in warnings[0]
    hub.files = {"2needle/2needle_0.parquet": rows[:1], "2needle/2needle_1.parquet": rows[1:]}
    with pytest.raises(InputError, match="TIKTOKEN_CACHE_DIR"):
        load("mrcr", bins=("8K",), needles=(2,))


@pytest.mark.parametrize("choices", [{"needles": (3,)}, {"bins": ("1K",)}, {"subsets": ("bfs",)}])
def test_an_unpublished_choice_downloads_nothing(hub, choices):
    with pytest.raises(InputError, match="needles"):
        load("mrcr", **choices)
    assert not hub.asked


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"prompt": "User: hello"}, "JSON list of messages"),
        ({"prompt": '[{"role": "assistant", "content": "x"}]'}, "end with a user message"),
        ({"answer": "no prefix"}, "must start with"),
    ],
)
def test_bad_rows(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        load("mrcr", write_jsonl(tmp_path / "m.jsonl", [{**published_row(9), **change}]))


@pytest.mark.parametrize(
    ("reply", "em", "lenient", "malformed"),
    [
        ("Ab3dEf7hIjThe tide came in.", 1, 1, False),
        ("Ab3dEf7hIj The tide came in.\n", 0, 1, False),
        (" Ab3dEf7hIjThe tide came in.", 0, 1, True),
        ("Here:\n```\nAb3dEf7hIjThe tide came in.\n```", 0, 1, True),
        ("The tide came in.", 0, 1, True),
        (None, 0, 0, False),
    ],
)
def test_the_prefix_must_come_first(reply, em, lenient, malformed):
    score = BENCHMARK.score(reply, GOLD)
    assert (score.values["em"], score.lenient["em"], score.malformed) == (em, lenient, malformed)
    assert (score.values["seq"] == 0) == (malformed or reply is None)


def test_the_ratio_takes_the_response_first_with_autojunk_on():
    given, wanted = (row["answer"][10:] for row in generate_mrcr(32768, 2, 0, PROMPTS))
    ratio = BENCHMARK.score("P" + given, {"prefix": "P", "text": wanted}).values["seq"]
    assert ratio == SequenceMatcher(None, given, wanted).ratio()
    assert ratio != SequenceMatcher(None, wanted, given).ratio()
    assert ratio != SequenceMatcher(None, given, wanted, autojunk=False).ratio()


def test_the_vote_takes_the_commonest_reply():
    assert BENCHMARK.vote([None, "a", "b", None, "b", None]) == "b"
    assert BENCHMARK.vote([None, " "]) is None
