"""The rule: reasoning is kept within an episode and dropped from earlier ones. Visible content stays."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, Literal, get_args

from reread.carry.boundary import BoundaryTest, episode_start
from reread.carry.history import plain_messages
from reread.carry.reasoning import remove_reasoning
from reread.carry.results import call_ids, with_every_result
from reread.errors import InputError
from reread.models.catalog import resolve_profile
from reread.models.fields import merged
from reread.models.profile import Profile, ReasoningReplay
from reread.models.protocol import Message, Request
from reread.prompts import default_prompts

Policy = Literal["auto", "episode", "keep", "drop"]


def carry_forward(
    messages: Iterable[Any],
    policy: Policy = "auto",
    model: str | None = None,
    *,
    tools: bool | None = None,
    is_boundary: BoundaryTest | None = None,
) -> list[Message]:
    """The messages to send next: new ones, with the reasoning that `policy` keeps.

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
    """The request fields, such as `preserve_thinking`, that make the provider agree with `policy`."""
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
    """`request` with the rule applied to its messages, and the provider's switches set to agree."""
    resolved = resolve_policy(policy, profile, bool(request.fields.get("tools")))
    messages = _carry(plain_messages(request.messages), resolved, profile, is_boundary, prompts)
    if resolved == "episode" and _follows_a_reminder(messages, is_boundary):
        resolved = "keep"  # earlier episodes' reasoning is gone already, so only this one's can be kept
    fields = merged(request.fields, _switches(profile.replay, resolved))
    return replace(request, messages=messages, fields=fields, digest="")


def check_policy(policy: object) -> None:
    if policy not in get_args(Policy):
        raise InputError(f"The carry-forward policy must be auto, episode, keep or drop, not {policy!r}.")


def resolve_policy(policy: Policy, profile: Profile | None, tools: bool) -> Policy:
    """What `auto` means for this provider and request."""
    check_policy(policy)
    if policy != "auto":
        return policy
    needed = profile.replay.keep_earlier if profile else "never"
    return "keep" if needed == "always" or (needed == "with_tools" and tools) else "episode"


def kept_from(messages: Sequence[Message], policy: Policy, is_boundary: BoundaryTest | None = None) -> int:
    """The index from which a resolved policy keeps reasoning."""
    if policy == "episode":
        return episode_start(messages, is_boundary)
    return 0 if policy == "keep" else len(messages)


def _carry(
    history: list[Message],
    policy: Policy,
    profile: Profile | None,
    is_boundary: BoundaryTest | None,
    prompts: Mapping[str, str] | None,
) -> list[Message]:
    """`history` is our own copy, so its dicts may be changed in place."""
    if is_boundary is not None and not callable(is_boundary):
        raise InputError("is_boundary must be a function that takes a message and returns true or false.")
    history = with_every_result(history, (prompts or default_prompts())["tool_interrupted"])
    start = kept_from(history, policy, is_boundary)
    carried = _stripped(history[:start], not profile or profile.may_preopen_think) + history[start:]
    if profile:
        _rename(carried, profile.replay)
    return carried


def _stripped(messages: list[Message], preopened: bool) -> list[Message]:
    bare = []
    orphaned = False
    for message in messages:
        role = message.get("role")
        if role == "assistant":
            content = message.get("content")
            remove_reasoning(message, preopened)
            if type(content) is list and content and not message["content"]:  # it held only thinking
                if not message.get("tool_calls"):
                    continue
                message["content"] = ""
        elif role or (kind := message["type"]).endswith("_output"):
            orphaned = False
        elif kind == "reasoning":
            orphaned = True
            continue
        if orphaned:
            # The Responses API knows an item by its id, and would demand the reasoning that came with it.
            message.pop("id", None)
        bare.append(message)
    return bare


def _rename(messages: list[Message], replay: ReasoningReplay) -> None:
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
    """Providers take any user-role message for a boundary, and would discard the steps before it."""
    roles = [message.get("role") for message in messages[episode_start(messages, is_boundary) :]]
    return "assistant" in roles and "user" in roles[roles.index("assistant") :]


def _switches(replay: ReasoningReplay, policy: Policy) -> Mapping[str, Any]:
    return replay.when_kept if policy == "keep" else replay.when_dropped


def _profile_of(model: str) -> Profile:
    if not isinstance(model, str):
        raise InputError(f"The model must be a provider:name string, not {type(model).__name__}.")
    return resolve_profile(model, priced=False)
