"""What the proxy adds to a relayed or translated request, beside a bare Starlette relay and LiteLLM's proxy.

Run as `python -m perf.proxy [--litellm PATH]`, where PATH is the `litellm` command of a separate
environment that has `litellm[proxy]`. Everything stays on loopback, in front of the scripted provider.
Unlike the relay, reread hashes the conversation, uses the reasoning memory and always streams from the
provider. It can beat the relay on a stream, because it writes chunks that arrived together in one piece.

It exits with status 1 if a target is missed.
"""

import argparse
import http.client
import json
import secrets
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import psutil

from perf.processes import REREAD, free_port, resident_mb, running
from tests.provider import DEFAULT

CHUNKS = 5000
ROUNDS = 5
STEPS, LARGE = 400, 1_000_000
CHAT = "/v1/chat/completions"
# LiteLLM breaks off a stream that repeats one chunk, so these differ.
LONG_REPLY = ["--text", "".join(f"{n:04}~" for n in range(CHUNKS)), "--piece", 5, "--reasoning-chars", 0]
UPSTREAMS = {"short": [], "long": LONG_REPLY, "agent": ["--call", "look"]}
START_SECONDS, IDLE_MB = 1.0, 100
TOOLS = [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}]
KEY = f"sk-{secrets.token_hex(32)}"  # LiteLLM demands one of its clients, so reread checks it too
HEADERS = {"content-type": "application/json", "authorization": f"Bearer {KEY}"}
LITELLM_OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "LITELLM_TELEMETRY": "False",
    "LITELLM_LOG": "ERROR",
    "HF_HUB_OFFLINE": "1",
}


@dataclass(frozen=True)
class Case:
    name: str
    body: dict
    requests: int  # in each round
    of_litellm: float  # the target, as a share of what LiteLLM adds
    of_relay: float | None = None  # and as a multiple of what the bare relay adds
    path: str = CHAT
    as_chat: dict | None = None  # for the provider and the bare relay, which cannot translate


def cpu_seconds(process):
    """On a busy machine this varies less than latency does."""
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def bare_relay(port, upstreams):
    """The least that a Python proxy can do: read the JSON, post it on, and copy the bytes back."""
    import httpx2
    import orjson
    import uvicorn
    from starlette.applications import Starlette
    from starlette.background import BackgroundTask
    from starlette.responses import Response, StreamingResponse
    from starlette.routing import Route

    client = httpx2.AsyncClient(trust_env=False)

    async def chat(request):
        body = orjson.loads(await request.body())
        url = f"{upstreams[body['model']]}/chat/completions"
        reply = await client.send(client.build_request("POST", url, content=orjson.dumps(body)), stream=True)
        if body.get("stream"):
            return StreamingResponse(reply.aiter_raw(), background=BackgroundTask(reply.aclose))
        return Response(await reply.aread(), media_type="application/json")

    routes = [Route("/v1/chat/completions", chat, methods=["POST"]), Route("/health", lambda _: Response())]
    uvicorn.run(Starlette(routes=routes), port=port, log_level="error", timeout_keep_alive=75)


def commands(folder, upstreams, litellm):
    """Each proxy's command, but for its port, with its health path and environment."""
    ours = folder / "models.toml"
    ours.write_text(
        "".join(
            f'[models.{name}]\nmodel = "compatible:scripted"\nbase_url = "{url}"\n'
            for name, url in {**upstreams, "translated": upstreams["short"]}.items()
        )
    )
    serve = [*REREAD, "serve", "--config", ours]
    found = {
        "bare relay": ([sys.executable, "-m", "perf.proxy", "--relay", json.dumps(upstreams)], "/health", {}),
        "reread": (serve, "/health", {"REREAD_HOME": str(folder), "REREAD_CLIENT_KEYS": KEY}),
    }
    if litellm:
        models = [
            {"model_name": name, "litellm_params": {"model": "openai/m", "api_base": url, "api_key": "none"}}
            for name, url in upstreams.items()
        ]
        # LiteLLM translates to Chat Completions only for a provider that has no other API.
        models.append(
            {
                "model_name": "translated",
                "litellm_params": {**models[0]["litellm_params"], "model": "custom_openai/m"},
            }
        )
        (theirs := folder / "litellm.yaml").write_text(json.dumps({"model_list": models}))
        command = [litellm, "--config", theirs, "--host", "127.0.0.1"]
        found["LiteLLM"] = (command, "/health/liveliness", {**LITELLM_OFFLINE, "LITELLM_MASTER_KEY": KEY})
    return found


