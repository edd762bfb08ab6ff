import json

import pytest

import reread
from reread.models.catalog import listed_models, resolve_profile
from reread.models.options import ModelOptions
from reread.models.protocol import Request
from reread.models.tokens import estimate_text
from reread.models.usage import Usage
from reread.models.wires import wire_named
from tests.helpers import run_cli, shared_data


def body(model, **settings):
    profile = resolve_profile(model, ModelOptions.of(settings))
    sent = wire_named(profile.wire).body(profile, Request([]))
    return {name: sent[name] for name in sent.keys() - {"model", "messages", "stream", "stream_options"}}


def test_the_papers_models_come_first_at_its_effort_with_no_output_limit():
    assert list(dict.fromkeys(name.split(":")[0] for name in listed_models()))[:3] == [
        "deepseek",
        "zai",
        "qwen",
    ]
    for model in ("deepseek:deepseek-v4-pro", "zai:glm-5.2"):
        assert body(model) == {"thinking": {"type": "enabled"}, "reasoning_effort": "max"}
    assert body("qwen:qwen3.7-max") == {"enable_thinking": True}


def test_the_users_settings_win():
    sent = body(
        "qwen:qwen3.8-max", effort="low", temperature=0, max_output=9, extra={"enable_thinking": None}
    )
    assert sent == {"reasoning_effort": "low", "temperature": 0, "max_completion_tokens": 9}


def test_a_key_alone_never_chooses_a_hosted_model(monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "sk-1")
    assert resolve_profile(None).provider == "local"
    monkeypatch.setenv("REREAD_MODEL", "zai:glm-5.2")
    assert resolve_profile(None).name == "zai:glm-5.2"


def test_an_unknown_price_is_not_zero_and_a_long_prompt_pays_its_tier():
    assert resolve_profile("vllm:mine").cost(Usage(0, 10, 10)) is None
    tiered = resolve_profile("openai:gpt-6.2-sol")
    assert tiered.cost(Usage(0, 500_000)) > 5 * tiered.cost(Usage(0, 100_000))


@pytest.mark.parametrize(
    ("model", "window", "default_output"),
    [
        *[(f"zai:{name}", 200_000, 65_536) for name in ("glm-4.6", "GLM-4.7", "glm-5", "glm-5.1")],
        ("zai:glm-5.2", 1_048_576, 65_536),
        ("deepseek:deepseek-v4-pro", 1_048_576, 131_072),
        ("qwen:qwen3.8-max", 991_808, None),
    ],
)
def test_windows_default_limits_and_prices_follow_the_docs(model, window, default_output):
    profile = resolve_profile(model)
    assert (profile.window, profile.default_output) == (window, default_output) and profile.price


def test_gemini_2_5_gets_a_budget_and_no_level():
    sent = body("gemini:gemini-2.5-pro", max_thinking=900)["extra_body"]["google"]["thinking_config"]
    assert sent == {"include_thoughts": True, "thinking_budget": 900}


@pytest.mark.parametrize(
    ("cloud", "plain"),
    [
        ("anthropic:us.anthropic.claude-haiku-4-5-20251001-v1:0", "anthropic:claude-haiku-4-5"),
        ("anthropic:claude-sonnet-4-5@20250929", "anthropic:claude-sonnet-4-5"),
        ("anthropic:global.anthropic.claude-opus-5-5", "anthropic:claude-opus-5-5"),
        ("openai:prod-GPT-6.2-sol", "openai:gpt-6.2-sol"),
        ("openai:azure/o3", "openai:o3"),
    ],
)
def test_a_clouds_name_for_a_model_finds_its_profile(cloud, plain):
    assert body(cloud) == body(plain) and resolve_profile(cloud).price


def test_users_add_and_override_profiles(profiles):
    profiles(
        '[acme]\nbase_url = "https://llm.example/v1"\nwindow = 9000\n'
        '[zai.models."glm-5.2"]\nprice = { input = 9, output = 8 }'
    )
    assert resolve_profile("acme:big").window == 9000
    price = resolve_profile("zai:glm-5.2").price
    assert (price.input, price.output) == (9, 8)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[zai]\nwindw = 1", "windw"),
        ('[zai]\nfan_out = "all"', "fan_out"),
        ('[zai]\nwindow = "9"', "in quotes"),
        ('[zai]\nerrors.auth = ["("]', "zai"),
        ("[zai]\nreplay.requird = true", "requird"),
        ("[zai", "not valid"),
        ("[zai]\nprice = { input = -1, output = 2 }", "price.input"),
        ('[zai.models."x"]\nprice = { input = 1, output = 2, cached = nan }', "price.cached"),
        ("[zai]\nmax_output = 0", "max_output"),
        ("[DeepSeek]\nattempts = 2", r"Did you mean \[deepseek\]"),
        ("[antropic]\nattempts = 2", r"Did you mean \[anthropic\]"),
    ],
)
def test_a_bad_profile_is_refused_by_cause(profiles, text, cause):
    profiles(text)
    with pytest.raises(reread.InputError, match=cause):
        resolve_profile("zai:glm-5.2")


def test_the_listing_says_whether_a_key_is_set_and_never_shows_it():
    listing = run_cli("models", env={"ZAI_API_KEY": "sk-secret"}).stdout
    assert (
        "ZAI_API_KEY set" in listing and "DEEPSEEK_API_KEY not set" in listing and "sk-secret" not in listing
    )
    assert "1,048,576" in listing and "3.96" in listing


def test_estimates_follow_the_kind_of_text():
    row = json.loads(shared_data("graphwalks-rows.jsonl").read_text().splitlines()[0])
    edges = "\n".join(line for line in row["prompt"].splitlines() if len(line) == 24 and " -> " in line) * 300
    assert len(edges) / estimate_text(edges) == pytest.approx(1.7, rel=0.1)  # DeepSeek's published count
    assert len(edges) / estimate_text(edges, digits_per_token=1) == pytest.approx(1.22, rel=0.1)  # Qwen's
    prose = "The keeper walked down to the harbour, and handed the brass key to her brother. " * 50
    assert 3.8 < len(prose) / estimate_text(prose) < 5.2
    assert 1.0 < 1000 / estimate_text("钥匙在谁的手里呢？好" * 100) < 1.7
