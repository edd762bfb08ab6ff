"""Bound the tokens of the PDFs that a request holds. A provider bills each page as text and as an image."""

import base64
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from reread.models.protocol import Message
from reread.models.tokens import ATTACHMENT_TOKENS

_PAGE_TOKENS = 3000 + ATTACHMENT_TOKENS  # the text of a dense page, and its image
_BASE64_PDF = re.compile(r"(?:data:[^,]{0,200},)?(?=JVBERi)")  # "JVBERi" is "%PDF" in base64.
_PAGE = re.compile(rb"/Type\s*/Page\b")
_OBJECT_STREAM = re.compile(rb"/ObjStm.{0,500}?stream\r?\n(.*?)(?:endstream|\Z)", re.DOTALL)
_MOST_STREAM_BYTES = 4 << 20


def most_pdf_tokens(messages: Iterable[Message]) -> int:
    """A PDF that is given by its id or its address cannot be counted."""
    return _PAGE_TOKENS * sum(_pages(pdf) for message in messages for pdf in _pdfs(message.get("content")))


def _pdfs(value: Any) -> Iterator[bytes]:
    """Each API nests a file's data differently, so the data is recognised by how it starts."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _pdfs(item)
    elif isinstance(value, str) and (start := _BASE64_PDF.match(value)):
        with suppress(ValueError):  # The provider will refuse it, at no cost.
            yield base64.b64decode(value[start.end() :])


def _pages(pdf: bytes) -> int:
    """Count the page objects. PDFium is not used, because a client's file could crash the proxy with it."""
    count = len(_PAGE.findall(pdf))
    for stream in _OBJECT_STREAM.finditer(pdf):
        with suppress(zlib.error):
            count += len(_PAGE.findall(zlib.decompressobj().decompress(stream[1], _MOST_STREAM_BYTES)))
    return count
