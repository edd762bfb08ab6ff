"""A llama-server on the PATH. The stand-in takes its command line and runs the bundled library."""

import json
import math
import os
import subprocess
import sys

import httpx2
import psutil
import pytest

from reread.errors import InputError
from reread.models.call import call
from reread.models.connect import open_model
from reread.models.local import installed
from reread.models.local.engine import EngineConfig
from reread.models.options import ModelOptions
from tests.models.local.test_engine import HOLD_AN_ENGINE, asking, ends

STAND_IN = """
import json, os, sys, threading
import xllamacpp

json.dump({"pid": os.getpid(), "argv": sys.argv, "env": list(os.environ)}, open(sys.argv[0] + ".json", "w"))
option = dict(zip(sys.argv, sys.argv[1:]))
params = xllamacpp.CommonParams()
params.model.path, params.n_ctx, params.warmup = option["--model"], int(option["--ctx-size"]), False
params.hostnames, params.port = [option["--host"]], int(option["--port"])
params.api_keys = os.environ.get("LLAMA_API_KEY", "").split()
params.cpuparams.n_threads = params.cpuparams_batch.n_threads = 1
server = xllamacpp.Server(params)
threading.Event().wait()
"""
CONFIG = EngineConfig("m.gguf", "m", window=512, slots=1, cache_tokens=512, threads=1)


@pytest.fixture
def server(tmp_path, monkeypatch):
    path = tmp_path / "llama-server"
    path.write_text(f"#!{sys.executable}{STAND_IN}")
    path.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    return path


def started(server):
    record = json.loads(server.with_suffix(".json").read_text())
    return psutil.Process(record["pid"]), record


@pytest.mark.parametrize(
    ("bundled", "seconds", "wins"),
    [(2, 1, True), (2, 3, False), (2, math.inf, False), (2, None, False), (None, 3, True)],
)
async def test_the_faster_engine_is_chosen_and_timed_only_once(server, monkeypatch, bundled, seconds, wins):
    trials, warnings = [], []

    async def trial(config, limit=None):
        trials.append(config.server)
        return seconds if config.server else bundled

    monkeypatch.setattr(installed, "_trial_seconds", trial)
    for _ in range(2):
        assert (await installed.choose_server(CONFIG, warnings.append)).server == (
            str(server) if wins else ""
        )
    assert (trials, len(warnings)) == (["", str(server)], 1)

    os.utime(server, (0, 0))  # An upgrade changes the file's time.
    await installed.choose_server(CONFIG, warnings.append)
    assert len(trials) == 4


async def test_a_file_that_neither_engine_loads_settles_nothing(server, monkeypatch):
    tried = []

    def start(config):
        tried.append(config.server)
        raise InputError("It is damaged.")

    monkeypatch.setattr(installed, "start_engine", start)
    for _ in range(2):
        assert await installed.choose_server(CONFIG, pytest.fail) == CONFIG
    assert tried == ["", str(server)] * 2


async def test_the_users_choice_needs_no_trial(server, monkeypatch):
    for value, expected in [("bundled", ""), (str(server), str(server))]:
        monkeypatch.setenv("REREAD_LLAMA_SERVER", value)
        assert (await installed.choose_server(CONFIG, pytest.fail)).server == expected
    monkeypatch.setenv("REREAD_LLAMA_SERVER", str(server.with_name("absent")))
    with pytest.raises(InputError, match="REREAD_LLAMA_SERVER must be"):
        await installed.choose_server(CONFIG, pytest.fail)


@pytest.mark.engine
async def test_a_server_that_cannot_start_leaves_the_bundled_engine(local_model, server, monkeypatch):
    server.write_text("#!/bin/sh\necho 'invalid argument: --kv-unified'; exit 1")
    monkeypatch.delenv("REREAD_LLAMA_SERVER")
    warnings = []
    async with open_model(local_model, ModelOptions(window=512), notify=warnings.append) as model:
        [reply] = await call(model, asking("Hello", max_output=1))
    assert reply.usage.output == 1 and "could not run this model" in warnings[0]


@pytest.mark.engine
async def test_an_installed_server_is_private_and_stops(local_model, server, monkeypatch):
    monkeypatch.setenv("REREAD_LLAMA_SERVER", str(server))
    monkeypatch.setenv("LLAMA_ARG_CACHE_REUSE", "256")
    async with open_model(local_model, ModelOptions(window=512)) as model:
        [reply] = await call(model, asking("Hello", max_output=1))
        process, record = started(server)
        assert reply.usage.output == 1
        assert model.key not in str(record["argv"]) and "LLAMA_ARG_CACHE_REUSE" not in record["env"]
        assert {socket.laddr.ip for socket in process.net_connections()} == {"127.0.0.1"}
        async with httpx2.AsyncClient(trust_env=False, timeout=60) as keyless:
            assert (await keyless.post(f"{model.profile.base_url}/chat/completions")).status_code == 401
    assert ends(process)


@pytest.mark.engine
def test_an_installed_server_does_not_outlive_a_killed_parent(local_model, server, monkeypatch):
    monkeypatch.setenv("REREAD_LLAMA_SERVER", str(server))
    with subprocess.Popen([sys.executable, "-c", HOLD_AN_ENGINE, local_model], stdout=subprocess.PIPE) as job:
        try:
            assert job.stdout.readline() == b"ready\n"
            process, _ = started(server)
        finally:
            job.kill()
    assert ends(process)
