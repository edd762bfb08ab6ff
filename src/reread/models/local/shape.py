"""Read a model's dimensions from the header of its GGUF file."""

import math
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from reread.errors import InputError

Read = Callable[[int], bytes]

_NUMBERS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_STRING, _ARRAY = 8, 9
_CONTROL_TOKEN = 3
_LONGEST_VALUE = 1 << 26  # A longer value means a damaged file, and must not be allocated.


@dataclass(frozen=True)
class ModelShape:
    window: int  # The model was trained on this many tokens.
    token_bytes: int  # Each token takes this much attention cache.
    weight_bytes: int
    reasons: bool
    control_tokens: tuple[str, ...] = ()
    architecture: str = ""


def shape_of(metadata: Mapping[str, Any], weight_bytes: int, name: str) -> ModelShape:
    """`metadata` has GGUF's keys."""
    architecture = metadata.get("general.architecture", "")
    sizes = {key.removeprefix(f"{architecture}."): value for key, value in metadata.items()}
    template = metadata.get("tokenizer.chat_template")
    if not template or not {"context_length", "block_count", "embedding_length"} <= set(sizes):
        raise InputError(f"{name} is not a chat model. Choose one that has a chat template (Instruct, Chat).")
    heads = _largest(sizes.get("attention.head_count", 0))
    key = sizes.get("attention.key_length", sizes["embedding_length"] // max(1, heads))
    width = key + sizes.get("attention.value_length", key)
    tokens, kinds = metadata.get("tokenizer.ggml.tokens", ()), metadata.get("tokenizer.ggml.token_type", ())
    vocabulary = zip(tokens, kinds, strict=False)
    return ModelShape(
        window=sizes["context_length"],
        token_bytes=2 * max(1, _cached_heads(sizes) * width),
        weight_bytes=weight_bytes,
        reasons=any(mark in template for mark in ("<think>", "enable_thinking", "[THINK]", "<|channel|>")),
        control_tokens=tuple(text for text, kind in vocabulary if kind == _CONTROL_TOKEN and len(text) > 2),
        architecture=architecture,
    )


def _cached_heads(sizes: Mapping[str, Any]) -> int:
    """Count the key heads in all layers. The recurrent layers of a hybrid model cache no tokens."""
    heads = sizes.get("attention.head_count_kv", sizes.get("attention.head_count", 0))
    if isinstance(heads, list):  # A recurrent layer has 0 here.
        return sum(heads)
    return int(heads * math.ceil(sizes["block_count"] / (sizes.get("full_attention_interval") or 1)))


def _largest(count: int | list[int]) -> int:
    """Some models give a count for each layer."""
    return max(count, default=0) if isinstance(count, list) else count


def read_metadata(read: Read, name: str) -> dict[str, Any]:
    """The `gguf` package's reader needs the whole file on disk, and takes seconds over a vocabulary."""
    if read(4) != b"GGUF":
        raise InputError(f"{name} is not a GGUF file. Give a .gguf file, or a hub repository as owner/name.")
    try:
        _version, _tensors, count = struct.unpack("<IQQ", read(20))
        return {_value(read, _STRING): _value(read, _number(read, "I")) for _ in range(count)}
    except (struct.error, KeyError, OverflowError, RecursionError):
        raise InputError(f"{name} is damaged or incomplete. Delete it and download it again.") from None


def _value(read: Read, kind: int) -> Any:
    if kind == _STRING:
        return read(_length(read)).decode(errors="replace")
    if kind == _ARRAY:
        inner = _number(read, "I")
        return [_value(read, inner) for _ in range(_length(read))]
    return _number(read, _NUMBERS[kind])


def _length(read: Read) -> int:
    length: int = _number(read, "Q")
    if length > _LONGEST_VALUE:
        raise OverflowError
    return length


def _number(read: Read, code: str) -> Any:
    return struct.unpack(f"<{code}", read(struct.calcsize(f"<{code}")))[0]
