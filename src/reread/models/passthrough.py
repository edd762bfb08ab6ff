"""Turn a batch of Chat Completions chunks into one event for a client, at little cost a chunk."""

from collections.abc import Iterable, Iterator
from typing import Any

from reread.errors import ModelError
from reread.models.protocol import Event, HiddenOutput, Relayed, output_chars

Chunk = dict[str, Any]

_TEXT_KEYS = ("content", "reasoning_content", "reasoning")


def relayed(events: Iterable[Event], batch: list[Chunk], sample: int) -> Iterator[Event]:
    """Yield one event in place of `events`, which the decoder makes of `batch`."""
    chars = 0
    try:
        for event in events:
            chars += output_chars(event)
    except ModelError:
        yield HiddenOutput(chars, sample)  # a batch with an error in it is not shown, but it is paid for
        raise
    yield Relayed(chars, sample, batch)


def joined(batch: list[Chunk]) -> Iterator[Chunk]:
    """Join consecutive chunks that differ only in their text. The result decodes to the same reply."""
    at = 0
    while at < len(batch):
        chunk, at = batch[at], at + 1
        if at == len(batch) or not (key := _only_text_key(chunk)):
            yield chunk
            continue
        delta = dict(chunk["choices"][0]["delta"])
        run, texts = {**chunk, "choices": [{**chunk["choices"][0], "delta": delta}]}, [delta[key]]
        try:
            for following in map(batch.__getitem__, range(at, len(batch))):
                delta[key] = text = following["choices"][0]["delta"][key]
                if following != run or not (text and isinstance(text, str)):
                    break
                texts.append(text)
        except (LookupError, TypeError):
            pass  # a chunk of another shape ends the run too
        delta[key] = "".join(texts)
        at += len(texts) - 1
        yield run


def _only_text_key(chunk: Chunk) -> str | None:
    match chunk.get("choices"):
        case [{"delta": dict(delta)}]:
            keys = [key for key, value in delta.items() if value and key != "role"]
            if len(keys) == 1 and keys[0] in _TEXT_KEYS and isinstance(delta[keys[0]], str):
                return str(keys[0])
    return None
