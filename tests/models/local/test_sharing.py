"""Several jobs on one engine. The scripted provider stands in for the engine's process."""

from contextlib import aclosing, asynccontextmanager

import pytest

from reread.errors import ModelError
from reread.models.call import call
from reread.models.local import machine, model
from reread.models.local.engine import Engine
from reread.models.options import EngineRequirements, ModelOptions
from reread.models.pool import ModelPool
from reread.models.protocol import Request
from tests.models.local.toys import gguf_bytes

HELLO = Request([{"role": "user", "content": "Hello"}])
LARGEST_THAT_STARTS = 32_768


@pytest.fixture
async def open_for(provider, tmp_path, monkeypatch):
    @asynccontextmanager
    async def start(config):
        if config.window > LARGEST_THAT_STARTS:
            raise ModelError("llama.cpp was killed.", "server")
        yield Engine(provider.url("llamacpp").removesuffix("/v1"), "key", config, None, None, True)

    async def opened(prompt_tokens, window):
        gguf_bytes(tmp_path, window)
        requirements = EngineRequirements(prompt_tokens)
        return (await pool.open(f"local:{tmp_path / 'toy.gguf'}", ModelOptions(), requirements, print)).bare

    monkeypatch.setenv("REREAD_LLAMA_SERVER", "bundled")
    monkeypatch.setattr(model, "start_engine", start)
    monkeypatch.setattr(machine, "free_memory", lambda: 16 << 30)
    async with aclosing(ModelPool()) as pool:
        yield opened


async def test_a_job_keeps_its_limits_when_a_longer_one_starts(provider, open_for):
    short, long = await open_for(100, window=8192), await open_for(7800, window=8192)
    assert (short.profile.traces, long.profile.traces) == (5, 1)
    await call(short, HELLO)
    await call(long, HELLO)
    assert [request.body["max_tokens"] for request in provider.requests] == [1024, 98]


async def test_a_size_that_fails_to_start_is_not_kept(open_for):
    short = await open_for(100, window=65_536)
    with pytest.raises(ModelError, match="killed"):
        await open_for(40_000, window=65_536)
    assert (await call(short, HELLO))[0].answer
