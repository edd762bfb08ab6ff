import pytest

from reread import InputError
from tests.documents.samples import PDF_IMAGE, page_text, pdf, pdf_stream, pdf_text, pdf_words, read


def test_pages_are_marked_and_an_image_page_is_named(tmp_path):
    text, [warning] = read(tmp_path, "a.pdf", pdf(pdf_text("One"), PDF_IMAGE, pdf_text("Three")))
    assert text == "[Page 1]\nOne\n\n[Page 2]\n[An image, which could not be read]\n\n[Page 3]\nThree\n"
    assert "a.pdf, page 2 is an image" in warning


def test_blank_pages_and_scans_with_a_text_layer_need_no_warning(tmp_path):
    text, warnings = read(tmp_path, "download", pdf("", PDF_IMAGE + pdf_text("recognised " * 5)))
    assert text.startswith("[Page 1]\n\n[Page 2]\nrecognised")
    assert not warnings


def test_image_pages_are_listed_as_ranges(tmp_path):
    _, [warning] = read(
        tmp_path, "a.pdf", pdf(PDF_IMAGE, pdf_text("x"), PDF_IMAGE, PDF_IMAGE + pdf_text("4"))
    )
    assert "pages 1, 3-4 are images" in warning


@pytest.mark.parametrize("stamp", ["", pdf_text("Scanned by Office 3")])
def test_a_pdf_of_images_is_refused(tmp_path, stamp):
    with pytest.raises(InputError, match=r"a\.pdf holds only images.*OCR"):
        read(tmp_path, "a.pdf", pdf(PDF_IMAGE + stamp, PDF_IMAGE + stamp))


def test_a_blank_pdf_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"a\.pdf is empty"):
        read(tmp_path, "a.pdf", pdf("", ""))


def test_a_password_is_refused(tmp_path):
    lock = f"<</Filter/Standard/V 1/R 2/P -4/O<{'11' * 32}>/U<{'22' * 32}>>>"
    with pytest.raises(InputError, match=r"a\.pdf is encrypted"):
        read(tmp_path, "a.pdf", pdf(pdf_text("x"), objects=[lock], trailer="/Encrypt 3 0 R/ID[<00><00>]"))


def test_printed_page_numbers_are_given_where_they_differ(tmp_path):
    text, _ = read(tmp_path, "a.pdf", pdf(pdf_text("Preface"), catalog="/PageLabels<</Nums[0<</S/r>>]>>"))
    assert text == "[Page 1, numbered i]\nPreface\n"


def test_filled_in_form_fields_are_read(tmp_path):
    look = "BT /F 12 Tf 2 5 Td (4200) Tj ET"
    objects = [
        "<</Type/Annot/Subtype/Widget/FT/Tx/T(sum)/V(4200)/F 4/Rect[80 145 180 165]/AP<</N 4 0 R>>>>",
        f"<</Subtype/Form/BBox[0 0 100 20]/Length {len(look)}>>stream\n{look}\nendstream",
    ]
    form = pdf(
        pdf_text("Total:"), objects=objects, catalog="/AcroForm<</Fields[3 0 R]>>", page="/Annots[3 0 R]"
    )
    assert read(tmp_path, "a.pdf", form)[0].split()[2:] == ["Total:", "4200"]


def annotated(tmp_path, label, entries, *objects):
    annotation = f"<</Type/Annot/F 4{entries}>>"
    form = "/AcroForm<</Fields[3 0 R]>>" * ("Widget" in entries)
    return page_text(
        tmp_path, pdf_text(label), objects=[annotation, *objects], catalog=form, page="/Annots[3 0 R]"
    )


@pytest.mark.parametrize(
    ("field", "shown"),
    [
        ("/FT/Tx/V(Marlow)", "Marlow"),
        ("/FT/Tx/V<FEFF005A006F00EB>", "Zoë"),
        ("/FT/Ch/Ff 131072/Opt[[(m)(Marlow)][(k)(Kurtz)]]/V(k)", "Kurtz"),
        ("/FT/Btn/V/Yes/AS/Yes", "☒"),
        ("/FT/Btn/V/Yes", "☒"),
        ("/FT/Btn/V/Off/AS/Off", "☐"),
    ],
)
def test_a_field_that_was_never_drawn_stands_beside_its_label(tmp_path, field, shown):
    entries = f"/Subtype/Widget/T(who)/Rect[80 145 180 165]{field}"
    assert annotated(tmp_path, "Tenant:", entries) == f"Tenant: {shown}"


def test_a_field_with_no_label_is_given_under_its_name(tmp_path):
    entries = "/Subtype/Widget/FT/Tx/T(Tenant)/V(Marlow)/Rect[20 45 180 65]"
    assert annotated(tmp_path, "Lease", entries) == "Lease\n[Tenant: Marlow]"


