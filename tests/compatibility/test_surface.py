"""Whatever a release has promised is still there. Additions pass, except to `reread.__all__`."""

import inspect
from functools import reduce
from pathlib import Path

import pytest

import reread
from tests.compatibility import surface
from tests.compatibility.user import CHAT, DEEPSEEK, KEY, NOTES, VLLM, command, look, post, proxy, workspace
from tests.helpers import ROOT
from tests.provider import Turn

PINNED = surface.pinned()

EVERY_PROFILE_KEY = """
[lab]
checked = "2026-01-01"
docs = "Ask the lab."
model_pattern = ""
wire = "chat"
server = ""
base_url = "URL"
key_env = "VLLM_API_KEY"
key_required = true
headers = { x-team = "blue" }
fields = { seed = 1 }
effort = "low"
effort_field = "chat_template_kwargs.effort"
effort_prompt = false
max_thinking = 500
thinking.budget_fields = ["thinking_token_budget"]
thinking.min_budget = 1
thinking.with_budget = {}
thinking.budget_replaces_effort = false
thinking.minimal = {}
fixed_sampling = true
output_field = "max_completion_tokens"
output_limit = 900
max_output = 2000
default_output = 1000
lists_window = false
digits_per_token = 1
json_mode = "object"
strict_schemas = false
control_tokens = ["<|end|>"]
reasoning = "raw"
may_preopen_think = false
think_tags = { "<ponder>" = "</ponder>" }
finish_reasons = ["done"]
replay.fields = ["reasoning"]
replay.required = false
replay.keep_earlier = "never"
replay.when_kept = {}
replay.when_dropped = {}
fan_out = "n"
usage_counts_one_sample = false
trace_stop = ""
one_at_a_time = false
cache_ready = "end"
cache_delay = 0.0
cache_leaders = 1
min_cached_tokens = 1024
cache_marks = false
bills_disconnect = false
cuts_silently = ""
price_source = ""
errors = { overflow = ["too wordy"] }
slots = 2
traces = 2
trace_chars = 1000
idle_timeout = 60.0
deadline = 60.0
attempts = 2
backoff = 0.001

[lab.models."small"]
window = 32000

[lab.models."small".price]
input = 1
output = 2
cached = 0.5
write = 1.5
write_1h = 2
peak_hours = [9]
off_peak_factor = 0.5
"""


@pytest.fixture
def provider():
    with workspace() as running:
        yield running


@pytest.fixture
def model_settings(provider):
    return {
        **provider.settings("vllm"),
        "effort": "low",
        "temperature": 0.5,
        "top_p": 0.9,
        "max_output": 900,
        "max_thinking": 64,
        "window": 32_000,
        "extra": {"seed": 1},
        "price": [1, 2, 0.5, 1.5],
        "reasoning": "raw",
        "max_cost": 5,
    }


@pytest.fixture
def settings(provider, model_settings):
    return {
        **model_settings,
        **{f"trace_{name}": value for name, value in provider.settings("deepseek").items()},
        "trace_effort": "high",
        "trace_window": 64_000,
        "trace_price": [1, 2],
        "strategy": "trace-as-state",
        "traces": 2,
        "trace_chars": 500,
        "trace_keep": "ends",
        "dedupe": True,
        "distil": False,
        "rounds": 1,
        "agree": None,
        "prompts": {"trace_preamble": "Earlier notes follow."},
    }


@pytest.mark.parametrize("observe", [surface.attributes, surface.json_keys, surface.mcp_tools])
def test_no_attribute_key_or_tool_is_gone(observe):
    found = observe()
    gone = {name: pinned - found[name] for name, pinned in PINNED[observe.__name__].items()}
    assert {name: names for name, names in gone.items() if names} == {}


def test_every_public_name_is_pinned_and_documented():
    page = (ROOT / "docs" / "python.md").read_text("utf-8")
    assert set(reread.__all__) == PINNED["attributes"]["reread"]
    assert [name for name in reread.__all__ if f"`{name}`" not in page] == []