def text(size):
    return ("The keeper wrote down each ship that passed the light. " * (size // 55 + 1))[:size]


def episode(port):
    """Tool steps taken through reread, and stripped of their reasoning as a careless client would."""
    messages = [{"role": "user", "content": text(100)}]
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        for _ in range(STEPS):
            _, reply = post(connection, json.dumps({"model": "agent", "messages": messages, "tools": TOOLS}))
            step = json.loads(reply)["choices"][0]["message"]
            messages.append({key: step[key] for key in ("role", "content", "tool_calls")})
            messages.append(
                {"role": "tool", "tool_call_id": step["tool_calls"][0]["id"], "content": text(2300)}
            )
    return messages[1:]


def cases(port):
    """Agents' requests. All but the stream hold stripped replies, which reread finds and restores."""
    stripped = [
        {"role": "assistant", "content": DEFAULT.text},
        {"role": "user", "content": "<system-reminder>Go on.</system-reminder>"},
    ]

    def body(size, more, model="short"):
        messages = [{"role": "user", "content": text(size)}, *more]
        return {"model": model, "messages": messages, "tools": TOOLS, "stream": model == "long"}

    small, function = body(700, stripped, "translated"), TOOLS[0]["function"]
    tools = [{"name": function["name"], "input_schema": function["parameters"]}]
    messages = {**small, "tools": tools, "max_tokens": 1000}
    responses = {
        "model": "translated",
        "input": small["messages"],
        "tools": [{"type": "function", **function}],
    }
    yield Case("1 KB", body(700, stripped), 40, 1 / 5, 2.0)
    yield Case("1 KB of Messages", messages, 20, 1 / 4, path="/v1/messages", as_chat=body(700, stripped))
    yield Case("1 KB of Responses", responses, 20, 1 / 4, path="/v1/responses", as_chat=body(700, stripped))
    yield Case("1 MB", body(LARGE, stripped), 10, 1 / 3, 1.5)
    yield Case(f"1 MB in {STEPS} steps", body(100, episode(port), "agent"), 4, 1 / 3)
    yield Case(f"{CHUNKS:,} chunks", body(700, [], "long"), 3, 1 / 30)


def post(connection, data, path=CHAT):
    began = time.perf_counter()
    connection.request("POST", path, data, HEADERS)
    response = connection.getresponse()
    reply = response.read()
    milliseconds = (time.perf_counter() - began) * 1000
    assert response.status == 200, reply[:300]
    return milliseconds, reply


def measure(case, ports):
    """Each target's median time. They take turns, so that a busy moment falls on all alike."""
    connections = {name: http.client.HTTPConnection("127.0.0.1", port) for name, port in ports.items()}
    key = "input" if "input" in case.body else "messages"
    post(connections["reread"], json.dumps({**case.body, key: case.body[key][:1]}).encode(), case.path)
    times = {name: [] for name in ports}
    for _ in range(ROUNDS):
        for name, connection in connections.items():
            translates = case.as_chat and name in ("reread", "LiteLLM")
            path, body = (case.path, case.body) if translates else (CHAT, case.as_chat or case.body)
            data = json.dumps(body).encode()
            connection.close()  # it may have timed out while the others ran
            time.sleep(0.05)  # LiteLLM goes on working after a reply
            results = [post(connection, data, path) for _ in range(1 + case.requests)]
            times[name] += [milliseconds for milliseconds, _ in results[1:]]
            reply, streams = results[-1][1], case.body.get("stream")
            assert reply.count(b'~"') == CHUNKS if streams else DEFAULT.text.encode() in reply, name
            if name == "reread" and not streams:
                assert json.loads(reply)["reread"]["restored"] == len(case.body[key]) // 2
    return {name: statistics.median(each) for name, each in times.items()}


def compare(litellm):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        direct, ports, passed = {name: free_port() for name in UPSTREAMS}, {}, True
        for name, more in UPSTREAMS.items():
            command = [sys.executable, "-m", "tests.provider", "--instant", "--port", direct[name], *more]
            stack.enter_context(running(command, direct[name], "/v1/models"))
        processes = {}
        upstreams = {name: f"http://127.0.0.1:{port}/v1" for name, port in direct.items()}
        for name, (command, health, env) in commands(Path(folder), upstreams, litellm).items():
            ports[name] = port = free_port()
            process, seconds = stack.enter_context(running([*command, "--port", port], port, health, env))
            processes[name] = process
            print(f"{name:11} starts in {seconds:5.2f} s and idles at {resident_mb(process):4.0f} MB")
            passed &= name != "reread" or (seconds < START_SECONDS and resident_mb(process) < IDLE_MB)
        print(f"\n{'median ms':18}{'direct':>8}" + "".join(f"{'+' + name:>13}" for name in ports))
        for case in cases(ports["reread"]):
            before = {name: cpu_seconds(process) for name, process in processes.items()}
            times = measure(case, {"direct": direct[(case.as_chat or case.body)["model"]], **ports})
            each = 1000 / (ROUNDS * (1 + case.requests))
            cpu = [(cpu_seconds(process) - before[name]) * each for name, process in processes.items()]
            added = {name: times[name] - times["direct"] for name in ports}
            row = f"{case.name:18}{times['direct']:8.1f}" + "".join(f"{ms:13.1f}" for ms in added.values())
            if litellm:
                share = added["reread"] / added["LiteLLM"]
                row += f"   1/{1 / share:.1f} of LiteLLM (target 1/{1 / case.of_litellm:.0f})"
                passed &= share <= case.of_litellm
            if case.of_relay:
                multiple = added["reread"] / added["bare relay"]
                row += f"   {multiple:.2f} times the relay (target {case.of_relay:g})"
                passed &= multiple <= case.of_relay
            print(row)
            print(f"{'  CPU ms':26}" + "".join(f"{ms:13.1f}" for ms in cpu), flush=True)
    return 0 if passed else 1


def main():
    parser = argparse.ArgumentParser(prog="python -m perf.proxy", description=__doc__)
    parser.add_argument("--litellm", metavar="PATH")
    parser.add_argument("--relay", type=json.loads, help=argparse.SUPPRESS)
    parser.add_argument("--port", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    return bare_relay(options.port, options.relay) if options.relay else compare(options.litellm)


if __name__ == "__main__":
    sys.exit(main())
