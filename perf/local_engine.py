"""Time the bundled engine on a prompt of 3,000 tokens, beside other settings and other engines.

Run as `python -m perf.local_engine [--settings] [--server PATH] [--ollama PATH] [--model NAME]`. Each engine
gets the same weights, threads and prompt, and times itself. Everything stays on loopback.
"""

import argparse
import asyncio
import multiprocessing
import os
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import httpx2

from perf.processes import free_port, running
from reread.models.local import machine
from reread.models.local.defaults import DEFAULT
from reread.models.local.engine import EngineConfig, start_engine
from reread.models.local.sources import locate

PROMPT_CHARS, OUTPUT_TOKENS, WINDOW = 12_000, 64, 4096
BATCHES = {f"batches of {size:,}": size for size in (128, 2048)}
SETTINGS = ("no flash attention", *BATCHES, "n-gram speculation")


def prompt():
    """The reply quotes the text, as a small model's thinking does, which favours speculation."""
    pages = (Path(f"docs/{name}.md").read_text() for name in ("asking", "citations", "search"))
    text = "".join(pages)[:PROMPT_CHARS]
    return f"{text}\n\nQuestion: What happens to an answer that fails a check?\nAnswer: The manual says"


def completion():
    return {"prompt": prompt(), "n_predict": OUTPUT_TOKENS, "ignore_eos": True, "temperature": 0}


def speeds(reply):
    timings = reply["timings"]
    return timings["prompt_n"], timings["prompt_per_second"], timings["predicted_per_second"]


def post(url, body, key="none"):
    headers = {"authorization": f"Bearer {key}"}
    return (
        httpx2.post(url, json=body, headers=headers, timeout=None, trust_env=False).raise_for_status().json()
    )


async def as_reread_runs_it(config):
    async with start_engine(config) as engine:
        url = f"{engine.address}/completion"
        post(url, {"prompt": "one", "n_predict": 1}, engine.key)  # This reads the weights from disk.
        return speeds(post(url, completion(), engine.key))


def with_setting(config, setting):
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path, params.n_ctx, params.n_parallel = config.path, WINDOW, 1
    params.hostnames, params.port, params.verbosity = ["127.0.0.1"], 0, 1
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = config.threads
    if setting == "no flash attention":
        params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    elif setting == "n-gram speculation":
        params.speculative.types = [xllamacpp.common_speculative_type.COMMON_SPECULATIVE_TYPE_NGRAM_SIMPLE]
    else:
        params.n_ubatch = BATCHES[setting]
    server = xllamacpp.Server(params)
    return speeds(post(f"{server.listening_address}/completion", completion()))


def through_ollama(program, config):
    port = free_port()
    with tempfile.TemporaryDirectory() as home:
        private = {"HOME": home, "OLLAMA_MODELS": home, "OLLAMA_NO_CLOUD": "1"}
        private["OLLAMA_HOST"] = address = f"127.0.0.1:{port}"
        Path(home, "Modelfile").write_text(f"FROM {config.path}\n")
        with running([program, "serve"], port, "/", private):
            environment = {**os.environ, **private}
            subprocess.run(
                [program, "create", "m"], cwd=home, env=environment, check=True, capture_output=True
            )
            options = {"num_ctx": WINDOW, "num_thread": config.threads, "num_predict": OUTPUT_TOKENS}
            body = {"model": "m", "raw": True, "stream": False, "options": options | {"temperature": 0}}
            post(f"http://{address}/api/generate", body | {"prompt": "one"})
            reply = post(f"http://{address}/api/generate", body | {"prompt": prompt(), "keep_alive": 0})
    read, written = reply["prompt_eval_count"], reply["eval_count"]
    return read, 1e9 * read / reply["prompt_eval_duration"], 1e9 * written / reply["eval_duration"]


def candidates(given):
    config = EngineConfig(str(locate(given.model).fetch()), "m", WINDOW, 1, WINDOW, machine.cores())
    yield "bundled", asyncio.run(as_reread_runs_it(config))
    if given.ollama:
        yield "Ollama", through_ollama(given.ollama, config)
    if given.server:
        yield "llama-server", asyncio.run(as_reread_runs_it(replace(config, server=given.server)))
    for setting in SETTINGS if given.settings else ():
        with multiprocessing.Pool(1) as process:  # An engine ends only with its process.
            yield setting, process.apply(with_setting, (config, setting))


def main():
    parser = argparse.ArgumentParser(prog="python -m perf.local_engine", description=__doc__)
    parser.add_argument("--settings", action="store_true", help="Also try other settings of our engine.")
    parser.add_argument("--server", metavar="PATH", help="Also time this llama-server.")
    parser.add_argument("--ollama", metavar="PATH", help="Also time this ollama.")
    parser.add_argument("--model", default=DEFAULT, help="What follows local: in a model's name.")
    print(f"{'tokens a second':20}{'prompt':>8}{'reads':>8}{'writes':>8}  reading ÷ bundled")
    bundled = None
    for name, (tokens, reads, writes) in candidates(parser.parse_args()):
        bundled = bundled or reads
        print(f"{name:20}{tokens:8,}{reads:8.1f}{writes:8.1f}  {reads / bundled:.2f}", flush=True)


if __name__ == "__main__":
    main()