def test_arguments_keep_their_names_and_positions():
    for name, pinned in PINNED["signatures"].items():
        signature = inspect.signature(reduce(getattr, name.split("."), reread))
        positional = {f"{position}:{each}" for position, each in enumerate(signature.parameters)}
        assert {each for each in pinned if ":" in each} <= positional, name
        signature.bind_partial(**{each: None for each in pinned if ":" not in each})


@pytest.mark.parametrize("name", PINNED["flags"])
def test_a_command_takes_its_flags(name):
    flags = [flag + "1" * flag.endswith("=") for flag in sorted(PINNED["flags"][name])]
    # The whole line is parsed before --help ends the command, so an unknown flag fails.
    assert "Usage:" in command(*name.split()[1:], "--help", *flags).stdout


def test_ask_and_complete_take_every_setting(settings):
    assert reread.ask(question=KEY, files="notes.txt", context="More.", fresh=True, **settings).answer == "Bo"
    assert len(reread.ask([KEY, "Why?"], files=["notes.txt"], share_reread=True, **settings)) == 2
    result = reread.complete(messages=CHAT, question=KEY, tools=None, carry="keep", **settings)
    assert (result.message["role"], result.message["content"]) == ("assistant", "Bo")


def test_a_session_and_its_calls_take_their_own_arguments(provider, settings):
    events, asking = [], {"files": "notes.txt", "exclude": "*.log", "system": "Be brief.", "cite": True}
    assert reread.estimate(KEY, **asking, **settings).calls == 3
    with reread.Session(max_total_cost=9, **settings) as session:
        tracked = session.track(
            "stock.txt",
            ledger="a.db",
            focus="stock",
            chunk_chars=999,
            concurrency=2,
            fresh=True,
            on_event=events.append,
        )
        assert tracked.state["nuts"] == 7 and events
        provider.script = surface.citing
        assert session.ask(KEY, **asking, strategy="sweep", sweeps=1, segment_tokens=500).citations
        provider.script = "7"
        for typed in ({"output_type": int}, {"schema": {"type": "integer"}}):
            assert session.ask(KEY, context=NOTES, on_event=events.append, **typed).output == 7
            assert session.complete(CHAT, on_event=events.append, **typed).output == 7


async def test_ask_async_takes_every_setting(settings):
    assert (await reread.ask_async(KEY, context=NOTES, **settings)).answer == "Bo"


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_evaluate_takes_every_setting(provider, settings):
    settings |= {"judge": provider.model("zai"), "judge_base_url": provider.url("zai")}
    settings |= {"judge_api_key": "key", "judge_price": [1, 2], "concurrency": 2}
    settings |= {"strategies": ["trace-as-state"], "repeats": 1, "limit": 1, "metric": "judge"}
    settings |= dict.fromkeys(["preset", "bins", "subsets", "needles", "strategy", "document"])
    report = reread.evaluate(benchmark="qa", run="run", data="qa.csv", **settings)
    assert [cell.strategy for cell in report.cells][-1] == "trace-as-state"
    assert {request.family for request in provider.requests} == {"deepseek", "vllm", "zai"}


def test_the_agent_takes_every_setting(model_settings):
    own = {"system": "Be brief.", "messages": CHAT[:3], "carry": "episode", "approve": lambda *call: True}
    own |= {"max_steps": 2, "strategy": "trace-as-state", "min_tokens": 0, "trace_chars": 99, "prompts": {}}
    result = reread.Agent(tools=[look], **own, **model_settings).run(KEY)
    assert (result.steps, result.draft) == (2, "Ann")


