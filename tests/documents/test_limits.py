"""Small files that unpack to huge ones end quickly, by name, and take no other file with them."""

import bz2
import gzip
import io
import json
import os
import subprocess
import sys
import zipfile

import openpyxl
import pytest

from reread import InputError
from reread.documents import workers
from reread.documents.formats import Format
from reread.documents.read_context import LIMITS
from tests.documents.samples import packed_pdf, pdf, pdf_text, read, saved, zipped

# The caps bind this process and each of its workers. Passing one would end the process or change the message.
CAPPED = """
import json, resource, sys
from reread.documents import read_inputs
resource.setrlimit(resource.RLIMIT_DATA, (1_500_000_000,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
inputs = read_inputs(sys.argv[1], warn=lambda _: None)
errors = {each.name: each.error for each in inputs.skipped}
print(json.dumps([[each.name for each in inputs.documents], errors]))
"""


def nested(levels):
    return zipped({"a.zip": nested(levels - 1)}) if levels else b"text"


def repeated_sheet():
    names = "".join(
        f' xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("table", "text")
    )
    cell = '<table:table-cell table:number-columns-repeated="16000"><text:p>x</text:p></table:table-cell>'
    row = f'<table:table-row table:number-rows-repeated="1000000">{cell}</table:table-row>'
    return zipped({"content.xml": f"<d{names}><table:table>{row}</table:table></d>"})


def diagonal_sheet():
    book = openpyxl.Workbook()
    for index in range(1, 4001):
        book.active.cell(index, index, 1)
    return saved(book)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
def test_a_folder_of_huge_files_is_read_under_caps_on_memory_and_time(tmp_path):
    files = {
        "60.pdf": (packed_pdf(60), "MB of memory"),
        "600.pdf": (packed_pdf(600), "MB of memory"),
        "log.gz": (gzip.compress(b"line\n" * 2_000_000) * 1000, "200 MB"),
        "log.bz2": (bz2.compress(b"a" * 10_000_000) * 1000, "200 MB"),
        "deep.zip": (nested(12), "10 levels of nesting"),
        "many.zip": (zipped({"a": "a"}) * 50_001, "50,000 members"),
        "repeated.ods": (repeated_sheet(), "10,000,000 cells"),
        "diagonal.xlsx": (diagonal_sheet(), "10,000,000 cells"),
        "deep.eml": (b"Content-Type: message/rfc822\n\n" * 5000, "10 levels of nesting"),
    }
    for name, (data, _) in files.items():
        (tmp_path / name).write_bytes(data)
    (tmp_path / "good.pdf").write_bytes(pdf(pdf_text("Fine")))
    found, skipped = json.loads(subprocess.check_output([sys.executable, "-c", CAPPED, tmp_path]))
    assert found == ["good.pdf"]
    for name, (_, limit) in files.items():
        assert name in skipped[name] and limit in skipped[name]


def test_a_worker_runs_no_module_of_the_current_folder(tmp_path):
    for module in ("random", "signal", "pickle"):
        (tmp_path / f"{module}.py").write_text("open('ran', 'w')")
    (tmp_path / "a.pdf").write_bytes(pdf(pdf_text("Fine")))
    script = "from reread.documents import read_inputs; print(read_inputs('a.pdf').documents[0].text)"
    assert b"Fine" in subprocess.check_output([sys.executable, "-P", "-c", script], cwd=tmp_path)
    assert not (tmp_path / "ran").exists()


def test_members_count_together(tmp_path, monkeypatch):
    monkeypatch.setitem(LIMITS, "bytes", 1_000_000)
    with pytest.raises(InputError, match=r"a\.zip, member b\.txt .* 1 MB"):
        read(tmp_path, "a.zip", zipped({"a.txt": "a" * 600_000, "b.txt": "b" * 600_000}))


def test_pages_are_counted_before_they_are_read(tmp_path, monkeypatch):
    monkeypatch.setitem(LIMITS, "pages", 2)
    with pytest.raises(InputError, match=r"a\.pdf .* limit of 2 pages"):
        read(tmp_path, "a.pdf", pdf(*[pdf_text("x")] * 3))


def test_a_zip_that_python_cannot_unpack_in_steps_is_read_in_a_worker(tmp_path):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a.txt", "text")
    assert read(tmp_path, "a.zip", buffer.getvalue()) == ("[Member: a.txt]\ntext", [])


class Crash:
    """Ends the worker that unpickles it, as a fault in a native parser would."""

    def __reduce__(self):
        return os._exit, (139,)


class Spin:
    def __reduce__(self):
        return sum, (range(10**15),)


@pytest.mark.parametrize(
    ("reader", "cause"), [(Crash(), "crashed"), (Spin(), "passed the limit of 0.2 seconds")]
)
def test_a_parser_that_crashes_or_never_ends_fails_one_file(tmp_path, monkeypatch, reader, cause):
    with monkeypatch.context() as patch:
        patch.setattr(workers, "CPU_SECONDS", 0.2 if isinstance(reader, Spin) else 60)
        patch.setattr(Format, "_call_reader", reader)
        with pytest.raises(InputError, match=rf"a\.pdf could not be read: its parser {cause}"):
            read(tmp_path, "a.pdf", pdf(pdf_text("x")))
    assert read(tmp_path, "b.pdf", pdf(pdf_text("Fine")))[0] == "[Page 1]\nFine\n"


def test_the_limits_watch_the_parser_and_not_a_launcher_that_starts_it(monkeypatch):
    launcher = "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))"
    popen = subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda command, **rest: popen([sys.executable, "-c", launcher, *command], **rest)
    )
    worker = workers._Worker()
    try:
        assert worker._parser.ppid() == worker.process.pid
    finally:
        worker.process.stdin.close()
        worker.process.wait()
        worker.process.stdout.close()
