"""What an inbound API must do, and how its request becomes a Chat Completions request."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from reread.errors import InputError
from reread.models.fields import THINKING_FIELDS, request_fields
from reread.models.profile import Profile
from reread.models.protocol import Event, Message, Outcome, Request
from reread.server.errors import HttpError

Json = dict[str, Any]
GAP = "\n\n"
NOT_FORWARDED = ("model", "stream", "reread")


class Renderer(Protocol):
    """Turns the events of the answering pass into one response. Sample i is choice i."""

    @property
    def heard(self) -> set[int]:
        """The choices for which the provider's own chunks have arrived."""

    def show(self, event: Event) -> bytes:
        """Return the bytes to send now, which may be none."""

    def keep_alive(self) -> bytes:
        """Return bytes that add nothing to the reply, but that the client's idle timer counts."""

    def start_over(self) -> bool:
        """Forget a failed attempt. Returns False if the client has already seen some of it."""

    def finish(self, outcomes: Sequence[Outcome], account: Json) -> bytes:
        """Return the rest of the response. A failure among the outcomes comes from a content filter."""

    def fail(self, error: HttpError, account: Json) -> bytes:
        """Return the rest of a response that has already been given status 200."""


@dataclass(frozen=True)
class Parsed:
    """A request in Chat Completions' terms, and the renderer of its reply."""

    messages: list[Message]
    fields: Json  # the request fields for the provider
    renderer: Renderer
    n: int = 1
    # One key may stand for many people, whom these values tell apart in the reasoning memory.
    user: tuple[Any, Any] = (None, None)
    warnings: Sequence[str] = ()
    # This is called if the reply comes from a reread, which may think although the client did not ask.
    on_reread: Callable[[], None] = lambda: None


@dataclass(frozen=True)
class InboundApi:
    path: str
    wire: str  # an upstream with this wire gets unknown fields, and its chunks are relayed as they are
    parse: Callable[[Json, Profile, str], Parsed]  # takes the body, the upstream and the served name
    error_body: Callable[[HttpError], Json]
    forwarded_headers: Sequence[str] = ()  # sent on to an upstream with the same wire
    reports_stop: bool = False  # a reply names the stop sequence that ended it
    # The codes of errors that clients act on only when they arrive inside the stream.
    streamed_errors: frozenset[str] = field(default_factory=frozenset)


Shapes = Mapping[str, tuple[Any, str]]
"""For each field, its type and the words that describe that type."""


def check_shapes(body: Json, shapes: Shapes) -> None:
    """A provider first sees some fields in the last pass, after the first passes have been paid for."""
    for name, (kind, wanted) in shapes.items():
        if body.get(name) is not None and not isinstance(body[name], kind):
            raise InputError(f"`{name}` must be {wanted}.")


@contextmanager
def reading(where: str) -> Iterator[None]:
    """Report a part of the request that has the wrong shape as the client's mistake."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"{where} lacks {error}.") from None
    except (AttributeError, TypeError):
        raise InputError(f"{where} holds a value of the wrong type.") from None


def only(source: Json, *keys: str) -> Json:
    return {key: source[key] for key in keys if source.get(key) is not None}


def without(source: Json, *keys: str) -> Json:
    return {key: value for key, value in source.items() if key not in keys and value is not None}


def simplest(parts: list[Json]) -> str | list[Json]:
    """Return plain text where there is nothing else, since some providers take no list of parts."""
    if all(part["type"] == "text" and len(part) == 2 for part in parts):
        return GAP.join(part["text"] for part in parts)
    return parts


def tool_call(identifier: str, name: str, arguments: str) -> Json:
    return {"id": identifier, "type": "function", "function": {"name": name, "arguments": arguments}}


class Translator:
    """Converts one request. For a provider with the client's own API, nothing is dropped or refused."""

    def __init__(self, profile: Profile, wire: str) -> None:
        self.messages: list[Message] = []
        self.warnings: list[str] = []
        self.profile = profile
        self.native = profile.wire == wire

    def refusal(self, what: str) -> InputError:
        return InputError(
            f"{what} cannot be translated for {self.profile.name}, which has another API. Leave it out."
        )

    def add_user(self, parts: list[Json]) -> None:
        """Several parts stay apart, because their boundaries help to find the question."""
        self.messages.append({"role": "user", "content": simplest(parts) if len(parts) < 2 else parts})

    def add_assistant(self, text: str, calls: list[Json], **more: Any) -> None:
        given = {key: value for key, value in {"tool_calls": calls, **more}.items() if value}
        self.messages.append({"role": "assistant", "content": text, **given})

    def add_instruction(self, text: str, **more: Any) -> None:
        """Add a system message. Many templates refuse one after the first, so that becomes a reminder."""
        if not self.native and [message["role"] for message in self.messages] == ["system"]:
            self.messages[0]["content"] += GAP + text
        elif text or self.native:
            reminder = {"role": "user", "content": f"<system-reminder>\n{text}\n</system-reminder>"}
            self.messages.append((reminder if self.messages else {"role": "system", "content": text}) | more)

    def leave_out(self, hosted: Sequence[str], others: Sequence[Json]) -> None:
        """Warn of hosted tools, such as web search, which agents always offer and can work without.

        A request that offers nothing else depends on that tool, so it is refused.
        """
        if hosted and not others:
            raise self.refusal(f"The tool {hosted[0]!r}")
        name = self.profile.name
        self.warnings += [f"The tool {tool!r} was left out, since {name} has another API." for tool in hosted]

    def thinking_fields(self, effort: str, budget: int | None = None) -> Json:
        """Return the provider's switches for a client's effort or budget. `none` turns thinking off."""
        profile = self.profile
        if effort in ("none", "minimal"):
            return dict(profile.thinking.minimal)
        wanted = replace(profile, effort=effort) if profile.effort else profile
        names = THINKING_FIELDS | {path.partition(".")[0] for path in profile.thinking.budget_fields}
        return only(request_fields(wanted, Request([], max_thinking=budget)), *sorted(names))

    def limit_field(self, limit: int | None) -> Json:
        """Lower the client's output limit to the model's, since the client chose it for another model."""
        return {"max_tokens": min(limit, self.profile.max_output or limit)} if limit else {}
