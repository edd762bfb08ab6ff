"""Observe the public surface as sets of names, to compare with `surface.toml`."""

import asyncio
import inspect
import json
import re
import textwrap
import tomllib
from pathlib import Path

import reread
from tests.compatibility.user import (
    CHAT,
    HERE,
    KEY,
    NOTES,
    PLACE,
    TOOLS,
    command,
    command_json,
    is_reread,
    look,
    post,
    proxy,
    question_in,
    workspace,
)
from tests.provider import Turn

PIN_FILE = HERE / "surface.toml"
ASK = ("ask", "notes.txt", "-q", KEY, "--traces", 1)
EVAL = ("eval", "qa", "--data", "qa.csv", "--run", "run", "--repeats", 2, "--traces", 2)
SWEEP = ("--strategy", "sweep")
TRACK = ("track", "stock.txt", "--ledger", "tracked.db", "-q", "nuts?")

OTHER_APIS = {
    "/v1/messages": {"messages": CHAT[-1:], "max_tokens": 99},
    "/v1/messages/count_tokens": {"messages": CHAT[-1:]},
    "/v1/responses": {"input": KEY},
}
# These can be reached through a public object, but are not promised.
INTERNAL = {
    "Usage": "cache_write_1h off_peak to_dict",
    "Event": "chars",
    "Chat": "documents",
    "Reply": "answer message model replayed sample stop_sequence summarised with_text",
    "Request": " ".join({*dir(reread.Request)} - {"fields", "max_output", "messages"}),
    "Text": "sample",
    "Reasoning": "sample",
    "Result": "cited documents to_json",
    "Result.citations": "of to_json",
    "Session": "lend models run settings with_concurrency",
    "estimate()": "documents of passes skipped total",
    "estimate().low": "of",
    "evaluate()": "ordered_metrics",
    "Ledger": "database",
    "ModelError": "may_be_overflow",
}


def citing(request, sample):
    return '{"passages": [1]}' if '"passages": [numbers]' in request.text else Turn("Bo [#1]", "I think.")


def signatures():
    """Each optional parameter by name, and each positional one as `position:name`."""
    functions = {name: getattr(reread, name) for name in ("Agent", "Ledger", "Proxy", "Session", "Usage")}
    functions |= {name: each for name in reread.__all__ if inspect.isfunction(each := getattr(reread, name))}
    for owner in (reread.Agent, reread.Chat, reread.Ledger, reread.Session):
        methods = inspect.getmembers(owner, inspect.isfunction)
        internal = INTERNAL.get(owner.__name__, "").split()
        public = [(name, method) for name, method in methods if name[0] != "_" and name not in internal]
        functions |= {f"{owner.__name__}.{name}": method for name, method in public}
    return {name: set(_parameters(function)) for name, function in functions.items()}


