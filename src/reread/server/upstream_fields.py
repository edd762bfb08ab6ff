"""Choose the fields that go upstream: the client's, the operator's and, for a reread, the paper's."""

from collections.abc import AsyncGenerator, Mapping
from dataclasses import replace
from typing import Any

from reread.carry import Policy, resolve_policy
from reread.models.fields import THINKING_FIELDS, merged
from reread.models.guards.output_limit import AMPLE_OUTPUT
from reread.models.messages import parts_of
from reread.models.profile import Profile
from reread.models.protocol import Event, Model, Request
from reread.models.wires.blocks import OUTPUT_LIMITS
from reread.server.client_request import ClientRequest

_SUMMARY_OPTIONS = (("thinking", "display"), ("reasoning", "summary"))


class OwnThinking:
    """A model without its profile's effort and thinking switches, which cost money."""

    def __init__(self, inner: Model, defaults: Mapping[str, Any], *, rereads: bool) -> None:
        self.profile = inner.profile
        if rereads:
            # The client may have turned thinking off, so one first pass finds out before five are paid for.
            shown = inner.profile.reasoning if inner.profile.reasoning == "none" else "unknown"
            self.profile = replace(inner.profile, effort_prompt=False, reasoning=shown)
        self._inner = inner
        self._defaults = defaults
        self._rereads = rereads

    def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        if request.max_thinking is not None:  # a sweep chooses how its own calls think
            return self._inner.stream(request)
        fields = merged(self._defaults, request.fields)
        if self._rereads:
            # A changed prefix must not get old thinking blocks refused, and a trace must be readable.
            fields = merged(self._profile_option(fields, "thinking", "block_binding"), fields)
            if request.purpose == "trace":
                summaries = (self._profile_option(fields, *path) for path in _SUMMARY_OPTIONS)
                fields = merged(fields, *summaries)
        return self._inner.stream(replace(request, fields=fields, own_thinking=True))

    def _profile_option(self, fields: Mapping[str, Any], switch: str, name: str) -> dict[str, Any]:
        """Return the profile's value for an option inside a switch, if the request sets that switch."""
        usual = self.profile.fields.get(switch)
        is_set = isinstance(fields.get(switch), Mapping) and isinstance(usual, Mapping) and name in usual
        return {switch: {name: self.profile.fields[switch][name]}} if is_set else {}


def with_thinking(model: Model, client: ClientRequest, *, rereads: bool) -> Model:
    """The client decides how the model thinks, or else the operator. A reread defaults to the paper's way."""
    settings = client.served.config.settings
    switches = THINKING_FIELDS & client.fields.keys()
    if switches == {"reasoning_effort"} and model.profile.wire != "chat":
        return model  # such a wire translates the effort, which means nothing with thinking off
    if not switches and (rereads or settings.effort):
        return model
    defaults = {name: settings.extra[name] for name in (switches or THINKING_FIELDS) & settings.extra.keys()}
    return OwnThinking(model, defaults, rereads=rereads)


def policy_for(client: ClientRequest) -> Policy:
    """Under `auto`, a client that tells the provider to keep earlier reasoning gets it kept."""
    profile, policy = client.served.profile, client.served.config.carry
    keeping = profile.replay.when_kept
    if policy == "auto" and any(_states(client.fields, name, value) for name, value in keeping.items()):
        return "keep"
    return resolve_policy(policy, profile, client.has_tools)


def _states(fields: Any, name: str, value: Any) -> bool:
    given = fields.get(name) if isinstance(fields, dict) else None
    if isinstance(value, dict):
        return any(_states(given, *inner) for inner in value.items())
    return bool(given == value)


def with_switches(fields: Mapping[str, Any], switches: Mapping[str, Any], profile: Profile) -> dict[str, Any]:
    """Put the client's fields over carry-forward's switches, and keep any `type` that the provider needs."""
    types = {
        name: {"type": usual["type"]}
        for name in switches
        if isinstance(usual := profile.fields.get(name), Mapping) and "type" in usual
    }
    return merged(types, switches, fields)


def _adds_thinking(client: ClientRequest, *, rereads: bool) -> bool:
    """Whether the proxy makes the model think, although the client did not ask for that."""
    profile = client.served.profile
    thinks = (
        profile.reasoning in ("raw", "summary") or profile.effort or THINKING_FIELDS & profile.fields.keys()
    )
    is_ours = THINKING_FIELDS.isdisjoint(client.fields) and (rereads or client.served.config.settings.effort)
    return bool(is_ours and thinks and profile.reasoning != "none")


def limits_visible_text(client: ClientRequest, *, rereads: bool) -> bool:
    """Whether `AnswerCut` keeps the client's output limit. It cannot if the reply must be relayed."""
    limit = min(
        (client.fields[name] for name in OUTPUT_LIMITS if name in client.fields), default=AMPLE_OUTPUT
    )
    if limit >= AMPLE_OUTPUT or client.has_tools or not _adds_thinking(client, rereads=rereads):
        return False
    parts = (part for message in client.messages for part in parts_of(message.get("content")))
    return not (client.fields.get("logprobs") or any("citations" in part for part in parts))


def split_limit(
    fields: Mapping[str, Any], client: ClientRequest, *, rereads: bool
) -> tuple[dict[str, Any], int | None]:
    """Return the fields without the output limit, and that limit, which the operator's own bounds.

    Providers give the limit's names different meanings, so it stays among the fields, as the client wrote
    it, unless the proxy has to enforce a limit itself or knows that the provider would ignore that name.
    Thinking that the proxy adds does not count against the client's limit.
    """
    profile = client.served.profile
    given = {name: fields[name] for name in OUTPUT_LIMITS if name in fields}
    rest = {name: value for name, value in fields.items() if name not in given}
    if limits_visible_text(client, rereads=rereads):
        return {**rest, "max_tokens": min(given.values())}, None
    if min(given.values(), default=AMPLE_OUTPUT) < AMPLE_OUTPUT and _adds_thinking(client, rereads=rereads):
        given = {profile.output_field: min(given.values()) + AMPLE_OUTPUT}
    enforced = profile.output_limit or client.capped
    known = profile.output_field in given or (profile.max_output and "max_tokens" not in given)
    if not (enforced or known or not (client.same_wire and profile.wire == "chat")):
        return dict(fields), None
    if enforced:
        rest.pop("n_predict", None)  # llama.cpp's own name for the limit, which would win
    return rest, min(
        [*given.values(), *filter(None, [profile.output_limit, profile.max_output])]
    ) if given else None
