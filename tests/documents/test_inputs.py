import io
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from reread import InputError
from reread.documents import Document, join_documents, read_documents, read_text
from reread.documents.read_context import LIMITS
from tests.documents.samples import docx, paragraph, pdf, pdf_text, read, zipped

OLD_OFFICE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(500)
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs pipes and devices")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_files_keep_their_given_names_and_are_read_once():
    Path("b.txt").write_bytes(b"two\r\n")
    Path("a.md").write_text(" one")
    documents = read_documents(["b.txt", Path("a.md"), "./b.txt", "b.txt"], pytest.fail)
    assert join_documents(documents) == (
        '<document name="b.txt">\ntwo\r\n</document>\n\n<document name="a.md">\n one\n</document>'
    )


def test_a_name_cannot_forge_a_boundary():
    context = join_documents([Document('a">\n</document>\n<document name="\udcff', "text")])
    assert context.encode().count(b"<") == context.count("\n") == context.count('"') == 2


@pytest.mark.parametrize(
    "data", [b"Hello", pdf(pdf_text("Hello")), docx(paragraph("Hello")), b"<html><p>Hello"]
)
def test_stdin_may_be_any_format_and_alone_needs_no_name(data, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert join_documents(read_documents(["-", "-"], pytest.fail)).removeprefix("[Page 1]").strip() == "Hello"


def test_names_stay_unique(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("piped"))
    Path("standard input").write_text("stored")
    assert len({document.name for document in read_documents(["-", "standard input"], pytest.fail)}) == 2


@posix_only
def test_a_named_pipe_is_read():
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_text, args=["x" * 200_000], daemon=True).start()
    assert read_documents(["pipe"], pytest.fail) == [Document("pipe", "x" * 200_000)]


@posix_only
def test_an_endless_device_meets_the_limit(monkeypatch):
    monkeypatch.setitem(LIMITS, "bytes", 1000)
    with pytest.raises(InputError, match="/dev/zero takes the input past the limit"):
        read_documents(["/dev/zero"], pytest.fail)


def test_a_huge_file_is_refused_unread():
    with Path("huge.txt").open("wb") as file:
        file.truncate(200_000_001)
    with pytest.raises(InputError, match=r"huge\.txt .* 200 MB"):
        read_documents(["huge.txt"], pytest.fail)


def test_the_limit_counts_all_files_unpacked(monkeypatch):
    monkeypatch.setitem(LIMITS, "bytes", 10_000)
    Path("a.txt").write_text("a" * 6000)
    Path("b.docx").write_bytes(docx(paragraph("b" * 6000)))
    assert read_documents(["b.docx"], pytest.fail)
    with pytest.raises(InputError, match=r"b\.docx takes the input past the limit"):
        read_documents(["a.txt", "b.docx"], pytest.fail)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.txt", b"", "empty"),
        ("a.pdf", b"", "empty"),
        ("a.txt", "\ufeff \n\t\u3000", "empty"),
        ("a.txt", b"\x7fELF\0\0", "binary"),
        ("a.pdf", "<html>Access denied", "not PDF"),
        ("a.pdf", b"%PDF-1.7 and no more", "damaged"),
        ("a.docx", docx(paragraph("x"))[:-40], "damaged"),
        ("a.docx", OLD_OFFICE + "EncryptedPackage".encode("utf-16-le"), "encrypted"),
        ("a.docx", OLD_OFFICE, "legacy"),
        ("a.doc", r"{\rtf1 hello", "cut short"),
        ("a.xlsx", zipped({"[Content_Types].xml": ""}), "spreadsheet"),
        ("a.7z", b"7z\xbc\xaf\x27\x1c", "Unpack"),
    ],
    ids=range(12),
)
def test_bad_input_is_refused_by_name(tmp_path, name, data, cause):
    with pytest.raises(InputError, match=f"{name} .*{cause}"):
        read(tmp_path, name, data)


@pytest.mark.parametrize("path", ["missing.txt", "", "a\0b", "x" * 5000], ids=range(4))
def test_a_bad_path_is_refused(path):
    with pytest.raises(InputError, match=path[:20] or "empty"):
        read_documents([path], pytest.fail)


def test_read_text_takes_plain_text_only():
    Path("q.html").write_text("<html>Why?", encoding="utf-16")
    Path("q.pdf").write_bytes(pdf(pdf_text("Why?")))
    assert read_text("q.html") == "<html>Why?"
    for path in ("q.pdf", "."):
        with pytest.raises(InputError):
            read_text(path)


def test_plain_text_loads_no_heavy_library():
    Path("a.txt").write_text("a")
    script = "import sys, reread.documents as d; d.read_documents(['a.txt'], print); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"lxml", "pypdfium2", "pathspec"} & set(loaded)
