"""Judge what a check's replies and errors show about the profile."""

import json
import re
from collections.abc import Sequence

from reread.check.findings import Finding
from reread.errors import ModelError
from reread.models.failures import CHECK_HINT, UnknownFinishError, UnreadableReplyError
from reread.models.fields import request_fields
from reread.models.profile import Profile, ReasoningVisibility
from reread.models.protocol import Failed, Outcome, Reply, Request
from reread.models.think_tags import lone_closing_tag
from reread.models.tokens import LEAST_REPORTED_SHARE, estimate_text
from reread.models.wires.blocks import OUTPUT_LIMITS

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