@pytest.mark.parametrize(
    ("entries", "shown"),
    [
        ("/Subtype/Text/T(Ada)/Contents(Too high)/Rect[300 10 320 30]", "\n[Comment by Ada: Too high]"),
        ("/Subtype/StrikeOut/Rect[48 146 70 162]", '\n[Struck out: "500"]'),
        ("/Subtype/Highlight/Contents(Why?)/Rect[48 146 70 162]", '\n[Comment on "500": Why?]'),
        ("/Subtype/FreeText/Contents(paid)/Rect[90 145 150 165]", " paid"),
    ],
)
def test_annotations_are_read(tmp_path, entries, shown):
    assert annotated(tmp_path, "Rent 500", entries) == "Rent 500" + shown


def test_an_attached_file_is_read(tmp_path):
    objects = ["<</Type/Filespec/F(terms.txt)/EF<</F 4 0 R>>>>", pdf_stream("No pets.")]
    names = "/Names<</EmbeddedFiles<</Names[(terms.txt) 3 0 R]>>>>"
    text = page_text(tmp_path, pdf_text("Lease"), objects=objects, catalog=names)
    assert text == "Lease\n\n[Attachment: terms.txt]\nNo pets."


def test_a_font_with_no_unicode_map_is_never_sent_as_text(tmp_path):
    font = (
        "/Subtype/Type0/BaseFont/Own/Encoding/Identity-H/DescendantFonts[<</Type/Font/Subtype/CIDFontType2"
        "/BaseFont/Own/CIDSystemInfo<</Registry(Adobe)/Ordering(Identity)/Supplement 0>>>>]"
    )
    glyphs = "".join(f"{ord(letter) - 29:04x}" for letter in "The board met on Monday")
    with pytest.raises(InputError, match=r"a\.pdf has fonts that do not say .*page 1"):
        read(tmp_path, "a.pdf", pdf(f"BT /F 12 Tf 20 150 Td <{glyphs}> Tj ET", font=font))


@pytest.mark.parametrize(
    ("font", "codes", "shown"),
    [
        ("Type1/BaseFont/Symbol", "5 m", "5 μ"),
        ("Type1/BaseFont/ZapfDingbats", "4", "✔"),
        ("TrueType/BaseFont/Wingdings/Encoding/WinAnsiEncoding", r"\376", "☑"),
        ("TrueType/BaseFont/ABCDEF+OpenSymbol/Encoding/WinAnsiEncoding", "m", "μ"),
        ("Type1/BaseFont/ABCDEF+CMSY10", "6=", "≠"),
        ("Type1/BaseFont/ABCDEF+CMSY10", "1", "∞"),
    ],
)
def test_symbol_fonts_give_the_characters_that_they_show(tmp_path, font, codes, shown):
    assert page_text(tmp_path, pdf_text(codes), font=f"/Subtype/{font}").replace("µ", "μ") == shown


def rule(x, y, width):
    return f"{x} {y} {width} 0.5 re f "


LETTER = pdf_words((20, 128, "M"), size=40)
REST = pdf_words((54, 150, "arlow kept the key"), (54, 135, "for years"))
BOXES = "20 149 10 10 re S 80 149 10 10 re S " + pdf_words((35, 150, "Yes"), (95, 150, "No"))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (pdf_words((20, 150, "10")) + pdf_words((33.5, 155, "2"), size=8), "10^2"),
        (pdf_words((20, 150, "CO")) + pdf_words((38, 147, "2"), size=8), "CO_2"),
        (
            pdf_words((20, 150, "Give"), (52, 157, "1"), (52, 143, "2"), (64, 150, "mg")) + rule(51, 154, 9),
            "Give 1/2 mg",
        ),
        (
            pdf_words((20, 150, "3"))
            + pdf_words((27, 155, "1"), (27, 146, "4"), size=8)
            + rule(27, 153.5, 5),
            "3 1/4",
        ),
        (pdf_text("Rent 500 400") + rule(48, 153.5, 21), "Rent ~~500~~ 400"),
        (pdf_text("Rent 500 400") + rule(48, 148, 21), "Rent 500 400"),
        (LETTER + REST, "Marlow kept the key\nfor years"),
        (LETTER + pdf_words((20, 185, "One")) + REST, "One\nMarlow kept the key\nfor years"),
        (BOXES + "82 154 m 85 150 l 89 158 l S", "☐ Yes ☒ No"),
        (BOXES + "23 152 4 4 re f", "☒ Yes ☐ No"),
    ],
    ids=[
        "power",
        "index",
        "fraction",
        "mixed",
        "struck",
        "underlined",
        "drop-cap",
        "early-drop-cap",
        "tick",
        "dot",
    ],
)
def test_meaning_that_lies_in_the_layout_is_kept(tmp_path, content, expected):
    assert page_text(tmp_path, content) == expected


def test_a_stamp_is_read_from_what_it_draws(tmp_path):
    font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    look = pdf_stream(pdf_words((2, 5, "VOID")), f"/Subtype/Form/BBox[0 0 100 20]{font}")
    entries = "/Subtype/Stamp/Rect[200 50 300 70]/AP<</N 4 0 R>>"
    assert annotated(tmp_path, "Lease", entries, look) == "Lease\n[Stamp: VOID]"
