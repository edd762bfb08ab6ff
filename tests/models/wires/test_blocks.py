"""What must hold on both Messages and Responses."""

from dataclasses import replace

import pytest

from reread.errors import ModelError
from reread.models.cache_marks import mark_shared_end
from reread.models.catalog import resolve_profile
from reread.models.chunks import EventReader
from reread.models.protocol import Failed, Prefix, Reasoning, Reply, Request, Text
from reread.models.wires import wire_named
from tests.helpers import shared_data
from tests.models.wires.exchanges import TOOLS, results, send, user
from tests.provider import Call, Turn

KEYS = {"anthropic": "thinking_blocks", "openai": "reasoning_items"}
CALLING = Turn("Adding.", "I must add.", [Call("add", {"a": 1}), Call("add", {"a": 2})])


@pytest.fixture(params=KEYS)
def family(request):
    return request.param


def decoded(model, raw, split):
    """Without a socket, which could join the pieces again."""
    profile = resolve_profile(model, priced=False)
    reader, decoder = EventReader(), wire_named(profile.wire).decoder(profile, Request([]))
    chunks = (chunk for at in range(0, len(raw), split) for chunk in reader.feed(raw[at : at + split]))
    return [event for chunk in chunks for event in decoder.feed(chunk)] + list(decoder.close())


def joined(events, kind):
    return "".join(event.text for event in events if isinstance(event, kind))


