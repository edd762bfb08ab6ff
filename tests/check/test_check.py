"""`reread check` passes on a sound service, and names each way in which one can be broken."""

import json
import tomllib
from dataclasses import replace

import pytest

from reread.check import probes
from reread.check.model_check import Check
from reread.settings import Settings
from tests.helpers import run_cli
from tests.models.test_chat_streams import delta, sse
from tests.provider import FAMILIES, STANDARD_KEYS, Call, Gate, Turn

KEY = "sk-live/0123456789"
THOUGHT = "Locker 2 has 14 and locker 3 has 21."


def sound(request, sample):
    if "lemon" in request.text:
        return Turn('{"colour": "yellow"}')
    if request.body.get("tools") and len(request.messages) == 1:
        return Turn(reasoning=THOUGHT, calls=[Call("count_coins", {"locker": 7})])
    return Turn("They hold 35 coins.", reasoning=THOUGHT)


def with_turns(**changes):
    return lambda request, sample: replace(sound(request, sample), **changes)


def refusing(field, message):
    refusal = Turn(error=(400, {"error": {"message": message}}))
    return lambda request, sample: refusal if field(request.body) else sound(request, sample)


@pytest.fixture(autouse=True)
def service(provider, profiles):
    provider.script = sound
    profiles("cache_delay = 0.0")


async def checked(provider, family, **settings):
    check = Check(Settings.of({**provider.settings(family), **settings}))
    await check.run(lambda text: None)
    return {line["name"]: line for line in check.report()["checks"]}


def failed(lines):
    return [name for name, line in lines.items() if line["status"] == "fail"]


@pytest.mark.parametrize("family", FAMILIES)
async def test_a_sound_service_passes_within_its_plan(provider, family):
    provider.window = 2_000_000
    provider.adjust("ollama", native=True)
    check = Check(Settings.of(provider.settings(family)))
    plan = check.plan()
    await check.run(lambda text: None)
    report = check.report()
    unusual = {line["name"] for line in report["checks"] if line["status"] != "ok"}
    self_hosted = {"compatible": {"window", "price"}, "ollama": {"price", "cache"}}
    assert report["ok"] and unusual <= self_hosted.get(family, {"window", "price"}), report
    assert provider.count == plan["calls"] and provider.billed.input <= plan["input_tokens"]
    assert plan["max_cost_usd"] is None or report["cost_usd"] <= plan["max_cost_usd"] <= 0.05


@pytest.mark.parametrize(
    ("family", "broken", "script", "name", "words"),
    [
        ("zai", {}, with_turns(finish="all_done"), "reply", "all_done"),
        ("zai", {}, refusing(lambda body: "max_tokens" in body, "Unsupported: max_tokens"), "reply", "max_t"),
        ("zai", {"reasoning": "hidden"}, sound, "reasoning", "No reasoning"),
        ("zai", {"reasoning": "inline", "tags": ("[plan]", "[/plan]")}, sound, "reasoning", "[plan]"),
        ("zai", {"reasoning": "inline", "tags": ("<|plan|>", "<|answer|>")}, sound, "reasoning", "<|plan|>"),
        ("zai", {"reasoning": "preopened"}, sound, "reasoning", "</think>"),
        ("zai", {"marked_models": ("glm",)}, sound, "cache", "cache mark"),
        ("compatible", {"message_keys": STANDARD_KEYS}, sound, "tools", "reasoning_content"),
        ("zai", {"needs_reasoning": "with_tools", "missing_reasoning_error": "Gone"}, sound, "tools", "Gone"),
        ("vllm", {"many": False}, sound, "samples", "two samples"),
        ("vllm", {"n_error": "n must be 1"}, sound, "samples", "n must be 1"),
        ("vllm", {}, refusing(lambda body: "json_schema" in str(body), "No grammar"), "schema", "No grammar"),
        ("zai", {}, refusing(lambda body: "disabled" in str(body), "Always on"), "schema", "thinking off"),
    ],
)
async def test_the_profile_lines_mend_the_fault(provider, profiles, family, broken, script, name, words):
    provider.adjust(family, **broken)
    provider.script = script
    lines = await checked(provider, family)
    assert failed(lines) == [name] and words in lines[name]["detail"]
    profiles(lines[name]["profile"])
    assert failed(await checked(provider, family)) == []


@pytest.mark.parametrize(
    ("script", "name", "words"),
    [
        (Turn(error="key"), "key", "Check ZAI_API_KEY"),
        (Turn(error="balance"), "key", "Add credit"),
        (Turn(error=(429, {"error": {"code": "1308"}})), "key", "usage limit"),
        (Turn(error="rate_limit"), "reply", "limiting the rate"),
        (Turn(error=404), "reply", "the model's name"),
        (Turn(error="overflow"), "reply", "too long"),
        (with_turns(finish="aborted"), "reply", "aborted"),
        (with_turns(finish="repetition"), "reply", "cut short"),
        (Turn(raw=sse({"generated": "oddity"})), "reply", "oddity"),
        (refusing(lambda body: "stream_options" in body, "Unknown stream_options"), "reply", '": null}'),
        (with_turns(usage=False), "usage", "no usage"),
        (with_turns(usage={"input": 300, "cached": 200}), "usage", "was cut"),
        (with_turns(usage={"cached": 11}), "cache", "did not hit"),
        (refusing(lambda body: "tools" in body, "Tools are off"), "tools", "Tools are off"),
        (with_turns(text="Yellow, I think."), "schema", "did not follow"),
    ],
)
async def test_a_fault_that_no_setting_mends_is_named_with_what_to_do(provider, script, name, words):
    provider.script = script
    lines = await checked(provider, "zai")
    assert failed(lines) == [name] and words in lines[name]["detail"] + lines[name]["remedy"]
    assert "reread check" not in str(lines) and provider.count <= 8


