"""The lines of a check's report: what the profile, the replies and the errors show."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from reread.errors import ModelError
from reread.models.catalog import model_table
from reread.models.failures import CHECK_HINT, UnknownFinishError, UnreadableReplyError
from reread.models.fields import request_fields
from reread.models.options import ModelOptions
from reread.models.profile import Profile, ReasoningVisibility
from reread.models.profile_files import built_in_tables, provider_tables, user_profiles_path
from reread.models.protocol import Failed, Outcome, Reply, Request
from reread.models.think_tags import lone_closing_tag
from reread.models.tokens import LEAST_REPORTED_SHARE, estimate_text
from reread.models.wires.blocks import OUTPUT_LIMITS

# `warn` means that reread works with a limit, and `skip` that an earlier line kept this one from running.
Status = Literal["ok", "warn", "fail", "skip"]
RAISE_LIMIT = "Raise `max_output`, or lower `effort` or `max_thinking`."
# This finds a reply that opens with a tagged part and goes on after it, such as `<plan>…</plan> 35`.
_TAGGED = re.compile(r"\s*(?P<opening>([<\[(])([^\s<\[(/]{2,30}[>\])])).+?(?P<closing>\2/\3)\s*\S", re.DOTALL)
# This finds the same between two special tokens, such as `<|plan|>…<|answer|> 35`.
_BETWEEN_TOKENS = re.compile(r"\s*(?P<opening><\|[^\s|]+\|>).+(?P<closing><\|[^\s|]+\|>)\s*\S", re.DOTALL)
_SHOWN = {
    "raw": "Raw reasoning comes back, and it becomes the traces.",
    "summary": "Summaries of the reasoning come back, and they become the traces.",
    "none": "No reasoning comes back, so the model is asked for working notes as its traces.",
}


@dataclass(frozen=True)
class Finding:
    name: str
    status: Status
    detail: str
    remedy: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)  # the profile keys that would mend it

    def to_json(self, profile: Profile) -> dict[str, str]:
        """Return the line of the report, with `settings` as the model's table in `profiles.toml`."""
        lines = [f"{key} = {_toml(value)}" for key, value in self.settings.items()]
        provider = profile.provider if profile.provider.isidentifier() else _toml(profile.provider)
        table = "\n".join([f"[{provider}.models.{_toml(profile.model)}]", *lines]) if lines else ""
        return {key: value for key, value in vars(self).items() if key != "settings"} | {"profile": table}


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


def window_finding(profile: Profile, planned: Profile, options: ModelOptions, listed: int | None) -> Finding:
    """`planned` is the profile before the server was asked, and `listed` is the window in its model list."""
    if profile.window is None:
        detail = "The window is unknown, so reread cannot size a sweep or refuse a long input in advance."
        if listed:
            return Finding("window", "warn", f"{detail} The server lists {listed:,}.", "", {"window": listed})
        return Finding("window", "warn", detail, f"Give it with `window`. {profile.cuts_silently}".strip())
    source = "the server" if profile.window != planned.window else _source(planned, "window", options.window)
    detail = f"{profile.window:,} tokens, from {source}."
    if listed and listed < profile.window:
        remedy = "Lower `window`." if options.window else ""
        return Finding("window", "fail", f"{detail} The server lists {listed:,}.", remedy, {"window": listed})
    return Finding("window", "ok", detail)


def price_finding(profile: Profile, options: ModelOptions) -> Finding:
    if (price := profile.price) is None:
        detail = "The price is unknown, so costs are not shown and a spending cap cannot be kept."
        return Finding("price", "warn", detail, "Give it with `price`. On your own server it may be 0,0.")
    rates = {"input": price.input, "cached": price.cached, "cache write": price.write, "output": price.output}
    shown = ", ".join(f"${rate:g} {name}" for name, rate in rates.items() if rate is not None)
    detail = f"{shown} a million tokens, from {_source(profile, 'price', options.price)}."
    if price.tiers:
        detail += f" It rises above {price.tiers[0][0]:,} input tokens."
    if price.peak_hours:
        detail += f" Off-peak calls cost {price.off_peak_factor:.0%} of that."
    return Finding("price", "ok", detail)


def _source(profile: Profile, key: str, given: object) -> str:
    if given:
        return f"`{key}`"
    used, built_in = (
        model_table(tables.get(profile.provider, {}), profile.model).get(key)
        for tables in (provider_tables(), built_in_tables())
    )
    if used is None:
        return "the local engine" if profile.one_at_a_time else "the genai-prices catalogue"
    return f"the built-in profile of {profile.checked}" if used == built_in else str(user_profiles_path())


def quoted(error: ModelError) -> str:
    return str(error).replace(CHECK_HINT, "").strip()


