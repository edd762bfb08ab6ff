"""llama.cpp's server and Ollama as users start them, with SmolLM2-135M. Both are on conda-forge.

That model shows that the requests work. It says nothing of accuracy.
"""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx2
import psutil
import pytest

import reread
from tests.carry.messages import assistant, result, user
from tests.helpers import run_cli

pytestmark = pytest.mark.engine

NOTE = "Marlow keeps the brass key under the blue mat. The gate opens at nine."
QUESTION = "Where is the key? Answer in one sentence."
# This model seldom stops by itself, and would repeat a list of passage numbers without end.
BRIEF = {"max_output": 48, "extra": {"stop": [".", " the "], "frequency_penalty": 2}}
# Ollama refuses tools unless the model's template mentions them.
TOOL_TEMPLATE = """{{ range .Tools }}Tool: {{ . }}
{{ end }}{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}{{ range .ToolCalls }}{"name": "{{ .Function.Name }}"}{{ end }}<|im_end|>
{{ end }}<|im_start|>assistant
"""


@contextmanager
def running(command, address, environment):
    # More threads only wait for each other on a busy machine.
    environment = {**os.environ, "LLAMA_ARG_THREADS": "1", **environment}
    server = psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        while not is_ready(address):
            assert server.poll() is None, f"{command[0]} stopped"
            time.sleep(0.1)
        yield environment
    finally:
        for process in [*server.children(recursive=True), server]:
            process.kill()
        server.wait()


def is_ready(address):
    with suppress(httpx2.TransportError):
        return httpx2.get(f"http://{address}/v1/models", trust_env=False).is_success
    return False


@pytest.fixture(scope="module", params=["llama-server", "ollama"])
def server(request, tmp_path_factory):
    """The settings that reach the running server."""
    if not (program := shutil.which(request.param)):
        pytest.skip(f"needs {request.param} on the PATH")
    weights = request.getfixturevalue("converted_model")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = f"127.0.0.1:{port}"
    settings = {"base_url": f"http://{address}/v1", "temperature": 0}
    if request.param == "llama-server":
        with running([program, "-m", weights, "--host", "127.0.0.1", "--port", str(port)], address, {}):
            yield {"model": f"llamacpp:{weights.name}", **settings}
        return
    home = tmp_path_factory.mktemp("ollama")
    private = {"HOME": str(home), "OLLAMA_MODELS": str(home), "OLLAMA_HOST": address, "OLLAMA_NO_CLOUD": "1"}
    with running([program, "serve"], address, private) as environment:
        for name, more in [("smol", ""), ("smol-tools", f'TEMPLATE """{TOOL_TEMPLATE}"""')]:
            (home / "Modelfile").write_text(f"FROM {weights}\nPARAMETER num_thread 1\n{more}")
            subprocess.run(
                [program, "create", name], cwd=home, env=environment, check=True, capture_output=True
            )
        yield {"model": "ollama:smol", **settings}


def test_ask_rereads_with_the_default_number_of_traces(server):
    answer = reread.ask(QUESTION, context=NOTE, **BRIEF, **server)
    assert answer.answer and len(answer.traces) > 1
    assert answer.calls[-1].stage == "reread" and not answer.calls[-1].usage.estimated


def test_a_sweep_reads_every_segment(server):
    context = "\n\n".join([*(f"Room {n} has {n + 2} chairs and one long table." for n in range(5)), NOTE])
    sweep = {"strategy": "sweep", "sweeps": 1, "segment_tokens": 80}
    answer = reread.ask(QUESTION, context=context, **sweep, **BRIEF, **server)
    assert answer.answer and answer.coverage.segments > 1 and not answer.coverage.failed


def test_an_agent_finishes_an_episode_that_carries_reasoning(server):
    def lookup(item: str) -> str:
        """Say where an item is."""
        return NOTE

    episode = [user(QUESTION), assistant("I should look it up.", "c1"), result("c1", NOTE)]
    settings = server | {"model": server["model"].replace("ollama:smol", "ollama:smol-tools")}
    finished = reread.Agent(tools=[lookup], messages=episode, **BRIEF, **settings).run()
    assert finished.answer and finished.reasoning_carried


def test_ollamas_tool_call_is_read(server):
    if not server["model"].startswith("ollama"):
        pytest.skip("only Ollama has a wire format of its own")
    # The model cannot call a tool by itself, so a schema makes it write the call.
    call = {"const": {"name": "lookup", "arguments": {"item": "key"}}}
    tools = [{"type": "function", "function": {"name": "lookup", "parameters": {"type": "object"}}}]
    settings = server | {"model": "ollama:smol-tools", "extra": {"format": call}, "strategy": "first-pass"}
    (made,) = reread.complete([user(QUESTION)], tools=tools, **settings).message["tool_calls"]
    assert made["id"] and made["function"] == {"name": "lookup", "arguments": '{"item":"key"}'}


def test_an_input_beyond_the_servers_window_is_refused_before_any_call(server):
    with pytest.raises(reread.InputError, match="8,192"):
        reread.ask(QUESTION, context=NOTE * 600, **server)


def test_a_prompt_that_was_underestimated_is_refused_and_never_cut(server):
    context = "1234567890" * 900  # This tokenizer takes a token for each digit, and most take one for three.
    with pytest.raises(reread.ModelError) as refusal:
        reread.ask(QUESTION, context=context, strategy="first-pass", **server)
    assert refusal.value.kind == "overflow"


def test_the_check_passes(server):
    flags = ["--model", server["model"], "--base-url", server["base_url"], "--temperature", 0]
    done = run_cli("check", *flags, "--max-output", 40, "--json")
    lines = {line["name"]: line["detail"] for line in json.loads(done.stdout)["checks"]}
    assert done.returncode == 0 and lines["window"] == "8,192 tokens, from the server.", done.stdout
