"""Search conditions on questions with labelled evidence."""

import csv
import json
from contextlib import ExitStack
from dataclasses import replace

import pytest

import reread
from reread.benchmarks.evidence import measure_evidence
from reread.citations.sources import Citation
from reread.documents.document import Document, DocumentBuilder, Section
from reread.documents.passages import Passages
from reread.evaluation import workload
from reread.evaluation.design import Design
from reread.evaluation.estimate import estimate
from reread.evaluation.report import tables
from reread.models import connect
from tests.evaluation.scripted import write_rows
from tests.helpers import run_cli
from tests.provider import Turn
from tests.selection.test_search import diary, is_pass
from tests.sweeping import numbers_of

NEAR, FAR = "The lantern was made by Orsolya Venn.", "Venn grew up in Tarbert."
QUESTION = "Which town does the lantern's maker come from?"
PLACEMENTS = "search,search-append,search-no-trace,search-question-first"
SMALL = {"benchmark": "qa", "repeats": 1, "read_tokens": 1000}


def reader(request, sample):
    if is_pass(request):
        wanted = ["Orsolya Venn"] * (FAR not in request.text)
        return Turn(json.dumps({"known": "The maker is Venn.", "searches": wanted}), "I need her town.")
    found = numbers_of("Tarbert", request.text)
    return f"According to [#{found[0]}], there.\nFinal Answer: Tarbert" if found else "Final Answer: Oban"


def questions(folder, count=1):
    (folder / "diary.txt").write_text(diary(400, [FAR, NEAR]))
    row = {"answer": ["Tarbert"], "document": "diary.txt", "evidence": [NEAR, FAR]}
    rows = [{"id": f"r{n}", "question": QUESTION + "?" * n, **row} for n in range(count)]
    return write_rows(folder / "q.jsonl", rows)


def test_a_search_is_sent_what_ask_sends(run, provider, tmp_path, monkeypatch):
    provider.script = reader
    run(questions(tmp_path), strategies="search", **SMALL)
    monkeypatch.chdir(tmp_path)
    reread.ask(QUESTION, files="diary.txt", strategy="search", read_tokens=1000, **provider.settings())
    ours, theirs = (
        [request.text for request in half] for half in (provider.requests[:3], provider.requests[3:])
    )
    assert ours[:2] == theirs[:2] and all(part in ours[2] for part in theirs[2].split("briefly."))
    assert ours[2].index("Write the citations first") < ours[2].index("Final Answer:")


def test_placements_share_their_passes_and_one_search_is_the_baseline(run, provider, tmp_path, monkeypatch):
    provider.script, splits, split = reader, [], workload.with_passages
    monkeypatch.setattr(workload, "with_passages", lambda *given: splits.append(1) or split(*given))
    baseline = "search:searches=1:max-thinking=300"
    settings = {"strategies": f"{PLACEMENTS},{baseline}", "model": "llamacpp:small", "max_thinking": 100}
    settings |= {"data": questions(tmp_path, 12), "repeats": 1, "read_tokens": 1000}

    def planned():
        with ExitStack() as stack:
            design = Design("qa", tmp_path / "run", provider.settings() | settings, print, stack)
            return sum(each.calls for each in estimate([design]).passes)

    assert planned() == 12 * (7 + 5) and len(splits) == 1  # Each answer may need a correction.
    report = run(benchmark="qa", **settings)
    assert (provider.count, sum(map(is_pass, provider.requests)), len(splits)) == (12 * 7, 12 * 2, 2)
    assert sum(request.body["thinking_budget_tokens"] == 300 for request in provider.requests) == 12
    assert planned() == 0

    assert report.verdict.headline == f"search helps, compared with {baseline}"
    assert report.choice.strategy == "search" and "--read-tokens 1000" in report.choice.flags
    assert {c.b for c in report.contrasts if c.a == "search"} == {*PLACEMENTS.split(",")[1:], baseline}
    assert "total cost" not in tables.usage_table(report).header and "traces" not in report.run.settings
    shares = {
        label: [c.mean for c in report.evidence if c.strategy == label] for label in ("search", baseline)
    }
    assert shares == {"search": [100, 100, 100, 100, 50], baseline: [50, 0, 100, 0]}


