"""Estimate token counts without a tokenizer.

Characters divided by four is out by a factor of two or more on hashes and on Chinese, so this counts
what byte-pair tokenizers split on: words, groups of digits, punctuation and wide characters.
"""

import base64
import math
import re
import string
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from reread.models.profile import Profile
from reread.models.protocol import Message, Request
from reread.models.usage import Usage
from reread.support.json_text import dumps

MARGIN = 1.25  # An estimate is multiplied by this where a low one would cost money.
LEAST_REPORTED_SHARE = 0.45  # A reported count below this share of the estimate suggests a cut prompt.
ATTACHMENT_TOKENS = 1600
_MESSAGE_TOKENS = 4
_LONG_TOKENS = 32_000
_WINDOWS, _WINDOW_CHARS = 128, 256

_KINDS = {
    b"a": string.ascii_letters.encode(),
    b"0": string.digits.encode(),
    b" ": b" \t\r",
    b"\n": b"\n",
    b"c": bytes(range(0x80, 0xC0)),  # UTF-8 continuation bytes
    b"2": bytes(range(0xC0, 0xE0)),
    b"3": bytes(range(0xE0, 0xF0)),
    b"4": bytes(range(0xF0, 0x100)),
}
_KIND_OF = b"".join(next((k for k, group in _KINDS.items() if byte in group), b".") for byte in range(256))
_ONLY = {kind: bytes(byte if byte == ord(kind) else 32 for byte in range(256)) for kind in "a0.\n"}
_FILE_PARTS = ("file", "input_file", "document", "container_upload", "video_url", "audio_url")
_PAGE_TOKENS = 3000 + ATTACHMENT_TOKENS  # the text of a dense page, and its image
_BASE64_PDF = re.compile(r"(?:data:[^,]{0,200},)?(?=JVBERi)")  # "JVBERi" is "%PDF" in base64.
_PAGE = re.compile(rb"/Type\s*/Page\b")
_OBJECT_STREAM = re.compile(rb"/ObjStm.{0,500}?stream\r?\n(.*?)(?:endstream|\Z)", re.DOTALL)
_MOST_STREAM_BYTES = 4 << 20


