import pytest
from anthropic.types import ThinkingBlock, ToolUseBlock
from openai.types.chat import ChatCompletionMessage

from reread import InputError, carry_forward
from reread.carry import carry_request, episode_start, reasoning_text
from reread.models.profile import Profile, ReasoningReplay
from reread.models.protocol import Request
from tests.carry.messages import assistant, call, result, traces, user

HISTORY = [
    *(user(), assistant("x", "c1"), result("c1"), assistant("y", content="7")),
    *(user(), assistant("z", "c2"), result("c2")),
]
REMINDER = "<system-reminder>2 steps left</system-reminder>"
SIGNED = {"google": {"thought_signature": "c2ln"}}
THINKING = {"type": "thinking", "thinking": "hm", "signature": "c2ln"}
REDACTED = {"type": "redacted_thinking", "data": "c2ln"}
TEXT = {"type": "text", "text": "7"}


def tool_use(id):
    return {"type": "tool_use", "id": id, "name": "lookup", "input": {}}


def tool_result(id):
    return {"type": "tool_result", "tool_use_id": id, "content": "7"}


@pytest.mark.parametrize(
    ("policy", "kept"),
    [
        ("auto", [None, None, "z"]),
        ("episode", [None, None, "z"]),
        ("keep", ["x", "y", "z"]),
        ("drop", [None, None, None]),
    ],
)
def test_policies(policy, kept):
    assert traces(carry_forward(HISTORY, policy)) == kept


@pytest.mark.parametrize(
    ("content", "opens"),
    [
        (REMINDER, False),
        (f"\n{REMINDER}\n{REMINDER} ", False),
        ("<tool_response>7</tool_response>", False),
        ([tool_result("c1")], False),
        ([tool_result("c1"), {"type": "text", "text": REMINDER}], False),
        ("stop, use the other file", True),
        (f"{REMINDER} stop", True),
        (f"{REMINDER} stop {REMINDER}", True),
        ("<system-reminder> is a tag. What does it do?", True),
        ([tool_result("c1"), {"type": "text", "text": "stop"}], True),
        ([{"type": "image_url", "image_url": {"url": "data:,"}}], True),
    ],
)
def test_only_a_real_user_turn_ends_an_episode(content, opens):
    history = [user(), assistant("r", "c1"), result("c1"), user(content)]
    assert episode_start(history) == (3 if opens else 0)
    assert traces(carry_forward(history)) == [None if opens else "r"]


def test_a_callers_boundary_test_wins():
    history = [user(), assistant("r", content="a"), user("[harness] go on")]
    assert traces(carry_forward(history, is_boundary=lambda m: "[harness]" not in m["content"])) == ["r"]


@pytest.mark.parametrize(
    ("given", "bare", "readable"),
    [
        ({"reasoning": "hm", "name": "a"}, {"name": "a"}, "hm"),
        ({"reasoning_details": [{"type": "reasoning.text", "text": "hm", "signature": "s"}]}, {}, "hm"),
        ({"reasoning_details": [{"type": "reasoning.encrypted", "data": "e"}]}, {}, ""),
        ({"thinking_blocks": [THINKING, REDACTED]}, {}, "hm"),
        ({"reasoning_items": [{"type": "reasoning", "summary": [{"text": "hm"}]}]}, {}, "hm"),
        ({"extra_content": SIGNED}, {}, ""),
        ({"extra_content": {**SIGNED, "other": 1}}, {"extra_content": {"other": 1}}, ""),
        ({"content": [THINKING, REDACTED, TEXT]}, {"content": [TEXT]}, "hm"),
        ({"content": [{**TEXT, "text": "<think>hm</think>7"}]}, {"content": [TEXT]}, "hm"),
        ({"content": "<think>\nhm\n</think>\n\n7"}, {}, "hm"),
        ({"content": "<thought>hm</thought>7"}, {}, "hm"),
        ({"content": "2+5 is 7</think>7"}, {}, "2+5 is 7"),
        (
            {"content": "<think>ok</think>End it with </think> please"},
            {"content": "End it with </think> please"},
            "ok",
        ),
        ({"content": "<think>cut off"}, {"content": ""}, "cut off"),
        ({"content": None, "reasoning_content": "hm"}, {"content": ""}, "hm"),
    ],
)
def test_each_form_is_returned_exactly_or_removed_whole(given, bare, readable):
    base = {"role": "assistant", "content": "7"}
    message = {**base, **given}
    assert reasoning_text(message) == readable
    carried = carry_forward([user(), message, user(), message])
    assert carried == [user(), {**base, **bare}, user(), message]


@pytest.mark.parametrize(
    "text",
    [
        "End it with </think> please",
        "Models write <think>so</think> first.",
        "Close it with `</think>`.",
        "```\n</think>\n```",
        "<think> is a tag.",
    ],
)
def test_text_that_mentions_a_tag_stays(text):
    history = [user("<think>mine</think>"), assistant(content=text), user()]
    assert carry_forward(history, "drop") == history


