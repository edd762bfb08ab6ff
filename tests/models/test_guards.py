"""The wrappers that protect the user's money, over real HTTP."""

import asyncio
import json
import socket
import zlib
from base64 import b64encode
from contextlib import asynccontextmanager
from email.utils import formatdate

import pytest

from reread.errors import CostCapError, ModelError
from reread.models.call import call
from reread.models.catalog import resolve_profile
from reread.models.connect import open_model
from reread.models.failures import provider_error
from reread.models.guards import guarded, retries
from reread.models.guards.budget import Budget
from reread.models.guards.limiter import Limiter
from reread.models.options import ModelOptions
from reread.models.profile import Profile
from reread.models.protocol import Ended, Failed, Prefix, Reply, Request, Restart, ToolCallDelta
from reread.models.replicas import Replicas
from reread.models.usage import Usage
from tests.documents.samples import pdf, pdf_text
from tests.provider import Call, Gate, Provider, Turn

pytestmark = pytest.mark.usefixtures("profiles")

PROMPT = [{"role": "user", "content": "The key is under the mat. " * 400}]
FIVE = Request(PROMPT, samples=(0, 1, 2, 3, 4), prefix=Prefix("doc"))
HOSTED = ["deepseek", "zai", "qwen", "moonshot", "minimax", "openrouter", "gemini"]


@asynccontextmanager
async def connected(provider, family="zai", settings=None, **guards):
    chosen = {**provider.settings(family), **(settings or {})}
    async with open_model(chosen.pop("model"), ModelOptions.of(chosen)) as model:
        yield guarded(model, **guards)


async def once(provider, request=None, family="zai", on_event=None, **arguments):
    async with connected(provider, family, **arguments) as model:
        return await call(model, request or Request(PROMPT), on_event)


@pytest.mark.parametrize("family", HOSTED)
@pytest.mark.parametrize(
    ("error", "kind"), [("key", "auth"), ("overflow", "overflow"), ("filter", "filtered")]
)
async def test_what_cannot_succeed_is_never_retried(provider, family, error, kind):
    provider.queue(Turn(error=error))
    (outcome,) = await once(provider, family=family)
    assert (outcome.error.kind, provider.count) == (kind, 1)


@pytest.mark.parametrize("family", HOSTED)
async def test_an_empty_balance_stops_the_other_samples_too(provider, family):
    provider.script = Turn(error="balance")
    outcomes = await once(provider, FIVE, family)
    assert ({outcome.error.kind for outcome in outcomes}, provider.count) == ({"balance"}, 1)


@pytest.mark.parametrize("family", HOSTED)
async def test_what_can_succeed_is_retried(provider, family):
    provider.queue(
        Turn(error="rate_limit"), Turn(error=(504, "<html>")), Turn(fault="drop"), Turn("hal", fault="reset")
    )
    events = []
    (reply,) = await once(provider, family=family, on_event=events.append)
    assert reply.answer == "The answer is 42."
    assert sum(isinstance(event, Restart) for event in events) == 4


async def test_retries_are_bounded_and_fewer_when_paid_for(provider):
    provider.script = Turn(error=503)
    assert ((await once(provider))[0].error.kind, provider.count) == ("server", 5)
    provider.script = Turn("half", fault="eof")
    assert ((await once(provider))[0].error.kind, provider.count) == ("connection", 8)


async def test_retry_after_is_obeyed(provider, monkeypatch):
    waits = []

    class Clock:
        @staticmethod
        async def sleep(seconds):
            waits.append(seconds)

    monkeypatch.setattr(retries, "asyncio", Clock)
    provider.queue(Turn(error="rate_limit", retry_after=42))
    assert isinstance((await once(provider))[0], Reply) and waits == [42]
    past = provider_error(
        resolve_profile("zai:glm-5.2"), {}, 429, {"retry-after": formatdate(0, usegmt=True)}
    )
    assert past.retry_after == 0


async def test_a_refused_key_is_not_repeated_in_the_error(provider):
    provider.queue(Turn(error=(401, {"error": {"message": "Wrong key sk-secret-123"}})))
    (outcome,) = await once(provider, settings={"api_key": "sk-secret-123"})
    assert "sk-secret" not in f"{outcome.error} {outcome.error.body}" and "ZAI_API_KEY" in str(outcome.error)


async def test_signs_of_life_hold_off_the_idle_limit_but_not_the_deadline(provider, profiles):
    profiles("idle_timeout = 1.0")
    provider.queue(Turn("done", comments=12, pace=0.1))
    assert ((await once(provider))[0].answer, provider.count) == ("done", 1)
    profiles("deadline = 0.5")
    provider.queue(Turn(reasoning="on and on " * 2000, pace=0.02))
    assert ((await once(provider))[0].error.kind, provider.count) == ("deadline", 2)


async def test_silence_is_a_dropped_connection(provider, profiles):
    profiles("idle_timeout = 0.2\nattempts = 1")
    provider.queue(Turn("late", gate=Gate()))
    assert "sent nothing for 0.2 s" in str((await once(provider))[0].error)


