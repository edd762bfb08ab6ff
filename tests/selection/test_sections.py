"""Sections follow a document's structure, and each makes sense when it is shown alone."""

from itertools import chain

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reread.documents import Document, Section
from reread.documents.document import DocumentBuilder
from reread.documents.passages import Passages
from reread.selection.index import index_of
from reread.selection.sections import SECTION_CHARS, sections_of

PROSE = "".join(f"The mill wheel turned all through day {number} of the year.\n\n" for number in range(60))


def lines(name, text):
    return Document(name, text, sections=[Section(kind="lines", unit="line")])


def paged(*pages):
    content = DocumentBuilder()
    for number, text in enumerate(pages, 1):
        content.add_marker(f"[Page {number}]", page=number)
        content.add(text, Section(kind="prose", page=number))
    return Document("report.pdf", content.text, sections=content.sections)


def texts(document):
    passages = Passages([document])
    return [passages.text(section) for section in sections_of(passages)]


def shown(query, document):
    passages = Passages([document])
    return passages.render(index_of(passages).search(query, 1)[0])


def test_a_late_row_is_shown_under_its_tables_title_unit_and_years():
    rows = "".join(f"| Other item {number} | 1,2{number} | 3,4{number} |\n" for number in range(10, 70))
    table = f"Statement of Cash Flows\n(Millions)\n|  | 2018 | 2017 |\n{rows}"
    purchases = "| Purchases of property, plant and equipment | (1,577) | (1,373) |\n"
    document = paged(f"Property, plant and equipment grew in 2018.\n{PROSE}", table + purchases, PROSE)
    text = shown("How much was spent on purchases of property, plant and equipment in 2018?", document)
    assert "(page 2)\nStatement of Cash Flows\n(Millions)\n|  | 2018 | 2017 |\n" in text
    assert "(1,577)" in text and "item 10 " not in text


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_late_paragraph_is_shown_under_its_headings(line_end):
    text = (
        f"\n# Lease\n\n## Rent\n\nIt is 500.\n\n## Deposit\n\n```sh\n\n# no heading\n```\n\n{PROSE}A zebra.\n"
    )
    document = Document("lease.md", text.replace("\n", line_end))
    assert '(under "Lease > Deposit")\n' in shown("zebra", document)
    assert texts(document)[0].split() == ["#", "Lease", "##", "Rent", "It", "is", "500."]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_heading_on_a_page_starts_a_section_and_names_the_later_ones(line_end):
    document = paged(f"{PROSE}Advertising Costs\n{PROSE}A zebra.\n".replace("\n", line_end))
    assert sum(text.startswith("Advertising Costs") for text in texts(document)) == 1
    assert '(page 1, under "Advertising Costs")\n' in shown("zebra", document)


def test_the_first_line_of_a_wrapped_sentence_is_no_heading():
    wrapped = "The wheel was made in the north by the firm of\nMessrs Smith, who also made the stones.\n"
    assert "under" not in shown("zebra", paged(f"{wrapped}\n{PROSE}A zebra.\n"))


FRAMES = "".join(f'  File "app.py", line {number}, in step\n    step({number})\n' for number in range(25))
TRACEBACK = f"Traceback (most recent call last):\n{FRAMES}ValueError: pool is empty\n"


@pytest.mark.parametrize("make", [lines, Document])
@pytest.mark.parametrize("stamp", ["2024-02-01 10:00:00 ", "Feb  1 10:00:00 web ", "[INFO] ", "worker: "])
@pytest.mark.parametrize("before", [31, 40, 47])
def test_a_log_entry_keeps_its_traceback(make, stamp, before):
    entry, usual = f"{stamp}order 7 failed\n{TRACEBACK}", f"{stamp}served id=1 in 5 ms\n"
    assert any(entry in text for text in texts(make("app.log", usual * before + entry + usual * 40)))


def test_the_end_of_a_huge_traceback_is_shown_under_its_entry():
    usual = "10:00:00 served\n" * 9
    log = lines("app.log", f"{usual}10:00:01 order 7 failed\n{FRAMES * 5}ValueError: zebra\n{usual}")
    assert '(under "10:00:01 order 7 failed")' in shown("zebra", log)


@pytest.mark.parametrize(
    ("start", "step", "end"),
    [
        ("@cache\ndef get_{}():\n", "    total += 1\n\n", "    return total\n"),
        ("    async def get_{}(self):\n", "        total += 1\n\n", "        return total\n"),
        ("// Count.\nint get_{}(void) {{\n", "    total += 1;\n\n", "    return total;\n}\n"),
        ("    public int get{}() {{\n", "        total += 1;\n\n", "        return total;\n    }\n"),
    ],
)
def test_code_keeps_its_function(start, step, end):
    functions = [start.format(size) + step * size + end for size in (3, 40, 9, 70, 1, 25, 25)]
    sections = texts(lines("pool.src", "\n".join(functions)))
    assert len(sections) > 2
    assert all(any(function in text for text in sections) for function in functions)


def test_the_end_of_a_huge_function_is_shown_under_its_file_class_and_name():
    body = "        total += 1\n" * 400
    code = (
        f"class Pool:\n    def put(self):\n        pass\n\n    def get(self):\n{body}        return zebra\n"
    )
    text = shown("zebra", lines("db/pool.py", code))
    assert text.startswith('<document name="db/pool.py">\n(under "class Pool: > def get(self):")\n')


PIECES = [
    "# Title\n",
    "Title Line\n",
    "\n",
    "| a | 1 |\n",
    "def f():\n",
    "  x\n",
    "10:00:00 up\n",
    "租金。" * 99,
]


@given(
    st.lists(
        st.lists(st.sampled_from([*PIECES, PROSE[:500], "\r", " "]), max_size=40).map("".join), max_size=3
    ),
    st.sampled_from([None, "prose", "lines", "rows"]),
)
def test_sections_hold_every_passage_once_and_stay_small(contents, kind):
    documents = [Document("a", text, sections=[Section(kind=kind)]) for text in contents]
    passages = Passages([*documents, paged("Cover", *contents)])
    sections = list(sections_of(passages))
    assert list(chain(*sections)) == list(passages.numbers)
    assert all(len(list(passages.merged(section))) == 1 for section in sections)
    assert all(len(passages.text(section)) <= 3 * SECTION_CHARS for section in sections)
