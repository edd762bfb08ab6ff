"""A user's folder, documents and scripted model. Only reread's public surface is used here.

This module does not import pytest, so that `record.py` can write the samples with any version.
"""

import io
import json
import os
import re
import runpy
import sys
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import TemporaryDirectory
from unittest import mock

from starlette.testclient import TestClient

import reread
from tests.provider import FAMILIES, Call, Provider, Turn

HERE = Path(__file__).parent

DEEPSEEK = "deepseek:deepseek-v4-pro"  # one sample a request
VLLM = "vllm:Qwen/Qwen3-32B"  # all samples in one request, so their order is fixed

NOTES = "Ann gave the key to Bo.\nBo hid it in the shed."
KEY, PLACE, GIVER = QUESTIONS = ["Who has the key?", "Where is the key?", "Who gave the key?"]
FILES = {
    "notes.txt": f"{NOTES}\n",
    "more.md": "# Later\n\nCy took the lamp.\n",
    "stock.txt": "nuts are 7.\nbolts are 140.\npins are 12.\n",
    "qa.csv": f"question,answer,document\n{KEY},Bo,notes.txt\n{PLACE},shed,notes.txt\n",
}
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": NOTES},
    {"role": "assistant", "content": "Noted.", "reasoning_content": "I will remember it."},
    {"role": "user", "content": KEY},
]
TOOLS = [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}]


def look(room: str = "hall") -> str:
    """Say what is in a room.

    Args:
        room: The room's name.
    """
    return f"The {room} has a hook."


def question_in(request):
    return max(QUESTIONS, key=request.text.rfind)


def is_reread(request):
    return "[Trace 1]" in request.text


def stock_in(request):
    """The counts in the passage that `track` asks about, each with its statement's number."""
    passage = request.text.rpartition("<passage>")[2].partition("</passage>")[0]
    return re.findall(r"\[#(\d+)\] (\w+) are (\d+)", passage)


def script(mark="Thought"):
    """A model whose reasoning starts with `mark`, and whose replies do not depend on timing."""

    def reply(request, sample):
        if "</passage>" in request.text:
            updates = [
                {"at": int(at), "op": "set", "key": key, "value": int(count)}
                for at, key, count in stock_in(request)
            ]
            return Turn(json.dumps({"updates": updates}))
        number = f" {sample}" if request.body.get("n", 1) > 1 else ""
        reasoning = f"{mark}{number}{' again' * is_reread(request)} on: {question_in(request)}"
        if request.body.get("tools") and request.messages[-1].get("role") == "user":
            call = Call("look", {"room": "shed"}, id=f"call_{len(request.messages)}")
            return Turn(reasoning=reasoning, calls=[call])
        return Turn("Bo" if is_reread(request) else "Ann", reasoning)

    return reply


@contextmanager
def workspace():
    """Enter a new folder that holds `FILES`, and yield the provider that every model name leads to.

    The addresses are in the profiles file, because a `--base-url` would put the port into a job's identity.
    """
    with TemporaryDirectory() as folder, chdir(folder), Provider(script()) as provider:
        home = Path(folder, "home")
        home.mkdir()
        for name, text in FILES.items():
            Path(name).write_text(text)
        tables = (f'[{name}]\nbase_url = "{provider.url(name)}"\n' for name in FAMILIES)
        (home / "profiles.toml").write_text("[all]\nbackoff = 0.001\n" + "".join(tables))
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("REREAD_") and not name.endswith("_API_KEY")
        }
        environment |= {f"{name.upper()}_API_KEY": "test-key" for name in (*FAMILIES, "dashscope")}
        environment |= {"REREAD_HOME": str(home), "REREAD_MODEL": DEEPSEEK}
        with mock.patch.dict(os.environ, environment, clear=True):
            yield provider


def command(*words, status=0):
    """Run `python -m reread` in this process, which is far quicker than starting another."""
    stdout, stderr, stdin = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(3))
    with (
        mock.patch.multiple(sys, argv=["reread", *map(str, words)], stdin=stdin),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
    ):
        try:
            runpy.run_module("reread", run_name="__main__")
            code = 0
        except SystemExit as stop:
            code = stop.code or 0
    done = CompletedProcess(words, code, *(out.buffer.getvalue().decode() for out in (stdout, stderr)))
    assert code == status, done
    return done


def command_json(*words, status=0):
    return json.loads(command(*words, "--json", status=status).stdout)


def proxy(**settings):
    """A context manager for a client of `reread.Proxy`."""
    return TestClient(reread.Proxy(**settings), "http://localhost", client=("127.0.0.1", 50000))


def post(client, messages, **fields):
    response = client.post("/v1/chat/completions", json={"model": "any", "messages": messages, **fields})
    assert response.status_code == 200, response.text
    return response if fields.get("stream") else response.json()


def with_tool_result(messages, response):
    """The next request of a client that strips reasoning."""
    calls = response["choices"][0]["message"]["tool_calls"]
    return [
        *messages,
        {"role": "assistant", "content": None, "tool_calls": calls},
        {"role": "tool", "tool_call_id": calls[0]["id"], "content": look("shed")},
    ]
