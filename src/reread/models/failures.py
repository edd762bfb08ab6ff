"""Turn a provider's error into a `ModelError` that says whether to retry, and what to do."""

import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from reread.errors import FailureKind, ModelError
from reread.models.profile import Profile
from reread.support.json_text import dumps

_BY_STATUS: dict[int, FailureKind] = {
    401: "auth",
    402: "balance",
    403: "auth",
    408: "connection",
    413: "overflow",
    429: "rate_limit",
    501: "rejected",
}
_LEADS: dict[FailureKind, str] = {
    "auth": "refused the key",
    "balance": "reports that the account cannot pay",
    "overflow": "found the prompt too long",
    "filtered": "blocked the call with its content filter",
    "rate_limit": "is limiting the rate of calls",
    "server": "failed",
}
_REMEDIES: dict[FailureKind, str] = {
    "balance": " Add credit, then try again.",
    "overflow": " Give the real window with --window, or choose a model with a larger one.",
}
# Any provider, or a gateway in front of one, may use these. The first match wins.
_COMMON: dict[FailureKind, tuple[str, ...]] = {
    "overflow": (
        "maximum context length|context_length_exceeded|exceeds the available context size",
        "longer than the model.{1,3}s context length|exceeds the maximum allowed length",
        "prompt (is )?too long|context size has been exceeded",
    ),
    "filtered": ("content_filter|content_policy_violation",),
    "balance": ("insufficient[ _](balance|quota|credits?|funds)|credit balance is too low",),
    "auth": ("invalid_api_key|authentication_error",),
}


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
    kind = _kind(profile, dumps(detail).decode(), status)
    said = str(detail.get("message") or detail.get("status_msg") or dumps(detail).decode())
    said = " ".join(said.split())[:600].rstrip(".") or "no reason given"
    remedy = f" Check {profile.key_env or 'the key'}." if kind == "auth" else _REMEDIES.get(kind, "")
    if status == 404:
        remedy = " Check the model's name and the base URL."
    lead = _LEADS.get(kind, "rejected the request") + (f" (HTTP {status})" if status else "")
    return ModelError(
        f"{profile.name} {lead}: {said}.{remedy}",
        kind,
        status=status,
        retry_after=_retry_after(headers or {}),
        body=detail,
        may_be_overflow=kind == "rejected" and status in (None, 400, 422) and not _names_a_cause(detail),
    )


def _names_a_cause(detail: dict[str, Any]) -> bool:
    blames_prompt = re.match("messages|input|prompt|max_", str(detail.get("param") or "prompt"))
    causes = (
        "response_format|schema|tool_choice|reasoning_content|signature|(unsupported|unknown) (param|field)"
    )
    return not blames_prompt or bool(re.search(causes, str(detail.get("message")), re.IGNORECASE))


def _kind(profile: Profile, detail: str, status: int | None) -> FailureKind:
    for table in (profile.errors, _COMMON):
        for kind, patterns in table.items():
            if any(re.search(pattern, detail, re.IGNORECASE) for pattern in patterns):
                return kind
    if status is None:
        if re.search("rate.?limit", detail, re.IGNORECASE):
            return "rate_limit"
        return "rejected" if "invalid_request" in detail else "server"
    return _BY_STATUS.get(status, "server" if status >= 500 else "rejected")


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
        return float(value)
    try:
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except ValueError:
        return None
