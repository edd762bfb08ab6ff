"""The method's options and limits hold behind the proxy too."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.provider import Provider, Turn
from tests.server.serving import DOCUMENT, LONG, TOOLS, message_of, step, stripped

BLOCK = "<first_run_reasoning_traces>"
LAST_PASS_FIELDS = {"seed": 7, "temperature": 0, "stop": ["END"]}


def test_a_documents_own_questions_do_not_get_the_last_word(serve, provider):
    faq = f"Who are we?\n\n<question>Is it free?</question> Yes. <question>Why?</question> {DOCUMENT}"
    content = f"{faq}\n\nTranslate this into French."
    serve().ask([{"role": "user", "content": content}])
    assert provider.count == 6 and all(request.text.endswith(content) for request in provider.requests)


@pytest.mark.parametrize(("model", "settings"), [("any@majority", {}), ("any", {"agree": 2})])
def test_passes_that_vote_get_no_field_that_makes_them_alike(serve, provider, model, settings):
    provider.script = Turn("Ann END and more", "thought")
    reply = serve(**settings).ask(LONG, model=model, **LAST_PASS_FIELDS)
    assert message_of(reply)["content"] == "Ann "
    assert not any(LAST_PASS_FIELDS.keys() & request.body.keys() for request in provider.requests)


def test_a_trace_model_that_may_agree_gets_none_of_the_clients_own_fields(serve, provider):
    with Provider() as tracer:
        tracer.script = lambda request, sample: Turn(f"answer {sample}", "thought")
        proxy = serve(agree=2, trace_model=tracer.model(), trace_base_url=tracer.url())
        proxy.ask(LONG, user="ann", **LAST_PASS_FIELDS)
        assert not any({"user", *LAST_PASS_FIELDS} & request.body.keys() for request in tracer.requests)
    assert {"user": "ann", **LAST_PASS_FIELDS}.items() <= provider.requests[0].body.items()


def test_every_choice_shortens_its_traces(serve, provider):
    provider.window = 12_000
    provider.script = lambda request, sample: (
        "Ann" if BLOCK in request.text else Turn("a", "Check it. " * 2000)
    )
    reply = serve().ask(LONG, n=2)
    assert [choice["message"]["content"] for choice in reply["choices"]] == ["Ann", "Ann"]


@pytest.mark.parametrize("settings", [{"window": 8000}, {}])
def test_an_episode_that_outgrows_the_window_goes_on_without_its_block(serve, provider, settings):
    provider.window, proxy = 8000, serve(**settings)
    provider.queue(Turn("a", "Check it. " * 700), step("calling"))
    opened = proxy.ask(LONG, model="any@1", tools=TOOLS)
    call, result = stripped(message_of(opened))
    reply = proxy.ask(
        [*LONG, call, {**result, "content": "Seen a ship. " * 1400}], model="any@1", tools=TOOLS
    )
    assert message_of(reply)["content"] == "The answer is 42." and BLOCK not in provider.requests[-1].text
    assert reply["reread"]["traces"] == 0 and "without its traces" in reply["reread"]["warnings"][-1]


def test_requests_at_once_on_one_document_miss_the_cache_once(serve, provider):
    provider.cache, provider.script = "shared", Turn("a", "r", delay=0.1)
    proxy = serve("zai")
    with ThreadPoolExecutor(4) as threads:
        questions = [[{"role": "user", "content": f"{DOCUMENT}\n\nWho is {name}?"}] for name in "ABCD"]
        list(threads.map(proxy.ask, questions))
    first_passes = [request for request in provider.requests if BLOCK not in request.text]
    assert len(first_passes) == 20 and sum(request.bill.cached == 0 for request in first_passes) == 1


def test_a_retry_pays_only_for_the_pass_that_failed(serve, provider):
    provider.script = lambda request, sample: (
        Turn(error="balance") if BLOCK in request.text else Turn("a", "r")
    )
    proxy = serve("zai")
    assert proxy.post(LONG, user="ann").status_code != 200 and provider.count == 6

    provider.script = None
    proxy.ask(LONG, user="bo")
    assert provider.count == 12, "another caller must not get these passes"
    assert proxy.ask(LONG, user="ann")["reread"]["traces"] == 5 and provider.count == 13
    proxy.ask(LONG, user="ann")
    assert provider.count == 19, "a request that was answered is sampled anew"


def test_a_retry_keeps_the_first_passes_when_a_later_choice_failed(serve, provider):
    rereads, proxy = iter([Turn("Ann"), Turn(error="balance")]), serve("zai", traces=2)
    provider.script = lambda request, n: next(rereads, "Bo") if BLOCK in request.text else Turn("a", "r")
    assert proxy.post(LONG, n=2).status_code != 200 and provider.count == 4
    assert len(proxy.ask(LONG, n=2)["choices"]) == 2 and provider.count == 6
