"""Prose must come out of a PDF in reading order, in whole sentences, and never as a table."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reread.documents.formats.layout import Layout, Word
from tests.documents.samples import headers, page_text, pdf, pdf_stream, pdf_words

STEPS = ["First, close the valve.", "Second, drain the tank.", "Last, sign the book."]
COURIER = "/Subtype/Type1/BaseFont/Courier"


@pytest.mark.parametrize("turn", [0, 90, 180, 270])
@pytest.mark.parametrize("matrix", ["1 0 0 1 0 0", "0 1 -1 0 300 0", "-1 0 0 -1 400 200", "0 -1 1 0 0 200"])
def test_a_turned_page_is_read_from_its_first_line(tmp_path, turn, matrix):
    lines = pdf_words(*((20, 150 - 15 * at, line) for at, line in enumerate(STEPS)))
    assert page_text(tmp_path, f"{matrix} cm {lines}", page=f"/Rotate {turn}").splitlines() == STEPS


JAPANESE = ["あいうえおかきくけこ", "さしすせそた", "なにぬねのはひふ"]


def test_a_vertical_font_is_read_from_the_right(tmp_path):
    font = (
        "/Subtype/Type0/BaseFont/HeiseiMin-W3/Encoding/UniJIS-UCS2-V/DescendantFonts[<</Type/Font"
        "/Subtype/CIDFontType0/BaseFont/HeiseiMin-W3/FontDescriptor<</Flags 6/FontBBox[0 -250 1000 900]"
        "/Ascent 750/Descent -250>>/CIDSystemInfo<</Registry(Adobe)/Ordering(Japan1)/Supplement 2>>>>]"
    )
    lines = ["第一に、朝は東の門を開ける。", "第二に、昼は池の水を測る。", "第三に、夜は倉の鍵を返す。"]
    content = "".join(
        f"BT /F 12 Tf {300 - 24 * at} 180 Td <{line.encode('utf-16-be').hex()}> Tj ET "
        for at, line in enumerate(lines)
    )
    assert page_text(tmp_path, content, font=font).splitlines() == lines


def test_characters_that_are_placed_below_each_other_are_read_from_the_right(tmp_path):
    to_unicode = pdf_stream("begincmap 1 beginbfrange <40> <7a> <3040> endbfrange endcmap")
    content = "".join(
        f"BT /F 12 Tf {300 - 24 * column} {180 - 12 * at} Td <{ord(each) - 0x3000:02x}> Tj ET "
        for column, line in enumerate(JAPANESE)
        for at, each in enumerate(line)
    )
    text = page_text(tmp_path, content, font=f"{COURIER}/ToUnicode 3 0 R", objects=[to_unicode])
    assert text.splitlines() == JAPANESE


def hebrew(tmp_path, placed):
    """Each (right edge, y, text) is drawn as it looks, in a font that maps a to z to Hebrew letters."""
    to_unicode = pdf_stream(
        "begincmap 1 begincodespacerange <00> <ff> endcodespacerange "
        "2 beginbfrange <20> <40> <0020> <61> <7b> <05d0> endbfrange endcmap"
    )
    codes = {0x5D0 + at: 0x61 + at for at in range(27)}
    drawn = [
        (right - 7.2 * len(text), y, text if text.isdigit() else text[::-1].translate(codes))
        for right, y, text in placed
    ]
    return page_text(tmp_path, pdf_words(*drawn), objects=[to_unicode], font=f"{COURIER}/ToUnicode 3 0 R")


def justified(lines, width=360):
    """The distance of each word from the start of its line, its line and its text."""
    for at, line in enumerate(lines):
        words, x = line.split(), 0
        gap = (width - 7.2 * len("".join(words))) / (len(words) - 1)
        for word in words:
            yield x, 150 - 15 * at, word
            x += 7.2 * len(word) + gap


@pytest.mark.parametrize("step", [1, -1], ids=["drawn from the right", "drawn from the left"])
def test_right_to_left_prose_is_read_from_the_right(tmp_path, step):
    lines = ["הספרייה בכפר נפתחת בשמונה בבוקר", "כל קורא רשאי לשאול 4 ספרים", "ומי שמאחר ישלם קנס קטן"]
    placed = sorted(justified(lines), key=lambda each: (-each[1], step * each[0]))
    assert hebrew(tmp_path, [(380 - x, y, word) for x, y, word in placed]).splitlines() == lines


def test_a_right_to_left_table_starts_at_its_labels(tmp_path):
    rows = [["פריט", "שולם", "חוב"], ["פחם", "10", "20"], ["חבל", "", "75"]]
    placed = [(380 - 100 * x, 150 - 15 * y, cell) for y, row in enumerate(rows) for x, cell in enumerate(row)]
    text = hebrew(tmp_path, [each for each in placed if each[2]])
    assert text.splitlines() == [f"| {' | '.join(row)} |" for row in rows]


@pytest.mark.parametrize(
    "lines",
    [
        ["The board met on Monday and", "agreed to sell the old mill", "for a sum of 500 in May."],
        ["Nobody remembered the", "lighthouse keeper who", "had repaired everything"],
    ],
)
def test_justified_prose_is_no_table(tmp_path, lines):
    content = pdf_words(*((20 + x, y, word) for x, y, word in justified(lines)))
    assert page_text(tmp_path, content, font=COURIER).splitlines() == lines


@pytest.mark.parametrize("piece", [".+", r"\S+ ?", ".", "i|[^i]+"], ids=["lines", "words", "letters", "bits"])
@pytest.mark.parametrize("offsets", [[(0.3, 0)], [(1, -1)], [(0.4, 0), (0, 0.4), (0.4, 0.4)]], ids=str)
@pytest.mark.parametrize("in_passes", [False, True])
def test_text_that_is_drawn_again_to_look_bold_is_read_once(tmp_path, piece, offsets, in_passes):
    lines = ["Testing all the bold words", "Testing a skiing title"]
    copies = [
        (copy, (20 + 7.2 * match.start() + dx, 150 - 15 * at + dy, match[0]))
        for at, line in enumerate(lines)
        for match in re.finditer(piece, line)
        for copy, (dx, dy) in enumerate([(0, 0), *offsets])
    ]
    placed = [each for _, each in sorted(copies, key=lambda each: each[0] * in_passes)]
    assert page_text(tmp_path, pdf_words(*placed), font=COURIER).splitlines() == lines


@pytest.mark.parametrize("footer", [25, 135, 200])
def test_two_columns_are_read_in_turn_wherever_the_title_and_the_footer_were_drawn(tmp_path, footer):
    columns = [[f"line {at} of the {side} column goes on" for at in range(20)] for side in ("left", "right")]
    placed = [
        (x, 170 - 8 * at, line)
        for x, lines in zip((20, 150), columns, strict=True)
        for at, line in enumerate(lines)
    ]
    content = pdf_words((footer, 4, "7"), *placed, (100, 190, "The title of both columns"), size=7)
    lines = page_text(tmp_path, content).splitlines()
    lines.remove("7")
    assert lines == ["The title of both columns", *columns[0], *columns[1]]


def test_a_sentence_is_whole_however_long_its_lines_are():
    first = (
        "The company carries passengers and freight between eleven islands, and earns most in the "
        "summer months of each year."
    )
    second = (
        "If the harbour board declines to renew the lease of the\n"
        "Eastern Quay before the end of the coming season, we would lose the only berth that is deep "
        "enough for our two largest vessels in 2043\nand would have to sell one of them."
    )
    lines = f"{first} {second}".splitlines()
    content = pdf_words(*((10, 150 - 6 * at, line) for at, line in enumerate(lines)), size=4)
    assert all(quote[0].isupper() and quote.endswith(".") for quote in headers(pdf(content), "a.pdf"))


boxes = st.tuples(*[st.integers(0, 12)] * 2, st.integers(0, 60), st.sampled_from([0, 6, 10, 10, 10, 40]))
texts = st.sampled_from(["Rent", "and", "2043", "1,200", "$", "%", "(a)", "X", "1.", "שלום", "net,", ""])


@given(st.lists(st.tuples(texts, boxes), max_size=40))
def test_no_word_is_lost_wherever_it_stands(placed):
    words = [
        Word(text, " ", 30 * x, 7 * y, 30 * x + width, 7 * y + height)
        for text, (x, y, width, height) in placed
    ]
    text = Layout().page_text(words, [(0, 20, 200, 21)])
    for word in {word for word, _ in placed if word}:
        assert text.count(word) >= sum(each == word for each, _ in placed)
