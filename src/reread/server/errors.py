"""Give each failure an HTTP status and a code. Each API then puts those in its own shape."""

import logging
import math
import traceback
from collections.abc import Mapping
from typing import Any

from reread.errors import CostCapError, FailureKind, InputError, ModelError, TooLongError
from reread.models.failures import UnreadableReplyError

log = logging.getLogger("reread.server")

CLIENT_LEFT = 499  # nginx logs this status when the client hangs up

# These apply to a failure that has no status of its own, such as one inside a stream.
_STATUSES: dict[FailureKind, int] = {
    "auth": 401,
    "balance": 402,
    "rejected": 400,
    "overflow": 400,
    "filtered": 400,
    "rate_limit": 429,
    "deadline": 504,
}
# The official SDKs obey this header. Without it, they send a request that got a 429 or a 5xx twice more.
NO_RETRY = {"x-should-retry": "false"}
# Clients look for these two codes.
_CODES: dict[FailureKind, str] = {"overflow": "context_length_exceeded", "filtered": "content_filter"}


class HttpError(Exception):
    """The message and the details may quote the prompt, so neither is ever logged."""

    def __init__(
        self, status: int, code: str, message: str, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.headers = dict(headers or {})
        self.details: dict[str, Any] = {}  # the provider's own error object

    def as_text(self) -> bytes:
        """Return the error in a form that no client can parse as a reply."""
        return f"Error {self.status}: {self}".encode(errors="replace")

    @property
    def is_worth_retrying(self) -> bool:
        return (self.status in (408, 429) or self.status >= 500) and NO_RETRY.keys().isdisjoint(self.headers)


def http_error(error: Exception) -> HttpError:
    """Convert any exception, and log those that the operator should know about."""
    if isinstance(error, HttpError):
        return error
    if isinstance(error, TooLongError):
        return HttpError(400, _CODES["overflow"], f"{error} The suffix @sweep reads an input in segments.")
    if isinstance(error, InputError):
        return HttpError(400, "invalid_request", str(error))
    if isinstance(error, CostCapError):
        return HttpError(402, "cost_cap", str(error))
    if isinstance(error, ModelError):
        log.warning("An upstream call failed: %s", error.kind)
        return _upstream(error)
    # The exception's message is left out, since it may quote the prompt.
    log.error("%s at\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
    return HttpError(500, "internal_error", f"The proxy failed with {type(error).__name__}. See its log.")


def _upstream(error: ModelError) -> HttpError:
    status = error.status or 0
    # Clients compact only after a 4xx and back off only after a 429, whatever the provider chose to send.
    if status < 400 or error.kind == "rate_limit" or (error.kind == "overflow" and status >= 500):
        status = _STATUSES.get(error.kind, 502)
    wait = {} if error.retry_after is None else {"retry-after": str(math.ceil(error.retry_after))}
    failure = HttpError(status, _CODES.get(error.kind, error.kind), str(error), wait)
    if failure.is_worth_retrying and (not error.transient or isinstance(error, UnreadableReplyError)):
        failure.headers |= NO_RETRY
    failure.details = {name: value for name, value in (error.body or {}).items() if value not in (None, "")}
    # The provider's words about a bad key would make a client suspect its own key.
    if error.kind == "auth" or not isinstance(failure.details.get("message"), str):
        failure.details.pop("message", None)
    return failure
