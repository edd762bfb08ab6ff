"""Turn bytes into text. Line ends and every other character stay as they are."""

import codecs
import warnings

from reread.documents.guessing import guess_narrow, guess_wide
from reread.documents.read_context import Binary, Unreadable, Warn

HEAD_BYTES = 8192

_MARKS = {
    codecs.BOM_UTF32_LE: "UTF-32",  # before UTF-16, whose mark it begins with
    codecs.BOM_UTF32_BE: "UTF-32",
    codecs.BOM_UTF16_LE: "UTF-16",
    codecs.BOM_UTF16_BE: "UTF-16",
    codecs.BOM_UTF8: "UTF-8-sig",
    b"\x84\x31\x95\x33": "GB18030",
}
# Bells, backspaces, form feeds and colour escapes are at home in logs, so they are not here.
_BINARY_BYTES = bytes([*range(0x07), *range(0x0E, 0x1A), *range(0x1C, 0x20)])
_SIGNATURES = (
    b"%PDF-",
    b"PK\x03\x04",
    b"\x89PNG",
    b"\xff\xd8\xff",
    b"\x1f\x8b",
    b"\x7fELF",
    b"\xd0\xcf\x11\xe0",
)
_FAMILIAR_NAMES = {"UTF-8-sig": "UTF-8", "cp932": "Shift-JIS", "cp949": "EUC-KR", "cp950": "Big5"}


def decode_text(data: bytes, name: str, warn: Warn = warnings.warn, *, declared: str | None = None) -> str:
    """The text of `data`. Warns of a guessed encoding and of damage, and refuses binary data.

    `declared` is the encoding that the file claims. A byte order mark or valid UTF-8 outranks it.
    """
    head = data[:HEAD_BYTES]
    if is_binary(head):
        raise Binary(name)
    if marked := _marked_encoding(head):
        return _decode(data, marked, name, warn)
    if b"\0" in head and (wide := guess_wide(head)):
        return _decode(data, wide, name, warn, guessed=True)
    if b"\x1b$B" in head and data.isascii():
        return _decode(data, "ISO-2022-JP", name, warn, guessed=True)
    try:
        return _without_nuls(data.decode(), name, warn)
    except UnicodeDecodeError:
        pass
    if declared and _decodes(data, declared):
        return _decode(data, declared, name, warn)
    encoding = guess_wide(head) or guess_narrow(data)
    if encoding is None:
        raise Unreadable(
            f"{name} is binary, or text in an unknown encoding. If it is text, save it as UTF-8."
        )
    return _decode(data, encoding, name, warn, guessed=encoding != "UTF-8")


def is_binary(head: bytes) -> bool:
    """Whether a file that starts with these bytes cannot be text."""
    if head.startswith(_SIGNATURES):
        return True
    controls = len(head) - len(head.translate(None, _BINARY_BYTES))
    if controls <= len(head) * 0.01 or _marked_encoding(head) or guess_wide(head):
        return False
    # Some exports and protocol logs separate their fields with a control character.
    separated = b"\0" not in head and controls <= len(head) * 0.3 and _decodes(head, "UTF-8")
    return not separated


def decode_head(data: bytes) -> str:
    """The start of a file, well enough decoded to look for ASCII markers in it."""
    head = data[:HEAD_BYTES]
    encoding = _marked_encoding(head) or (b"\0" in head and guess_wide(head)) or "UTF-8"
    return head.decode(encoding, errors="replace")


def _marked_encoding(head: bytes) -> str | None:
    return next((encoding for mark, encoding in _MARKS.items() if head.startswith(mark)), None)


def _decodes(data: bytes, encoding: str) -> bool:
    """Whether `data` is valid, but for a character that its end may cut in two."""
    try:
        codecs.getincrementaldecoder(encoding)().decode(data)
    except UnicodeError:
        return False
    return True


def _decode(data: bytes, encoding: str, name: str, warn: Warn, *, guessed: bool = False) -> str:
    text = _without_nuls(data.decode(encoding, errors="replace").removeprefix("\ufeff"), name, warn)
    shown = _FAMILIAR_NAMES.get(encoding, encoding)
    if guessed:
        warn(f"{name} is not UTF-8; its encoding was guessed as {shown}. If that is wrong, save it as UTF-8.")
    if damaged := _count_damage(text, data, encoding):
        if damaged > max(16, len(text) * (0.01 if encoding.startswith("UTF-16") else 0.2)):
            raise Binary(name)
        line = text.count("\n", 0, text.index("\ufffd")) + 1
        warn(f"{name} has damaged {shown}: {damaged:,} place(s) became U+FFFD, from line {line:,}.")
    return text


def _without_nuls(text: str, name: str, warn: Warn) -> str:
    """A crash leaves a few NULs in a log. Many mean binary data behind a text header."""
    if "\0" not in text:
        return text
    nuls = text.count("\0")
    if nuls > len(text) * 0.05:
        raise Binary(name)
    warn(f"{name} holds {nuls:,} NUL character(s), which were left out.")
    return text.replace("\0", "")


def _count_damage(text: str, data: bytes, encoding: str) -> int:
    """The replacement characters that decoding added to those which the file really holds."""
    if "\ufffd" not in text:
        return 0
    return text.count("\ufffd") - data.decode(encoding, errors="ignore").count("\ufffd")
