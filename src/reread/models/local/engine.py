"""Run llama.cpp in a child process, which keeps its log and its crashes away from ours."""

import asyncio
import json
import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import IO

import psutil

from reread.errors import InputError, ModelError, RereadError

_CHILD = Path(__file__).with_name("child.py")
_LOG_LINES = 8
_DLL_NOT_FOUND = 0xC0000135  # the exit status on Windows
_EXIT_SECONDS = 2  # A crash closes the engine's connections slightly before its process ends.
# By default a waiting thread spins for milliseconds, which starves the others on a busy machine.
_THREADING = {"GOMP_SPINCOUNT": "1000"}


@dataclass(frozen=True)
class EngineConfig:
    path: str
    name: str
    window: int
    slots: int
    cache_tokens: int
    threads: int
    template: str = ""  # The path of a chat template that replaces the model's own.
    budget_message: str = ""  # Older servers take this only when they start, not with a request.
    server: str = ""  # The path of an installed llama-server. If it is empty, the bundled engine runs.

    def grown_to(self, other: "EngineConfig") -> "EngineConfig":
        return replace(
            self,
            window=max(self.window, other.window),
            slots=max(self.slots, other.slots),
            cache_tokens=max(self.cache_tokens, other.cache_tokens),
        )


@dataclass(frozen=True)
class Engine:
    address: str
    key: str = field(repr=False)
    config: EngineConfig
    process: "subprocess.Popen[bytes]"
    log: IO[bytes]
    on_cpu: bool  # This is known only of the bundled engine.

    @property
    def base_url(self) -> str:
        return f"{self.address}/v1"

    async def crash(self, error: ModelError) -> RereadError | None:
        """If a call failed with `error` because the engine has stopped, return why it stopped."""
        if error.kind != "connection":
            return None
        try:
            status = await asyncio.to_thread(self.process.wait, _EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            return None
        return _failure(self.config, status, self.log)


@asynccontextmanager
async def start_engine(config: EngineConfig) -> AsyncIterator[Engine]:
    """The engine stops when the block ends. If this process dies, it stops because its stdin closes."""
    key = secrets.token_urlsafe(32)
    # These variables would override the address, the tools or the cache rules of an installed server.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_ARG_")}
    with tempfile.TemporaryFile() as log:
        # In a session of its own, Ctrl-C reaches only us, and calls end as interrupted rather than failed.
        child = subprocess.Popen(
            [sys.executable, "-P", str(_CHILD)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            bufsize=0,
            env={**_THREADING, **environment},
            start_new_session=True,
        )
        assert child.stdin and child.stdout
        with child:
            try:
                with suppress(BrokenPipeError):  # The child died at once, and its log says why.
                    child.stdin.write(json.dumps({**asdict(config), "key": key}).encode() + b"\n")
                if not (words := (await asyncio.to_thread(child.stdout.readline)).decode().split()):
                    raise _failure(config, await asyncio.to_thread(child.wait), log)
                yield Engine(words[0], key, config, child, log, "cpu" in words)
            finally:
                if config.server and child.poll() is None:
                    with suppress(psutil.Error):
                        for server in psutil.Process(child.pid).children(recursive=True):
                            server.kill()
                child.kill()


def _failure(config: EngineConfig, status: int, log: IO[bytes]) -> RereadError:
    log.seek(max(0, log.seek(0, os.SEEK_END) - 4000))
    lines = log.read().decode(errors="replace").strip().splitlines()
    tail = "\n".join(lines[-_LOG_LINES:])
    name = config.server or "llama.cpp"
    if any("error loading model" in line for line in lines):
        return InputError(
            f"{name} cannot load {config.path}. It is damaged, incomplete, or of a kind that this version "
            f"does not know: download it again, or upgrade {config.server or 'xllamacpp'}. "
            f"The log ends:\n{tail}"
        )
    if "libgomp" in tail:
        return InputError(f"{name} needs the OpenMP library. On Debian or Ubuntu: apt-get install libgomp1")
    if "DLL load failed" in tail or status == _DLL_NOT_FOUND:
        return InputError(
            f"{name} cannot load a library. It needs Microsoft's Visual C++ runtime (winget install "
            f"Microsoft.VCRedist.2015+.x64), and a GPU build needs its driver. The log ends:\n{tail}"
        )
    if status in (-9, 128 + 9):
        message = f"{name} was killed, most likely for lack of memory. Free some, or lower `window`."
        return ModelError(message, "server")
    return ModelError(f"{name} stopped with exit status {status}. The log ends:\n{tail}", "server")