def test_the_proxy_takes_every_setting_as_an_argument_or_in_its_file(settings):
    settings |= {"min_tokens": 0, "carry": "keep", "max_traces": 3, "allow_strategy": ["re2"]}
    own = {"client_keys": ["secret"], "allow_host": ["localhost"], "store": "store.db", "store_days": 1}
    own |= {"store_mb": 1, "max_requests": 2, "keep_alive": 30, "max_total_cost": 9}
    table = settings | {"api_key_env": "VLLM_API_KEY", "trace_api_key_env": "DEEPSEEK_API_KEY"}
    table |= {"prompts": "wording.toml", "agree": 2}
    lines = [
        f"{name} = {value!r}" for name, value in table.items() if name not in ("extra", "dedupe", "distil")
    ]
    lines += ["extra = { seed = 1 }", "dedupe = true", "distil = false"]
    Path("serve.toml").write_text("\n".join(["[models.any]", *lines]))
    Path("wording.toml").write_text('trace_preamble = "Earlier notes follow."')
    for arguments in (settings, {"config": "serve.toml"}):
        with proxy(**own, **arguments) as client:
            client.headers["authorization"] = "Bearer secret"
            assert post(client, CHAT)["reread"]["route"] == "reread"
            options = {"strategy": "re2", "max_cost": 1, "question": KEY}
            assert post(client, CHAT, reread=options)["reread"]["strategy"] == "re2"


def test_a_ledger_takes_every_option_of_a_write(provider):
    with reread.Ledger("a.db") as ledger:
        first = ledger.set("a", 1)
        inserted = ledger.set("b", 2, source="here", before=first.id, idempotency_key="b")
        ledger.amend(first.id, op="copy", key="c", from_key="b", source="there", idempotency_key="c")
        ledger.amend(inserted.id, value=3)
        assert ledger.state() == {"b": 3, "c": 3}


def test_a_profile_takes_every_key(provider, monkeypatch):
    Path("lab.toml").write_text(EVERY_PROFILE_KEY.replace("URL", provider.url("vllm")))
    with monkeypatch.context() as patch:
        patch.setenv("REREAD_PROFILES", "lab.toml")
        assert reread.ask(KEY, context=NOTES, model="lab:small").cost_usd > 0
    first = provider.requests[0]
    assert (first.body["n"], first.body["max_completion_tokens"], first.headers["x-team"]) == (2, 900, "blue")


def test_a_prompt_file_takes_every_name(provider):
    Path("all.toml").write_text(
        "".join(f'{name} = "Say {name}."\n' for name in PINNED["prompt_names"]["names"])
    )
    command("ask", "notes.txt", "-q", KEY, "--traces", 1, "--prompts", "all.toml")
    assert provider.requests[-1].text.startswith("Say trace_preamble.")


def test_a_model_of_your_own_gets_and_gives_the_documented_attributes(provider):
    class Own:
        async def stream(self, request):
            assert isinstance(request, reread.Request) and request.messages[-1]["content"].endswith(KEY)
            assert (request.max_output, dict(request.fields)) == (None, {})
            yield reread.Reasoning("I think.")
            yield reread.Text("Bo")
            usage = reread.Usage(missed_input=9, output=4)
            yield reread.Reply("Bo", reasoning="I think.", usage=usage, finish="stop", fields={})

    result = reread.ask(KEY, context=NOTES, model=Own(), traces=1)
    assert (result.answer, list(result.traces), result.usage.output) == ("Bo", ["I think."], 8)


@pytest.mark.parametrize(
    ("settings", "status", "error"),
    [
        ({"model": VLLM}, 1, "ModelError"),
        ({"traces": 0}, 2, "InputError"),
        ({"model": DEEPSEEK, "max_cost": 0.000001}, 3, "CostCapError"),
    ],
)
def test_each_error_keeps_its_class_and_exit_status(provider, settings, status, error):
    provider.script = Turn(error=400)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    assert command("ask", "notes.txt", "-q", KEY, *flags, status=status).stdout == ""
    with pytest.raises(getattr(reread, error)) as raised:
        reread.ask(KEY, context=NOTES, **settings)
    assert isinstance(raised.value, reread.RereadError)
