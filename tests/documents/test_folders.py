import json
import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from reread import InputError
from reread.documents import read_documents, read_inputs
from tests.documents.samples import PDF_IMAGE, docx, paragraph, pdf, zipped
from tests.helpers import run_cli

PATTERNS = ["*.log", "a", "a/", "/a", "b/*", "a/**", "**/b", "a/**/x.log", "*", "*/", "x.*", "/x.txt"]
PATTERNS += ["b/x.txt", "[ab]", "**/", "a/*/", "\\", "[z-a]", "#a"]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def names(*paths):
    warnings = []
    return [document.name for document in read_documents(paths, warnings.append)], warnings


def test_a_folder_is_read_in_order_and_says_what_it_skipped():
    make({"d/z.txt": "z", "d/a/b.docx": docx(paragraph("b")), "d/c.txt": "c".encode("utf-16"), "d/.env": "k"})
    make(
        {
            "d/logo.png": b"\x89PNG\0\0",
            "d/x.jar": zipped({"a": "a"}),
            "d/none.py": "",
            "d/s.pdf": pdf(PDF_IMAGE),
        }
    )
    found, [scan, summary] = names("d")
    assert found == ["c.txt", "z.txt", "a/b.docx"]
    assert "s.pdf holds only images" in scan
    assert summary == (
        "In d, skipped 2 binary (logo.png, x.jar); 1 empty (none.py); 1 hidden (.env); 1 unreadable (s.pdf)."
    )


def test_several_inputs_keep_their_folders_names():
    make({"v1/a.txt": "1", "v2/a.txt": "2"})
    assert names("v1/a.txt", "v1", "v2/") == (["v1/a.txt", "v2/a.txt"], [])


def test_a_huge_binary_does_not_count_towards_the_limit():
    make({"d/a.txt": "a"})
    with Path("d/weights.bin").open("wb") as file:
        file.truncate(300_000_000)
    assert names("d")[0] == ["a.txt"]


@pytest.mark.skipif(os.name != "posix", reason="needs links and pipes")
def test_links_and_pipes_are_left_alone():
    make({"d/-": "a", "private.txt": "private"})
    Path("d/loop").symlink_to(".")
    Path("d/out.txt").symlink_to("../private.txt")
    os.mkfifo("d/pipe")
    assert names("d") == (["-"], ["In d, skipped 2 linked (loop, out.txt); 1 special (pipe)."])


def test_a_folder_with_nothing_to_read_is_refused():
    make({"d/.env": "k"})
    with pytest.raises(InputError, match=r"folder d has no file to read: skipped 1 hidden \(\.env\)"):
        names("d")


def test_parents_rules_apply_only_within_a_repository():
    make({".gitignore": "\ufeff*.log\r\nd/\r\n", "d/a.log": "a", "d/b.txt": "b", "d/c.tmp": "c"})
    assert names("d")[0] == ["a.log", "b.txt", "c.tmp"]
    make({".git/info/exclude": "*.tmp"})
    assert names("d")[0] == ["b.txt"]
    assert names("d/a.log")[0] == ["d/a.log"]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.parametrize("seed", range(40))
def test_ignoring_agrees_with_git(seed):
    generator = random.Random(seed)
    folders = ["", "a/", "b/", "a/a/", "a/b/", "b/a/", "a/b/a/"]
    make({f"r/{folder}{name}": "x" for folder in folders for name in ("x.txt", "x.log")} | {"r/keep": "x"})
    for folder in folders[:3]:
        lines = [generator.choice(["", "", "!"]) + pattern for pattern in generator.sample(PATTERNS, 3)]
        make({f"r/{folder}.gitignore": "\n".join([*lines, "!/keep"])})
    subprocess.run(["git", "init", "-q", "r"], check=True)
    command = ["git", "-C", "r", "ls-files", "--others", "--exclude-per-directory=.gitignore"]
    listed = subprocess.check_output(command, text=True).split()
    assert set(names("r")[0]) == {name for name in listed if not name.endswith(".gitignore")}


@pytest.mark.parametrize("glob", ["old", "old/", "./old", "d/old", "old/**", "**/b.txt", "b.*"])
def test_an_excluded_file_is_listed_and_gets_no_warning(glob):
    make({"d/a.txt": "a", "d/old/b.txt": "b"})
    inputs = read_inputs("d", exclude=glob, warn=pytest.fail)
    assert [document.name for document in inputs.documents] == ["a.txt"]
    assert [entry.reason for entry in inputs.skipped] == ["excluded"]


def test_files_that_are_read_in_parallel_keep_their_order_and_report_progress():
    make({f"d/{number:02}.docx": docx(paragraph(f"text {number}")) for number in range(20)})
    progress = []
    documents = read_inputs("d", warn=pytest.fail, on_progress=progress.append).documents
    assert [document.text for document in documents] == [f"text {number}\n" for number in range(20)]
    assert str(progress[-1]) == "Reading 19.docx (19 of 20 files done)"


@pytest.mark.skipif(os.name != "posix", reason="needs links")
@pytest.mark.parametrize("path", ["private.txt", "missing.txt", "d/../private.txt", "d/out.txt", "d2", "-"])
def test_roots_confine_what_may_be_named(path):
    make({"d/a.txt": "a", "d2/b.txt": "b", "private.txt": "private"})
    Path("d/out.txt").symlink_to("../private.txt")
    with pytest.raises(InputError, match="is outside the folders that may be read"):
        read_inputs(path, roots=["d"])
    assert [each.text for each in read_inputs("d", roots=["d"], warn=lambda _: None).documents] == ["a"]


def test_the_dry_run_lists_what_was_read_and_skipped_and_json_carries_the_warnings(tmp_path):
    make({"d/a.txt": "short", "d/b.txt": "long " * 99, "d/c.log": "x", "d/bad.pdf": "%PDF-1.7"})
    command = ["ask", "d", "-q", "Why?", "--model", "zai:glm-5.2", "--exclude", "*.log", "--dry-run"]
    shown = json.loads(run_cli(*command, "--json", cwd=tmp_path).stdout)
    assert [each["file"] for each in shown["documents"]] == ["b.txt", "a.txt"]
    assert [each["file"] for each in shown["skipped"]] == ["bad.pdf", "c.log"]
    assert "bad.pdf is damaged" in shown["warnings"][0]
    assert re.search(r"b\.txt +\d+.*a\.txt.*c\.log +excluded", run_cli(*command, cwd=tmp_path).stdout, re.S)


def test_a_folder_is_excluded_by_its_full_path_and_from_the_files_that_a_shell_listed():
    make({"d/a.txt": "a", "d/old/b.txt": "b"})
    for sources, glob in (("d", str(Path("d/old").absolute())), (["d/a.txt", "d/old/b.txt"], "old/")):
        assert [each.text for each in read_inputs(sources, exclude=glob, warn=pytest.fail).documents] == ["a"]


def test_folders_and_archives_are_read_in_a_file_managers_order():
    order = ["day1.txt", "day1 late.txt", "Day2.txt", "day10.txt", "v1.2.txt", "v1.10.txt", "w2/a", "w10/a"]
    make({f"d/{name}": "x" for name in order} | {"d.zip": zipped(dict.fromkeys(reversed(order), "x"))})
    assert names("d")[0] == order
    assert re.findall(r"Member: (.*)\]", read_documents(["d.zip"], pytest.fail)[0].text) == order
