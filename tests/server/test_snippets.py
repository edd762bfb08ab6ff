"""Each client's snippet in docs/serving.md and docs/mcp.md works against a real server.

The SDKs' snippets always run. For the others, set CLIENT_COMMANDS to a folder that holds `claude`, `codex`,
`llm` or `inspect`, as .ci/run does for the first two. Each runs in an empty home, with telemetry off and no
way past this machine.
"""

import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import ROOT
from tests.provider import DEFAULT, Call, Provider, Turn, anthropic_rules, responses_rules
from tests.server.clients import WIRES

BLOCK = "<first_run_reasoning_traces>"
FACT = (ROOT / "examples/lighthouse.md").read_text("utf-8").splitlines()[-1]
CODEX_OFFLINE = """check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = { plugins = false, apps = false, daemon_auto_start = false, daemon_updates = false }
"""
# With nobody to ask, each agent needs the user's consent to this one server's tools in advance.
ALLOW_OUR_TOOLS = {
    "claude": "--allowedTools mcp__reread",
    "codex": "--config mcp_servers.reread.default_tools_approval_mode=approve",
}
INSPECT_TASK = """from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes

@task
def keeper():
    return Task([Sample("Who is the keeper?", target="42")], scorer=includes())
"""


def snippet(heading, page="serving.md"):
    section = (ROOT / "docs" / page).read_text("utf-8").partition(f"### {heading}\n")[2]
    return re.search(r"```\w+\n(.*?)```", section, re.DOTALL)[1]


@pytest.fixture
def shell(tmp_path):
    """Runs a script as a user of `command` would, in a project folder, and gives what it printed."""
    folder = os.environ.get("CLIENT_COMMANDS", "")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / ".codex").mkdir()
    (tmp_path / ".codex/config.toml").write_text(CODEX_OFFLINE)

    def run(command, script, proxy):
        if not (folder and shutil.which(command, path=folder)):
            pytest.skip(f"needs {command} in CLIENT_COMMANDS")
        runners = filter(None, [sys.executable, shutil.which("node")])
        subprocess.run(["git", "init", "-q", tmp_path], check=True)
        with socket.socket() as closed:  # it never listens, so any request for the internet is refused
            closed.bind(("127.0.0.1", 0))
            nowhere = f"http://127.0.0.1:{closed.getsockname()[1]}"
            env = {
                "HOME": str(tmp_path),
                "PATH": os.pathsep.join([folder, *(str(Path(each).parent) for each in runners), os.defpath]),
                **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), nowhere),
                "NO_PROXY": "127.0.0.1",
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
                "DISABLE_TELEMETRY": "1",
            }
            done = subprocess.run(
                ["bash", "-ec", script.replace("http://127.0.0.1:8787", proxy.root)],
                cwd=tmp_path,
                env=env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=240,
            )
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
        return done.stdout

    return run


@pytest.mark.parametrize(("sdk", "replies"), [("openai", 2), ("anthropic", 1)])
def test_an_sdk_gets_a_reread_answer(serve, provider, sdk, replies, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    names = {}
    exec(snippet(sdk).replace("http://127.0.0.1:8787", serve().root), names)
    names["client"].close()
    assert capsys.readouterr().out.splitlines() == [DEFAULT.text] * replies
    assert provider.count == (3 + 1) * replies


@pytest.mark.parametrize("family", WIRES)
@pytest.mark.parametrize(("heading", "command"), [("Claude Code", "claude"), ("Codex", "codex")])
def test_an_agent_reads_a_file_with_a_tool(
    serve, provider, shell, tmp_path, monkeypatch, heading, command, family
):
    # An agent's beta fields pass untouched to its own API, and the scripted provider does not know them.
    if rules := {("claude", "anthropic"): anthropic_rules, ("codex", "openai"): responses_rules}.get(
        (command, family)
    ):
        monkeypatch.setattr(rules, "check", lambda *_: None)
    file = tmp_path / "examples/lighthouse.md"
    read = (
        Call("Read", {"file_path": str(file)})
        if command == "claude"
        else Call("exec_command", {"cmd": f"cat {file}"})
    )

    def model(request, sample):
        if BLOCK not in request.text:
            return Turn("draft", "A first look.", delay=0.1)  # so that the agent meets keep-alives
        return Turn("It is Ann.", "Found it.") if FACT in request.text else Turn("", "Read it.", [read])

    provider.script, proxy = model, serve(family, traces=2, keep_alive=0.02)
    out = shell(command, snippet(heading), proxy)
    assert "It is Ann." in out
    assert [request.status for request in provider.requests] == [200] * (2 + 2)
    assert not provider.requests[-1].dropped_blocks and proxy.metric("reread_reasoning_missed_total") == 0
    assert proxy.metric("reread_requests_total", route="episode") == 1


@pytest.mark.parametrize(("heading", "command"), [("Claude Code", "claude"), ("Codex", "codex")])
def test_an_agent_asks_our_mcp_tool(serve, provider, shell, heading, command):
    name = "mcp__reread__ask"
    asked = {"paths": ["examples/lighthouse.md"], "question": "Who is the keeper?"}

    def agent(request, sample):
        if "It is Clara" in request.text or provider.count > 10:
            return "Done."
        if any(tool["function"]["name"] == name for tool in request.body["tools"]):
            return Turn(calls=[Call(name, asked)])
        # Claude Code offers an MCP tool only once the model has searched for it.
        return Turn(calls=[Call("ToolSearch", {"query": f"select:{name}"})])

    provider.script = agent
    with Provider() as reader:
        reader.key, reader.script = "secret", "It is Clara Finch [#1]."
        model = "zai:glm-5.2"
        flags = (" " if command == "claude" else '", "').join([model, "--base-url", reader.url("zai")])
        setup = snippet(heading, "mcp.md")
        assert model in setup
        run = f"{snippet(heading).rstrip()} {ALLOW_OUR_TOOLS[command]}"
        script = f"export ZAI_API_KEY=secret\n{setup.replace(model, flags)}{run}"
        assert "Done." in shell(command, script, serve(strategy="first-pass"))
    result = provider.requests[-1].text
    assert "It is Clara Finch [1]." in result and "lighthouse.md, line " in result


def test_llm(serve, shell):
    assert shell("llm", snippet("llm"), serve()).strip() == DEFAULT.text


def test_inspect(serve, shell, tmp_path):
    (tmp_path / "task.py").write_text(INSPECT_TASK)
    assert re.search(r"accuracy\s+1\.0", shell("inspect", snippet("Inspect"), serve()))
