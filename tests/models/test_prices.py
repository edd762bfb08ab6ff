"""A call's price follows its size, its hour and the kind of its cache write."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from reread.errors import CostCapError
from reread.models.catalog import resolve_profile
from reread.models.guards import usage_estimate
from reread.models.guards.budget import Budget
from reread.models.protocol import Request
from reread.models.usage import Usage
from tests.models.test_guards import PROMPT, once
from tests.models.wires.exchanges import send, stream_of, user
from tests.provider import Turn

MILLION = Usage(missed_input=10**6)
HOUR_MARK = {"type": "ephemeral", "ttl": "1h"}


def test_minimax_costs_double_above_512k():
    price = resolve_profile("minimax:MiniMax-M3").price
    assert (price.cost(Usage(0, 500_000)), price.cost(MILLION)) == pytest.approx((0.15, 0.60))


@pytest.mark.parametrize("model", ["deepseek-flash", "deepseek-v4-flash"])  # from the profile, and listed
@pytest.mark.parametrize(
    ("hours", "cost"), [((2, 2), 0.30), ((0, 1), 0.30), ((3, 4), 0.30), ((12, 12), 0.15)]
)
async def test_only_a_call_wholly_outside_peak_hours_is_discounted(
    provider, profiles, monkeypatch, model, hours, cost
):
    class Clock:
        @staticmethod
        def now(zone):
            return datetime(2026, 12, 23, hours[provider.count], tzinfo=UTC)

    monkeypatch.setattr(usage_estimate, "datetime", Clock)
    profiles(f'[deepseek]\nbase_url = "{provider.url("deepseek")}"')
    provider.queue(Turn("ok", usage={"input": 10**6, "output": 1}))
    budget, settings = Budget(), {"model": f"deepseek:{model}", "base_url": None}
    await once(provider, family="deepseek", settings=settings, budget=budget)
    assert budget.cost_usd == pytest.approx(cost, rel=1e-4)
    assert resolve_profile(settings["model"]).cost(MILLION) == pytest.approx(0.30)  # as a plan is priced


async def test_anthropics_one_hour_writes_cost_double(provider):
    usage = {"cache_creation_input_tokens": 10**6, "cache_creation": {"ephemeral_1h_input_tokens": 10**6}}
    message = {"type": "message", "content": [], "stop_reason": "end_turn", "usage": usage}
    provider.queue(Turn(raw=stream_of(message)))
    profile = resolve_profile(provider.model("anthropic"))
    assert profile.cost((await send(provider, "anthropic")).usage) == pytest.approx(2 * profile.price.input)


async def test_a_one_hour_write_is_priced_from_the_request_where_usage_does_not_say(provider):
    counts = {"prompt_tokens": 9, "completion_tokens": 1, "prompt_tokens_details": {"cache_write_tokens": 9}}
    choice = {"delta": {"content": "ok"}, "finish_reason": "stop"}
    provider.queue(Turn(raw=stream_of({"choices": [choice], "usage": counts})))
    request = Request([user("Hi")], fields={"prompt_cache_options": {"ttl": "1h"}})
    assert (await once(provider, request, "moonshot"))[0].usage.cache_write_1h == 9


async def test_the_cap_reserves_for_a_one_hour_write(provider):
    settings = {"price": (1000, 0, 100, 1250)}

    def request(mark):
        return Request(PROMPT, input_tokens=2600, fields={"cache_control": mark})

    with pytest.raises(CostCapError):
        await once(provider, request(HOUR_MARK), "anthropic", settings=settings, budget=Budget(4))
    assert provider.count == 0
    await once(provider, request({"type": "ephemeral"}), "anthropic", settings=settings, budget=Budget(4))
    assert provider.count == 1


@pytest.mark.parametrize(("day", "cost"), [(25, 0.30), (26, 0.15), (27, 0.15), (28, 0.30)])
async def test_deepseek_has_no_peak_hours_at_weekends(provider, profiles, monkeypatch, day, cost):
    clock = SimpleNamespace(now=lambda zone: datetime(2026, 12, day, 2, tzinfo=UTC))
    monkeypatch.setattr(usage_estimate, "datetime", clock)
    profiles(f'[deepseek]\nbase_url = "{provider.url("deepseek")}"')
    provider.queue(Turn("ok", usage={"input": 10**6, "output": 1}))
    budget, settings = Budget(), {"model": "deepseek:deepseek-flash", "base_url": None}
    await once(provider, family="deepseek", settings=settings, budget=budget)
    assert budget.cost_usd == pytest.approx(cost, rel=1e-4)
