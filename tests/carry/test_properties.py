"""The rule's promises, over random histories whose visible text is known from how they were built."""

import copy
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from reread import carry_forward
from reread.carry import carry_request
from reread.carry.reasoning import plainly_visible, visible_text
from reread.models.profile import Profile, ReasoningReplay
from reread.models.protocol import Request
from tests.carry.messages import assistant, result, user

POLICIES = st.sampled_from(["auto", "episode", "keep", "drop"])
PROFILES = st.sampled_from(
    [
        Profile(),
        Profile(replay=ReasoningReplay(required=True, keep_earlier="with_tools")),
        Profile(replay=ReasoningReplay(fields=("reasoning", "reasoning_content")), may_preopen_think=True),
    ]
)
VISIBLE = st.text("ab \né", max_size=4).map(str.strip) | st.just("End it with </think> please")
FORMS = {
    "none": lambda text: {},
    "field": lambda text: {"reasoning_content": "SECRET"},
    "twice": lambda text: {"reasoning": "SECRET", "reasoning_details": [{"text": "SECRET"}]},
    "inline": lambda text: {"content": f"<think>SECRET</think>{text}"},
    "preopened": lambda text: {"content": f"SECRET\n</think>\n{text}"},
    "gemini": lambda text: {"extra_content": {"google": {"thought_signature": "SECRET"}}},
    "claude": lambda text: {"thinking_blocks": [{"type": "redacted_thinking", "data": "SECRET"}]},
    "openai": lambda text: {"reasoning_items": [{"type": "reasoning", "encrypted_content": "SECRET"}]},
}


@st.composite
def histories(draw):
    """The messages, the visible text of each assistant message, and the index of the last user turn."""
    messages, visible = [], []
    for _ in range(draw(st.integers(1, 4))):
        if messages and draw(st.booleans()):  # an interruption, after some of the results
            messages += [assistant("SECRET", "i1", "i2"), *[result("i1")] * draw(st.integers(0, 1))]
            visible.append("")
        start = len(messages)
        messages.append(user())
        for _ in range(draw(st.integers(0, 3))):
            ids = [f"c{number}" for number in range(draw(st.integers(0, 3)))]  # reused, as some servers do
            visible.append(text := draw(VISIBLE))
            form = FORMS[draw(st.sampled_from(sorted(FORMS)))](text)
            messages.append({**assistant(None, *ids, content=text), **form})
            messages += [result(id, f"result {len(messages)}") for id in draw(st.permutations(ids))]
            messages += [user("<system-reminder>go on</system-reminder>")] * draw(st.integers(0, 1))
    return messages, visible, start


def with_role(messages, *roles):
    return [message for message in messages if message["role"] in roles]


@given(histories())
def test_visible_content_is_unchanged(history):
    messages, visible, _ = history
    carried = carry_forward(messages, "drop")
    assert [message["content"] for message in with_role(carried, "assistant")] == visible
    assert with_role(carried, "user") == with_role(messages, "user")
    assert "SECRET" not in json.dumps(carried)


@given(histories())
def test_the_current_episode_is_intact_and_earlier_reasoning_is_gone(history):
    messages, _, start = history
    carried = carry_forward(messages, "episode")
    current = len(messages) - start
    assert carried[-current:] == messages[start:]
    assert "SECRET" not in json.dumps(carried[:-current])


@given(histories(), POLICIES)
def test_no_call_loses_its_result(history, policy):
    carried = carry_forward(history[0], policy)
    waiting = set()
    for message in carried:
        if message["role"] == "tool":
            waiting.remove(message["tool_call_id"])
        else:
            assert not waiting
            waiting = {call["id"] for call in message.get("tool_calls", ())}
    assert not waiting
    real = [message for message in with_role(carried, "tool") if "interrupted" not in message["content"]]
    assert real == with_role(history[0], "tool")


@given(histories(), POLICIES, PROFILES)
def test_it_is_idempotent_and_leaves_its_input_alone(history, policy, profile):
    before = copy.deepcopy(history[0])
    once = carry_request(Request(history[0]), profile, policy)
    assert json.dumps(carry_request(once, profile, policy).messages) == json.dumps(once.messages)
    assert history[0] == before
    assert not {id(message) for message in once.messages} & {id(message) for message in history[0]}


@given(histories(), POLICIES, PROFILES)
def test_the_prefix_is_byte_stable_within_an_episode(history, policy, profile):
    messages, _, start = history
    whole = json.dumps(carry_request(Request(messages), profile, policy).messages)
    for end in range(start + 1, len(messages)):
        assert whole.startswith(
            json.dumps(carry_request(Request(messages[:end]), profile, policy).messages)[:-1]
        )


PIECES = st.lists(st.sampled_from(["<think>", "</think>", "a", " ", "`", "\n"]), max_size=7).map("".join)


@settings(max_examples=400)
@given(PIECES | st.lists(PIECES.map(lambda text: {"type": "text", "text": text}), max_size=2), st.booleans())
def test_any_arrangement_of_tags_is_settled_in_one_pass(content, parsed):
    once = carry_forward([assistant("r" if parsed else None, content=content)], "drop")
    assert carry_forward(once, "drop") == once


@settings(max_examples=400)
@given(PIECES, st.booleans())
def test_the_short_cut_agrees_with_the_rule(text, preopened):
    assert plainly_visible(text, preopened) in (None, visible_text(text, preopened))
