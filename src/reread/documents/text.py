"""Turn bytes into text. Line ends and every other character stay as they are."""

import codecs
import re
import warnings
from contextlib import suppress
from typing import Any

import webencodings

from reread.documents.read_context import Binary, Warn
from reread.errors import InputError

HEAD_BYTES = 8192

_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
# Python reads these labels better: it decodes the first, and follows the byte order mark of the last.
_LEFT_TO_PYTHON = ("replacement", "x-user-defined", "utf-16le")
_SUPERSETS = {"gbk": "gb18030", "iso2022_jp": "iso2022_jp_ext"}
# chardet takes these for binary data, but logs hold bells, backspaces and colours, and exports separators.
_TEXT_CONTROLS = bytes.maketrans(b"\x01\x07\x08\x1e\x1f", b"     ")


def decode_text(data: bytes, name: str, warn: Warn = warnings.warn, encoding: str | None = None) -> str:
    """Decode `data` as `encoding`, or else as chardet says, with a warning if that is a guess.

    A byte order mark outranks `encoding`, as it does in a browser. Binary data is refused.
    """
    encoding, is_guess = (encoding, False) if encoding and not data.startswith(_MARKS) else _detect(data)
    text = data.decode(codec_of(encoding) or encoding, errors="reread.replace") if encoding else ""
    # A crash leaves a few NULs in a log, but no text is full of them.
    if not encoding or (nuls := text.count("\0")) * 20 > len(text):
        raise Binary(name)
    if nuls:
        warn(f"{name} holds {nuls:,} NUL character(s), which were left out.")
    if is_guess and not text.isascii():
        remedy = "If that is wrong, name it with `encoding`, or save the file as UTF-8."
        warn(f"The encoding of {name} was guessed as {encoding}. {remedy}")
    elif "\ufffd" in text:
        warn(f"{name} has characters that are damaged or not {encoding}, which read as U+FFFD.")
    return text.replace("\0", "")


def codec_of(label: str) -> str | None:
    """The codec for an encoding's label as browsers read it, or else as Python does. None if it has none."""
    with suppress(LookupError, ValueError):
        found = webencodings.lookup(label)
        codec = found.codec_info.name if found and found.name not in _LEFT_TO_PYTHON else label
        b"text".decode(codec := _SUPERSETS.get(codec, codec), errors="replace")
        return codec
    return None


def check_encoding(encoding: str | None) -> None:
    if encoding is not None and not (isinstance(encoding, str) and codec_of(encoding)):
        raise InputError(
            f"`encoding` is {encoding!r}, which is no text encoding. Examples are utf-8, cp1252 and gb18030."
        )


def is_binary(head: bytes, encoding: str | None) -> bool:
    """Whether a file that starts with these bytes cannot be text."""
    # Any bytes decode in a legacy encoding, so naming one must not turn a folder's pictures into text.
    is_wide = encoding and codecs.lookup(codec_of(encoding) or "ascii").name.startswith(("utf-16", "utf-32"))
    try:
        decode_text(head, "", lambda _: None, encoding if is_wide else None)
    except Binary:
        return True
    return False


def _detect(data: bytes) -> tuple[str | None, bool]:
    """The encoding, or None for binary data, and whether it is a guess."""
    import chardet

    if data.isascii() and b"\x1b" not in data:  # The rest could tell nothing more, and takes long to scan.
        data = data[: 1 << 20]
    found = chardet.detect(
        data.translate(_TEXT_CONTROLS).replace(b"\x1b[", b" ["),
        encoding_era=chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO,
        max_bytes=len(data) or 1,
        no_match_encoding=None,
        prefer_superset=True,
    )
    return found["encoding"], found["confidence"] < 0.95 and found["encoding"] != "utf-8"


def _replace(error: Any) -> tuple[str, int]:
    """Give U+FFFD for bad bytes, but decode what Windows adds to the Japanese encodings, such as ①."""
    pair = error.object[error.start : error.start + 2]
    is_pair = error.end - error.start == 2 if "2022_jp" in error.encoding else min(pair) > 0xA0
    if re.match("iso2022_jp|euc_j", error.encoding) and len(pair) == 2 and is_pair:
        # Shift-JIS numbers the same table of 94 by 94 characters, in rows of 188.
        lead, trail = divmod(((pair[0] & 0x7F) - 0x21) * 94 + (pair[1] & 0x7F) - 0x21, 188)
        shifted = lead + (0x81 if lead < 0x1F else 0xC1), trail + (0x40 if trail < 0x3F else 0x41)
        with suppress(ValueError):
            return bytes(shifted).decode("cp932"), error.start + 2
    return "\ufffd", error.end


codecs.register_error("reread.replace", _replace)


def ascii_head(data: bytes) -> str:
    """The ASCII characters at the start of a file, in which a format's markers can be looked for."""
    return data[:HEAD_BYTES].decode("ascii", errors="ignore").replace("\0", "")