def _parameters(function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            yield f"{position}:{parameter.name}"
        if parameter.default is not parameter.empty:
            yield parameter.name


def attributes():
    """The attributes of what the library returns and raises."""
    with workspace() as provider, reread.Ledger("a.db") as ledger:
        seen = []
        result = reread.ask(KEY, context=NOTES, traces=1, on_event=seen.append)
        estimate = reread.estimate(KEY, context=NOTES)
        tracked = reread.track("stock.txt", ledger="tracked.db", question="nuts?")
        agent, events = reread.Agent(tools=[look]), []
        report = reread.evaluate("qa", data="qa.csv", run="run", repeats=1, traces=1)
        event = ledger.set("a", 1)
        correction = ledger.amend(event.id, value=2)
        objects = {
            "reread": reread,
            "Result": result,
            "Result.calls": result.calls[0],
            "Usage": result.usage,
            "Event": seen[0],
            "Reply": reread.Reply("Bo"),
            "Request": reread.Request([]),
            "Text": reread.Text("Bo"),
            "Reasoning": reread.Reasoning("I think."),
            "Session": reread.Session(),
            "Chat": reread.Session().chat(context=NOTES),
            "estimate()": estimate,
            "estimate().low": estimate.low,
            "TrackResult": tracked,
            "TrackResult.citations": tracked.citations[0],
            "Agent": agent,
            "AgentResult": agent.run(KEY, on_event=events.append),
            "AgentEvent": events[0],
            "evaluate()": report,
            "evaluate().cells": report.cells[0],
            "evaluate().verdict": report.verdict,
            "Ledger": ledger,
            "Ledger.set()": event,
            "Ledger.amend()": correction,
            "Ledger.amend().changes": correction.changes[0],
            "Ledger.check()": ledger.check({"a": 3})[0],
            "Ledger.checkpoint()": ledger.checkpoint(),
            "Ledger.commit()": ledger.commit([{"op": "set", "key": "b", "value": 1}]),
        }
        provider.script = citing
        swept = reread.ask(KEY, context=NOTES, strategy="sweep")
        objects |= {"Result.citations": swept.citations[0], "Result.coverage": swept.coverage}
        provider.script = "SELECT sum(n) FROM context"
        objects["Result.query"] = reread.ask(KEY, context="a,n\nb,1\nc,2\n", strategy="query").query
        provider.script = "This is not JSON."
        try:
            reread.track("stock.txt", ledger="gaps.db")
        except reread.IncompleteError as error:
            objects |= {"IncompleteError": error, "TrackResult.gaps": error.result.gaps[0]}
        provider.script = Turn(error=400)
        try:
            reread.ask(KEY, context=NOTES)
        except reread.ModelError as error:
            objects["ModelError"] = error
        found = {name: {each for each in dir(value) if each[0] != "_"} for name, value in objects.items()}
        return found | {"Ledger.tools()": {tool.__name__ for tool in ledger.tools()}}


def json_keys():
    """The keys that each command prints with `--json`, and that the proxy returns, as dotted paths."""
    with workspace() as provider:
        Path("events.jsonl").write_text('{"op": "set", "key": "c", "value": 1}\n')
        Path("fresh.json").write_text('{"a": 9}')
        outputs = {
            "ask": command_json(*ASK),
            "ask --dry-run": command_json(*ASK, "--dry-run"),
            "models": command_json("models"),
            "check --dry-run": command_json("check", "--dry-run"),
            "eval --dry-run": command_json(*EVAL, "--dry-run"),
            "eval": command_json(*EVAL, "--strategies", "first-pass,trace-as-state,trace-as-state:agree=2"),
            "track --dry-run": command_json(*TRACK, "--dry-run"),
            "track": command_json(*TRACK),
            "ledger add": command_json("ledger", "add", "a.db", "set", "a", 1),
            "ledger checkpoint": command_json("ledger", "checkpoint", "a.db"),
            "ledger correct": command_json("ledger", "correct", "a.db", 1, "--value", 2),
            "ledger import": command_json("ledger", "import", "a.db", "events.jsonl"),
            "ledger check": command_json("ledger", "check", "a.db", "fresh.json", status=1),
            "ledger why": command_json("ledger", "why", "a.db", "a"),
            **{f"ledger {name}": command_json("ledger", name, "a.db") for name in ("state", "log", "verify")},
            "study memory": command_json("study", "memory", "--states", 2),
            "study omissions": command_json("study", "omissions", "--lengths", 8, "--seeds", 1),
        }
        assert _paths(command_json("report", "run")) == _paths(outputs["eval"])
        with proxy() as client:
            chunks = re.findall("^data: ({.*)", post(client, CHAT, model="any@1", stream=True).text, re.M)
            outputs |= {
                "POST /v1/chat/completions": post(client, CHAT, model="any@1", tools=TOOLS),
                "POST /v1/chat/completions, streamed": list(map(json.loads, chunks)),
                "POST /v1/chat/completions, refused": client.post("/v1/chat/completions", json={}).json(),
                **{
                    f"GET {path}": client.get(path).json()
                    for path in ("/health", "/v1/models", "/v1/models/m")
                },
                "GET /metrics": dict.fromkeys(re.findall(r"TYPE (reread_\w+)", client.get("/metrics").text)),
            }
        good, provider.script = provider.script, citing
        outputs |= {
            "ask --strategy sweep": command_json(*ASK, *SWEEP),
            "ask --each": command_json(*ASK, "--each"),
            "check": command_json("check", status=1),
        }
        with proxy() as client:
            outputs["POST /v1/chat/completions, swept"] = {
                "reread": post(client, CHAT, model="any@sweep")["reread"]
            }
            for path, body in OTHER_APIS.items():
                outputs[f"POST {path}"] = client.post(path, json={"model": "any", **body}).json()
        provider.script = lambda request, n: (
            Turn(error=400) if is_reread(request) and question_in(request) == PLACE else good(request, n)
        )
        outputs["ask, several questions"] = command_json(*ASK, "-q", PLACE, status=1)
        provider.script = "This is not JSON."
        outputs["track, with a gap"] = {"gaps": command_json(*TRACK, "--fresh", status=1)["gaps"]}
    return {name: _paths(output) for name, output in outputs.items()}


def _paths(value):
    if isinstance(value, list):
        return {path for item in value for path in _paths(item)}
    if not isinstance(value, dict):
        return set()
    return {*value, *(f"{key}.{path}" for key, item in value.items() for path in _paths(item))}


def flags(*words):
    """The flags in the help of a command and of its subcommands. One that takes a value ends in `=`."""
    options, _, commands = command(*words, "--help").stdout.partition("Commands:")
    found = {" ".join(["reread", *words]): set()}
    for names, value in re.findall(r"^  (-[\w-]+(?:(?:, | / )-[\w-]+)*)( \S)?", options, re.M):
        found[" ".join(["reread", *words])] |= {
            name + "=" * bool(value) for name in re.findall(r"-[\w-]+", names)
        }
    for name in re.findall(r"^  (\w\S*)", commands, re.M):
        found |= flags(*words, name)
    return found


def mcp_tools():
    """Each tool's arguments, and the keys of its structured content after `->`."""
    from tests.server.mcp.clients import in_process

    async def listed(provider):
        async with in_process(provider, ".") as client:
            return (await client.list_tools()).tools

    with workspace() as provider:
        return {
            tool.name: {
                *tool.input_schema["properties"],
                *(f"->{key}" for key in tool.output_schema["properties"]),
            }
            for tool in asyncio.run(listed(provider))
        }


def prompt_names():
    """The names in the prompt files that are shipped in the package."""
    files = (Path(reread.__file__).parent / "prompts").glob("*.toml")
    return {"names": {name for path in files for name in tomllib.loads(path.read_text("utf-8"))}}


def pinned():
    tables = tomllib.loads(PIN_FILE.read_text("utf-8"))
    return {kind: {name: set(text.split()) for name, text in table.items()} for kind, table in tables.items()}


def record_surface():
    """Add what is new to the pin. Nothing that is pinned is ever dropped."""
    lines = ["# The public surface. All of it must stay; later versions may add to it."]
    for observe in (signatures, attributes, json_keys, flags, mcp_tools, prompt_names):
        lines += ["", f"[{observe.__name__}]"]
        table = pinned().get(observe.__name__, {})
        for name, found in observe().items():
            table[name] = table.get(name, set()) | (found - set(INTERNAL.get(name, "").split()))
        for name, found in table.items():
            leaves = [each for each in found if not any(other.startswith(f"{each}.") for other in found)]
            text = textwrap.fill(" ".join(sorted(leaves)), 110, break_on_hyphens=False)
            lines.append(f'"{name}" = """\n{text}"""' if len(text) > 80 else f'"{name}" = "{text}"')
    PIN_FILE.write_text("\n".join(lines) + "\n", "utf-8")
