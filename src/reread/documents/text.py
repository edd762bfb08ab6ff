"""Turn bytes into text. Line ends and every other character stay as they are."""

import warnings

from reread.documents.read_context import Binary, Warn

HEAD_BYTES = 8192

# chardet takes these for binary data, but logs hold bells, backspaces and colours, and exports separators.
_TEXT_CONTROLS = bytes.maketrans(b"\x01\x07\x08\x1e\x1f", b"     ")


def decode_text(data: bytes, name: str, warn: Warn = warnings.warn) -> str:
    """Decode `data` as chardet says, with a warning if that is a guess. Binary data is refused."""
    import chardet

    found = chardet.detect(
        data.translate(_TEXT_CONTROLS).replace(b"\x1b[", b" ["),
        encoding_era=chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO,
        max_bytes=len(data) or 1,
        no_match_encoding=None,
        prefer_superset=True,
    )
    encoding = found["encoding"]
    text = data.decode(encoding, errors="replace") if encoding else ""
    # A crash leaves a few NULs in a log, but no text is full of them.
    if not encoding or (nuls := text.count("\0")) * 20 > len(text):
        raise Binary(name)
    if nuls:
        warn(f"{name} holds {nuls:,} NUL character(s), which were left out.")
    if found["confidence"] < 0.95 and encoding != "utf-8" and not text.isascii():
        warn(f"The encoding of {name} was guessed as {encoding}. If that is wrong, save it as UTF-8.")
    elif "\ufffd" in text:
        warn(f"{name} has damaged characters, which read as U+FFFD.")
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
