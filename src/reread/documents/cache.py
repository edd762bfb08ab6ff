"""Keep what was read and made from files, by their content, so that a second question does not redo it."""

import hashlib
import json
import os
import sys
import tempfile
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Any

from reread.documents.document import Document, DocumentBuilder, Section
from reread.documents.formats import extract, is_plain_text
from reread.documents.read_context import ParserFailed, ReadContext, Skipped
from reread.support.files import home

MAX_BYTES = 500_000_000
# The packages whose version can change what is read from a file.
LIBRARIES = (
    "chardet compressed-rtf cssselect2 lxml natsort olefile onnxruntime pathspec pillow pypdfium2 "
    "python-oxmsg rapidocr striprtf tinycss2 webencodings xlrd"
)

_BLOCK_BYTES = 4096  # A smaller entry takes this much of the disk too.
_LEAST_CHARS = 100_000  # Less text is split and indexed in a moment.


class ReadingCache:
    """One job's use of the cache. An entry is a file of compressed JSON, whose checksum shows any damage."""

    def __init__(self) -> None:
        self.folder = home() / "readings"
        self._has_grown = False

    def extract(self, data: bytes, context: ReadContext) -> DocumentBuilder:
        """Return a file's content, with the warnings and skipped parts of its first reading."""
        if is_plain_text(data, context):  # Decoding it again is as quick as loading a copy.
            return extract(data, context)
        path = self.folder / _key(data, context)
        with suppress(OSError, zlib.error, ValueError, LookupError, TypeError):
            entry = json.loads(zlib.decompress(path.read_bytes()))
            if entry["exclude"] in (None, list(context.exclude)):
                with suppress(OSError):
                    os.utime(path)
                return _restore(entry, context)
        warnings: list[str] = []
        try:
            content = extract(data, replace(context, warn=warnings.append))
        finally:
            for warning in warnings:
                context.warn(warning)
        # A parser that was killed, or ran out of time, may succeed on the next try.
        if all(part.reason != ParserFailed.reason for part in context.skipped):
            with suppress(OSError):
                self.write(path, zlib.compress(json.dumps(_entry(content, warnings, context)).encode(), 1))
        return content

    def trim(self) -> None:
        """Delete the entries that were used longest ago, until the rest fit in `MAX_BYTES`."""
        files = []
        with suppress(OSError):
            for path in self.folder.iterdir() if self._has_grown else ():
                with suppress(OSError):  # Another process may be trimming too.
                    files.append(((status := path.stat()).st_mtime_ns, status.st_size, path))
        total = 0
        for _, size, path in sorted(files, reverse=True):
            if (total := total + max(size, _BLOCK_BYTES)) > MAX_BYTES:
                with suppress(OSError):
                    path.unlink()

    def write(self, path: Path, *parts: bytes) -> None:
        for folder in (self.folder.parent, self.folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._has_grown = True
        descriptor, partial = tempfile.mkstemp(dir=self.folder)  # Only its owner can read it.
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.writelines(parts)
            Path(partial).replace(path)
        finally:
            Path(partial).unlink(missing_ok=True)


def documents_key(documents: Sequence[Document]) -> str:
    """A digest of some files' text. It is empty for other text, such as a message, which is never stored."""
    if not all(each.path for each in documents) or sum(len(each.text) for each in documents) < _LEAST_CHARS:
        return ""
    digest = hashlib.sha256(_readers_version().encode())
    for document in documents:
        digest.update(repr((document.name, len(document.text), document.sections)).encode())
        digest.update(document.text.encode(errors="surrogatepass"))
    return digest.hexdigest()


def cached(key: str, make: Callable[[], bytes], *version: bytes) -> bytes:
    """Return what `make` gave before for this `documents_key` and version, or else call it."""
    if not key:
        return make()
    store = ReadingCache()
    path = store.folder / hashlib.sha256(b"\0".join([key.encode(), *version])).hexdigest()
    with suppress(OSError), path.open("rb") as file:
        checksum, data = file.read(4), file.read()
        if data and checksum == zlib.crc32(data).to_bytes(4):
            with suppress(OSError):
                os.utime(path)
            return data
    data = make()
    with suppress(OSError):
        store.write(path, zlib.crc32(data).to_bytes(4), data)
    store.trim()
    return data


def _key(data: bytes, context: ReadContext) -> str:
    """A digest of the content, and of everything else that decides what is read from it."""
    settings = [context.suffixes, context.encoding, context.ocr_missing, context.limits]
    digest = hashlib.sha256(json.dumps([_readers_version(), *settings]).encode())
    digest.update(data)
    return digest.hexdigest()


@cache
def _readers_version() -> str:
    """A digest of the readers' code, and of the versions of Python and the libraries."""
    from importlib.metadata import distributions

    versions = [found.version for name in LIBRARIES.split() for found in distributions(name=name)]
    digest = hashlib.sha256(json.dumps([sys.version, versions]).encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()


def _entry(content: DocumentBuilder, warnings: list[str], context: ReadContext) -> dict[str, Any]:
    def rows(kind: type, items: list[Any]) -> list[Any]:
        return list(map(attrgetter(*(field.name for field in fields(kind))), items))

    return {
        "text": content.text,
        "sections": rows(Section, content.sections),
        "warnings": warnings,
        "skipped": rows(Skipped, context.skipped),
        # Exclusions change only a file that has members, so a new one does not cost a PDF its entry.
        "exclude": list(context.exclude) if context.used.get("members") else None,
    }


def _restore(entry: dict[str, Any], context: ReadContext) -> DocumentBuilder:
    content = DocumentBuilder(entry["text"])
    content.sections = [Section(*row) for row in entry["sections"]]
    context.skipped.extend(Skipped(*row) for row in entry["skipped"])
    for warning in entry["warnings"]:
        context.warn(warning)
    return content
