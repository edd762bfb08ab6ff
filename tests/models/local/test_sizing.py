from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reread.errors import InputError
from reread.models.catalog import resolve_profile
from reread.models.local.defaults import ModelDefaults
from reread.models.local.shape import ModelShape, shape_of
from reread.models.local.sizing import fit
from reread.models.options import EngineRequirements
from reread.models.profile import Profile

GB = 10**9
QWEN = ModelShape(window=40_960, token_bytes=114_688, weight_bytes=1_834_426_016, reasons=True)
BASE = Profile(provider="local", model="m")


@given(st.integers(0, 45_000), st.integers(0, 40 * GB), st.none() | st.integers(1, 20))
def test_a_plan_fits_the_window_and_the_memory(prompt, memory, traces):
    try:
        sized = fit(BASE, QWEN, EngineRequirements(prompt, traces), memory)
    except InputError as error:
        assert "`model=" in str(error)
        assert prompt > 40_000 or memory < 10 * GB
        return
    profile = sized.profile
    assert prompt + profile.output_limit < profile.window <= QWEN.window
    assert 1 <= profile.slots <= profile.traces == (traces or profile.traces)
    assert profile.window + (profile.slots - 1) * profile.output_limit <= sized.cache_tokens
    assert QWEN.weight_bytes + sized.cache_tokens * QWEN.token_bytes < 0.8 * memory


def test_less_memory_means_fewer_slots_and_then_a_shorter_window():
    roomy, tight, tiny = (
        fit(BASE, QWEN, EngineRequirements(2000), size * GB).profile for size in (32, 10, 4)
    )
    assert (roomy.slots, roomy.traces, roomy.output_limit) == (5, 5, 8192)
    assert tight.slots < roomy.slots and tight.window == roomy.window
    assert tiny.window < 10_000 and tiny.trace_chars < roomy.trace_chars


def test_a_nearly_full_window_gets_fewer_traces():
    assert fit(BASE, QWEN, EngineRequirements(39_000), 32 * GB).profile.traces == 1


def test_a_small_job_does_not_take_a_long_window_but_an_unknown_one_does():
    long = ModelShape(window=131_072, token_bytes=10_000, weight_bytes=GB, reasons=False)
    assert fit(BASE, long, EngineRequirements(500), 32 * GB).profile.window == 8192
    assert fit(BASE, long, EngineRequirements(), 32 * GB).profile.window == 131_072


def test_the_users_settings_stand_or_are_refused():
    base = Profile(window=5000, output_limit=777, reasoning="none")
    profile = fit(base, QWEN, EngineRequirements(1000, traces=7), 32 * GB).profile
    assert (profile.window, profile.output_limit, profile.traces, profile.reasoning) == (5000, 777, 7, "none")
    with pytest.raises(InputError, match="cannot be given 50,000"):
        fit(Profile(window=50_000), QWEN, EngineRequirements(), 32 * GB)
    with pytest.raises(InputError, match=r"GB of free memory.*has 4\.0 GB"):
        fit(Profile(window=40_000), QWEN, EngineRequirements(), 4 * GB)


def test_a_thinking_budget_leaves_room_for_the_answer():
    def limits(**settings):
        base = replace(resolve_profile("local:m"), **settings)
        profile = fit(base, QWEN, EngineRequirements(1000), 32 * GB, defaults).profile
        return profile.max_thinking, profile.output_limit

    defaults = ModelDefaults(max_output=2048, max_thinking=512)
    assert limits() == (512, 2048)
    assert limits(output_limit=400) == (300, 400)
    assert limits(max_thinking=5000) == (5000, 6024)
    assert limits(fields={"reasoning_budget_tokens": 9}) == (None, 2048)


@pytest.mark.parametrize(
    ("sizes", "layers"),
    [
        ({"attention.head_count_kv": 2}, 24),
        ({"attention.head_count_kv": 2, "full_attention_interval": 4}, 6),
        ({"attention.head_count_kv": [0, 0, 2] * 8}, 8),
    ],
)
def test_only_attention_layers_cache_tokens(sizes, layers):
    sizes |= {"context_length": 9, "block_count": 24, "embedding_length": 2048, "attention.head_count": 8}
    metadata = {f"m.{key}": value for key, value in sizes.items()}
    metadata |= {"general.architecture": "m", "tokenizer.chat_template": "{{ messages }}"}
    assert shape_of(metadata, 1, "m").token_bytes == layers * 2 * (256 + 256) * 2
