"""Text that a reader of a PDF cannot see is left out, with a warning. Text that is seen never is."""

import pytest

from reread import InputError
from tests.documents.samples import PDF_IMAGE, page_text, pdf, pdf_stream, pdf_text, pdf_words, read

LEASE = pdf_text("The rent is 500")
SECRET = pdf_words((20, 100, "The rent is 900"))
AREA = "10 90 200 25 re"


def read_hidden(tmp_path, content, **parts):
    text, [warning, *_] = read(tmp_path, "a.pdf", pdf(content, **parts))
    assert warning.endswith("a.pdf, page 1 has text that a reader cannot see, which was left out.")
    return text.removeprefix("[Page 1]\n").rstrip("\n")


@pytest.mark.parametrize(
    "hidden",
    [
        pytest.param(f"1 g {SECRET}", id="white"),
        pytest.param(f"0.99 0.99 0.98 rg {SECRET}", id="nearly white"),
        pytest.param(f"0 0 0 0 k {SECRET}", id="no ink"),
        pytest.param(f"0 0 1 rg {AREA} f {SECRET}", id="blue on blue"),
        pytest.param(f"3 Tr {SECRET}", id="unpainted"),
        pytest.param(f"3 Tr {pdf_words((23, 152, 'Pay 900 now'))}", id="unpainted over other text"),
        pytest.param(f"{SECRET} 1 g {AREA} f", id="whited out"),
        pytest.param(
            f"{SECRET} 200 0 0 25 10 90 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI", id="under a picture"
        ),
        pytest.param(pdf_words((20, 300, "The rent is 900")), id="above the page"),
        pytest.param(pdf_words((420, 100, "The rent is 900")), id="beside the page"),
        pytest.param(f"300 10 20 20 re W n {SECRET}", id="clipped"),
        pytest.param(pdf_words((20, 100, "The rent is 900"), size=0.3), id="a speck"),
    ],
)
@pytest.mark.parametrize("turn", [0, 90])
def test_hidden_text_is_left_out(tmp_path, hidden, turn):
    assert read_hidden(tmp_path, LEASE + hidden, page=f"/Rotate {turn}") == "The rent is 500"


def test_text_outside_the_crop_box_is_left_out(tmp_path):
    assert read_hidden(tmp_path, LEASE + SECRET, page="/CropBox[0 130 400 200]") == "The rent is 500"


@pytest.mark.parametrize(
    ("resources", "use", "catalog"),
    [
        ("/ExtGState<</G<</ca 0>>>>", f"/G gs {SECRET}", ""),
        (
            "/Properties<</L 3 0 R>>",
            f"/OC /L BDC {SECRET} EMC",
            "/OCProperties<</OCGs[3 0 R]/D<</OFF[3 0 R]>>>>",
        ),
        ("/XObject<</X 4 0 R>>", "/X Do", ""),
    ],
    ids=["transparent", "a layer that is off", "a cropped figure"],
)
def test_text_that_a_resource_hides_is_left_out(tmp_path, resources, use, catalog):
    objects = ["<</Type/OCG/Name(Draft)>>", pdf_stream(SECRET, "/Subtype/Form/BBox[0 0 50 50]")]
    text = read_hidden(tmp_path, LEASE + use, objects=objects, resources=resources, catalog=catalog)
    assert text == "The rent is 500"


NAMED = pdf_text("Paid by Ann Marlow in May")
BOX = "62 146 66 15 re"


@pytest.mark.parametrize(
    "content", [f"{NAMED} {BOX} f", f"{BOX} f {NAMED}", f"{NAMED} 15 w 62 153.5 m 128 153.5 l S"]
)
def test_a_name_under_a_black_box_is_left_out(tmp_path, content):
    assert read_hidden(tmp_path, content) == "Paid by [blacked out] in May"


def test_a_name_under_a_black_annotation_is_left_out(tmp_path):
    square = "<</Type/Annot/Subtype/Square/F 4/IC[0 0 0]/C[0 0 0]/Rect[62 146 128 161]>>"
    text, _ = read(tmp_path, "a.pdf", pdf(NAMED, objects=[square], page="/Annots[3 0 R]"))
    assert text == "[Page 1]\nPaid by [blacked out] in May\n"