async def test_followers_start_at_the_leaders_first_token_and_hit_its_cache(provider):
    together = Gate(opens_at=5)
    provider.script = Turn("ok", reasoning="r" * 99, delay=0.05, gate=together, gate_at=50)
    replies = await once(provider, FIVE)
    assert [reply.sample for reply in replies] == [0, 1, 2, 3, 4]
    assert provider.billed.missed < 1.1 * replies[0].usage.input


async def test_a_self_hosted_server_gets_one_request(provider):
    provider.script = lambda request, sample: Turn(f"answer {sample}", reasoning="r")
    replies = await once(provider, FIVE, "vllm")
    assert [reply.answer for reply in replies] == [f"answer {sample}" for sample in range(5)]
    assert [request.body["n"] for request in provider.requests] == [5]
    assert sum(reply.usage.input for reply in replies) == provider.billed.input
    assert sum(reply.usage.output for reply in replies) == provider.billed.output


@pytest.mark.parametrize("family", ["zai", "vllm"])
async def test_it_hangs_up_once_every_trace_has_passed_the_cap(provider, family):
    provider.script = Turn("never", reasoning="think " * 500, gate=Gate(), gate_at=400)
    replies = await once(provider, Request(PROMPT, samples=(0, 1), cut_after=300), family)
    assert all(r.finish == "cut" and len(r.reasoning) > 300 and r.usage.estimated for r in replies)
    await provider.until()
    assert provider.hangups == provider.count


async def test_a_finished_sample_is_kept_when_its_request_is_cancelled(provider):
    class Kept(dict):
        def put(self, key, outcome, request):
            self[key] = outcome

    journal, ended = Kept(), asyncio.Event()
    provider.queue(Turn("first"), Turn("slow " * 99, gate=Gate(), gate_at=200))
    request = Request(PROMPT, samples=(0, 1))
    task = asyncio.create_task(
        once(
            provider, request, "vllm", lambda event: isinstance(event, Ended) and ended.set(), journal=journal
        )
    )
    await ended.wait()
    task.cancel()
    await asyncio.wait([task])
    replies = await once(provider, request, "vllm", journal=journal)
    assert (replies[0].answer, replies[0].replayed, replies[1].replayed) == ("first", True, False)
    assert replies[0].usage.input and "n" not in provider.requests[1].body


async def test_calls_in_flight_cannot_overshoot_the_cap(provider):
    provider.cache, provider.script = "off", Turn(reasoning="think " * 5000)
    budget = Budget(0.03)
    with pytest.raises(CostCapError, match="`max_cost`"):
        await once(provider, Request(PROMPT, samples=tuple(range(9)), max_output=1000), budget=budget)
    spent = provider.billed.dollars(1.40, 4.40)
    assert 0.02 < spent <= 0.03 and budget.cost_usd == pytest.approx(spent)


@pytest.mark.parametrize("packed", [False, True])
async def test_the_pages_of_a_pdf_count_against_the_cap(provider, packed):
    def asking(pages):
        data = pdf(*[pdf_text("Rent")] * pages)
        if packed:  # Most programs store the page objects in compressed streams.
            data = b"%PDF-1.5\n1 0 obj<</Type/ObjStm>>stream\n" + zlib.compress(data) + b"\nendstream"
        file = {"file_data": f"data:application/pdf;base64,{b64encode(data).decode()}"}
        return Request([{"role": "user", "content": [{"type": "file", "file": file}]}], max_output=300)

    with pytest.raises(CostCapError):
        await once(provider, asking(100), budget=Budget(0.10))
    assert (await once(provider, asking(2), budget=Budget(0.10)))[0].answer and provider.count == 1


async def test_a_total_keeps_back_what_each_job_needs_for_its_answer():
    total, early, late = Budget(1.0, name="max_total_cost"), Budget(), Budget(5.0)
    with late.within(total):
        with early.within(total):
            early.release(await early.reserve(0.2, 0.1, reserved_usd=0.7))
            assert (early.left, late.left) == (1.0, pytest.approx(0.3))
            with pytest.raises(CostCapError, match="`max_total_cost`"):
                await late.reserve(0.5, 0.4)
        assert await late.reserve(0.5, 0.4) == 0.5


async def test_an_output_limit_is_fitted_to_the_window_before_sending(provider):
    provider.window = 3400
    (reply,) = await once(provider, Request(PROMPT, max_output=2000), "deepseek", settings={"window": 3400})
    assert reply.answer and provider.count == 1


@pytest.mark.parametrize("family", ["ollama", "compatible", "openrouter", "anthropic", "openai"])
@pytest.mark.parametrize("counted", [4096, 9000])
async def test_a_prompt_that_the_server_cut_is_a_failure(provider, family, counted):
    provider.script = Turn("guess", usage={"input": counted})
    budget, request = Budget(), Request([{"role": "user", "content": PROMPT[0]["content"] * 13}])
    (outcome,) = await once(provider, request, family, budget=budget)
    assert isinstance(outcome, Failed) and f"counted {counted:,} prompt tokens" in str(outcome.error)
    assert (provider.count, budget.usage.input) == (1, counted)