async def test_a_server_that_goes_down_is_not_blamed_on_the_profile(provider):
    provider.queue(sound)
    provider.script = Turn(fault="drop")
    lines = await checked(provider, "vllm")
    assert failed(lines) == ["cache", "samples", "tools", "schema"]
    assert [lines[name]["profile"] for name in failed(lines)] == [""] * 4


async def test_tool_calls_that_reach_the_output_limit_are_named(provider):
    provider.queue(sound, sound, Turn(calls=[Call("count_coins", {"locker": 7})], finish="length"))
    assert "calls reached the output limit" in (await checked(provider, "zai"))["tools"]["detail"]


async def test_a_silent_service_fails_the_check(provider, monkeypatch):
    monkeypatch.setattr(probes, "_SILENT_SECONDS", 0.05)
    provider.script = Turn("Late.", gate=Gate())
    assert "wrote nothing" in (await checked(provider, "zai"))["reply"]["detail"]


async def test_another_model_and_summarised_reasoning_are_noticed(provider):
    thought = {**delta(reasoning_content="In short, 35."), "model": "glm-5.3"}
    usage = {"prompt_tokens": 1400, "completion_tokens": 900, "reasoning_tokens": 890}
    provider.queue(Turn(raw=sse(thought, delta(content="35"), delta("stop"), {"usage": usage})))
    lines = await checked(provider, "zai")
    assert "glm-5.3 answered in place of glm-5.2" in lines["model"]["detail"]
    assert tomllib.loads(lines["reasoning"]["profile"])["zai"]["models"]["glm-5.2"] == {
        "reasoning": "summary"
    }


async def test_the_window_and_price_name_their_sources(provider, profiles):
    async def sources(family, **settings):
        lines = await checked(provider, family, **settings)
        return lines["window"]["detail"] + lines["price"]["detail"]

    assert (await sources("zai")).count("the built-in profile") == 2
    assert "$1 input, $2 output a million tokens, from `price`" in await sources("zai", price=(1, 2))
    assert "genai-prices" in await sources("anthropic")
    profiles("[zai]\nwindow = 90_000")
    provider.window = 50_000
    assert "50,000 tokens, from the server" in await sources("vllm")
    assert "profiles.toml. The server lists 50,000" in await sources("zai")


def test_a_dry_run_needs_no_key_and_sends_nothing(provider):
    done = run_cli("check", "--model", "deepseek:deepseek-v4-pro", "--dry-run")
    assert done.returncode == 0 and "at most $0.05" in done.stdout
    plan = json.loads(run_cli("check", *provider.flags("zai"), "--dry-run", "--json").stdout)
    assert (plan["calls"], plan["max_cost_usd"], provider.count) == (6, 0.05, 0)


def test_the_cap_stops_the_check_and_keeps_its_lines(provider):
    provider.script = with_turns(reasoning="Hmm. " * 1500)
    done = run_cli("check", *provider.flags("zai"), "--max-cost", "0.02", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["ok"], report["checks"][0]["status"]) == (3, False, "ok")
    assert provider.billed.dollars(1.4, 4.4, 0.26) <= 0.02 and "--max-cost" in done.stderr


def test_no_key_is_printed_or_recorded(provider, profiles, tmp_path):
    secrets = [KEY, "header-secret", "query-secret", "url-password", "field-secret"]
    profiles('[zai]\nheaders = { x-gateway = "Token header-secret" }')
    echo = json.dumps({"error": {"message": f"Tools need more than {' '.join(secrets)}"}})
    refusal = Turn(raw=f"data: {echo}\n\n".replace("/", "\\/").encode(), split=5)
    provider.script = lambda request, sample: refusal if "tools" in request.body else sound(request, sample)
    url = provider.url("zai").replace("//", "//user:url-password@") + "?api-key=query-secret"
    flags = ["--model", "zai:glm-5.2", "--base-url", url, "--extra", '{"api_key": "field-secret"}']
    done = run_cli("check", *flags, "--record", tmp_path / "saved", env={"ZAI_API_KEY": KEY})
    assert done.returncode == 1 and "fail  tools" in done.stdout and "[key]" in done.stdout
    everything = done.stdout + done.stderr + (tmp_path / "saved" / "check.json").read_text()
    assert [secret for secret in [*secrets, "0123456789"] if secret in everything] == []


def test_a_folder_that_cannot_hold_the_recording_is_refused_before_any_call(provider, tmp_path):
    (tmp_path / "file").touch()
    done = run_cli("check", *provider.flags(), "--record", tmp_path / "file")
    assert (done.returncode, provider.count) == (2, 0) and "cannot be saved" in done.stderr


@pytest.mark.parametrize(
    "turn", [Turn("Whole.", finish="all_done"), Turn(raw=sse("oddity")), Turn(error=400), Turn("No thought.")]
)
def test_an_ask_that_suggests_a_wrong_profile_points_to_the_check(provider, turn):
    provider.script = turn
    assert "reread check" in run_cli("ask", "-", "-q", "Who?", *provider.flags("zai"), stdin="Text.").stderr


@pytest.mark.parametrize(
    ("step", "turn", "words"),
    [(1, Turn(calls=[Call("count_coins", '{"lo')]), '{"lo'), (3, Turn(""), "empty")],
)
async def test_a_tool_episode_that_is_accepted_but_useless_is_named(provider, step, turn, words):
    provider.script = lambda r, n: turn if r.body.get("tools") and len(r.messages) == step else sound(r, n)
    lines = await checked(provider, "zai")
    assert lines["tools"]["status"] != "ok" and words in lines["tools"]["detail"]
