from collections import Counter

import pytest

from reread.benchmarks.base import Selection, find_benchmark
from reread.benchmarks.graphwalks import BENCHMARK
from reread.benchmarks.lengths import parse_bin, parse_numbers, parse_tokens
from reread.errors import InputError
from reread.support.rows import read_rows, write_rows
from tests.benchmarks.loading import PROMPTS, load, write_jsonl


def row(number, subset="bfs", **changes):
    return {
        "prompt": f"{number}\nOperation:\n{subset}",
        "problem_type": subset,
        "answer_nodes": [],
        **changes,
    }


GROUPED = [row(number, subset) for subset in ("parents", "bfs") for number in range(5)]


def ids(path, **choices):
    return [example.id for example in load("graphwalks", path, **choices)]


def test_a_limit_is_spread_over_subsets_and_a_higher_one_only_adds(tmp_path):
    path = write_jsonl(tmp_path / "g.jsonl", GROUPED)
    assert Counter(e.subset for e in load("graphwalks", path, limit=4)) == {"bfs": 2, "parents": 2}
    chosen = [set(ids(path, limit=limit)) for limit in range(1, 13)]
    assert list(map(len, chosen)) == [*range(1, 11), 10, 10]
    assert chosen == sorted(chosen) and all(chosen[n] <= chosen[n + 1] for n in range(11))


def test_a_small_subset_leaves_its_share_to_the_others(tmp_path):
    examples = load("graphwalks", write_jsonl(tmp_path / "g.jsonl", GROUPED[:6]), limit=4)
    assert Counter(example.subset for example in examples) == {"bfs": 1, "parents": 3}


def test_ids_survive_new_rows_a_new_gold_and_another_format(tmp_path):
    before = ids(write_jsonl(tmp_path / "a.jsonl", GROUPED))
    write_rows(tmp_path / "b.parquet", [row(9), *({**old, "answer_nodes": ["x"]} for old in GROUPED), row(8)])
    assert ids(tmp_path / "b.parquet")[1:-1] == before


def test_repeated_rows_get_ids_of_their_own_and_a_warning(tmp_path):
    warnings = []
    assert len(set(ids(write_jsonl(tmp_path / "g.jsonl", [row(1)] * 3), warnings=warnings))) == 3
    assert "2 of 3 problems repeat" in warnings[0]


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ('{"prompt": "cut', "line 3 is not JSON"),
        ("[1]", "line 3 is not a JSON object"),
        ('{"question": "Who?"}', "line 3: the column 'prompt' is missing .found: question"),
        ('{"prompt": null}', "line 3: 'prompt' must be text"),
        ('{"prompt": "x", "problem_type": "dfs", "answer_nodes": []}', "bfs or parents"),
        ('{"prompt": "x", "problem_type": "bfs", "answer_nodes": [1]}', "list of strings"),
        ('{"prompt": "x", "problem_type": "bfs", "answer_nodes": []}', "no 'Operation:'"),
    ],
)
def test_a_bad_last_row_is_refused_before_the_first_example(tmp_path, last, message):
    path = write_jsonl(tmp_path / "g.jsonl", [row(1)])
    path.write_text(f"{path.read_text()}\n{last}")
    with pytest.raises(InputError, match=message):
        next(BENCHMARK.load(Selection(path, limit=1), PROMPTS, print))


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"limit": 0}, "at least 1"),
        ({"subsets": ("bfs", "dfs")}, "subset dfs. It has: parents, bfs"),
        ({"bins": ("256K",)}, "bin 256K. It has: 1K"),
        ({"bins": ("300K",)}, "nearest is 256K"),
        ({"needles": (8,)}, "Only mrcr"),
    ],
)
def test_a_choice_that_cannot_be_met_is_refused(tmp_path, choices, message):
    with pytest.raises(InputError, match=message):
        ids(write_jsonl(tmp_path / "g.jsonl", GROUPED), **choices)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("absent.jsonl", None, "no file or folder"),
        ("empty.jsonl", b"\n", "holds no problems"),
        ("cut.parquet", b"PAR1 and no more", "not a whole Parquet file"),
        ("zipped.jsonl", b"\x1f\x8b\x08\xff", "neither Parquet nor JSON Lines"),
    ],
)
def test_unreadable_files(tmp_path, name, content, message):
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        ids(tmp_path / name)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows(tmp_path, encoding):
    plain = write_jsonl(tmp_path / "a.jsonl", GROUPED)
    (tmp_path / "b.jsonl").write_bytes(plain.read_text().replace("\n", "\r\n").encode(encoding))
    assert ids(tmp_path / "b.jsonl") == ids(plain)


def test_a_folder_is_read_whole_and_its_revision_follows_its_bytes(tmp_path):
    write_jsonl(tmp_path / "a.jsonl", GROUPED[:5])
    before = BENCHMARK.revision(Selection(tmp_path))
    write_rows(tmp_path / "more" / "b.parquet", GROUPED[5:])
    assert len(ids(tmp_path)) == 10
    assert BENCHMARK.revision(Selection(tmp_path)) != before


@pytest.mark.parametrize("name", ["g.jsonl", "g.parquet"])
def test_an_interrupted_write_leaves_the_old_file(tmp_path, name):
    def interrupted():
        yield row(1)
        raise KeyboardInterrupt

    old = [row(0), row(1, answer_nodes=["a"])]
    assert write_rows(tmp_path / name, old) == 2
    with pytest.raises(KeyboardInterrupt):
        write_rows(tmp_path / name, interrupted())
    assert [found.values for found in read_rows(tmp_path.iterdir())] == old


def test_lengths_as_people_write_them():
    assert [parse_tokens(text) for text in ("4000", "32K", "1m", "1.5k", "64,000")] == [
        4000,
        32768,
        1 << 20,
        1536,
        64000,
    ]
    assert {parse_bin(text) for text in ("256k", "262144", "256000")} == {"256K"}
    assert parse_numbers("8, 32,8", "--lengths") == (8, 32)
    with pytest.raises(InputError, match="--lengths"):
        parse_numbers("64,000", "--lengths")


def test_an_unknown_benchmark_lists_the_known_ones():
    with pytest.raises(InputError, match="graphwalks, mrcr, statebench, links, qa"):
        find_benchmark("ruler")
