import pytest

from tests.documents.samples import read

FONTS = r"{\fonttbl{\f0\froman Times;}{\f1\fcharset2 Symbol;}{\f2\fcharset128{\*\panose 02}MS Gothic;}}"
CASES = {
    r"One\par Two \{braces\}\\": "One\n\nTwo {braces}\\",
    r"\'80500 {\f2\'8c\'5f\'96\'f1} \u-10179?\u-8704? é": "€500 契約 😀 é",
    r"{\deleted 400}{\strike 450} 500": "~~450~~ 500",
    r"10{\super 2} and 5 {\f1 m}g": "10^2 and 5 μg",
    r"\intbl A\cell B\cell\row\pard\intbl C\par D\cell\cell\row\pard End": "| A | B |\n| C<br>D |  |\n\nEnd",
    r"\trowd\cellx2000\cellx3000\intbl Total\cell 9\cell\row"
    r"\trowd\cellx1000\cellx2000\cellx3000 A\cell 1\cell 2\cell\row"
    r"\trowd\clvmrg\cellx1000\cellx2000\cellx3000\cell 3\cell 4\cell\row": (
        "| Total |  | 9 |\n| A | 1 | 2 |\n| A | 3 | 4 |"
    ),
    r"m{\up8 2}": "m^2",
    r"Rent{\footnote\pard Due\par monthly\par}. Paid": "Rent [Note: Due monthly]. Paid",
    r"{\header Draft\par}A{\*\annotation Why?}": "[Page header: Draft] A [Comment: Why?]",
    r"{\shp{\*\shpinst{\sp{\sn x}{\sv 1}}{\shptxt Box}}{\shprslt Box}}": "[Text box: Box]",
    r'{\field{\*\fldinst{HYPERLINK "http://a.example"}}{\fldrslt{\ul site}}} {{here}}': "site here",
    r"{\info{\title T}}{\*\unknown x}{\pntext 1.\tab}Item": "1.\tItem",
}


@pytest.mark.parametrize(("body", "text"), CASES.items(), ids=range(len(CASES)))
@pytest.mark.parametrize("name", ["a.rtf", "a.doc"])
def test_a_document_reads_as_it_prints(tmp_path, name, body, text):
    data = rf"{{\rtf1\ansi\ansicpg1252\deff0{FONTS}{body}}}".encode("cp1252")
    assert read(tmp_path, name, data) == (text + "\n", [])
