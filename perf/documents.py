"""Each reader's processor time and memory at a usual size and at ten times it, and beside markitdown.

Every figure comes from a new process. It reads a tiny file first, so imports are not counted. Times
include the workers, and memory is the growth of the peak. The files hold plain prose or five-column rows.
The second read comes from the cache, and is given as a ratio of the first.
`--markitdown` takes a Python that has markitdown and psutil.
"""

import argparse
import datetime
import gzip
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from email.message import EmailMessage
from pathlib import Path

import openpyxl
import xlwt
from pptx import Presentation

from tests.documents.samples import pdf, pdf_words, saved, zipped

# This runs in markitdown's own environment too. Worker processes are counted with their parent.
_MEASURE = """
import json, os, sys, time, psutil
tool, tiny, path = sys.argv[1:]
if tool == "reread":
    from reread.documents import read_documents
    read = lambda path: read_documents([path], lambda _: None)[0].text
else:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from markitdown import MarkItDown
    converter = MarkItDown()
    read = lambda path: converter.convert(path).text_content
def used():
    workers = psutil.Process().children()
    nanoseconds = [int(open(f"/proc/{each.pid}/schedstat").read().split()[0]) for each in workers]
    cpu = time.process_time() + sum(nanoseconds) / 1e9
    statuses = [open(f"/proc/{each.pid}/status").read() for each in (psutil.Process(), *workers)]
    return cpu, sum(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) / 1000
read(tiny)
before = used()
read(path)
first = used()
if tool == "reread":
    read(path)
print(json.dumps([first[0] - before[0], first[1] - before[1], used()[0] - first[0]]))
"""
_WORDS = "the tenant shall pay rent of 500 on first day each month and keep mill in good repair"
_HEADER = ("Item", "Due", "Paid", "Owed", "Note")


def sentences(count: int, words: int = 12) -> list[str]:
    rng, choices = random.Random(count), _WORDS.split()
    return [" ".join(rng.choices(choices, k=words)).capitalize() + "." for _ in range(count)]


def rows(count: int) -> list[tuple[object, ...]]:
    day = datetime.date(2024, 2, 1)
    return [_HEADER, *((f"item {n}", day, n, n / 4, note) for n, note in enumerate(sentences(count, 4)))]


def make_pdf(pages: int) -> bytes:
    lines = sentences(pages * 45)
    placed = [(10, 195 - 4 * (index % 45), line) for index, line in enumerate(lines)]
    return pdf(*(pdf_words(*placed[start : start + 45], size=3) for start in range(0, len(lines), 45)))


def make_docx(paragraphs: int) -> bytes:
    body = "".join(f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>" for text in sentences(paragraphs, 40))
    namespace = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    document = f'<w:document xmlns:w="{namespace}"><w:body>{body}</w:body></w:document>'
    return zipped({"word/document.xml": document})


def make_html(paragraphs: int) -> bytes:
    body = "".join(f"<p>{text} <b>Bold</b> words.</p>" for text in sentences(paragraphs, 40))
    return f"<html><body>{body}</body></html>".encode()


def make_epub(chapters: int) -> bytes:
    items = "".join(f'<item id="c{n}" href="{n}.html"/>' for n in range(chapters))
    spine = "".join(f'<itemref idref="c{n}"/>' for n in range(chapters))
    members = {
        "mimetype": "application/epub+zip",
        "META-INF/container.xml": '<container><rootfile full-path="book.opf"/></container>',
        "book.opf": f"<package><manifest>{items}</manifest><spine>{spine}</spine></package>",
    }
    return zipped(members | {f"{n}.html": make_html(100) for n in range(chapters)})


def make_xlsx(count: int) -> bytes:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in rows(count):
        sheet.append(row)
    return saved(book)


def make_xls(count: int) -> bytes:
    book = xlwt.Workbook()
    sheet, dates = book.add_sheet("Costs"), xlwt.easyxf(num_format_str="dd/mm/yy")
    for number, row in enumerate(rows(count)):
        for column, value in enumerate(row):
            sheet.write(number, column, value, *[dates] * (column == 1))
    return saved(book)


def make_ods(count: int) -> bytes:
    names = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("table", "text"))
    cell = "<table:table-cell><text:p>{}</text:p></table:table-cell>".format
    body = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows(count))
    return zipped({"content.xml": f"<document {names}><table:table>{body}</table:table></document>"})


