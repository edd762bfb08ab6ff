import pytest

from reread import InputError
from reread.documents.formats.list_numbers import format_number
from tests.documents.samples import docx, places, read, run, zipped
from tests.documents.samples import paragraph as p

DELETED_MARK = "<w:rPr><w:del/></w:rPr>"


@pytest.fixture
def lines(tmp_path):
    def read_lines(*body, **parts):
        text, warnings = read(tmp_path, "a.docx", docx("".join(body), **parts))
        assert all("a reader cannot see" in warning for warning in warnings)
        return [line for line in text.splitlines() if line]

    return read_lines


def tag(name, *content):
    return f"<w:{name}>{''.join(content)}</w:{name}>"


def val(name, value):
    return f'<w:{name} w:val="{value}"/>'


def cell(content, properties=""):
    return tag("tc", tag("tcPr", properties), content if "<" in content else p(content))


def field(code, result):
    begin, separate, end = (
        tag("r", f'<w:fldChar w:fldCharType="{k}"/>') for k in ("begin", "separate", "end")
    )
    return begin + code + separate + result + end


def level(depth, format, template, extra=""):
    rules = val("start", 1) + val("numFmt", format) + val("lvlText", template) + extra
    return f'<w:lvl w:ilvl="{depth}">{rules}</w:lvl>'


def definition(*levels, id=0):
    return f'<w:abstractNum w:abstractNumId="{id}">{"".join(levels)}</w:abstractNum>'


def instance(id, overrides="", of=0):
    return f'<w:num w:numId="{id}">{val("abstractNumId", of)}{overrides}</w:num>'


def item(depth, list_id=1, extra=""):
    return p("x", tag("numPr", val("ilvl", depth), val("numId", list_id)) + extra)


def style(id, *content):
    return f'<w:style w:styleId="{id}">{"".join(content)}</w:style>'


def labels(lines):
    return " ".join(line.removesuffix(" x") for line in lines)


CLAUSES = definition(level(0, "decimal", "%1."), level(1, "decimal", "%1.%2"), level(2, "lowerRoman", "(%3)"))


def test_tables_keep_their_columns(lines):
    inner = tag("tbl", tag("tr", cell("i"), cell("j")))
    assert lines(
        tag(
            "tbl",
            tag("tr", cell("a", val("vMerge", "restart")), cell("1", val("gridSpan", 2))),
            tag("tr", cell("", "<w:vMerge/>"), cell(p("c") + p("d")), cell(inner)),
            tag("tr", tag("trPr", "<w:del/>"), cell("gone")),
            tag("sdt", tag("sdtContent", tag("tr", tag("trPr", val("gridBefore", 2)), cell("e")))),
        )
    ) == ["| a | 1 |  |", "| a | c<br>d | \\| i \\| j \\| |", "|  |  | e |"]


def test_tracked_changes_read_as_accepted(lines):
    assert lines(
        p(run("Pay in ") + tag("del", tag("r", tag("delText", "30"), "<w:tab/>")) + tag("ins", run("45"))),
        p(tag("moveFrom", run("Moved")), "<w:rPr><w:moveFrom/></w:rPr>"),
        p("Joined ", DELETED_MARK),
        p(run("up") + tag("ins", tag("del", run("second thoughts")))),
        p(tag("moveTo", run("Moved"))),
    ) == ["Pay in 45", "Joined up", "Moved"]


def test_notes_are_numbered_as_mentioned(lines):
    def mention(kind, id):
        return tag("r", f'<w:{kind}Reference w:id="{id}"/>')

    body = run("A") + mention("footnote", 7) + tag("del", mention("footnote", 2)) + mention("footnote", 3)
    assert lines(
        p(body + mention("endnote", 2)),
        footnotes="".join(f'<w:footnote w:id="{id}">{p(f" Note {id}")}</w:footnote>' for id in (2, 3, 7)),
        endnotes=f'<w:endnote w:id="2">{p("Last")}</w:endnote>',
        header=p("Draft"),
    ) == ["A[^1][^2][^i]", "[^1]: Note 7", "[^2]: Note 3", "[^i]: Last", "[Page header] Draft"]


