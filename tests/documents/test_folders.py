import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from reread import InputError
from reread.documents import read_documents
from tests.documents.samples import PDF_IMAGE, docx, paragraph, pdf, zipped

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
