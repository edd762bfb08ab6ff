import pytest

from reread import InputError
from tests.documents.samples import read

CASES = {
    "<title>T</title><style>p{}</style><script>a='<p>'</script>x": "T\n\nx",
    "<h2>A &amp; B</h2><!-- c -->x": "## A & B\n\nx",
    "<p>un<b>broken</b>\n  <i>words</i>&nbsp;here<br>next<p>other": "unbroken words here\nnext\n\nother",
    "<p>a<pre>\n  if x:\n\n    <b>y</b> &lt; 1</pre>b": "a\n\n  if x:\n\n    y < 1\n\nb",
    "<ol start=3><li>a<ul><li><p>b</ul><li value=9>c<li>d</ol>": "3. a\n  - b\n9. c\n10. d",
    "<ol type=I start=4><li>a<ol type=a><li>b</ol></ol>": "IV. a\n  a. b",
    "<table><caption>C</caption><tr><th>a<th>b|c<tr><td><td>1<br>2": "C\n| a | b\\|c |\n|  | 1<br>2 |",
    "<table><tr><td rowspan=2>a<td colspan=2>b<tr><td>c<td>d</table>": "| a | b |  |\n| a | c | d |",
    "<table><tr><td><p>a<table><tr><td>b<td>c</table></table>": "a\n\n| b | c |",
    "10<sup>2</sup> on the 1<sup>st</sup>, <del>$5</del> $4": "10^2 on the 1st, ~~$5~~ $4",
    "<p>a<img alt='A cat'><math alttext='x^2'><mi>x</mi><mn>2</mn></math>": "a [Image: A cat] x^2",
    "$5.<a epub:type=noteref>1</a> and <a href=x>2</a>": "$5.^1 and 2",
    "<style>/* x */.a,p.b{text-decoration:line-through}</style><b class='x a'>5</b><b class=b>4": "~~5~~4",
    "<style>span.c2{color:red;vertical-align:super}</style>10<span class=c2>2</span>": "10^2",
    "<ol style='list-style-type: upper-alpha'><li>a</ol>": "A. a",
    "<p><span role=checkbox aria-checked=true></span>Yes, <q>paid</q><button>34": "☒ Yes, “paid”\n34",
    "<html><body>a</body></html><p>late": "a\n\nlate",
    "<td>stray</td></table><li>item": "stray\n- item",
    "<div>" * 5000 + "deep" + "</div>" * 5000 + "after": "deep\nafter",
}


@pytest.mark.parametrize(("markup", "text"), CASES.items(), ids=range(len(CASES)))
def test_a_page_reads_as_a_browser_shows_it(tmp_path, markup, text):
    assert read(tmp_path, "a.html", markup) == (text + "\n", [])


@pytest.mark.parametrize(
    ("declaration", "text", "encoding"),
    [
        ('<meta charset="koi8-r">', "Да", "koi8_r"),
        ('<meta http-equiv="Content-Type" content="text/html; charset=ISO-8859-1">', "“€”", "cp1252"),
        ('<?xml version="1.0" encoding="Shift_JIS"?>', "この契約①", "cp932"),
        ("<meta charset=iso-8859-1>", "é", "utf-8"),
        ("<meta charset=utf-16>", "é", "utf-8"),
        ("<meta charset=hex>", "é", "utf-8"),
        ("<meta charset=utf-8>", "é", "utf-16"),
    ],
)
def test_a_declared_charset_is_used_unless_it_is_false(tmp_path, declaration, text, encoding):
    assert read(tmp_path, "a.htm", f"{declaration}<p>{text}</p>".encode(encoding))[0] == text + "\n"


def test_html_is_known_by_content_except_in_source_files(tmp_path):
    page = "<!-- saved -->\n<!DOCTYPE html><p>a</p>"
    assert read(tmp_path, "page", page.encode("utf-16"))[0] == "a\n"
    assert read(tmp_path, "page.txt", page)[0] == page


def test_a_huge_span_stays_small(tmp_path):
    assert len(read(tmp_path, "a.html", "<table><tr><td colspan=99999999 rowspan=99999999>a")[0]) < 1000


@pytest.mark.parametrize(
    "page", ["<title>App</title><script>go()</script>", "<img alt=scan>", "<!-- -->", " "]
)
def test_a_page_without_text_is_refused(tmp_path, page):
    with pytest.raises(InputError, match=r"a\.html .*empty"):
        read(tmp_path, "a.html", page)


@pytest.mark.parametrize(
    ("markup", "shown"),
    [
        ("Give <math><mfrac><mn>1</mn><mn>2</mn></mfrac></math> mg", "Give 1/2 mg"),
        ("3<math><mfrac><mn>1</mn><mn>4</mn></mfrac></math>", "3 1/4"),
        ("<math><mfrac><mrow><mi>a</mi><mo>+</mo><mi>b</mi></mrow><mn>2</mn></mfrac></math>", "(a+b)/2"),
        (
            "<math><msubsup><mi>x</mi><mi>i</mi><mn>2</mn></msubsup><msqrt><mi>y</mi></msqrt></math>",
            "x_i^2 √(y)",
        ),
        ("5 <font face=Symbol>m</font>g", "5 μg"),
        ("<input type=checkbox checked> Yes <input type=radio> No <input value=Ada>", "☒ Yes ☐ No Ada"),
    ],
)
def test_mathematics_symbols_and_forms_keep_their_meaning(tmp_path, markup, shown):
    assert read(tmp_path, "a.html", markup) == (shown + "\n", [])


@pytest.mark.parametrize(
    ("markup", "lost"),
    [("Terms<iframe src=t.html></iframe>", "frames"), ("<table><tr><td>Paid<td><img alt=''>", "1 picture")],
)
def test_what_a_page_shows_but_does_not_hold_gets_a_warning(tmp_path, markup, lost):
    _, [warning] = read(tmp_path, "a.html", markup)
    assert lost in warning