@pytest.mark.parametrize("line", ["Rent is 1,200", "Rent is 1,200 a month"])
@pytest.mark.parametrize("is_tinted", [False, True])
def test_a_correction_replaces_the_figure_under_it(tmp_path, line, is_tinted):
    correction = f"q 1 g 59 146 33 15 re f Q {pdf_words((60.7, 150, '1,500'))}"
    tint = "/G gs 1 1 0 rg 0 0 400 200 re f" * is_tinted
    content = pdf_text(line) + SECRET.replace("900", "due") + correction + tint
    text = read_hidden(tmp_path, content, resources="/ExtGState<</G<</ca 0.2>>>>")
    assert text == line.replace("1,200", "1,500") + "\nThe rent is due"


def test_a_white_digit_inside_a_figure_is_left_out(tmp_path):
    assert read_hidden(tmp_path, "BT /F 12 Tf 20 150 Td (Rent 50) Tj 1 g (9) Tj ET") == "Rent 50"


@pytest.mark.parametrize(
    "shown",
    [
        pytest.param(f"{AREA} f 1 g {SECRET}", id="white on black"),
        pytest.param(
            f"10 90 m 210 90 l 230 100 l 210 115 l 10 115 l 5 100 l f 1 g {SECRET}", id="on a shape"
        ),
        pytest.param(
            f"q {PDF_IMAGE.replace('400 0 0 200 0 0', '99 0 0 25 15 90')} Q 1 g {SECRET}", id="on a logo"
        ),
        pytest.param(f"0.85 g {SECRET}", id="pale"),
        pytest.param(f"1 g 1 Tr {SECRET}", id="outlined"),
        pytest.param(f"q 1 g {SECRET} Q {SECRET}", id="over its own halo"),
        pytest.param(f"{SECRET} {AREA} S", id="framed"),
        pytest.param(f"{SECRET} /G gs 1 1 0 rg {AREA} f", id="tinted"),
    ],
)
def test_text_that_is_seen_is_read_without_a_warning(tmp_path, shown):
    text = page_text(tmp_path, LEASE + shown, resources="/ExtGState<</G<</ca 0.4>>>>")
    assert text == "The rent is 500\nThe rent is 900"


@pytest.mark.parametrize("scan", [f"{PDF_IMAGE} 3 Tr {LEASE}{SECRET}", f"{LEASE}{SECRET}{PDF_IMAGE}"])
def test_the_ocr_layer_of_a_scan_is_read_except_under_a_box(tmp_path, scan):
    assert page_text(tmp_path, scan) == "The rent is 500\nThe rent is 900"
    assert read_hidden(tmp_path, f"{scan} {AREA} f") == "The rent is 500\n[blacked out]"


def test_a_file_with_only_hidden_text_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"a\.pdf holds only text that a reader cannot see"):
        read(tmp_path, "a.pdf", pdf(f"1 g {SECRET}"))


@pytest.mark.parametrize("size", [4, 5.5, 7, 12, 30])
def test_thin_characters_are_not_lost_when_the_page_is_checked(tmp_path, size):
    line = "Ill -1.1, i_j | l"
    content = pdf_words(*((20 + at * 0.13, 170 - 31 * at, line) for at in range(6)), size=size)
    text = page_text(
        tmp_path, content + "/G gs 1 1 0 rg 0 0 400 200 re f", resources="/ExtGState<</G<</ca 0.3>>>>"
    )
    assert text.splitlines() == [line] * 6


def test_unpainted_text_that_stands_for_drawn_letters_is_read(tmp_path):
    letter = "20 100 m 22 100 l 22 107 l 26 107 l 26 109 l 20 109 l f "
    assert page_text(tmp_path, LEASE + letter + "3 Tr " + pdf_words((20, 100, "F"))) == "The rent is 500\nF"
