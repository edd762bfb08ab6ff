"""The engine's process. It reads its settings from stdin, and writes its address to stdout when it is ready.

The word `cpu` follows the address if the bundled llama.cpp has found no GPU.

It runs either the bundled llama.cpp or an installed llama-server, with the same settings:
- All slots share one cache, so the samples of a request hold their prompt once.
- The cache is never shifted. A shift would drop part of the document, or reuse a reading of the document
  that was computed without the traces before it.
- Old prompts are not kept in a second cache, which by default takes 8 GB that was never planned for.
- N-gram speculation stays off. Its gain was within the noise, and llama.cpp reports false `logprobs` for the
  tokens that it guesses.
"""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import IO, Any

_HOST = "127.0.0.1"


def main() -> None:
    settings = json.loads(sys.stdin.readline())
    to_parent = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever llama.cpp prints belongs in the log.
    run = _run_installed if settings["server"] else _run_bundled
    run(settings, to_parent)


def _run_bundled(settings: dict[str, Any], to_parent: IO[str]) -> None:
    watcher = _exit_with_parent(lambda: None)

    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = settings["path"]
    params.model_alias = {settings["name"]}
    if settings["template"]:
        params.chat_template = Path(settings["template"]).read_text("utf-8")
    params.hostnames, params.port = [_HOST], 0
    params.api_keys = [settings["key"]]
    params.ui = params.endpoint_slots = False
    params.kv_unified = True
    params.n_ctx = settings["cache_tokens"]
    params.kv_unified_per_slot = settings["window"]
    params.n_parallel = settings["slots"]
    params.ctx_shift = False
    params.n_cache_reuse = params.cache_ram_mib = 0
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = settings["threads"]
    params.warmup = False
    params.verbosity = 2  # This level logs warnings and errors.
    try:
        server = xllamacpp.Server(params)
    except RuntimeError:  # The error has no details, and its traceback would bury the log that has them.
        sys.exit(1)
    on_cpu = all(device["name"] in ("CPU", "BLAS") for device in xllamacpp.get_device_info())
    print(server.listening_address, "cpu" * on_cpu, file=to_parent, flush=True)
    watcher.join()


def _run_installed(settings: dict[str, Any], to_parent: IO[str]) -> None:
    options = {
        "--model": settings["path"],
        "--alias": settings["name"],
        "--chat-template-file": settings["template"],
        "--reasoning-budget-message": settings["budget_message"],
        "--host": _HOST,
        "--port": 0,
        "--ctx-size": settings["cache_tokens"],
        "--parallel": settings["slots"],
        "--cache-reuse": 0,
        "--cache-ram": 0,
        "--threads": settings["threads"],
    }
    switches = ["--jinja", "--kv-unified", "--no-context-shift", "--no-webui", "--no-slots", "--no-warmup"]
    arguments = [str(word) for option in options.items() if option[1] != "" for word in option]
    try:
        server = subprocess.Popen(
            [settings["server"], *switches, *arguments],
            stdin=subprocess.DEVNULL,
            # Other users can read a command line, but not an environment.
            env={**os.environ, "LLAMA_API_KEY": settings["key"]},
        )
    except OSError as error:
        sys.exit(str(error))
    _exit_with_parent(server.kill)
    while server.poll() is None:
        if port := _port_when_ready(server.pid):
            print(f"http://{_HOST}:{port}", file=to_parent, flush=True)
            break
        time.sleep(0.1)
    status = server.wait()
    os._exit(128 - status if status < 0 else status)  # A shell reports a signal in the same way.


def _port_when_ready(pid: int) -> int | None:
    """The server chooses a free port. Its sockets show which, whatever the wording of its log."""
    import psutil

    with suppress(psutil.Error, OSError, HTTPException):
        server = psutil.Process(pid)
        for process in (server, *server.children(recursive=True)):
            for socket in process.net_connections("tcp"):
                if socket.status == psutil.CONN_LISTEN:
                    with closing(HTTPConnection(_HOST, socket.laddr.port, timeout=5)) as connection:
                        connection.request("GET", "/health")
                        if connection.getresponse().status == 200:
                            return socket.laddr.port
    return None


def _exit_with_parent(clean_up: Callable[[], None]) -> threading.Thread:
    def watch() -> None:
        while os.read(0, 1):
            pass
        clean_up()
        os._exit(0)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    return watcher


if __name__ == "__main__":
    main()
