"""Keep what was read from each file, by its content, so that a second question does not parse it again."""

import hashlib
import json
import os
import sys
import tempfile
import zlib
from contextlib import suppress
from dataclasses import fields, replace
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Any

from reread.documents.document import DocumentBuilder, Section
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


class ReadingCache:
    """One job's use of the cache. An entry is a file of compressed JSON, whose checksum shows any damage."""

    def __init__(self) -> None:
        self._folder = home() / "readings"
        self._has_grown = False

    def extract(self, data: bytes, context: ReadContext) -> DocumentBuilder:
        """Return a file's content, with the warnings and skipped parts of its first reading."""
        if is_plain_text(data, context):  # Decoding it again is as quick as loading a copy.
            return extract(data, context)
        path = self._folder / _key(data, context)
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
                self._write(path, _entry(content, warnings, context))
        return content

    def trim(self) -> None:
        """Delete the entries that were used longest ago, until the rest fit in `MAX_BYTES`."""
        files = []
        with suppress(OSError):
            for path in self._folder.iterdir() if self._has_grown else ():
                with suppress(OSError):  # Another process may be trimming too.
                    files.append(((status := path.stat()).st_mtime_ns, status.st_size, path))
        total = 0
        for _, size, path in sorted(files, reverse=True):
            if (total := total + max(size, _BLOCK_BYTES)) > MAX_BYTES:
                with suppress(OSError):
                    path.unlink()

    def _write(self, path: Path, entry: dict[str, Any]) -> None:
        for folder in (self._folder.parent, self._folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._has_grown = True
        descriptor, partial = tempfile.mkstemp(dir=self._folder)  # Only its owner can read it.
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(zlib.compress(json.dumps(entry).encode(), 1))
            Path(partial).replace(path)
        finally:
            Path(partial).unlink(missing_ok=True)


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
