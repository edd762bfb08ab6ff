"""What real providers send when a call goes wrong, or goes right in an unusual way."""

import json
from contextlib import nullcontext

import pytest

import reread
from reread.models.call import call
from reread.models.guards import retries
from reread.models.protocol import Failed, Notice, Prefix, Reply, Request
from tests.models.test_chat_streams import decode, delta, sse
from tests.models.test_guards import PROMPT, connected, once
from tests.models.wires.exchanges import send, stream_of, user
from tests.provider import Call, Turn

pytestmark = pytest.mark.usefixtures("profiles")


@pytest.fixture
def waits(monkeypatch):
    """The seconds that retries ask to sleep for. No time passes."""
    asked = []

    class Clock:
        @staticmethod
        async def sleep(seconds):
            asked.append(seconds)

    monkeypatch.setattr(retries, "asyncio", Clock)
    return asked


def error(status, message="", **fields):
    return status, {"error": {"message": message, **fields}}


@pytest.mark.parametrize("family", ["deepseek", "vllm", "anthropic"])
@pytest.mark.parametrize(("reason", "calls"), [("aborted", 3), ("repetition", 1), ("brand_new", 1)])
async def test_only_a_known_finish_reason_gives_an_answer(provider, family, reason, calls):
    provider.script = Turn("The key is und", finish=reason)
    (outcome,) = await once(provider, family=family)
    assert isinstance(outcome, Failed) and reason in str(outcome.error)
    assert provider.count == calls and outcome.usage.output


async def test_a_reply_that_announces_a_tool_call_and_holds_none_is_no_answer(provider):
    provider.script = Turn("Let me look that up.", finish="tool_calls")
    (outcome,) = await once(provider, family="vllm")
    assert isinstance(outcome, Failed) and "sent no call" in str(outcome.error)
    assert provider.count == 1 and outcome.usage.output


async def test_an_unknown_reason_for_an_incomplete_response_is_no_answer(provider):
    response = {"status": "incomplete", "incomplete_details": {"reason": "steered"}, "output": []}
    provider.queue(Turn(raw=stream_of({"type": "response.incomplete", "response": response})))
    assert "steered" in str((await send(provider, "openai")).error)


async def test_a_profile_can_name_more_finish_reasons(provider, profiles):
    profiles('[vllm]\nfinish_reasons = ["all_done"]')
    provider.script = Turn("Whole.", finish="all_done")
    assert (await once(provider, family="vllm"))[0].answer == "Whole."


async def test_content_in_parts_is_read_and_sent_back_in_parts(provider):
    provider.adjust(reasoning="parts")
    provider.queue(Turn("Paris", reasoning="The text names the capital of France."))
    reply = await send(provider, "compatible")
    assert (reply.reasoning, reply.answer) == ("The text names the capital of France.", "Paris")
    assert [part["type"] for part in reply.message["content"]] == ["thinking", "text"]


@pytest.mark.parametrize("how", ["inline", "preopened"])
@pytest.mark.parametrize("name", ["mm:think", "seed:think"])
async def test_namespaced_think_tags_are_read(provider, how, name):
    provider.adjust(reasoning=how, tags=(f"<{name}>", f"</{name}>"))
    provider.queue(Turn("Paris", reasoning="Let me see."))
    reply = await send(provider, "compatible")
    assert (reply.reasoning, reply.answer) == ("Let me see.", "Paris")


@pytest.mark.parametrize(
    "tags",
    [
        ("[THINK]", "[/THINK]"),
        ("◁think▷", "◁/think▷"),
        ("<|channel>thought", "<channel|>"),
        ("{{", "}}"),
        ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ],
)
def test_other_think_tags_are_read_at_any_split(profiles, tags):
    profiles('think_tags = { "{{" = "}}" }')
    content = f"{tags[0]}a [b] c{tags[1]}\n[1] Paris"
    for pieces in ([content], list(content)):
        reply = decode(sse(*(delta(content=piece) for piece in pieces), delta("stop")), model="zai:x")
        assert reply.message == {"role": "assistant", "content": "[1] Paris", "reasoning_content": "a [b] c"}


@pytest.mark.parametrize("kind", [{"type": "reasoning_text"}, {"type": "thought"}, {"thought": True}])
def test_a_part_that_holds_reasoning_is_never_the_answer(kind):
    reply = decode(
        sse(delta(content=[{**kind, "text": "Hm."}, {"type": "text", "text": "Paris"}]), delta("stop"))
    )
    assert (reply.reasoning, reply.answer) == ("Hm.", "Paris")


def test_a_message_beside_a_blank_delta_is_read_once():
    last = {"delta": {"role": "", "content": ""}, "message": {"content": "Paris"}, "finish_reason": "stop"}
    assert decode(sse({"choices": [last]})).answer == "Paris"
    assert decode(sse(delta(content="Paris"), {"choices": [last]})).answer == "Paris"


