"""Reasoning memory in Redis, which several proxies can share."""

from collections.abc import Sequence
from typing import Any

from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import RedisError

from reread.errors import InputError
from reread.storage.reasoning import EXPIRED_PER_WRITE, Bounds, Entries, StoreError

# The format version is in every name, so proxies of different versions leave each other's entries alone.
_PREFIX = b"reread:memory:1:"
_CONNECTIONS = 16

# Redis runs this script atomically. The index lists `size:key` by expiry, and the total sums those sizes.
_PUT = """
local index, total, key = KEYS[1], KEYS[2], KEYS[3]
local value, lifetime = ARGV[1], tonumber(ARGV[2])
local most, expired_per_write = tonumber(ARGV[3]), tonumber(ARGV[4])
local clock = redis.call('TIME')
local now = clock[1] * 1000 + clock[2] / 1000
local known = redis.call('GET', key)
if (known and known ~= value) or #value >= most / 2 then value = '' end
redis.call('SET', key, value, 'PX', lifetime)
local size = #value + 300  -- Redis's own overhead
local added = redis.call('ZADD', index, now + lifetime, size .. ':' .. key)
local used = redis.call('INCRBY', total, added * size)
for step = 1, math.huge do
    local oldest = redis.call('ZRANGE', index, 0, 0, 'WITHSCORES')
    if not oldest[1] then redis.call('DEL', total) break end
    local expired = tonumber(oldest[2]) <= now
    if used <= most and (not expired or step > expired_per_write) then break end
    local old_size, old_key = string.match(oldest[1], '^(%d+):(.*)$')
    redis.call('ZREM', index, oldest[1])
    if not expired then redis.call('DEL', old_key) end
    used = redis.call('DECRBY', total, old_size)
end
redis.call('PEXPIRE', index, lifetime)
redis.call('PEXPIRE', total, lifetime)
"""


class RedisStore:
    """This store connects on first use, so that a proxy can start and serve while Redis is down."""

    timeout = 0.5

    def __init__(self, url: str, bounds: Bounds) -> None:
        try:
            # One immediate retry replaces a connection that Redis closed while it was idle.
            pool = BlockingConnectionPool.from_url(
                url, max_connections=_CONNECTIONS, retry=Retry(NoBackoff(), 1)
            )
        except (ValueError, TypeError):
            raise InputError("The Redis URL is not valid. It looks like redis://HOST:6379/0.") from None
        self._redis: Any = Redis.from_pool(pool)
        self._put = self._redis.register_script(_PUT)
        self._limits = (max(1, int(bounds.seconds * 1000)), bounds.size, EXPIRED_PER_WRITE)

    async def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        try:
            return list(await self._redis.mget([_name(key) for key in keys]))
        except (RedisError, OSError) as error:
            raise StoreError(type(error).__name__) from error

    async def put(self, entries: Entries) -> None:
        try:
            for key, value in entries:
                await self._put([_PREFIX + b"index", _PREFIX + b"total", _name(key)], [value, *self._limits])
        except (RedisError, OSError) as error:
            raise StoreError(type(error).__name__) from error

    async def aclose(self) -> None:
        await self._redis.aclose()


def _name(key: bytes) -> bytes:
    return _PREFIX + key.hex().encode()
