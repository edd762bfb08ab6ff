"""What each provider's profile makes of the rule."""

import pytest

from reread import InputError, carry_fields, carry_forward
from tests.carry.messages import assistant, result, traces, user

WITH_TOOLS = [user(), assistant("x", "c1"), result("c1"), assistant("y", content="7"), user(), assistant("z")]
PLAIN = [user(), assistant("y", content="7"), user()]
DEEPSEEK = "deepseek:deepseek-v4-pro"


@pytest.mark.parametrize(
    ("model", "policy", "key", "sent"),
    [
        (DEEPSEEK, "auto", "reasoning_content", ["x", "y", "z"]),
        (DEEPSEEK, "episode", "reasoning_content", ["", "", "z"]),
        (DEEPSEEK, "drop", "reasoning_content", ["", "", ""]),
        ("moonshot:kimi-k3", "auto", "reasoning_content", ["x", "y", "z"]),
        ("moonshot:kimi-k2.6", "auto", "reasoning_content", ["", "", "z"]),
        ("zai:glm-5.2", "auto", "reasoning_content", [None, None, "z"]),
        ("ollama:qwen3", "auto", "reasoning", [None, None, "z"]),
        ("ollama:qwen3", "auto", "reasoning_content", [None, None, None]),
        ("vllm:qwen3", "auto", "reasoning", [None, None, "z"]),
        ("openrouter:deepseek/deepseek-v4-pro", "auto", "reasoning", ["x", "y", "z"]),
        ("anthropic:claude-opus-5-5", "keep", "reasoning_content", [None, None, None]),
        ("gemini:gemini-3.8-flash", "keep", "reasoning_content", [None, None, None]),
    ],
)
def test_reasoning_goes_where_the_provider_takes_it(model, policy, key, sent):
    assert traces(carry_forward(WITH_TOOLS, policy, model), key) == sent


def test_deepseek_needs_earlier_reasoning_only_with_tools():
    assert traces(carry_forward(PLAIN, model=DEEPSEEK)) == [""]
    assert traces(carry_forward(PLAIN, model=DEEPSEEK, tools=True)) == ["y"]
    assert traces(carry_forward(WITH_TOOLS, model=DEEPSEEK, tools=False)) == ["", "", "z"]


def test_a_required_field_is_added_blank_and_an_optional_one_keeps_blank_apart_from_absent():
    history = [user(), assistant(None, "c1"), result("c1"), assistant("", "c2"), result("c2")]
    assert traces(carry_forward(history, model=DEEPSEEK)) == ["", ""]
    assert traces(carry_forward(history, model="zai:glm-5.2")) == [None, ""]


def test_a_lone_closing_tag_is_visible_text_where_the_provider_parses_reasoning():
    history = [user(), assistant(content="a</think>b"), user()]
    assert carry_forward(history, model="zai:glm-5.2")[1]["content"] == "a</think>b"
    assert carry_forward(history, model="vllm:qwen3")[1]["content"] == "b"


@pytest.mark.parametrize(
    ("model", "policy", "fields"),
    [
        ("zai:glm-5.2", "auto", {"thinking": {"type": "enabled", "clear_thinking": True}}),
        ("zai:glm-5.2", "keep", {"thinking": {"type": "enabled", "clear_thinking": False}}),
        ("qwen:qwen3.8-max", "episode", {"preserve_thinking": False}),
        ("qwen:qwen3.7-max", "keep", {"preserve_thinking": True}),
        (DEEPSEEK, "auto", {}),
    ],
)
def test_switches_agree_with_the_policy(model, policy, fields):
    assert carry_fields(model, policy) == fields


def test_changing_the_returned_fields_changes_no_profile():
    carry_fields("llamacpp:m", "keep")["chat_template_kwargs"].clear()
    assert carry_fields("llamacpp:m", "keep")["chat_template_kwargs"]["preserve_thinking"]


@pytest.mark.parametrize("model", ["glm-5.2", 3])
def test_a_bad_model_is_named(model):
    with pytest.raises(InputError, match="provider:name"):
        carry_forward(PLAIN, model=model)
