"""Turn bytes into text. Line ends and every other character stay as they are."""

import codecs
import warnings
from contextlib import suppress

from reread.documents.read_context import Binary, Warn

HEAD_BYTES = 8192

# With every encoding that chardet knows, a short Western table is taken for a rare DOS code page.
_ENCODINGS = (
    "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be cp866 cp874 cp1250 cp1251 "
    "cp1252 cp1253 cp1254 cp1255 cp1256 cp1257 cp1258 iso8859-2 iso8859-5 iso8859-7 iso8859-8 koi8-r koi8-u "
    "mac-roman gb18030 big5hkscs cp932 euc_jis_2004 iso2022_jp_2 cp949"
)
# Text that declares the first encoding is often written in the second, and browsers read it so.
_SUPERSETS = {"ascii": "cp1252", "iso8859-1": "cp1252", "iso8859-9": "cp1254", "gb2312": "gb18030"}
_SUPERSETS |= {"gbk": "gb18030", "shift_jis": "cp932", "euc_kr": "cp949", "big5": "cp950"}


def decode_text(data: bytes, name: str, warn: Warn = warnings.warn, *, declared: str | None = None) -> str:
    """Decode `data` as UTF-8, as the encoding that it declares, or else as chardet says, with a warning."""
    if b"\0" not in data and b"\x1b$B" not in data:  # UTF-16 and ISO-2022-JP can be valid UTF-8 too.
        for known in filter(None, ("utf-8-sig", declared)):
            with suppress(UnicodeError):
                return data.decode(known)
    import chardet

    found = chardet.detect(
        data, max_bytes=len(data), include_encodings=_ENCODINGS.split(), no_match_encoding=None
    )
    encoding = found["encoding"]
    text = data.decode(encoding, errors="replace") if encoding else ""
    if (nuls := text.count("\0")) * 20 >= len(text):  # A crash leaves a few NULs in a log.
        raise Binary(name)
    if nuls:
        warn(f"{name} holds {nuls:,} NUL character(s), which were left out.")
    if "\ufffd" in text or not (found["confidence"] == 1 or encoding in ("ascii", "utf-8")):
        warn(
            f"{name} is not valid UTF-8, and its encoding was guessed as {encoding}. "
            "If that is wrong, save it as UTF-8."
        )
    return text.replace("\0", "")


def is_binary(head: bytes) -> bool:
    """Whether a file that starts with these bytes cannot be text."""
    try:
        decode_text(head, "", lambda _: None)
    except Binary:
        return True
    return False


def ascii_head(data: bytes) -> str:
    """The ASCII characters at the start of a file, in which a format's markers can be looked for."""
    return data[:HEAD_BYTES].decode("ascii", errors="ignore").replace("\0", "")


def web_encoding(label: str) -> str | None:
    """The codec for a charset that a web page or an email declares, or None if there is no such codec."""
    try:
        encoding = codecs.lookup(label.lower().removeprefix("x-").replace("windows-31j", "cp932")).name
        b"a".decode(encoding, errors="replace")  # This fails for a codec such as hex, which gives no text.
    except (LookupError, ValueError):
        return None
    return _SUPERSETS.get(encoding, encoding)
