import pytest

from tests.benchmarks.loading import load
from tests.helpers import run_cli


@pytest.mark.parametrize(
    ("benchmark", "name", "rows"),
    [("graphwalks", "g.parquet", 3), ("mrcr", "m.jsonl", 3), ("statebench", "new/s.parquet", 12)],
)
def test_a_generated_file_loads(tmp_path, benchmark, name, rows):
    result = run_cli(
        "generate", benchmark, "-o", tmp_path / name, "--tokens", "2K", "--problems", 3, "--seed", 5
    )
    assert (result.returncode, result.stdout) == (0, "")
    examples = load(benchmark, tmp_path / name)
    assert len(examples) == rows and max(example.facets["bin"] for example in examples) == "2K"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("graphwalks --tokens 2M", "from 1K to 1M"),
        ("graphwalks --tokens lots", "such as 4000, 32K or 1M"),
        ("graphwalks -o out.csv", ".jsonl or .parquet"),
        ("graphwalks --names emoji", "hex or words"),
        ("mrcr --needles 3", "2, 4 or 8"),
        ("statebench --lengths 64001", "from 3 to 64,000"),
        ("statebench --lengths 8 --tokens 1K", "Give one of them"),
        ("statebench --filler 25", "from 0 to 0.95"),
        ("statebench --format holders --values 101", "100 people"),
    ],
)
def test_bad_settings_leave_the_old_file_alone(tmp_path, arguments, message):
    (tmp_path / "out.jsonl").write_text("old")
    benchmark, *flags = arguments.split()
    result = run_cli("generate", benchmark, "-o", "out.jsonl", *flags, cwd=tmp_path)
    assert result.returncode == 2 and message in result.stderr
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
