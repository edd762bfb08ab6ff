import struct

import pytest

from reread import InputError
from reread.documents import read_context
from tests.documents.samples import NAMESPACES, paragraph, read, zipped


def package(body, prologue=""):
    return zipped({"word/document.xml": f"{prologue}<w:document {NAMESPACES}>{body}</w:document>"})


@pytest.mark.parametrize(
    ("offset", "claim", "cause"),
    [(24, 2_000_000_000, "limit of 200 MB"), (24, 10, "does not unpack"), (8, 1, "encrypted")],
)
def test_what_the_directory_claims_is_checked_before_and_while_unpacking(tmp_path, offset, claim, cause):
    data = bytearray(package(paragraph("x" * 10_000)))
    struct.pack_into("<I", data, data.index(b"PK\x01\x02") + offset, claim)
    with pytest.raises(InputError, match=rf"a\.docx .*{cause}"):
        read(tmp_path, "a.docx", data)


def test_a_flood_of_tags_is_refused(tmp_path, monkeypatch):
    monkeypatch.setitem(read_context.LIMITS, "tags", 100)
    with pytest.raises(InputError, match="limit of 100 tags"):
        read(tmp_path, "a.docx", package("<w:p/>" * 101))


@pytest.mark.parametrize("outside", [False, True])
def test_entities_are_never_expanded(tmp_path, outside):
    (tmp_path / "other.txt").write_text("other")
    entity = f'SYSTEM "{(tmp_path / "other.txt").as_uri()}"' if outside else '"other"'
    with pytest.raises(InputError, match="uses XML entities"):
        read(tmp_path, "a.docx", package(paragraph("&e;"), f"<!DOCTYPE d [<!ENTITY e {entity}>]>"))
