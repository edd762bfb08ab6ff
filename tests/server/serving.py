"""A proxy on a real loopback port, and what a client does with one."""

import asyncio
import json
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import httpx2
import openai
import pytest
import uvicorn
from prometheus_client.parser import text_string_to_metric_families

from tests.provider import Call, Turn

TOOLS = [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}]
DOCUMENT = "The keeper noted a ship. " * 400
LONG = [{"role": "user", "content": f"{DOCUMENT}\n\nWho keeps the light?"}]
SHORT = [{"role": "user", "content": "Hello"}]

# uvicorn sleeps for a tenth of a second twice as it stops, which is longer than most of these tests take.
uvicorn.server.asyncio = SimpleNamespace(
    **{**vars(asyncio), "sleep": lambda delay: asyncio.sleep(delay / 20)}
)


class Client:
    def __init__(self, root):
        self.root = root
        self.http = httpx2.Client(base_url=root, trust_env=False, timeout=60, verify=False)

    def sdk(self, key="any"):
        return openai.OpenAI(base_url=f"{self.root}/v1", api_key=key, max_retries=0, http_client=self.http)

    def post(self, messages=SHORT, headers=None, **fields):
        body = {"model": "any", "messages": messages, **fields}
        return self.http.post("/v1/chat/completions", json=body, headers=headers)

    def ask(self, messages=SHORT, **fields):
        response = self.post(messages, **fields)
        assert response.status_code == 200, response.text
        return response.json()

    def stream(self, messages=SHORT, **fields):
        """A context manager for the open response."""
        body = {"model": "any", "messages": messages, "stream": True, **fields}
        return self.http.stream("POST", "/v1/chat/completions", json=body)

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


@contextmanager
def listening(app):
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=5))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = Client(f"http://127.0.0.1:{listener.getsockname()[1]}")
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            yield client
        finally:
            client.http.close()
            eventually(lambda: server.started or not thread.is_alive())
            server.should_exit = True
            thread.join(60)


def eventually(condition):
    give_up = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < give_up, "waited in vain"
        time.sleep(0.01)


def chunks_of(response):
    lines = response.text.splitlines()
    return [json.loads(line[6:]) for line in lines if line.startswith("data: ") and line != "data: [DONE]"]


def joined(chunks, key="content", index=0):
    choices = (choice for chunk in chunks for choice in chunk.get("choices", ()))
    return "".join(choice["delta"].get(key) or "" for choice in choices if choice["index"] == index)


def finishes(chunks):
    return [
        c["finish_reason"] for chunk in chunks for c in chunk.get("choices", ()) if c.get("finish_reason")
    ]


def step(reasoning, name="c1"):
    return Turn(reasoning=reasoning, calls=[Call("look", {"a": 1, "b": 2.0}, name)])


def stripped(message):
    """An assistant message as a careless client sends it back, with its tool results."""
    calls = [
        {"id": c["id"], "type": "function", "function": {k: c["function"][k] for k in ("name", "arguments")}}
        for c in message.get("tool_calls") or ()
    ]
    bare = {"role": "assistant", "content": message["content"], **({"tool_calls": calls} if calls else {})}
    return [bare, *({"role": "tool", "tool_call_id": call["id"], "content": "seen"} for call in calls)]


def message_of(reply):
    return reply["choices"][0]["message"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def redis_server(folder, port=None):
    """Yields the URL and the process of a Redis that keeps nothing on disk."""
    if not shutil.which("redis-server"):
        pytest.skip("needs redis-server, such as Debian's")
    port = port or free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any("Ready to accept" in line for line in process.stdout), "redis-server did not start"
            yield f"redis://127.0.0.1:{port}/0", process
        finally:
            process.kill()