def estimate_text(text: str, digits_per_token: int = 3) -> int:
    """Estimate the tokens in `text`. A long text is sampled evenly, so the time does not grow with it."""
    sample = text
    if len(text) > 2 * _WINDOWS * _WINDOW_CHARS:
        starts = (index * (len(text) - _WINDOW_CHARS) // (_WINDOWS - 1) for index in range(_WINDOWS))
        sample = "".join(text[start : start + _WINDOW_CHARS] for start in starts)
    return math.ceil(_count(sample, digits_per_token) * len(text) / len(sample)) if text else 0


@lru_cache(maxsize=16)  # every pass and repeat of a problem asks about the same context
def _count(sample: str, digits_per_token: int) -> float:
    kinds = b" " + sample.encode(errors="replace").translate(_KIND_OF)

    def runs(kind: str) -> int:
        return kinds.translate(_ONLY[kind]).count(b" " + kind.encode())

    # A space joins the word after it, but not a number.
    numbers = kinds.count(b"0") if digits_per_token == 1 else runs("0") + kinds.count(b"0000") * 1.1
    return (
        runs("a")
        + kinds.count(b"a" * 9) * 1.2
        + numbers
        + kinds.count(b" 0")
        + runs(".") * 0.8
        + kinds.count(b".") * 0.15
        + runs("\n") * 0.9
        + kinds.count(b"    ") * 0.4
        + kinds.count(b"2") * 0.5
        + kinds.count(b"3") * 0.8
        + kinds.count(b"4") * 2
    )


def estimate_messages(messages: Iterable[Message], digits_per_token: int = 3) -> int:
    fixed = 0
    long: list[str] = []
    short: list[str] = []
    for message in messages:
        fixed += _MESSAGE_TOKENS
        for text in _texts(message):
            if text is None:
                fixed += ATTACHMENT_TOKENS
            else:
                (long if len(text) > 100_000 else short).append(text)
    return fixed + sum(estimate_text(text, digits_per_token) for text in (*long, " ".join(short)))


def prompt_tokens(request: Request, profile: Profile) -> int:
    """Return the prompt's size as an earlier call reported it, or else an estimate."""
    if request.input_tokens is not None:
        return request.input_tokens
    if request.estimate:
        return request.estimate
    tools = dumps(request.fields["tools"]).decode() if request.fields.get("tools") else ""
    return estimate_messages(request.messages, profile.digits_per_token) + estimate_text(tools)


def unreported_input(request: Request, profile: Profile) -> Usage:
    """Estimate the input of a call that ended before its usage was reported."""
    tokens = prompt_tokens(request, profile)
    cached = tokens if request.expects_cache_hit and tokens >= profile.min_cached_tokens else 0
    return Usage(cached, tokens - cached, estimated=True)


def most_prompt_tokens(request: Request, profile: Profile) -> int:
    """Return the prompt's size with a margin, for reserving money."""
    if request.input_tokens is not None:
        return request.input_tokens
    return math.ceil(prompt_tokens(request, profile) * MARGIN)


def room_left(window: int, prompt: int, margin_share: float) -> int:
    """Return the tokens that a prompt leaves in a window.

    The prompt may be larger than counted, so a margin is held back: at most `margin_share` of the room.
    """
    room = window - prompt
    return room - min(math.floor(room * margin_share), int(prompt * (MARGIN - 1)))


def long_prompt(profile: Profile) -> int:
    """Return the size from which a prompt is reread by default."""
    return min(_LONG_TOKENS, profile.window // 4) if profile.window else _LONG_TOKENS


def _texts(message: Message) -> Iterator[str | None]:
    """Yield the message's texts, with None for each image or other attachment."""
    if type(content := message.get("content")) is str:
        yield content
    elif content:
        yield from _content_texts(content)
    if isinstance(reasoning := message.get("reasoning_content") or message.get("reasoning"), str):
        yield reasoning
    if calls := message.get("tool_calls"):
        yield dumps(calls).decode()
    if "verbatim" in message and message.get("role") == "assistant":
        # The results of Anthropic's own tools are only in the turn as the client sent it.
        blocks = message["verbatim"].get("anthropic", {}).get("content", ())
        results = [b for b in blocks if isinstance(b, dict) and str(b.get("type")).endswith("_result")]
        yield from _content_texts(results)


def _content_texts(content: Any) -> Iterator[str | None]:
    if isinstance(content, str):
        yield content
    elif isinstance(content, list):
        for part in content:
            if isinstance(part, dict):
                inner = _inside(part)
                yield from (None,) if inner is None else _content_texts(inner)


def _inside(part: dict[str, Any]) -> Any:
    match part.get("source"):  # A Messages document may hold plain text.
        case {"type": "text", "data": inner} | {"type": "content", "content": inner}:
            return inner
    return part.get("text", part.get("content", part.get("thinking")))


def most_file_tokens(content: Any) -> float:
    """Bound the tokens of the files in a message's content. A PDF's page is billed as text and as an image.

    The result is infinite if a file cannot be sized, such as one that is given by its id or its address.
    """
    if isinstance(content, list):
        return sum(map(most_file_tokens, content))
    if not isinstance(content, dict):
        return 0
    if content.get("type") not in _FILE_PARTS or _inside(content) is not None:
        return most_file_tokens(_inside(content))
    # Each API nests a file's data differently, so the data is recognised by how it starts.
    values = (v for outer in content.values() for v in (outer.values() if type(outer) is dict else [outer]))
    return sum(_data_tokens(value) for value in values if isinstance(value, str)) or math.inf


def _data_tokens(data: str) -> int:
    """Bound the tokens of an inline text file or PDF. Anything else gives 0."""
    if start := _BASE64_PDF.match(data):
        with suppress(ValueError):
            return _PAGE_TOKENS * _pages(base64.b64decode(data[start.end() :]))
    return len(data) if data.startswith("data:text/") else 0


def _pages(pdf: bytes) -> int:
    """Count the page objects. PDFium is not used, because a client's file could crash the proxy with it."""
    count = len(_PAGE.findall(pdf))
    for stream in _OBJECT_STREAM.finditer(pdf):
        with suppress(zlib.error):
            count += len(_PAGE.findall(zlib.decompressobj().decompress(stream[1], _MOST_STREAM_BYTES)))
    return count
