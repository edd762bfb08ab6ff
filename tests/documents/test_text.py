import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reread import InputError
from reread.documents import decode_text

CHINESE = "本合同自双方签字之日起生效，有效期为三年。"
JAPANESE = "この契約は、両当事者が署名した日から効力を生じる。"
RUSSIAN = "Настоящий договор вступает в силу с момента его подписания обеими сторонами и действует три года."
CZECH = "Tato smlouva nabývá účinnosti dnem podpisu oběma stranami. Nájemce předá klíče ve středu."
WESTERN = [
    "café",
    "The rent is £500, and it’s due on the first.",
    "“Hello” — she said…",
    "£5 or €6",
    "Größe: 5 m², 20 °C",
    "São João",
    "¿Qué año?",
]
WESTERN += ["name;price\r\nMüller;5 €\r\n", "informações", "Ångström", "x" * 9000 + "ñ"]
LEGACY = [
    *((text, "cp1252") for text in WESTERN),
    *((text, "gb18030") for text in (CHINESE, "你好", "1,男\n2,女\n", CHINESE + "𠀀😀", "see 北京 office")),
    *(
        (text, "cp932")
        for text in (JAPANESE, "こんにちは", "東京都", "id,名前\n1,山田太郎\n", JAPANESE + "①ｶﾅ")
    ),
    (JAPANESE, "euc_jp"),
    (JAPANESE, "iso2022_jp"),
    ("本合約自雙方簽字之日起生效，有效期為三年。", "big5"),
    ("이 계약은 양 당사자가 서명한 날부터 효력이 발생한다.", "euc_kr"),
    *((RUSSIAN, encoding) for encoding in ("cp1251", "koi8-r", "utf-16-le", "utf-16-be")),
    *((CZECH, encoding) for encoding in ("cp1250", "iso8859-2", "utf-16-le", "utf-16-be")),
    ("plain words", "utf-32-le"),
]


def decode(data):
    warnings = []
    return decode_text(data, "a.txt", warnings.append), warnings


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_decides_without_a_warning(encoding):
    text = "x" * 9000 + "ñ 中\r\n"
    assert decode(("\ufeff" + text).encode(encoding)) == (text, [])


@pytest.mark.parametrize(
    "text",
    [
        "x" * 9000 + "ñ",
        "Rows end with <|endoftext|> here.",
        "\x1b[31mred\x1b[0m\f",
        "8=FIX\x0135=D\x01",
        "\x1b[1;32mok\x1b[0m\n" * 50,
    ],
    ids=range(5),
)
def test_utf8_is_kept_exactly(text):
    assert decode(text.encode()) == (text, [])


@pytest.mark.parametrize(("text", "encoding"), LEGACY, ids=lambda value: value[:12])
def test_an_unmarked_encoding_is_guessed_with_a_warning(text, encoding):
    decoded, warnings = decode(text.encode(encoding))
    assert decoded == text
    is_certain = encoding.startswith(("utf", "iso2022"))
    assert is_certain or "The encoding of a.txt was guessed" in warnings[0]


def test_the_whole_file_decides():
    text = "an ordinary line\n" * 20_000 + "el señor llegó\n" * 2000
    assert decode(text.encode("cp1252"))[0] == text


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030"])
def test_a_file_that_was_cut_inside_a_character_keeps_its_encoding(encoding):
    text, [warning] = decode(CHINESE.encode(encoding)[:-1])
    assert text == CHINESE[:-1] + "\ufffd"
    assert "a.txt" in warning


def test_damaged_utf8_is_never_read_without_a_warning():
    text, [warning] = decode("Zoë paid\n".encode() * 50 + b"\x80 and left\n")
    assert text.count("paid") == 50
    assert "guessed" in warning


def test_a_few_nuls_in_a_log_are_dropped():
    text, [warning] = decode(b"started\n" * 2000 + b"\0" * 100 + b"rebooted\n")
    assert text.endswith("started\nrebooted\n")
    assert "100 NUL" in warning


@pytest.mark.parametrize(
    "data",
    [
        *(random.Random(size).randbytes(size) for size in (64, 300, 50_000)),
        b"\0" * 100,
        b"abc\0def",
        bytes(range(256)),
        b"\x89PNG\r\n\x1a\n",
        b"\xff\xfe" + bytes(1000),
        b"a text header\n" * 1000 + random.Random(2).randbytes(100_000),
    ],
    ids=range(9),
)
def test_binary_data_is_refused_by_name(data):
    with pytest.raises(InputError, match=r"a\.txt is (a )?binary"):
        decode(data)


@given(st.binary(max_size=60))
def test_any_bytes_give_sendable_text_or_a_refusal(data):
    try:
        text, _ = decode(data)
    except InputError as error:
        assert "a.txt" in str(error)
    else:
        assert b"\0" not in text.encode()


@pytest.mark.parametrize(
    ("data", "encoding", "text"),
    [
        ("£5".encode("cp1252"), "latin1", "£5"),
        (RUSSIAN.encode("cp866"), "cp866", RUSSIAN),
        ("你好".encode("utf-16-le"), "utf-16-le", "你好"),
        ("Zoë".encode("utf-8-sig"), "cp1252", "Zoë"),
    ],
    ids=range(4),
)
def test_a_named_encoding_settles_it_unless_there_is_a_byte_order_mark(data, encoding, text):
    assert decode_text(data, "a.txt", pytest.fail, encoding) == text
