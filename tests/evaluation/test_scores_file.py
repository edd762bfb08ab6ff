from dataclasses import replace
from pathlib import Path

import pytest

from reread.errors import InputError
from reread.evaluation.load_run import read_run, scores_lines
from reread.evaluation.report import build_report
from tests.evaluation.report.runs import graphwalks_run, make_run, statebench_run

SAMPLE = Path(__file__).with_name("scores-v2.jsonl")
ODD = [
    {"failure": "malformed", "lenient": {"em": 1.0}},
    {"scores": {"em": 1.0}, "stopped_early": True, "evidence": {"read": 0.5}},
    None,
]
ODD_RUN = make_run({"first-pass": [[1, 0], [0, "unfinished"], [1, 1]], "trace-as-state": ODD})


@pytest.mark.parametrize(
    "run",
    [
        replace(graphwalks_run({"first-pass": 0.3, "trace-as-state": 0.8}, size=12), main_metric="f1"),
        statebench_run(lengths=(8,)),
        ODD_RUN,
    ],
)
def test_the_scores_alone_give_the_same_report(run, tmp_path):
    (tmp_path / "copy.jsonl").write_text(text := "".join(scores_lines(run)))
    assert build_report(read_run(tmp_path / "copy.jsonl")) == build_report(run)
    assert run.problems[0].question not in text


def test_the_latest_version_of_the_format_is_written():
    assert "".join(scores_lines(ODD_RUN)) == SAMPLE.read_text()


@pytest.mark.parametrize(("version", "evidence"), [(1, []), (2, [50])])
def test_every_version_of_the_format_is_read(version, evidence):
    report = build_report(read_run(SAMPLE.with_name(f"scores-v{version}.jsonl")))
    assert [(cell.mean, cell.lenient) for cell in report.cells] == [(50, 50), (50, 100)]
    assert [cell.mean for cell in report.evidence] == evidence


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version":2', '"version":3', "newer version"),
        ('"alone"', '"x"', "damaged"),
        ("reread ", "", "no run in"),
    ],
)
def test_another_file_is_refused(tmp_path, old, new, message):
    (tmp_path / "s.jsonl").write_text(SAMPLE.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        read_run(tmp_path / "s.jsonl")
