import json
import subprocess
import sys

from tests.documents.samples import pdf, pdf_text, zipped
from tests.helpers import run_cli


def test_the_text_is_printed_under_its_places(tmp_path):
    (tmp_path / "a.pdf").write_bytes(pdf(pdf_text("Rent"), pdf_text("Pets")))
    (tmp_path / "b.log").write_bytes(b"one\r\n\r\n\x1b[2Jthree\n")
    done = run_cli("text", "a.pdf", "b.log", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == (
        "==> a.pdf, page 1 <==\n[Page 1]\nRent\n\n==> a.pdf, page 2 <==\n[Page 2]\nPets\n\n"
        "==> b.log <==\n1: one\n\n3: \\x1b[2Jthree\n"
    )


def test_json_has_each_passage_and_what_was_skipped(tmp_path):
    (folder := tmp_path / "d").mkdir()
    (folder / "a.zip").write_bytes(zipped({"b.log": "one\ntwo\n", "bad.pdf": "%PDF-1.7"}))
    (folder / "c.tmp").write_text("draft")
    done = run_cli("text", "d", "--json", "--exclude", "*.tmp", cwd=tmp_path)
    shown = json.loads(done.stdout)
    [document] = shown["documents"]
    last = document["passages"][-1]
    assert document["text"][last.pop("start") : last.pop("end")] == "two\n"
    place = "a.zip, member b.log, line 2"
    assert last == {"file": "a.zip", "page": None, "line": 2, "place": place, "text": "two"}
    skipped = {each["file"]: each["gap"] for each in shown["skipped"]}
    assert skipped == {"c.tmp": False, "a.zip, member bad.pdf": True}
    assert "bad.pdf is damaged" in shown["warnings"][0] and shown["warnings"][0] in done.stderr


def test_the_warning_of_a_guess_names_the_flag_that_settles_it(tmp_path):
    (tmp_path / "a.txt").write_bytes("Zoë paid\n".encode() * 9 + b"\x80\n")
    assert "--encoding" in run_cli("text", "a.txt", cwd=tmp_path).stderr
    assert "9: Zoë paid" in run_cli("text", "a.txt", "--encoding", "utf-8", cwd=tmp_path).stdout
    refused = run_cli("text", "a.txt", "--encoding", "hex", cwd=tmp_path)
    assert refused.returncode == 2 and "--encoding is 'hex'" in refused.stderr


def test_it_reads_from_a_pipe_and_ends_quietly_when_its_reader_leaves():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-m", "reread", "text", "-"], **pipes) as process:
        process.stdin.write(b"line\n" * 100_000)
        process.stdin.close()
        assert process.stdout.readline().strip() == b"==> standard input <=="
        process.stdout.close()
        assert process.stderr.read() == b""
