"""Every `sh` and `python` block in the docs runs, in page order, and every link between pages holds."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from docs import settings_tables, study_tables
from reread.evaluation.load_run import read_run
from reread.evaluation.report import build_report
from tests.helpers import ROOT
from tests.ledger.extractor import diary_reader

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(<!-- not run: [^\n]+ -->\n)?^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def runnable(page):
    blocks = BLOCK.findall(page.read_text("utf-8"))
    return [
        (language, code) for excuse, language, code in blocks if language in ("sh", "python") and not excuse
    ]


@pytest.mark.parametrize("page", [page for page in PAGES if runnable(page)], ids=lambda page: page.name)
def test_the_examples_run(page, provider, profiles, tmp_path):
    profiles(f'[scripted]\nbase_url = "{provider.url()}"\nprice = {{ input = 1.0, output = 2.0 }}')
    if page.name == "tracking.md":
        provider.script = diary_reader
    folder = tmp_path / "work"
    shutil.copytree(ROOT / "examples", folder / "examples")
    # One process runs the page, so that a Python block can use the names of those before it.
    steps = [
        f"exec({code!r}, names)"
        if language == "python"
        else f"run(['bash', '-euo', 'pipefail', '-c', {code!r}], check=True)"
        for language, code in runnable(page)
    ]
    script = "\n".join(["from subprocess import run", "names = {'__name__': '__main__'}", *steps])
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=folder,
        env={**os.environ, "PATH": path, "REREAD_MODEL": "scripted:model"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr[-3000:]


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", BLOCK.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_hold(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text("utf-8"))
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_settings_page_is_what_the_code_generates():
    assert settings_tables.PAGE.read_text("utf-8") == settings_tables.updated_page(), settings_tables.__doc__


@pytest.mark.parametrize("page", study_tables.PAGES, ids=lambda page: page.name)
def test_our_own_figures_are_what_the_scores_give(page):
    text = page.read_text("utf-8")
    assert "<!-- generated: " in text
    assert text == study_tables.updated(page), study_tables.__doc__


def test_the_placement_report_does_not_credit_rereading_with_what_thinking_gives():
    report = build_report(read_run(ROOT / "docs" / "scores" / "placement.jsonl"))
    assert report.verdict.headline == "Rereading helps, but the extra thinking may explain it"
    assert report.choice.strategy == "question-first"
