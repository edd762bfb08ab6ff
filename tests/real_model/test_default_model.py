"""Each part of reread on SmolLM3-3B. Only `make test-model` runs these, and it takes minutes."""

import json
import re
from collections import Counter
from decimal import Decimal

import httpx2
import pytest

from reread import Agent, Ledger
from reread.models.connect import open_model
from reread.models.options import EngineRequirements, ModelOptions
from tests.helpers import ROOT, run_cli
from tests.server.test_command import command

pytestmark = pytest.mark.real_model

STORY = "Ann has 17 apples. Bo has 25 apples. Cy has no apples."
QUESTION = "How many apples do they have in all?"
DIARY_EVENTS = Counter(
    [
        *(("set", "brass", holder) for holder in ("foreman", "apprentice", "joiner", "painter")),
        ("copy", "spare", "brass"),
        ("set", "hinge", 40),
        *(("add", "hinge", change) for change in (-6, 25, -8)),
        ("set", "varnish", 12),
        *[("add", "varnish", -1)] * 2,
        ("set", "cash", 85.5),
        *(("add", "cash", change) for change in (32.25, -18)),
    ]
)


def test_ask_thinks_under_a_system_message(real_model):
    flags = ["--system", "Be brief.", "--traces", 2, "--max-thinking", 96, "--json", "--model", real_model]
    done = run_cli("ask", "-q", QUESTION, *flags, stdin=STORY, timeout=1800)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    print(result["answer"], result["usage"])
    assert (len(result["traces"]), result["trace_source"]) == (2, "reasoning")
    assert 0 < result["usage"]["reasoning"] < result["usage"]["output"]
    assert "42" in result["answer"]


@pytest.mark.parametrize(
    "flags",
    [
        ("--cite", "--strategy", "first-pass"),
        ("--strategy", "sweep"),
        ("--strategy", "search", "--read-tokens", 400),
    ],
    ids=["whole", "sweep", "search"],
)
def test_an_answer_cites_the_passage_that_holds_it(real_model, flags):
    asked = (ROOT / "examples/lighthouse.md", "-q", "How long did the gale blow?")
    done = run_cli("ask", *asked, *flags, "--json", "--model", real_model, timeout=1800)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert re.search("nine|9", result["answer"], re.IGNORECASE)
    assert any("a gale blew for nine days" in citation["quote"] for citation in result["citations"])


def test_the_proxy_rereads(real_model):
    flags = ["--model", real_model, "--window", "2048", "--max-thinking", "48", "--traces", "1"]
    with command(*flags, "--min-tokens", "1") as (client, _):
        reply = client.sdk().chat.completions.create(
            model="any",
            messages=[
                {"role": "system", "content": "Be brief."},
                {"role": "user", "content": f"{STORY}\n\n{QUESTION}"},
            ],
            timeout=1800,
        )
    print(reply.choices[0].message, reply.reread)
    assert reply.reread["traces"] == 1 and reply.reread["usage"]["reasoning"] > 0
    assert "42" in reply.choices[0].message.content


async def test_an_agents_reasoning_reaches_the_prompt_until_the_next_user_turn(real_model, monkeypatch):
    def find_shelf(item: str) -> str:
        """Return the name of the shelf that holds an item."""
        return "K7"

    def count_on_shelf(shelf: str) -> int:
        """Count the items on a shelf. The shelf's name comes from find_shelf."""
        return {"K7": 140}[shelf]

    sent, send = [], httpx2.AsyncClient.send

    def recording(client, request, **options):
        if request.url.path.endswith("/chat/completions"):
            sent.append(json.loads(request.content))
        return send(client, request, **options)

    monkeypatch.setattr(httpx2.AsyncClient, "send", recording)
    options = ModelOptions(window=4096, max_thinking=64, temperature=0)
    async with open_model(real_model, options, EngineRequirements(traces=1)) as model:
        agent = Agent(model, tools=[find_shelf, count_on_shelf], max_steps=6)
        result = await agent.run_async("How many bolts are there?", on_event=print_tool_use)
        episode, last_step = list(agent.messages), sent[-1]
        await agent.run_async("Thanks. Say the number once more.")
        url = model.profile.base_url.replace("/v1", "/apply-template")
        async with httpx2.AsyncClient(headers={"authorization": f"Bearer {model.key}"}) as client:
            within, after = [
                (await client.post(url, json=body)).json()["prompt"] for body in (last_step, sent[-1])
            ]

    print(within, result.answer, sep="\n")
    steps = [step for step in episode if step.get("tool_calls")]
    thoughts = [thought for step in steps if (thought := step.get("reasoning_content", "").strip())]
    assert "140" in result.answer and len(steps) >= 2 and thoughts
    assert all(thought in within and thought not in after for thought in thoughts)


def print_tool_use(event):
    if event.tool:
        print(event.kind, event.tool, event.text)


@pytest.mark.xfail(reason="The default model misreads about half of the diary.")
def test_track_reads_the_example(real_model, tmp_path):
    diary, path = ROOT / "examples/workshop-diary.txt", tmp_path / "workshop.db"
    flags = ["--ledger", path, "--model", real_model, "--temperature", 0, "--json"]
    done = run_cli("track", diary, *flags, timeout=3600)
    report = json.loads(done.stdout)
    with Ledger(path) as ledger:
        events = [event for event in ledger.log() if event.op and not event.corrected_by]
    right = (Counter(map(gist, events)) & DIARY_EVENTS).total()
    print(*map(gist, events), report["state"], report["usage"], done.stderr, sep="\n")
    print(f"{right} of {len(events)} events are right, and the diary has {DIARY_EVENTS.total()}.")
    assert report["complete"] and right == len(events) == DIARY_EVENTS.total()


def gist(event):
    """The model chooses its own names, so each is reduced to the word that tells it from the others."""
    value = event.from_key or event.value
    return event.op, word_of(event.key), float(value) if isinstance(value, Decimal) else word_of(value)


def word_of(value):
    name = str(value).lower().replace("float", "cash")
    found = re.search("spare|brass|hinge|varnish|cash|foreman|apprentice|joiner|painter", name)
    return found[0] if found else value
