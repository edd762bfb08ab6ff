"""What was read from a file is kept by its content, and is never served in place of another reading."""

import ast
import importlib.metadata
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import reread.documents
from reread.documents import cache, formats, read_context, read_inputs
from reread.support.files import home
from tests.documents.samples import docx, paragraph, pdf, pdf_text, zipped

LEASE = pdf(pdf_text("The rent is 500."), pdf_text("No pets."))
ARCHIVE = zipped({"a.txt": "kept", "b.log": "logged", "bad.pdf": "%PDF-1.7"})


@pytest.fixture
def parsed(tmp_path, monkeypatch):
    """The data of each file that was parsed."""
    monkeypatch.chdir(tmp_path)
    calls = []
    monkeypatch.setattr(cache, "extract", lambda *given: calls.append(given[0]) or formats.extract(*given))
    return calls


def read(name, data, **options):
    Path(name).write_bytes(data)
    return read_inputs(name, warn=lambda _: None, **options)


def entries():
    return sorted((home() / "readings").iterdir())


@pytest.mark.parametrize(("name", "data"), [("a.pdf", LEASE), ("a.zip", ARCHIVE)], ids=["pdf", "zip"])
def test_a_second_read_gives_the_same_without_parsing(parsed, name, data):
    first, second = read(name, data), read(name, data)
    assert first == second and first.documents[0].sections == second.documents[0].sections
    assert len(parsed) == 1


def test_a_copy_is_not_parsed_and_has_its_own_name_everywhere(parsed):
    read("first.zip", ARCHIVE)
    copy = read("second.zip", ARCHIVE)
    assert len(parsed) == 1
    assert "first" not in repr(copy)
    assert copy.warnings["second.zip"][0].startswith("Skipped: second.zip, member bad.pdf is damaged")
    assert [gap.name for gap in copy.gaps] == ["second.zip, member bad.pdf"]


def test_a_change_that_keeps_the_size_and_the_date_is_seen(parsed):
    read("a.pdf", LEASE)
    before = Path("a.pdf").stat()
    Path("a.pdf").write_bytes(LEASE.replace(b"500", b"900"))
    os.utime("a.pdf", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "900" in read_inputs("a.pdf").documents[0].text


def test_the_suffix_and_the_options_decide_too(parsed, monkeypatch):
    page = "<p>Äpfel</p>".encode("cp1252")
    assert read("a.html", page, encoding="cp1252").documents[0].text == "Äpfel\n"
    assert read("a.html", page, encoding="cp1251").documents[0].text == "Дpfel\n"
    assert "<p>" in read("a.eml", page, encoding="cp1252").documents[0].text
    assert "logged" not in read("a.zip", ARCHIVE, exclude="*.log").documents[0].text
    assert "logged" in read("a.zip", ARCHIVE).documents[0].text
    parsed.clear()
    read("a.pdf", LEASE), read("a.pdf", LEASE, exclude="*.log")
    assert len(parsed) == 1
    monkeypatch.setattr(read_context, "missing_extra", lambda *_: "Another installation lacks OCR.")
    read("a.pdf", LEASE)
    assert len(parsed) == 2


def test_other_code_or_another_library_reads_again(parsed, tmp_path):
    shutil.copytree(Path(reread.__file__).parent, "code/reread", ignore=shutil.ignore_patterns("*.pyc"))
    Path("a.docx").write_bytes(docx(paragraph("text")))

    def entries_after_a_read():
        script = "from reread.documents import read_inputs; read_inputs('a.docx')"
        subprocess.run([sys.executable, "-c", script], env={**os.environ, "PYTHONPATH": "code"}, check=True)
        return len(entries())

    assert [entries_after_a_read(), entries_after_a_read()] == [1, 1]
    with Path("code/reread/documents/formats/docx/story.py").open("a") as source:
        source.write("# changed\n")
    assert entries_after_a_read() == 2
    Path("code/lxml-99.dist-info").mkdir()
    Path("code/lxml-99.dist-info/METADATA").write_text("Name: lxml\nVersion: 99\n")
    assert entries_after_a_read() == 3


def test_every_library_that_the_readers_import_is_in_the_key():
    imported = set()
    for source in Path(reread.documents.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(source.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported.add((getattr(node, "module", None) or node.names[0].name).partition(".")[0])
    packages = importlib.metadata.packages_distributions()
    libraries = {packages[name][0].lower() for name in imported - sys.stdlib_module_names - {"reread"}}
    assert libraries - {"psutil"} <= set(cache.LIBRARIES.split())


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-5], lambda data: data[:30] + bytes([data[30] ^ 1]) + data[31:]],
    ids=["empty", "cut", "flipped"],
)
def test_a_damaged_entry_is_rebuilt(parsed, damage):
    first = read("a.pdf", LEASE)
    [entry] = entries()
    entry.write_bytes(damage(entry.read_bytes()))
    assert read("a.pdf", LEASE) == read("a.pdf", LEASE) == first
    assert len(parsed) == 2


def test_a_cache_that_cannot_be_written_is_no_error(parsed):
    home().write_text("a file where the folder should be")
    assert read("a.pdf", LEASE).warnings == {"a.pdf": []}


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_only_the_user_can_read_it_and_plain_text_is_not_copied(parsed):
    read("a.txt", b"text"), read("a.pdf", LEASE)
    [entry] = entries()
    assert [path.stat().st_mode & 0o777 for path in (entry, entry.parent, home())] == [0o600, 0o700, 0o700]


def test_the_entries_used_longest_ago_are_deleted(parsed, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 2 * 4096)
    old, kept, new = (zipped({"a.txt": text}) for text in "abc")
    read("a.zip", kept), read("a.zip", old)
    for entry in entries():
        os.utime(entry, (0, 0))
    for data in (kept, new, kept, new):
        read("a.zip", data)
    assert (parsed, len(entries())) == ([kept, old, new], 2)


def test_a_reading_in_which_a_parser_failed_is_not_kept(parsed, monkeypatch):
    def fail(_, context, *__):
        raise read_context.ParserFailed(context.name, "crashed")

    data = zipped({"a.txt": "text", "b.pdf": LEASE})
    with monkeypatch.context() as patch:
        patch.setattr("reread.documents.workers.run_isolated", lambda _, *rest: fail(*rest))
        assert read("a.zip", data).gaps
    assert "No pets" in read("a.zip", data).documents[0].text


def test_processes_that_read_and_trim_at_once_all_get_the_right_text(parsed):
    Path("d").mkdir()
    for number in range(60):
        Path(f"d/{number:02}.zip").write_bytes(zipped({"a.txt": f"text {number % 30}"}))
    script = """
from reread.documents import cache, read_inputs
cache.MAX_BYTES = 40_000
for _ in range(5):
    assert [d.text.split()[-1] for d in read_inputs("d").documents] == [str(n % 30) for n in range(60)]
"""
    processes = [subprocess.Popen([sys.executable, "-W", "error::UserWarning", "-c", script]) for _ in "abc"]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert len(entries()) <= 9
