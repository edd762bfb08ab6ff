import json
import os
import shutil
from decimal import Decimal

import pytest
from typer.testing import CliRunner

from reread import InputError, Ledger, RereadError
from reread.cli.ledger import command
from tests.helpers import run_cli


@pytest.fixture
def path(tmp_path):
    return tmp_path / "stock.db"


@pytest.fixture
def run(path):
    def invoke(name, *arguments, stdin=None):
        return CliRunner().invoke(command, [name, str(path), *arguments], stdin, catch_exceptions=False)

    return invoke


def test_write_correct_and_explain(run):
    run("add", "set", "b", "10", "--source", "delivery.txt:3")
    assert run("add", "add", "b", "-0.5").stdout == "Event 2: add -0.5 to b\n"
    run("add", "copy", "c", "b")
    assert json.loads(run("checkpoint", "--json").stdout)["origins"] == {"b": 2, "c": 3}
    corrected = run("correct", "1", "--value", "11").stdout
    assert "c: 9.5 -> 10.5" in corrected and "Checkpoints invalidated: 1" in corrected
    assert json.loads(run("state", "--json").stdout) == {"b": 10.5, "c": 10.5}
    assert json.loads(run("state", "--at", "1", "--json").stdout) == {"b": 11}
    assert [event["id"] for event in json.loads(run("why", "c", "--json").stdout)] == [1, 2, 3]
    assert "amend 1: set b to 11" in run("log", "--last", "1").stdout
    retracted = json.loads(run("correct", "3", "--retract", "--json").stdout)
    assert retracted["changes"] == [{"key": "c", "before": 10.5}]
    assert run("verify").exit_code == 0


def test_values_stay_exact_and_text_stays_text(run):
    long = "0.1234567890123456789012345678901"
    for key, *value in [("n", long), ("zip", "007"), ("t", "12", "--text"), ("e\x1b[2J", "\x9b[bold]")]:
        run("add", "set", key, *value)
    found = json.loads(run("state", "--json").stdout, parse_float=Decimal)
    assert found == {"n": Decimal(long), "zip": "007", "t": "12", "e\x1b[2J": "\x9b[bold]"}
    assert not {"\x1b", "\x9b"} & set(run("state").stdout + run("log").stdout)


@pytest.mark.parametrize(
    "words",
    [
        "state",
        "log",
        "why a",
        "verify",
        "checkpoint",
        "check -",
        "correct 1 --retract",
        "import absent.jsonl",
        "add add a 1",
        "add set a",
        "add put a 1",
        "add set a --jsn",
    ],
)
def test_nothing_but_a_good_write_creates_a_file(run, path, words):
    with pytest.raises(InputError):
        run(*words.split())
    assert not path.exists()


def test_import_is_all_or_nothing_and_names_the_bad_line(run, path):
    good = '\ufeff{"op":"set","key":"a","value":0.1}\r\n\n{"op":"add","key":"a","value":0.2}\n'
    for bad in ["{", "[]", '{"op":"set","key":"a","value":NaN}', '{"op":"set"} {}', "[" * 100_000]:
        with pytest.raises(InputError, match="line 4"):
            run("import", "-", stdin=good + bad)
    for imported in (2, 0):
        done = run("import", "-", "--idempotency-key", "monday", "--json", stdin=good)
        assert json.loads(done.stdout)["imported"] == imported
    with Ledger(path) as ledger:
        assert ledger.state() == {"a": Decimal("0.3")}


EVENTS = [{"op": "set", "key": "仓库 café", "value": 0.1}, {"op": "add", "key": "仓库 café", "value": 0.2}]
LINES = [json.dumps(event, ensure_ascii=False) for event in EVENTS]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
@pytest.mark.parametrize(
    "text",
    [
        "\r\n".join(LINES),
        "\r".join(LINES).replace('"set"', '"SET "'),
        f"[{', '.join(LINES)}]",
        json.dumps(EVENTS, indent=2) + "\n",
        "\n".join(json.dumps(event, indent=2) for event in EVENTS),
    ],
    ids=["crlf", "cr", "array", "indented array", "indented objects"],
)
def test_import_and_check_read_json_as_people_save_it(run, text, encoding):
    assert run("import", "-", stdin=text.encode(encoding)).stdout == "Imported 2 events.\n"
    assert run("check", "-", stdin='{"仓库 café": 0.3}'.encode(encoding)).exit_code == 0


def test_one_event_and_one_value_are_counted_in_the_singular(run):
    assert (
        run("import", "-", stdin='{"op": "set", "key": "nuts", "value": 9}').stdout == "Imported 1 event.\n"
    )
    assert ": 1 value," in run("checkpoint").stdout


def test_an_error_in_an_array_names_its_line(run):
    with pytest.raises(InputError, match=r"line 3\. op must be"):
        run("import", "-", stdin=f'[\n{LINES[0]},\n{{"op": "put", "key": "a"}}\n]')
    with pytest.raises(InputError, match=r"does not end with \]"):
        run("import", "-", stdin=f"[\n{LINES[0]},\n")
    assert run("state", "--json").stdout == "{}\n"


@pytest.mark.parametrize("suffixes", [[], ["-wal"], ["-wal", "-shm"]], ids=str)
def test_a_ledger_in_a_read_only_folder_is_read_and_left_alone(run, path, tmp_path, monkeypatch, suffixes):
    """With suffixes, the copy was taken while a writer had the ledger open."""
    with Ledger(tmp_path / "live.db") as ledger:
        ledger.set("a", 1)
        if not suffixes:
            ledger.close()
        for suffix in ["", *suffixes]:
            shutil.copy(f"{ledger.path}{suffix}", f"{path}{suffix}")
    files = sorted(tmp_path.iterdir())
    monkeypatch.setattr(os, "access", lambda _, mode: mode != os.W_OK)  # Permissions alone do not stop root.
    with Ledger(path) as ledger:
        assert (ledger.state(), ledger.verify(), sorted(tmp_path.iterdir())) == ({"a": 1}, [], files)
        if "-shm" not in suffixes:
            with pytest.raises(RereadError, match="readonly"):
                ledger.set("a", 2)
    assert run("state", "--json").stdout == '{"a": 1}\n'


def test_check_exits_with_1_on_a_difference(run, path):
    run("add", "set", "a", "1")
    assert run("check", "-", stdin='{"a": 1.0}').exit_code == 0
    done = run_cli("ledger", "check", path, "-", stdin='{"a": 2}')
    assert (done.returncode, done.stdout) == (1, "a: the ledger has 1, the fresh read 2\n")


@pytest.mark.parametrize(
    "number", ["0.1234567890123456789012345", str(10**30 + 1), "[1.00000000000000000001]"]
)
def test_import_keeps_every_digit(run, number):
    run("import", "-", stdin=f'{{"op": "set", "key": "a", "value": {number}}}')
    assert run("state", "--json").stdout == f'{{"a": {number}}}\n'
