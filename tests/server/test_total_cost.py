"""`max_total_cost` bounds all that a proxy or a session spends."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import reread
from tests.provider import Turn
from tests.server.clients import CLIENTS, post
from tests.server.serving import DOCUMENT, LONG, SHORT

PRICE = (1.40, 4.40)


def test_requests_at_once_on_every_api_stay_under_the_total(serve, provider):
    provider.cache, provider.script = "off", Turn("word " * 900)
    proxy = serve("zai", max_total_cost=0.03, max_output=1200)
    with ThreadPoolExecutor(6) as threads:
        responses = list(threads.map(lambda client: post(proxy, client, SHORT), CLIENTS * 4))
    assert {response.status_code for response in responses} == {200, 402}
    assert all("max_total_cost" in response.text for response in responses if response.status_code == 402)
    spent = provider.billed.dollars(*PRICE)
    assert 0.02 < spent <= 0.03 and proxy.metric("reread_cost_usd_total") == pytest.approx(spent)


def test_a_reread_that_the_total_cannot_finish_is_not_started(serve, provider):
    response = serve("zai", max_total_cost=0.005).post(LONG, model="any@2")
    assert (response.status_code, provider.count) == (402, 0) and "max_total_cost" in response.text


def test_a_clients_own_cap_still_holds_within_the_total(serve, provider):
    response = serve("zai", max_total_cost=50).post(LONG, reread={"max_cost": 0.0001})
    assert (response.status_code, provider.count) == (402, 0) and "`max_cost`" in response.text


def test_a_sessions_calls_share_its_total(provider):
    provider.cache = "off"
    session = reread.Session(**provider.settings("zai"), max_total_cost=0.06, traces=1)
    with session, pytest.raises(reread.CostCapError, match="max_total_cost"):
        for number in range(20):
            session.ask(f"Who is {number}?", context=DOCUMENT)
    assert provider.count >= 4 and provider.count % 2 == 0, "no first pass was paid for in vain"
    assert provider.billed.dollars(*PRICE) <= 0.06


def test_a_total_needs_a_price(provider):
    session = reread.Session(**provider.settings(), max_total_cost=1)
    with session, pytest.raises(reread.InputError, match="max_total_cost"):
        session.ask("Who?", context=DOCUMENT)
    assert provider.count == 0