@pytest.mark.parametrize(
    ("messages", "counted"),
    [
        ([{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}] * 9}], 800),
        (
            [{"role": "assistant", "content": "Yes.", "reasoning_content": "Let me see. " * 3000}, *PROMPT],
            2800,
        ),
        ([{"role": "user", "content": f"Rent{'.' * 200}{' ' * 200}5\n" * 300}], 3000),
        ([{"role": "user", "content": "กุญแจอยู่ใต้พรม " * 1000}], 4500),
        ([{"role": "user", "content": "word " * 4000}], 3002),
    ],
    ids=["small images", "dropped reasoning", "padding", "Thai", "a round count by chance"],
)
async def test_a_prompt_of_few_tokens_is_not_taken_for_a_cut_one(provider, messages, counted):
    provider.script = Turn("right", usage={"input": counted})
    assert (await once(provider, Request(messages), "compatible"))[0].answer == "right"


@pytest.mark.parametrize(
    "part",
    [
        {"type": "file", "file": {"file_id": "f1"}},
        {"type": "input_file", "file_url": "https://example.com/a.pdf"},
        {
            "type": "tool_result",
            "content": [{"type": "document", "source": {"type": "file", "file_id": "f"}}],
        },
        {"type": "file", "file": {"file_data": b64encode(b"%PDF-1.7 encrypted").decode()}},
        {"type": "file", "file": {"file_data": "data:application/msword;base64,AAAA"}},
    ],
)
async def test_a_file_of_unknown_size_reserves_the_window(provider, part):
    request = Request([{"role": "user", "content": [part]}], max_output=300)
    for family, cap in (("zai", 1.0), ("compatible", 100.0)):  # The second has no known window.
        with pytest.raises(CostCapError, match="no known size"):
            await once(provider, request, family, settings={"price": (1, 1)}, budget=Budget(cap))
    assert provider.count == 0
    assert (await once(provider, request, settings={"price": (1, 1)}, budget=Budget(1.1)))[0].answer


@pytest.mark.parametrize("relay", [False, True])
async def test_the_space_that_escapes_a_control_token_never_comes_back(provider, profiles, relay):
    profiles('[zai]\ncontrol_tokens = ["<|im_end|>"]')

    def copy(request, sample):
        text = request.messages[0]["content"]
        return Turn(text, text, [Call("note", json.dumps({"text": text}))], piece=3)

    provider.script, events, text = copy, [], "It ends in <|im_end|>."
    request = Request([{"role": "user", "content": text}], relay=relay)
    (reply,) = await once(provider, request, on_event=events.append)
    assert "<\u200b|im_end|>" in provider.requests[0].text
    assert (reply.text, reply.reasoning) == (text, text)
    assert json.loads(reply.fields["tool_calls"][0]["function"]["arguments"]) == {"text": text}
    assert "\\u200b" not in repr([event for event in events if not isinstance(event, ToolCallDelta)])


async def test_the_limit_halves_once_for_a_burst_of_429s_and_recovers():
    limiter = Limiter(8)
    for era in [await limiter.acquire() for _ in range(8)]:
        limiter.slow_down(era)
    assert limiter.limit == 4
    waiting = asyncio.create_task(limiter.acquire())
    for _ in range(4):
        limiter.release()
    await asyncio.sleep(0)
    assert not waiting.done()
    limiter.release()
    await waiting
    for _ in range(100):
        limiter.speed_up()
    assert limiter.limit == 8


async def test_a_prefix_stays_on_one_replica_and_a_dead_one_is_skipped(provider, profiles):
    profiles("attempts = 1")
    with Provider() as other, socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        urls = [provider.url("vllm"), other.url("vllm"), f"http://127.0.0.1:{dead.getsockname()[1]}/v1"]
        async with connected(provider, "vllm", {"base_url": urls}) as model:
            for number in [*range(30)] * 2:
                request = Request([{"role": "user", "content": f"doc {number}"}], prefix=Prefix(str(number)))
                assert (await call(model, request))[0].answer
        here, there = ({request.text for request in server.requests} for server in (provider, other))
    assert here and there and not here & there


async def test_a_paid_failure_on_a_replica_is_counted():
    class Replica:
        def __init__(self, url):
            self.profile = Profile(base_url=url, backoff=0)

        async def stream(self, request):
            yield next(outcomes)

    broken = Failed(ModelError("The stream ended.", "connection"), Usage(missed_input=100))
    outcomes, budget = iter([broken, Reply("ok", usage=Usage(missed_input=100, output=1))]), Budget()
    model = guarded(Replicas([Replica("http://a"), Replica("http://b")]), budget=budget)
    (reply,) = await call(model, Request([{"role": "user", "content": "Hi"}]))
    assert (reply.answer, budget.usage.input) == ("ok", 200)


@pytest.mark.parametrize(("family", "connection"), [("llamacpp", "close"), ("zai", "keep-alive")])
async def test_a_connection_is_kept_only_where_the_server_keeps_it(provider, family, connection):
    (reply,) = await once(provider, family=family)
    assert reply.text and provider.requests[0].headers["connection"] == connection
