import pytest

from reread import InputError
from tests.documents.samples import read, zipped

CHAPTER = '<?xml version="1.0"?><html><head><title/><script src="a.js"/></head><body>{}</body></html>'


def epub(spine="two one", encrypted=None, one="<p>Café <![CDATA[1 < 2]]></p>", two="<h1>Start</h1>"):
    references = "".join(f'<itemref idref="{name}"/>' for name in spine.split())
    members = {
        "META-INF/container.xml": '<container><rootfile full-path="book/pack/a.opf"/></container>',
        "book/pack/a.opf": '<package xmlns="http://www.idpf.org/2007/opf"><manifest>'
        '<item id="one" href="../caf%C3%A9%201.xhtml"/><item id="two" href="z.xhtml#top"/>'
        f'<item id="lost" href="lost.xhtml"/></manifest><spine>{references}</spine></package>',
        "book/café 1.xhtml": CHAPTER.format(one),
        "book/pack/z.xhtml": CHAPTER.format(two),
        "book/a.css": ".up { vertical-align: super }",
    }
    if encrypted:
        members["META-INF/encryption.xml"] = f'<encryption><CipherReference URI="{encrypted}"/></encryption>'
    return zipped(members)


@pytest.mark.parametrize("encrypted", [None, "book/font.otf"])
def test_chapters_come_in_spine_order_even_with_obfuscated_fonts(tmp_path, encrypted):
    assert read(tmp_path, "a.epub", epub(encrypted=encrypted)) == ("# Start\n\nCafé 1 < 2\n", [])


def test_drm_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"a\.epub is encrypted \(DRM\)"):
        read(tmp_path, "a.epub", epub(encrypted="book/caf%C3%A9%201.xhtml"))


def test_a_missing_chapter_is_named(tmp_path):
    text, [warning] = read(tmp_path, "a.epub", epub("two lost"))
    assert text == "# Start\n"
    assert "lost.xhtml" in warning


def test_a_book_of_pictures_is_refused(tmp_path):
    with pytest.raises(InputError, match="only images"):
        read(tmp_path, "a.epub", epub(one='<img alt="Page 1"/>', two=""))


def test_a_chapter_follows_the_style_sheet_that_it_links(tmp_path):
    power = '10<span class="up">2</span>'
    book = epub(one=f'<link rel="stylesheet" href="a.css"/>{power}', two=power)
    assert read(tmp_path, "a.epub", book)[0] == "102\n\n10^2\n"
