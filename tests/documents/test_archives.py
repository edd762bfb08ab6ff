import bz2
import gzip
import io
import lzma
import re
import struct
import tarfile
import zipfile
import zlib

import pytest

from reread import InputError
from reread.documents import read_inputs
from tests.documents.samples import docx, paragraph, places, read, zipped

LOG = b"started\r\nfailed\r\n"


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_a_rotated_log_is_read_with_its_lines(tmp_path, suffix, module):
    data, name = module.compress(LOG[:9]) + module.compress(LOG[9:]), f"app.log.2.{suffix}"
    assert read(tmp_path, name, data) == (LOG.decode(), [])
    assert places(data, name, "failed") == [f"{name}, line 2"]


def test_a_cut_file_is_refused_and_not_read_in_part(tmp_path):
    with pytest.raises(InputError, match=r"a\.gz is damaged"):
        read(tmp_path, "a.gz", gzip.compress(LOG * 99)[:-12])


def test_members_are_read_as_a_folder_is(tmp_path):
    members = {"d\\b.docx": docx(paragraph("B")), "a.log.gz": gzip.compress(LOG), "__MACOSX/._a": "x"}
    data = zipped(members | {".env": "key", "bad.pdf": "%PDF-1.7", "Thumbs.db": bytes(99)})
    text, [damaged, summary] = read(tmp_path, "a.zip", data)
    assert text.split() == ["[Member:", "a.log.gz]", "started", "failed", "[Member:", "d/b.docx]", "B"]
    assert "a.zip, member bad.pdf is damaged" in damaged
    assert summary.endswith("skipped 1 binary (Thumbs.db); 1 hidden (.env); 1 unreadable (bad.pdf).")
    assert places(data, "a.zip", "failed") == ["a.zip, member a.log.gz, line 2"]


def test_exclude_reaches_into_an_archive():
    file = io.BytesIO(zipped({"a.txt": "kept", "b.log": "x", "old/c.txt": "x"}))
    [document] = read_inputs(file, exclude=["*.log", "old/"], warn=pytest.fail).documents
    assert document.text == "[Member: a.txt]\nkept"


def test_nothing_is_written_and_no_link_is_followed(tmp_path):
    (tmp_path / "private.txt").write_text("private")
    (inner := tmp_path / "inner").mkdir()
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        link, file = tarfile.TarInfo("link.txt"), tarfile.TarInfo("../up.txt")
        link.type, link.linkname, file.size = tarfile.SYMTYPE, str(tmp_path / "private.txt"), 2
        archive.addfile(link)
        archive.addfile(file, io.BytesIO(b"up"))
    text, [warning] = read(inner, "a.tgz", buffer.getvalue())
    assert text == "[Member: ../up.txt]\nup"
    assert "1 linked (link.txt)" in warning
    assert [path.name for path in tmp_path.rglob("*.txt")] == ["private.txt"]


def gaps_and_text(data, name):
    file = io.BytesIO(data)
    file.name = name
    inputs = read_inputs(file, warn=lambda _: None)
    return [str(gap) for gap in inputs.gaps], inputs.documents[0].text


def test_only_what_may_hold_wanted_text_is_a_gap():
    inner = zipped(
        {"b.txt": "b", "c.7z": b"7z\xbc\xaf", ".hidden": "h", "x.so": bytes(99), "2.txt": bytes(99)}
    )
    assert gaps_and_text(zipped({"in.zip": inner}), "a.zip")[0] == [
        "a.zip, member in.zip, member 2.txt (binary)",
        "a.zip, member in.zip, member c.7z (unsupported)",
    ]


def test_what_an_archives_ignore_files_name_is_left_out():
    members = {
        "p/.gitignore": "*.log\n/top.txt\nout/",
        "p/s/.gitignore": "!keep.log",
        "p/.git/info/exclude": "x",
    }
    members[".gitignore"] = bytes(9)
    kept = ["a.log", "p/s/keep.log", "p/s/top.txt"]
    members |= dict.fromkeys([*kept, "p/a.log", "p/top.txt", "p/s/out/a.txt", "p/x"], "text")
    gaps, text = gaps_and_text(zipped(members), "a.zip")
    assert (gaps, re.findall(r"Member: (.*)\]", text)) == ([], kept)


@pytest.mark.parametrize("length", [2048, 2100, 2562], ids=["between members", "in a header", "in a member"])
def test_a_tar_that_is_cut_short_says_so(length):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name in ("one", "two", "three"):
            info = tarfile.TarInfo(name)
            info.size = len(name)
            archive.addfile(info, io.BytesIO(name.upper().encode()))
    assert gaps_and_text(buffer.getvalue(), "a.tar")[0] == []
    gaps, text = gaps_and_text(buffer.getvalue()[:length], "a.tar")
    assert re.fullmatch(r"a\.tar, what follows member \w+ \(cut short\)", gaps[0])
    assert re.findall(r"\b[A-Z]{2,}", text) == ["ONE", "TWO"]


def zip_with_raw_name(raw, extra=b""):
    info = zipfile.ZipInfo("n" * len(raw))
    info.extra = extra
    return zipped({info: "text"}).replace(info.filename.encode(), raw)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("予定表.txt", "cp932"),
        ("资料/说明.txt", "gbk"),
        ("계약서.txt", "cp949"),
        ("Договор.txt", "cp866"),
        ("Übersicht.txt", "cp437"),
        ("é.txt", "utf-8"),
    ],
)
def test_a_name_in_a_local_code_page_is_decoded(name, encoding):
    assert gaps_and_text(zip_with_raw_name(name.encode(encoding)), "a.zip")[1] == f"[Member: {name}]\ntext"


def test_a_name_too_short_to_guess_is_read_and_has_its_unicode_path_if_there_is_one():
    raw, name = "表.txt".encode("cp932"), "表.txt".encode()
    assert gaps_and_text(zip_with_raw_name(raw), "a.zip")[1].endswith(".txt]\ntext")
    field = struct.pack("<HHBI", 0x7075, 5 + len(name), 1, zlib.crc32(raw)) + name
    assert gaps_and_text(zip_with_raw_name(raw, field), "a.zip")[1] == "[Member: 表.txt]\ntext"