@pytest.mark.parametrize(
    "raw",
    [
        sse(delta(content=[{"type": "hologram", "value": "oddity"}]), delta("stop")),
        sse({"generated": "oddity"}),
        sse("oddity"),
        sse('"oddity"'),
        b"oddity",
        b'{\n  "text": "oddity"\n}\n',
    ],
)
async def test_an_unreadable_reply_is_paid_for_twice_at_most_and_is_shown(provider, raw):
    provider.script = Turn(raw=raw)
    (outcome,) = await once(provider)
    assert provider.count == 2 and "oddity" in str(outcome.error) and "reread check" in str(outcome.error)
    assert outcome.usage.input  # a spending cap counts it


@pytest.mark.parametrize("hint", [None, 1])
async def test_a_rate_limit_is_waited_out_for_a_minute_with_a_warning(provider, profiles, waits, hint):
    profiles("[qwen]\nbackoff = 0.5")
    provider.script = lambda *_: Turn("ok") if sum(waits) > 60 else Turn(error="rate_limit", retry_after=hint)
    events = []
    (reply,) = await once(provider, family="qwen", on_event=events.append)
    assert reply.answer == "ok"
    assert ["limiting the rate" in event.text for event in events if isinstance(event, Notice)] == [True]


@pytest.mark.parametrize(
    "refusal",
    [
        "rate_limit",
        error(400, "Rate limit exceeded"),
        error(403, "Too many requests"),
        error(503, "Throttled"),
    ],
)
async def test_a_rate_limit_that_never_lifts_ends(provider, refusal):
    provider.script = Turn(error=refusal)
    assert ((await once(provider))[0].error.kind, provider.count) == ("rate_limit", 9)


@pytest.mark.parametrize(
    ("refusal", "seconds"),
    [
        (error(429, "You exceeded your current quota.", details=[{"retryDelay": "41s"}]), 41),
        (error(429, "Rate limit reached on tokens per minute (TPM). Please try again in 1m4.5s."), 64.5),
    ],
)
async def test_a_wait_that_is_asked_for_in_the_error_is_obeyed(provider, waits, refusal, seconds):
    provider.queue(Turn(error=refusal))
    assert isinstance((await once(provider, family="gemini"))[0], Reply) and waits == [seconds]


SPEND_CAP = {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}
TOO_LARGE = "Request too large for model on tokens per minute (TPM): Limit 6000, Requested 9000"


@pytest.mark.parametrize(
    ("family", "refusal", "kind", "words"),
    [
        ("anthropic", error(429, **SPEND_CAP), "balance", "spending limit"),
        ("compatible", error(429, **SPEND_CAP), "balance", "spending limit"),
        *[("zai", error(429, code=code), "balance", "usage limit") for code in ("1304", "1308", "1310")],
        ("openai", error(429, code="project_spend_limit_exceeded"), "balance", "spending limit"),
        ("openrouter", error(403, "Key limit exceeded", code=403), "balance", "spending limit"),
        ("gemini", error(429, details=[{"quotaId": "RequestsPerDayPerProject"}]), "balance", "usage limit"),
        ("compatible", (400, {"code": "invalid", "error": "Incorrect API key provided"}), "auth", "the key"),
        ("compatible", error(403, "Sorry, your account balance is insufficient"), "balance", "cannot pay"),
        ("compatible", error(403, "Your team doesn't have any credits yet"), "balance", "cannot pay"),
        ("compatible", error(429, "You are out of credits"), "balance", "cannot pay"),
        ("compatible", error(403, code="insufficient_user_quota"), "balance", "cannot pay"),
        ("openai", error(429, code="billing_not_active"), "balance", "cannot pay"),
        ("compatible", error(429, "Monthly token quota used up"), "balance", "usage limit"),
        ("compatible", error(400, "Wrong API key"), "auth", "the key"),
        ("compatible", error(413, "Over your rate limit"), "rejected", "tokens a minute"),
        ("compatible", error(413, TOO_LARGE, code="rate_limit_exceeded"), "rejected", "tokens a minute"),
        ("openai", error(429, TOO_LARGE, code="rate_limit_exceeded"), "rejected", "tokens a minute"),
    ],
)
async def test_a_refusal_that_waiting_cannot_mend_fails_at_once_by_name(
    provider, family, refusal, kind, words
):
    provider.script = Turn(error=refusal)
    (outcome,) = await once(provider, family=family)
    assert (outcome.error.kind, provider.count) == (kind, 1) and words in str(outcome.error)


async def test_a_null_removes_the_stream_options(provider):
    await send(provider, "compatible", settings={"extra": {"stream_options": None}})
    assert "stream_options" not in provider.requests[0].body