def test_visible_text_that_looks_like_reasoning_survives_a_second_pass():
    once = carry_forward([user(), assistant("r", content="a</think>b"), user()])
    assert once[1]["content"] == "a</think>b"
    assert carry_forward(once) == once


def test_signatures_on_tool_calls():
    signed = assistant(tool_calls=[call("c1", extra_content=SIGNED)])
    carried = carry_forward([user(), signed, result("c1"), user(), signed, result("c1")])
    assert (carried[1], carried[4]) == (assistant(None, "c1"), signed)


def test_a_message_of_thinking_alone_is_removed_rather_than_left_empty():
    assert carry_forward([user(), assistant(content=[THINKING]), user()]) == [user(), user()]


def test_responses_items():
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "e"}
    asked = {"type": "function_call", "call_id": "c1", "name": "lookup", "arguments": "{}"}
    step = [thought, {**asked, "id": "fc_1"}]
    carried = carry_forward([user(), *step, user("stop"), *step])
    assert carried[:2] == [user(), asked]
    assert (carried[2]["type"], carried[2]["call_id"]) == ("function_call_output", "c1")
    assert carried[3:] == [user("stop"), *step]


def test_an_interruption_leaves_no_call_without_a_result():
    carried = carry_forward([user(), assistant("r", "c1", "c2"), result("c1"), user("stop")])
    assert [message.get("tool_call_id") for message in carried] == [None, None, "c1", "c2", None]
    assert "interrupted" in carried[3]["content"]
    assert traces(carried) == [None]


def test_an_interruption_in_anthropics_form():
    asked = assistant(content=[tool_use("c1"), tool_use("c2")])
    carried = carry_forward([user(), asked, user([tool_result("c1"), TEXT]), asked, user("stop")])
    ids = [[block.get("tool_use_id") for block in carried[index]["content"]] for index in (2, 4)]
    assert ids == [["c2", "c1", None], ["c1", "c2"]]
    assert carry_forward(carried) == carried


def test_calls_that_are_still_to_be_run_stay_open():
    history = [user(), assistant("r", "c1", "c2"), result("c1")]
    assert carry_forward(history) == history


def test_a_late_result_moves_up_to_its_call():
    asked, first, second = assistant(None, "c1", "c2"), result("c1"), result("c2")
    carried = carry_forward([user(), asked, first, user("stop"), second])
    assert carried == [user(), asked, first, second, user("stop")]


def test_sdk_objects_become_dicts():
    chat = ChatCompletionMessage.model_validate(assistant("r", "c1"))
    blocks = assistant(content=[ThinkingBlock(**THINKING), ToolUseBlock(**tool_use("c2"))])
    carried = carry_forward([user(), chat, result("c1"), blocks])
    assert carried[1::2] == [assistant("r", "c1"), assistant(content=[THINKING, tool_use("c2")])]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"messages": "hello"}, "must be a list, not str"),
        ({"messages": user()}, "must be a list, not dict"),
        ({"messages": None}, "must be a list"),
        ({"messages": [user(), "hi"]}, r"messages\[1\] must be a dict"),
        ({"messages": [{"content": "hi"}]}, "needs a role"),
        ({"messages": [user(3)]}, "content must be text or a list"),
        ({"messages": [user(["hi"])]}, "content must be a dict"),
        ({"messages": [assistant(tool_calls="c1")]}, "tool_calls must be a list"),
        ({"messages": [], "policy": "all"}, "auto, episode, keep or drop"),
        ({"messages": [], "is_boundary": 3}, "must be a function"),
    ],
)
def test_bad_input(arguments, complaint):
    with pytest.raises(InputError, match=complaint):
        carry_forward(**arguments)


def test_the_provider_is_not_told_to_discard_the_steps_before_a_reminder():
    profile = Profile(replay=ReasoningReplay(when_kept={"clear": False}, when_dropped={"clear": True}))
    reminded = carry_request(Request([*HISTORY, user(REMINDER)]), profile)
    assert (reminded.fields, traces(reminded.messages)) == ({"clear": False}, [None, None, "z"])
    assert carry_request(Request([*HISTORY, user(), user(REMINDER)]), profile).fields == {"clear": True}
    assert carry_request(Request([*HISTORY, user(REMINDER)]), profile, "drop").fields == {"clear": True}


def test_a_request_gets_the_providers_names_and_switches():
    replay = ReasoningReplay(fields=("reasoning",), when_dropped={"thinking": {"clear_thinking": True}})
    request = Request(HISTORY, fields={"thinking": {"type": "enabled"}}, digest="stale")
    carried = carry_request(request, Profile(replay=replay))
    assert traces(carried.messages, "reasoning") == [None, None, "z"]
    assert traces(carried.messages) == [None, None, None]
    assert carried.fields == {"thinking": {"type": "enabled", "clear_thinking": True}}
    assert carried.digest == ""
    assert request.fields == {"thinking": {"type": "enabled"}}
