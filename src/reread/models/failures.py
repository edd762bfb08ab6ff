"""Turn a provider's errors and finish reasons into errors that say whether to retry and what to do."""

import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple, cast

from reread.errors import FailureKind, ModelError
from reread.models.profile import ErrorCause, Profile
from reread.models.protocol import Finish
from reread.support.json_text import dumps

CHECK_HINT = "`reread check` tests the model's profile against the service."
_QUOTED_CHARS = 600


class UnreadableReplyError(ModelError):
    """The provider sent a reply that could not be parsed. Asking again is likely to give the same."""

    def __init__(self, source: str, received: object, kind: FailureKind = "server") -> None:
        shown = received if isinstance(received, bytes) else dumps(received)
        quote = shown[:_QUOTED_CHARS].decode(errors="replace")
        super().__init__(f"{source} sent a reply that reread cannot read: {quote} {CHECK_HINT}", kind)


class UnknownFinishError(ModelError):
    """The reply ended for a reason that is not known to mean "finished"."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message, "truncated")
        self.reason = reason


class _Meaning(NamedTuple):
    kind: FailureKind
    summary: str
    remedy: str = ""


_MEANINGS: dict[ErrorCause, _Meaning] = {
    "auth": _Meaning("auth", "refused the key", "Check {key}."),
    "balance": _Meaning("balance", "reports that the account cannot pay", "Add credit, then try again."),
    "spending_limit": _Meaning(
        "balance",
        "reports that the account has reached a spending limit or usage limit",
        "Raise that limit, or wait until it resets.",
    ),
    "overflow": _Meaning(
        "overflow",
        "found the prompt too long",
        "Give the real window with `window`, or choose a model with a larger one.",
    ),
    "over_rate_limit": _Meaning(
        "rejected",
        "has a rate limit of fewer tokens a minute than this one request holds",
        "Waiting cannot help. Raise the account's rate limit, or send less at a time.",
    ),
    "filtered": _Meaning("filtered", "blocked the call with its content filter"),
    "rate_limit": _Meaning("rate_limit", "is limiting the rate of calls"),
    "rejected": _Meaning("rejected", "rejected the request", CHECK_HINT),
}

# Any provider, or a gateway in front of one, may use these wordings. The first cause that matches wins.
_COMMON_WORDINGS: dict[ErrorCause, tuple[str, ...]] = {
    "over_rate_limit": (r"too large.*(tokens per min|\bTPM\b)",),
    "overflow": (
        "maximum (context|prompt|model|allowed) length|context_length_exceeded|prompt (is )?too long",
        "(exceeds|longer than) the (available |model.{1,3}s )?context|context size has been exceeded",
        "input (is too long|tokens exceeded)",
    ),
    "filtered": ("content_filter|content_policy_violation",),
    "spending_limit": (
        "spend(ing)?[ _]limit|key limit exceeded|(reached|exceeded) your .{0,30}usage limit",
        "billing.hard.limit|budget.(has been )?exceeded|usage.limit.(reached|exceeded)",
        r"(daily|weekly|monthly) (\w+ )?(quota|limit|budget)",
    ),
    "balance": (
        r"insufficient[ _](\w+[ _])?(balance|quota|credits?|funds)|balance is (too low|insufficient)",
        "(out of|not enough|no more|have any) (credit|funds|balance)|billing_not_active|payment.required",
    ),
    "auth": (
        "authentication.(error|failed)|(invalid|incorrect|wrong|missing|expired).api.?key",
        "api.?key (is |has |has been )?(not valid|invalid|expired|revoked|disabled)",
    ),
}
_BY_STATUS: dict[int, ErrorCause] = {
    401: "auth",
    402: "balance",
    403: "auth",
    404: "rejected",
    408: "connection",
    413: "overflow",
    429: "rate_limit",
    501: "rejected",
}
_ABOUT_SIZE = re.compile(r"tokens|prompt|length|too (long|large)|context (size|window)|kv.cache|memory", re.I)
_ABOUT_RATE = re.compile(r"rate.?limit|too many requests|throttl|tokens per min|\bTPM\b", re.I)
_TOO_MUCH = re.compile(r"too (long|large|big|many tokens)|(longer|larger|more) than [\d,]+k? tokens", re.I)
# A refusal that speaks of one of these is about something other than the prompt's length.
_OTHER_CAUSES = re.compile(
    r"response_format|schema|tool_choice|reasoning_content|signature|temperature|top_p"
    r"|does not (support|exist)|(unsupported|unknown|unrecognized) (param|field|name|request argument)",
    re.IGNORECASE,
)

TOOL_CALL_REASONS = ("tool_calls", "tool_call", "tool_use")
_FINISHED = {"stop", "eos", "eos_token", "end", "end_turn", "stop_sequence", "complete", "completed"}
_FINISHED |= {*TOOL_CALL_REASONS, "function_call"}
_OUT_OF_ROOM = {"length", "max_tokens", "max_output_tokens", "model_length", "continuation", "pause_turn"}
_OUT_OF_ROOM |= {"incomplete"}
_FILTERED = {"content_filter", "sensitive", "refusal", "safety", "recitation", "prohibited_content"}
_FILTERED |= {"blocklist", "spii", "guardrail_intervened"}
_STOPPED = {"repetition", "cancelled", "timeout"}
_BROKEN = {"error", "network_error", "insufficient_system_resource", "abort", "aborted"}
_BROKEN |= {"malformed_function_call", "schema_enforcement_failed"}


def read_finish(profile: Profile, reason: object, has_output: bool = True) -> Finish | ModelError:
    """Say how a reply ended. Only a reason that is known to mean "finished" gives `stop`."""
    name = str(reason).lower().partition(":")[0]
    if name in _FINISHED or reason in profile.finish_reasons:
        return "stop"
    if name == "model_context_window_exceeded":
        overflow = ModelError(f"{profile.name} found the prompt too long for its window.", "overflow")
        return "length" if has_output else overflow
    if name in _OUT_OF_ROOM:
        return "length"
    ended = f"{profile.name} ended the reply with the finish reason {reason!r}"
    if name in _FILTERED:
        return ModelError(f"{ended}, so its content filter blocked the reply.", "filtered")
    if name in _BROKEN:
        return ModelError(f"{ended}, which is an error.", "server")
    if name in _STOPPED:
        return ModelError(f"{ended}, so the reply is cut short. Ask again.", "truncated")
    return UnknownFinishError(
        f"{ended}, so the reply may be cut short. If that reason means a finished reply, add it to "
        f"`finish_reasons` in profiles.toml. {CHECK_HINT}",
        str(reason),
    )


def provider_error(
    profile: Profile, body: Any, status: int | None = None, headers: Mapping[str, str] | None = None
) -> ModelError:
    """Classify an error response or, with no status, an error that came inside a stream."""
    if isinstance(body, list) and body:
        body = body[0]
    detail = (body.get("error") or body.get("base_resp") or body) if isinstance(body, dict) else body
    if not isinstance(detail, dict):
        detail = {"message": str(detail)}
    code = detail.get("code")
    if status is None and isinstance(code, int) and 400 <= code < 600:
        status = code
    text = dumps(detail).decode()
    cause = _known_cause(profile, text, status)
    kind, summary, remedy = _MEANINGS.get(cause or "rejected") or _Meaning(cast(FailureKind, cause), "failed")
    if status == 404:
        remedy = f"Check the model's name and the base URL. {CHECK_HINT}"
    quote = " ".join(str(detail.get("message") or detail.get("status_msg") or text).split())
    http = f" (HTTP {status})" if status else ""
    return ModelError(
        f"{profile.name} {summary}{http}: {quote[:_QUOTED_CHARS].rstrip('.') or 'no reason given'}. "
        f"{remedy.format(key=profile.key_env or 'the key')}".rstrip(),
        kind,
        status=status,
        retry_after=_retry_after(headers or {}, text),
        body=detail,
        may_be_overflow=_may_be_overflow(cause, detail, quote),
    )


def _known_cause(profile: Profile, text: str, status: int | None) -> ErrorCause | None:
    """Find the cause from the error's wording, then from its status. None is an unexplained refusal."""
    for table in (profile.errors, _COMMON_WORDINGS):
        for cause, patterns in table.items():
            if any(re.search(pattern, text, re.IGNORECASE) for pattern in patterns):
                return cause
    # Only the start is searched, because an error may go on to quote the prompt.
    if status not in (401, 402, 404) and _ABOUT_RATE.search(text[:_QUOTED_CHARS]):
        return "over_rate_limit" if status == 413 else "rate_limit"
    if status is None:
        return None if "invalid_request" in text else "server"
    if status in (400, 422):
        return None
    return _BY_STATUS.get(status, "server" if status >= 500 else "rejected")


def _may_be_overflow(cause: ErrorCause | None, detail: Mapping[str, Any], message: str) -> bool:
    if cause == "server":  # Some servers report a prompt that does not fit as their own error.
        return bool(_ABOUT_SIZE.search(message))
    if cause is not None:
        return cause == "over_rate_limit"
    if _TOO_MUCH.search(message) and not re.search("schema|tool", f"{detail.get('param')} {message}"):
        return True
    blames_length = re.match("messages|input|prompt|max_", str(detail.get("param") or "prompt"))
    return bool(blames_length) and not _OTHER_CAUSES.search(message)


def _retry_after(headers: Mapping[str, str], text: str) -> float | None:
    """Find the seconds to wait in the Retry-After header, or else in the error itself."""
    value = headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
        return float(value)
    if hint := re.search(r'(?:"retryDelay":"|try again in )(?:(\d+)h)?(?:(\d+)m)?(\d+(?:\.\d+)?) ?s', text):
        hours, minutes, seconds = (float(part or 0) for part in hint.groups())
        return hours * 3600 + minutes * 60 + seconds
    try:
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except ValueError:
        return None
