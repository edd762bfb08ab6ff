"""How well the tables of financial statements are read, checked against each page's own word positions.

Give it PDF filings. A statement is a page whose first lines name a consolidated statement or balance sheet,
with a line of years above its figures. The check takes its words from PDFium and shares no code with
the reader. `--against` names another checkout's `src`, and compares the time to read the whole files.
"""

import argparse
import io
import os
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pypdfium2 as pdfium

from reread.documents import read_documents
from reread.documents.passages import Passages

_TITLE = re.compile(
    r"(?im)^(condensed )?(consolidated )?"
    r"(statements? of [\w ,()/’']+|balance sheets?|\w+( flows)? statements)$"
)
_YEAR = re.compile(r"\b20[012]\d\b")
_FIGURE = re.compile(r"\$?\(?\$?(\d[\d,]*(?:\.\d+)?)\)?%?")
_UNIT = re.compile(r"(?i)millions|thousands")
_TIME = """
import sys, time
from reread.documents.formats.pdf import read_pdf
from reread.documents.read_context import ReadContext
data, start = open(sys.argv[1], "rb").read(), time.process_time()
read_pdf(data, ReadContext("", lambda _: None, ocr_missing="off"))
print(time.process_time() - start)
"""


class Word(NamedTuple):
    text: str
    left: float
    right: float
    level: float


class Row(NamedTuple):
    label: str  # the letters before the figures, on their line
    figures: list[tuple[str, str]]  # each figure, and the year above it


def lines_of(page: Any) -> list[list[Word]]:
    text_page, words = page.get_textpage(), []
    for match in re.finditer(r"[^\s$]+", text_page.get_text_range()):
        first, last = (text_page.get_charbox(at, loose=True) for at in (match.start(), match.end() - 1))
        words.append(Word(match[0], first[0], last[2], (first[1] + first[3]) / 2))
    lines: list[list[Word]] = []
    for word in sorted(words, key=lambda word: -word.level):
        if not lines or lines[-1][0].level - word.level > 3:
            lines.append([])
        lines[-1].append(word)
    return [sorted(line, key=lambda word: word.left) for line in lines]


def rows_of(page: Any) -> Iterator[Row]:
    """The lines below a line of years. A figure belongs to the year whose right edge is nearest its own."""
    years: list[Word] = []
    has_rows = False
    for line in lines_of(page):
        right = [word for word in line if word.left > page.get_width() * 0.4]
        found = [word for word in right if _YEAR.fullmatch(word.text)]
        others = [word for word in right if word not in found and re.fullmatch(r"[\d,.()]{4,}", word.text)]
        if len(found) > 1 and not others and len(right) <= 3 * len(found) and line[-1] == found[-1]:
            years, has_rows = found, False
        elif years:
            start = years[0].right - (years[1].right - years[0].right) * 0.6
            cells = [word for word in line if word.right > start]
            if any(re.search("[a-z]{2}", word.text) for word in cells):
                is_heading = has_rows and not any(_FIGURE.fullmatch(word.text) for word in cells)
                years = [] if is_heading and line[0].left > page.get_width() * 0.3 else years
                continue
            figures = [
                (match[1], min(years, key=lambda year: abs(year.right - word.right)).text)
                for word in cells
                if (match := _FIGURE.fullmatch(word.text))
            ]
            label = "".join(word.text for word in line if word.right <= start)
            if figures and (label or len(figures) > 1):
                has_rows = True
                yield Row(letters(label), figures)


def letters(text: str) -> str:
    return re.sub(r"\(\w\)|[^a-z]", "", text.lower())  # without the marks of footnotes


def statements(path: Path) -> Iterator[tuple[int, list[Row], bool, bytes]]:
    """Each statement's page number, its rows, whether it states a unit, and a PDF of that page alone."""
    pdf = pdfium.PdfDocument(path)
    for index, page in enumerate(pdf):
        top = "\n".join(line.strip() for line in page.get_textpage().get_text_range().splitlines()[:8])
        if _TITLE.search(top) and "notes to" not in top.lower() and len(rows := list(rows_of(page))) > 4:
            alone, file = pdfium.PdfDocument.new(), io.BytesIO()
            alone.import_pages(pdf, [index])
            alone.save(file)
            yield index + 1, rows, bool(_UNIT.search(page.get_textpage().get_text_range())), file.getvalue()


def check(rows: list[Row], has_unit: bool, data: bytes) -> Iterator[tuple[Row, dict[str, bool]]]:
    """Find each row among the passages, and compare its cells with those of its header."""
    passages = Passages(read_documents([io.BytesIO(data)], lambda _: None))
    number = 0
    for row in rows:
        pattern = r"(?<![\d,.])" + r"\b.*?\b".join(re.escape(figure) for figure, _ in row.figures) + r"\b"
        found = (
            each
            for each in passages
            if each.number > number and re.search(pattern, each.quote) and row.label in letters(each.quote)
        )
        passage = next(found, None)
        number = passage.number if passage else number
        header, cells = (passages.header(number), passage.quote.split("|")) if passage else ("", [])
        headings = header.rpartition("\n")[2].split("|")
        read = [
            (figure, year)
            for cell, heading in zip(cells[2:], headings[2:], strict=False)
            for figure in _FIGURE.findall(cell)
            for year in _YEAR.findall(heading)
        ]
        has_years = all(year in header for _, year in row.figures)
        yield (
            row,
            {
                "each figure under its own year": read == row.figures and len(cells) == len(headings),
                "cited with years and unit": has_years and bool(_UNIT.search(header)) >= has_unit,
                "cited with a title": bool(re.search("(?i)statement|balance sheet", header)),
            },
        )


def seconds(source: str, path: Path) -> float:
    command = [sys.executable, "-c", _TIME, str(path)]
    return float(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": source}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filings", nargs="+", type=Path)
    parser.add_argument("--against", metavar="SRC")
    parser.add_argument("--misses", action="store_true", help="list the rows that fail")
    arguments = parser.parse_args()
    if arguments.against:
        sources = str(Path(__file__).parents[1] / "src"), arguments.against
        times = [[seconds(source, path) for source in sources] for path in arguments.filings]
        ours, theirs = map(sum, zip(*times, strict=True))
        print(f"Processor time: {ours:.1f} s against {theirs:.1f} s, or {ours / theirs:.2f}×")
        return
    pages, total, passed = 0, 0, Counter[str]()
    for path in arguments.filings:
        for page, *statement in statements(path):
            pages += 1
            for row, results in check(*statement):
                total += 1
                passed.update(results)
                if arguments.misses and (failed := [name for name, ok in results.items() if not ok]):
                    print(f"{path.name}, page {page}: {row}: not {', '.join(failed)}")
    print(f"{total:,} rows on {pages} pages")
    for name, count in passed.items():
        print(f"{name}: {count:,} ({count / total:.1%})")


if __name__ == "__main__":
    main()