def test_controls_boxes_links_and_fields_are_read_once(lines):
    box = tag("drawing", tag("txbxContent", p("Boxed")))
    choices = f"<mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback>"
    both = f"<mc:AlternateContent>{choices}</mc:AlternateContent>"
    code = tag("r", tag("instrText", "IF")) + field("", run("inner"))
    tick = tag(
        "r", f'<w:fldChar w:fldCharType="begin">{tag("ffData", tag("checkBox", "<w:checked/>"))}</w:fldChar>'
    )
    assert lines(
        tag("sdt", tag("sdtContent", p(tag("sdt", tag("sdtContent", run("Control")))))),
        p(run("Anchor") + tag("r", both)),
        p(f'<w:hyperlink r:id="a">{run("Terms")}</w:hyperlink>'),
        p(run("See ") + field(code, run("4.2")) + tag("fldSimple", run("(a)"))),
        p(run("10") + run("6", val("vertAlign", "superscript")) + run("hidden", "<w:vanish/>")),
        p("<m:f><m:num><m:t>1</m:t></m:num><m:den><m:t>2</m:t></m:den></m:f>"),
        p(tag("r", '<w:sym w:font="Symbol" w:char="F0A3"/>') + tick),
        links=[("a", "hyperlink", "https://example.com/t")],
    ) == [
        "Control",
        "Anchor",
        "Boxed",
        "Terms (https://example.com/t)",
        "See 4.2(a)",
        "10^6",
        "(1)/(2)",
        "≤☒",
    ]


def test_levels_count_and_restart(lines):
    found = lines(*map(item, [0, 1, 2, 2, 1, 2, 0, 2, 1]), numbering=CLAUSES + instance(1))
    assert labels(found) == "1. 1.1 (i) (ii) 1.2 (i) 2. (i) 2.2"


def test_lists_of_one_definition_continue_unless_restarted(lines):
    restart = f'<w:lvlOverride w:ilvl="0">{val("startOverride", 1)}</w:lvlOverride>'
    numbering = CLAUSES + instance(1) + instance(2) + instance(3, restart)
    assert labels(lines(*(item(0, id) for id in [1, 2, 3, 3, 0]), numbering=numbering)) == "1. 2. 1. 2. x"


def test_a_deleted_clause_takes_no_number(lines):
    deleted = item(0, extra=DELETED_MARK).replace(run("x"), tag("del", run("x")))
    assert labels(lines(item(0), deleted, item(0), numbering=CLAUSES + instance(1))) == "1. 2."


def test_legal_numbering_and_levels_that_never_restart(lines):
    numbering = definition(
        level(0, "upperRoman", "Article %1"),
        level(1, "decimalZero", "%1.%2", "<w:isLgl/>"),
        level(2, "lowerLetter", "(%3)", val("lvlRestart", 0)),
    )
    found = lines(*map(item, [0, 1, 2, 0, 1, 2]), numbering=numbering + instance(1))
    assert labels(found) == "Article I 1.01 (a) Article II 2.01 (b)"


def test_numbers_come_through_styles(lines):
    styles = (
        style("Top", val("name", "heading 1"), tag("pPr", tag("numPr", val("numId", 2))))
        + style("Sub", tag("pPr", tag("numPr", val("numId", 2))))
        + style("Mine", val("basedOn", "Sub"))
        + style("List", tag("pPr", tag("numPr", val("numId", 1))))
        + style("Loop", val("basedOn", "Loop"))
    )
    numbering = definition(level(0, "decimal", "%1"), level(1, "upperLetter", "%1%2", val("pStyle", "Sub")))
    numbering += definition(val("numStyleLink", "List"), id=5) + instance(1) + instance(2, of=5)
    body = (p("x", val("pStyle", name)) for name in ("Top", "Sub", "Mine", "Loop"))
    assert labels(lines(*body, styles=styles, numbering=numbering)) == "# 1 1A 1B x"


@pytest.mark.parametrize(
    ("number", "name", "text"),
    [
        (28, "upperLetter", "BB"),
        (1994, "lowerRoman", "mcmxciv"),
        (12, "ordinal", "12th"),
        (21, "ordinalText", "Twenty-first"),
        (40, "cardinalText", "Forty"),
        (21, "chineseCounting", "二十一"),
        (10**8, "lowerLetter", "100000000"),
    ],
)
def test_number_formats(number, name, text):
    assert format_number(number, name) == text


def test_the_strict_format_and_another_main_part(tmp_path):
    strict = "http://purl.oclc.org/ooxml/wordprocessingml/main"
    members = {
        "_rels/.rels": '<R><Relationship Type="x/officeDocument" Target="/word/document2.xml"/></R>',
        "word/document2.xml": f'<w:document xmlns:w="{strict}">{p("Strict")}</w:document>',
    }
    assert read(tmp_path, "renamed.bin", zipped(members))[0] == "Strict\n"


