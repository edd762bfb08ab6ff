"""Which fields go upstream: the client's own, the operator's, and the paper's only for a reread."""

from collections.abc import AsyncGenerator, Mapping
from dataclasses import replace
from typing import Any

from reread.carry import Policy, resolve_policy
from reread.models.fields import THINKING_FIELDS, merged
from reread.models.profile import Profile
from reread.models.protocol import Event, Model, Request
from reread.models.wires.blocks import OUTPUT_LIMITS
from reread.server.client_request import ClientRequest


class OwnThinking:
    """A model without its profile's effort and thinking switches, which cost money."""

    def __init__(self, inner: Model, defaults: Mapping[str, Any]) -> None:
        # The client may have turned thinking off, so one first pass must find out before five are paid for.
        shown = inner.profile.reasoning if inner.profile.reasoning == "none" else "unknown"
        self.profile = replace(inner.profile, effort_prompt=False, reasoning=shown)
        self._inner = inner
        self._defaults = defaults

    def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        fields = merged(self._defaults, request.fields)
        return self._inner.stream(replace(request, fields=fields, own_thinking=True))


def with_thinking(model: Model, chat: ClientRequest, *, rereads: bool) -> Model:
    """`model`, thinking as the client says; else as the operator says; else, to reread, as the paper does."""
    options = chat.served.config.settings
    switches = THINKING_FIELDS & chat.fields.keys()
    if switches == {"reasoning_effort"} and model.profile.wire != "chat":
        return model  # such a wire translates the effort, which means nothing with thinking off
    if switches:
        return OwnThinking(model, {name: options.extra[name] for name in switches & options.extra.keys()})
    if rereads or options.effort:
        return model
    return OwnThinking(model, {name: options.extra[name] for name in THINKING_FIELDS & options.extra.keys()})


def policy_for(chat: ClientRequest) -> Policy:
    """Under `auto`, a client that tells the provider to keep earlier reasoning gets it kept."""
    profile, policy = chat.served.profile, chat.served.config.carry
    keeping = profile.replay.when_kept
    if policy == "auto" and any(_states(chat.fields, name, value) for name, value in keeping.items()):
        return "keep"
    return resolve_policy(policy, profile, chat.has_tools)


def _states(fields: Any, name: str, value: Any) -> bool:
    given = fields.get(name) if isinstance(fields, dict) else None
    if isinstance(value, dict):
        return any(_states(given, *inner) for inner in value.items())
    return bool(given == value)


def with_switches(fields: Mapping[str, Any], switches: Mapping[str, Any], profile: Profile) -> dict[str, Any]:
    """The client's fields over carry-forward's switches. An object that has a `type` is refused without."""
    types = {
        name: {"type": usual["type"]}
        for name in switches
        if isinstance(usual := profile.fields.get(name), Mapping) and "type" in usual
    }
    return merged(types, switches, fields)


def split_limit(fields: Mapping[str, Any], chat: ClientRequest) -> tuple[dict[str, Any], int | None]:
    """The fields without the output limit, and that limit, within the operator's.

    Providers give the limit's names different meanings, so it stays among the fields, as the client wrote
    it, unless the proxy has to enforce a limit itself or knows that the provider would ignore that name.
    """
    profile = chat.served.profile
    given = {name: fields[name] for name in OUTPUT_LIMITS if name in fields}
    enforced = profile.output_limit or chat.served.capped or chat.options.max_cost is not None
    known = profile.output_field in given or (profile.max_output and "max_tokens" not in given)
    if not (enforced or known or not (chat.same_wire and profile.wire == "chat")):
        return dict(fields), None
    rest = {name: value for name, value in fields.items() if name not in given}
    if enforced:
        rest.pop("n_predict", None)  # llama.cpp's own name for the limit, which would win
    return rest, min([*given.values(), *filter(None, [profile.output_limit])]) if given else None