def make_pptx(slides: int) -> bytes:
    deck = Presentation()
    for title in sentences(slides, 4):
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text, slide.placeholders[1].text = title, "\n".join(sentences(6))
    return saved(deck)


def make_mbox(messages: int) -> bytes:
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "tenant@example.com", "Rent"
    mail.set_content("\n".join(sentences(30)), cte="base64")
    return (b"From tenant@example.com Thu Feb  1 10:00:00 2024\n" + bytes(mail) + b"\n") * messages


def make_notebook(count: int) -> bytes:
    output = {"output_type": "stream", "text": sentences(5)}
    cells = [{"cell_type": "code", "source": [text], "outputs": [output]} for text in sentences(count)]
    return json.dumps({"nbformat": 4, "cells": cells}).encode()


def make_log(lines: int) -> bytes:
    return "\n".join(sentences(lines)).encode()


# For each suffix: the maker, its usual size and unit, and whether markitdown reads the format.
FORMATS: dict[str, tuple[Callable[[int], bytes], int, str, bool]] = {
    "txt": (make_log, 20_000, "lines", True),
    "pdf": (make_pdf, 30, "pages", True),
    "docx": (make_docx, 1000, "paragraphs", True),
    "html": (make_html, 1000, "paragraphs", True),
    "epub": (make_epub, 20, "chapters", True),
    "xlsx": (make_xlsx, 3000, "rows", True),
    "xls": (make_xls, 3000, "rows", True),
    "ods": (make_ods, 3000, "rows", False),
    "pptx": (make_pptx, 40, "slides", True),
    "ipynb": (make_notebook, 300, "cells", True),
    "mbox": (make_mbox, 500, "messages", False),
    "zip": (lambda count: zipped({f"{n}.txt": make_log(100) for n in range(count)}), 100, "members", True),
    "gz": (lambda lines: gzip.compress(make_log(lines)), 20_000, "lines", False),
}


def measure(python: str, tool: str, tiny: Path, path: Path) -> list[float]:
    """Processor seconds, the growth of peak memory in MB, and the seconds of a second read."""
    with tempfile.TemporaryDirectory() as home:
        command = [python, "-c", _MEASURE, tool, tiny, path]
        return json.loads(subprocess.check_output(command, env={**os.environ, "REREAD_HOME": home}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--markitdown", metavar="PYTHON", help="a Python that has markitdown and psutil")
    parser.add_argument("formats", nargs="*", default=list(FORMATS))
    arguments = parser.parse_args()
    print(
        "| Format | Usual size | CPU, ms | markitdown takes | Ten times the size: CPU | Memory, MB "
        "| Second read |"
    )
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for suffix in arguments.formats:
            make, size, unit, is_shared = FORMATS[suffix]
            tiny, usual, large = paths = [Path(folder, f"{name}.{suffix}") for name in "abc"]
            for path, count in zip(paths, (1, size, 10 * size), strict=True):
                path.write_bytes(make(count))
            (cpu, memory, again), (large_cpu, large_memory, _) = (
                measure(sys.executable, "reread", tiny, path) for path in (usual, large)
            )
            other = "-"
            if arguments.markitdown and is_shared:
                other = f"{measure(arguments.markitdown, 'markitdown', tiny, usual)[0] / cpu:.1f}×"
            print(
                f"| {suffix} | {size:,} {unit} | {cpu * 1000:.0f} | {other} | {large_cpu / cpu:.1f}× "
                f"| {memory:.0f} → {large_memory:.0f} | {again / cpu:.2f}× |",
                flush=True,
            )


if __name__ == "__main__":
    main()
