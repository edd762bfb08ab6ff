"""Uses of each surface, and the requests that they send, written as text to compare with `requests/`."""

import hashlib
import json
import re
from collections import Counter
from functools import partial
from pathlib import Path

import reread
from tests.compatibility.user import (
    CHAT,
    DEEPSEEK,
    HERE,
    KEY,
    NOTES,
    PLACE,
    TOOLS,
    VLLM,
    command,
    look,
    post,
    proxy,
    with_tool_result,
    workspace,
)
from tests.provider import FAMILIES

CLAUDE, GPT = (f"{name}:{FAMILIES[name].model}" for name in ("anthropic", "openai"))
STRATEGIES = "trace-as-state trace-append trace-only answer-feedback majority first-pass question-first re2"
LAST_PASS_FIELDS = {"max_tokens": 500, "stop": ["END"], "seed": 1, "temperature": 0.2, "top_p": 0.9}


def commands(start, *endings):
    return {ending: partial(command, *start, *ending.split()) for ending in endings}


def ask_with_prompts():
    Path("wording.toml").write_text('trace_preamble = "Earlier notes follow."\n')
    command("ask", "notes.txt", "-q", KEY, "--traces", 1, "--prompts", "wording.toml")


def complete(messages=CHAT, **settings):
    return partial(reread.complete, messages, **{"model": VLLM, "traces": 2, **settings})


def serve(messages=CHAT, settings=None, **fields):
    def run():
        with proxy(**{"model": VLLM, "traces": 2, **(settings or {})}) as client:
            response = post(client, messages, **fields)
            if "tools" in fields:
                post(client, with_tool_result(messages, response), **fields)

    return run


def converse(**settings):
    def run():
        agent = reread.Agent(tools=[look], system="Be brief.", **settings)
        agent.run(KEY)
        if "strategy" not in settings:
            agent.run(PLACE)

    return run


USES = {
    "ask": {
        **commands(
            ("ask", "notes.txt", "-q", KEY, "--model", VLLM),
            "--traces 5",
            *(f"--strategy {name}" for name in STRATEGIES.split()[1:]),
            *(f"--traces 2 --trace-chars 16 --trace-keep {part}" for part in ("head", "tail", "ends")),
            "--traces 2 --distil",
            "--traces 2 --rounds 3",
            "--traces 3 --agree 2",
            "--traces 2 --reasoning none",
            f"--traces 2 --trace-model {DEEPSEEK} --trace-effort high --temperature 0.5",
            '--traces 2 --effort low --temperature 0.5 --top-p 0.9 --max-output 900 --extra {"seed":1}',
            "--traces 2 more.md",
        ),
        **commands(
            ("ask", "notes.txt", "-q", KEY),
            "--traces 2 --dedupe",
            *(f"--traces 2 --model {name}:{family.model}" for name, family in FAMILIES.items()),
        ),
        "--prompts": ask_with_prompts,
        "context=": partial(reread.ask, KEY, context=NOTES, traces=1),
    },
    "questions": commands(
        ("ask", "notes.txt", "-q", KEY, "-q", PLACE, "--model", VLLM, "--traces", 2),
        "--strategy trace-as-state",
        "--share-reread",
    ),
    "complete": {
        "trace-as-state": complete(),
        "trace-append": complete(strategy="trace-append"),
        "carry=keep": complete(carry="keep"),
        "question=": complete([{"role": "user", "content": f"{KEY}\n\n{NOTES}"}], question=KEY),
        "tools=": complete(tools=TOOLS, model=DEEPSEEK),
    },
    "proxy": {
        "pass through": serve(**LAST_PASS_FIELDS, unknown=1),
        "pass through, streamed": serve(stream=True, settings={"model": DEEPSEEK}),
        "pass through to anthropic": serve(settings={"model": CLAUDE}),
        "pass through to openai": serve(settings={"model": GPT}),
        "a long request": serve(settings={"min_tokens": 5}, **LAST_PASS_FIELDS, unknown=1),
        "a trace model": serve(settings={"min_tokens": 5, "trace_model": DEEPSEEK}, unknown=1),
        "a suffix": serve(model="any@trace-append:1"),
        "the client's effort": serve(settings={"model": DEEPSEEK}, model="any@1", reasoning_effort="high"),
        "two choices": serve(settings={"model": DEEPSEEK}, model="any@2", n=2),
        "restored reasoning": serve(settings={"model": DEEPSEEK}, tools=TOOLS),
        "an episode behind a block": serve(settings={"model": DEEPSEEK}, model="any@2", tools=TOOLS),
    },
    "agent": {
        "two episodes on deepseek": converse(model=DEEPSEEK),
        "two episodes on vllm": converse(model=VLLM),
        "a fresh pass": converse(model=VLLM, strategy="trace-as-state", min_tokens=0),
        "a fresh pass, trace-append": converse(model=VLLM, strategy="trace-append", min_tokens=0),
    },
    "eval": commands(
        ("eval", "qa", "--data", "qa.csv", "--run", "run", "--repeats", 2, "--traces", 2, "--strategies"),
        ",".join([*STRATEGIES.split(), "oracle", "random-trace", "trace-as-state:share-reread"]),
        "trace-as-state:traces=1,trace-as-state:trace-chars=16:trace-keep=tail --limit 1",
        "trace-as-state:distil --limit 1",
        "trace-as-state:rounds=2,trace-as-state:agree=2,trace-as-state:dedupe --limit 1",
        "trace-as-state:trace-model=zai:glm-5.2 --limit 1",
    ),
    "track": commands(
        ("track", "stock.txt", "--ledger", "stock.db", "--concurrency", 1),
        "--chunk-chars 30 -q nuts?",
        f"--model {VLLM} --focus counts",
    ),
}


def pin_file(surface):
    return HERE / "requests" / f"{surface}.txt"


def pinned(surface):
    """The text of each use's requests, by the use's name."""
    sections = pin_file(surface).read_text("utf-8").split("\n## ")[1:]
    return dict(section.split("\n", 1) for section in sections)


def sent(use):
    """Run a use, and describe its requests. They are sorted, since those sent at once arrive in any order."""
    with workspace() as provider:
        use()
    counts = Counter(map(_describe, provider.requests))
    return "".join(f"{count} x {text}\n" for text, count in sorted(counts.items()))


def _describe(request):
    fields = {name: value for name, value in request.body.items() if name not in ("messages", "input")}
    lines = [f"{request.path} {_pairs(fields)}"]
    for message in request.messages:
        rest = {name: value for name, value in message.items() if name != "role"}
        lines.append(f"    {message.get('role', 'item')}: {_pairs(rest)}".replace(": content=", ": ", 1))
    return "\n".join(lines)


def _pairs(fields):
    compact = partial(json.dumps, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return " ".join(f"{name}={compact(_shortened(value))}" for name, value in sorted(fields.items()))


def _shortened(value):
    """A long line of a prompt becomes its first words and a hash. The prompt files hold its wording."""
    if isinstance(value, dict):
        return {name: _shortened(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_shortened(item) for item in value]
    if not isinstance(value, str):
        return value
    text = value.replace(NOTES, "«notes»")
    return re.sub(".{70,}", lambda line: f"«{line[0][:24]}… {_hash(line[0])}»", text)


def _hash(text):
    return hashlib.sha256(text.encode()).hexdigest()[:6]
