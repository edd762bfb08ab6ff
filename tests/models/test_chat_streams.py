"""Chat Completions streams: the real recordings, and the faults that other tools shipped."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reread.carry.reasoning import visible_text
from reread.models.call import call
from reread.models.catalog import resolve_profile
from reread.models.chunks import EventReader
from reread.models.connect import open_model
from reread.models.options import ModelOptions
from reread.models.protocol import Failed, Reasoning, Reply, Request, Text
from reread.models.think_tags import ThinkSplitter
from reread.models.usage import Price, Usage
from reread.models.wires.chat import ChatDecoder, read_usage
from tests.helpers import shared_data
from tests.provider import Turn

REQUEST = Request([{"role": "user", "content": "Hi"}])


def sse(*chunks, done=True):
    lines = [f"data: {c if isinstance(c, str) else json.dumps(c, ensure_ascii=False)}\n\n" for c in chunks]
    return ("".join(lines) + "data: [DONE]\n\n" * done).encode()


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def decode(raw, size=1 << 20, model="compatible:x"):
    reader, decoder = EventReader(), ChatDecoder(resolve_profile(model), REQUEST)
    pieces = (raw[start : start + size] for start in range(0, len(raw), size))
    events = [event for piece in pieces for chunk in reader.feed(piece) for event in decoder.feed(chunk)]
    *events, last = [*events, *decoder.close()]
    if isinstance(last, Reply) and json.dumps(last.text).count("\\ud") == 0:
        assert "".join(event.text for event in events if isinstance(event, Text)) == last.text
        assert "".join(event.text for event in events if isinstance(event, Reasoning)) == last.reasoning
    return last


async def over_http(provider, raw, split=1 << 16):
    provider.queue(Turn(raw=raw, split=split))
    async with open_model("compatible:x", ModelOptions(base_urls=(provider.url(),))) as model:
        return (await call(model, REQUEST))[0]


def recorded_deltas(raw):
    chunks = [json.loads(line[5:]) for line in raw.split(b"\n") if line.startswith(b"data: {")]
    return [choice["delta"] for chunk in chunks for choice in chunk["choices"]], chunks


@pytest.mark.parametrize(
    "name",
    [
        "deepseek-reasoning",
        "deepseek-tool-call",
        "glm-reasoning",
        "qwen-reasoning",
        "qwen-tool-call",
        "inline-think-tags",
        "openrouter-signed-reasoning",
    ],
)
async def test_a_recording_reads_the_same_at_any_split(provider, name):
    raw = shared_data(f"streams/{name}.sse").read_bytes()
    deltas, chunks = recorded_deltas(raw)
    reasoning = "".join(d.get("reasoning_content") or d.get("reasoning") or "" for d in deltas)
    text = "".join(d.get("content") or "" for d in deltas)
    if name == "inline-think-tags":
        reasoning, text = text.removeprefix("<think>").split("</think>")
        text = text.lstrip()
    usage = [chunk["usage"] for chunk in chunks if chunk.get("usage")][-1]

    reply = await over_http(provider, raw, split=997)

    assert (reply.reasoning, reply.text) == (reasoning, text)
    assert (reply.usage.input, reply.usage.output) == (usage["prompt_tokens"], usage["completion_tokens"])
    assert reply.model == chunks[-1]["model"]
    assert reply.finish == ("tool_calls" if "tool" in name else "stop")
    if "tool" in name:
        (tool_call,) = reply.message["tool_calls"]
        assert tool_call["id"] and tool_call["function"]["name"] == "weather"
        assert json.loads(tool_call["function"]["arguments"]) == {"location": "San Francisco"}
    assert all(decode(raw, size) == reply for size in (1, 7, 4096))


async def test_signed_reasoning_is_put_together_whole():
    reply = decode(shared_data("streams/openrouter-signed-reasoning.sse").read_bytes())
    (detail,) = reply.message["reasoning_details"]
    assert detail["text"] == reply.reasoning == "This is a simple arithmetic question. 2+2 equals 4."
    assert detail["signature"].startswith("Et0BCkgI")


async def test_an_error_after_the_finish_reason_is_a_failure(provider):
    outcome = await over_http(provider, shared_data("streams/openrouter-late-error.sse").read_bytes())
    assert isinstance(outcome, Failed) and "Token limit reached" in str(outcome.error)
    assert not outcome.error.transient and outcome.usage.input == 43


@given(st.text(min_size=1), st.text(), st.integers(1, 40), st.sampled_from([b"\n", b"\r\n", b"\r"]))
def test_any_text_survives_any_split_and_line_end(reasoning, text, size, line_end):
    text = f"a\u2028\x85{text}"
    raw = sse(delta(reasoning_content=reasoning), delta(content=text), delta("stop")).replace(b"\n", line_end)
    reply = decode(raw, size)
    assert (reply.reasoning, reply.text) == (reasoning, text)


def test_a_surrogate_pair_split_between_chunks_is_one_character():
    raw = sse(json.dumps(delta(content="a\ud83d")), json.dumps(delta("stop", content="\ude00")))
    assert decode(raw).text == "a😀"


def test_signs_of_life_nulls_and_a_usage_chunk():
    usage = {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 2}}
    raw = b"\xef\xbb\xbf: wait\n\n:\n\ndata: : wait\n\n" + sse(
        {"choices": [{"index": 0, "delta": None}]}, delta(content="ok", tool_calls=None), delta("stop"), usage
    )
    reply = decode(raw, 3)
    assert (reply.answer, reply.usage) == ("ok", Usage(missed_input=9, output=2))


def test_an_event_may_span_several_data_lines():
    raw = b'data: {"choices": [{"delta":\r\ndata: {"content": "ok"}, "finish_reason": "stop"}]}\r\n\r\n'
    assert [decode(raw, size).answer for size in (1, 500)] == ["ok", "ok"]


@pytest.mark.parametrize(
    ("content", "reasoning", "answer"),
    [
        ("<think>ok</think>End it with </think> please", "ok", "End it with </think> please"),
        ("2+5 is 7</think>7", "2+5 is 7", "7"),
        ("\n<thought>a < b</thought>\n\nb", "a < b", "b"),
        ("<thinker> is no tag", "", "<thinker> is no tag"),
        ("Wrap it in <think> and </think> tags", "", "Wrap it in <think> and </think> tags"),
        ("<think>never closed</thi", "never closed</thi", ""),
        ("End it with </think> please", "", "End it with </think> please"),
        ("Write `</think>` or '</think>'.", "", "Write `</think>` or '</think>'."),
        ("Is `</think>` a tag?\n</think>\nYes", "Is `</think>` a tag?\n", "Yes"),
        ('So "Paris"</think>Paris', 'So "Paris"', "Paris"),
        ("One ` only\n</think>\n\n7", "One ` only\n", "7"),
        ("It is 7 </think>\n7", "It is 7 ", "7"),
        ("It is 7. </think> 7", "It is 7. ", "7"),
        ("<think>a</think>\n<think>b</think>7", "ab", "7"),
    ],
)
def test_think_tags(content, reasoning, answer):
    for pieces in ([content], list(content)):
        reply = decode(sse(*(delta(content=piece) for piece in pieces), delta("stop")))
        assert (reply.reasoning, reply.text, reply.message["content"]) == (reasoning, answer, content)
    assert visible_text(content, True) == answer


def test_a_closing_tag_is_text_once_reasoning_came_in_its_own_field():
    assert decode(sse(delta(reasoning="r"), delta("stop", content="use </think>"))).text == "use </think>"


@given(st.lists(st.sampled_from(["<think>", "</think>", "think>", *"</a \n`'."])), st.booleans())
def test_think_tags_split_the_same_in_pieces_whole_and_in_a_history(parts, preopened):
    def split(pieces):
        splitter = ThinkSplitter(preopened)
        released = [*map(splitter.feed, pieces), splitter.close()]
        return tuple(map("".join, zip(*released, strict=True)))

    content = "".join(parts)
    assert split(content) == split([content])
    if "<think> " not in content:  # left open, a history takes it for a mention; a stream cannot wait to see
        assert split(content)[1] == visible_text(content, preopened)


def test_a_new_id_starts_a_call_and_a_bare_fragment_continues_the_latest():
    fragments = [
        {"index": 0, "id": "p", "function": {"name": "f", "arguments": '{"n":1}'}},
        {"index": 0, "id": "q", "function": {"name": "f", "arguments": '{"n":'}},
        {"function": {"arguments": "2}"}},
    ]
    reply = decode(sse(*(delta(tool_calls=[fragment]) for fragment in fragments), delta("tool_calls")))
    calls = [(c["id"], c["function"]["arguments"]) for c in reply.message["tool_calls"]]
    assert calls == [("p", '{"n":1}'), ("q", '{"n":2}')]


@pytest.mark.parametrize(
    ("raw", "kind"),
    [
        (sse(delta(content="half"), done=False), "connection"),
        (sse(delta(content="half")), "connection"),
        (sse(delta(content="half"), "{not json", delta("stop")), "connection"),
        (sse(delta("content_filter", content="half"), delta("stop")), "filtered"),
        (sse(delta("stop", refusal="No.")), "filtered"),
        (sse(delta("network_error", content="half")), "server"),
        (sse(delta(content="half"), done=False) + b'{"error":"runner stopped"}\n', "server"),
        (sse(delta("stop", content="all"), {"base_resp": {"status_code": 1013}}), "server"),
        (sse({"choices": "what"}), "server"),
    ],
)
async def test_a_broken_reply_is_never_an_answer(provider, raw, kind):
    outcome = await over_http(provider, raw)
    assert isinstance(outcome, Failed) and outcome.error.kind == kind


def test_an_unknown_finish_reason_is_an_end_and_length_is_no_answer():
    assert decode(sse(delta("eos", content="all"))).answer == "all"
    assert decode(sse(delta("length", content="half"))).answer is None


def test_cached_and_reasoning_tokens_are_counted_once():
    usage = read_usage(
        {
            "prompt_tokens": 1000,
            "completion_tokens": 500,
            "prompt_tokens_details": {"cached_tokens": 800},
            "completion_tokens_details": {"reasoning_tokens": 400},
        }
    )
    assert usage.input + usage.output == 1500
    assert Price(input=1, cached=0.10, output=2).cost(usage) == pytest.approx(0.00128)
