"""Turn bytes into text. Line ends and every other character stay as they are."""

import codecs
import warnings

from reread.documents.read_context import Binary, Warn
from reread.errors import InputError

HEAD_BYTES = 8192

_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
# chardet takes these for binary data, but logs hold bells, backspaces and colours, and exports separators.
_TEXT_CONTROLS = bytes.maketrans(b"\x01\x07\x08\x1e\x1f", b"     ")


def decode_text(data: bytes, name: str, warn: Warn = warnings.warn, encoding: str | None = None) -> str:
    """Decode `data` as `encoding`, or else as chardet says, with a warning if that is a guess.

    A byte order mark outranks `encoding`, as it does in a browser. Binary data is refused.
    """
    encoding, is_guess = (encoding, False) if encoding and not data.startswith(_MARKS) else _detect(data)
    text = data.decode(encoding, errors="replace") if encoding else ""
    # A crash leaves a few NULs in a log, but no text is full of them.
    if not encoding or (nuls := text.count("\0")) * 20 > len(text):
        raise Binary(name)
    if nuls:
        warn(f"{name} holds {nuls:,} NUL character(s), which were left out.")
    if is_guess and not text.isascii():
        warn(f"The encoding of {name} was guessed as {encoding}. If that is wrong, name it with `encoding`.")
    elif "\ufffd" in text:
        warn(f"{name} has characters that are damaged or not {encoding}, which read as U+FFFD.")
    return text.replace("\0", "")


def check_encoding(encoding: str | None) -> None:
    try:
        b"text".decode("utf-8" if encoding is None else encoding, errors="replace")
    except (LookupError, TypeError, ValueError):
        raise InputError(
            f"`encoding` is {encoding!r}, which is no text encoding. Examples are utf-8, cp1252 and gb18030."
        ) from None


def is_binary(head: bytes, encoding: str | None) -> bool:
    """Whether a file that starts with these bytes cannot be text."""
    # Any bytes decode in a legacy encoding, so naming one must not turn a folder's pictures into text.
    is_wide = encoding and codecs.lookup(encoding).name.startswith(("utf-16", "utf-32"))
    try:
        decode_text(head, "", lambda _: None, encoding if is_wide else None)
    except Binary:
        return True
    return False


def _detect(data: bytes) -> tuple[str | None, bool]:
    """The encoding, or None for binary data, and whether it is a guess."""
    import chardet

    found = chardet.detect(
        data.translate(_TEXT_CONTROLS).replace(b"\x1b[", b" ["),
        encoding_era=chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO,
        max_bytes=len(data) or 1,
        no_match_encoding=None,
        prefer_superset=True,
    )
    return found["encoding"], found["confidence"] < 0.95 and found["encoding"] != "utf-8"


def ascii_head(data: bytes) -> str:
    """The ASCII characters at the start of a file, in which a format's markers can be looked for."""
    return data[:HEAD_BYTES].decode("ascii", errors="ignore").replace("\0", "")