@pytest.mark.parametrize("model", ["anthropic/claude-opus-5.5", "qwen/qwen3.7-max"])
async def test_claude_and_qwen_hit_the_cache_through_openrouter(provider, model):
    async with connected(provider, "openrouter", {"model": f"openrouter:{model}"}) as opened:
        for question in ("Who?", "Why?"):
            messages = [user(PROMPT[0]["content"] + question)]
            await call(opened, Request(messages, samples=(0, 1), prefix=Prefix("doc", tail=4)))
        await call(opened, Request([user("Only once.")]))
    assert [request.bill.cached > 2000 for request in provider.requests] == [False, True, True, True, False]
    assert "cache_control" not in json.dumps(provider.requests[-1].body)


async def test_a_messages_phase_goes_back_without_any_reasoning(provider):
    content = [{"type": "output_text", "text": "Looking."}]
    item = {"type": "message", "id": "msg_1", "role": "assistant", "phase": "commentary", "content": content}
    provider.queue(Turn(raw=stream_of({"type": "response.completed", "response": {"output": [item]}})))
    reply = await send(provider, "openai")
    assert isinstance(await send(provider, "openai", [user("Hi"), reply.message, user("Go on.")]), Reply)
    sent = provider.requests[1].messages[1]
    assert (sent["phase"], sent["content"], "id" in sent) == ("commentary", "Looking.", False)


def refusing_long_rereads(refusal):
    def script(request, sample):
        return Turn(error=refusal) if len(request.text) > 8000 else Turn("Paris", reasoning="Hmm. " * 1000)

    return script


@pytest.mark.parametrize(
    "refusal",
    [
        (400, {"code": "invalid", "error": "This model's maximum prompt length is 2000."}),
        error(400, "The decoder prompt (length 2600) is longer than the maximum model length of 2000."),
        (400, {"message": "Input Tokens Exceeded: Number of input tokens exceeds maximum length."}),
        error(500, "Context size has been exceeded."),
        (400, {"error": "the input length exceeds the context length"}),
        error(400, "Requested token count exceeds the model's maximum context length of 2000 tokens."),
        error(413, TOO_LARGE),
        error(400, "输入内容过多"),
        error(422, "Bad request"),
        error(400, "This model does not support inputs longer than 2000 tokens."),
        error(400, "The text is too big.", param="contents"),
        (400, ""),
    ],
)
def test_a_refused_reread_is_tried_with_shorter_traces_whatever_the_wording(provider, refusal):
    provider.script = refusing_long_rereads(refusal)
    result = reread.ask("Where?", context="It is in Paris.", traces=2, **provider.settings())
    assert result.answer == "Paris" and "shrunk" in result.warnings[-1]
    assert [request.status for request in provider.requests] == [200, 200, refusal[0], 200]


@pytest.mark.parametrize(("message", "shortens"), [("No room in the KV cache.", True), ("Oops.", False)])
def test_a_lasting_server_error_shortens_the_traces_only_if_it_speaks_of_size(provider, message, shortens):
    provider.script = refusing_long_rereads(error(500, message))
    with nullcontext() if shortens else pytest.raises(reread.ModelError):
        reread.ask("Where?", context="It is in Paris.", traces=2, **provider.settings())
    assert provider.count == 2 + 5 + shortens


@pytest.mark.parametrize(
    "refusal",
    [error(400, "Blocked.", code="content_filter"), error(402), error(400, "Unknown parameter: seed")],
)
def test_a_reread_that_is_refused_for_another_cause_is_not_shortened(provider, refusal):
    provider.script = refusing_long_rereads(refusal)
    with pytest.raises(reread.ModelError):
        reread.ask("Where?", context="It is in Paris.", traces=2, **provider.settings())
    assert provider.count == 3


@pytest.mark.parametrize("family", ["vllm", "sglang"])
def test_a_server_that_lists_its_window_is_sent_nothing_too_long(provider, family):
    provider.window = 4096
    with pytest.raises(reread.InputError, match="4,096"):
        reread.ask("Where?", context="word " * 9000, strategy="trace-as-state", **provider.settings(family))
    assert provider.count == 0


@pytest.mark.parametrize(("family", "marked"), [("anthropic", 1), ("zai", 0), ("openai", 0)])
def test_an_agents_failed_tool_is_marked_where_the_api_has_a_mark(provider, family, marked):
    def invert(number: int) -> float:
        """Divide one by a number."""
        return 1 / number

    provider.queue(Turn(calls=[Call("invert", {"number": 0}), Call("invert", {"number": 2})]))
    assert reread.Agent(tools=[invert], **provider.settings(family)).run("Invert 0 and 2.").answer
    assert json.dumps(provider.requests[1].body).count('"is_error": true') == marked
