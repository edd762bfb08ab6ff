"""Choose between the bundled llama.cpp and a llama-server that the user has installed.

An installed server may use a GPU or newer CPU instructions, but a generic build can be ten times slower
than the bundled one. So the two are timed once for each model, and the result is cached.
"""

import asyncio
import math
import os
import shutil
import time
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import httpx2

from reread.errors import InputError, RereadError
from reread.models.local.engine import EngineConfig, start_engine
from reread.models.options import Notify
from reread.support.files import home
from reread.support.json_text import digest

SERVER_VARIABLE = "REREAD_LLAMA_SERVER"
_BUNDLED = "bundled"
_TRIAL_WINDOW = 512
_TRIAL_PROMPT = "one two three four five six seven eight " * 8
_TRIAL_OUTPUT = 8
_START_SECONDS = 120  # An installed server has this long to load a model that was just read.


async def choose_server(config: EngineConfig, notify: Notify) -> EngineConfig:
    chosen = os.environ.get(SERVER_VARIABLE)
    if chosen == _BUNDLED:
        return config
    server = shutil.which(chosen or "llama-server")
    if chosen and not server:
        raise InputError(f"{SERVER_VARIABLE} must be the path of llama-server, or {_BUNDLED}, not {chosen}.")
    if server and (chosen or await _is_faster(server, config, notify)):
        return replace(config, server=server)
    return config


async def _is_faster(server: str, config: EngineConfig, notify: Notify) -> bool:
    program = Path(server).resolve()
    key = digest([str(program), program.stat().st_mtime_ns, version("xllamacpp"), config.path])
    # The result is cached as the suffix of an empty file.
    faster, slower = (home() / "models" / f"{key}.{result}" for result in ("installed", _BUNDLED))
    if os.path.exists(faster) or os.path.exists(slower):  # noqa: PTH110 - Path.exists raises if it is denied
        return faster.exists()

    trial = replace(config, window=_TRIAL_WINDOW, cache_tokens=_TRIAL_WINDOW, slots=1)
    bundled = await _trial_seconds(trial)
    installed = await _trial_seconds(replace(trial, server=server), limit=bundled)
    if bundled is None and installed is None:
        return False  # Nothing is cached, and the bundled engine reports the cause when it starts.
    if bundled is None or installed is None:
        wins = bundled is None
        reason = "can run this model, unlike" if wins else "could not run this model, unlike"
    else:
        wins = installed < bundled
        reason = "is faster than" if wins else "is slower than"
    notify(
        f"{server} {reason} the bundled llama.cpp, so {'it' if wins else 'the bundled one'} will be used. "
        f"To choose for yourself, set {SERVER_VARIABLE} to its path or to {_BUNDLED}."
    )
    with suppress(OSError):  # Without the cache, the next run only repeats the trial.
        faster.parent.mkdir(parents=True, exist_ok=True)
        (faster if wins else slower).touch()
    return wins


async def _trial_seconds(config: EngineConfig, limit: float | None = None) -> float | None:
    """Time one short completion. The result is None if it fails, and infinite if it passes `limit`."""
    body = {"prompt": _TRIAL_PROMPT, "n_predict": _TRIAL_OUTPUT, "ignore_eos": True, "cache_prompt": False}
    deadline = _START_SECONDS + 2 * (limit or _START_SECONDS) if config.server else None
    try:
        async with (
            asyncio.timeout(deadline),
            start_engine(config) as engine,
            httpx2.AsyncClient(timeout=None, trust_env=False) as client,
        ):
            url = f"{engine.address}/completion"
            client.headers["authorization"] = f"Bearer {engine.key}"
            # The first request pays for reading the weights from disk and for compiling GPU kernels.
            await client.post(url, json={"prompt": "one", "n_predict": 1})
            start = time.perf_counter()
            (await client.post(url, json=body, timeout=limit)).raise_for_status()
            return time.perf_counter() - start
    except httpx2.TimeoutException:
        return math.inf
    except (RereadError, TimeoutError, httpx2.HTTPError):
        return None
