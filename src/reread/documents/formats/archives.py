"""Read compressed files and archives. They are unpacked in memory, and nothing is written to disk."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath
from typing import IO, Any

from reread.documents.document import DocumentBuilder
from reread.documents.folders import describe_skipped, is_hidden, name_order
from reread.documents.formats import extract, may_hold_text
from reread.documents.formats.embedded import Embedded
from reread.documents.formats.package import BOUNDED_METHODS, open_zip
from reread.documents.gitignore import Rules, exclusion_rules, is_excluded, parse_rules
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

_OPENERS: dict[bytes, Callable[..., Any]] = {b"\x1f": gzip.open, b"B": bz2.open, b"\xfd": lzma.open}
_UTF8_NAME, _ENCRYPTED = 0x800, 0x1
# macOS writes names in UTF-8 without saying so, and Windows in its DOS code page.
_NAME_ENCODINGS = "ascii utf-8 cp437 cp850 cp852 cp866 cp932 gb18030 cp949 big5hkscs"
# In Shift-JIS a backslash may be half of a character, which a wrong guess must not turn into a hidden name.
_SEPARATOR = re.compile(r"(?<![^\0-\x7f])\\|\\(?!\.)")

# A member's name, its unpacked size, and a function that opens it. A link has no such function.
_Member = tuple[PurePosixPath, int, Callable[[], IO[bytes] | None] | None]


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


def read_zip(data: bytes, context: ReadContext) -> DocumentBuilder:
    archive = open_zip(data, context)
    named = zip(archive.infolist(), _zip_names(archive.infolist()), strict=True)
    files = {info: name for info, name in named if not name.endswith("/")}
    if files and all(info.flag_bits & _ENCRYPTED for info in files):
        raise Encrypted(context.name)
    if context.cancelled and any(info.compress_type not in BOUNDED_METHODS for info in files):
        return run_isolated(read_zip, data, context, 500_000_000)
    context.spend(len(files), "members")

    def open_member(info: zipfile.ZipInfo) -> IO[bytes]:
        name = f"{context.name}, member {files[info]}"
        if info.flag_bits & _ENCRYPTED:
            raise Encrypted(name)
        try:
            return archive.open(info)
        except NotImplementedError as error:
            raise Unsupported(name, "packed by an unusual method", "Unpack the archive first") from error

    def member(info: zipfile.ZipInfo) -> _Member:
        is_link = info.external_attr >> 28 == 0xA
        return PurePosixPath(files[info]), info.file_size, None if is_link else partial(open_member, info)

    return _read_members(list(map(member, files)), context)


def _zip_names(infos: list[zipfile.ZipInfo]) -> list[str]:
    """The members' names. One that is not marked as Unicode is in the code page of the writer's machine."""
    import chardet

    raw = {info: info.orig_filename.encode("cp437") for info in infos if not info.flag_bits & _UTF8_NAME}
    options: dict[str, Any] = {"include_encodings": _NAME_ENCODINGS.split(), "no_match_encoding": "cp437"}
    encoding = chardet.detect(b"\n".join(raw.values()), **options)["encoding"] or "cp437"

    def name(info: zipfile.ZipInfo) -> str:
        if info not in raw:
            return info.filename
        # The Unicode Path field has its length, its version, and the checksum of the name that it replaces.
        checksum = re.escape(zlib.crc32(raw[info]).to_bytes(4, "little"))
        if field := re.search(b"up(..)\x01" + checksum, info.extra, re.S):
            end = field.end(1) + int.from_bytes(field[1], "little")
            return info.extra[field.end() : end].decode(errors="replace")
        return raw[info].decode(encoding, errors="replace")

    return [_SEPARATOR.sub("/", name(info)) for info in infos]


def read_tar(data: bytes, context: ReadContext) -> DocumentBuilder:
    members: list[_Member] = []
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:", errors="replace") as archive:
        with suppress(tarfile.ReadError):  # The members before the damage are still read.
            for info in archive:
                context.spend(1, "members")
                if not info.isdir():
                    open_file = partial(archive.extractfile, info) if info.isfile() else None
                    members.append((PurePosixPath(info.name), info.size, open_file))
        # tarfile stops without a word at a cut or damaged header. A whole archive ends with a block of NULs.
        if len(rest := data[archive.offset :]) < tarfile.BLOCKSIZE or rest.strip(b"\0"):
            if not members:
                raise Damaged(context.name, "it is cut short")
            part = f"what follows member {members[-1][0]}"
            context.skip(part, f"{context.name} is cut short or damaged: {part} is lost.", "cut short")
        context.spend(-min(len(data), context.used.get("bytes", 0)))  # The members are counted, not the tar.
        return _read_members(members, context)


def _read_members(members: list[_Member], context: ReadContext) -> DocumentBuilder:
    """Read members by the rules for a folder, and in the same order."""
    embedded = Embedded(DocumentBuilder(), context)
    excluded, ignored = exclusion_rules(context.exclude), _ignore_rules(members, context)
    members.sort(key=lambda each: ([*map(name_order, each[0].parent.parts)], name_order(each[0].name)))
    for path, size, open_file in members:
        skip = partial(embedded.skip, f"member {path}", str(path))
        if "__MACOSX" in path.parts:  # The Finder adds this folder of file attributes.
            continue
        if excluded and is_excluded(path, excluded):
            skip("excluded")
        elif any(is_hidden(part) for part in path.parts if part != ".."):
            skip("hidden")
        elif ignored and is_excluded(path, ignored):
            skip("ignored by .gitignore")
        elif open_file is None:
            skip("linked")
        else:
            embedded.add("member", str(path), partial(_unpack, open_file, size))
    if not embedded.content.size and embedded.skipped:
        raise Unreadable(f"{context.name} has no file to read: skipped {describe_skipped(embedded.skipped)}.")
    embedded.report()
    return embedded.content


def _ignore_rules(members: list[_Member], context: ReadContext) -> Rules:
    """The rules of the archive's own ignore files, weakest first."""
    files = [
        (path.parents[levels], -levels, path, size, open_file)
        for path, size, open_file in members
        for name, levels in ((".git/info/exclude", 2), (".gitignore", 0))
        if open_file and f"/{path}".endswith(f"/{name}")
    ]
    rules: Rules = ()
    for folder, _, path, size, open_file in sorted(files, key=lambda each: each[:2]):
        inner = context.inside(f"member {path}", "")
        with suppress(Binary, Damaged, Encrypted):
            rules += parse_rules(_unpack(open_file, size, inner), inner.name, folder)
    return rules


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
