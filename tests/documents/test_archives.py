import bz2
import gzip
import io
import lzma
import tarfile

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
