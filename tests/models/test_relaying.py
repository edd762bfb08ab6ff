"""What a relay does to go fast changes no reply."""

import asyncio
import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reread.models.catalog import resolve_profile
from reread.models.chunks import joined, read_ahead
from reread.models.protocol import Request
from reread.models.wires.chat import ChatDecoder

TEXTS = st.sampled_from(["", "a", "<think>", "</th", "ink>", None])
DELTAS = st.one_of(
    st.fixed_dictionaries({"content": TEXTS}, optional={"reasoning_content": TEXTS}),
    st.fixed_dictionaries({"reasoning": TEXTS}, optional={"reasoning_details": st.just([{"text": "a"}])}),
    st.none(),
)
CHUNKS = st.one_of(DELTAS.map(lambda delta: {"choices": [{"delta": delta}]}), st.just({"choices": []}))


def reply_to(chunks):
    decoder = ChatDecoder(resolve_profile("compatible:any"), Request([]))
    for chunk in [*chunks, {"choices": [{"finish_reason": "stop"}]}]:
        decoder.feed(chunk)
    return list(decoder.close())[-1]


@given(st.lists(st.tuples(CHUNKS, st.integers(1, 3)), max_size=8))
def test_joined_chunks_decode_alike_and_are_left_unchanged(runs):
    batch = [copy.deepcopy(chunk) for chunk, count in runs for _ in range(count)]
    before = copy.deepcopy(batch)
    assert reply_to(list(joined(batch))) == reply_to(copy.deepcopy(before))
    assert batch == before


def test_a_run_of_text_is_one_chunk():
    batch = [{"choices": [{"delta": {"content": text}}]} for text in "abc"]
    assert list(joined(batch)) == [{"choices": [{"delta": {"content": "abc"}}]}]


async def test_pieces_that_came_together_are_joined_and_precede_an_error():
    async def pieces():
        yield b"a"
        yield b"b"
        await more.wait()
        yield b"c"
        raise OSError

    more, stream = asyncio.Event(), read_ahead(pieces())
    assert await anext(stream) == b"ab"
    more.set()
    assert await anext(stream) == b"c"
    with pytest.raises(OSError):
        await anext(stream)
