import csv
import io
import json

import pytest

from tests.helpers import run_cli
from tests.provider import Turn

pytestmark = pytest.mark.usefixtures("profiles")


def tenant(request, sample):
    return "Ann [#1]" if "let to Ann" in request.text else "Bo [#1]"


@pytest.fixture
def each(provider, tmp_path):
    folder = tmp_path / "leases"
    folder.mkdir()
    (folder / "a.txt").write_text("The flat is let to Ann.")
    (folder / "b.txt").write_text("The shop is let to Bo.")
    provider.script = tenant
    return lambda *flags: run_cli(
        "ask", folder, "--each", "-q", "Who?", "--traces", "1", *flags, *provider.flags("zai")
    )


def rows(done):
    return list(csv.DictReader(io.StringIO(done.stdout.removeprefix("\ufeff"))))


def test_a_row_for_each_file_and_question_and_no_prompt_holds_two_files(each, provider):
    results = json.loads(each("-q", "Which tenant?", "--json").stdout)["results"]
    assert [(r["file"], r["question"], r["answer"], r["citations"][0]["file"]) for r in results] == [
        (file, question, answer, file)
        for file, answer in (("a.txt", "Ann [1]"), ("b.txt", "Bo [1]"))
        for question in ("Who?", "Which tenant?")
    ]
    assert not any("flat" in request.text and "shop" in request.text for request in provider.requests)
    assert json.loads(each("-q", "Which tenant?", "--json", "--dry-run").stdout)["calls"] == provider.count


def test_the_table_shows_each_answer_beside_its_source(each):
    header, first, _ = each().stdout.splitlines()
    assert header.split() == ["file", "question", "answer", "sources"]
    assert " ".join(first.split()) == "a.txt Who? Ann [1] [1] line 1: The flat is let to Ann."


def test_no_cell_can_become_a_formula(each, provider, tmp_path):
    (tmp_path / "leases" / "=1+1.txt").write_text("Zoë")
    provider.script = '@SUM(1,"2")\nmore'
    table = rows(each("--csv"))
    assert (table[0]["file"], table[0]["answer"]) == ("'=1+1.txt", '\'@SUM(1,"2")\nmore')


def test_the_fields_of_a_schema_are_columns(each, provider, tmp_path):
    fields = {"tenant": {"type": "string"}, "rent": {"type": "number"}, "file": {"type": "array"}}
    (tmp_path / "s.json").write_text(json.dumps({"type": "object", "properties": fields}))
    provider.script = '{"tenant": "Ann", "rent": -5, "file": [1], "cited_passages": [1]}'
    first, _ = rows(each("--schema", tmp_path / "s.json", "--csv"))
    assert [first[name] for name in ("file", "tenant", "rent", "output.file")] == [
        "a.txt",
        "Ann",
        "-5",
        "[1]",
    ]
    assert first["sources"].endswith("let to Ann.")


def test_a_failed_file_is_a_row_and_a_second_try_pays_only_for_it(each, provider, tmp_path):
    (tmp_path / "leases" / "broken.pdf").write_bytes(b"%PDF-1.4 torn")
    (tmp_path / "leases" / "long.txt").write_text("The shop is let to Bo. " * 4000)
    provider.script = lambda request, n: (
        Turn(error="filter") if "shop" in request.text else tenant(request, n)
    )
    done = each("--csv", "--window", "8000", "--strategy", "trace-as-state")
    errors = {row["file"]: row["error"] for row in rows(done)}
    assert done.returncode == 1 and "3 of 4 rows got no answer" in done.stderr
    assert not errors["a.txt"] and errors["b.txt"] and "PDF" in errors["broken.pdf"]
    assert "--strategy sweep" in errors["long.txt"]

    for name in ("broken.pdf", "long.txt"):
        (tmp_path / "leases" / name).unlink()
    provider.script, paid = tenant, provider.count
    assert each("--window", "8000").returncode == 0
    assert ["shop" in request.text for request in provider.requests[paid:]] == [True, True]


def test_a_row_has_the_warnings_about_its_file_and_the_header_of_a_cited_row(each, provider, tmp_path):
    (tmp_path / "leases" / "a.txt.old").write_bytes(
        "Le café est loué à Zoë, à côté de l'hôtel.".encode("cp1252")
    )
    (tmp_path / "leases" / "rents.csv").write_text("Name,Rent\nAnn,12\n")
    provider.script = lambda request, sample: "12 [#2]" if "Rent" in request.text else "Bo [#1]"
    first, old, _, rents = rows(each("--csv"))
    assert not first["warnings"] and "a.txt.old" in old["warnings"]
    assert rents["sources"] == "[1] line 2: Ann,12 (under Name,Rent)"


def test_one_cap_covers_all_the_files(each, provider, tmp_path):
    for number in range(30):
        (tmp_path / "leases" / f"{number}.txt").write_text(f"Flat {number} is let to Bo. " * 300)
    done = each("--json", "--max-cost", "0.05", "--price", "1,2")
    shown = json.loads(done.stdout)
    assert done.returncode == 3 and 0 < shown["cost_usd"] <= 0.05
    assert {entry["answer"] is None for entry in shown["results"]} == {True, False}


def test_the_cap_gives_one_warning_for_all_the_files(each):
    done = each("--max-cost", "0.05", "--price", "1,2")
    assert done.returncode == 0
    assert done.stderr.count("each first pass's output limit") == 1


def test_the_questions_about_a_file_share_its_cached_read(each, provider, tmp_path):
    (tmp_path / "leases" / "a.txt").write_text("The flat is let to Ann. " * 2000)
    each("-q", "Which tenant?", "-q", "And who?", "--strategy", "first-pass")
    reads = [request.bill for request in provider.requests if "flat" in request.text]
    assert sorted(bill.cached > 0.9 * bill.input for bill in reads) == [False, True, True]


def test_a_binary_file_in_the_folder_is_no_failed_row(each, tmp_path):
    (tmp_path / "leases" / "Thumbs.db").write_bytes(bytes(range(256)))
    done = each("--csv")
    assert (done.returncode, [row["file"] for row in rows(done)]) == (0, ["a.txt", "b.txt"])
    assert "1 binary (Thumbs.db)" in done.stderr


def test_a_dry_run_gives_each_kind_of_warning_once(each, provider):
    done = each("--dry-run", "--json", "--trace-model", provider.model("deepseek"))
    assert json.loads(done.stdout)["warnings"] == ["The document would go to both models."]
    assert done.stderr.count("both models") == 1 and provider.count == 0