@pytest.mark.parametrize(
    ("strategy", "settings", "thinking"),
    [("search", {}, 1), ("search", {"max_thinking": 160}, 160), ("search:max-thinking=160", {}, 160)],
)
def test_first_passes_on_a_slow_model_think_only_if_told_to(
    run, provider, tmp_path, monkeypatch, strategy, settings, thinking
):
    real = connect.resolve_profile
    slow = {"slow": True, "max_thinking": 160}
    monkeypatch.setattr(connect, "resolve_profile", lambda *given: replace(real(*given), **slow))
    provider.script = reader
    run(questions(tmp_path), strategies=strategy, model="llamacpp:small", **SMALL, **settings)
    assert [request.body["thinking_budget_tokens"] for request in provider.requests] == [thinking, 160]


def test_the_searches_can_be_read_back_by_the_rows_own_id(run, provider, tmp_path):
    provider.script = reader
    run(questions(tmp_path), strategies="first-pass,search", **SMALL)
    assert (
        f"== search 1, searches\n{QUESTION}\nOrsolya Venn\n"
        in run_cli("report", tmp_path / "run", "--problem", "r0").stdout
    )
    shown = run_cli("report", tmp_path / "run", "--problem", "r0", "--json")
    assert json.loads(shown.stdout)["columns"][1]["answers"][0]["reading"]["cited"] == ["diary.txt, line 267"]


def test_the_files_hold_the_searches_and_the_evidence(provider, profiles, tmp_path):
    provider.script = reader
    command = ["eval", "qa", "--data", questions(tmp_path), "--run", tmp_path / "run", *provider.flags()]
    printed = run_cli(*command, "--strategies", "first-pass,search:read-tokens=1000", "--repeats", 1).stdout
    with (tmp_path / "run" / "report-answers.csv").open(encoding="utf-8-sig") as file:
        whole, search = csv.DictReader(file)
    assert (search["id"], json.loads(search["searches"])) == ("r0", [QUESTION, "Orsolya Venn"])
    assert (whole["all_read"], search["citation_recall"]) == ("100.0", "50.0") and "all read" in printed
    assert "Orsolya Venn" in (tmp_path / "run" / "report.html").read_text("utf-8")
    assert "[#" not in next(request.text for request in provider.requests if "On day 399" in request.text)


def test_a_failure_reads_nothing_and_an_unlabelled_row_is_not_a_zero(run, provider, tmp_path):
    provider.script = lambda request, n: Turn(error=400) if "Fail" in request.text else "Final Answer: Oban"
    row = {"answer": "Oban", "context": NEAR}
    rows = [{"question": q, "evidence": e, **row} for q, e in [("Fail?", NEAR), ("A?", NEAR), ("B?", "p. 4")]]
    report = run(
        write_rows(tmp_path / "q.jsonl", rows), benchmark="qa", strategies="first-pass,search", repeats=1
    )
    assert [(c.mean, c.problems) for c in report.evidence if c.measure == "read"] == [(50, 2)] * 2


def test_pages_are_evidence_too():
    content = DocumentBuilder()
    for page in (1, 2, 3):
        content.add(f"The text of page {page}.\n\n", Section(kind="prose", page=page))
    passages = Passages([Document("a.pdf", content.text, sections=content.sections)])
    cited = [Citation(page, "a.pdf", page, None, "", "The text") for page in (1, 2)]
    assert measure_evidence([2, 3], passages, {1, 2}, cited) == {
        **{"read": 0.5, "all_read": 0, "any_read": 1},
        **{"citation_precision": 0.5, "citation_recall": 0.5},
    }
