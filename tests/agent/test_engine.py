"""Real llama.cpp, with a chat template that replays whatever reasoning it is sent."""

import gc
import subprocess
import sys

import httpx2
import psutil
import pytest

from reread import Agent, carry_forward
from reread.models.catalog import resolve_profile
from reread.models.local.model import open_local
from reread.models.options import EngineRequirements, ModelOptions
from tests.carry.messages import assistant, result, user

pytestmark = pytest.mark.engine

TEMPLATE = """
{%- for tool in tools or [] %}{{ 'Tool: ' + (tool | tojson) + '\\n' }}{% endfor %}
{%- for message in messages %}
{{- '<|im_start|>' + message.role + '\\n' }}
{%- if message.reasoning_content %}{{ '<think>' + message.reasoning_content + '</think>' }}{% endif %}
{{- message.content or '' }}
{%- for call in message.tool_calls or [] %}
{{- '<tool_call>{"name": "' + call.function.name + '", "arguments": ' }}
{{- (call.function.arguments | tojson) + '}</tool_call>' }}
{%- endfor %}
{{- '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"""
HISTORY = [
    *(user("How many nuts?"), assistant("OLD-1", "c1"), result("c1")),
    assistant(content="<think>OLD-2</think>Seven nuts."),
    *(user("And screws?"), assistant("OLD-3", "c2", "c3"), result("c2")),
    *(user("Stop. How many bolts?"), assistant("NEW-1", "c4"), result("c4")),
    *({**assistant(None, "c5"), "reasoning": "NEW-2"}, result("c5", "9 bolts")),
]


async def test_the_rendered_prompt_holds_only_the_current_episodes_reasoning(converted_model, tmp_path):
    path = tmp_path / "replaying.gguf"
    rewrite = [
        "gguf.scripts.gguf_new_metadata",
        converted_model,
        path,
        "--chat-template",
        TEMPLATE,
        "--force",
    ]
    subprocess.run([sys.executable, "-m", *rewrite], check=True, capture_output=True)
    profile = resolve_profile(f"local:{path}", ModelOptions(window=1024))
    async with (
        open_local(profile, EngineRequirements(traces=1), print) as served,
        httpx2.AsyncClient(
            headers={"authorization": f"Bearer {served.key}"}, timeout=240, trust_env=False
        ) as client,
    ):
        prompts = {}
        for policy in ("auto", "keep", "drop"):
            body = {"messages": carry_forward(HISTORY, policy, "llamacpp:smol"), "max_tokens": 1}
            (await client.post(f"{served.profile.base_url}/chat/completions", json=body)).raise_for_status()
            rendered = await client.post(served.profile.base_url.replace("/v1", "/apply-template"), json=body)
            prompts[policy] = rendered.json()["prompt"]
    path.unlink()
    thoughts = ["OLD-1", "OLD-2", "OLD-3", "NEW-1", "NEW-2"]
    found = {policy: [each for each in thoughts if each in prompt] for policy, prompt in prompts.items()}
    assert found == {"auto": ["NEW-1", "NEW-2"], "keep": thoughts, "drop": []}
    assert all("Seven nuts." in prompt and "9 bolts" in prompt for prompt in prompts.values())


def test_a_local_engine_lasts_as_long_as_its_agent(local_model):
    def lookup(item: str) -> int:
        """Count an item's stock."""
        return 7

    before = set(psutil.Process().children())
    agent = Agent(local_model, tools=[lookup], messages=HISTORY[:4], window=1024, temperature=0)
    assert agent.run("What is the capital of France? Answer in one word.").answer
    (engine,) = set(psutil.Process().children()) - before
    assert agent.run("And what is the capital of Italy? Answer in one word.").usage.cached_input > 0
    assert set(psutil.Process().children()) - before == {engine}
    del agent
    gc.collect()
    assert not psutil.wait_procs([engine], timeout=60)[1]
