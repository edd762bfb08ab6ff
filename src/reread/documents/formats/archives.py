"""Read compressed files and archives. They are unpacked in memory, and nothing is written to disk."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath
from typing import IO, Any

from reread.documents.document import DocumentBuilder
from reread.documents.folders import describe_skipped, is_hidden
from reread.documents.formats import extract, may_hold_text
from reread.documents.formats.embedded import Embedded
from reread.documents.gitignore import exclusion_rules, is_excluded
from reread.documents.read_context import (
    Binary,
    Damaged,
    Encrypted,
    ReadContext,
    Unreadable,
    Unsupported,
)
from reread.documents.text import HEAD_BYTES
from reread.documents.workers import run_isolated

# Python stops unpacking at a given size only for these two methods.
BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)

_OPENERS: dict[bytes, Callable[..., Any]] = {b"\x1f": gzip.open, b"B": bz2.open, b"\xfd": lzma.open}
_UTF8_NAME, _ENCRYPTED = 0x800, 0x1

# A member's name, its unpacked size, and a function that opens it. A link has no such function.
_Member = tuple[str, int, Callable[[], IO[bytes] | None] | None]


def read_compressed(data: bytes, context: ReadContext) -> DocumentBuilder:
    inner = context.inside("", "file" + re.sub(r"\.(gz|bz2|xz)$", "", context.suffixes))
    buffer = io.BytesIO()
    with _OPENERS[data[:1]](io.BytesIO(data)) as file:
        while chunk := file.read(1 << 20):
            if not buffer.tell() and not may_hold_text(chunk[:HEAD_BYTES], inner):
                raise Binary(context.name)
            context.spend(len(chunk))
            buffer.write(chunk)
    return extract(buffer.getvalue(), inner)


def open_zip(data: bytes, context: ReadContext) -> zipfile.ZipFile:
    # The entries are counted first, because listing millions of them is slow.
    context.check(data.count(b"PK\x01\x02"), "members")
    try:
        return zipfile.ZipFile(io.BytesIO(data))
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OverflowError) as error:
        raise Damaged(context.name, "its zip archive is cut short or corrupt") from error


def read_zip(data: bytes, context: ReadContext) -> DocumentBuilder:
    archive = open_zip(data, context)
    files = [info for info in archive.infolist() if not info.filename.endswith(("/", "\\"))]
    if files and all(info.flag_bits & _ENCRYPTED for info in files):
        raise Encrypted(context.name)
    if context.cancelled and any(info.compress_type not in BOUNDED_METHODS for info in files):
        return run_isolated(read_zip, data, context, 500_000_000)
    context.spend(len(files), "members")

    def open_member(info: zipfile.ZipInfo) -> IO[bytes]:
        name = f"{context.name}, member {info.filename}"
        if info.flag_bits & _ENCRYPTED:
            raise Encrypted(name)
        try:
            return archive.open(info)
        except NotImplementedError as error:
            raise Unsupported(name, "packed by an unusual method", "Unpack the archive first") from error

    def member(info: zipfile.ZipInfo) -> _Member:
        name = info.filename
        if not info.flag_bits & _UTF8_NAME:  # macOS writes UTF-8 names and does not set the flag.
            with suppress(UnicodeError):
                name = name.encode("cp437").decode()
        is_link = info.external_attr >> 28 == 0xA
        return name.replace("\\", "/"), info.file_size, None if is_link else partial(open_member, info)

    return _read_members(map(member, files), context)


def read_tar(data: bytes, context: ReadContext) -> DocumentBuilder:
    members: list[_Member] = []
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:", errors="replace") as archive:
        for info in archive:
            context.spend(1, "members")
            if not info.isdir():
                members.append(
                    (info.name, info.size, partial(archive.extractfile, info) if info.isfile() else None)
                )
        context.spend(-min(len(data), context.used.get("bytes", 0)))  # The members are counted, not the tar.
        return _read_members(members, context)


def _read_members(members: Iterable[_Member], context: ReadContext) -> DocumentBuilder:
    """Read members by the rules for a folder, and in the same order."""
    embedded = Embedded(DocumentBuilder(), context)
    excluded = exclusion_rules(context.exclude)
    named = ((PurePosixPath(name), size, open_file) for name, size, open_file in members)
    for path, size, open_file in sorted(named, key=lambda item: (item[0].parent.parts, item[0].name)):
        if "__MACOSX" in path.parts:  # The Finder adds this folder of file attributes.
            continue
        if excluded and is_excluded(path, excluded):
            embedded.skip(f"member {path}", str(path), "excluded")
        elif any(is_hidden(part) for part in path.parts if part != ".."):
            embedded.skip(f"member {path}", str(path), "hidden")
        elif open_file is None:
            embedded.skip(f"member {path}", str(path), "linked")
        else:
            embedded.add("member", str(path), partial(_unpack, open_file, size))
    if not embedded.content.size and embedded.skipped:
        raise Unreadable(f"{context.name} has no file to read: skipped {describe_skipped(embedded.skipped)}.")
    embedded.report()
    return embedded.content


def _unpack(open_file: Callable[[], IO[bytes] | None], size: int, context: ReadContext) -> bytes:
    try:
        file = open_file()
        assert file
        head = file.read(HEAD_BYTES)
        if not may_hold_text(head, context):
            raise Binary(context.name)
        context.spend(size)
        return head + file.read(size)
    except Unreadable:
        raise
    except Exception as error:  # Each method of packing has errors of its own.
        raise Damaged(context.name, "it does not unpack") from error