@pytest.mark.parametrize(
    ("family", "name", "reasoning", "text", "tokens", "opaque"),
    [
        ("anthropic", "anthropic-thinking", "This is a", "Here are", (43, 282), ["thinking"]),
        ("anthropic", "anthropic-redacted", "", "I notice", (92, 189), ["redacted_thinking"] * 2),
        (
            "openai",
            "openai-responses-summary",
            "**Providing",
            "I'm not",
            (13, 1680),
            ["reasoning", "message"],
        ),
    ],
)
async def test_recordings_at_any_split(provider, family, name, reasoning, text, tokens, opaque):
    raw = shared_data(f"streams/{name}.sse").read_bytes()
    provider.queue(Turn(raw=raw, split=257))
    reply = await send(provider, family, events=(events := []))
    assert (joined(events, Reasoning), joined(events, Text)) == (reply.reasoning, reply.text)
    for split in (1, 2, 3, 7, 64, 1000, len(raw)):
        assert decoded(provider.model(family), raw, split) == events
    assert reply.reasoning.startswith(reasoning) and reply.answer.startswith(text) and reply.summarised
    assert (reply.usage.input, reply.usage.output) == tokens
    assert [entry["type"] for entry in reply.fields[KEYS[family]]] == opaque
    first = reply.fields[KEYS[family]][0]
    secret = first.get("signature") or first.get("data") or first["encrypted_content"]
    assert f'"{secret}"'.encode() in raw
    provider.queue(Turn(raw=raw[: len(raw) * 3 // 4]))
    assert (await send(provider, family)).error.kind == "connection"


@pytest.mark.parametrize("redacted", [False, True])
@pytest.mark.parametrize("kept", [False, True])
async def test_a_tool_episode_with_or_without_its_reasoning(provider, family, kept, redacted):
    provider.queue(*(replace(turn, redacted=redacted) for turn in (CALLING, replace(CALLING, text=""))), "3")
    messages = [user("Add.")]
    for _ in range(2):
        reply = await send(provider, family, messages, fields={"tools": TOOLS})
        assert (reply.finish, reply.reasoning) == ("tool_calls", "" if redacted else "I must add.")
        assert [made["function"]["arguments"] for made in reply.message["tool_calls"]] == [
            '{"a":1}',
            '{"a":2}',
        ]
        message = {key: value for key, value in reply.message.items() if kept or key != KEYS[family]}
        messages += [message, *results(message)]
    assert (await send(provider, family, messages, fields={"tools": TOOLS})).answer == "3"
    last = provider.requests[-1]
    assert ("I must add." in str(last.body)) == (kept and not redacted)
    assert "Adding." in last.text and not last.dropped_blocks


async def test_other_providers_reasoning_is_ignored(provider, family):
    provider.queue(CALLING)
    foreign = (await send(provider, next(name for name in KEYS if name != family))).message
    foreign |= {"reasoning": "I must add.", "reasoning_details": [{"text": "I must add."}]}
    assert isinstance(await send(provider, family, [user("Hi"), foreign, *results(foreign)]), Reply)
    assert "I must add." not in str(provider.requests[-1].body)


async def test_a_reply_cut_off_while_thinking_can_be_sent_back(provider, family):
    provider.queue(Turn("never", "r" * 400))
    reply = await send(provider, family, max_output=20)
    assert (reply.finish, reply.reasoning, reply.answer) == ("length", "r" * 80, None)
    assert (await send(provider, family, [user("Hi"), reply.message, user("Go on")])).answer


@pytest.mark.parametrize(
    ("turn", "kind"),
    [
        (Turn(error="key"), "auth"),
        (Turn(error="balance"), "balance"),
        (Turn(error="rate_limit"), "rate_limit"),
        (Turn(error="overflow"), "overflow"),
        (Turn(error="filter"), "filtered"),
        (Turn(error="server"), "server"),
        (Turn("Half", finish="filter"), "filtered"),
        (Turn("Half", fault="server"), "server"),
        (Turn("Half", fault="balance"), "balance"),
        (Turn("Half", fault="rate_limit"), "rate_limit"),
        (Turn("Half", fault="eof"), "connection"),
        (Turn("Half", fault="reset"), "connection"),
    ],
)
async def test_failures(provider, family, turn, kind):
    provider.queue(turn)
    outcome = await send(provider, family)
    assert isinstance(outcome, Failed) and outcome.error.kind == kind


@pytest.mark.parametrize("piece", [1, 3, 99])
@pytest.mark.parametrize(("text", "answer"), [("one\ntwo\n\nthree", "one\ntwo"), ("one\n", "one\n")])
async def test_stop_sequences_that_the_api_cannot_take(provider, family, piece, text, answer):
    provider.queue(Turn(text, piece=piece))
    reply = await send(provider, family, events=(events := []), fields={"stop": "\n\n"})
    assert reply.answer == joined(events, Text) == answer


async def test_only_a_shared_prefix_is_cached(provider, family):
    document = "word " * 800
    usages = [
        (await send(provider, family, [user(document + question)], prefix=prefix)).usage
        for question, prefix in [("Who?", None), ("Why?", Prefix("k", 4)), ("How?", Prefix("k", 4))]
    ]
    assert [(usage.input, usage.cache_write, usage.cached_input) for usage in usages] == [
        (1001, 0, 0),
        (1001, 1000, 0),
        (1001, 0, 1000),
    ]
    assert provider.requests[-1].text == document + "How?"


async def test_a_growing_conversation_reads_its_own_cache(provider, family):
    provider.queue(CALLING)
    messages = [user("word " * 800)]
    first = await send(provider, family, messages, prefix=Prefix("k"))
    second = await send(
        provider, family, [*messages, first.message, *results(first.message)], prefix=Prefix("k")
    )
    assert second.usage.cached_input == first.usage.input


@pytest.mark.parametrize(
    ("tail", "expected"),
    [
        (0, ["ab", " cd", "ef *"]),
        (1, ["ab", " cd", "ef *"]),
        (2, ["ab", " cd", "e*", "f "]),
        (3, ["ab", " cd*", "ef "]),
        (5, ["ab*", " cd", "ef "]),
        (7, ["a*", "b", " cd", "ef "]),
        (99, ["ab", " cd", "ef "]),
    ],
)
def test_the_mark_never_leaves_a_blank_block(tail, expected):
    contents = [[{"type": "text", "text": text} for text in texts] for texts in (["ab"], [" cd", "ef "])]
    mark_shared_end(contents, tail, {"mark": "*"})
    assert [block["text"] + block.get("mark", "") for blocks in contents for block in blocks] == expected


async def test_a_gateway_that_does_not_stream(provider, family):
    provider.script = CALLING
    streamed = await send(provider, family)
    provider.adjust(family, streams=False)
    whole = await send(provider, family)
    assert (whole.text, whole.reasoning, whole.usage) == (streamed.text, streamed.reasoning, streamed.usage)
    assert isinstance(
        await send(provider, family, [user("Hi"), whole.message, *results(whole.message)]), Reply
    )


@pytest.mark.parametrize("calls", [(), CALLING.calls])
async def test_gemini_signatures_survive_the_chat_wire(provider, calls):
    provider.queue(replace(CALLING, calls=calls))
    reply = await send(provider, "gemini")
    assert (reply.text, reply.reasoning, reply.summarised) == ("Adding.", "I must add.", True)
    signed = reply.message["tool_calls"][0] if calls else reply.message
    following = results(reply.message) if calls else [user("And?")]
    assert (await send(provider, "gemini", [user("Hi"), reply.message, *following])).answer
    assert signed["extra_content"]["google"]["thought_signature"] in str(provider.requests[-1].body)


@pytest.mark.parametrize(
    "request_parts",
    [{"messages": [user(["bare"])]}, {"fields": {"stop": 5}}, {"fields": {"response_format": "json"}}],
)
async def test_a_malformed_request_is_refused_before_it_is_sent(provider, family, request_parts):
    with pytest.raises(ModelError, match="not in Chat Completions' shape"):
        await send(provider, family, **request_parts)
    assert not provider.requests