def failure_finding(name: str, error: ModelError, profile: Profile) -> Finding:
    """Describe a failed call. Most errors already end with their remedy."""
    detail = quoted(error)
    if isinstance(error, UnknownFinishError):
        return Finding(name, "fail", detail, "", {"finish_reasons": [*profile.finish_reasons, error.reason]})
    if isinstance(error, UnreadableReplyError):
        remedy = "Check the base URL and the profile's wire. If they are right, report it with `record`."
        return Finding(name, "fail", detail, remedy)
    if error.kind in ("rate_limit", "server"):
        return Finding(name, "fail", detail, "The service is busy or down. Try again later.")
    if error.kind != "rejected" or error.status == 404:
        return Finding(name, "fail", detail)
    sent = ["stream_options", *request_fields(profile, Request([], max_output=1))]
    named = [field for field in sent if re.search(rf"\b{re.escape(field)}\b", str(error.body))]
    if profile.output_field in named and profile.wire == "chat":
        other = next(field for field in OUTPUT_LIMITS if field != profile.output_field)
        return Finding(name, "fail", detail, "", {"output_field": other})
    removal = f"Leave the field out with `extra` '{json.dumps(dict.fromkeys(named))}'."
    return Finding(name, "fail", detail, removal if named else "If that is unclear, report it with `record`.")


def key_finding(first: Outcome, profile: Profile, has_key: bool) -> Finding:
    if isinstance(first, Failed) and first.error.fatal:
        return Finding("key", "fail", quoted(first.error))
    if isinstance(first, Failed) and not first.usage.input:
        return Finding("key", "skip", "No call was accepted.")
    return Finding("key", "ok", f"{profile.key_env} was accepted." if has_key else "No key was needed.")


def reply_finding(first: Outcome, profile: Profile) -> Finding:
    if isinstance(first, Failed):
        return failure_finding("reply", first.error, profile)
    if first.answer:
        return Finding("reply", "ok", "The reply was read, and it ended normally.")
    if first.finish == "length":
        return Finding("reply", "warn", "The reply was read, but it reached the output limit.", RAISE_LIMIT)
    remedy = "Check the server's chat template and reasoning parser, or report it with `record`."
    return Finding("reply", "fail", "The reply ended without an answer.", remedy)


def model_finding(reply: Reply, profile: Profile) -> Finding:
    if not reply.model:
        return Finding("model", "warn", "The service does not say which model answered.")
    asked, answered = (name.lower().rpartition("/")[2] for name in (profile.model, reply.model))
    # A provider may add a date or a tag to the name. Our own engine names the model's file.
    if profile.one_at_a_time or re.fullmatch(rf"{re.escape(asked)}(-\d[\d-]{{2,}}|:latest)?", answered):
        return Finding("model", "ok", f"{reply.model} answered.")
    remedy = "Check that this is the model that you want, and that the window and price are its own."
    return Finding("model", "warn", f"{reply.model} answered in place of {profile.model}.", remedy)


def usage_finding(reply: Reply, prompt_tokens: int, profile: Profile) -> Finding:
    usage = reply.usage
    if usage.estimated:
        detail = "The service reports no usage, so costs are estimates and a cut prompt goes unseen."
        return Finding("usage", "fail", detail, "Have the server or gateway honour stream_options.")
    detail = f"Usage is reported: {usage.input:,} input tokens and {usage.output:,} output."
    if usage.input < prompt_tokens * LEAST_REPORTED_SHARE:
        detail += f" About {prompt_tokens:,} were sent, so it seems that the prompt was cut."
        return Finding("usage", "fail", detail, profile.cuts_silently or "Raise the server's window.")
    return Finding("usage", "ok", detail)


def reasoning_finding(replies: Sequence[Reply], profile: Profile) -> Finding:
    for reply in replies:
        if not reply.reasoning and (tags := _TAGGED.match(reply.text) or _BETWEEN_TOKENS.match(reply.text)):
            opening, closing = tags.group("opening", "closing")
            detail = f"Text between {opening} and {closing} is left in the answer."
            return Finding("reasoning", "fail", detail, "", {"think_tags": {opening: closing}})
        if not reply.reasoning and (tag := lone_closing_tag(reply.text)):
            settings = {"may_preopen_think": True, "reasoning": "raw"}
            return Finding("reasoning", "fail", f"Text before {tag[0]} is left in the answer.", "", settings)
    seen = _visibility(replies, profile)
    detail, settings = _SHOWN[seen], {"reasoning": seen}
    if seen == profile.reasoning or (profile.reasoning == "unknown" and seen == "raw"):
        return Finding("reasoning", "ok", detail)
    if seen != "none":
        return Finding("reasoning", "warn", f"{detail} The profile does not expect that.", "", settings)
    if profile.reasoning == "summary":  # Such a model may choose not to think about an easy question.
        return Finding("reasoning", "warn", "These easy questions drew no summary.", "Raise `effort`.")
    remedy = "If this is a reasoning model, turn its thinking on. If it is not, say so in its profile."
    return Finding("reasoning", "fail" if profile.reasoning == "raw" else "warn", detail, remedy, settings)


def _visibility(replies: Sequence[Reply], profile: Profile) -> ReasoningVisibility:
    thought = [reply for reply in replies if reply.reasoning.strip()]
    if not thought:
        return "none"
    shown = sum(estimate_text(reply.reasoning, profile.digits_per_token) for reply in thought)
    billed = sum(reply.usage.reasoning for reply in thought)
    return "summary" if any(reply.summarised for reply in thought) or billed > 2 * shown + 50 else "raw"
