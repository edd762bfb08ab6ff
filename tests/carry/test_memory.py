"""Reasoning memory: its keys, what it restores, and both stores."""

import asyncio
import sqlite3
from contextlib import AsyncExitStack, closing

import pytest

from reread.carry.memory import ReasoningMemory, RequestMemory
from reread.carry.memory_keys import MemoryKeys
from reread.errors import InputError
from reread.models.protocol import Reply
from reread.storage.reasoning import Bounds, SqliteStore
from reread.storage.reasoning_redis import RedisStore
from tests.server.serving import redis_server

AMPLE = Bounds(3600, 1 << 30)
USER = {"role": "user", "content": "Go"}


def calling(arguments='{"a":1,"b":2.0}', identifier="c1", **fields):
    call = {"id": identifier, "type": "function", "function": {"name": "look", "arguments": arguments}}
    return {"role": "assistant", "tool_calls": [call], **fields}


def key(*messages):
    return MemoryKeys(["caller"], messages[:-1]).of_reply(messages[-1])


@pytest.mark.parametrize(
    "echo",
    [
        calling(content=None, refusal=None, annotations=[]),
        calling(content=[]),
        calling(content="\n"),
        calling(content="<think>Hm</think>\n"),
        calling(content=[{"type": "thinking", "thinking": "Hm"}]),
        calling('{ "b": 2, "a": 1 }', reasoning_content="Hm"),
        calling({"a": 1, "b": 2}),
    ],
)
def test_a_key_survives_reserialising(echo):
    as_parts = {"role": "user", "content": [{"type": "text", "text": "Go", "cache_control": {}}]}
    assert key(as_parts, echo) == key(USER, calling(content=""))
    assert MemoryKeys(["caller"], [USER, echo]).by_index == {1: key(USER, echo)}


def test_a_key_binds_all_that_is_visible():
    def picture(url):
        return {"role": "user", "content": [{"type": "text", "text": "Go"}, {"image_url": {"url": url}}]}

    keys = [
        key(USER, calling()),
        key(USER, calling(identifier="c2")),
        key(USER, calling('{"a":1,"b":2.5}')),
        key(USER, calling("{broken")),
        key(USER, calling(content="Now")),
        key({**USER, "role": "system"}, calling()),
        key({**USER, "content": "G"}, {**USER, "content": "o"}, calling()),
        key(picture("a"), calling()),
        key(picture("b"), calling()),
        MemoryKeys(["other"], [USER]).of_reply(calling()),
    ]
    assert len(set(keys)) == len(keys)


@pytest.fixture
async def memory(tmp_path):
    store = SqliteStore(tmp_path / "memory.db", AMPLE)
    store.timeout = 60
    yield ReasoningMemory(store)
    await store.aclose()


SIGNED = {"reasoning_content": "Ours", "thinking_blocks": [{"signature": "s"}]}


@pytest.mark.parametrize(
    ("given", "echoed", "sent"),
    [
        ({"reasoning_content": ""}, {}, {"reasoning_content": ""}),
        ({}, {}, {}),
        (SIGNED, {"reasoning_content": " "}, SIGNED),
        (SIGNED, {"reasoning_content": "Ours"}, SIGNED),
        (SIGNED, {"reasoning_content": "Theirs"}, {"reasoning_content": "Theirs"}),
        ({"content": "<think>Ours</think>Hi"}, {}, {"content": "<think>Ours</think>Hi"}),
    ],
)
async def test_what_is_restored(memory, given, echoed, sent):
    await RequestMemory(memory, ["caller"], [USER]).remember([Reply("Hi", fields=given)])
    bare = {"role": "assistant", "content": "Hi"}
    recall = RequestMemory(memory, ["caller"], [USER, bare | echoed])
    assert await recall.restore(0) == [USER, bare | sent]
    assert recall.missed == 0 and recall.messages[1] == bare | echoed


async def test_claudes_blocks_are_not_restored_before_a_gap(memory):
    await RequestMemory(memory, ["caller"], [USER]).remember([Reply("Hi", fields=SIGNED)])
    recall = RequestMemory(memory, ["caller"], [USER, Reply("Hi").message, calling()])
    assert "thinking_blocks" not in (await recall.restore(0))[1] and recall.missed == 1


