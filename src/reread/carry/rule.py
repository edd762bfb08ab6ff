"""The carry-forward rule: reasoning is kept within an episode and dropped from earlier ones.

An episode runs from one user turn to the next. Visible content always stays.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, Literal, get_args

from reread.carry.history import call_ids, plain_messages, with_every_result
from reread.carry.reasoning import remove_reasoning
from reread.errors import InputError
from reread.models.catalog import resolve_profile
from reread.models.fields import merged
from reread.models.profile import Profile, ReasoningReplay
from reread.models.protocol import Message, Request
from reread.prompts import default_prompts

Policy = Literal["auto", "episode", "keep", "drop"]
BoundaryTest = Callable[[Message], bool]  # whether a user-role message opens a new episode

# Agent harnesses wrap these tags around text that they add to a conversation in the user's role.
_INJECTED = re.compile(
    r"\s*<(system[-_]reminder|environment_details|tool_response|tool_result|function_results)(?:\s[^<>]*)?>"
)


def carry_forward(
    messages: Iterable[Any],
    policy: Policy = "auto",
    model: str | None = None,
    *,
    tools: bool | None = None,
    is_boundary: BoundaryTest | None = None,
) -> list[Message]:
    """Return the messages to send next, as new dicts, with only the reasoning that `policy` keeps.

    Args:
        messages: The whole history, as dicts or an SDK's objects. It is not changed.
        policy: `episode` keeps the reasoning since the last user turn, `keep` all and `drop` none.
            `auto` is `episode`, except where the model's provider requires earlier reasoning.
        model: A `provider:name`. Reasoning then goes under the name that this provider takes.
        tools: Whether the request offers tools. By default, whether the history holds a tool call.
        is_boundary: Given a user-role message, says whether it opens a new episode.
    """
    history = plain_messages(messages)
    profile = None if model is None else _profile_of(model)
    if tools is None:
        tools = profile is not None and any(call_ids(message) for message in history)
    return _carry(history, resolve_policy(policy, profile, tools), profile, is_boundary, None)


def carry_fields(model: str, policy: Policy = "auto") -> dict[str, Any]:
    """Return the request fields, such as `preserve_thinking`, that make the provider follow `policy`."""
    profile = _profile_of(model)
    switches = _switches(profile.replay, resolve_policy(policy, profile, tools=True))
    # A switch may sit inside an object that is not valid without the profile's other keys.
    return deepcopy(merged({key: profile.fields[key] for key in switches if key in profile.fields}, switches))


def carry_request(
    request: Request,
    profile: Profile,
    policy: Policy = "auto",
    is_boundary: BoundaryTest | None = None,
    prompts: Mapping[str, str] | None = None,
) -> Request:
    """Apply the rule to the request's messages, and set the provider's switches to match."""
    resolved = resolve_policy(policy, profile, bool(request.fields.get("tools")))
    messages = _carry(plain_messages(request.messages), resolved, profile, is_boundary, prompts)
    if resolved == "episode" and _follows_a_reminder(messages, is_boundary):
        # The provider would take the reminder for a new turn, and discard this episode's reasoning.
        resolved = "keep"
    fields = merged(request.fields, _switches(profile.replay, resolved))
    return replace(request, messages=messages, fields=fields, digest="")


def check_policy(policy: object) -> None:
    if policy not in get_args(Policy):
        raise InputError(f"The carry-forward policy must be auto, episode, keep or drop, not {policy!r}.")


def resolve_policy(policy: Policy, profile: Profile | None, tools: bool) -> Policy:
    """Replace `auto` with the policy that this provider and request need."""
    check_policy(policy)
    if policy != "auto":
        return policy
    needed = profile.replay.keep_earlier if profile else "never"
    return "keep" if needed == "always" or (needed == "with_tools" and tools) else "episode"


def kept_from(messages: Sequence[Message], policy: Policy, is_boundary: BoundaryTest | None = None) -> int:
    """Return the index of the first message whose reasoning a resolved policy keeps."""
    if policy == "episode":
        return episode_start(messages, is_boundary)
    return 0 if policy == "keep" else len(messages)


def episode_start(messages: Sequence[Message], is_boundary: BoundaryTest | None = None) -> int:
    """Return the index of the user turn that opened the current episode, or 0 if there is none."""
    opens = is_boundary or _is_user_turn
    for index in reversed(range(len(messages))):
        if messages[index].get("role") == "user" and opens(messages[index]):
            return index
    return 0


def _carry(
    history: list[Message],
    policy: Policy,
    profile: Profile | None,
    is_boundary: BoundaryTest | None,
    prompts: Mapping[str, str] | None,
) -> list[Message]:
    """This changes the dicts of `history` in place, so the caller passes copies."""
    if is_boundary is not None and not callable(is_boundary):
        raise InputError("`is_boundary` must be a function that takes a message and returns true or false.")
    history = with_every_result(history, (prompts or default_prompts())["tool_interrupted"])
    start = kept_from(history, policy, is_boundary)
    carried = _drop_reasoning(history[:start], not profile or profile.may_preopen_think) + history[start:]
    if profile:
        _rename_reasoning(carried, profile.replay)
    return carried


def _drop_reasoning(messages: list[Message], preopened: bool) -> list[Message]:
    kept = []
    lost_its_reasoning = False
    for message in messages:
        role = message.get("role")
        if role == "assistant":
            content = message.get("content")
            remove_reasoning(message, preopened)
            if type(content) is list and content and not message["content"]:  # It held only thinking.
                if not message.get("tool_calls"):
                    continue
                message["content"] = ""
        elif role or (kind := message["type"]).endswith("_output"):
            lost_its_reasoning = False
        elif kind == "reasoning":
            lost_its_reasoning = True
            continue
        if lost_its_reasoning:
            # Given an item's id, the Responses API demands the reasoning item that came before it.
            message.pop("id", None)
        kept.append(message)
    return kept


def _rename_reasoning(messages: list[Message], replay: ReasoningReplay) -> None:
    """Put the reasoning text under the names that the provider takes, and under no other."""
    absent, names = "" if replay.required else None, replay.fields
    for message in messages:
        if message.get("role") == "assistant":
            text, other = message.pop("reasoning_content", None), message.pop("reasoning", None)
            if not (text and type(text) is str):
                text = other if type(other) is str else "" if text == "" else absent
            if text is not None:
                for name in names:
                    message[name] = text


def _follows_a_reminder(messages: list[Message], is_boundary: BoundaryTest | None) -> bool:
    """Whether a user-role message comes after a step of the current episode."""
    roles = [message.get("role") for message in messages[episode_start(messages, is_boundary) :]]
    return "assistant" in roles and "user" in roles[roles.index("assistant") :]


def _is_user_turn(message: Message) -> bool:
    """A message that holds only tool results and injected reminders is not the user's own turn."""
    content = message.get("content")
    if isinstance(content, list) and content:
        return not all(_is_injected_part(part) for part in content)
    return not (isinstance(content, str) and _is_injected_text(content))


def _is_injected_part(part: dict[str, Any]) -> bool:
    text = part.get("text")
    if isinstance(text, str):
        return not text.strip() or _is_injected_text(text)
    return part.get("type") == "tool_result"


def _is_injected_text(text: str) -> bool:
    position = 0
    while opening := _INJECTED.match(text, position):
        closing = f"</{opening[1]}>"
        end = text.find(closing, opening.end())
        if end < 0:
            return False
        position = end + len(closing)
    return position > 0 and not text[position:].strip()


def _switches(replay: ReasoningReplay, policy: Policy) -> Mapping[str, Any]:
    return replay.when_kept if policy == "keep" else replay.when_dropped


def _profile_of(model: str) -> Profile:
    if not isinstance(model, str):
        raise InputError(f"The model must be a provider:name string, not {type(model).__name__}.")
    return resolve_profile(model, priced=False)