@pytest.mark.parametrize(("links", "cause"), [([], "empty"), ([("a", "image", "a.png")], "only images")])
def test_a_document_without_text_is_refused(lines, links, cause):
    with pytest.raises(InputError, match=rf"a\.docx .*{cause}"):
        lines(p(" "), links=links)


@pytest.mark.parametrize(
    ("content", "shown"),
    [
        ('<w:r><w:sym w:font="Wingdings" w:char="F0FE"/></w:r>', "☑"),
        ('<w:r><w:sym w:font="Wingdings" w:char="F06F"/></w:r>', "☐"),
        ('<w:r><w:sym w:font="Wingdings 2" w:char="F052"/></w:r>', "☑"),
        ('<w:r><w:sym w:font="Unknown" w:char="F041"/></w:r>', "[symbol 41]"),
        (run("\uf0fc", '<w:rFonts w:ascii="Wingdings"/>'), "✓"),
        (run("5 ") + run("m", '<w:rFonts w:ascii="Symbol"/>') + run("g"), "5 μg"),
        (run("10") + run("2", '<w:position w:val="8"/>'), "10^2"),
        (run("CO") + run("2", '<w:position w:val="-2"/>'), "CO_2"),
    ],
)
def test_characters_read_as_they_are_shown(tmp_path, content, shown):
    assert read(tmp_path, "a.docx", docx(p(content))) == (shown + "\n", [])


def test_a_drop_cap_joins_its_word(tmp_path):
    letter = p(run("M", '<w:position w:val="-11"/>'), '<w:framePr w:dropCap="drop"/>')
    assert read(tmp_path, "a.docx", docx(letter + p("arlow")))[0] == "Marlow\n"


def test_a_comment_follows_the_words_that_it_is_about(tmp_path):
    marked = f'<w:commentRangeStart w:id="1"/>{run("500")}<w:commentRangeEnd w:id="1"/>'
    body = p(run("Rent is ") + marked + '<w:r><w:commentReference w:id="1"/></w:r>')
    note = f'<w:comment w:id="1" w:author="Ada">{p("the side letter overrides this")}</w:comment>'
    text, _ = read(tmp_path, "a.docx", docx(body, comments=note))
    assert text == 'Rent is 500\n\n[Comment by Ada on "500": the side letter overrides this]\n'


@pytest.mark.parametrize(
    ("body", "kind", "name", "inner", "expected"),
    [
        ('<w:altChunk r:id="c"/>', "aFChunk", "c.html", "<p>No <b>pets</b>.", "No pets.\n"),
        (p("See"), "package", "c.docx", docx(p("B")), "See\n\n[Embedded file: c.docx]\nB\n"),
    ],
    ids=["html", "object"],
)
def test_embedded_parts_are_read(tmp_path, body, kind, name, inner, expected):
    data = docx(body, links=[("c", kind, name)], files={f"word/{name}": inner})
    assert read(tmp_path, "a.docx", data) == (expected, [])


@pytest.mark.parametrize(
    ("setting", "shown"),
    [
        ("<w:checkBox><w:default w:val='0'/><w:checked/></w:checkBox>", "☒"),
        ("<w:checkBox><w:default w:val='1'/><w:checked w:val='0'/></w:checkBox>", "☐"),
        ("<w:ddList><w:result w:val='1'/><w:listEntry w:val='A'/><w:listEntry w:val='B'/></w:ddList>", "B"),
    ],
)
def test_old_form_fields_give_their_values(tmp_path, setting, shown):
    begin = f'<w:r><w:fldChar w:fldCharType="begin"><w:ffData>{setting}</w:ffData></w:fldChar></w:r>'
    body = p(begin + '<w:r><w:fldChar w:fldCharType="end"/></w:r>' + run(" Yes"))
    assert read(tmp_path, "a.docx", docx(body))[0] == f"{shown} Yes\n"


def test_a_line_that_starts_with_a_hash_is_no_place():
    body = p("Setup", '<w:pStyle w:val="H"/>') + p("# a comment") + p("make all")
    data = docx(body, styles='<w:style w:styleId="H"><w:name w:val="heading 1"/></w:style>')
    assert places(data, "a.docx", "make") == ['a.docx, under "Setup"']