async def test_a_look_alike_conversation_does_not_get_the_others_trace_block(memory):
    async def block():
        recall = RequestMemory(memory, ["caller"], [USER, Reply("Hi").message])
        await recall.restore(2)
        return recall.block

    await RequestMemory(memory, ["caller"], [USER]).remember([Reply("Hi")], {"block": "Traces"})
    assert await block() == {"block": "Traces"}
    await RequestMemory(memory, ["caller"], [USER]).remember([Reply("Hi")])
    assert await block() is None


async def test_a_store_that_hangs_is_waited_for_once():
    class Hanging:
        timeout, asked = 0.01, 0

        async def get(self, keys):
            self.asked += 1
            await asyncio.Event().wait()

    faults, store = [], Hanging()
    memory = ReasoningMemory(store, faults.append)
    assert [await memory.get([b"k"]) for _ in range(3)] == [[None]] * 3
    assert (store.asked, len(faults)) == (1, 3)


@pytest.fixture(params=["sqlite", "redis"])
async def open_store(request, tmp_path):
    async with AsyncExitStack() as stack:
        url = request.param == "redis" and stack.enter_context(redis_server(tmp_path))[0]

        def opened(bounds):
            store = RedisStore(url, bounds) if url else SqliteStore(tmp_path / "memory.db", bounds)
            stack.push_async_callback(store.aclose)
            return store

        yield opened


async def test_a_write_waits_for_a_lock_without_stalling_the_loop(tmp_path):
    store = SqliteStore(tmp_path / "memory.db", AMPLE)
    with closing(sqlite3.connect(tmp_path / "memory.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        writing = asyncio.create_task(store.put([(b"key", b"value")]))
        await asyncio.sleep(0)
        assert await store.get([b"key"]) == [None] and not writing.done()
    await writing
    assert await store.get([b"key"]) == [b"value"]
    await store.aclose()


async def test_small_writes_do_not_grow_the_log_without_end(tmp_path):
    store = SqliteStore(tmp_path / "memory.db", AMPLE)
    for number in range(1500):
        await store.put([(b"%d" % number, b"value")])
    assert (tmp_path / "memory.db-wal").stat().st_size < 8 << 20
    await store.aclose()


async def test_a_second_value_puts_a_key_in_doubt_for_good(open_store):
    one, other = open_store(AMPLE), open_store(AMPLE)
    await one.put([(b"same", b"1"), (b"differs", b"1")])
    await other.put([(b"same", b"1"), (b"differs", b"2")])
    await one.put([(b"differs", b"1")])
    assert await other.get([b"same", b"differs", b"unknown"]) == [b"1", b"", None]


async def test_many_keys_come_back_in_order(open_store):
    store, keys = open_store(AMPLE), [b"%d" % number for number in range(1200)]
    await store.put([(each, each) for each in keys[::7]])
    assert await store.get(keys) == [None if number % 7 else each for number, each in enumerate(keys)]


async def test_entries_expire(open_store):
    await open_store(Bounds(0.001, 1 << 30)).put([(b"old", b"1")])
    await asyncio.sleep(0.02)
    store = open_store(AMPLE)
    assert await store.get([b"old"]) == [None]
    await store.put([(b"old", b"2")])
    assert await store.get([b"old"]) == [b"2"]


async def test_the_oldest_entries_make_room(open_store):
    store, keys = open_store(Bounds(3600, 200_000)), [b"%d" % number for number in range(60)]
    for each in keys:
        await store.put([(each, b"x" * 10_000)])
    await store.put([(b"huge", b"x" * 200_000)])
    kept = [each for each, value in zip(keys, await store.get(keys), strict=True) if value]
    assert 10 <= len(kept) <= 20 and kept == keys[-len(kept) :]


async def test_the_file_is_private_and_a_newer_one_is_refused(tmp_path):
    path = tmp_path / "memory.db"
    await SqliteStore(path, AMPLE).aclose()
    assert path.stat().st_mode & 0o077 == 0
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="format version 99"):
        SqliteStore(path, AMPLE)
