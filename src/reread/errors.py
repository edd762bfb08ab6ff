"""The errors that reread raises on purpose. Each message names the cause and the remedy."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

FailureKind = Literal[
    "auth",  # the key is missing or refused
    "balance",  # the account cannot pay
    "rejected",  # the provider will never accept the request, for any other reason
    "overflow",  # the prompt does not fit the window
    "filtered",  # a content filter stopped the reply, or the model refused
    "truncated",  # the reply reached its output limit before it ended
    "empty",  # the reply ended without an answer
    "invalid_output",  # the answer does not follow the schema, even after a repair
    "deadline",  # the call was still running at its total deadline
    "rate_limit",
    "server",
    "connection",  # the connection failed, went silent or closed before the reply had finished
]
TRANSIENT: frozenset[FailureKind] = frozenset({"rate_limit", "server", "connection"})
FATAL: frozenset[FailureKind] = frozenset({"auth", "balance"})


class RereadError(Exception):
    """The base of all of reread's errors."""

    exit_status = 1


class InputError(RereadError, ValueError):
    """The input or a setting is wrong."""

    exit_status = 2


class TooLongError(InputError):
    """The input does not fit the model's window, so it cannot be read whole."""


class CostCapError(RereadError):
    """The spending cap stopped the job."""

    exit_status = 3


class StepLimitError(RereadError):
    """An agent used all of its steps without reaching an answer."""


class ModelError(RereadError):
    """The model or its provider failed. `kind` says how; `body` is the provider's own error object."""

    def __init__(
        self,
        message: str,
        kind: FailureKind = "rejected",
        *,
        status: int | None = None,
        retry_after: float | None = None,
        body: dict[str, Any] | None = None,
        may_be_overflow: bool = False,
        text: str | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.status = status
        self.retry_after = retry_after
        self.body = body
        self.text = text  # the model's reply, where it is whole but could not be used
        # A shorter prompt may be accepted: the provider said so, or refused for no cause that we know.
        self.may_be_overflow = may_be_overflow or kind == "overflow"

    @property
    def transient(self) -> bool:
        """Whether the same request may succeed later."""
        return self.kind in TRANSIENT

    @property
    def fatal(self) -> bool:
        """Whether every other request with this key will fail too."""
        return self.kind in FATAL


@contextmanager
def explained_os_errors(failure: str, remedy: str = "") -> Iterator[None]:
    """Turn an `OSError` into an `InputError` that says what failed, why, and what to do."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{failure}: {error.strerror or error}. {remedy}".rstrip()) from error
